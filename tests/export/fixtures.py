"""Fixtures shared by the export and persistence tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.analysis.analysis import Analysis
from shortlist.messages.errors import InputError
from shortlist.persistence.model_file import read_model, serialize_model

# Files that earlier releases saved. They must never be changed or regenerated.
SAMPLES_DIRECTORY = Path(__file__).parent / "samples"
NON_DEFAULT_SETTINGS = {
    "penalty": "elastic_net",
    "l1_ratio": 0.8,
    "at_lambda": 3.0,
    "keep": ["noise"],
    "seed": 7,
    "missing_in": {"age": [59]},
    "missing_codes": ["n.a."],
    "column_types": {"district": "category"},
}


def select_quickly(*arguments, **settings):
    """Call `shortlist.select` with 4 folds and 1 repeat, unless `settings` overrides them."""
    return shortlist.select(*arguments, **{"folds": 4, "repeats": 1} | settings)


def round_trip_model(result, refit=False):
    """Serialize `result` as model.json, and return the model read back from it."""
    return read_model(serialize_model(result.analysis), refit)


def make_binary_outcome(houses):
    """Return a yes/no outcome that depends on the columns `price` and `noise` of `houses`."""
    return np.where(houses["price"] + 40 * houses["noise"] ** 2 > 290, "yes", "no")


def make_checks_fail(monkeypatch):
    """Make every check raise an `InputError` with the message "No <check name> at this size."."""

    def raise_unavailable(self, check, progress=None):
        raise InputError(f"No {check.name} at this size.")

    monkeypatch.setattr(Analysis, "run_check", raise_unavailable)


@pytest.fixture(scope="session")
def houses():
    """160 rows in which `price` depends on `area`, `age` (5% missing), `district` and the date `sold`."""
    rng = np.random.default_rng(0)
    row_count = 160
    frame = pd.DataFrame(
        {
            "id": np.arange(1, row_count + 1),
            "area": rng.uniform(600, 3000, row_count).round(1),
            "age": rng.integers(0, 60, row_count).astype(float),
            "district": rng.choice(["north", "south", "centre"], row_count),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1400, row_count), unit="D"),
            "noise": rng.standard_normal(row_count).round(3),
        }
    )
    signal = (
        0.05 * frame["area"]
        - frame["age"]
        + 50 * (frame["district"] == "centre")
        + 0.05 * (frame["sold"] - frame["sold"].min()).dt.days
    )
    frame["price"] = (150 + signal + 10 * rng.standard_normal(row_count)).round(2)
    frame.loc[::20, "age"] = np.nan
    return frame


@pytest.fixture(scope="session")
def result(houses):
    """The result for `houses`, shared between tests, so any of its checks may be cached."""
    shared_result = select_quickly(houses, "price")
    assert {"area", "age", "district", "sold"} <= set(shared_result.selected)
    return shared_result


@pytest.fixture
def uncached_result(houses):
    """A new result for `houses`, on which no check has been run."""
    return select_quickly(houses, "price")
