"""Nested cross-validation, and the boosting baseline on its folds."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shortlist
from shortlist.examples import textbook
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

SIGNALS = [f"x{j}" for j in range(5)]
LASSO = make_pipeline(StandardScaler(), Lasso(0.2, tol=1e-10))


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1} | choices)


def compute_squared_errors(estimator, frame):
    """Return each row's held-out squared error for `estimator` on `SIGNALS`, with the folds `frame["fold"]`."""
    predictions = cross_val_predict(estimator, frame[SIGNALS], frame["y"], cv=PredefinedSplit(frame["fold"]))
    return (frame["y"] - predictions) ** 2


def test_rmse_matches_sklearn_cross_validation():
    frame = build_frame(*simulate_arrays(120, 5), folds=4)
    metrics = run_selection(frame, fold_column="fold", lambdas=[0.2]).performance
    assert metrics["rmse"] ** 2 == pytest.approx(compute_squared_errors(LASSO, frame).mean(), rel=1e-4)
    ols_mse = compute_squared_errors(LinearRegression(), frame).mean()
    assert metrics["refit_rmse"] ** 2 == pytest.approx(ols_mse, rel=1e-6)


def test_rmse_standard_error_matches_the_delta_method_over_folds():
    frame = build_frame(*simulate_arrays(120, 5), folds=6)
    metrics = run_selection(frame, fold_column="fold", lambdas=[0.2]).performance
    fold_errors = compute_squared_errors(LASSO, frame).groupby(frame["fold"]).mean()
    assert metrics["rmse_se"] == pytest.approx(fold_errors.sem() / (2 * fold_errors.mean() ** 0.5), rel=0.05)


@pytest.mark.slow
def test_mean_r2_of_pure_noise_is_not_positive():
    rng = np.random.default_rng(0)
    frames = [build_frame(rng.standard_normal((40, 200)), rng.standard_normal(40)) for _ in range(10)]
    assert np.mean([run_selection(frame, rule="min", folds=5).performance["r2"] for frame in frames]) <= 0


@pytest.mark.slow
def test_large_table_tests_only_enough_folds_for_its_effective_size():
    frame = textbook(25_000, 6)
    metrics = run_selection(frame).performance
    assert metrics["folds"] == 2
    assert metrics["rows"] == 5000
    assert abs(metrics["r2"] - 17.25 / 18.25) < 0.005 + 3 * metrics["r2_se"]
    assert run_selection(frame.assign(site=np.arange(25_000) % 50), group="site").performance["rows"] == 25_000


@pytest.mark.slow
def test_boosting_accepts_weights_and_a_column_that_is_all_missing_in_a_fold():
    frame = textbook(300, 6).assign(w=np.linspace(1, 2, 300))
    frame["x5"] = frame["x5"].head(3)
    assert run_selection(frame, weights="w", keep=["x5"]).part("boosting")["r2"] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("is_nonlinear", [False, True])
def test_boosting_outperforms_linear_terms_only_on_a_nonlinear_outcome(is_nonlinear):
    frame = build_frame(*simulate_arrays(400, 5))
    if is_nonlinear:
        frame["y"] += 6 * frame["x0"].abs()
    result = run_selection(frame, folds=3)
    boosting = result.part("boosting")
    assert boosting["lead"] == pytest.approx(boosting["r2"] - result.performance["r2"])
    assert boosting["r2"] > 0.7
    assert (boosting["lead"] > 0) == is_nonlinear
