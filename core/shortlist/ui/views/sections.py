"""Render the sections and blocks of `shortlist.report` as Streamlit elements."""

from itertools import batched

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.report.blocks import (
    BulletList,
    ChartRow,
    FormattedColumn,
    MetricTiles,
    ReportBlock,
    ReportTable,
    Section,
    TextBlock,
    span_column_groups,
)
from shortlist.report.charts.catalog import build_charts
from shortlist.report.column_formats import BADGE_COLORS
from shortlist.ui.markdown import escape_markdown, format_bullets, format_markdown_table
from shortlist.ui.views.display import show_chart, show_table

MAX_CHARTS_PER_ROW = 3
# Horizontal borders only, and no line break inside a right-aligned (numeric) cell.
_TABLE_CSS = """<style>
[data-testid=stMarkdownContainer] table { font-size: 0.9rem; font-variant-numeric: tabular-nums; }
[data-testid=stMarkdownContainer] :is(th, td) { border-inline: 0 !important; padding: 0.3rem 0.6rem !important; }
[data-testid=stMarkdownContainer] td[style*=right] { white-space: nowrap; }
</style>"""
# Streamlit stacks columns only at phone widths, but a table of effects needs the full width of a small window.
_STACKED_COLUMNS_CSS = """<style>
@media (max-width: 1200px) { .st-key-side-by-side [data-testid=stColumn] { min-width: 100%; } }
</style>"""


def show_side_by_side(chart_section: Section | None, table_section: Section, analysis: Analysis) -> None:
    """Render `chart_section`, if there is one, left of `table_section`, or above it in a narrow window.

    Both sections take their content from `analysis`.
    """
    if chart_section is None:
        show_section(table_section, analysis)
        return
    st.html(_STACKED_COLUMNS_CSS)
    left, right = st.container(key="side-by-side").columns([2, 5], gap="medium")
    with left:
        show_section(chart_section, analysis)
    with right:
        show_section(table_section, analysis)


def show_section(section: Section, analysis: Analysis) -> None:
    """Render the blocks of `section`, building its charts from `analysis`."""
    for block in section.blocks:
        if isinstance(block, ChartRow):
            _show_chart_row(block, analysis)
        else:
            show_block(block)


def _show_chart_row(block: ChartRow, analysis: Analysis) -> None:
    """Render the charts named in `block` that apply to `analysis`, up to `MAX_CHARTS_PER_ROW` per row."""
    charts = list(build_charts(analysis, block.names).values())
    for row_charts in batched(charts, MAX_CHARTS_PER_ROW, strict=False):
        columns = st.columns(min(len(charts), MAX_CHARTS_PER_ROW), gap="medium")
        for column, chart in zip(columns, row_charts, strict=False):
            with column:
                show_chart(chart)


def show_block(block: ReportBlock | None) -> None:
    """Render `block` with its text escaped. None, an empty list or table, and a `ChartRow` render nothing."""
    match block:
        case TextBlock(text, "small"):
            st.caption(escape_markdown(text))
        case TextBlock(text, "headline" | "heading"):
            st.markdown(f"**{escape_markdown(text)}**")
        case TextBlock(text):
            st.markdown(escape_markdown(text))
        case BulletList(items, title, style) if items:
            heading = f"**{escape_markdown(title)}**\n\n" if title else ""
            show_text = st.caption if style == "small" else st.markdown
            show_text(heading + format_bullets(block.sentences))
        case MetricTiles(metrics):
            with st.container(horizontal=True):
                for label, value in metrics.items():
                    st.metric(label, value)
        case ReportTable() if len(block.frame):
            _show_markdown_table(block)


def _show_markdown_table(table: ReportTable) -> None:
    """Render `table` as a Markdown table, whose cells wrap, followed by its caption."""
    columns = table.format_columns()
    header = [escape_markdown(column.title) for column in columns]
    cells_by_column = [[_format_cell(column, text) for text in column.cells] for column in columns]
    right_aligned = [column.is_numeric for column in columns]
    rows = list(zip(*cells_by_column, strict=True))
    if groups := span_column_groups(columns):
        # Markdown has one header row and no merged cells, so the column titles become the first row of the body.
        rows.insert(0, tuple(f"**{title}**" for title in header))
        header = [cell for heading, width in groups for cell in (escape_markdown(heading), *[""] * (width - 1))]
    st.html(_TABLE_CSS)
    st.markdown(format_markdown_table(header, rows, right_aligned))
    if table.caption:
        st.caption(escape_markdown(table.caption))


def _format_cell(column: FormattedColumn, text: str) -> str:
    """Return `text` as escaped Markdown, in a colored badge if `column` holds badges."""
    if column.is_badge and text:
        return f":{BADGE_COLORS.get(text, 'gray')}-badge[{escape_markdown(text)}]"
    return escape_markdown(text)


def show_grid(table: ReportTable) -> None:
    """Render `table` as a sortable, searchable data grid, indexed by its first column."""
    frame = table.frame.set_index(table.frame.columns[0])
    show_table(frame, {name: table.get_column_format(name).title for name in frame}, key=table.name)
    if table.note:
        st.caption(escape_markdown(table.note))
