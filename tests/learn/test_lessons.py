"""The computations behind the Learn page, checked against closed forms and other libraries."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import minimize
from sklearn.linear_model import Lasso, lars_path

from shortlist.learn import bias_variance, geometry, nonlinear_effects, p_values, penalties, priors, standardization
from shortlist.learn.simulation import fit_penalized_regression


def test_only_lasso_and_elastic_net_are_sparse():
    fits = penalties.fit_each_penalty(40, 0.6).by_penalty
    counts = {name: fit.nonzero_count for name, fit in fits.items()}
    assert 0 < counts["lasso"] < counts["elastic_net"] < counts["ridge"] == counts["ols"] == penalties.COLUMN_COUNT


def test_unique_ols_solution_has_lowest_training_error_and_highest_test_error():
    fits, alternative_ols = penalties.fit_each_penalty(40, 0.6)
    assert alternative_ols is None
    assert min(fits, key=lambda name: fits[name].training_error) == "ols"
    assert max(fits, key=lambda name: fits[name].test_error) == "ols"


@pytest.mark.parametrize("row_count", [10, 15, 20])
def test_underdetermined_ols_has_two_distinct_interpolating_solutions(row_count):
    fits, alternative_ols = penalties.fit_each_penalty(row_count, 0.6)
    assert fits["ols"].training_error < 1e-18
    assert alternative_ols.training_error < 1e-18
    assert np.abs(alternative_ols.slopes - fits["ols"].slopes).max() > 1


def test_only_spline_search_selects_u_shaped_effect():
    comparison = nonlinear_effects.compare_linear_and_spline("U-shaped", 200)
    assert comparison.linear_fit.shape is None
    assert comparison.spline_fit.shape == "curve"
    assert comparison.spline_fit.test_error < 1.1
    assert comparison.linear_fit.test_error > 1.7


def test_spline_search_keeps_linear_effect_linear():
    assert nonlinear_effects.compare_linear_and_spline("Linear", 200).spline_fit.shape == "line"


def test_spline_search_adds_no_spline_in_small_sample():
    assert nonlinear_effects.compare_linear_and_spline("Levels off", 20).spline_fit.shape != "curve"


def test_ridge_increases_smaller_coefficient_under_strong_correlation():
    coefficients = geometry.solve_constrained_fit("ridge", 0.8, 0.8).coefficients
    assert coefficients[0] < geometry.OLS_SOLUTION[0]
    assert coefficients[1] > geometry.OLS_SOLUTION[1]


def test_analytical_test_error_matches_monte_carlo_estimate():
    population = penalties.POPULATION
    fits = fit_penalized_regression(*population.draw_sample(30, 0), "lasso", np.array([0.3]))
    x, y = population.draw_sample(200_000, 1)
    expected = np.mean((y - x @ fits.slopes[0] - fits.intercepts[0]) ** 2)
    assert population.compute_test_error(fits)[0] == pytest.approx(expected, rel=0.015)


@pytest.mark.parametrize("penalty_name", geometry.NORM_ORDERS)
@pytest.mark.parametrize(("norm_fraction", "correlation"), [(0.1, -0.8), (0.45, 0.3), (0.7, 0.0), (0.95, 0.8)])
def test_constrained_solution_minimizes_loss_on_constraint_boundary(penalty_name, norm_fraction, correlation):
    solution = geometry.solve_constrained_fit(penalty_name, norm_fraction, correlation)
    norm_order = geometry.NORM_ORDERS[penalty_name]

    def compute_loss(points):
        offsets = np.atleast_2d(points) - geometry.OLS_SOLUTION
        return np.sum(offsets**2, axis=1) + 2 * correlation * offsets.prod(axis=1)

    radius = norm_fraction * np.linalg.norm(geometry.OLS_SOLUTION, norm_order)
    solution_loss = compute_loss(solution.coefficients)[0]
    assert np.linalg.norm(solution.coefficients, norm_order) == pytest.approx(radius, rel=1e-5)
    assert np.linalg.norm(solution.constraint_boundary, norm_order, axis=1) == pytest.approx(radius)
    assert solution_loss <= compute_loss(solution.constraint_boundary).min() + 1e-5
    assert compute_loss(solution.tangent_contour) == pytest.approx(solution_loss)


def test_only_l1_constraint_gives_exact_zero():
    assert geometry.solve_constrained_fit("lasso", 0.35, 0.3).coefficients[1] == 0
    assert geometry.solve_constrained_fit("ridge", 0.35, 0.3).coefficients[1] > 0.1


@pytest.mark.parametrize("penalty_name", bias_variance.LAMBDA_GRIDS)
def test_squared_bias_variance_and_noise_sum_to_test_error(penalty_name):
    noise_sd = 3.0
    errors = bias_variance.decompose_test_error(penalty_name, noise_sd)
    assert errors.squared_bias + errors.variance + noise_sd**2 == pytest.approx(errors.test_error)
    assert 0 < errors.best_index < len(errors.lambdas) - 1
    assert errors.squared_bias[0] > 50 * errors.squared_bias[-1]

    # At the smallest λ the error is near that of OLS on normal predictors, which has a closed form.
    n = bias_variance.ROW_COUNT
    p = bias_variance.COLUMN_COUNT
    expected_ols_error = noise_sd**2 * (1 + 1 / n) * (n - 2) / (n - p - 2)
    assert errors.test_error[-1] == pytest.approx(expected_ols_error, rel=0.08)


def test_closed_form_gradient_descent_matches_iteration():
    x, y = bias_variance.build_population(2.0).draw_sample(40, 0)
    standardized = stats.zscore(x)
    step_count = 37
    expected = np.zeros(x.shape[1])
    for _ in range(step_count):
        expected += bias_variance.STEP_SIZE * standardized.T @ (y - y.mean() - standardized @ expected) / len(y)
    actual = bias_variance.fit_gradient_descent(x, y, np.array([step_count])).slopes[0] * x.std(axis=0)
    assert actual == pytest.approx(expected)


def test_early_stopping_matches_minimum_test_error_of_ridge():
    errors = bias_variance.compare_early_stopping(3.0)
    assert errors.descent_error.min() == pytest.approx(errors.ridge_error.min(), rel=0.03)
    assert errors.descent_error.min() < 0.8 * errors.descent_error[-1]


@pytest.mark.parametrize("unit", standardization.UNITS_PER_CENTIMETRE)
def test_raw_fit_matches_unstandardized_sklearn_lasso(unit):
    x, y = standardization.simulate_lung_capacity(unit)
    expected = Lasso(standardization.LAMBDA, tol=1e-12, max_iter=100_000).fit(x, y).coef_ * x.std(axis=0)
    actual = standardization.compare_raw_and_standardized(unit).raw_effects
    assert actual == pytest.approx(expected, abs=1e-5)
    assert (actual[0] == 0) == (unit == "metres")


@pytest.mark.parametrize("unit", standardization.UNITS_PER_CENTIMETRE)
def test_standardized_fit_is_unit_invariant_and_recovers_true_support(unit):
    comparison = standardization.compare_raw_and_standardized(unit)
    expected = standardization.compare_raw_and_standardized("metres").standardized_effects
    assert comparison.standardized_effects == pytest.approx(expected)
    assert ((comparison.standardized_effects != 0) == (comparison.true_effects != 0)).all()


@pytest.mark.parametrize("penalty_name", priors.PRIOR_NAMES)
@pytest.mark.parametrize("ols_estimate", [0.0, 0.3, 1.0, 2.0])
@pytest.mark.parametrize("prior_sd", [0.2, 0.4, 1.5])
def test_posterior_mode_equals_penalized_estimate(penalty_name, ols_estimate, prior_sd):
    fit = priors.compute_posterior(penalty_name, ols_estimate, prior_sd)
    assert fit.posterior_mode == pytest.approx(fit.penalized_estimate, abs=1e-4)
    assert np.average(priors.COEFFICIENT_GRID**2, weights=fit.prior) == pytest.approx(prior_sd**2, rel=0.4)


def test_only_laplace_prior_has_posterior_mode_at_zero():
    laplace = priors.compute_posterior("lasso", 0.3, 0.4)
    assert laplace.posterior_mode == 0
    assert laplace.posterior_mean > 0
    gaussian = priors.compute_posterior("ridge", 0.3, 0.4)
    assert gaussian.posterior_mode == pytest.approx(gaussian.posterior_mean, abs=1e-4)
    assert gaussian.posterior_mode == pytest.approx(0.15)


@pytest.mark.parametrize("penalty_name", priors.PRIOR_NAMES)
def test_lambda_formula_gives_multivariate_posterior_mode(penalty_name):
    row_count = 30
    noise_sd = 2.0
    prior_sd = 0.4
    x, y = penalties.POPULATION.draw_sample(row_count, 0)
    x = stats.zscore(x[:, 2:7])
    y = y - y.mean()
    if penalty_name == "ridge":
        prior = stats.norm(0, prior_sd)
        lambda_ = noise_sd**2 / row_count * y.std() / prior_sd**2
    else:
        prior = stats.laplace(0, prior_sd / np.sqrt(2))
        lambda_ = noise_sd**2 / row_count * np.sqrt(2) / prior_sd

    # Splitting the coefficients into positive and negative parts makes the Laplace objective differentiable.
    def compute_negative_log_posterior(parts):
        return -stats.norm.logpdf(y, x @ (parts[:5] - parts[5:]), noise_sd).sum() - prior.logpdf(parts).sum()

    parts = minimize(compute_negative_log_posterior, np.ones(10), bounds=[(0, None)] * 10, tol=1e-13).x
    actual = fit_penalized_regression(x, y, penalty_name, np.array([lambda_])).slopes[0]
    assert actual.any()
    assert actual == pytest.approx(parts[:5] - parts[5:], abs=1e-4)


def test_ols_p_values_match_statsmodels():
    x, y = penalties.POPULATION.draw_sample(40, 0)
    expected = sm.OLS(y, sm.add_constant(x)).fit().pvalues[1:]
    assert p_values.compute_ols_p_values(x, y) == pytest.approx(expected)


def test_first_entering_columns_match_lars_path():
    match_count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((100, 30))
        y = rng.standard_normal(100)
        expected = lars_path(stats.zscore(x), y - y.mean(), method="lasso", max_iter=p_values.SELECTED_COUNT)[1]
        match_count += set(expected) == set(p_values.find_first_entering_columns(x, y))
    assert match_count >= 18  # two columns that enter between adjacent grid values of λ can swap


@pytest.mark.slow
def test_type_one_error_is_inflated_only_by_selection_on_same_rows():
    without_selection, _ = p_values.simulate_null_p_values(p_values.SELECTED_COUNT)
    on_same_rows, on_new_rows = p_values.simulate_null_p_values(100)
    assert p_values.compute_rejection_rate(on_same_rows) > 0.7
    assert 0.02 < p_values.compute_rejection_rate(without_selection) < 0.09
    assert 0.02 < p_values.compute_rejection_rate(on_new_rows) < 0.09
