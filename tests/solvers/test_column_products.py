"""The blocked products with the predictor matrix against NumPy, and cancellation within one λ."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csc_array

from shortlist.families import FAMILIES
from shortlist.messages.errors import Cancelled
from shortlist.solvers.glm_path import GLMOptimizer
from shortlist.solvers.kernels.columns import TILE_ROWS
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks

ROW_COUNT = 17 * TILE_ROWS + 5  # several tiles and a partial one


def simulate_matrix(dense_count):
    """Return a matrix of `dense_count` columns with missing values and four sparse ones, and all as one array."""
    rng = np.random.default_rng(0)
    dense = 100 + rng.standard_normal((dense_count, ROW_COUNT))
    dense[::2][rng.random(dense[::2].shape) < 0.1] = np.nan
    sparse = rng.random((ROW_COUNT, 4)) * (rng.random((ROW_COUNT, 4)) < 0.2)
    return PredictorMatrix.from_columns(dense, csc_array(sparse)), np.vstack([dense, sparse.T])


@pytest.mark.parametrize(("dense_count", "vector_count"), [(0, 2), (1, 1), (5, 4), (6, 6)])
@pytest.mark.parametrize(("is_approximate", "tolerance"), [(False, 1e-9), (True, 1e-3)])
def test_products_center_and_impute_by_each_samples_mean(dense_count, vector_count, is_approximate, tolerance):
    matrix, columns = simulate_matrix(dense_count)
    rng = np.random.default_rng(1)
    vectors = rng.standard_normal((vector_count, ROW_COUNT))
    vectors -= vectors.mean(axis=1, keepdims=True)
    means = np.nanmean(columns, axis=1) + rng.standard_normal((vector_count, len(columns)))
    expected = [np.nan_to_num(columns - mean[:, None]) @ vector for mean, vector in zip(means, vectors, strict=True)]
    assert_allclose(matrix.dot_centered_columns(means, vectors, is_approximate), expected, rtol=0, atol=tolerance)


def create_optimizer(family_name):
    """Return an optimizer on all rows of a mixed matrix, and the matrix as one array."""
    matrix, columns = simulate_matrix(8)
    y = (columns[1] + np.random.default_rng(2).logistic(size=ROW_COUNT) > 100).astype(float)
    weights = np.ones(ROW_COUNT)
    blocks = VariableBlocks.from_column_count(len(columns))
    problem = Problem(matrix, blocks, FAMILIES[family_name], y, weights, np.zeros(ROW_COUNT))
    return GLMOptimizer(problem, weights[None], np.array([1e-6])), columns


def test_gram_matrix_of_dense_and_sparse_columns_is_their_correlation_matrix():
    optimizer, columns = create_optimizer("gaussian")
    optimizer.solve_path(np.array([0.01]), lambda index: None)
    imputed = np.where(np.isnan(columns), np.nanmean(columns, axis=1, keepdims=True), columns)
    assert_allclose(optimizer.working_sets.gram[0], np.corrcoef(imputed), atol=1e-12)


def test_fit_is_cancelled_between_the_newton_steps_at_one_lambda():
    optimizer, _ = create_optimizer("binomial")

    def cancel_after_first_step():
        if optimizer.working_sets.beta.any():
            raise Cancelled

    optimizer.check_cancelled = cancel_after_first_step
    with pytest.raises(Cancelled):
        optimizer.solve_path(np.array([0.01]), lambda index: None)
