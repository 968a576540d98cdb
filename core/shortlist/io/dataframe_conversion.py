"""Conversion of a DataFrame, from the caller or a binary format, to the column types of `DataTable`.

Columns that already have a supported dtype are not copied.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types as pandas_types

from shortlist.io import limits
from shortlist.io.layout.annotation_columns import MAX_INSPECTED_ROWS, find_annotation_columns, list_inspected_columns
from shortlist.io.layout.column_names import deduplicate_names, select_requested_columns
from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, to_cell_text, to_display_text
from shortlist.io.types.dates import mask_placeholder_dates, parse_dates
from shortlist.io.types.durations import DAYS_UNIT
from shortlist.io.types.frame_assembly import TypedColumns, assemble_frame
from shortlist.io.types.numbers import MAX_EXACT_FLOAT_INTEGER, parse_missing_codes
from shortlist.io.types.type_inference import parse_columns
from shortlist.io.types.unique_values import classify_cells
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list
from shortlist.utils.progress import ProgressCallback

_SUPPORTED_NUMPY_DTYPES = frozenset(map(np.dtype, ("float64", "int64", "bool")))


def convert_dataframe(
    frame: pd.DataFrame,
    options: ReadOptions,
    columns: tuple[str, ...] | None,
    log: MessageLog,
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Return `frame` with a `RangeIndex`, unique string names and numeric, datetime or categorical columns.

    `frame` is not modified, and no row is dropped. Only `columns` are converted and returned, unless that
    is None. `options` sets the transposition, column types and missing codes. Notes and repairs are
    recorded in `log`, and the parsing of text reports to `progress`.
    """
    frame = frame.copy(deep=False)
    frame.attrs = {}
    if options.transpose:
        frame = _transpose_frame(frame, options, log)
    elif any(frame.index.names):
        index_names = format_text_list(str(name) for name in frame.index.names if name)
        log.add_note(f"The index {index_names} is not a column, so it was not read. To use it, reset the index.")
    if not frame.shape[0]:
        raise InputError("The table has no data rows.", code="no_data_rows")
    if not frame.shape[1] and columns is None:
        raise InputError("The table has no columns.", code="no_columns")
    if frame.index.nlevels == 1 and (frame.index.name or not pandas_types.is_numeric_dtype(frame.index)):
        log.row_names = pd.Series(frame.index, name=frame.index.name)
    frame.index = pd.RangeIndex(len(frame))
    frame = _normalize_column_names(frame, options, columns, log)

    dtypes = frame.dtypes.to_numpy()
    if options.is_repair_enabled("sparse_blanks") and (sparse_names := _find_nan_filled_sparse_columns(frame, dtypes)):
        limits.check_shape(len(frame), len(sparse_names))
        frame = frame.assign(**{name: np.asarray(frame[name], np.float64) for name in sparse_names})
        dtypes = frame.dtypes.to_numpy()
        log.add_repair("sparse_blanks", "In sparse columns whose fill value is NaN, those cells are missing, not 0.")
    if options.missing_codes or options.column_types:
        candidate_indices = list(range(len(dtypes)))
    else:
        candidate_indices = _find_unsupported_dtypes(dtypes)
    if not candidate_indices:
        return frame
    return _convert_columns(frame, {index: dtypes[index] for index in candidate_indices}, options, log, progress)


def consolidate_frame(frame: pd.DataFrame, required_names: set[str], log: MessageLog) -> pd.DataFrame:
    """Copy the converted `frame` into the layout of a parsed text file: one float64 block, and sorted levels.

    An ordered category keeps its order. A column with only missing values is dropped and recorded in `log`, unless
    it is in `required_names`.
    """
    is_numeric = np.array([dtype.kind in "fib" for dtype in frame.dtypes], bool)
    typed_columns = TypedColumns(np.empty(frame.shape[::-1]))
    typed_columns.numbers[is_numeric] = frame.iloc[:, is_numeric].to_numpy(np.float64).T
    for index in np.flatnonzero(~is_numeric).tolist():
        column = frame.iloc[:, index]
        if column.dtype.kind == "M":
            typed_columns.non_numeric[index] = column.to_numpy(copy=True)
        else:
            values = column.array.remove_unused_categories()
            if not values.ordered:
                values = values.reorder_categories(sorted(values.categories))
            typed_columns.non_numeric[index] = values
    for index in np.flatnonzero(frame.dtypes == np.int64).tolist():
        if np.abs(typed_columns.numbers[index]).max() >= MAX_EXACT_FLOAT_INTEGER:
            typed_columns.non_numeric[index] = _convert_integers_to_levels(frame.iloc[:, index], ())
    return assemble_frame(typed_columns, list(frame.columns), required_names, log)


def _find_nan_filled_sparse_columns(frame: pd.DataFrame, dtypes: np.ndarray) -> list[str]:
    """Return the names of the sparse float columns of `frame`, which has `dtypes`, whose fill value is NaN."""
    return [
        frame.columns[index]
        for index, dtype in enumerate(dtypes.tolist())
        if type(dtype) is pd.SparseDtype and dtype.fill_value != 0 and pd.isna(dtype.fill_value) and dtype.kind == "f"
    ]


def _is_supported_dtype(dtype: Any) -> bool:
    """Return whether a column of `dtype` can be used without conversion."""
    return dtype in _SUPPORTED_NUMPY_DTYPES if isinstance(dtype, np.dtype) else isinstance(dtype, pd.SparseDtype)


def _find_unsupported_dtypes(dtypes: np.ndarray) -> list[int]:
    """Return the indices of the `dtypes` that need conversion."""
    if not len(dtypes):
        return []
    # In a wide table most columns have the middle column's dtype, and one vectorized comparison excludes them all.
    # That is done only for a NumPy dtype, because extension dtypes are slow to compare.
    middle_index = len(dtypes) // 2
    middle_dtype = dtypes[middle_index]
    if isinstance(middle_dtype, np.dtype) and _is_supported_dtype(middle_dtype):
        indices = np.flatnonzero(dtypes != dtypes[middle_index : middle_index + 1]).tolist()
    else:
        indices = list(range(len(dtypes)))
    return [index for index in indices if not _is_supported_dtype(dtypes[index])]


def _transpose_frame(frame: pd.DataFrame, options: ReadOptions, log: MessageLog) -> pd.DataFrame:
    """Transpose `frame`. Its variables are named by the index or, if that is integer, by a first column of text.

    Annotation columns are dropped as `options` allows, and recorded in `log`.
    """
    if frame.shape[1] and pandas_types.is_integer_dtype(frame.index) and frame.dtypes.iloc[0].kind == "O":
        frame = frame.iloc[:, 1:].set_axis(frame.iloc[:, 0].astype(object))
    limits.check_shape(*frame.shape[::-1])
    indices = np.array(list_inspected_columns(frame.shape[1]), int)
    sample = frame.iloc[:: 1 + len(frame) // MAX_INSPECTED_ROWS, indices]
    rows = [[_format_label(cell) for cell in row] for row in sample.to_numpy(object)]
    annotations = find_annotation_columns([_format_label(label) for label in sample.columns], rows, options, log)
    return frame.iloc[:, np.delete(np.arange(frame.shape[1]), indices[annotations])].T


def _normalize_column_names(
    frame: pd.DataFrame, options: ReadOptions, columns: tuple[str, ...] | None, log: MessageLog
) -> pd.DataFrame:
    """Give `frame` unique string column names, and select `columns` unless that is None.

    `frame` may be relabelled in place. Repeated names are recorded in `log`. The names in
    `options.column_types` are validated by `select_requested_columns`.
    """
    labels = frame.columns
    if pandas_types.is_integer_dtype(labels) and not labels.hasnans:
        labels = pd.Index(pa.array(labels).cast(pa.string()), dtype="str")
    elif labels.inferred_type != "string" or labels.hasnans:
        labels = pd.Index([_format_label(label) for label in labels], dtype="str")
    frame.columns = labels.rename(None) if labels.name is not None else labels
    if columns is None and not (options.column_types or log.keeps_source_cells) and _are_valid_names(labels):
        return frame

    def are_columns_equal(left_index: int, right_index: int) -> bool:
        return frame.iloc[:, left_index].equals(frame.iloc[:, right_index])

    name_by_index = deduplicate_names(labels.tolist(), are_columns_equal, log)
    if log.keeps_source_cells:
        log.source_cells = _take_named_columns(frame, name_by_index)
    return _take_named_columns(frame, select_requested_columns(name_by_index, columns, options))


def _take_named_columns(frame: pd.DataFrame, name_by_index: dict[int, str]) -> pd.DataFrame:
    """Return the columns of `frame` at the keys of `name_by_index`, labelled with its values."""
    if list(name_by_index) != list(range(frame.shape[1])):
        frame = frame.iloc[:, list(name_by_index)]
    return frame.set_axis(pd.Index(list(name_by_index.values()), dtype="str"), axis=1)


def _are_valid_names(labels: pd.Index) -> bool:
    """Return whether the string `labels` are unique and nonempty."""
    return len(labels.array.unique()) == len(labels) and not (labels == "").any()


def _format_label(label: object) -> str:
    """Convert a column or level `label` to text. A tuple is joined with spaces, and a missing label gives ""."""
    if isinstance(label, tuple):
        return " ".join(filter(None, map(_format_label, label)))
    return "" if pd.isna(label) else to_display_text(to_cell_text(label))


def _convert_columns(
    frame: pd.DataFrame,
    dtype_by_index: dict[int, Any],
    options: ReadOptions,
    log: MessageLog,
    progress: ProgressCallback,
) -> pd.DataFrame:
    """Convert the columns of `frame` in `dtype_by_index` that need it.

    Numbers and text form one batch each. `options` supplies the declared types and missing codes. Notes and
    repairs are recorded in `log`, and the text batch reports to `progress`.
    """
    name_by_index = dict(zip(dtype_by_index, frame.columns[list(dtype_by_index)].tolist(), strict=True))
    missing_values = parse_missing_codes(options.missing_codes)
    numeric_indices = []
    text_columns = {}
    converted_columns = {}
    for index, dtype in dtype_by_index.items():
        declared_type = options.column_types.get(name_by_index[index])
        is_sparse = isinstance(dtype, pd.SparseDtype)
        if declared_type in (None, "number") and (dtype.kind in "fiub" or is_sparse):
            if not _is_supported_dtype(dtype) or (len(missing_values) and not is_sparse):
                numeric_indices.append(index)
        elif (values := _convert_by_dtype(frame.iloc[:, index], declared_type, options, log)) is not None:
            converted_columns[index] = values
        else:
            text_columns[index] = _to_text_cells(frame.iloc[:, index])
    if text_columns:
        axis_name = "column" if options.transpose else "row"
        grid = TextGrid(list(text_columns.values()), np.arange(1, len(frame) + 1), axis_name)
        typed_columns = parse_columns(grid, [name_by_index[index] for index in text_columns], options, log, progress)
        for grid_index, index in enumerate(text_columns):
            converted_columns[index] = typed_columns.non_numeric.get(grid_index, typed_columns.numbers[grid_index])

    converted_frames = []
    if converted_columns:
        values_by_name = {name_by_index[index]: values for index, values in converted_columns.items()}
        converted_frames.append(pd.DataFrame(values_by_name, copy=False))
    if numeric_indices:
        numbers = frame.iloc[:, numeric_indices].to_numpy(np.float64, na_value=np.nan)
        if len(missing_values):
            numbers = np.where(np.isin(numbers, missing_values), np.nan, numbers)
        numeric_frame = pd.DataFrame(numbers, columns=frame.columns[numeric_indices], copy=False)
        for name in numeric_frame.columns[np.fmax.reduce(np.abs(numbers)) >= MAX_EXACT_FLOAT_INTEGER]:
            if frame[name].dtype.kind in "iu" and name not in options.column_types:
                numeric_frame[name] = _convert_integers_to_levels(frame[name], options.missing_codes)
        converted_frames.append(numeric_frame)
    if not converted_frames:
        return frame
    converted_indices = np.array([*converted_columns, *numeric_indices])
    unchanged_indices = np.delete(np.arange(frame.shape[1]), converted_indices)
    original_order = np.argsort(np.concatenate([converted_indices, unchanged_indices]), kind="stable")
    return pd.concat([*converted_frames, frame.iloc[:, unchanged_indices]], axis=1).iloc[:, original_order]


def _convert_integers_to_levels(column: pd.Series, missing_codes: tuple[str, ...]) -> pd.Categorical:
    """Return the integer `column` as a category of its exact digits, without `missing_codes`.

    Integers beyond `MAX_EXACT_FLOAT_INTEGER` are keys, and rounding them to float64 would merge distinct ones.
    """
    texts = pd.Series(pa.array(column).cast(pa.string()), dtype="str")
    return pd.Categorical(texts.mask(texts.isin(missing_codes)))


def _convert_by_dtype(column: pd.Series, declared_type: str | None, options: ReadOptions, log: MessageLog) -> Any:
    """Return the values of a categorical, timedelta or datetime `column` whose dtype agrees with `declared_type`.

    Return None for any other column, which must be parsed as text. Levels and dates in
    `options.missing_codes` become missing. Units and repairs are recorded in `log`.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return _convert_by_dtype(pa.array(column).to_pandas(), declared_type, options, log)
    if isinstance(dtype, pd.CategoricalDtype) and declared_type in (None, "category", "text"):
        return _convert_levels_to_text(column.array, options.missing_codes)
    if dtype.kind == "m" and declared_type in (None, "number"):
        log.add_note("durations were read as days.", column.name)
        log.units[column.name] = DAYS_UNIT
        return column.astype("m8[us]").to_numpy() / np.timedelta64(1, "D")
    if isinstance(dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind == "M" and declared_type in (None, "date"):
        try:
            dates = pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("M8[us]")
        except pd.errors.OutOfBoundsDatetime:
            raise InputError(
                f"Column {column.name!r} contains a date outside the supported range. Correct it.",
                code="date_out_of_range",
            ) from None
        missing_dates = parse_dates(pa.array(options.missing_codes, pa.string())).day_first
        return mask_placeholder_dates(dates.mask(dates.isin(missing_dates)).to_numpy(), column.name, options, log)
    return None


def _convert_levels_to_text(values: pd.Categorical, missing_codes: tuple[str, ...]) -> pd.Categorical:
    """Return `values` with string levels. Levels that are empty or in `missing_codes` become missing."""
    if values.categories.dtype == "str" and not missing_codes and "" not in values.categories:
        return values
    level_texts = [_format_label(level) for level in values.categories]
    unique_values = classify_cells(pa.array(level_texts, pa.string()), missing_codes)
    is_missing_level = unique_values.is_missing[unique_values.inverse]
    new_codes, new_levels = pd.Series(level_texts, dtype="str").mask(is_missing_level).factorize()
    new_codes = np.append(new_codes, -1)  # so that the missing code -1 maps to itself
    return pd.Categorical.from_codes(new_codes[values.codes], new_levels, ordered=values.ordered)


def _to_text_cells(column: pd.Series) -> pa.ChunkedArray:
    """Convert `column` to Arrow strings, with null for missing values."""
    try:
        if isinstance(column.dtype, pd.StringDtype) or pandas_types.infer_dtype(column) == "string":
            cells = pa.array(column, from_pandas=True)
        else:
            pairs = zip(column.astype(object), column.isna(), strict=True)
            cells = pa.array([None if is_missing else to_cell_text(value) for value, is_missing in pairs], pa.string())
    except UnicodeError:
        raise InputError(
            f"Column {column.name!r} contains invalid Unicode. Read its file again with the correct encoding.",
            code="invalid_unicode",
        ) from None
    cells = cells.cast(pa.large_string())
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
