"""Writing partitioned tables, and comparing their results with in-memory results."""

from itertools import pairwise

import pandas as pd
import pytest

FAST_SETTINGS = {"repeats": 1, "shapes": False, "folds": 3}


def write_partitions(frame, directory, split_rows=(500, 520, 1100), file_format="parquet", **writer_options):
    """Write `frame` to `directory` as one file for each run of rows between `split_rows`, and return `directory`.

    The files are numbered from 8, so that sorting their names as text would give the wrong order.
    """
    directory.mkdir(exist_ok=True)
    for file_number, (start, stop) in enumerate(pairwise([0, *split_rows, len(frame)]), start=8):
        rows = frame.iloc[start:stop]
        write_file = rows.to_parquet if file_format == "parquet" else rows.to_csv
        write_file(directory / f"part-{file_number}.{file_format}", index=False, **writer_options)
    return directory


def assert_results_equal(actual, expected, compare_inference=True):
    """Assert that `actual` equals `expected` up to round-off; with `compare_inference`, its tests and refit too."""
    actual_design = actual.selection.design
    expected_design = expected.selection.design
    assert actual.selected == expected.selected
    assert actual.set_aside == expected.set_aside
    assert actual_design.notes[: len(expected_design.notes)] == expected_design.notes
    assert actual_design.encoding == expected_design.encoding
    pd.testing.assert_frame_equal(actual.cv, expected.cv, rtol=1e-5)
    pd.testing.assert_series_equal(actual.coefficients, expected.coefficients, rtol=1e-5)
    if compare_inference:
        assert expected.selected
        pd.testing.assert_frame_equal(actual.evidence, expected.evidence, rtol=1e-6)
        actual_refit = actual.part("refit")
        expected_refit = expected.part("refit")
        pd.testing.assert_frame_equal(actual_refit.table, expected_refit.table, rtol=1e-5)
        pd.testing.assert_frame_equal(actual_refit.points, expected_refit.points, rtol=1e-6, atol=1e-6)
        assert actual_refit.figures == pytest.approx(expected_refit.figures)


def assert_results_close(actual, expected):
    """Assert that `actual` converged, and agrees with `expected` within the tolerances of their iterative solvers."""
    assert actual.selected == expected.selected
    assert actual.selection.lambda_index == expected.selection.lambda_index
    assert actual.selection.curve.unconverged_count == 0
    assert actual.cv["lambda"].tolist() == pytest.approx(expected.cv["lambda"].tolist(), rel=1e-5)
    assert (abs(actual.cv["mean"] - expected.cv["mean"]) < 0.03 * expected.cv["se"]).all()
    pd.testing.assert_series_equal(actual.coefficients, expected.coefficients, atol=3e-4)
