"""Input that exceeds a limit is rejected before the memory that the limit bounds is allocated."""

import gzip
import io
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter

from assertions import raises_input_error
from shortlist.io import limits
from shortlist.io.loading import load_table


def measure_rejection_memory(source, code, *fragments):
    """Assert that loading `source` raises the error `code` with `fragments`, and return Python's peak memory in MB."""
    tracemalloc.start()
    try:
        with raises_input_error(code, *fragments):
            load_table(source)
        _, peak_bytes = tracemalloc.get_traced_memory()
        return peak_bytes / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_fifty_thousand_columns_are_read():
    expected = np.arange(150_000).reshape(3, -1) / 4
    rows = [[f"g{index}" for index in range(50_000)], *expected.astype(str).tolist()]
    frame = load_table("\n".join(map(",".join, rows)).encode()).frame
    np.testing.assert_array_equal(frame, expected)


def test_too_many_columns_are_rejected_before_splitting():
    assert measure_rejection_memory(b"1," * 3_000_000, "too_many_columns", "3,000,001", "200,000") < 60


def test_oversized_file_is_rejected_before_reading(tmp_path):
    assert limits.MAX_BYTES > 2**30
    path = tmp_path / "big.csv"
    with path.open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    assert measure_rejection_memory(path, "file_too_large", "2 GB") < 1


@pytest.mark.slow
def test_gzip_with_excessive_compression_ratio_is_rejected():
    data = gzip.compress(b"0,0\n" * 2_500_000) * 500
    assert measure_rejection_memory(data, "compression_ratio_too_high") < 40


def test_workbook_with_oversized_member_is_rejected(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 1_000_000)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/workbook.xml", " " * 2_000_000)
    assert measure_rejection_memory(buffer.getvalue(), "file_too_large", "decompresses") < 1


def test_sheet_with_oversized_used_range_is_rejected():
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD50000", 1)
    with raises_input_error("sheet_too_large", "'Sheet1'"):
        load_table(buffer.getvalue())


def test_too_many_cells_are_rejected_in_text_and_parquet(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 10_000)
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": np.zeros(10_001)}), buffer)
    for data in (b"a,b\n" + b"1,2\n" * 10_000, buffer.getvalue()):
        with raises_input_error("too_many_cells", "10,000"):
            load_table(data)


def test_parquet_with_oversized_decoded_dictionary_is_rejected():
    column = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table({"x": column}), buffer, store_schema=False)
    with raises_input_error("file_too_large", "decompresses"):
        load_table(buffer.getvalue())
