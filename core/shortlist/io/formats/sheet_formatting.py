"""Extraction of the worksheet formatting that python-calamine omits: percentage formats and hidden rows."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

lazy import xlrd

from shortlist.io import limits

_BUILT_IN_PERCENT_FORMAT_IDS = ("9", "10")
_XML_CHUNK_BYTES = 1 << 20


class SheetFormatting(NamedTuple):
    """Formatting that affects how a sheet is read. A cell is (row, column), and all indices are 0-based.

    Attributes:
        percentage_cells: The cells that have a percentage format.
        hidden_rows: The rows that are hidden, manually or by a filter.
        merged_ranges: The first and last cell of each merged range. ODS only: python-calamine reports the others.
    """

    percentage_cells: list[tuple[int, int]]
    hidden_rows: list[int]
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]


def read_xls_formatting(data: bytes, sheet_name: str) -> SheetFormatting:
    """Return the formatting of `sheet_name` in the xls workbook `data`."""
    workbook = xlrd.open_workbook(file_contents=data, formatting_info=True, on_demand=True, logfile=io.StringIO())
    percent_format_keys = {
        key for key, number_format in workbook.format_map.items() if _is_percent_format(number_format.format_str or "")
    }
    percent_styles = {index for index, style in enumerate(workbook.xf_list) if style.format_key in percent_format_keys}
    sheet = workbook.sheet_by_name(sheet_name)
    percentage_cells = []
    if percent_styles:
        cells = product(range(sheet.nrows), range(sheet.ncols))
        percentage_cells = [cell for cell in cells if sheet.cell_xf_index(*cell) in percent_styles]
    hidden_rows = [row for row, row_info in sheet.rowinfo_map.items() if row_info.hidden]
    return SheetFormatting(percentage_cells, hidden_rows, [])


def read_xlsx_formatting(data: bytes, sheet_name: str) -> SheetFormatting:
    """Return the formatting of `sheet_name` in the xlsx workbook `data`.

    Raises:
        InputError: The used range is too large. Loading a sheet allocates memory for every cell in that range.
    """
    formatting = SheetFormatting([], [], [])
    row = column = -1
    row_count = column_count = 0
    style = None

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, row_count, column_count, style
        if ":" in tag:
            tag = tag.partition(":")[2]
        if tag == "c":  # a cell
            style = attributes.get("s", "0")
            if reference := attributes.get("r"):
                letters = reference.rstrip("0123456789")
                row = int(reference[len(letters) :]) - 1
                column = _parse_column_letters(letters)
            else:
                column += 1
        elif tag in ("v", "is"):  # the current cell's value or inline string
            if style in percent_styles:
                formatting.percentage_cells.append((row, column))
            if row >= row_count or column >= column_count:
                row_count = max(row_count, row + 1)
                column_count = max(column_count, column + 1)
                limits.check_sheet_shape(sheet_name, row_count, column_count)
        elif tag == "row":
            row = int(attributes["r"]) - 1 if "r" in attributes else row + 1
            column = -1
            if attributes.get("hidden") in ("1", "true"):
                formatting.hidden_rows.append(row)

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        percent_styles = _read_percent_styles(archive)
        _stream_xml_elements(archive, _find_sheet_path(archive, sheet_name), handle_element)
    return formatting


def read_ods_formatting(data: bytes) -> dict[str, SheetFormatting]:
    """Return the formatting of every sheet in the ODS workbook `data`, by sheet name.

    Raises:
        InputError: Any sheet's used range, including repeated rows and cells, is too large. python-calamine loads
            all ODS sheets at once.
    """
    formatting_by_sheet: dict[str, SheetFormatting] = {}
    sheet_name = ""
    rows = range(0)  # the rows that the current row element repeats over
    is_hidden = False
    next_column = 0
    column_count = 0

    def handle_element(tag: str, attributes: dict[str, str]) -> None:
        nonlocal sheet_name, rows, is_hidden, next_column, column_count
        if tag == "table:table":
            sheet_name = attributes.get("table:name", "")
            rows = range(0)
            column_count = 0
            formatting_by_sheet[sheet_name] = SheetFormatting([], [], [])
        elif tag == "table:table-row":
            rows = range(rows.stop, rows.stop + int(attributes.get("table:number-rows-repeated", 1)))
            next_column = 0
            is_hidden = attributes.get("table:visibility", "visible") != "visible"
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            columns = range(next_column, next_column + int(attributes.get("table:number-columns-repeated", 1)))
            next_column = columns.stop
            value_type = attributes.get("office:value-type")
            if not value_type:
                return
            column_count = max(column_count, next_column)
            limits.check_sheet_shape(sheet_name, rows.stop, column_count)
            formatting = formatting_by_sheet[sheet_name]
            if value_type == "percentage":
                formatting.percentage_cells.extend(product(rows, columns))
            if is_hidden:
                formatting.hidden_rows.extend(rows)
                is_hidden = False  # record the rows once, at their first value
            row_span = int(attributes.get("table:number-rows-spanned", 1))
            column_span = int(attributes.get("table:number-columns-spanned", 1))
            if row_span != 1:
                last_cell = (rows[0] + row_span - 1, columns[0] + column_span - 1)
                formatting.merged_ranges.append(((rows[0], columns[0]), last_cell))

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _stream_xml_elements(archive, "content.xml", handle_element)
    return formatting_by_sheet


def _stream_xml_elements(
    archive: zipfile.ZipFile, path: str, handle_element: Callable[[str, dict[str, str]], None]
) -> None:
    """Call `handle_element(tag, attributes)` for each start tag in the member `path` of `archive`."""
    parser = expat.ParserCreate()
    parser.StartElementHandler = handle_element
    with archive.open(path) as stream:
        while chunk := stream.read(_XML_CHUNK_BYTES):
            parser.Parse(chunk)


@cache
def _parse_column_letters(letters: str) -> int:
    """Convert the spreadsheet column `letters` to a 0-based index: "A" is 0 and "AA" is 26."""
    digits = (ord(letter) - ord("A") + 1 for letter in reversed(letters.upper()))
    return sum(digit * 26**power for power, digit in enumerate(digits)) - 1


def _is_percent_format(number_format: str) -> bool:
    """Return whether `number_format` multiplies by 100. A quoted or escaped % is a literal, and does not."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _read_percent_styles(archive: zipfile.ZipFile) -> set[str]:
    """Return the indices, as strings, of the cell styles in the xlsx `archive` that have a percentage format."""
    if "xl/styles.xml" not in archive.namelist():
        return set()
    stylesheet = ElementTree.fromstring(archive.read("xl/styles.xml"))
    format_by_id = dict.fromkeys(_BUILT_IN_PERCENT_FORMAT_IDS, "0%")
    for custom_format in stylesheet.iterfind("{*}numFmts/{*}numFmt"):
        format_by_id[custom_format.get("numFmtId", "")] = custom_format.get("formatCode", "")
    return {
        str(index)
        for index, style in enumerate(stylesheet.iterfind("{*}cellXfs/{*}xf"))
        if _is_percent_format(format_by_id.get(style.get("numFmtId", ""), ""))
    }


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Return the path of the member of the xlsx `archive` that stores `sheet_name`."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    sheet = next(sheet for sheet in sheets if sheet.get("name") == sheet_name)
    relationship_id = next(value for key, value in sheet.attrib.items() if key.endswith("}id"))
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(element.attrib["Target"] for element in relationships if element.get("Id") == relationship_id)
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
