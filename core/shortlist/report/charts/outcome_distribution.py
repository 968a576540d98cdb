"""The chart of the outcome's distribution."""

import altair as alt
import numpy as np

from shortlist.analysis.column_profile import tabulate_outcome_distribution
from shortlist.design.design import Design
from shortlist.report.charts import style
from shortlist.report.charts.style import BAR_STYLE, BLUE, GREY, ChartSpec

_MAX_EVENT_LEVELS = 8


def plot_outcome_distribution(design: Design) -> ChartSpec:
    """Plot the outcome of `design`: a histogram if it is numeric, or else row counts by level with any event marked."""
    outcome = design.outcome
    counts = tabulate_outcome_distribution(design)
    if outcome.event is None and not outcome.family.levels:
        x = alt.X("low:Q", title=outcome.description, bin="binned", scale={"zero": False, "nice": False})
        y = alt.Y("rows:Q", title="Rows", axis={"tickCount": 4})
        bars = alt.Chart(counts).mark_bar(color=BLUE).encode(x, y, x2="high", tooltip=style.build_tooltips(rows="Rows"))
        return style.build_layered_spec(bars, height=230)

    counts = counts.assign(name=counts["level"])
    has_event = outcome.event is not None
    if has_event:
        other_label = "censored" if outcome.duration else "non-event"
        is_competing = counts["level"].isin(outcome.family.parameters.get("competing_levels", ()))
        kinds = np.select([counts["is_event"], is_competing], ["event", "competing"], other_label)
        counts = counts.assign(kind=kinds).head(_MAX_EVENT_LEVELS)
        colors = {"event": BLUE, "competing": style.ORANGE, other_label: GREY}
        color = style.build_color_encoding("kind", colors, counts["kind"])
        bars = alt.Chart(counts).mark_bar(**BAR_STYLE).encode(color)
    else:
        bars = alt.Chart(counts).mark_bar(color=BLUE, **BAR_STYLE)
    tooltips = style.build_tooltips(name="Value", rows="Rows")
    bars = bars.encode(alt.X("rows:Q", title="Rows"), style.build_name_axis(), tooltip=tooltips)
    return style.build_layered_spec(bars, height=style.compute_chart_height(len(counts), has_legend=has_event) + 20)
