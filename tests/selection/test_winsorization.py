"""Which values are winsorized, and the setting `winsorize`, which turns winsorization off."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from shortlist.persistence.recipe import read_recipe, serialize_recipe
from shortlist.selection.robust.winsorization import compute_winsor_limits, extend_limits_over_tails


def simulate_frame_with_extreme_values(row_count=300):
    """Return a frame with a U-shaped effect of `a`, an extreme `b` in data row 8 and an extreme `y` in data row 42."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((row_count, 3)), columns=list("abc"))
    frame["y"] = 2 * frame.a**2 + 2 * frame.b + rng.standard_normal(row_count)
    frame.loc[7, "b"] = 15
    frame.loc[41, "y"] = 80
    return frame


def list_winsorized_cells(result):
    return [(cell.column, cell.row) for cell in result.selection.adjustments.winsorized_values]


@pytest.fixture(scope="module")
def unwinsorized_result():
    return shortlist.select(simulate_frame_with_extreme_values(), "y", repeats=1, winsorize=False)


def test_extreme_values_are_winsorized_by_default():
    result = shortlist.select(simulate_frame_with_extreme_values(), "y", repeats=1)
    assert list_winsorized_cells(result) == [("b", 8), ("y", 42)]


def test_disabling_winsorization_keeps_the_raw_values_and_the_term_search(unwinsorized_result):
    frame = simulate_frame_with_extreme_values()
    assert list_winsorized_cells(unwinsorized_result) == []
    assert unwinsorized_result.shapes == {"a": "curve", "b": "line"}
    assert_allclose(unwinsorized_result.selection.design.problem.y, frame.y)

    new_rows = pd.DataFrame({"a": 0.0, "b": [0.0, 1000.0]})
    assert np.diff(unwinsorized_result.predict(new_rows)) == pytest.approx(1000 * unwinsorized_result.coefficients["b"])


def test_refit_without_winsorization_matches_ols_on_the_raw_values():
    frame = simulate_frame_with_extreme_values()[["b", "y"]]
    result = shortlist.select(frame, "y", repeats=1, winsorize=False, keep=["b"], straight=["b"])
    assert_allclose(result.refit.params, sm.OLS(frame.y, sm.add_constant(frame.b)).fit().params)


def test_recipe_stores_winsorize_and_defaults_to_true_without_the_key(unwinsorized_result):
    content = serialize_recipe(unwinsorized_result.analysis)
    assert not read_recipe(content).settings.winsorize

    document = json.loads(content)
    del document["settings"]["winsorize"]
    assert read_recipe(json.dumps(document).encode()).settings.winsorize


# Each gap is below the range of the values before it, but the last three values are beyond the fence near 2.
NATURAL_TAIL = [1.9, 3, 5, 9]


def simulate_skewed_frame(tail_slope):
    """Return a frame whose `debt` is uniform apart from `NATURAL_TAIL`, and has `tail_slope` above 1 and 1 below."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"debt": np.append(NATURAL_TAIL, rng.random(996)), "a": rng.standard_normal(1000)})
    effect = frame.debt.clip(upper=1) + tail_slope * (frame.debt - 1).clip(lower=0)
    return frame.assign(y=frame.a + 0.4 * effect + 0.5 * rng.standard_normal(1000))


@pytest.mark.parametrize("sign", [1, -1])
def test_natural_tail_ends_at_the_first_gap_that_exceeds_the_range(sign):
    values = sign * np.array([*np.linspace(0, 1, 1000), *NATURAL_TAIL, 19, 999, np.nan])
    (limits,) = compute_winsor_limits(values[None])
    assert (sign * values[limits.is_extreme(values)]).tolist() == [3, 5, 9, 19, 999]
    assert (sign * values[extend_limits_over_tails(limits, values).is_extreme(values)]).tolist() == [19, 999]


@pytest.mark.parametrize("has_effect", [True, False])
def test_natural_tail_is_kept_and_a_missing_value_code_is_winsorized(has_effect):
    frame = simulate_skewed_frame(tail_slope=1)
    frame["y"] -= 0 if has_effect else 0.4 * frame.debt
    frame.loc[500, "debt"] = 9999
    result = shortlist.select(frame, "y", repeats=1, folds=5, undo="missing_code")
    assert ("debt" in result.selected) == has_effect
    assert result.selection.adjustments.winsorized_values == (("debt", 501, 9999, 9),)


def test_natural_tail_that_worsens_the_fit_is_winsorized():
    result = shortlist.select(simulate_skewed_frame(tail_slope=0), "y", repeats=1, folds=5)
    assert list_winsorized_cells(result) == [("debt", 2), ("debt", 3), ("debt", 4)]
