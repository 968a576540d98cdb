"""Metrics at several horizons, against R's survival and cmprsk, and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

from shortlist.families.cox import Cox
from shortlist.model.absolute_risk import BaselineHazard
from shortlist.validation.horizons import choose_horizons, evaluate_horizons
from validation.held_out import build_predictions
from validation.paired_cases import HORIZONS, read_reference, simulate_paired_frame

FRAME = simulate_paired_frame()
REFERENCE = read_reference()
TIMES = np.arange(1.0, 500)
HAZARD_RATE = 0.1
BASELINE = BaselineHazard(np.column_stack([TIMES, HAZARD_RATE * TIMES]))
OUTCOME_COLUMNS = ["time", "event", "entry", "stratum", "competing"]


def test_observed_risk_is_kaplan_meier_and_expected_is_the_mean_prediction():
    predictions = build_predictions("cox", FRAME[["time", "event"]], FRAME["new"], baseline_hazards=(BASELINE,))
    table = evaluate_horizons(predictions, HORIZONS)
    expected = [np.mean(1 - np.exp(-HAZARD_RATE * horizon * np.exp(FRAME["new"]))) for horizon in HORIZONS]
    assert_allclose(table["observed"], REFERENCE["kaplan_meier"])
    assert_allclose(table["oe_ratio"], np.divide(REFERENCE["kaplan_meier"], expected))


def test_observed_risk_with_competing_events_is_the_cumulative_incidence():
    hazard = BaselineHazard(np.column_stack([BASELINE.pooled, 0.02 * TIMES]), competing_slopes=np.zeros(1))
    y = FRAME.assign(entry=-1, stratum=0)[OUTCOME_COLUMNS]
    predictions = build_predictions(Cox(competing_levels=("2",)), y, FRAME["new"], baseline_hazards=(hazard,))
    assert_allclose(evaluate_horizons(predictions, HORIZONS)["observed"], REFERENCE["cumulative_incidence"])


def test_auc_without_censoring_is_that_of_the_status_at_each_horizon():
    y = FRAME[["time"]].assign(event=1)
    table = evaluate_horizons(build_predictions("cox", y, FRAME["old"], baseline_hazards=(BASELINE,)), HORIZONS)
    assert_allclose(table["auc"], [roc_auc_score(y["time"] <= horizon, FRAME["old"]) for horizon in HORIZONS])


def test_expected_events_with_late_entry_cover_only_the_time_at_risk():
    predictions = build_predictions(
        Cox(has_entry=True), FRAME[OUTCOME_COLUMNS], FRAME["new"], baseline_hazards=(BASELINE,)
    )
    actual = evaluate_horizons(predictions, [12]).iloc[0]
    time_at_risk = FRAME["time"].clip(upper=12) - FRAME["entry"].clip(upper=12)
    assert actual["expected"] == pytest.approx(HAZARD_RATE * time_at_risk @ np.exp(FRAME["new"]))
    assert actual["observed"] == pytest.approx(FRAME["event"] @ (FRAME["time"] <= 12))


@pytest.mark.parametrize(
    ("times", "expected"), [(np.arange(1, 1700), (400, 850, 1300)), ([1, 1, 1, 1, 1, 2], (1,))], ids=["many", "tied"]
)
def test_default_horizons_are_rounded_quartiles_within_follow_up(times, expected):
    assert choose_horizons(np.column_stack([times, np.ones(len(times))])) == expected
