"""After down-weighting, the intercept is refitted so that the mean prediction is unbiased."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from shortlist.persistence.model_file import serialize_model


def simulate_predictors(rng):
    return pd.DataFrame(rng.standard_normal((300, 3)), columns=list("abc"))


def simulate_frame_with_moderate_outliers(family):
    """Return a frame of `family` whose outcome is quadrupled in two rows with a low `a`, and has a missing `b`."""
    rng = np.random.default_rng(0)
    frame = simulate_predictors(rng).assign(years=rng.uniform(1, 1.5, 300))
    frame.loc[[7, 41], ["a", "b"]] = -1, 0
    mean = np.exp(3 + 0.3 * frame.a - 0.2 * frame.b)
    y = rng.poisson(mean * frame.years) if family == "poisson" else mean * rng.gamma(50, 1 / 50, 300)
    frame["y"] = y * np.where(frame.index.isin([7, 41]), 4, 1)
    frame.loc[100, "b"] = np.nan
    return frame


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", repeats=1, folds=5, **choices)


def assert_exports_match(result, frame):
    """Assert that model.json and the pipeline of `result` give its predictions for `frame`."""
    expected = result.predict(frame)
    assert_allclose(shortlist.read_model(serialize_model(result.analysis)).predict(frame), expected)
    assert_allclose(result.pipeline.predict(frame), expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("choices", [{"family": "gaussian"}, {"family": "poisson", "exposure": "years"}])
def test_mean_prediction_equals_the_mean_outcome(choices):
    frame = simulate_frame_with_moderate_outliers(choices["family"])
    result = run_selection(frame, **choices)
    assert 8 in result.outliers.index
    assert result.predict(frame).mean() == pytest.approx(frame.y.mean())
    assert_exports_match(result, frame)


@pytest.mark.slow
def test_gamma_intercept_is_the_maximum_likelihood_estimate_at_full_weights():
    frame = simulate_frame_with_moderate_outliers("gamma")
    result = run_selection(frame, family="gamma")
    assert sorted(result.outliers.index) == [8, 42]
    offset = np.log(result.predict(frame)) - result.intercept
    expected = sm.GLM(frame.y, np.ones(300), sm.families.Gamma(sm.families.links.Log()), offset).fit().params.item()
    assert result.intercept == pytest.approx(expected)
    assert_exports_match(result, frame)


def test_smearing_factor_uses_full_weights():
    frame = simulate_frame_with_moderate_outliers("gaussian")
    result = run_selection(frame, log_outcome=True)
    assert sorted(result.outliers.index) == [8, 42]
    assert np.mean(frame.y / result.predict(frame)) == pytest.approx(1)
    assert_exports_match(result, frame)


@pytest.mark.slow
@pytest.mark.parametrize(
    "choices", [{"family": "gaussian"}, {"winsorize": False}, {"family": "gamma"}, {"family": "poisson"}]
)
def test_gross_outlier_does_not_shift_the_predictions(choices):
    frame = simulate_frame_with_moderate_outliers(choices.get("family")).drop(index=[7, 41], columns="years")
    contaminated = frame.assign(y=frame.y.mask(frame.index == 200, 100 * frame.y))
    expected = run_selection(frame, **choices).predict(frame).mean()
    assert run_selection(contaminated, **choices).predict(frame).mean() == pytest.approx(expected, rel=0.01)


def test_gross_outlier_on_the_original_scale_does_not_inflate_the_smearing_factor():
    rng = np.random.default_rng(0)
    frame = simulate_predictors(rng)
    frame.loc[7, "a"] = -2
    frame["y"] = np.exp(2 * frame.a + 0.5 * rng.standard_normal(300))
    contaminated = frame.assign(y=frame.y.mask(frame.index == 7, 1000 * frame.y))
    result = run_selection(contaminated, log_outcome=True)
    assert result.outliers.index.tolist() == [8]
    assert result.selection.model.smearing == pytest.approx(np.exp(0.5**2 / 2), rel=0.05)


@pytest.mark.slow
def test_nested_cv_predictions_are_unbiased_for_a_lognormal_outcome():
    rng = np.random.default_rng(1)
    frame = simulate_predictors(rng)
    frame["y"] = np.exp(0.5 * frame.a + 1.5 * rng.standard_normal(300))
    result = run_selection(frame)
    assert np.average(frame.y, weights=result.selection.prepared.row_factors) < 0.95 * frame.y.mean()
    assert result.performance.predictions.predict_mean().mean() == pytest.approx(frame.y.mean(), rel=0.02)
