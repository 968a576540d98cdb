"""The untyped grid of text cells that file formats are converted to, and operations on cell text."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Appended to a non-integer that the source stored as a number. With an exponent, a workbook's 1.234 cannot be
# parsed as 1234, and is not counted as evidence of the decimal mark used in text cells.
STORED_NUMBER_SUFFIX = "e0"
_STORED_NUMBER_PATTERN = re.compile(rf"(-?\d+\.\d+){STORED_NUMBER_SUFFIX}(%?)")
_INVISIBLE_CHARACTER_DELETIONS = dict.fromkeys([0, 0x1A, 0xAD, 0x200B, 0x200E, 0x200F, 0xFEFF])
# Exporters write ="007" to preserve leading zeros in a spreadsheet, and '=text to prevent formula evaluation.
_SPREADSHEET_ESCAPE_PATTERN = re.compile(r"""="(.*)"|'([-=+@－＝＋＠﹣﹦﹢﹫].*)""")
# Matches every text that `normalize_text` could change, once outer spaces are trimmed.
_NEEDS_NORMALIZATION_PATTERN = r"""[^ -~]|  |^="|^'[-=+@]"""


@dataclass(frozen=True)
class TextGrid:
    """Equal-length columns of text cells.

    Attributes:
        columns: One Arrow string array per column. An empty cell is null.
        row_numbers: The 1-based number of each row in the source, for messages.
        axis_name: What `row_numbers` counts in the source: `"row"`, or `"column"` after transposition.
    """

    columns: list[pa.ChunkedArray]
    row_numbers: np.ndarray
    axis_name: str = "row"

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[str]], column_count: int, row_numbers: Iterable[int]) -> TextGrid:
        """Build a grid from `rows`, each of which has exactly `column_count` cells.

        `row_numbers` holds the 1-based number of each row in the source.
        """
        cells = pa.array([cell or None for row in rows for cell in row], pa.string())
        return cls(_split_into_columns(cells, len(rows), column_count), np.fromiter(row_numbers, np.int64))

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    def format_location(self, row_index: int) -> str:
        """Return the source location of the row at `row_index`, such as "row 12"."""
        return f"{self.axis_name} {self.row_numbers[row_index]}"

    def flatten_columns(self, start: int = 0, stop: int | None = None) -> pa.Array:
        """Return the cells of the columns from `start` up to `stop` as one array in column-major order."""
        chunks = [chunk for column in self.columns[start:stop] for chunk in column.chunks]
        return pa.concat_arrays(chunks) if chunks else pa.array([], pa.string())

    def slice_rows(self, start: int, stop: int) -> TextGrid:
        """Return the rows from `start` up to `stop` without copying cells. A negative `start` is clipped to 0."""
        start = max(start, 0)
        columns = [column.slice(start, stop - start) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[start:stop])

    def select_columns(self, column_indices: Iterable[int]) -> TextGrid:
        return replace(self, columns=[self.columns[index] for index in column_indices])

    def drop_rows(self, row_indices: Iterable[int]) -> TextGrid:
        """Return the grid without `row_indices`. Cells are not copied if the remaining rows are contiguous."""
        is_kept = np.ones(self.row_count, bool)
        is_kept[list(row_indices)] = False
        kept_indices = np.flatnonzero(is_kept)
        if len(kept_indices) == self.row_count:
            return self
        if len(kept_indices) and kept_indices[-1] - kept_indices[0] + 1 == len(kept_indices):
            return self.slice_rows(kept_indices[0], kept_indices[-1] + 1)
        mask = pa.array(is_kept)
        columns = [column.filter(mask) for column in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[is_kept])

    def get_row(self, row_index: int) -> list[str]:
        """Return the normalized display text of each cell in the row at `row_index`. An empty cell gives ""."""
        return [to_display_text(normalize_text(column[row_index].as_py() or "")) for column in self.columns]

    def append_rows(self, *other_grids: TextGrid) -> TextGrid:
        """Return this grid followed by the rows of `other_grids`, which must have as many columns."""
        grids = (self, *other_grids)
        columns = [
            pa.chunked_array([chunk for segment in segments for chunk in segment.chunks], pa.string())
            for segments in zip(*(grid.columns for grid in grids), strict=True)
        ]
        return replace(self, columns=columns, row_numbers=np.concatenate([grid.row_numbers for grid in grids]))

    def transpose(self, column_numbers: np.ndarray) -> TextGrid:
        """Return the transposed grid. `column_numbers` are the 1-based source positions of this grid's columns."""
        columns = _split_into_columns(self.flatten_columns(), len(self.columns), self.row_count)
        return TextGrid(columns, column_numbers, "column")


def _split_into_columns(row_major_cells: pa.Array, row_count: int, column_count: int) -> list[pa.ChunkedArray]:
    """Split `row_major_cells` into `column_count` arrays of `row_count` cells."""
    indices = np.arange(row_count * column_count, dtype=np.int32).reshape(row_count, column_count)
    column_major_cells = row_major_cells.take(indices.T.ravel())
    return [pa.chunked_array([column_major_cells.slice(index * row_count, row_count)]) for index in range(column_count)]


def to_cell_text(value: object) -> str:
    """Convert the stored `value` to text that type inference parses back to it. A timedelta becomes days."""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime.timedelta):
        value = value / datetime.timedelta(days=1)
    if isinstance(value, float | np.floating | Decimal):
        text = repr(float(value)).removesuffix(".0")
        return text + STORED_NUMBER_SUFFIX if "." in text and "e" not in text else text
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def to_display_text(text: str) -> str:
    """Return `text` without the `STORED_NUMBER_SUFFIX` that `to_cell_text` appends."""
    if STORED_NUMBER_SUFFIX in text and (match := _STORED_NUMBER_PATTERN.fullmatch(text)):
        return match[1] + match[2]
    return text


def normalize_text(text: str) -> str:
    """Return `text` in Unicode NFC, without extra whitespace, invisible characters or spreadsheet escapes."""
    text = unicodedata.normalize("NFC", text).translate(_INVISIBLE_CHARACTER_DELETIONS)
    text = " ".join(text.split())
    if match := _SPREADSHEET_ESCAPE_PATTERN.fullmatch(text):
        return (match[1] or match[2] or "").strip()
    return text


def normalize_texts(texts: pa.Array) -> pa.Array:
    """Apply `normalize_text` to each of `texts`. Nulls become empty strings."""
    trimmed_texts = pc.utf8_trim(texts.fill_null(""), " ")
    return transform_matching_texts(trimmed_texts, _NEEDS_NORMALIZATION_PATTERN, normalize_text)


def transform_matching_texts(texts: pa.Array, pattern: str, transform: Callable[[str], str]) -> pa.Array:
    """Return `texts` with the Python function `transform` applied to those that contain the regex `pattern`."""
    is_match = pc.match_substring_regex(texts, pattern)
    if not is_match.true_count:
        return texts
    replacements = pa.array([transform(text) for text in texts.filter(is_match).to_pylist()], texts.type)
    return pc.replace_with_mask(texts, is_match, replacements)


def match_pattern(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a Boolean mask of the `texts` that match the regex `pattern` in full. Nulls do not match."""
    return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False))


def match_values(texts: pa.Array, values: Iterable[str]) -> np.ndarray:
    """Return a Boolean mask of the `texts` that are in `values`."""
    return to_numpy(pc.is_in(texts, pa.array(list(values), texts.type)))


def to_numpy(array: pa.Array) -> np.ndarray:
    """Convert the Arrow `array` to NumPy, copying only if necessary."""
    return array.to_numpy(zero_copy_only=False)
