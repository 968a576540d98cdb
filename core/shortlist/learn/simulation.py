"""Simulated linear models with known coefficients, and penalized fits to them as NumPy arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shortlist.families import FAMILIES
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.solver import create_solver
from shortlist.utils.arrays import FloatArray

GAUSSIAN = FAMILIES["gaussian"]
# Tighter than the default, because the lessons display a fit beside its analytical value.
SOLVER_TOLERANCE = 1e-8


class LinearFits(NamedTuple):
    """Linear fits in the columns' original units: `slopes` has shape (..., p), and `intercepts` has shape (...)."""

    slopes: FloatArray
    intercepts: FloatArray

    @classmethod
    def from_path(cls, path: RegularizationPath, column_count: int) -> LinearFits:
        """Convert `path` to one dense fit per λ, with `column_count` slopes and an intercept for uncentered columns."""
        slopes = np.zeros((len(path.intercept), column_count))
        slopes[:, path.columns] = path.slopes
        return cls(slopes, path.intercept - path.slopes @ path.mean)


def fit_problem(problem: Problem, penalty_name: str, lambdas: FloatArray) -> LinearFits:
    """Fit `problem` on all its rows with the penalty `penalty_name` at each of the decreasing `lambdas`."""
    solver = create_solver(problem)
    penalty = Penalty.from_name(penalty_name)
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas, tolerance=SOLVER_TOLERANCE)
    return LinearFits.from_path(path, problem.matrix.column_count)


def fit_penalized_regression(x: FloatArray, y: FloatArray, penalty_name: str, lambdas: FloatArray) -> LinearFits:
    """Fit a Gaussian regression of `y` on `x`, of shape (n, p), at each of the decreasing `lambdas`.

    `penalty_name` selects the penalty, such as "lasso" or "ridge".
    """
    return fit_problem(Problem.from_arrays(x, y, GAUSSIAN), penalty_name, lambdas)


@dataclass(frozen=True, eq=False)
class Population:
    """A linear model with zero-mean normal predictors and normal noise.

    Attributes:
        coefficients: The true slopes, of shape (p,). The intercept is zero.
        covariance: The predictors' covariance matrix, of shape (p, p).
        noise_sd: The standard deviation of the noise.
    """

    coefficients: FloatArray
    covariance: FloatArray
    noise_sd: float

    def draw_sample(self, row_count: int, seed: int) -> tuple[FloatArray, FloatArray]:
        """Draw (x, y) with `row_count` rows. With the same `seed`, a larger sample starts with the same rows."""
        draws = np.random.default_rng(seed).standard_normal((row_count, len(self.coefficients) + 1))
        x = draws[:, 1:] @ np.linalg.cholesky(self.covariance).T
        return x, x @ self.coefficients + self.noise_sd * draws[:, 0]

    def compute_mean_square(self, slopes: FloatArray, intercepts: FloatArray) -> FloatArray:
        """Return the expectation of (x · `slopes` + `intercepts`)² over the predictors x, for each fit."""
        return np.sum(slopes @ self.covariance * slopes, axis=-1) + intercepts**2

    def compute_test_error(self, fits: LinearFits) -> FloatArray:
        """Return the expected squared prediction error of each of `fits` on a new row."""
        return self.compute_mean_square(fits.slopes - self.coefficients, fits.intercepts) + self.noise_sd**2


def build_exact_sample(
    slopes: FloatArray, correlations: FloatArray, row_count: int, noise_sd: float
) -> tuple[FloatArray, FloatArray]:
    """Build (x, y) in which x is standardized with sample `correlations` exactly, and OLS gives `slopes` exactly.

    The sample has `row_count` rows, and its OLS residuals have standard deviation `noise_sd`.
    """
    draws = np.random.default_rng(0).standard_normal((row_count, len(slopes) + 1))
    orthogonal_columns = np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(row_count)
    x = orthogonal_columns[:, 1:] @ np.linalg.cholesky(correlations).T
    return x, x @ slopes + noise_sd * orthogonal_columns[:, 0]
