"""The encoded predictors. They are stored once, unmodified, and are imputed and standardized as they are read."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, issparse, sparray

from shortlist.solvers import kernels
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray, to_read_only
from shortlist.utils.threads import map_in_threads, split_range

# Below this many cells, starting threads costs more than it saves.
MIN_THREADED_CELLS = 400_000
# `combine_columns` centers this many cells at a time, but at least this many rows.
MAX_CENTERED_CELLS = 4_000_000
MIN_CENTERED_ROWS = 256
MIN_OBSERVED_FRACTION = 1e-14  # avoids division by zero for a column that is missing throughout a sample
MIN_RELATIVE_VARIANCE = 1e-13  # a smaller variance, relative to the mean square, is round-off
# The probe is a fixed hash function, not a random choice of the analysis, so it does not follow the `seed` setting.
PROBE_SEED = 0


class ColumnMoments(NamedTuple):
    """Unweighted statistics of each dense column's non-missing values, in the order of `kernels.summarize_columns`."""

    shift: FloatArray  # a typical value, which is subtracted before summing
    missing_count: FloatArray
    mean: FloatArray
    sum_of_squares: FloatArray  # about the mean
    fingerprint: FloatArray  # the centered column's inner product with `create_probe_vector`
    is_integer: FloatArray  # 1 or 0

    def take_columns(self, columns: IntArray | BoolArray) -> ColumnMoments:
        """Return the statistics of `columns`, given as indices or as a mask."""
        return ColumnMoments(*(values[columns] for values in self))


def create_probe_vector(row_count: int) -> FloatArray:
    """Return a fixed pseudorandom vector of `row_count` values. Distinct columns have distinct products with it."""
    return np.random.default_rng(PROBE_SEED).random(row_count) - 0.5


def split_columns_for_threads(dense: FloatArray) -> list[slice]:
    """Return one slice of the columns of `dense` per worker, or a single slice if `dense` is small."""
    return split_range(len(dense)) if dense.size > MIN_THREADED_CELLS else [slice(0, len(dense))]


def compute_column_moments(dense: FloatArray) -> ColumnMoments:
    """Return the statistics of each column of `dense`, of shape (columns, rows), in one pass."""
    dense = to_read_only(dense)
    probe = create_probe_vector(dense.shape[1])
    statistics = np.empty((len(dense), len(ColumnMoments._fields)))
    map_in_threads(
        lambda columns: kernels.summarize_columns(dense[columns], probe, statistics[columns]),
        split_columns_for_threads(dense),
    )
    return ColumnMoments(*np.ascontiguousarray(statistics.T))


def compute_inverse_std(variance: FloatArray, mean_square: FloatArray) -> FloatArray:
    """Return `1 / sqrt(variance)`, or 0 where `variance` is round-off of `mean_square`. Such a column never enters."""
    is_varying = variance > MIN_RELATIVE_VARIANCE * mean_square
    return np.divide(1, np.sqrt(np.abs(variance)), out=np.zeros_like(variance), where=is_varying)


@dataclass(frozen=True, eq=False)
class PredictorMatrix:
    """Dense columns followed by sparse columns, which share one column numbering.

    Attributes:
        dense: Shape (dense columns, rows), with NaN for a missing value.
        sparse: Shape (rows, sparse columns), with no missing values.
        column_moments: The statistics of the dense columns.
    """

    dense: FloatArray
    sparse: csc_array
    column_moments: ColumnMoments

    @classmethod
    def from_columns(
        cls, dense: FloatArray, sparse: sparray | None = None, column_moments: ColumnMoments | None = None
    ) -> PredictorMatrix:
        """Build a matrix from `dense` (columns, rows) and `sparse` (rows, columns). `column_moments` saves a pass."""
        sparse_columns = csc_array((dense.shape[1], 0) if sparse is None else sparse, dtype=np.float64)
        if not sparse_columns.has_canonical_format:
            sparse_columns = sparse_columns.copy()
            sparse_columns.sum_duplicates()
        dense = to_read_only(dense)
        if column_moments is None:
            column_moments = compute_column_moments(dense)
        return cls(dense, sparse_columns, column_moments)

    @classmethod
    def from_rows(cls, values: FloatArray | sparray) -> PredictorMatrix:
        """Build a matrix from dense or sparse `values` of shape (rows, columns)."""
        if issparse(values):
            return cls.from_columns(np.empty((0, values.shape[0])), values)
        return cls.from_columns(values.T)

    @property
    def row_count(self) -> int:
        return self.dense.shape[1]

    @property
    def column_count(self) -> int:
        return len(self.dense) + self.sparse.shape[1]

    @cached_property
    def kernel_columns(self) -> kernels.ColumnArrays:
        """The matrix as plain arrays, in the dtypes for which the kernels are compiled."""
        sparse = self.sparse
        return kernels.ColumnArrays(
            self.dense, np.array(sparse.data), sparse.indices.astype(np.int32), sparse.indptr.astype(np.int64)
        )

    @cached_property
    def shift(self) -> FloatArray:
        """The value subtracted from each column before summing, to limit round-off; 0 for a sparse column."""
        return np.append(self.column_moments.shift, np.zeros(self.sparse.shape[1]))

    @cached_property
    def columns_with_missing(self) -> IntArray:
        """The indices of the columns that have missing values."""
        return np.flatnonzero(self.column_moments.missing_count)

    @cached_property
    def missing_indicators(self) -> csc_array:
        """A matrix of shape (rows, `columns_with_missing`) with 1 for each missing value."""
        missing_rows = [np.flatnonzero(np.isnan(self.dense[j])).astype(np.int32) for j in self.columns_with_missing]
        indptr = np.cumsum([0, *map(len, missing_rows)])
        indices = np.concatenate([np.empty(0, np.int32), *missing_rows])
        return csc_array((np.ones(len(indices)), indices, indptr), shape=(self.row_count, len(missing_rows)))

    @cached_property
    def _float32_columns(self) -> tuple[kernels.ColumnArrays, FloatArray]:
        """`kernel_columns` with the shifted dense columns in float32, and the norm by which each was divided."""
        norms = np.sqrt(np.maximum(self.column_moments.sum_of_squares, 1e-300))
        copy = np.empty(self.dense.shape, np.float32)
        rows = np.arange(self.row_count)
        row_scale = np.ones(self.row_count)

        def copy_columns(columns: slice) -> None:
            indices = np.arange(columns.start, columns.stop)
            kernels.gather_rows(
                self.dense, indices, self.shift[columns], 1 / norms[columns], rows, row_scale, copy[columns]
            )

        map_in_threads(copy_columns, split_columns_for_threads(self.dense))
        return self.kernel_columns._replace(dense=copy), norms

    @cached_property
    def _missing_indicator_columns(self) -> kernels.ColumnArrays:
        """`missing_indicators` as the kernels read it."""
        return PredictorMatrix.from_rows(self.missing_indicators).kernel_columns

    @cached_property
    def shifted_columns(self) -> FloatArray:
        """A column of ones followed by the shifted dense columns, with 0 for a missing value, as (columns, rows)."""
        shifted = np.ones((len(self.dense) + 1, self.row_count))
        ones = np.ones(max(self.dense.shape))
        kernels.gather_rows(
            self.dense, np.arange(len(self.dense)), self.shift, ones, np.arange(self.row_count), ones, shifted[1:]
        )
        return shifted

    def compute_standardization(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each column's mean and inverse standard deviation after mean imputation, as (samples, columns).

        `weights` has shape (samples, rows), and each of its rows sums to 1.
        """
        sums, sums_of_squares = np.empty((2, len(weights), self.column_count))
        kernels.sum_weighted_moments(self.kernel_columns, self.shift, weights, sums, sums_of_squares)
        observed_fraction = np.ones_like(sums)
        if len(self.columns_with_missing):
            observed_fraction[:, self.columns_with_missing] -= weights @ self.missing_indicators
        shifted_mean = sums / np.maximum(observed_fraction, MIN_OBSERVED_FRACTION, out=observed_fraction)
        variance = sums_of_squares - sums * shifted_mean
        return shifted_mean + self.shift, compute_inverse_std(variance, sums_of_squares)

    def dot_centered_columns(self, mean: FloatArray, vectors: FloatArray, is_approximate: bool = False) -> FloatArray:
        """Return the inner products of `vectors` (..., rows) with the columns, centered at `mean`, as (..., columns).

        `mean` is broadcast to the result's shape. Sparse columns are not centered, which is immaterial for a vector
        that sums to zero. If `is_approximate`, the products are computed from a float32 copy, which is twice as fast,
        and each vector must sum to zero.
        """
        flat_vectors = np.ascontiguousarray(vectors, np.float64).reshape(-1, self.row_count)
        if vectors.ndim == mean.ndim == 1:  # `multiply_columns` would do the work of three vectors
            sums, unused_squares = np.empty((2, 1, self.column_count))
            kernels.sum_weighted_moments(self.kernel_columns, mean, flat_vectors, sums, unused_squares)
            return sums[0]
        dense_count = len(self.dense)
        products = np.zeros((len(flat_vectors), self.column_count))
        if is_approximate:
            columns, norms = self._float32_columns
            kernels.multiply_columns(
                columns, np.zeros(dense_count, np.float32), flat_vectors.astype(np.float32), products
            )
            products[:, :dense_count] *= norms
        else:
            kernels.multiply_columns(self.kernel_columns, self.shift, flat_vectors, products)
        products = products.reshape(*vectors.shape[:-1], self.column_count)

        # The products are with the shifted columns, in which a missing value is 0.
        if not is_approximate:
            offsets = mean[..., :dense_count] - self.shift[:dense_count]
            products[..., :dense_count] -= offsets * vectors.sum(axis=-1, keepdims=True)
        incomplete = self.columns_with_missing
        if len(incomplete):
            missing_sums = np.zeros((len(flat_vectors), len(incomplete)))
            kernels.multiply_columns(self._missing_indicator_columns, self.shift, flat_vectors, missing_sums)
            offsets = mean[..., incomplete] - self.shift[incomplete]
            products[..., incomplete] += offsets * missing_sums.reshape(*vectors.shape[:-1], -1)
        return products

    def take_rows(self, rows: IntArray) -> PredictorMatrix:
        """Return a copy of `rows`, with its column statistics recomputed."""
        return PredictorMatrix.from_columns(self.dense.take(rows, axis=1), self.sparse[rows])

    def take_columns(self, columns: IntArray) -> PredictorMatrix:
        """Return a copy of `columns`, which must be in increasing order."""
        dense_indices, sparse_indices = self.split_column_indices(columns)
        return PredictorMatrix.from_columns(
            self.dense[dense_indices], self.sparse[:, sparse_indices], self.column_moments.take_columns(dense_indices)
        )

    def split_column_indices(self, columns: IntArray) -> tuple[IntArray, IntArray]:
        """Convert the increasing `columns` to indices into `dense` and indices into `sparse`."""
        dense_count = np.searchsorted(columns, len(self.dense))
        return columns[:dense_count], columns[dense_count:] - len(self.dense)

    def center_columns(self, columns: IntArray, mean: FloatArray, rows: IntArray) -> FloatArray:
        """Return the increasing `columns` on `rows` minus `mean`, as (columns, rows), with 0 for a missing value."""
        dense_indices, sparse_indices = self.split_column_indices(columns)
        dense_count = len(dense_indices)
        centered = np.empty((len(columns), len(rows)))
        kernels.gather_rows(self.dense, dense_indices, mean, np.ones(dense_count), rows, np.ones(len(rows)), centered)
        if len(sparse_indices):
            centered[dense_count:] = self.sparse[:, sparse_indices][rows].T.toarray() - mean[dense_count:, None]
        return centered

    def standardize_columns(
        self, columns: slice, mean: FloatArray, inverse_scale: FloatArray, rows: IntArray
    ) -> FloatArray:
        """Return the slice `columns` on `rows`, minus `mean` and times `inverse_scale`, as (columns, rows).

        `mean` and `inverse_scale` cover only the columns in the slice.
        """
        indices = np.arange(columns.start, columns.stop)
        if columns.stop > len(self.dense):
            return self.center_columns(indices, mean, rows) * inverse_scale[:, None]
        standardized = np.empty((len(mean), len(rows)))
        kernels.gather_rows(self.dense, indices, mean, inverse_scale, rows, np.ones(len(rows)), standardized)
        return standardized

    def combine_columns(self, columns: IntArray, mean: FloatArray, slopes: FloatArray, rows: IntArray) -> FloatArray:
        """Return `slopes` times the increasing `columns` centered at `mean`, on `rows`, without densifying any column.

        `slopes` has shape (..., columns), and the result has shape (..., rows).
        """
        dense_indices, sparse_indices = self.split_column_indices(columns)
        dense_count = len(dense_indices)
        model_shape = slopes.shape[:-1]
        slopes = slopes.reshape(math.prod(model_shape), len(columns))
        combined = np.empty((len(slopes), len(rows)))
        chunk_rows = max(MIN_CENTERED_ROWS, MAX_CENTERED_CELLS // max(dense_count, 1))
        for start in range(0, len(rows), chunk_rows):
            chunk = slice(start, start + chunk_rows)
            centered = self.center_columns(dense_indices, mean[:dense_count], rows[chunk])
            combined[:, chunk] = slopes[:, :dense_count] @ centered
        if len(sparse_indices):
            sparse_slopes = slopes[:, dense_count:]
            combined += (self.sparse[:, sparse_indices][rows] @ sparse_slopes.T - sparse_slopes @ mean[dense_count:]).T
        return combined.reshape(*model_shape, len(rows))
