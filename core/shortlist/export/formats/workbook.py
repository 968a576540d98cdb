"""report.xlsx: the report's tables, untruncated, as formatted sheets. Text is never written as a formula."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
import xlsxwriter

from shortlist.analysis.analysis import DROP_ONE_IMPORTANCE, EVIDENCE, STABILITY, Analysis
from shortlist.analysis.column_profile import profile_columns
from shortlist.export.outline import WORKBOOK_APPENDICES, build_outline
from shortlist.report.blocks import BulletList, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.column_formats import format_cell
from shortlist.report.data_provenance import group_columns_by_status
from shortlist.report.effect_tables import build_levels_table
from shortlist.report.notes import describe_stability_method, format_check_result
from shortlist.report.number_formats import format_p_value, format_percent
from shortlist.report.overview import FURTHER_CAUTIONS_TITLE
from shortlist.report.publication_tables import build_adjustment_table
from shortlist.report.refit_tables import build_estimate_comparison_table

# Widths are in characters.
_MAX_COLUMN_WIDTH = 50
_COLUMN_PADDING = 6
_TEXT_SHEET_WIDTH = 100
_NUMBER_WIDTH = 10
_LARGE_NUMBER_WIDTH = 17
_MIN_LARGE_NUMBER = 1e6
# Beyond either of these limits, a column is shown in scientific notation.
_MAX_DECIMAL_PLACES = 6
_MAX_FIXED_POINT_MAGNITUDE = 1e13

_MAX_ROW_HEIGHT = 409  # Excel's limit, in points

# The layout of a table's sheet.
_NOTE_ROW = 0
_HEADER_ROW = 1
_FIRST_DATA_ROW = 2

_ACCENT_COLOR = "#2b6cb0"
_WRAPPED_STYLE = {"text_wrap": True, "valign": "top"}
HEADING_STYLE = {"bold": True, "font_size": 13, "font_color": _ACCENT_COLOR}
HEADER_STYLE = {"bold": True, "font_color": "white", "bg_color": _ACCENT_COLOR} | _WRAPPED_STYLE
NOTE_STYLE = {"italic": True, "font_color": "#5b6572"} | _WRAPPED_STYLE
_NUMBER_ALIGNMENT = {"align": "right", "indent": 2}
_TEXT_ALIGNMENT = {"indent": 1}
# The Excel number format that corresponds to each of the report's formatting functions.
_EXCEL_FORMATS: dict[Callable[[Any], str], str] = {format_percent: "0%", format_p_value: '[<0.001]"<0.001";0.000'}


def render_workbook(checks: CheckResults) -> bytes:
    """Return report.xlsx for the completed `checks`: a summary, a sheet for each table, notes and the methods."""
    outline = build_outline(checks, WORKBOOK_APPENDICES, has_checklist=False)
    *appendices, methods_appendix = outline.appendices
    summary_sections = [replace(outline.overview[0], title=outline.title), *outline.overview[1:]]
    note_sections: list[Section] = []
    for appendix in appendices:
        sheet_sections = summary_sections if appendix.title == FURTHER_CAUTIONS_TITLE else note_sections
        sheet_sections += [replace(section, title=section.title or appendix.title) for section in appendix.sections]
    blocks = [block for section in outline.sections for block in section.blocks]
    # An appendix's complete table replaces the overview's abridged one, which has the same name.
    table_by_name = {block.name: block for block in blocks if isinstance(block, ReportTable)}
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        _write_text_sheet(workbook, "Summary", summary_sections)
        for table in (*table_by_name.values(), *_build_detail_tables(checks)):
            _write_table_sheet(workbook, table)
        _write_text_sheet(workbook, "Notes", note_sections)
        _write_text_sheet(workbook, "Methods", [replace(methods_appendix.sections[0], title=methods_appendix.title)])
    return buffer.getvalue()


def _build_detail_tables(checks: CheckResults) -> Iterator[ReportTable]:
    """Yield tables of the results in `checks` that the HTML report omits, plots or truncates."""
    selection = checks.analysis.selection
    effect_tables = (
        build_levels_table(checks, multi_level_only=True),
        build_estimate_comparison_table(checks),
        build_adjustment_table(checks),
    )
    yield from (table for table in effect_tables if table and len(table.frame))

    evidence = checks.get(EVIDENCE)
    if evidence and len(evidence.table):
        note = f"Estimates are per unit, on the scale of the {selection.family.model_name}."
        yield ReportTable("Evidence", format_check_result(evidence).table.reset_index(), note)

    stability = checks.get(STABILITY)
    if stability and stability.subsample_count:
        yield ReportTable("Stability", stability.notable_variables.reset_index(), describe_stability_method(stability))

    importance = checks.get(DROP_ONE_IMPORTANCE)
    if importance is not None and len(importance):
        note = "Drop-one importance: the held-out error when the selection is repeated without each variable."
        yield ReportTable("Importance", importance.rename(columns={"se": "increase_se"}).reset_index(), note)

    cv_curve = selection.cv
    cv_curve = cv_curve.assign(chosen=cv_curve.index == selection.lambda_index)
    yield ReportTable("CV curve", cv_curve, "Cross-validation at each λ.", {"mean": selection.curve.measure.label})
    yield _build_columns_table(checks.analysis)


def _build_columns_table(analysis: Analysis) -> ReportTable:
    """Return the status of every column in `analysis`, with its summary statistics if the rows are in memory."""
    selection = analysis.selection
    columns_by_status = group_columns_by_status(analysis)
    statuses = pd.Series({name: status for status, names in columns_by_status.items() for name in names})
    profiles = (
        profile_columns(selection.design) if selection.design.is_in_memory else pd.DataFrame(index=statuses.index)
    )
    # An excluded column may be an identifier, whose minimum and maximum would identify two people.
    is_excluded = profiles.index.isin(selection.set_aside)
    profiles.loc[is_excluded, profiles.columns.isin(["min", "mean", "max"])] = math.nan
    frame = profiles.assign(use=statuses).reset_index(names="column")
    return ReportTable("Columns", frame, "The status of every column.")


def _extract_paragraphs(section: Section) -> Iterator[str]:
    """Yield the text and bullets of `section`, except small print and headings, which go with charts and tables."""
    for block in section.blocks:
        if isinstance(block, TextBlock) and block.style not in ("small", "heading"):
            yield block.text
        elif isinstance(block, BulletList):
            if block.title:
                yield f"{block.title}:"
            yield from block.sentences


def _write_text_sheet(workbook: Any, sheet_name: str, sections: Sequence[Section]) -> None:
    """Add the sheet `sheet_name` to `workbook`, with a row for each heading and each paragraph of `sections`."""
    sheet = workbook.add_worksheet(sheet_name)
    heading_format = workbook.add_format(HEADING_STYLE)
    paragraph_format = workbook.add_format(_WRAPPED_STYLE)
    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, _TEXT_SHEET_WIDTH)
    sheet.set_landscape()

    row_index = 0
    for section in sections:
        paragraphs = [(text, paragraph_format) for text in _extract_paragraphs(section)]
        if not paragraphs:
            continue
        for text, cell_format in [(section.title, heading_format), *paragraphs]:
            sheet.write_string(row_index, 0, text, cell_format)
            sheet.set_row(row_index, _estimate_row_height(text, _TEXT_SHEET_WIDTH))
            row_index += 1
        row_index += 1  # an empty row between sections


def _write_table_sheet(workbook: Any, table: ReportTable) -> None:
    """Add a sheet to `workbook` with the note, a frozen and filterable header, and the non-empty columns of `table`."""
    sheet = workbook.add_worksheet(table.name)
    widths = []
    row_heights: dict[int, int] = {}  # of the rows whose text wraps
    has_values = (table.frame.notna() & table.frame.ne("")).any() | table.frame.empty
    for column_index, (field_name, values) in enumerate(table.frame.loc[:, has_values].items()):
        column_format = table.get_column_format(field_name)
        is_numeric = values.dtype.kind in "fiu"
        alignment = _NUMBER_ALIGNMENT if is_numeric else _TEXT_ALIGNMENT
        sheet.write_string(
            _HEADER_ROW, column_index, column_format.title, workbook.add_format(HEADER_STYLE | alignment)
        )
        if is_numeric:
            number_format = _EXCEL_FORMATS.get(column_format.format_value) or _choose_number_format(values)
            cell_format = workbook.add_format({"num_format": number_format, "valign": "top"} | alignment)
            content_width = _write_number_cells(sheet, column_index, values, cell_format)
        else:
            cell_format = workbook.add_format(_WRAPPED_STYLE | alignment)
            content_width = _write_text_cells(sheet, column_index, values, cell_format)
        width = min(max(content_width, len(column_format.title)) + _COLUMN_PADDING, _MAX_COLUMN_WIDTH)
        sheet.set_column(column_index, column_index, width)
        widths.append(width)
        if content_width > width - _COLUMN_PADDING:
            for row_index, text in enumerate(map(format_cell, values.tolist()), _FIRST_DATA_ROW):
                if len(text) > width - _COLUMN_PADDING:
                    row_heights[row_index] = max(row_heights.get(row_index, 0), _estimate_row_height(text, width))
    for row_index, height in row_heights.items():
        sheet.set_row(row_index, height)

    last_column = len(widths) - 1
    note = table.note or table.name
    note_format = workbook.add_format(NOTE_STYLE)
    # `merge_range` needs two cells, and would write a note that starts with "=" as a formula.
    sheet.merge_range(_NOTE_ROW, 0, _NOTE_ROW, max(last_column, 1), "", note_format)
    sheet.write_string(_NOTE_ROW, 0, note, note_format)
    sheet.set_row(_NOTE_ROW, _estimate_row_height(note, sum(widths)))
    sheet.freeze_panes(_FIRST_DATA_ROW, 1)
    sheet.autofilter(_HEADER_ROW, 0, _HEADER_ROW + len(table.frame), last_column)
    sheet.repeat_rows(_HEADER_ROW)
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)


def _write_number_cells(sheet: Any, column_index: int, values: pd.Series, cell_format: Any) -> int:
    """Write the finite `values` down the column `column_index` of `sheet`, and return their width in characters.

    `cell_format` is the XlsxWriter format of every cell.
    """
    width = _NUMBER_WIDTH
    for row_index, value in enumerate(values.tolist(), _FIRST_DATA_ROW):
        if math.isfinite(value):
            sheet.write_number(row_index, column_index, value, cell_format)
            if abs(value) >= _MIN_LARGE_NUMBER:
                width = _LARGE_NUMBER_WIDTH
    return width


def _write_text_cells(sheet: Any, column_index: int, values: pd.Series, cell_format: Any) -> int:
    """Write `values` as text down the column `column_index` of `sheet`, and return their width in characters.

    `cell_format` is the XlsxWriter format of every cell.
    """
    texts = [format_cell(value) for value in values.tolist()]
    for row_index, text in enumerate(texts, _FIRST_DATA_ROW):
        if text:
            sheet.write_string(row_index, column_index, text, cell_format)
    return max(map(len, texts), default=0)


def _estimate_row_height(text: str, width: int) -> int:
    """Estimate the height in points of `text` wrapped at `width` characters, as not every spreadsheet autofits rows."""
    line_count = math.ceil(1.2 * len(text) / width)  # 20% extra, because lines break between words
    return min(4 + 15 * line_count, _MAX_ROW_HEIGHT)


def _choose_number_format(values: pd.Series) -> str:
    """Return one Excel number format that shows three significant digits for at least 90% of the nonzero `values`."""
    magnitudes = values.abs()
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < math.inf)]
    decimal_places = 0
    if (magnitudes % 1 != 0).any():
        decimal_places = max(2 - math.floor(math.log10(magnitudes.quantile(0.1))), 0)
    if decimal_places > _MAX_DECIMAL_PLACES or magnitudes.max() >= _MAX_FIXED_POINT_MAGNITUDE:
        return "0.00E+00"
    if magnitudes.min() < 10.0**-decimal_places:  # it would be shown as zero
        return "General"
    return f"#,##0.{'0' * decimal_places}".rstrip(".")
