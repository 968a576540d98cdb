"""Nested cross-validation of the whole selection procedure, including the term search and the choice of λ."""

from dataclasses import replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from shortlist.design.basis_expansion import expand_matrix
from shortlist.design.design import Design
from shortlist.design.row_structure import RowStructure
from shortlist.inference.refit import fit_unpenalized_path
from shortlist.model.absolute_risk import BaselineHazard, estimate_baseline_hazard
from shortlist.model.prediction_intervals import ConformalIntervals, list_supported_levels
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection
from shortlist.selection.term_search.pilot import count_informative_rows
from shortlist.sensitivity.resampling import build_validation_folds, map_resamples
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, scale_progress
from shortlist.validation.decision_curve import compute_horizon_metrics
from shortlist.validation.metrics import (
    BASELINE_PREFIX,
    FORCED_PREFIX,
    PENALIZED_PREFIX,
    REFIT_PREFIX,
    HeldOutMetrics,
    HeldOutPredictions,
    assign_jackknife_blocks,
    compute_all_metrics,
    estimate_coverage,
)
from shortlist.validation.paired_comparison import fit_forced_variables

MODEL_LABELS = {PENALIZED_PREFIX: "Penalized fit", REFIT_PREFIX: "Refit"}
METRIC_LABELS = {
    "r2": "R²",
    "rmse": "RMSE",
    "auc": "AUC",
    "c_index": "C-index",
    "deviance": "Mean deviance",
    "deviance_explained": "Deviance explained",
    "error_rate": "Error rate",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "ks": "KS statistic",
    "oe_ratio": "Observed / expected",
    "coverage": "Coverage of the 90% interval",
}
MAX_REFIT_COLUMNS = 1000
# Ten folds alone give a noisy standard error, so random folds are divided into several jackknife blocks.
MIN_TOTAL_JACKKNIFE_BLOCKS = 20
SMALL_TABLE_BLOCKS_PER_FOLD = 3
MAX_SMALL_TABLE_ROWS = 20_000
# Above this many rows, only some of the random outer folds are tested.
PARTIAL_TESTING_ROW_THRESHOLD = 10_000
# This many test rows (or events, or groups) estimate a metric to about 0.01.
SUFFICIENT_TEST_SIZE = 4000
MIN_TESTED_FOLDS = 2
# The limit on the inner folds from each number of training rows on. More folds would select the same variables.
MAX_INNER_FOLDS_BY_MIN_ROWS = {1000: 5, 10_000: 3}
MIN_INNER_FOLDS = 3
NESTED_CV_STATUS_TEXT = "Running nested cross-validation"

# The indices of the training rows and of the test rows.
type Split = tuple[IntArray, IntArray]


class _FoldPredictions(NamedTuple):
    """One outer fold's test-row linear predictors by model prefix, and any survival parts of its penalized fit."""

    etas: dict[str, FloatArray]
    baseline_hazard: BaselineHazard | None
    competing_eta: FloatArray


def run_nested_cv(selection: FittedSelection, progress: ProgressCallback) -> HeldOutMetrics:
    """Estimate the accuracy of the procedure that produced `selection`, by repeating it in each outer fold.

    The outcome is winsorized within each training fold. The predictions are scored against the raw outcome.
    The fits report to `progress`.
    """
    design = selection.linear_design.without_frame()
    splits = build_outer_splits(selection)
    task = partial(_predict_outer_fold, design, selection.settings.replace(repeats=1), _ignores_folds(selection))
    fold_predictions = map_resamples(task, splits, scale_progress(progress, 0, 0.9), NESTED_CV_STATUS_TEXT)
    predictions = _concatenate_predictions(design.absorb_fixed_effects(), splits, fold_predictions)

    metrics = compute_all_metrics(predictions, scale_progress(progress, 0.9, 1, NESTED_CV_STATUS_TEXT))
    intervals = {}
    # Deviations from a level's own mean are smaller than the errors on new rows, so they cannot calibrate intervals.
    if predictions.has_intervals and not design.absorbed_effects:
        metrics |= estimate_coverage(predictions, _cross_validate_coverage(predictions))
        for prefix in predictions.etas.keys() - {BASELINE_PREFIX, FORCED_PREFIX}:
            means = predictions.predict_mean(prefix)
            intervals[prefix] = ConformalIntervals.from_predictions(predictions.y, means, predictions.weights)
    elif predictions.has_horizon:
        metrics |= compute_horizon_metrics(predictions)
    return HeldOutMetrics(metrics, predictions, intervals)


def build_outer_splits(selection: FittedSelection) -> list[Split]:
    """Return the outer splits for `selection`: all, or for a large table enough to test `SUFFICIENT_TEST_SIZE` rows."""
    folds = build_validation_folds(selection)
    structure = selection.design.structure
    split_count = len(folds.test)
    if structure.row_count > PARTIAL_TESTING_ROW_THRESHOLD and _has_random_folds(structure):
        effective_size = count_informative_rows(selection.design.problem)
        if structure.groups is not None:
            effective_size = min(effective_size, int(structure.groups.max()) + 1)
        split_count = max(ceil(split_count * SUFFICIENT_TEST_SIZE / effective_size), MIN_TESTED_FOLDS)
    return [
        (np.flatnonzero(train_mask[folds.fold_id]), np.flatnonzero(test_mask[folds.fold_id]))
        for train_mask, test_mask in zip(folds.train[:split_count], folds.test[:split_count], strict=True)
    ]


def _has_random_folds(structure: RowStructure) -> bool:
    """Return whether the folds of `structure` are neither time-ordered nor user-defined."""
    return structure.times is None and structure.folds is None


def _ignores_folds(selection: FittedSelection) -> bool:
    """Return whether the λ of `selection` is the preconditioned Lasso's default, in which the folds have no part."""
    settings = selection.settings
    is_default_rule = settings.rule == "guarded_1se" and settings.max_variables is None and settings.at_lambda is None
    return is_default_rule and selection.curve.projection_index is not None


def _fit_training_rows(
    design: Design, settings: Settings, train: IntArray, may_ignore_folds: bool, progress: ProgressCallback
) -> FittedSelection:
    """Run `fit_selection` with `settings` on the rows `train` of `design`, reporting to `progress`.

    If `may_ignore_folds`, a faster fit with `MIN_INNER_FOLDS` comes first, and is kept if its λ did not use
    the folds.
    """
    fold_limits = [limit for min_rows, limit in MAX_INNER_FOLDS_BY_MIN_ROWS.items() if len(train) >= min_rows]
    fold_count = min([settings.folds, *fold_limits])
    if may_ignore_folds and fold_count > MIN_INNER_FOLDS:
        selection = fit_selection(design, settings.replace(folds=MIN_INNER_FOLDS), progress, training_rows=train)
        if _ignores_folds(selection):
            return selection
    return fit_selection(design, settings.replace(folds=fold_count), progress, training_rows=train)


def _predict_outer_fold(
    design: Design, settings: Settings, may_ignore_folds: bool, split: Split, progress: ProgressCallback
) -> _FoldPredictions:
    """Fit the training rows of `split` in `design`, and predict its test rows with each model.

    `settings`, `may_ignore_folds` and `progress` are passed to `_fit_training_rows`.
    """
    train, test = split
    selection = _fit_training_rows(design, settings, train, may_ignore_folds, progress)

    training_problem = selection.design.problem
    fits = {PENALIZED_PREFIX: selection.solution}
    max_refit_columns = min(selection.design.source.total_df - 1, MAX_REFIT_COLUMNS)
    if training_problem.blocks.widths[selection.fitted_variables].sum() < max_refit_columns:
        fits[REFIT_PREFIX] = fit_unpenalized_path(training_problem, selection.fitted_variables)
    if (forced_fit := fit_forced_variables(selection.design)) is not None:
        fits[FORCED_PREFIX] = forced_fit

    test_problem = _build_test_problem(design, selection.design, test)
    etas = {prefix: fit.predict(test_problem, np.arange(len(test)))[0] for prefix, fit in fits.items()}
    if len(fixed_effect_variables := selection.design.fixed_effect_variables):
        baseline = fit_unpenalized_path(training_problem, fixed_effect_variables)
        etas[BASELINE_PREFIX] = baseline.predict(test_problem, np.arange(len(test)))[0]
    else:
        etas[BASELINE_PREFIX] = training_problem.predict_null_model(test_problem.offset)

    training_eta = selection.solution.predict(training_problem, np.arange(len(train)))[0]
    columns = training_problem.blocks.get_columns(selection.fitted_variables)
    means = selection.design.scaling[0][columns]
    slopes = selection.slopes[..., columns]
    hazard = estimate_baseline_hazard(training_problem, training_eta, columns, slopes, means, is_refit=False)
    competing_eta: FloatArray = np.zeros(len(test))
    if hazard is not None and hazard.competing_slopes is not None:
        competing_eta = test_problem.matrix.combine_columns(
            columns, means, hazard.competing_slopes, np.arange(len(test))
        )
    return _FoldPredictions(etas, hazard, competing_eta)


def _build_test_problem(design: Design, training_design: Design, test: IntArray) -> Problem:
    """Return the rows `test` of the linear `design` in the terms of `training_design`.

    Under absorbed fixed effects, the rows are deviations from their levels' effects in the whole table. The training
    rows were absorbed on their own, so no test row affects a slope.
    """
    encoding = training_design.encoding

    def expand_terms(problem: Problem) -> Problem:
        matrix = expand_matrix(problem.matrix, design.encoding, encoding)
        return replace(problem, matrix=matrix, blocks=training_design.blocks)

    if not design.absorbed_effects:
        return expand_terms(design.problem.take_rows(test))
    return design.with_terms(encoding, expand_terms(design.problem)).problem.take_rows(test)


def _concatenate_predictions(
    design: Design, splits: list[Split], fold_predictions: list[_FoldPredictions]
) -> HeldOutPredictions:
    """Join `fold_predictions` with the raw outcomes of `design`, keeping the models that every fold has.

    `splits` gives the test rows of each fold, in the same order.
    """
    test_sets = [test for _, test in splits]
    rows = np.concatenate(test_sets)
    fold_id = np.repeat(np.arange(len(test_sets)), [len(test) for test in test_sets])
    etas = {
        prefix: np.concatenate([fold.etas[prefix] for fold in fold_predictions], axis=-1)
        for prefix in fold_predictions[0].etas
        if all(prefix in fold.etas for fold in fold_predictions)
    }
    hazards = tuple(fold.baseline_hazard for fold in fold_predictions if fold.baseline_hazard is not None)

    blocks_per_fold = 1
    if _has_random_folds(design.structure):
        blocks_per_fold = ceil(MIN_TOTAL_JACKKNIFE_BLOCKS / len(test_sets))
        if len(rows) <= MAX_SMALL_TABLE_ROWS:
            blocks_per_fold = max(blocks_per_fold, SMALL_TABLE_BLOCKS_PER_FOLD)
    blocks_within_fold = [
        assign_jackknife_blocks(design.structure.take_rows(test), blocks_per_fold) for test in test_sets
    ]
    block_id = blocks_per_fold * fold_id + np.concatenate(blocks_within_fold)

    problem = design.problem
    competing_eta = np.concatenate([fold.competing_eta for fold in fold_predictions])
    return HeldOutPredictions(
        problem.family,
        problem.y[rows],
        problem.weights[rows],
        etas,
        fold_id,
        block_id,
        hazards,
        competing_eta,
        design.structure.take_rows(rows),
        rows,
    )


def _cross_validate_coverage(predictions: HeldOutPredictions) -> FloatArray:
    """Return 1 for each row of `predictions` inside the interval calibrated on the other folds, and otherwise 0."""
    means = predictions.predict_mean()
    levels = list_supported_levels(predictions.weights)
    is_covered = np.empty(len(predictions.y))
    for fold in np.unique(predictions.fold_id):
        in_fold = predictions.fold_id == fold
        intervals = ConformalIntervals.from_predictions(
            predictions.y[~in_fold], means[~in_fold], predictions.weights[~in_fold], levels
        )
        is_covered[in_fold] = predictions.compute_coverage_mask(intervals, in_fold)
    return is_covered
