"""FISTA (Beck and Teboulle, 2009), for working sets whose gradient the caller supplies."""

from typing import NamedTuple

import numpy as np

from shortlist.solvers.kernels.decorators import jit_cached, jit_inline
from shortlist.solvers.kernels.penalty import compute_violation, evaluate_penalty
from shortlist.solvers.kernels.state import (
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

# The Lipschitz estimate decays slowly, and rises at once to a margin above the observed value.
LIPSCHITZ_DECAY = 0.95
LIPSCHITZ_MARGIN = 1.2
# The gradient is bounded, so a long step underestimates the curvature, and the next step would be longer still.
MAX_STEP_LENGTH = 1.0


class FistaState(NamedTuple):
    """What FISTA keeps between steps, with the samples on the first axis."""

    lipschitz: FloatArray  # estimated Lipschitz constant of the gradient: the inverse step size
    steps_since_restart: FloatArray
    iterate: FloatArray  # by slot: the last proximal step's result, before momentum was added
    last_beta: FloatArray
    last_gradient: FloatArray


@jit_inline
def _exceeds_tolerance(state: WorkingSet, penalty: PenaltyParameters, tolerance: float) -> bool:
    """Return whether any variable of `state` violates its optimality condition under `penalty` by over `tolerance`."""
    slot = ZERO
    while slot < state.counts[SLOT_COUNT]:
        norm, l1, l2 = evaluate_penalty(state, slot, penalty)
        if not compute_violation(state, slot, norm, l1, l2) <= tolerance:
            return True
        slot += state.width[slot]
    return False


@jit_inline
def _take_proximal_step(state: WorkingSet, penalty: PenaltyParameters, step_size: float) -> None:
    """Move `state.beta` by `step_size` times its gradient, and shrink each variable by the tangent of `penalty`."""
    beta = state.beta
    slot = ZERO
    while slot < state.counts[SLOT_COUNT]:
        _, l1, l2 = evaluate_penalty(state, slot, penalty)
        start = np.uint64(slot)  # unsigned indices skip the check for negative ones
        slot += state.width[slot]
        squared_norm = 0.0
        for i in range(start, np.uint64(slot)):
            beta[i] = clip_to_sign(beta[i] + step_size * state.gradient[i], state.sign[i])
            squared_norm += beta[i] * beta[i]
        norm = np.sqrt(squared_norm)
        shrinkage = (norm - step_size * l1) / (norm + norm * step_size * l2) if norm > step_size * l1 else 0.0
        for i in range(start, np.uint64(slot)):
            beta[i] *= shrinkage


@jit_cached
def take_fista_step(
    batch: WorkingSet,
    pending: BoolArray,
    fista: FistaState,
    penalties: FloatArray,
    shape: int,
    gamma: float,
    is_first: bool,
) -> None:
    """Take one step from `batch.gradient` for each `pending` sample, or clear its flag if it meets its tolerance.

    `fista` holds the Lipschitz estimates and the previous iterates, and is updated in place. Momentum restarts
    when it opposes the step (O'Donoghue and Candès, 2015), and if `is_first`. `penalties`, `shape` and `gamma`
    are as in `take_newton_step`.
    """
    for sample in range(len(pending)):
        if not pending[sample]:
            continue
        state = get_sample_state(batch, sample)
        penalty = get_sample_penalty(penalties, sample, shape, gamma)
        if not _exceeds_tolerance(state, penalty, penalties[sample, TOLERANCE]):
            pending[sample] = False
            continue
        slot_count = state.counts[SLOT_COUNT]
        beta = state.beta[:slot_count]
        gradient = state.gradient
        signs = state.sign
        last_beta = fista.last_beta[sample]
        last_gradient = fista.last_gradient[sample]
        iterate = fista.iterate[sample]

        squared_beta_change = squared_gradient_change = 0.0
        for i in range(slot_count):
            squared_beta_change += (beta[i] - last_beta[i]) ** 2
            squared_gradient_change += (gradient[i] - last_gradient[i]) ** 2
            last_beta[i] = beta[i]
            last_gradient[i] = gradient[i]
        if squared_beta_change > 0 and not is_first:
            observed = np.sqrt(squared_gradient_change / squared_beta_change)
            fista.lipschitz[sample] = max(LIPSCHITZ_DECAY * fista.lipschitz[sample], LIPSCHITZ_MARGIN * observed)
        _take_proximal_step(state, penalty, 1 / fista.lipschitz[sample])

        restart_criterion = squared_length = 0.0
        for i in range(slot_count):
            restart_criterion += (last_beta[i] - beta[i]) * (beta[i] - iterate[i])
            squared_length += (last_beta[i] - beta[i]) ** 2
        excess = np.sqrt(squared_length) / MAX_STEP_LENGTH
        if excess > 1:
            fista.lipschitz[sample] *= excess
            for i in range(slot_count):
                beta[i] = last_beta[i] + (beta[i] - last_beta[i]) / excess
        restarts = is_first or restart_criterion > 0 or excess > 1
        step_count = 0.0 if restarts else fista.steps_since_restart[sample] + 1
        fista.steps_since_restart[sample] = step_count
        momentum = step_count / (step_count + 3)
        for i in range(slot_count):
            value = beta[i]
            beta[i] = clip_to_sign(value + momentum * (value - iterate[i]), signs[i]) if value != 0 else 0.0
            iterate[i] = value
