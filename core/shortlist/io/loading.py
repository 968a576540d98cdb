"""The reader's entry points: from a path, bytes or a DataFrame to a typed table."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from shortlist.io.dataframe_conversion import consolidate_frame, convert_dataframe
from shortlist.io.formats.binary_formats import get_int96_unit, read_parquet, read_statistical_file
from shortlist.io.formats.delimited import read_delimited
from shortlist.io.formats.format_detection import detect_format, read_file_bytes
from shortlist.io.formats.workbook import WORKBOOK_FORMATS, WorkbookReader
from shortlist.io.grid_conversion import convert_grid
from shortlist.io.layout.column_names import select_requested_columns
from shortlist.io.layout.subject_values import fill_subject_values, get_subject_keys
from shortlist.io.options import READ_OPTION_NAMES, ReadOptions
from shortlist.io.second_table import load_joined_table
from shortlist.io.table import DataTable, ValueCodes
from shortlist.io.types.numbers import parse_missing_codes
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import (
    ExclusionCause,
    ExclusionReason,
)
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

type TableSource = str | PathLike[str] | bytes | pd.DataFrame

_ATTRS_KEY = "shortlist"
_DEFAULT_OPTIONS = ReadOptions()


def load_table(
    source: TableSource,
    options: ReadOptions = _DEFAULT_OPTIONS,
    *,
    name: str | None = None,
    columns: tuple[str, ...] | None = None,
    join_source: TableSource | None = None,
    excluded_columns: Collection[str] = (),
    progress: ProgressCallback = ignore_progress,
) -> DataTable:
    """Read `source` and infer the type of each column.

    Args:
        source: A local path, a file's bytes or a DataFrame.
        options: Overrides for what would otherwise be detected.
        name: The table's display name. The default is the file name.
        columns: If given, only these columns are returned, in this order, even if all their values are missing.
        join_source: The table that `options.join` names. It is required if that option is set.
        excluded_columns: Columns that are read as text, instead of raising an error, if they fail to parse.
        progress: Receives the fraction completed.

    Raises:
        InputError: The source cannot be read, or has invalid or ambiguous values.
    """
    if options.join is None:
        if columns:
            extra_keys = [key for key in get_subject_keys(options, columns).values() if key not in columns]
            if extra_keys:
                with suppress(InputError):  # prediction data need not have the subject key columns
                    columns_with_keys = (*columns, *dict.fromkeys(extra_keys))
                    table = _load_single_table(source, options, name, columns_with_keys, excluded_columns, progress)
                    return replace(table, frame=table.frame[list(columns)])
        return _load_single_table(source, options, name, columns, excluded_columns, progress)

    if join_source is None:
        raise InputError(
            f"The analysis joins a second table, {quote_text(options.join)}. Give that table as well (`join`).",
            code="join_table_missing",
        )
    load_single_table = partial(_load_single_table, columns=None, excluded_columns=excluded_columns)
    load_first_table = partial(load_single_table, source, name=name, keeps_source_cells=columns is not None)
    table = load_joined_table(
        partial(load_first_table, progress=scale_progress(progress, 0, 0.5)),
        partial(load_single_table, join_source, name=None, progress=scale_progress(progress, 0.5, 1)),
        options,
    )
    name_by_index = select_requested_columns(dict(enumerate(table.frame.columns)), columns, replace(options, join=None))
    return table if columns is None else replace(table, frame=table.frame.iloc[:, list(name_by_index)])


def read_table(path: TableSource, **options: Any) -> pd.DataFrame:
    """Read the file or DataFrame `path` into a typed DataFrame. `options` are the fields of `ReadOptions`.

    The result's `attrs["shortlist"]` holds the notes on how it was read and the columns that were set aside.
    """
    if unknown_options := [option for option in options if option not in READ_OPTION_NAMES]:
        raise InputError(
            f"There is no reading option {format_text_list(unknown_options)}. Use {', '.join(READ_OPTION_NAMES)}.",
            code="unknown_read_option",
        )
    join_source = extract_join_source(options)
    table = load_table(path, ReadOptions(**options), join_source=join_source)
    table.frame.attrs[_ATTRS_KEY] = {  # only JSON types, so that pandas can save it with the frame
        "name": table.name,
        "notes": [*(repair.message for repair in table.repairs), *map(str, table.notes)],
        "units": dict(table.units),
        "value_codes": {name: dict(codes) for name, codes in table.value_codes.items()},
        "learned": dict(table.options.learned or {}),
        "set_aside": {name: str(reason) for name, reason in table.set_aside.items()},
    }
    return table.frame


def extract_join_source(keywords: dict[str, Any]) -> Any:
    """Return `keywords["join"]`, or None. If it is in-memory data, replace it in `keywords` by its display name."""
    join_source = keywords.get("join")
    if join_source is not None and not isinstance(join_source, str | PathLike):
        keywords["join"] = getattr(join_source, "attrs", {}).get(_ATTRS_KEY, {}).get("name", "second table")
    return join_source


def list_sheet_names(source: TableSource) -> tuple[str, ...]:
    """Return the names of all worksheets in `source`, or `()` if it is not a readable workbook."""
    if isinstance(source, pd.DataFrame):
        return ()
    try:
        data = read_file_bytes(source, MessageLog())
        file_format = detect_format(data)
        return WorkbookReader(data, file_format).sheet_names if file_format in WORKBOOK_FORMATS else ()
    except InputError:
        return ()  # `load_table` reports the error


def _load_single_table(
    source: TableSource,
    options: ReadOptions,
    name: str | None,
    columns: tuple[str, ...] | None,
    excluded_columns: Collection[str],
    progress: ProgressCallback,
    keeps_source_cells: bool = False,
) -> DataTable:
    """Load `source` with `options` without performing a join, reporting to `progress`.

    As in `load_table`, `name` overrides the display name, `columns` restricts the result unless it is None,
    and `excluded_columns` are read as text if they fail to parse. The result has `source_cells` if
    `keeps_source_cells`, or if `columns` is given.
    """
    log = MessageLog(excluded_columns=excluded_columns, keeps_source_cells=keeps_source_cells or columns is not None)
    sheet_names: tuple[str, ...] = ()
    if isinstance(source, pd.DataFrame):
        source_format = "dataframe"
        value_codes = source.attrs.get(_ATTRS_KEY, {}).get("value_codes", {})
        default_name = _restore_read_metadata(source, log)
        frame = convert_dataframe(source, options, columns, log, progress)
    elif isinstance(source, str | PathLike | bytes):
        default_name = "table" if isinstance(source, bytes) else Path(source).name
        progress(0.0, "Reading the file")
        try:
            data = read_file_bytes(source, log)
            source_format = detect_format(data)
            frame, sheet_names, value_codes = _parse_file(data, source_format, options, columns, log, progress)
        except MemoryError:
            raise InputError(
                "The table does not fit in memory. Save fewer rows or columns.", code="out_of_memory"
            ) from None
    else:
        raise InputError(
            f"The data must be a file path or a pandas DataFrame, not a {type(source).__name__}.",
            code="unsupported_source_type",
        )
    frame = _mask_learned_missing_codes(frame, options)
    frame = fill_subject_values(frame, options, log)
    if options.missing_codes:
        log.add_note(f"Cells that contain {format_text_list(options.missing_codes, 10)} were read as missing.")
    progress(1.0, "Reading the cells")
    return DataTable(
        frame=frame,
        name=name or default_name,
        format=source_format,
        options=replace(options, **log.resolved_options, learned={**(options.learned or {}), **log.learned}),
        sheets=sheet_names,
        notes=log.notes,
        set_aside=log.set_aside,
        repairs=log.build_repairs(options.undo),
        units=log.units,
        hints=tuple(log.hints),
        row_names=log.row_names,
        source_cells=log.source_cells,
        value_codes=_filter_value_codes(value_codes, frame),
    )


def _filter_value_codes(value_codes: ValueCodes, frame: pd.DataFrame) -> ValueCodes:
    """Return the `value_codes` of the categorical columns of `frame` in which every level has a code."""
    return {
        name: {level: code for level, code in code_by_level.items() if level in frame[name].cat.categories}
        for name, code_by_level in value_codes.items()
        if name in frame
        and isinstance(frame[name].dtype, pd.CategoricalDtype)
        and code_by_level.keys() >= set(frame[name].cat.categories)
    }


def _parse_file(
    data: bytes,
    file_format: str,
    options: ReadOptions,
    columns: tuple[str, ...] | None,
    log: MessageLog,
    progress: ProgressCallback,
) -> tuple[pd.DataFrame, tuple[str, ...], ValueCodes]:
    """Parse `data` as `file_format`. Return the typed frame, a workbook's sheet names, and the codes of value labels.

    `options` overrides what would be detected, and `columns` restricts the frame unless it is None. Notes
    and repairs are recorded in `log`, and parsing reports to `progress`.
    """
    conversion_progress = scale_progress(progress, 0.5, 1.0)
    sheet_names: tuple[str, ...] = ()
    value_codes: ValueCodes = {}
    if file_format in WORKBOOK_FORMATS:
        workbook = WorkbookReader(data, file_format)
        sheet_names = workbook.sheet_names
        header, grid = workbook.read_grid(options, log)
        frame = convert_grid(header, grid, options, columns, log, conversion_progress)
    elif file_format == "text":
        header, grid = read_delimited(data, options, log, scale_progress(progress, 0.0, 0.5))
        frame = convert_grid(header, grid, options, columns, log, conversion_progress)
    else:
        if file_format == "parquet":
            frame = read_parquet(data, log, get_int96_unit(options))
        else:
            frame, value_codes = read_statistical_file(data, file_format, options, log)
        frame = convert_dataframe(frame, options, columns, log, conversion_progress)
        frame = consolidate_frame(frame, {*(columns or ()), *options.column_types}, log)
    if not frame.shape[1] and columns is None:
        raise InputError(
            "Every column of the table is empty. Check the file and the missing codes (`missing_codes`).",
            code="all_columns_empty",
        )
    return frame, sheet_names, value_codes


def _mask_learned_missing_codes(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Return `frame` with the nonresponse codes in `options.learned` masked.

    Prediction data may lack the value labels that identify them.
    """
    for learned_key, codes in (options.learned or {}).items():
        repair_kind, _, name = learned_key.partition(":")
        if repair_kind == "missing_code" and name in frame:
            is_missing = frame[name].isin(parse_missing_codes(tuple(codes.split())))
            frame = frame.assign(**{name: frame[name].mask(is_missing)})
    return frame


def _restore_read_metadata(frame: pd.DataFrame, log: MessageLog) -> str:
    """Copy into `log` the metadata that `read_table` stored in `frame.attrs`, and return the table's name."""
    metadata = frame.attrs.get(_ATTRS_KEY, {})
    for note in metadata.get("notes", ()):
        log.add_note(note)
    for name, reason in metadata.get("set_aside", {}).items():
        if name not in frame:
            log.set_aside[name] = ExclusionReason(ExclusionCause.UNREADABLE, reason)
    log.units |= metadata.get("units", {})
    log.learned |= metadata.get("learned", {})
    return metadata.get("name", "table")
