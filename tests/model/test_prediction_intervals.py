"""The coverage levels of conformal prediction intervals that a number of rows supports."""

import numpy as np
import pytest

import shortlist
from shortlist.messages.errors import InputError
from shortlist.model.prediction_intervals import ConformalIntervals
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays


@pytest.mark.parametrize(
    ("row_count", "expected_levels"), [(18, (0.8,)), (19, (0.8, 0.9)), (38, (0.8, 0.9)), (39, (0.8, 0.9, 0.95))]
)
def test_every_supported_level_has_its_coverage(row_count, expected_levels):
    # With uniform errors, an interval's coverage is its width.
    samples = np.random.default_rng(0).uniform(-0.5, 0.5, (300, row_count))
    calibrations = [ConformalIntervals.from_predictions(y, np.zeros(row_count), np.ones(row_count)) for y in samples]
    assert calibrations[0].levels == expected_levels
    for level in expected_levels:
        widths = [np.ptp(intervals.compute_bounds(np.zeros(1), level)) for intervals in calibrations]
        assert np.mean(widths) == pytest.approx(level, abs=0.012)


def test_unequal_weights_reduce_the_supported_levels():
    weights = np.repeat([10.0, 1.0], [20, 30])  # an effective sample size of 26
    assert ConformalIntervals.from_predictions(np.arange(50.0), np.zeros(50), weights).levels == (0.8, 0.9)


def test_unsupported_level_is_refused_by_result_and_saved_model():
    frame = build_frame(*simulate_arrays(20, 5))
    result = shortlist.select(frame, "y", **TEXTBOOK_SETTINGS, repeats=1)
    assert result.predict_interval(frame, 0.9).notna().all(axis=None)
    with pytest.raises(InputError, match="39 training rows") as error:
        result.predict_interval(frame, 0.95)
    assert error.value.code == "too_few_rows_for_interval_level"
    (intervals, *_) = result.part("performance").intervals.values()
    assert ConformalIntervals.from_json(intervals.to_json()).levels == (0.8, 0.9)


def test_table_too_small_for_the_default_level_has_no_intervals():
    frame = build_frame(*simulate_arrays(15, 5))
    with pytest.raises(InputError) as error:
        shortlist.select(frame, "y", **TEXTBOOK_SETTINGS, repeats=1).predict_interval(frame)
    assert error.value.code == "no_prediction_intervals"
