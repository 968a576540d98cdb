"""Tests of the penalized likelihood-ratio tests, against a direct optimization of Firth's objective."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.special import expit

from inference.helpers import compute_full_evidence
from shortlist.design.row_source import InMemoryRowSource
from shortlist.design.row_structure import RowStructure
from shortlist.families.cox import Cox
from shortlist.families.glm import Binomial
from shortlist.inference.full_model import fit_tested_model
from shortlist.inference.method import CovarianceKind, StatisticKind
from shortlist.solvers.problem import Problem
from simulate import build_frame, simulate_arrays


def minimize_firth_objective(x, y, fixed_columns=(), fixed_value=0.0):
    """Return the least penalized deviance of a logistic model whose slopes at `fixed_columns` equal `fixed_value`."""
    exog = sm.add_constant(x)
    is_free = ~np.isin(np.arange(exog.shape[1]) - 1, fixed_columns)

    def compute_objective(free_coefficients):
        eta = exog[:, is_free] @ free_coefficients + fixed_value * exog[:, ~is_free].sum(axis=1)
        information = exog.T * (expit(eta) * expit(-eta)) @ exog
        return 2 * np.sum(np.logaddexp(0, eta) - y * eta) - np.linalg.slogdet(information)[1]

    return minimize(compute_objective, np.zeros(is_free.sum())).fun


def fit_logistic_tester(x, y, weights=None, cases_per_row=1.0):
    problem = Problem.from_arrays(x, y, Binomial())
    if weights is not None:
        problem = replace(problem, weights=weights)
    rows = InMemoryRowSource(problem, structure=RowStructure(len(y), cases_per_row=cases_per_row))
    return fit_tested_model(rows, np.arange(x.shape[1]), x.shape[1], seed=0)


@pytest.mark.parametrize("is_separated", [False, True])
@pytest.mark.parametrize("columns", [[0], [5], [2, 3, 4]])
def test_p_value_matches_the_penalized_likelihood_ratio(columns, is_separated):
    x, y = simulate_arrays(120, 6, "binomial")
    if is_separated:
        y = (x[:, 0] > 0).astype(float)
    tester = fit_logistic_tester(x, y)
    p_value = tester.test_jointly(tester.get_parameter_indices(np.array(columns))).p_value
    statistic = minimize_firth_objective(x, y, columns) - minimize_firth_objective(x, y)
    assert tester.fit.is_firth_corrected == is_separated
    expected = stats.f.logsf(statistic / len(columns), len(columns), 113)
    assert np.log(p_value) == pytest.approx(expected, rel=1e-3, abs=0.01)


def test_group_member_is_tested_in_the_submodel_without_the_other_members():
    x, y = simulate_arrays(120, 6, "binomial")
    x[:, 5] = x[:, 0] + 0.2 * x[:, 5]
    p_value = fit_logistic_tester(x, y).test_group_proxies(np.array([0, 5]))[5].p_value
    statistic = minimize_firth_objective(x, y, [0, 5]) - minimize_firth_objective(x, y, [0])
    assert stats.f.isf(p_value, 1, 113) == pytest.approx(statistic, rel=1e-3)


def test_frequency_weights_give_the_statistic_of_the_repeated_rows():
    x = np.tile([0.0, 1.0], 10)[:, None]
    y = np.maximum(x[:, 0], np.arange(20) < 10)
    counts = np.arange(1.0, 21)
    p_value = fit_logistic_tester(x, y, counts / counts.mean(), counts.mean()).test_jointly(np.array([1])).p_value
    repeated = np.repeat(np.arange(20), counts.astype(int))
    objectives = [minimize_firth_objective(x[repeated], y[repeated], columns) for columns in ([0], [])]
    assert stats.f.isf(p_value, 1, 18) == pytest.approx(objectives[0] - objectives[1], rel=1e-3)


@pytest.mark.slow
def test_cox_statistic_is_the_penalized_likelihood_ratio_with_bartletts_correction():
    x, y = simulate_arrays(60, 5, "cox")
    model = sm.PHReg(y[:, 0], x, y[:, 1])

    def compute_objective(slopes):
        return -2 * model.loglike(slopes) - np.linalg.slogdet(-model.hessian(slopes))[1]

    null_objective = minimize(lambda slopes: compute_objective(np.append(0, slopes)), np.zeros(4)).fun
    statistic = null_objective - minimize(compute_objective, np.zeros(5)).fun
    tester = fit_tested_model(InMemoryRowSource(Problem.from_arrays(x, y, Cox())), np.arange(5), 5, seed=0)
    p_value = tester.test_jointly(tester.get_parameter_indices(0)).p_value
    assert stats.f.isf(p_value, 1, tester.covariances.df) == pytest.approx(statistic * 55 / 60, rel=2e-3)


def test_lower_limit_of_a_strong_effect_approximates_the_profile_likelihood():
    y = np.arange(60) % 2.0
    x = (np.random.default_rng(0).standard_normal(60) + 2.8 * y)[:, None]
    row = compute_full_evidence(build_frame(x, y)).table.loc["x0"]
    critical_value = stats.t.isf(0.025, 58)
    threshold = minimize_firth_objective(x, y) + critical_value**2
    profile_limit = brentq(lambda slope: minimize_firth_objective(x, y, [0], slope) - threshold, 0, row["estimate"])
    wald_limit = row["estimate"] - critical_value * row["se"]
    assert abs(row["ci_low"] - profile_limit) < abs(wald_limit - profile_limit) / 2


def test_estimates_and_standard_errors_of_independent_rows_match_statsmodels():
    x, y = simulate_arrays(300, 6, "binomial")
    evidence = compute_full_evidence(build_frame(x, y))
    fit = sm.Logit(y, sm.add_constant(x)).fit(disp=False)
    assert_allclose(evidence.table[["estimate", "se"]].T, [fit.params[1:], fit.bse[1:]], rtol=1e-6)
    assert evidence.method.statistic is StatisticKind.PENALIZED_LIKELIHOOD_RATIO
    assert evidence.method.covariance is CovarianceKind.MODEL_BASED


@pytest.mark.parametrize(
    ("multiplier", "expected"), [(1, CovarianceKind.MODEL_BASED), (3, CovarianceKind.ROW_JACKKNIFE)]
)
def test_counts_have_the_jackknife_only_if_overdispersed(multiplier, expected):
    x, y = simulate_arrays(300, 6, "poisson")
    assert compute_full_evidence(build_frame(x, multiplier * y), family="poisson").method.covariance is expected


@pytest.mark.slow
def test_likelihood_ratio_of_clustered_rows_is_divided_by_the_design_effect():
    """Each row is repeated four times within its group, which adds no information."""
    x, y = simulate_arrays(150, 6, "binomial")
    frame = build_frame(x, y).assign(g=np.arange(150))
    original = compute_full_evidence(frame.drop(columns="g")).p_values[:5]
    repeated = compute_full_evidence(frame.loc[frame.index.repeat(4)], group="g", undo="all")
    assert repeated.method.covariance is CovarianceKind.CLUSTER_JACKKNIFE
    assert_allclose(stats.norm.isf(repeated.p_values[:5] / 2), stats.norm.isf(original / 2), rtol=0.3)
