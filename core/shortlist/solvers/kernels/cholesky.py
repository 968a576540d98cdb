"""Updates of, and triangular solves with, the upper Cholesky factor of the active variables' Hessian."""

import numpy as np

from shortlist.solvers.kernels.blas import add_four_scaled_vectors, dot, dot_four
from shortlist.solvers.kernels.decorators import jit_internal
from shortlist.solvers.kernels.state import (
    BLOCK_START,
    CHOLESKY_SIZE,
    CHOLESKY_SOLUTION,
    DIRECTION,
    NEW_COLUMNS,
    NULL_DIRECTION,
    PENALTY_DIAGONAL,
    PENALTY_RANK_ONE,
    WorkingSet,
)
from shortlist.utils.arrays import FloatArray

JITTER = 1e-10  # fraction of the diagonal that is added to keep a rank-deficient Gram matrix positive definite


@jit_internal
def delete_cholesky_column(state: WorkingSet, position: int) -> None:
    """Delete column `position` of `state.cholesky`, and restore the triangular form by Givens rotations."""
    size = state.counts[CHOLESKY_SIZE] - 1
    for row in range(size + 1):
        entries = state.cholesky[row, max(position, row - 1) : size + 1]
        for i in range(len(entries) - 1):
            entries[i] = entries[i + 1]
    for row in range(position, size):
        state.cholesky_order[row] = state.cholesky_order[row + 1]
        upper = state.cholesky[row, row:size]
        lower = state.cholesky[row + 1, row:size]
        norm = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine = upper[0] / norm
        sine = lower[0] / norm
        for i in range(len(upper)):
            upper[i], lower[i] = cosine * upper[i] + sine * lower[i], cosine * lower[i] - sine * upper[i]
    state.counts[CHOLESKY_SIZE] = size


@jit_internal
def _substitute_forward(factor: FloatArray, size: int, vectors: FloatArray) -> None:
    """Solve `factor[:size, :size].T @ z = v` in place for the first `size` elements of each row v of `vectors`.

    The loops are blocked by four rows of `factor` and two of `vectors`.
    """
    for i in range(0, size, 4):
        stop = min(i + 4, size)
        for row in range(i, stop):
            inverse_pivot = 1 / factor[row, row]
            for k in range(len(vectors)):
                vectors[k, row] *= inverse_pivot
                for j in range(row + 1, stop):
                    vectors[k, j] -= vectors[k, row] * factor[row, j]
        if stop == size:
            return
        a = factor[i, stop:]
        b = factor[i + 1, stop:]
        c = factor[i + 2, stop:]
        d = factor[i + 3, stop:]
        for k in range(0, len(vectors), 2):
            u = vectors[k]
            v = vectors[min(k + 1, len(vectors) - 1)]
            u_head = (u[i], u[i + 1], u[i + 2], u[i + 3])
            v_head = (v[i], v[i + 1], v[i + 2], v[i + 3])
            u_tail = u[stop:size]
            v_tail = v[stop:size]
            if k == len(vectors) - 1:
                add_four_scaled_vectors(u_tail, (-u_head[0], -u_head[1], -u_head[2], -u_head[3]), a, b, c, d)
                continue
            for j in range(len(u_tail)):
                column = (a[j], b[j], c[j], d[j])
                u_tail[j] -= (
                    u_head[0] * column[0] + u_head[1] * column[1] + u_head[2] * column[2] + u_head[3] * column[3]
                )
                v_tail[j] -= (
                    v_head[0] * column[0] + v_head[1] * column[1] + v_head[2] * column[2] + v_head[3] * column[3]
                )


@jit_internal
def substitute_backward(factor: FloatArray, size: int, vector: FloatArray) -> None:
    """Solve `factor[:size, :size] @ z = vector`, four rows at a time.

    The solution overwrites the first `size` elements of `vector`.
    """
    for i in range((size - 1) // 4 * 4, -1, -4):
        stop = min(i + 4, size)
        tail_products = (0.0, 0.0, 0.0, 0.0)
        if stop < size:
            rows = factor[i:stop]
            tail_products = dot_four(
                vector[stop:size], rows[0, stop:size], rows[1, stop:size], rows[2, stop:size], rows[3, stop:size]
            )
        for row in range(stop - 1, i - 1, -1):
            remainder = vector[row] - tail_products[row - i]
            for j in range(row + 1, stop):
                remainder -= vector[j] * factor[row, j]
            vector[row] = remainder / factor[row, row]


@jit_internal
def append_cholesky_columns(state: WorkingSet, new_count: int, scratch: FloatArray) -> None:
    """Extend `state.cholesky` by the next `new_count` slots of `state.cholesky_order`.

    Within a variable's block the Hessian is `gram + diag(PENALTY_DIAGONAL) - r r' + c n n'`, where r is
    PENALTY_RANK_ONE, n is NULL_DIRECTION and c is the block's diagonal bound. The same pass over the factor
    forward-substitutes `scratch[DIRECTION]` into `scratch[CHOLESKY_SOLUTION]`.
    """
    penalty_diagonal = scratch[PENALTY_DIAGONAL]
    rank_one = scratch[PENALTY_RANK_ONE]
    null_direction = scratch[NULL_DIRECTION]
    block_start = scratch[BLOCK_START]
    new_columns = scratch[NEW_COLUMNS:]
    order = state.cholesky_order
    old_size = state.counts[CHOLESKY_SIZE]

    for k in range(new_count):
        slot = order[old_size + k]
        for i in range(old_size + k + 1):
            new_columns[k, i] = state.gram[slot, np.uint64(order[i])]
        if state.width[slot] > 1:
            for i in range(old_size + k + 1):
                other = order[i]
                if block_start[other] == block_start[slot]:
                    new_columns[k, i] += (
                        null_direction[slot] * null_direction[other] * state.diagonal_bound[int(block_start[slot])]
                        - rank_one[slot] * rank_one[other]
                    )
        state.damping[slot] = penalty_diagonal[slot] + JITTER * state.gram[slot, slot]
        new_columns[k, old_size + k] += state.damping[slot]
    for i in range(old_size + new_count):
        new_columns[new_count, i] = scratch[DIRECTION, np.uint64(order[i])]

    _substitute_forward(state.cholesky, old_size, new_columns[: new_count + 1])
    for k in range(new_count):
        i = old_size + k
        # An aliased column has a zero pivot. A tiny one directs the step along the alias until a variable reaches 0.
        pivot = new_columns[k, i] - dot(new_columns[k, :i], new_columns[k, :i])
        min_pivot = JITTER * state.gram[order[i], order[i]]
        state.damping[order[i]] += max(min_pivot - pivot, 0.0)
        new_columns[k, i] = np.sqrt(max(pivot, min_pivot))
        for j in range(k + 1, new_count + 1):
            new_columns[j, i] = (new_columns[j, i] - dot(new_columns[j, :i], new_columns[k, :i])) / new_columns[k, i]

    for i in range(old_size + new_count):
        scratch[CHOLESKY_SOLUTION, i] = new_columns[new_count, i]
        for k in range(max(0, i - old_size), new_count):
            state.cholesky[i, old_size + k] = new_columns[k, i]
    state.counts[CHOLESKY_SIZE] = old_size + new_count
