"""Cross-validation of each penalty: repeats, the λ grid, the measures and the information criteria."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

import shortlist
from shortlist.examples import textbook
from shortlist.families import FAMILIES
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | choices)


@pytest.mark.slow
def test_grouped_folds_exclude_subject_level_noise():
    rng = np.random.default_rng(0)
    subject = np.arange(480) // 12
    frame = pd.DataFrame(rng.standard_normal((40, 30))[subject]).add_prefix("noise")
    frame = frame.assign(subject=subject, dose=rng.standard_normal(480))
    frame["y"] = frame["dose"] + rng.standard_normal(40)[subject] + 0.5 * rng.standard_normal(480)
    assert len(run_selection(frame.drop(columns="subject"), undo="subjects").selected) > 15
    assert run_selection(frame, group="subject").selected == ["dose"]


@pytest.mark.slow
def test_repeats_reduce_the_variance_of_lambda_but_not_the_standard_error():
    frame = textbook()
    single = [run_selection(frame, seed=seed, repeats=1).selection for seed in range(6)]
    repeated = [run_selection(frame, seed=seed, repeats=None).selection for seed in range(6)]
    assert np.std([fit.lambda_index for fit in repeated]) < np.std([fit.lambda_index for fit in single])
    expected_se = np.mean([fit.curve.se[30] for fit in single])
    assert np.mean([fit.curve.se[30] for fit in repeated]) == pytest.approx(expected_se, rel=0.2)


def test_user_defined_folds_are_not_repeated():
    frame = textbook()
    result = run_selection(frame.assign(fold=frame.index % 5), fold_column="fold")
    assert len(result.selection.curve.repeats) == 1


def test_grid_is_extended_when_the_minimum_is_at_its_last_lambda():
    x, _ = simulate_arrays(100, 150)
    y = x[:, :3] @ [100, 1, 0.3] + 0.05 * np.random.default_rng(1).standard_normal(100)
    result = run_selection(build_frame(x, y), repeats=1)
    assert 100 <= result.selection.curve.best_index < len(result.cv) - 1
    assert result.selected[:3] == ["x0", "x1", "x2"]
    single_stage_result = run_selection(build_frame(x, y), repeats=1, lambdas=result.cv["lambda"])
    assert_allclose(result.cv["mean"], single_stage_result.cv["mean"], rtol=1e-3)


@pytest.mark.slow
def test_cross_validated_l1_ratio_has_the_lowest_error():
    frame = build_frame(*simulate_arrays(80, 30, rho=0.9))
    tuned = run_selection(frame, penalty="elastic_net", l1_ratio="cv", repeats=1)
    for l1_ratio in (0.1, 0.5, 1.0):
        fixed = run_selection(frame, penalty="elastic_net", l1_ratio=l1_ratio, repeats=1)
        assert tuned.cv["mean"].min() <= fixed.cv["mean"].min()


@pytest.mark.parametrize("rule", ["aicc", "bic"])
def test_information_criterion_matches_its_formula(rule):
    frame = textbook()
    result = run_selection(frame, repeats=1, rule=rule)
    fits = [result.at(lambda_) for lambda_ in result.cv["lambda"]]
    x = frame.iloc[:, :50]
    mse = np.array([np.mean((frame["y"] - x @ fit.coefficients - fit.intercept) ** 2) for fit in fits])
    k = result.cv["n_selected"].to_numpy() + 1
    complexity_penalty = k * np.log(100) if rule == "bic" else 2 * k + 2 * k * (k + 1) / (100 - k - 1)
    assert result.selection.lambda_index == np.argmin(100 * np.log(mse) + complexity_penalty)


def test_weighted_auc_with_ties_matches_sklearn():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 50).astype(float)
    etas = rng.integers(0, 6, (2, 50)).astype(float)
    weights = rng.random(50)
    expected = [roc_auc_score(y, eta, sample_weight=weights) for eta in etas]
    assert_allclose(FAMILIES["binomial"].get_measure("auc").score(y, etas, weights), expected)


def test_min_rule_maximizes_auc():
    result = run_selection(build_frame(*simulate_arrays(200, 20, "binomial")), measure="auc", rule="min", repeats=1)
    assert result.cv["mean"][result.selection.lambda_index] == result.cv["mean"].max() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("penalty", ["adaptive_lasso", "relaxed_lasso", "mcp", "scad"])
def test_low_bias_penalties_recover_the_support_with_few_false_positives(penalty):
    supports = [
        run_selection(textbook(seed=seed), penalty=penalty, repeats=1).selection.active_variables
        for seed in range(1, 31)
    ]
    assert np.mean([np.sum(support >= 5) for support in supports]) <= 1
    assert np.mean([np.sum(support < 5) == 5 for support in supports]) >= 0.9


@pytest.mark.slow
def test_relaxed_lasso_removes_90_percent_of_the_shrinkage():
    frame = textbook()
    lasso = run_selection(frame, penalty="lasso", lambdas=[0.5])
    relaxed = run_selection(frame, penalty="relaxed_lasso", lambdas=[0.5])
    names = lasso.selected
    ols_coefficients = LinearRegression().fit(frame[names], frame["y"]).coef_
    assert relaxed.selected == names
    assert_allclose(relaxed.coefficients[names], 0.9 * ols_coefficients + 0.1 * lasso.coefficients[names], atol=1e-6)


@pytest.mark.slow
def test_adaptive_weights_are_fitted_without_the_held_out_rows():
    rng = np.random.default_rng(0)
    error_ratios = []
    for _ in range(6):
        frame = build_frame(rng.standard_normal((50, 500)), rng.standard_normal(50))
        errors = run_selection(frame, penalty="adaptive_lasso", repeats=1).cv["mean"]
        error_ratios.append(errors.iloc[-1] / frame["y"].var())
    assert np.mean(error_ratios) > 0.95


@pytest.mark.slow
def test_early_stopping_chooses_the_same_lambda_as_the_full_grid():
    frame = build_frame(*simulate_arrays(400, 30, "binomial"))
    actual = shortlist.select(frame, "y", penalty="relaxed_lasso", repeats=1).selection
    lambdas = actual.curve.lambdas
    full_grid = lambdas[0] * (lambdas[1] / lambdas[0]) ** np.arange(100)
    expected = shortlist.select(frame, "y", penalty="relaxed_lasso", repeats=1, lambdas=full_grid).selection
    assert len(lambdas) <= 50
    assert actual.lambda_index == expected.lambda_index
    assert actual.curve.best_index == expected.curve.best_index
    assert actual.selected == expected.selected
