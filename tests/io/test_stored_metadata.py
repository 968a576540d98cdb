"""What a binary file stores beside its values: label codes, category order, display formats and integer types."""

import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from shortlist.io.formats.display_formats import decode_dates
from shortlist.io.loading import load_table, read_table


def to_parquet_bytes(frame):
    buffer = io.BytesIO()
    frame.to_parquet(buffer)
    return buffer.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("write_file", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_label_codes_are_kept_in_ascending_order(tmp_path, write_file):
    path = tmp_path / "labelled"
    labels = {1: "Ward", 0: "Home", 2: "Died", 9: "Don't know"}
    write_file(pd.DataFrame({"y": [2.0, 0, 1, 9, 0]}), str(path), variable_value_labels={"y": labels})
    frame = read_table(path)
    assert list(load_table(frame).value_codes["y"].items()) == [("Home", 0), ("Ward", 1), ("Died", 2)]
    assert load_table(frame.assign(y=list("abcab"))).value_codes == {}


def test_parquet_keeps_the_order_of_an_ordered_category():
    levels = ["Home", "Ward", "Died"]
    values = ["Died", "Home", "Ward"]
    frame = pd.DataFrame({"y": pd.Categorical(values, levels, ordered=True), "x": pd.Categorical(values, levels)})
    actual = read_table(to_parquet_bytes(frame))
    assert actual["y"].sort_values().tolist() == levels
    assert not actual["x"].cat.ordered


@pytest.mark.parametrize("dtype", ["Int64", "UInt64"])
@pytest.mark.parametrize("is_parquet", [False, True])
def test_long_integers_with_a_null_stay_distinct(dtype, is_parquet):
    frame = pd.DataFrame({"id": pd.array([10**18 + 1, 10**18 + 2, None], dtype), "n": pd.array([1, 2, None], dtype)})
    actual = read_table(to_parquet_bytes(frame) if is_parquet else frame)
    assert actual["id"].tolist() == [str(10**18 + 1), str(10**18 + 2), np.nan]
    assert actual["n"].dtype == np.float64


def test_signed_hashes_in_text_stay_distinct():
    identifiers = [str(-(10**18) - 1), str(-(10**18) - 2), str(10**18), "7"]
    assert read_table("\n".join(["hash", *identifiers]).encode())["hash"].tolist() == identifiers


@pytest.mark.parametrize(
    ("file_format", "display_format", "value", "expected"),
    [
        ("stata", "%tdnn/dd/CCYY", 22338, "2021-02-27"),
        ("stata", "%-dD_m_Y", -1, "1959-12-31"),
        ("stata", "%tcDDmonCCYY_HH:MM", 86_460_000, "1960-01-02 00:01"),
        ("stata", "%tw", 53, "1961-01-08"),
        ("stata", "%tm", -1, "1959-12-01"),
        ("stata", "%tq", 249, "2022-04-01"),
        ("stata", "%th", 3, "1961-07-01"),
        ("spss", "QYR8", 12_219_379_200, "1970-01-01"),
        ("spss", "YMDHMS19.2", 12_219_379_260, "1970-01-01 00:01"),
        ("sas", "MMDDYYS10", 366, "1961-01-01"),
        ("xport", "WORDDATE18.", 3653, "1970-01-01"),
        ("sas", "E8601DT19", 60, "1960-01-01 00:01"),
    ],
)
def test_display_format_gives_the_date(file_format, display_format, value, expected):
    actual = decode_dates(np.array([value, np.nan]), display_format, file_format)
    assert pd.Series(actual).tolist() == [pd.Timestamp(expected), pd.NaT]


@pytest.mark.parametrize(("file_format", "display_format"), [("stata", "%10.0g"), ("spss", "MONTH3"), ("sas", "BEST")])
def test_other_display_format_is_not_a_date(file_format, display_format):
    assert decode_dates(np.ones(1), display_format, file_format) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write_file", "formats", "values"),
    [
        (pyreadstat.write_dta, {"date": "%tdnn/dd/CCYY", "time": "%tcHH:MM"}, [22338, 5_400_000]),
        (pyreadstat.write_sav, {"date": "JDATE7", "time": "TIME8"}, [13_833_763_200, 5400]),
        (pyreadstat.write_xport, {"date": "WEEKDATE29", "time": "TIME8"}, [22338, 5400]),
    ],
)
def test_dates_and_times_are_decoded_unless_declared_numeric(tmp_path, write_file, formats, values):
    path = tmp_path / "table"
    write_file(pd.DataFrame([values], columns=list(formats), dtype=float), str(path), variable_format=formats)
    assert read_table(path).iloc[0].tolist() == [pd.Timestamp("2021-02-27"), 90]
    assert read_table(path, column_types={"date": "number"})["date"].tolist() == values[:1]
