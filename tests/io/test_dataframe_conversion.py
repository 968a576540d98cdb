"""Conversion of DataFrame input, and validation of `ReadOptions`."""

import dataclasses
import datetime
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from assertions import raises_input_error
from shortlist.io.loading import load_table, read_table
from shortlist.io.options import ReadOptions
from shortlist.messages.notes import ExclusionCause, ExclusionReason

NUMBERS = pd.Series([1.5, np.nan, 3])
DATES = pd.Series(["2024-01-01", None, "2024-03-01"], dtype="M8[us]")
LEVELS = pd.Series(["1", None, "3"], dtype="category")


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (NUMBERS.astype("Float64"), NUMBERS),
        (NUMBERS.astype("float32"), NUMBERS),
        (NUMBERS.astype("double[pyarrow]"), NUMBERS),
        (NUMBERS.astype("Sparse[float]"), NUMBERS),
        (NUMBERS.fillna(0).astype(pd.SparseDtype(float, 0)), NUMBERS.fillna(0).astype(pd.SparseDtype(float, 0))),
        (pd.Series([1, None, 3], dtype="Int8"), pd.Series([1, np.nan, 3])),
        (pd.Series([True, None, False], dtype="boolean"), pd.Series([1, np.nan, 0])),
        (pd.Series([Decimal("1.5"), None, 3]), NUMBERS),
        (pd.Series([Decimal("1.5"), None, 3], dtype=pd.ArrowDtype(pa.decimal128(4, 1))), NUMBERS),
        (pd.Series([1.5, pd.NA, " 3 "]), NUMBERS),
        (pd.Series(["1,5", "n/a", "3"]), NUMBERS),
        (pd.Series(["1.5", None, "3"], dtype=pd.ArrowDtype(pa.string())), NUMBERS),
        (pd.to_timedelta(NUMBERS, "D"), NUMBERS),
        (DATES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), DATES),
        (DATES.dt.to_period("M"), DATES),
        (DATES.astype("M8[ns]"), DATES),
        (DATES.astype("date32[pyarrow]"), DATES),
        (pd.Series([datetime.date(2024, 1, 1), None, "1 March 2024"]), DATES),
        (LEVELS, LEVELS),
        (pd.Series([1.0, None, 3.0], dtype="category"), LEVELS),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(["1", None, "3"]).dictionary_encode())), LEVELS),
        (pd.Series([[1], None, [3]]), pd.Series(["[1]", None, "[3]"], dtype="category")),
        (pd.Series([None] * 3), pd.Series([np.nan] * 3)),
    ],
)
def test_dtype_is_converted_without_modifying_input(column, expected):
    frame = pd.DataFrame({"before": [1, 2, 3], "v": column, "after": True}).set_axis([7, 7, 2])
    original_frame = frame.copy()
    actual = load_table(frame).frame
    pd.testing.assert_frame_equal(actual, pd.DataFrame({"before": [1, 2, 3], "v": expected, "after": True}))
    pd.testing.assert_frame_equal(frame, original_frame)


def test_numeric_frame_is_shared_copy_on_write():
    frame = pd.DataFrame(np.arange(12.0).reshape(3, 4))
    actual = load_table(frame).frame
    assert list(actual) == ["0", "1", "2", "3"]
    assert list(frame) == [0, 1, 2, 3]
    assert np.shares_memory(actual.to_numpy(), frame.to_numpy())
    frame.iloc[0, 0] = 99
    assert actual.iloc[0, 0] == 0


def test_converting_text_column_does_not_copy_numeric_columns():
    frame = pd.DataFrame(np.ones((3, 6))).add_prefix("x")
    frame.insert(2, "g", ["a", "b", "a"])
    actual = load_table(frame).frame
    assert list(actual) == list(frame)
    assert np.shares_memory(actual["x4"].to_numpy(), frame["x4"].to_numpy())


def test_column_labels_become_unique_strings():
    table = load_table(pd.DataFrame([[1, 1, 2, 3, 4]], columns=["x", "x", "x", None, ("a", 1)]))
    assert list(table.frame) == ["x", "x (3)", "column 4", "a 1"]
    assert table.set_aside == {"x (2)": ExclusionReason(ExclusionCause.DUPLICATE, "a copy of 'x'")}


def test_empty_and_total_rows_of_dataframe_are_kept():
    frame = pd.DataFrame({"g": ["a", None, "b", "Total"], "x": [1, None, 2, 3]})
    assert list(load_table(frame).frame["g"].isna()) == [False, True, False, False]


def test_missing_codes_and_column_types_apply_to_dataframe():
    frame = pd.DataFrame({"x": [1, -99], "code": [1.0, 2.5], "g": pd.Categorical(["5", "-99"]), "day": 45322})
    column_types = {"code": "category", "g": "number", "day": "date"}
    actual = read_table(frame, missing_codes=-99, column_types=column_types)
    assert actual.iloc[0].tolist() == [1, "1", 5, pd.Timestamp("2024-01-31")]
    assert actual.iloc[1].dropna().to_dict() == {"code": "2.5", "day": pd.Timestamp("2024-01-31")}


def test_transpose_takes_names_from_first_column_or_index():
    genes = pd.DataFrame({"gene": ["a", "b"], "s1": [1, 2], "s2": [3.5, 4]})
    for frame in (genes, genes.set_index("gene")):
        assert read_table(frame, transpose=True).to_dict("list") == {"a": [1, 3.5], "b": [2, 4]}


def test_invalid_value_raises_only_if_its_column_is_requested():
    frame = pd.DataFrame({"x": [1.0, 2, 3], "bad": [1, "oops", 3]})
    with raises_input_error("invalid_number", "'bad'", "row 2", "'oops'"):
        load_table(frame)
    assert list(load_table(frame, columns=("x",)).frame) == ["x"]


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (pd.DataFrame(), "no_data_rows"),
        (pd.DataFrame({"x": []}), "no_data_rows"),
        (pd.DataFrame(index=range(2)), "no_columns"),
        ([[1, 2]], "unsupported_source_type"),
        (None, "unsupported_source_type"),
    ],
)
def test_empty_or_unsupported_source_is_rejected(source, code):
    with raises_input_error(code):
        load_table(source)


def test_options_round_trip_through_json():
    options = ReadOptions(
        separator="tab", decimal="comma", sheet=2, missing_codes=[-200.0, "x"], column_types={1: "text"}
    )
    assert options.separator == "\t"
    assert options.decimal == ","
    assert options.missing_codes == ("-200", "x")
    assert ReadOptions(**json.loads(json.dumps(dataclasses.asdict(options)))) == options


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("encoding", "zlib", "unknown_encoding_name"),
        ("encoding", 8, "unknown_encoding_name"),
        ("separator", "ab", "invalid_separator"),
        ("decimal", ";", "invalid_decimal_mark"),
        ("header_row", -1, "invalid_header_row"),
        ("missing_codes", [None], "invalid_missing_codes"),
        ("column_types", {"x": "float"}, "invalid_column_types"),
        ("column_types", "x", "invalid_column_types"),
        ("transpose", "no", "invalid_boolean"),
        ("undo", "everything", "unknown_repair"),
        ("sep", ";", "unknown_read_option"),
    ],
)
def test_invalid_option_raises_error_that_names_it(name, value, code):
    with raises_input_error(code, name):
        read_table(b"x\n1\n", **{name: value})
