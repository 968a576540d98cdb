"""The volcano plot: each candidate's univariable association against its significance."""

from collections.abc import Collection

import altair as alt
import numpy as np
import pandas as pd

from shortlist.analysis.analysis import FALSE_DISCOVERY_RATES, Analysis
from shortlist.analysis.false_discovery import DISCOVERY_LEVEL
from shortlist.messages.phrases import pluralize
from shortlist.report.charts import style
from shortlist.report.charts.style import BLUE, DASHED, GREY, ORANGE, ChartSpec

MIN_VOLCANO_CANDIDATES = 50
# Beyond the most significant half of this many points, the candidates overlap and are thinned evenly.
MAX_POINTS = 500
MAX_LABELS = 8
# This many of the most significant candidates are labelled even if they are not selected.
LABELED_TOP_COUNT = 3
# The minimum vertical distance between two labels on one side, as a fraction of the axis.
MIN_LABEL_GAP = 0.05

_SELECTED = "Selected"
_DISCOVERY = f"Univariable q < {DISCOVERY_LEVEL}"
_OTHER = "Other candidates"
_COLORS = {_SELECTED: ORANGE, _DISCOVERY: BLUE, _OTHER: GREY}


def has_volcano(analysis: Analysis) -> bool:
    """Return whether `analysis` has cached the univariable tests of at least `MIN_VOLCANO_CANDIDATES` candidates."""
    return analysis.is_cached(FALSE_DISCOVERY_RATES) and len(_get_plotted_tests(analysis)) >= MIN_VOLCANO_CANDIDATES


def describe_volcano(analysis: Analysis) -> list[str]:
    """Return sentences on the threshold in the volcano plot of `analysis`, and on the candidates that it omits."""
    table = analysis.run_check(FALSE_DISCOVERY_RATES).table
    sentences = []
    if (table["q_univariable"] < DISCOVERY_LEVEL).any():
        sentences.append(f"The dashed line is a univariable false discovery rate of {DISCOVERY_LEVEL:.0%}.")
    plotted_count = len(_get_plotted_tests(analysis))
    if plotted_count < len(table):
        sentences.append(f"Not drawn: {pluralize(len(table) - plotted_count, 'candidate')} with no single correlation.")
    if plotted_count > MAX_POINTS:
        sentences.append(f"Points below the top {MAX_POINTS // 2:,} are thinned.")
    return sentences


def plot_volcano(analysis: Analysis) -> ChartSpec:
    """Plot -log10 of each univariable p-value of `analysis` against the correlation, and label the selected ones."""
    points = _build_points(_get_plotted_tests(analysis), analysis.selection.selected)
    limit = 1.25 * float(points["correlation"].abs().max())
    is_signed = analysis.selection.family.slopes_per_column == 1
    title = "Correlation with the outcome" if is_signed else "Multiple correlation with the classes"
    if analysis.selection.design.blocks.forced.any():
        title += ", given the forced variables"
    x = alt.X("correlation:Q", title=title, scale={"domain": [-limit if is_signed else 0, limit], "nice": False})
    y = alt.Y("significance:Q", title="−log₁₀ p")
    color = style.build_color_encoding("kind", _COLORS, points["kind"])
    tooltips = [
        *style.build_tooltips(name="Variable", correlation="Correlation"),
        alt.Tooltip("q_univariable:Q", title="Univariable q", format=".2~g"),
    ]
    is_selected = points["kind"] == _SELECTED
    layers = [
        alt.Chart(points[~is_selected]).mark_circle(size=18, opacity=0.55, aria=False),
        alt.Chart(points[is_selected]).mark_circle(size=55),
    ]
    layers = [layer.encode(x, y, color, tooltip=tooltips) for layer in layers]
    is_discovery = points["q_univariable"] < DISCOVERY_LEVEL
    if is_discovery.any():
        layers.append(style.build_reference_line("y", points["significance"][is_discovery].min(), strokeDash=DASHED))
    is_labeled = is_selected | (is_discovery & (np.arange(len(points)) < LABELED_TOP_COUNT))
    for sign in (1, -1):
        labels = _choose_labels(points[is_labeled & (sign * points["correlation"] > 0)], points["significance"].max())
        text = alt.Chart(labels).mark_text(align="left" if sign > 0 else "right", dx=7 * sign, color=GREY, limit=110)
        layers.append(text.encode(x, y, text="name:N"))
    return style.build_layered_spec(*layers, height=380)


def _get_plotted_tests(analysis: Analysis) -> pd.DataFrame:
    """Return the rows of the false discovery table of `analysis` that have a correlation and a p-value."""
    return analysis.run_check(FALSE_DISCOVERY_RATES).table.dropna(subset=["correlation", "p_univariable"])


def _build_points(tests: pd.DataFrame, selected_names: Collection[str]) -> pd.DataFrame:
    """Return points for the first of `selected_names` and up to `MAX_POINTS` other `tests`, most significant first."""
    tests = tests.sort_values("p_univariable", kind="stable")
    is_selected = tests.index.isin(selected_names)
    points = pd.DataFrame(
        {
            "name": tests.index,
            "correlation": tests["correlation"],
            "significance": -np.log10(tests["p_univariable"]),
            "q_univariable": tests["q_univariable"],
            "kind": np.select([is_selected, tests["q_univariable"] < DISCOVERY_LEVEL], [_SELECTED, _DISCOVERY], _OTHER),
        }
    )
    top_count = min(MAX_POINTS // 2, len(points) - 1)
    # Ridge selects every candidate, so the selected points are limited too.
    is_drawn = (is_selected & (np.cumsum(is_selected) <= MAX_POINTS // 2)) | (np.arange(len(points)) < top_count)
    is_drawn[top_count + style.choose_evenly_spaced_indices(len(points) - top_count, MAX_POINTS // 2)] = True
    return points[is_drawn]


def _choose_labels(points: pd.DataFrame, axis_length: float) -> pd.DataFrame:
    """Return the first `MAX_LABELS` of the sorted `points` whose labels do not overlap on an axis of `axis_length`."""
    indices: list[int] = []
    heights = points["significance"].to_numpy()
    for index, height in enumerate(heights):
        if not indices or heights[indices[-1]] - height >= MIN_LABEL_GAP * axis_length:
            indices.append(index)
    return points.iloc[indices[:MAX_LABELS]]
