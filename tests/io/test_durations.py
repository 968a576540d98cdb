"""Durations have one unit, whatever their format, in training and in new rows. Quarters are dates."""

import datetime
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from assertions import raises_input_error
from export.fixtures import round_trip_model, select_quickly
from shortlist.io.loading import load_table, read_table
from shortlist.io.types.durations import TWO_FIELD_UNIT
from shortlist.persistence.model_file import read_model, serialize_model

MINUTES = np.arange(40, 640, 15)
THREE_FIELD_TEXTS = [f"{minutes // 60}:{minutes % 60:02}:00" for minutes in MINUTES]
TWO_FIELD_TEXTS = [text.removesuffix(":00") for text in THREE_FIELD_TEXTS]
YEAR_TEXTS = [f"{years} years" for years in range(2, 20)]


def build_duration_workbook(minutes, number_format):
    """Return an xlsx file whose column `time` holds `minutes` as fractions of a day, shown in `number_format`."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["time"])
    for row, value in enumerate(minutes, 2):
        workbook.active.cell(row, 1, value / 1440).number_format = number_format
    buffer = io.BytesIO()
    workbook.save(buffer)
    return buffer.getvalue()


def select_on_durations(values):
    noise = np.random.default_rng(0).normal(size=len(MINUTES))
    return select_quickly(pd.DataFrame({"time": values, "y": MINUTES / 3 + noise}), "y", shapes=False, include="time")


def convert_to_version_2(result, unit):
    """Return the model of `result` as version 2 stored it, with the `unit` of its column."""
    content = json.loads(serialize_model(result.analysis))
    del content["transforms"]
    return read_model(json.dumps(content | {"version": 2, "units": {"time": unit} if unit else {}}).encode())


@pytest.mark.parametrize("number_format", ["h:mm:ss", "[h]:mm:ss"])
def test_workbook_durations_are_minutes_in_any_format(number_format):
    table = load_table(build_duration_workbook(MINUTES, number_format))
    assert_allclose(table.frame["time"], MINUTES)
    assert table.units == {"time": "min"}


def test_few_elapsed_times_beyond_a_day_or_negative_are_numbers():
    assert_allclose(read_table(build_duration_workbook([1500, -30], "[h]:mm"))["time"], [1500, -30])


@pytest.mark.slow
def test_new_durations_are_converted_to_the_training_unit_or_rejected():
    result = select_on_durations(THREE_FIELD_TEXTS)
    model = round_trip_model(result)
    expected = result.predict(pd.DataFrame({"time": [90]}))
    for values in ([datetime.timedelta(minutes=90)], ["1.5 hours"], ["1h 30min"]):
        assert_allclose(model.predict(pd.DataFrame({"time": values})), expected)
    assert_allclose(model.predict(build_duration_workbook([90], "[h]:mm:ss")), expected)
    with raises_input_error("unit_mismatch", TWO_FIELD_UNIT):
        model.predict(pd.DataFrame({"time": ["1:30"]}))


@pytest.mark.slow
def test_version_2_models_keep_their_units():
    two_field_result = select_on_durations(TWO_FIELD_TEXTS)
    actual = convert_to_version_2(two_field_result, "min").predict(pd.DataFrame({"time": ["1:30"]}))
    assert_allclose(actual, two_field_result.predict(pd.DataFrame({"time": [1.5]})))

    days_result = select_on_durations(MINUTES / 1440)
    actual = convert_to_version_2(days_result, None).predict(build_duration_workbook([360], "[h]:mm:ss"))
    assert_allclose(actual, days_result.predict(pd.DataFrame({"time": [0.25]})))


@pytest.mark.parametrize(
    ("texts", "last_text", "expected"),
    [
        (YEAR_TEXTS, "1 year", 1),
        (YEAR_TEXTS, "9 months", 0.75),
        (YEAR_TEXTS, "2 Years 3 months", 2.25),
        ([f"{years}岁" for years in range(2, 20)], "6个月", 0.5),
        ([f"{count} visits" for count in range(2, 20)], "1 visit", 1),
    ],
)
def test_mixed_units_are_converted_to_the_most_frequent(texts, last_text, expected):
    assert_allclose(read_table(pd.DataFrame({"x": [*texts, last_text]}))["x"], [*range(2, 20), expected])


def test_rates_are_not_converted_as_durations():
    assert (
        read_table(pd.DataFrame({"x": [*(f"{count}/day" for count in range(20)), "3/week"]}))["x"].dtype == "category"
    )


def test_time_unit_among_plain_numbers_is_not_coerced():
    frame = pd.DataFrame({"age": ["46", "58", "8 months"]})
    with raises_input_error("mixed_units", "'8 months'", "row 3") as error:
        read_table(frame, column_types={"age": "number"})
    actual = read_table(frame, column_types={"age": "number"}, **error.value.suggested_fixes[0].change)
    assert actual["age"].tolist() == [46, 58, 8]


@pytest.mark.parametrize("text", ["2022Q3", "2022-q3", "Q3 2022", "3Q2022", "2022年第三季度", "2022年7月"])
def test_quarter_is_the_date_of_its_first_day(text):
    assert read_table(pd.DataFrame({"period": [text]}))["period"].tolist() == [pd.Timestamp("2022-07-01")]
