"""The controls for the model size, the holdout rows, and evaluation on held-out rows."""

import numpy as np

from app.driver import to_csv_bytes
from simulate import build_frame, simulate_arrays, simulate_mixed_table


def test_max_variables_limits_selection_and_is_reset_by_ridge(textbook_app):
    textbook_app.open_page("tuning").open_expander("size limit").set_value("max_variables", 3)
    assert "keeps 3 of 50" in textbook_app.text
    assert "Accuracy against model size" in textbook_app.chart_titles
    assert not textbook_app.change_settings(penalty="ridge").open_page("tuning").errors


def test_holdout_by_categorical_column_requires_levels(app):
    frame = simulate_mixed_table().assign(site=np.repeat(["Leeds", "York", "Hull"], 100))
    app.upload_table(frame, "y").select_tab("data tab", "More options").set_value("holdout", "site")
    assert "which values of 'site'" in app.errors
    app.set_value("holdout_levels", ["Hull"])
    assert len(app.design.row_indices) == 200
    assert not app.set_value("holdout", None).errors


def test_threshold_slider_updates_sensitivity_and_specificity(app):
    frame = simulate_mixed_table(90)
    frame = frame.assign(y=frame["y"] + 2 * frame["noise"] > 2.5).drop(columns="noise")
    app.upload_table(frame, "y").change_settings(folds=3, repeats=1)
    app.open_page("survivors").select_tab("survivors tab", "Accuracy")
    assert {"Held-out calibration", "Held-out ROC curve", "Decision curve"} <= set(app.chart_titles)
    assert app.set_value("nested threshold", 1).metrics["Sensitivity"] == "100%"
    assert app.set_value("nested threshold", 99).metrics["Specificity"] == "100%"
    assert "AUC by 'region'" in app.set_value("by", "region").chart_titles
    assert "than 'size'" in app.set_value("compare_with", "size").text


def test_export_page_evaluates_upload_and_shows_nomogram_and_publication_tables(app):
    app.upload_table(simulate_mixed_table(90), "y").change_settings(folds=3, repeats=1)
    app.open_export_files("deploy").select_tab("export tab", "Score new rows")
    app.upload_file("rows", "later.csv", to_csv_bytes(simulate_mixed_table(90)))
    assert b"prediction,low,high" in app.download_file("predictions.csv")
    assert "Tested on 90 rows" in app.set_value("scoring task", "Evaluate the model").text
    assert "were in training" in app.app_test.warning[0].value
    assert "R² by 'region'" in app.set_value("upload by", "region").chart_titles
    assert "Add to the score" in app.select_tab("export tab", "Equation").text
    assert "Unadjusted" in app.open_export_files("publish").select_tab("export tab", "Tables for a paper").text
    assert "Total points" in app.select_tab("export tab", "Nomogram").text


def test_survival_is_evaluated_and_predicted_at_chosen_horizon(app):
    x, y = simulate_arrays(80, 5, "cox")
    frame = build_frame(x, y[:, 1]).assign(time=y[:, 0].round(3))
    app.upload_table(frame, "y").change_settings(duration="time", folds=3, repeats=1)
    app.open_page("survivors").select_tab("survivors tab", "Accuracy")
    assert "By time 0.5, adjusted for censoring" in app.set_value("nested horizon", 0.5).text
    assert "horizon must be" in app.set_value("nested horizon", 1e6).errors
    app.open_export_files("deploy").select_tab("export tab", "Score new rows")
    app.upload_file("rows", "new.csv", to_csv_bytes(frame))
    assert "the probability, by time 0.5," in app.set_value(f"horizon to {frame['time'].max()}", 0.5).text
