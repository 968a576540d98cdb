"""Late entry, strata, matched sets and competing events: their questions, folds, validation and saved models."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

import shortlist
from glmnet.survival_cases import build_table
from shortlist.detection.hints import find_hints
from shortlist.detection.resolve import prepare_design
from shortlist.export.methods.survival import describe_survival_design
from shortlist.families import FAMILIES
from shortlist.io.input_adapters import open_table
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.model.absolute_risk import BaselineHazard, RiskInputs
from shortlist.persistence.migrations import MIGRATIONS
from shortlist.report.check_results import CheckResults
from shortlist.selection.folds import make_folds
from shortlist.selection.global_test import compute_global_p_value
from shortlist.settings import Settings
from shortlist.validation.decision_curve import EventProbabilities
from shortlist.validation.risk_groups import assign_risk_groups
from simulate import TEXTBOOK_SETTINGS, simulate_arrays

START_STOP_PATH = Path(__file__).parent / "files" / "start_stop.csv"
MATCHED_PAIRS_PATH = Path(__file__).parents[1] / "detection" / "files" / "matched_pairs.csv"
QUICK_SETTINGS = TEXTBOOK_SETTINGS | {"folds": 3, "repeats": 1}


def build_design(frame, target, **choices):
    """Return the design of `frame` for `target` with `choices`."""
    return prepare_design(open_table(frame, ReadOptions()), Settings(target=target, **choices))


def assert_folds_keep_together(design, labels):
    """Assert that the rows of `design` with equal `labels` share a fold."""
    fold_id = pd.Series(make_folds(design.structure, 5, (0,)).fold_id)
    assert fold_id.groupby(labels.to_numpy()).nunique().max() == 1


def test_start_stop_question_offers_entry_and_subjects_share_a_fold():
    frame = pd.read_csv(START_STOP_PATH)
    with pytest.raises(InputError) as error:
        build_design(frame, "event", duration="tstop")
    change = error.value.suggested_fixes[0].change
    assert change == {"entry": "tstart"}
    result = shortlist.select(frame, "event", duration="tstop", **change, **QUICK_SETTINGS)
    assert result.selection.design.source.event_count == 78
    assert result.refit_table.loc["marker", "ratio"] == pytest.approx(3.12, abs=0.005)
    assert_folds_keep_together(result.selection.design, frame["id"])


def test_matched_pairs_hint_offers_strata_and_sets_share_a_fold():
    frame = pd.read_csv(MATCHED_PAIRS_PATH)
    (hint,) = [hint for hint in find_hints(build_design(frame, "case")) if hint.kind == "matched_sets"]
    result = shortlist.select(frame, "case", exclude=["n1", "n2", "n3", "n4"], **hint.change, **QUICK_SETTINGS)
    design = result.selection.design
    assert result.refit_table.loc["marker", "ratio"] == pytest.approx(12.3, abs=0.05)
    assert "constant within" in str(design.excluded_columns["age"])
    assert_folds_keep_together(design, frame["pair_id"])
    # The marker varies far more between the pairs than within them.
    assert compute_global_p_value(design.problem, design.structure) < 0.01


def test_matched_sets_are_joined_with_overlapping_groups():
    frame = pd.read_csv(MATCHED_PAIRS_PATH)
    frame["person"] = np.arange(len(frame))
    frame.loc[3::8, "person"] -= 2  # a control that serves in two sets
    design = build_design(frame, "case", strata="pair_id", group="person")
    assert_folds_keep_together(design, frame["pair_id"])
    assert_folds_keep_together(design, frame["person"])


def test_interaction_with_matching_variable_matches_statsmodels():
    frame = pd.read_csv(MATCHED_PAIRS_PATH)[["pair_id", "case", "age", "marker"]]
    choices = QUICK_SETTINGS | {"strata": "pair_id", "at_lambda": 0}
    result = shortlist.select(frame, "case", pairs=[("age", "marker")], **choices)
    assert result.refit_table.index.tolist() == ["marker", "age × marker"]
    expected = result.refit.model.fit(method="newton")
    assert_allclose(result.refit_table[["coefficient", "se"]].T, [expected.params, expected.bse], rtol=1e-4)


def test_conditional_deviance_equals_sum_over_subsets():
    x, y = simulate_arrays(40, 5, "matched")
    eta = x[:, 0]
    expected = 0.0
    for set_eta, is_case in zip(eta.reshape(-1, 4), y[:, 1].reshape(-1, 4) > 0, strict=True):
        denominator = sum(np.exp(sum(subset)) for subset in combinations(set_eta, is_case.sum()))
        expected += 2 * (np.log(denominator) - set_eta[is_case].sum())
    assert FAMILIES["matched"].compute_total_deviance(y, eta, np.ones(40)) == pytest.approx(expected)


def test_third_status_raises_question_with_counts():
    frame = build_table("competing")
    with pytest.raises(InputError, match="`competing`") as error:
        build_design(frame, "y", duration="stop", event=1)
    competing_fix, censoring_fix = error.value.suggested_fixes
    assert f"'2' ({(frame['y'] == 2).sum()} rows)" in competing_fix.action
    assert competing_fix.change == {"competing": ("2",)}
    assert build_design(frame, "y", duration="stop", event=1, **censoring_fix.change).problem.y.shape[1] == 2


def test_levels_that_all_mean_censored_raise_no_question():
    frame = build_table("competing")
    frame["y"] = frame["y"].map({0: "alive", 1: "dead", 2: "censored"})
    assert build_design(frame, "y", duration="stop", event="dead").outcome.family.competing_levels == ()


def test_version_2_recipe_censors_third_status():
    content = MIGRATIONS["recipe"][1]({"settings": {"target": "y", "duration": "stop", "event": "1"}})
    assert Settings.from_dict(content["settings"]).competing == ()


@pytest.mark.parametrize(
    ("choices", "code"),
    [
        ({"duration": "start", "entry": "stop"}, "entry_after_exit"),
        ({"duration": "stop", "entry": "site"}, "entry_not_numeric"),
        ({"duration": "stop", "entry": "stop"}, "conflicting_settings"),
        ({"entry": "start"}, "option_required_by_family"),
        ({"duration": "stop", "competing": [1]}, "competing_level_not_found"),
        ({"strata": "site"}, "matched_set_too_large"),
        ({"strata": "set", "family": "poisson"}, "option_not_supported_by_family"),
        ({"family": "matched"}, "option_required_by_family"),
        ({"strata": "set", "keep": ["set"]}, "forced_column_constant_within_strata"),
        ({"strata": "set", "fixed_effects": ["site"]}, "unsupported_combination"),
    ],
)
def test_invalid_design_raises_input_error(choices, code):
    with pytest.raises(InputError) as error:
        build_design(build_table("entry"), "y", **choices)
    assert error.value.code == code


def test_rows_without_time_at_risk_or_stratum_are_dropped_and_counted():
    frame = build_table("both").astype({"start": float})
    frame.loc[:2, "start"] = frame["stop"]
    frame.loc[3, "start"] = np.nan
    frame.loc[4:5, "site"] = None
    design = build_design(frame, "y", duration="stop", entry="start", strata="site")
    assert len(design.row_indices) == len(frame) - 6
    notes = " ".join(map(str, design.notes))
    for reason in ("no time at risk", "no entry time", "no stratum"):
        assert reason in notes


def test_merged_steps_give_integral_of_cumulative_incidence():
    times = np.linspace(0, 2, 5001)[1:]
    hazard = BaselineHazard(np.column_stack([times, times**2 / 2, times / 3]), competing_slopes=np.zeros(0))
    actual = hazard.compute_risk(2, np.log([1.5]), RiskInputs(entry=0.5, competing_eta=np.log(2)))
    expected, _ = quad(lambda t: 1.5 * t * np.exp(-0.75 * (t**2 - 0.25) - 2 / 3 * (t - 0.5)), 0.5, 2)
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.slow
def test_held_out_risks_are_calibrated_to_uncensored_incidence():
    rng = np.random.default_rng(0)
    marker, site = rng.normal(size=1500), rng.integers(0, 2, 1500)
    waits = rng.exponential(1 / np.array([np.full(1500, 0.5), np.exp(0.7 * marker + site - 1), np.exp(-marker)]))
    frame = pd.DataFrame({"marker": marker, "site": site, "time": waits.min(axis=0), "status": waits.argmin(axis=0)})
    choices = QUICK_SETTINGS | {"duration": "time", "event": 1, "competing": 2, "strata": "site", "rule": "min"}
    result = shortlist.select(frame, "status", **choices)
    expected = np.mean((waits[1] <= 1) & (waits[1] < waits[2]))
    with pytest.warns(UserWarning, match="were in training"):
        evaluation = result.evaluate(frame)
    for metrics in (result.performance, evaluation):
        events = EventProbabilities.from_predictions(metrics.predictions, 1.0)
        assert events.event_rate == pytest.approx(expected, abs=0.02)
        assert np.average(events.probabilities, weights=events.weights) == pytest.approx(expected, abs=0.02)
    groups = assign_risk_groups(evaluation.predictions)
    risks = result.predict(frame, horizon=evaluation["horizon"])
    assert risks[groups == 0].max() <= risks[groups == 1].min()
    assert "cause-specific" in " ".join(describe_survival_design(CheckResults(result.analysis, {})))


@pytest.mark.slow
def test_unseen_stratum_is_scored_with_pooled_baseline():
    frame = build_table("strata")[["x0", "x1", "y", "stop", "site"]]
    choices = QUICK_SETTINGS | {"duration": "stop", "at_lambda": 10}
    stratified = shortlist.select(frame, "y", strata="site", **choices)
    pooled = shortlist.select(frame, "y", exclude=["site"], **choices)
    with pytest.warns(UserWarning, match="unseen 'site'"):
        actual = stratified.predict(frame.head(2).assign(site="west"), horizon=9)
    assert_allclose(actual, pooled.predict(frame.head(2), horizon=9))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "choices"), [("entry", {"duration": "stop", "entry": "start"}), ("matched", {"strata": "set"})]
)
def test_estimator_and_pipeline_use_the_design(case, choices):
    frame = build_table(case)[["x0", "x1", "x2", *choices.values()]]
    y = build_table(case)["y"]
    estimator = shortlist.ShortlistCV(**choices, **QUICK_SETTINGS | {"rule": "min"}).fit(frame, y)
    result = estimator.result_
    problem = result.selection.design.problem
    predictions = estimator.predict(frame)
    assert_allclose(result.pipeline.predict(frame), predictions, rtol=1e-3)
    expected = problem.family.get_measure("c_index").score(problem.y, np.log(predictions), problem.weights)
    assert estimator.score(frame, y) == pytest.approx(expected)
