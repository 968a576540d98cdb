"""The loop over a λ grid that all optimizers share, and the optimizer for precomputed Gram matrices."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shortlist.families import FAMILIES, Family
from shortlist.solvers import kernels
from shortlist.solvers.kernels.state import (
    COUNTS_LENGTH,
    FAILURE_COUNT,
    INTERCEPT,
    SCALARS_LENGTH,
    SCRATCH_ROW_COUNT,
    SLOT_COUNT,
    WorkingSet,
)
from shortlist.solvers.penalties import Penalty, PenaltyShape
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import RegularizationPath, VariableBlocks
from shortlist.solvers.sign_constraints import clip_to_signs
from shortlist.solvers.sufficient_statistics import StandardizedGram
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# Larger than any gradient, so that only forced variables are non-zero.
NULL_MODEL_LAMBDA = 1e200
# An L2 term relative to the null curvature. Without it, MCP and SCAD coefficients diverge under separation.
SEPARATION_RIDGE = 1e-6
MIN_RESIDUAL_STD = 1e-300
MIN_SQUARED_CORRELATION = 1e-20  # a variable's gradient below this is round-off, and it gets an entry λ of 0

# The absolute tolerance is the sample's relative tolerance times a scale, plus a floor. The scale is the L1 strength,
# but capped, because the CV curve is steepest at large λ, where the last Newton step's error would be visible.
# The caps, the floors and the null model's scale are multiples of the residual standard deviation.
MAX_QUADRATIC_TOLERANCE_SCALE = 0.1
MAX_NEWTON_TOLERANCE_SCALE = 0.03
NULL_MODEL_TOLERANCE_SCALE = 1e-3
MIN_QUADRATIC_TOLERANCE = 1e-11
MIN_NEWTON_TOLERANCE = 1e-9
MIN_TOLERANCE_L1_RATIO = 0.01

# The fields of `WorkingSet` that have one element per slot.
SLOT_FIELDS = tuple(name for name in WorkingSet._fields if name not in ("counts", "scalars", "gram", "cholesky"))
_INTEGER_FIELDS = ("column", "width", "sums_to_one", "cholesky_order")
_ALIGNMENT_BYTES = 32
_FLOAT_BYTES = 8


def _allocate_aligned_matrices(count: int, row_count: int, size: int) -> FloatArray:
    """Allocate `count` uninitialized `row_count` by `size` matrices, with rows padded to 32-byte boundaries.

    Aligned rows are read about 20% faster.
    """
    alignment = _ALIGNMENT_BYTES // _FLOAT_BYTES
    shape = (count, row_count, math.ceil(size / alignment) * alignment)
    buffer = np.empty(math.prod(shape) + alignment - 1)
    start = -buffer.ctypes.data % _ALIGNMENT_BYTES // _FLOAT_BYTES
    return buffer[start : start + math.prod(shape)].reshape(shape)


def allocate_working_sets(sample_count: int, capacity: int, has_gram: bool) -> WorkingSet:
    """Allocate `sample_count` empty working sets of `capacity` slots, in residual mode unless `has_gram`."""
    slot_arrays: dict[str, Any] = {
        name: np.zeros((sample_count, capacity), np.int64 if name in _INTEGER_FIELDS else np.float64)
        for name in SLOT_FIELDS
    }
    gram_size = capacity if has_gram else 0
    return WorkingSet(
        counts=np.zeros((sample_count, COUNTS_LENGTH), np.int64),
        scalars=np.zeros((sample_count, SCALARS_LENGTH)),
        gram=np.empty((sample_count, gram_size, gram_size)),
        cholesky=_allocate_aligned_matrices(sample_count, gram_size, gram_size),
        **slot_arrays,
    )


def create_empty_columns() -> kernels.ColumnArrays:
    """Return a matrix with no rows, which tells the kernels that the caller supplies gradients and Gram matrices."""
    return PredictorMatrix.from_columns(np.empty((0, 0))).kernel_columns


def _compute_momenta(lambdas: FloatArray) -> FloatArray:
    """Return each step in `lambdas` divided by the previous step, capped at 1. The first two values are 0."""
    steps = -np.diff(lambdas, prepend=lambdas[0])
    previous_steps = np.roll(steps, 1)
    momenta = np.minimum(np.divide(steps, previous_steps, where=previous_steps > 0, out=0 * steps), 1)
    momenta[:2] = 0
    return momenta


class PathOptimizer(ABC):
    """Fits a batch of samples along a λ grid, each fit warm-started from the previous one.

    Subclasses differ in how they obtain gradients and Gram matrices.
    """

    blocks: VariableBlocks
    family: Family
    working_sets: WorkingSet
    mean: FloatArray  # (samples, columns)
    inverse_scale: FloatArray  # (samples, columns)
    residual_std: FloatArray  # by sample, at the null model
    null_curvature: FloatArray  # by sample
    _penalties: FloatArray  # the current λ's slice of `_build_penalty_table`

    def __init__(self, tolerances: FloatArray) -> None:
        """Store `tolerances`, each sample's allowed optimality violation as a fraction of λ."""
        self.tolerances = tolerances
        self.penalty = Penalty()
        # Called between the steps at one λ. It cancels the fit by raising an exception.
        self.check_cancelled: Callable[[], None] = lambda: None

    @abstractmethod
    def set_penalty_factors(self, factors: FloatArray) -> None:
        """Replace the default penalty factors by `factors`, of shape (samples, variables). Infinity excludes one."""

    @abstractmethod
    def exclude_columns(self, columns: IntArray) -> None:
        """Treat the penalized `columns` as constant, so that they never enter. Call this before the first fit."""

    @abstractmethod
    def set_warm_start(self, paths: Sequence[RegularizationPath]) -> None:
        """Start each sample at the last fit of its element of `paths`."""

    @abstractmethod
    def _fit_lambda(self, lam: float, momentum: float) -> None:
        """Fit all samples at `lam`, for which `_penalties` is set. `momentum` is as in `_compute_momenta`."""

    @abstractmethod
    def compute_null_gradient(self) -> FloatArray:
        """Return the first sample's gradient for every standardized column, after `fit_forced_variables`."""

    def fit_forced_variables(self) -> None:
        """Fit the model that has only the intercept and the forced variables."""
        (self._penalties,) = self._build_penalty_table(np.array([NULL_MODEL_LAMBDA]))
        self._fit_lambda(NULL_MODEL_LAMBDA, 0.0)

    def compute_intercepts(self) -> FloatArray:
        """Return each sample's current linear predictor at the column means."""
        return self.working_sets.scalars[:, INTERCEPT].copy()

    def compute_entry_lambdas(self) -> FloatArray:
        """Return each variable's gradient norm at the first sample's null model, divided by its penalty factor.

        The value is 0 for a forced variable, and for a gradient that is only round-off or opposes a constraint.
        """
        self.fit_forced_variables()
        residual_std = self.residual_std[0]
        gradient = clip_to_signs(self.compute_null_gradient(), self.blocks.column_signs)
        squared_norms = np.add.reduceat((gradient / residual_std) ** 2, self.blocks.starts[:-1])
        can_enter = ~self.blocks.forced & (squared_norms > MIN_SQUARED_CORRELATION)
        norms = np.sqrt(squared_norms) * residual_std
        return np.divide(norms, self.blocks.penalty_factors, out=0 * squared_norms, where=can_enter)

    def solve_path(self, lambdas: FloatArray, before_fit: Callable[[int], None]) -> list[RegularizationPath]:
        """Return each sample's path over the decreasing `lambdas`. `before_fit` is called with the index of each λ."""
        columns = []
        betas = []
        intercepts = []
        failure_counts = [self.working_sets.counts[:, FAILURE_COUNT].copy()]
        penalty_table = self._build_penalty_table(lambdas)
        momenta = _compute_momenta(lambdas)
        for lambda_index, (lam, momentum) in enumerate(zip(lambdas.tolist(), momenta.tolist(), strict=True)):
            before_fit(lambda_index)
            self._penalties = penalty_table[lambda_index]
            self._fit_lambda(lam, momentum)
            working_sets = self.working_sets  # a fit may reallocate them
            slot_count = max(working_sets.counts[:, SLOT_COUNT].tolist())
            columns.append(working_sets.column[:, :slot_count].copy())
            betas.append(working_sets.beta[:, :slot_count].copy())
            intercepts.append(self.compute_intercepts())
            failure_counts.append(working_sets.counts[:, FAILURE_COUNT].copy())

        lambda_indices = np.repeat(np.arange(len(lambdas)), [beta.shape[1] for beta in betas])
        converged = np.diff(failure_counts, axis=0).T == 0
        sample_results = zip(np.hstack(columns), np.hstack(betas), np.transpose(intercepts), converged, strict=True)
        return [self._build_path(sample, lambda_indices, *results) for sample, results in enumerate(sample_results)]

    def _build_path(
        self,
        sample: int,
        lambda_indices: IntArray,
        column_indices: IntArray,
        values: FloatArray,
        intercept: FloatArray,
        converged: BoolArray,
    ) -> RegularizationPath:
        """Build the path of `sample` from coefficients in COO form: `values` at `lambda_indices`, `column_indices`.

        `intercept` and `converged` have one element per λ, and are stored unchanged.
        """
        is_nonzero = values != 0
        nonzero_columns = column_indices[is_nonzero]
        is_used = np.zeros(self.mean.shape[1], bool)
        is_used[nonzero_columns] = True
        columns = np.flatnonzero(is_used)
        path_positions = (np.cumsum(is_used) - 1)[nonzero_columns]
        beta = np.zeros((len(intercept), len(columns)))
        beta.ravel()[lambda_indices[is_nonzero] * len(columns) + path_positions] = values[is_nonzero]
        return RegularizationPath(
            columns, beta, self.mean[sample, columns], self.inverse_scale[sample, columns], intercept, converged
        )

    def _build_penalty_table(self, lambdas: FloatArray) -> FloatArray:
        """Return the L1 and L2 strengths, null curvature and absolute tolerance, with shape (`lambdas`, samples, 4)."""
        lam = lambdas[:, None]
        l1_ratio = self.penalty.l1_ratio
        residual_std = self.residual_std
        is_quadratic = self.family.is_quadratic

        l2 = lam * (1 - l1_ratio) / self.family.get_predictor_scale(residual_std)
        if self.penalty.kind.shape != PenaltyShape.CONSTANT and not is_quadratic:
            l2 = l2 + SEPARATION_RIDGE * self.null_curvature

        max_scale = (MAX_QUADRATIC_TOLERANCE_SCALE if is_quadratic else MAX_NEWTON_TOLERANCE_SCALE) * residual_std
        scale = np.minimum(lam * max(l1_ratio, MIN_TOLERANCE_L1_RATIO), max_scale)
        scale = np.where(lam == NULL_MODEL_LAMBDA, NULL_MODEL_TOLERANCE_SCALE * residual_std, scale)
        min_tolerance = (MIN_QUADRATIC_TOLERANCE if is_quadratic else MIN_NEWTON_TOLERANCE) * residual_std
        tolerance = self.tolerances * scale + min_tolerance
        return np.stack(np.broadcast_arrays(lam * l1_ratio, l2, self.null_curvature, tolerance), axis=-1)

    def _create_full_mask(self) -> BoolArray:
        """Return a new mask that selects every sample."""
        return np.ones(len(self.tolerances), bool)

    def _set_slot_penalty_factors(self, factors: FloatArray) -> None:
        """Copy `factors`, of shape (samples, variables), to the slots of the working sets."""
        slot_variables = self.blocks.column_to_variable[self.working_sets.column]
        self.working_sets.penalty_factor[:] = np.take_along_axis(factors, slot_variables, axis=1)


class PrecomputedGramOptimizer(PathOptimizer):
    """Least squares from each sample's full Gram matrix. Every column is in the working set, at its own index."""

    def __init__(self, blocks: VariableBlocks, samples: Sequence[StandardizedGram], tolerances: FloatArray) -> None:
        """Initialize the variables of `blocks` at zero coefficients.

        The arrays of a single element of `samples` are modified, not copied. `tolerances` holds each sample's
        allowed optimality violation as a fraction of λ.
        """
        super().__init__(tolerances)
        self.blocks = blocks
        self.family = FAMILIES["gaussian"]
        self.mean = _stack_samples([sample.mean for sample in samples])
        self.inverse_scale = _stack_samples([sample.inverse_scale for sample in samples])
        self.residual_std = np.maximum([sample.y_std for sample in samples], MIN_RESIDUAL_STD)
        self.null_curvature = np.ones(len(samples))

        column_count = self.mean.shape[1]
        columns = np.arange(column_count)
        variables = blocks.column_to_variable
        working_sets = allocate_working_sets(len(samples), column_count, has_gram=True)._replace(
            gram=_stack_samples([sample.gram for sample in samples]),
            gradient=_stack_samples([sample.gradient for sample in samples]),
        )
        working_sets.gram[:, columns, columns] = 1.0
        working_sets.counts[:, SLOT_COUNT] = column_count
        working_sets.scalars[:, INTERCEPT] = [sample.y_mean for sample in samples]
        working_sets.inverse_scale[:] = self.inverse_scale
        working_sets.column[:] = columns
        working_sets.width[:] = blocks.widths[variables]
        working_sets.penalty_factor[:] = blocks.penalty_factors[variables]
        working_sets.sign[:] = blocks.column_signs
        working_sets.sums_to_one[:] = blocks.sum_to_one[variables]
        kernels.register_grams(working_sets, np.arange(len(samples)), None)
        self.working_sets = working_sets
        (self._scratch,) = _allocate_aligned_matrices(1, SCRATCH_ROW_COUNT, column_count)

    def set_penalty_factors(self, factors: FloatArray) -> None:
        self._set_slot_penalty_factors(factors)

    def exclude_columns(self, columns: IntArray) -> None:
        gram = self.working_sets.gram
        gram[:, columns] = 0
        gram[:, :, columns] = 0
        gram[:, columns, columns] = 1
        self.working_sets.gradient[:, columns] = 0

    def set_warm_start(self, paths: Sequence[RegularizationPath]) -> None:
        working_sets = self.working_sets
        for sample, path in enumerate(paths):
            working_sets.beta[sample, path.columns] = path.beta[-1]
            working_sets.gradient[sample] -= working_sets.gram[sample] @ working_sets.beta[sample]

    def _fit_lambda(self, lam: float, momentum: float) -> None:
        # Under a concave penalty, the starting point would decide which local minimum is reached.
        is_convex = self.penalty.kind.shape == PenaltyShape.CONSTANT
        self._solve_least_squares(self._create_full_mask(), momentum if is_convex else 0.0)

    def _solve_least_squares(self, pending: BoolArray, momentum: float = 0.0) -> None:
        """Minimize the quadratic loss of each `pending` sample at the current λ, extrapolating by `momentum` first."""
        kind = self.penalty.kind
        kernels.solve_least_squares(
            self.working_sets, pending, self._penalties, int(kind.shape), kind.gamma, momentum, self._scratch
        )

    def compute_null_gradient(self) -> FloatArray:
        return self.working_sets.gradient[0]


def _stack_samples(arrays: list[FloatArray]) -> FloatArray:
    """Stack `arrays` on a new first axis. A single array is returned as a view, which saves copying a Gram matrix."""
    return arrays[0][None] if len(arrays) == 1 else np.array(arrays)
