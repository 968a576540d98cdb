"""Ridge paths from one eigendecomposition per sample, of the smaller of X'X and XX'."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from shortlist.families.risk_sets import MAX_LOG_RISK
from shortlist.solvers.full_hessian_path import get_optimizer_class
from shortlist.solvers.newton_ridge import RidgeFit, RidgeProblem
from shortlist.solvers.path_optimizer import MIN_RESIDUAL_STD
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks
from shortlist.solvers.sufficient_statistics import StandardizedGram
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import run_as_worker

CELLS_PER_CHUNK = 250_000
MIN_CHUNK_COLUMNS = 512
MAX_NEWTON_PARAMETERS = 2500
SATURATED_LOG_RISK = 0.8 * MAX_LOG_RISK  # beyond this, the next fit would have clipped risks
MAX_UNINTERRUPTED_EIGEN_SIZE = 800
PROGRESS_INTERVAL_SECONDS = 0.1
# Eigenvalues below these fractions of the largest are treated as zero.
MIN_RELATIVE_EIGENVALUE = 1e-13
MIN_RELATIVE_FORCED_EIGENVALUE = 1e-12


def compute_eigenpairs(gram: FloatArray, progress: ProgressCallback = ignore_progress) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvalues of the symmetric matrix `gram` that exceed round-off, and their eigenvectors.

    A large matrix takes seconds in one LAPACK call. That call then runs in another thread, while this one reports a
    fraction of 0 to `progress`. If `progress` raises, the result is discarded when it arrives.
    """
    if len(gram) <= MAX_UNINTERRUPTED_EIGEN_SIZE:
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
    else:
        executor = ThreadPoolExecutor(1)
        future = executor.submit(lambda: run_as_worker(np.linalg.eigh, gram))
        executor.shutdown(wait=False)
        while wait([future], PROGRESS_INTERVAL_SECONDS).not_done:
            progress(0.0, "Fitting")
        eigenvalues, eigenvectors = future.result()
    is_nonzero = eigenvalues > MIN_RELATIVE_EIGENVALUE * eigenvalues.max(initial=0)
    return eigenvalues[is_nonzero], eigenvectors[:, is_nonzero]


def fit_ridge_from_gram(
    sample: StandardizedGram, is_forced: BoolArray, lambdas: FloatArray, progress: ProgressCallback = ignore_progress
) -> RegularizationPath:
    """Return the least-squares Ridge path of `sample` over `lambdas`, with the `is_forced` columns unpenalized.

    The forced columns are partialled out, and the remaining system is diagonal in its eigenbasis. `progress` is as in
    `compute_eigenpairs`.
    """
    gram = sample.gram
    gradient = sample.gradient
    is_penalized = ~is_forced
    if is_forced.any():
        forced_inverse = linalg.pinvh(gram[np.ix_(is_forced, is_forced)], rtol=MIN_RELATIVE_FORCED_EIGENVALUE)
        # The regressions of the penalized columns, and of the outcome, on the forced columns.
        column_projection = forced_inverse @ gram[np.ix_(is_forced, is_penalized)]
        outcome_projection = forced_inverse @ gradient[is_forced]
        gradient = gradient[is_penalized] - column_projection.T @ gradient[is_forced]
        gram = gram[np.ix_(is_penalized, is_penalized)] - gram[np.ix_(is_penalized, is_forced)] @ column_projection

    eigenvalues, eigenvectors = compute_eigenpairs(gram, progress)
    l2 = lambdas[:, None] / max(sample.y_std, MIN_RESIDUAL_STD)
    beta = np.zeros((len(lambdas), len(is_forced)))
    beta[:, is_penalized] = (gradient @ eigenvectors / (eigenvalues + l2)) @ eigenvectors.T
    if is_forced.any():
        beta[:, is_forced] = outcome_projection - beta[:, is_penalized] @ column_projection.T
    return RegularizationPath(
        columns=np.arange(len(is_forced)),
        beta=beta * (sample.inverse_scale > 0),
        mean=sample.mean,
        inverse_scale=sample.inverse_scale,
        intercept=np.full(len(lambdas), sample.y_mean),
        converged=np.ones(len(lambdas), bool),
    )


class RowSpaceDecomposition:
    """The eigendecomposition of the weighted XX' of one sample's standardized, penalized columns."""

    def __init__(self, problem: Problem, weights: FloatArray, progress: ProgressCallback = ignore_progress) -> None:
        """Decompose the rows of `problem` that have non-zero `weights`, reporting to `progress`."""
        self.matrix = problem.matrix
        self.rows = np.flatnonzero(weights)
        self.weights = weights[self.rows] / weights.sum()
        (self.mean,), (self.inverse_scale,) = self.matrix.compute_standardization(weights[None] / weights.sum())
        self.is_forced = problem.blocks.forced[problem.blocks.column_to_variable]
        row_gram = np.zeros((len(self.rows), len(self.rows)))
        for chunk, standardized in self.iter_column_chunks():
            row_gram += standardized.T @ standardized
            progress(chunk.stop / self.matrix.column_count, "Fitting")
        sqrt_weights = np.sqrt(self.weights)
        self.eigenvalues, self.eigenvectors = compute_eigenpairs(
            row_gram * sqrt_weights * sqrt_weights[:, None], scale_progress(progress, 1, 1)
        )

    def build_columns(self) -> FloatArray:
        """Return the standardized forced columns and then the principal components, as (columns, rows)."""
        centered_forced = self.matrix.center_columns(
            np.flatnonzero(self.is_forced), self.mean[self.is_forced], self.rows
        )
        components = (self.eigenvectors * np.sqrt(self.eigenvalues) / np.sqrt(self.weights)[:, None]).T
        return np.vstack([centered_forced * self.inverse_scale[self.is_forced, None], components])

    def iter_column_chunks(self) -> Iterator[tuple[slice, FloatArray]]:
        """Yield slices of the columns, each with its standardized values as (columns, rows). Forced columns are 0."""
        chunk_size = max(CELLS_PER_CHUNK // len(self.rows), MIN_CHUNK_COLUMNS)
        for start in range(0, self.matrix.column_count, chunk_size):
            chunk = slice(start, min(start + chunk_size, self.matrix.column_count))
            inverse_scale = self.inverse_scale[chunk] * ~self.is_forced[chunk]
            yield chunk, self.matrix.standardize_columns(chunk, self.mean[chunk], inverse_scale, self.rows)


def fit_wide_ridge(
    problem: Problem, weights: FloatArray, lambdas: FloatArray, tolerance: float, progress: ProgressCallback
) -> RegularizationPath:
    """Return the Ridge path over `lambdas` for a `problem` with more columns than rows, under the row `weights`.

    The coefficients lie in the row space, so the model is fitted on the principal components and rotated back.
    `tolerance` applies to families that need Newton steps. The fit reports to `progress`.
    """
    decomposition = RowSpaceDecomposition(problem, weights, scale_progress(progress, 0, 0.5))
    is_forced = decomposition.is_forced
    rows = decomposition.rows
    sqrt_weights = np.sqrt(decomposition.weights)
    singular_values = np.sqrt(decomposition.eigenvalues)

    forced_count = int(is_forced.sum())
    columns = decomposition.build_columns()
    rotated_path = _fit_unscaled_ridge(
        columns,
        forced_count,
        problem,
        rows,
        decomposition.weights,
        lambdas,
        tolerance,
        scale_progress(progress, 0.5, 1),
    )

    component_beta = rotated_path.beta[..., forced_count:]
    # One matrix product over all λ and classes is several times faster than a stack of them.
    flat_components = component_beta.reshape(math.prod(component_beta.shape[:-1]), -1)
    dual_coefficients = flat_components / singular_values @ (decomposition.eigenvectors.T * sqrt_weights)
    beta = np.empty((len(dual_coefficients), len(is_forced)))
    for chunk, standardized in decomposition.iter_column_chunks():
        progress(1.0, "Fitting")
        np.matmul(dual_coefficients, standardized.T, out=beta[:, chunk])
    beta = beta.reshape(*component_beta.shape[:-1], -1)
    beta[..., is_forced] = rotated_path.beta[..., :forced_count]
    return replace(
        rotated_path,
        columns=np.arange(len(is_forced)),
        beta=beta,
        mean=decomposition.mean,
        inverse_scale=decomposition.inverse_scale,
    )


def _fit_unscaled_ridge(
    columns: FloatArray,
    forced_count: int,
    problem: Problem,
    rows: IntArray,
    weights: FloatArray,
    lambdas: FloatArray,
    tolerance: float,
    progress: ProgressCallback,
) -> RegularizationPath:
    """Fit the outcome of `problem` on `rows` by Ridge over `lambdas` on the centered `columns`, without rescaling them.

    The first `forced_count` columns are unpenalized, and `weights` sum to 1. The path's `beta` covers every
    column. `tolerance` applies to families that need Newton steps. The fit reports to `progress`.
    """
    y = problem.y[rows]
    is_forced = np.arange(len(columns)) < forced_count
    mean = np.zeros(len(columns))
    inverse_scale = np.ones(len(columns))
    if problem.family.is_quadratic:
        y_mean = float(weights @ y)
        centered_y = y - y_mean
        y_std = float(np.sqrt(weights @ centered_y**2))
        weighted = columns * weights
        sample = StandardizedGram(weighted @ columns.T, weighted @ centered_y, mean, inverse_scale, y_mean, y_std)
        return fit_ridge_from_gram(sample, is_forced, lambdas, progress)

    family = problem.family.penalized_family
    if not family.has_diagonal_hessian and len(columns) * family.slopes_per_column <= MAX_NEWTON_PARAMETERS:
        ridge = RidgeProblem(family, columns, forced_count, y, weights, problem.offset[rows])
        return _fit_newton_path(ridge, lambdas, tolerance, progress)

    blocks = replace(VariableBlocks.from_column_count(len(columns)), forced=is_forced)
    matrix = PredictorMatrix.from_columns(columns)
    rotated_problem = Problem(matrix, blocks, problem.family, y, weights, problem.offset[rows])
    optimizer = get_optimizer_class(problem.family)(
        rotated_problem, weights[None], np.array([tolerance]), scaling=(mean[None], inverse_scale[None])
    )
    optimizer.penalty = Penalty.from_name("ridge")

    def report_progress(lambda_index: int) -> None:
        optimizer.check_cancelled = partial(progress, lambda_index / len(lambdas), "Fitting")
        optimizer.check_cancelled()

    (path,) = optimizer.solve_path(lambdas, report_progress)
    beta = np.zeros((*path.beta.shape[:-1], len(columns)))
    beta[..., path.columns] = path.beta
    return replace(path, beta=beta)


def _fit_newton_path(
    ridge: RidgeProblem, lambdas: FloatArray, tolerance: float, progress: ProgressCallback
) -> RegularizationPath:
    """Solve `ridge` at each of `lambdas` to the relative `tolerance`, reporting to `progress`.

    A saturated fit ends the path: it is repeated at the remaining λ, where it is marked as not converged.
    """
    fits: list[RidgeFit] = []
    ridge = replace(ridge, check_cancelled=lambda: progress(len(fits) / len(lambdas), "Fitting"))
    for fit in ridge.solve_path(lambdas, tolerance**2):
        fits.append(fit)
        ridge.check_cancelled()
        if ridge.family.is_relative and np.abs(fit.eta).max() > SATURATED_LOG_RISK:
            fits += [fit._replace(converged=False)] * (len(lambdas) - len(fits))
            break
    intercept, beta = ridge.family.unpack_parameters(np.array([fit.parameters for fit in fits]))
    column_count = len(ridge.columns)
    converged = np.array([fit.converged for fit in fits])
    return RegularizationPath(
        np.arange(column_count), beta, np.zeros(column_count), np.ones(column_count), intercept, converged
    )
