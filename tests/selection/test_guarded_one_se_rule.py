"""The guarded 1-SE rule, on synthetic cross-validation curves with a known correct index."""

from dataclasses import replace

import numpy as np
import pytest

import shortlist
from shortlist.families import FAMILIES
from shortlist.selection.cv_curve import CVCurve, FoldScores
from shortlist.selection.lambda_rules import choose_guarded_one_se_index, has_significant_variable
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks
from shortlist.solvers.solver import create_solver
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

# With ten folds, deviations of ±s give a standard error of s / 3.
FOLD_SIGNS = np.tile([1.0, -1.0], 5)[:, None]


def make_curve(means, shared_deviation=0.0, lambda_deviations=0.0):
    """Build a curve of `means` whose fold errors deviate by ±(`shared_deviation` + that λ's `lambda_deviations`).

    Its only variable enters at the second λ.
    """
    values = np.array(means, float) + FOLD_SIGNS * (shared_deviation + np.array(lambda_deviations))
    measure = FAMILIES["gaussian"].get_measure("deviance")
    lambda_count = len(means)
    beta = np.arange(lambda_count, dtype=float)[:, None]
    path = RegularizationPath(
        np.array([0]), beta, np.zeros(1), np.ones(1), np.zeros(lambda_count), np.ones(lambda_count)
    )
    lambdas = np.arange(lambda_count, 0, -1.0)
    scores = FoldScores(values, np.ones(10))
    return CVCurve(None, measure, VariableBlocks.from_column_count(1), lambdas, (scores,), path, 0)


def test_lambda_that_reverses_the_sign_of_a_suppressor_is_rejected():
    curve = make_curve([20, 10.1, 10.05, 10.02, 10], shared_deviation=3)
    curve = replace(curve, path=replace(curve.path, beta=np.array([[0.0], [1], [0.5], [-0.5], [-1]])))
    assert choose_guarded_one_se_index(curve) == 1
    assert choose_guarded_one_se_index(replace(curve, suppressors=(0,))) == 3


def test_variance_shared_by_every_lambda_does_not_select_the_null_model():
    curve = make_curve([20, 15, 11, 10.15, 10, 10.1], shared_deviation=60)
    assert curve.one_se_index == 0
    assert choose_guarded_one_se_index(curve) == 3  # within 2% of the gain of 10


def test_loss_within_two_paired_standard_errors_is_accepted():
    means = [21, 15, 11, 10.15, 10]
    assert choose_guarded_one_se_index(make_curve(means, 60, [0, 0, 1.6, 0, 0])) == 2
    assert choose_guarded_one_se_index(make_curve(means, 60, [0, 0, 1.4, 0, 0])) == 3


def test_loss_never_exceeds_10_percent_of_the_gain():
    assert choose_guarded_one_se_index(make_curve([19, 15, 11, 10.15, 10], 60, [0, 9, 9, 0, 0])) == 3


def test_loss_never_exceeds_one_standard_error():
    curve = make_curve([20, 15, 10.19, 10.05, 10], shared_deviation=0.3)
    assert choose_guarded_one_se_index(curve) == curve.one_se_index == 3


def test_insignificant_gain_falls_back_to_the_one_se_rule():
    assert choose_guarded_one_se_index(make_curve([11, 10.5, 10], 60, [1.01, 0, 0])) == 0
    assert choose_guarded_one_se_index(make_curve([11, 10.5, 10], 60, [0.99, 0, 0])) == 2


def test_relaxed_lasso_selects_the_null_model_if_its_lasso_does():
    relaxed = make_curve([12, 11, 10], 0.3)
    lasso = make_curve([10.05, 10.02, 10], 0.3, [1, 0, 0])
    assert choose_guarded_one_se_index(relaxed) == 2
    assert choose_guarded_one_se_index(replace(relaxed, selection_repeats=lasso.repeats)) == 0


def test_significant_gain_never_selects_the_null_model():
    relaxed = make_curve([10, 10, 10.1], 0.3)
    lasso = make_curve([20, 12, 10.2], 0.3)
    assert choose_guarded_one_se_index(replace(relaxed, selection_repeats=lasso.repeats)) == 1


def test_selection_scores_of_relaxed_lasso_match_the_ordinary_lasso():
    frame = build_frame(*simulate_arrays(120, 10))
    lasso = shortlist.select(frame, "y", repeats=1, **TEXTBOOK_SETTINGS)
    relaxed = shortlist.select(frame, "y", repeats=1, lambdas=lasso.cv["lambda"], shapes=False, penalty="relaxed_lasso")
    expected = lasso.selection.curve.repeats[0].values
    np.testing.assert_allclose(relaxed.selection.curve.selection_repeats[0].values, expected, rtol=1e-3)


def test_significant_variable_lowers_the_gain_threshold():
    curve = make_curve([11, 10.5, 10], 60, [1.4, 0, 0])
    assert choose_guarded_one_se_index(curve) == 0
    assert choose_guarded_one_se_index(curve, has_signal=True) == 2


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("correlation", [0.15, 0.17])
def test_score_test_uses_the_bonferroni_critical_value(family, correlation):
    """The statistic is `correlation` times √400, and the 1% critical value for 10 candidates is 3.29."""
    y = np.arange(400.0) % 2
    basis = np.linalg.qr(np.column_stack([np.ones(400), y, np.random.default_rng(0).standard_normal((400, 10))]))[0]
    x = basis[:, 2:].copy()
    x[:, 0] = correlation * basis[:, 1] + np.sqrt(1 - correlation**2) * x[:, 0]
    solver = create_solver(Problem.from_arrays(x, y, FAMILIES[family]))
    assert has_significant_variable(solver) == (correlation * 20 > 3.29)
