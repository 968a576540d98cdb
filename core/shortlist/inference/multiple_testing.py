"""Adjustment of p-values for multiple testing."""

import numpy as np
lazy from scipy.stats import false_discovery_control

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray


def adjust_p_values_holm(p_values: FloatArray, is_candidate: BoolArray, candidate_count: int) -> FloatArray:
    """Adjust `p_values` by Holm's (1979) step-down method for `candidate_count` hypotheses.

    `candidate_count` may exceed the number of tests, since some candidates may be untested. A test where
    `is_candidate` is false, such as a group's joint test, uses the multiplier of its step but does not reduce the
    multiplier of later steps.
    """
    order = np.lexsort((is_candidate, p_values))
    earlier_candidates: IntArray = np.cumsum(is_candidate[order]) - is_candidate[order]
    multipliers = np.maximum(candidate_count - earlier_candidates, 1)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * multipliers)
    return np.minimum(adjusted, 1)


def compute_q_values(p_values: FloatArray) -> FloatArray:
    """Adjust `p_values` by the method of Benjamini and Hochberg (1995).

    A NaN, for an untested candidate, counts as a hypothesis and stays NaN.
    """
    q_values = false_discovery_control(np.nan_to_num(np.minimum(p_values, 1), nan=1.0))
    return np.where(np.isnan(p_values), np.nan, q_values)
