"""A model matrix with dense and sparse columns, and the matrix products that likelihood calculations need."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy.sparse import csc_array, csr_array

from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.numba_cache import enable_disk_cache


@enable_disk_cache
@njit(nogil=True, fastmath=True)
def _accumulate_sparse_grams(
    dense: FloatArray, indptr: IntArray, indices: IntArray, data: FloatArray, weights: FloatArray, out: FloatArray
) -> None:
    """Add to `out` the sparse columns' rows of one Gram matrix for each row of `weights`.

    `indptr`, `indices` and `data` hold those columns in CSR format, and `dense` has shape (dense columns, rows). `out`
    has shape (sparse columns, columns × Gram matrices). A pair of sparse columns is added to only one of its two
    entries. SciPy's general sparse product takes several times as long.
    """
    gram_count = len(weights)
    row_weights = np.empty(gram_count)
    weighted_row = np.empty(len(dense) * gram_count)
    for i in range(dense.shape[1]):
        for k in range(gram_count):
            row_weights[k] = weights[k, i]
        if indptr[i] == indptr[i + 1] or not row_weights.any():
            continue
        for j in range(len(dense)):
            for k in range(gram_count):
                weighted_row[np.uint64(j * gram_count + k)] = dense[j, i] * row_weights[k]
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            column = np.uint64(indices[entry])
            value = data[entry]
            for j in range(len(weighted_row)):
                out[column, j] += value * weighted_row[j]
            for other in range(entry, np.uint64(indptr[i + 1])):
                start = len(weighted_row) + indices[other] * gram_count
                product = value * data[other]
                for k in range(gram_count):
                    out[column, np.uint64(start + k)] += product * row_weights[k]


def _compute_dense_grams(dense: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the Gram matrix of `dense` (columns, rows) under each row of `weights`."""
    grams = np.empty((len(weights), len(dense), len(dense)))
    if len(weights) > len(dense):  # many small matrices: multiply each pair of columns only once
        for j, column in enumerate(dense):
            grams[:, j, j:] = grams[:, j:, j] = weights @ (dense[j:] * column).T
        return grams
    for gram, row_weights in zip(grams, weights, strict=True):
        scaled = dense if (row_weights == 1).all() else dense * np.sqrt(row_weights)
        np.matmul(scaled, scaled.T, out=gram)
    return grams


@dataclass(frozen=True, eq=False)
class ModelMatrix:
    """A constant column, further dense columns, and then optional sparse columns."""

    dense: FloatArray  # (dense columns, rows); the first column is all ones
    sparse: csr_array | None  # (rows, sparse columns)

    def combine_columns(self, coefficients: FloatArray) -> FloatArray:
        """Return the linear combinations, of shape (..., rows), with `coefficients` of shape (..., columns)."""
        dense_count = len(self.dense)
        flat_coefficients = coefficients.reshape(-1, coefficients.shape[-1])
        combined = flat_coefficients[:, :dense_count] @ self.dense
        if self.sparse is not None:
            combined += (self.sparse @ flat_coefficients[:, dense_count:].T).T
        return combined.reshape(*coefficients.shape[:-1], -1)

    def sum_squared_combinations(self, coefficients: FloatArray) -> FloatArray:
        """Return each row's sum of squares of `combine_columns(coefficients)`, for a matrix of `coefficients`."""
        # With the rows first, the sparse product needs no transposition, which would take most of the time.
        dense_count = len(self.dense)
        combined = self.dense.T @ coefficients[:, :dense_count].T
        if self.sparse is not None:
            combined += self.sparse @ coefficients[:, dense_count:].T
        return np.einsum("ij,ij->i", combined, combined)

    def dot_columns(self, values: FloatArray) -> FloatArray:
        """Return each column's inner product with `values` of shape (..., rows), with shape (..., columns)."""
        flat_values = values.reshape(-1, values.shape[-1])
        products = flat_values @ self.dense.T
        if self.sparse is not None:
            products = np.hstack([products, flat_values @ self.sparse])
        return products.reshape(*values.shape[:-1], -1)

    def sum_by_group(self, groups: IntArray, weights: FloatArray, group_count: int) -> FloatArray:
        """Return the column sums under `weights` for each value of `groups`, with shape (`group_count`, columns)."""
        membership = csc_array((weights, groups, np.arange(len(groups) + 1)), shape=(group_count, len(groups)))
        dense_sums = membership @ self.dense.T
        if self.sparse is None:
            return dense_sums
        return np.hstack([dense_sums, (membership @ self.sparse).toarray()])

    def compute_gram(self, weights: FloatArray) -> FloatArray:
        """Return X'WX for non-negative `weights` of shape (..., rows), with shape (..., columns, columns)."""
        flat_weights = weights.reshape(math.prod(weights.shape[:-1]), -1)
        grams = _compute_dense_grams(self.dense, flat_weights)
        if self.sparse is not None:
            dense_count = len(self.dense)
            sparse_count = self.sparse.shape[1]
            sums = np.zeros((sparse_count, (dense_count + sparse_count) * len(grams)))
            _accumulate_sparse_grams(
                np.require(self.dense, float, ["C", "W"]),
                np.asarray(self.sparse.indptr, np.int32),
                np.asarray(self.sparse.indices, np.int32),
                np.asarray(self.sparse.data, float),
                np.require(flat_weights, float, ["C", "W"]),
                sums,
            )
            sparse_rows = sums.reshape(sparse_count, dense_count + sparse_count, len(grams)).transpose(2, 0, 1)
            cross_block, triangle = np.split(sparse_rows, [dense_count], axis=-1)
            sparse_block = triangle + triangle.mT
            sparse_block[:, np.arange(sparse_count), np.arange(sparse_count)] /= 2
            grams = np.block([[grams, cross_block.mT], [cross_block, sparse_block]])
        return grams.reshape(*weights.shape[:-1], *grams.shape[1:])

    def dot_rows(self, other: FloatArray) -> FloatArray:
        """Return each row's inner product with the same row of `other`, which has shape (columns, rows)."""
        dense_count = len(self.dense)
        products = np.einsum("ji,ji->i", self.dense, other[:dense_count])
        if self.sparse is not None:
            entries = self.sparse.tocoo()
            entry_products = entries.data * other[dense_count + entries.col, entries.row]
            products += np.bincount(entries.row, entry_products, len(products))
        return products

    def to_dense(self, rows: IntArray | slice = slice(None)) -> FloatArray:
        """Return `rows` as a dense array of shape (columns, rows)."""
        dense = self.dense[:, rows]
        return dense if self.sparse is None else np.vstack([dense, self.sparse[rows].T.toarray()])
