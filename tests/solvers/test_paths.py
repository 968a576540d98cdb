"""GLM regularization paths against closed forms, scikit-learn, and the optimality (KKT) conditions."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import lars_path

from shortlist.families import FAMILIES
from shortlist.solvers import glm_path, kernels
from shortlist.solvers.penalties import LASSO, Penalty, PenaltyShape
from shortlist.solvers.precompile import precompile_kernels
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.solvers.solver import DataMatrixSolver, SufficientStatsSolver, create_solver
from shortlist.solvers.sufficient_statistics import CrossProductLayout, compute_sufficient_stats
from simulate import simulate_arrays

GAUSSIAN = FAMILIES["gaussian"]
GLM_NAMES = [name for name, family in FAMILIES.items() if family.has_diagonal_hessian]


def standardize_columns(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def fit_full_path(solver, penalty, lambdas):
    """Fit all rows, assert convergence, and return the standardized coefficients of every column and the intercepts."""
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, np.asarray(lambdas, float))
    assert path.converged.all()
    beta = np.zeros((len(lambdas), solver.blocks.starts[-1]))
    beta[:, path.columns] = path.beta
    return beta, path.intercept


def disable_gram_matrices(monkeypatch):
    """Make working sets switch to residual mode as soon as they grow."""
    monkeypatch.setattr(glm_path, "choose_max_gram_size", lambda problem: 0)


def compute_penalty_derivative(penalty_name, norm, threshold):
    if penalty_name == "mcp":
        return np.maximum(0, threshold - norm / 3)
    if penalty_name == "scad":
        return np.minimum(threshold, np.maximum(0, (3.7 * threshold - norm) / 2.7))
    return threshold


def compute_kkt_violation(x, problem, penalty, lam, beta, intercept):
    """Return one fit's largest optimality violation as a fraction of `lam`, using only the family's deviance."""
    family = problem.family
    y = problem.y
    z = standardize_columns(x)

    def differentiate_log_likelihood(eta, step=1e-5):
        """Use central differences, so that the check is independent of the derivatives that the solver uses."""
        return (family.compute_unit_deviance(y, eta - step) - family.compute_unit_deviance(y, eta + step)) / (4 * step)

    null_eta = np.full(len(y), family.apply_link(y.mean()))
    derivative_change = differentiate_log_likelihood(null_eta - 0.01) - differentiate_log_likelihood(null_eta + 0.01)
    null_curvature = np.mean(derivative_change) / 0.02
    residuals = differentiate_log_likelihood(z @ beta + intercept)
    gradient = z.T @ residuals / len(y)
    l2 = lam * (1 - penalty.l1_ratio) / family.get_predictor_scale(y.std())
    if penalty.kind.shape != PenaltyShape.CONSTANT and not family.is_quadratic:
        l2 += 1e-6 * null_curvature  # SEPARATION_RIDGE

    violations = [abs(residuals.mean())]
    for variable, is_forced in enumerate(problem.blocks.forced):
        block = slice(*problem.blocks.starts[variable : variable + 2])
        norm = np.linalg.norm(beta[block])
        threshold = lam * penalty.l1_ratio * problem.blocks.penalty_factors[variable]
        l1 = compute_penalty_derivative(penalty.kind.name, norm * null_curvature, threshold)
        if is_forced:
            violations.append(np.linalg.norm(gradient[block]))
        elif norm:
            violations.append(np.linalg.norm(gradient[block] - (l2 + l1 / norm) * beta[block]))
        else:
            violations.append(np.linalg.norm(gradient[block]) - l1)
    return max(violations) / lam


def compute_path_kkt_violation(x, problem, penalty, lambdas, beta, intercepts):
    """Return the largest `compute_kkt_violation` along a path."""
    fits = zip(lambdas, beta, intercepts, strict=True)
    return np.max([compute_kkt_violation(x, problem, penalty, *fit) for fit in fits])


def build_block_problem(family_name, row_count, column_count):
    """Return a dense matrix and its problem: single columns, raw cubics, an orthonormal basis and a categorical.

    All but the first four variables have random penalty factors.
    """
    rng = np.random.default_rng(0)
    x, y = simulate_arrays(row_count, column_count, family_name, rho=0.5, seed=0)
    cubics = [(x[:, [j]] + 4) ** np.arange(1, 4) for j in (0, 2, 6)]
    powers = x[:, [1]] ** np.arange(1, 6)
    orthonormal_basis, _ = np.linalg.qr(powers - powers.mean(axis=0))
    dense = np.hstack([x[:, 3:], *cubics, orthonormal_basis])
    indicators = np.eye(3)[np.digitize(x[:, 3], [-0.5, 1])]
    widths = [1] * (column_count - 3) + [3, 3, 3, 5, 3]
    variables = np.arange(len(widths))
    blocks = VariableBlocks(
        starts=np.cumsum([0, *widths]),
        forced=np.zeros(len(widths), bool),
        sum_to_one=variables == variables[-1],
        custom_penalty_factors=np.where(variables < 4, 1.0, rng.uniform(0.5, 2, len(widths))),
    )
    matrix = PredictorMatrix.from_columns(dense.T, sparse.csc_array(indicators))
    problem = replace(Problem.from_arrays(x, y, FAMILIES[family_name]), matrix=matrix, blocks=blocks)
    return np.hstack([dense, indicators]), problem


@pytest.mark.parametrize(("row_count", "column_count", "rho"), [(100, 30, 0.5), (50, 400, 0.5), (80, 20, 0.999)])
def test_lasso_path_matches_lars(row_count, column_count, rho):
    x, y = simulate_arrays(row_count, column_count, rho=rho)
    knots, _, knot_beta = lars_path(standardize_columns(x), y - y.mean(), method="lasso", max_iter=30)
    midpoints = (knots[:-1] + knots[1:]) / 2
    expected = (knot_beta[:, :-1] + knot_beta[:, 1:]) / 2
    actual, _ = fit_full_path(create_solver(Problem.from_arrays(x, y, GAUSSIAN)), LASSO, midpoints)
    assert_allclose(actual.T, expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("row_count", "column_count"), [(60, 10), (30, 300)])
@pytest.mark.parametrize("forced_count", [0, 2])
def test_ridge_path_matches_closed_form(row_count, column_count, forced_count):
    x, y = simulate_arrays(row_count, column_count, rho=0.6)
    z = standardize_columns(x)
    is_forced = np.arange(column_count) < forced_count
    lambdas = [30, 1, 0.01]
    blocks = replace(VariableBlocks.from_column_count(column_count), forced=is_forced)
    problem = replace(Problem.from_arrays(x, y, GAUSSIAN), blocks=blocks)
    beta, intercepts = fit_full_path(create_solver(problem), Penalty.from_name("ridge"), lambdas)
    for lam, actual in zip(lambdas, beta, strict=True):
        expected = np.linalg.solve(z.T @ z / row_count + np.diag(~is_forced * lam / y.std()), z.T @ y / row_count)
        assert_allclose(actual, expected, atol=1e-9)
    assert_allclose(intercepts, y.mean())


@pytest.mark.parametrize("penalty_name", ["lasso", "mcp", "scad"])
def test_orthogonal_design_matches_thresholding_rule(penalty_name):
    noise = np.random.default_rng(0).standard_normal((200, 12))
    z = np.linalg.qr(noise - noise.mean(axis=0))[0] * np.sqrt(200)
    effects = np.array([0.2, -0.6, 0.9, 1.1, -1.5, 1.9, 2.1, -2.5, 2.9, 3.2, 3.6, -5])
    magnitudes = np.abs(effects)
    soft_thresholded = np.maximum(magnitudes - 1, 0)
    expected = {
        "lasso": soft_thresholded,
        "mcp": np.where(magnitudes <= 3, soft_thresholded / (1 - 1 / 3), magnitudes),
        "scad": np.select(
            [magnitudes <= 2, magnitudes <= 3.7], [soft_thresholded, (2.7 * magnitudes - 3.7) / 1.7], magnitudes
        ),
    }[penalty_name]
    solver = create_solver(Problem.from_arrays(z, z @ effects, GAUSSIAN))
    beta, _ = fit_full_path(solver, Penalty.from_name(penalty_name), [1.0])
    assert_allclose(beta[0], np.sign(effects) * expected, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("family_name", GLM_NAMES)
@pytest.mark.parametrize("penalty_name", ["lasso", "elastic_net", "mcp", "scad"])
@pytest.mark.parametrize(("seed", "column_count"), [(0, 12), (1, 200)])
def test_kkt_conditions_hold_with_categorical_and_forced_variables(family_name, penalty_name, seed, column_count):
    x, y = simulate_arrays(150, column_count, family_name, rho=0.7, seed=seed)
    noisy_y = y + 2 * y.std() * np.random.default_rng(seed).standard_normal(150)
    indicators = np.eye(4)[np.digitize(noisy_y, np.quantile(noisy_y, [0.15, 0.5, 0.9]))]
    variables = np.arange(column_count + 1)
    blocks = VariableBlocks(
        np.append(variables, column_count + 4), forced=variables == 7, sum_to_one=variables == column_count
    )
    matrix = PredictorMatrix.from_columns(x.T, sparse.csc_array(indicators))
    problem = replace(Problem.from_arrays(x, y, FAMILIES[family_name]), matrix=matrix, blocks=blocks)
    solver = create_solver(problem)
    penalty = Penalty.from_name(penalty_name)
    lambdas = solver.compute_lambda_max(penalty) * np.geomspace(1, 0.25 if column_count > 150 else 0.03, 15)
    beta, intercepts = fit_full_path(solver, penalty, lambdas)
    assert np.flatnonzero(beta[0]).tolist() == [7]
    assert np.count_nonzero(beta[-1]) >= 3
    assert compute_path_kkt_violation(np.hstack([x, indicators]), problem, penalty, lambdas, beta, intercepts) < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("family_name", GLM_NAMES)
@pytest.mark.parametrize("penalty_name", ["lasso", "elastic_net", "mcp"])
@pytest.mark.parametrize(
    ("row_count", "column_count", "has_gram"), [(400, 12, True), (150, 300, True), (150, 140, False)]
)
def test_kkt_conditions_hold_with_dense_blocks_and_penalty_factors(
    family_name, penalty_name, row_count, column_count, has_gram, monkeypatch
):
    if not has_gram:
        disable_gram_matrices(monkeypatch)
        monkeypatch.setattr(glm_path, "MAX_UNSCREENED_COLUMNS", 8)
    x, problem = build_block_problem(family_name, row_count, column_count)
    solver = DataMatrixSolver(problem, np.zeros(row_count, int), 1) if column_count > 12 else create_solver(problem)
    penalty = Penalty.from_name(penalty_name)
    min_lambda_ratio = 0.001 if column_count == 12 and penalty_name != "mcp" else 0.3
    lambdas = solver.compute_lambda_max(penalty) * np.geomspace(1, min_lambda_ratio, 25)
    beta, intercepts = fit_full_path(solver, penalty, lambdas)
    assert np.abs(beta[0]).max() < 1e-9
    assert beta[1].any()
    assert beta[-1, column_count - 3 : -3].any()  # a dense block has entered
    assert compute_path_kkt_violation(x, problem, penalty, lambdas, beta, intercepts) < 1e-3


@pytest.mark.slow
def test_residual_mode_converges_on_nearly_duplicate_columns(monkeypatch):
    """Without Anderson acceleration, coordinate descent would reach its limit on passes."""
    disable_gram_matrices(monkeypatch)
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 130))
    x[:, 1] = x[:, 0] + 0.003 * x[:, 1]
    y = 300 * (x[:, 1] - x[:, 0]) + x[:, 2] + rng.standard_normal(400)
    solver = DataMatrixSolver(Problem.from_arrays(x, y, GAUSSIAN), np.zeros(400, int), 1)
    (path,) = solver.fit_paths(solver.all_folds[None], LASSO, np.array([1e-8]))
    expected = np.linalg.lstsq(np.column_stack([x, np.ones(400)]), y)[0]
    assert path.converged.all()
    assert path.expand_slopes(130)[:3] == pytest.approx(expected[:3], rel=1e-3)


@pytest.mark.parametrize("family_name", ["gaussian", "binomial"])
def test_relaxed_path_stores_its_lasso_path_and_resumes_from_a_warm_start(family_name):
    _, problem = build_block_problem(family_name, 150, 200)
    solver = create_solver(problem)
    relaxed_lasso = Penalty.from_name("relaxed_lasso")
    lambdas = solver.compute_lambda_max(LASSO) * np.geomspace(0.9, 0.1, 20)
    samples = solver.all_folds[None]
    (lasso_path,) = solver.fit_paths(samples, LASSO, lambdas)
    (relaxed_path,) = solver.fit_paths(samples, relaxed_lasso, lambdas)
    (first_part,) = solver.fit_paths(samples, relaxed_lasso, lambdas[:12])
    (second_part,) = solver.fit_paths(samples, relaxed_lasso, lambdas[12:], warm_start=[first_part.last_fit])
    resumed_path = first_part.concatenate(second_part)
    assert_allclose(relaxed_path.selection_path.beta, lasso_path.beta, atol=1e-4)
    assert_allclose(resumed_path.selection_path.beta, lasso_path.beta, atol=1e-4)
    assert_allclose(resumed_path.beta, relaxed_path.beta, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_both_solvers_agree_with_missing_values_weights_and_large_means(seed):
    rng = np.random.default_rng(seed)
    x, y = simulate_arrays(90, 140, rho=rng.uniform(0, 0.95), seed=seed)
    x[rng.random(x.shape) < 0.05] = np.nan
    x = x * 10.0 ** rng.integers(-3, 4, 140)
    x[:, 2] += 1e6
    problem = replace(Problem.from_arrays(x, y + 1e9, GAUSSIAN), weights=rng.uniform(0.2, 2, 90))
    fold_id = np.arange(90) % 3
    train_masks = ~np.eye(3, dtype=bool)
    matrix_solver = DataMatrixSolver(problem, fold_id, 3)
    statistics = compute_sufficient_stats(problem, CrossProductLayout.from_problem(problem), fold_id, 3)
    statistics_solver = SufficientStatsSolver(statistics, problem.blocks, 90)
    lambdas = matrix_solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.05, 25)
    deviance = GAUSSIAN.get_measure("deviance")

    def score_folds(solver):
        paths = solver.fit_paths(train_masks, LASSO, lambdas, tolerance=1e-8)
        return [solver.score_path(path, ~mask, deviance) for path, mask in zip(paths, train_masks, strict=True)]

    assert_allclose(score_folds(matrix_solver), score_folds(statistics_solver), rtol=1e-5)


@pytest.mark.parametrize("family_name", GLM_NAMES)
def test_residual_mode_matches_gram_mode(family_name, monkeypatch):
    x, y = simulate_arrays(200, 500, family_name, density=0.2)
    dense_solver = create_solver(Problem.from_arrays(x, y, FAMILIES[family_name]))
    lambdas = dense_solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.05, 30)
    expected, _ = fit_full_path(dense_solver, LASSO, lambdas)
    disable_gram_matrices(monkeypatch)
    monkeypatch.setattr(glm_path, "MAX_UNSCREENED_COLUMNS", 8)
    sparse_solver = create_solver(Problem.from_arrays(sparse.csc_array(x), y, FAMILIES[family_name]))
    actual, _ = fit_full_path(sparse_solver, LASSO, lambdas)
    assert np.count_nonzero(expected[-1]) > 50
    assert_allclose(actual, expected, atol=1e-3)


def test_outlier_in_held_out_fold_does_not_reduce_training_precision():
    x, y = simulate_arrays(60, 6)
    fold_id = np.arange(60) % 2
    x_with_outlier = x.copy()
    x_with_outlier[1, 0] = 1e12

    def fit_first_fold(values):
        solver = create_solver(Problem.from_arrays(values, y, GAUSSIAN), fold_id)
        (path,) = solver.fit_paths(np.array([[True, False]]), LASSO, np.array([0.1]))
        return path.slopes

    assert_allclose(fit_first_fold(x_with_outlier), fit_first_fold(x), rtol=1e-9)


def test_reaching_the_step_limit_is_reported_as_not_converged(monkeypatch):
    monkeypatch.setattr(glm_path, "MAX_NEWTON_STEPS", 1)
    solver = create_solver(Problem.from_arrays(*simulate_arrays(100, 10, "binomial"), FAMILIES["binomial"]))
    (path,) = solver.fit_paths(solver.all_folds[None], LASSO, np.array([0.01]))
    assert not path.converged.any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_screening_keeps_all_active_dense_categorical_and_sparse_variables(seed):
    x, y = simulate_arrays(80, 300, rho=0.5, seed=seed)
    indicators = np.eye(3)[np.arange(80) % 3]
    word_indicators = (np.random.default_rng(seed).random((80, 60)) < 0.2).astype(float)
    y = y + 3 * indicators[:, 0] + 4 * word_indicators[:, 30]
    sparse_columns = np.hstack([indicators, word_indicators])
    starts = np.concatenate([np.arange(301), np.arange(303, 364)])
    blocks = VariableBlocks(starts, forced=np.zeros(361, bool), sum_to_one=np.diff(starts) > 1)
    matrix = PredictorMatrix.from_columns(x.T, sparse.csc_array(sparse_columns))
    problem = replace(Problem.from_arrays(x, y, GAUSSIAN), matrix=matrix, blocks=blocks)
    solver = create_solver(problem)
    lambdas = solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.02, 60)
    beta, intercepts = fit_full_path(solver, LASSO, lambdas)
    assert beta[-1, [300, 333]].all()
    assert compute_path_kkt_violation(np.hstack([x, sparse_columns]), problem, LASSO, lambdas, beta, intercepts) < 1e-4


@pytest.mark.parametrize("family_name", ["binomial", "poisson"])
def test_kkt_conditions_hold_for_each_sample_that_shares_a_gram_matrix(family_name):
    x, y = simulate_arrays(2000, 10, family_name, rho=0.5, density=0.3)
    fold_id = np.arange(2000) % 4
    samples = np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0]], bool)
    solver = create_solver(Problem.from_arrays(x, y, FAMILIES[family_name]), fold_id)
    lambdas = solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.01, 30)
    for fold_mask, path in zip(samples, solver.fit_paths(samples, LASSO, lambdas), strict=True):
        row_mask = fold_mask[fold_id]
        sample_problem = Problem.from_arrays(x[row_mask], y[row_mask], FAMILIES[family_name])
        beta = np.zeros((30, 10))
        beta[:, path.columns] = path.beta
        assert np.count_nonzero(beta[-1]) >= 5
        assert compute_path_kkt_violation(x[row_mask], sample_problem, LASSO, lambdas, beta, path.intercept) < 2e-3


@pytest.mark.parametrize("penalty_name", ["lasso", "elastic_net"])
def test_round_off_does_not_accumulate_over_many_cholesky_updates(penalty_name):
    """Hundreds of variables enter and leave one factor, and the gradient is only ever updated, never recomputed."""
    x, y = simulate_arrays(170, 151, rho=0.95)
    problem = Problem.from_arrays(x, y, GAUSSIAN)
    penalty = Penalty.from_name(penalty_name)
    solver = create_solver(problem)
    lambdas = solver.compute_lambda_max(penalty) * np.geomspace(1, 1e-5, 60)
    beta, intercepts = fit_full_path(solver, penalty, lambdas)
    exit_count = ((beta[:-1] != 0) & (beta[1:] == 0)).sum()
    assert np.count_nonzero(beta[-1]) > 140
    assert exit_count > 20
    assert compute_path_kkt_violation(x, problem, penalty, lambdas, beta, intercepts) < 2e-5


def test_precompilation_leaves_one_signature_for_each_kernel():
    precompile_kernels()
    entry_points = (
        kernels.solve_least_squares,
        kernels.take_newton_step,
        kernels.compute_linear_predictors,
        kernels.store_residuals,
        kernels.score_candidates,
        kernels.update_basis,
        kernels.compute_gradients,
        kernels.add_to_working_sets,
        kernels.prune_working_sets,
        kernels.sum_weighted_moments,
        kernels.summarize_columns,
    )
    signature_counts = {kernel.__name__: len(kernel.signatures) for kernel in entry_points}
    assert signature_counts == dict.fromkeys(signature_counts, 1)
