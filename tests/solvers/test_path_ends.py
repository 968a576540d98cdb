"""Paths that end before their last λ: by cancellation, or at a saturated Cox fit."""

import threading

import numpy as np
import pytest

from shortlist.families import FAMILIES
from shortlist.solvers import full_hessian_path
from shortlist.solvers import ridge as ridge_module
from shortlist.solvers.full_hessian_path import FullHessianOptimizer
from shortlist.solvers.newton_ridge import RidgeProblem
from shortlist.solvers.penalties import LASSO, Penalty
from shortlist.solvers.problem import Problem
from shortlist.solvers.solver import create_solver
from simulate import simulate_arrays


class CancelledError(Exception):
    pass


def build_solver(family_name, row_count, column_count):
    x, y = simulate_arrays(row_count, column_count, family_name)
    return create_solver(Problem.from_arrays(x, y, FAMILIES[family_name].replace_parameters(classes=tuple("abcd"))))


def record_calls(monkeypatch, owner, method_name, events):
    method = getattr(owner, method_name)
    monkeypatch.setattr(owner, method_name, lambda *arguments: (events.append("work"), method(*arguments))[1])


@pytest.mark.parametrize("family_name", ["cox", "multinomial", "ordinal"])
@pytest.mark.parametrize(("penalty_name", "has_gram"), [("lasso", True), ("lasso", False), ("ridge", True)])
def test_fit_at_one_lambda_can_be_cancelled_between_its_steps(family_name, penalty_name, has_gram, monkeypatch):
    if not has_gram:
        monkeypatch.setattr(full_hessian_path, "choose_max_gram_size", lambda problem: 0)
    solver = build_solver(family_name, 50, 150)
    lambdas = np.array([solver.compute_lambda_max(LASSO) / 3])
    events = []
    record_calls(monkeypatch, FullHessianOptimizer, "_update_gradients", events)
    record_calls(monkeypatch, type(solver.family), "compute_information", events)

    def cancel_after_some_work(fraction, status_text):
        events.append("callback")
        if events.count("work") >= 2:
            raise CancelledError

    with pytest.raises(CancelledError):
        solver.fit_paths(
            solver.all_folds[None], Penalty.from_name(penalty_name), lambdas, progress=cancel_after_some_work
        )
    assert events.count("work") == 2


def test_large_eigendecomposition_can_be_cancelled_before_it_returns(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(ridge_module, "MAX_UNINTERRUPTED_EIGEN_SIZE", 0)
    np.testing.assert_allclose(ridge_module.compute_eigenpairs(np.diag([0.0, 2.0, 1.0]))[0], [1, 2])
    monkeypatch.setattr(np.linalg, "eigh", lambda gram: release.wait())

    def cancel(fraction, status_text):
        raise CancelledError

    try:
        with pytest.raises(CancelledError):
            ridge_module.compute_eigenpairs(np.eye(2), cancel)
    finally:
        release.set()


@pytest.mark.slow
@pytest.mark.parametrize(("penalty_name", "decades"), [("mcp", 2), ("scad", 2), ("ridge", 9)])
def test_wide_cox_path_ends_at_its_first_saturated_fit(penalty_name, decades):
    solver = build_solver("cox", 100, 400)
    penalty = Penalty.from_name(penalty_name)
    lambdas = solver.compute_lambda_max(penalty) * np.logspace(0, -decades, 60)
    (path,) = solver.fit_paths(solver.all_folds[None], penalty, lambdas)
    end = np.argmin(path.converged)
    assert end > 5
    assert not path.converged[end:].any()
    assert (path.beta[end:] == path.beta[end]).all()
    assert 5 < path.predict(solver.problem, np.arange(100))[end].std() < 100


@pytest.mark.slow
def test_fista_stays_bounded_when_a_concave_penalty_separates_the_classes(monkeypatch):
    monkeypatch.setattr(full_hessian_path, "choose_max_gram_size", lambda problem: 0)
    solver = build_solver("multinomial", 100, 1000)
    lambdas = solver.compute_lambda_max(LASSO) * np.geomspace(1, 0.1, 30)
    (path,) = solver.fit_paths(solver.all_folds[None], Penalty.from_name("scad"), lambdas)
    assert path.converged.all()
    assert np.abs(path.beta).max() < 100


@pytest.mark.parametrize("family_name", ["cox", "multinomial", "ordinal"])
def test_extrapolated_ridge_path_equals_separate_fits(family_name):
    x, y = simulate_arrays(40, 30, family_name)
    family = FAMILIES[family_name].replace_parameters(classes=tuple("abcd")).penalized_family
    ridge = RidgeProblem(family, (x - x.mean(axis=0)).T, 0, y, np.full(40, 1 / 40), np.zeros(40))
    l2_values = np.geomspace(10, 0.01, 30)
    fits = list(ridge.solve_path(l2_values, 1e-12))
    for index in (10, 29):
        expected = ridge.solve(l2_values[index], tolerance=1e-14).parameters
        np.testing.assert_allclose(fits[index].parameters, expected, atol=1e-5)
