"""Tests that a partitioned table that fits in its sample gives the in-memory result."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error
from partitioned.helpers import FAST_SETTINGS, assert_results_equal, write_partitions
from shortlist.examples import textbook
from shortlist.partitioned import row_source
from shortlist.partitioned.input import column_summaries


@pytest.fixture(scope="module")
def directory(mixed_frame, tmp_path_factory):
    return write_partitions(mixed_frame, tmp_path_factory.mktemp("table"))


@pytest.fixture(scope="module")
def result(directory):
    return shortlist.select(directory, "y", repeats=2)


def test_parquet_directory_matches_in_memory_result(result, mixed_frame):
    assert_results_equal(result, shortlist.select(mixed_frame, "y", repeats=2))
    assert result.interactions
    assert "curve" in result.shapes.values()
    assert set(result.set_aside) == {"number", "patient_id", "name", "constant", "x1_twice", "smokes", "region"}


@pytest.mark.parametrize(("file_format", "min_partitions"), [("csv", 3), ("csv.gz", 1), ("parquet", 3)])
def test_single_large_file_matches_in_memory_result(
    mixed_frame, tmp_path, small_partitions, file_format, min_partitions
):
    is_parquet = file_format == "parquet"
    writer_options = {"row_group_size": 400} if is_parquet else {}
    directory = write_partitions(mixed_frame, tmp_path, (), file_format, **writer_options)
    actual = shortlist.select(directory, "y", **FAST_SETTINGS)
    expected = shortlist.select(directory / f"part-8.{file_format}", "y", **FAST_SETTINGS)
    assert len(actual.selection.design.source.table.partition_infos) >= min_partitions
    assert_results_equal(actual, expected, compare_inference=is_parquet)


def test_dask_frame_with_an_empty_partition_matches_in_memory_result(mixed_frame):
    def drop_second_quarter(frame):
        return frame[(frame.number < 376) | (frame.number > 750)]

    actual = shortlist.select(drop_second_quarter(dd.from_pandas(mixed_frame, npartitions=4)), "y", **FAST_SETTINGS)
    assert_results_equal(actual, shortlist.select(drop_second_quarter(mixed_frame), "y", **FAST_SETTINGS))


@pytest.mark.parametrize(
    "settings",
    [
        {"weights": "w", "log_outcome": True, "seed": 3, "folds": 5, "rule": "min", "shapes": True},
        {"keep": ["x4", "smokes"], "exclude": ["x0"], "include": ["number"], "categories": ["site"]},
        {"fold_column": "fold", "penalty": "elastic_net", "missing_in": {"site": [4]}, "pool_below": 100},
        {"penalty": "ridge", "missing_codes": ["west"], "column_types": {"site": "category"}},
        {"penalty": "adaptive_lasso", "rule": "bic"},
    ],
)
def test_settings_have_the_same_effect_as_in_memory(directory, mixed_frame, settings):
    actual = shortlist.select(directory, "y", **FAST_SETTINGS | settings)
    expected = shortlist.select(mixed_frame, "y", **FAST_SETTINGS | settings)
    assert_results_equal(actual, expected)
    for refit in (False, True):
        expected_predictions = expected.predict(mixed_frame, refit=refit)
        assert actual.predict(mixed_frame, refit=refit) == pytest.approx(expected_predictions, rel=1e-5)


def test_refit_matches_least_squares(tmp_path):
    frame = textbook(900, 8)
    result = shortlist.select(write_partitions(frame, tmp_path, (100, 101)), "y")
    assert result.selected == ["x0", "x1", "x2", "x3", "x4"]
    expected = np.linalg.lstsq(np.column_stack([np.ones(900), frame[result.selected]]), frame.y)[0]
    assert result.part("refit").table["estimate"].tolist() == pytest.approx(expected[1:])


@pytest.mark.parametrize("outlier_count", [0, 4])
def test_outliers_and_suppressors_are_handled_as_in_memory(tmp_path, outlier_count):
    clean_frame = textbook(900, 8).eval("x7 = x0 + 0.2 * x7\ny = y - 3 * x7")
    frame = clean_frame.assign(y=clean_frame.y + 100 * (clean_frame.index < outlier_count))
    actual = shortlist.select(write_partitions(frame, tmp_path), "y", repeats=1)
    expected = shortlist.select(frame, "y", repeats=1)
    assert "x7" in actual.selection.adjustments.suppressor_factors
    assert len(actual.outliers) == outlier_count
    assert actual.predict(frame) == pytest.approx(expected.predict(frame), abs=1e-4)


def test_empty_selection_refits_the_mean(result, mixed_frame):
    assert result.at(1e6).part("refit").intercept == pytest.approx(mixed_frame.y.mean())


def test_identifiers_are_detected_beyond_the_sketch_and_level_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(column_summaries, "MAX_SKETCH_VALUES", 200)
    monkeypatch.setattr(column_summaries, "MAX_COUNTED_LEVELS", 300)
    rng = np.random.default_rng(0)
    frame = textbook(4000, 5).assign(
        serial=rng.permutation(4000),
        shuffled=rng.permutation(4000) + 10**6,
        # This is a measurement with a few ties, which the sketch may miss.
        cents=rng.integers(0, 500_000, 4000),
        customer_id=rng.integers(0, 1000, 4000),
        label=[f"r{i}" for i in range(4000)],
    )
    directory = write_partitions(frame, tmp_path, (1000, 2500))
    result = shortlist.select(directory, "y", **FAST_SETTINGS)
    assert set(result.set_aside) == set(shortlist.select(frame, "y", **FAST_SETTINGS).set_aside)
    assert set(result.set_aside) == {"serial", "shuffled", "customer_id", "label"}
    with raises_input_error("too_many_levels", "'label'"):
        shortlist.select(directory, "y", include=["label"])


def test_repairs_match_in_memory_repairs(mixed_frame, tmp_path):
    is_tenth_row = mixed_frame.index % 10 == 0
    frame = mixed_frame.assign(
        x0=mixed_frame.x0.mask(is_tenth_row, -999),
        box=np.where(is_tenth_row, 1, np.nan),
        store_id=mixed_frame.index % 12,
    )
    actual = shortlist.select(write_partitions(frame, tmp_path), "y", **FAST_SETTINGS)
    expected = shortlist.select(frame, "y", **FAST_SETTINGS)
    assert_results_equal(actual, expected, compare_inference=False)
    assert len(actual.repairs) == 4
    assert actual.selection.design.settings == expected.selection.design.settings


@pytest.mark.parametrize("attribute", ["stability", "performance", "pipeline", "worth", "deciding_rows"])
def test_attribute_that_needs_in_memory_rows_raises_input_error(result, attribute):
    with raises_input_error("requires_in_memory_data"):
        getattr(result.at("min"), attribute)


@pytest.mark.parametrize(
    "settings",
    [
        {
            "target": "region",
            "family": "multinomial",
            "exclude": ["zone"],
            "pool_below": 1,
            "missing_codes": ["island"],
        },
        {"target": "y", "time": "visit_date"},
        {"target": "y", "words": ["name"]},
    ],
)
def test_setting_that_needs_in_memory_rows_raises_input_error(directory, settings):
    with raises_input_error("requires_in_memory_data"):
        shortlist.select(directory, **settings)


def test_column_limit_is_enforced_before_summing(directory, monkeypatch):
    monkeypatch.setattr(row_source, "MAX_SUFFICIENT_STATS_BYTES", 10_000)
    with raises_input_error("too_many_columns", "10 folds", "at most 9."):
        shortlist.select(directory, "y")


def test_exports_list_the_unavailable_parts(result, mixed_frame, tmp_path):
    summary = result.to_dict()
    assert summary["rows"] == mixed_frame.y.count()
    resampling_checks = {"stability", "performance", "validation", "worth", "deciding_rows", "boosting", "ridge"}
    assert set(summary["unavailable"]) == resampling_checks
    shortlist.write_exports(result, tmp_path)
    assert "needs all the rows in memory" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "report.xlsx").exists()
    assert pd.read_csv(tmp_path / "selected.csv").iloc[:, 0].isin(result.selected).any()


def test_progress_runs_from_zero_to_one(directory):
    fractions = []
    shortlist.select(directory, "y", progress=lambda fraction, status_text: fractions.append(fraction), **FAST_SETTINGS)
    assert fractions[0] == 0
    assert 0.99 < max(fractions) <= 1


def test_progress_callback_can_cancel(directory):
    def cancel_midway(fraction, status_text):
        if fraction > 0.3:
            raise shortlist.Cancelled

    with pytest.raises(shortlist.Cancelled):
        shortlist.select(directory, "y", progress=cancel_midway)
