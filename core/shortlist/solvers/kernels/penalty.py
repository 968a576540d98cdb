"""The penalty's derivatives, its block proximal update, and the optimality (KKT) conditions."""

import numpy as np

from shortlist.solvers.kernels.blas import add_scaled, dot
from shortlist.solvers.kernels.decorators import jit_inline, jit_internal
from shortlist.solvers.kernels.state import (
    NULL_DIRECTION,
    PROPOSED_BETA,
    SLOT_COUNT,
    ZERO,
    PenaltyParameters,
    WorkingSet,
    clip_to_sign,
    has_gram,
)
from shortlist.utils.arrays import FloatArray

# The values of `PenaltyShape`. They are compiled into the kernels, so they are defined where the cache hashes them.
CONSTANT_SHAPE = 0
MCP_SHAPE = 1
SCAD_SHAPE = 2

MAX_NORM_ITERATIONS = 50
NORM_RELATIVE_TOLERANCE = 1e-12
MIN_LINEARIZED_PENALTY_FACTOR = 1e-12  # a factor of exactly 0 would mark the variable as forced


@jit_inline
def compute_penalty_derivative(norm: float, threshold: float, penalty: PenaltyParameters) -> float:
    """Return the derivative of the sparsity term of `penalty` at the coefficient norm `norm`.

    `threshold` is that derivative at a norm of 0.
    """
    norm *= penalty.null_curvature
    if penalty.shape == MCP_SHAPE:
        return max(0.0, threshold - norm / penalty.gamma)
    if penalty.shape == SCAD_SHAPE and norm > threshold:
        return max(0.0, (penalty.gamma * threshold - norm) / (penalty.gamma - 1))
    return threshold


@jit_inline
def evaluate_penalty(state: WorkingSet, slot: int, penalty: PenaltyParameters) -> tuple[float, float, float]:
    """Return the coefficient norm, the L1 derivative and the L2 strength of one variable under `penalty`.

    The variable starts at `slot` of `state`.
    """
    norm = abs(state.beta[slot])
    if state.width[slot] > 1:
        norm = np.sqrt(dot(state.beta[slot : slot + state.width[slot]], state.beta[slot:]))
    if state.penalty_factor[slot] == 0:
        return norm, 0.0, 0.0
    threshold = np.inf if state.penalty_factor[slot] == np.inf else penalty.l1 * state.penalty_factor[slot]
    return norm, compute_penalty_derivative(norm, threshold, penalty), penalty.l2


@jit_inline
def compute_violation(state: WorkingSet, slot: int, norm: float, l1: float, l2: float) -> float:
    """Return the optimality violation of the variable at `slot` of `state`.

    `norm`, `l1` and `l2` are the results of `evaluate_penalty`. The violation is negative for a zero variable
    whose gradient is strictly below `l1`. At a zero coefficient, a gradient that opposes `state.sign` counts as 0.
    """
    if state.width[slot] == 1 and l1 < np.inf:
        violation = abs(state.gradient[slot] - l2 * state.beta[slot] - np.copysign(l1, state.beta[slot]))
        return violation if norm > 0 else abs(clip_to_sign(state.gradient[slot], state.sign[slot])) - l1
    shrinkage = l2 + l1 / norm if norm > 0 else 0.0
    sum_of_squares = 0.0
    for i in range(slot, slot + state.width[slot]):
        gradient = clip_to_sign(state.gradient[i], state.sign[i]) if state.beta[i] == 0 else state.gradient[i]
        sum_of_squares += (gradient - shrinkage * state.beta[i]) ** 2 if l1 < np.inf else 0.0
    if norm == 0:
        return np.sqrt(sum_of_squares) - l1
    return np.sqrt(sum_of_squares) if l1 < np.inf else np.inf


@jit_internal
def compute_max_violation(state: WorkingSet, penalty: PenaltyParameters) -> float:
    """Return the largest optimality violation under `penalty` among the variables in `state`."""
    max_violation = 0.0
    slot = ZERO
    while slot < state.counts[SLOT_COUNT]:
        norm, l1, l2 = evaluate_penalty(state, slot, penalty)
        max_violation = max(max_violation, compute_violation(state, slot, norm, l1, l2))
        slot += state.width[slot]
    return max_violation


@jit_internal
def compute_null_direction(state: WorkingSet, slot: int, out: FloatArray) -> None:
    """Write to the slots of `out` the unit vector along which a variable does not change the fit.

    The variable starts at `slot` of `state`. A categorical variable has such a vector because its indicators
    sum to 1. Any other variable gets zeros.
    """
    block = out[slot : slot + state.width[slot]]
    for i in range(len(block)):
        inverse_scale = state.inverse_scale[slot + i]
        block[i] = 1 / inverse_scale if inverse_scale > 0 and state.sums_to_one[slot] else 0.0
    norm = np.sqrt(dot(block, block))
    if norm > 0:
        for i in range(len(block)):
            block[i] /= norm


@jit_internal
def propose_block_update(
    state: WorkingSet, slot: int, l1: float, l2: float, relaxation: float, scratch: FloatArray
) -> None:
    """Write the group soft-thresholding update of the variable at `slot` of `state` to `scratch[PROPOSED_BETA]`.

    `l1` and `l2` are its L1 derivative and L2 strength, from `evaluate_penalty`. The other variables are fixed.
    A `relaxation` above 1 lengthens the step (successive over-relaxation).
    """
    proposal = scratch[PROPOSED_BETA]
    stop = slot + state.width[slot]
    squared_norm = squared_gradient_at_zero = 0.0
    for i in range(slot, stop):
        target = state.gradient[i] + state.diagonal_bound[i] / relaxation * state.beta[i]
        proposal[i] = clip_to_sign(target, state.sign[i])
        squared_norm += proposal[i] * proposal[i]
        # Also test the exact gradient at zero: under the bound alone, a collinear block approaches zero slowly.
        block_contribution = dot(state.gram[i, slot:stop], state.beta[slot:]) if has_gram(state) else 0.0
        squared_gradient_at_zero += (
            clip_to_sign(state.gradient[i] + block_contribution, state.sign[i]) ** 2 if has_gram(state) else np.inf
        )
    if np.sqrt(min(squared_norm, squared_gradient_at_zero)) <= l1:
        for i in range(slot, stop):
            proposal[i] = 0.0
        return

    # The new norm solves sum((proposal / (curvature * norm + l1))^2) = 1, by Newton's method from below.
    norm = 1.0 if l1 == 0 else 0.0
    if l1 > 0:
        for _ in range(MAX_NORM_ITERATIONS):
            total = derivative = 0.0
            for i in range(slot, stop):
                curvature = state.diagonal_bound[i] / relaxation + l2
                term = (proposal[i] / (curvature * norm + l1)) ** 2
                total += term
                derivative += term * curvature / (curvature * norm + l1)
            change = total * (np.sqrt(total) - 1) / derivative
            norm += change
            if change <= NORM_RELATIVE_TOLERANCE * norm:
                break
    for i in range(slot, stop):
        proposal[i] *= norm / ((state.diagonal_bound[i] / relaxation + l2) * norm + l1)

    compute_null_direction(state, slot, scratch[NULL_DIRECTION])
    block = proposal[slot:stop]
    null_direction = scratch[NULL_DIRECTION, slot:stop]
    add_scaled(block, -dot(block, null_direction), null_direction)


@jit_internal
def compute_penalty_slope(
    state: WorkingSet, penalty: PenaltyParameters, direction: FloatArray, step_size: float
) -> float:
    """Return the derivative of `penalty` along `direction`, assuming no sign change.

    It is evaluated at `state.beta` plus `step_size` times `direction`.
    """
    slope = 0.0
    slot = 0
    while slot < state.counts[SLOT_COUNT]:
        width = state.width[slot]
        factor = state.penalty_factor[slot]
        if factor > 0 and width == 1 and direction[slot] != 0:
            value = state.beta[slot] + step_size * direction[slot]
            l1 = compute_penalty_derivative(abs(value), penalty.l1 * factor, penalty) if state.beta[slot] != 0 else 0.0
            slope += (penalty.l2 * value + np.copysign(l1, state.beta[slot])) * direction[slot]
        elif factor > 0 and width > 1:
            squared_norm = projection = 0.0
            for i in range(slot, slot + width):
                value = state.beta[i] + step_size * direction[i]
                squared_norm += value * value
                projection += value * direction[i]
            norm = np.sqrt(squared_norm)
            slope += penalty.l2 * projection
            if penalty.l1 > 0 and norm > 0:
                slope += compute_penalty_derivative(norm, penalty.l1 * factor, penalty) * projection / norm
        slot += width
    return slope


@jit_internal
def linearize_penalty(state: WorkingSet, penalty: PenaltyParameters, saved_factors: FloatArray) -> None:
    """Replace a concave `penalty` by its tangent at `beta` (Zou and Li, 2008), so that every step is a descent step.

    The tangent is a weighted L1 penalty. It overwrites `state.penalty_factor`, after a copy to `saved_factors`.
    """
    slot = ZERO
    while slot < state.counts[SLOT_COUNT]:
        for i in range(slot, slot + state.width[slot]):
            saved_factors[i] = state.penalty_factor[i]
        if state.penalty_factor[slot] > 0 and penalty.l1 > 0:
            _, l1, _ = evaluate_penalty(state, slot, penalty)
            state.penalty_factor[slot] = max(l1 / penalty.l1, MIN_LINEARIZED_PENALTY_FACTOR)
        slot += state.width[slot]
