"""The base class of optimizers whose working sets hold a growing subset of the columns."""

import numpy as np

from shortlist.solvers import kernels
from shortlist.solvers.kernels.state import CHOLESKY_SIZE, FAILURE_COUNT, GRAM_SIZE, MODEL_CURVATURE, SLOT_COUNT
from shortlist.solvers.path_optimizer import PathOptimizer, allocate_working_sets
from shortlist.utils.arrays import BoolArray, FloatArray

# Up to this many columns, keeping all of them in the working set is cheaper than screening.
MAX_UNSCREENED_COLUMNS = 128
MAX_GRAM_SIZE = 2500
MAX_NEWTON_STEPS = 200  # at one λ
# If building and factoring a Gram matrix could take more multiplications, each sample's step is a separate call.
MAX_UNINTERRUPTED_STEP_COST = 500_000_000
MIN_NULL_CURVATURE = 1e-12
# A variable whose predicted gradient is within this fraction of the L1 threshold is added in advance.
ENTRY_MARGIN = 0.02


class WorkingSetOptimizer(PathOptimizer):
    """Manages which variables are in each sample's working set, and enlarges the arrays as variables are added."""

    x: kernels.ColumnArrays
    rows: kernels.RowArrays

    def _initialize_working_sets(self, max_gram_size: int, expected_size: int) -> None:
        """Allocate empty working sets, which switch to residual mode beyond `max_gram_size` slots.

        `expected_size` is the number of slots that they are likely to need by the end of the path.
        """
        self._max_gram_size = max_gram_size
        self._expected_size = expected_size
        self._has_default_factors = True
        blocks = self.blocks
        sample_count, column_count = self.mean.shape
        capacity = min(column_count, MAX_UNSCREENED_COLUMNS)
        self.working_sets = allocate_working_sets(sample_count, capacity, has_gram=True)

        single_count = int(np.argmin(np.append(blocks.widths == 1, False)))
        is_general = (np.arange(len(blocks)) >= single_count) | ~np.isin(blocks.penalty_factors, (0, 1))
        self.candidates = kernels.CandidateVariables(
            starts=blocks.starts,
            sum_to_one=blocks.sum_to_one,
            sign=blocks.column_signs,
            single_count=single_count,
            general_variables=np.flatnonzero(is_general),
            penalty_factor=np.tile(blocks.penalty_factors, (sample_count, 1)),
            in_working_set=np.zeros((sample_count, len(blocks)), bool),
            score=np.zeros((sample_count, len(blocks)), np.float32),
            mean=self.mean,
            inverse_scale=self.inverse_scale,
        )

    def set_penalty_factors(self, factors: FloatArray) -> None:
        self._has_default_factors = False
        self.candidates.penalty_factor[:] = factors
        self._set_slot_penalty_factors(factors)
        self._add_variables(factors < np.inf)

    @property
    def _has_gram(self) -> bool:
        """Whether the working sets have Gram matrices."""
        return self.working_sets.gram.size > 0

    def _get_used_slot_mask(self) -> BoolArray:
        """Return a mask of shape (samples, capacity) that selects the slots in use."""
        return np.arange(self.working_sets.beta.shape[1]) < self.working_sets.counts[:, [SLOT_COUNT]]

    def _set_coefficients(self, beta: FloatArray) -> None:
        """Load `beta`, of shape (samples, columns), after adding its non-zero variables to the working sets."""
        self._add_variables(np.logical_or.reduceat(beta != 0, self.blocks.starts[:-1], axis=1))
        slot_beta = np.take_along_axis(beta, self.working_sets.column, axis=1) * self._get_used_slot_mask()
        self.working_sets.beta[:] = slot_beta
        self.working_sets.previous_beta[:] = slot_beta

    def _add_variables(self, mask: BoolArray) -> None:
        """Add every variable that `mask`, of shape (samples, variables), selects to its sample's working set."""
        if (mask & ~self.candidates.in_working_set).any():
            self.candidates.score[:] = mask
            self._add_candidates(
                self._create_full_mask(), self.rows.residuals, np.zeros(len(mask)), threshold=0.0, max_growth=np.inf
            )

    def _add_candidates(
        self, pending: BoolArray, residuals: FloatArray, cutoffs: FloatArray, threshold: float, max_growth: float
    ) -> None:
        """Call `kernels.add_to_working_sets` for the `pending` samples, enlarging the working sets until all fit.

        `residuals`, `cutoffs`, `threshold` and `max_growth` are passed to that kernel, which documents them.
        """
        while True:
            required_slots = kernels.add_to_working_sets(
                self.working_sets, pending, self.candidates, self.x, residuals, cutoffs, threshold, max_growth
            )
            if required_slots <= self.working_sets.beta.shape[1]:
                return
            self._enlarge_working_sets(required_slots)

    def _enlarge_working_sets(self, required_slots: int) -> None:
        """Reallocate the working sets with at least `required_slots` slots, in residual mode if that is too many."""
        sample_count, column_count = self.mean.shape
        # Large increments mean few copies, and pages that are never written use no memory. Grow by 60% up to the
        # expected size, and by 12.5% beyond it, in multiples of 8 slots.
        fast_capacity = min(self._expected_size, max(768, 8 * (required_slots // 5)))
        slow_capacity = 8 * (required_slots * 9 // 64) + 72
        capacity = min(column_count, max(fast_capacity, slow_capacity))
        has_gram = required_slots <= self._max_gram_size
        if has_gram:
            capacity = min(capacity, self._max_gram_size)

        old_sets = self.working_sets
        new_sets = allocate_working_sets(sample_count, capacity, has_gram)
        for old_array, new_array in zip(old_sets, new_sets, strict=True):
            if new_array.size:
                new_array[tuple(map(slice, old_array.shape))] = old_array
        if old_sets.gram.size and not new_sets.gram.size:
            new_sets.counts[:, GRAM_SIZE] = 0
            new_sets.counts[:, CHOLESKY_SIZE] = 0
            new_sets.previous_beta[:] = new_sets.beta
        self.working_sets = new_sets

    def _take_newton_step(self, pending: BoolArray, use_true_gradient: bool, iteration: int, momentum: float) -> None:
        """Call `kernels.take_newton_step` at the current λ, which clears `pending` for each sample that converges.

        `use_true_gradient`, `iteration` and `momentum` are passed to that kernel, which documents them.
        """
        kind = self.penalty.kind
        model = (self.x, self.rows, self._penalties, int(kind.shape), kind.gamma, self.family.is_quadratic)
        capacity = self.working_sets.beta.shape[1]
        is_slow = capacity**2 * max(capacity, self.x.dense.shape[1]) > MAX_UNINTERRUPTED_STEP_COST
        for group in np.eye(len(pending), dtype=bool)[pending] if is_slow else [pending.copy()]:
            self.check_cancelled()
            pending &= ~group
            kernels.take_newton_step(self.working_sets, group, *model, use_true_gradient, iteration, momentum)
            pending |= group

    def _record_newton_failure(self, pending: BoolArray) -> None:
        """Mark the `pending` samples as not converged, and stop the next λ from backtracking over their last step."""
        self.working_sets.counts[pending, FAILURE_COUNT] += 1
        self.working_sets.scalars[:, MODEL_CURVATURE] = 0
