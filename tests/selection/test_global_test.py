"""The global test holds its size for each row structure, and detects sparse and dense signals."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from shortlist.design.row_structure import RowStructure
from shortlist.families import FAMILIES
from shortlist.selection import global_test
from shortlist.selection.global_test import compute_global_p_value
from shortlist.solvers.problem import Problem

ROW_COUNT = 60
GROUPS = np.arange(ROW_COUNT) // 4


def build_problem(x, y):
    return Problem.from_arrays(x, y, FAMILIES["gaussian"])


def simulate_null_case(kind, rng):
    """Return a problem in which no unforced column affects the outcome, and its row structure."""
    values = rng.standard_normal((ROW_COUNT, 21))
    structure = RowStructure(ROW_COUNT)
    if kind == "groups":
        values += 2 * rng.standard_normal((GROUPS.max() + 1, 21))[GROUPS]
        structure = replace(structure, groups=GROUPS)
    elif kind == "random_walks":
        values = values.cumsum(axis=0)
        structure = replace(structure, times=np.arange(ROW_COUNT))
    elif kind == "forced":
        values[:, 1:] += 2 * values[:, :1]
    problem = build_problem(values[:, :-1], values[:, -1])
    if kind == "forced":
        problem = replace(problem, blocks=replace(problem.blocks, forced=np.arange(20) == 0))
    elif kind == "weights":
        problem = replace(problem, weights=rng.lognormal(size=ROW_COUNT))
    return problem, structure


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["independent", "groups", "random_walks", "forced", "weights"])
def test_size_is_at_most_the_level(kind, monkeypatch):
    monkeypatch.setattr(global_test, "MAX_DRAWS", 199)
    rng = np.random.default_rng(0)
    p_values = np.array([compute_global_p_value(*simulate_null_case(kind, rng)) for _ in range(400)])
    assert 0.02 < np.mean(p_values <= 0.1) < 0.1 + 3 * np.sqrt(0.1 * 0.9 / 400)


@pytest.mark.parametrize("kind", ["groups", "random_walks"])
def test_ignoring_the_dependence_would_reject_most_true_nulls(kind):
    rng = np.random.default_rng(1)
    problems = [simulate_null_case(kind, rng)[0] for _ in range(10)]
    assert np.median([compute_global_p_value(problem, RowStructure(ROW_COUNT)) for problem in problems]) < 0.01


def test_one_column_gives_the_exact_permutation_p_value():
    x, y = np.random.default_rng(2).standard_normal((2, 7))
    y += 0.5 * x
    products = np.abs(np.array(list(itertools.permutations(y - y.mean()))) @ x)
    expected = np.mean(products >= products[0] - 1e-12)
    assert compute_global_p_value(build_problem(x[:, None], y), RowStructure(7)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("signal", ["sparse", "dense"])
def test_signal_is_detected_among_many_columns(signal):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 1000))
    factor = x[:, 0].copy()
    if signal == "dense":
        factor = rng.standard_normal(100)
        x[:, :300] += 0.3 * factor[:, None]
    problem = build_problem(x, 0.7 * factor + rng.standard_normal(100))
    assert compute_global_p_value(problem, RowStructure(100)) < 0.01
