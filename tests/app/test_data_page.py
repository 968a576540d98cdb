"""The Data page: loading a table, repairs, hints, joins and recipes."""

import json

import numpy as np
import pandas as pd
import pytest

from app.driver import AppDriver, to_csv_bytes
from shortlist import examples
from shortlist.ui.server import hooks


@pytest.fixture
def trial():
    """120 rows of 30 patients, with an identifier column and six ages coded as -999."""
    rng = np.random.default_rng(0)
    dose = rng.normal(size=120)
    age = rng.integers(20, 70, 120).astype(float)
    age[:6] = -999
    return pd.DataFrame(
        {
            "id": np.arange(120),
            "patient_id": np.repeat(np.arange(30), 4),
            "dose": dose,
            "age": age,
            "stage": np.tile(["early", "middle", "late"], 40),
            "score": 2 * dose + rng.normal(size=120) + np.repeat(rng.normal(0, 3, 30), 4),
        }
    )


@pytest.mark.parametrize("page", ["penalty", "tuning", "survivors", "refit", "export"])
def test_page_without_table_shows_prerequisite(app, page):
    assert "First upload a table" in app.open_page(page).text


def test_upload_requires_outcome_then_profiles_every_column(app, trial):
    app.upload_table(trial)
    assert "First choose the outcome" in app.open_page("tuning").text
    app.open_page("data").click_button("Use the last column")
    assert app.metrics == {"Rows used": "120", "Candidates": "3", "Set aside": "2"}
    assert app.chart_titles == ["The outcome's distribution"]
    profile = app.select_tab("data tab", "Columns").app_test.dataframe[0].value.set_index("Column")
    assert profile.index.tolist() == trial.columns.tolist()
    assert profile.loc["dose", "Mean"] == pytest.approx(trial["dose"].mean())


def test_excluded_column_can_be_included_and_excluded_again(app, trial):
    app.upload_table(trial, "score").select_tab("data tab", "Set aside").click_button("Bring back")
    assert "id" in app.design.variables
    app.click_button("Set aside again")
    assert "id" in app.design.excluded_columns


def test_repairs_update_widgets_and_can_be_undone_individually(app, trial):
    app.upload_table(trial, "score")
    assert "-999 was read as a code" in app.text
    assert "6 missing values" in app.text
    assert app.get_widget("group").value == "patient_id"
    app.click_button_by_key("undo missing_code:age")
    assert "6 missing values" not in app.text
    assert "Rows repeat by" in app.text
    assert "6 missing values" in app.click_button("Apply again").text
    app.set_value("group", None)
    assert app.workspace.settings.reading.undo == ("subjects",)
    assert app.design.structure.groups is None


@pytest.mark.slow
def test_role_can_be_added_and_cleared(app, trial):
    app.upload_table(trial.assign(size=np.linspace(1, 2, 120)), "score")
    app.set_value("added role", "weights").set_value("weights", "size")
    assert app.design.settings.weights == "size"
    assert "size" in app.set_value("weights", None).design.variables


@pytest.mark.slow
def test_leak_question_can_be_answered_on_the_data_page(app, trial):
    app.upload_table(trial.assign(high=trial["score"] > 0), "high").click_button("Set it aside")
    assert app.workspace.settings.exclude == ("score",)


def test_urgent_hint_is_shown_on_survivors_page_until_dismissed(app, trial):
    trial["pressure"] = np.where(np.arange(120) % 9, np.random.default_rng(1).normal(80, 9, 120), 0)
    assert "0 may stand for missing" in app.upload_table(trial, "score").open_page("survivors").text
    assert "0 may stand for missing" not in app.click_button_by_key("dismiss missing_code 0").text


@pytest.mark.parametrize(
    ("label", "is_candidate"), [("as missing", True), ("as a number", True), ("Set 'dose' aside", False)]
)
def test_text_in_numeric_column_offers_each_fix_as_button(app, trial, label, is_candidate):
    app.upload_table(trial.assign(dose=trial["dose"].astype(str).mask(trial.index == 7, "spoilt")))
    assert "spoilt" in app.errors
    assert not app.click_button(label).set_value("target", "score").errors
    assert ("dose" in app.design.variables) == is_candidate


@pytest.mark.slow
def test_bringing_back_an_unparsed_column_asks_the_original_question(app, trial):
    app.upload_table(trial.assign(dose=trial["dose"].abs().astype(str).mask(trial.index < 3, "<0.5")))
    app.click_button("Set 'dose' aside").set_value("target", "score").set_value("exclude", [])
    assert "0.5" in app.errors
    assert "dose" in app.click_button("as a number").design.encoding.linear_names


def test_recipe_with_join_requests_second_table(app, trial):
    first_table = trial.drop(columns="score")
    second_table = to_csv_bytes(trial[["id", "score"]][5:].sample(frac=1, random_state=0))
    app.upload_table(first_table).select_tab("data tab", "Join a table").upload_file("join", "scores.csv", second_table)
    assert "115 of 120 rows matched" in app.set_value("target", "score").text
    recipe = app.open_export_files().download_file("recipe.json")

    other_app = AppDriver().upload_table(first_table).select_tab("data tab", "Load a recipe")
    assert "joins a second table" in other_app.upload_file("recipe", "recipe.json", recipe).errors
    other_app.upload_file("pending join", "scores.csv", second_table)
    assert other_app.workspace.settings == app.workspace.settings


def test_three_level_outcome_is_multinomial_and_needs_event_when_binomial(app, trial):
    assert not app.upload_table(trial, "stage").errors
    assert len(app.design.outcome.family.levels) == 3
    assert "Choose which level is the event" in app.set_value("family", "binomial").errors
    assert not app.set_value("event", "late").errors
    assert app.design.problem.y.sum() == 40
    assert not app.set_value("target", "score").errors  # changing the outcome resets the event


def test_failed_upload_preserves_analysis(textbook_app):
    expected = textbook_app.open_page("tuning").text
    textbook_app.open_page("data").upload_file("table", "paper.csv", b"%PDF-1.4\n\0\0")
    assert "could not be read" in textbook_app.errors
    assert textbook_app.open_page("tuning").text == expected


def test_read_option_corrects_failed_load(app):
    rows = [f"{day:02}/{day % 12 + 1:02}/2024,{day * 1.5}" for day in range(1, 13)]
    app.upload_file("table", "dates.csv", "\n".join(["when,amount", *rows]).encode())
    assert "date order" in app.errors
    app.open_expander("failed load options").set_value("reading day_first", True)
    assert not app.errors
    assert app.workspace.table.frame["when"][0] == pd.Timestamp("2024-02-01")


def test_reload_with_read_option_preserves_other_settings(app, trial):
    app.upload_table(trial, "score").set_value("exclude", ["stage"]).select_tab("data tab", "Read options")
    app.set_value("reading category", ["age"])
    assert isinstance(app.workspace.table.frame["age"].dtype, pd.CategoricalDtype)
    assert app.workspace.settings.target == "score"
    assert app.workspace.settings.exclude == ("stage",)


def test_recipe_restores_settings_and_warns_of_different_table(app, trial):
    app.upload_table(trial, "score").set_value("keep", ["stage"])
    app.click_button("Use no fixed effects")
    app.open_page("penalty").set_value("penalty", "elastic_net").set_value("l1_ratio", 0.8)
    app.open_page("tuning").set_value("rule", "min")
    recipe = app.open_export_files().download_file("recipe.json")
    expected_settings = app.workspace.settings

    same_table_app = AppDriver().upload_table(trial).select_tab("data tab", "Load a recipe")
    same_table_app.upload_file("recipe", "recipe.json", recipe)
    assert same_table_app.workspace.settings == expected_settings
    assert same_table_app.get_widget("keep").value == ["stage"]
    assert same_table_app.app_test.success
    assert not same_table_app.app_test.warning
    replayed_recipe = same_table_app.open_export_files().download_file("recipe.json")
    assert json.loads(replayed_recipe)["found"] == json.loads(recipe)["found"]

    truncated_app = AppDriver().upload_table(trial[:100]).select_tab("data tab", "Load a recipe")
    assert "100" in truncated_app.upload_file("recipe", "recipe.json", recipe).app_test.warning[0].value
    assert truncated_app.upload_file("recipe", "recipe.json", b"{not json").errors
    assert truncated_app.workspace.settings == expected_settings


def test_search_finds_column_omitted_from_long_picker(app):
    app.upload_table(examples.textbook(20, 1500))
    assert "x777" not in app.get_widget("exclude").options
    app.set_value("find roles", "X777").set_value("exclude", ["x777"])
    assert app.metrics["Candidates"] == "1,499"


def test_data_flag_path_is_offered_as_button(app, trial, tmp_path, monkeypatch):
    trial.to_csv(tmp_path / "named.csv", index=False)
    assert "named.csv" not in app.button_labels
    monkeypatch.setattr(hooks, "DATA_PATHS", [tmp_path / "named.csv"])
    assert app.run_page().click_button("named.csv").workspace.table.frame.shape == trial.shape


def test_emptied_outcome_picker_keeps_the_outcome(app, trial):
    app.upload_table(trial).set_value("target", "score").set_value("target", None)
    assert not app.errors
    assert app.design.settings.target == "score"


def test_event_question_is_not_shown_as_an_error(app, trial):
    app.upload_table(trial.assign(state=np.tile(["blue", "green"], 60), days=np.arange(120) % 37 + 1))
    app.change_settings(target="state", family="cox", duration="days").open_page("data")
    assert "Which value of" in app.text
    assert not app.errors
    assert app.click_button("The event is 'blue' (60 rows)").design.outcome.event == "blue"
