"""`RidgeProblem` against scikit-learn, the optimality conditions, and refits without each row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, RidgeCV

from shortlist.families import FAMILIES
from shortlist.solvers.newton_ridge import RidgeProblem
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem
from shortlist.solvers.solver import create_solver
from simulate import simulate_arrays

L2 = 0.3


def build_family(name):
    return FAMILIES[name].replace_parameters(classes=tuple("abcd"))


def build_ridge(x, y, family_name, weights=None):
    weights = np.full(len(y), 1 / len(y)) if weights is None else weights
    return RidgeProblem(build_family(family_name).penalized_family, (x - x.mean(axis=0)).T, 0, y, weights, 0 * weights)


@pytest.mark.parametrize("family_name", ["binomial", "multinomial"])
def test_logistic_fits_equal_those_of_scikit_learn(family_name):
    x, y = simulate_arrays(80, 10, family_name)
    ridge = build_ridge(x, y, family_name)
    _, slopes = ridge.family.unpack_parameters(ridge.solve(L2).parameters)
    expected = LogisticRegression(alpha=L2 * len(y), tol=1e-12, max_iter=1000).fit(x, y).coef_
    assert_allclose(np.atleast_2d(slopes), expected, atol=1e-5)


@pytest.mark.parametrize("column_count", [8, 60])
def test_least_squares_leave_one_out_is_exact(column_count):
    x, y = simulate_arrays(40, column_count)
    ridge = build_ridge(x, y, "gaussian")
    left_out = ridge.approximate_leave_one_out(ridge.solve(L2), L2)
    squared_errors = RidgeCV([L2 * len(y)], store_cv_results=True).fit(x, y).cv_results_[:, 0]
    assert_allclose((y - left_out.eta) ** 2, squared_errors, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family_name", ["binomial", "poisson", "cox", "multinomial", "ordinal"])
def test_approximate_leave_one_out_tracks_refits_without_each_row(family_name):
    x, y = simulate_arrays(50, 12, family_name)
    ridge = build_ridge(x, y, family_name)
    fit = ridge.solve(L2)

    def compute_terms(parameters):
        return ridge.family.unpack_parameters(parameters)[1] @ ridge.columns

    refits = (build_ridge(x, y, family_name, (np.arange(50) != i) / 50).solve(L2) for i in range(50))
    expected = np.stack([compute_terms(refit.parameters)[..., i] for i, refit in enumerate(refits)], axis=-1)
    error = ridge.approximate_leave_one_out(fit, L2).linear_terms - expected
    optimism = compute_terms(fit.parameters) - expected
    assert np.linalg.norm(error) < 0.5 * np.linalg.norm(optimism)


@pytest.mark.parametrize("family_name", ["cox", "multinomial", "ordinal"])
def test_wide_ridge_path_satisfies_the_optimality_conditions(family_name):
    x, y = simulate_arrays(40, 150, family_name)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    problem = Problem.from_arrays(x, y, build_family(family_name))
    solver = create_solver(problem)
    lambdas = np.array([10, 1, 0.1])
    (path,) = solver.fit_paths(solver.all_folds[None], Penalty.from_name("ridge"), lambdas)
    for lam, beta, eta in zip(lambdas, path.beta, path.predict(problem, np.arange(40)), strict=True):
        gradient = problem.family.compute_gradient(y, eta, np.full(40, 1 / 40))
        gradient = gradient.sum(axis=0) if problem.family.is_ordered else gradient
        assert_allclose(gradient @ x, lam * beta, atol=1e-6)
