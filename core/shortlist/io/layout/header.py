"""Detection of the header row, below any titles, comments or export metadata."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import normalize_text, to_display_text
from shortlist.io.types.unique_values import classify_cells
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, quote_text
from shortlist.messages.notes import DataNoteTopic
from shortlist.messages.phrases import pluralize

MAX_HEADER_SEARCH_ROWS = 400
_MAX_INSPECTED_COLUMNS = 60
_MIN_CELLS_PER_LEVEL = 5
_MIN_LONG_HEADER_COLUMNS = 8  # fewer numbers can be monotonic, or all integers, by chance


@dataclass(frozen=True)
class HeaderLayout:
    """The column names (None if the file has no header) and the 0-based index of the first data row."""

    names: list[str] | None
    first_data_row: int


@dataclass(frozen=True)
class CellTypes:
    """The classification of a block of cells. Every array has shape (row_count, column_count).

    Attributes:
        is_filled: The cell is not empty.
        is_text: The cell is not a number, a date or a missing token.
        is_date: The cell has a date format.
        numbers: The cell's numeric value, or NaN.
    """

    is_filled: np.ndarray
    is_text: np.ndarray
    is_date: np.ndarray
    numbers: np.ndarray

    @classmethod
    def from_rows(cls, rows: list[list[str]]) -> CellTypes:
        """Classify the cells of `rows`, padding short rows with empty cells."""
        column_count = max(map(len, rows), default=0)
        cells = [cell for row in rows for cell in row + [""] * (column_count - len(row))]
        unique_values = classify_cells(pa.array(cells, pa.string()))
        inverse = unique_values.inverse.reshape(len(rows), column_count)
        return cls(
            is_filled=(~unique_values.is_missing)[inverse],
            is_text=(unique_values.is_text & ~unique_values.is_date)[inverse],
            is_date=unique_values.is_date[inverse],
            numbers=unique_values.numbers.get_values(None)[inverse],
        )

    @property
    def is_value(self) -> np.ndarray:
        """Mask of the cells that are numbers or dates."""
        return self.is_date | ~np.isnan(self.numbers)

    def find_value_columns(self, rows: slice) -> np.ndarray:
        """Return a mask of the columns in which `rows` have more numbers and dates than text."""
        return self.is_value[rows].sum(axis=0) > self.is_text[rows].sum(axis=0)


def find_header(rows: list[list[str]], options: ReadOptions, log: MessageLog) -> HeaderLayout:
    """Locate the header in `rows`, the first rows of a file including empty ones, unless `options.header_row` is set.

    The resolved header row and any skipped lines are recorded in `log`.

    Raises:
        InputError: All `rows` are empty, or the row `options.header_row` is.
    """
    header_row = options.header_row
    nonempty_indices = [index for index, row in enumerate(rows) if any(map(normalize_text, row))]
    if not nonempty_indices:
        raise InputError("The file is empty: it contains no values. Export the table again.", code="empty_file")
    if header_row is None:
        start, has_header = _detect_table_start(rows, nonempty_indices, options, log)
    elif header_row == 0:
        start = nonempty_indices[0]
        has_header = False
    elif header_row - 1 in nonempty_indices:
        start = header_row - 1
        has_header = True
    else:
        raise InputError(
            f"Row {header_row} is empty, so it cannot contain the column names. Set `header_row` to another row.",
            code="empty_header_row",
        )
    log.resolved_options["header_row"] = start + 1 if has_header else 0

    if skipped_indices := [index for index in nonempty_indices if index < start]:
        title = " ".join(filter(None, map(normalize_text, rows[skipped_indices[0]])))
        log.add_note(
            f"Skipped {pluralize(len(skipped_indices), 'line')} above the table, from {quote_text(title)}.",
            topic=DataNoteTopic.ROWS,
        )
    if not has_header:
        if header_row is None and not options.transpose:
            log.add_note(
                "The first row contains values, so the columns are named by position. "
                "If it contains their names, set the header row."
            )
        return HeaderLayout(None, start)
    names = _normalize_names(rows[start])
    if start - 1 in nonempty_indices:
        names = _prefix_group_names(names, _normalize_names(rows[start - 1]), log)
    return HeaderLayout(names, start + 1)


def match_column_levels(row: list[str], data_rows: list[list[str]], is_text: np.ndarray) -> list[bool]:
    """Return, for each text cell of `row` above a categorical column of `data_rows`, whether it is one of its levels.

    `is_text` masks the cells of `row`. A column counts as categorical if it has at least two distinct values, and
    `_MIN_CELLS_PER_LEVEL` cells per value on average.
    """
    level_matches = []
    for column in np.flatnonzero(is_text).tolist():
        level_counts = Counter(
            data_row[column]
            for data_row in data_rows
            if data_row != row and len(data_row) == len(row) and data_row[column]
        )
        if 2 <= len(level_counts) <= level_counts.total() / _MIN_CELLS_PER_LEVEL:
            level_matches.append(row[column] in level_counts)
    return level_matches


def _normalize_names(row: list[str]) -> list[str]:
    return [to_display_text(normalize_text(cell)) for cell in row]


def _detect_table_start(
    rows: list[list[str]], nonempty_indices: list[int], options: ReadOptions, log: MessageLog
) -> tuple[int, bool]:
    """Return the index in `rows` of the table's first row, one of `nonempty_indices`, and whether it is a header.

    If `options.transpose`, an empty corner cell also indicates a header. Otherwise the "header" repair, if
    enabled, may correct the result, and is then recorded in `log`.
    """
    nonempty_rows = [rows[index] for index in nonempty_indices]
    first_column = min(next(column for column, cell in enumerate(row) if normalize_text(cell)) for row in nonempty_rows)
    cell_types = CellTypes.from_rows(
        [row[first_column : first_column + _MAX_INSPECTED_COLUMNS] for row in nonempty_rows]
    )
    row_lengths = np.array([len(row) for row in nonempty_rows])
    follows_empty_row = np.diff([-1, *nonempty_indices, nonempty_indices[-1] + 1]) > 1
    first_row, has_header = _locate_first_row(cell_types, row_lengths, follows_empty_row)
    if options.transpose:
        has_header = has_header or not cell_types.is_filled[first_row, 0]
    elif has_header and options.is_repair_enabled("header"):
        first_row, has_header = _repair_header_position(nonempty_rows, cell_types, first_row, log)
    return nonempty_indices[first_row], has_header


def _repair_header_position(
    rows: list[list[str]], cell_types: CellTypes, header_index: int, log: MessageLog
) -> tuple[int, bool]:
    """Correct `header_index` if that row is a comment above the real header, or a data row of category levels.

    `cell_types` classifies the cells of `rows`. A correction is recorded in `log`.

    Returns:
        The index in `rows` of the table's first row, and whether it is a header.
    """
    first_uncommented = next(
        (index for index in range(header_index, len(rows)) if not rows[index][0].startswith("#")), header_index
    )
    is_value_column = cell_types.find_value_columns(slice(first_uncommented + 1, None))
    if (
        header_index < first_uncommented < len(rows) - 1
        and cell_types.is_text[first_uncommented, is_value_column].all()
        and (is_value_column.any() or first_uncommented > header_index + 1)
    ):
        log.add_repair("header", "The column names were read from the first line that does not start with #.")
        return first_uncommented, True

    header_cells = rows[header_index]
    is_text = cell_types.is_text[header_index]
    level_matches = match_column_levels(header_cells, rows[header_index + 1 :], is_text[: len(header_cells)])
    if len(level_matches) > 1 and all(level_matches) and not is_text[is_value_column].any():
        log.add_repair("header", "The first row contains values that recur below it, so it was read as data.")
        return header_index, False
    return header_index, True


def _locate_first_row(
    cell_types: CellTypes, row_lengths: np.ndarray, follows_empty_row: np.ndarray
) -> tuple[int, bool]:
    """Return the index of the table's first row among the nonempty rows, and whether it is a header.

    Args:
        cell_types: The classification of the nonempty rows.
        row_lengths: The number of cells in each of them.
        follows_empty_row: Whether an empty row precedes each of them, plus a final False.
    """
    is_filled = cell_types.is_filled
    is_text = cell_types.is_text
    if len(row_lengths) == 1:
        return 0, bool(is_text.any()) or not cell_types.is_value.any()

    # The data sample starts halfway down the rows that have over a third of the maximum number of filled cells.
    filled_counts = is_filled.sum(axis=1)
    dense_rows = np.flatnonzero(3 * filled_counts > filled_counts.max())
    middle_dense_row = dense_rows[min(len(dense_rows) - 1, (len(dense_rows) + 1) // 2)]
    data_rows = slice(max(1, middle_dense_row), None)
    is_value_column = cell_types.find_value_columns(data_rows)

    # The first candidate is the first row that fills at least half of the columns that the data uses.
    is_used_column = is_filled[data_rows].sum(axis=0) > 0
    used_column_count = is_used_column.sum()
    coverage = (is_filled & is_used_column).sum(axis=1)
    is_candidate = ((2 * coverage >= used_column_count) & (coverage > 1)) | (coverage == used_column_count)
    is_candidate |= is_filled[:, is_used_column][:, 1:].all(axis=1) & (coverage > 0)  # only row names are unnamed
    first_row = int(is_candidate.argmax())
    if not is_value_column.any():
        modal_length = np.bincount(row_lengths[data_rows]).argmax()
        if row_lengths[first_row] < modal_length - 1:
            first_row = int((row_lengths == modal_length).argmax())
        return first_row, True

    # Export metadata and group names can fill nearly as many cells as the header below them, so prefer a later row
    # of text that fills more cells, or fills as many and follows an empty row.
    has_no_text = ~is_text[:, is_value_column].any(axis=1)
    counts_after_first_column = is_filled[:, 1:].sum(axis=1)
    for row in range(first_row + 1, data_rows.start + 1):
        extra_cell_count = counts_after_first_column[row] - counts_after_first_column[first_row:row].max()
        starts_block = (
            follows_empty_row[row] and not follows_empty_row[row + 1] and not has_no_text[first_row:row].any()
        )
        if (extra_cell_count > 0 or (extra_cell_count == 0 and starts_block)) and is_text[row, is_value_column].all():
            first_row = row
    is_one_cell_short = row_lengths[first_row] == np.median(row_lengths[data_rows]) - 1
    if _is_header_row(cell_types, first_row, is_value_column, data_rows, is_one_cell_short=is_one_cell_short):
        return first_row, True

    # Without a header, sparse rows of values above the candidate are data, not titles.
    is_data_row = has_no_text & cell_types.is_value[:, is_value_column].any(axis=1)
    while first_row and is_data_row[first_row - 1] and row_lengths[first_row - 1] == row_lengths[first_row]:
        first_row -= 1
    return first_row, False


def _is_header_row(
    cell_types: CellTypes, row: int, is_value_column: np.ndarray, data_rows: slice, *, is_one_cell_short: bool
) -> bool:
    """Return whether `row` differs enough from `data_rows`, in the columns `is_value_column`, to be a header.

    `row` and `data_rows` index `cell_types`. `is_one_cell_short` means that the row has one cell fewer than
    the data, as R's header above row names does.
    """
    is_text = cell_types.is_text[row]
    if is_text[is_value_column].any() or not cell_types.is_value[row].any() or (is_one_cell_short and is_text.any()):
        return True
    is_numeric_column = is_value_column & ~cell_types.is_date[data_rows].any(axis=0)
    if cell_types.is_date[row, is_numeric_column].any():
        return True
    is_numeric_column &= ~np.isnan(cell_types.numbers[row])
    numbers = cell_types.numbers[:, is_numeric_column].clip(-1e300, 1e300)
    return _is_numeric_header(numbers[row], numbers[data_rows], is_corner_empty=not cell_types.is_filled[row, 0])


def _is_numeric_header(candidates: np.ndarray, data: np.ndarray, *, is_corner_empty: bool) -> bool:
    """Return whether the numbers `candidates` are column names, such as years, wavelengths or gene identifiers.

    Args:
        candidates: The row's numbers, with shape (column_count,).
        data: The numbers below them, with shape (row_count, column_count).
        is_corner_empty: Whether the row's first cell is empty, as it is above an exported index.
    """
    if len(candidates) < 2 or len(set(candidates)) < len(candidates):
        return False
    are_integers = (candidates == np.floor(candidates)).all()
    are_years = are_integers and (np.abs(candidates - 2000) <= 100).all()
    if are_years and not (np.abs(data - 2000) <= 100).any():
        return True

    differences = np.diff(candidates)
    data_differences = np.diff(data[0])
    is_long = len(candidates) >= _MIN_LONG_HEADER_COLUMNS
    is_monotonic = abs(np.sign(differences).sum()) == len(differences)
    if is_long and is_monotonic:
        return not (np.sign(data_differences) == np.sign(differences)).all()
    are_positions = (differences == 1).all() and candidates[0] in (0, 1) and not (data_differences == 1).all()
    if are_positions and (is_corner_empty or len(candidates) > 3):
        return True

    is_data_fractional = ((data % 1 > 0).sum(axis=0) > 0.9 * (~np.isnan(data)).sum(axis=0)).all()
    are_far_above_data = (candidates > 10 * np.fmax.reduce(np.abs(data), axis=0)).all()
    return bool(are_integers and is_data_fractional and (are_positions or are_far_above_data or is_long))


def _prefix_group_names(names: list[str], group_row: list[str], log: MessageLog) -> list[str]:
    """Complete the repeated and empty `names` from `group_row` above them, and note any change in `log`.

    For example, "Mean" under "Before" becomes "Before Mean".
    """
    if len(group_row) != len(names) or sum(map(bool, group_row)) < 2:
        return names
    repeated_names = {name for name, count in Counter(names).items() if name and count > 1}
    completed_names = []
    group_name = ""
    for name, group_cell in zip(names, group_row, strict=True):
        group_name = group_cell or group_name
        if name in repeated_names:
            completed_names.append(f"{group_name} {name}".strip())
        else:
            completed_names.append(name or group_cell)
    if completed_names != names:
        log.add_note("Some column names were completed from the row above them.")
    return completed_names
