"""Regularization paths of any generalized linear model on a partitioned table, in a few passes over the rows.

Each fit on the λ grid minimizes the nearest quadratic expansion of its loss, by the least-squares solver. One pass
then adds expansion points wherever a fit ended too far from one, for all folds and all λ at once.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shortlist.families import Measure
from shortlist.partitioned.folds import MAX_GLOBALLY_STRATIFIED_ROWS, BatchFoldAssigner
from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.table import RowBatch
from shortlist.partitioned.quadratic_expansions import (
    MAX_LOG_CURVATURE_RATIO,
    ExpansionSums,
    ModelMetric,
    QuadraticExpansions,
    compute_expansion_sums,
)
from shortlist.partitioned.row_source import PartitionedRowSource
from shortlist.selection.cross_validation import COARSE_GRID_STRIDE, build_default_grid
from shortlist.solvers import kernels
from shortlist.solvers.kernels.state import FAILURE_COUNT, INTERCEPT
from shortlist.solvers.path_optimizer import NULL_MODEL_LAMBDA, PathOptimizer, PrecomputedGramOptimizer
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.solver import NullFit, SampleBatch, Solver, SufficientStatsSolver, create_solver
from shortlist.solvers.sufficient_statistics import CrossProductLayout
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

MAX_REFINEMENT_PASSES = 8
# The number of times that one fit may switch to a nearer expansion.
MAX_EXPANSION_SWITCHES = 8

# Tolerances bound the root mean square error of a linear predictor. Actual errors are usually a tenth of them.
DEFAULT_TOLERANCE = 2.5e-3
# For tables small enough to have the in-memory folds: passes are cheap, and the results should agree closely.
SMALL_TABLE_TOLERANCE = 5e-5
# For the null fit, which determines the λ grid.
NULL_FIT_TOLERANCE = 2e-6
# For the initial points, which come from fits on the sample and are inexact anyway.
INITIAL_TOLERANCE = 0.04
# A fold's fit may instead be in error by this fraction of its sampling error, if that is larger.
FOLD_SAMPLING_ERROR_FRACTION = 0.02
# A fit counts as unconverged beyond this multiple of the fold tolerance, which is a tenth of the sampling error.
UNCONVERGED_TOLERANCE_MULTIPLE = 5


class ApproximateFit(NamedTuple):
    """A fitted `model`, with the estimated `error` of its expansion and the `tolerance` that it must meet."""

    model: FloatArray
    error: float
    tolerance: float


def build_model_transform(
    layout: CrossProductLayout, columns: IntArray, mean: FloatArray, inverse_scale: FloatArray
) -> sparse.csr_array:
    """Return the matrix that maps an intercept and the standardized coefficients of `columns` to a model on `layout`.

    `columns` are standardized by `mean` and `inverse_scale`. A missing indicator gets the coefficient that imputes
    its column's mean.
    """
    standardized_means = (mean - layout.shift[columns]) * inverse_scale
    with_missing = np.flatnonzero(np.isin(columns, layout.columns_with_missing))
    indicator_columns = len(layout.shift) + np.searchsorted(layout.columns_with_missing, columns[with_missing])
    slope_indices = 1 + np.arange(len(columns))
    # The entries are: the intercept, its correction for centering, the slopes, and the missing indicators.
    row_indices = np.r_[0, np.zeros(len(columns), np.int64), 1 + columns, 1 + indicator_columns]
    column_indices = np.r_[0, slope_indices, slope_indices, 1 + with_missing]
    values = np.r_[1, -standardized_means, inverse_scale, standardized_means[with_missing]]
    return sparse.csr_array((values, (row_indices, column_indices)), shape=(layout.size - 1, len(columns) + 1))


def convert_path_to_models(path: RegularizationPath, layout: CrossProductLayout) -> FloatArray:
    """Return the fits of `path` as models on `layout`, with shape (lambdas, parameters)."""
    coefficients = np.column_stack([path.intercept, path.beta])
    return (build_model_transform(layout, path.columns, path.mean, path.inverse_scale) @ coefficients.T).T


class PartitionedNewtonSolver(SufficientStatsSolver):
    """Solves the folds of cross-validation repeat `repeat` of `rows` on quadratic expansions of the loss.

    The sufficient statistics supply only the columns' means and scales. The constructor makes the first pass, at
    points along the path of the in-memory `sample`.

    Attributes:
        expansions: The expansions computed so far.
        tolerance: The error tolerance of a fit on all rows.
        fold_tolerance: The error tolerance of a fit on some of the folds.
        fits: The fits of the current refinement iteration, which `ExpansionOptimizer` records.
    """

    def __init__(self, rows: PartitionedRowSource, repeat: int, sample: Problem, progress: ProgressCallback) -> None:
        super().__init__(rows.sufficient_stats[repeat], rows.blocks, rows.row_count)
        self.family = rows.family
        self.batch_size = rows.folds.n_folds + 1
        self.is_small = True
        metric = ModelMetric.from_stats(self.statistics, rows.dense_column_count)
        self.expansions = QuadraticExpansions(metric, self.n_folds, partial(_run_expansion_pass, rows, repeat))
        is_small_table = rows.row_count <= MAX_GLOBALLY_STRATIFIED_ROWS
        self.tolerance = SMALL_TABLE_TOLERANCE if is_small_table else DEFAULT_TOLERANCE
        sampling_error = np.sqrt(rows.layout.size / rows.effective_row_count)
        self.fold_tolerance = max(self.tolerance, float(FOLD_SAMPLING_ERROR_FRACTION * sampling_error))
        self.fits: list[ApproximateFit] = []

        null_model = np.append(rows.null_intercept, np.zeros(rows.layout.size - 2))
        initial_models = np.vstack([null_model, *_fit_sample_models(sample, rows.layout)])
        self.expansions.refine_near_models(initial_models, np.full(len(initial_models), INITIAL_TOLERANCE), progress)

    def score_path(self, path: RegularizationPath, folds: BoolArray, measure: Measure) -> FloatArray:
        """Return the approximate mean deviance on `folds` of each fit of `path`. `measure` must be the deviance."""
        models = convert_path_to_models(path, self.statistics.layout)
        return self.expansions.approximate_deviances(models, folds) / self.sum_weights(folds)

    def _create_optimizer(self, samples: SampleBatch) -> PathOptimizer:
        return ExpansionOptimizer(self, samples)

    def _fit_ridge_paths(self, samples: SampleBatch, lambdas: FloatArray) -> None:  # type: ignore[override]
        """Return None for any `samples` and `lambdas`: the closed-form Ridge path applies only to least squares."""
        return None

    @cached_property
    def null_fit(self) -> NullFit:
        """The fit of the intercept and the forced variables, refined to `NULL_FIT_TOLERANCE`."""
        fit_null_model = partial(Solver.null_fit.func, self)  # type: ignore[attr-defined]
        return self._solve_with_refinement(fit_null_model, ignore_progress)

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
        """Fit the paths as `Solver.fit_paths` does, with further passes until every fit meets its tolerance.

        `samples`, `penalty`, `warm_start`, `tolerance` and `excluded_variable` are passed on to that method.
        The grid `lambdas` may be extended for the fit, so each path is truncated to it before `reduce_path` is
        applied. Only the passes report to `progress`.
        """
        grid = self._extend_to_default_grid(penalty, lambdas)
        fit_grid = partial(
            super().fit_paths, samples, penalty, grid, warm_start, ignore_progress, tolerance, excluded_variable
        )
        paths = self._solve_with_refinement(fit_grid, progress)
        return [reduce_path(i, path.take_lambdas(slice(len(lambdas)))) for i, path in enumerate(paths)]

    def _extend_to_default_grid(self, penalty: Penalty, lambdas: FloatArray) -> FloatArray:
        """Return the default grid of `penalty` if it starts with `lambdas`, and otherwise `lambdas`.

        Cross-validation requests a grid in stages. Solving all of it at once lets the stages share their passes.
        """
        for stride in (1, COARSE_GRID_STRIDE):
            extended_grid, default_length = build_default_grid(self, penalty, stride)
            default_grid = extended_grid[:default_length]
            if np.array_equal(default_grid[: len(lambdas)], lambdas):
                return default_grid
        return lambdas

    def _solve_with_refinement[Solution](self, solve: Callable[[], Solution], progress: ProgressCallback) -> Solution:
        """Alternate `solve` with refinement passes, until all its fits meet their tolerances or the passes run out.

        The passes report to `progress`.
        """
        for pass_count in range(MAX_REFINEMENT_PASSES + 1):
            self.fits = []
            solution = solve()
            if pass_count == MAX_REFINEMENT_PASSES or all(fit.error <= fit.tolerance for fit in self.fits):
                break
            fits = sorted(self.fits, key=lambda fit: fit.tolerance)
            models = np.array([fit.model for fit in fits])
            tolerances = np.array([fit.tolerance for fit in fits])
            # The number of passes is unknown, so each one covers 70% of the remaining progress.
            pass_progress = scale_progress(progress, 1 - 0.3**pass_count, 1 - 0.3 ** (pass_count + 1))
            self.expansions.refine_near_models(models, tolerances, pass_progress)
        return solution


def _fit_sample_models(sample: Problem, layout: CrossProductLayout) -> list[FloatArray]:
    """Return the models on the Lasso and relaxed Lasso paths of `sample`, near which the table's fits should lie.

    Each model is a coefficient vector over the intercept and the columns of `layout`.
    """
    if not sample.family.count_effective_rows(sample.y):
        return []
    solver = create_solver(sample)
    penalty = Penalty.from_name("relaxed_lasso")
    lambdas = (solver.compute_lambda_max(penalty) or 1.0) * np.logspace(0, -2, 30)
    (relaxed_path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas)
    return [convert_path_to_models(path, layout) for path in (relaxed_path, relaxed_path.selection_path) if path]


def _run_expansion_pass(
    rows: PartitionedRowSource,
    repeat: int,
    points: FloatArray,
    hessian_count: int,
    rare_columns: IntArray,
    progress: ProgressCallback,
) -> ExpansionSums:
    """Sum `compute_expansion_sums` at `points` over all batches of `rows`, with the folds of `repeat`.

    Hessians are computed at the first `hessian_count` points, and the curvatures of the parameter indices
    `rare_columns` at every point. The pass reports to `progress`.
    """
    expand_batch = partial(_expand_batch, rows.layout, rows.folds, repeat, points, hessian_count, rare_columns)
    return rows.map_reduce_batches(expand_batch, rows.encoder, progress)


def _expand_batch(
    layout: CrossProductLayout,
    folds: BatchFoldAssigner,
    repeat: int,
    points: FloatArray,
    hessian_count: int,
    rare_columns: IntArray,
    problem: Problem,
    batch: RowBatch,
) -> PartialSum:
    """Return `compute_expansion_sums` for `problem`, the encoding of `batch`.

    `folds` assigns the rows to the folds of `repeat`. `layout`, `points`, `hessian_count` and
    `rare_columns` are passed on unchanged.
    """
    fold_ids = folds.get_fold_ids(batch, problem.family.get_strata(problem.y), repeat)
    return compute_expansion_sums(problem, layout, fold_ids, folds.n_folds, points, hessian_count, rare_columns)


class ExpansionOptimizer(PrecomputedGramOptimizer):
    """Fits each of `samples` on the expansion of `solver` that is nearest to its current model.

    The intercept is profiled out of the expansion's Gram matrix and gradient, and recovered after each step.
    """

    def __init__(self, solver: PartitionedNewtonSolver, samples: SampleBatch) -> None:
        layout = solver.statistics.layout
        fold_masks = samples.fold_masks
        sample_count = len(fold_masks)
        standardized_grams = [solver.statistics.standardize_folds(fold_mask) for fold_mask in fold_masks]
        super().__init__(solver.blocks, standardized_grams, samples.tolerances)
        self.family = solver.family
        self._solver = solver
        self._expansions = solver.expansions
        self._fold_weights = fold_masks / np.array([[solver.sum_weights(fold_mask)] for fold_mask in fold_masks])
        self._has_all_folds = fold_masks.all(axis=1)
        columns = np.arange(len(layout.shift))
        self._transforms = [
            build_model_transform(layout, columns, mean, inverse_scale)
            for mean, inverse_scale in zip(self.mean, self.inverse_scale, strict=True)
        ]
        self._transposed_transforms = [transform.T.tocsr() for transform in self._transforms]

        # The first point and the first Hessian are those of the null model.
        self.null_curvature = self._fold_weights @ self._expansions.hessians[0][:, 0, 0]
        self.residual_std = np.sqrt(self.null_curvature)
        self.working_sets.scalars[:, INTERCEPT] = self._expansions.points[0, 0]

        # The expansion that each sample has loaded.
        self._point_indices = np.full(sample_count, -1)
        self._hessian_indices = np.full(sample_count, -1)
        self._hessians = np.empty((sample_count, layout.size - 1, layout.size - 1))
        # The optimal intercept is `_base_intercepts - _intercept_loadings @ beta`.
        self._base_intercepts = np.empty(sample_count)
        self._intercept_loadings = np.empty((sample_count, len(columns)))

    def set_warm_start(self, paths: Sequence[RegularizationPath]) -> None:
        """Start each sample from the last fit of its item of `paths`."""
        for sample, path in enumerate(paths):
            self.working_sets.beta[sample, path.columns] = path.beta[-1]
            self.working_sets.scalars[sample, INTERCEPT] = path.intercept[-1]

    def _compute_models(self) -> FloatArray:
        """Return the current fit of each sample as a model, with shape (samples, parameters)."""
        coefficients = np.column_stack([self.working_sets.scalars[:, INTERCEPT], self.working_sets.beta])
        return np.array([transform @ vector for transform, vector in zip(self._transforms, coefficients, strict=True)])

    def _fit_lambda(self, lam: float, momentum: float) -> None:
        """Fit every sample at `lam`, switching to nearer expansions as it moves, and record the fits in the solver.

        `momentum` is ignored.
        """
        working_sets = self.working_sets
        solver = self._solver
        models = self._compute_models()
        for attempt in range(MAX_EXPANSION_SWITCHES):
            point_indices, hessian_indices = self._expansions.find_nearest(models)
            has_switched = (point_indices != self._point_indices) | (hessian_indices != self._hessian_indices)
            if attempt and not has_switched.any():
                break
            for sample in np.flatnonzero(has_switched).tolist():
                self._load_expansion(sample, point_indices[sample], hessian_indices[sample])
            self._solve_least_squares(has_switched if attempt else self._create_full_mask())
            intercept_shifts = np.vecdot(self._intercept_loadings, working_sets.beta)
            working_sets.scalars[:, INTERCEPT] = self._base_intercepts - intercept_shifts
            models = self._compute_models()

        full_table_tolerance = NULL_FIT_TOLERANCE if lam == NULL_MODEL_LAMBDA else solver.tolerance
        tolerances = np.where(self._has_all_folds, full_table_tolerance, solver.fold_tolerance)
        errors = self._expansions.estimate_errors(models, self._point_indices, self._hessian_indices)
        working_sets.counts[errors > UNCONVERGED_TOLERANCE_MULTIPLE * solver.fold_tolerance, FAILURE_COUNT] += 1
        solver.fits += map(ApproximateFit, models, errors, tolerances)

    def _load_expansion(self, sample: int, point_index: int, hessian_index: int) -> None:
        """Set the Gram matrix and gradient of `sample` to the expansion at `point_index` with `hessian_index`."""
        working_sets = self.working_sets
        expansions = self._expansions
        transposed = self._transposed_transforms[sample]
        fold_weights = self._fold_weights[sample]
        if hessian_index != self._hessian_indices[sample] or self._is_hessian_stale(sample, point_index):
            self._hessians[sample] = expansions.build_corrected_hessian(point_index, hessian_index, fold_weights)
            gram = transposed @ (transposed @ self._hessians[sample]).T
            self._intercept_loadings[sample] = gram[0, 1:] / gram[0, 0]
            working_sets.gram[sample] = gram[1:, 1:] - np.outer(gram[0, 1:], self._intercept_loadings[sample])
            kernels.register_grams(working_sets, np.array([sample]), None)
        self._point_indices[sample] = point_index
        self._hessian_indices[sample] = hessian_index

        hessian = self._hessians[sample]
        point_gradient = fold_weights @ expansions.gradients[point_index]
        gradient_at_zero = transposed @ (point_gradient + hessian @ expansions.points[point_index])
        self._base_intercepts[sample] = gradient_at_zero[0] / hessian[0, 0]
        profiled_gradient = gradient_at_zero[1:] - gradient_at_zero[0] * self._intercept_loadings[sample]
        working_sets.gradient[sample] = profiled_gradient - working_sets.gram[sample] @ working_sets.beta[sample]

    def _is_hessian_stale(self, sample: int, point_index: int) -> bool:
        """Return whether the loaded Hessian of `sample` has the wrong curvature for a rare level at `point_index`."""
        log_ratios = self._expansions.compute_log_curvature_ratios(
            self._hessians[sample], point_index, self._fold_weights[sample]
        )
        return bool((np.abs(log_ratios) > MAX_LOG_CURVATURE_RATIO).any())
