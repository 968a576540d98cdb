"""The group Lasso over variables that are not adjacent, against its closed form and its optimality conditions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csc_array
from scipy.special import expit

from shortlist.families import FAMILIES
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.solvers.grouped_solver import create_grouped_solver
from shortlist.solvers.penalties import LASSO, Penalty
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem

GROUPS = ((0, 3, 7), (1, 5))
BLOCKS = [*map(list, GROUPS), [2], [4], [6]]
ROW_COUNT = 200


def build_problem(x, y, family="gaussian"):
    """Return the problem with `GROUPS`, and with the last two columns of `x` stored as sparse."""
    problem = Problem.from_arrays(x, y, FAMILIES[family])
    matrix = PredictorMatrix.from_columns(x[:, :-2].T, csc_array(x[:, -2:]))
    return replace(problem, matrix=matrix, blocks=replace(problem.blocks, groups=GROUPS))


def create_orthonormal_data(beta):
    rng = np.random.default_rng(0)
    basis, _ = np.linalg.qr(np.column_stack([np.ones(ROW_COUNT), rng.normal(size=(ROW_COUNT, len(beta) + 1))]))
    columns = basis[:, 1:] * np.sqrt(ROW_COUNT)
    return columns[:, :-1], columns @ np.append(beta, 1.0)


def fit_slopes(problem, penalty, lambdas):
    solver = create_grouped_solver(problem)
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas)
    slopes = np.zeros((len(lambdas), problem.matrix.column_count))
    slopes[:, path.columns] = path.slopes
    return slopes, path


def test_orthonormal_path_is_group_soft_thresholding():
    beta = np.array([1.0, 0.2, -0.5, 0.01, 0.1, -0.3, 0.7, -0.6])
    lambdas = np.array([0.8, 0.6, 0.3, 0.2, 0.05])
    slopes, _ = fit_slopes(build_problem(*create_orthonormal_data(beta)), LASSO, lambdas)
    for block in BLOCKS:
        shrinkage = np.maximum(1 - lambdas * np.sqrt(len(block)) / np.linalg.norm(beta[block]), 0)
        np.testing.assert_allclose(slopes[:, block], np.outer(shrinkage, beta[block]), atol=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_correlated_path_meets_optimality_conditions(family):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(ROW_COUNT, 8)) + 2 * rng.normal(size=(ROW_COUNT, 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    y = 2 * x[:, 0] - x[:, 2] + rng.logistic(size=ROW_COUNT)
    problem = build_problem(x, y if family == "gaussian" else (y > 0).astype(float), family)
    lambdas = create_grouped_solver(problem).compute_lambda_max(LASSO) * np.array([1.001, 0.99, 0.3, 0.1, 0.01])
    slopes, path = fit_slopes(problem, LASSO, lambdas)
    assert slopes.any(axis=1).tolist() == [False, True, True, True, True]
    for lam, beta, intercept in zip(lambdas, slopes, path.intercept, strict=True):
        eta = intercept + x @ beta
        gradient = x.T @ (problem.y - (eta if family == "gaussian" else expit(eta))) / ROW_COUNT
        for block in BLOCKS:
            threshold = lam * np.sqrt(len(block))
            if norm := np.linalg.norm(beta[block]):
                np.testing.assert_allclose(gradient[block], threshold * beta[block] / norm, atol=1e-4 * lam)
            else:
                assert np.linalg.norm(gradient[block]) <= threshold


def test_groups_do_not_change_ridge():
    problem = build_problem(*create_orthonormal_data(np.arange(8.0)))
    ungrouped = replace(problem, blocks=replace(problem.blocks, groups=()))
    arguments = (Penalty.from_name("ridge"), np.array([3.0, 0.5]))
    np.testing.assert_allclose(fit_slopes(problem, *arguments)[0], fit_slopes(ungrouped, *arguments)[0], atol=1e-9)


@pytest.mark.parametrize(("excluded_variable", "expected_columns"), [(None, [0, 3, 6, 7]), (3, [2, 6])])
def test_best_subset_counts_and_excludes_a_group_as_one_variable(excluded_variable, expected_columns):
    beta = np.array([0.5, 0.0, 0.6, 0.5, 0.0, 0.1, 0.7, 0.5])
    solver = create_grouped_solver(build_problem(*create_orthonormal_data(beta)))
    (fit,) = fit_best_subsets(solver, solver.all_folds[None], 2, excluded_variable=excluded_variable)
    assert fit.columns.tolist() == expected_columns
    np.testing.assert_allclose(fit.slopes[0], beta[expected_columns], rtol=0.02)
