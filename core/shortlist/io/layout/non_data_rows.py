"""Detection and removal of empty rows, rows of units, repeated headers and footnotes."""

import re
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.layout.header import CellTypes, match_column_levels
from shortlist.io.text_grid import TextGrid, normalize_text, normalize_texts, to_numpy
from shortlist.messages.log import MessageLog, quote_text
from shortlist.messages.notes import DataNoteTopic
from shortlist.messages.phrases import format_list, pluralize

MAX_FOOTER_ROWS = 50
_MAX_INSPECTED_COLUMNS = 40
_MAX_LABEL_ROWS = 3
_LABEL_SAMPLE_ROWS = 30
_MIN_SECOND_HEADER_SAMPLE_ROWS = 20
_MAX_SECOND_HEADER_SAMPLE_ROWS = 200
_FOOTER_CONTEXT_ROWS = 10  # the rows above a footer from which column types are inferred
_ROW_PREVIEW_CELLS = 4
_FOOTNOTE_PATTERN = re.compile(
    r"(?i)(sources?|notes?|quelle|fuente|data from|last updated|generated|exported|copyright)\b"
    r"|[*#©†]|```|\(?\d+ rows?\b|[注来]"
)
_JSON_PATTERN = re.compile(r"""\{ ?["']\w+["'] ?:.*\}""")
_HORIZONTAL_RULE_PATTERN = re.compile(r"[-–—=:]*")


def is_footnote(cells: list[str]) -> bool:
    """Return whether a line whose `cells` do not match the column count is a footnote, not a truncated data row."""
    filled_cells = [cell for cell in map(normalize_text, cells) if cell]
    return len(filled_cells) <= 1 or bool(_FOOTNOTE_PATTERN.match(filled_cells[0]))


def drop_empty_rows(grid: TextGrid, log: MessageLog) -> TextGrid:
    """Drop the rows of `grid` that have only whitespace, and note their count in `log`.

    With a single column they are missing values, and are kept.
    """
    empty_rows = np.arange(grid.row_count if len(grid.columns) > 1 else 0)
    for column in grid.columns:
        if not len(empty_rows):
            break
        if column.null_count < grid.row_count:
            cells = column if len(empty_rows) == grid.row_count else column.take(empty_rows)
            empty_rows = empty_rows[to_numpy(pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True))]
    # Gaps in the row numbers are empty lines that the parser already skipped, or hidden rows.
    source_row_count = int(grid.row_numbers[-1] - grid.row_numbers[0]) + 1 if grid.row_count else 0
    empty_row_count = len(empty_rows) + source_row_count - grid.row_count - log.hidden_row_count
    if empty_row_count > 0:
        log.add_note(f"Skipped {pluralize(empty_row_count, 'empty row')}.", topic=DataNoteTopic.EMPTY_ROWS)
    return grid.drop_rows(empty_rows)


def drop_repeated_headers(grid: TextGrid, names: list[str], log: MessageLog) -> TextGrid:
    """Drop the rows of `grid` that equal `names`, as concatenated files contain, and note them in `log`."""
    named_columns = [index for index, name in enumerate(names) if name]
    if len(named_columns) < 2:
        return grid
    rows = np.arange(grid.row_count)
    for index in named_columns[:_MAX_INSPECTED_COLUMNS]:
        cells = grid.columns[index] if len(rows) == grid.row_count else grid.columns[index].take(rows)
        rows = rows[to_numpy(pc.equal(pc.utf8_trim(cells, " \ufeff"), names[index]).fill_null(False))]
    return drop_and_log_rows(grid, rows.tolist(), "a repeat of the header", log)


def drop_json_header_row(grid: TextGrid, log: MessageLog) -> TextGrid:
    """Drop a row of JSON objects, as Qualtrics writes, from the top of `grid`, and note it in `log`.

    Several such rows are data.
    """
    sample = select_leading_columns(grid)
    rows = [list(filter(None, sample.get_row(row))) for row in range(min(_MAX_LABEL_ROWS + 1, grid.row_count))]
    json_rows = [row for row, cells in enumerate(rows) if len(cells) > 1 and all(map(_JSON_PATTERN.fullmatch, cells))]
    return drop_and_log_rows(grid, json_rows if len(json_rows) == 1 else [], "a survey tool's field identifiers", log)


def drop_label_rows(grid: TextGrid, log: MessageLog) -> TextGrid:
    """Drop up to `_MAX_LABEL_ROWS` rows of units, descriptions or dashes from the top of `grid`.

    The dropped rows are noted in `log`.
    """
    sample = select_leading_columns(grid)
    rows = [sample.get_row(row) for row in range(min(_LABEL_SAMPLE_ROWS, grid.row_count))]
    if len(rows) < 3:
        return grid
    cell_types = CellTypes.from_rows(rows)
    is_value_column = cell_types.find_value_columns(slice(1, None))
    label_rows = []
    for row in range(min(_MAX_LABEL_ROWS, len(rows) - 2)):
        if not _is_label_row(rows, row, cell_types, is_value_column):
            break
        label_rows.append(row)
    return drop_and_log_rows(grid, label_rows, "units or descriptions", log)


def _is_label_row(rows: list[list[str]], row: int, cell_types: CellTypes, is_value_column: np.ndarray) -> bool:
    """Return whether `rows[row]` has labels, rather than data, in the columns `is_value_column`.

    `cell_types` classifies the cells of `rows`, and `row` indexes both.
    """
    cells = rows[row]
    is_text = cell_types.is_text[row]
    if not is_value_column.any() or cell_types.is_value[row, is_value_column].any():
        return False
    if any(cells[column] == later_row[column] for later_row in rows[row + 1 :] for column in np.flatnonzero(is_text)):
        return False
    if any(cell.startswith(("<", ">")) for cell in cells):  # a detection limit
        return False
    if len(cells) > 1 and all(map(_HORIZONTAL_RULE_PATTERN.fullmatch, cells)):
        return True
    labels = [cells[column] for column in np.flatnonzero(is_text & is_value_column)]
    if len(labels) != 1:
        return len(labels) > 1
    # One text above numbers is more likely an invalid value, which must be reported, unless it is in brackets or is
    # the only filled cell of its row.
    return labels[0][0] in "([" or (cell_types.is_filled[row].sum() == 1 and len(cells) > 1)


def has_second_header_row(grid: TextGrid) -> bool:
    """Return whether the first row of `grid` matches no column's type or levels, as in a survey tool's export."""
    sample = select_leading_columns(grid)
    if grid.row_count < _MIN_SECOND_HEADER_SAMPLE_ROWS or not sample.columns:
        return False
    first_row_types = CellTypes.from_rows([sample.get_row(0)])
    if first_row_types.is_value.sum() > first_row_types.is_text.sum() or first_row_types.is_text.sum() < 2:
        return False
    rows = [sample.get_row(row) for row in range(min(grid.row_count, _MAX_SECOND_HEADER_SAMPLE_ROWS))]
    cell_types = CellTypes.from_rows(rows)
    is_value_column = cell_types.find_value_columns(slice(1, None))
    level_matches = match_column_levels(rows[0], rows[1:], cell_types.is_text[0])
    if not level_matches or any(level_matches) or cell_types.is_value[0, is_value_column].any():
        return False
    mismatch_count = len(level_matches) + np.count_nonzero(cell_types.is_text[0, is_value_column])
    return bool(mismatch_count > 2)


def drop_footnotes(grid: TextGrid, log: MessageLog) -> TextGrid:
    """Drop the last rows of `grid` from the first footnote on, searching up to `MAX_FOOTER_ROWS` rows.

    The dropped rows are noted in `log`.
    """
    sample = select_leading_columns(grid)
    if len(sample.columns) < 2:
        return grid
    start = grid.row_count
    while start > max(1, grid.row_count - MAX_FOOTER_ROWS) and _is_footnote_candidate(sample.get_row(start - 1)):
        start -= 1
    if start == grid.row_count:
        return grid
    context_rows = [sample.get_row(row) for row in range(max(0, start - _FOOTER_CONTEXT_ROWS), start)]
    is_value_column = CellTypes.from_rows(context_rows).find_value_columns(slice(None))
    for row in range(start, grid.row_count):
        column, text = find_first_filled_cell(sample.get_row(row))
        follows_empty_row = grid.row_numbers[row] > grid.row_numbers[row - 1] + 1
        is_sentence = text.count(" ") >= 2 and len(sample.columns) > 2
        is_text = CellTypes.from_rows([[text]]).is_text.any()
        has_footnote_evidence = (
            _FOOTNOTE_PATTERN.match(text) or follows_empty_row or is_sentence or is_value_column[column]
        )
        if is_text and has_footnote_evidence and count_occurrences(sample, column, text) == 1:
            return drop_and_log_rows(grid, list(range(row, grid.row_count)), "a note below the table", log)
    return grid


def _is_footnote_candidate(cells: list[str]) -> bool:
    """Return whether `cells` are a sparse row that starts like a footnote, or one value in the first two columns."""
    filled_cells = [cell for cell in cells if cell]
    if not filled_cells or len(filled_cells) == len(cells):
        return False
    if len(filled_cells) == 1 and any(cells[:2]):
        return True
    has_numbers = any(cell[-1].isdigit() for cell in filled_cells[1:]) and ":" not in filled_cells[0]
    is_sparse = 2 * len(filled_cells) <= len(cells) + 1
    return bool(_FOOTNOTE_PATTERN.match(filled_cells[0])) and is_sparse and not has_numbers


def select_leading_columns(grid: TextGrid) -> TextGrid:
    """Return the first `_MAX_INSPECTED_COLUMNS` nonempty columns of `grid`, which suffice to classify a row."""
    nonempty_columns = (index for index, column in enumerate(grid.columns) if column.null_count < grid.row_count)
    return grid.select_columns(islice(nonempty_columns, _MAX_INSPECTED_COLUMNS))


def find_first_filled_cell(cells: list[str]) -> tuple[int, str]:
    """Return the index and text of the first nonempty item of `cells`, or `(0, "")` if there is none."""
    return next(((index, cell) for index, cell in enumerate(cells) if cell), (0, ""))


def count_occurrences(grid: TextGrid, column_index: int, text: str) -> int:
    """Count the cells in column `column_index` of `grid` that equal `text` after normalization."""
    cells = normalize_texts(grid.flatten_columns(column_index, column_index + 1))
    return pc.equal(cells, pa.scalar(text)).true_count


def format_row_preview(cells: list[str]) -> str:
    """Join and quote the first `_ROW_PREVIEW_CELLS` of `cells`, to identify a row in a message."""
    return quote_text(" ".join(filter(None, cells[:_ROW_PREVIEW_CELLS])))


def drop_and_log_rows(grid: TextGrid, row_indices: list[int], description: str, log: MessageLog) -> TextGrid:
    """Drop `row_indices` from `grid`, and note in `log` that they were classified as `description`."""
    if row_indices:
        axis_name = grid.axis_name if len(row_indices) == 1 else f"{grid.axis_name}s"
        number_list = format_list([str(row_number) for row_number in grid.row_numbers[row_indices]])
        preview = format_row_preview(select_leading_columns(grid).get_row(row_indices[0]))
        log.add_note(
            f"Dropped {axis_name} {number_list} as {description} ({preview}). "
            "If that is data, choose to keep all rows.",
            topic=DataNoteTopic.ROWS,
        )
    return grid.drop_rows(row_indices)
