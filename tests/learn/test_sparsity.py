"""The lesson on sparse and dense signals: its population, its fits and the claims of its conclusion."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.metrics import r2_score

from shortlist.learn import sparsity


@pytest.mark.parametrize("effect_count", sparsity.EFFECT_COUNTS)
def test_total_signal_is_independent_of_effect_count(effect_count):
    population = sparsity.build_population(effect_count)
    x, y = population.draw_sample(10_000, 0)
    assert np.count_nonzero(population.coefficients) == effect_count
    assert y.var() == pytest.approx(1, abs=0.05)
    assert r2_score(y, x @ population.coefficients) == pytest.approx(sparsity.TRUE_R2, abs=0.025)


@pytest.mark.slow
def test_lasso_slopes_and_test_r2_match_sklearn():
    population = sparsity.build_population(1)
    x, y = population.draw_sample(sparsity.ROW_COUNT, 0)
    std = x.std(axis=0)
    expected = Lasso(sparsity.fit_sample(x, y, "lasso").lambda_, tol=1e-10).fit(x / std, y)
    x_test, y_test = population.draw_sample(50_000, 100)
    actual = sparsity.compare_penalties(1).by_penalty["lasso"]
    assert actual.slopes[0] == pytest.approx(expected.coef_ / std, abs=1e-3)
    assert actual.selected_counts[0] == np.count_nonzero(expected.coef_)
    assert actual.test_r2[0] == pytest.approx(expected.score(x_test / std, y_test), abs=0.015)


@pytest.mark.slow
def test_sparse_signal_favors_lasso_and_gets_relaxed_lasso():
    outcomes = sparsity.compare_penalties(1).by_penalty
    assert outcomes["lasso"].mean_test_r2 > outcomes["ridge"].mean_test_r2 + 0.2
    assert outcomes["auto"].mean_test_r2 > outcomes["lasso"].mean_test_r2
    assert outcomes["auto"].mean_selected_count < 2
    assert outcomes["auto"].fitted_label_counts == [("Relaxed Lasso", sparsity.SAMPLE_COUNT)]


@pytest.mark.slow
def test_dense_signal_favors_ridge_and_gets_preconditioned_lasso():
    outcomes = sparsity.compare_penalties(sparsity.COLUMN_COUNT).by_penalty
    assert outcomes["ridge"].mean_test_r2 > outcomes["lasso"].mean_test_r2 + 0.08
    assert outcomes["ridge"].mean_test_r2 > outcomes["auto"].mean_test_r2 > 0.2
    assert outcomes["auto"].mean_selected_count < 0.7 * outcomes["lasso"].mean_selected_count
    assert outcomes["auto"].fitted_label_counts == [("Preconditioned Lasso", sparsity.SAMPLE_COUNT)]
