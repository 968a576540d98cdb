"""Tests of each correction that controls the type I error rate, against an independently computed result."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from inference.helpers import compute_evidence, compute_full_evidence, run_selection
from shortlist.design.row_source import InMemoryRowSource
from shortlist.families.glm import Gaussian
from shortlist.inference.control_selection import NodewiseRegression
from shortlist.inference.notes import InferenceNoteKind
from shortlist.inference.stepwise_controls import ControlErrorRate, select_outcome_controls
from shortlist.solvers.problem import Problem
from shortlist.utils.progress import ignore_progress
from simulate import build_frame, simulate_arrays


@pytest.mark.parametrize("nonzero_row_count", [3, 12])
def test_degrees_of_freedom_follow_a_small_effective_sample_size(nonzero_row_count):
    x, y = simulate_arrays(300, 6)
    x[:, 5] = np.arange(300) < nonzero_row_count
    influence = np.linalg.pinv(sm.add_constant(x))[6]
    effective_n = np.sum(influence**2) ** 2 / np.sum(influence**4)
    table = compute_full_evidence(build_frame(x, y)).table
    assert table.loc["x5", "df"] == pytest.approx(max(effective_n - 1, 4))
    assert table.loc["x0", "df"] == 293


def test_joint_test_with_few_clusters_matches_hotellings_t_squared():
    x, y = simulate_arrays(240, 5)
    groups = np.arange(240) % 8
    levels = np.random.default_rng(1).integers(0, 4, 240)
    y = y + 1.2 * levels + np.random.default_rng(2).standard_normal((8, 4))[groups, levels]
    exog = np.column_stack([sm.add_constant(x), np.eye(4)[levels][:, 1:]])
    estimates = sm.OLS(y, exog).fit().params[6:]
    changes = np.array([sm.OLS(y[groups != g], exog[groups != g]).fit().params[6:] - estimates for g in range(8)])
    t_squared = estimates @ np.linalg.solve(7 / 8 * changes.T @ changes, estimates)

    frame = build_frame(x, y).assign(g=groups, level=np.array(list("abcd"))[levels])
    table = compute_full_evidence(frame, group="g", keep=[f"x{j}" for j in range(5)]).table
    assert table.loc["level", "p_adjusted"] == pytest.approx(stats.f.sf(t_squared * 5 / (3 * 7), 3, 5), rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_stepwise_selection_adds_no_noise_controls_in_a_wide_table(seed):
    """The false discovery rate's penalty selects noise columns for two of these seeds."""
    rows = run_selection(build_frame(*simulate_arrays(100, 1000, seed=seed)), lambdas=[9]).selection.design.source
    controls, _ = select_outcome_controls(rows, ignore_progress, ControlErrorRate.FAMILY_WISE)
    assert sorted(controls) == [0, 1, 2, 3, 4]


def create_nodewise_regression(x):
    return NodewiseRegression(InMemoryRowSource(Problem.from_arrays(x, x[:, 0], Gaussian())), np.ones(len(x)))


def test_independent_columns_rarely_get_controls():
    """Among 10,000 columns, the most correlated 25 explain about 95% of any column of 100 rows."""
    regression = create_nodewise_regression(np.random.default_rng(0).standard_normal((100, 10_000)))
    control_counts = [len(regression.select_controls(j, np.array([j])).variables) for j in range(60)]
    assert np.count_nonzero(control_counts) <= 3
    assert max(control_counts) <= 3


def test_noisy_sum_gets_its_parts_as_controls():
    x = np.random.default_rng(0).standard_normal((300, 600))
    x[:, -1] = x[:, :20].sum(axis=1) / 20**0.5 + 0.5 * x[:, -1]
    controls = create_nodewise_regression(x).select_controls(599, np.array([599]))
    assert set(range(20)) <= set(controls.variables)
    assert len(controls.variables) <= 23
    assert controls.r_squared == pytest.approx(
        sm.OLS(x[:, -1], sm.add_constant(x[:, controls.variables])).fit().rsquared
    )


def test_standard_errors_of_overdispersed_counts_approach_the_negative_binomial_sandwich():
    rng = np.random.default_rng(3)
    exog = sm.add_constant(rng.standard_normal((1000, 3)))
    mean = np.exp(1 + exog[:, 1])
    information = exog.T * mean @ exog
    true_covariance = np.linalg.solve(information, np.linalg.solve(information, exog.T * (mean + mean**2) @ exog).T)
    for _ in range(8):
        frame = build_frame(exog[:, 1:], rng.poisson(mean * rng.exponential(size=1000)))
        table = compute_full_evidence(frame, family="poisson", lambdas=[99]).table
        assert table.loc["x0", "se"] > 0.75 * true_covariance[1, 1] ** 0.5


def test_gamma_dispersion_is_at_least_the_deviance_estimate():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((80, 20))
    y = rng.gamma(1.5, np.exp(0.5 * x[:, 0]))
    fit = sm.GLM(y, sm.add_constant(x), sm.families.Gamma(sm.families.links.Log())).fit(scale="dev")
    assert fit.deviance > 1.1 * fit.pearson_chi2
    table = compute_full_evidence(build_frame(x, y), family="gamma", lambdas=[9]).table
    assert (table["se"] / fit.bse[1:]).min() == pytest.approx(1)


def test_autocorrelated_errors_give_fewer_time_blocks():
    x, y = simulate_arrays(1000, 5)
    random_walk = np.random.default_rng(1).standard_normal(1000).cumsum()
    independent = compute_full_evidence(build_frame(x, y).assign(t=np.arange(1000)), time="t").table
    autocorrelated = compute_full_evidence(build_frame(x, y + random_walk).assign(t=np.arange(1000)), time="t").table
    assert independent.loc["x0", "df"] == 40  # 0.4 * 1000 ** (2 / 3)
    assert autocorrelated.loc["x0", "df"] == 3


def test_splines_of_trending_predictors_do_not_change_the_time_block_count():
    walks = np.random.default_rng(0).standard_normal((300, 9)).cumsum(axis=0)
    frame = build_frame(walks[:, :8], walks[:, 8]).assign(t=np.arange(300))
    linear_method = compute_evidence(frame, time="t", lambdas=[99], curved=()).method
    spline_method = compute_evidence(frame, time="t", lambdas=[99], curved=frame.columns[:8]).method
    assert spline_method.column_count > 30
    assert spline_method.cluster_count == linear_method.cluster_count
    assert linear_method.cluster_count < 10


def test_effect_in_five_rows_has_four_degrees_of_freedom_and_a_note():
    x, y = simulate_arrays(300, 6)
    x[:, 5] = np.arange(300) < 5
    row = compute_full_evidence(build_frame(x, y + 30 * x[:, 5])).table.loc["x5"]
    assert row["df"] == pytest.approx(4, abs=0.3)
    assert row["verdict"] == "confirmed"
    assert row["note"].kind == InferenceNoteKind.HIGH_LEVERAGE


def test_group_member_is_not_significant_unless_its_group_is():
    """Without gatekeeping, a group and its members would each use the same part of the significance level."""
    x, _ = simulate_arrays(400, 10)
    x[:, 1:5] = x[:, [0]] + 0.3 * x[:, 1:5]
    exog = sm.add_constant(x)
    noise = sm.OLS(np.random.default_rng(1).standard_normal(400), exog).fit().resid
    x0_residuals = sm.OLS(x[:, 0], np.delete(exog, 1, axis=1)).fit().resid
    y = noise + 3.3 * x0_residuals / np.linalg.norm(x0_residuals)
    row = compute_full_evidence(build_frame(x, y)).table.loc["x0"]
    bonferroni_p_value = 10 * 2 * stats.t.sf(row["estimate"] / row["se"], row["df"])
    assert bonferroni_p_value < 0.05 < row["p_adjusted"]
    assert row["note"].kind == InferenceNoteKind.GROUP_NOT_SIGNIFICANT
    assert row["ci_low"] == 0
