"""Tests of unpenalized Cox, multinomial and ordinal fits: robust covariances and Firth's correction."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from shortlist.design.row_source import InMemoryRowSource
from shortlist.design.row_structure import RowStructure
from shortlist.families.cox import Cox
from shortlist.families.multinomial import Multinomial
from shortlist.families.ordinal import Ordinal
from shortlist.inference.covariances import estimate_covariances
from shortlist.inference.maximum_likelihood import fit_unpenalized
from shortlist.solvers.problem import Problem
from simulate import simulate_arrays

parametrize_families = pytest.mark.parametrize(
    "family", [Cox(), Multinomial(tuple("abcd")), Ordinal(tuple("abcd"))], ids=lambda family: family.name
)


def fit_slopes(problem):
    """Return the unpenalized slopes of all columns of `problem`, in original units."""
    fit = fit_unpenalized(InMemoryRowSource(problem), np.arange(problem.matrix.column_count))
    return (fit.coefficients * fit.parameter_scales)[fit.parameter_columns >= 0]


def draw_normal(seed):
    return np.random.default_rng(seed).standard_normal(300)


@pytest.mark.slow
@parametrize_families
@pytest.mark.parametrize("group_size", [1, 25])
def test_robust_standard_errors_approximate_the_exact_jackknife(family, group_size):
    """The last column and part of the noise are constant within each group."""
    x, y = simulate_arrays(300, 6, family.name)
    groups = np.arange(300) // group_size
    # Sort the omitted predictor x0 by a noisy group effect, which correlates the errors within groups.
    noisy_group_ranks = np.argsort(np.argsort(draw_normal(3)[groups] + draw_normal(4)))
    order = np.argsort(x[:, 0])[noisy_group_ranks]
    problem = Problem.from_arrays(np.column_stack([x[order, 1:4], draw_normal(5)[groups]]), y[order], family)
    rows = InMemoryRowSource(problem, structure=RowStructure(300, groups=groups if group_size > 1 else None))

    fit = fit_unpenalized(rows, np.arange(4))
    standard_errors = np.sqrt(estimate_covariances(rows, fit).robust.diagonal()) * fit.parameter_scales
    deleted_slopes = [fit_slopes(problem.take_rows(np.flatnonzero(groups != group))) for group in np.unique(groups)]
    changes = np.array(deleted_slopes) - fit_slopes(problem)
    expected = np.sqrt(np.sum(changes**2, axis=0) * (1 - group_size / 300))
    assert_allclose(standard_errors[fit.parameter_columns >= 0], expected, rtol=0.1 if group_size == 1 else 0.25)


@parametrize_families
def test_separated_fit_minimizes_the_firth_objective(family):
    x, y = simulate_arrays(60, 5, family.name)
    is_extreme_outcome = y[:, 1] == 0 if y.ndim > 1 else y == 3
    separating_column = is_extreme_outcome & (x[:, 2] > 0)
    rows = InMemoryRowSource(Problem.from_arrays(np.column_stack([x[:, 1], separating_column]), y, family))
    fit = fit_unpenalized(rows, np.arange(2))

    def compute_firth_objective(coefficients):
        evaluated = fit.evaluate_at_coefficients(rows, coefficients)
        return evaluated.deviance - np.linalg.slogdet(evaluated.information)[1]

    assert fit.is_firth_corrected
    assert fit.separating_columns.tolist() == [1]
    assert_allclose(fit.coefficients, minimize(compute_firth_objective, 0.9 * fit.coefficients).x, atol=2e-3)
