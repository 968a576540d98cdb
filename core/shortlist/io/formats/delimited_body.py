"""Parsing of the delimited text below the header into rows of equal length."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from shortlist.io import limits
from shortlist.io.formats.csv_records import CsvRecord, iterate_records
from shortlist.io.layout.non_data_rows import MAX_FOOTER_ROWS, is_footnote
from shortlist.io.text_grid import TextGrid, normalize_text
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, quote_text
from shortlist.messages.notes import DataNoteTopic
from shortlist.messages.phrases import pluralize
from shortlist.utils.progress import ProgressCallback

_BATCH_CELL_COUNT = 1_000_000
_TAIL_BYTES = 4000  # the end of the file may hold footnotes, so it never goes to Arrow
_MIN_ARROW_BLOCK_BYTES = 1 << 21
_MAX_ARROW_BLOCK_BYTES = 1 << 23
_MIN_ARROW_BLOCK_BYTES_PER_COLUMN = 1500  # overrides the maximum, so that a block holds many rows of a wide table
_COUNT_CHUNK_BYTES = 1 << 18
_LINE_END_PATTERN = re.compile(rb"\r\n?|\n|\Z")


@dataclass(frozen=True)
class DelimitedBody:
    """The data rows of a delimited file.

    Attributes:
        data: The file's content as UTF-8.
        offset: The byte index of the first data row in `data`.
        separator: The field separator.
        column_count: The expected number of cells in each row.
        first_row_number: The 1-based record number at `offset`.
        first_line_number: The 1-based line number at `offset`. It is larger after a multi-line record.
    """

    data: bytes
    offset: int
    separator: str
    column_count: int
    first_row_number: int
    first_line_number: int

    def parse_rows(self, log: MessageLog, progress: ProgressCallback, *, pad_rows: bool) -> TextGrid:
        """Parse all rows, noting a skipped footer in `log` and reporting to `progress`.

        If `pad_rows`, accept rows that differ in length only by trailing empty cells.

        Arrow parses everything before the last `_TAIL_BYTES` if that part is regular. The slower `csv` module,
        which reports line numbers, parses the rest.
        """
        tail_boundary = _LINE_END_PATTERN.search(self.data, max(self.offset, len(self.data) - _TAIL_BYTES))
        main_grid = self._parse_with_arrow(tail_boundary.start()) if tail_boundary else None
        if tail_boundary is None or main_grid is None:
            return self._parse_with_csv_module(log, progress, pad_rows)
        tail = replace(
            self,
            offset=tail_boundary.end(),
            first_row_number=self.first_row_number + main_grid.row_count,
            first_line_number=self.first_line_number + main_grid.row_count,
        )
        tail_grid = tail._parse_with_csv_module(log, progress, pad_rows)
        return main_grid.append_rows(tail_grid) if tail_grid.row_count else main_grid

    def _parse_with_arrow(self, end: int) -> TextGrid | None:
        """Parse the rows before byte `end`. Return None unless each line is one row of `column_count` cells."""
        data = self.data
        start = self.offset
        if data[end - 1 : end + 1] == b"\r\n":
            end -= 1
        if data.find(b'"', start) >= 0:
            last_line = data[max(data.rfind(b"\n", start, end), start) : end]
            # Arrow would not report a quote left open at `end`, or recognize a quote that follows a space.
            if last_line.count(b'"') % 2 or data.find(self.separator.encode() + b' "', start) >= 0:
                return None
        if end <= start or (self.separator == " " and (b"\t" in data or b"  " in data)):
            return None
        line_terminator = b"\n" if data.find(b"\n", start, end) >= 0 else b"\r"
        line_count = 1 + _count_byte(data, line_terminator, start, end)
        limits.check_shape(min(line_count, (end - start) // self.column_count + 1), self.column_count)
        names = [str(index) for index in range(self.column_count)]
        block_size = max(
            _MIN_ARROW_BLOCK_BYTES,
            min(len(data) // 16, _MAX_ARROW_BLOCK_BYTES),
            _MIN_ARROW_BLOCK_BYTES_PER_COLUMN * self.column_count,
        )
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(data)[start:end]),
                pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != line_count:
            return None
        return TextGrid(table.columns, self.first_row_number + np.arange(line_count))

    def _parse_with_csv_module(self, log: MessageLog, progress: ProgressCallback, pad_rows: bool) -> TextGrid:
        """Parse all rows record by record, converting them to Arrow in batches of `_BATCH_CELL_COUNT` cells.

        Each full batch reports to `progress`, and a skipped footer is noted in `log`. If `pad_rows`, rows that
        differ in length only by trailing empty cells are padded or trimmed.
        """
        column_count = self.column_count
        grids = []
        rows = []
        row_numbers = []
        total_row_count = 0
        position = self.offset
        for row_number, record in self._iterate_data_records(log, pad_rows):
            cells = record.cells
            if len(cells) != column_count:
                cells = (cells + [""] * column_count)[:column_count]
            rows.append(cells)
            row_numbers.append(row_number)
            position += len(record.text)
            if len(rows) * column_count >= _BATCH_CELL_COUNT:
                total_row_count += len(rows)
                limits.check_shape(total_row_count, column_count)
                grids.append(TextGrid.from_rows(rows, column_count, row_numbers))
                rows = []
                row_numbers = []
                progress(position / len(self.data), "Reading the file")
        if rows or not grids:
            grids.append(TextGrid.from_rows(rows, column_count if rows else 0, row_numbers))
        return grids[0].append_rows(*grids[1:])

    def _iterate_data_records(self, log: MessageLog, pad_rows: bool) -> Iterator[tuple[int, CsvRecord]]:
        """Yield each data record with its row number, and note a skipped footer in `log`.

        A record of the wrong length raises `InputError`, unless it is empty, belongs to a footer at the end of
        the file, or `pad_rows` is true and it has no value beyond the last column.
        """
        footer_records: list[CsvRecord] = []
        records = iterate_records(self.data, self.offset, self.separator, self.first_line_number)
        for row_number, record in enumerate(records, self.first_row_number):
            cells = record.cells or [""]
            if len(cells) != self.column_count or footer_records:
                if not any(map(normalize_text, cells)):
                    continue
                # Even an extra cell that is empty can mean that the other cells have shifted.
                if len(cells) != self.column_count and not pad_rows:
                    footer_records.append(record)
                    if not is_footnote(footer_records[0].cells) or len(footer_records) > MAX_FOOTER_ROWS:
                        raise self._build_ragged_row_error(footer_records[0])
                    continue
                if footer_records:  # a data row follows them, so they were not a footer
                    raise self._build_ragged_row_error(footer_records[0])
                if any(map(normalize_text, cells[self.column_count :])):
                    raise self._build_ragged_row_error(record)
            yield row_number, record
        if footer_records:
            first_record = footer_records[0]
            log.add_note(
                f"Skipped {pluralize(len(footer_records), 'line')} below the table, from line "
                f"{first_record.line_number} ({quote_text(normalize_text(first_record.text))}).",
                topic=DataNoteTopic.ROWS,
            )

    def _build_ragged_row_error(self, record: CsvRecord) -> InputError:
        """Return the error for a `record` whose cell count is not `column_count`."""
        if any(record.cells[self.column_count :]):
            advice = "Put quotes around any value that contains the separator, or set `separator` or `header_row`."
        else:
            advice = "Correct the line, or keep all rows (`keep_all_rows`) if it differs only in trailing empty cells."
        return InputError(
            f"Line {record.line_number} has {pluralize(len(record.cells), 'cell')}, but the table has "
            f"{pluralize(self.column_count, 'column name')}. {advice}",
            code="ragged_rows",
        )


def _count_byte(data: bytes, byte: bytes, start: int, end: int) -> int:
    """Count the occurrences of the single `byte` in `data` from offset `start` up to `end`.

    The result equals `data.count(byte, start, end)`. NumPy computes it several times faster.
    """
    values = np.frombuffer(data, np.uint8)[start:end]
    return sum(
        int(np.count_nonzero(values[chunk_start : chunk_start + _COUNT_CHUNK_BYTES] == byte[0]))
        for chunk_start in range(0, len(values), _COUNT_CHUNK_BYTES)
    )
