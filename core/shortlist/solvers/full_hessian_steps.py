"""The steps by which `FullHessianOptimizer` solves its working sets: FISTA while that is cheaper, and then Newton's."""

from functools import cached_property

import numpy as np

from shortlist.solvers import kernels
from shortlist.solvers.kernels.prox_newton import (
    MAX_GRAM_SHARING_ITERATIONS,
)
from shortlist.solvers.kernels.quadratic_model import MIN_RELATIVE_CURVATURE
from shortlist.solvers.kernels.slot_products import combine_slots, store_slot_gradients
from shortlist.solvers.kernels.state import (
    CHOLESKY_SIZE,
    FAILURE_COUNT,
    GRAM_AGE,
    GRAM_SIZE,
    LAST_VIOLATION,
    SLOT_COUNT,
    TOLERANCE,
)
from shortlist.solvers.parameter_layout import ParameterLayout
from shortlist.solvers.penalties import PenaltyShape
from shortlist.solvers.problem import Problem
from shortlist.solvers.standardized_matrix import StandardizedMatrix
from shortlist.solvers.working_set_path import (
    MAX_NEWTON_STEPS,
    WorkingSetOptimizer,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

MAX_FISTA_STEPS = 5000
# Multiples of the tolerance. The first is about the violation that Newton's unverified last step leaves. The second is
# for working sets beyond the Gram limit, where each further digit takes many steps.
FISTA_TOLERANCE_FACTOR = 2
LARGE_FISTA_TOLERANCE_FACTOR = 10
INITIAL_FISTA_STEPS = 8.0
FISTA_STEP_LIMIT_FACTOR = 2  # times the steps that cost as much as solving by Newton steps
# After FISTA has proved slower than Newton steps, its expected steps decay by this factor per λ until a retry.
FISTA_RETRY_DECAY = 0.95
INITIAL_LIPSCHITZ_FACTOR = 10  # times the null curvature
# However small the data, building a Gram matrix has the interpreter overhead of this many batched Newton steps.
GRAM_OVERHEAD_STEPS = 20
# A concave penalty can slow the steps down even with a current Gram matrix, so that is tested only at this interval.
CONCAVE_REBUILD_INTERVAL = 8
# A fit is saturated if its linear predictor has this standard deviation, and it has fewer events per column than this.
# The test is not on the deviance, which falls only logarithmically as a Cox model separates the rows.
SATURATED_PREDICTOR_STD = 5
SATURATED_EVENTS_PER_COLUMN = 5


class FullHessianStepper(WorkingSetOptimizer):
    """Minimizes the objective on given working sets. The subclass sets the attributes, and chooses the variables."""

    problem: Problem
    _layout: ParameterLayout
    _weights: FloatArray  # (samples, rows); each sample's sum to 1
    _column_mean: FloatArray  # (samples, columns)
    _column_inverse_scale: FloatArray  # (samples, columns)
    _is_unscreened: bool  # whether every variable is in every working set
    _shares_grams: bool  # whether all samples have the same working set, and share Gram matrices

    def _initialize_steps(self) -> None:
        """Allocate the state that the steps keep from one λ to the next."""
        sample_count, row_count = self._weights.shape
        self._compute_term_gradient = self.family.create_term_gradient_function(self.problem.y)
        self._term_coding = self.family.term_coding
        self._residuals = np.zeros((sample_count, self._layout.slopes_per_column, row_count))  # by term
        self._has_current_gradient = False
        self._lipschitz = INITIAL_LIPSCHITZ_FACTOR * self.null_curvature
        self._expected_fista_steps = INITIAL_FISTA_STEPS
        self._is_saturated = np.zeros(sample_count, bool)  # such a sample keeps its last coefficients

    def _build_matrix(self, columns: IntArray, samples: int | slice = slice(None)) -> StandardizedMatrix:
        """Return the sorted `columns`, standardized for `samples`."""
        mean = self._column_mean[samples]
        return StandardizedMatrix.from_matrix(self.problem.matrix, columns, mean, self._column_inverse_scale[samples])

    @cached_property
    def _full_matrix(self) -> StandardizedMatrix:
        return self._build_matrix(np.arange(self.problem.matrix.column_count))

    @property
    def _is_concave(self) -> bool:
        """Whether the penalty is MCP or SCAD, which does not bound the coefficients."""
        return self.penalty.kind.shape != PenaltyShape.CONSTANT

    def _flag_saturated_fits(self, samples: IntArray, eta: FloatArray) -> BoolArray:
        """Return whether the fit of each of `samples`, whose centered linear predictor is `eta`, is saturated."""
        column_counts = np.count_nonzero(self.working_sets.beta[samples], axis=1)
        is_overfitted = SATURATED_EVENTS_PER_COLUMN * column_counts > self.family.count_effective_rows(self.problem.y)
        return is_overfitted & (np.vecdot(eta**2, self._weights[samples]) > SATURATED_PREDICTOR_STD**2)

    def _solve_working_sets(self, pending: BoolArray, momentum: float | None) -> None:
        """Take steps until every `pending` sample converges on its working set, or the limit on steps is reached.

        `momentum`, the ratio of this step in λ to the previous one, extrapolates the first step. It is None if this λ
        has already been solved on smaller working sets.
        """
        working_sets = self.working_sets
        beta_change = None
        if momentum is not None:
            beta_change = momentum * (working_sets.beta - working_sets.previous_beta)
            working_sets.previous_beta[:] = working_sets.beta
        if not self._has_gram:
            self._solve_by_fista(pending, beta_change, MAX_FISTA_STEPS)
            working_sets.counts[pending, FAILURE_COUNT] += 1
            return
        if self._prefers_fista:
            max_steps = FISTA_STEP_LIMIT_FACTOR * self._count_affordable_fista_steps()
            # A sample that has not converged is assumed to need as many steps again.
            step_count = self._solve_by_fista(pending, beta_change, max_steps) + max_steps * pending.sum()
            if momentum is not None:
                self._expected_fista_steps = (self._expected_fista_steps + step_count / len(pending)) / 2
            momentum = None
        elif momentum is not None:
            self._expected_fista_steps = max(FISTA_RETRY_DECAY * self._expected_fista_steps, INITIAL_FISTA_STEPS)
        self._solve_by_newton(pending, momentum or 0.0)

    @property
    def _prefers_fista(self) -> bool:
        """Whether FISTA is expected to be faster than Newton steps on the current working sets."""
        return not self._has_gram or self._expected_fista_steps <= self._count_affordable_fista_steps()

    def _count_affordable_fista_steps(self) -> int:
        """Return how many FISTA steps cost as much as solving the current working sets by Newton steps."""
        if self._shares_grams:
            return 0
        size = self.working_sets.counts[:, SLOT_COUNT].mean()
        row_count = self.problem.matrix.row_count
        # In nanoseconds for one sample, including the interpreter's overhead.
        step_cost = 25_000 + row_count * (size / 2 + 5 * self._layout.intercept_count)
        gram_cost = 500_000 + row_count * size**2 / 15
        factor_cost = size**3 / 20
        if self._is_unscreened:  # no variable is ever added, so a Gram matrix lasts for several λ
            gram_cost /= 5
        return int(3 + (gram_cost + factor_cost) / step_cost)

    def _solve_by_newton(self, pending: BoolArray, momentum: float) -> None:
        """Take Newton steps until every `pending` sample converges. The first is extrapolated by `momentum`."""
        # If the working sets have not changed, the previous model's gradient is accurate enough for the first step.
        use_true_gradient = not (self._has_current_gradient and (self._is_unscreened or self._shares_grams))
        has_rebuilt = False
        for iteration in range(MAX_NEWTON_STEPS):
            if not pending.any():
                return
            if iteration == 0 or (self._is_concave and iteration % CONCAVE_REBUILD_INTERVAL != 2):
                self.working_sets.scalars[:, LAST_VIOLATION] = np.inf  # slow progress will not expire the Gram matrix
            if use_true_gradient:
                self._update_gradients(pending)
            # Samples build their own Gram matrices only if one that was shared at this λ has not been enough.
            broadcast = self._shares_grams and (iteration < MAX_GRAM_SHARING_ITERATIONS or not has_rebuilt)
            has_rebuilt |= self._rebuild_stale_grams(pending, broadcast)
            self._take_newton_step(pending, use_true_gradient, iteration, momentum)
            use_true_gradient = True
            momentum = 0.0
        if pending.any():
            self._record_newton_failure(pending)

    def _solve_by_fista(self, pending: BoolArray, beta_change: FloatArray | None, max_steps: int) -> int:
        """Add any predicted `beta_change`, then take up to `max_steps` FISTA steps for each `pending` sample.

        `pending` is cleared for those that converge. Return the total number of steps over the samples.
        """
        working_sets = self.working_sets
        beta = working_sets.beta
        if beta_change is not None:
            extrapolated = beta + beta_change
            is_smooth = (working_sets.width > 1) & (working_sets.sign == 0) & (beta != 0)
            np.copyto(beta, extrapolated, where=(is_smooth | (extrapolated * beta > 0)) & pending[:, None])
        beta[working_sets.penalty_factor == np.inf] = 0
        working_sets.counts[pending, GRAM_SIZE] = 0
        working_sets.counts[pending, CHOLESKY_SIZE] = 0

        fista = kernels.FistaState(self._lipschitz, np.zeros(len(pending)), *np.zeros((3, *beta.shape)))
        penalties = self._penalties.copy()
        penalties[:, TOLERANCE] *= FISTA_TOLERANCE_FACTOR if self._has_gram else LARGE_FISTA_TOLERANCE_FACTOR
        kind = self.penalty.kind
        step_count = 0
        for step in range(max_steps):
            if not pending.any():
                break
            step_count += int(np.count_nonzero(pending))
            self.check_cancelled()
            self._update_gradients(pending)
            kernels.take_fista_step(working_sets, pending, fista, penalties, int(kind.shape), kind.gamma, step == 0)
        self._has_current_gradient = False
        return step_count

    def _update_gradients(self, sample_mask: BoolArray) -> None:
        """Recompute the residuals and the working set's gradient for `sample_mask`.

        A sample that has become saturated is cleared from the mask.
        """
        working_sets = self.working_sets
        x = self.problem.matrix.kernel_columns
        intercept_count = self._layout.intercept_count
        (samples,) = sample_mask.nonzero()
        terms = np.empty((len(samples), *self._residuals.shape[1:]))
        combine_slots(working_sets, samples, x, intercept_count, self._term_coding, terms)
        if self.family.is_relative and self._is_concave:  # the risks would overflow
            self._is_saturated[samples] = self._flag_saturated_fits(samples, terms[:, 0])
            sample_mask &= ~self._is_saturated
        working_sets.gradient[samples, :intercept_count], residuals = self._compute_term_gradient(
            working_sets.beta[samples, :intercept_count], terms, self._weights[samples]
        )
        store_slot_gradients(working_sets, samples, x, intercept_count, self._term_coding, residuals)
        self._residuals[samples] = residuals
        self._has_current_gradient = True

    def _rebuild_stale_grams(self, pending: BoolArray, broadcast: bool) -> bool:
        """Recompute the information matrix of each `pending` sample whose Gram matrix does not cover its working set.

        If `broadcast` is true, each new matrix is also copied to the compatible samples. Return whether there was any.
        """
        working_sets = self.working_sets
        counts = working_sets.counts
        stale_samples = np.flatnonzero(pending & (counts[:, GRAM_SIZE] < counts[:, SLOT_COUNT])).tolist()
        for sample in stale_samples:
            slot_count = counts[sample, SLOT_COUNT]
            if counts[sample, GRAM_SIZE] == slot_count:
                continue  # an earlier sample in this loop broadcast its matrix
            self.check_cancelled()
            parameters = working_sets.column[sample, :slot_count]
            if slot_count == self.blocks.starts[-1]:
                x = self._full_matrix.take_samples(sample)
            else:
                x = self._build_matrix(self._layout.get_column_indices(parameters), sample)

            # The family works in parameter order, and the Gram matrix is in slot order.
            order = np.argsort(parameters)
            inverse_order = np.argsort(order)
            eta = self.family.compute_linear_predictor(x, working_sets.beta[sample, order])
            information = self.family.compute_information(x, self.problem.y, eta, self._weights[sample])
            gram = working_sets.gram[sample]
            gram[:slot_count, :slot_count] = information.take(inverse_order, axis=0).take(inverse_order, axis=1)
            # If all fitted probabilities are 0 or 1, there is no other curvature to bound the step.
            slots = np.arange(slot_count)
            gram[slots, slots] += MIN_RELATIVE_CURVATURE * self.null_curvature[sample]
            kernels.register_grams(working_sets, np.array([sample]), broadcast)
            counts[slice(None) if broadcast else sample, GRAM_AGE] = -GRAM_OVERHEAD_STEPS
        return bool(stale_samples)
