"""Selection bias: ordinary p-values of variables that the Lasso selects from pure noise."""

from functools import lru_cache

import numpy as np
from scipy.special import stdtr

from shortlist.learn.simulation import GAUSSIAN
from shortlist.solvers.penalties import LASSO
from shortlist.solvers.problem import Problem
from shortlist.solvers.solver import create_solver
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.threads import limit_blas_threads

ROW_COUNT = 100
SELECTED_COUNT = 3
SAMPLE_COUNT = 100
ALPHA = 0.05
# Grids of λ / λ_max, tried in order. The first is enough for most samples.
_RELATIVE_LAMBDA_GRIDS = (np.geomspace(0.95, 0.6, 6), np.geomspace(0.95, 0.2, 6), np.geomspace(0.95, 1e-6, 60))


def compute_ols_p_values(x: FloatArray, y: FloatArray) -> FloatArray:
    """Return the two-sided t-test p-value of each slope in the OLS regression of `y` on `x` with an intercept."""
    centered = x - x.mean(axis=0)
    df = len(y) - x.shape[1] - 1
    gram_inverse = np.linalg.inv(centered.T @ centered)
    slopes = gram_inverse @ (y @ centered)
    residual_variance = np.sum((y - y.mean() - centered @ slopes) ** 2) / df
    return 2 * stdtr(df, -np.abs(slopes) / np.sqrt(residual_variance * gram_inverse.diagonal()))


def find_first_entering_columns(x: FloatArray, y: FloatArray) -> IntArray:
    """Return the indices of the first `SELECTED_COUNT` columns of `x` to enter the Lasso path for the outcome `y`.

    If more than that many are nonzero at the first λ on the grid that has enough, the largest are returned.
    """
    solver = create_solver(Problem.from_arrays(x, y, GAUSSIAN))
    for relative_lambdas in _RELATIVE_LAMBDA_GRIDS:
        lambdas = solver.compute_lambda_max(LASSO) * relative_lambdas
        (path,) = solver.fit_paths(solver.all_folds[None], LASSO, lambdas)
        lambda_indices = np.flatnonzero(np.count_nonzero(path.beta, axis=1) >= SELECTED_COUNT)
        if len(lambda_indices):
            break
    magnitudes = np.abs(path.beta[lambda_indices[0]])
    return path.columns[np.argsort(-magnitudes)[:SELECTED_COUNT]]


def _simulate_null_sample(candidate_count: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Select among `candidate_count` noise columns, and return their p-values on the same rows and on new rows.

    The random number generator is seeded with both `candidate_count` and `seed`.
    """
    rng = np.random.default_rng([candidate_count, seed])
    x = rng.standard_normal((candidate_count, ROW_COUNT)).T
    y = rng.standard_normal(ROW_COUNT)
    selected_columns = find_first_entering_columns(x, y)
    new_x = rng.standard_normal((ROW_COUNT, SELECTED_COUNT))
    new_y = rng.standard_normal(ROW_COUNT)
    return compute_ols_p_values(x[:, selected_columns], y), compute_ols_p_values(new_x, new_y)


@lru_cache(maxsize=16)
def simulate_null_p_values(candidate_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the selected variables' p-values in `SAMPLE_COUNT` null samples: on the same rows, and on new rows.

    Each sample has `candidate_count` noise columns to select from.
    """
    with limit_blas_threads():  # for matrices this small, thread synchronization costs more than it saves
        samples = [_simulate_null_sample(candidate_count, seed) for seed in range(SAMPLE_COUNT)]
    same_row_p_values, new_row_p_values = zip(*samples, strict=True)
    return np.concatenate(same_row_p_values), np.concatenate(new_row_p_values)


def compute_rejection_rate(p_values: FloatArray) -> float:
    """Return the fraction of `p_values` below `ALPHA`."""
    return float(np.mean(p_values < ALPHA))
