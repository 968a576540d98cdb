"""Charts specific to survival, multinomial and ordinal outcomes."""

import altair as alt
import numpy as np
import pandas as pd

from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREY, ORANGE, RED, ChartSpec
from shortlist.report.effect_scale import ESTIMATE_FIELDS, EffectScale
from shortlist.utils.arrays import FloatArray
from shortlist.validation.metrics import HeldOutPredictions
from shortlist.validation.risk_groups import RISK_GROUP_LABELS, compute_confusion_matrix, estimate_group_survival

CURVE_POINT_COUNT = 250
MAX_TIME_TICKS = 8
_AT_RISK_OFFSET_PIXELS = 78  # from the x axis to the first row of the number-at-risk table
_AT_RISK_ROW_PIXELS = 17
_MAX_HORIZONTAL_HEADER_CHARACTERS = 70
_NEUTRAL_FILL = "#f1f5fa"
# A class effect, relative to the largest in its row, is labelled by the bin in which it falls.
_STRENGTH_BIN_EDGES = (-0.65, -0.25, 0.25, 0.65)
_STRENGTH_LABELS = ("− −", "−", "", "+", "+ +")


def _choose_time_ticks(max_time: float) -> FloatArray:
    """Return at most `MAX_TIME_TICKS` ticks from 0 to `max_time`, spaced by 1, 2 or 5 times a power of ten."""
    candidate_steps = 10 ** np.floor(np.log10(max_time / MAX_TIME_TICKS)) * np.array([1, 2, 5, 10])
    tick_step = next(step for step in candidate_steps if max_time / step < MAX_TIME_TICKS)
    return tick_step * np.arange(max_time // tick_step + 1)


def plot_risk_groups(predictions: HeldOutPredictions, time_label: str) -> ChartSpec:
    """Plot a Kaplan-Meier curve with a 95% band for each risk group of `predictions`, above the numbers at risk.

    With competing events, the curves are cumulative incidences. `time_label` is the title of the x axis.
    """
    durations = predictions.y[:, 0]
    max_time = float(durations.max())
    event_times = np.unique(durations[predictions.y[:, 1] > 0])
    times = np.linspace(0, max_time, CURVE_POINT_COUNT)
    if len(event_times) < CURVE_POINT_COUNT:
        times = np.union1d(event_times, times)
    ticks = _choose_time_ticks(max_time)
    curves = estimate_group_survival(predictions, times).dropna().rename(columns={"group": "kind"})
    at_risk = estimate_group_survival(predictions, ticks).rename(columns={"group": "kind"})[["time", "at_risk", "kind"]]

    group_colors = dict(zip(RISK_GROUP_LABELS, (BLUE, GREY, RED), strict=True))
    color = style.build_color_encoding(
        "kind", group_colors, at_risk["kind"], orient="top", symbolType="stroke", symbolOpacity=1
    )
    x = alt.X(
        "time:Q",
        title=time_label,
        scale={"domain": [0, max_time], "nice": False},
        axis={"values": ticks.tolist(), "tickCount": 2 * MAX_TIME_TICKS},
    )
    y_field, y_title, y_max = "survival", "Survival probability", 1.0
    if predictions.family.parameters.get("competing_levels"):
        y_field, y_title = "incidence", "Cumulative incidence"
        curves = curves.assign(incidence=1 - curves["survival"], low=1 - curves["high"], high=1 - curves["low"])
        y_max = min(1.0, float(curves["high"].max() // 0.1 + 1) / 10)
    y = alt.Y(f"{y_field}:Q", title=y_title, scale={"domain": [0, y_max]}, axis={"format": "%"})
    base = alt.Chart(curves).encode(x, color)
    bottom_edge = alt.YValue("height")
    heading = alt.Chart(pd.DataFrame({"text": ["Number at risk"]})).mark_text(align="left", dx=-10, dy=60, color=GREY)
    layers = [
        base.mark_line(interpolate="step-after", strokeWidth=2).encode(y),
        base.mark_area(interpolate="step-after", opacity=0.14, aria=False).encode(y="low:Q", y2="high"),
        heading.encode(text="text:N", x=alt.XValue(0), y=bottom_edge),
    ]
    for index, (_, group_counts) in enumerate(at_risk.groupby("kind", sort=False)):
        count_labels = alt.Chart(group_counts).mark_text(dy=_AT_RISK_OFFSET_PIXELS + _AT_RISK_ROW_PIXELS * index)
        layers.append(count_labels.encode(x, color, alt.Text("at_risk:Q", format=",d"), y=bottom_edge))
    return style.build_layered_spec(*layers, height=400)


def _plot_heat_map(
    cells: pd.DataFrame, fill: alt.Color, x_title: str | None, y_title: str | None, tooltips: list[alt.Tooltip]
) -> ChartSpec:
    """Plot `cells` as a heat map with `name` on the y axis, `kind` on the x axis and `label` as each cell's text.

    `fill` encodes each cell's color, and `tooltips` its hover text. `x_title` and `y_title` are the axis titles,
    or None for no title.
    """
    headers = cells["kind"].unique()
    height = style.compute_chart_height(cells["name"].nunique(), has_legend=False)
    label_angle = 0
    if len(headers) * max(map(len, headers)) > _MAX_HORIZONTAL_HEADER_CHARACTERS:
        label_angle = -35
        height += 70
    if x_title:
        height += 20

    axis = {
        "orient": "top",
        "labelAngle": label_angle,
        "ticks": False,
        "domain": False,
        "labelOverlap": False,
        "labelLimit": 130,
    }
    x = alt.X("kind:N", title=x_title, sort=style.SORT_BY_ROW_ORDER, axis=axis)
    base = alt.Chart(cells).encode(x, style.build_name_axis().title(y_title), tooltip=tooltips)
    return style.build_layered_spec(
        base.mark_rect(opacity=0.75, cornerRadius=3).encode(fill),
        base.mark_text(fontSize=12, color="#1b2430").encode(text="label:N"),
        height=height,
    )


def plot_confusion_matrix(predictions: HeldOutPredictions) -> ChartSpec:
    """Plot the confusion matrix of `predictions`, with each cell shaded by its fraction of the actual class."""
    counts = compute_confusion_matrix(predictions).rename_axis(index="name", columns="kind")
    fractions = counts.div(counts.sum(axis=1), axis=0).fillna(0)
    cells = pd.DataFrame({"rows": counts.stack(), "fraction": fractions.stack()}).reset_index()
    cells["label"] = [f"{count:,.0f}" if count >= 0.5 else "" for count in cells["rows"]]
    color_scale = {"domain": [0, 1], "range": [_NEUTRAL_FILL, BLUE], "interpolate": "rgb"}
    fill = alt.Color("fraction:Q", scale=color_scale, legend=None)
    tooltips = style.build_tooltips(name="Actual", kind="Predicted", rows="Rows", fraction="Fraction of actual class")
    return _plot_heat_map(cells, fill, "Predicted", "Actual", tooltips)


def plot_class_effects(log_odds: pd.DataFrame) -> ChartSpec:
    """Plot `log_odds`, which has one row per variable and one column per class, as a heat map.

    The variables' units differ, so each row is scaled by its largest absolute value.
    """
    log_odds = log_odds.rename_axis(index="name", columns="kind")
    strengths = log_odds.div(log_odds.abs().max(axis=1), axis=0).fillna(0)
    cells = strengths.stack().reset_index(name="strength")
    cells["label"] = np.array(_STRENGTH_LABELS)[np.digitize(cells["strength"], _STRENGTH_BIN_EDGES)]
    color_scale = {"domain": [-1, 0, 1], "range": [BLUE, _NEUTRAL_FILL, ORANGE], "interpolate": "rgb"}
    fill = alt.Color("strength:Q", scale=color_scale, legend=None)
    return _plot_heat_map(cells, fill, None, None, style.build_tooltips(name="Variable", kind="Class"))


def plot_stage_estimates(stages: pd.DataFrame, labels: list[str], scale: EffectScale, is_violation: bool) -> ChartSpec:
    """Plot one variable's ratio in each period or at each cut point, with a line at the refit's constant ratio.

    Args:
        stages: One row per stage, with `ESTIMATE_FIELDS` and the constant estimate `single` on the link scale.
        labels: The label of each stage.
        scale: The ratio scale.
        is_violation: Whether the variable violates proportionality, in which case it is drawn in orange.
    """
    constant_estimate = stages["single"].iloc[0]
    constant_ratio = scale(constant_estimate)
    color = ORANGE if is_violation else BLUE
    # Clipping keeps one very wide interval from compressing the others.
    max_deviation = 4 * np.median(stages["ci_high"] - stages["ci_low"]) + np.ptp(stages["estimate"])
    ratios = scale(stages[ESTIMATE_FIELDS].clip(constant_estimate - max_deviation, constant_estimate + max_deviation))
    low = min(ratios.min().min(), constant_ratio, 1)
    high = max(ratios.max().max(), constant_ratio, 1)
    margin_factor = (high / low) ** 0.04
    x = alt.X("ci_low:Q", title=scale.label, **style.build_log_scale(low / margin_factor, high * margin_factor))

    interval_texts = [scale.format_interval(*row) for row in scale(stages[ESTIMATE_FIELDS]).itertuples(index=False)]
    base = alt.Chart(ratios.assign(name=labels, text=interval_texts)).encode(
        style.build_name_axis(max_label_pixels=150), tooltip=style.build_tooltips(name="Stage", text=scale.label)
    )
    return style.build_layered_spec(
        base.mark_rule(color=color, strokeWidth=2).encode(x, x2="ci_high"),
        style.build_reference_line("x", scale.null_value, strokeDash=DASHED),
        style.build_reference_line("x", constant_ratio, color, opacity=0.45, strokeWidth=2),
        base.mark_circle(color=color, size=70).encode(x="estimate:Q"),
        height=style.compute_chart_height(len(stages), has_legend=False),
    )
