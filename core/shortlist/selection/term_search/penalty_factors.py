"""Reduced penalty factors for suppressor variables, whose effect is masked by their correlation with other variables.

A variable enters the Lasso according to its component orthogonal to the selected variables, but its whole coefficient
is penalized. A suppressor, such as x² beside x, therefore enters only after dozens of variables with no effect.
"""

from shortlist.selection.term_search.forward_selection import MIN_DEVIANCE_GAIN, SEARCH_ALPHA
from shortlist.selection.term_search.score_tests import WorkingModel

# Tolerance is 1 / VIF (variance inflation factor).
MAX_SUPPRESSOR_TOLERANCE = 0.8
MIN_PENALTY_FACTOR = 0.1


def compute_suppressor_penalty_factors(model: WorkingModel, candidate_count: int) -> dict[str, float]:
    """Return a penalty multiplier for each significant variable of `model` that has a low tolerance.

    The multiplier is the square root of the tolerance, which penalizes only the variable's orthogonal component.
    The Wald tests are Bonferroni-corrected for `candidate_count` variables.
    """
    factors = {}
    for name in model.active_variables:
        test, tolerance = model.run_wald_test(name)
        is_significant = test.p_value * candidate_count < SEARCH_ALPHA and test.gain > MIN_DEVIANCE_GAIN
        if is_significant and tolerance < MAX_SUPPRESSOR_TOLERANCE:
            factors[name] = max(tolerance**0.5, MIN_PENALTY_FACTOR)
    return factors
