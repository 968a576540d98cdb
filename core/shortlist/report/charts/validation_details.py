"""Forest plots by subgroup, calibration at several horizons, and the cumulative gains curve."""

from functools import partial
from itertools import cycle

import altair as alt
import numpy as np
import pandas as pd

from shortlist.model.model import Model
from shortlist.report import validation_details
from shortlist.report.charts import style
from shortlist.report.charts.held_out import DIAGNOSTIC_HEIGHT_PIXELS, PERCENT_AXIS
from shortlist.report.charts.style import BLUE, DASHED, GREY, ORANGE, PALETTE, Chart, ChartSpec
from shortlist.report.number_formats import format_number
from shortlist.validation.details import DetailedMetrics
from shortlist.validation.horizons import OE_RATIO, compute_horizon_calibration
from shortlist.validation.lift import compute_gains
from shortlist.validation.metrics import CALIBRATION_INTERCEPT, CALIBRATION_SLOPE, HeldOutPredictions
from shortlist.validation.nested_cv import METRIC_LABELS

_GAINS_POINT_COUNT = 101
_MAX_LABEL_PIXELS = 170
# In order of preference: each calibration metric's ideal value, and the caption of its forest plot.
_CALIBRATION_PLOTS = {
    OE_RATIO: (1, "Left of the dashed line, the predictions are too high; right of it, too low."),
    CALIBRATION_INTERCEPT: (
        0,
        "The mean of observed minus predicted. Left of the dashed line, predictions are too high.",
    ),
    CALIBRATION_SLOPE: (1, "Left of the dashed line, the predictions are too extreme."),
}


def build_detail_charts(metrics: DetailedMetrics, model: Model) -> dict[str, Chart]:
    """Return the charts of the details in `metrics`, which evaluate `model`, by their names in `DETAIL_CHARTS`."""
    charts = {}
    predictions = metrics.predictions
    if subgroups := metrics.details.subgroups:
        table = subgroups.table
        name = model.family.metric_names[0]
        if table[name].notna().any():
            charts[validation_details.SUBGROUP_ACCURACY_CHART] = Chart(
                f"{METRIC_LABELS[name]} by '{subgroups.column}'",
                "Held-out rows, with 95% intervals and row counts. The dashed line is the value for all rows.",
                partial(plot_subgroup_forest, table, name, metrics[name]),
            )
        if name := next((name for name in _CALIBRATION_PLOTS if name in table and table[name].notna().any()), ""):
            ideal, caption = _CALIBRATION_PLOTS[name]
            if name == OE_RATIO:
                caption = f"The {validation_details.describe_expected_outcome(subgroups, model)}. {caption}"
            charts[validation_details.SUBGROUP_CALIBRATION_CHART] = Chart(
                f"Calibration by '{subgroups.column}'", caption, partial(plot_subgroup_forest, table, name, ideal)
            )
    if metrics.horizons is not None and predictions.has_horizon:
        charts[validation_details.HORIZON_CALIBRATION_CHART] = Chart(
            "Held-out calibration by horizon",
            "Rows are binned by predicted risk. The observed risk allows for censoring, and has a 95% interval. The "
            "diagonal is perfect calibration.",
            partial(plot_horizon_calibration, predictions, metrics.horizons.index.tolist()),
        )
    if metrics.lift is not None:
        charts[validation_details.GAINS_CHART] = Chart(
            "Held-out cumulative gains",
            "The events found by taking rows from the highest prediction down. The diagonal is a random choice, and "
            "the dots mark the deciles.",
            partial(plot_gains, predictions, metrics.lift),
        )
    return charts


def plot_subgroup_forest(table: pd.DataFrame, name: str, reference: float) -> ChartSpec:
    """Plot the metric `name` and its interval for each subgroup of `table`, with a line at `reference`."""
    values = table.reindex(columns=[name, f"{name}_low", f"{name}_high"]).replace([np.inf, -np.inf], np.nan)
    labels = [f"{label} ({count:,})" for label, count in table["rows"].items()]
    rows = values.set_axis(["value", "low", "high"], axis=1).assign(name=labels)
    x = alt.X("value:Q", title=METRIC_LABELS[name], scale={"zero": False})
    # The explicit domain keeps a row for each subgroup that has no estimate.
    base = alt.Chart(rows).encode(style.build_name_axis(_MAX_LABEL_PIXELS).scale(domain=labels))
    tooltips = style.build_tooltips(name="Subgroup", value=METRIC_LABELS[name], low="95% low", high="95% high")
    return style.build_layered_spec(
        base.mark_circle(color=BLUE, size=70).encode(x, tooltip=tooltips),
        base.mark_rule(color=BLUE, strokeWidth=2).encode(x="low:Q", x2="high"),
        style.build_reference_line("x", np.nan_to_num(reference), GREY, strokeDash=DASHED),
        height=style.compute_chart_height(len(rows), has_legend=False),
    )


def plot_horizon_calibration(predictions: HeldOutPredictions, horizons: list[float]) -> ChartSpec:
    """Plot the observed against the predicted risk of `predictions`, with one line for each of `horizons`."""
    labels = {horizon: f"By time {format_number(horizon, 6)}" for horizon in horizons}
    bins = pd.concat(
        compute_horizon_calibration(predictions, horizon).assign(kind=label) for horizon, label in labels.items()
    )
    x = alt.X("predicted:Q", title="Predicted risk", **PERCENT_AXIS)
    y = alt.Y("observed:Q", title="Observed risk", **PERCENT_AXIS)
    colors = dict(zip(labels.values(), cycle(PALETTE)))
    color = style.build_color_encoding("kind", colors, columns=4, symbolOpacity=1)
    base = alt.Chart(bins).encode(x, color)
    tooltips = style.build_tooltips(kind="Horizon", predicted="Predicted", observed="Observed", rows="Rows")
    return style.build_layered_spec(
        base.mark_circle(size=50).encode(y, tooltip=tooltips),
        base.mark_line(strokeWidth=1.5).encode(y),
        base.mark_rule(opacity=0.4).encode(y="low:Q", y2="high"),
        style.build_identity_line(0, bins[["predicted", "high"]].to_numpy().max(initial=0)),
        height=DIAGNOSTIC_HEIGHT_PIXELS + 40,
    )


def plot_gains(predictions: HeldOutPredictions, lift: pd.DataFrame) -> ChartSpec:
    """Plot the cumulative gains of `predictions`, and mark each decile of the table `lift`."""
    fractions = np.linspace(0, 1, _GAINS_POINT_COUNT)
    curve = pd.DataFrame({"fraction": fractions, "gain": compute_gains(predictions, fractions)})
    deciles = lift.assign(fraction=lift.index / len(lift))
    x = alt.X("fraction:Q", title="Rows taken", scale={"domain": [0, 1]}, **PERCENT_AXIS)
    y = alt.Y("gain:Q", title="Events found", scale={"domain": [0, 1]}, **PERCENT_AXIS)
    tooltips = style.build_tooltips(gain="Events found", lift="Lift", cumulative_lift="Cumulative lift")
    return style.build_layered_spec(
        alt.Chart(curve).mark_line(color=BLUE, strokeWidth=2).encode(x, y),
        alt.Chart(deciles).mark_circle(color=ORANGE, size=50).encode(x, y, tooltip=tooltips),
        style.build_identity_line(0, 1),
        height=DIAGNOSTIC_HEIGHT_PIXELS,
    )
