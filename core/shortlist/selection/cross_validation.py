"""Cross-validation of a penalty over a λ grid that is extended or stopped early according to the scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shortlist.design.row_structure import RowStructure
from shortlist.families import Measure
from shortlist.messages.errors import InputError
from shortlist.selection.cv_curve import CVCurve, FoldScores
from shortlist.selection.folds import Folds, choose_repeat_count, make_repeated_folds
from shortlist.settings import Settings
from shortlist.solvers.grouped_solver import create_grouped_solver
from shortlist.solvers.penalties import LASSO, PENALTIES, Penalty, PenaltyShape
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.solver import Solver
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import get_worker_count, limit_blas_threads, map_in_threads

GRID_POINTS = 100
EXTENSION_POINTS = 25
L1_RATIO_GRID = (0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
# An expensive grid is fitted in stages, and may stop once the best λ is more than this many points back.
EARLY_STOPPING_POINTS = 10
# The same for `find_minimum`, whose first stage is twice as long.
COARSE_STAGE_POINTS = 4
# Above this many rows the curve is smooth enough for slow fits to use every second λ.
COARSE_GRID_ROW_THRESHOLD = 5000
COARSE_GRID_STRIDE = 2
# Least-squares fits on up to this many columns are fast at every λ.
MAX_FAST_COLUMNS = 150
# Above this many rows, the pass over the data that each stage needs costs more than early stopping saves.
MAX_EARLY_STOPPING_ROWS = 1_000_000
# The numbers of active columns above which any fit, or a fit by Newton steps, is expensive.
EXPENSIVE_MODEL_SIZE = 1500
EXPENSIVE_NEWTON_MODEL_SIZE = 200
# A change in score below this fraction of its standard error counts as a plateau.
PLATEAU_SE_FRACTION = 1e-3


class CVRepeat(NamedTuple):
    """One repeat of cross-validation: its `folds`, and a `solver` set up for them."""

    solver: Solver
    folds: Folds


class _RepeatResult(NamedTuple):
    """The fits and scores of one repeat over one stage of the grid.

    Attributes:
        paths: Each fold's fit at the last λ. In the first repeat, the whole path on all rows follows.
        selection_scores: For a relaxed penalty, the ordinary Lasso's scores. Otherwise uninitialized.
    """

    paths: list[RegularizationPath]
    scores: FoldScores
    selection_scores: FoldScores
    unconverged_count: int


@dataclass(frozen=True, eq=False)
class CrossValidator:
    """Fixed `repeats` of the folds of one problem, on which any penalty can be scored by `measure`.

    Any `tolerance` replaces the solver's defaults, as in `Solver.fit_paths`.
    """

    repeats: Sequence[CVRepeat]
    measure: Measure
    tolerance: float | None = None

    @classmethod
    def from_problem(
        cls, problem: Problem, structure: RowStructure, settings: Settings, progress: ProgressCallback = ignore_progress
    ) -> CrossValidator:
        """Assign the folds that `settings` and `structure` require, and create a solver of `problem` per repeat.

        Each solver's setup is reported to `progress`.
        """
        repeat_count = settings.repeats or choose_repeat_count(
            structure.row_count, problem.matrix.column_count, problem.family, settings
        )
        repeats = [
            CVRepeat(create_grouped_solver(problem, folds.fold_id, progress), folds)
            for folds in make_repeated_folds(structure, settings.folds, repeat_count, settings.seed)
        ]
        return cls(repeats, problem.family.get_measure(settings.measure))

    @property
    def solver(self) -> Solver:
        """The first repeat's solver, which also fits the path on all rows."""
        return self.repeats[0].solver

    def tune_penalty(self, settings: Settings, progress: ProgressCallback = ignore_progress) -> CVCurve:
        """Return the curve of `settings.penalty`, reporting to `progress`.

        Any `l1_ratio="cv"` or adaptive Lasso pilot is tuned first.
        """
        kind = PENALTIES[settings.penalty]
        lambdas = None if settings.lambdas is None else np.array(settings.lambdas)
        if not kind.is_tuned:
            return self.compute_curve(Penalty.from_name(kind.name), np.zeros(1), progress)
        if kind.is_adaptive:
            pilot = self.compute_curve(LASSO, None, scale_progress(progress, 0, 0.5))
            penalty = Penalty.from_name(kind.name, pilot_lambda=float(pilot.lambdas[pilot.best_index]))
            return self.compute_curve(penalty, lambdas, scale_progress(progress, 0.5, 1))

        l1_ratios: Sequence[float]
        if settings.l1_ratio != "cv":
            l1_ratios = [float(settings.l1_ratio)]
        elif kind.l1_ratio is None:
            l1_ratios = L1_RATIO_GRID
        else:
            l1_ratios = [kind.l1_ratio]
        curves = []
        for index, l1_ratio in enumerate(l1_ratios):
            curve_progress = scale_progress(progress, index / len(l1_ratios), (index + 1) / len(l1_ratios))
            penalty = Penalty.from_name(kind.name, l1_ratio)
            curves.append(self.compute_curve(penalty, lambdas, curve_progress, stop_early=settings.shapes))
        # The reversed order resolves ties in favor of the largest l1_ratio.
        return min(reversed(curves), key=lambda curve: self.measure.sign * curve.mean[curve.best_index])

    @limit_blas_threads()
    def compute_curve(
        self,
        penalty: Penalty,
        lambdas: FloatArray | None,
        progress: ProgressCallback = ignore_progress,
        stop_early: bool = False,
    ) -> CVCurve:
        """Cross-validate `penalty` at every one of `lambdas`, reporting to `progress`.

        If `lambdas` is None, the adaptive default grid is used. With `stop_early`, a default grid of slow fits
        also ends once larger models have stopped improving the score.
        """
        if lambdas is not None:
            return self._extend_curve(None, [], penalty, lambdas, progress)[0]
        solver = self.solver
        stop_early = stop_early and penalty.is_sparse
        stride = _choose_grid_stride(solver) if stop_early else 1
        stop_early = stop_early and _benefits_from_early_stopping(solver)
        grid, default_point_count = build_default_grid(solver, penalty, stride, scale_progress(progress, 0, 0))
        n_iter_no_change = EARLY_STOPPING_POINTS // stride

        warm_starts: list[list[RegularizationPath]] = []
        curve = None
        start = 0
        while True:
            stage_size = _choose_stage_size(solver, penalty, stride, stop_early, start)
            stop = start + (stage_size or (EXTENSION_POINTS if start else default_point_count))
            stage_progress = scale_progress(
                progress,
                _estimate_grid_progress(start, default_point_count),
                _estimate_grid_progress(stop, default_point_count),
            )
            curve, warm_starts = self._extend_curve(curve, warm_starts, penalty, grid[start:stop], stage_progress)
            start = len(curve.lambdas)
            if (
                start >= len(grid)
                or (start >= default_point_count and not _is_still_improving(curve))
                or (stage_size and _is_past_minimum(curve, n_iter_no_change))
                or (stop_early and _has_grown_without_improving(curve, n_iter_no_change))
            ):
                return curve

    @limit_blas_threads()
    def find_minimum(self, penalty: Penalty, lambdas: FloatArray, progress: ProgressCallback) -> CVCurve:
        """Cross-validate `penalty` down the coarse grid `lambdas` until past its minimum, reporting to `progress`.

        The whole grid is fitted at once if that is faster than stages.
        """
        stage_size = COARSE_STAGE_POINTS if _benefits_from_early_stopping(self.solver) else len(lambdas)
        warm_starts: list[list[RegularizationPath]] = []
        curve = None
        start = 0
        while curve is None or (start < len(lambdas) and not _is_past_minimum(curve, COARSE_STAGE_POINTS)):
            stop = min(max(start, stage_size) + stage_size, len(lambdas))
            stage_progress = scale_progress(progress, start / len(lambdas), stop / len(lambdas))
            curve, warm_starts = self._extend_curve(curve, warm_starts, penalty, lambdas[start:stop], stage_progress)
            start = stop
        return curve

    def _extend_curve(
        self,
        curve: CVCurve | None,
        warm_starts: list[list[RegularizationPath]],
        penalty: Penalty,
        lambdas: FloatArray,
        progress: ProgressCallback,
    ) -> tuple[CVCurve, list[list[RegularizationPath]]]:
        """Append the scores of `penalty` at `lambdas` to `curve`, reporting to `progress`.

        If `curve` is None, a new curve is started.

        Returns:
            The extended curve, and the `warm_starts` (by repeat and fold) for the next extension.
        """
        fraction_by_repeat = [0.0] * len(self.repeats)

        def run_repeat(repeat_index: int) -> _RepeatResult:
            def report_progress(fraction: float, _status_text: str) -> None:
                fraction_by_repeat[repeat_index] = fraction
                progress(sum(fraction_by_repeat) / len(fraction_by_repeat), "Cross-validating")

            repeat_warm_starts = warm_starts[repeat_index] if warm_starts else None
            return self._score_repeat(repeat_index, penalty, lambdas, repeat_warm_starts, report_progress)

        repeat_indices = range(len(self.repeats))
        # Many repeats divide evenly among the threads. With few, the solver parallelizes over the folds instead.
        if len(repeat_indices) >= 2 * get_worker_count():
            results = map_in_threads(run_repeat, repeat_indices)
        else:
            results = [run_repeat(repeat_index) for repeat_index in repeat_indices]

        path = results[0].paths[-1]
        results[0].paths[-1] = path.last_fit
        unconverged_count = sum(result.unconverged_count for result in results)
        scores = tuple(result.scores for result in results)
        selection_scores = tuple(result.selection_scores for result in results) if path.selection_path else ()
        if selection_scores and curve is None and lambdas[0] >= self.solver.compute_lambda_max(penalty):
            # The model on all rows is empty here. A fold whose λ_max is larger already selects a variable, and its
            # relaxed fit would credit the empty model with that variable's whole effect.
            for relaxed, ordinary in zip(scores, selection_scores, strict=True):
                relaxed.values[:, 0] = ordinary.values[:, 0]
        if curve is not None:
            scores = tuple(map(FoldScores.concatenate, curve.repeats, scores))
            selection_scores = tuple(map(FoldScores.concatenate, curve.selection_repeats, selection_scores))
            lambdas = np.append(curve.lambdas, lambdas)
            path = curve.path.concatenate(path)
            unconverged_count += curve.unconverged_count
        curve = CVCurve(
            penalty, self.measure, self.solver.blocks, lambdas, scores, path, unconverged_count, selection_scores
        )
        return curve, [result.paths for result in results]

    def _score_repeat(
        self,
        repeat_index: int,
        penalty: Penalty,
        lambdas: FloatArray,
        warm_starts: list[RegularizationPath] | None,
        progress: ProgressCallback,
    ) -> _RepeatResult:
        """Fit and score `penalty` at `lambdas` on every split of repeat `repeat_index`, reporting to `progress`.

        Repeat 0 also fits all rows. Any `warm_starts` holds, for each of those fits, the path that it continues.

        Raises:
            InputError: If the measure is defined in fewer than two folds.
        """
        solver, folds = self.repeats[repeat_index]
        training_masks = np.vstack([folds.train, solver.all_folds]) if repeat_index == 0 else folds.train
        split_count = len(folds.test)
        scores, selection_scores = np.empty((2, split_count, len(lambdas)))
        unconverged_counts = np.zeros(len(training_masks), np.int64)

        def score_split(split_index: int, path: RegularizationPath) -> RegularizationPath:
            """Record the held-out scores of `path` for `split_index`, and return the part that must stay in memory."""
            unconverged_counts[split_index] = np.count_nonzero(~path.converged)
            if split_index == split_count:  # the fit on all rows
                return path
            test_mask = folds.test[split_index]
            scores[split_index] = solver.score_path(path, test_mask, self.measure)
            if path.selection_path:
                selection_scores[split_index] = solver.score_path(path.selection_path, test_mask, self.measure)
            return path.last_fit

        paths = solver.fit_paths(
            training_masks, penalty, lambdas, warm_starts, progress, self.tolerance, reduce_path=score_split
        )
        if np.count_nonzero(~np.isnan(scores).any(axis=1)) < 2:
            raise InputError(
                f"The {self.measure.label} needs events and non-events in each fold. "
                "Reduce `folds`, or set `measure` to 'deviance'.",
                code="measure_undefined_in_folds",
            )
        fold_weights = np.array([solver.sum_weights(mask) for mask in folds.test])
        return _RepeatResult(
            paths,
            FoldScores(scores, fold_weights),
            FoldScores(selection_scores, fold_weights),
            int(unconverged_counts.sum()),
        )


def build_default_grid(
    solver: Solver, penalty: Penalty, stride: int = 1, progress: ProgressCallback = ignore_progress
) -> tuple[FloatArray, int]:
    """Build a decreasing log-spaced λ grid for `penalty` on the data of `solver`, keeping every `stride`-th point.

    Any fit that the top of the grid needs reports to `progress`.

    Returns:
        The grid, including every possible extension, and the number of its points before the extensions.
    """
    lambda_max = solver.compute_lambda_max(penalty, progress)
    if lambda_max == 0:  # the null model's gradient is zero, so every λ gives the same fit
        return np.array([solver.null_fit.predictor_scale]), 1
    if not penalty.is_sparse:
        default_decades = 7
    elif penalty.kind.is_adaptive:
        default_decades = 5
    elif solver.blocks.starts[-1] > solver.row_count:
        default_decades = 2
    else:
        default_decades = 4
    max_decades = 8 if penalty.is_sparse else 12
    exponents = np.arange(0, max_decades, default_decades / (GRID_POINTS - 1))[::stride]
    return lambda_max * 10.0**-exponents, GRID_POINTS // stride


def _estimate_grid_progress(point_count: int, default_point_count: int) -> float:
    """Return the progress fraction after `point_count` λ values.

    The last 10% is reserved for extensions beyond the first `default_point_count` values.
    """
    if point_count <= default_point_count:
        return 0.9 * point_count / default_point_count
    return 1 - 0.1 * default_point_count / point_count


def _choose_grid_stride(solver: Solver) -> int:
    """Return `COARSE_GRID_STRIDE` if `solver` has many rows and slow fits, and otherwise 1."""
    return COARSE_GRID_STRIDE if solver.row_count > COARSE_GRID_ROW_THRESHOLD and _has_slow_fits(solver) else 1


def _choose_stage_size(solver: Solver, penalty: Penalty, stride: int, stop_early: bool, start: int) -> int | None:
    """Return the number of λ values to fit between stopping checks, or None to fit the default grid at once.

    Stages save time where the large models at small λ would dominate the cost.

    Args:
        solver: Its family and dimensions determine the cost of a fit.
        penalty: Ridge is fitted in stages only where the second half of its grid would be slow and saturated.
        stride: The grid keeps one in this many points of the default grid.
        stop_early: Whether the grid may end once larger models stop improving the score, which needs stages.
        start: The number of λ values that have been fitted.
    """
    # With more columns than rows, the small λ of these families nearly separate the rows, and are slow to fit.
    has_slow_tail = solver.blocks.starts[-1] > solver.row_count and not solver.family.has_diagonal_hessian
    if not penalty.is_sparse:
        return GRID_POINTS // 2 if has_slow_tail else None
    uses_newton_steps = not solver.family.is_quadratic
    if stop_early and stride > 1 and uses_newton_steps:
        return EARLY_STOPPING_POINTS // stride
    max_model_size = min(solver.row_count, solver.blocks.starts[-1])
    if max_model_size > EXPENSIVE_MODEL_SIZE or (has_slow_tail and 0 < start < GRID_POINTS):
        return EARLY_STOPPING_POINTS
    is_nonconvex = penalty.kind.shape != PenaltyShape.CONSTANT
    is_expensive = uses_newton_steps and (max_model_size > EXPENSIVE_NEWTON_MODEL_SIZE or is_nonconvex)
    if stop_early or has_slow_tail or is_expensive:
        return EXTENSION_POINTS
    return None


def _has_slow_fits(solver: Solver) -> bool:
    """Return whether `solver` needs Newton steps or has over `MAX_FAST_COLUMNS` columns."""
    return not solver.family.is_quadratic or solver.blocks.starts[-1] > MAX_FAST_COLUMNS


def _benefits_from_early_stopping(solver: Solver) -> bool:
    """Return whether skipping small λ values saves `solver` more time than the extra stages cost."""
    return _has_slow_fits(solver) and solver.row_count <= MAX_EARLY_STOPPING_ROWS


def _is_still_improving(curve: CVCurve) -> bool:
    """Return whether the last λ of `curve` is the best, and the score has not reached a plateau."""
    if curve.best_index != len(curve.lambdas) - 1:
        return False
    recent_change = abs(curve.mean[-1] - curve.mean[-EARLY_STOPPING_POINTS])
    return bool(recent_change > PLATEAU_SE_FRACTION * curve.se[-1])


def _has_grown_without_improving(curve: CVCurve, n_iter_no_change: int) -> bool:
    """Return whether the last `n_iter_no_change` points of `curve` are past the best λ, with a much larger model.

    Much larger means 1.5 times the best model's variables plus 5, or all the variables.
    """
    model_sizes = curve.n_selected
    variable_count = len(curve.blocks) - len(curve.blocks.interactions)
    has_grown = model_sizes[-1] >= min(1.5 * model_sizes[curve.best_index] + 5, variable_count)
    return bool(has_grown and curve.best_index < len(model_sizes) - n_iter_no_change)


def _is_past_minimum(curve: CVCurve, n_iter_no_change: int) -> bool:
    """Return whether the last `n_iter_no_change` points of `curve` are past the best λ, the last 3 by over 1 SE."""
    excess_over_threshold = curve.measure.sign * (curve.mean[-3:] - curve.one_se_threshold)
    return curve.best_index < len(curve.lambdas) - n_iter_no_change and bool((excess_over_threshold > 0).all())
