"""The refit of the intercept after down-weighting, which removes the bias of the mean prediction.

The outlying rows of a skewed outcome all lie in one tail, so a fit that down-weights them underestimates the mean.
"""

import numpy as np

from shortlist.families import Family
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray

# An outlying row is a gross outlier if it alone would move the mean prediction by more standard errors than this.
MAX_SHIFT_STANDARD_ERRORS = 3


def compute_intercept_weights(
    problem: Problem, eta: FloatArray, row_factors: FloatArray, is_log_transformed: bool
) -> FloatArray:
    """Return the weights for the intercept: those of `problem`, with zero for the gross outliers.

    A row's score, divided by the norm of the scores of the rows that were not down-weighted, is the number of standard
    errors by which it moves the intercept.

    Args:
        problem: The rows at their full weights.
        eta: The linear predictor of the down-weighted fit.
        row_factors: Each row's weight multiplier in that fit.
        is_log_transformed: Whether `problem.y` is a logarithm. The effect on the smearing factor is then limited too.
    """
    scores = [problem.family.compute_gradient(problem.y, eta, problem.weights)]
    is_inlier = row_factors == 1
    if is_log_transformed:
        ratios = np.exp(problem.y - eta)
        scores.append(problem.weights * (ratios - np.average(ratios[is_inlier], weights=problem.weights[is_inlier])))
    is_gross = np.any(
        [np.abs(score) > MAX_SHIFT_STANDARD_ERRORS * np.linalg.norm(score[is_inlier]) for score in scores], axis=0
    )
    return np.where(is_gross, 0.0, problem.weights)


def compute_intercept_shift(family: Family, y: FloatArray, eta: FloatArray, weights: FloatArray) -> float:
    """Return the constant that, added to `eta`, maximizes the likelihood of `y` under `family` and row `weights`."""
    if family.is_quadratic:  # its null model takes no offset
        return float(np.average(y - eta, weights=weights))
    return float(family.fit_null_model(y, weights, eta)[0])
