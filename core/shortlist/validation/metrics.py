"""Held-out predictions, their accuracy metrics, and block-jackknife standard errors.

Nested cross-validation and external validation both use this module, so their metrics are comparable.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shortlist.design.row_source import InMemoryRowSource
from shortlist.design.row_structure import MIN_GROUPS, MIN_TIMES, RowStructure
from shortlist.families import Family
from shortlist.inference.maximum_likelihood import fit_unpenalized
from shortlist.model.absolute_risk import BaselineHazard, RiskInputs
from shortlist.model.prediction_intervals import DEFAULT_COVERAGE, ConformalIntervals, list_supported_levels
from shortlist.selection.folds import assign_folds
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

# The prefix of each model's metric names.
PENALIZED_PREFIX = ""
REFIT_PREFIX = "refit_"
BASELINE_PREFIX = "baseline_"
FORCED_PREFIX = "forced_"
_COMPARATOR_PREFIX = "comparator_"

CALIBRATION_SLOPE = "calibration_slope"
CALIBRATION_INTERCEPT = "calibration_intercept"
COVERAGE = "coverage"
KS = "ks"
# The suffixes of the keys of a metric's value, standard error and 95% limits.
METRIC_SUFFIXES = ("", "_se", "_low", "_high")

# The number of jackknife blocks is JACKKNIFE_ROW_BUDGET / rows, clipped to this range.
MIN_JACKKNIFE_BLOCKS = 10
MAX_JACKKNIFE_BLOCKS = 50
JACKKNIFE_ROW_BUDGET = 500_000
MAX_TIME_BLOCKS = 10
# The `omitted_block` that omits no rows.
NO_BLOCK = -1
# Predictions are treated as constant if their range is at most this fraction of their largest magnitude.
CONSTANT_PREDICTION_TOLERANCE = 1e-6
# An outcome varies if it has this many events or, without times, this many rows apart from its most frequent value.
MIN_INFORMATIVE_ROWS = 5
# The weight of the row that is added for each class, so that a class that does not occur has a finite intercept.
_PSEUDO_ROW_WEIGHT = 1e-9
# Confidence intervals are clipped to these bounds.
_METRIC_BOUNDS = {
    **dict.fromkeys(["auc", "c_index", "error_rate", "brier", COVERAGE, KS], (0.0, 1.0)),
    **dict.fromkeys(["r2", "deviance_explained"], (-np.inf, 1.0)),
    **dict.fromkeys(["rmse", "deviance"], (0.0, np.inf)),
}

type Metrics = dict[str, float]
# Computes metrics on the rows outside the jackknife block `omitted_block`, its only argument.
type JackknifeStatistic = Callable[[int], Metrics]


@dataclass(frozen=True, eq=False)
class HeldOutPredictions:
    """The outcomes and predictions of rows that were not used for training.

    Attributes:
        etas: The linear predictors, including any offset, by model prefix.
        fold_id: The index of the fit that predicted each row. Ranks are comparable only within a fold.
        block_id: Each row's jackknife block. Blocks are mutually independent, and each lies within one fold.
        baseline_hazards: For survival, the baseline hazards of each fold's penalized fit.
        competing_eta: With competing events, the penalized fit's linear predictor of those.
        structure: The rows' groups or times. None means independent rows.
        design_rows: In nested cross-validation, each row's index among the usable rows of the design.
    """

    family: Family
    y: FloatArray
    weights: FloatArray
    etas: Mapping[str, FloatArray]
    fold_id: IntArray
    block_id: IntArray
    baseline_hazards: tuple[BaselineHazard, ...] = ()
    competing_eta: FloatArray | float = 0.0
    structure: RowStructure | None = None
    design_rows: IntArray | slice = field(default_factory=lambda: slice(None))

    @property
    def has_horizon(self) -> bool:
        """Whether the outcome is a time to event whose risks by a horizon can be validated."""
        return bool(self.baseline_hazards and self.family.held_out_plots)

    @property
    def has_intervals(self) -> bool:
        """Whether the family supports prediction intervals, and the rows are enough for the default level."""
        return "observed" in self.family.held_out_plots and DEFAULT_COVERAGE in list_supported_levels(self.weights)

    @property
    def rows_by_fold(self) -> list[IntArray]:
        """The row indices of each fold, in order of `fold_id`."""
        return [np.flatnonzero(self.fold_id == fold) for fold in np.unique(self.fold_id)]

    @cached_property
    def has_varying_outcome(self) -> bool:
        """Whether the outcome has the `MIN_INFORMATIVE_ROWS` that discrimination and calibration need."""
        if self.family.is_relative:
            return self.family.count_effective_rows(self.y) >= MIN_INFORMATIVE_ROWS
        return len(self.y) - int(np.unique_counts(self.y).counts.max(initial=0)) >= MIN_INFORMATIVE_ROWS

    @property
    def baseline_offset(self) -> FloatArray:
        """The baseline model's linear predictor as a centered offset, with any exposure; zeros if a row has several."""
        eta = self.etas[BASELINE_PREFIX]
        return eta - np.average(eta, weights=self.weights) if eta.ndim == 1 else np.zeros(len(self.y))

    def take_rows(self, rows: IntArray) -> Self:
        """Return the predictions of `rows`, in their original folds and blocks."""
        has_rows = np.isin(np.unique(self.fold_id), self.fold_id[rows])
        return replace(
            self,
            y=self.y[rows],
            weights=self.weights[rows],
            etas={prefix: eta[..., rows] for prefix, eta in self.etas.items()},
            fold_id=self.fold_id[rows],
            block_id=self.block_id[rows],
            baseline_hazards=tuple(compress(self.baseline_hazards, has_rows)),
            competing_eta=np.broadcast_to(self.competing_eta, len(self.y))[rows],
            structure=self.structure and self.structure.take_rows(rows),
            design_rows=slice(None),
        )

    def pool_folds(self, block_count: int) -> Self:
        """Return these rows as one fold, in up to `block_count` new jackknife blocks. Predict risks before pooling."""
        block_id = assign_jackknife_blocks(self._get_resampling_structure(), block_count)
        return replace(self, fold_id=np.zeros_like(self.fold_id), block_id=block_id)

    def assign_independent_units(self) -> IntArray:
        """Return each row's group or time block, or its own index if the rows are independent."""
        structure = self._get_resampling_structure()
        if structure.times is not None:
            return structure.assign_time_blocks(MAX_TIME_BLOCKS)
        return np.arange(len(self.y)) if structure.groups is None else structure.groups

    def _get_resampling_structure(self) -> RowStructure:
        """Return `structure`, or independent rows if it has too few groups or times, as the rows of one centre have."""
        structure = self.structure or RowStructure(len(self.y))
        for codes, min_count in ((structure.times, MIN_TIMES), (structure.groups, MIN_GROUPS)):
            if codes is not None and codes.max() + 1 >= min_count:
                return RowStructure(len(self.y), groups=structure.groups, times=structure.times)
        return RowStructure(len(self.y))

    def compute_pooled_scores(self) -> FloatArray:
        """Return the penalized fit's linear predictor, less the mean of the baseline model's in each fold.

        A fold with more events was predicted by a fit on fewer, which would bias any ranking across the folds.
        """
        scores = self.etas[PENALIZED_PREFIX].copy()
        for rows in self.rows_by_fold:
            scores[..., rows] -= self.etas[BASELINE_PREFIX][..., rows].mean(axis=-1, keepdims=True)
        return scores

    def build_problem(self, x: FloatArray, offset: FloatArray) -> Problem:
        """Return the regression of the outcome on `x`, of shape (rows, columns), with `offset`."""
        y = self.y
        weights = self.weights / self.weights.mean()
        if level_count := len(self.family.levels):
            y = np.append(y, np.arange(level_count))
            x = np.vstack([x, np.tile(x.mean(axis=0), (level_count, 1))])
            weights = np.append(weights, np.full(level_count, _PSEUDO_ROW_WEIGHT))
            offset = np.append(offset, np.zeros(level_count))
        return replace(Problem.from_arrays(x, y, self.family), weights=weights, offset=offset)

    def predict_null_model(self) -> FloatArray:
        """Return the baseline model's linear predictor, with its intercepts refitted to these rows."""
        offset = self.baseline_offset
        return self.build_problem(np.empty((len(self.y), 0)), offset).predict_null_model(offset)

    def predict_mean(self, prefix: str = PENALIZED_PREFIX) -> FloatArray:
        """Return the predictions of the model `prefix` on the response scale."""
        return self.family.compute_mean(self.etas[prefix])

    @cached_property
    def _risks_by_horizon(self) -> dict[float, FloatArray]:
        return {}

    def predict_risk(self, horizon: float) -> FloatArray:
        """Return the penalized fit's probability of the event by `horizon`, from each fold's baseline hazards."""
        if horizon in self._risks_by_horizon:
            return self._risks_by_horizon[horizon]
        inputs = np.broadcast_arrays(*RiskInputs.from_outcome(self.y, self.competing_eta))
        risks = np.empty(len(self.y))
        for rows, hazard in zip(self.rows_by_fold, self.baseline_hazards, strict=True):
            fold_inputs = RiskInputs(*(values[rows] for values in inputs))
            risks[rows] = hazard.compute_risk(horizon, self.etas[PENALIZED_PREFIX][rows], fold_inputs)
        self._risks_by_horizon[horizon] = risks
        return risks

    def compute_coverage_mask(self, intervals: ConformalIntervals, rows: BoolArray | slice = slice(None)) -> BoolArray:
        """Return whether the outcome of each of `rows` lies within `intervals` around its penalized prediction."""
        low, high = intervals.compute_bounds(self.family.compute_mean(self.etas[PENALIZED_PREFIX][rows]))
        return (low <= self.y[rows]) & (self.y[rows] <= high)


class HeldOutMetrics(dict[str, float]):
    """Metrics keyed by model prefix and name. The suffixes `_se`, `_low` and `_high` give the SE and 95% interval.

    Attributes:
        predictions: The predictions that the metrics were computed from.
        intervals: The prediction intervals by model prefix, for a family that supports them.
    """

    def __init__(
        self, metrics: Mapping[str, float], predictions: HeldOutPredictions, intervals: Mapping[str, ConformalIntervals]
    ) -> None:
        super().__init__(metrics)
        self.predictions = predictions
        self.intervals = intervals


def choose_block_count(row_count: int) -> int:
    """Return the number of jackknife blocks for `row_count` rows."""
    return int(np.clip(JACKKNIFE_ROW_BUDGET // row_count, MIN_JACKKNIFE_BLOCKS, MAX_JACKKNIFE_BLOCKS))


def assign_jackknife_blocks(structure: RowStructure, block_count: int) -> IntArray:
    """Assign the rows of `structure` to at most `block_count` time blocks, or random blocks that keep groups intact.

    The seed is fixed. The blocks are not stratified, which would hide the sampling variance of the event rate.
    """
    if structure.times is not None:
        return structure.assign_time_blocks(min(block_count, MAX_TIME_BLOCKS))
    return assign_folds(replace(structure, strata=None), block_count, seed=(0,))


def compute_all_metrics(predictions: HeldOutPredictions, progress: ProgressCallback = ignore_progress) -> Metrics:
    """Return the counts of `rows` and `folds`, and the prefixed metrics of every model in `predictions`.

    Each jackknife replicate is reported to `progress`.
    """
    metrics = {"rows": float(len(predictions.y)), "folds": float(len(np.unique(predictions.fold_id)))}
    model_count = len(predictions.etas)
    for index, prefix in enumerate(predictions.etas):
        start, middle, end = (index + np.array([0, 0.5, 1])) / model_count
        model_metrics = compute_model_metrics(predictions, prefix, scale_progress(progress, start, middle))
        if prefix in (PENALIZED_PREFIX, REFIT_PREFIX):
            model_metrics |= estimate_calibration(predictions, prefix, scale_progress(progress, middle, end))
        metrics |= {prefix + name: value for name, value in model_metrics.items()}
    return metrics


def compute_model_metrics(
    predictions: HeldOutPredictions, prefix: str, progress: ProgressCallback = ignore_progress
) -> Metrics:
    """Return the family's metrics for the model `prefix`, as weighted means over the folds of `predictions`.

    The metric names have no prefix. The jackknife reports to `progress`.
    """
    return compute_jackknife_intervals(predictions, _build_metric_statistic(predictions, prefix), progress)


def estimate_calibration(
    predictions: HeldOutPredictions, prefix: str, progress: ProgressCallback = ignore_progress
) -> Metrics:
    """Return the calibration slope and intercept of the model `prefix` in `predictions`, where the family has them.

    The jackknife reports to `progress`.
    """
    return compute_jackknife_intervals(predictions, partial(_fit_calibration, predictions, prefix), progress)


def compute_metric_difference(
    predictions: HeldOutPredictions, prefix: str, reference_prefix: str = PENALIZED_PREFIX
) -> Metrics:
    """Return `lead`: the family's first metric for the model `prefix`, minus that of the model `reference_prefix`.

    Both are scored on the held-out rows of `predictions`.
    """
    name = predictions.family.metric_names[0]
    compute_model = _build_metric_statistic(predictions, prefix)
    compute_reference = _build_metric_statistic(predictions, reference_prefix)

    def compute_difference(omitted_block: int) -> Metrics:
        return {"lead": compute_model(omitted_block)[name] - compute_reference(omitted_block)[name]}

    return compute_jackknife_intervals(predictions, compute_difference)


def compare_with_penalized_fit(predictions: HeldOutPredictions, eta: FloatArray) -> Metrics:
    """Return the family's metrics and the `lead` of another model, whose `eta` covers the rows of `predictions`."""
    extended = replace(predictions, etas={**predictions.etas, _COMPARATOR_PREFIX: eta})
    return compute_model_metrics(extended, _COMPARATOR_PREFIX) | compute_metric_difference(extended, _COMPARATOR_PREFIX)


def estimate_coverage(predictions: HeldOutPredictions, is_covered: BoolArray | FloatArray) -> Metrics:
    """Return `coverage`: the weighted mean of `is_covered`, which has an entry for each row of `predictions`."""

    def compute_coverage(omitted_block: int) -> Metrics:
        weights = predictions.weights * (predictions.block_id != omitted_block)
        return {COVERAGE: float(np.average(is_covered, weights=weights))}

    return compute_jackknife_intervals(predictions, compute_coverage)


def compute_jackknife_intervals(
    predictions: HeldOutPredictions, statistic: JackknifeStatistic, progress: ProgressCallback = ignore_progress
) -> Metrics:
    """Return each metric of `statistic` on all rows, with its `_se`, `_low` and `_high` from the block jackknife.

    The jackknife omits each block of `predictions.block_id` in turn, reporting to `progress`.
    """
    blocks = np.unique(predictions.block_id).tolist()
    with np.errstate(invalid="ignore", divide="ignore"):
        estimates = statistic(NO_BLOCK)
        replicates = []
        for index, block in enumerate(blocks):
            progress(index / len(blocks), "Estimating standard errors")
            replicates.append(statistic(block))
        df = len(blocks) - 1
        standard_errors = np.sqrt(df * pd.DataFrame(replicates).var(ddof=0))
    metrics: Metrics = {}
    for name, estimate in estimates.items():
        metrics |= build_interval(name, estimate, standard_errors[name], stdtrit(df, 0.975))
    return metrics


def build_interval(name: str, estimate: float, se: float, quantile: float) -> Metrics:
    """Return the metric `name` as `estimate`, with its `se` and the limits at `quantile` standard errors from it."""
    low, high = np.clip(estimate + quantile * se * np.array([-1, 1]), *_METRIC_BOUNDS.get(name, (-np.inf, np.inf)))
    return {name: float(estimate), f"{name}_se": float(se), f"{name}_low": float(low), f"{name}_high": float(high)}


def rename_metric(metrics: Mapping[str, float], name: str, new_name: str) -> Metrics:
    """Return only the metric `name` of `metrics`, with its standard error and limits, under `new_name`."""
    return {new_name + suffix: metrics[name + suffix] for suffix in METRIC_SUFFIXES}


def _build_metric_statistic(predictions: HeldOutPredictions, prefix: str) -> JackknifeStatistic:
    """Return a statistic that computes the family's metrics for the model `prefix` in `predictions`.

    Omitting a block changes the scores of only one fold, so the other folds' scores are cached.
    """
    rows_by_fold = predictions.rows_by_fold
    blocks_by_fold = [set(np.unique(predictions.block_id[rows]).tolist()) for rows in rows_by_fold]

    @cache
    def score_fold(fold: int, omitted_block: int) -> Metrics:
        rows = rows_by_fold[fold]
        rows = rows[predictions.block_id[rows] != omitted_block]
        return _score_rows(predictions, prefix, rows) if len(rows) else {}

    def compute_metrics(omitted_block: int) -> Metrics:
        fold_scores = []
        for fold, blocks in enumerate(blocks_by_fold):
            if scores := score_fold(fold, omitted_block if omitted_block in blocks else NO_BLOCK):
                fold_scores.append(scores)
        values = np.array([list(scores.values()) for scores in fold_scores])
        weights = [scores["weight"] for scores in fold_scores]
        # Each mean omits the folds in which that score is undefined (NaN).
        means = weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values))
        mean_scores = dict(zip(fold_scores[0], means, strict=True))
        return {name: _derive_metric(name, mean_scores) for name in predictions.family.metric_names}

    return compute_metrics


def _score_rows(predictions: HeldOutPredictions, prefix: str, rows: IntArray) -> Metrics:
    """Return the family's measures for the model `prefix` on `rows` of `predictions`.

    The result also has the other inputs of `_derive_metric`.
    """
    family = predictions.family
    y = predictions.y[rows]
    weights = predictions.weights[rows]
    eta = predictions.etas[prefix][..., rows]
    scores = {name: float(measure.score(y, eta, weights)) for name, measure in family.measures.items()}
    if {"rmse", "brier"} & set(family.metric_names):
        scores["squared_error"] = float(np.average((y - family.compute_mean(eta)) ** 2, weights=weights))
    null_eta = predictions.etas[BASELINE_PREFIX][..., rows]
    scores["null_deviance"] = float(family.compute_mean_deviance(y, null_eta, weights))
    scores["weight"] = float(weights.sum())
    return scores


def _derive_metric(name: str, mean_scores: Metrics) -> float:
    """Compute the metric `name` from `mean_scores`, the means over folds of the output of `_score_rows`."""
    match name:
        case "r2" | "deviance_explained":
            return 1 - np.divide(mean_scores["deviance"], mean_scores["null_deviance"])
        case "rmse":
            return np.sqrt(mean_scores["squared_error"])
        case "brier":
            return mean_scores["squared_error"]
        case _:
            return mean_scores[name]


def _fit_calibration(predictions: HeldOutPredictions, prefix: str, omitted_block: int) -> Metrics:
    """Return the calibration slope and intercept (Cox, 1958) of the model `prefix` in `predictions`.

    The rows of `omitted_block` are excluded. The slope is from regressing the outcome on the linear
    predictor, and is NaN for constant predictions. The intercept is fitted with the slope fixed at 1. The
    result is empty if each row has several linear predictors.
    """
    family = predictions.family
    if predictions.etas[prefix].ndim > 1:
        return {}
    is_included = predictions.block_id != omitted_block
    y = predictions.y[is_included]
    weights = predictions.weights[is_included]
    eta = predictions.etas[prefix][is_included]
    null_eta = predictions.etas[BASELINE_PREFIX][is_included]
    # Subtracting the null model removes any offset, and the differences between the folds' training means.
    centered_eta = eta - null_eta
    problem = Problem.from_arrays(centered_eta[:, None], y, family)

    def build_row_source(offset: FloatArray) -> InMemoryRowSource:
        return InMemoryRowSource(replace(problem, weights=weights / weights.mean(), offset=offset))

    metrics = {CALIBRATION_SLOPE: np.nan}
    if np.ptp(centered_eta) > CONSTANT_PREDICTION_TOLERANCE * (np.abs(eta).max() or 1):
        metrics[CALIBRATION_SLOPE] = fit_unpenalized(build_row_source(null_eta), np.arange(1)).slopes[0]
    if not family.is_relative:
        metrics[CALIBRATION_INTERCEPT] = float(fit_unpenalized(build_row_source(eta), np.arange(0)).intercept)
    return metrics
