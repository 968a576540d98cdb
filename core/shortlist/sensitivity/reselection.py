"""Refitting a selection on subsets of its rows, at its chosen λ."""

from dataclasses import dataclass, replace

import numpy as np

from shortlist.selection.fitted import FittedSelection
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.grouped_solver import create_grouped_solver
from shortlist.solvers.penalties import LASSO, Penalty, PenaltyShape
from shortlist.solvers.problem import RegularizationPath
from shortlist.solvers.solver import Solver
from shortlist.utils.arrays import BoolArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

# The solver tolerance, relative to λ, when only the support (the set of selected variables) is needed.
# Only a variable this close to its entry threshold can be misclassified.
SUPPORT_TOLERANCE = 3e-3


@dataclass(frozen=True, eq=False)
class FixedLambdaSelector:
    """Fits `penalty` at `lambda_` on subsets of the folds of `solver`.

    Attributes:
        warm_start: The fit on all rows; None for a non-convex penalty, whose solution depends on the starting point,
            and for an adaptive one.
        tolerance: The solver tolerance relative to λ, or None for the solver's default.
        subset_size: If not None, each fit is the best subset of this many variables, and `lambda_` is not used.
    """

    solver: Solver
    penalty: Penalty
    lambda_: float
    warm_start: RegularizationPath | None
    tolerance: float | None = None
    subset_size: int | None = None

    @classmethod
    def from_fit(
        cls,
        selection: FittedSelection,
        fold_id: IntArray,
        progress: ProgressCallback = ignore_progress,
        *,
        support_only: bool = True,
    ) -> FixedLambdaSelector:
        """Build a selector with the terms, row weights, penalty and λ of `selection`, and the folds `fold_id`.

        With `support_only`, the fits are faster, and only the set of selected variables is accurate. The fit on
        all rows can be cancelled through `progress`, and reports a fraction of 0.
        """
        solver = create_grouped_solver(selection.weighted_design.problem, fold_id)
        penalty = selection.curve.penalty
        if selection.curve.subset_size is not None:
            return cls(
                solver, penalty, selection.lambda_, warm_start=None, subset_size=selection.curve.solver_subset_size
            )
        if support_only and penalty.kind.relaxation is not None:
            penalty = LASSO  # the relaxed Lasso has the same support
        if penalty.kind.shape != PenaltyShape.CONSTANT or penalty.kind.is_adaptive:
            return cls(solver, penalty, selection.lambda_, warm_start=None)
        lambdas = np.array([selection.lambda_])
        (full_fit,) = solver.fit_paths(
            solver.all_folds[None], penalty, lambdas, progress=scale_progress(progress, 0, 0)
        )
        return cls(solver, penalty, selection.lambda_, full_fit, SUPPORT_TOLERANCE if support_only else None)

    def fit_subsets(
        self,
        training_masks: BoolArray,
        progress: ProgressCallback = ignore_progress,
        excluded_variable: int | None = None,
    ) -> list[RegularizationPath]:
        """Return a fit for each row of `training_masks` (subsets, folds), reporting to `progress`.

        `excluded_variable`, if given, may not enter any fit.
        """
        if self.subset_size is not None:
            return fit_best_subsets(
                self.solver, training_masks, self.subset_size, self.penalty.reference, progress, excluded_variable
            )
        warm_starts = None
        if self.warm_start is not None:
            warm_starts = [self._zero_variable(self.warm_start, excluded_variable)] * len(training_masks)
        lambdas = np.array([self.lambda_])
        return self.solver.fit_paths(
            training_masks, self.penalty, lambdas, warm_starts, progress, self.tolerance, excluded_variable
        )

    def _zero_variable(self, path: RegularizationPath, variable: int | None) -> RegularizationPath:
        """Return `path` with the coefficients of `variable`, if it is not None, and of its group set to zero."""
        blocks = self.solver.blocks
        is_excluded = blocks.include_groups(np.arange(len(blocks)) == variable)
        beta = path.beta * ~is_excluded[blocks.column_to_variable[path.columns]]
        selection_path = self._zero_variable(path.selection_path, variable) if path.selection_path else None
        return replace(path, beta=beta, selection_path=selection_path)
