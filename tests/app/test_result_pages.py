"""The Penalty, Tuning, Survivors, Refit and Export pages."""

import gc
import json
import weakref

import numpy as np
import pytest

import shortlist
from app.driver import AppDriver, to_csv_bytes
from shortlist import examples
from shortlist.ui.state import workspace
from sql_engines import run_in_sqlite

TRUE_PREDICTORS = ["x0", "x1", "x2", "x3", "x4"]


def download_selected_variables(app):
    """Return the variables in the selected.csv that `app` exports."""
    return app.open_export_files().download_csv("selected.csv")["variable"].tolist()


def test_textbook_example_matches_api_on_every_page(textbook_app):
    app = textbook_app
    expected = shortlist.select(examples.textbook(), "y")
    app.open_page("penalty")
    assert "Recommended: Automatic" in app.text
    assert "This table gets the relaxed Lasso" in app.text
    assert "In use" in app.text

    assert f"λ = {expected.lambda_:.4g} keeps {len(expected.selected)} of 50" in app.open_page("tuning").text
    assert app.chart_titles == ["Cross-validation curve", "Coefficient paths"]

    app.open_page("survivors")
    assert "Found: 5 of 5" in app.text
    assert f"is {expected.performance['r2']:.2f} ±" in app.text
    for name in TRUE_PREDICTORS:
        assert f"| {name} | " in app.text

    refit_page = app.open_page("refit")
    assert refit_page.chart_titles[0] == "Forest plot"
    assert f"{expected.refit.params['x0']:.4g}" in refit_page.text
    assert f"{expected.refit.bse['x0']:.4g}" in refit_page.text
    assert "conditional on the list" in refit_page.text
    selection_tab = app.select_tab("refit tab", "Allowing for selection")
    assert selection_tab.text.count(":green-badge[confirmed]") == len(TRUE_PREDICTORS)
    assert "ignore selection" in app.select_tab("refit tab", "statsmodels summary").text
    assert "OLS Regression Results" in app.text

    assert sorted(download_selected_variables(app)) == sorted(expected.selected)


def test_each_survivors_tab_renders_its_section(textbook_app):
    textbook_app.open_page("survivors")
    expected_text_by_tab = {
        "Stability": "random halves",
        "Dropped": "next to enter",
        "Accuracy": "No predictors",
        "Drop-one importance": "without the variable",
        "Influential rows": "influential rows",
    }
    for label, expected_text in expected_text_by_tab.items():
        assert expected_text in textbook_app.select_tab("survivors tab", label).text


def test_lambda_change_reuses_fit_and_design_change_invalidates_it(textbook_app, monkeypatch):
    app = textbook_app
    initial_text = app.open_page("tuning").text
    with monkeypatch.context() as patch:
        patch.setattr(workspace, "fit_analysis", lambda *_, **__: 1 / 0)
        assert app.set_value("rule", "min").text != initial_text
        assert app.set_value("rule", "1se").text == initial_text
        app.set_value("at_lambda", app.get_widget("at_lambda").options[-3])
    assert download_selected_variables(app) == ["x0", "x1"]
    app.open_page("data").set_value("exclude", ["x0"])
    assert app.workspace.settings.at_lambda is None
    selected = download_selected_variables(app)
    assert "x0" not in selected
    assert "x1" in selected


def test_empty_selection_renders_on_every_page(textbook_app):
    app = textbook_app.open_page("tuning")
    app.set_value("at_lambda", app.get_widget("at_lambda").options[-1])
    assert "at this λ no variable is selected" in app.open_page("survivors").text
    assert "only an intercept" in app.open_page("refit").text
    assert download_selected_variables(app) == []
    assert not app.errors


@pytest.mark.parametrize("penalty", ["ridge", "ols"])
def test_dense_penalty_reports_that_all_variables_are_kept(app, penalty):
    app.click_button("Diabetes").open_page("penalty").set_value("penalty", penalty)
    assert ("nothing to tune" in app.open_page("tuning").text) == (penalty == "ols")
    assert "selects nothing: it keeps all 10 variables" in app.open_page("survivors").text
    assert app.open_page("refit").select_tab("refit tab", "Allowing for selection").text.count("confirmed]") >= 10


def test_underdetermined_ols_shows_error_that_recommendation_resolves(app):
    app.upload_table(examples.textbook(60, 200)).open_page("penalty").set_value("penalty", "ols")
    assert "no unique solution" in app.errors
    assert "no unique solution" in app.open_page("survivors").errors
    assert not app.open_page("penalty").click_button("Use Automatic").errors
    assert app.workspace.settings.penalty == "auto"


def test_prediction_goal_compares_penalties_and_recommends_min_rule(app):
    app.click_button("Diabetes").open_page("penalty").set_value("goal", "predict")
    assert "A tie" in app.text
    assert app.chart_titles == ["Error against the number of variables"]
    assert app.click_button_by_key("accept").workspace.settings.rule == "min"


@pytest.mark.parametrize(
    ("example", "effect_scale", "chart_title"),
    [("Breast cancer", "Odds ratio", "ROC curve"), ("Insurance claims", "Rate ratio", "Calibration")],
)
def test_refit_page_uses_family_effect_scale_and_diagnostics(app, example, effect_scale, chart_title):
    app.click_button(example).change_settings(repeats=1, folds=3)
    assert effect_scale in app.open_page("refit").text
    assert chart_title in app.chart_titles


def test_pinned_run_shows_effect_of_excluding_leaked_column(app):
    frame = examples.textbook(200, 8)
    leak = np.random.default_rng(1).normal(size=200)
    app.upload_table(frame.assign(y=frame["y"] + 10 * leak, hindsight=leak)).open_page("survivors")
    assert "Is it known before" in app.select_tab("survivors tab", "Compare runs").text
    app.click_button("Pin this result").click_button("Set it aside")
    assert app.workspace.settings.exclude == ("hindsight",)
    assert "| Held-out R² | 0.9" in app.text
    removed_text = next(element.value for element in app.app_test.markdown if element.value.startswith("**Left:"))
    assert "`hindsight`" in removed_text


def test_new_rows_are_scored_by_result_or_by_saved_model(textbook_app):
    app = textbook_app
    new_rows = examples.textbook(7, seed=1)
    result = shortlist.select(examples.textbook(), "y")
    content = to_csv_bytes(new_rows[result.selected[::-1]])

    model = app.open_export_files("deploy").download_file("model.json")
    assert json.loads(model)
    app.select_tab("export tab", "Score new rows").upload_file("rows", "new.csv", content)
    assert app.download_predictions() == pytest.approx(result.predict(new_rows))
    app.set_value("score by refit", True)
    assert app.download_predictions() == pytest.approx(result.predict(new_rows, refit=True))
    assert "x0" in app.upload_file("rows", "new.csv", b"a,b\n1,2\n").errors

    empty_app = AppDriver().open_page("export").open_expander("scoring")
    empty_app.upload_file("model", "model.json", model).upload_file("rows", "new.csv", content)
    assert empty_app.download_predictions() == pytest.approx(result.predict(new_rows))


def test_sql_tab_writes_the_chosen_dialect_and_table(textbook_app):
    app = textbook_app.open_export_files("deploy").select_tab("export tab", "SQL and workbook")
    app.set_value("sql dialect", "sqlite").set_value("sql table", "cases")
    rows = examples.textbook(7, seed=1)
    scored_rows = run_in_sqlite(app.download_file("model.sql").decode(), rows, "cases")
    assert scored_rows["prediction"].tolist() == pytest.approx(app.analysis.selection.model.predict(rows))
    assert "not a table name" in app.set_value("sql table", "a..b").app_test.info[-1].value


def test_oversized_export_shows_reason(textbook_app, monkeypatch):
    monkeypatch.setattr("shortlist.export.selected_data.MAX_SELECTED_DATA_CELLS", 10)
    assert "too many for a CSV file" in textbook_app.open_export_files().text


def test_table_is_garbage_collected_after_workspace_closes(app):
    app.upload_table(examples.textbook(60, 6)).select_tab("data tab", "Read options")
    app.change_settings(penalty="elastic_net")
    table_reference = weakref.ref(app.workspace.table)
    for page in ("penalty", "tuning", "survivors", "refit"):
        app.open_page(page)
    app.open_export_files("deploy")
    app.workspace.close()
    app.download_renderers.clear()  # the server releases downloads when it closes the session
    gc.collect()
    assert table_reference() is None
