"""The bias-variance decomposition of test error over repeated samples, and early stopping compared with Ridge."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from shortlist.learn.simulation import GAUSSIAN, LinearFits, Population, fit_penalized_regression
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem
from shortlist.solvers.solver import create_solver
from shortlist.utils.arrays import FloatArray

ROW_COUNT = 40
COLUMN_COUNT = 20
SAMPLE_COUNT = 200
EARLY_STOPPING_SAMPLE_COUNT = 40
LAMBDA_GRIDS = {"lasso": np.geomspace(10, 0.01, 46), "ridge": np.geomspace(1000, 0.01, 46)}
STEP_COUNTS = np.unique(np.geomspace(1, 10_000, 60).round())
STEP_SIZE = 0.02


def build_population(noise_sd: float) -> Population:
    """Build a population with AR(1) predictors (ρ = 0.5), of which every fourth has a nonzero coefficient.

    The outcome's noise has standard deviation `noise_sd`.
    """
    coefficients = np.zeros(COLUMN_COUNT)
    coefficients[::4] = 2.0, -1.5, 1.0, 1.0, -0.5
    return Population(coefficients, toeplitz(0.5 ** np.arange(COLUMN_COUNT)), noise_sd)


class ErrorDecomposition(NamedTuple):
    """Arrays indexed by λ. `test_error` is the sum of `squared_bias`, `variance` and the noise variance."""

    lambdas: FloatArray
    squared_bias: FloatArray
    variance: FloatArray
    test_error: FloatArray

    @property
    def best_index(self) -> int:
        """The index of the λ with the lowest test error."""
        return int(np.argmin(self.test_error))


@lru_cache(maxsize=32)
def decompose_test_error(penalty_name: str, noise_sd: float) -> ErrorDecomposition:
    """Estimate the squared bias, variance and test error of `penalty_name` at each λ, over `SAMPLE_COUNT` samples.

    The samples are drawn from a population whose noise has standard deviation `noise_sd`.
    """
    population = build_population(noise_sd)
    lambdas = LAMBDA_GRIDS[penalty_name]
    # Each sample is one fold of a single problem, so one solver call fits them all.
    problem = Problem.from_arrays(*population.draw_sample(ROW_COUNT * SAMPLE_COUNT, seed=0), GAUSSIAN)
    solver = create_solver(problem, np.repeat(np.arange(SAMPLE_COUNT), ROW_COUNT))
    paths = solver.fit_paths(np.eye(SAMPLE_COUNT, dtype=bool), Penalty.from_name(penalty_name), lambdas)

    sample_fits = [LinearFits.from_path(path, COLUMN_COUNT) for path in paths]
    slopes = np.array([fits.slopes for fits in sample_fits])  # shape (sample, λ, column)
    intercepts = np.array([fits.intercepts for fits in sample_fits])
    mean_slopes = slopes.mean(axis=0)
    mean_intercepts = intercepts.mean(axis=0)
    return ErrorDecomposition(
        lambdas=lambdas,
        squared_bias=population.compute_mean_square(mean_slopes - population.coefficients, mean_intercepts),
        variance=population.compute_mean_square(slopes - mean_slopes, intercepts - mean_intercepts).mean(axis=0),
        test_error=population.compute_test_error(LinearFits(slopes, intercepts)).mean(axis=0),
    )


class EarlyStoppingErrors(NamedTuple):
    """Mean test errors by step count: of gradient descent, and of Ridge at the equivalent `lambdas`."""

    step_counts: FloatArray
    lambdas: FloatArray
    descent_error: FloatArray
    ridge_error: FloatArray


def fit_gradient_descent(x: FloatArray, y: FloatArray, step_counts: FloatArray) -> LinearFits:
    """Return the least-squares gradient descent iterate for `y` on `x` after each of `step_counts`.

    Descent starts from zero, and runs on standardized `x` with `STEP_SIZE`. It is computed in closed form along
    each eigenvector of the correlation matrix.
    """
    mean = x.mean(axis=0)
    std = x.std(axis=0)
    standardized = (x - mean) / std
    eigenvalues, eigenvectors = np.linalg.eigh(standardized.T @ standardized / len(y))
    converged_fractions = 1 - (1 - STEP_SIZE * eigenvalues) ** step_counts[:, None]
    projections = y @ standardized @ eigenvectors / len(y)
    slopes = (converged_fractions * projections / eigenvalues) @ eigenvectors.T / std
    return LinearFits(slopes, y.mean() - slopes @ mean)


@lru_cache(maxsize=16)
def compare_early_stopping(noise_sd: float) -> EarlyStoppingErrors:
    """Average the test errors of early stopping and of Ridge at λ = sd(y) / (`STEP_SIZE` × steps) over samples.

    The samples are drawn from a population whose noise has standard deviation `noise_sd`.
    """
    population = build_population(noise_sd)
    lambda_grids = []
    descent_errors = []
    ridge_errors = []
    for seed in range(EARLY_STOPPING_SAMPLE_COUNT):
        x, y = population.draw_sample(ROW_COUNT, seed)
        lambdas = y.std() / (STEP_SIZE * STEP_COUNTS)
        lambda_grids.append(lambdas)
        descent_errors.append(population.compute_test_error(fit_gradient_descent(x, y, STEP_COUNTS)))
        ridge_errors.append(population.compute_test_error(fit_penalized_regression(x, y, "ridge", lambdas)))
    return EarlyStoppingErrors(
        STEP_COUNTS, np.mean(lambda_grids, axis=0), np.mean(descent_errors, axis=0), np.mean(ridge_errors, axis=0)
    )
