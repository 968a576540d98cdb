"""Formatting of effects and their intervals on the difference, percentage and ratio scales."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shortlist.design.outcome import Outcome
from shortlist.families import FAMILIES
from shortlist.report.effect_scale import get_effect_scale

DIFFERENCE_SCALE = get_effect_scale(Outcome("price", FAMILIES["gaussian"]))
PERCENT_SCALE = get_effect_scale(Outcome("price", FAMILIES["gaussian"], is_log_transformed=True))
ODDS_RATIO_SCALE = get_effect_scale(Outcome("status", FAMILIES["binomial"], "bad"))


@pytest.mark.parametrize(
    ("scale", "estimate_and_bounds", "expected"),
    [
        (ODDS_RATIO_SCALE, np.log([5.83, 4.31, 7.89]), "odds ratio 5.8 (4.3 to 7.9), per 10"),
        (ODDS_RATIO_SCALE, np.log([1.0181, 1.0102, 1.0266]), "odds ratio 1.018 (1.010 to 1.027), per 10"),
        (ODDS_RATIO_SCALE, np.log([0.26, 0.0033, 20.2]), "odds ratio 0.26 (0.003 to 20.2), per 10"),
        (ODDS_RATIO_SCALE, np.log([3.6, 1.04, 12.46]), "odds ratio 3.60 (1.04 to 12.46), per 10"),
        (DIFFERENCE_SCALE, [7478, 2718, 12238], "price +7,478 (2,718 to 12,238), per 10"),
        (DIFFERENCE_SCALE, [-0.5, -1.2, 0.2], "price -0.50 (-1.20 to 0.20), per 10"),
        (DIFFERENCE_SCALE, [2, 2 - 6e-9, 2 + 6e-9], "price +2, per 10"),
        (PERCENT_SCALE, np.log([1.5, 1.25, 1.8]), "price +50% (25% to 80%), per 10"),
        (DIFFERENCE_SCALE, [np.nan] * 3, ""),
    ],
)
def test_effect_precision_follows_interval_width(scale, estimate_and_bounds, expected):
    assert scale.format_effect(*estimate_and_bounds, "per 10") == expected


@pytest.mark.slow
@settings(derandomize=True, deadline=None)
@given(st.sampled_from([DIFFERENCE_SCALE, PERCENT_SCALE, ODDS_RATIO_SCALE]), st.floats(-5, 5), st.floats(1e-3, 5))
def test_rounding_preserves_bound_order_and_null_value_coverage(scale, coefficient, half_width):
    text = scale.format_interval(scale(coefficient), scale(coefficient - half_width), scale(coefficient + half_width))
    estimate, low, high = map(float, re.findall(r"-?[\d.]+(?:e-?\d+)?", text.replace(",", "")))
    assert low <= estimate <= high
    assert low < high
    is_bound_near_null = abs(abs(coefficient) - half_width) <= 1e-4 * half_width
    if not is_bound_near_null:
        assert (low <= scale.null_value <= high) == (abs(coefficient) < half_width)
