"""The `max_variables` limit on the number of selected variables."""

import pytest

import shortlist
from assertions import raises_input_error
from shortlist.report.charts.size_accuracy_tradeoff import compute_tradeoff
from simulate import build_frame, simulate_arrays

FRAME = build_frame(*simulate_arrays(200, 12))


@pytest.mark.parametrize("penalty", ["lasso", "relaxed_lasso"])
def test_limit_chooses_the_best_lambda_within_that_size(penalty):
    result = shortlist.select(FRAME, "y", penalty=penalty, max_variables=3, repeats=1)
    assert result.selected == ["x0", "x1", "x2"]
    assert result.cv["mean"][result.selection.lambda_index] == result.cv.query("n_selected <= 3")["mean"].min()


def test_tradeoff_table_matches_the_error_at_each_limit():
    result = shortlist.select(FRAME, "y", penalty="relaxed_lasso", rule="min", repeats=1)
    error_by_size = compute_tradeoff(result.analysis).set_index("n_selected")["mean"]
    for max_variables in (1, 2, 4):
        selection = result.analysis.with_settings(result.settings.replace(max_variables=max_variables)).selection
        assert len(selection.selected) <= max_variables
        assert error_by_size.loc[:max_variables].iloc[-1] == selection.cv["mean"][selection.lambda_index]


def test_non_binding_limit_does_not_change_lambda():
    unlimited = shortlist.select(FRAME, "y", repeats=1)
    limited = shortlist.select(FRAME, "y", max_variables=12, repeats=1)
    assert limited.selection.lambda_index == unlimited.selection.lambda_index


@pytest.mark.parametrize(
    ("choices", "suggested_keyword"), [({"penalty": "ridge"}, "`penalty`"), ({"keep": ["x7", "x8"]}, "`keep`")]
)
def test_unattainable_limit_raises_input_error(choices, suggested_keyword):
    with raises_input_error("max_variables_unattainable", suggested_keyword):
        shortlist.select(FRAME, "y", max_variables=1, repeats=1, **choices)
