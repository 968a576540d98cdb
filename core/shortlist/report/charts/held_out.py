"""Charts of held-out predictions: calibration, ROC and decision curves, and observed against predicted."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shortlist.inference.diagnostics import compute_calibration_bins, compute_roc_curve
from shortlist.model.prediction_intervals import ConformalIntervals
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREY, ORANGE, PURPLE, ChartSpec
from shortlist.validation.decision_curve import EventProbabilities
from shortlist.validation.metrics import HeldOutPredictions

MAX_SCATTER_POINTS = 1500
DIAGNOSTIC_HEIGHT_PIXELS = 290
MIN_DENSE_SCATTER_POINTS = 500  # from this count on, points are drawn smaller
_BAND_POINT_COUNT = 60
PERCENT_AXIS: dict[str, Any] = {"axis": {"format": "%"}}
_Z_95 = 1.96  # the normal quantile of a two-sided 95% interval


def _compute_wilson_interval(proportions: pd.Series, row_counts: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return the lower and upper 95% Wilson score bounds of `proportions`, each observed in `row_counts` rows."""
    correction = _Z_95**2 / row_counts
    center = proportions + correction / 2
    half_width = np.sqrt(correction * (proportions * (1 - proportions) + correction / 4))
    return (center - half_width) / (1 + correction), (center + half_width) / (1 + correction)


def plot_calibration(events: EventProbabilities) -> ChartSpec:
    """Plot the observed against the predicted event rate in bins of `events`, with 95% Wilson intervals."""
    bins = compute_calibration_bins(events.y, events.probabilities, events.weights)
    low, high = _compute_wilson_interval(bins["observed"], bins["rows"])
    bins = bins.assign(low=low, high=high)
    base = alt.Chart(bins).encode(alt.X("predicted:Q", title="Predicted probability", **PERCENT_AXIS))
    y = alt.Y("observed:Q", title="Observed", **PERCENT_AXIS)
    tooltips = style.build_tooltips(predicted="Predicted", observed="Observed", rows="Rows")
    return style.build_layered_spec(
        base.mark_circle(color=BLUE, size=60).encode(y, tooltip=tooltips),
        base.mark_rule(color=BLUE, opacity=0.5).encode(y="low:Q", y2="high"),
        style.build_identity_line(0, bins[["predicted", "high"]].max().max()),
        height=DIAGNOSTIC_HEIGHT_PIXELS,
    )


def build_roc_spec(roc_curve: pd.DataFrame, operating_point: pd.DataFrame | None = None) -> ChartSpec:
    """Plot `roc_curve`, and mark any `operating_point`. Both have `false_positive_rate` and `true_positive_rate`."""
    rate_axis: dict[str, Any] = PERCENT_AXIS | {"scale": {"domain": [0, 1]}}
    x = alt.X("false_positive_rate:Q", title="False positive rate (1 − specificity)", **rate_axis)
    y = alt.Y("true_positive_rate:Q", title="True positive rate (sensitivity)", **rate_axis)
    layers = [
        alt.Chart(roc_curve).mark_line(color=BLUE, strokeWidth=2, order=False).encode(x, y),
        style.build_identity_line(0, 1),
    ]
    if operating_point is not None:
        layers.append(alt.Chart(operating_point).mark_circle(color=ORANGE, size=110).encode(x, y))
    return style.build_layered_spec(*layers, height=DIAGNOSTIC_HEIGHT_PIXELS)


def plot_roc_curve(events: EventProbabilities, threshold: float) -> ChartSpec:
    """Plot the ROC curve of `events`, and mark the operating point at probability `threshold`."""
    metrics = events.compute_threshold_metrics(np.array([threshold]))
    operating_point = pd.DataFrame(
        {"false_positive_rate": 1 - metrics["specificity"], "true_positive_rate": metrics["sensitivity"]}
    )
    return build_roc_spec(compute_roc_curve(events.y, events.probabilities, events.weights), operating_point)


def plot_decision_curve(events: EventProbabilities, threshold: float) -> ChartSpec:
    """Plot the net benefit of the model's probabilities in `events`, of treating all and of treating none.

    A vertical line marks the probability `threshold`.
    """
    curve = events.compute_decision_curve().assign(none=0.0)
    labels = {"net_benefit": "Model", "net_benefit_of_all": "Treat all", "none": "Treat none"}
    rows = curve.rename(columns=labels).melt("threshold", list(labels.values()), var_name="kind", value_name="benefit")

    x = alt.X("threshold:Q", title="Threshold", scale={"domain": [0, float(curve["threshold"].max())]}, **PERCENT_AXIS)
    # Net benefit is at most the event rate, and is unbounded below.
    y_domain = [-0.15 * events.event_rate, 1.05 * events.event_rate]
    y = alt.Y("benefit:Q", title="Net benefit", scale={"domain": y_domain, "nice": False})
    color = style.build_color_encoding("kind", dict(zip(labels.values(), (BLUE, PURPLE, GREY), strict=True)))
    return style.build_layered_spec(
        alt.Chart(rows).mark_line(clip=True, strokeWidth=2).encode(x, y, color),
        style.build_reference_line("x", threshold, ORANGE, strokeDash=DASHED, clip=True),
        height=DIAGNOSTIC_HEIGHT_PIXELS,
    )


def plot_observed_vs_predicted(
    predictions: HeldOutPredictions, intervals: ConformalIntervals | None, outcome_label: str
) -> ChartSpec:
    """Plot the outcome against the held-out `predictions`, with a band for `intervals` if given.

    `outcome_label` names the outcome in the x axis title. At most `MAX_SCATTER_POINTS` rows are plotted, evenly
    spaced by rank of the prediction.
    """
    predicted = predictions.predict_mean()
    ranks = np.unique(np.linspace(0, len(predicted) - 1, MAX_SCATTER_POINTS).astype(int))
    row_indices = np.argsort(predicted)[ranks]
    points = pd.DataFrame({"predicted": predicted[row_indices], "observed": predictions.y[row_indices]})

    x = alt.X("predicted:Q", title=f"Predicted {outcome_label}", scale={"zero": False})
    y = alt.Y("observed:Q", title="Observed", scale={"zero": False})
    point_size = 28 if len(points) < MIN_DENSE_SCATTER_POINTS else 14
    layers = [alt.Chart(points).mark_circle(color=BLUE, size=point_size, opacity=0.5, aria=False).encode(x, y)]
    if intervals is not None:
        grid = np.linspace(predicted.min(), predicted.max(), _BAND_POINT_COUNT)
        band = pd.DataFrame(intervals.compute_bounds(grid).T, columns=["low", "high"]).assign(predicted=grid)
        layers.append(alt.Chart(band).mark_area(color=ORANGE, opacity=0.18).encode(x, y="low:Q", y2="high"))
    layers.append(style.build_identity_line(float(predicted.min()), float(predicted.max())))
    return style.build_layered_spec(*layers, height=DIAGNOSTIC_HEIGHT_PIXELS + 40)
