"""Detection of aliased columns: those that are exact linear combinations of other columns."""

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# A column is aliased if its residual sum of squares on the others is below this fraction of its total.
ALIAS_TOLERANCE = 1e-11
# Standardized null-space coefficients up to this magnitude are treated as zero.
NULL_SPACE_TOLERANCE = 1e-5


def find_independent_columns(gram: FloatArray, order: IntArray, min_scale: float = 0.0) -> BoolArray:
    """Return a mask of the columns of `gram` that are linearly independent of those before them in `order`.

    A pivot is compared with the larger of its diagonal entry and `min_scale`.
    """
    gram = gram[np.ix_(order, order)]
    min_pivots = ALIAS_TOLERANCE * np.maximum(gram.diagonal(), min_scale)
    is_independent = np.ones(len(gram), bool)
    try:
        if (cholesky(gram, lower=True, check_finite=False).diagonal() ** 2 > min_pivots).all():
            return is_independent
    except LinAlgError:
        pass
    # `gram` is rank-deficient: factorize column by column, skipping each negligible pivot.
    factor = np.zeros_like(gram)
    for j in range(len(gram)):
        residual_column = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        is_independent[order[j]] = residual_column[0] > min_pivots[j]
        if is_independent[order[j]]:
            factor[j:, j] = residual_column / np.sqrt(residual_column[0])
    return is_independent


def compute_null_space(gram: FloatArray, is_independent: BoolArray) -> FloatArray:
    """Return a basis of the null space of `gram`, with shape (columns, aliased columns).

    Each basis vector has -1 at one aliased column, and that column's regression coefficients at the columns where
    `is_independent` is true.
    """
    is_aliased = ~is_independent
    null_space = np.zeros((len(is_independent), np.count_nonzero(is_aliased)))
    if null_space.size:
        null_space[is_aliased] = -np.eye(null_space.shape[1])
        factor = cholesky(gram[np.ix_(is_independent, is_independent)])
        null_space[is_independent] = cho_solve((factor, False), gram[np.ix_(is_independent, is_aliased)])
    return np.where(np.abs(null_space) > NULL_SPACE_TOLERANCE, null_space, 0.0)


def find_estimable_contrasts(null_space: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the estimable contrasts of some columns, with shape (contrasts, columns).

    `null_space` holds those columns' rows of the result of `compute_null_space`.
    """
    null_space = null_space[:, null_space.any(axis=0)]
    if not null_space.size:
        return np.eye(len(null_space))
    left_vectors, singular_values, _ = np.linalg.svd(null_space / np.linalg.norm(null_space, axis=0))
    rank = np.count_nonzero(singular_values > NULL_SPACE_TOLERANCE)
    return left_vectors[:, rank:].T
