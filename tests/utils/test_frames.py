"""The column look-ups for wide frames agree with a loop over the columns."""

import pandas as pd
import pytest

from shortlist.utils.frames import get_column_indices, list_date_columns, map_dtypes, take_numeric_cells

FRAME = pd.DataFrame(
    {"a": [1.0], "b": [2.0], "start": pd.to_datetime(["2020-01-01"]), "c": [3.0], "d": pd.Categorical(["x"]), "e": [1]}
)


def test_map_dtypes_returns_one_result_per_column():
    assert map_dtypes(FRAME, lambda dtype: dtype.kind, str).tolist() == ["f", "f", "M", "f", "O", "i"]
    assert map_dtypes(FRAME[[]], lambda dtype: True).tolist() == []
    assert list_date_columns(FRAME) == ["start"]


@pytest.mark.parametrize("names", [[], ["c"], ["b", "start", "c", "d"], ["a", "b", "c", "d"], ["e", "d", "c", "b"]])
def test_column_indices_select_the_named_columns(names):
    assert FRAME.columns[get_column_indices(FRAME, names)].tolist() == names


@pytest.mark.parametrize("skipped_column", [[0, 0, 1], pd.arrays.SparseArray([0.0, 0.0, 1.0])])
def test_numeric_cells_are_those_of_the_rows_and_the_mask(skipped_column):
    frame = pd.DataFrame({"a": [1, 2, 3], "skipped": skipped_column, "b": [4.0, 5.0, 6.0]})
    assert take_numeric_cells(frame, slice(None, None, 2), frame.columns != "skipped").tolist() == [[1, 4], [3, 6]]
