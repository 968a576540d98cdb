"""Reading of xlsx, xls and ODS workbooks: choosing a sheet and converting its cells to text."""

import datetime
import io
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from shortlist.io.formats.format_detection import translate_parser_errors
from shortlist.io.formats.sheet_formatting import (
    SheetFormatting,
    read_ods_formatting,
    read_xls_formatting,
    read_xlsx_formatting,
)
from shortlist.io.layout.header import MAX_HEADER_SEARCH_ROWS, HeaderLayout, find_header
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, to_cell_text
from shortlist.io.types.durations import format_elapsed_time
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import DataNoteTopic, SettingsHint
from shortlist.messages.phrases import pluralize

WORKBOOK_FORMATS = ("xlsx", "xls", "ods")
_MIN_DATA_SHEET_ROWS = 8
_NONEMPTY_CELL_SCORE = 0.01  # in ranking sheets; a cell that ends in a digit scores 1 more
# Unformatted numbers that are this many times larger than a column's stored percentages are already in percent.
_MIN_PERCENT_SCALE_RATIO = 10


class SheetContents(NamedTuple):
    """The cells of one sheet, starting at A1.

    Attributes:
        rows: The cells as text, with percentages as displayed ("12.5%").
        values: The cells as stored (0.125).
    """

    name: str
    rows: list[list[str]]
    values: list[list[Any]]
    formatting: SheetFormatting


class WorkbookReader:
    """Reads the sheets of the workbook `data`, whose `file_format` is one of `WORKBOOK_FORMATS`."""

    def __init__(self, data: bytes, file_format: str) -> None:
        self.data = data
        self.file_format = file_format
        with translate_parser_errors("workbook"):
            self._ods_formatting = read_ods_formatting(data) if file_format == "ods" else {}
            self._workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
            self._sheet_metadata = [
                sheet for sheet in self._workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
            ]
        self.sheet_names = tuple(sheet.name for sheet in self._sheet_metadata)

    def read_grid(self, options: ReadOptions, log: MessageLog) -> tuple[list[str] | None, TextGrid]:
        """Return the column names (None without a header) and data rows of `options.sheet` or the default sheet.

        The resolved sheet and header row, and any notes and repairs, are recorded in `log`.
        """
        with translate_parser_errors("workbook"):
            if options.sheet is None:
                sheet = self._load_default_sheet()
            else:
                sheet = self._load_sheet(_resolve_sheet_name(options.sheet, self.sheet_names))
        other_names = [name for name in self.sheet_names if name != sheet.name]
        if options.sheet is None and other_names:
            log.add_note(
                f"Read the sheet {quote_text(sheet.name)}. The workbook also has {format_text_list(other_names)}."
            )
        log.resolved_options["sheet"] = sheet.name
        rows = sheet.rows
        if not rows:
            raise InputError(
                f"Sheet {quote_text(sheet.name)} is empty. Choose another sheet (`sheet`) or file.", code="empty_sheet"
            )

        first_nonempty_row = next((index for index, row in enumerate(rows) if any(row)), 0)
        search_stop = max(first_nonempty_row, options.header_row or 0) + MAX_HEADER_SEARCH_ROWS
        header = find_header(rows[:search_stop], options, log)
        if not options.transpose:
            _unify_percentage_scales(sheet, header, options, log)
        start = header.first_data_row
        grid = TextGrid.from_rows(rows[start:], len(rows[0]), range(start + 1, len(rows) + 1))
        hidden_rows = [
            row - start for row in sheet.formatting.hidden_rows if start <= row < len(rows) and any(rows[row])
        ]
        if hidden_rows:
            grid = _handle_hidden_rows(grid, hidden_rows, options, log)
        return header.names, grid

    def _load_default_sheet(self) -> SheetContents:
        """Load the first visible sheet with `_MIN_DATA_SHEET_ROWS` numeric rows, or else the one with most numbers.

        This skips cover sheets and notes.
        """
        visible_sheets = [sheet for sheet in self._sheet_metadata if sheet.visible == SheetVisibleEnum.Visible]
        skipped_sheets = []
        for metadata in visible_sheets or self._sheet_metadata:
            sheet = self._load_sheet(metadata.name)
            if sum(map(_is_numeric_row, sheet.rows[:MAX_HEADER_SEARCH_ROWS])) >= _MIN_DATA_SHEET_ROWS:
                return sheet
            skipped_sheets.append(sheet)
        return max(skipped_sheets, key=_score_sheet)

    def _load_sheet(self, name: str) -> SheetContents:
        """Load the sheet `name`, applying percentage formats and filling vertically merged cells."""
        is_ods = self.file_format == "ods"
        # The formatting is read first, because that also checks the sheet's size.
        read_formatting = read_xlsx_formatting if self.file_format == "xlsx" else read_xls_formatting
        formatting = self._ods_formatting.get(name) or read_formatting(self.data, name)
        sheet = self._workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [[_format_cell(cell) for cell in row] for row in values]

        percentage_cells = [
            (row, column)
            for row, column in formatting.percentage_cells
            if row < len(rows) and column < len(rows[0]) and type(values[row][column]) in (int, float)
        ]
        for row, column in percentage_cells:
            rows[row][column] = _format_percentage(values[row][column])

        merged_ranges = formatting.merged_ranges if is_ods else sheet.merged_cell_ranges
        for (top, left), (bottom, right) in merged_ranges:
            if left == right and top < len(rows) and left < len(rows[0]):
                for merged_row in rows[top + 1 : bottom + 1]:
                    if any(merged_row):
                        merged_row[left] = rows[top][left]
        return SheetContents(name, rows, values, formatting._replace(percentage_cells=percentage_cells))


def _format_cell(cell: object) -> str:
    """Return the text of the stored value `cell`."""
    if type(cell) is CellError:
        return cell.value
    return format_elapsed_time(cell) if type(cell) is datetime.timedelta else to_cell_text(cell)


def _is_numeric_row(row: list[str]) -> bool:
    """Return whether `row` has several nonempty cells, of which at least one ends in a digit."""
    return sum(map(bool, row)) > 1 and any(cell[-1:].isdigit() for cell in row)


def _score_sheet(sheet: SheetContents) -> float:
    """Count the cells of `sheet` that end in a digit, plus `_NONEMPTY_CELL_SCORE` for each nonempty cell."""
    return sum(cell[-1:].isdigit() + _NONEMPTY_CELL_SCORE for row in sheet.rows for cell in row if cell)


def _format_percentage(fraction: Any) -> str:
    """Format `fraction` as percentage cell text, rounded to 15 digits so that 0.07 gives exactly 7%."""
    return to_cell_text(float(f"{fraction * 100:.15g}")) + "%"


def _resolve_sheet_name(requested_sheet: str, sheet_names: tuple[str, ...]) -> str:
    """Return the item of `sheet_names` that `requested_sheet` gives by name (ignoring case) or 1-based position."""
    for name in sheet_names:
        if name.strip().casefold() == requested_sheet.strip().casefold():
            return name
    if requested_sheet.isdecimal() and 1 <= int(requested_sheet) <= len(sheet_names):
        return sheet_names[int(requested_sheet) - 1]
    raise InputError(
        f"The workbook has no sheet {quote_text(requested_sheet)}. "
        f"Set `sheet` to one of {format_text_list(sheet_names, 20)}.",
        code="sheet_not_found",
    )


def _handle_hidden_rows(grid: TextGrid, hidden_rows: list[int], options: ReadOptions, log: MessageLog) -> TextGrid:
    """Drop the indices `hidden_rows` from `grid` if `options.skip_hidden_rows`.

    Otherwise add a hint to do so to `log`, which receives a note in both cases.
    """
    if options.skip_hidden_rows:
        log.add_note(f"Dropped {pluralize(len(hidden_rows), 'hidden row')}.", topic=DataNoteTopic.ROWS)
        log.hidden_row_count = len(hidden_rows)
        return grid.drop_rows(hidden_rows)
    message = f"The sheet hides {pluralize(len(hidden_rows), 'row')}, as a filter does. Hidden rows are being used."
    log.add_note(message, topic=DataNoteTopic.ROWS)
    log.hints.append(SettingsHint("hidden_rows", message, "Skip hidden rows", {"skip_hidden_rows": True}, urgent=True))
    return grid


def _unify_percentage_scales(sheet: SheetContents, header: HeaderLayout, options: ReadOptions, log: MessageLog) -> None:
    """Edit `sheet.rows` so that a column with a percentage format on only some cells uses its majority format.

    `header` supplies the column names and the first data row. The repair is recorded in `log`, and is
    skipped for a column if `options` disables it.
    """
    percentage_rows_by_column = defaultdict(set)
    for row, column in sheet.formatting.percentage_cells:
        if row >= header.first_data_row:
            percentage_rows_by_column[column].add(row)
    for column, percentage_rows in percentage_rows_by_column.items():
        name = (header.names[column] if header.names else "") or f"column {column + 1}"
        cells = ((row, sheet.values[row][column]) for row in range(header.first_data_row, len(sheet.rows)))
        magnitude_by_row = {row: abs(value) for row, value in cells if type(value) in (int, float) and value}
        formatted_magnitudes = [value for row, value in magnitude_by_row.items() if row in percentage_rows]
        unformatted_magnitudes = [value for row, value in magnitude_by_row.items() if row not in percentage_rows]
        if not (formatted_magnitudes and unformatted_magnitudes and options.is_repair_enabled("percentages", name)):
            continue
        # An unformatted 12.5 among cells that display 12.5% is already on the displayed scale.
        if np.median(unformatted_magnitudes) < _MIN_PERCENT_SCALE_RATIO * np.median(formatted_magnitudes):
            is_mostly_formatted = len(formatted_magnitudes) >= len(unformatted_magnitudes)
            format_value = _format_percentage if is_mostly_formatted else to_cell_text
            for row in {*magnitude_by_row, *percentage_rows}:
                sheet.rows[row][column] = format_value(sheet.values[row][column])
            quantifier = "all" if is_mostly_formatted else "none"
            message = f"only some cells were formatted as percentages, so {quantifier} were read as percentages."
            log.add_repair("percentages", message, name)
