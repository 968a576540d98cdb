"""Tests of the unpenalized refit and its diagnostics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.metrics import roc_auc_score
from statsmodels.stats.outliers_influence import variance_inflation_factor

from assertions import raises_input_error
from inference.helpers import run_selection
from shortlist.design import row_source
from shortlist.families import FAMILIES
from shortlist.inference.evidence import weigh_evidence
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.inference.refit import build_refit, fit_unpenalized_path
from shortlist.solvers.problem import Problem
from simulate import build_frame, simulate_arrays, simulate_mixed_table


def test_least_squares_refit_and_diagnostics_match_statsmodels():
    frame = build_frame(*simulate_arrays(120, 10, rho=0.6))
    result = run_selection(frame)
    refit = result.part("refit")
    exog = sm.add_constant(frame[result.selected])
    expected = sm.OLS(frame["y"], exog).fit()
    pd.testing.assert_series_equal(result.refit.params, expected.params)
    assert_allclose([refit.intercept, *refit.table["estimate"]], expected.params)
    expected_statistics = [expected.rsquared, expected.rsquared_adj, expected.scale**0.5, expected.aic, expected.bic]
    assert_allclose(list(refit.figures.values()), expected_statistics)
    expected_vif = [variance_inflation_factor(exog.to_numpy(), j) for j in range(1, exog.shape[1])]
    assert_allclose(refit.table["vif"], expected_vif)

    influence = expected.get_influence()
    points = refit.points
    assert_allclose(points["residual"], influence.resid_studentized_internal)
    assert_allclose(points["leverage"], influence.hat_matrix_diag)
    assert_allclose(points["cooks"], influence.cooks_distance[0])
    assert_allclose(points["normal_quantile"], stats.norm.ppf((points["residual"].rank() - 0.5) / 120), atol=1e-12)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma", "tweedie"])
def test_weighted_refit_matches_statsmodels(family):
    x, y = simulate_arrays(400, 6, family)
    weights, exposure = np.random.default_rng(1).uniform(0.5, 2, (2, 400))
    weights /= weights.mean()
    has_exposure = "exposure" in FAMILIES[family].setting_names
    frame = build_frame(x, y).assign(w=weights, e=exposure)
    exposure_settings = {"exposure": "e"} if has_exposure else {"exclude": "e"}
    result = run_selection(frame, family=family, weights="w", **exposure_settings)
    refit = result.part("refit")
    expected = sm.GLM(
        y,
        sm.add_constant(frame[result.selected]),
        FAMILIES[family].create_statsmodels_family(),
        var_weights=weights,
        exposure=exposure if has_exposure else None,
    ).fit(tol=1e-13)
    assert_allclose(refit.table["estimate"], expected.params[1:], rtol=1e-7)
    # The counts were simulated without the exposure, so they are overdispersed.
    scale = expected.pearson_chi2 / expected.df_resid if family == "poisson" else 1
    assert_allclose(result.refit.bse, expected.bse * scale**0.5, rtol=1e-5)
    assert_allclose(result.predict(frame, refit=True), expected.mu, rtol=1e-6)
    assert refit.figures.get("AIC") == (None if family in ("gamma", "tweedie") else pytest.approx(expected.aic))
    deviance_explained = refit.figures.get("Deviance explained") or refit.figures["R²"]
    assert deviance_explained == pytest.approx(1 - expected.deviance / expected.null_deviance)


def test_roc_curve_and_calibration_bins_match_the_refit_predictions():
    x, y = simulate_arrays(3000, 6, "binomial")
    result = run_selection(build_frame(x, y))
    refit = result.part("refit")
    expected_auc = roc_auc_score(y, result.refit.mu)
    assert refit.figures["AUC"] == pytest.approx(expected_auc)
    assert len(refit.roc) <= 300
    area = np.trapezoid(refit.roc["true_positive_rate"], refit.roc["false_positive_rate"])
    assert area == pytest.approx(expected_auc, abs=1e-3)
    assert refit.calibration["rows"].tolist() == [300] * 10
    assert refit.calibration[["predicted", "observed"]].mean().tolist() == pytest.approx([y.mean()] * 2)


def test_level_coefficients_are_relative_to_the_reference_level():
    frame = simulate_mixed_table()
    result = run_selection(frame)
    table = result.part("refit").table
    penalized = result.coefficients
    assert "region=north" not in table.index
    assert table.loc["region=south", "penalized"] == penalized["region=south"] - penalized["region=north"]
    assert table.loc["region=south", "estimate"] == pytest.approx(3, abs=0.5)
    assert_allclose(result.predict(frame, refit=True), result.refit.fittedvalues)


def test_unseen_level_gets_the_mean_effect():
    frame = simulate_mixed_table()
    with pytest.warns(UserWarning, match="'region'"):
        predictions = run_selection(frame).predict(frame.assign(region="new"), refit=True)
    assert predictions.mean() == pytest.approx(frame["y"].mean())


def test_aliased_column_is_dropped_and_noted():
    x, y = simulate_arrays(100, 6)
    x[:, 5] = x[:, 0] + x[:, 2]
    result = run_selection(build_frame(x, y), penalty="ridge")
    refit = build_refit(result.selection)
    (dropped_column,) = refit.table.index[refit.table["estimate"].isna()]
    assert dropped_column not in result.refit.params
    note = refit.notes[0]
    assert note.kind == InferenceNoteKind.ALIAS_DROPPED
    assert note.names[0] == dropped_column
    assert sorted(note.names) == ["x0", "x2", "x5"]
    assert_allclose(result.refit.fittedvalues, sm.OLS(y, sm.add_constant(x[:, :5])).fit().predict())


def test_firth_estimate_of_a_separated_two_by_two_table_adds_a_half_to_each_cell():
    result = run_selection(pd.DataFrame({"x": [0] * 60 + [1] * 40, "y": [0] * 45 + [1] * 55}), include=["x"])
    refit = build_refit(result.selection)
    assert refit.table.loc["x", "estimate"] == pytest.approx(np.log(40.5 / 0.5 * 45.5 / 15.5), rel=1e-3)
    assert result.refit.params["x"] == pytest.approx(refit.table.loc["x", "estimate"])
    probabilities = np.array([15.5 / 61, 40.5 / 41])
    expected_variance = np.sum(1 / (probabilities * (1 - probabilities) * [60, 40]))
    assert result.refit.bse["x"] ** 2 == pytest.approx(expected_variance, rel=1e-2)
    assert "Firth" in str(result.refit.summary())
    assert refit.notes[0] == InferenceNote(InferenceNoteKind.SEPARATED, ("x",))
    assert result.evidence.loc["x", "verdict"] == "confirmed"


def test_perfect_predictor_has_finite_estimates_and_is_confirmed_once_included():
    x, _ = simulate_arrays(200, 20)
    result = run_selection(build_frame(x, x[:, 3] > 0), include=["x3"])
    assert np.isfinite(result.refit.params).all()
    assert np.isfinite(result.refit.bse).all()
    assert "'x3'" in result.part("refit").notes[0]
    evidence = weigh_evidence(result)
    assert evidence.significant_variables == ["x3"]
    assert evidence.notes[0].kind == InferenceNoteKind.FIRTH


def test_empty_selection_refits_the_mean():
    frame = build_frame(*simulate_arrays(50, 6))
    refit = run_selection(frame).at(1e9).part("refit")
    assert refit.is_available
    assert refit.table.empty
    assert refit.statsmodels.params.to_dict() == {"const": pytest.approx(frame["y"].mean())}
    assert refit.model.intercept == pytest.approx(frame["y"].mean())


def test_refit_is_unavailable_with_more_columns_than_rows():
    refit = run_selection(build_frame(*simulate_arrays(30, 60)), penalty="ridge").part("refit")
    assert not refit.is_available
    assert refit.points.empty
    assert refit.table["penalized"].notna().all()
    for attribute in ("statsmodels", "model"):
        with raises_input_error("refit_unavailable", "60 columns", "30 rows"):
            getattr(refit, attribute)


def test_diagnostic_points_are_bounded_and_keep_the_extremes_with_their_row_numbers():
    x, y = simulate_arrays(20_000, 6)
    y[0] = np.nan
    y[777] = 99
    x[12_345, 0] = 12
    points = run_selection(build_frame(x, y)).part("refit").points.set_index("row")
    assert 1400 < len(points) <= 2010
    assert points["residual"].idxmax() == 778
    assert points["leverage"].idxmax() == 12_346
    assert points["normal_quantile"].max() == pytest.approx(stats.norm.isf(0.5 / 19_999))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"group": "g"}, {"time": "g"}, {"weights": "g"}])
def test_results_are_invariant_to_chunk_size(settings, monkeypatch):
    frame = simulate_mixed_table().assign(g=np.arange(300) % 37 + 1.0, rare=np.arange(300) < 3)
    frame["y"] += 40 * frame["rare"]

    def compute_tables():
        result = run_selection(frame, **settings)
        return result.evidence, result.part("refit").table, result.part("refit").points

    expected_tables = compute_tables()
    monkeypatch.setattr(row_source, "CHUNK_CELLS", 1)
    monkeypatch.setattr(row_source, "MIN_CHUNK_ROWS", 23)
    for expected, actual in zip(expected_tables, compute_tables(), strict=True):
        pd.testing.assert_frame_equal(expected, actual, rtol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_unpenalized_path_is_finite_with_separation_aliases_and_constants(seed):
    x, _ = simulate_arrays(30, 12, seed=seed)
    x[:, 1] = x[:, 0] - x[:, 3]
    x[:, 2] = 7
    problem = Problem.from_arrays(x, (x[:, 0] > 0).astype(float), FAMILIES["binomial"])
    probabilities = special.expit(fit_unpenalized_path(problem, np.arange(10)).predict(problem, np.arange(30))[0])
    assert probabilities.min() > 1e-6
    assert probabilities.max() < 1 - 1e-6
    assert_array_equal(probabilities > 0.5, problem.y)


def test_unpenalized_path_matches_least_squares_predictions():
    x, y = simulate_arrays(50, 9)
    problem = Problem.from_arrays(x, y, FAMILIES["gaussian"])
    variables = np.array([1, 4, 8])
    actual = fit_unpenalized_path(problem, variables).predict(problem, np.arange(50))[0]
    assert_allclose(actual, sm.OLS(y, sm.add_constant(x[:, variables])).fit().predict())
