"""Each family's derivatives against numerical derivatives of its deviance, and the Cox family against references."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.tools.numdiff import approx_fprime

from shortlist.families import FAMILIES
from shortlist.utils.model_matrix import ModelMatrix
from solvers.family_data import simulate_family_data

COX_SLOPES = np.array([0.5, -0.3, 0, 0.2, 0.1])


@pytest.mark.parametrize("family_name", FAMILIES)
def test_score_and_information_are_derivatives_of_the_deviance(family_name):
    family, values, y = simulate_family_data(family_name, 80, 5)
    rng = np.random.default_rng(1)
    x = ModelMatrix(np.vstack([np.ones(80), values.T[:3]]), sparse.csr_array(values[:, 3:]))
    weights = rng.uniform(0.5, 2, 80)
    weights[::7] = 0
    intercepts = family.fit_null_model(y, weights, np.zeros(80))
    slopes = rng.normal(0, 0.3, 5 * family.slopes_per_column)
    parameters = np.append(intercepts, slopes)
    eta = family.compute_linear_predictor(x, parameters)

    def compute_score(point, outcome=y):
        gradient = family.compute_gradient(outcome, family.compute_linear_predictor(x, point), weights)
        return family.compute_score(x, gradient)

    def compute_loss(point):
        return family.compute_total_deviance(y, family.compute_linear_predictor(x, point), weights) / 2

    score = compute_score(parameters)
    assert_allclose(score, -approx_fprime(parameters, compute_loss, centered=True), atol=1e-5)
    assert_allclose(family.compute_row_scores(x, y, eta, weights).sum(axis=1), score, atol=1e-9)
    null_score = compute_score(np.append(intercepts, np.zeros_like(slopes)))
    assert_allclose(null_score[: len(intercepts)], 0, atol=1e-9)

    # A GLM gives the expected information, which is the observed information for an outcome at its mean.
    outcome = family.compute_mean(eta) if family.has_diagonal_hessian else y
    hessian = approx_fprime(parameters, compute_score, args=(outcome,), centered=True)
    information = family.compute_information(x, y, eta, weights)
    identified = slice(1 if family.is_relative else 0, None)
    assert_allclose(information[identified, identified], -hessian[identified, identified], atol=1e-5)
    assert_allclose(family.pack_parameters(*family.unpack_parameters(parameters)), parameters)


@pytest.mark.parametrize("family_name", ["gamma", "tweedie"])
def test_second_derivative_is_the_observed_curvature(family_name):
    family, x, y = simulate_family_data(family_name, 50, 5)
    eta = 5 + x[:, 0]
    derivative_above, _ = family.compute_derivatives(y, eta + 1e-6)
    derivative_below, _ = family.compute_derivatives(y, eta - 1e-6)
    _, actual = family.compute_derivatives(y, eta)
    assert_allclose(actual, -(derivative_above - derivative_below) / 2e-6, rtol=1e-6)


def test_cox_row_score_is_the_derivative_of_the_score_in_the_row_weight():
    family, values, y = simulate_family_data("cox", 60, 5, has_ties=False)
    x = ModelMatrix(np.vstack([np.ones(60), values.T]), None)
    eta = values @ COX_SLOPES
    expected = approx_fprime(
        np.ones(60), lambda weights: x.dot_columns(family.compute_gradient(y, eta, weights)), centered=True
    )
    assert_allclose(family.compute_row_scores(x, y, eta, np.ones(60)), expected, atol=1e-6)


def test_cox_likelihood_matches_statsmodels_with_ties():
    family, x, y = simulate_family_data("cox", 120, 5)
    weights = np.ones(120)
    deviance = family.compute_total_deviance(y, x @ COX_SLOPES, weights)
    actual = deviance + family.compute_likelihood_constant(y, weights) + 2  # the constant offsets the AIC's intercept
    expected = -2 * PHReg(y[:, 0], x, y[:, 1], ties="efron").loglike(COX_SLOPES)
    assert actual == pytest.approx(expected)


@pytest.mark.slow
def test_c_index_matches_a_direct_count_of_comparable_pairs():
    family, x, y = simulate_family_data("cox", 70, 5)
    time, status = y.T
    risk = x[:, 0].round()
    weights = np.random.default_rng(0).uniform(0.5, 2, 70)
    is_outlived = (time[:, None] < time) | ((time[:, None] == time) & (status == 0))
    is_comparable = (status[:, None] > 0) & is_outlived
    concordance = (1 + np.sign(risk[:, None] - risk)) / 2
    expected = np.average(concordance, weights=is_comparable * np.outer(weights, weights))
    actual = family.get_measure("c_index").score(y, np.array([risk, -risk]), weights)
    assert actual == pytest.approx([expected, 1 - expected])
