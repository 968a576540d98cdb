"""Render charts and DataFrames, limiting the amount of data sent to the browser."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import streamlit as st

from shortlist.export.formats.csv_file import escape_formula
from shortlist.report.charts.catalog import Chart
from shortlist.report.charts.style import ChartSpec
from shortlist.report.number_formats import format_number
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.widgets import show_search_box

MAX_TABLE_ROWS = 200
MAX_PREVIEW_ROWS = 50
# A preview shows every column up to `MAX_FULL_PREVIEW_COLUMNS`, and only the first few of a wider table.
MAX_FULL_PREVIEW_COLUMNS = 100
TRUNCATED_PREVIEW_COLUMNS = 30
_MAX_NARROW_CELL_LENGTH = 45
# The table behind a chart's "Show data" has its own CSV download, whose labels cannot be escaped.
HIDE_CHART_DATA_DOWNLOAD_CSS = """<style>
[data-testid=stElementToolbar]:has([aria-label^="Show chart"]) [aria-label^="Download as CSV"] { display: none; }
</style>"""


def show_spec(spec: ChartSpec, alt: str, **options: Any) -> None:
    """Render the Vega-Lite `spec` at full width, with the alternative text `alt`.

    `options` are passed to `st.vega_lite_chart`.
    """
    st.vega_lite_chart(spec, width="stretch", alt=alt, **options)


def show_chart(chart: Chart, **options: Any) -> None:
    """Render `chart` with its title and caption. `options` are passed to `st.vega_lite_chart`."""
    st.markdown(f"**{escape_markdown(chart.title)}**")
    show_spec(chart.spec, chart.title, **options)
    st.caption(escape_markdown(chart.caption))


def show_dataframe(
    frame: pd.DataFrame, alt: str, format_float: Callable[[float], str] | None = None, **options: Any
) -> None:
    """Render `frame` with the alternative text `alt`, so that its "Download as CSV" and copied cells hold no formula.

    Those take the underlying values, which are escaped, while the grid displays the original text. `format_float`
    formats floats, and `options` are passed to `st.dataframe`.
    """
    original_texts = {}

    def escape_cell(value: Any) -> Any:
        if isinstance(value, str) and (escaped_text := escape_formula(value)) != value:
            original_texts[escaped_text] = value
            return escaped_text
        return value

    def format_cell(value: Any) -> str:
        if isinstance(value, float):
            return format_float(value) if format_float else f"{value:.12g}"
        return original_texts.get(value, str(value))

    escaped = frame.copy()
    for name, column in frame.select_dtypes(["str", "category", "object"]).items():
        escaped[name] = column.map(escape_cell)
    escaped = escaped.rename(columns=escape_cell)
    data = escaped.style.format(format_cell, na_rep="") if original_texts or format_float else escaped
    st.dataframe(data, placeholder="", alt=alt, **options)


def show_table(frame: pd.DataFrame, titles: Mapping[str, str], *, key: str) -> None:
    """Render the index of `frame` and its non-empty columns in `titles`, a mapping from column name to title.

    Above `MAX_TABLE_ROWS` rows, the table is truncated, and a search box filters it by index. `key`
    identifies the search box, and is the table's alternative text.
    """
    non_empty_columns = [name for name in titles if frame[name].notna().any()]
    if len(frame) > MAX_TABLE_ROWS:
        placeholder = f"Search {len(frame):,} rows; the first {MAX_TABLE_ROWS} are shown"
        if query := show_search_box(placeholder, f"find {key}"):
            frame = frame[frame.index.str.contains(query, case=False, regex=False)]
    visible = frame.head(MAX_TABLE_ROWS)[non_empty_columns].rename(columns=titles)
    visible = visible.rename_axis(str(frame.index.name or "").capitalize()).reset_index()
    column_config = {
        name: st.column_config.Column(width="large")
        for name in visible.select_dtypes("str")
        if visible[name].str.len().max() > _MAX_NARROW_CELL_LENGTH
    }
    show_dataframe(visible, key, format_float=format_number, hide_index=True, column_config=column_config)


def show_preview(frame: pd.DataFrame, outcome: str) -> None:
    """Render the first rows and columns of `frame`, with the column `outcome` first unless it is ""."""
    columns = frame.columns
    if len(columns) > MAX_FULL_PREVIEW_COLUMNS:
        columns = columns[:TRUNCATED_PREVIEW_COLUMNS]
    names = list(dict.fromkeys(filter(None, [outcome, *columns])))
    preview = frame.iloc[:MAX_PREVIEW_ROWS][names]
    # Convert categorical columns to strings, or all their levels would be sent to the browser.
    preview = preview.astype(dict.fromkeys(preview.select_dtypes("category").columns, "str"))
    for name, dates in preview.select_dtypes("datetime").items():
        if dates.equals(dates.dt.normalize()):
            preview[name] = dates.dt.date
    show_dataframe(preview.set_axis(range(1, len(preview) + 1)), "The first rows", height=280)
    st.caption(f"{len(preview):,} of {len(frame):,} rows, and {len(names):,} of {frame.shape[1]:,} columns.")
