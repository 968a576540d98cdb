"""One synthetic table, saved in many formats and dialects, is read identically from each."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from assertions import raises_input_error
from shortlist.io.loading import load_table, read_table
from shortlist.messages.errors import Cancelled

DATA_DIRECTORY = Path(__file__).parent / "files"
REFERENCE_PATH = DATA_DIRECTORY / "clean.csv"
VARIANT_PATHS = sorted(DATA_DIRECTORY.glob("[a-z]*.*"))


@pytest.fixture(scope="module")
def expected_frame():
    """The reference table, as pandas reads it."""
    frame = pd.read_csv(REFERENCE_PATH, parse_dates=["signup"], dtype={"région": "category"})
    return frame.astype({"signup": "M8[us]", "visits": float})


def build_zip(**members):
    """Return the bytes of a zip archive of `members`, which maps each name to its content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("path", VARIANT_PATHS, ids=lambda path: path.name)
def test_variant_equals_reference_table(path, expected_frame):
    table = load_table(path.read_bytes())
    pd.testing.assert_frame_equal(table.frame, expected_frame, check_exact=True)
    # Passing the detected options explicitly gives the same result.
    pd.testing.assert_frame_equal(load_table(path, table.options).frame, expected_frame, check_exact=True)


@pytest.mark.parametrize(
    "compress",
    [gzip.compress, bz2.compress, lzma.compress, lambda data: build_zip(table=data)],
    ids=["gzip", "bzip2", "xz", "zip"],
)
def test_compressed_file_is_read_unless_truncated(compress, expected_frame):
    data = compress(REFERENCE_PATH.read_bytes())
    pd.testing.assert_frame_equal(load_table(data).frame, expected_frame)
    with raises_input_error("corrupt_file"):
        load_table(data[:-40])


def test_workbook_inside_zip_is_read(expected_frame):
    data = build_zip(workbook=(DATA_DIRECTORY / "plain.xlsx").read_bytes())
    pd.testing.assert_frame_equal(load_table(data).frame, expected_frame)


def test_zip_with_several_files_is_rejected():
    with raises_input_error("ambiguous_archive", "'a'", "'b'"):
        load_table(build_zip(a="x\n1", b="y\n2"))


@pytest.mark.parametrize(
    ("file_name", "code", "fragments"),
    [
        ("empty.csv", "empty_file", []),
        ("header_only.csv", "no_data_rows", []),
        ("truncated.xlsx", "corrupt_file", ["workbook"]),
        ("pdf_renamed.csv", "unsupported_format", ["PDF"]),
        ("ragged_rows.csv", "ragged_rows", ["Line 42", "11 cells", "10 column names"]),
        ("unclosed_quote.csv", "unclosed_quote", ["Line 61"]),
        ("absent.csv", "file_not_found", ["absent.csv"]),
        ("", "path_is_directory", []),
    ],
)
def test_invalid_file_raises_error_with_specific_code(file_name, code, fragments):
    with raises_input_error(code, *fragments):
        load_table(DATA_DIRECTORY / "refuse" / file_name)


def test_url_is_rejected():
    with raises_input_error("remote_path"):
        load_table("https://example.invalid/table.csv")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "expected_fragment"),
    [
        ("title_rows.csv", "Skipped 2 lines above"),
        ("title_and_footnote.csv", "Source: customer survey"),
        ("totals_row.csv", "row 122 as totals"),
        ("empty_rows.csv", "Skipped 5 empty rows"),
        ("empty_columns.csv", "Skipped 3 columns"),
        ("category_case.csv", "'north' into 'North'"),
        ("na_spellings.csv", "'#N/A'"),
        ("duplicate_column.csv", "a copy of 'income'"),
        ("r_write_table.txt", "row names"),
    ],
)
def test_notes_report_changes_and_persist_in_dataframe_attrs(file_name, expected_fragment):
    path = DATA_DIRECTORY / file_name
    for table in (load_table(path), load_table(read_table(path))):
        assert expected_fragment in " ".join(map(str, [*table.notes, *table.set_aside.values()]))
        assert table.name == file_name


def test_table_records_detected_text_options():
    options = load_table(DATA_DIRECTORY / "euro_cp1252.csv").options
    assert options.encoding == "cp1252"
    assert options.separator == ";"
    assert options.decimal == ","
    assert options.header_row == 1
    assert load_table(DATA_DIRECTORY / "dates_day_first.csv").options.day_first is True


def test_table_records_detected_workbook_options():
    table = load_table(DATA_DIRECTORY / "report.xlsx")
    assert table.format == "xlsx"
    assert table.options.header_row == 3
    assert table.sheets == (table.options.sheet,)


@pytest.mark.parametrize("file_name", ["clean.csv", "report.xlsx", "table.parquet", "labels.sav"])
def test_numeric_columns_share_one_contiguous_block(file_name):
    frame = load_table(DATA_DIRECTORY / file_name).frame
    block = frame.iloc[:, 2:].to_numpy()
    assert block.flags.f_contiguous
    assert all(np.shares_memory(block, frame[column].to_numpy()) for column in frame.columns[2:])


@pytest.mark.parametrize("file_name", ["decimal_comma.csv", "plain.xlsx", "table.parquet", "labels.dta"])
def test_missing_codes_and_column_types_apply_in_every_format(file_name, expected_frame):
    frame = read_table(
        DATA_DIRECTORY / file_name, missing_codes=[44, -963.45, "west"], column_types={"visits": "category"}
    )
    assert frame["age"].isna().equals(expected_frame["age"].isna() | (expected_frame["age"] == 44))
    assert frame["balance"].isna().sum() == 5
    assert list(frame["région"].cat.categories) == ["East", "North", "South"]
    assert frame["visits"][0] == "1207"


def test_progress_increases_monotonically_to_one():
    fractions = []
    load_table(REFERENCE_PATH, progress=lambda fraction, status_text: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_progress_callback_can_cancel_reading():
    def cancel_at_midpoint(fraction, status_text):
        if fraction >= 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        load_table(REFERENCE_PATH, progress=cancel_at_midpoint)


@pytest.mark.parametrize("file_name", ["clean.csv", "plain.xlsx", "table.parquet"])
def test_empty_column_selection_preserves_row_count(file_name, expected_frame):
    for source in (DATA_DIRECTORY / file_name, expected_frame):
        assert load_table(source, columns=()).frame.shape == (120, 0)
