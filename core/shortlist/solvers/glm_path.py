"""The optimizer for generalized linear models, whose kernels read the predictor matrix directly.

It serves every GLM, except least squares on data that is narrow enough for sufficient statistics. Samples share the
one matrix, and each working set holds only the columns whose gradient is near the L1 threshold.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from shortlist.solvers import kernels
from shortlist.solvers.gradient_screen import GradientScreen
from shortlist.solvers.kernels.state import GRAM_SIZE, INTERCEPT, LAST_VIOLATION, SLOT_COUNT, TOLERANCE
from shortlist.solvers.path_optimizer import MIN_RESIDUAL_STD, NULL_MODEL_LAMBDA, SLOT_FIELDS
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.sufficient_statistics import choose_outcome_shift
from shortlist.solvers.working_set_path import (
    ENTRY_MARGIN,
    MAX_GRAM_SIZE,
    MAX_NEWTON_STEPS,
    MAX_UNSCREENED_COLUMNS,
    MIN_NULL_CURVATURE,
    WorkingSetOptimizer,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

MAX_SPARSE_GRAM_SIZE = 256
MIN_SPARSE_COLUMNS = 1000  # a matrix counts as sparse with more sparse columns than this, and than dense ones
# Least squares on more than MAX_GRAM_SIZE slots has a looser tolerance: coordinate descent converges only linearly,
# and the remaining errors average out over thousands of columns.
RESIDUAL_MODE_TOLERANCE_FACTOR = 50
# The error allowed in screened scores, as a fraction of the L1 threshold, before the screening basis is updated:
# when predicting which variables will enter, and when checking the optimality conditions.
MAX_FORECAST_ERROR = 0.22
MAX_CHECK_ERROR = 0.4
# The fraction by which a working set may grow in each of those two stages.
MAX_FORECAST_GROWTH = 0.25
MAX_CHECK_GROWTH = 0.5
MAX_UNSORTED_RUNS = 4  # breaks in column order that a working set in residual mode may have
# One pass over all columns serves several samples, and costs this multiple of a pass for one sample. It pays if their
# working sets hold most columns, and the rows are enough to hide the interpreter's overhead.
SAMPLES_PER_SHARED_PASS = 3
SHARED_PASS_COST = 1.4
MIN_SHARED_PRODUCT_ROWS = 4000
MAX_BATCHED_DERIVATIVE_ROWS = 4000  # longer samples are evaluated one at a time, to stay in the CPU cache


def choose_max_gram_size(problem: Problem) -> int:
    """Return the working set size for `problem` above which residual mode is cheaper than a Gram matrix."""
    matrix = problem.matrix
    # The indicators of one categorical variable share no rows, so one sweep solves for all of them. Least squares is
    # exempt, because it gets its Gram matrix from the sufficient statistics.
    has_large_block = problem.blocks.widths.max(initial=0) > MAX_SPARSE_GRAM_SIZE and not problem.family.is_quadratic
    is_sparse = matrix.sparse.shape[1] > max(MIN_SPARSE_COLUMNS, len(matrix.dense))
    return MAX_SPARSE_GRAM_SIZE if is_sparse or has_large_block else MAX_GRAM_SIZE


def estimate_working_set_size(problem: Problem) -> int:
    """Return how many slots a working set with a Gram matrix typically has at the end of a path on `problem`."""
    row_limit = 8 * (problem.matrix.row_count // 6) + 56  # about 4/3 of the rows, as a multiple of 8
    return min(row_limit, problem.matrix.column_count, choose_max_gram_size(problem))


class GLMOptimizer(WorkingSetOptimizer):
    """Proximal Newton with gradient screening, for families whose Hessian in the linear predictor is diagonal."""

    def __init__(
        self,
        problem: Problem,
        weights: FloatArray,
        tolerances: FloatArray,
        scaling: tuple[FloatArray, FloatArray] | None = None,
    ) -> None:
        """Initialize each sample of `problem`, a row of `weights`, at its null model.

        `tolerances` holds each sample's allowed optimality violation as a fraction of λ. `scaling` gives the
        column means and inverse standard deviations to use instead of each sample's own.
        """
        super().__init__(tolerances)
        self.problem = problem
        self.blocks = problem.blocks
        self.family = problem.family
        self.x = problem.matrix.kernel_columns
        weights = weights / weights.sum(axis=1, keepdims=True)
        self.mean, self.inverse_scale = scaling or problem.matrix.compute_standardization(weights)
        self._y_shift = choose_outcome_shift(problem.y) if self.family.is_quadratic else 0.0
        self._y = problem.y - self._y_shift
        self._has_offset = problem.offset.any()
        self._is_path_started = False

        intercepts = self.family.fit_null_model(self._y, weights, problem.offset)
        null_eta = intercepts + (problem.offset if self._has_offset else [0])
        first_derivatives, second_derivatives = self.family.compute_derivatives(self._y, null_eta)
        self.residual_std = np.maximum(np.sqrt(np.sum(weights * first_derivatives**2, axis=1)), MIN_RESIDUAL_STD)
        self.null_curvature = np.maximum(np.sum(weights * second_derivatives, axis=1), MIN_NULL_CURVATURE)

        self.rows = kernels.RowArrays(weights, *np.ones((3, *weights.shape)))
        self._initialize_working_sets(choose_max_gram_size(problem), estimate_working_set_size(problem))
        self.working_sets.scalars[:, INTERCEPT] = intercepts[:, 0]
        self._update_residuals(self._create_full_mask())
        self._add_variables(self.candidates.penalty_factor == 0)

    @staticmethod
    def estimate_sample_bytes(problem: Problem) -> int:
        """Return the bytes that one sample of `problem` needs for its Gram matrix, factor, and row and column data."""
        matrix = problem.matrix
        return 16 * estimate_working_set_size(problem) ** 2 + 64 * matrix.row_count + 40 * matrix.column_count

    def set_warm_start(self, paths: Sequence[RegularizationPath]) -> None:
        beta = np.zeros_like(self.mean)
        for sample, path in enumerate(paths):
            beta[sample, path.columns] = path.beta[-1]
        self._set_coefficients(beta)
        self.working_sets.scalars[:, INTERCEPT] += [path.intercept[-1] for path in paths] - self.compute_intercepts()
        self._update_residuals(self._create_full_mask())

    def compute_intercepts(self) -> FloatArray:
        intercepts = super().compute_intercepts() + self._y_shift
        if self.problem.matrix.sparse.shape[1]:
            # The kernels do not center sparse columns, so their intercept is at 0 for those.
            working_sets = self.working_sets
            is_sparse = working_sets.column >= len(self.x.dense)
            mean_terms = working_sets.beta * working_sets.inverse_scale * working_sets.mean
            intercepts += np.sum(mean_terms, axis=1, where=is_sparse)
        return intercepts

    def compute_null_gradient(self) -> FloatArray:
        centered_residuals = self.rows.residuals[0] - self.rows.weights[0] * self.rows.residuals[0].sum()
        return self.problem.matrix.dot_centered_columns(self.mean[0], centered_residuals) * self.inverse_scale[0]

    def exclude_columns(self, columns: IntArray) -> None:
        self.inverse_scale[:, columns] = 0

    def _fit_lambda(self, lam: float, momentum: float) -> None:
        threshold = lam * self.penalty.l1_ratio
        pending = self._create_full_mask()
        if self.family.is_quadratic and self.working_sets.beta.shape[1] > MAX_GRAM_SIZE:
            self._penalties[:, TOLERANCE] *= RESIDUAL_MODE_TOLERANCE_FACTOR
        if lam == NULL_MODEL_LAMBDA or not self._has_default_factors:
            # New variables get their gradients from these residuals. Only least squares never verifies them.
            is_verified = lam != NULL_MODEL_LAMBDA and self._has_gram and not self.family.is_quadratic
            self._solve_working_sets(pending, momentum, needs_final_residuals=not is_verified)
        elif threshold == 0 or self.mean.shape[1] <= MAX_UNSCREENED_COLUMNS:
            if not self._is_path_started:
                self._add_variables(self.candidates.penalty_factor < np.inf)
            self._solve_working_sets(pending, momentum, needs_final_residuals=not self._has_gram)
        else:
            self._solve_with_screening(pending, threshold, momentum)
        self._is_path_started = lam != NULL_MODEL_LAMBDA

    @cached_property
    def _screen(self) -> GradientScreen:
        return GradientScreen(self.problem.matrix, self.candidates, self.rows)

    def _solve_with_screening(self, pending: BoolArray, threshold: float, momentum: float) -> None:
        """Add the variables predicted to enter, then solve and add violators until no gradient exceeds `threshold`.

        The mask `pending` selects the samples, and is cleared in place. `momentum` extrapolates from the last
        two λ, for the prediction and for the first step.
        """
        screen = self._screen
        basis = screen.basis
        kernels.prune_working_sets(self.working_sets, self.candidates.in_working_set, self.blocks.column_to_variable)
        if not self._has_gram:
            self._sort_slots()
        screen.score_candidates(pending, momentum, threshold, MAX_FORECAST_ERROR)
        screen.save_residuals()
        forecast_cutoffs = np.full(len(pending), 1 - ENTRY_MARGIN)
        self._add_candidates(pending, basis.scored_residuals, forecast_cutoffs, 0.0, MAX_FORECAST_GROWTH)
        while pending.any():
            self._solve_working_sets(pending.copy(), momentum, needs_final_residuals=True)
            momentum = 0.0
            screen.score_candidates(pending, 0.0, threshold, MAX_CHECK_ERROR)
            slot_counts = self.working_sets.counts[:, SLOT_COUNT].copy()
            exact_threshold = threshold + float(self._penalties[:, TOLERANCE].min())
            cutoffs = 1 - basis.error_bound
            self._add_candidates(pending, basis.scored_residuals, cutoffs, exact_threshold, MAX_CHECK_GROWTH)
            pending &= self.working_sets.counts[:, SLOT_COUNT] > slot_counts

    def _sort_slots(self) -> None:
        """Sort each working set by column index, because sweeps in residual mode are otherwise memory-bound."""
        working_sets = self.working_sets
        for sample, slot_count in enumerate(working_sets.counts[:, SLOT_COUNT].tolist()):
            columns = working_sets.column[sample, :slot_count]
            is_unsorted = np.count_nonzero(columns[1:] < columns[:-1]) > MAX_UNSORTED_RUNS
            if is_unsorted and working_sets.counts[sample, GRAM_SIZE] == slot_count:
                order = np.argsort(columns, kind="stable")
                for field in SLOT_FIELDS:
                    values = getattr(working_sets, field)
                    values[sample, :slot_count] = values[sample, order]

    def _solve_working_sets(self, pending: BoolArray, momentum: float, needs_final_residuals: bool) -> None:
        """Take Newton steps until every `pending` sample converges on its working set, or `MAX_NEWTON_STEPS` pass.

        `momentum`, the ratio of this step in λ to the previous one, extrapolates the first step only. Unless
        `needs_final_residuals`, the pass over the rows that follows a sample's last step is skipped.
        """
        self.working_sets.scalars[:, LAST_VIOLATION] = np.inf
        use_true_gradient = not (self.family.is_quadratic or (self._is_path_started and self._has_gram))
        for iteration in range(MAX_NEWTON_STEPS):
            stepped = pending.copy()
            self._compute_gradients(pending, all_slots=use_true_gradient)
            self._take_newton_step(pending, use_true_gradient, iteration, momentum)
            self._update_residuals(stepped if needs_final_residuals else pending)
            if not pending.any():
                return
            use_true_gradient = True
            momentum = 0.0
        self._record_newton_failure(pending)

    def _compute_gradients(self, pending: BoolArray, all_slots: bool) -> None:
        """Compute the gradient of each `pending` sample from its residuals; unless `all_slots`, for new slots only."""
        working_sets = self.working_sets
        matrix = self.problem.matrix
        if all_slots and matrix.row_count >= MIN_SHARED_PRODUCT_ROWS:
            slot_total = working_sets.counts[pending, SLOT_COUNT].sum()
            pass_count = math.ceil(np.count_nonzero(pending) / SAMPLES_PER_SHARED_PASS)
            if slot_total > SHARED_PASS_COST * pass_count * matrix.column_count:
                residuals = self.rows.residuals if pending.all() else self.rows.residuals[pending]  # avoids a copy
                products = matrix.dot_centered_columns(self.mean[pending], residuals)
                products *= self.inverse_scale[pending]
                working_sets.gradient[pending] = np.take_along_axis(products, working_sets.column[pending], axis=1)
                return
        kernels.compute_gradients(working_sets, pending, self.x, self.rows.residuals, all_slots)

    def _update_residuals(self, sample_mask: BoolArray) -> None:
        """Recompute the residuals and second derivatives of the samples in `sample_mask` from their coefficients."""
        (samples,) = sample_mask.nonzero()
        if not len(samples):
            return
        eta = kernels.compute_linear_predictors(self.working_sets, samples, self.x)
        if self._has_offset:
            eta += self.problem.offset
        chunk_size = 1 if eta.shape[1] > MAX_BATCHED_DERIVATIVE_ROWS else len(samples)
        for start in range(0, len(samples), chunk_size):
            chunk = slice(start, start + chunk_size)
            first_derivatives, second_derivatives = self.family.compute_derivatives(self._y, eta[chunk])
            kernels.store_residuals(self.rows, samples[chunk], first_derivatives)
            if not self.family.is_quadratic:
                self.rows.second_derivatives[samples[chunk]] = second_derivatives
