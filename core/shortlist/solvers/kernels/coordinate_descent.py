"""Coordinate descent on the penalized quadratic model (Friedman, Hastie and Tibshirani, 2010).

Variables with several columns are updated by blocks, as in the group Lasso (Yuan and Lin, 2006). With a Gram matrix,
each update adjusts the gradient. In residual mode it adjusts the residuals, from which the gradient is recomputed.
The argument `residuals` is None except in residual mode, so Numba compiles only the mode that a caller uses.
"""

import numpy as np

from shortlist.solvers.kernels.blas import add_scaled, dot, scale_vector
from shortlist.solvers.kernels.columns import add_weighted_column, count_entries, dot_column, prefetch_sparse_column
from shortlist.solvers.kernels.decorators import jit_internal
from shortlist.solvers.kernels.penalty import CONSTANT_SHAPE, compute_violation, evaluate_penalty, propose_block_update
from shortlist.solvers.kernels.state import (
    ANDERSON_HISTORY,
    DIRECTION,
    FAILURE_COUNT,
    PROPOSED_BETA,
    SLOT_COUNT,
    TOTAL_CURVATURE,
    ZERO,
    ModelResiduals,
    PenaltyParameters,
    WorkingSet,
    clip_to_sign,
)
from shortlist.utils.arrays import FloatArray

MAX_RESIDUAL_MODE_PASSES = 10_000
MAX_ENTRIES_PER_CALL = 100_000_000  # matrix entries that residual mode may read between two checks for cancellation
OVER_RELAXATION = 1.3  # residual mode converges sooner if each update overshoots by this factor
ANDERSON_DEPTH = 10  # sweeps that one extrapolation combines; twice this many rows must fit in the scratch history
ANDERSON_RANK_TOLERANCE = 1e-10  # a difference with less than this fraction of its squared norm left is dropped


@jit_internal
def set_coefficient(state: WorkingSet, slot: int, value: float, residuals: ModelResiduals | None) -> None:
    """Set `state.beta` at `slot` to `value`, and update the gradient or, in residual mode, `residuals`."""
    change = value - state.beta[slot]
    if change == 0:
        return
    state.beta[slot] = value
    if residuals is None:
        add_scaled(state.gradient[: state.counts[SLOT_COUNT]], -change, state.gram[slot])
    else:
        multiplier = -change * state.inverse_scale[slot]
        add_weighted_column(
            residuals.x, state.column[slot], state.mean[slot], multiplier, residuals.curvature, residuals.values
        )
        residuals.total[0] -= change * state.weighted_sum[slot]


@jit_internal
def zero_excluded_coefficients(state: WorkingSet, residuals: ModelResiduals | None) -> None:
    """Apply `set_coefficient` with 0 and `residuals` to each slot of `state` whose penalty factor is infinite."""
    for slot in range(state.counts[SLOT_COUNT]):
        if state.penalty_factor[slot] == np.inf:
            set_coefficient(state, slot, 0.0, residuals)


@jit_internal
def sweep_coordinates(
    state: WorkingSet,
    penalty: PenaltyParameters,
    tolerance: float,
    residuals: ModelResiduals | None,
    is_full_sweep: bool,
    scratch: FloatArray,
) -> float:
    """Update each variable of `state` whose optimality violation under `penalty` exceeds `tolerance`.

    Return the largest violation seen. Unless `is_full_sweep`, non-zero variables of one column are skipped,
    because Newton steps update them better. In residual mode, `residuals` supplies the gradient and is kept
    up to date. `scratch` is workspace with one column per slot.
    """
    max_violation = 0.0
    stop = ZERO
    while stop < state.counts[SLOT_COUNT]:
        slot = stop
        stop += state.width[slot]
        norm, l1, l2 = evaluate_penalty(state, slot, penalty)
        if residuals is not None:
            for i in range(slot, stop):
                prefetch_sparse_column(residuals.x, state.column, i)
                product = dot_column(residuals.x, state.column[i], state.mean[i], ZERO, residuals.values)
                intercept_part = state.weighted_sum[i] * residuals.total[0] / state.scalars[TOTAL_CURVATURE]
                state.gradient[i] = product * state.inverse_scale[i] - intercept_part
        violation = compute_violation(state, slot, norm, l1, l2)
        max_violation = max(max_violation, violation)
        is_over_relaxed = residuals is not None and norm > 0
        if (violation > tolerance or is_over_relaxed) and (is_full_sweep or norm == 0 or stop - slot > 1):
            relaxation = OVER_RELAXATION if is_over_relaxed else 1.0
            if stop - slot == 1:
                target = state.gradient[slot] + state.diagonal_bound[slot] / relaxation * state.beta[slot]
                soft_thresholded = clip_to_sign(np.sign(target) * max(abs(target) - l1, 0.0), state.sign[slot])
                scratch[PROPOSED_BETA, slot] = soft_thresholded / (state.diagonal_bound[slot] / relaxation + l2)
            else:
                propose_block_update(state, slot, l1, l2, relaxation, scratch)
            for i in range(slot, stop):
                set_coefficient(state, i, scratch[PROPOSED_BETA, i], residuals)
    return max_violation


@jit_internal
def _compute_objective(state: WorkingSet, penalty: PenaltyParameters, residuals: ModelResiduals) -> float:
    """Return the quadratic model's objective at `state.beta` from its `residuals`, up to a constant.

    This is for residual mode, and `penalty` must be convex.
    """
    objective = -(residuals.total[0] ** 2) / state.scalars[TOTAL_CURVATURE] / 2
    for i in range(len(residuals.values)):
        objective += residuals.values[i] ** 2 / residuals.curvature[i] / 2 if residuals.curvature[i] > 0 else 0.0
    slot = ZERO
    while slot < state.counts[SLOT_COUNT]:
        norm, l1, l2 = evaluate_penalty(state, slot, penalty)
        objective += (l1 + l2 * norm / 2) * norm if norm > 0 else 0.0
        slot += state.width[slot]
    return objective


@jit_internal
def _extrapolate_iterates(
    state: WorkingSet, penalty: PenaltyParameters, residuals: ModelResiduals, scratch: FloatArray
) -> None:
    """Apply Anderson acceleration (Bertrand and Massias, 2021) to the iterates in `scratch[ANDERSON_HISTORY:]`.

    Sweeps converge slowly on collinear columns. This finds the affine combination of iterates whose steps
    cancel best, and keeps it in `state.beta` and `residuals` if it lowers the objective under `penalty`.
    """
    slot_count = state.counts[SLOT_COUNT]
    history = scratch[ANDERSON_HISTORY:]
    step_changes = scratch[ANDERSON_HISTORY + ANDERSON_DEPTH + 1 :]
    extrapolated = scratch[PROPOSED_BETA, :slot_count]
    last_step = scratch[DIRECTION, :slot_count]
    for i in range(slot_count):
        extrapolated[i] = history[ANDERSON_DEPTH, i]
        last_step[i] = history[ANDERSON_DEPTH, i] - history[ANDERSON_DEPTH - 1, i]

    # Least squares by Gram-Schmidt on `step_changes`. `history` is overwritten by the steps, and transformed alike.
    for k in range(ANDERSON_DEPTH - 1):
        for i in range(slot_count):
            step = history[k + 2, i] - history[k + 1, i]
            step_changes[k, i] = step - (history[k + 1, i] - history[k, i])
            history[k, i] = step
        initial_squared_norm = dot(step_changes[k, :slot_count], step_changes[k])
        for j in range(k):
            projection = dot(step_changes[k, :slot_count], step_changes[j])
            add_scaled(step_changes[k, :slot_count], -projection, step_changes[j])
            add_scaled(history[k, :slot_count], -projection, history[j])
        squared_norm = dot(step_changes[k, :slot_count], step_changes[k])
        is_independent = squared_norm > ANDERSON_RANK_TOLERANCE * initial_squared_norm > 0
        inverse_norm = 1 / np.sqrt(squared_norm) if is_independent else 0.0
        scale_vector(step_changes[k, :slot_count], inverse_norm)
        scale_vector(history[k, :slot_count], inverse_norm)
        add_scaled(extrapolated, -dot(last_step, step_changes[k]), history[k])

    initial_objective = _compute_objective(state, penalty, residuals)
    for i in range(slot_count):
        set_coefficient(
            state, i, clip_to_sign(extrapolated[i], state.sign[i]) if state.beta[i] != 0 else 0.0, residuals
        )
    if _compute_objective(state, penalty, residuals) < initial_objective:
        return
    for i in range(slot_count):
        set_coefficient(state, i, history[ANDERSON_DEPTH, i], residuals)


@jit_internal
def minimize_with_residuals(
    state: WorkingSet, penalty: PenaltyParameters, tolerance: float, residuals: ModelResiduals, scratch: FloatArray
) -> bool:
    """Update `state.beta` and `residuals` until no optimality violation under `penalty` exceeds `tolerance`.

    Return False if it stops early so that the caller can be cancelled. Increment `state.counts[FAILURE_COUNT]` if the
    limit on passes is reached first. `scratch` is workspace with one column per slot.
    """
    zero_excluded_coefficients(state, residuals)
    pass_entries = count_entries(residuals.x, state.column[: state.counts[SLOT_COUNT]])
    for iteration in range(MAX_RESIDUAL_MODE_PASSES):
        if sweep_coordinates(state, penalty, tolerance, residuals, True, scratch) <= tolerance:
            return True
        history_index = iteration % (ANDERSON_DEPTH + 1)
        if penalty.shape == CONSTANT_SHAPE:
            for slot in range(state.counts[SLOT_COUNT]):
                scratch[ANDERSON_HISTORY + history_index, slot] = state.beta[slot]
            if history_index == ANDERSON_DEPTH:
                _extrapolate_iterates(state, penalty, residuals, scratch)
        if history_index == ANDERSON_DEPTH and iteration * pass_entries > MAX_ENTRIES_PER_CALL:
            return False
    state.counts[FAILURE_COUNT] += 1
    return True
