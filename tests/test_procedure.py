"""`fit_selection` reads only its training rows' outcomes, and nested cross-validation scores raw outcomes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import shortlist
from shortlist import Settings
from shortlist.design.design import build_design
from shortlist.detection.resolve import prepare_design, resolve_settings
from shortlist.io.loading import load_table
from shortlist.selection.procedure import fit_selection
from simulate import build_frame, simulate_arrays, simulate_mixed_table

SETTINGS = Settings(target="y", folds=3, repeats=1)


def test_outcomes_outside_the_training_rows_do_not_affect_the_fit():
    frame = simulate_mixed_table()
    frame.loc[0, "y"] = 500
    corrupted = frame.assign(y=frame["y"].where(frame.index < 200, 1000 * frame["noise"]))
    settings = SETTINGS.replace(undo="all")
    expected, actual = (
        fit_selection(prepare_design(load_table(table), settings), settings, training_rows=np.arange(200))
        for table in (frame, corrupted)
    )
    assert [cell.column for cell in actual.adjustments.winsorized_values] == ["y"]
    assert_array_equal(actual.cv, expected.cv)
    assert_array_equal(actual.coefficients, expected.coefficients)


@pytest.mark.slow
def test_nested_cv_and_boosting_score_against_the_raw_outcome():
    x, signal = simulate_arrays(300, 6)
    y = 10 + signal / 10
    y[7] = 1000
    result = shortlist.select(build_frame(x, y), "y", folds=3, repeats=1)
    expected_rmse = 990 / np.sqrt(300)
    assert result.selected == ["x0", "x1", "x2", "x3", "x4"]
    assert result.performance["rmse"] == pytest.approx(expected_rmse, rel=0.01)
    assert result.part("boosting")["rmse"] == pytest.approx(expected_rmse, rel=0.01)


@pytest.mark.slow
def test_one_extreme_outcome_does_not_widen_the_prediction_intervals():
    clean = build_frame(*simulate_arrays(300, 6))
    mistyped = clean.assign(y=clean["y"].mask(clean.index == 7, 1000))
    clean_widths, mistyped_widths = (
        shortlist.select(frame, "y", folds=3, repeats=1).predict_interval(clean).eval("high - low")
        for frame in (clean, mistyped)
    )
    assert np.max(mistyped_widths / clean_widths) < 1.5


def test_resolution_records_repairs_and_the_design_adds_none():
    frame = simulate_mixed_table()
    frame.loc[:9, "size"] = -999
    resolved = resolve_settings(load_table(frame), SETTINGS)
    assert resolved.resolution.requested_settings == SETTINGS
    assert resolved.resolution.settings.missing_in == {"size": (-999,)}
    assert [repair.kind for repair in resolved.resolution.repairs] == ["missing_code"]
    assert build_design(resolved).resolution is resolved.resolution
