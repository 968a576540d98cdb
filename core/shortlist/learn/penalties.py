"""A comparison of Ridge, the Elastic Net and the Lasso at one λ with OLS."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from shortlist.learn.simulation import LinearFits, Population, fit_penalized_regression
from shortlist.utils.arrays import FloatArray

COLUMN_COUNT = 20
PENALTY_NAMES = ("ridge", "elastic_net", "lasso")
# The first three variables have pairwise correlation 0.97.
POPULATION = Population(
    coefficients=np.append([1.0, 1.0, 1.0, -2.0, 1.5], np.zeros(COLUMN_COUNT - 5)),
    covariance=block_diag(0.97 + 0.03 * np.eye(3), np.eye(COLUMN_COUNT - 3)),
    noise_sd=2.0,
)
SEED = 4
_RANK_TOLERANCE = 1e-10
_ALTERNATIVE_OLS_DISTANCE = 2.5  # the largest difference in a slope between the two OLS solutions


class EvaluatedFit(NamedTuple):
    """A fit's slopes, with its mean squared error on the training rows and on the population."""

    slopes: FloatArray
    training_error: float
    test_error: float

    @property
    def nonzero_count(self) -> int:
        """The number of nonzero slopes."""
        return int(np.count_nonzero(self.slopes))


class PenaltyFits(NamedTuple):
    """Fits to one sample.

    Attributes:
        by_penalty: The fit of each penalty, with "ols" first.
        alternative_ols: A second OLS solution with the same fitted values, or None if the solution is unique.
    """

    by_penalty: dict[str, EvaluatedFit]
    alternative_ols: EvaluatedFit | None


def fit_each_penalty(row_count: int, lambda_: float) -> PenaltyFits:
    """Fit OLS, and each of `PENALTY_NAMES` at `lambda_`, to `row_count` rows drawn from `POPULATION`."""
    x, y = POPULATION.draw_sample(row_count, SEED)
    centered = x - x.mean(axis=0)

    def evaluate_slopes(slopes: FloatArray) -> EvaluatedFit:
        intercept = np.array(np.mean(y - x @ slopes))
        training_error = float(np.mean((y - x @ slopes - intercept) ** 2))
        test_error = float(POPULATION.compute_test_error(LinearFits(slopes, intercept)))
        return EvaluatedFit(slopes, training_error, test_error)

    ols_slopes = np.linalg.lstsq(centered, y - y.mean(), rcond=_RANK_TOLERANCE)[0]
    fits = {"ols": evaluate_slopes(ols_slopes)}
    for name in PENALTY_NAMES:
        fits[name] = evaluate_slopes(fit_penalized_regression(x, y, name, np.array([lambda_], float)).slopes[0])

    # Adding a vector from the null space of the centered predictors changes no fitted value.
    null_basis = null_space(centered, rcond=_RANK_TOLERANCE)
    if not null_basis.size:
        return PenaltyFits(fits, None)
    least_identified_column = np.argmax(np.sum(null_basis**2, axis=1))
    direction = null_basis @ null_basis[least_identified_column]
    alternative_slopes = ols_slopes + _ALTERNATIVE_OLS_DISTANCE * direction / np.abs(direction).max()
    return PenaltyFits(fits, evaluate_slopes(alternative_slopes))
