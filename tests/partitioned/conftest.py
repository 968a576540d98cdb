"""Tables and size limits for the partitioned tests."""

import numpy as np
import pandas as pd
import pytest

from shortlist.partitioned import sampling
from shortlist.partitioned.input import partitions, text_partitions

pytest.register_assert_rewrite("partitioned.helpers")


@pytest.fixture
def small_partitions(monkeypatch):
    """Lower the size limits, so that a small file is split into several partitions and chunks."""
    monkeypatch.setattr(partitions, "MAX_CHUNK_CELLS", 5000)
    monkeypatch.setattr(partitions, "MIN_PARTITION_CELLS", 8000)
    monkeypatch.setattr(text_partitions, "BLOCK_CHARACTERS", 60_000)


@pytest.fixture
def small_sample(monkeypatch):
    """Limit the sample to about 600 rows, so that a small table has more rows than its sample."""
    monkeypatch.setattr(sampling, "MAX_SAMPLE_CELLS", 0)
    monkeypatch.setattr(sampling, "MIN_SAMPLE_ROWS", 600)


@pytest.fixture(scope="session")
def mixed_frame():
    """A table with missing values, dates, rare levels, identifiers, a constant, duplicates, weights and folds."""
    rng = np.random.default_rng(0)
    row_count = 1500
    frame = pd.DataFrame(rng.standard_normal((row_count, 5)).round(4)).add_prefix("x")
    region = rng.choice(["north", "south", "east", "west", None], row_count, p=[0.4, 0.3, 0.15, 0.1, 0.05])
    frame = frame.assign(
        large_mean=1e9 + rng.standard_normal(row_count).round(3),
        region=np.where(np.arange(row_count) == 1400, "island", region),
        smoker=rng.choice(["yes", "no"], row_count, p=[0.3, 0.7]),
        visit_date=pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, row_count), "D"),
        site=rng.integers(1, 5, row_count),
        initially_missing=np.where(np.arange(row_count) < 900, np.nan, rng.standard_normal(row_count).round(3)),
        number=np.arange(row_count) + 1,
        patient_id=rng.integers(0, 40_000, row_count),
        name=[f"n{i}" for i in rng.permutation(row_count)],
        constant=7.0,
        w=rng.integers(0, 5, row_count) / 2,
        fold=rng.integers(1, 6, row_count),
    )
    signal = 0.5 * frame.x0 - 0.3 * frame.x1 + 0.4 * (frame.region == "south") + 0.3 * (frame.smoker == "yes")
    frame["y"] = np.exp(signal + 0.5 * rng.standard_normal(row_count)).round(5)
    frame.loc[rng.random(row_count) < 0.1, "x1"] = np.nan
    frame.loc[(rng.random(row_count) < 0.03) | frame.index.isin(range(500, 520)), "y"] = np.nan
    return frame.assign(x1_twice=2 * frame.x1, smokes=(frame.smoker == "yes").astype(float), zone=frame.region + "ern")


@pytest.fixture(scope="session")
def frames_by_family():
    """A table for each non-Gaussian GLM family, whose outcome depends on `x0`, `x1`, `x2` and `plan`."""
    rng = np.random.default_rng(3)
    row_count = 4000
    frame = pd.DataFrame(rng.standard_normal((row_count, 5))).add_prefix("x")
    frame["plan"] = rng.choice(list("abc"), row_count, p=[0.6, 0.3, 0.1])
    frame["years"] = rng.uniform(0.2, 3, row_count)
    rate = np.exp(0.8 * frame.x0 - 0.5 * frame.x1 + 0.3 * frame.x2 + 0.7 * (frame.plan == "b") - 1)
    counts = rng.poisson(rate * frame.years)
    outcomes = {
        "binomial": np.where(rng.random(row_count) < rate / (1 + rate), "yes", "no"),
        "poisson": counts,
        "gamma": rng.gamma(2, 500 * rate),
        "tweedie": rng.gamma(counts, 100),
    }
    return {family: frame.assign(y=y) for family, y in outcomes.items()}
