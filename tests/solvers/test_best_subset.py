"""The best-subset search, against exhaustive search with NumPy and statsmodels."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

from shortlist.families import FAMILIES
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.penalties import ReferenceModel
from shortlist.solvers.preconditioning import NARROW_L2
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.solvers.solver import create_solver
from simulate import simulate_arrays

LOG_LINK = sm.families.links.Log()
LOG_LIKELIHOODS = {
    "binomial": lambda x, y: sm.Logit(y, sm.add_constant(x)).fit(disp=0).llf,
    "poisson": lambda x, y: sm.Poisson(y, sm.add_constant(x)).fit(disp=0).llf,
    "gamma": lambda x, y: -sm.GLM(y, sm.add_constant(x), sm.families.Gamma(LOG_LINK)).fit().deviance,
    "cox": lambda x, y: sm.PHReg(y[:, 0], x, y[:, 1]).fit().llf,
    "multinomial": lambda x, y: sm.MNLogit(y, sm.add_constant(x)).fit(disp=0).llf,
    "ordinal": lambda x, y: OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0).llf,
}


def build_problem(x, y, family="gaussian", **changes):
    return replace(Problem.from_arrays(x, y, FAMILIES[family].replace_parameters(classes=tuple("abcd"))), **changes)


def fit_subset(problem, size, **options):
    solver = create_solver(problem)
    return fit_best_subsets(solver, solver.all_folds[None], size, **options)[0]


def compute_residual_sum_of_squares(x, y, weights=1.0):
    scale = np.sqrt(weights) * np.ones(len(y))
    matrix = np.column_stack([np.ones(len(y)), x]) * scale[:, None]
    return np.sum((y * scale - matrix @ np.linalg.lstsq(matrix, y * scale)[0]) ** 2)


def search_exhaustively(variables, size, compute_loss):
    return min(map(list, combinations(variables, size)), key=compute_loss)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_weighted_least_squares_matches_exhaustive_search(seed, size):
    x, y = simulate_arrays(60, 10, rho=0.8, seed=seed)
    weights = np.random.default_rng(seed).uniform(0.2, 1.8, 60)
    expected = search_exhaustively(range(10), size, lambda s: compute_residual_sum_of_squares(x[:, s], y, weights))
    problem = build_problem(x, y, weights=weights)
    fit = fit_subset(problem, size)
    assert fit.columns.tolist() == expected
    expected_fit = sm.WLS(y, sm.add_constant(x[:, expected]), weights).fit()
    np.testing.assert_allclose(fit.predict(problem, np.arange(60))[0], expected_fit.fittedvalues, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family", LOG_LIKELIHOODS)
def test_each_family_matches_exhaustive_search(family):
    x, y = simulate_arrays(150, 6, family, rho=0.7)
    for size in (1, 2, 3):
        expected = search_exhaustively(range(6), size, lambda subset: -LOG_LIKELIHOODS[family](x[:, subset], y))
        assert fit_subset(build_problem(x, y, family), size).columns.tolist() == expected


def test_offset_is_part_of_the_fit():
    x, y = simulate_arrays(300, 6, "poisson")
    offset = 0.6 * x[:, 0]  # the whole effect of the strongest column
    fit = fit_subset(build_problem(x, y, "poisson", offset=offset), 1)
    assert fit.columns.tolist() == [1]
    expected = sm.Poisson(y, sm.add_constant(x[:, 1]), offset=offset).fit(disp=0)
    assert fit.slopes[0, 0] == pytest.approx(expected.params[1], rel=1e-3)


def test_forced_variable_counts_and_excluded_variable_is_replaced():
    x, y = simulate_arrays(80, 9, rho=0.7)
    blocks = replace(VariableBlocks.from_column_count(9), forced=np.arange(9) == 8)
    expected = search_exhaustively(range(1, 8), 2, lambda s: compute_residual_sum_of_squares(x[:, [*s, 8]], y))
    assert fit_subset(build_problem(x, y, blocks=blocks), 3, excluded_variable=0).columns.tolist() == [*expected, 8]


def test_pair_that_is_useful_only_together_is_found():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((200, 12))
    difference = rng.standard_normal(200)
    x[:, 11] = x[:, 10] + 0.05 * difference
    y = difference + 0.4 * x[:, 0] + 0.4 * x[:, 1]
    assert fit_subset(build_problem(x, y), 2).columns.tolist() == [10, 11]


def test_interaction_is_free_but_requires_both_parents():
    x = np.random.default_rng(0).standard_normal((200, 5))
    x[:, 4] = x[:, 2] * x[:, 3]
    y = x[:, 0] + 0.8 * x[:, 1] + 0.3 * x[:, 2] + 3 * x[:, 4]
    blocks = replace(VariableBlocks.from_column_count(5), interactions=np.array([[4, 2, 3]]))
    problem = build_problem(x, y, blocks=blocks)
    assert fit_subset(problem, 1).columns.tolist() == [0]
    assert fit_subset(problem, 2).columns.tolist() == [2, 3, 4]
    assert fit_subset(problem, 3).columns.tolist() == [0, 2, 3, 4]
    assert fit_subset(problem, 2, excluded_variable=4).columns.tolist() == [0, 1]


def test_noise_category_with_many_levels_does_not_win_by_its_parameter_count():
    rng = np.random.default_rng(0)
    signal = rng.standard_normal(120)
    y = 0.45 * signal + rng.standard_normal(120)
    indicators = np.eye(40)[np.arange(120) % 40]
    assert compute_residual_sum_of_squares(indicators, y) < compute_residual_sum_of_squares(signal, y)
    blocks = VariableBlocks(np.array([0, 1, 41]), np.zeros(2, bool), np.array([False, True]))
    assert fit_subset(build_problem(np.column_stack([signal, indicators]), y, blocks=blocks), 1).columns.tolist() == [0]


def test_wide_search_finds_a_variable_with_no_marginal_correlation():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 2000))
    y = rng.standard_normal(100)
    x[:, 7] = y + x[:, 1999]
    assert fit_subset(build_problem(x, y), 2).columns.tolist() == [7, 1999]


def test_separation_gives_finite_coefficients():
    x, _ = simulate_arrays(80, 6)
    fit = fit_subset(build_problem(x, (x[:, 2] > 0).astype(float), "binomial"), 1)
    assert fit.columns.tolist() == [2]
    assert fit.converged.all()
    assert 0 < fit.beta[0, 0] < 20


def test_reference_replaces_the_outcome():
    x, y = simulate_arrays(60, 10, rho=0.8)
    standardized = (x - x.mean(axis=0)) / x.std(axis=0)
    gram = standardized.T @ standardized / 60
    covariances = gram @ np.linalg.solve(gram + 2 * np.eye(10), standardized.T @ y / 60)
    penalized_gram = gram + NARROW_L2 * np.eye(10)
    expected = search_exhaustively(
        range(10), 3, lambda s: -covariances[s] @ np.linalg.solve(penalized_gram[np.ix_(s, s)], covariances[s])
    )
    problem = build_problem(x, y)
    assert fit_subset(problem, 3, reference=ReferenceModel(2.0, lasso_lambda=1e6)).columns.tolist() == expected
    assert fit_subset(problem, 3).columns.tolist() != expected
