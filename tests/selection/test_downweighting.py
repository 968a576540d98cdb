"""Outlying rows are down-weighted in variable selection, and keep their full weight in the refit and the metrics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import shortlist
from shortlist.families import FAMILIES
from shortlist.persistence.model_file import serialize_model
from shortlist.selection.robust import downweighting
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.solvers.problem import Problem
from shortlist.validation.term_comparison import compare_terms

SIGNALS = ["x0", "x1", "x2"]
OUTLIER_ROW_NUMBERS = [18, 60, 101, 199, 250]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **{"repeats": 1} | choices)


def simulate_linear_frame(rng, row_count=300):
    frame = pd.DataFrame(rng.standard_normal((row_count, 8))).add_prefix("x")
    return frame.assign(y=frame.eval("12 + 2 * x0 - x1 + 0.5 * x2") + rng.standard_normal(row_count))


def make_clean_frame():
    return simulate_linear_frame(np.random.default_rng(0))


def add_outliers(frame):
    """Return `frame` with the outcome multiplied by 10 in `OUTLIER_ROW_NUMBERS`."""
    return frame.assign(y=frame.y.mask(np.isin(frame.index + 1, OUTLIER_ROW_NUMBERS), 10 * frame.y))


def compute_weight_factors(frame):
    """Return the row weights that `downweight_outliers` gives the OLS fit of `frame.y` on `SIGNALS`."""
    x = frame[SIGNALS].to_numpy()
    model = WorkingModel(Problem.from_arrays(x, frame.y.to_numpy(), FAMILIES["gaussian"]), None)
    model.add_term("signals", x.T)
    model.fit()
    return downweighting.downweight_outliers(model, np.ones(len(frame)), np.zeros(len(frame), bool))


@pytest.fixture(scope="module")
def contaminated_result():
    return run_selection(add_outliers(make_clean_frame()))


def test_masked_outliers_do_not_change_the_selection(contaminated_result):
    assert contaminated_result.selected == run_selection(make_clean_frame()).selected == SIGNALS
    assert_allclose(contaminated_result.coefficients[SIGNALS], [2, -1, 0.5], atol=0.15)


def test_outliers_are_reported_with_their_outcomes_and_predictions(contaminated_result):
    frame = make_clean_frame()
    outliers = contaminated_result.outliers.sort_index()
    assert outliers.index.tolist() == OUTLIER_ROW_NUMBERS
    assert_allclose(outliers["outcome"], 10 * frame.y[outliers.index - 1])
    assert_allclose(outliers["expected"], contaminated_result.predict(frame.iloc[outliers.index - 1]))
    assert any(note.startswith("5 outlying rows") and "101" in note for note in contaminated_result.notes)


@pytest.mark.parametrize("choices", [{"downweight": False}, {"shapes": False}])
def test_outliers_change_the_selection_when_downweighting_is_disabled(choices):
    result = run_selection(add_outliers(make_clean_frame()), **choices)
    assert result.outliers.empty
    assert result.selected != SIGNALS


@pytest.mark.slow
def test_refit_and_metrics_use_full_weights(contaminated_result):
    frame = add_outliers(make_clean_frame())
    assert_allclose(contaminated_result.refit.params, sm.OLS(frame.y, sm.add_constant(frame[SIGNALS])).fit().params)
    residuals = frame.y - contaminated_result.predict(frame)
    assert contaminated_result.performance["rmse"] == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=0.01)


@pytest.mark.slow
def test_sensitivity_checks_use_the_reduced_weights(contaminated_result):
    expected = run_selection(make_clean_frame()).stability["frequency"]
    assert_allclose(contaminated_result.stability["frequency"][expected.index], expected, atol=0.25)
    assert contaminated_result.deciding_rows.empty


def test_penalized_fit_matches_sklearn_lasso_with_the_reported_weights():
    frame = add_outliers(make_clean_frame())
    result = run_selection(frame, penalty="lasso")
    weights = result.outliers["weight"].reindex(frame.index + 1, fill_value=1).to_numpy()
    x = frame.drop(columns="y")
    stds = np.sqrt(np.cov(x.T, aweights=weights, ddof=0).diagonal())
    lasso = Lasso(result.lambda_, tol=1e-12).fit(x / stds, frame.y, weights)
    assert_allclose(result.coefficients, lasso.coef_ / stds, atol=1e-4)


def test_model_file_and_pipeline_impute_with_the_downweighted_means():
    frame = add_outliers(make_clean_frame())
    frame = frame.assign(x1=frame.x1.mask(frame.index % 40 == 0))
    result = run_selection(frame)
    assert len(result.outliers) == 5
    expected = result.selection.solution.predict(result.selection.design.problem, np.arange(300))[0]
    assert_allclose(shortlist.read_model(serialize_model(result.analysis)).predict(frame), expected, atol=1e-10)
    assert_allclose(result.pipeline.predict(frame), expected, atol=1e-4)


def test_weight_is_inverse_to_the_squared_studentized_residual(monkeypatch):
    frame = make_clean_frame()
    frame.loc[7, ["x0", "y"]] = 5, 2
    t = sm.OLS(frame.y, sm.add_constant(frame[SIGNALS])).fit().get_influence().resid_studentized_external
    monkeypatch.setattr(downweighting, "MAX_REWEIGHTING_ROUNDS", 1)
    expected = np.where(frame.index == 7, (4 / t) ** 2, 1)
    assert_allclose(compute_weight_factors(frame), expected, rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_outliers_are_detected_in_log_link_families(family):
    rng = np.random.default_rng(0)
    frame = simulate_linear_frame(rng)
    mean = np.exp(3 + frame.eval("0.3 * x0 - 0.2 * x1 + 0.1 * x2"))
    frame["y"] = rng.poisson(mean) if family == "poisson" else mean * rng.gamma(25, 1 / 25, 300)
    result = run_selection(add_outliers(frame), family=family)
    assert result.selected == SIGNALS
    assert sorted(result.outliers.index) == OUTLIER_ROW_NUMBERS


@pytest.mark.slow
def test_gaussian_noise_is_not_downweighted_and_lognormal_mean_is_preserved():
    mean_ratios = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        frame = simulate_linear_frame(rng, 40 + 10 * seed)
        assert (compute_weight_factors(frame) == 1).all()
        y = rng.lognormal(size=len(frame))
        mean_ratios.append(np.average(y, weights=compute_weight_factors(frame.assign(y=y))) / y.mean())
    assert np.mean(mean_ratios) > 0.97


@pytest.mark.parametrize(("true_x0", "expected_outliers"), [(0.5, [8]), (2.5, [])])
def test_winsorized_row_is_downweighted_only_if_its_residual_stays_large(true_x0, expected_outliers):
    frame = make_clean_frame()
    frame.loc[7, "y"] = 12 + 2 * true_x0 - frame.x1[7] + 0.5 * frame.x2[7]
    frame.loc[7, "x0"] = 50
    result = run_selection(frame)
    assert [(cell.column, cell.row) for cell in result.selection.adjustments.winsorized_values] == [("x0", 8)]
    assert result.outliers.index.tolist() == expected_outliers


def test_large_sample_weight_does_not_make_a_row_an_outlier():
    frame = make_clean_frame()
    frame.loc[7, "y"] = 12 + 2 * frame.x0[7] - frame.x1[7] + 0.5 * frame.x2[7] + 3
    assert run_selection(frame.assign(w=np.where(frame.index == 7, 15, 1)), weights="w").outliers.empty


@pytest.mark.slow
def test_term_comparison_scores_every_fit_with_the_reference_weights(contaminated_result):
    """The outliers bias the linear fit slightly on the other rows, but would dominate its error at full weight."""
    frame = add_outliers(make_clean_frame())
    linear_result = run_selection(frame, shapes=False)

    weighted_errors = compare_terms(contaminated_result.selection).table["error"]
    expected = contaminated_result.cv["mean"][contaminated_result.selection.lambda_index]
    assert weighted_errors["automatic"] == pytest.approx(expected)
    assert weighted_errors["automatic"] < weighted_errors["straight"] < linear_result.cv["mean"].min() / 10

    unweighted_errors = compare_terms(linear_result.selection).table["error"]
    expected = np.mean((frame.y - contaminated_result.predict(frame)) ** 2)
    assert unweighted_errors["automatic"] == pytest.approx(expected, rel=0.01)
