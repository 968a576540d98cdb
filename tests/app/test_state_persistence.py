"""The widgets show the effective settings, and failed or repeated loads lose none of them."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import shortlist
from app.driver import AppDriver, to_csv_bytes
from shortlist import examples


def build_workbook(**frame_by_sheet):
    """Return the bytes of an xlsx file with one sheet per item of `frame_by_sheet`."""
    buffer = io.BytesIO()
    with pd.ExcelWriter(buffer) as writer:
        for name, frame in frame_by_sheet.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return buffer.getvalue()


@pytest.fixture
def frame():
    return examples.textbook(60, 6)


@pytest.mark.parametrize("content", [b"Error 403: Forbidden\nYou may not download this file.\n", b"a,b\n1,2\n3,4\n"])
def test_unusable_file_does_not_replace_table(app, frame, content):
    expected_settings = app.upload_table(frame).set_value("exclude", ["x1"]).workspace.settings
    assert "is unchanged" in app.upload_file("table", "failed.csv", content).errors
    assert not app.click_button("Dismiss").errors
    assert app.workspace.table.name == "table.csv"
    assert app.workspace.settings == expected_settings


def test_undo_restores_previous_table_and_settings(frame):
    app = AppDriver(defer_jobs=True).upload_table(frame).set_value("keep", ["x5"])
    expected_settings = app.workspace.settings
    assert app.click_button("Diabetes").workspace.settings.target == "progression"
    assert app.click_button("Back to table.csv").workspace.settings == expected_settings
    assert app.get_widget("keep").value == ["x5"]
    assert app.click_button("Back to Diabetes").workspace.table.name == "Diabetes"


def test_sheet_change_keeps_applicable_column_types_and_reports_others(app, frame):
    coded = frame.assign(site=np.arange(60) % 3, ward=np.arange(60) % 4)
    app.upload_file("table", "book.xlsx", build_workbook(first=coded, second=coded.drop(columns="ward")))
    app.select_tab("data tab", "Read options")
    app.set_value("reading category", ["site", "ward"]).set_value("reading header_row", 1)
    assert not app.set_value("reading sheet", "second").errors
    assert app.workspace.settings.reading.column_types == {"site": "category"}
    assert app.workspace.settings.reading.header_row is None
    assert "'ward' were dropped" in app.text
    assert list(app.click_button("Undo").workspace.settings.reading.column_types) == ["site", "ward"]


@pytest.mark.parametrize("values", [[1] * 60, ["public"] * 59 + ["own"]])
def test_unusable_column_is_removed_from_keep(app, frame, values):
    app.upload_table(frame.assign(utilities=values)).set_value("keep", ["utilities", "x5"])
    assert app.get_widget("keep").value == ["x5"]
    assert "'utilities' cannot be forced in" in app.text
    assert "Bring back" not in app.select_tab("data tab", "Set aside").button_labels


def test_invalid_fold_column_can_be_reset_from_any_page(app, frame):
    app.upload_table(frame.assign(fold=[None, *np.arange(59) % 5])).open_page("tuning").open_expander("fold options")
    assert "fold" in app.set_value("fold_column", "fold").errors
    assert not app.set_value("fold_column", None).errors
    app.change_settings(repeats=1, folds=3)
    for page in ("data", "penalty"):
        assert app.open_page("tuning").set_value("fold_column", "fold").open_page(page).errors
        assert app.click_button_by_key("reset fold_column").workspace.settings.fold_column is None


def test_log_toggle_stays_visible_after_error(app, frame):
    assert "no logarithm" in app.upload_table(frame).set_value("log_outcome", True).errors
    assert not app.set_value("log_outcome", False).errors


def test_recommendation_shows_in_use_or_lists_its_changes(app, frame):
    app.upload_table(frame).open_page("penalty").set_value("goal", "groups").click_button("Use Elastic Net")
    assert "In use" in app.text
    assert "In use" not in app.set_value("l1_ratio", 0.0).text
    assert "it is Ridge" in app.text
    assert app.click_button("Use these settings").workspace.settings.l1_ratio == 0.5
    assert "instead of Lowest CV error" in app.change_settings(rule="min").run_page().text
    assert "Use Elastic Net" not in app.button_labels


def test_pending_recipe_applies_to_matching_table_and_verifies_selection(app, frame):
    app.upload_table(frame).set_value("keep", ["x5"]).change_settings(folds=3, repeats=1)
    expected_settings = app.workspace.settings
    recipe = app.open_export_files().download_file("recipe.json")

    other_app = AppDriver(defer_jobs=True).upload_file("table", "recipe.json", recipe)
    assert "waiting for its table" in other_app.text
    assert not other_app.errors
    assert "waiting for its table" in other_app.click_button("Diabetes").text
    assert other_app.upload_table(frame).workspace.settings == expected_settings
    assert "the same variables" in other_app.app_test.success[0].value
    assert "waiting" not in other_app.text

    altered_recipe = json.loads(recipe)
    altered_recipe["found"]["selected"].remove("x0")
    other_app.upload_file("table", "recipe.json", json.dumps(altered_recipe).encode())
    assert "'x0' entered" in other_app.click_button("Apply to this table").text
    assert not other_app.app_test.success
    assert "'x0' entered" in other_app.open_page("tuning").text


def test_saved_model_scores_independently_of_open_table_with_read_options(app, frame):
    app.upload_table(frame).change_settings(folds=3, repeats=1)
    model = app.open_export_files("deploy").download_file("model.json")
    new_rows = examples.textbook(12, 6, seed=1)
    expected = shortlist.select(frame, "y", folds=3, repeats=1).predict(new_rows)

    other_app = AppDriver().upload_table(frame.rename(columns={"y": "price"}))
    other_app.open_page("export").open_expander("scoring")
    other_app.upload_file("model", "model.json", model).upload_file("rows", "new.csv", to_csv_bytes(new_rows))
    assert other_app.download_predictions() == pytest.approx(expected)
    other_app.change_settings(target="price", log_outcome=True).run_page()
    assert "no logarithm" in other_app.errors
    assert "12 rows" in other_app.text

    other_app.upload_file("rows", "new.xlsx", build_workbook(other=new_rows.add_prefix("old "), rows=new_rows[::-1]))
    assert "'x0'" in other_app.errors
    assert other_app.set_value("reading sheet", "rows").download_predictions() == pytest.approx(expected[::-1])
