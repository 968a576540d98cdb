"""Categorical columns whose levels were parsed as numbers or dates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from shortlist.persistence.model_file import serialize_model

ROW_COUNT = 90
CODES = np.arange(ROW_COUNT) % 3
FIT_SETTINGS = {"penalty": "ols", "shapes": False, "repeats": 1}


def write_table(path, labels, **columns):
    pd.DataFrame({"code": np.array(labels)[CODES], **columns}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "labels",
    [
        ["007", "010", "120"],
        ["2.50", "5.00", "7.25"],
        ["$1,000", "$2,000", "$500"],
        ["13/01/2020", "14/02/2020", "15/03/2021"],
    ],
)
@pytest.mark.parametrize("role", ["categories", "fixed_effects"])
def test_saved_model_predicts_the_level_means_of_its_training_file(tmp_path, labels, role):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    y = np.array([0, 5, 2])[CODES] + x + rng.normal(size=ROW_COUNT)
    path = write_table(tmp_path / "table.csv", labels, x=x, y=y)
    result = shortlist.select(path, "y", **{role: "code"}, **FIT_SETTINGS)
    scored = shortlist.read_model(serialize_model(result.analysis)).score(path)
    assert scored.unseen == {}
    assert_allclose(np.bincount(CODES, scored.predictions), np.bincount(CODES, y), rtol=1e-5)


def test_zero_padded_strata_get_their_own_baseline_hazard(tmp_path):
    rng = np.random.default_rng(0)
    times = rng.exponential(np.array([1, 5, 25])[CODES])
    columns = {"x": rng.normal(size=ROW_COUNT), "days": times, "died": (np.arange(ROW_COUNT) % 10 > 0).astype(int)}
    padded_path = write_table(tmp_path / "padded.csv", ["001", "002", "010"], **columns)
    plain_path = write_table(tmp_path / "plain.csv", ["1", "2", "10"], **columns)
    result = shortlist.select(padded_path, "died", duration="days", strata="code", **FIT_SETTINGS)
    assert_allclose(result.predict(padded_path, horizon=2), result.predict(plain_path, horizon=2))
