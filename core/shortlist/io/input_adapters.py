"""Adapters from the API's input types (path, DataFrame, NumPy array or sparse matrix) to `DataTable`."""

import gc
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from shortlist.io.loading import load_table
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.utils.progress import ProgressCallback, ignore_progress

DEFAULT_OUTCOME_NAME = "y"


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cyclic garbage collector, which would repeatedly scan the objects of every sparse column."""
    # If it is already disabled, another thread may have paused it, and that thread will re-enable it.
    was_enabled = gc.isenabled()
    if was_enabled:
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def to_table_source(data: Any, columns: tuple[str, ...] | None = None) -> Any:
    """Wrap an array or sparse matrix `data` in a DataFrame with columns x0, x1, ... Return other input unchanged.

    A sparse matrix stays sparse, and is restricted to `columns` unless that is None.
    """
    if not (sparse.issparse(data) or isinstance(data, np.ndarray)):
        return data
    if data.ndim != 2:
        raise InputError(
            f"The predictors must be a 2-D array of rows and columns, not an array of shape {data.shape}.",
            code="invalid_array_shape",
        )
    names = pd.Index([f"x{j}" for j in range(data.shape[1])])
    if not sparse.issparse(data):
        return pd.DataFrame(data, columns=names, copy=False)
    column_indices = np.arange(len(names)) if columns is None else np.flatnonzero(names.isin(columns))
    matrix = sparse.csc_array(data, dtype=np.float64)[:, column_indices]
    matrix.sum_duplicates()
    return pd.DataFrame.sparse.from_spmatrix(matrix, index=pd.RangeIndex(data.shape[0]), columns=names[column_indices])


def open_table(
    data: Any,
    options: ReadOptions,
    *,
    columns: tuple[str, ...] | None = None,
    join_source: Any = None,
    excluded_columns: Collection[str] = (),
    progress: ProgressCallback = ignore_progress,
) -> DataTable:
    """Call `load_table` on `data`, which may also be an array or a sparse matrix.

    A `DataTable` is returned as is, and the other arguments are then ignored.

    Args:
        data: Any source that `to_table_source` accepts, or a `DataTable`.
        options: Overrides for what would otherwise be detected.
        columns: The columns to return, in this order, or None for all.
        join_source: The table that `options.join` names.
        excluded_columns: Columns that are read as text if they fail to parse.
        progress: Receives the fraction completed.
    """
    if isinstance(data, DataTable):
        return data
    source = to_table_source(data, columns)
    if sparse.issparse(data):
        # pandas 3.0 gives a converted sparse matrix the fill value NaN, although its implicit entries are 0.
        options = replace(options, undo=(*options.undo, "sparse_blanks"))
    with _pause_garbage_collection() if isinstance(source, pd.DataFrame) else nullcontext():
        return load_table(
            source,
            options,
            columns=columns,
            join_source=join_source,
            excluded_columns=excluded_columns,
            progress=progress,
        )


def expand_missing_codes(codes: tuple[float, ...]) -> list[float]:
    """Return `codes` with their float32 forms, such as -999.900024 for -999.9."""
    return [*codes, *(float(np.float32(code)) for code in codes if code % 1)]


def mask_missing_codes(frame: pd.DataFrame, codes_by_column: Mapping[str, tuple[float, ...]]) -> pd.DataFrame:
    """Return `frame` with each column's values in `codes_by_column` set to missing. Absent columns are ignored."""
    masked_columns = {
        name: frame[name].mask(frame[name].isin(expand_missing_codes(codes)))
        for name, codes in codes_by_column.items()
        if name in frame.columns
    }
    return frame.assign(**masked_columns) if masked_columns else frame


def _align_outcome(outcome: pd.Series, index: pd.Index) -> pd.Series:
    """Reorder `outcome` to the predictors' `index`. Raise `InputError` unless each label has exactly one value."""
    if outcome.index.equals(index):
        return outcome
    if not (outcome.index.is_unique and outcome.index.nlevels == index.nlevels and index.isin(outcome.index).all()):
        raise InputError(
            "The outcome's index differs from the predictors' index, so their rows cannot be aligned. Give both the "
            "same index or, to align them by position, pass the outcome's .to_numpy().",
            code="outcome_index_mismatch",
        )
    return outcome.reindex(index)


@_pause_garbage_collection()
def append_outcome(table: DataTable, outcome: Any, data: Any) -> tuple[DataTable, str]:
    """Return `table` with the array-like `outcome` as its last column, and that column's name.

    `data` is the input that `table` was read from. If it is a DataFrame, a Series `outcome` is aligned with its index.
    """
    if isinstance(outcome, pd.Series) and isinstance(data, pd.DataFrame) and not table.options.transpose:
        outcome = _align_outcome(outcome, data.index)
    is_row_kept = table.join_summary.is_row_kept if table.join_summary else np.ones(len(table.frame), bool)
    if np.shape(outcome) != is_row_kept.shape:
        raise InputError(
            f"The outcome must be a column name, or one value for each of the {len(is_row_kept):,} rows; "
            f"it has shape {np.shape(outcome)}.",
            code="outcome_length_mismatch",
        )
    name = DEFAULT_OUTCOME_NAME if getattr(outcome, "name", None) is None else str(outcome.name)
    if name in table.frame.columns:
        raise InputError(
            f"The predictors already have a column '{name}'. Give that name as the outcome, or remove the column.",
            code="outcome_name_conflict",
        )
    outcome_frame = load_table(pd.Series(outcome).to_frame(name), ReadOptions(), columns=(name,)).frame
    outcome_frame = outcome_frame[is_row_kept].reset_index(drop=True)
    return replace(table, frame=pd.concat([table.frame, outcome_frame], axis=1)), name
