"""Tests of binomial, Poisson, Gamma and Tweedie fits on tables with more rows than their sample."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import shortlist
from assertions import raises_input_error
from partitioned.helpers import assert_results_close, write_partitions
from shortlist.inference import diagnostics
from shortlist.partitioned import folds, newton_solver
from shortlist.report.data_provenance import format_sample_size

pytestmark = pytest.mark.usefixtures("small_sample")
LINEAR_SETTINGS = {"repeats": 1, "shapes": False, "folds": 4}


@pytest.fixture
def expansion_passes(monkeypatch):
    """A list that gets one item for each expansion pass over a table."""
    calls = []
    run_expansion_pass = newton_solver._run_expansion_pass

    def record_and_run_pass(*arguments):
        calls.append(arguments)
        return run_expansion_pass(*arguments)

    monkeypatch.setattr(newton_solver, "_run_expansion_pass", record_and_run_pass)
    return calls


@pytest.mark.parametrize(
    ("family", "settings", "max_passes"),
    [
        ("binomial", {"penalty": "mcp"}, 4),
        ("poisson", {"exposure": "years"}, 4),
        ("gamma", {"weights": "years", "keep": ["x3", "plan"], "penalty": "lasso"}, 7),
        ("tweedie", {"exposure": "years", "power": 1.3, "penalty": "elastic_net"}, 4),
    ],
)
def test_glm_family_matches_in_memory_result(
    frames_by_family, tmp_path, expansion_passes, family, settings, max_passes
):
    frame = frames_by_family[family]
    has_missing = family == "gamma"
    if has_missing:
        frame = frame.assign(x1=frame.x1.mask((frame.x0 > 1) & (frame.x1 > 0)))
    settings = {"family": family, **LINEAR_SETTINGS, **settings}
    actual = shortlist.select(write_partitions(frame, tmp_path, (1500,)), "y", **settings)
    expected = shortlist.select(frame, "y", **settings)
    assert_results_close(actual, expected)
    assert 2 <= len(expansion_passes) <= max_passes
    assert format_sample_size(actual.selection.design) == format_sample_size(expected.selection.design)

    actual_refit = actual.part("refit")
    expected_refit = expected.part("refit")
    assert actual_refit.table["estimate"].tolist() == pytest.approx(expected_refit.table["estimate"].tolist(), rel=1e-5)
    assert actual_refit.figures == pytest.approx(expected_refit.figures)
    pd.testing.assert_frame_equal(actual_refit.calibration, expected_refit.calibration)
    # With missing values, the tests use only the sample.
    if not has_missing:
        pd.testing.assert_frame_equal(actual.evidence, expected.evidence, rtol=1e-5)


def test_long_grid_reaches_the_maximum_likelihood_fit_in_four_passes(frames_by_family, tmp_path, expansion_passes):
    frame = frames_by_family["poisson"].drop(columns="plan")
    settings = {
        "family": "poisson",
        "exposure": "years",
        "penalty": "lasso",
        "lambdas": np.logspace(0, -7, 300).tolist(),
    }
    actual = shortlist.select(write_partitions(frame, tmp_path, ()), "y", **LINEAR_SETTINGS, **settings).at(1e-7)
    expected = sm.GLM(frame.y, sm.add_constant(frame.iloc[:, :5]), sm.families.Poisson(), exposure=frame.years).fit()
    assert [actual.intercept, *actual.coefficients] == pytest.approx(expected.params.tolist(), abs=5e-5)
    assert len(expansion_passes) <= 4


def test_rare_levels_absent_from_the_sample_converge(frames_by_family, tmp_path):
    frame = frames_by_family["binomial"][["x0", "y"]].assign(town=np.where(np.arange(4000) % 3, "large", "small"))
    frame.loc[40:59, ["town", "y"]] = ["no events", "no"]
    frame.loc[60:79, ["town", "y"]] = ["mostly events", "yes"]
    frame.loc[60:63, "y"] = "no"
    actual = shortlist.select(write_partitions(frame, tmp_path, ()), "y", rule="min", **LINEAR_SETTINGS)
    expected = shortlist.select(frame, "y", rule="min", **LINEAR_SETTINGS)
    assert "mostly events" not in actual.selection.design.sample.frame["town"].cat.categories
    assert actual.selection.curve.unconverged_count == 0
    assert (abs(actual.cv["mean"] - expected.cv["mean"]) < 0.1 * expected.cv["se"]).all()
    assert actual.predict(frame) == pytest.approx(expected.at(actual.lambda_).predict(frame), abs=2e-3)


def test_approximations_for_very_large_tables_stay_close_to_in_memory_result(frames_by_family, tmp_path, monkeypatch):
    frame = frames_by_family["binomial"]
    expected = shortlist.select(frame, "y", **LINEAR_SETTINGS)
    expected_refit = expected.part("refit")
    for module in (folds, newton_solver):
        monkeypatch.setattr(module, "MAX_GLOBALLY_STRATIFIED_ROWS", 0)
    monkeypatch.setattr(diagnostics, "MAX_UNBINNED_ROWS", 0)
    actual = shortlist.select(write_partitions(frame, tmp_path), "y", **LINEAR_SETTINGS).at(expected.lambda_)
    # Without stratification, the folds' event counts would differ by about 30.
    fold_event_counts = actual.selection.solver.statistics.cross_products[:, 0, 1]
    assert np.ptp(fold_event_counts) <= 5
    pd.testing.assert_series_equal(actual.coefficients, expected.coefficients, atol=3e-3)
    assert actual.part("refit").figures == pytest.approx(expected_refit.figures, rel=1e-4)
    pd.testing.assert_frame_equal(actual.part("refit").calibration, expected_refit.calibration, rtol=0.03)


@pytest.mark.parametrize(("non_event", "event"), [(0, 1), ("kept", "lost")])
def test_events_absent_from_the_sample_are_fitted(frames_by_family, tmp_path, non_event, event):
    frame = frames_by_family["binomial"][["x0", "x1"]].assign(y=non_event)
    frame.loc[40:59, ["x0", "y"]] = [2.0, event]
    directory = write_partitions(frame, tmp_path, ())
    result = shortlist.select(directory, "y", repeats=1, folds=3, penalty="lasso", rule="min")
    assert not result.selection.design.sample.problem.y.any()
    assert format_sample_size(result.selection.design) == "4,000 rows, with 20 events"
    assert "x0" in result.selected


def test_invalid_outcome_outside_the_sample_is_rejected(frames_by_family, tmp_path):
    frame = frames_by_family["gamma"]
    directory = write_partitions(frame.assign(y=frame.y.mask(frame.index == 40, 0)), tmp_path, ())
    with raises_input_error("zero_outcome", "'y'", " 1 row"):
        shortlist.select(directory, "y", family="gamma")


def test_events_in_both_the_sample_and_the_extremes_are_counted_once(frames_by_family, tmp_path):
    frame = frames_by_family["gamma"]
    directory = write_partitions(frame.assign(y=(frame.index < 5).astype(int)), tmp_path, ())
    with raises_input_error("too_few_events", "5 events"):
        shortlist.select(directory, "y")


def test_auc_measure_requires_all_rows_in_memory(frames_by_family, tmp_path):
    directory = write_partitions(frames_by_family["binomial"], tmp_path, ())
    with raises_input_error("requires_in_memory_data", "'auc'"):
        shortlist.select(directory, "y", measure="auc", shapes=False)
