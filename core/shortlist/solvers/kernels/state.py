"""The data structures that the kernels share, and the named indices into their arrays.

A *sample* is one weighting of the rows, such as a training fold. A *variable* is a block of columns that enter or leave
the model together. A *slot* is the position of one column in a sample's working set.
"""

from typing import Any, NamedTuple

import numpy as np

from shortlist.solvers.kernels.decorators import jit_inline
from shortlist.solvers.kernels.references import index_fields, pass_by_reference
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# Numba types a literal 0 separately from int64, and would compile each callee a second time for it.
ZERO: Any = np.int64(0)

# Indices into `WorkingSet.counts`.
SLOT_COUNT = 0  # slots in use
GRAM_SIZE = 1  # leading slots that the quadratic model covers; setting it to 0 requests a rebuild
CHOLESKY_SIZE = 2  # slots in the Cholesky factor
CHOLESKY_AGE = 3  # passes made with an outdated factor
GRAM_AGE = 4  # Newton steps taken with an outdated Gram matrix
BACKTRACK_COUNT = 5  # steps shortened at the current λ
DRIFT_APPLIED = 6  # 1 from a drift correction until the next computed gradient
FAILURE_COUNT = 7  # fits that did not converge
COUNTS_LENGTH = 8

# Indices into `WorkingSet.scalars`.
INTERCEPT = 0
INTERCEPT_STEP = 1  # change of the intercept in the last step
INITIAL_SLOPE = 2  # directional derivative of the log-likelihood at the start of the last step
MODEL_CURVATURE = 3  # curvature of the quadratic model along the last step; 0 disables backtracking
LAST_VIOLATION = 4  # optimality violation before the last step
INTERCEPT_DRIFT = 5  # the intercept's counterpart of `WorkingSet.gradient_drift`
TOTAL_CURVATURE = 6  # sum of the curvature weights over the rows
SCALARS_LENGTH = 7

# Columns of the `penalties` array, which has one row per sample.
L1_STRENGTH = 0
L2_STRENGTH = 1
NULL_CURVATURE = 2
TOLERANCE = 3

# Rows of the `scratch` array, which has one column per slot.
DIRECTION = 0  # the penalized gradient, then the Newton direction
GRAM_DIRECTION = 1  # gram @ DIRECTION
CHOLESKY_SOLUTION = 2  # the triangular solves' result, in `cholesky_order`
PENALTY_DIAGONAL = 3  # diagonal part of the penalty's Hessian
PENALTY_RANK_ONE = 4  # vector whose outer product is subtracted from a block's penalty Hessian
NULL_DIRECTION = 5  # unit vector along which a categorical block does not change the fit
BLOCK_START = 6  # first slot of the variable that owns each slot
IS_ACTIVE = 7  # 1 where the slot belongs in the Cholesky factor
PROJECTED_DIRECTION = 8  # DIRECTION, truncated where a coefficient would change sign
GRAM_PROJECTED_DIRECTION = 9  # gram @ PROJECTED_DIRECTION
PROPOSED_BETA = 10  # the coefficients after a coordinate update or an extrapolation
SAVED_PENALTY_FACTOR = 11  # the penalty factors, while a concave penalty is linearized
INITIAL_GRADIENT = 12  # the gradient before the current step
SCALE_RATIO = 13  # ratio of two samples' column scales
NEW_COLUMNS = 14  # first of the rows for the columns being appended to the factor, followed by a right-hand side
MAX_NEW_COLUMNS = 23
ANDERSON_HISTORY = NEW_COLUMNS  # residual mode has no factor, so it stores past iterates in the same rows
SCRATCH_ROW_COUNT = NEW_COLUMNS + MAX_NEW_COLUMNS + 1


@pass_by_reference
class ColumnArrays(NamedTuple):
    """The predictor matrix: dense columns, followed by sparse columns in CSC format."""

    dense: FloatArray  # (dense columns, rows), with NaN for a missing value
    data: FloatArray
    indices: IntArray
    indptr: IntArray


class PenaltyParameters(NamedTuple):
    """The penalty for one sample at one λ."""

    l1: float
    l2: float
    shape: int  # CONSTANT_SHAPE, MCP_SHAPE or SCAD_SHAPE
    gamma: float  # the concavity parameter of MCP and SCAD
    null_curvature: float  # curvature of the loss at the null model, which scales `gamma`


@pass_by_reference
class WorkingSet(NamedTuple):
    """The optimizer's state for one sample's candidate columns, or for a batch of samples stacked on a first axis.

    Arrays from `column` to `cholesky_order` are indexed by slot. A variable occupies consecutive slots.
    """

    counts: IntArray
    scalars: FloatArray
    column: IntArray  # index into the predictor matrix
    width: IntArray  # number of slots that the variable occupies
    sums_to_one: IntArray  # 1 for the indicators of a categorical variable
    penalty_factor: FloatArray  # multiplies the L1 term: 0 forces the variable in, infinity excludes it
    sign: FloatArray  # 1 if the coefficient may not be negative, -1 if it may not be positive, and otherwise 0
    mean: FloatArray
    inverse_scale: FloatArray
    weighted_sum: FloatArray  # sum of the standardized column under the curvature weights
    diagonal_bound: FloatArray  # a diagonal that dominates the variable's block of the Gram matrix
    beta: FloatArray  # standardized coefficients
    previous_beta: FloatArray  # `beta` at the previous λ
    gradient_drift: FloatArray  # true minus predicted gradient after the last step in λ
    step: FloatArray  # change of `beta` in the last step
    gradient: FloatArray  # of the log-likelihood, which is minus the loss
    damping: FloatArray  # what the factorization added to the Gram matrix's diagonal
    cholesky_order: IntArray  # the slot of each row of `cholesky`
    gram: FloatArray  # empty in residual mode
    cholesky: FloatArray  # upper triangular factor of the active slots' Hessian


@pass_by_reference
class RowArrays(NamedTuple):
    """The per-row quantities of a batch, each of shape (samples, rows)."""

    weights: FloatArray  # sum to 1 in each sample
    residuals: FloatArray  # gradient of the weighted log-likelihood in the linear predictor
    second_derivatives: FloatArray  # of each row's loss
    curvature: FloatArray  # `weights * second_derivatives` when the quadratic model was last built


class ModelResiduals(NamedTuple):
    """The quadratic model's residuals for one sample, which coordinate descent updates in residual mode."""

    x: ColumnArrays
    curvature: FloatArray
    values: FloatArray
    total: FloatArray  # one element: the sum of `values`


@pass_by_reference
class CandidateVariables(NamedTuple):
    """All variables that may enter a working set. Fields from `penalty_factor` on have one row per sample."""

    starts: IntArray  # variable v owns columns starts[v] to starts[v + 1]
    sum_to_one: BoolArray
    sign: FloatArray  # by column, as in `WorkingSet`
    single_count: int  # leading one-column variables, which one vectorized loop scores with a penalty factor of 1
    general_variables: IntArray  # the remaining variables, and the leading ones that have another penalty factor
    penalty_factor: FloatArray
    in_working_set: BoolArray
    score: FloatArray  # norm of the variable's gradient divided by its penalty factor
    mean: FloatArray  # by column
    inverse_scale: FloatArray  # by column


@jit_inline
def has_gram(state: WorkingSet) -> bool:
    """Return whether one sample's `state` has a Gram matrix. Without one it is in residual mode."""
    return state.gram.shape[0] != 0


@jit_inline
def get_sample_penalty(penalties: FloatArray, sample: int, shape: int, gamma: float) -> PenaltyParameters:
    """Return the penalty in row `sample` of `penalties`, with the given `shape` and its concavity `gamma`."""
    row = penalties[sample]
    return PenaltyParameters(row[L1_STRENGTH], row[L2_STRENGTH], shape, gamma, row[NULL_CURVATURE])


@jit_inline
def clip_to_sign(value: float, sign: float) -> float:
    """Return 0 if `value` has the opposite sign to the constraint `sign`, and otherwise `value`."""
    return 0.0 if value * sign < 0 else value


# `get_sample_state(batch, sample)` returns views of a batch's arrays for one sample. They are on the caller's stack,
# and are overwritten when the same call runs again.
get_sample_state = index_fields
