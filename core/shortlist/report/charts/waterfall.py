"""The waterfall of one case: the steps from an average case's prediction to its own."""

import altair as alt
import numpy as np
import pandas as pd

from shortlist.report.case_text import format_prediction
from shortlist.report.charts.style import (
    BLUE,
    DASHED,
    GREY,
    ORANGE,
    ChartSpec,
    build_color_encoding,
    build_layered_spec,
    build_name_axis,
    build_reference_line,
    build_tooltips,
    compute_chart_height,
)
from shortlist.report.number_formats import format_number

_COLOR_BY_DIRECTION = {"Raises": ORANGE, "Lowers": BLUE}
_LABEL_PADDING_PIXELS = 56


def build_waterfall_spec(rows: pd.DataFrame, axis_title: str, as_percent: bool) -> ChartSpec:
    """Return the chart of `rows`, the output of `build_waterfall_rows`, on an axis with `axis_title`.

    If `as_percent`, the predictions are probabilities, and the steps are labelled in percentage points.
    """
    changes = rows["end"] - rows["start"]
    rows = rows.assign(
        right=rows[["start", "end"]].max(axis=1),
        kind=np.where(changes > 0, "Raises", "Lowers"),
        text=[_format_change(change, as_percent) for change in changes],
    )
    steps = rows.iloc[1:-1]
    totals = rows.iloc[[0, -1]]
    rows.loc[totals.index, "text"] = [format_prediction(value, as_percent) for value in totals["end"]]

    axis = {"format": "~%" if as_percent else ",~r"}
    x = alt.X("start:Q", title=axis_title, axis=axis, scale={"zero": False, "nice": False, "padding": 12})
    y = build_name_axis().sort(rows["name"].tolist())
    bars = alt.Chart(steps).mark_bar(height={"band": 0.7}, cornerRadius=2)
    color = build_color_encoding("kind", _COLOR_BY_DIRECTION)
    return build_layered_spec(
        build_reference_line("x", rows["start"].iloc[0], strokeDash=DASHED),
        bars.encode(x, y, color, x2="end:Q", tooltip=build_tooltips(name="Variable", start="From", end="To")),
        alt.Chart(totals).mark_point(shape="diamond", filled=True, size=130, color=GREY, opacity=1).encode(x, y),
        alt.Chart(rows).mark_text(align="left", dx=10, color=GREY).encode(x="right:Q", y=y, text="text:N"),
        height=compute_chart_height(len(rows)),
        padding={"left": 4, "top": 6, "right": _LABEL_PADDING_PIXELS, "bottom": 4},
    )


def _format_change(change: float, as_percent: bool) -> str:
    """Format `change` with its sign, in percentage points if `as_percent`."""
    magnitude = f"{100 * abs(change):.1f}" if as_percent else format_number(abs(change), 3)
    return f"{'−' if change < 0 else '+'}{magnitude}"
