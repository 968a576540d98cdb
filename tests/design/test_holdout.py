"""Selection of the holdout rows, and their isolation from the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import shortlist
from assertions import raises_input_error
from shortlist.design.holdout import compute_holdout_mask
from shortlist.settings import Settings
from simulate import simulate_mixed_table

ROW_INDICES = np.arange(20)
FRAME = pd.DataFrame(
    {
        "train": pd.Categorical(np.where(ROW_INDICES < 14, "T", "F")),
        "flag": ROW_INDICES < 14,
        "site": pd.Categorical(np.array(["Leeds", "York", "Hull", None])[ROW_INDICES // 5]),
        "year": 2000.0 + ROW_INDICES,
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(ROW_INDICES, unit="D"),
    }
)


@pytest.mark.parametrize(
    ("column", "settings", "expected_mask"),
    [
        ("train", {}, ROW_INDICES >= 14),
        ("flag", {"holdout_levels": 1}, ROW_INDICES < 14),
        ("site", {"holdout_levels": ["leeds", "Hull"]}, np.isin(ROW_INDICES // 5, [0, 2])),
        ("year", {"holdout_levels": [2003]}, ROW_INDICES == 3),
        ("year", {"holdout_from": 2010}, ROW_INDICES >= 10),
        ("year", {}, ROW_INDICES >= 16),
        ("day", {"holdout_from": "2020-01-06"}, ROW_INDICES >= 5),
        ("day", {}, ROW_INDICES >= 16),
    ],
)
def test_holdout_mask_matches_levels_or_threshold(column, settings, expected_mask):
    actual_mask, _ = compute_holdout_mask(FRAME, Settings(target="y", holdout=column, **settings))
    assert_array_equal(actual_mask, expected_mask)


@pytest.mark.parametrize(
    ("column", "settings", "expected_code", "expected_fragment"),
    [
        ("site", {}, "holdout_levels_required", "'Leeds'"),
        ("site", {"holdout_levels": "Bath"}, "holdout_level_not_found", "'Bath'"),
        ("site", {"holdout_from": "3"}, "holdout_column_unordered", "'site'"),
        ("day", {"holdout_from": "01/02/2020"}, "invalid_holdout_from", "'01/02/2020'"),
        ("year", {"holdout_from": 1990}, "holdout_all_or_no_rows", "every row"),
    ],
)
def test_invalid_holdout_rule_is_rejected(column, settings, expected_code, expected_fragment):
    with raises_input_error(expected_code, expected_fragment):
        compute_holdout_mask(FRAME, Settings(target="y", holdout=column, **settings))


def test_holdout_threshold_without_holdout_column_is_rejected():
    with raises_input_error("holdout_column_required", "holdout_from"):
        Settings(target="y", holdout_from=1990)


def test_holdout_rows_do_not_affect_the_fit():
    training_rows = simulate_mixed_table(200)
    holdout_rows = simulate_mixed_table(60, seed=1).assign(region="moon", size=1e4, noise=-99.0, y=0.0)
    frame = pd.concat([training_rows.assign(part="train"), holdout_rows.assign(part="test")], ignore_index=True)
    settings = {"shapes": True, "repeats": 1}
    actual = shortlist.select(frame, "y", holdout="part", **settings)
    expected = shortlist.select(training_rows, "y", **settings)
    pd.testing.assert_frame_equal(actual.cv, expected.cv)
    pd.testing.assert_series_equal(actual.coefficients, expected.coefficients)
    assert "60 rows held out to validate the model: 'part' is 'test'." in actual.notes
