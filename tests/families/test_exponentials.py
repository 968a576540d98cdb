"""The compiled gradients against SciPy and NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from shortlist.families import FAMILIES


@pytest.mark.parametrize("scale", [1, 30, 2000])
def test_multinomial_gradient_equals_weighted_indicators_minus_softmax(scale):
    rng = np.random.default_rng(0)
    eta = scale * rng.standard_normal((2, 5, 1100))
    y = rng.integers(0, 5, 1100).astype(float)
    weights = rng.random((2, 1100))
    family = FAMILIES["multinomial"].replace_parameters(classes=tuple("abcde"))
    expected = (np.eye(5)[y.astype(int)].T - softmax(eta, axis=1)) * weights[:, None]
    assert_allclose(family.compute_gradient(y, eta, weights), expected, rtol=0, atol=1e-13 * scale)


def test_logistic_derivatives_equal_those_from_expit():
    eta = np.array([[-np.inf, -800, -30, -0.3, 0, 2, 30, 800, np.inf, np.nan]] * 2)
    y = np.resize([0.0, 1.0, 0.25], 10)
    first, second = FAMILIES["binomial"].compute_derivatives(y, eta)
    assert_allclose(first, y - expit(eta), rtol=1e-13, atol=1e-15)
    assert_allclose(second, expit(eta) * expit(-eta), rtol=1e-13, atol=1e-15)


def test_poisson_derivatives_equal_those_from_numpy():
    eta = np.append(np.linspace(-100, 100, 1001), np.nan)
    first, second = FAMILIES["poisson"].compute_derivatives(np.zeros(len(eta)), eta)
    assert_allclose([-first, second], [np.exp(eta)] * 2, rtol=1e-13)


@pytest.mark.parametrize("absent_class", [None, 0, 2])
def test_ordinal_term_gradient_equals_the_numerical_derivative_of_the_deviance(absent_class):
    rng = np.random.default_rng(0)
    family = FAMILIES["ordinal"].replace_parameters(classes=tuple("abcd"))
    y = rng.integers(0, 4, 30).astype(float)
    weights = rng.random(30) * (y != absent_class)
    point = np.append([1.0, 0.2, -0.9], rng.standard_normal(30))
    points = point + 1e-5 * np.array([np.eye(33), -np.eye(33)])
    above, below = family.compute_total_deviance(y, points[..., :3, None] + points[..., None, 3:], weights)
    gradients = family.create_term_gradient_function(y)(point[None, :3], point[None, None, 3:], weights[None])
    assert_allclose(np.append(*gradients), (below - above) / 4e-5, atol=1e-7)
