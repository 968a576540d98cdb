"""Cox, multinomial and ordinal paths against optimality (KKT) conditions derived numerically from the deviance."""

import numpy as np
import pytest
from scipy import sparse

from shortlist.families import FAMILIES
from shortlist.solvers import full_hessian_path
from shortlist.solvers.penalties import LASSO, Penalty
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.solvers.solver import create_solver
from solvers.family_data import simulate_family_data

FULL_HESSIAN_FAMILY_NAMES = [name for name, family in FAMILIES.items() if not family.has_diagonal_hessian]
FORCED_VARIABLE = 6


def build_mixed_problem(family_name, row_count, column_count):
    """Return a dense matrix and its problem, which combines the features that the optimizer treats specially.

    They are missing values, a large mean, a dense block, a categorical, a forced variable, weights and penalty factors.
    """
    family, x, y = simulate_family_data(family_name, row_count, column_count, rho=0.6)
    rng = np.random.default_rng(2)
    indicators = np.eye(3)[np.digitize(x[:, 3], [-0.5, 0.8])]
    dense = np.hstack([x[:, 1:], x[:, :1] ** [1, 2, 3]])
    dense[:, 2] += 1e6
    dense[rng.random(row_count) < 0.1, 0] = np.nan
    variables = np.arange(column_count + 1)
    blocks = VariableBlocks(
        starts=np.append(np.arange(column_count), [column_count + 2, column_count + 5]),
        forced=variables == FORCED_VARIABLE,
        sum_to_one=variables == variables[-1],
        custom_penalty_factors=rng.uniform(0.7, 1.5, len(variables)),
    )
    matrix = PredictorMatrix.from_columns(dense.T, sparse.csc_array(indicators))
    weights = rng.uniform(0.5, 1.5, row_count)
    return np.hstack([dense, indicators]), Problem(matrix, blocks, family, y, weights, np.zeros(row_count))


def impute_and_standardize_columns(x, weights):
    is_observed = ~np.isnan(x)
    mean = weights @ np.nan_to_num(x) / (weights @ is_observed)
    centered = np.where(is_observed, x - mean, 0)
    return centered / np.sqrt(weights @ centered**2)


def compute_kkt_violation(x, problem, row_mask, penalty, lam, path):
    """Return the largest optimality violation, as a fraction of `lam`, of the one-fit `path` on `row_mask`."""
    y = problem.y[row_mask]
    weights = problem.weights[row_mask] / problem.weights[row_mask].sum()
    z = impute_and_standardize_columns(x[row_mask], weights)
    beta = np.zeros((*path.beta.shape[1:-1], x.shape[1]))
    beta[..., path.columns] = path.beta[0]
    eta = beta @ z.T + path.intercept[0][..., None]

    def differentiate_log_likelihood(direction):
        deviance_below = problem.family.compute_total_deviance(y, eta - 1e-5 * direction, weights)
        deviance_above = problem.family.compute_total_deviance(y, eta + 1e-5 * direction, weights)
        return (deviance_below - deviance_above) / 4e-5

    has_several_predictors = eta.ndim > 1
    intercept_directions = np.eye(len(eta))[:, :, None] if has_several_predictors else [1]
    column_directions = z.T[:, None] if has_several_predictors else z.T
    if beta.ndim > 1:
        gradient = np.array(
            [differentiate_log_likelihood(selector * column_directions) for selector in intercept_directions]
        )
    else:
        gradient = differentiate_log_likelihood(column_directions)

    violations = [abs(differentiate_log_likelihood(direction)) for direction in intercept_directions]
    for variable, factor in enumerate(problem.blocks.penalty_factors):
        block = slice(*problem.blocks.starts[variable : variable + 2])
        norm = np.linalg.norm(beta[..., block])
        l1 = lam * penalty.l1_ratio * factor
        l2 = lam * (1 - penalty.l1_ratio) if factor > 0 else 0
        if norm:
            violations.append(np.linalg.norm(gradient[..., block] - (l2 + l1 / norm) * beta[..., block]))
        else:
            violations.append(np.linalg.norm(gradient[..., block]) - l1)
    return max(violations) / lam


@pytest.mark.slow
@pytest.mark.parametrize("family_name", FULL_HESSIAN_FAMILY_NAMES)
@pytest.mark.parametrize(
    ("penalty_name", "row_count", "column_count", "has_gram"),
    [("lasso", 900, 8, True), ("lasso", 120, 150, True), ("elastic_net", 120, 150, False), ("ridge", 80, 100, True)],
)
def test_kkt_conditions_hold_for_each_sample(family_name, penalty_name, row_count, column_count, has_gram, monkeypatch):
    if not has_gram:
        monkeypatch.setattr(full_hessian_path, "choose_max_gram_size", lambda problem: 0)
    x, problem = build_mixed_problem(family_name, row_count, column_count)
    penalty = Penalty.from_name(penalty_name)
    fold_id = np.arange(row_count) % 4
    samples = np.array([[1, 1, 1, 1], [1, 1, 1, 0], [0, 1, 0, 1]], bool)
    solver = create_solver(problem, fold_id)
    lambdas = solver.compute_lambda_max(penalty) * np.geomspace(1, 0.1 if column_count == 150 else 0.003, 20)
    first_parts = solver.fit_paths(samples, penalty, lambdas[:12])
    second_parts = solver.fit_paths(samples, penalty, lambdas[12:], warm_start=first_parts)
    paths = [first.concatenate(second) for first, second in zip(first_parts, second_parts, strict=True)]

    if penalty.is_sparse:
        assert np.flatnonzero(solver.compute_variable_norms(paths, 0)[0] > 1e-6).tolist() == [FORCED_VARIABLE]
        assert np.count_nonzero(solver.compute_variable_norms(paths, 1)[0]) > 1
    for fold_mask, path in zip(samples, paths, strict=True):
        assert path.converged.all()
        assert np.count_nonzero(path.column_norms[-1]) > 7
        for index in (0, 5, 12, 19):
            fit = path.take_lambdas([index])
            assert compute_kkt_violation(x, problem, fold_mask[fold_id], penalty, lambdas[index], fit) < 3e-3


@pytest.mark.slow
@pytest.mark.parametrize("family_name", FULL_HESSIAN_FAMILY_NAMES)
@pytest.mark.parametrize("penalty_name", ["mcp", "scad", "relaxed_lasso", "adaptive_lasso"])
def test_bias_reducing_penalties_have_lower_training_deviance_than_lasso(family_name, penalty_name):
    family, x, y = simulate_family_data(family_name, 300, 140)
    solver = create_solver(Problem.from_arrays(x, y, family))
    lambdas = solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.25, 10)
    penalty = Penalty.from_name(penalty_name, pilot_lambda=lambdas[-1] / 2)
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas)
    assert path.converged.all()
    assert path.columns[0] == 0
    if not penalty.kind.is_adaptive:  # its λ is on another scale
        (lasso_path,) = solver.fit_paths(solver.all_folds[None], LASSO, lambdas)
        measure = family.get_measure("deviance")
        lasso_deviance = solver.score_path(lasso_path, solver.all_folds, measure)[-1]
        assert solver.score_path(path, solver.all_folds, measure)[-1] < lasso_deviance


@pytest.mark.parametrize("family_name", ["multinomial", "ordinal"])
@pytest.mark.parametrize("absent_class", [0, 2])
def test_class_absent_from_training_rows_gets_near_zero_probability(family_name, absent_class):
    family, x, y = simulate_family_data(family_name, 200, 6)
    problem = Problem.from_arrays(x, y, family)
    solver = create_solver(problem, (y == absent_class).astype(int))
    (path,) = solver.fit_paths(np.array([[True, False]]), LASSO, np.geomspace(0.3, 0.01, 10))
    probabilities = family.compute_mean(path.predict(problem, np.arange(200)))
    assert path.converged.all()
    assert probabilities.min() >= 0
    assert probabilities[-1, absent_class].mean() < 0.01
