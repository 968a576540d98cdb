"""Weighted cross-products by fold, which suffice to fit and score least squares on any union of folds."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortlist.solvers import kernels
from shortlist.solvers.predictor_matrix import MIN_OBSERVED_FRACTION, MIN_THREADED_CELLS, compute_inverse_std
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.utils.threads import limit_blas_threads, map_in_threads, split_range

CELLS_PER_CHUNK = 1_500_000
# A chunk grows, up to this many cells, to give each fold enough rows for an efficient matrix product.
MAX_CELLS_PER_CHUNK = 8 * CELLS_PER_CHUNK
MIN_CHUNK_ROWS_PER_FOLD = 400
OUTCOME_SHIFT_ROWS = 101
# The cross-products start with the constant (index 0) and the outcome (index 1).
_FIRST_PREDICTOR = 2


def choose_outcome_shift(y: FloatArray) -> float:
    """Return a typical value of `y`, the median of its first rows, to subtract before summing."""
    return float(np.median(y[:OUTCOME_SHIFT_ROWS]))


@dataclass(frozen=True, eq=False)
class CrossProductLayout:
    """The columns of a cross-product matrix: the constant, the outcome, the predictors, then missing indicators.

    The outcome and predictors are shifted first, because a mean such as 1e9 would cause catastrophic cancellation.
    Cross-products can be added only if they have the same layout.
    """

    shift: FloatArray
    y_shift: float
    columns_with_missing: IntArray

    @classmethod
    def from_problem(cls, problem: Problem) -> CrossProductLayout:
        """Return the layout for the shifts and the missing values of `problem`."""
        return cls(problem.matrix.shift, choose_outcome_shift(problem.y), problem.matrix.columns_with_missing)

    @property
    def predictor_slice(self) -> slice:
        """The positions of the predictors."""
        return slice(_FIRST_PREDICTOR, _FIRST_PREDICTOR + len(self.shift))

    @property
    def size(self) -> int:
        """The total number of columns."""
        return _FIRST_PREDICTOR + len(self.shift) + len(self.columns_with_missing)


class StandardizedGram(NamedTuple):
    """One sample's least-squares problem, after mean imputation and standardization on its own rows."""

    gram: FloatArray  # the correlation matrix
    gradient: FloatArray  # each standardized column's covariance with the outcome
    mean: FloatArray
    inverse_scale: FloatArray
    y_mean: float
    y_std: float


@dataclass(frozen=True, eq=False)
class SufficientStats:
    """The weighted cross-products of each fold, in which a missing value counts as 0 after shifting."""

    layout: CrossProductLayout
    cross_products: FloatArray  # (folds, layout.size, layout.size)

    def __add__(self, other: SufficientStats) -> SufficientStats:
        return SufficientStats(self.layout, self.cross_products + other.cross_products)

    def average_folds(self, folds: BoolArray) -> FloatArray:
        """Return the mean cross-products over the rows of the mask `folds`.

        The folds are summed, not subtracted from the total, so an outlier in another fold costs no precision.
        """
        fold_weights = folds / self.cross_products[folds, 0, 0].sum()
        return (fold_weights @ self.cross_products.reshape(len(folds), -1)).reshape(self.cross_products.shape[1:])

    def standardize_folds(self, folds: BoolArray) -> StandardizedGram:
        """Return the least-squares problem on the rows of the mask `folds`."""
        layout = self.layout
        products = self.average_folds(folds)
        stop = layout.predictor_slice.stop
        if len(layout.columns_with_missing):
            # Mean imputation adds to a zero-filled column its missing indicator times its observed mean.
            incomplete = layout.columns_with_missing + _FIRST_PREDICTOR
            observed_mean = products[0, incomplete] / np.maximum(1 - products[0, stop:], MIN_OBSERVED_FRACTION)
            products[:, incomplete] += products[:, stop:] * observed_mean
            products[incomplete] += observed_mean[:, None] * products[stop:]

        y_mean = products[0, 1]
        y_variance = products[1, 1] - y_mean**2
        mean = products[0, layout.predictor_slice]
        mean_square = products.diagonal()[layout.predictor_slice]
        inverse_scale = compute_inverse_std(mean_square - mean**2, mean_square)
        gram = np.empty((len(mean), len(mean)))
        kernels.compute_correlations(products, mean, inverse_scale, gram)
        return StandardizedGram(
            gram=gram,
            gradient=(products[1, layout.predictor_slice] - y_mean * mean) * inverse_scale,
            mean=mean + layout.shift,
            inverse_scale=inverse_scale,
            y_mean=y_mean + layout.y_shift,
            y_std=float(np.sqrt(max(y_variance, 0))),
        )

    def compute_mean_squared_error(self, path: RegularizationPath, folds: BoolArray) -> FloatArray:
        """Return the weighted mean squared error at each λ of `path`, on the rows of the mask `folds`.

        A residual is a linear combination of the layout's columns, so its sum of squares is a quadratic form.
        """
        layout = self.layout
        slopes = path.slopes
        shifted_mean = path.mean - layout.shift[path.columns]
        coefficients = np.zeros((len(slopes), layout.size))
        coefficients[:, 0] = path.intercept - layout.y_shift - slopes @ shifted_mean
        coefficients[:, 1] = -1
        coefficients[:, path.columns + _FIRST_PREDICTOR] = slopes
        if len(layout.columns_with_missing):
            has_missing = np.isin(path.columns, layout.columns_with_missing)
            indicators = np.searchsorted(layout.columns_with_missing, path.columns[has_missing])
            coefficients[:, layout.predictor_slice.stop + indicators] = (slopes * shifted_mean)[:, has_missing]
        products = reduce(add, (self.cross_products[fold] for fold in np.flatnonzero(folds)))
        return np.maximum(np.vecdot(coefficients @ products, coefficients), 0) / products[0, 0]


@limit_blas_threads()
def compute_sufficient_stats(
    problem: Problem,
    layout: CrossProductLayout,
    fold_id: IntArray,
    n_folds: int,
    progress: ProgressCallback = ignore_progress,
) -> SufficientStats:
    """Return the cross-products of `problem` in `layout` for each of `n_folds` folds, in one pass.

    Row i is in fold `fold_id[i]`. Each chunk of rows is reported to `progress`.
    """
    matrix = problem.matrix
    row_count = len(fold_id)
    dense_size = _FIRST_PREDICTOR + len(matrix.dense)
    sparse_columns = build_sparse_columns(problem, layout) if layout.size > dense_size else None
    chunk_rows = max(
        CELLS_PER_CHUNK // dense_size, min(MIN_CHUNK_ROWS_PER_FOLD * n_folds, MAX_CELLS_PER_CHUNK // dense_size)
    )
    columns = np.arange(len(matrix.dense))
    column_scale = np.ones(len(matrix.dense))

    def accumulate_chunk(
        start: int, stop: int, folds: slice, buffer: FloatArray, products: FloatArray, fraction_done: float
    ) -> None:
        """Add rows `start` to `stop` that are in `folds` to `products`, sorting them by fold into `buffer`.

        `fraction_done` is reported before each fold.
        """
        rows = start + np.argsort(fold_id[start:stop], kind="stable")
        fold_starts = np.searchsorted(fold_id[rows], np.arange(n_folds + 1))
        rows = rows[fold_starts[folds.start] : fold_starts[folds.stop]]
        fold_starts -= fold_starts[folds.start]
        sqrt_weights = np.sqrt(problem.weights[rows])
        buffer[0, : len(rows)] = sqrt_weights
        buffer[1, : len(rows)] = (problem.y[rows] - layout.y_shift) * sqrt_weights
        kernels.gather_rows(
            matrix.dense, columns, layout.shift, column_scale, rows, sqrt_weights, buffer[_FIRST_PREDICTOR:]
        )
        for fold in range(folds.start, folds.stop):
            progress(fraction_done, "Computing cross-products")
            fold_rows = slice(fold_starts[fold], fold_starts[fold + 1])
            dense_block = buffer[:, fold_rows]
            if start == 0 and sparse_columns is None:
                np.matmul(dense_block, dense_block.T, out=products[fold])  # avoids a temporary matrix
            else:
                products[fold, :dense_size, :dense_size] += dense_block @ dense_block.T
            if sparse_columns is not None:
                sparse_block = sparse_columns[rows[fold_rows]]
                sparse_block.data *= np.repeat(sqrt_weights[fold_rows], np.diff(sparse_block.indptr))
                products[fold, dense_size:, :dense_size] += sparse_block.T @ dense_block.T
                products[fold, dense_size:, dense_size:] += (sparse_block.T @ sparse_block).toarray()

    def accumulate_rows(rows: slice, folds: slice, products: FloatArray) -> FloatArray:
        """Add the `rows` that are in `folds` to `products`, one chunk at a time, and return `products`."""
        buffer = np.empty((dense_size, min(chunk_rows, rows.stop - rows.start)))
        for start in range(rows.start, rows.stop, chunk_rows):
            fraction_done = (start - rows.start) / (rows.stop - rows.start)
            accumulate_chunk(start, min(start + chunk_rows, rows.stop), folds, buffer, products, fraction_done)
        return products

    shape = (n_folds, layout.size, layout.size)
    all_rows = slice(0, row_count)
    all_folds = slice(0, n_folds)
    if row_count * layout.size < MIN_THREADED_CELLS:
        products = accumulate_rows(all_rows, all_folds, np.zeros(shape))
    elif row_count > 4 * n_folds * layout.size:
        # The cross-products are under a quarter of the data's size, so each thread can have its own copy.
        partial_sums = map_in_threads(
            lambda rows: accumulate_rows(rows, all_folds, np.zeros(shape)), split_range(row_count)
        )
        products = reduce(add, partial_sums)
    else:
        # The threads share one copy, and each writes its own folds.
        products = np.zeros(shape)
        map_in_threads(lambda folds: accumulate_rows(all_rows, folds, products), split_range(n_folds))
    products[:, :dense_size, dense_size:] = products[:, dense_size:, :dense_size].transpose(0, 2, 1)
    return SufficientStats(layout, products)


def build_sparse_columns(problem: Problem, layout: CrossProductLayout) -> sparse.csr_array:
    """Return the sparse columns of `problem`, followed by the missing indicators of `layout`.

    `problem` may be one partition, in which only some of those indicators are non-zero.
    """
    matrix = problem.matrix
    missing = matrix.missing_indicators.tocoo()
    layout_columns = np.searchsorted(layout.columns_with_missing, matrix.columns_with_missing)[missing.col]
    shape = (matrix.row_count, len(layout.columns_with_missing))
    indicators = sparse.csc_array((missing.data, (missing.row, layout_columns)), shape=shape)
    return sparse.hstack([matrix.sparse, indicators], format="csc").tocsr()
