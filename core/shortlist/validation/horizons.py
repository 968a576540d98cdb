"""Observed against expected outcomes and, for survival, discrimination and calibration at several horizons."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from shortlist.families.risk_sets import compute_relative_risk
from shortlist.families.survival_outcome import ENTRY, EVENT, STRATUM, TIME, replace_columns
from shortlist.inference.kaplan_meier import estimate_kaplan_meier
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.validation.concordance import average_fold_concordance, compute_influence_interval
from shortlist.validation.decision_curve import (
    HORIZON,
    compute_horizon_metrics,
    get_max_follow_up,
    round_median_event_time,
)
from shortlist.validation.metrics import PENALIZED_PREFIX, HeldOutPredictions, Metrics, compute_jackknife_intervals

OE_RATIO = "oe_ratio"
# The default horizons, apart from the median, are these quantiles of the event times.
OUTER_HORIZON_QUANTILES = (0.25, 0.75)
MAX_RISK_BINS = 8
MIN_EVENTS_PER_RISK_BIN = 20
MIN_RISK_BINS = 2


def choose_horizons(y: FloatArray) -> tuple[float, ...]:
    """Return the quartiles of the event times of `y`, rounded, in increasing order and within follow-up.

    The median has two significant digits. The others have one, unless that moves them by over a quarter.
    """
    event_times = y[y[:, EVENT] > 0, TIME]
    median = round_median_event_time(y)
    horizons = {median}
    for time in np.quantile(event_times, OUTER_HORIZON_QUANTILES):
        for digits in (1, 2):
            rounded = float(f"{time:.{digits}g}")
            is_close = abs(rounded - time) <= min(time / 4, abs(median - time) / 2)
            if is_close and event_times.min() <= rounded < y[:, TIME].max():
                horizons.add(rounded)
                break
    return tuple(sorted(horizons))


def is_within_follow_up(predictions: HeldOutPredictions, horizon: float) -> bool:
    """Return whether `horizon` is from the first event of `predictions` up to, but not including, its last time."""
    y = predictions.y
    return bool(y[y[:, EVENT] > 0, TIME].min(initial=np.inf) <= horizon < get_max_follow_up(predictions))


def compute_expected_outcomes(predictions: HeldOutPredictions, class_or_horizon: float | None) -> FloatArray:
    """Return the penalized fit's expected outcome for each row of `predictions`.

    That is the mean, or the probability of the class or of the event by the time `class_or_horizon`. With entry
    times, it is the cumulative hazard over the row's time at risk up to that horizon (Crowson et al., 2016).
    """
    if class_or_horizon is None:
        return predictions.predict_mean()
    if predictions.family.levels:
        return predictions.predict_mean()[int(class_or_horizon)]
    if predictions.has_horizon:
        return predictions.predict_risk(class_or_horizon)
    y = predictions.y
    hazards = np.empty(len(y))
    for fold_rows, hazard in zip(predictions.rows_by_fold, predictions.baseline_hazards, strict=True):
        for stratum, stratum_rows in pd.Series(fold_rows).groupby(y[fold_rows, STRATUM]):
            rows = stratum_rows.to_numpy()
            table = hazard.by_stratum.get(int(stratum), hazard.pooled)
            limits = np.minimum(y[rows][:, [ENTRY, TIME]], class_or_horizon)
            hazards[rows] = np.diff(np.append(0, table[:, 1])[np.searchsorted(table[:, 0], limits, "right")])[:, 0]
    return hazards * compute_relative_risk(predictions.etas[PENALIZED_PREFIX])


def compare_observed_with_expected(
    predictions: HeldOutPredictions, expected: FloatArray, class_or_horizon: float | None
) -> Metrics:
    """Return the mean `observed` and `expected` outcome of `predictions`, and their `oe_ratio` with its interval.

    `expected` is from `compute_expected_outcomes` with `class_or_horizon`. The interval is symmetric on the log scale.
    """
    y = predictions.y
    if class_or_horizon is not None and predictions.family.levels:
        y = y == class_or_horizon
    elif class_or_horizon is not None and not predictions.has_horizon:
        y = y[:, EVENT] * (y[:, TIME] <= class_or_horizon)

    if y.ndim > 1 and class_or_horizon is not None:
        distinct_outcomes, outcome_index = _collapse_outcomes(y, class_or_horizon)

    def compute_means(omitted_block: int) -> Metrics:
        weights = predictions.weights * (predictions.block_id != omitted_block)
        if y.ndim > 1 and class_or_horizon is not None:
            outcome_weights = np.bincount(outcome_index, weights)
            is_present = outcome_weights > 0
            incidence = _estimate_incidence(
                distinct_outcomes[is_present], outcome_weights[is_present], class_or_horizon
            )
            observed = incidence["observed"]
        else:
            observed = weights @ y / weights.sum()
        mean_expected = weights @ expected / weights.sum()
        return {"observed": observed, "expected": mean_expected, "log_ratio": np.log(observed / mean_expected)}

    means = compute_jackknife_intervals(predictions, compute_means)
    ratio, low, high = np.exp([means[f"log_ratio{suffix}"] for suffix in ("", "_low", "_high")]).tolist()
    return {
        "observed": means["observed"],
        "expected": means["expected"],
        OE_RATIO: ratio,
        f"{OE_RATIO}_se": ratio * means["log_ratio_se"],
        f"{OE_RATIO}_low": low,
        f"{OE_RATIO}_high": high,
    }


def _collapse_outcomes(y: FloatArray, horizon: float) -> tuple[FloatArray, IntArray]:
    """Return rows of the survival outcome `y` in time order, and the index of the one that represents each row.

    One row represents all those that outlive `horizon`. That makes repeated Kaplan-Meier estimates faster.
    """
    order = np.argsort(y[:, TIME])
    last_index = min(int(np.sum(y[:, TIME] <= horizon)), len(y) - 1)
    outcome_index = np.empty(len(y), np.int64)
    outcome_index[order] = np.minimum(np.arange(len(y)), last_index)
    return y[order[: last_index + 1]], outcome_index


def _estimate_incidence(y: FloatArray, weights: FloatArray, horizon: float) -> Metrics:
    """Return the `observed` cumulative incidence of `y` by `horizon` under `weights`, with `low` and `high` limits.

    They are NaN if follow-up ends before `horizon` with a censored row.
    """
    estimate = estimate_kaplan_meier(y, weights, np.array([horizon])).iloc[0] if len(y) else None
    if estimate is None or (y[:, TIME].max() < horizon and estimate["survival"] > 0):
        return dict.fromkeys(("observed", "low", "high"), np.nan)
    return {"observed": 1 - estimate["survival"], "low": 1 - estimate["high"], "high": 1 - estimate["low"]}


def evaluate_horizons(
    predictions: HeldOutPredictions, horizons: Sequence[float], progress: ProgressCallback = ignore_progress
) -> pd.DataFrame:
    """Return the metrics of the survival `predictions` at each of `horizons`, which index the rows.

    The columns are the `events` by then, the rows still `at_risk`, `auc` and `brier`, and those of
    `compare_observed_with_expected`. With entry times, the `c_index` of the events by then replaces the first two
    metrics, and `observed` and `expected` count events. Each horizon is reported to `progress`.
    """
    y = predictions.y
    records = []
    for index, horizon in enumerate(horizons):
        progress(index / len(horizons), "Evaluating the horizons")
        has_event = y[:, EVENT] * (y[:, TIME] <= horizon)
        is_at_risk = y[:, TIME] > horizon
        calibration = compare_observed_with_expected(
            predictions, compute_expected_outcomes(predictions, horizon), horizon
        )
        if predictions.has_horizon:
            discrimination = compute_horizon_metrics(predictions, horizon)
        else:
            is_at_risk &= y[:, ENTRY] <= horizon
            truncated = replace(predictions, y=replace_columns(y, {EVENT: has_event}))
            concordance = average_fold_concordance(truncated, predictions.etas[PENALIZED_PREFIX])
            discrimination = compute_influence_interval(truncated, "c_index", concordance)
            total_weight = float(predictions.weights.sum())
            calibration |= {name: calibration[name] * total_weight for name in ("observed", "expected")}
        counts = {"events": int(has_event.sum()), "at_risk": int(is_at_risk.sum())}
        records.append({HORIZON: horizon} | counts | discrimination | calibration)
    return pd.DataFrame(records).set_index(HORIZON)


def compute_horizon_calibration(predictions: HeldOutPredictions, horizon: float) -> pd.DataFrame:
    """Return the mean `predicted` risk by `horizon` in quantile bins of `predictions`, and the `observed` one.

    The latter is the Kaplan-Meier or Aalen-Johansen estimate within the bin, with `low` and `high` 95% limits.
    """
    y = predictions.y
    risks = predictions.predict_risk(horizon)
    event_count = y[:, EVENT] @ (y[:, TIME] <= horizon)
    bin_count = int(np.clip(event_count // MIN_EVENTS_PER_RISK_BIN, MIN_RISK_BINS, MAX_RISK_BINS))
    bins = np.searchsorted(np.quantile(risks, np.arange(1, bin_count) / bin_count), risks)
    records = []
    for index in np.unique(bins):
        rows = bins == index
        weights = predictions.weights[rows]
        incidence = _estimate_incidence(y[rows], weights / weights.mean(), horizon)
        records.append({"predicted": np.average(risks[rows], weights=weights), "rows": len(weights)} | incidence)
    return pd.DataFrame(records).dropna()
