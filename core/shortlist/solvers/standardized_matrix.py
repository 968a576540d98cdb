"""A `ModelMatrix` that imputes and standardizes one shared copy of its columns separately for each sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix

# Sparse columns with at most this many cells in total are faster in dense form.
MAX_DENSIFIED_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class StandardizedMatrix(ModelMatrix):
    """Applies each sample's standardization to the arguments and results of products, rather than to the data.

    The stored columns are shifted, are 0 where missing, and are followed by one missing indicator for each of
    `columns_with_missing`. With several samples, arguments and results have the samples on their second-to-last axis.
    """

    center: FloatArray  # (samples, columns): the mean minus the shift
    inverse_scale: FloatArray  # (samples, columns)
    columns_with_missing: IntArray

    @classmethod
    def from_matrix(
        cls, matrix: PredictorMatrix, columns: IntArray, mean: FloatArray, inverse_scale: FloatArray
    ) -> StandardizedMatrix:
        """Take the increasing `columns` of `matrix`. `mean` and `inverse_scale` cover all columns of `matrix`."""
        dense_indices, sparse_indices = matrix.split_column_indices(columns)
        columns_with_missing = np.flatnonzero(matrix.column_moments.missing_count[dense_indices])
        dense = matrix.shifted_columns
        if len(dense_indices) != len(matrix.dense):
            dense = dense[np.append(0, dense_indices + 1)]

        sparse_parts = []
        if len(sparse_indices):
            sparse_parts.append(matrix.sparse[:, sparse_indices])
        if len(columns_with_missing):
            indicator_indices = np.searchsorted(matrix.columns_with_missing, dense_indices[columns_with_missing])
            sparse_parts.append(matrix.missing_indicators[:, indicator_indices])

        sparse_cells = matrix.row_count * (len(sparse_indices) + len(columns_with_missing))
        sparse_columns = None
        if sparse_cells > MAX_DENSIFIED_CELLS:
            sparse_columns = sparse.hstack(sparse_parts, format="csc").tocsr()
        elif sparse_parts:
            dense = np.vstack([dense, *(part.T.toarray() for part in sparse_parts)])
        center = mean[..., columns] - matrix.shift[columns]
        return cls(dense, sparse_columns, center, inverse_scale[..., columns], columns_with_missing)

    def take_samples(self, samples: IntArray | int) -> StandardizedMatrix:
        """Return the same columns with the standardization of `samples` only. An integer drops the sample axis."""
        return replace(self, center=self.center[samples], inverse_scale=self.inverse_scale[samples])

    def combine_columns(self, coefficients: FloatArray) -> FloatArray:
        slopes = coefficients[..., 1:] * self.inverse_scale
        mean_terms = slopes * self.center
        intercept = coefficients[..., :1] - mean_terms.sum(axis=-1, keepdims=True)
        indicator_slopes = mean_terms[..., self.columns_with_missing]
        return super().combine_columns(np.concatenate([intercept, slopes, indicator_slopes], axis=-1))

    def _standardize_products(self, products: FloatArray) -> FloatArray:
        """Convert `products` with the stored columns, on the last axis, to products with the standardized columns.

        The conversion is in place, and the result is a view without the missing indicators.
        """
        stop = 1 + self.center.shape[-1]
        column_products = products[..., 1:stop]
        column_products -= products[..., :1] * self.center
        incomplete = self.columns_with_missing
        if len(incomplete):
            column_products[..., incomplete] += products[..., stop:] * self.center[..., incomplete]
        column_products *= self.inverse_scale
        return products[..., :stop]

    def dot_columns(self, values: FloatArray) -> FloatArray:
        return self._standardize_products(super().dot_columns(values))

    def sum_by_group(self, groups: IntArray, weights: FloatArray, group_count: int) -> FloatArray:
        return self._standardize_products(super().sum_by_group(groups, weights, group_count))

    def compute_gram(self, weights: FloatArray) -> FloatArray:
        half_standardized = self._standardize_products(super().compute_gram(weights))
        return self._standardize_products(half_standardized.mT)
