"""tables.docx: the overview, publication tables and methods. Tables are in journal style, with horizontal borders."""

import io
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from typing import Any

import docx
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Pt, RGBColor

from shortlist.export.formats.chart_images import XML_FORBIDDEN_CHARACTERS, render_png
from shortlist.export.formats.table_layout import allocate_column_widths, get_table_title
from shortlist.export.outline import PUBLICATION_APPENDICES, build_outline
from shortlist.messages.errors import InputError
from shortlist.report.blocks import (
    BulletList,
    ChartRow,
    MetricTiles,
    ReportTable,
    Section,
    TextBlock,
    span_column_groups,
)
from shortlist.report.charts.catalog import Chart, build_charts
from shortlist.report.check_results import CheckResults
from shortlist.report.overview import hide_prose_columns

_MARGIN_INCHES = 0.75
_TEXT_WIDTH_INCHES = 7.0
_MAX_CHART_SIZE_INCHES = (6.0, 3.6)
_FULL_PAGE_CHART_SIZE_INCHES = (_TEXT_WIDTH_INCHES, 8.2)
_TABLE_STYLE = "Table Text"
_TABLE_STYLE_ID = "TableText"
_NOTE_STYLE = "Note"
# By style name, the font size and the space before and after a paragraph, in points.
_STYLE_SIZES = {
    "Normal": (9.5, 0, 4),
    "List Bullet": (9.5, 0, 2),
    "Title": (20, 0, 4),
    "Heading 1": (13, 8, 3),
    "Heading 2": (11, 8, 3),
    "Caption": (9, 6, 2),
    _TABLE_STYLE: (8, 0.5, 0.5),
    _NOTE_STYLE: (8, 3, 4),
}
_NOTE_COLOR = RGBColor(0x5B, 0x65, 0x72)
_LINE_CHARACTERS = 118  # at the font size of `_TABLE_STYLE`
_COLUMN_PADDING_CHARACTERS = 3
_MAX_UNBROKEN_ROWS = 12  # a table with at most this many rows stays on one page


def render_word_document(checks: CheckResults) -> bytes:
    """Return tables.docx for the analysis and completed `checks`."""
    outline = build_outline(checks, PUBLICATION_APPENDICES)
    document = _create_document()
    table_numbers = count(1)
    _add_paragraph(document, outline.title, "Title")
    _add_paragraph(document, outline.subtitle, _NOTE_STYLE)
    for section in outline.overview:
        _add_section(document, section, "Heading 1", checks, table_numbers)
    for index, appendix in enumerate(outline.appendices):
        heading = _add_paragraph(document, f"Appendix {appendix.letter}. {appendix.title}", "Heading 1")
        heading.paragraph_format.page_break_before = index == 0
        for section in appendix.sections:
            _add_section(document, section, "Heading 2", checks, table_numbers)
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def _create_document() -> Any:
    """Return an empty document with the margins and styles set, and python-docx's default metadata removed."""
    document = docx.Document()
    document.core_properties.author = ""
    document.core_properties.comments = ""
    for side in ("left", "right", "top", "bottom"):
        setattr(document.sections[0], f"{side}_margin", Inches(_MARGIN_INCHES))
    for name in (_TABLE_STYLE, _NOTE_STYLE):
        document.styles.add_style(name, document.styles["Normal"].type)
    for name, (font_size, space_before, space_after) in _STYLE_SIZES.items():
        style = document.styles[name]
        style.font.name = "Arial"
        style.font.size = Pt(font_size)
        style.paragraph_format.space_before = Pt(space_before)
        style.paragraph_format.space_after = Pt(space_after)
        style.paragraph_format.line_spacing = 1
    document.styles[_NOTE_STYLE].font.color.rgb = _NOTE_COLOR
    document.styles["Caption"].paragraph_format.keep_with_next = True
    return document


def _add_paragraph(document: Any, text: str, style: str = "Normal") -> Any:
    """Append a paragraph of `text` in `style` to `document`, and return it."""
    return document.add_paragraph(_sanitize_xml_text(text), style)


def _add_section(
    document: Any, section: Section, heading_style: str, checks: CheckResults, table_numbers: Iterator[int]
) -> None:
    """Append `section` to `document` under a heading in `heading_style`.

    Charts are drawn from `checks`, and each table takes the next of `table_numbers`.
    """
    if section.title:
        _add_paragraph(document, section.title, heading_style)
    for block in section.blocks:
        match block:
            case TextBlock(_, "heading"):
                pass  # it precedes a table, which has its own title here
            case TextBlock(text, "headline"):
                paragraph = _add_paragraph(document, text)
                paragraph.runs[0].bold = True
                paragraph.paragraph_format.keep_with_next = True
            case TextBlock(text, style):
                _add_paragraph(document, text, _NOTE_STYLE if style == "small" else "Normal")
            case BulletList(_, title, style):
                if title:
                    _add_paragraph(document, title, "Heading 2")
                for sentence in block.sentences:
                    _add_paragraph(document, sentence, "Normal" if style == "references" else "List Bullet")
            case MetricTiles(metrics):
                _add_paragraph(document, "; ".join(f"{label}: {value}" for label, value in metrics.items()))
            case ChartRow():
                for chart in block.filter_charts(build_charts(checks.analysis, block.names)).values():
                    _add_chart(document, chart)
            case ReportTable():
                _add_paragraph(document, f"Table {next(table_numbers)}. {get_table_title(block)}", "Caption")
                table = _move_prose_to_note(block)
                _add_table(document, table)
                _add_paragraph(document, table.caption, _NOTE_STYLE)


def _move_prose_to_note(table: ReportTable) -> ReportTable:
    """Return `table` with its prose columns as sentences of its note, if beside them a word would not fit its cell."""
    columns = table.format_columns()
    widths = allocate_column_widths(columns, _LINE_CHARACTERS, _COLUMN_PADDING_CHARACTERS)
    longest_words = [max(map(len, " ".join(column.cells).split()), default=0) for column in columns]
    if all(length + _COLUMN_PADDING_CHARACTERS <= width for length, width in zip(longest_words, widths, strict=True)):
        return table
    sentences = [
        f"{column.title} of {name}: {cell}."
        for column in columns
        if column.is_prose
        for name, cell in zip(columns[0].cells, column.cells, strict=True)
        if cell
    ]
    return replace(hide_prose_columns(table), note=" ".join([table.note, *sentences]))


def _add_chart(document: Any, chart: Chart) -> None:
    """Append `chart` to `document` as a PNG image with its title and caption, or the reason that it cannot be drawn."""
    _add_paragraph(document, chart.title, "Caption")
    try:
        picture = document.add_picture(io.BytesIO(render_png(chart)))
    except InputError as error:
        _add_paragraph(document, str(error), _NOTE_STYLE)
        return
    max_width, max_height = _FULL_PAGE_CHART_SIZE_INCHES if chart.is_full_page else _MAX_CHART_SIZE_INCHES
    scale = min(Inches(max_width) / picture.width, Inches(max_height) / picture.height)
    picture.width = round(picture.width * scale)
    picture.height = round(picture.height * scale)
    document.paragraphs[-1].alignment = WD_ALIGN_PARAGRAPH.CENTER
    _add_paragraph(document, chart.caption, _NOTE_STYLE)


def _add_table(document: Any, table: ReportTable) -> None:
    """Append `table` to `document`, with borders around a header that repeats on each page, and below the last row."""
    columns = table.format_columns()
    word_table = document.add_table(0, len(columns))
    word_table.autofit = False
    widths = allocate_column_widths(columns, _LINE_CHARACTERS, _COLUMN_PADDING_CHARACTERS)
    for word_column, width in zip(word_table.columns, widths, strict=True):
        word_column.width = Inches(_TEXT_WIDTH_INCHES * width / sum(widths))

    column_groups = span_column_groups(columns)
    if column_groups:
        _add_group_row(word_table, column_groups)
    header_borders = ["bottom"] if column_groups else ["top", "bottom"]
    rows = list(zip(*([column.title, *column.cells] for column in columns), strict=True))
    for row_index, row in enumerate(rows):
        if 1 < row_index < len(rows) - 1:  # formatted like the row above
            _copy_last_row(word_table, row)
            continue
        is_header = row_index == 0
        border_sides = ["bottom"] if row_index == len(rows) - 1 else []
        for cell, text, column in zip(_add_row(word_table, is_header), row, columns, strict=True):
            paragraph = _fill_cell(cell, text, is_header, header_borders if is_header else border_sides)
            if column.is_numeric:
                paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT
            if is_header or len(rows) <= _MAX_UNBROKEN_ROWS:
                paragraph.paragraph_format.keep_with_next = True


def _add_row(word_table: Any, is_header: bool) -> Sequence[Any]:
    """Append a row that no page break splits to `word_table`, and return its cells. It repeats if `is_header`."""
    row = word_table.add_row()
    row_properties = row._tr.get_or_add_trPr()
    row_properties.append(OxmlElement("w:cantSplit"))
    if is_header:
        row_properties.append(OxmlElement("w:tblHeader"))
    return row.cells


def _copy_last_row(word_table: Any, texts: Sequence[str]) -> None:
    """Append a copy of the last row of `word_table`, with `texts` in its cells. This is much faster than `add_row`."""
    row = deepcopy(word_table._tbl[-1])
    for run, text in zip(list(row.iter(qn("w:r"))), texts, strict=True):
        run.text = _sanitize_xml_text(text)
    word_table._tbl.append(row)


def _add_group_row(word_table: Any, column_groups: list[tuple[str, int]]) -> None:
    """Append a header row to `word_table`, with one merged cell for each heading and length in `column_groups`."""
    cells = _add_row(word_table, is_header=True)
    start = 0
    for heading, length in column_groups:
        cell = cells[start].merge(cells[start + length - 1])
        paragraph = _fill_cell(cell, heading, True, ["top", "bottom"] if heading else ["top"])
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        paragraph.paragraph_format.keep_with_next = True
        start += length


def _fill_cell(cell: Any, text: str, is_bold: bool, border_sides: list[str]) -> Any:
    """Write `text` to `cell`, in bold if `is_bold`, with a border on each of `border_sides`. Return its paragraph."""
    paragraph = cell.paragraphs[0]
    # Assigning `paragraph.style` would search all the document's styles for every cell.
    paragraph._p.style = _TABLE_STYLE_ID
    run = paragraph.add_run(_sanitize_xml_text(text))
    if is_bold:
        run.bold = True
    if border_sides:  # python-docx has no API for borders
        borders = "".join(f'<w:{side} w:val="single" w:sz="6" w:color="000000"/>' for side in border_sides)
        cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{borders}</w:tcBorders>"))
    return paragraph


def _sanitize_xml_text(text: str) -> str:
    """Replace each character of `text` that XML forbids by U+FFFD."""
    return XML_FORBIDDEN_CHARACTERS.sub("\ufffd", text)
