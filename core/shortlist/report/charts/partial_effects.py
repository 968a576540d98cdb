"""Partial effect charts of variables and interactions, in the variables' original units."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shortlist.inference.partial_effects import InteractionEffect, PartialEffect
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREY, ORANGE, PALETTE, ChartSpec
from shortlist.report.effect_scale import EffectScale
from shortlist.report.shape_text import format_rounded_value
from shortlist.terms.contrasts import is_year_range

MAX_PLOTTED_LEVELS = 12
_HEIGHT_PIXELS = 240
_EFFECT_FIELDS = ["effect", "low", "high"]
_MILLISECONDS_PER_DAY = 86_400_000  # dates are days here, and milliseconds in Vega
_HISTOGRAM_HEIGHT_FRACTION = 0.16  # of the effect range
_MARGIN_FRACTION = 0.04
_MAX_HORIZONTAL_LABELS = 4
_MAX_EXPLICIT_TICKS = 6


def _build_predictor_axis(kind: str, title: str, values: pd.Series) -> alt.X:
    """Return the x encoding of the `value` field, for a predictor whose `kind` is "category", "date" or "number".

    `title` is the axis title. The plotted `values` determine the label angle, the number format and the ticks.
    """
    if kind == "category":
        label_angle = 0 if values.nunique() <= _MAX_HORIZONTAL_LABELS else -30
        return alt.X("value:N", title=title, sort=style.SORT_BY_ROW_ORDER, axis={"labelAngle": label_angle})
    if kind == "date":
        return alt.X("value:T", title=title, scale={"type": "utc"}, axis={"grid": False, "tickCount": 4})
    axis = {"grid": False, "tickCount": 5, "format": "~r" if is_year_range(values) else ",~r"}
    if values.nunique() <= _MAX_EXPLICIT_TICKS:
        axis["values"] = values.unique().tolist()
    return alt.X("value:Q", title=title, axis=axis, scale={"zero": False, "nice": False, "padding": 6})


def _build_effect_axis_options(scale: EffectScale, low: float, high: float) -> dict[str, Any]:
    """Return the `alt.X` or `alt.Y` keywords of an axis that shows effects on `scale`.

    Its bounds `low` and `high` are on the link scale.
    """
    domain = [float(scale(low)), float(scale(high))]
    if scale.is_ratio:
        return {"title": scale.label, **style.build_log_scale(*domain, grid=True)}
    return {"title": scale.label, "axis": {"tickCount": 5}, "scale": {"domain": domain, "nice": False, "zero": False}}


def _compute_effect_range(points: pd.DataFrame) -> tuple[float, float]:
    """Return axis bounds on the link scale that include zero and every `effect` in `points`.

    The confidence band (`low`, `high`) extends each bound by at most half of the effects' range or of the band's median
    width, whichever is larger, so that a very wide band does not flatten the effects.
    """
    min_effect = min(points["effect"].min(), 0)
    max_effect = max(points["effect"].max(), 0)
    median_band_width = np.nan_to_num((points["high"] - points["low"]).median())
    extent = max(max_effect - min_effect, median_band_width) or 1.0
    low = max(min_effect - extent / 2, min(min_effect, points["low"].min()))
    high = min(max_effect + extent / 2, max(max_effect, points["high"].max()))
    return low - _MARGIN_FRACTION * extent, high + _MARGIN_FRACTION * extent


def plot_partial_effect(effect: PartialEffect, scale: EffectScale) -> ChartSpec:
    """Plot `effect` on `scale`: as points by level if it is categorical, or else as a line."""
    if effect.kind == "category":
        return _plot_categorical_effect(effect, scale)
    return _plot_numeric_effect(effect, scale)


def _plot_categorical_effect(effect: PartialEffect, scale: EffectScale) -> ChartSpec:
    """Plot the estimates and intervals of `effect` on `scale`, in the levels' order or else largest estimate first.

    Only the `MAX_PLOTTED_LEVELS` most frequent levels are plotted.
    """
    points = effect.points.nlargest(MAX_PLOTTED_LEVELS, "rows")
    points = points.sort_index() if effect.is_ordered else points.sort_values("effect", ascending=False)
    low, high = _compute_effect_range(points)
    labels = [f"{level} ({row_count:,.0f})" for level, row_count in zip(points["value"], points["rows"], strict=True)]
    base = alt.Chart(scale(points[_EFFECT_FIELDS].clip(low, high)).assign(name=labels)).encode(
        style.build_name_axis(max_label_pixels=130),
        tooltip=style.build_tooltips(name="Level (rows)", effect=scale.label),
    )
    x = alt.X("effect:Q", **_build_effect_axis_options(scale, low, high))
    return style.build_layered_spec(
        base.mark_circle(color=BLUE, size=70).encode(x),
        base.mark_rule(color=BLUE, strokeWidth=2, opacity=0.6).encode(alt.X("low:Q"), alt.X2("high")),
        style.build_reference_line("x", scale.null_value, strokeDash=DASHED),
        height=_HEIGHT_PIXELS,
    )


def _plot_numeric_effect(effect: PartialEffect, scale: EffectScale) -> ChartSpec:
    """Plot `effect` on `scale` as a line with a confidence band, above a histogram of the variable.

    A variable with few distinct values has an empty `effect.histogram`, and gets one bar and one point per value.
    """
    points = effect.points
    x_unit = _MILLISECONDS_PER_DAY if effect.kind == "date" else 1
    missing_rows = [] if effect.missing_effect is None else [effect.missing_effect]
    missing_point = pd.DataFrame(missing_rows, columns=[*_EFFECT_FIELDS, "rows"], dtype=float)
    low, high = _compute_effect_range(pd.concat([points, missing_point]))
    x = _build_predictor_axis(effect.kind, effect.variable, points["value"] * x_unit)

    # The histogram shares the effect axis, and occupies a strip below `low`.
    is_discrete = effect.histogram.empty
    bins = points.assign(low=points["value"], high=points["value"]) if is_discrete else effect.histogram
    bar_bottom = low - 1.1 * _HISTOGRAM_HEIGHT_FRACTION * (high - low)
    bar_tops = bar_bottom + _HISTOGRAM_HEIGHT_FRACTION * (high - low) * bins["rows"] / bins["rows"].max()
    bars = pd.DataFrame(
        {
            "value": bins["low"] * x_unit,
            "end": bins["high"] * x_unit,
            "bottom": scale(bar_bottom),
            "top": scale(bar_tops),
        }
    )
    histogram = alt.Chart(bars).encode(x, alt.Y("bottom:Q"), alt.Y2("top"))
    if is_discrete:
        histogram = histogram.mark_rule(color=GREY, opacity=0.4, strokeWidth=8)
    else:
        histogram = histogram.mark_rect(color=GREY, opacity=0.4).encode(alt.X2("end"))

    line = alt.Chart(scale(points[_EFFECT_FIELDS].clip(low, high)).assign(value=points["value"] * x_unit)).encode(x)
    y = alt.Y("effect:Q", **_build_effect_axis_options(scale, bar_bottom, high))
    layers = [
        histogram,
        style.build_reference_line("y", scale.null_value, strokeDash=DASHED),
        line.mark_area(color=BLUE, opacity=0.2).encode(alt.Y("low:Q"), alt.Y2("high")),
        line.mark_line(color=BLUE, strokeWidth=2.5, point={"color": BLUE} if is_discrete else False).encode(y),
    ]
    if len(missing_point):
        estimate = scale(missing_point[_EFFECT_FIELDS].clip(low, high))
        layers += _build_missing_value_layers(estimate, missing_point["rows"].iloc[0])
    return style.build_layered_spec(*layers, height=_HEIGHT_PIXELS)


def _build_missing_value_layers(estimate: pd.DataFrame, row_count: float) -> list[alt.Chart]:
    """Return the point, interval and label of the one-row `estimate` for missing values, right of the plot area.

    The label shows `row_count`, the number of rows in which the variable is missing.
    """
    base = alt.Chart(estimate).encode(alt.XValue("width"), alt.Y("effect:Q"))
    return [
        base.mark_rule(color=ORANGE, strokeWidth=2, xOffset=10).encode(alt.Y("low:Q"), alt.Y2("high")),
        base.mark_circle(color=ORANGE, size=70, xOffset=10),
        base.mark_text(text=["missing", f"({row_count:,.0f})"], color=ORANGE, align="left", dx=17, dy=-5),
    ]


def plot_interaction(interaction: InteractionEffect, scale: EffectScale) -> ChartSpec:
    """Plot the effect of the focal variable of `interaction` on `scale`, with one line per value of its moderator."""
    points = interaction.points
    focal_kind, moderator_kind = interaction.kinds
    x_values = points["value"] * _MILLISECONDS_PER_DAY if focal_kind == "date" else points["value"]
    label_prefix = f"{interaction.moderator} " if moderator_kind == "number" else ""
    labels = [label_prefix + format_rounded_value(value, moderator_kind, points["by"]) for value in points["by"]]
    rows = pd.DataFrame({"value": x_values, "name": labels, "effect": scale(points["effect"])})

    low, high = _compute_effect_range(points.assign(low=np.nan, high=np.nan))
    x = _build_predictor_axis(focal_kind, interaction.focal_variable, x_values)
    y = alt.Y("effect:Q", **_build_effect_axis_options(scale, low, high))
    colors = dict(zip(dict.fromkeys(labels), PALETTE, strict=False))
    color = style.build_color_encoding("name", colors, columns=2 if len(colors) > 3 else 3, labelLimit=130)
    lines = alt.Chart(rows).mark_line(strokeWidth=2.5, point=focal_kind == "category").encode(x, y, color)
    return style.build_layered_spec(lines, height=_HEIGHT_PIXELS)
