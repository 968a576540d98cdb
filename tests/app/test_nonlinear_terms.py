"""The controls for splines, interactions and down-weighting, and the comparison of terms that they show."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.result import Result
from shortlist.validation.term_comparison import compare_terms
from simulate import TEXTBOOK_SETTINGS


@pytest.fixture
def frame():
    """300 rows whose outcome has a square of `quadratic`, a linear effect of `c`, and an interaction of `a` and `b`."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=["quadratic", "a", "b", "c"])
    return frame.assign(y=frame.eval("quadratic**2 + a + b + a * b + c") + rng.normal(size=300))


def get_result(app):
    """Return the current analysis of `app` as a `Result`."""
    return Result(app.analysis)


def test_preset_buttons_switch_between_textbook_and_default_models(app, frame):
    app.upload_table(frame).open_page("penalty")
    assert {"Relaxed Lasso", "Lasso", "Elastic Net", "Ridge"} <= set(app.get_widget("penalty").options)
    app.click_button("Use the textbook model").open_page("tuning")
    assert get_result(app).lambda_ == shortlist.select(frame, "y", **TEXTBOOK_SETTINGS).lambda_
    assert app.get_widget("rule").value == "1se"
    app.open_page("penalty").click_button("Back to the default")
    assert app.workspace.settings == shortlist.Settings(target="y")


def test_terms_can_be_removed_added_and_disabled(app, frame):
    app.upload_table(frame).change_settings(repeats=1, folds=5)
    app.open_page("tuning").open_expander("term options")
    assert get_result(app).shapes["quadratic"] == "curve"
    assert get_result(app).interactions == [("a", "b")]

    app.click_button("quadratic").click_button("a × b")
    assert get_result(app).shapes.get("quadratic", "line") == "line"
    assert ("a", "b") not in get_result(app).interactions
    assert next(line for line in app.text.splitlines() if "Your shapes" in line).endswith("[behind] |")

    app.set_value("add curved", ["c"]).set_value("add pairs", ["c"]).set_value("add pairs", ["c", "a"])
    assert get_result(app).shapes["c"] == "curve"
    assert ("a", "c") in get_result(app).interactions
    assert app.get_widget("add pairs").value == []
    assert get_result(app.click_button("~~quadratic~~")).shapes["quadratic"] == "curve"

    app.click_button("Reset terms").set_value("shapes", False)
    assert set(get_result(app).shapes.values()) == {"line"}


def test_term_comparison_uses_repeat_count_of_fit(frame, monkeypatch):
    # The linear design alone, with four columns, would get two repeats.
    monkeypatch.setattr(
        "shortlist.selection.cross_validation.choose_repeat_count",
        lambda row_count, column_count, *_: 2 if column_count < 5 else 1,
    )
    comparison = compare_terms(shortlist.select(frame, "y").selection)
    assert [len(selection.curve.repeats) for selection in comparison.results.values()] == [1, 1]


def test_term_comparison_matches_separate_fits_on_same_folds(frame):
    settings_by_model = {"chosen": {"straight": ["quadratic"]}, "automatic": {}, "straight": {"shapes": False}}
    results = {name: shortlist.select(frame, "y", repeats=1, **value) for name, value in settings_by_model.items()}
    table = compare_terms(results["chosen"].selection).table
    expected_errors = {name: result.cv["mean"][result.selection.lambda_index] for name, result in results.items()}
    assert table["error"].to_dict() == pytest.approx(expected_errors, rel=1e-12)
    assert table["tied"].tolist() == [False, True, False]
    assert compare_terms(results["straight"].selection).table.index.tolist() == ["straight", "automatic"]


def test_downweighted_rows_are_reported_and_downweighting_can_be_toggled(app, frame):
    frame.loc[[4, 9], "y"] += np.array([13, 17])
    app.upload_table(frame).change_settings(repeats=1, folds=5)
    assert "with 2 outlying rows down-weighted" in app.open_page("tuning").text
    assert "2 rows are outliers: data row 10" in app.open_page("survivors").text
    assert "are outliers" not in app.click_button("Turn off down-weighting").text
    assert get_result(app).outliers.empty
    assert get_result(app.click_button("Turn on down-weighting")).outliers.index.tolist() == [10, 5]
