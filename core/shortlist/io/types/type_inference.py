"""Conversion of a text grid to numbers, dates and categories. Every format's text cells pass through here."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, to_numpy
from shortlist.io.types.column_parser import ColumnParser
from shortlist.io.types.frame_assembly import TypedColumns
from shortlist.io.types.numbers import parse_missing_codes, parse_unformatted_numbers
from shortlist.io.types.type_heuristics import MIN_ZERO_PADDED_WIDTH, is_date_name
from shortlist.io.types.unique_values import classify_cells, split_by_column
from shortlist.messages.log import MessageLog
from shortlist.utils.progress import ProgressCallback

_BATCH_CELL_COUNT = 40_000  # columns are parsed in batches, because per-column overhead dominates on wide tables
_MAX_THREADS = 8
_DECIMAL_MARK_SAMPLE_CELLS = 30_000
_MIN_DECIMAL_MARK_SAMPLE_ROWS = 30
_INTEGER_CHECK_ROWS = 20
_MIN_INEXACT_INTEGER = 9e15  # about 2**53
_COMMON_MISSING_TOKENS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", ".", "?")


def parse_columns(
    grid: TextGrid, names: list[str], options: ReadOptions, log: MessageLog, progress: ProgressCallback
) -> TypedColumns:
    """Infer the type of each column of `grid`, whose names are `names`, and parse its cells.

    `options` supplies the declared types, missing codes and decimal mark. Batches of unformatted numbers
    are cast directly, on a thread pool. Other batches go through `ColumnParser`. Each batch reports to
    `progress`.

    Raises:
        FixableInputError: A column that is not in `log.excluded_columns` has invalid or ambiguous values.
    """
    column_count = len(names)
    typed_columns = TypedColumns(np.empty((column_count, grid.row_count)))
    decimal_mark = options.decimal or detect_decimal_mark(grid, log.resolved_options.get("separator"))
    log.resolved_options["decimal"] = decimal_mark
    parser = ColumnParser(grid, options, decimal_mark, log)
    batch_width = max(1, _BATCH_CELL_COUNT // max(1, grid.row_count))
    may_be_numeric = [
        options.column_types.get(name, "date" if is_date_name(name) else "number") == "number" for name in names
    ]
    missing_values = parse_missing_codes(options.missing_codes)

    def cast_numeric_batch(start: int) -> list[str] | None:
        """Write the batch at column `start` to `typed_columns`, and return the missing tokens that it contains.

        Return None, writing nothing, if the batch needs `ColumnParser`.
        """
        stop = start + batch_width
        if not all(may_be_numeric[start:stop]):
            return None
        cells = grid.flatten_columns(start, stop)
        missing_tokens = []
        values = parse_unformatted_numbers(cells, decimal_mark)
        if values is None:
            cells = pc.utf8_trim(cells, " ")
            is_missing = pc.is_in(cells, pa.array(_COMMON_MISSING_TOKENS, cells.type))
            missing_tokens = [text for text in cells.filter(is_missing).unique().to_pylist() if text]
            cells = pc.if_else(is_missing, None, cells)
            values = parse_unformatted_numbers(cells, decimal_mark)
        if values is None:
            return None
        values = values.reshape(-1, grid.row_count)
        if _may_contain_category(values, cells, bool(missing_tokens)):
            return None
        if len(missing_values):
            values = np.where(np.isin(values, missing_values), np.nan, values)
        typed_columns.numbers[start:stop] = values
        return missing_tokens

    batch_starts = range(0, column_count, batch_width)
    pool = ThreadPoolExecutor(min(_MAX_THREADS, pa.cpu_count()))
    try:
        for start, missing_tokens in zip(batch_starts, pool.map(cast_numeric_batch, batch_starts), strict=True):
            progress(start / column_count, "Reading the cells")
            if missing_tokens is not None:
                parser.missing_tokens.update(missing_tokens)
                continue
            stop = min(start + batch_width, column_count)
            batch = classify_cells(grid.flatten_columns(start, stop), options.missing_codes, decimal_mark)
            for index, column in enumerate(split_by_column(batch, stop - start), start):
                values = parser.parse_column(column, names[index])
                if values.dtype == np.float64:
                    typed_columns.numbers[index] = values
                else:
                    typed_columns.non_numeric[index] = values
    finally:
        pool.shutdown(cancel_futures=True)
    parser.finalize_columns()
    return typed_columns


def _may_contain_category(values: np.ndarray, cells: pa.Array, has_missing_tokens: bool) -> bool:
    """Return whether a column that was cast to numbers could be digit codes, or have a level such as NA only.

    Args:
        values: The batch, with shape (column_count, row_count).
        cells: The texts of `values` in the same order.
        has_missing_tokens: Whether any text, such as NA, was replaced by null before the cast.
    """
    if has_missing_tokens and np.isnan(values).all(axis=1).any():
        return True
    leading_values = values[:, :_INTEGER_CHECK_ROWS]
    is_integer_column = (np.isnan(leading_values) | (leading_values == np.floor(leading_values))).all(axis=1)
    if not is_integer_column.any():
        return False
    lengths = to_numpy(pc.binary_length(cells).fill_null(0)).reshape(values.shape)
    max_lengths = lengths.max(axis=1)
    is_fixed_width = ((lengths == max_lengths[:, None]) | (lengths == 0)).all(axis=1)
    min_values = np.fmin.reduce(values, axis=1)
    has_leading_zero = min_values < 10.0 ** (np.minimum(max_lengths, 20) - 1)
    is_zero_padded = is_fixed_width & (max_lengths >= MIN_ZERO_PADDED_WIDTH) & has_leading_zero
    return bool(is_zero_padded.any() or (np.abs(leading_values[is_integer_column]) >= _MIN_INEXACT_INTEGER).any())


def detect_decimal_mark(grid: TextGrid, separator: str | None) -> str | None:
    """Infer the decimal mark from the first rows of `grid` and the file's field `separator`.

    Returns:
        `"."`, `","`, or None if numbers such as 1.234 and 1,234 remain ambiguous.
    """
    min_row_count = min(max(grid.row_count, 1), _MIN_DECIMAL_MARK_SAMPLE_ROWS)
    column_count = min(len(grid.columns), _DECIMAL_MARK_SAMPLE_CELLS // min_row_count)
    sample = grid.select_columns(np.linspace(0, len(grid.columns) - 1, column_count).astype(int))
    sample = sample.slice_rows(0, _DECIMAL_MARK_SAMPLE_CELLS // max(1, column_count))
    numbers = classify_cells(sample.flatten_columns()).numbers
    votes = numbers.count_mark_votes()
    majority_mark, minority_mark = sorted(votes, key=lambda mark: -votes[mark])
    min_vote_ratio = 1 if separator == "," else 5
    if votes[majority_mark] > min_vote_ratio * votes[minority_mark]:
        return majority_mark
    if separator == ",":
        return "."
    has_ambiguous_comma = (np.abs(numbers.point_values) > np.abs(numbers.comma_values)).any()
    if separator == ";" or votes[","] or has_ambiguous_comma:
        return None
    return "."
