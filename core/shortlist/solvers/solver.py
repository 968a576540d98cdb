"""Choose a solver for a problem, and fit regularization paths on subsets of its folds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from shortlist.families import FAMILIES, Family, Measure
from shortlist.messages.errors import InputError
from shortlist.solvers.full_hessian_path import get_optimizer_class
from shortlist.solvers.glm_path import choose_max_gram_size
from shortlist.solvers.path_optimizer import PathOptimizer, PrecomputedGramOptimizer
from shortlist.solvers.penalties import LASSO, Penalty, ReferenceModel
from shortlist.solvers.preconditioning import ReferenceFit, fit_preconditioned_path
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks
from shortlist.solvers.ridge import RowSpaceDecomposition, compute_eigenpairs, fit_ridge_from_gram, fit_wide_ridge
from shortlist.solvers.sufficient_statistics import CrossProductLayout, SufficientStats, compute_sufficient_stats
from shortlist.solvers.working_set_path import MAX_GRAM_SIZE, MAX_UNSCREENED_COLUMNS
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import get_worker_count, limit_blas_threads, map_in_threads, split_range

# The allowed optimality violation as a fraction of λ, for a fit on all rows and for a fold or subsample.
FULL_FIT_TOLERANCE = 4e-6
FOLD_FIT_TOLERANCE = 2e-4
MAX_SUFFICIENT_STATS_BYTES = 500_000_000
MAX_EIGENVALUE_DIMENSION = 2 * MAX_GRAM_SIZE
MAX_SCORED_PREDICTIONS = 5_000_000  # linear predictor values in memory at once

# Concurrent batches may together use half the size of the predictor matrix, within these bounds for each batch.
BATCH_BYTES_RANGE = 27_000_000, 300_000_000
MAX_BATCH_GRAM_CELLS = 400_000  # so that a batch's Gram matrices fit in the CPU cache together
MAX_RIDGE_BATCH_SIZE = 6
# Below these sizes, threads would only contend for the GIL.
MIN_THREADED_GRAM_SIZE = 80
MIN_THREADED_PROBLEM_CELLS = 40_000

# A longer step in λ is subdivided, so that every fit starts near its solution. Subdivision stops at the second
# constant's fraction of the starting λ.
MIN_LAMBDA_STEP_RATIO = 0.7
MIN_INSERTED_LAMBDA_FRACTION = 1e-4
# Lower bounds on `l1_ratio` where a Lasso λ is divided by it: for the top of the grid, and for the top of the warm-up.
MIN_GRID_L1_RATIO = 0.001
MIN_WARM_UP_L1_RATIO = 0.05


class SampleBatch(NamedTuple):
    """Samples that one optimizer fits together."""

    fold_masks: BoolArray  # (samples, folds)
    tolerances: FloatArray
    excluded_variable: int | None  # a variable that may not enter the model

    @classmethod
    def from_fold_masks(
        cls, fold_masks: BoolArray, tolerance: float | None = None, excluded_variable: int | None = None
    ) -> SampleBatch:
        """Build a batch from `fold_masks`, whose models omit any `excluded_variable`.

        Without a `tolerance`, a sample of all folds gets the stricter default.
        """
        if tolerance is None:
            tolerances = np.where(fold_masks.all(axis=1), FULL_FIT_TOLERANCE, FOLD_FIT_TOLERANCE)
        else:
            tolerances = np.full(len(fold_masks), tolerance)
        return cls(fold_masks, tolerances, excluded_variable)


class NullFit(NamedTuple):
    """The fit on all rows with only the forced variables."""

    entry_lambdas: FloatArray  # by variable: the Lasso λ below which it would enter this fit
    predictor_scale: float
    curvature: float


class Solver(ABC):
    """Fits and scores paths on data whose rows are assigned to folds. A sample is a Boolean mask over the folds."""

    blocks: VariableBlocks
    family: Family
    n_folds: int
    row_count: int
    batch_size: int  # the maximum number of samples that one optimizer holds
    is_small: bool  # whether a single thread is faster
    # The rows and the fold of each; None if the rows are not in memory.
    problem: Problem | None = None
    fold_id: IntArray | None = None

    @abstractmethod
    def score_path(self, path: RegularizationPath, folds: BoolArray, measure: Measure) -> FloatArray:
        """Return `measure` at each λ of `path`, evaluated on the rows of the mask `folds`."""

    @abstractmethod
    def sum_weights(self, folds: BoolArray) -> float:
        """Return the total weight of the rows in the mask `folds`."""

    @abstractmethod
    def compute_correlations(self) -> FloatArray:
        """Return the weighted correlation matrix of the columns over all rows."""

    def compute_eigenvalues(self) -> FloatArray:
        """Return the non-zero eigenvalues of the columns' correlation matrix."""
        eigenvalues, _ = compute_eigenpairs(self.compute_correlations())
        return eigenvalues

    @abstractmethod
    def _create_optimizer(self, batch: SampleBatch, /) -> PathOptimizer:
        """Return an optimizer for the samples of `batch`, initialized at the null model."""

    @abstractmethod
    def _fit_ridge_paths(
        self, batch: SampleBatch, lambdas: FloatArray, progress: ProgressCallback, /
    ) -> Iterator[RegularizationPath] | None:
        """Return the Ridge paths of `batch` over `lambdas` by eigendecomposition, reporting to `progress`.

        Return None if an optimizer should fit them.
        """

    @property
    def all_folds(self) -> BoolArray:
        """The fold mask that selects every row."""
        return np.ones(self.n_folds, bool)

    @cached_property
    @limit_blas_threads()
    def null_fit(self) -> NullFit:
        """The fit on all rows with only the forced variables."""
        optimizer = self._create_optimizer(SampleBatch.from_fold_masks(self.all_folds[None]))
        return NullFit(
            entry_lambdas=optimizer.compute_entry_lambdas(),
            predictor_scale=float(self.family.get_predictor_scale(optimizer.residual_std)[0]),
            curvature=float(optimizer.null_curvature[0]),
        )

    @property
    def max_score_z(self) -> float:
        """The score test's z statistic for the first variable to enter `null_fit`."""
        null_fit = self.null_fit
        scaled_gradient = null_fit.entry_lambdas.max() / null_fit.predictor_scale
        return float(scaled_gradient * np.sqrt(self.row_count / null_fit.curvature))

    def compute_lambda_max(self, penalty: Penalty, progress: ProgressCallback = ignore_progress) -> float:
        """Return the smallest λ at which `penalty` selects no variable on all rows.

        Ridge has no such λ, so it gets one at which all coefficients are close to zero. Any pilot or reference fit
        reports to `progress`.
        """
        if penalty.reference is not None:
            return self.fit_reference(self.all_folds, penalty.reference, progress).lambda_max
        null_fit = self.null_fit
        entry_lambdas = null_fit.entry_lambdas
        if penalty.kind.is_adaptive:
            batch = SampleBatch.from_fold_masks(self.all_folds[None])
            scales = np.array([null_fit.predictor_scale])
            (factors,) = self._compute_adaptive_factors(batch, penalty, scales, progress)
            factor_ratios = np.divide(
                self.blocks.penalty_factors, factors, out=np.zeros(len(factors)), where=factors > 0
            )
            if factor_ratios.any():
                entry_lambdas = entry_lambdas * factor_ratios
        lambda_max = float(entry_lambdas.max()) / max(penalty.l1_ratio, MIN_GRID_L1_RATIO)
        if penalty.is_sparse or lambda_max == 0:
            return lambda_max
        column_count = self.blocks.starts[-1]
        return max(lambda_max, 10 * null_fit.predictor_scale * null_fit.curvature * column_count / self.row_count)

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
        """Fit one regularization path for each sample, with batches of samples spread over threads.

        Args:
            samples: A mask of shape (samples, folds) that selects each sample's training folds.
            penalty: The penalty.
            lambdas: The grid, in decreasing order.
            warm_start: For each sample, a path whose last fit is the starting point.
            progress: Receives the completed fraction.
            tolerance: The allowed optimality violation as a fraction of λ, in place of the defaults.
            excluded_variable: A variable that may not enter the model.
            reduce_path: Maps a sample's index and its finished path to the part to keep, which limits peak memory.
        """
        self.null_fit  # noqa: B018 - fills the cache here, rather than once in each thread

        max_batch_size = self.batch_size if penalty.is_sparse else min(self.batch_size, MAX_RIDGE_BATCH_SIZE)
        if self.is_small and len(samples) <= self.batch_size:
            batch_slices = [slice(0, len(samples))]
        else:
            batch_slices = split_range(len(samples), max_batch_size)
        completed_fractions = [0.0] * len(batch_slices)

        def fit_batch(batch_index: int) -> list[RegularizationPath]:
            def report_progress(fraction: float, status_text: str) -> None:
                completed_fractions[batch_index] = fraction
                progress(sum(completed_fractions) / len(completed_fractions), status_text)

            report_progress(0.0, "Fitting")
            batch_slice = batch_slices[batch_index]
            batch = SampleBatch.from_fold_masks(samples[batch_slice], tolerance, excluded_variable)
            paths: Iterable[RegularizationPath]
            if penalty.reference is not None:
                paths = self._fit_preconditioned_paths(batch, penalty.reference, lambdas, report_progress)
            else:
                has_closed_form = not penalty.is_sparse and self.blocks.sign_constraints is None
                ridge_paths = self._fit_ridge_paths(batch, lambdas, report_progress) if has_closed_form else None
                batch_warm_start = warm_start[batch_slice] if warm_start else None
                paths = ridge_paths or self._optimize_paths(batch, penalty, lambdas, batch_warm_start, report_progress)
            reduced_paths = []
            for sample, path in zip(range(len(samples))[batch_slice], paths, strict=True):
                report_progress(completed_fractions[batch_index], "Fitting")  # scoring a path can be slow too
                reduced_paths.append(reduce_path(sample, path))
            report_progress(1.0, "Fitting")
            return reduced_paths

        return [path for paths in map_in_threads(fit_batch, range(len(batch_slices))) for path in paths]

    @cached_property
    def _reference_fits(self) -> dict[tuple[bytes, ReferenceModel], ReferenceFit]:
        """The cache of `fit_reference`, by fold mask and reference model."""
        return {}

    def fit_reference(
        self, folds: BoolArray, reference: ReferenceModel, progress: ProgressCallback = ignore_progress
    ) -> ReferenceFit:
        """Return the fit of `reference` on the rows of the mask `folds`, which must be in memory.

        Its Lasso and its Ridge fit report to `progress`.
        """
        assert self.problem is not None and self.fold_id is not None
        key = (folds.tobytes(), reference)
        if key not in self._reference_fits:
            batch = SampleBatch.from_fold_masks(folds[None])
            (lasso_fit,) = self._optimize_paths(batch, LASSO, np.array([reference.lasso_lambda]), None, progress)
            weights = self.problem.weights * folds[self.fold_id]
            self._reference_fits[key] = ReferenceFit.from_rows(
                self.problem, weights, reference.ridge_l2, lasso_fit, scale_progress(progress, 1, 1)
            )
        return self._reference_fits[key]

    def _fit_preconditioned_paths(
        self, batch: SampleBatch, reference: ReferenceModel, lambdas: FloatArray, progress: ProgressCallback
    ) -> Iterator[RegularizationPath]:
        """Yield the preconditioned Lasso's path over `lambdas` for each sample of `batch`, reporting to `progress`.

        `reference` is refitted on each sample.
        """
        count = len(batch.fold_masks)
        for index, folds in enumerate(batch.fold_masks):
            progress(index / count, "Fitting")
            fit = self.fit_reference(folds, reference, scale_progress(progress, index / count, (index + 1) / count))
            yield fit_preconditioned_path(fit, lambdas, batch.excluded_variable)

    def _optimize_paths(
        self,
        batch: SampleBatch,
        penalty: Penalty,
        lambdas: FloatArray,
        warm_start: Sequence[RegularizationPath] | None,
        progress: ProgressCallback,
    ) -> list[RegularizationPath]:
        """Fit the paths of `batch` over `lambdas` with an optimizer, reporting to `progress`.

        An adaptive or relaxed `penalty` first needs a Lasso fit. Any `warm_start` holds, for each sample, a
        path whose last fit is the starting point.
        """
        optimizer = self._create_optimizer(batch)
        optimizer.penalty = penalty
        optimizer.check_cancelled = partial(progress, 0.0, "Fitting")
        if batch.excluded_variable is not None:
            optimizer.exclude_columns(self.blocks.get_columns(np.array([batch.excluded_variable])))
        lambda_max = float(self.null_fit.entry_lambdas.max()) / max(penalty.l1_ratio, MIN_WARM_UP_L1_RATIO)
        grid, requested_indices = _subdivide_grid(lambdas.astype(float), lambdas[0] if warm_start else lambda_max)

        selection_paths: list[RegularizationPath] = []
        if penalty.kind.is_adaptive:
            scales = self.family.get_predictor_scale(optimizer.residual_std)
            factors = self._compute_adaptive_factors(batch, penalty, scales, scale_progress(progress, 0, 0.5))
            optimizer.set_penalty_factors(factors)
            progress = scale_progress(progress, 0.5, 1)
        elif penalty.kind.relaxation is not None:
            # Keep only the values inserted before the first requested λ. The Lasso fit subdivides the rest itself.
            warm_up_length = requested_indices[0]
            grid = np.append(grid[:warm_up_length], lambdas)
            requested_indices = np.arange(len(lambdas)) + warm_up_length
            lasso_start = [path.selection_path for path in warm_start or () if path.selection_path]
            selection_paths = self._optimize_paths(batch, LASSO, grid, lasso_start, scale_progress(progress, 0, 0.5))
            grid = grid * penalty.kind.relaxation
            progress = scale_progress(progress, 0.5, 1)

        if warm_start:
            optimizer.set_warm_start(warm_start)
        elif penalty.is_sparse and self.blocks.forced.any():
            optimizer.fit_forced_variables()

        def prepare_fit(lambda_index: int) -> None:
            optimizer.check_cancelled = partial(progress, lambda_index / len(grid), "Fitting")
            optimizer.check_cancelled()
            if selection_paths:
                is_selected = (self.compute_variable_norms(selection_paths, lambda_index) > 0) | self.blocks.forced
                is_allowed = self.blocks.include_interactions(is_selected)
                optimizer.set_penalty_factors(np.where(is_allowed, self.blocks.penalty_factors, np.inf))

        paths = optimizer.solve_path(grid, prepare_fit)
        if selection_paths:
            paths = [
                replace(path, converged=path.converged & selection_path.converged, selection_path=selection_path)
                for path, selection_path in zip(paths, selection_paths, strict=True)
            ]
        if len(grid) == len(lambdas):
            return paths
        return [path.take_lambdas(requested_indices) for path in paths]

    def _compute_adaptive_factors(
        self, batch: SampleBatch, penalty: Penalty, predictor_scales: FloatArray, progress: ProgressCallback
    ) -> FloatArray:
        """Return the adaptive Lasso's penalty factors for `batch`, of shape (samples, variables).

        A factor is inversely proportional to the variable's norm in the sample's own Lasso at
        `penalty.pilot_lambda`, relative to the sample's entry of `predictor_scales`. It is infinite if that
        norm is 0. The Lasso fits report to `progress`.
        """
        pilot_paths = self._optimize_paths(batch, LASSO, np.array([penalty.pilot_lambda]), None, progress)
        norms = self.compute_variable_norms(pilot_paths, 0)
        numerators = np.outer(predictor_scales, self.blocks.penalty_factors**2)
        factors = np.divide(numerators, norms, out=np.full(norms.shape, np.inf), where=norms > 0)
        return np.where(self.blocks.forced, 0.0, factors)

    def compute_variable_norms(self, paths: Sequence[RegularizationPath], lambda_index: int) -> FloatArray:
        """Return the norm of each variable's standardized coefficients in each of `paths` at `lambda_index`.

        The result has shape (paths, variables).
        """
        squared_norms = []
        for path in paths:
            column_squares = np.sum(np.atleast_2d(path.beta[lambda_index]) ** 2, axis=0)
            variables = self.blocks.column_to_variable[path.columns]
            squared_norms.append(np.bincount(variables, column_squares, len(self.blocks)))
        return np.sqrt(squared_norms)


class SufficientStatsSolver(Solver):
    """Least squares from each fold's cross-products. Only a preconditioned penalty reads the rows."""

    def __init__(self, statistics: SufficientStats, blocks: VariableBlocks, row_count: int) -> None:
        self.statistics = statistics
        self.blocks = blocks
        self.family = FAMILIES["gaussian"]
        self.n_folds = len(statistics.cross_products)
        self.row_count = row_count
        self.batch_size = max(1, MAX_BATCH_GRAM_CELLS // statistics.layout.size**2)
        self.is_small = statistics.layout.size < MIN_THREADED_GRAM_SIZE

    def score_path(self, path: RegularizationPath, folds: BoolArray, measure: Measure) -> FloatArray:
        return self.statistics.compute_mean_squared_error(path, folds)

    def sum_weights(self, folds: BoolArray) -> float:
        return float(self.statistics.cross_products[folds, 0, 0].sum())

    def compute_correlations(self) -> FloatArray:
        return self.statistics.standardize_folds(self.all_folds).gram

    def _create_optimizer(self, batch: SampleBatch, /) -> PathOptimizer:
        samples = [self.statistics.standardize_folds(folds) for folds in batch.fold_masks]
        return PrecomputedGramOptimizer(self.blocks, samples, batch.tolerances)

    def _fit_ridge_paths(
        self, batch: SampleBatch, lambdas: FloatArray, progress: ProgressCallback, /
    ) -> Iterator[RegularizationPath]:
        is_forced = self.blocks.forced[self.blocks.column_to_variable]
        samples = map(self.statistics.standardize_folds, batch.fold_masks)
        return (fit_ridge_from_gram(sample, is_forced, lambdas, progress) for sample in samples)


class DataMatrixSolver(Solver):
    """Any family, from the in-memory predictor matrix. A sample is a vector of row weights, never a copy of rows."""

    def __init__(self, problem: Problem, fold_id: IntArray, n_folds: int) -> None:
        self.problem: Problem = problem
        self.blocks = problem.blocks
        self.family = problem.family
        self.fold_id: IntArray = fold_id
        self.n_folds = n_folds
        self.row_count = len(fold_id)
        self._scalings: dict[bytes, tuple[FloatArray, FloatArray]] = {}
        self.is_small = self.row_count * problem.matrix.column_count < MIN_THREADED_PROBLEM_CELLS
        batch_bytes = int(np.clip(problem.matrix.dense.nbytes // (2 * get_worker_count()), *BATCH_BYTES_RANGE))
        self.batch_size = max(1, batch_bytes // get_optimizer_class(self.family).estimate_sample_bytes(problem))

    def score_path(self, path: RegularizationPath, folds: BoolArray, measure: Measure) -> FloatArray:
        problem = self.problem
        test_mask = folds[self.fold_id]
        lambda_count = len(path.intercept)
        chunk_size = max(1, MAX_SCORED_PREDICTIONS // (int(test_mask.sum()) * path.intercept[0].size))
        if chunk_size >= lambda_count:
            chunks = [path]
        else:
            chunks = [path.take_lambdas(slice(i, i + chunk_size)) for i in range(0, lambda_count, chunk_size)]
        scores = [
            measure.score_held_out(problem.y, partial(chunk.predict, problem), problem.weights, test_mask)
            for chunk in chunks
        ]
        return np.concatenate(scores)

    def sum_weights(self, folds: BoolArray) -> float:
        return float(self.problem.weights @ folds[self.fold_id])

    def compute_correlations(self) -> FloatArray:
        # The statistics need a one-column outcome, which a survival outcome is not.
        problem = replace(self.problem, y=np.zeros(self.row_count))
        layout = CrossProductLayout.from_problem(problem)
        statistics = compute_sufficient_stats(problem, layout, np.zeros(self.row_count, np.int8), 1)
        return statistics.standardize_folds(np.ones(1, bool)).gram

    def compute_eigenvalues(self) -> FloatArray:
        column_count = self.problem.matrix.column_count
        if min(self.row_count, column_count) > MAX_EIGENVALUE_DIMENSION:
            raise InputError(
                f"Ridge's degrees of freedom cannot be computed for {self.row_count:,} rows and {column_count:,} "
                f"columns: one of the two must be at most {MAX_EIGENVALUE_DIMENSION:,}. "
                "Set `rule` to choose λ by cross-validation.",
                code="ridge_df_too_large",
            )
        if column_count <= self.row_count:
            return super().compute_eigenvalues()
        return RowSpaceDecomposition(self.problem, self.problem.weights).eigenvalues

    def _build_sample_weights(self, batch: SampleBatch) -> FloatArray:
        """Return the row weights of `batch`, of shape (samples, rows), with 0 outside each sample's folds."""
        return batch.fold_masks.take(self.fold_id, axis=1) * self.problem.weights

    def _create_optimizer(self, batch: SampleBatch, /) -> PathOptimizer:
        optimizer_class = get_optimizer_class(self.family)
        weights = self._build_sample_weights(batch)
        return optimizer_class(self.problem, weights, batch.tolerances, self._get_scaling(batch, weights))

    def _get_scaling(self, batch: SampleBatch, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the column means and inverse standard deviations of `batch`, whose row weights are `weights`.

        They are cached for a tall matrix, where they are small and every stage of a fit would repeat a pass for them.
        """
        matrix = self.problem.matrix
        key = batch.fold_masks.tobytes()
        scaling = self._scalings.get(key) or matrix.compute_standardization(weights / weights.sum(axis=1)[:, None])
        if matrix.row_count > matrix.column_count:
            self._scalings[key] = scaling
        mean, inverse_scale = scaling
        return mean, inverse_scale.copy()  # `exclude_columns` writes to it

    def _fit_ridge_paths(
        self, batch: SampleBatch, lambdas: FloatArray, progress: ProgressCallback, /
    ) -> Iterator[RegularizationPath] | None:
        if self.row_count >= min(self.problem.matrix.column_count, MAX_GRAM_SIZE):
            return None
        samples = zip(self._build_sample_weights(batch), batch.tolerances, strict=True)
        count = len(batch.fold_masks)
        return (
            fit_wide_ridge(
                self.problem, weights, lambdas, tolerance, scale_progress(progress, i / count, (i + 1) / count)
            )
            for i, (weights, tolerance) in enumerate(samples)
        )


def create_solver(
    problem: Problem, fold_id: IntArray | None = None, progress: ProgressCallback = ignore_progress
) -> Solver:
    """Return the fastest solver for `problem`, where row i is in fold `fold_id[i]`. By default there is one fold.

    The computation of any sufficient statistics is reported to `progress`.
    """
    if fold_id is None:
        fold_id = np.zeros(len(problem.y), np.int8)
    n_folds = int(fold_id.max()) + 1
    row_count = len(fold_id)
    column_count = problem.matrix.column_count
    layout = CrossProductLayout.from_problem(problem)
    is_narrow = column_count <= MAX_UNSCREENED_COLUMNS or column_count <= min(row_count, choose_max_gram_size(problem))
    statistics_bytes = 8 * n_folds * layout.size**2
    if problem.family.is_quadratic and is_narrow and statistics_bytes <= MAX_SUFFICIENT_STATS_BYTES:
        statistics = compute_sufficient_stats(problem, layout, fold_id, n_folds, progress)
        solver = SufficientStatsSolver(statistics, problem.blocks, row_count)
        solver.problem = problem
        solver.fold_id = fold_id
        return solver
    return DataMatrixSolver(problem, fold_id, n_folds)


def _subdivide_grid(lambdas: FloatArray, start_lambda: float) -> tuple[FloatArray, IntArray]:
    """Insert values into `lambdas` so that no step from `start_lambda` on has a ratio below `MIN_LAMBDA_STEP_RATIO`.

    Return the new grid, and the indices of `lambdas` within it.
    """
    grid: list[float] = []
    requested_indices = []
    min_inserted = start_lambda * MIN_INSERTED_LAMBDA_FRACTION
    current = start_lambda
    for lam in lambdas.tolist():
        current *= MIN_LAMBDA_STEP_RATIO
        while current > max(lam, min_inserted):
            grid.append(current)
            current *= MIN_LAMBDA_STEP_RATIO
        current = min(lam, current / MIN_LAMBDA_STEP_RATIO)
        requested_indices.append(len(grid))
        grid.append(lam)
    return np.array(grid), np.array(requested_indices)
