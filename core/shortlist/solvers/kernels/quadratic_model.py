"""The quadratic model of the loss: building its Gram matrix, expiring it, and copying it between samples."""

from typing import NamedTuple

import numpy as np

from shortlist.solvers.kernels.blas import add_scaled, fill_vector, sum_vector
from shortlist.solvers.kernels.columns import add_column, choose_tile_rows, multiply_tile, sum_column_moments
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.state import (
    CHOLESKY_SIZE,
    DRIFT_APPLIED,
    GRAM_AGE,
    GRAM_SIZE,
    INTERCEPT_DRIFT,
    LAST_VIOLATION,
    SLOT_COUNT,
    TOTAL_CURVATURE,
    ZERO,
    ColumnArrays,
    RowArrays,
    WorkingSet,
    get_sample_state,
    has_gram,
)
from shortlist.utils.arrays import FloatArray, IntArray

MIN_RELATIVE_CURVATURE = 1e-10  # of a row, relative to the null model; a fitted probability of 0 or 1 has none
MAX_VIOLATION_RATIO = 0.3  # a step that leaves more than this fraction of the violation triggers a rebuild
MAX_SHARED_SCALE_DIFFERENCE = 0.1  # relative difference in column scale up to which samples share a Gram matrix
GRAM_GROUP_SIZE = 6  # rows of a Gram matrix that one pass over the working set computes


class GramWorkspace(NamedTuple):
    """The buffers of `extend_gram`."""

    order: IntArray  # (slots,)
    products: FloatArray  # (GRAM_GROUP_SIZE, slots)
    vectors: FloatArray  # (GRAM_GROUP_SIZE, `choose_tile_rows`)


@jit_internal
def _compute_diagonal_bounds(state: WorkingSet, first_slot: int) -> None:
    """Convert `state.diagonal_bound`, from `first_slot` on, from the Gram diagonal to one that dominates each block.

    By Gershgorin's theorem, the sum of a column's absolute correlations within its block is a sufficient multiplier.
    For the indicators of a categorical variable, 2 is sufficient under any row weights.
    """
    gram = state.gram
    slot = first_slot
    while slot < state.counts[SLOT_COUNT]:
        stop = slot + state.width[slot]
        for i in range(slot, stop):
            if not state.diagonal_bound[i] > 0:
                state.diagonal_bound[i] = 1.0  # the column is constant in this sample
            if has_gram(state):
                gram[i, i] = state.diagonal_bound[i]
        for i in range(slot, stop):
            multiplier = 2.0
            if not state.sums_to_one[slot]:
                multiplier = 0.0
                for j in range(slot, stop):
                    multiplier += abs(gram[i, j]) / np.sqrt(gram[i, i] * gram[j, j]) if has_gram(state) else 1.0
            state.diagonal_bound[i] *= multiplier
        slot = stop


@jit_internal
def _order_slots(state: WorkingSet, dense_count: int, out: IntArray) -> None:
    """Write the slots of `state` to `out`: the old ones, the new sparse ones, and the new ones below `dense_count`.

    Of two slots, the later one is expanded to a dense vector, so the earlier one should be sparse.
    """
    position = 0
    for group in range(3):
        for slot in range(state.counts[SLOT_COUNT]):
            if group == (0 if slot < state.counts[GRAM_SIZE] else 1 + (state.column[slot] < dense_count)):
                out[position] = slot
                position += 1


@jit_internal
def _sum_gram_rows(state: WorkingSet, x: ColumnArrays, curvature: FloatArray, workspace: GramWorkspace) -> None:
    """Write to each new slot's row of `state.gram` its products under `curvature` with the earlier slots.

    `workspace.order` says which are earlier. The columns are read from `x`, and only the row's own is scaled.
    """
    first_slot = state.counts[GRAM_SIZE]
    slot_count = state.counts[SLOT_COUNT]
    for slot in range(first_slot, slot_count):
        fill_vector(state.gram[slot, :slot_count], 0.0)
    for start in range(0, len(curvature), choose_tile_rows(x)):
        weights = curvature[start : start + choose_tile_rows(x)]
        for group_start in range(first_slot, slot_count, GRAM_GROUP_SIZE):
            group = workspace.order[group_start : min(group_start + GRAM_GROUP_SIZE, slot_count)]
            vectors = workspace.vectors[: len(group)]
            products = workspace.products[: len(group)]
            for k in range(len(group)):
                slot = group[k]
                vector = vectors[k, : len(weights)]
                fill_vector(vector, 0.0)
                add_column(x, state.column[slot], state.mean[slot], start, state.inverse_scale[slot], vector)
                for i in range(len(weights)):
                    vector[i] *= weights[i]
                fill_vector(products[k, :slot_count], 0.0)
            earlier = workspace.order[: group_start + len(group) - 1]
            multiply_tile(x, earlier, state.column, state.mean, start, len(weights), vectors, ZERO, products)
            for k in range(len(group)):
                add_scaled(state.gram[group[k], :slot_count], 1.0, products[k])


@jit_internal
def extend_gram(state: WorkingSet, x: ColumnArrays, curvature: FloatArray, workspace: GramWorkspace) -> None:
    """Add the slots from `state.counts[GRAM_SIZE]` on to the quadratic model, centered under the `curvature` weights.

    Their columns are read from `x`. In residual mode only the diagonal is computed, and `workspace` is unused.
    """
    first_slot = state.counts[GRAM_SIZE]
    slot_count = state.counts[SLOT_COUNT]
    total_curvature = state.scalars[TOTAL_CURVATURE]
    for slot in range(first_slot, slot_count):
        total, sum_of_squares = sum_column_moments(x, state.column[slot], state.mean[slot], curvature)
        state.weighted_sum[slot] = total * state.inverse_scale[slot]
        state.diagonal_bound[slot] = (sum_of_squares - total * total / total_curvature) * state.inverse_scale[slot] ** 2
    if has_gram(state) and first_slot < slot_count:
        _order_slots(state, x.dense.shape[0], workspace.order)
        _sum_gram_rows(state, x, curvature, workspace)
        for position in range(first_slot, slot_count):
            slot = workspace.order[position]
            for i in range(position):
                other = workspace.order[i]
                uncentered = state.gram[slot, other] * state.inverse_scale[other]
                entry = uncentered - state.weighted_sum[slot] * state.weighted_sum[other] / total_curvature
                state.gram[slot, other] = entry
                state.gram[other, slot] = entry
    _compute_diagonal_bounds(state, first_slot)
    state.counts[GRAM_SIZE] = slot_count


@jit_internal
def _reset_gram_state(state: WorkingSet) -> None:
    """Discard the Cholesky factor, the age and the drift of the previous Gram matrix in `state`."""
    state.counts[CHOLESKY_SIZE] = 0
    state.counts[GRAM_AGE] = 0
    state.counts[DRIFT_APPLIED] = 0
    state.scalars[INTERCEPT_DRIFT] = 0
    fill_vector(state.gradient_drift, 0.0)


@jit_internal
def update_curvature(state: WorkingSet, rows: RowArrays, sample: int, null_curvature: float) -> None:
    """Recompute `rows.curvature` of `sample` from the current second derivatives, to start a new model in `state`.

    Each second derivative is raised to at least `MIN_RELATIVE_CURVATURE` times `null_curvature`.
    """
    curvature = rows.curvature[sample]
    min_curvature = MIN_RELATIVE_CURVATURE * null_curvature
    for i in range(len(curvature)):
        curvature[i] = rows.weights[sample, i] * max(rows.second_derivatives[sample, i], min_curvature)
    state.scalars[TOTAL_CURVATURE] = sum_vector(curvature) if len(curvature) else 1.0
    _reset_gram_state(state)


@jit_internal
def expire_gram_if_stale(state: WorkingSet, violation: float, row_count: int) -> None:
    """Request a new quadratic model if `violation` fell too slowly, or the extra steps have cost as much as one.

    Both costs are estimated from `row_count` and the number of slots in `state`.
    """
    size = float(state.counts[SLOT_COUNT])
    # Measured costs: a Gram matrix and its factor, against a pass over the rows, a solve and the interpreter overhead.
    rebuild_cost = row_count * size * size / 10 + size * size * size / 12
    step_cost = row_count * (size + 10) + 6 * size * size + 20_000
    state.counts[GRAM_AGE] += 1
    is_too_old = state.counts[GRAM_AGE] > rebuild_cost / step_cost
    if is_too_old or violation > MAX_VIOLATION_RATIO * state.scalars[LAST_VIOLATION] or not has_gram(state):
        state.counts[GRAM_SIZE] = 0


@jit_internal
def _copy_gram(source: WorkingSet, target: WorkingSet, scale_ratio: FloatArray) -> None:
    """Rescale the quadratic model of `source` into `target`, if both hold the same columns with similar scales.

    `scale_ratio` is workspace with one element per slot.
    """
    slot_count = source.counts[SLOT_COUNT]
    if target.counts[SLOT_COUNT] != slot_count:
        return
    for slot in range(slot_count):
        difference = abs(target.inverse_scale[slot] - source.inverse_scale[slot])
        max_difference = MAX_SHARED_SCALE_DIFFERENCE * source.inverse_scale[slot]
        if target.column[slot] != source.column[slot] or difference > max_difference:
            return
    for slot in range(slot_count):
        source_scale = source.inverse_scale[slot]
        scale_ratio[slot] = target.inverse_scale[slot] / source_scale if source_scale > 0 else 1.0
    for slot in range(slot_count):
        target.weighted_sum[slot] = source.weighted_sum[slot] * scale_ratio[slot]
        target.diagonal_bound[slot] = source.diagonal_bound[slot] * scale_ratio[slot] ** 2
        for i in range(slot_count):
            target.gram[slot, i] = source.gram[slot, i] * scale_ratio[slot] * scale_ratio[i]
    target.scalars[TOTAL_CURVATURE] = source.scalars[TOTAL_CURVATURE]
    target.counts[GRAM_SIZE] = slot_count
    target.scalars[LAST_VIOLATION] = np.inf  # slow progress with the previous matrix must not expire this one
    _reset_gram_state(target)


@jit_internal
def broadcast_gram(batch: WorkingSet, sample: int, scale_ratio: FloatArray) -> None:
    """Copy the quadratic model of `sample` to every compatible sample in `batch`. This suits tall data only.

    `scale_ratio` is workspace with one element per slot.
    """
    for other in range(len(batch.counts)):
        if other != sample:
            _copy_gram(get_sample_state(batch, sample), get_sample_state(batch, other), scale_ratio)


@jit_cached
def register_grams(batch: WorkingSet, samples: IntArray, broadcast: bool | None) -> None:
    """Start new quadratic models from the matrices that the caller wrote to `batch.gram` for `samples`.

    If `broadcast` is true, also copy them to the other samples. With None, the code for that is not compiled.
    """
    for sample in samples:
        state = get_sample_state(batch, sample)
        for slot in range(state.counts[SLOT_COUNT]):
            state.diagonal_bound[slot] = state.gram[slot, slot]
        _compute_diagonal_bounds(state, ZERO)
        state.counts[GRAM_SIZE] = state.counts[SLOT_COUNT]
        state.scalars[TOTAL_CURVATURE] = 1.0
        state.scalars[LAST_VIOLATION] = np.inf
        _reset_gram_state(state)
        if broadcast is not None and broadcast:
            broadcast_gram(batch, sample, np.empty(len(state.beta)))
