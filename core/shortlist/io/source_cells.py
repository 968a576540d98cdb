"""The cells of a table before type inference, so that an identifier can be copied exactly as it was written."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.text_grid import STORED_NUMBER_SUFFIX, to_cell_text, to_display_text, transform_matching_texts
from shortlist.io.types.numbers import MAX_EXACT_FLOAT_INTEGER
from shortlist.utils.arrays import FloatArray

# By column name, the cells of a text file or worksheet, or the columns of a DataFrame or binary file.
type SourceCells = dict[str, pa.ChunkedArray] | pd.DataFrame


def get_source_text(cells: SourceCells, name: str, has_stored_numbers: bool) -> pd.Series:
    """Return column `name` of `cells` as text, with no trimming and no missing-value codes.

    `has_stored_numbers` is whether the cells are from a workbook, whose numbers have `STORED_NUMBER_SUFFIX`.
    """
    column = cells[name]
    if isinstance(column, pd.Series):
        return format_values(column).reset_index(drop=True)
    texts = column.combine_chunks()
    if has_stored_numbers:
        texts = transform_matching_texts(texts, STORED_NUMBER_SUFFIX, to_display_text)
    return pd.Series(texts, dtype="str")


def format_values(column: pd.Series) -> pd.Series:
    """Return `column` as text. A whole number has no decimals or exponent, and a missing value stays missing."""
    if column.dtype.kind in "iuM" or isinstance(column.dtype, pd.StringDtype):
        return column.astype("str")
    if column.dtype == np.float64:
        return pd.Series(_format_floats(column.to_numpy()), column.index, "str")
    codes, values = pd.factorize(column)
    texts = pd.array([to_display_text(to_cell_text(value)) for value in values.tolist()], "str")
    return pd.Series(texts.take(codes, allow_fill=True), column.index)


def _format_floats(values: FloatArray) -> pa.Array:
    """Return the shortest text of each of `values`, or null for NaN. Arrow alone would write 1e+10 for an integer."""
    is_integer = (values == np.trunc(values)) & (np.abs(values) < MAX_EXACT_FLOAT_INTEGER)
    integers = pa.array(np.where(is_integer, values, 0).astype(np.int64))
    return pc.if_else(is_integer, integers.cast(pa.string()), pa.array(values, from_pandas=True).cast(pa.string()))
