"""Column look-ups on data frames that stay fast with tens of thousands of columns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray


def map_dtypes(frame: pd.DataFrame, function: Callable[[Any], object], result_type: Any = bool) -> np.ndarray:
    """Return `function` of each column's dtype in `frame`, as an array of `result_type`.

    It is called once for each run of columns that share one dtype object.
    """
    dtypes = frame.dtypes.tolist()
    identities = np.fromiter(map(id, dtypes), np.intp, len(dtypes))
    run_starts = np.flatnonzero(np.diff(identities, prepend=0))
    results = np.array([function(dtypes[start]) for start in run_starts.tolist()], result_type)
    return np.repeat(results, np.diff(run_starts, append=len(dtypes)))


def get_column_indices(frame: pd.DataFrame, names: Sequence[str]) -> IntArray:
    """Return the index in `frame` of each of its columns `names`."""
    if len(names) > frame.shape[1] // 2:
        # Most columns are usually adjacent and in order. Comparing lists is several times faster than hashing.
        start = frame.columns.get_loc(names[0])
        if frame.columns[start : start + len(names)].tolist() == list(names):
            return np.arange(start, start + len(names))
    return frame.columns.get_indexer(names)


def list_date_columns(frame: pd.DataFrame) -> list[str]:
    """Return the names of the columns of `frame` that hold dates."""
    return frame.columns[map_dtypes(frame, lambda dtype: dtype.kind == "M")].tolist()


def take_numeric_cells(frame: pd.DataFrame, rows: slice, column_mask: BoolArray) -> FloatArray:
    """Return `rows` of the dense columns of `frame` that `column_mask` selects, as floats of shape (rows, columns)."""
    # Taking columns first copies all their rows, but slicing rows first takes about 50 µs for each sparse column.
    if map_dtypes(frame, lambda dtype: isinstance(dtype, pd.SparseDtype)).any():
        return frame.iloc[:, column_mask].iloc[rows].to_numpy(np.float64)
    return frame.iloc[rows].iloc[:, column_mask].to_numpy(np.float64)
