"""Threshold metrics and decision curves for predicted event probabilities, and survival metrics at a horizon."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shortlist.families.measures import compute_auc
from shortlist.families.survival_outcome import COMPETING, expand_outcome
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray
from shortlist.validation.metrics import HeldOutPredictions, Metrics, compute_jackknife_intervals

DECISION_CURVE_POINTS = 60
HORIZON = "horizon"


@dataclass(frozen=True, eq=False)
class EventProbabilities:
    """For each row: the event indicator `y` (0 or 1), its predicted probability, and its weight."""

    y: FloatArray
    probabilities: FloatArray
    weights: FloatArray

    @classmethod
    def from_predictions(cls, predictions: HeldOutPredictions, class_or_horizon: float | None = None) -> Self:
        """Reduce the penalized fit's `predictions` to one binary event.

        Args:
            class_or_horizon: For a multiclass outcome, the index of the class to compare with the rest. For survival,
                the time by which the event must occur; rows censored by then are dropped. None chooses a default.
        """
        if predictions.baseline_hazards:
            horizon = choose_default_horizon(predictions) if class_or_horizon is None else class_or_horizon
            y, probabilities, weights = _binarize_at_horizon(predictions, horizon)
            has_weight = weights > 0
            return cls(y[has_weight], probabilities[has_weight], weights[has_weight])
        if not predictions.family.levels:
            return cls(predictions.y, predictions.predict_mean(), predictions.weights)
        class_index = choose_default_class(predictions) if class_or_horizon is None else int(class_or_horizon)
        y = (predictions.y == class_index).astype(float)
        return cls(y, predictions.predict_mean()[class_index], predictions.weights)

    @property
    def event_rate(self) -> float:
        """The weighted fraction of rows with the event."""
        return float(np.average(self.y, weights=self.weights))

    def compute_threshold_metrics(self, thresholds: FloatArray) -> pd.DataFrame:
        """Return classification metrics for each of `thresholds`. A probability at or above it predicts the event.

        `flagged` is the weighted fraction of positive predictions. `net_benefit` follows Vickers and Elkin (2006), and
        `net_benefit_of_all` is that of predicting the event for every row.
        """
        event_rate = self.event_rate
        order = np.argsort(self.probabilities)
        negative_counts = np.searchsorted(self.probabilities[order], thresholds)

        def compute_fraction_below_threshold(indicator: FloatArray) -> FloatArray:
            cumulative_weights = np.append(0, np.cumsum((indicator * self.weights)[order]))
            return cumulative_weights[negative_counts] / self.weights.sum()

        # These four are fractions of the total weight.
        false_negatives = compute_fraction_below_threshold(self.y)
        true_negatives = compute_fraction_below_threshold(1 - self.y)
        true_positives = event_rate - false_negatives
        false_positives = 1 - event_rate - true_negatives
        positives = true_positives + false_positives
        threshold_odds = thresholds / (1 - thresholds)
        with np.errstate(invalid="ignore", divide="ignore"):
            columns = {
                "threshold": thresholds,
                "flagged": positives,
                "sensitivity": true_positives / event_rate,
                "specificity": true_negatives / (1 - event_rate),
                "ppv": np.where(negative_counts < len(order), true_positives / positives, np.nan),
                "npv": true_negatives / (true_negatives + false_negatives),
                "net_benefit": true_positives - false_positives * threshold_odds,
                "net_benefit_of_all": event_rate - (1 - event_rate) * threshold_odds,
            }
        return pd.DataFrame(columns)

    def compute_decision_curve(self) -> pd.DataFrame:
        """Return `compute_threshold_metrics` from 0 to about the 99th percentile of `probabilities`."""
        max_threshold = np.clip(np.quantile(self.probabilities, 0.99), min(2 * self.event_rate, 0.5), 0.95)
        return self.compute_threshold_metrics(np.linspace(0, max_threshold, DECISION_CURVE_POINTS))


def choose_default_class(predictions: HeldOutPredictions) -> int:
    """Return the index of the least frequent class that occurs in `predictions.y`."""
    classes, counts = np.unique(predictions.y, return_counts=True)
    return int(classes[np.argmin(counts)])


def get_max_follow_up(predictions: HeldOutPredictions) -> float:
    """Return the latest time covered by both the held-out rows and every baseline hazard of `predictions`."""
    return min([float(predictions.y[:, 0].max()), *(hazard.max_time for hazard in predictions.baseline_hazards)])


def round_median_event_time(y: FloatArray) -> float:
    """Return the median event time of `y` (time, status) to two significant digits.

    If the rounded time is before the first event, or not before the end of follow-up, return the first event's time.
    """
    event_times = y[y[:, 1] > 0, 0]
    rounded = float(f"{np.median(event_times):.2g}")
    return rounded if event_times.min() <= rounded < y[:, 0].max() else float(event_times.min())


def choose_default_horizon(predictions: HeldOutPredictions) -> float:
    """Return the rounded median event time of `predictions` or, if follow-up ends by then, half the follow-up."""
    median_time = round_median_event_time(predictions.y)
    max_follow_up = get_max_follow_up(predictions)
    return median_time if median_time < max_follow_up else max_follow_up / 2


def compute_horizon_metrics(predictions: HeldOutPredictions, horizon: float | None = None) -> Metrics:
    """Return the `horizon` used, and the `auc` and `brier` score of `predictions` for the event by that time.

    Both scores are censoring-weighted.

    Raises:
        InputError: If the outcome is not survival, or `horizon` is out of range.
    """
    if not predictions.baseline_hazards:
        raise InputError(
            "A `horizon` applies only to a survival outcome, and this model has another kind. Remove `horizon`.",
            code="horizon_requires_survival",
        )
    if not predictions.has_horizon:
        raise InputError(
            "An evaluation at a `horizon` cannot be used with `entry`, because the rows have no common start. Remove "
            "`horizon`.",
            code="unsupported_combination",
        )
    if horizon is None:
        horizon = choose_default_horizon(predictions)
    y, probabilities, censoring_weights = _binarize_at_horizon(predictions, horizon)
    # Each replicate's AUC sorts and searches these rows, which is several times as fast if they are in order.
    rows_by_fold = [rows[np.argsort(probabilities[rows])] for rows in predictions.rows_by_fold]

    def compute_metrics(omitted_block: int) -> Metrics:
        weights = censoring_weights * (predictions.block_id != omitted_block)
        # The AUC compares rows only within a fold. A fold with more events was predicted by a fit on fewer events,
        # so pooling the folds would bias the AUC downward.
        pair_weights = np.array([(weights[rows] @ y[rows]) * (weights[rows] @ (1 - y[rows])) for rows in rows_by_fold])
        fold_aucs = [
            compute_auc(y[rows], probabilities[rows], weights[rows]) if pair_weight else 0
            for rows, pair_weight in zip(rows_by_fold, pair_weights, strict=True)
        ]
        return {
            "auc": float(pair_weights @ fold_aucs / pair_weights.sum()),
            "brier": float((y - probabilities) ** 2 @ weights / weights.sum()),
        }

    return {HORIZON: float(horizon)} | compute_jackknife_intervals(predictions, compute_metrics)


def _binarize_at_horizon(predictions: HeldOutPredictions, horizon: float) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return, for each row of `predictions`, its indicator of an event by `horizon`, its probability and weight.

    The probabilities are the predicted ones. The weights are inverse probabilities of censoring (Graf et
    al., 1999), and 0 for a row censored by `horizon`. A row with a competing event is known not to have the event.

    Raises:
        InputError: If `horizon` is before the first event, or not before the end of follow-up.
    """
    times = predictions.y[:, 0]
    has_event = predictions.y[:, 1] > 0
    is_uncensored = has_event | (expand_outcome(predictions.y)[:, COMPETING] > 0)
    has_event_by_horizon = has_event & (times <= horizon)
    max_follow_up = get_max_follow_up(predictions)
    if not (has_event_by_horizon.any() and horizon < max_follow_up):
        first_event_time = times[has_event].min(initial=np.inf)
        raise InputError(
            f"The horizon must be at least {first_event_time:,.6g} (the first event) and less than "
            f"{max_follow_up:,.6g} (the end of follow-up), but `horizon` is {horizon:,.6g}.",
            code="horizon_out_of_range",
        )

    # The Kaplan-Meier estimate of the censoring distribution. At a tied time, censoring follows the events.
    unique_times, time_index = np.unique(times, return_inverse=True)
    censored_weight = np.bincount(time_index, predictions.weights * ~is_uncensored)
    at_risk_weight = np.cumsum(np.bincount(time_index, predictions.weights)[::-1])[::-1]
    later_weight = np.append(at_risk_weight[1:], 0)
    censoring_hazard = censored_weight / np.maximum(later_weight + censored_weight, 1e-300)
    censoring_survival = np.append(1, np.cumprod(1 - censoring_hazard))
    horizon_index = np.searchsorted(unique_times, horizon, "right")
    uncensored_probability = censoring_survival[np.where(times <= horizon, time_index, horizon_index)]
    is_observed = is_uncensored | (times > horizon)
    weights = predictions.weights * is_observed / uncensored_probability

    return has_event_by_horizon.astype(float), predictions.predict_risk(horizon), weights
