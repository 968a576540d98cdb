"""The outer solver: proximal Newton steps (Lee, Sun and Saunders, 2014) for a batch of samples.

Each step minimizes the penalty plus a quadratic model of the loss over the sample's working set. Between steps the
caller evaluates the family's derivatives at `compute_linear_predictors`, stores them with `store_residuals`, and calls
`compute_gradients`.
"""

import numpy as np

from shortlist.solvers.kernels.active_set import minimize_with_gram
from shortlist.solvers.kernels.blas import add_scaled, dot, fill_vector, scale_vector, sum_vector
from shortlist.solvers.kernels.columns import (
    TILES_PER_BLOCK,
    add_columns,
    choose_tile_rows,
    dot_columns,
    prefetch_sparse_column,
)
from shortlist.solvers.kernels.coordinate_descent import minimize_with_residuals, set_coefficient
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.penalty import CONSTANT_SHAPE, compute_max_violation, linearize_penalty
from shortlist.solvers.kernels.quadratic_model import (
    GRAM_GROUP_SIZE,
    GramWorkspace,
    broadcast_gram,
    expire_gram_if_stale,
    extend_gram,
    update_curvature,
)
from shortlist.solvers.kernels.state import (
    BACKTRACK_COUNT,
    DRIFT_APPLIED,
    FAILURE_COUNT,
    GRAM_SIZE,
    INITIAL_GRADIENT,
    INITIAL_SLOPE,
    INTERCEPT,
    INTERCEPT_DRIFT,
    INTERCEPT_STEP,
    LAST_VIOLATION,
    MODEL_CURVATURE,
    SAVED_PENALTY_FACTOR,
    SCALE_RATIO,
    SCRATCH_ROW_COUNT,
    SLOT_COUNT,
    TOLERANCE,
    TOTAL_CURVATURE,
    ColumnArrays,
    ModelResiduals,
    PenaltyParameters,
    RowArrays,
    WorkingSet,
    get_sample_penalty,
    get_sample_state,
    has_gram,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# A Newton step gains more than one digit, so within this many tolerances the final step is not verified.
FINAL_STEP_TOLERANCE_FACTOR = 25
FINAL_SWEEP_TOLERANCE_FACTOR = 2  # the same in residual mode
FORCING_FRACTION = 0.05  # residual mode solves each model only to this fraction of its initial violation
MIN_ROWS_PER_COLUMN_TO_SHARE_GRAM = 50
MIN_ROWS_PER_COLUMN_TO_CORRECT_DRIFT = 20
MAX_GRAM_SHARING_ITERATIONS = 3  # at one λ; after these each sample builds its own Gram matrix
MAX_RETRY_ITERATIONS = 5  # at one λ; after these a failure of the inner solver is final
MIN_BACKTRACK_CURVATURE = 1e-20
# The ratios of true to modeled curvature above which a step is shortened. A short step lowers the loss up to a ratio
# of 2. Over a long step the loss is far from quadratic, and is surely lower only if it is still falling at the end.
MAX_SHORT_STEP_CURVATURE_RATIO = 1.8
MAX_LONG_STEP_CURVATURE_RATIO = 1.05
DIVERGENT_STEP_LENGTH = 20


@jit_cached
def compute_gradients(
    batch: WorkingSet, pending: BoolArray, x: ColumnArrays, residuals: FloatArray, all_slots: bool
) -> None:
    """Set `batch.gradient` of each `pending` sample from the columns of `x` and its row of `residuals`.

    Unless `all_slots`, only the newly added slots are computed.
    """
    row_count = x.dense.shape[1]
    block_rows = TILES_PER_BLOCK * choose_tile_rows(x)
    for start in range(0, row_count, block_rows):
        for sample in range(len(pending)):
            if not pending[sample]:
                continue
            slots = slice(0 if all_slots else batch.counts[sample, GRAM_SIZE], batch.counts[sample, SLOT_COUNT])
            gradient = batch.gradient[sample, slots]
            inverse_scale = batch.inverse_scale[sample, slots]
            if start == 0:
                fill_vector(gradient, 0.0)
            vector = residuals[sample, start : start + block_rows]
            dot_columns(x, batch.column[sample, slots], batch.mean[sample, slots], start, vector, gradient)
            if start + block_rows >= row_count:
                for i in range(len(gradient)):
                    gradient[i] *= inverse_scale[i]


@jit_internal
def _backtrack_step(state: WorkingSet, residual_sum: float) -> bool:
    """Shorten the last step of `state` if the loss curved much more along it than the model predicted.

    Return whether it was shortened. `residual_sum` is the intercept's gradient after the step.
    """
    slot_count = state.counts[SLOT_COUNT]
    model_curvature = state.scalars[MODEL_CURVATURE]
    final_slope = dot(state.gradient[:slot_count], state.step) + residual_sum * state.scalars[INTERCEPT_STEP]
    true_curvature = state.scalars[INITIAL_SLOPE] - final_slope
    length = np.sqrt(dot(state.step[:slot_count], state.step))
    max_ratio = MAX_SHORT_STEP_CURVATURE_RATIO if length < 1 else MAX_LONG_STEP_CURVATURE_RATIO
    if model_curvature <= MIN_BACKTRACK_CURVATURE or true_curvature <= max_ratio * model_curvature:
        return False
    # Keep the fraction that minimizes the interpolating parabola: at most half, or a tenth of a divergent step.
    min_fraction = min(0.1, 1 / length)
    max_fraction = 0.1 if length > DIVERGENT_STEP_LENGTH else 0.5
    fraction = min(max_fraction, max(min_fraction, model_curvature / true_curvature))
    state.counts[BACKTRACK_COUNT] += 1
    add_scaled(state.beta[:slot_count], fraction - 1, state.step)
    scale_vector(state.step[:slot_count], fraction)
    state.scalars[INTERCEPT] += (fraction - 1) * state.scalars[INTERCEPT_STEP]
    for index in (INTERCEPT_STEP, INITIAL_SLOPE, MODEL_CURVATURE):
        state.scalars[index] *= fraction
    state.counts[GRAM_SIZE] = 0
    return True


@jit_internal
def _apply_drift_correction(state: WorkingSet, momentum: float) -> float:
    """Add the previous λ's gradient error, scaled by `momentum`, to `state.gradient`.

    Return the predicted residual sum. An outdated model makes a similar error on each step in λ, so correcting
    for it saves a pass over the rows.
    """
    slot_count = state.counts[SLOT_COUNT]
    scale_vector(state.gradient_drift[:slot_count], momentum)
    add_scaled(state.gradient[:slot_count], 1.0, state.gradient_drift)
    state.scalars[INTERCEPT_DRIFT] *= momentum
    state.counts[DRIFT_APPLIED] = 1
    return state.scalars[INTERCEPT_DRIFT]


@jit_internal
def _update_drift(state: WorkingSet, residual_sum: float) -> None:
    """After a drift correction, add the true gradient and `residual_sum` to the drift estimates in `state`."""
    if state.counts[DRIFT_APPLIED]:
        add_scaled(state.gradient_drift[: state.counts[SLOT_COUNT]], 1.0, state.gradient)
        state.scalars[INTERCEPT_DRIFT] += residual_sum
        state.counts[DRIFT_APPLIED] = 0


@jit_internal
def _record_step_prediction(
    state: WorkingSet,
    initial_gradient: FloatArray,
    initial_sum: float,
    initial_residuals: FloatArray,
    residuals: ModelResiduals,
) -> None:
    """Store in `state` the model's slope and curvature along the last step, for `_backtrack_step`.

    `initial_gradient`, `initial_residuals` and their sum `initial_sum` are from before the step. `residuals`
    is from after it, and is read only in residual mode.
    """
    slot_count = state.counts[SLOT_COUNT]
    if state.counts[DRIFT_APPLIED]:
        add_scaled(state.gradient_drift[:slot_count], -1.0, state.gradient)
    state.scalars[INITIAL_SLOPE] = (
        dot(initial_gradient[:slot_count], state.step) + initial_sum * state.scalars[INTERCEPT_STEP]
    )
    model_curvature = state.scalars[INITIAL_SLOPE] - dot(state.gradient[:slot_count], state.step)
    if not has_gram(state):
        sum_change = initial_sum - residuals.total[0]
        model_curvature = (initial_sum * initial_sum - sum_change**2) / state.scalars[TOTAL_CURVATURE]
        for i in range(len(initial_residuals)):
            curvature = residuals.curvature[i]
            model_curvature += (initial_residuals[i] - residuals.values[i]) ** 2 / curvature if curvature > 0 else 0.0
    state.scalars[MODEL_CURVATURE] = model_curvature


@jit_internal
def _check_convergence(
    state: WorkingSet, penalty: PenaltyParameters, tolerance: float, residual_sum: float, row_count: int
) -> tuple[bool, float]:
    """Return whether the next step is the final one, and the inner solver's tolerance, from a true gradient.

    Args:
        state: Holds that gradient. Its quadratic model is expired if it is stale and the step is not final.
        penalty: Defines the optimality conditions.
        tolerance: The allowed absolute optimality violation.
        residual_sum: The intercept's gradient, which also counts as a violation.
        row_count: The number of rows, which determines the cost of rebuilding the model.
    """
    is_residual_mode = not has_gram(state)
    violation = max(compute_max_violation(state, penalty), abs(residual_sum))
    tolerance_factor = FINAL_SWEEP_TOLERANCE_FACTOR if is_residual_mode else FINAL_STEP_TOLERANCE_FACTOR
    is_final = violation <= tolerance_factor * tolerance
    if not is_final:
        expire_gram_if_stale(state, violation, row_count)
    state.scalars[LAST_VIOLATION] = violation
    inner_tolerance = max(tolerance, FORCING_FRACTION * violation) if is_residual_mode else tolerance
    return is_final, inner_tolerance


@jit_internal
def _step_to_model_minimum(
    state: WorkingSet,
    penalty: PenaltyParameters,
    tolerance: float,
    residuals: ModelResiduals,
    momentum: float,
    scratch: FloatArray,
) -> bool:
    """Move the coefficients and the intercept to the minimum of the penalized model, and record the step in `state`.

    In residual mode, the coefficients are first extrapolated from the previous λ by `momentum`. `penalty`,
    `tolerance`, `residuals`, `scratch` and the result are as in `minimize_with_residuals`.
    """
    slot_count = state.counts[SLOT_COUNT]
    residual_sum = residuals.total[0]
    total_curvature = state.scalars[TOTAL_CURVATURE]
    for slot in range(slot_count):
        state.step[slot] = state.beta[slot]
        if momentum > 0 and not has_gram(state):
            prefetch_sparse_column(residuals.x, state.column, slot)
            extrapolated = state.beta[slot] + momentum * (state.beta[slot] - state.previous_beta[slot])
            state.previous_beta[slot] = state.beta[slot]
            set_coefficient(state, slot, extrapolated if extrapolated * state.beta[slot] > 0 else 0.0, residuals)

    is_linearized = penalty.shape != CONSTANT_SHAPE and state.counts[BACKTRACK_COUNT] > 0
    if is_linearized:
        linearize_penalty(state, penalty, scratch[SAVED_PENALTY_FACTOR])
    shape = CONSTANT_SHAPE if is_linearized else penalty.shape
    inner_penalty = PenaltyParameters(penalty.l1, penalty.l2, shape, penalty.gamma, penalty.null_curvature)
    is_solved = True
    if has_gram(state):
        minimize_with_gram(state, inner_penalty, tolerance, scratch)
    else:
        is_solved = minimize_with_residuals(state, inner_penalty, tolerance, residuals, scratch)

    for slot in range(slot_count):
        if is_linearized:
            state.penalty_factor[slot] = scratch[SAVED_PENALTY_FACTOR, slot]
        state.step[slot] = state.beta[slot] - state.step[slot]
    state.scalars[INTERCEPT_STEP] = (residual_sum - dot(state.weighted_sum[:slot_count], state.step)) / total_curvature
    state.scalars[INTERCEPT] += state.scalars[INTERCEPT_STEP]
    return is_solved


@jit_internal
def _take_sample_step(
    state: WorkingSet,
    penalty: PenaltyParameters,
    tolerance: float,
    residuals: ModelResiduals,
    initial_residuals: FloatArray,
    momentum: float,
    is_final: bool,
    scratch: FloatArray,
) -> bool:
    """Profile the intercept out of `state.gradient`, take one step, and unless `is_final` record its prediction.

    `initial_residuals` holds the sample's residuals before the step, and is copied to `residuals` in residual
    mode. `penalty`, `tolerance`, `momentum`, `scratch` and the result are as in `_step_to_model_minimum`.
    """
    slot_count = state.counts[SLOT_COUNT]
    residual_sum = residuals.total[0]
    initial_gradient = scratch[INITIAL_GRADIENT]
    for slot in range(slot_count):
        initial_gradient[slot] = state.gradient[slot]
    add_scaled(state.gradient[:slot_count], -residual_sum / state.scalars[TOTAL_CURVATURE], state.weighted_sum)
    for i in range(len(residuals.values)):
        residuals.values[i] = initial_residuals[i]
    is_solved = _step_to_model_minimum(state, penalty, tolerance, residuals, momentum, scratch)
    if not is_final:
        _record_step_prediction(state, initial_gradient, residual_sum, initial_residuals, residuals)
    return is_solved


@jit_cached
def take_newton_step(
    batch: WorkingSet,
    pending: BoolArray,
    x: ColumnArrays,
    rows: RowArrays,
    penalties: FloatArray,
    shape: int,
    gamma: float,
    is_quadratic: bool,
    use_true_gradient: bool,
    iteration: int,
    momentum: float,
) -> None:
    """Take one proximal Newton step for each `pending` sample of `batch`, and clear its flag once it has converged.

    Args:
        x: The predictors. If it has no rows, the caller supplies the Gram matrix whenever GRAM_SIZE is less than
            SLOT_COUNT.
        penalties: One row per sample, with the columns L1_STRENGTH, L2_STRENGTH, NULL_CURVATURE and TOLERANCE.
        shape: The penalty's shape, whose concavity parameter is `gamma`.
        is_quadratic: Whether the loss is exactly quadratic, so that one step suffices.
        use_true_gradient: Whether `batch.gradient` was computed from `rows.residuals`, rather than left by the model.
        iteration: The number of steps already taken at this λ.
        momentum: The ratio of this step in λ to the previous one, or 0 for no extrapolation.
    """
    row_count = rows.weights.shape[1]
    column_count = x.dense.shape[0] + len(x.indptr) - 1
    is_residual_mode = batch.gram.shape[1] == 0
    is_model_supplied = x.dense.shape[1] == 0
    scratch = np.empty((SCRATCH_ROW_COUNT, batch.cholesky.shape[2] or batch.beta.shape[1]))
    capacity = batch.beta.shape[1]
    gram_workspace = GramWorkspace(
        np.empty(capacity, np.int64),
        np.empty((GRAM_GROUP_SIZE, capacity)),
        np.empty((GRAM_GROUP_SIZE, choose_tile_rows(x))),
    )
    residual_buffer = np.empty(row_count if is_residual_mode else 0)
    residual_sum = np.empty(1)
    for sample in range(len(pending)):
        if not pending[sample]:
            continue
        state = get_sample_state(batch, sample)
        slot_count = state.counts[SLOT_COUNT]
        tolerance = penalties[sample, TOLERANCE]
        penalty = get_sample_penalty(penalties, sample, shape, gamma)
        is_final = is_quadratic
        residual_sum[0] = sum_vector(rows.residuals[sample]) if use_true_gradient else 0.0
        if iteration == 0:
            state.counts[BACKTRACK_COUNT] = 0
        if use_true_gradient:
            _update_drift(state, residual_sum[0])
            if _backtrack_step(state, residual_sum[0]):
                continue
            is_final, tolerance = _check_convergence(state, penalty, tolerance, residual_sum[0], row_count)
        pending[sample] = not is_final
        state.scalars[MODEL_CURVATURE] = 0.0
        if use_true_gradient and is_final and is_residual_mode and state.counts[GRAM_SIZE] == slot_count:
            continue

        if not is_model_supplied:
            is_new_model = state.counts[GRAM_SIZE] == 0
            if is_new_model:
                update_curvature(state, rows, sample, penalty.null_curvature)
            extend_gram(state, x, rows.curvature[sample], gram_workspace)
            is_shareable = slot_count == column_count and not (is_residual_mode or is_quadratic)
            is_tall = row_count > MIN_ROWS_PER_COLUMN_TO_SHARE_GRAM * slot_count
            if is_new_model and is_shareable and is_tall and iteration < MAX_GRAM_SHARING_ITERATIONS:
                broadcast_gram(batch, sample, scratch[SCALE_RATIO])
        can_correct_drift = momentum > 0 and row_count > MIN_ROWS_PER_COLUMN_TO_CORRECT_DRIFT * slot_count
        if can_correct_drift and not (use_true_gradient or is_quadratic):
            residual_sum[0] = _apply_drift_correction(state, momentum)

        initial_failure_count = state.counts[FAILURE_COUNT]
        residuals = ModelResiduals(x, rows.curvature[sample], residual_buffer, residual_sum)
        initial_residuals = rows.residuals[sample]
        if not _take_sample_step(state, penalty, tolerance, residuals, initial_residuals, momentum, is_final, scratch):
            pending[sample] = True
        if state.counts[FAILURE_COUNT] > initial_failure_count and not is_final:
            # An early model may be too ill-conditioned to solve, so it is rebuilt. A late failure ends the fit.
            if iteration >= MAX_RETRY_ITERATIONS:
                pending[sample] = False
                state.scalars[MODEL_CURVATURE] = 0.0
            else:
                state.counts[FAILURE_COUNT] = initial_failure_count
                state.counts[GRAM_SIZE] = 0


@jit_cached
def compute_linear_predictors(batch: WorkingSet, samples: IntArray, x: ColumnArrays) -> FloatArray:
    """Return the linear predictors of the models of `samples` in `batch` on all rows of `x`, as (samples, rows)."""
    row_count = x.dense.shape[1]
    capacity = batch.beta.shape[1]
    block_rows = TILES_PER_BLOCK * choose_tile_rows(x)
    predictors = np.empty((len(samples), row_count))
    columns = np.empty(capacity, np.int64)
    means = np.empty(capacity)
    slopes = np.empty(capacity)
    for start in range(0, row_count, block_rows):
        for position, sample in enumerate(samples):
            nonzero_count = 0
            for slot in range(batch.counts[sample, SLOT_COUNT]):
                columns[nonzero_count] = batch.column[sample, slot]
                means[nonzero_count] = batch.mean[sample, slot]
                slopes[nonzero_count] = batch.beta[sample, slot] * batch.inverse_scale[sample, slot]
                nonzero_count += slopes[nonzero_count] != 0  # branch-free compaction
            eta = predictors[position, start : start + block_rows]
            fill_vector(eta, batch.scalars[sample, INTERCEPT])
            add_columns(x, columns[:nonzero_count], means, start, slopes, eta)
    return predictors


@jit_cached
def store_residuals(rows: RowArrays, samples: IntArray, derivatives: FloatArray) -> None:
    """Set `rows.residuals` of `samples` to their row weights times `derivatives`, of shape (samples, rows)."""
    for position, sample in enumerate(samples):
        residuals = rows.residuals[sample]
        weights = rows.weights[sample]
        derivative = derivatives[position]
        for i in range(len(weights)):
            residuals[i] = derivative[i] * weights[i]
