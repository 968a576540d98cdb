"""Conversion of the header and text grid of a delimited file or worksheet to a typed DataFrame."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io import limits
from shortlist.io.layout.annotation_columns import MAX_INSPECTED_ROWS, find_annotation_columns, list_inspected_columns
from shortlist.io.layout.column_names import deduplicate_names, select_requested_columns
from shortlist.io.layout.non_data_rows import (
    drop_empty_rows,
    drop_footnotes,
    drop_json_header_row,
    drop_label_rows,
    drop_repeated_headers,
    format_row_preview,
    has_second_header_row,
)
from shortlist.io.layout.total_rows import drop_total_rows
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, match_pattern, normalize_texts, to_display_text
from shortlist.io.types.frame_assembly import assemble_frame
from shortlist.io.types.type_inference import parse_columns
from shortlist.io.types.unique_values import classify_cells
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ROW_NAMES_REASON
from shortlist.messages.phrases import pluralize
from shortlist.utils.progress import ProgressCallback

NO_DATA_ROWS_MESSAGE = (
    "There are no data rows, only column names. Export the table again, or set the header row (`header_row`)."
)
_MIN_INDEX_INCREMENT_FRACTION = 0.8


def convert_grid(
    header: list[str] | None,
    grid: TextGrid,
    options: ReadOptions,
    columns: tuple[str, ...] | None,
    log: MessageLog,
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Drop the non-data rows of `grid`, transpose it if `options.transpose`, and parse its columns.

    Args:
        header: The column names, or None if the file has no header.
        grid: The text cells below the header.
        options: Overrides for the detected layout and column types.
        columns: The columns to parse and return, or None for all.
        log: Receives the notes, repairs, row names and columns that are set aside.
        progress: Receives the fraction of the columns parsed.

    Raises:
        InputError: No data rows remain (code `no_data_rows`), one of `columns` is absent, or a column fails
            to parse.
    """
    drop_non_data_rows = not options.keep_all_rows
    if drop_non_data_rows:
        grid = drop_empty_rows(grid, log)
    if not grid.row_count:
        raise InputError(NO_DATA_ROWS_MESSAGE, code="no_data_rows")
    names, grid, column_numbers = _drop_unnamed_empty_columns(header or [""] * len(grid.columns), grid, log)
    if drop_non_data_rows:
        grid = drop_repeated_headers(grid, names, log)
        grid = drop_footnotes(grid, log)
    if options.transpose and grid.row_count:
        names, grid = _transpose_table(names if header else None, grid, column_numbers, options, log)
    if drop_non_data_rows and grid.row_count:
        names, grid = _merge_subheader_rows(names, grid, options, log)
        grid = drop_total_rows(grid, options, log)
    if not grid.row_count or not names:
        raise InputError(NO_DATA_ROWS_MESSAGE, code="no_data_rows")

    name_by_index = deduplicate_names(names, lambda left, right: grid.columns[left].equals(grid.columns[right]), log)
    if log.keeps_source_cells:
        log.source_cells = {name: grid.columns[index] for index, name in name_by_index.items()}
    required_names = {*(columns or ()), *options.column_types}
    is_first_column_unnamed = bool(header) and not names[0] and len(name_by_index) > 1
    if is_first_column_unnamed and name_by_index[0] not in required_names and _has_row_names(grid):
        log.set_aside[name_by_index.pop(0)] = ROW_NAMES_REASON
        log.row_names = pd.Series(pc.utf8_trim(grid.columns[0], " "), dtype="str")
    name_by_index = select_requested_columns(name_by_index, columns, options)
    names = list(name_by_index.values())
    typed_columns = parse_columns(grid.select_columns(name_by_index), names, options, log, progress)
    return assemble_frame(typed_columns, names, required_names, log)


def _drop_unnamed_empty_columns(
    names: list[str], grid: TextGrid, log: MessageLog
) -> tuple[list[str], TextGrid, np.ndarray]:
    """Return `names` and `grid` without the unnamed empty columns, and the 1-based source numbers of the others.

    The number of dropped columns is noted in `log`.
    """
    kept_indices = [index for index, name in enumerate(names) if name or not _is_empty_column(grid.columns[index])]
    if dropped_count := len(names) - len(kept_indices):
        log.add_note(f"Skipped {pluralize(dropped_count, 'column')} with no name and no values.")
    kept_names = [names[index] for index in kept_indices]
    return kept_names, grid.select_columns(kept_indices), np.array(kept_indices, int) + 1


def _merge_subheader_rows(
    names: list[str], grid: TextGrid, options: ReadOptions, log: MessageLog
) -> tuple[list[str], TextGrid]:
    """Remove label rows and a second header row from the top of `grid`, and use them to complete `names`.

    Removed rows are recorded in `log`. A second header row is not detected if `options` transposes the
    table or disables the "header" repair.
    """
    grid = drop_json_header_row(grid, log)
    data_grid = drop_label_rows(grid, log)
    if data_grid.row_count < grid.row_count:
        names = _disambiguate_names(names, grid.get_row(0))
    if options.is_repair_enabled("header") and not options.transpose and has_second_header_row(data_grid):
        labels = data_grid.get_row(0)
        names = _disambiguate_names([name or label for name, label in zip(names, labels, strict=True)], labels)
        location = data_grid.format_location(0).capitalize()
        log.add_repair("header", f"{location} ({format_row_preview(labels)}) was read as part of the header.")
        data_grid = data_grid.slice_rows(1, data_grid.row_count)
    return names, data_grid


def _disambiguate_names(names: list[str], labels: list[str]) -> list[str]:
    """Append to each repeated item of `names` the item of `labels` below it."""
    name_counts = Counter(names)
    return [
        f"{name} {label}".strip() if name and name_counts[name] > 1 else name
        for name, label in zip(names, labels, strict=True)
    ]


def _is_empty_column(column: pa.ChunkedArray) -> bool:
    """Return whether every cell of `column` is null or whitespace."""
    if column.null_count == len(column):
        return True
    return not (column[0].as_py() or "").strip() and pc.all(pc.utf8_is_space(column)).as_py()


def _has_row_names(grid: TextGrid) -> bool:
    """Return whether the first column of `grid` has unique labels or an integer index, not an unnamed variable."""
    column = classify_cells(grid.flatten_columns(0, 1))
    values = column.numbers.get_values(".")[column.is_number]
    if (values != np.floor(values)).any() or column.is_missing.any() or column.is_date.all():
        return False
    if len(column.texts) == grid.row_count:
        return True
    # The index of concatenated DataFrames has duplicates, but still increases by 1 on most rows.
    increments = np.diff(column.numbers.point_values[column.inverse].clip(-1e300, 1e300))
    return bool((increments == 1).mean() > _MIN_INDEX_INCREMENT_FRACTION)


def _transpose_table(
    header: list[str] | None, grid: TextGrid, column_numbers: np.ndarray, options: ReadOptions, log: MessageLog
) -> tuple[list[str], TextGrid]:
    """Transpose `grid`, whose variables are in rows, and return the new column names and grid.

    The first column supplies the names, and `header` becomes the first column. `column_numbers` are the 1-based
    source positions of the columns of `grid`. Annotation columns are dropped as `options` allows, and recorded in
    `log`.
    """
    limits.check_shape(len(grid.columns), grid.row_count)
    labels = normalize_texts(grid.flatten_columns(0, 1))
    if header and not header[0] and len(header) > 2 and match_pattern(labels, r"\d+").all():
        # The first column is an exported integer index, so the names may be in the second.
        second_column = classify_cells(grid.flatten_columns(1, 2))
        if second_column.is_text.all():
            grid = grid.select_columns(range(1, len(header)))
            return _transpose_table(header[1:], grid, column_numbers[1:], options, log)
    if header is None and not classify_cells(labels).is_text.any():
        return [""] * grid.row_count, grid.transpose(column_numbers)
    names = [to_display_text(label) for label in labels.to_pylist()]
    sample_indices = np.arange(1, len(grid.columns))
    if header is None:
        return names, grid.select_columns(sample_indices).transpose(column_numbers[1:])
    inspected_indices = sample_indices[list_inspected_columns(len(sample_indices))]
    inspected_grid = grid.select_columns(inspected_indices)
    rows = [inspected_grid.get_row(row) for row in range(0, grid.row_count, 1 + grid.row_count // MAX_INSPECTED_ROWS)]
    annotations = find_annotation_columns([header[index] for index in inspected_indices], rows, options, log)
    sample_indices = np.setdiff1d(sample_indices, inspected_indices[annotations])
    transposed_grid = grid.select_columns(sample_indices).transpose(column_numbers[sample_indices])
    sample_names = pa.chunked_array([pa.array([header[index] or None for index in sample_indices], pa.string())])
    return [header[0], *names], replace(transposed_grid, columns=[sample_names, *transposed_grid.columns])
