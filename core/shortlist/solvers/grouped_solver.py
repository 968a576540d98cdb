"""Solve a problem whose variables form groups, by giving each group one block of the group Lasso.

The optimizers need a block's columns to be adjacent. `GroupedSolver` reorders the columns for them, and returns paths
in the original order, so its callers see each member as a variable of its own.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from shortlist.families import Measure
from shortlist.solvers.path_optimizer import PathOptimizer
from shortlist.solvers.penalties import Penalty, ReferenceModel
from shortlist.solvers.preconditioning import ReferenceFit
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks
from shortlist.solvers.solver import NullFit, SampleBatch, Solver, create_solver
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress


class MergedProblem:
    """`original` with the members of each of its groups merged into one variable.

    The order is: the other dense variables, the groups, and the other sparse variables. A group's columns are dense.

    Attributes:
        problem: The merged problem, which has no groups.
        merged_variables: For each original variable, its index in `problem`.
        original_columns: For each column of `problem`, its index in `original`.
    """

    def __init__(self, original: Problem) -> None:
        blocks = original.blocks
        matrix = original.matrix
        ungrouped = np.setdiff1d(np.arange(len(blocks)), np.concatenate(blocks.groups))
        is_dense = blocks.starts[ungrouped] < len(matrix.dense)
        leading = ungrouped[is_dense]
        trailing = ungrouped[~is_dense]
        sizes = [*[1] * len(leading), *map(len, blocks.groups), *[1] * len(trailing)]
        self.merged_variables: IntArray = np.empty(len(blocks), np.int64)
        self.merged_variables[np.concatenate([leading, *blocks.groups, trailing])] = np.repeat(range(len(sizes)), sizes)
        self.original_columns: IntArray = np.argsort(self.merged_variables[blocks.column_to_variable], kind="stable")

        dense_count = matrix.column_count - int(blocks.widths[trailing].sum())
        merged_matrix = _reorder_matrix(matrix, self.original_columns, dense_count)
        self.problem = replace(original, matrix=merged_matrix, blocks=self._merge_blocks(blocks))

    def _merge_blocks(self, blocks: VariableBlocks) -> VariableBlocks:
        """Return the merged form of `blocks`.

        A group's penalty factor is the Euclidean norm of its members' factors: by default, the root of its width.
        """

        def sum_over_members(values: np.ndarray) -> FloatArray:
            return np.bincount(self.merged_variables, values)

        is_single = sum_over_members(np.ones(len(blocks))) == 1
        signs = blocks.sign_constraints
        return VariableBlocks(
            starts=np.append(0, np.cumsum(sum_over_members(blocks.widths))).astype(np.int64),
            forced=sum_over_members(blocks.forced) > 0,
            sum_to_one=is_single & (sum_over_members(blocks.sum_to_one) > 0),
            custom_penalty_factors=np.sqrt(sum_over_members(blocks.penalty_factors**2)),
            interactions=self.merged_variables[blocks.interactions],
            sign_constraints=None if signs is None else signs[self.original_columns],
        )

    def get_merged_variable(self, variable: int | None) -> int | None:
        """Return the index in `problem` of the original `variable`, or None if that is None."""
        return None if variable is None else int(self.merged_variables[variable])

    @cached_property
    def merged_columns(self) -> IntArray:
        """For each original column, its index in `problem`."""
        return np.argsort(self.original_columns)

    def merge_path(self, path: RegularizationPath) -> RegularizationPath:
        """Return `path`, which is in the original columns, in those of `problem`."""
        return _renumber_columns(path, self.merged_columns)

    def restore_path(self, path: RegularizationPath) -> RegularizationPath:
        """Return `path`, which is in the columns of `problem`, in the original ones."""
        return _renumber_columns(path, self.original_columns)


def _reorder_matrix(matrix: PredictorMatrix, columns: IntArray, dense_count: int) -> PredictorMatrix:
    """Return `columns` of `matrix`, with the first `dense_count` stored dense. The others must already be sparse."""
    offset = len(matrix.dense)
    dense_columns = columns[:dense_count]
    was_dense = dense_columns < offset
    dense = np.empty((dense_count, matrix.row_count))
    dense[was_dense] = matrix.dense[dense_columns[was_dense]]
    dense[~was_dense] = matrix.sparse[:, dense_columns[~was_dense] - offset].T.toarray()
    return PredictorMatrix.from_columns(dense, matrix.sparse[:, columns[dense_count:] - offset])


def _renumber_columns(path: RegularizationPath, new_indices: IntArray) -> RegularizationPath:
    """Return `path` with column j numbered `new_indices[j]`, and its columns again in increasing order."""
    columns = new_indices[path.columns]
    order = np.argsort(columns)
    return replace(
        path,
        columns=columns[order],
        beta=path.beta[..., order],
        mean=path.mean[order],
        inverse_scale=path.inverse_scale[order],
        selection_path=path.selection_path and _renumber_columns(path.selection_path, new_indices),
    )


class GroupedSolver(Solver):
    """A solver of `problem`, with row i in fold `fold_id[i]`, that delegates to a solver of its `MergedProblem`.

    The setup of that solver is reported to `progress`.
    """

    def __init__(self, problem: Problem, fold_id: IntArray | None, progress: ProgressCallback) -> None:
        self.merged = MergedProblem(problem)
        self.merged_solver = solver = create_solver(self.merged.problem, fold_id, progress)
        self.problem = problem
        self.blocks = problem.blocks
        self.family = solver.family
        self.fold_id = solver.fold_id
        self.n_folds = solver.n_folds
        self.row_count = solver.row_count
        self.batch_size = solver.batch_size
        self.is_small = solver.is_small

    def score_path(self, path: RegularizationPath, folds: BoolArray, measure: Measure) -> FloatArray:
        return self.merged_solver.score_path(self.merged.merge_path(path), folds, measure)

    def sum_weights(self, folds: BoolArray) -> float:
        return self.merged_solver.sum_weights(folds)

    def compute_correlations(self) -> FloatArray:
        columns = self.merged.merged_columns
        return self.merged_solver.compute_correlations()[np.ix_(columns, columns)]

    def compute_eigenvalues(self) -> FloatArray:
        return self.merged_solver.compute_eigenvalues()

    @cached_property
    def null_fit(self) -> NullFit:
        """The fit with only the forced variables. Each member has the entry λ of its group."""
        null_fit = self.merged_solver.null_fit
        return null_fit._replace(entry_lambdas=null_fit.entry_lambdas[self.merged.merged_variables])

    def compute_lambda_max(self, penalty: Penalty, progress: ProgressCallback = ignore_progress) -> float:
        return self.merged_solver.compute_lambda_max(penalty, progress)

    def fit_reference(
        self, folds: BoolArray, reference: ReferenceModel, progress: ProgressCallback = ignore_progress
    ) -> ReferenceFit:
        """Return the fit of `reference` on the rows of `folds`. Its per-column values follow its own `problem`.

        It reports to `progress`.
        """
        return self.merged_solver.fit_reference(folds, reference, progress)

    def fit_paths(
        self,
        samples: BoolArray,
        penalty: Penalty,
        lambdas: FloatArray,
        warm_start: Sequence[RegularizationPath] | None = None,
        progress: ProgressCallback = ignore_progress,
        tolerance: float | None = None,
        excluded_variable: int | None = None,
        reduce_path: Callable[[int, RegularizationPath], RegularizationPath] = lambda sample, path: path,
    ) -> list[RegularizationPath]:
        """Fit paths as `Solver.fit_paths` does. An `excluded_variable` excludes its whole group."""
        merged = self.merged
        return self.merged_solver.fit_paths(
            samples,
            penalty,
            lambdas,
            warm_start and list(map(merged.merge_path, warm_start)),
            progress,
            tolerance,
            merged.get_merged_variable(excluded_variable),
            lambda sample, path: reduce_path(sample, merged.restore_path(path)),
        )

    def _create_optimizer(self, batch: SampleBatch, /) -> PathOptimizer:
        return self.merged_solver._create_optimizer(batch)

    def _fit_ridge_paths(
        self, batch: SampleBatch, lambdas: FloatArray, progress: ProgressCallback, /
    ) -> Iterator[RegularizationPath] | None:
        return self.merged_solver._fit_ridge_paths(batch, lambdas, progress)


def create_grouped_solver(
    problem: Problem, fold_id: IntArray | None = None, progress: ProgressCallback = ignore_progress
) -> Solver:
    """Return `create_solver(problem, fold_id, progress)`, or a `GroupedSolver` if `problem` has groups."""
    return (GroupedSolver if problem.blocks.groups else create_solver)(problem, fold_id, progress)
