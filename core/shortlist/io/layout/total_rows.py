"""Detection and removal of rows of totals and averages, which would have the highest leverage in any fit."""

import re

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from shortlist.io.layout.header import CellTypes
from shortlist.io.layout.non_data_rows import (
    count_occurrences,
    drop_and_log_rows,
    find_first_filled_cell,
    format_row_preview,
    select_leading_columns,
)
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, match_pattern
from shortlist.io.types.type_inference import detect_decimal_mark
from shortlist.io.types.unique_values import classify_cells
from shortlist.messages.log import MessageLog
from shortlist.utils.known_words import get_word_pattern

_MAX_SUMMED_COLUMNS = 12
_MIN_SINGLE_COLUMN_SUM_ROWS = 12  # a sum in only one column is evidence of a total if it has this many terms
_MAXIMUM_CHECK_ROWS = 8
_SUM_RELATIVE_TOLERANCE = 1e-3
_AVERAGE_TOLERANCE_IN_STD = 0.05
_MIN_VERIFIED_TOTAL_FRACTION = 0.75
_MAX_SUMMED_MAGNITUDE = 1e100  # larger values are ignored, so that sums and variances cannot overflow
_TOTAL_LABEL_PATTERN = rf"(?:sub-)?{get_word_pattern('total')}"
_SUMMARY_LABEL_PATTERN = re.compile(
    rf"(?i)(?:(?P<total>{_TOTAL_LABEL_PATTERN})|(?P<average>{get_word_pattern('average')})"
    r"|sd|std\.? ?dev\.?|min|max|count) ?:?"
)


def drop_total_rows(grid: TextGrid, options: ReadOptions, log: MessageLog) -> TextGrid:
    """Drop the final rows of `grid` that are labelled as summaries, and any other total whose sums are verified.

    A last row that is the sum in only one column is dropped if `options` enables the "totals" repair. `log`
    supplies the resolved separator, and records the dropped rows.
    """
    sample = select_leading_columns(grid)
    separator = log.resolved_options.get("separator")
    summary_start = _find_summary_start(sample, separator)
    total_rows = _find_labelled_totals(sample, summary_start, separator)
    has_no_summary = not total_rows and summary_start == grid.row_count
    if has_no_summary and grid.row_count > _MAXIMUM_CHECK_ROWS and _is_last_row_largest(sample):
        is_last_row = np.arange(grid.row_count) == grid.row_count - 1
        total_rows = _verify_totals(_parse_leading_numbers(sample, separator), is_last_row, min_matching_columns=2)
    grid = drop_and_log_rows(grid, [*total_rows, *range(summary_start, grid.row_count)], "totals", log)

    while options.is_repair_enabled("totals") and _has_final_column_sum(grid, separator):
        last_row = grid.row_count - 1
        location = grid.format_location(last_row).capitalize()
        preview = format_row_preview(select_leading_columns(grid).get_row(last_row))
        log.add_repair("totals", f"{location} ({preview}) was dropped, because it is the sum of the rows above it.")
        grid = grid.slice_rows(0, last_row)
    return grid


def _find_labelled_totals(grid: TextGrid, stop: int, separator: str | None) -> list[int]:
    """Return the verified totals before row `stop` that have a word such as "total" in their first two cells.

    The results are row indices of `grid`. The field `separator` is used to infer the decimal mark.
    """
    is_labelled = np.zeros(stop, bool)
    for column in grid.columns[:2]:
        if pc.any(pc.utf8_is_alpha(pc.utf8_slice_codeunits(column, 0, 1))).as_py():
            is_labelled |= match_pattern(column[:stop], rf"(?i:\s*(?:.+ )?(?:{_TOTAL_LABEL_PATTERN})(?: .+|:)?\s*)")
    if not is_labelled.any():
        return []
    # A single row such as "Total knee replacement" can match the sum of one column by chance, so it must match two.
    first_labels = grid.get_row(int(is_labelled.argmax()))[:2]
    has_strong_label = is_labelled.sum() > 1 or any(map(_SUMMARY_LABEL_PATTERN.fullmatch, first_labels))
    numbers = _parse_leading_numbers(grid.slice_rows(0, stop), separator)
    return _verify_totals(numbers, is_labelled, min_matching_columns=1 if has_strong_label else 2)


def _has_final_column_sum(grid: TextGrid, separator: str | None) -> bool:
    """Return whether a cell in the last row of `grid` is the sum of its column, and over twice any value above it.

    The field `separator` is used to infer the decimal mark.
    """
    if grid.row_count <= _MIN_SINGLE_COLUMN_SUM_ROWS:
        return False
    sample = select_leading_columns(grid)
    magnitudes = _parse_final_magnitudes(sample, _MIN_SINGLE_COLUMN_SUM_ROWS)
    for column in np.flatnonzero(magnitudes[-1] > np.nansum(magnitudes[:-1], axis=0)).tolist():
        *values, last_value = np.nan_to_num(_parse_leading_numbers(sample.select_columns([column]), separator)[:, 0])
        is_dominant = abs(last_value) > 2 * np.abs(values).max()
        if is_dominant and abs(sum(values) - last_value) < _SUM_RELATIVE_TOLERANCE * abs(last_value):
            return True
    return False


def _find_summary_start(grid: TextGrid, separator: str | None) -> int:
    """Return the index of the first of the final rows labelled Total, Mean, SD and so on, or `grid.row_count`.

    The field `separator` is used to infer the decimal mark when an average is verified.
    """
    label_matches: list[re.Match[str]] = []  # from the last row upwards
    while grid.row_count - len(label_matches) > 2:
        cells = grid.get_row(grid.row_count - len(label_matches) - 1)
        column, label = find_first_filled_cell(cells)
        match = _SUMMARY_LABEL_PATTERN.fullmatch(label)
        if not match or CellTypes.from_rows([cells]).is_text.sum() > 1 or count_occurrences(grid, column, label) > 1:
            break
        label_matches.append(match)
    # "Max" can be a name and "Average" a rating, so one or two such rows must start with a total or a verified average.
    while 0 < len(label_matches) <= 2:
        top_match = label_matches[-1]
        top_row = grid.row_count - len(label_matches)
        if top_match["total"] or (top_match["average"] and _is_average_row(grid, top_row, separator)):
            break
        label_matches.pop()
    return grid.row_count - len(label_matches)


def _is_average_row(grid: TextGrid, row: int, separator: str | None) -> bool:
    """Return whether most numbers in `row` of `grid` are close to the mean or median of the rows above it.

    The field `separator` is used to infer the decimal mark.
    """
    numbers = _parse_leading_numbers(grid.slice_rows(0, row + 1), separator)
    preceding_rows = pd.DataFrame(numbers[:-1])
    row_values = numbers[-1]
    tolerances = _AVERAGE_TOLERANCE_IN_STD * preceding_rows.std()
    is_mean = np.abs(row_values - preceding_rows.mean()) <= tolerances
    is_median = np.abs(row_values - preceding_rows.median()) <= tolerances
    return bool(2 * np.count_nonzero(is_mean | is_median) > np.count_nonzero(~np.isnan(row_values)))


def _is_last_row_largest(grid: TextGrid) -> bool:
    """Return whether the last row of `grid` is the largest in at least half its numeric columns.

    It is compared with the `_MAXIMUM_CHECK_ROWS` rows above it. This is a fast precondition for an
    unlabelled total, which avoids parsing whole columns.
    """
    magnitudes = _parse_final_magnitudes(grid, _MAXIMUM_CHECK_ROWS + 1)
    is_largest = magnitudes[-1] > np.fmax.reduce(magnitudes[:-1], axis=0)
    return bool(is_largest.sum() >= max(2, (~np.isnan(magnitudes[-1])).sum() / 2))


def _parse_final_magnitudes(grid: TextGrid, row_count: int) -> np.ndarray:
    """Return the absolute values in the last `row_count` rows of `grid`, with NaN for cells that are not numbers."""
    rows = [grid.get_row(row) for row in range(grid.row_count - row_count, grid.row_count)]
    return np.abs(CellTypes.from_rows(rows).numbers)


def _parse_leading_numbers(grid: TextGrid, separator: str | None) -> np.ndarray:
    """Parse the first `_MAX_SUMMED_COLUMNS` of `grid` as a (row_count, column_count) array, with NaN for text.

    The field `separator` is used to infer the decimal mark.
    """
    unique_values = classify_cells(grid.flatten_columns(0, _MAX_SUMMED_COLUMNS))
    values = unique_values.numbers.get_values(detect_decimal_mark(grid, separator))
    values = np.where(np.abs(values) < _MAX_SUMMED_MAGNITUDE, values, np.nan)
    return values[unique_values.inverse].reshape(-1, grid.row_count).T


def _verify_totals(numbers: np.ndarray, is_candidate: np.ndarray, min_matching_columns: int) -> list[int]:
    """Return the rows in `is_candidate` that sum their section of `numbers`, or all non-candidate rows.

    A row must match in `min_matching_columns` columns, and in at least half of its nonzero cells.
    """
    candidate_rows = np.flatnonzero(is_candidate)
    addends = np.where(is_candidate[:, None], 0, np.nan_to_num(numbers))
    cumulative_sums = np.vstack([np.zeros(numbers.shape[1]), addends.cumsum(axis=0)])
    section_starts = np.concatenate([[0], candidate_rows[:-1] + 1])
    section_sums = cumulative_sums[candidate_rows] - cumulative_sums[section_starts]
    candidate_values = np.nan_to_num(numbers[candidate_rows])
    is_nonzero = candidate_values != 0
    is_verified = np.zeros(len(candidate_rows), bool)
    for sums in (section_sums, cumulative_sums[-1]):
        is_match = np.isclose(candidate_values, sums, rtol=_SUM_RELATIVE_TOLERANCE, atol=0) & is_nonzero
        match_counts = is_match.sum(axis=1)
        is_verified |= (match_counts >= min_matching_columns) & (2 * match_counts >= is_nonzero.sum(axis=1))
    # If only some candidates match, the matches are coincidental and the label is a category level.
    return candidate_rows[is_verified].tolist() if is_verified.mean() > _MIN_VERIFIED_TOTAL_FRACTION else []
