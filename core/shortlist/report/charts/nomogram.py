"""The drawn nomogram. Lengths are in pixels, and `report/nomogram_layout.py` places the labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import pandas as pd

from shortlist.analysis.analysis import NOMOGRAM, Analysis
from shortlist.report.charts.style import BLUE, GREY, Chart, ChartSpec, build_layered_spec
from shortlist.report.nomogram import NOMOGRAM_CHART, get_nomogram_rows
from shortlist.report.nomogram_layout import (
    BELOW,
    LABEL_FONT_SIZE,
    WIDTH,
    NomogramRow,
    to_pixels,
    wrap_title,
)
from shortlist.report.nomogram_lines import LineKind
from shortlist.report.nomogram_outcomes import explain_missing_risks, list_risk_horizons
from shortlist.report.prediction_text import format_prediction_target

TITLE_FONT_SIZE = 12
_LABEL_OFFSET = 12
_TICK_LENGTH = 5
_TEXT_LINE_HEIGHT = 14
_ROW_GAP = 10
_PADDING = dict.fromkeys(("left", "top", "right", "bottom"), 8)  # Streamlit rejects a single number
_GROUP_GAP = 12
# The page's text color: black in an exported file, and light in the app's dark theme.
_INK = "currentColor"


def _list_title_lines(row: NomogramRow, previous: NomogramRow | None) -> Iterator[tuple[str, str]]:
    """Yield the style and the text of each line of the title of `row`, without what the `previous` row has said."""
    line = row.line
    if previous and previous.line is line:
        yield "condition", "(continued)"
        return
    if not line.is_alternative:
        style = "name" if line.kind is LineKind.VARIABLE else "heading"
        yield from ((style, text) for text in wrap_title(line.title, TITLE_FONT_SIZE + (style == "heading")))
    for clause in line.conditions:
        yield from (("condition", text) for text in wrap_title(clause, LABEL_FONT_SIZE))


def plot_nomogram(rows: Sequence[NomogramRow]) -> ChartSpec:
    """Draw `rows` from top to bottom, with guide lines from the points scale through the variables."""
    texts: list[tuple[str, float, float, str]] = []
    rules: list[tuple[str, float, float, float, float]] = []
    top = 0.0
    y_by_kind: dict[LineKind, float] = {}
    for previous, row in zip([None, *rows], rows, strict=False):
        kind = row.line.kind
        title_lines = list(_list_title_lines(row, previous))
        if previous and previous.line.kind is not kind and kind is not LineKind.OUTCOME:
            top += _GROUP_GAP
        elif len(title_lines) > 1:
            top += _GROUP_GAP / 2
        # The title's last line is level with the axis.
        y = top + max(_LABEL_OFFSET, _TEXT_LINE_HEIGHT * (len(title_lines) - 1)) + _TEXT_LINE_HEIGHT / 2
        texts += [
            (style, 0, y - _TEXT_LINE_HEIGHT * index, text) for index, (style, text) in enumerate(title_lines[::-1])
        ]
        rule_style = "variable" if kind is LineKind.VARIABLE else "scale"
        attached = [to_pixels(label.tick.position) for label in row.labels if not label.tick.is_detached]
        if attached:
            rules.append((rule_style, min(attached), y, max(attached), y))
        for label in row.labels:
            x = to_pixels(label.tick.position)
            rules.append((rule_style, x, y, x, y + label.side * _TICK_LENGTH))
            texts.append(("label", (label.left + label.right) / 2, y + label.side * _LABEL_OFFSET, label.text))
        top = y + _ROW_GAP + (_LABEL_OFFSET if any(label.side == BELOW for label in row.labels) else 0)
        y_by_kind[kind] = y

    guide_xs = [to_pixels(label.tick.position) for label in rows[0].labels]
    guides = [
        ("guide", x, y_by_kind[LineKind.POINTS], x, y_by_kind[LineKind.VARIABLE] + _TICK_LENGTH) for x in guide_xs
    ]
    return _build_spec(
        pd.DataFrame([*guides, *rules], columns=["kind", "x", "y", "x2", "y2"]),
        pd.DataFrame(texts, columns=["kind", "x", "y", "text"]),
        height=round(top),
    )


def _build_spec(rules: pd.DataFrame, texts: pd.DataFrame, height: int) -> ChartSpec:
    """Return the chart of `rules` and `texts`, which are in pixels of a drawing of `WIDTH` by `height`."""
    position = {
        "x": alt.X("x:Q", axis=None, scale={"domain": [0, WIDTH], "nice": False}),
        "y": alt.Y("y:Q", axis=None, scale={"domain": [height, 0], "nice": False}),
    }
    rule_styles: dict[str, dict[str, Any]] = {
        "guide": {"color": GREY, "opacity": 0.22, "strokeWidth": 0.6},
        "variable": {"color": BLUE, "strokeWidth": 1.3, "strokeCap": "square"},
        "scale": {"color": _INK, "strokeWidth": 1, "strokeCap": "square"},
    }
    text_styles: dict[str, dict[str, Any]] = {
        "label": {"fontSize": LABEL_FONT_SIZE},
        "name": {"fontSize": TITLE_FONT_SIZE, "align": "left"},
        "heading": {"fontSize": TITLE_FONT_SIZE, "align": "left", "fontWeight": "bold"},
        "condition": {"fontSize": LABEL_FONT_SIZE, "align": "left", "fontStyle": "italic", "opacity": 0.75},
    }
    layers = [
        alt.Chart(rules[rules["kind"] == kind]).mark_rule(**style).encode(x2="x2:Q", y2="y2:Q", **position)
        for kind, style in rule_styles.items()
    ]
    layers += [
        alt.Chart(texts[texts["kind"] == kind]).mark_text(color=_INK, **style).encode(text="text:N", **position)
        for kind, style in text_styles.items()
    ]
    return build_layered_spec(*layers, width=WIDTH, height=height, padding=_PADDING, autosize="none")


def build_nomogram_charts(analysis: Analysis) -> dict[str, Chart | None]:
    """Return the nomogram if `analysis` has cached one that is small enough to draw."""
    nomogram = analysis.run_check(NOMOGRAM) if analysis.is_cached(NOMOGRAM) else None
    if nomogram is None:
        return {}
    model = nomogram.model
    horizons = list_risk_horizons(analysis.selection, model)
    rows = get_nomogram_rows(analysis)
    if rows is None:
        return {}
    sentences = [
        "For each variable, read up from its value to the points. Add the points, and read down from the total to the "
        "prediction of the penalized model."
    ]
    if horizons:
        sentences.append(f"Times are in the unit of '{model.roles['duration']}'.")
    if any(tick.is_below and not tick.is_detached for row in rows for tick in row.line.ticks):
        sentences.append("Where an effect changes direction, the values continue below the line.")
    if any(row.line.conditions for row in rows):
        sentences.append("Of the lines under one name, use the one whose condition holds, or interpolate between two.")
    if reason := explain_missing_risks(model):
        sentences.append(reason)
    elif model.baseline_hazard is not None and len(horizons) < len(analysis.settings.horizons):
        sentences.append("A horizon beyond the longest follow-up has no axis.")
    title = f"Nomogram for '{format_prediction_target(model)}'"
    return {NOMOGRAM_CHART: Chart(title, " ".join(sentences), lambda: plot_nomogram(rows), is_full_page=True)}
