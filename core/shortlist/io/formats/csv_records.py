"""Record-by-record parsing of delimited text, with line numbers for error messages."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from shortlist.io import limits
from shortlist.messages.errors import InputError


class CsvRecord(NamedTuple):
    """One record, which spans several lines if a quoted cell contains a line break.

    Attributes:
        cells: The parsed cells. An empty line has none.
        text: The source text, including line terminators.
        line_number: The 1-based line on which the record starts.
        next_line_number: The line on which the next record starts.
    """

    cells: list[str]
    text: str
    line_number: int
    next_line_number: int


def iterate_records(data: bytes, offset: int, separator: str, first_line_number: int) -> Iterator[CsvRecord]:
    """Yield the records of UTF-8 `data` from byte `offset`, which is the start of line `first_line_number`.

    A `separator` of one space means any run of spaces and tabs.

    Raises:
        InputError: A quote is never closed, or a cell or line exceeds its length limit.
    """
    buffer = io.BytesIO(data)
    buffer.seek(offset)
    stream = io.TextIOWrapper(buffer, "utf-8", newline="")
    record_lines: list[str] = []  # the lines that `csv.reader` has consumed for the current record

    def iterate_lines() -> Iterator[str]:
        while line := stream.readline(limits.MAX_LINE_LENGTH):
            check_line_length(line, separator)
            record_lines.append(line)
            yield line.replace("\t", " ").strip() + "\n" if separator == " " else line
        # A sentinel line. It joins the last record only if that record has an unclosed quote.
        record_lines.append("")
        yield "\n"

    line_number = first_line_number
    try:
        for cells in csv.reader(iterate_lines(), delimiter=separator, skipinitialspace=True):
            if len(record_lines) > 1 and not _is_valid_multiline_record(record_lines, cells, separator):
                raise _build_unclosed_quote_error(line_number)
            if record_lines != [""]:
                yield CsvRecord(cells, "".join(record_lines), line_number, line_number + len(record_lines))
            line_number += len(record_lines)
            record_lines.clear()
    except csv.Error:
        if len(record_lines) > 1:
            raise _build_unclosed_quote_error(line_number) from None
        raise InputError(
            f"Line {line_number} has a cell of more than {csv.field_size_limit():,} characters, which is the limit. "
            "Set the separator (`separator`), or shorten the cell.",
            code="cell_too_long",
        ) from None


def check_line_length(line: str, separator: str) -> None:
    """Raise `InputError` if `line` is too long, or has too many cells under `separator`, without splitting it."""
    if len(line) > limits.MAX_COLUMNS:
        limits.check_shape(1, line.count(separator) + 1 if separator != " " else 1)
        if len(line) >= limits.MAX_LINE_LENGTH:
            raise InputError(
                f"The file has a line of more than {limits.MAX_LINE_LENGTH:,} characters, which is the limit. "
                "Save fewer columns.",
                code="line_too_long",
            )


def _is_valid_multiline_record(lines: list[str], cells: list[str], separator: str) -> bool:
    """Return whether `lines` parse to `cells` because of a quoted line break, rather than an unclosed quote.

    Fields are delimited by `separator`.
    """
    if not lines[-1]:  # the end-of-file sentinel
        return False
    if len(cells) > 2 and all(line.count(separator) == len(cells) - 1 for line in lines):
        return False  # each line is a complete row
    try:
        list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _build_unclosed_quote_error(line_number: int) -> InputError:
    return InputError(
        f'Line {line_number} opens a quote (") that is never closed. Close it or remove it.', code="unclosed_quote"
    )
