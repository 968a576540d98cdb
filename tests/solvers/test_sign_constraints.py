"""Fits under sign constraints, against the optimality conditions and SciPy's bounded least squares."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear

from shortlist.families import FAMILIES
from shortlist.solvers import full_hessian_path, glm_path
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.penalties import PENALTIES, Penalty, ReferenceModel
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.solvers.sign_constraints import project_onto_signs
from shortlist.solvers.solver import DataMatrixSolver, create_solver
from solvers.family_data import simulate_family_data

# Two blocks with an unconstrained last column, then single columns. The second block and the next column are forced.
STARTS = np.array([0, 4, 7, 8, 9, 10, 11, 12])
FORCED = np.array([False, True, True, False, False, False, False])
SIGNS = np.array([1.0, 1, 1, 0, -1, -1, 0, 1, -1, 1, -1, 0])


def build_problem(family_name):
    """Return a problem with the blocks above, on standardized and correlated columns."""
    family, x, y = simulate_family_data(family_name, 150, len(SIGNS), rho=0.8)
    blocks = VariableBlocks(STARTS, FORCED, np.zeros(len(FORCED), bool), sign_constraints=SIGNS)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return replace(Problem.from_arrays(x, y, family), blocks=blocks), x


def solve_bounded_least_squares(x, y, signs):
    """Return the slopes and the residual sum of squares of the regression of `y` on `x` within `signs`."""
    bounds = (np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    fit = lsq_linear(x - x.mean(axis=0), y - y.mean(), bounds, method="bvls", tol=1e-14)
    return fit.x, 2 * fit.cost


@pytest.mark.parametrize("has_gram", [True, False])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5, 0.0])
@pytest.mark.parametrize("family_name", ["gaussian", "binomial", "cox"])
def test_path_meets_the_optimality_conditions(family_name, l1_ratio, has_gram, monkeypatch):
    if not has_gram:  # residual mode for a GLM, and FISTA for Cox
        monkeypatch.setattr("shortlist.solvers.working_set_path.MAX_UNSCREENED_COLUMNS", 2)
        for module in (glm_path, full_hessian_path):
            monkeypatch.setattr(module, "choose_max_gram_size", lambda problem: 2)
    problem, x = build_problem(family_name)
    solver = create_solver(problem) if has_gram else DataMatrixSolver(problem, np.zeros(len(x), np.int8), 1)
    lambdas = np.array([0.3, 0.1, 0.03, 0.003])
    penalty = Penalty.from_name("elastic_net", l1_ratio)
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas, tolerance=1e-6)

    assert path.converged.all()
    bound_count = 0
    for index, (lam, eta) in enumerate(zip(lambdas, path.predict(problem, np.arange(len(x))), strict=True)):
        beta = path.take_lambdas(slice(index, index + 1)).expand_slopes(len(SIGNS))
        gradient = problem.family.compute_slope_gradient(problem.y, eta, problem.weights / len(x)) @ x
        is_bound = (beta == 0) & (gradient * SIGNS < 0)
        bound_count += is_bound.sum()
        gradient[is_bound] = 0
        assert (beta * SIGNS >= 0).all()
        l2 = lam * (1 - l1_ratio) / solver.null_fit.predictor_scale
        for block, is_forced in zip(np.split(np.arange(len(SIGNS)), STARTS[1:-1]), FORCED, strict=True):
            l1 = lam * l1_ratio * np.sqrt(len(block))
            if is_forced:
                assert_allclose(gradient[block], 0, atol=1e-5)
            elif beta[block].any():
                assert_allclose(gradient[block], (l2 + l1 / np.linalg.norm(beta[block])) * beta[block], atol=1e-5)
            else:
                assert np.linalg.norm(gradient[block]) <= l1 + 1e-5
    assert bound_count > 0


def test_unpenalized_fit_equals_bounded_least_squares():
    problem, x = build_problem("gaussian")
    solver = create_solver(problem)
    (path,) = solver.fit_paths(solver.all_folds[None], Penalty.from_name("ols"), np.zeros(1))
    assert_allclose(path.expand_slopes(len(SIGNS)), solve_bounded_least_squares(x, problem.y, SIGNS)[0], atol=1e-8)


def test_projection_of_least_squares_equals_bounded_least_squares():
    problem, x = build_problem("gaussian")
    solve = partial(np.linalg.solve, x.T @ x)
    actual = project_onto_signs(solve(problem.y @ x), SIGNS, solve)
    expected, _ = solve_bounded_least_squares(x, problem.y, SIGNS)
    assert_allclose(actual, expected, atol=1e-9)
    assert np.array_equal(actual == 0, np.abs(expected) < 1e-12)


@pytest.mark.parametrize("family_name", ["gaussian", "binomial", "ordinal"])
@pytest.mark.parametrize("penalty_name", PENALTIES)
def test_every_penalty_respects_the_signs(penalty_name, family_name):
    problem, _ = build_problem(family_name)
    solver = create_solver(problem)
    penalty = Penalty.from_name(penalty_name, pilot_lambda=0.001)
    if penalty.kind.is_preconditioned:
        penalty = replace(penalty, reference=ReferenceModel(0.01, 0.01))
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, np.array([0.1, 0.01, 0.001]))
    assert path.converged.all()
    assert (path.beta * SIGNS[path.columns] >= 0).all()


def test_lambda_max_ignores_a_gradient_that_opposes_its_constraint():
    x = np.linalg.qr(np.vander(np.arange(20.0), 3, increasing=True))[0][:, 1:] * np.sqrt(20)
    problem = Problem.from_arrays(x, x @ [-3, 2], FAMILIES["gaussian"])
    problem = replace(problem, blocks=replace(problem.blocks, sign_constraints=np.ones(2)))
    assert create_solver(problem).compute_lambda_max(Penalty()) == pytest.approx(2)


def test_best_subset_equals_exhaustive_bounded_search():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(80, 8)) + 0.5 * rng.normal(size=(80, 1))
    y = x @ [-3, -2, 1, 0.8, 0.6, -0.5, 0, 0] + rng.normal(size=80)
    signs = np.array([1.0, 1, 1, 0, 1, -1, -1, 0])
    problem = Problem.from_arrays(x, y, FAMILIES["gaussian"])
    solver = create_solver(replace(problem, blocks=replace(problem.blocks, sign_constraints=signs)))
    (fit,) = fit_best_subsets(solver, solver.all_folds[None], 3)

    fits = {
        subset: solve_bounded_least_squares(x[:, subset], y, signs[list(subset)])
        for subset in combinations(range(8), 3)
    }
    best_subset = min(fits, key=lambda subset: fits[subset][1])
    expected = np.zeros(8)
    expected[list(best_subset)] = fits[best_subset][0]
    assert_allclose(fit.expand_slopes(8), expected, atol=1e-6)
