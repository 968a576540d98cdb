"""The solvers' input (`Problem` and its `VariableBlocks`) and output (`RegularizationPath`)."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shortlist.families import Family
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class VariableBlocks:
    """The partition of the columns into variables. A variable's columns enter or leave the model together.

    Attributes:
        starts: Variable v owns the columns from `starts[v]` up to `starts[v + 1]`.
        forced: Whether each variable is unpenalized.
        sum_to_one: Whether each variable's columns sum to the intercept, as categorical indicators do.
        custom_penalty_factors: Multipliers on each variable's penalty, in place of the group Lasso's sqrt(width).
        interactions: One row for each interaction: its variable, then its two parent variables.
        sign_constraints: By column, 1 if its slope may not be negative, -1 if it may not be positive, and otherwise 0.
            None if no column is constrained. The family must have one slope per column.
        correlations: By variable, the correlation matrix of a numeric block whose columns are not uncorrelated.
        groups: Disjoint sets of unforced variables. The members of each enter or leave together: see `GroupedSolver`.
    """

    starts: IntArray
    forced: BoolArray
    sum_to_one: BoolArray
    custom_penalty_factors: FloatArray | None = None
    interactions: IntArray = field(default_factory=lambda: np.empty((0, 3), np.int64))
    sign_constraints: FloatArray | None = None
    correlations: Mapping[int, FloatArray] = field(default_factory=dict)
    groups: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def from_column_count(cls, column_count: int) -> VariableBlocks:
        """Return `column_count` penalized variables of one column each."""
        return cls(np.arange(column_count + 1), np.zeros(column_count, bool), np.zeros(column_count, bool))

    def __len__(self) -> int:
        return len(self.forced)

    @cached_property
    def widths(self) -> IntArray:
        """The number of columns of each variable."""
        return np.diff(self.starts)

    @cached_property
    def df(self) -> IntArray:
        """The degrees of freedom of each variable in an unpenalized fit."""
        return self.widths - self.sum_to_one

    @cached_property
    def column_to_variable(self) -> IntArray:
        """The index of the variable that owns each column."""
        return np.repeat(np.arange(len(self)), self.widths)

    @cached_property
    def penalty_factors(self) -> FloatArray:
        """The multiplier on each variable's L1 penalty; 0 for a forced variable."""
        factors = np.sqrt(self.widths) if self.custom_penalty_factors is None else self.custom_penalty_factors
        return np.where(self.forced, 0.0, factors)

    @cached_property
    def column_signs(self) -> FloatArray:
        """`sign_constraints`, or a 0 for each column if there are none."""
        return np.zeros(self.starts[-1]) if self.sign_constraints is None else self.sign_constraints

    def include_parents(self, mask: BoolArray) -> BoolArray:
        """Return a copy of `mask`, of shape (..., variables), that also selects each selected interaction's parents.

        `include_groups` is applied too.
        """
        mask = mask.copy()
        for interaction, *parents in self.interactions.tolist():
            mask[..., parents] |= mask[..., [interaction]]
        return self.include_groups(mask)

    def include_groups(self, mask: BoolArray) -> BoolArray:
        """Return a copy of `mask`, of shape (..., variables), that selects all of each group with a selected member."""
        mask = mask.copy()
        for members in map(list, self.groups):
            mask[..., members] = mask[..., members].any(axis=-1, keepdims=True)
        return mask

    def include_interactions(self, mask: BoolArray) -> BoolArray:
        """Return `mask` with `include_parents` applied, plus each interaction of two selected parents.

        Such an interaction adds no predictor.
        """
        mask = self.include_parents(mask)
        interactions, first_parents, second_parents = self.interactions.T
        mask[..., interactions] = mask[..., first_parents] & mask[..., second_parents]
        return mask

    def get_columns(self, variables: IntArray) -> IntArray:
        """Return the indices of the columns of `variables`, in increasing order."""
        is_selected = np.zeros(len(self), bool)
        is_selected[variables] = True
        return np.flatnonzero(is_selected[self.column_to_variable])

    def select_strongest_class_slopes(self, slopes: FloatArray) -> FloatArray:
        """Reduce `slopes`, of shape (columns,) or (classes, columns), to one slope per column.

        Each variable takes its slopes from the class in which their norm is largest.
        """
        class_slopes = np.atleast_2d(slopes)
        strongest_class = np.add.reduceat(class_slopes**2, self.starts[:-1], axis=1).argmax(axis=0)
        return class_slopes[strongest_class[self.column_to_variable], np.arange(class_slopes.shape[1])]

    def take_variables(self, variables: IntArray) -> VariableBlocks:
        """Return the blocks of the increasing `variables`, renumbered from 0, without interactions or correlations."""
        starts = np.append(0, np.cumsum(self.widths[variables]))
        factors = None if self.custom_penalty_factors is None else self.custom_penalty_factors[variables]
        signs = None if self.sign_constraints is None else self.sign_constraints[self.get_columns(variables)]
        return VariableBlocks(
            starts, self.forced[variables], self.sum_to_one[variables], factors, sign_constraints=signs
        )


@dataclass(frozen=True, eq=False)
class Problem:
    """A regression problem without its penalty. `y`, `weights` and `offset` have the rows on their first axis."""

    matrix: PredictorMatrix
    blocks: VariableBlocks
    family: Family
    y: FloatArray
    weights: FloatArray
    offset: FloatArray

    @classmethod
    def from_arrays(cls, x: FloatArray, y: FloatArray, family: Family) -> Problem:
        """Build an unweighted problem with no offset for the outcome `y` of `family`.

        `x` has shape (rows, columns), and each column is one variable.
        """
        blocks = VariableBlocks.from_column_count(x.shape[1])
        return cls(PredictorMatrix.from_rows(x), blocks, family, y, np.ones(len(y)), np.zeros(len(y)))

    def fit_null_model(self) -> FloatArray:
        """Return the free intercepts of the model with no columns."""
        return self.family.fit_null_model(self.y, self.weights, self.offset)

    def predict_null_model(self, offset: FloatArray) -> FloatArray:
        """Return the linear predictor of the model with no columns, for rows with the given `offset`."""
        intercept, _ = self.family.unpack_parameters(self.fit_null_model())
        return intercept[..., None] + offset

    def take_rows(self, rows: IntArray) -> Problem:
        """Return a copy of the problem on `rows`."""
        matrix = self.matrix.take_rows(rows)
        return replace(self, matrix=matrix, y=self.y[rows], weights=self.weights[rows], offset=self.offset[rows])

    def take_variables(self, variables: IntArray) -> Problem:
        """Return the problem with only `variables`, which must be in increasing order."""
        matrix = self.matrix.take_columns(self.blocks.get_columns(variables))
        return replace(self, matrix=matrix, blocks=self.blocks.take_variables(variables))


def add_intercept(linear_terms: FloatArray, intercept: FloatArray) -> FloatArray:
    """Return the linear predictor `linear_terms + intercept`, with the rows on the last axis.

    If `intercept` has a predictor axis that `linear_terms` lacks, as in the ordinal model, the terms are broadcast.
    """
    if linear_terms.ndim == intercept.ndim:
        linear_terms = linear_terms[..., None, :]
    return linear_terms + intercept[..., None]


@dataclass(frozen=True, eq=False)
class RegularizationPath:
    """One sample's fits over a decreasing λ grid.

    Attributes:
        columns: The columns that are non-zero at any λ, in increasing order. The other arrays cover only these.
        beta: The standardized coefficients, of shape (λ, columns) or (λ, classes, columns).
        mean: Each column's mean in the sample.
        inverse_scale: Each column's inverse standard deviation in the sample.
        intercept: The linear predictor at `mean`, of shape (λ,) or (λ, predictors).
        converged: Whether the fit at each λ met its tolerance.
        selection_path: For a relaxed fit, the Lasso path that selected its variables at the same λ.
    """

    columns: IntArray
    beta: FloatArray
    mean: FloatArray
    inverse_scale: FloatArray
    intercept: FloatArray
    converged: BoolArray
    selection_path: RegularizationPath | None = None

    @property
    def slopes(self) -> FloatArray:
        """The coefficients in the columns' original units."""
        return self.beta * self.inverse_scale

    @property
    def column_norms(self) -> FloatArray:
        """The magnitude of each standardized coefficient, as (λ, columns); its norm over the classes, if any."""
        return np.abs(self.beta) if self.beta.ndim == 2 else np.linalg.norm(self.beta, axis=1)

    @property
    def last_fit(self) -> RegularizationPath:
        """The path that contains only the smallest λ."""
        return self.take_lambdas(slice(-1, None))

    def take_lambdas(self, indices: IntArray | slice) -> RegularizationPath:
        """Return the fits at the grid `indices`, without the columns that are zero in all of them."""
        beta = self.beta[indices]
        is_used = beta.any(axis=tuple(range(beta.ndim - 1)))
        return RegularizationPath(
            self.columns[is_used],
            beta[..., is_used],
            self.mean[is_used],
            self.inverse_scale[is_used],
            self.intercept[indices],
            self.converged[indices],
            None if self.selection_path is None else self.selection_path.take_lambdas(indices),
        )

    def concatenate(self, continuation: RegularizationPath) -> RegularizationPath:
        """Return this path followed by `continuation`, a path of the same sample at smaller λ."""
        columns = np.union1d(self.columns, continuation.columns)
        split = len(self.beta)
        beta = np.zeros((split + len(continuation.beta), *self.beta.shape[1:-1], len(columns)))
        mean, inverse_scale = np.empty((2, len(columns)))
        for beta_view, path in ((beta[:split], self), (beta[split:], continuation)):
            positions = np.searchsorted(columns, path.columns)
            beta_view[..., positions] = path.beta
            mean[positions] = path.mean
            inverse_scale[positions] = path.inverse_scale
        intercept = np.append(self.intercept, continuation.intercept, axis=0)
        converged = np.append(self.converged, continuation.converged)
        selection_path = None
        if self.selection_path is not None and continuation.selection_path is not None:
            selection_path = self.selection_path.concatenate(continuation.selection_path)
        return RegularizationPath(columns, beta, mean, inverse_scale, intercept, converged, selection_path)

    def expand_slopes(self, column_count: int) -> FloatArray:
        """Return the slopes at the first λ for all `column_count` columns of the problem, including the zeros."""
        slopes = np.zeros((*self.beta.shape[1:-1], column_count))
        slopes[..., self.columns] = self.slopes[0]
        return slopes

    def compute_variable_norms(self, blocks: VariableBlocks) -> tuple[IntArray, FloatArray]:
        """Return the variables of `blocks` on this path, and their standardized coefficient norms as (λ, variables)."""
        variables, starts = np.unique(blocks.column_to_variable[self.columns], return_index=True)
        if len(variables) == len(self.columns):
            return variables, self.column_norms
        return variables, np.sqrt(np.add.reduceat(self.column_norms**2, starts, axis=1))

    def predict(self, problem: Problem, rows: IntArray) -> FloatArray:
        """Return the linear predictor at each λ for `rows` of `problem`, including its offset."""
        linear_terms = problem.matrix.combine_columns(self.columns, self.mean, self.slopes, rows)
        return add_intercept(linear_terms, self.intercept) + problem.offset[rows]
