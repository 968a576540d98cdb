"""The weekday, month and hour that a date offers by default."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from export.fixtures import round_trip_model, select_quickly
from shortlist.detection.column_transforms import transform_table
from shortlist.io.loading import load_table
from shortlist.persistence.recipe import read_recipe, serialize_recipe
from shortlist.settings import Settings
from shortlist.transforms.date_parts import find_supported_parts


@pytest.fixture(scope="module")
def births():
    """Two years of days, with fewer births at weekends and more in summer."""
    dates = pd.Series(pd.date_range("2021-01-01", periods=730))
    means = 100 - 20 * (dates.dt.day_of_week > 4) + 10 * dates.dt.month.isin([7, 8])
    return pd.DataFrame({"date": dates, "y": np.random.default_rng(0).normal(means, 3)})


@pytest.fixture(scope="module")
def result(births):
    return select_quickly(births, "y", time="date", shapes=False)


def list_added_columns(frame, **settings):
    table = transform_table(load_table(frame), Settings(target="y").replace(**settings))
    return table.frame.columns.difference(frame.columns, sort=False).tolist()


@pytest.mark.parametrize(
    ("frequency", "count", "expected"),
    [
        ("YS", 80, []),
        ("QS", 80, ["month"]),
        ("BME", 80, ["month"]),
        ("MS", 18, []),
        ("W", 120, ["month"]),
        ("D", 10, []),
        ("B", 100, ["weekday"]),
        ("D", 365, ["weekday", "month"]),
        ("min", 600, []),
        ("h", 100, ["hour"]),
        ("5h", 2000, ["weekday", "month", "hour"]),
    ],
)
def test_dates_offer_only_the_parts_that_they_support(frequency, count, expected):
    assert find_supported_parts(pd.Series(pd.date_range("1950-01-01", periods=count, freq=frequency))) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["date (weekday)", "date (month)"]),
        ({"undo": "date_parts:date"}, []),
        ({"exclude": ["date"]}, []),
        ({"exclude": ["date"], "keep": ["date (weekday)"]}, ["date (weekday)"]),
    ],
)
def test_settings_decide_which_parts_are_added(births, settings, expected):
    assert list_added_columns(births, **settings) == expected


def test_part_that_the_table_already_has_is_not_added(births):
    assert list_added_columns(births.assign(day=births["date"].dt.day_name())) == ["date (month)"]


def test_date_of_an_occasional_event_has_no_parts(births):
    assert list_added_columns(births.assign(date=births["date"].where(births["y"] > 100))) == []


@pytest.mark.slow
def test_saved_refit_on_raw_dates_equals_least_squares_on_indicators(births, result):
    indicators = births.assign(day=births["date"].dt.strftime("%a"), month=births["date"].dt.strftime("%m"))
    expected = smf.ols("y ~ day + month", indicators).fit().fittedvalues
    raw_rows = births[["date"]].to_csv(index=False).encode()
    assert_allclose(round_trip_model(result, refit=True).predict(raw_rows), expected)
    assert [repair.undo_names for repair in result.repairs] == [["date_parts:date"]]


@pytest.mark.slow
def test_weekly_cycle_is_a_global_signal_with_levels_in_calendar_order(result):
    assert result.global_p_value < 0.01
    assert result.selection.design.encoding.categorical_terms[0].levels[:3] == ("Sun", "Mon", "Tue")


@pytest.mark.slow
def test_recipe_of_version_2_gets_no_parts(result):
    content = json.loads(serialize_recipe(result.analysis)) | {"version": 2}
    assert not read_recipe(json.dumps(content).encode()).settings.reading.is_repair_enabled("date_parts")
