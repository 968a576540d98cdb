"""Adding variables to working sets, and pruning inactive variables from them."""

import numpy as np

from shortlist.solvers.kernels.blas import dot, fill_vector
from shortlist.solvers.kernels.cholesky import delete_cholesky_column
from shortlist.solvers.kernels.columns import dot_columns
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.state import (
    CHOLESKY_SIZE,
    GRAM_SIZE,
    SLOT_COUNT,
    ZERO,
    CandidateVariables,
    ColumnArrays,
    WorkingSet,
    get_sample_state,
    has_gram,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

SCAN_BLOCK_SIZE = 128
CUTOFF_BISECTION_STEPS = 30
GROWTH_BASE_SLOTS = 64  # added to a working set's size when its growth is limited, so that a small set can grow
MAX_ADDED_VARIABLES = 1e9  # keeps an infinite growth limit convertible to an integer
# Pruning moves the Gram matrix, which pays only if this many slots, plus this fraction of all slots, are zero.
MIN_PRUNED_SLOTS = 32
MIN_PRUNED_FRACTION = 0.3


@jit_internal
def _find_violators(scores: FloatArray, in_working_set: BoolArray, cutoff: float, out: IntArray) -> int:
    """Write to `out` the variables outside the mask `in_working_set` whose `scores` exceed `cutoff`.

    Return their count.
    """
    count = 0
    float32_cutoff = np.float32(cutoff)
    for start in range(0, len(scores), SCAN_BLOCK_SIZE):
        block_scores = scores[start : start + SCAN_BLOCK_SIZE]
        is_included = in_working_set[start : start + SCAN_BLOCK_SIZE]
        has_violator = False
        for i in range(len(block_scores)):  # a vectorized test first, because most blocks have none
            has_violator |= (block_scores[i] > float32_cutoff) & ~is_included[i]
        if not has_violator:
            continue
        for i in range(len(block_scores)):
            if block_scores[i] > float32_cutoff and not is_included[i]:
                out[count] = start + i
                count += 1
    return count


@jit_internal
def _compute_exact_scores(
    candidates: CandidateVariables,
    sample: int,
    variables: IntArray,
    x: ColumnArrays,
    residuals: FloatArray,
    workspace: tuple[IntArray, FloatArray, FloatArray],
    out: FloatArray,
) -> None:
    """Write to `out` the gradient norm of each of `variables` under `residuals`, divided by its penalty factor.

    The columns are read from `x`. `candidates` gives their standardization and penalty factors for `sample`.
    Each array of `workspace` has one element per column.
    """
    starts = candidates.starts
    columns, means, products = workspace
    index = 0
    for variable in variables:
        for column in range(starts[variable], starts[variable + 1]):
            columns[index] = column
            means[index] = candidates.mean[sample, column]
            products[index] = 0.0
            index += 1
    dot_columns(x, columns[:index], means, ZERO, residuals, products)
    index = 0
    for position, variable in enumerate(variables):
        squared_norm = 0.0
        for column in range(starts[variable], starts[variable + 1]):
            squared_norm += (products[index] * candidates.inverse_scale[sample, column]) ** 2
            index += 1
        out[position] = np.sqrt(squared_norm) / candidates.penalty_factor[sample, variable]


@jit_internal
def _find_score_cutoff(scores: FloatArray, max_count: int, low: float) -> float:
    """Return a cutoff of at least `low` that about `max_count` of `scores` exceed, or `low` if there are no more."""
    if len(scores) <= max_count:
        return low
    high = low
    for score in scores:
        high = max(high, score)
    for _ in range(CUTOFF_BISECTION_STEPS):
        middle = (low + high) / 2
        count = 0
        for score in scores:
            count += score > middle
        if count >= max_count:
            low = middle
        else:
            high = middle
    return low


@jit_cached
def add_to_working_sets(
    batch: WorkingSet,
    pending: BoolArray,
    candidates: CandidateVariables,
    x: ColumnArrays,
    residuals: FloatArray,
    cutoffs: FloatArray,
    threshold: float,
    max_growth: float,
) -> int:
    """Add to each `pending` sample's working set the variables whose `candidates.score` exceeds its entry of `cutoffs`.

    If `threshold` is positive, a variable is added only if its exact score, from `x` and `residuals`, also
    exceeds `threshold`. The highest scores are taken, up to about `max_growth` times the size of the working set.

    Returns:
        The number of slots needed. If `batch` has fewer, the caller must enlarge it and call again.
    """
    variables = np.empty(candidates.score.shape[1], np.int64)
    scores = np.empty(candidates.score.shape[1])
    column_count = len(candidates.sign)
    workspace = (np.empty(column_count, np.int64), np.empty(column_count), np.empty(column_count))
    required_slots = 0
    for sample in range(len(pending)):
        if not pending[sample]:
            continue
        violator_count = _find_violators(
            candidates.score[sample], candidates.in_working_set[sample], cutoffs[sample], variables
        )
        if threshold > 0:
            violators = variables[:violator_count]
            _compute_exact_scores(candidates, sample, violators, x, residuals[sample], workspace, scores)
        count = 0
        for i in range(violator_count):
            scores[count] = scores[i] if threshold > 0 else candidates.score[sample, variables[i]]
            variables[count] = variables[i]
            count += scores[count] > threshold  # branch-free compaction

        next_slot = batch.counts[sample, SLOT_COUNT]
        max_count = int(min(max_growth * (next_slot + GROWTH_BASE_SLOTS), MAX_ADDED_VARIABLES))
        cutoff = _find_score_cutoff(scores[:count], max_count, threshold)
        for i in range(count):
            variable = variables[i]
            width = candidates.starts[variable + 1] - candidates.starts[variable] if scores[i] > cutoff else 0
            if width and next_slot + width <= batch.beta.shape[1]:
                candidates.in_working_set[sample, variable] = True
                batch.counts[sample, SLOT_COUNT] = next_slot + width
                for slot in range(next_slot, next_slot + width):
                    column = candidates.starts[variable] + slot - next_slot
                    batch.column[sample, slot] = column
                    batch.width[sample, slot] = width
                    batch.penalty_factor[sample, slot] = candidates.penalty_factor[sample, variable]
                    batch.sign[sample, slot] = candidates.sign[column]
                    batch.sums_to_one[sample, slot] = candidates.sum_to_one[variable]
                    batch.mean[sample, slot] = candidates.mean[sample, column]
                    batch.inverse_scale[sample, slot] = candidates.inverse_scale[sample, column]
                    batch.beta[sample, slot] = 0.0
                    batch.previous_beta[sample, slot] = 0.0
                    batch.gradient_drift[sample, slot] = 0.0
                    batch.step[sample, slot] = 0.0
            next_slot += width
        required_slots = max(required_slots, next_slot)
    return required_slots


@jit_internal
def _compact_slots(state: WorkingSet, kept_slots: IntArray, new_slots: IntArray) -> None:
    """Move `kept_slots` to the front of `state`. `new_slots` maps each old slot to its new one, or to -1 if dropped."""
    has_model = state.counts[GRAM_SIZE] > 0
    if not has_model:
        state.counts[CHOLESKY_SIZE] = 0
    for position in range(state.counts[CHOLESKY_SIZE] - 1, -1, -1):
        if new_slots[state.cholesky_order[position]] < 0:
            delete_cholesky_column(state, position)
    for position in range(state.counts[CHOLESKY_SIZE]):
        state.cholesky_order[position] = new_slots[state.cholesky_order[position]]
    for slot, old_slot in enumerate(kept_slots):
        state.column[slot] = state.column[old_slot]
        state.width[slot] = state.width[old_slot]
        state.sign[slot] = state.sign[old_slot]
        state.sums_to_one[slot] = state.sums_to_one[old_slot]
        for values in (state.penalty_factor, state.mean, state.inverse_scale, state.weighted_sum, state.diagonal_bound):
            values[slot] = values[old_slot]
        for values in (state.damping, state.beta, state.previous_beta, state.gradient_drift, state.gradient):
            values[slot] = values[old_slot]
        if has_model and has_gram(state):
            for other in range(len(kept_slots)):
                state.gram[slot, other] = state.gram[old_slot, kept_slots[other]]
    fill_vector(state.beta[len(kept_slots) :], 0.0)
    state.counts[SLOT_COUNT] = len(kept_slots)
    state.counts[GRAM_SIZE] = len(kept_slots) if has_model else 0


@jit_cached
def prune_working_sets(batch: WorkingSet, in_working_set: BoolArray, column_to_variable: IntArray) -> None:
    """Remove the zero variables with at most their mean gradient score from each working set of `batch` that has many.

    `in_working_set`, of shape (samples, variables), is updated to match. `column_to_variable` gives the variable
    that owns each column.
    """
    capacity = batch.beta.shape[1]
    scores = np.empty(capacity)
    kept_slots = np.empty(capacity, np.int64)
    new_slots = np.empty(capacity, np.int64)
    for sample in range(len(in_working_set)):
        state = get_sample_state(batch, sample)
        slot_count = state.counts[SLOT_COUNT]
        zero_count = 0
        score_sum = 0.0
        slot = 0
        while slot < slot_count:
            block = slice(slot, slot + state.width[slot])
            scores[slot] = np.inf
            if state.penalty_factor[slot] > 0 and dot(state.beta[block], state.beta[block]) == 0:
                scores[slot] = np.sqrt(dot(state.gradient[block], state.gradient[block])) / state.penalty_factor[slot]
                zero_count += state.width[slot]
                score_sum += scores[slot] * state.width[slot]
            slot += state.width[slot]
        is_model_partial = 0 < state.counts[GRAM_SIZE] < slot_count
        if zero_count < MIN_PRUNED_SLOTS + MIN_PRUNED_FRACTION * slot_count or is_model_partial:
            continue

        kept_count = 0
        slot = 0
        while slot < slot_count:
            is_kept = scores[slot] > score_sum / zero_count
            in_working_set[sample, column_to_variable[state.column[slot]]] = is_kept
            for i in range(slot, slot + state.width[slot]):
                kept_slots[kept_count] = i
                new_slots[i] = kept_count if is_kept else -1
                kept_count += is_kept  # branch-free compaction
            slot += state.width[slot]
        _compact_slots(state, kept_slots[:kept_count], new_slots)
