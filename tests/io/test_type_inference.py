"""Inference of column types, and parsing of cells as numbers, dates or category levels."""

import csv
import io
from math import inf, nan

import numpy as np
import pandas as pd
import pytest

from assertions import raises_input_error
from shortlist.io.loading import load_table, read_table
from shortlist.io.options import ReadOptions
from shortlist.io.types.levels import normalize_level


def read_column(cells, name="v", separator=",", **options):
    """Write `cells` as the column `name` of a delimited file, and return that column as read under `options`."""
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows([("row", name), *enumerate(cells)])
    return read_table(buffer.getvalue().encode(), **options)[name]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e3", "+2", ".5", "3504.", "-inf"], [1000, 2, 0.5, 3504, -inf]),
        (["1,234,567.5", "12,34,567", "1'234.5", "1 234"], [1234567.5, 1234567, 1234.5, 1234]),
        (["1.234,5", "1.234", "1,234", "1,5E+03"], [1234.5, 1234, 1.234, 1500]),
        (["$5", "-$5", "$-5", "($5)", "$ (5.00)", "$ -"], [5, -5, -5, -5, -5, 0]),
        (["−5", "5-", "１２.５", '="7"'], [-5, -5, 12.5, 7]),
        (["12.5%", "-3 %", "14", "0"], [12.5, -3, 14, 0]),
        (["11.5", "12,5", "13.5"], [11.5, 12.5, 13.5]),
        (["1", "NA", "None", "#DIV/0!", "--", " "], [1, nan, nan, nan, nan, nan]),
        ([f"{mass} kg" for mass in range(50, 70)], range(50, 70)),
    ],
)
def test_formatted_numbers_are_parsed(cells, expected):
    np.testing.assert_array_equal(read_column(cells), np.array(expected, float), strict=True)


@pytest.mark.parametrize(("cells", "separator"), [(["1.234", "2.345"], ";"), (["1,234", "2,345"], "\t")])
def test_ambiguous_decimal_mark_requires_decimal_option(cells, separator):
    with raises_input_error("ambiguous_decimal_mark", "row 2", f"'{cells[0]}'", "`decimal`"):
        read_column(cells, separator=separator)
    written_mark = cells[0][1]
    other_mark = "," if written_mark == "." else "."
    assert read_column(cells, separator=separator, decimal=written_mark)[0] == 1.234
    assert read_column(cells, separator=separator, decimal=other_mark)[0] == 1234


@pytest.mark.parametrize(
    ("cells", "invalid_value", "code"),
    [
        (["1", "2", "abc", "4", "5"], "abc", "invalid_number"),
        (["1.5", "2.5", "<0.1", "4.5"], "<0.1", "invalid_number"),
        (["1", "2", "five"] + ["1", "2", "3"] * 20, "five", "invalid_number"),
        (["18", "19", "90+", *map(str, range(20, 90))], "90+", "invalid_number"),
        (["10", "11", "12¹", "13"], "12¹", "invalid_number"),
        (["1.5", "2.5", "1.2.3", "4"], "1.2.3", "invalid_number"),
        (["0.1", "0.2", *["below limit"] * 40, *(f"{x}.5" for x in range(20))], "below limit", "invalid_number"),
        (["2024-01-01", "2024-01-02", "soon", "2024-01-03"], "soon", "invalid_date"),
        (["2024-01-01", "2024-01-02", "2024-02-30", "2024-01-03"], "2024-02-30", "invalid_date"),
    ],
)
def test_invalid_value_is_reported_and_resolved_by_options(cells, invalid_value, code):
    with raises_input_error(code, "'v'", "row 4", f"'{invalid_value}'", "`missing_codes`"):
        read_column(cells)
    masked_column = read_column(cells, missing_codes=[invalid_value])
    assert masked_column.dtype.kind in "fM"
    assert masked_column.isna().sum() == cells.count(invalid_value)
    assert list(read_column(cells, column_types={"v": "category"})) == cells


@pytest.mark.parametrize("cells", [["$1", "$2", "€3"], ["12%", "15%", "0.13"]])
def test_mixed_units_are_rejected(cells):
    with raises_input_error("mixed_units", "row 4"):
        read_column(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["2", "3", "4", "5more"] * 5,
        ["0", "1", "2"] * 10 + ["3+"],
        [*map(str, range(1, 23)), "X", "Y"] * 3,
        [*map(str, range(113800, 113830)), "PC 17599", "A/5 21171", "C536379"],
        ["02134", "10001", "94110"],
        ["12345678901234567", "12345678901234568"],
        ["NA", "EU", "None", "-"],
        ["NA", "NA"],
        ["AA", "Aa", "aa", "AA", "AA", "AA", "AA", "AA", "AA", "AA"],
        ["A", "a", "B", "b"],
        ["18.00.00", "19.00.00", "10.11.12"],
        ["2010-11", "2011-12", "2012-13", "2013-14"],
        ["5 mg", "10 mg", "5 mg"],
    ],
)
def test_codes_are_read_as_unmodified_levels(cells):
    actual = read_column(cells)
    assert actual.dtype == "category"
    assert list(actual) == cells


def test_column_name_determines_type_of_digits():
    assert list(read_column(["101", "102", "102b"], "patient_id")) == ["101", "102", "102b"]
    assert list(read_column(["20240131", "45322"], "order date")) == [pd.Timestamp("2024-01-31")] * 2
    assert list(read_column(["45322", "45323"], "sales_to_date")) == [45322, 45323]


def test_spellings_are_merged_unless_type_is_declared():
    cells = ["Café", "Café", "café", "CAFÉ", "Cafe\u0301", "Café.", "Ｃafé", "Tea"]
    assert list(read_column(cells)) == ["Café"] * 7 + ["Tea"]
    assert read_column(cells, column_types={"v": "category"}).nunique() == 6
    assert list(read_column(["m", "M", "F", "f"])) == ["M", "M", "F", "F"]


def test_normalize_level_ignores_formatting_differences_only():
    assert len({normalize_level(value) for value in (3, 3.0, np.float32(3), "3", " 3.0 ", "３")}) == 1
    assert normalize_level(" New  YORK ") == normalize_level("new york")
    assert normalize_level(True) == normalize_level("TRUE")
    assert len({normalize_level(value) for value in (3, 30, "03", 3.5, "3+")}) == 5


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024/1/31", "2024-01-31"),
        ("01.02.2024", "2024-02-01"),
        ("31-Jan-24", "2024-01-31"),
        ("31/12/55", "1955-12-31"),
        ("31JAN2024", "2024-01-31"),
        ("Wednesday, January 31st, 2024", "2024-01-31"),
        ("Sept 2024", "2024-09-01"),
        ("2024-09", "2024-09-01"),
        ("2024年1月31日", "2024-01-31"),
        ("1/31/2024 12:05 AM", "2024-01-31 00:05"),
        ("2024-01-31 15:05:01.25", "2024-01-31 15:05:01.25"),
        ("2024-01-31T10:00:00-03:30", "2024-01-31 13:30"),
        ("2499-12-31", "2499-12-31"),
    ],
)
def test_date_format_is_parsed(cell, expected):
    assert list(read_column([cell, "NA", cell])) == [pd.Timestamp(expected), pd.NaT, pd.Timestamp(expected)]


def test_ambiguous_date_order_requires_day_first_option():
    with raises_input_error("ambiguous_date_order", "`day_first`"):
        read_column(["01/02/2024", "03/04/2024"])
    assert read_column(["01/02/2024"], day_first=True)[0].month == 2
    assert read_column(["01/02/2024"], day_first=False)[0].month == 1


def test_date_order_is_inferred_from_other_columns():
    assert read_table(b"a,b\n01/02/2024,31/01/2024\n")["a"][0].month == 2


def test_inconsistent_date_order_is_rejected():
    with raises_input_error("invalid_date", "row 4", "'01/31/2024'", "day first"):
        read_column(["30/01/2024", "31/01/2024", "01/31/2024"])


def test_numeric_missing_code_matches_by_value():
    for cells in (["-200", "-200.0", "1.5"], ["-200", "-200,0", "1,5"]):
        np.testing.assert_array_equal(read_column(cells, separator=";", missing_codes=[-200]), [nan, nan, 1.5])


def test_only_requested_columns_are_parsed_with_declared_types():
    column_types = {"zip": "category", "blank": "number", "none": "category", "day": "date", "flag": "number"}
    data = b"day,zip,blank,none,flag,other\n,3.0,,,TRUE,01/02/2024\n"
    frame = load_table(data, ReadOptions(column_types=column_types), columns=tuple(column_types)).frame
    assert frame.dtypes.astype(str).tolist() == ["category", "float64", "category", "datetime64[us]", "float64"]
    assert frame.iloc[0].dropna().to_dict() == {"zip": "3", "flag": 1}
    with raises_input_error("column_not_found", "'age'", "'sex'"):
        load_table(data, ReadOptions(column_types={"age": "number", "sex": "category"}))


def test_formula_escape_apostrophe_is_removed():
    assert read_table(b"'=x,y\n'-ve,1\n'tis,2\n")["=x"].tolist() == ["-ve", "'tis"]
