"""The working model's tests and leverages, compared with statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

from shortlist.families import FAMILIES
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.solvers.problem import Problem


def make_null_model(x, y):
    return WorkingModel(Problem.from_arrays(x, y, FAMILIES["gaussian"]), None)


def test_score_test_p_value_is_the_larger_of_the_f_test_and_hc3():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 4)).T
    for is_heteroscedastic in (False, True):
        slope = 0.18 if is_heteroscedastic else 0.08
        noise_std = x[1] ** 2 if is_heteroscedastic else 1
        y = x[0] + slope * x[1] + noise_std * rng.standard_normal(2000)
        model = make_null_model(x.T, y)
        model.add_term("x0", x[:1])
        model.fit()
        ols = sm.OLS(y, sm.add_constant(x[:3].T))
        model_based_p = ols.fit().f_test(np.eye(4)[2:]).pvalue
        robust_p = ols.fit(cov_type="HC3").f_test(np.eye(4)[2:]).pvalue
        assert model.run_score_test(x[1:3]).p_value == pytest.approx(max(model_based_p, robust_p), rel=0.01)
        if is_heteroscedastic:
            assert robust_p > 2 * model_based_p


@pytest.mark.parametrize(("outlier_count", "is_significant"), [(2, False), (8, True)])
def test_score_test_requires_a_minimum_effective_sample_size(outlier_count, is_significant):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 1))
    indicator = (np.arange(500) < outlier_count).astype(float)
    y = np.where(indicator, 20, rng.standard_normal(500))
    model = make_null_model(x, y)
    model.fit()
    assert sm.OLS(y, sm.add_constant(indicator)).fit(cov_type="HC3").pvalues[1] < 1e-9
    assert (model.run_score_test(indicator[None]).p_value < 1e-9) == is_significant


def test_wald_statistic_and_tolerance_match_statsmodels():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2000, 3))
    x[:, 1] += 2 * x[:, 0]
    y = x[:, 0] + 0.08 * x[:, 1] + rng.standard_normal(2000)
    model = make_null_model(x, y)
    for j in range(3):
        model.add_term(f"x{j}", x.T[[j]])
    model.fit()
    test, tolerance = model.run_wald_test("x1")
    ols = sm.OLS(y, sm.add_constant(x))
    assert test.statistic == pytest.approx(ols.fit().tvalues[2] ** 2, rel=0.01)
    assert tolerance == pytest.approx(1 / variance_inflation_factor(ols.exog, 2), rel=0.01)


def test_leverage_matches_ols_after_adding_removing_and_reweighting():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 4))
    y = rng.standard_normal(200)
    weights = rng.uniform(0.2, 2, 200)

    def compute_hat_values(columns, weights):
        return sm.OLS(y, sm.add_constant(columns) * weights[:, None] ** 0.5).fit().get_influence().hat_matrix_diag

    model = make_null_model(x, y)
    for j in range(4):
        model.add_term(j, x.T[[j]])
        model.fit()
    assert_allclose(model.leverage, compute_hat_values(x, np.ones(200)), rtol=1e-3)
    model.remove_term(0)
    model.fit()
    assert_allclose(model.leverage, compute_hat_values(x[:, 1:], np.ones(200)), rtol=1e-3)
    model.refit_with_weights(weights)
    assert_allclose(model.leverage, compute_hat_values(x[:, 1:], weights), rtol=1e-3)
