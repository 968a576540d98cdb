"""Reading of workbooks, and of the binary formats that store column types."""

import datetime
import io
import struct
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from assertions import raises_input_error
from shortlist.io.loading import list_sheet_names, load_table, read_table


def build_workbook(edit_first_sheet=None, **rows_by_sheet):
    """Return the bytes of an xlsx file of `rows_by_sheet`, after calling `edit_first_sheet` on its first worksheet."""
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if edit_first_sheet:
        edit_first_sheet(workbook.worksheets[0])
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def test_xlsx_percentage_is_read_as_displayed():
    def set_number_formats(sheet):
        for row_number in (2, 3):
            for letter, number_format in zip("ABC", ("0%", "0.0%;[Red]-0.0%", '0.0"%"'), strict=True):
                sheet[f"{letter}{row_number}"].number_format = number_format

    data = build_workbook(set_number_formats, data=[list("abcd"), [0.07, 0.125, 12.5, 0.125], [1, -0.01234, 3, 0.5]])
    expected = {"a": [7, 100], "b": [12.5, -1.234], "c": [12.5, 3], "d": [0.125, 0.5]}
    assert read_table(data).to_dict("list") == expected


def test_xls_percentage_is_read_as_displayed():
    data = (Path(__file__).parent / "files" / "old_excel.xls").read_bytes()
    # In every XF (style) record, replace the format General (164 in this file) by the built-in 0.00% (10).
    record_header = struct.pack("<HH", 0xE0, 20)
    general_format = struct.pack("<H", 164)
    percent_format = struct.pack("<H", 10)
    prefix, *records = data.split(record_header)
    edited_records = [
        record[:2] + percent_format + record[4:] if record[2:4] == general_format else record for record in records
    ]
    edited_data = record_header.join([prefix, *edited_records])
    np.testing.assert_allclose(read_table(edited_data)["dose"], 100 * read_table(data)["dose"])


def test_numeric_cells_are_independent_of_decimal_mark_in_text_cells():
    data = build_workbook(data=[["stored", "typed", "both"], [1.234, "1.234", 1.234], [2.5, "2.000,5", "2,5"]])
    assert read_table(data).to_dict("list") == {
        "stored": [1.234, 2.5],
        "typed": [1234, 2000.5],
        "both": [1.234, 2.5],
    }


def test_date_boolean_error_and_merged_cells_are_converted():
    noon = datetime.datetime(2024, 1, 2, 12)
    rows = [
        ["g", "when", 2.5, "ok", "dose"],
        ["a", noon, 1, True, 0.5],
        [None, noon, "#DIV/0!", False, "low"],
    ]
    frame = read_table(build_workbook(lambda sheet: sheet.merge_cells("A2:A3"), data=rows))
    assert frame.iloc[0].to_dict() == {"g": "a", "when": noon, "2.5": 1, "ok": "True", "dose": "0.5"}
    assert frame["g"][1] == "a"
    assert np.isnan(frame["2.5"][1])


def test_sheet_is_chosen_by_content_name_or_position():
    rows = [["x", "y"], *([index, 2 * index] for index in range(10))]
    data = build_workbook(Cover=[["My study"], ["Version", 2]], Data=rows, Later=[["z"], [1]], Empty=[])
    table = load_table(data)
    assert table.sheets == list_sheet_names(data) == ("Cover", "Data", "Later", "Empty")
    assert table.options.sheet == "Data"
    assert "'Cover'" in table.notes[0].text
    assert list(read_table(data, sheet="later")) == list(read_table(data, sheet=3)) == ["z"]
    with raises_input_error("sheet_not_found", "'Nope'", "'Cover'"):
        read_table(data, sheet="Nope")
    with raises_input_error("empty_sheet", "'Empty'"):
        read_table(data, sheet="Empty")


def test_text_file_has_no_sheet_names():
    assert list_sheet_names(b"x,y\n1,2\n") == ()


def test_invalid_value_is_reported_with_sheet_row_number():
    with raises_input_error("invalid_number", "'y'", "row 6", "'oops'"):
        read_table(build_workbook(data=[["Title"], [], ["x", "y"], [1, 2], [3, 4], [5, "oops"], [7, 8]]))


@pytest.mark.slow
def test_value_labels_become_levels_only_if_all_codes_are_labelled(tmp_path):
    path = tmp_path / "survey.sav"
    labels = {"sex": {1: "male", 2: "female"}, "age": {99: "99 or over"}}
    pyreadstat.write_sav(pd.DataFrame({"sex": [1, 2, 1], "age": [30, 99, 40]}), path, variable_value_labels=labels)
    table = load_table(path)
    assert table.frame.to_dict("list") == {"sex": ["male", "female", "male"], "age": [30, 99, 40]}
    assert "99 = '99 or over'" in table.notes[0].text
    assert list(read_table(path, column_types={"sex": "number"})["sex"]) == [1, 2, 1]


def test_parquet_keeps_named_index_and_large_integers_and_drops_list_columns():
    frame = pd.DataFrame({"key": [2**60, 2**60 + 1], "tags": [[1], [2]], "x": ["1.5", "2"]})
    table = load_table(frame.set_axis(pd.Index(["a", "b"], name="id")).to_parquet())
    assert table.frame.to_dict("list") == {
        "key": [str(2**60), str(2**60 + 1)],
        "x": [1.5, 2],
        "id": ["a", "b"],
    }
    assert list(table.set_aside) == ["tags"]
