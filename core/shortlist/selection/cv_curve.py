"""The cross-validation curve, and the regularization path on all rows at the same λ values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shortlist.families import Measure
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import RegularizationPath, VariableBlocks
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class FoldScores:
    """The held-out scores of one cross-validation repeat.

    Attributes:
        values: Shape (folds, lambdas).
        weights: The total row weight of each test fold.
    """

    values: FloatArray
    weights: FloatArray

    def concatenate(self, other: FoldScores) -> FoldScores:
        """Return these scores followed by those of `other`, which has the same folds and further λ values."""
        return replace(other, values=np.hstack([self.values, other.values]))

    def compute_mean_and_se(self) -> tuple[FloatArray, FloatArray]:
        """Return the weighted mean over folds at each λ, and its standard error.

        A fold with a NaN score, such as an undefined AUC, is omitted.
        """
        is_defined = ~np.isnan(self.values).any(axis=1)
        values = self.values[is_defined]
        weights = self.weights[is_defined] / self.weights[is_defined].sum()
        mean = weights @ values
        return mean, np.sqrt(weights @ (values - mean) ** 2 / (len(values) - 1))


def average_repeats(repeats: Sequence[FoldScores]) -> tuple[FloatArray, FloatArray]:
    """Return the mean score and its standard error at each λ, both averaged over `repeats`.

    Repeats reuse the same rows, so the standard error does not decrease with their number.
    """
    mean, se = np.mean([scores.compute_mean_and_se() for scores in repeats], axis=0)
    return mean, se


@dataclass(frozen=True, eq=False)
class CVCurve:
    """The cross-validation scores of one penalty over a grid of λ values.

    Attributes:
        lambdas: The grid, in decreasing order.
        repeats: The fold scores of each repeat, in units of `measure`.
        path: The fit on all rows at each λ.
        unconverged_count: The number of fits, over all folds and λ values, that did not reach their tolerance.
        selection_repeats: For a relaxed penalty, the fold scores of the ordinary Lasso that selects its variables.
        projection_index: The λ index that the default rule takes without the folds, from the reference or global test.
        suppressors: The indices of the variables that are significant beside others with which they are correlated.
        subset_size: If not None, the best subset of this many variables replaces the larger models: see `limit_curve`.
        base_curve: With a `subset_size`, the curve before that replacement.
        fixed_effect_count: The number of forced variables that are fixed effects. No size or count includes them.
        absorbed_df: The degrees of freedom of any absorbed fixed effects, which the information criteria deduct.
    """

    penalty: Penalty
    measure: Measure
    blocks: VariableBlocks
    lambdas: FloatArray
    repeats: tuple[FoldScores, ...]
    path: RegularizationPath
    unconverged_count: int
    selection_repeats: tuple[FoldScores, ...] = ()
    projection_index: int | None = None
    suppressors: tuple[int, ...] = ()
    subset_size: int | None = None
    base_curve: CVCurve | None = None
    fixed_effect_count: int = 0
    absorbed_df: int = 0

    @property
    def unlimited(self) -> CVCurve:
        """The curve of the penalty alone, with no best subset."""
        return self.base_curve or self

    @cached_property
    def _mean_and_se(self) -> tuple[FloatArray, FloatArray]:
        return average_repeats(self.repeats)

    @property
    def mean(self) -> FloatArray:
        """The mean held-out score at each λ."""
        return self._mean_and_se[0]

    @property
    def se(self) -> FloatArray:
        """The standard error of `mean` at each λ."""
        return self._mean_and_se[1]

    @property
    def best_index(self) -> int:
        """The index of the λ with the best mean score."""
        return int(np.argmin(self.measure.sign * self.mean))

    @property
    def one_se_threshold(self) -> float:
        """The score that is one standard error worse than the score at `best_index`."""
        return float(self.mean[self.best_index] + self.measure.sign * self.se[self.best_index])

    @property
    def one_se_index(self) -> int:
        """The index of the largest λ whose mean score is no worse than `one_se_threshold`."""
        return int(np.argmax(self.measure.sign * (self.mean - self.one_se_threshold) <= 0))

    def compute_excess_loss(self) -> tuple[FloatArray, FloatArray]:
        """Return each λ's loss minus the loss at `best_index`, and the standard error of that paired difference."""
        differences = [
            replace(scores, values=self.measure.sign * (scores.values - scores.values[:, [self.best_index]]))
            for scores in self.repeats
        ]
        return average_repeats(differences)

    def flag_sign_reversals(self) -> BoolArray:
        """Return whether each λ gives a numeric one of `suppressors` the opposite slope to that at `best_index`."""
        variables = [variable for variable in self.suppressors if not self.blocks.sum_to_one[variable]]
        # A spline's first column is its linear part.
        slopes = self.path.beta[..., np.isin(self.path.columns, self.blocks.starts[variables])]
        class_axes = tuple(range(1, slopes.ndim - 1))
        return np.any(np.sum(slopes * slopes[self.best_index], axis=class_axes) < 0, axis=1)

    @cached_property
    def variable_norms(self) -> tuple[IntArray, FloatArray]:
        """The indices of the variables on `path`, and their standardized coefficient norms (lambdas, variables)."""
        return self.path.compute_variable_norms(self.blocks)

    @cached_property
    def _selection_counts(self) -> tuple[IntArray, IntArray]:
        """`n_selected` and `model_sizes`."""
        blocks = self.blocks
        path_variables, norms = self.variable_norms
        # Only these variables can be selected, so the mask below stays small for a wide design.
        variables = np.unique(
            np.concatenate([path_variables, blocks.interactions.ravel(), np.flatnonzero(blocks.forced), *blocks.groups])
        )
        is_active = np.tile(blocks.forced[variables], (len(norms), 1))
        is_active[:, np.searchsorted(variables, path_variables)] |= norms > 0
        reindexed = replace(
            blocks,
            interactions=np.searchsorted(variables, blocks.interactions),
            groups=tuple(tuple(np.searchsorted(variables, members)) for members in blocks.groups),
        )
        is_selected = reindexed.include_parents(is_active)
        is_selected[:, reindexed.interactions[:, 0]] = False
        counts = np.count_nonzero(is_selected, axis=1) - self.fixed_effect_count
        return counts, counts - sum(is_selected[:, members[0]] * (len(members) - 1) for members in reindexed.groups)

    @property
    def n_selected(self) -> IntArray:
        """The number of selected variables at each λ. An interaction is not counted, but its parents are."""
        return self._selection_counts[0]

    @property
    def model_sizes(self) -> IntArray:
        """`n_selected` as `max_variables` counts it, with each of the unforced groups as one variable."""
        return self._selection_counts[1]

    @property
    def solver_subset_size(self) -> int | None:
        """`subset_size` as the solver counts it, which includes the fixed effects."""
        return self.subset_size and self.subset_size + self.fixed_effect_count

    def get_selected_indices(self, lambda_index: int) -> IntArray:
        """Return the indices of the variables in the model at `lambda_index`, with interactions and their parents."""
        path_variables, norms = self.variable_norms
        is_active = self.blocks.forced.copy()
        is_active[path_variables[norms[lambda_index] > 0]] = True
        return np.flatnonzero(self.blocks.include_parents(is_active))
