"""`RowChunk`, the argument of every pass over the rows, and `FitColumns`, which selects and scales its columns."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from shortlist.families import Family
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix

# Up to this many sparse columns are converted to dense, because dense arithmetic is then faster.
MAX_DENSIFIED_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class FitColumns:
    """The encoded columns of an unpenalized fit, each transformed to `(column - center) * scale`.

    The fit's first column is the intercept, so column i has index i + 1 in the fit.

    Attributes:
        indices: The indices of the encoded columns, in increasing order.
        center: The value subtracted from each column. It is zero for the sparse columns.
        scale: The factor on each column.
        dense_count: The number of leading columns that are stored dense. The rest stay sparse.
    """

    indices: IntArray
    center: FloatArray
    scale: FloatArray
    dense_count: int

    def __len__(self) -> int:
        return len(self.indices)


def extract_sparse_rows(problem: Problem, columns: FitColumns) -> csr_array:
    """Return those of `columns` that `problem` stores sparse, unscaled and in CSR format for fast row slicing."""
    _, sparse_indices = problem.matrix.split_column_indices(columns.indices)
    return problem.matrix.sparse[:, sparse_indices].tocsr()


@dataclass(frozen=True, eq=False)
class RowChunk(ModelMatrix):
    """The model matrix and the response of a subset of the rows.

    Attributes:
        row_indices: The 0-based index of each row in the table.
        cluster_codes: The cluster of each row, or None if rows are independent. A cluster's rows are contiguous, and
            are never split between chunks.
    """

    family: Family
    y: FloatArray
    weights: FloatArray
    offset: FloatArray
    row_indices: IntArray
    cluster_codes: IntArray | None

    @classmethod
    def from_problem(
        cls,
        problem: Problem,
        columns: FitColumns,
        row_indices: IntArray,
        problem_rows: IntArray | None = None,
        cluster_codes: IntArray | None = None,
        precomputed_sparse_rows: csr_array | None = None,
    ) -> RowChunk:
        """Build a chunk from `columns` of `problem`.

        Args:
            problem: The source of the predictors and the response.
            columns: The columns to extract, with their centers and scales.
            row_indices: The table index of each row of the chunk.
            problem_rows: The index in `problem` of each row of the chunk. The default is all rows.
            cluster_codes: The cluster of each row of the chunk.
            precomputed_sparse_rows: The result of `extract_sparse_rows`, to avoid recomputing it for every chunk.
        """
        matrix = problem.matrix
        if problem_rows is None:
            problem_rows = np.arange(len(problem.y))
        dense_indices, sparse_indices = matrix.split_column_indices(columns.indices)
        stored_dense_count = len(dense_indices)

        dense = np.empty((columns.dense_count + 1, len(problem_rows)))
        dense[0] = 1.0
        dense[1 : stored_dense_count + 1] = matrix.center_columns(
            dense_indices, columns.center[:stored_dense_count], problem_rows
        )
        sparse = None
        if len(sparse_indices):
            sparse_rows = (
                extract_sparse_rows(problem, columns) if precomputed_sparse_rows is None else precomputed_sparse_rows
            )
            sparse = sparse_rows[problem_rows]
            if columns.dense_count > stored_dense_count:
                dense[stored_dense_count + 1 :] = sparse.T.toarray() - columns.center[stored_dense_count:, None]
                sparse = None
            else:
                sparse.data *= columns.scale[stored_dense_count:][sparse.indices]
        dense[1:] *= columns.scale[: columns.dense_count, None]
        return cls(
            dense=dense,
            sparse=sparse,
            family=problem.family,
            y=problem.y[problem_rows],
            weights=problem.weights[problem_rows],
            offset=problem.offset[problem_rows],
            row_indices=row_indices,
            cluster_codes=cluster_codes,
        )

    def compute_linear_predictor(self, parameters: FloatArray) -> FloatArray:
        """Return the linear predictor at the fit's `parameters`, including the offset."""
        return self.family.compute_linear_predictor(self, parameters) + self.offset

    def compute_working_values(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the linear predictor, the working weights and the Pearson residuals at `coefficients`.

        They define the weighted least-squares approximation of the model, which for a GLM is the IRLS step.
        """
        eta = self.compute_linear_predictor(coefficients)
        working_weights = self.family.compute_curvature(self.y, eta, self.weights)
        pearson_residuals = self.family.compute_slope_gradient(self.y, eta, self.weights) / np.sqrt(working_weights)
        return eta, working_weights, pearson_residuals
