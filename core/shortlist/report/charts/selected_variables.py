"""Bar charts with one row per variable: effect size, selection frequency and drop-one importance."""

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shortlist.analysis.analysis import DROP_ONE_IMPORTANCE, STABILITY, Analysis
from shortlist.inference.notes import Verdict
from shortlist.report.charts import style
from shortlist.report.charts.style import (
    BAR_STYLE,
    BLUE,
    DASHED,
    GREEN,
    GREY,
    MAX_CHART_ROWS,
    ORANGE,
    PURPLE,
    ChartSpec,
)
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_tables import get_summary_rows
from shortlist.sensitivity.stability import FORCED, FRAGILE, INTERCHANGEABLE, MIN_SOLID_FREQUENCY, SOLID

STABILITY_COLORS = {SOLID: GREEN, INTERCHANGEABLE: PURPLE, FRAGILE: ORANGE, FORCED: BLUE}
_NOT_SELECTED_LABEL = "not selected"
_NOT_SIGNIFICANT_LABEL = "not significant"
_EVIDENCE_COLORS = {
    Verdict.CONFIRMED.value: GREEN,
    Verdict.SUPPORTED.value: GREEN,
    Verdict.CONFIRMED_AS_GROUP.value: PURPLE,
    _NOT_SIGNIFICANT_LABEL: GREY,
}


def build_evidence_colors(verdicts: pd.Series, **legend_options: Any) -> tuple[list[str], alt.Color]:
    """Return a legend label for each of `verdicts`, and the color encoding of those labels in the `kind` field.

    All non-significant verdicts share one label, so a chart does not change when stability selection finishes.
    `legend_options` are Vega-Lite legend properties.
    """
    labels = [str(verdict) if verdict.is_significant else _NOT_SIGNIFICANT_LABEL for verdict in verdicts]
    return labels, style.build_color_encoding("kind", _EVIDENCE_COLORS, labels, **legend_options)


def plot_effect_sizes(analysis: Analysis) -> ChartSpec:
    """Plot the standardized effect size of each variable that `analysis` selected.

    The bars are colored by verdict if the evidence is cached. Sizes are absolute values, because the size of a
    spline or a categorical variable has no sign.
    """
    selection = analysis.selection
    variables = selection.variables.head(min(MAX_CHART_ROWS, len(selection.active_variables)))
    rows = pd.DataFrame({"name": variables.index, "size": variables["standardized"].abs()})
    color: alt.Color | alt.ColorValue = alt.ColorValue(GREY)
    if summary := CheckResults.from_cache(analysis).summary:
        verdicts = get_summary_rows(summary)["verdict"][variables.index]
        rows["kind"], color = build_evidence_colors(verdicts, columns=1)  # one legend column fits a narrow chart

    x = alt.X("size:Q", title="Standard deviation of the fitted effect")
    tooltips = style.build_tooltips(name="Variable", size="Size")
    bars = alt.Chart(rows).mark_bar(**BAR_STYLE).encode(x, style.build_name_axis(), color=color, tooltip=tooltips)
    return style.build_layered_spec(bars, height=style.compute_chart_height(len(variables)))


def plot_stability(analysis: Analysis) -> ChartSpec:
    """Plot the selection frequency of each notable variable in `analysis`, and its joint frequency with any proxies.

    Selected variables come first, in the order of `plot_effect_sizes`, so that the rows of the two charts align.
    """
    table = analysis.run_check(STABILITY).notable_variables
    size_ranks = np.where(table["selected"], analysis.selection.variables.index.get_indexer(table.index), len(table))
    table = table.iloc[np.argsort(size_ranks, kind="stable")[:MAX_CHART_ROWS]]
    labels = table["verdict"].where(table["selected"], _NOT_SELECTED_LABEL).tolist()
    rows = table[["frequency", "joint_frequency"]].assign(name=table.index, kind=labels)

    base = alt.Chart(rows).encode(style.build_name_axis())
    x = alt.X(
        "frequency:Q", title="Selection frequency in half-samples", axis={"format": "%"}, scale={"domain": [0, 1]}
    )
    color = style.build_color_encoding("kind", STABILITY_COLORS | {_NOT_SELECTED_LABEL: GREY}, labels)
    tooltips = style.build_tooltips(name="Variable", kind="Verdict", frequency="Frequency")
    layers = [base.mark_bar(**BAR_STYLE).encode(x, color, tooltip=tooltips)]
    if table["joint_frequency"].notna().any():
        layers.append(base.mark_point(shape="diamond", color=PURPLE, size=60).encode(x="joint_frequency:Q"))
    layers.append(style.build_reference_line("x", MIN_SOLID_FREQUENCY, strokeDash=DASHED))
    return style.build_layered_spec(*layers, height=style.compute_chart_height(len(table)))


def plot_drop_one_importance(analysis: Analysis) -> ChartSpec:
    """Plot the relative increase in held-out error without each variable that `analysis` selected.

    The error bars are ± one standard error.
    """
    table = style.add_standard_error_bounds(analysis.run_check(DROP_ONE_IMPORTANCE).head(MAX_CHART_ROWS), "increase")
    base = alt.Chart(table.assign(name=table.index)).encode(style.build_name_axis())
    x = alt.X("increase:Q", title="Increase in held-out error without it, ± 1 SE", axis={"format": "~%"})
    tooltips = style.build_tooltips(name="Variable", increase="Increase")
    return style.build_layered_spec(
        base.mark_bar(color=BLUE, **BAR_STYLE).encode(x, tooltip=tooltips),
        base.mark_rule(color=GREY, strokeWidth=2).encode(x="low:Q", x2="high"),
        style.build_reference_line("x", 0),
        height=style.compute_chart_height(len(table), has_legend=False),
    )
