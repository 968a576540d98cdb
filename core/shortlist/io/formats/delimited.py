"""Reading of delimited text: from bytes to column names and a text grid."""

import codecs
import re
from collections import Counter

import charset_normalizer

from shortlist.io import limits
from shortlist.io.formats.csv_records import CsvRecord, iterate_records
from shortlist.io.formats.delimited_body import DelimitedBody
from shortlist.io.formats.format_detection import SAVE_AS_ADVICE
from shortlist.io.formats.separator_detection import detect_separator
from shortlist.io.layout.header import MAX_HEADER_SEARCH_ROWS, find_header
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, normalize_text
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import DataNoteTopic
from shortlist.utils.progress import ProgressCallback

_CANDIDATE_ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
_SINGLE_COLUMN_SEPARATOR = "\x1f"  # the ASCII unit separator, which ordinary text does not contain
_BINARY_CHECK_BYTES = 4096
_MAX_CHARACTERISTIC_NAME_LENGTH = 60

# Samples from the start of the file stop at `_MAX_SAMPLE_BYTES`, once they have their minimum length.
_MAX_SAMPLE_BYTES = 500_000
_MIN_SEPARATOR_SAMPLE_LINES = 6
_MAX_SEPARATOR_SAMPLE_LINES = 201
_MIN_HEADER_SAMPLE_RECORDS = 12
_MAX_HEADER_SAMPLE_RECORDS = 100_000  # including empty ones

_LINE_PATTERN = re.compile(rb"[^\r\n]+")
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x00-\x08\x0e-\x19]")
_SEPARATOR_DIRECTIVE_PATTERN = re.compile(rb'"?sep=([!-/:-@\t|~^])"?[,;\t]*[\r\n]')  # Excel's sep=; line
# Five or more lines that start with # or !. Group 1 captures the last one.
_COMMENT_BLOCK_PATTERN = re.compile(rb"((?:(?:#[# ]|![A-Za-z])[^\r\n]*+|#)[\r\n]++){5,50000}")


def read_delimited(
    data: bytes, options: ReadOptions, log: MessageLog, progress: ProgressCallback
) -> tuple[list[str] | None, TextGrid]:
    """Parse `data` into column names (None if it has no header) and a grid of the rows below them.

    The encoding, separator and header row are detected unless `options` sets them, and are recorded in
    `log`. Parsing reports to `progress`.
    """
    data = _transcode_to_utf8(data, options.encoding, log)
    directive = _SEPARATOR_DIRECTIVE_PATTERN.match(data)
    comment_block = _COMMENT_BLOCK_PATTERN.match(data)
    table_start = comment_block.start(1) if comment_block else 0  # the last comment line may be the header
    separator = options.separator
    if separator is None:
        separator = directive[1].decode() if directive else detect_separator(_read_sample_lines(data, table_start))
    log.resolved_options["separator"] = separator
    separator = separator or _SINGLE_COLUMN_SEPARATOR

    skipped_line_count = 0
    if not options.header_row:
        skipped_line_count = len(data[:table_start].splitlines()) + (1 if directive else 0)
    if skipped_line_count and comment_block:
        log.add_note(f"Skipped {skipped_line_count:,} lines of comments above the table.", topic=DataNoteTopic.ROWS)
    leading_records = _read_leading_records(data, separator, options.header_row or skipped_line_count)
    leading_rows = [[] if record.line_number <= skipped_line_count else record.cells for record in leading_records]
    header = find_header(leading_rows, options, log)
    header_records = leading_records[: header.first_data_row]
    data_records = leading_records[header.first_data_row :]
    names, column_count = _align_names_with_rows(header.names, header_records, data_records, separator)
    limits.check_shape(1, column_count)
    if column_count == 1:
        log.add_note("The file has a single column. If it should have more, set the separator.")
        data = data.rstrip(b"\r\n")  # every other empty line is a missing value
        if options.learned is None:
            _reject_prose(leading_records)

    body = DelimitedBody(
        data,
        offset=sum(len(record.text.encode()) for record in header_records),
        separator=separator,
        column_count=column_count,
        first_row_number=len(header_records) + 1,
        first_line_number=header_records[-1].next_line_number if header_records else 1,
    )
    progress(0.2, "Reading the file")
    grid = body.parse_rows(log, progress, pad_rows=options.keep_all_rows)
    if options.transpose and options.is_repair_enabled("header") and grid.row_count:
        grid = _prepend_sample_characteristics(grid, header_records[:-1], column_count, log)
    return names, grid


def _reject_prose(records: list[CsvRecord]) -> None:
    """Raise `InputError` if `records` are a few lines of prose, such as the error message of a failed download."""
    if len(records) < 10 and any(len(record.text.split()) > 3 for record in records):
        raise InputError(
            f"This file contains a message, not a table: {quote_text(normalize_text(records[0].text))}. "
            "Download or export it again.",
            code="not_a_table",
        )


def _prepend_sample_characteristics(
    grid: TextGrid, preamble_records: list[CsvRecord], column_count: int, log: MessageLog
) -> TextGrid:
    """Prepend to `grid` one row per name in the "name: value" cells of `preamble_records`, as in a GEO series.

    Only records with `column_count` cells are used. The repair is recorded in `log`.
    """
    row_by_name: dict[str, list[str]] = {}
    for record in preamble_records:
        if len(record.cells) != column_count or column_count <= 2:
            continue
        entries = []
        for column_index, cell in enumerate(record.cells[1:], 1):
            if cell:
                name, _, value = cell.partition(": ")
                entries.append((column_index, name, value))
        if all(value and len(name) <= _MAX_CHARACTERISTIC_NAME_LENGTH for _, name, value in entries):
            for column_index, name, value in entries:
                row_by_name.setdefault(name, [name] + [""] * (column_count - 1))[column_index] = value
    if not row_by_name:
        return grid
    log.add_repair(
        "header",
        f"The lines above the table that describe each sample became columns: {format_text_list(row_by_name)}.",
    )
    row_numbers = range(grid.row_numbers[0] - len(row_by_name), grid.row_numbers[0])
    return TextGrid.from_rows(list(row_by_name.values()), column_count, row_numbers).append_rows(grid)


def _transcode_to_utf8(data: bytes, encoding: str | None, log: MessageLog) -> bytes:
    """Convert `data` from `encoding`, which is detected if None, to UTF-8 without a byte order mark.

    The encoding used is recorded in `log`.
    """
    is_valid_utf8 = False
    if encoding is None:
        encoding = _detect_encoding(data)
        is_valid_utf8 = encoding == "utf-8"
        if encoding in ("cp1252", "gb18030"):
            log.add_note(
                f"The text was read as {encoding}. If characters look wrong, set the encoding.",
                topic=DataNoteTopic.ENCODING,
            )
    log.resolved_options["encoding"] = encoding
    if not is_valid_utf8:
        try:
            data = data.decode(encoding).encode()
        except UnicodeError:
            raise InputError(
                f"The file is not {encoding} text. Set `encoding` to another value, or leave it unset.",
                code="wrong_encoding",
            ) from None
        limits.check_byte_count(len(data), "As UTF-8, the file is")
    prefix = data[:_BINARY_CHECK_BYTES]
    if 8 * len(_CONTROL_BYTE_PATTERN.findall(prefix)) > len(prefix):
        raise InputError(
            f"This file is not a table, or not {encoding} text. Set the encoding (`encoding`). {SAVE_AS_ADVICE}",
            code="not_a_table",
        )
    return data.removeprefix(codecs.BOM_UTF8)


def _detect_encoding(data: bytes) -> str:
    """Return "utf-8" if `data` is valid UTF-8, or else the most plausible of `_CANDIDATE_ENCODINGS`."""
    # With an unreachable threshold, every candidate that can decode `data` is a match.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_CANDIDATE_ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    if any("utf_8" in match.could_be_from_charset for match in matches):
        return "utf-8"
    best_match = matches.best()
    if best_match is None:
        raise InputError(
            f"This file is not a table, or its encoding is unusual. Set the encoding (`encoding`). {SAVE_AS_ADVICE}",
            code="unknown_encoding",
        )
    return best_match.encoding.replace("_", "-")


def _read_sample_lines(data: bytes, start: int) -> str:
    """Decode complete lines of `data` from byte `start`, as a sample for `detect_separator`."""
    end = start
    for line_count, line in enumerate(_LINE_PATTERN.finditer(data, start)):
        if line_count >= _MAX_SEPARATOR_SAMPLE_LINES:
            break
        if line_count >= _MIN_SEPARATOR_SAMPLE_LINES and end - start > _MAX_SAMPLE_BYTES:
            break
        # The limits are checked first, so that a line of millions of cells is never split.
        limits.check_shape(1, max(data.count(separator, *line.span()) for separator in b"\t;|,") + 1)
        if line.end() - line.start() > limits.MAX_LINE_LENGTH:
            raise InputError(
                f"This file is not a table: it has a line of more than {limits.MAX_LINE_LENGTH:,} bytes. "
                f"{SAVE_AS_ADVICE}",
                code="line_too_long",
            )
        end = line.end()
    return data[start:end].decode()


def _read_leading_records(data: bytes, separator: str, preamble_length: int) -> list[CsvRecord]:
    """Return the first `preamble_length` records of `data`, and enough further ones for `find_header`.

    Each record is split into cells at `separator`.
    """
    records = []
    sample_size = 0
    nonempty_count = 0
    for record in iterate_records(data, 0, separator, 1):
        records.append(record)
        if len(records) > preamble_length:
            sample_size += len(record.text)
            nonempty_count += bool(record.cells)
        if (
            nonempty_count >= MAX_HEADER_SEARCH_ROWS
            or (sample_size > _MAX_SAMPLE_BYTES and nonempty_count >= _MIN_HEADER_SAMPLE_RECORDS)
            or len(records) > preamble_length + _MAX_HEADER_SAMPLE_RECORDS
        ):
            break
    return records


def _align_names_with_rows(
    names: list[str] | None, header_records: list[CsvRecord], data_records: list[CsvRecord], separator: str
) -> tuple[list[str] | None, int]:
    """Infer the column count from `names` and `data_records`. Return `names` padded or trimmed to it, and the count.

    `header_records` are all records above the data. The last of them holds `names`, unless that is None.
    The field `separator` helps to recognize the headers that R and `numpy.savetxt` write.
    """
    if separator == " " and names and names[0] == "#" and data_records and len(data_records[0].cells) < len(names):
        names = names[1:]  # `numpy.savetxt` prefixes the header with "# "
    name_count = len(names) if names else 1
    rows = [record.cells for record in data_records if any(record.cells)]
    length_counts = Counter(len(row) for row in rows if len(row) > 1 or name_count == 1)
    modal_length = max(length_counts, key=lambda length: length_counts[length], default=name_count)
    if names is None:
        return None, modal_length

    rows = [row for row in rows if len(row) == modal_length]
    if modal_length == len(names) + 1 and any(normalize_text(row[-1]) for row in rows):
        # R writes no header cell above row names. An unquoted 1,234 on every line would give the same cell counts.
        has_r_format = separator != "," or header_records[-1].text.startswith('"')
        has_unique_first_cells = len({row[0] for row in rows}) == len(rows)
        if has_r_format and set(length_counts) == {modal_length} and has_unique_first_cells:
            return ["", *names], modal_length
    if any(normalize_text(cell) for row in rows for cell in row[len(names) :]):
        return names, len(names)  # `DelimitedBody` reports the first row that is too long
    last_named_position = max(position for position, name in enumerate(names, 1) if name)
    column_count = max(modal_length, last_named_position)
    return (names + [""] * column_count)[:column_count], column_count
