"""The inner solver: minimization of the penalized quadratic model on a working set.

Coordinate descent decides which variables are non-zero. Active-set Newton steps on an updated Cholesky factor
(Osborne, Presnell and Turlach, 2000) then solve for those, at a rate that does not depend on collinearity.
"""

import numpy as np

from shortlist.solvers.kernels.blas import add_four_scaled_vectors, add_scaled, dot, fill_vector
from shortlist.solvers.kernels.cholesky import append_cholesky_columns, delete_cholesky_column, substitute_backward
from shortlist.solvers.kernels.coordinate_descent import set_coefficient, sweep_coordinates, zero_excluded_coefficients
from shortlist.solvers.kernels.decorators import jit_cached, jit_inline, jit_internal
from shortlist.solvers.kernels.penalty import (
    CONSTANT_SHAPE,
    compute_null_direction,
    compute_penalty_slope,
    evaluate_penalty,
)
from shortlist.solvers.kernels.state import (
    BLOCK_START,
    CHOLESKY_AGE,
    CHOLESKY_SIZE,
    CHOLESKY_SOLUTION,
    DIRECTION,
    FAILURE_COUNT,
    GRAM_DIRECTION,
    GRAM_PROJECTED_DIRECTION,
    IS_ACTIVE,
    MAX_NEW_COLUMNS,
    NULL_DIRECTION,
    PENALTY_DIAGONAL,
    PENALTY_RANK_ONE,
    PROJECTED_DIRECTION,
    SLOT_COUNT,
    TOLERANCE,
    ZERO,
    PenaltyParameters,
    WorkingSet,
    clip_to_sign,
    get_sample_penalty,
    get_sample_state,
)
from shortlist.utils.arrays import BoolArray, FloatArray

MAX_GRAM_MODE_PASSES = 1000
FULL_SWEEP_INTERVAL = 8  # passes; sweeping every variable restarts Newton steps that have stalled
REFACTOR_INTERVAL = 64  # passes; refactoring removes the round-off that updates accumulate
COLUMNS_PER_REFACTOR_PASS = 24  # factoring m columns costs about as much as m / 24 passes
MAX_LINE_SEARCH_ITERATIONS = 40
WOLFE_CURVATURE = 0.1  # the strong Wolfe condition: the fraction of the initial slope that may remain
MAX_STEP_SIZE = 1e6
MIN_PROJECTED_STEP_SIZE = 1e-3  # a projected step is tried only if the first sign change comes later than this
MAX_ALIAS_CURVATURE = 1e-6  # a direction with less curvature per squared length does not change the fit


@jit_inline
def _stops_at_zero(state: WorkingSet, slot: int, penalty: PenaltyParameters) -> bool:
    """Return whether a Newton step must stop where the coefficient at `slot` of `state` reaches zero.

    It must at a sign constraint, and where the L1 term of `penalty` is not differentiable.
    """
    return state.sign[slot] != 0 or (penalty.l1 > 0 and state.width[slot] == 1 and state.penalty_factor[slot] > 0)


@jit_internal
def _solve_newton_direction(state: WorkingSet, scratch: FloatArray) -> None:
    """Back-substitute `scratch[CHOLESKY_SOLUTION]` into `scratch[DIRECTION]` with the factor in `state`.

    Also fill `scratch[GRAM_DIRECTION]`, the product of the Gram matrix and that direction.
    """
    slot_count = state.counts[SLOT_COUNT]
    size = state.counts[CHOLESKY_SIZE]
    gram = state.gram
    order = state.cholesky_order
    direction = scratch[DIRECTION, :slot_count]
    gram_direction = scratch[GRAM_DIRECTION, :slot_count]
    solution = scratch[CHOLESKY_SOLUTION]
    substitute_backward(state.cholesky, size, solution)

    # For a one-column variable, the equation just solved gives its entry of the product without the Gram matrix.
    fill_vector(gram_direction, np.nan)
    known_count = 0
    for i in range(size):
        slot = order[i]
        if state.width[slot] == 1:
            gram_direction[slot] = direction[slot] - state.damping[slot] * solution[i]
            known_count += 1
        direction[slot] = solution[i]
    if slot_count - known_count < size:
        for slot in range(slot_count):
            if np.isnan(gram_direction[slot]):
                gram_direction[slot] = dot(direction, gram[slot])
        return

    fill_vector(gram_direction, 0.0)
    for i in range(0, size - 3, 4):
        multipliers = (solution[i], solution[i + 1], solution[i + 2], solution[i + 3])
        add_four_scaled_vectors(
            gram_direction, multipliers, gram[order[i]], gram[order[i + 1]], gram[order[i + 2]], gram[order[i + 3]]
        )
    for i in range(size - size % 4, size):
        add_scaled(gram_direction, solution[i], gram[order[i]])


@jit_internal
def _search_step_size(
    state: WorkingSet,
    penalty: PenaltyParameters,
    direction: FloatArray,
    gram_direction: FloatArray,
    max_step_size: float,
) -> float:
    """Return a step size along `direction` that meets the strong Wolfe condition, or `max_step_size` if that is less.

    The objective is the quadratic model in `state` plus `penalty`, and `gram_direction` is the Gram matrix
    times `direction`. Return 0 if `direction` is not a descent direction.
    """
    slot_count = state.counts[SLOT_COUNT]
    loss_decrease_rate = dot(state.gradient[:slot_count], direction)
    curvature = dot(gram_direction[:slot_count], direction)
    initial_slope = compute_penalty_slope(state, penalty, direction, 0.0) - loss_decrease_rate
    if not initial_slope < 0:
        return 0.0
    low = 0.0
    high = np.inf
    step_size = min(1.0, max_step_size)
    for _ in range(MAX_LINE_SEARCH_ITERATIONS):
        slope = compute_penalty_slope(state, penalty, direction, step_size) - loss_decrease_rate + step_size * curvature
        if abs(slope) <= -WOLFE_CURVATURE * initial_slope or (slope < 0 and step_size == max_step_size):
            return step_size
        if slope < 0:
            low = step_size
        else:
            high = step_size
        step_size = min(2 * step_size, max_step_size) if high == np.inf else (low + high) / 2
    return low


@jit_internal
def _try_projected_step(
    state: WorkingSet, penalty: PenaltyParameters, max_step_size: float, scratch: FloatArray
) -> bool:
    """Try the full Newton step in `scratch[DIRECTION]` with every coefficient that would change sign stopped at zero.

    Apply it to `state` and return True only if it lowers the objective, which includes `penalty`, more than
    stopping at `max_step_size` would.
    """
    slot_count = state.counts[SLOT_COUNT]
    direction = scratch[DIRECTION, :slot_count]
    gram_direction = scratch[GRAM_DIRECTION, :slot_count]
    projected = scratch[PROJECTED_DIRECTION, :slot_count]
    gram_projected = scratch[GRAM_PROJECTED_DIRECTION, :slot_count]
    gradient = state.gradient[:slot_count]
    for slot in range(slot_count):
        projected[slot] = direction[slot]
        gram_projected[slot] = gram_direction[slot]
    for slot in range(slot_count):
        beta = state.beta[slot]
        if beta * (beta + direction[slot]) < 0 and _stops_at_zero(state, slot, penalty):
            if state.width[slot] > 1:
                return False  # the change in a block's penalty is not the mean of its slopes at both ends
            projected[slot] = -beta
            add_scaled(gram_projected, projected[slot] - direction[slot], state.gram[slot])

    linear_change = (compute_penalty_slope(state, penalty, direction, 0.0) - dot(gradient, direction)) * max_step_size
    start_slope = compute_penalty_slope(state, penalty, projected, 0.0)
    end_slope = compute_penalty_slope(state, penalty, projected, 1.0)
    projected_change = (start_slope + end_slope) / 2 - dot(gradient, projected) + dot(projected, gram_projected) / 2
    if projected_change >= min(0, linear_change * (1 - max_step_size / 2)):
        return False
    add_scaled(state.beta[:slot_count], 1.0, projected)
    add_scaled(gradient, -1.0, gram_projected)
    return True


@jit_internal
def _build_newton_system(state: WorkingSet, penalty: PenaltyParameters, scratch: FloatArray) -> float:
    """Write the active flags, the penalized gradient and the Hessian of `penalty` at `state.beta` to `scratch`.

    A variable is active if it is non-zero or has no L1 penalty, but a slot that is zero under a sign constraint
    never is. Return the largest violation among active variables.
    """
    direction = scratch[DIRECTION]
    penalty_diagonal = scratch[PENALTY_DIAGONAL]
    rank_one = scratch[PENALTY_RANK_ONE]
    block_start = scratch[BLOCK_START]
    active_flags = scratch[IS_ACTIVE]
    slot_count = state.counts[SLOT_COUNT]
    max_violation = 0.0
    slot = ZERO
    while slot < slot_count:
        norm, l1, l2 = evaluate_penalty(state, slot, penalty)
        is_active = norm > 0 or l1 == 0
        if state.width[slot] == 1:
            is_active = is_active and (norm > 0 or state.sign[slot] == 0)
            active_flags[slot] = is_active
            block_start[slot] = slot
            penalty_diagonal[slot] = l2
            penalized_gradient = state.gradient[slot] - l2 * state.beta[slot] - np.copysign(l1, state.beta[slot])
            direction[slot] = penalized_gradient if is_active else 0.0
            max_violation = max(max_violation, abs(direction[slot]))
        else:
            shrinkage = l1 / norm if norm > 0 else 0.0
            compute_null_direction(state, slot, scratch[NULL_DIRECTION])
            for i in range(slot, slot + state.width[slot]):
                is_free = is_active and (state.beta[i] != 0 or state.sign[i] == 0)
                active_flags[i] = is_free
                block_start[i] = slot
                penalty_diagonal[i] = l2 + shrinkage
                rank_one[i] = np.sqrt(shrinkage) * state.beta[i] / norm if shrinkage > 0 else 0.0
                direction[i] = state.gradient[i] - (l2 + shrinkage) * state.beta[i] if is_free else 0.0
            block_direction = direction[slot : slot + state.width[slot]]
            max_violation = max(max_violation, np.sqrt(dot(block_direction, block_direction)))
        slot += state.width[slot]
    return max_violation


@jit_internal
def _update_cholesky(state: WorkingSet, scratch: FloatArray) -> None:
    """Delete and append columns until `state.cholesky` covers exactly the slots flagged in `scratch[IS_ACTIVE]`."""
    needs_column = scratch[IS_ACTIVE]
    for position in range(state.counts[CHOLESKY_SIZE] - 1, -1, -1):
        if needs_column[state.cholesky_order[position]]:
            needs_column[state.cholesky_order[position]] = 0
        else:
            delete_cholesky_column(state, position)
    new_count = ZERO
    for slot in range(state.counts[SLOT_COUNT]):
        if needs_column[slot]:
            if new_count == MAX_NEW_COLUMNS:
                append_cholesky_columns(state, new_count, scratch)
                new_count = ZERO
            state.cholesky_order[state.counts[CHOLESKY_SIZE] + new_count] = slot
            new_count += 1
    append_cholesky_columns(state, new_count, scratch)


@jit_internal
def _take_active_set_step(state: WorkingSet, penalty: PenaltyParameters, tolerance: float, scratch: FloatArray) -> bool:
    """Take one Newton step on the active variables of `state` under `penalty`, unless they meet `tolerance`.

    Return whether one became zero. `scratch` is workspace with one column per slot.
    """
    slot_count = state.counts[SLOT_COUNT]
    if _build_newton_system(state, penalty, scratch) <= tolerance:
        return False
    _update_cholesky(state, scratch)
    _solve_newton_direction(state, scratch)
    direction = scratch[DIRECTION, :slot_count]
    gram_direction = scratch[GRAM_DIRECTION, :slot_count]

    max_step_size = MAX_STEP_SIZE
    squared_length = dot(direction, direction)
    is_concave = penalty.shape != CONSTANT_SHAPE and penalty.l2 == 0
    if is_concave and dot(direction, gram_direction) < MAX_ALIAS_CURVATURE * squared_length:
        # Along an alias only the penalty changes, and a concave penalty is constant beyond this distance.
        max_step_size = penalty.gamma * penalty.l1 / np.sqrt(squared_length)
    blocking_slot = -1  # the first coefficient to reach zero along the direction
    for slot in range(slot_count):
        changes_sign = state.beta[slot] * (state.beta[slot] + max_step_size * direction[slot]) < 0
        if changes_sign and _stops_at_zero(state, slot, penalty):
            max_step_size = -state.beta[slot] / direction[slot]
            blocking_slot = slot

    is_truncated = blocking_slot >= 0 and MIN_PROJECTED_STEP_SIZE < max_step_size < 1
    if is_truncated and _try_projected_step(state, penalty, max_step_size, scratch):
        return True
    step_size = _search_step_size(state, penalty, direction, gram_direction, max_step_size)
    for slot in range(slot_count):  # round-off may take a second coefficient past its bound
        state.beta[slot] = clip_to_sign(state.beta[slot] + step_size * direction[slot], state.sign[slot])
    add_scaled(state.gradient[:slot_count], -step_size, gram_direction)
    if blocking_slot >= 0 and step_size == max_step_size:
        state.beta[blocking_slot] = 0.0
        return True
    return False


@jit_internal
def _has_multicolumn_variable(state: WorkingSet) -> bool:
    """Return whether any variable in `state` occupies more than one slot."""
    for slot in range(state.counts[SLOT_COUNT]):  # noqa: SIM110 - Numba does not compile generator expressions
        if state.width[slot] > 1:
            return True
    return False


@jit_internal
def minimize_with_gram(state: WorkingSet, penalty: PenaltyParameters, tolerance: float, scratch: FloatArray) -> None:
    """Update `state.beta` and its gradient until no optimality violation under `penalty` exceeds `tolerance`.

    Increment `state.counts[FAILURE_COUNT]` if the limit on passes is reached first. `scratch` is workspace with one
    column per slot.
    """
    zero_excluded_coefficients(state, None)
    for iteration in range(MAX_GRAM_MODE_PASSES):
        while _take_active_set_step(state, penalty, tolerance, scratch):
            pass
        is_full_sweep = (iteration + 1) % FULL_SWEEP_INTERVAL == 0
        if sweep_coordinates(state, penalty, tolerance, None, is_full_sweep, scratch) <= tolerance:
            return
        if iteration <= 1:
            continue
        # The factor becomes outdated as the penalty's Hessian changes. Refactor once the extra passes cost as much.
        if (iteration + 1) % REFACTOR_INTERVAL == 0 or penalty.l2 > 0 or _has_multicolumn_variable(state):
            state.counts[CHOLESKY_AGE] += 1
            if state.counts[CHOLESKY_AGE] > state.counts[CHOLESKY_SIZE] // COLUMNS_PER_REFACTOR_PASS:
                state.counts[CHOLESKY_AGE] = 0
                state.counts[CHOLESKY_SIZE] = 0
    state.counts[FAILURE_COUNT] += 1


@jit_internal
def _extrapolate_solution(state: WorkingSet, momentum: float) -> None:
    """Continue the change in `state.beta` since the previous λ, times `momentum`, stopping each coefficient at zero.

    The Lasso path is piecewise linear, so this saves the Newton step that would precede the first sweep. The gradient
    is linear in the coefficients, and is extrapolated alike from its previous value in `state.gradient_drift`.
    """
    slot_count = state.counts[SLOT_COUNT]
    for slot in range(slot_count):
        beta = state.beta[slot]
        gradient = state.gradient[slot]
        state.beta[slot] += momentum * (beta - state.previous_beta[slot])
        state.gradient[slot] += momentum * (gradient - state.gradient_drift[slot])
        state.previous_beta[slot] = beta
        state.gradient_drift[slot] = gradient
    for slot in range(slot_count):
        if state.beta[slot] * state.previous_beta[slot] <= 0:
            set_coefficient(state, slot, 0.0, None)


@jit_cached
def solve_least_squares(
    batch: WorkingSet,
    pending: BoolArray,
    penalties: FloatArray,
    shape: int,
    gamma: float,
    momentum: float,
    scratch: FloatArray,
) -> None:
    """Minimize each `pending` sample's penalized loss, which its Gram matrix and gradient in `batch` give exactly.

    `penalties`, `shape`, `gamma` and `momentum` are as in `take_newton_step`, and `scratch` as in `minimize_with_gram`.
    """
    for sample in range(len(penalties)):
        if not pending[sample]:
            continue
        state = get_sample_state(batch, sample)
        penalty = get_sample_penalty(penalties, sample, shape, gamma)
        tolerance = penalties[sample, TOLERANCE]
        _extrapolate_solution(state, momentum)
        if momentum > 0:
            sweep_coordinates(state, penalty, tolerance, None, np.bool_(False), scratch)
        minimize_with_gram(state, penalty, tolerance, scratch)
