"""Tests that files whose schemas are inferred separately are read as their concatenation would be."""

import csv

import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error
from partitioned.helpers import FAST_SETTINGS, assert_results_equal, write_partitions
from shortlist.examples import textbook
from shortlist.partitioned.input import text_partitions

ROW_COUNT = 300
SPLIT_ROWS = (100, 200)


@pytest.fixture
def numeric_frame():
    return textbook(ROW_COUNT, 5).round(3)


def draw_column(*values_by_file):
    """Return a column with 100 random draws from each list in `values_by_file`."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.choice(np.array(values, object), 100) for values in values_by_file])


COLUMNS_THAT_DIFFER_BY_FILE = {
    "spellings": draw_column(["Yes", "No"], ["yes", "No"], ["Yes", "No", "no "]),
    "initially missing": draw_column([""], ["a", "b"], ["b", "c"]),
    "numbers after NA": draw_column(["NA"], ["1.5", "2"], ["3", "NA"]),
    "NA as a level": draw_column(["NA"], ["EU", "NA"], ["EU", "AS"]),
    "text after numbers": draw_column(["1", "2"], ["3", "4"], ["X", "Y"]),
    "padded codes": draw_column(["12345", "23456"], ["01234", "02345"], ["12345", "34567"]),
    "ambiguous dates": draw_column(["01/02/2024", "03/02/2024"], ["13/02/2024"], ["05/03/2024"]),
    "always missing": draw_column([""], [""], [""]),
}


def test_column_types_match_those_of_the_concatenated_file(numeric_frame, tmp_path):
    frame = numeric_frame.assign(**COLUMNS_THAT_DIFFER_BY_FILE)
    frame.to_csv(tmp_path / "concatenated.csv")
    directory = write_partitions(frame.reset_index(names=""), tmp_path / "parts", SPLIT_ROWS, "csv")
    actual = shortlist.select(directory, "y", **FAST_SETTINGS)
    assert_results_equal(actual, shortlist.select(tmp_path / "concatenated.csv", "y", **FAST_SETTINGS))
    assert actual.set_aside == {"column 1": "row names", "always missing": "has no values"}
    assert any("'yes' into 'Yes'" in note or "'no' into 'No'" in note for note in actual.notes)


def test_decimal_comma_in_one_file_resolves_an_ambiguous_file(numeric_frame, tmp_path):
    frame = numeric_frame.assign(x0=numeric_frame.x0.round(1))
    # In the second file every value looks like 1,231, where the comma could be a thousands separator.
    frame.iloc[100:200] = (1 + frame.iloc[100:200].abs()).round(2) + 0.001
    frame = frame.round(3)
    directory = write_partitions(frame, tmp_path, SPLIT_ROWS, "csv", sep=";", decimal=",")
    actual = shortlist.select(directory, "y", **FAST_SETTINGS)
    assert_results_equal(actual, shortlist.select(frame, "y", **FAST_SETTINGS))


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n"), ("cp1252", "\r")])
def test_large_text_file_is_split_only_at_record_boundaries(numeric_frame, tmp_path, monkeypatch, encoding, line_end):
    monkeypatch.setattr(text_partitions, "BLOCK_CHARACTERS", 4000)
    remarks = ["première\nligne", 'a "b", c', "café"]
    frame = numeric_frame.assign(remark=draw_column(remarks, remarks, remarks))
    body = frame.to_csv(index=False, lineterminator=line_end, quoting=csv.QUOTE_NONNUMERIC)
    totals_row = ",".join(["Total", *frame.sum(numeric_only=True).round(3).astype(str)[1:], ""])
    (tmp_path / "big.csv").write_bytes(f"Survey of 2024{line_end}{line_end}{body}{totals_row}".encode(encoding))
    actual = shortlist.select(tmp_path, "y", **FAST_SETTINGS)
    assert len(actual.selection.design.source.table.partition_infos) > 3
    assert_results_equal(actual, shortlist.select(frame, "y", **FAST_SETTINGS), compare_inference=False)
    assert any(note.startswith("'big.csv': ") and "total" in note.lower() for note in actual.notes)


def test_hive_directories_become_columns_and_skipped_files_are_noted(numeric_frame, tmp_path):
    frame = numeric_frame.assign(year=np.repeat([9, 10, 11], 100), shop=np.tile(np.repeat(["a b", "c"], 50), 3))
    frame.to_parquet(tmp_path, partition_cols=["year", "shop"])
    for name in ("_SUCCESS", "README.md", "empty.csv"):
        (tmp_path / name).touch()
    (tmp_path / "header.csv").write_text("x0,x1,x2,x3,x4,y\n")
    actual = shortlist.select(tmp_path, "y", **FAST_SETTINGS)
    assert_results_equal(actual, shortlist.select(frame, "y", **FAST_SETTINGS), compare_inference=False)
    assert actual.notes[1:3] == [
        "Skipped, because only .parquet, .csv and .tsv files are read: 'README.md'.",
        "Empty files: 'empty.csv'.",
    ]


def test_parquet_dtypes_and_column_order_may_differ_between_files(numeric_frame, tmp_path):
    frame = numeric_frame.assign(
        flag=numeric_frame.x0 > 1,
        kind=draw_column([None], ["a", "b"], ["b", "c"]),
        count=np.arange(ROW_COUNT) % 7,
        tags=[[1]] * ROW_COUNT,
    )
    frame.iloc[:100].assign(kind=np.nan).to_parquet(tmp_path / "1.parquet")
    frame.iloc[100:200, ::-1].astype({"count": float}).to_parquet(tmp_path / "2.parquet")
    frame.iloc[200:].astype({"kind": "category", "count": "int8"}).to_parquet(tmp_path / "3.parquet")
    # A hidden file is not part of the directory's table.
    frame.to_parquet(tmp_path / ".concatenated")
    actual = shortlist.select(tmp_path, "y", **FAST_SETTINGS)
    assert_results_equal(actual, shortlist.select(tmp_path / ".concatenated", "y", **FAST_SETTINGS))


def test_invalid_number_error_names_the_file_and_row(numeric_frame, tmp_path, monkeypatch):
    monkeypatch.setattr(text_partitions, "BLOCK_CHARACTERS", 2000)
    frame = numeric_frame.astype({"x2": object})
    frame.loc[280, "x2"] = "oops"
    with raises_input_error("invalid_number", "'part-9.csv'", "'x2'", "row 182", "'oops'"):
        shortlist.select(write_partitions(frame, tmp_path, (100,), "csv"), "y")


def test_text_only_file_in_a_numeric_column_is_rejected_unless_declared_missing(numeric_frame, tmp_path):
    frame = numeric_frame.astype({"x2": object})
    frame.loc[200:, "x2"] = "not measured"
    directory = write_partitions(frame, tmp_path, SPLIT_ROWS, "csv")
    with raises_input_error("invalid_number", "'part-10.csv'", "'x2'", "row 2 ", "'not measured'"):
        shortlist.select(directory, "y")
    assert "x2" in shortlist.select(directory, "y", missing_codes=["not measured"], **FAST_SETTINGS).selected


@pytest.mark.parametrize(("first_format", "last_format"), [("{} kg", "{} lb"), ("${}", "€{}"), ("{}%", "0.{}")])
def test_different_units_between_files_are_rejected(numeric_frame, tmp_path, first_format, last_format):
    sizes = [(first_format if row < 200 else last_format).format(11 + row % 80) for row in range(ROW_COUNT)]
    with raises_input_error("mixed_units", "'size'", "'part-9.csv'", "'part-10.csv'"):
        shortlist.select(write_partitions(numeric_frame.assign(size=sizes), tmp_path, SPLIT_ROWS, "csv"), "y")


@pytest.mark.parametrize(
    ("name", "content", "expected_code", "expected_fragments"),
    [
        ("z.csv", b"x0,y\n1,2\n3,4\n", "partition_columns_differ", ["'x1'", "'part-8.csv'"]),
        ("z.csv", b"x0,x1,x2,x3,x4,y\n1,2,3,4,5,6\n1,2,3\n1,2,3,4,5,6\n", "ragged_rows", ["Line 3", "3 cells"]),
        ("z.parquet", b"PAR1 cut short", "corrupt_file", ["Parquet file"]),
        ("z.csv.gz", b"\x1f\x8b cut short", "corrupt_file", []),
    ],
)
def test_invalid_file_is_named_in_the_error(numeric_frame, tmp_path, name, content, expected_code, expected_fragments):
    directory = write_partitions(numeric_frame, tmp_path, SPLIT_ROWS, "csv")
    (directory / name).write_bytes(content)
    with raises_input_error(expected_code, f"'{name}'", *expected_fragments):
        shortlist.select(directory, "y")


def test_directory_without_data_files_is_rejected(tmp_path):
    with raises_input_error("no_data_files", ".parquet", ".csv"):
        shortlist.select(tmp_path, "y")


def test_directory_without_data_rows_is_rejected(tmp_path):
    pd.DataFrame({"x": [], "y": []}).to_parquet(tmp_path / "empty.parquet")
    with raises_input_error("no_data_rows"):
        shortlist.select(tmp_path, "y")


def test_file_modified_after_selection_is_rejected_by_later_passes(numeric_frame, tmp_path):
    result = shortlist.select(write_partitions(numeric_frame, tmp_path, SPLIT_ROWS), "y", **FAST_SETTINGS)
    numeric_frame.iloc[:90].to_parquet(tmp_path / "part-9.parquet")
    with raises_input_error("file_changed", "'part-9.parquet'"):
        result.part("evidence")


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_level_stored_as_a_number_in_one_file_is_merged_with_its_text_form(tmp_path, file_format):
    rng = np.random.default_rng(0)
    for file_number in range(3):
        flag = rng.random(60) < 0.5
        zip_codes = rng.choice(["00501", "02134", "94110"], 60)
        frame = pd.DataFrame({"flag": flag, "zip": zip_codes, "note": 1.5, "y": flag + rng.normal(size=60)})
        if file_number == 1:
            frame = frame.astype({"flag": int, "zip": int}).assign(note=["lost", *map(str, rng.random(59))])
        getattr(frame, f"to_{file_format}")(tmp_path / f"{file_number}.{file_format}", index=False)
    result = shortlist.select(tmp_path, "y", exclude="note", shapes=False, repeats=1)

    expected_levels = {"zip": {"00501", "02134", "94110"}}
    if file_format == "csv":
        expected_levels["flag"] = {"True", "False"}
    terms = result.selection.design.encoding.categorical_terms
    assert {term.name: set(term.levels) for term in terms} == expected_levels
    assert "one_type:zip" in [repair.undo_names[0] for repair in result.repairs]


@pytest.mark.parametrize(
    ("log_path", "data_path", "format_name"),
    [
        ("_delta_log/0.json", ".", "Delta Lake"),
        ("_delta_log/0.json", "year=2024", "Delta Lake"),
        (".hoodie/hoodie.properties", ".", "Hudi"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
    ],
)
def test_table_with_a_transaction_log_is_refused(tmp_path, log_path, data_path, format_name):
    for path in (tmp_path / log_path, tmp_path / data_path / "part-0.csv"):
        path.parent.mkdir(exist_ok=True)
        path.write_text("x,y\n1,2\n")
    with raises_input_error("transactional_table", format_name):
        shortlist.select(tmp_path / data_path, "y")
