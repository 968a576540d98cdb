"""Tests of the proportional hazards and proportional odds checks."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.linalg import block_diag

import shortlist
from assertions import raises_input_error
from shortlist.inference.assumptions import check_assumption
from shortlist.report.assumptions import describe_assumption_test
from shortlist.report.check_results import CheckResults
from simulate import build_frame, simulate_arrays

UNPENALIZED_SETTINGS = {"penalty": "ols", "shapes": False, "undo": "all", "folds": 2, "repeats": 1}


def run_assumption_check(frame, target, **settings):
    """Check the assumption of the unpenalized fit of `target` on all other columns of `frame`."""
    return check_assumption(shortlist.select(frame, target, **UNPENALIZED_SETTINGS, **settings).selection)


def build_survival_table():
    """Return a table with tied times and crossing hazards in `a`. It is deterministic, so that R can reproduce it."""
    i = np.arange(1, 121)
    a = np.sin(i * 1.7)
    b = np.cos(i * i * 0.3)
    g = np.array(["p", "q", "r"])[i % 3]
    time = 8 * (-np.log(i * 0.6180339887 % 1)) ** np.where(a > 0, 0.5, 1.3) * np.exp(-0.6 * b - 0.3 * (g == "q"))
    return pd.DataFrame({"a": a, "b": b, "g": g, "w": 1 + i % 4, "time": np.ceil(time), "status": 1 * (i % 5 != 0)})


# From cox.zph(coxph(Surv(time, status) ~ a + b + g)) in survival 3.8: a, b, g and the global test.
@pytest.mark.parametrize(
    ("settings", "expected_chi2"),
    [
        ({"exclude": "w"}, [11.364775495, 0.392678337, 1.034255844, 14.556855053]),
        ({"weights": "w"}, [9.462069418, 0.195842651, 1.133381507, 10.634191079]),
    ],
)
def test_proportional_hazards_test_matches_cox_zph(settings, expected_chi2):
    check = run_assumption_check(build_survival_table(), "status", duration="time", **settings)
    table = check.table.loc[["a", "b", "g"]]
    assert [*table["chi2"], check.overall["chi2"]] == pytest.approx(expected_chi2, rel=1e-6)
    assert [*table["df"], check.overall["df"]] == [1, 1, 2, 4]
    assert check.violating_variables == ["a"]


def test_violation_message_names_the_variable_and_its_hazard_ratio():
    result = shortlist.select(build_survival_table(), "status", duration="time", exclude="w", **UNPENALIZED_SETTINGS)
    result.part("assumption")
    message = describe_assumption_test(CheckResults.from_cache(result.analysis))[0]
    assert "'a'" in message
    assert "hazard ratio" in message


def test_period_estimates_recover_a_time_varying_hazard_ratio():
    rng = np.random.default_rng(0)
    row_count = 6000
    x = rng.integers(0, 2, row_count)
    early_time = rng.exponential(np.exp(-0.6 * x))
    # The effect of x ends at time 0.5.
    time = np.where(early_time < 0.5, early_time, 0.5 + rng.exponential(size=row_count))
    stages = run_assumption_check(pd.DataFrame({"x": x, "time": time, "status": 1}), "status", duration="time").stages
    assert stages["estimate"].iloc[[0, -1]].tolist() == pytest.approx([0.6, 0], abs=0.12)
    assert (stages["estimate"] - stages["ci_low"]).tolist() == pytest.approx([1.96 * np.sqrt(4 / 1200)] * 5, rel=0.15)


def test_proportional_odds_test_matches_brant_test_on_statsmodels_logits():
    x, y = simulate_arrays(500, 5, "ordinal")
    check = run_assumption_check(build_frame(x[:, :2], y), "y", family="ordinal")

    exog = sm.add_constant(x[:, :2])
    fits = [sm.Logit(y > cutpoint, exog).fit(disp=False) for cutpoint in range(3)]
    p = [fit.predict() for fit in fits]
    bread = block_diag(*(fit.cov_params() for fit in fits))
    meat = np.block([[exog.T * (p[max(j, k)] - p[j] * p[k]) @ exog for k in range(3)] for j in range(3)])
    contrasts = np.kron([[1, -1, 0], [1, 0, -1]], np.eye(3)[1:])
    differences = contrasts @ np.concatenate([fit.params for fit in fits])
    expected_chi2 = differences @ np.linalg.solve(contrasts @ bread @ meat @ bread @ contrasts.T, differences)

    assert (check.overall["chi2"], check.overall["df"]) == pytest.approx((expected_chi2, 4), rel=1e-5)
    stages = check.stages[check.stages["variable"] == "x1"]
    assert stages["ci_low"].tolist() == pytest.approx([fit.conf_int()[2, 0] for fit in fits], rel=1e-5)
    assert not check.violating_variables


def test_scale_effect_violates_proportional_odds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 2))
    y = np.digitize(x[:, 0] + np.exp(x[:, 1] / 2) * rng.logistic(size=800), [-1.5, 0, 1.5])
    assert run_assumption_check(build_frame(x, y), "y", family="ordinal").violating_variables == ["x1"]


def test_gaussian_family_has_no_assumption_check():
    assert run_assumption_check(build_frame(*simulate_arrays(60, 5)), "y") is None


def test_single_usable_cutpoint_raises_input_error():
    frame = build_frame(*simulate_arrays(60, 5)).assign(y=np.arange(60) % 2 + (np.arange(60) < 4))
    with raises_input_error("too_few_cutpoints", "proportional odds"):
        run_assumption_check(frame, "y", family="ordinal")
