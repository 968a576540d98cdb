"""Tests of the post-selection tests, mostly against statsmodels and closed-form results."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from statsmodels.stats.multitest import multipletests

import shortlist
from inference.helpers import (
    SIGNAL_VARIABLES,
    compute_evidence,
    compute_expected_se,
    compute_full_evidence,
    run_selection,
)
from shortlist.inference.evidence import weigh_evidence
from shortlist.inference.notes import InferenceNote, InferenceNoteKind, Verdict
from shortlist.inference.variable_clusters import cluster_by_correlation, find_variable_cluster
from shortlist.inference.verdicts import ESTIMATE_COLUMNS
from shortlist.report.notes import format_check_result
from simulate import build_frame, simulate_arrays, simulate_mixed_table

NUMERIC_COLUMNS = ["estimate", "se", "df", "p_adjusted", "ci_low", "ci_high"]


@pytest.mark.parametrize(("column_count", "fitted_count"), [(50, 50), (1000, 5)])
def test_textbook_example_matches_statsmodels(column_count, fitted_count):
    """With 1,000 independent columns, each test has the five true variables and no further controls."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, column_count))
    y = x[:, :5] @ [3, -2, 1.5, 1, -1] + rng.standard_normal(100)
    evidence = compute_evidence(build_frame(x, y))
    fit = sm.OLS(y, sm.add_constant(x[:, :fitted_count])).fit()
    estimates = fit.params[1:6]
    se = compute_expected_se(fit)[1:6]
    p_values = np.append(2 * stats.t.sf(abs(estimates / se), fit.df_resid), np.ones(column_count - 5))
    limits = stats.t.interval(1 - 0.05 / column_count, fit.df_resid, estimates, se)
    expected = [estimates, se, np.full(5, fit.df_resid), multipletests(p_values, method="holm")[1][:5], *limits]
    assert_allclose(evidence.table.loc[SIGNAL_VARIABLES, NUMERIC_COLUMNS].T, expected, rtol=1e-6)
    assert_allclose(evidence.p_values[SIGNAL_VARIABLES], p_values[:5], rtol=1e-6)
    assert evidence.significant_variables == SIGNAL_VARIABLES
    assert evidence.passing_verdict == ("confirmed" if column_count == 50 else "supported")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_glm_standard_error_is_the_maximum_of_model_based_and_hc3(family):
    """The table is too large for likelihood-ratio tests."""
    x, y = simulate_arrays(25_000, 8, family)
    table = compute_full_evidence(build_frame(x, y), family=family).table
    exog = sm.add_constant(x)
    fit = sm.GLM(y, exog, getattr(sm.families, family.capitalize())()).fit(tol=1e-13)
    variance = fit.family.variance(fit.mu)
    working_fit = sm.WLS(exog @ fit.params + (y - fit.mu) / variance, exog, variance).fit()
    dispersion = max(1, fit.pearson_chi2 / fit.df_resid) if family == "poisson" else 1
    assert_allclose(table["estimate"], fit.params[1:], rtol=1e-7)
    robust_se = working_fit.HC3_se * np.sqrt(fit.df_resid / len(y))
    assert_allclose(table["se"], np.maximum(fit.bse * dispersion**0.5, robust_se)[1:], rtol=1e-5)


def test_categorical_variable_has_a_joint_test_and_an_estimate_per_level():
    frame = simulate_mixed_table().dropna()
    frame["y"] += 0.6 * (frame["colour"] == "red")
    evidence = compute_full_evidence(frame)
    model = sm.OLS.from_formula("y ~ size + age + noise + C(region, Treatment('north')) + colour + member", frame)
    fit = model.fit()
    robust_covariance = model.fit(cov_type="HC3").cov_params() * fit.df_resid / fit.nobs
    hypothesis = "colour[T.green] = 0, colour[T.red] = 0"
    expected_p_value = max(fit.f_test(hypothesis).pvalue, fit.f_test(hypothesis, cov_p=robust_covariance).pvalue)
    assert evidence.table.loc["colour", "p_adjusted"] == pytest.approx(3 * expected_p_value, rel=1e-6)
    assert np.isnan(evidence.table.loc["region", "estimate"])
    expected_estimate = fit.params["C(region, Treatment('north'))[T.south]"]
    assert evidence.levels.loc["region=south", "estimate"] == pytest.approx(expected_estimate)


@pytest.mark.parametrize("group_size", [3, 12])
def test_cluster_robust_standard_errors_match_the_leave_one_group_out_jackknife(group_size):
    x, y = simulate_arrays(20 * group_size, 6)
    groups = np.random.default_rng(1).permutation(len(y)) % 20
    x[:, 5] = np.sin(groups)
    y = y + 2 * np.cos(3 * groups)
    table = compute_full_evidence(build_frame(x, y).assign(g=groups), group="g").table
    exog = sm.add_constant(x)
    fit = sm.OLS(y, exog).fit()
    changes = np.array([sm.OLS(y[groups != g], exog[groups != g]).fit().params - fit.params for g in range(20)])
    jackknife_se = np.sqrt(19 / 20 * np.sum(changes**2, axis=0))
    assert_allclose(table["se"], np.maximum(fit.bse, jackknife_se)[1:], rtol=1e-6)
    assert table["df"].eq(19).all()


def test_coefficient_determined_by_a_single_cluster_is_not_confirmed():
    x, y = simulate_arrays(200, 6)
    groups = np.arange(200) // 10
    x[:, 5] = groups == 3
    table = compute_full_evidence(build_frame(x, y + 50 * x[:, 5]).assign(g=groups), group="g").table
    assert table["verdict"].tolist() == ["confirmed"] * 5 + ["not confirmed"]
    assert table.loc["x5", "note"].kind == InferenceNoteKind.SINGLE_CLUSTER


@pytest.mark.slow
def test_time_blocks_prevent_spurious_regression_between_random_walks():
    false_positives_with_time = 0
    false_positives_without_time = 0
    for seed in range(12):
        walks = np.random.default_rng(seed).standard_normal((300, 5)).cumsum(axis=0)
        frame = build_frame(walks[:, :4], walks[:, 4])
        without_time = compute_full_evidence(frame, lambdas=[9], undo="all")
        with_time = compute_full_evidence(frame.assign(t=np.arange(300)), time="t", lambdas=[9])
        false_positives_without_time += bool(without_time.significant_variables)
        false_positives_with_time += bool(with_time.significant_variables)
    assert false_positives_with_time <= 2
    assert false_positives_without_time >= 10


def test_standard_errors_include_the_variance_from_sampling_weights():
    x, y = simulate_arrays(4000, 6)
    weights = np.random.default_rng(1).lognormal(size=4000)
    exog = sm.add_constant(x)
    influence = np.linalg.solve(exog.T * weights @ exog, exog.T * weights)
    true_se = np.linalg.norm(influence, axis=1)[1:]
    table = compute_full_evidence(build_frame(x, y).assign(w=weights), weights="w").table
    assert (table["se"] / true_se).between(0.95, 1.35).all()


def test_forced_variables_are_not_counted_as_candidates():
    frame = build_frame(*simulate_arrays(60, 8))
    unforced_p_value = compute_full_evidence(frame).table.loc["x4", "p_adjusted"]
    forced_p_value = compute_full_evidence(frame, keep=("x6", "x7")).table.loc["x4", "p_adjusted"]
    assert forced_p_value / unforced_p_value == pytest.approx((6 - 4) / (8 - 4))


def test_aliased_variables_have_a_joint_test_but_no_individual_p_values():
    x, y = simulate_arrays(100, 8)
    x[:, 7] = x[:, 0] - x[:, 1]
    evidence = compute_full_evidence(build_frame(x, y))
    assert evidence.table.loc["x7", "verdict"] == Verdict.ALIASED
    assert format_check_result(evidence).table.loc["x7", "verdict"] == "cannot be separated from 'x0' and 'x1'"
    assert evidence.table.loc[["x0", "x1", "x7"], NUMERIC_COLUMNS].isna().all(axis=None)
    assert evidence.significant_variables == ["x2", "x3", "x4"]
    assert evidence.clusters.set_index("members")["verdict"].to_dict()[("x0", "x1", "x7")] == "confirmed"


def test_categorical_variables_with_an_aliased_level_are_tested_on_their_other_levels():
    frame = simulate_mixed_table()
    evidence = compute_full_evidence(frame.assign(colour=frame["colour"].where(frame["region"] != "west", "none")))
    assert evidence.table.loc[["region", "colour"], "verdict"].tolist() == ["confirmed", "not confirmed"]
    assert evidence.levels.index[evidence.levels["estimate"].isna()].tolist() == ["region=west", "colour=none"]


@pytest.mark.parametrize("column_count", [10, 300])
def test_near_duplicate_columns_are_significant_jointly_but_not_individually(column_count):
    x, y = simulate_arrays(100, column_count)
    x[:, 7] = x[:, 0] + 0.02 * x[:, 7]
    evidence = compute_evidence(build_frame(x, y))
    assert evidence.clusters[["members", "verdict"]].to_numpy().tolist() == [[("x0", "x7"), evidence.passing_verdict]]
    assert not {"x0", "x7"} & set(evidence.significant_variables)
    assert InferenceNoteKind.GROUP_SIGNIFICANT in {note.kind for note in evidence.table["note"].dropna()}


def test_local_cluster_search_matches_clustering_of_the_full_matrix():
    correlations = np.corrcoef(simulate_arrays(80, 60, rho=0.9)[0].T)
    expected_clusters = cluster_by_correlation(correlations)
    assert len(expected_clusters) > 5
    for members in expected_clusters:
        assert_array_equal(find_variable_cluster(members[-1], lambda variable: correlations[variable]), members)


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [8, 400])
@pytest.mark.parametrize("kind", ["dummy", "outlier", "level"])
def test_effect_confined_to_one_row_is_not_significant(kind, column_count):
    x, y = simulate_arrays(200, column_count)
    is_affected = np.arange(200) == 0
    column_by_kind = {
        "dummy": is_affected.astype(float),
        "outlier": x[:, 7] + 500 * is_affected,
        "level": np.where(is_affected, "c", ["a", "b"] * 100),
    }
    frame = build_frame(x, y + 60 * is_affected).assign(x7=column_by_kind[kind])
    evidence = compute_evidence(frame, pool_below=1, lambdas=[0.7])
    assert evidence.table.loc["x7", "verdict"] == f"not {evidence.passing_verdict}"


def test_effect_stays_confirmed_when_a_high_leverage_row_agrees_with_the_others():
    x, y = simulate_arrays(200, 8)
    x[0, 0] += 300
    y[0] += 900
    assert run_selection(build_frame(x, y)).evidence.loc["x0", "verdict"] == "confirmed"


def test_proxy_for_many_small_effects_is_not_supported():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 600))
    x[:, -1] = x[:, :20].sum(axis=1) / 20**0.5 + 0.7 * x[:, -1]
    row = compute_evidence(build_frame(x, 0.2 * x[:, :20].sum(axis=1) + rng.standard_normal(300))).table.loc["x599"]
    assert row["verdict"] == "not supported"


def test_round_off_error_in_an_exact_fit_is_not_significant():
    x, _ = simulate_arrays(100, 20)
    assert compute_full_evidence(build_frame(x, x[:, :2] @ [1e6, 3.0])).significant_variables == ["x0", "x1"]


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [20, 300])
def test_p_values_are_invariant_to_units_and_column_order(column_count):
    frame = build_frame(*simulate_arrays(80, column_count, rho=0.5))
    transformed_frame = frame.assign(y=frame["y"] * 1e-6, x1=frame["x1"] * 1e5 + 1e9).iloc[:, ::-1]
    expected = run_selection(frame).evidence["p_adjusted"].sort_index()
    actual = run_selection(transformed_frame).evidence["p_adjusted"].sort_index()
    assert (expected < 0.05).sum() >= 2
    pd.testing.assert_series_equal(expected, actual, rtol=1e-5, atol=0)


def test_changing_lambda_reuses_the_tests_and_keeps_significant_variables(monkeypatch):
    result = run_selection(build_frame(*simulate_arrays(100, 20)))
    expected = result.evidence.loc[SIGNAL_VARIABLES, NUMERIC_COLUMNS]
    monkeypatch.setattr("shortlist.inference.evidence.run_full_model_tests", None)
    evidence = result.at(1e9).part("evidence")
    assert not evidence.table["selected"].any()
    pd.testing.assert_frame_equal(evidence.table[NUMERIC_COLUMNS], expected)


def test_significant_variables_that_are_not_selected_are_noted():
    evidence = weigh_evidence(run_selection(build_frame(*simulate_arrays(100, 20))).at(1e9))
    assert evidence.notes[0] == InferenceNote(InferenceNoteKind.SIGNIFICANT_NOT_SELECTED, tuple(SIGNAL_VARIABLES))


def test_wide_table_of_noise_has_empty_evidence():
    x, y = simulate_arrays(40, 105)
    evidence = run_selection(build_frame(x[:, 5:], y)).at(1e9).part("evidence")
    assert evidence.table.empty
    assert evidence.levels.empty
    assert evidence.clusters.empty


def test_true_predictors_missed_by_the_lasso_path_are_supported():
    x = np.random.default_rng(10).standard_normal((100, 10_000))
    y = x[:, :5] @ [3, -2, 1.5, 1, -1] + np.random.default_rng(1).standard_normal(100)
    assert compute_evidence(build_frame(x, y), lambdas=[99], folds=2).significant_variables == SIGNAL_VARIABLES


def test_ridge_on_a_wide_table_tests_only_the_strongest_variables():
    evidence = compute_evidence(build_frame(*simulate_arrays(100, 400, seed=1)), penalty="ridge")
    assert evidence.significant_variables == SIGNAL_VARIABLES
    assert (evidence.table["verdict"] == "not tested").sum() == 370
    assert evidence.notes[0] == InferenceNote(InferenceNoteKind.ONLY_STRONGEST_TESTED, numbers=(30, 400))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_sparse_input_matches_dense_input(family):
    x, y = simulate_arrays(2000, 110, family, density=0.2)
    dense_table, sparse_table = (
        weigh_evidence(shortlist.select(matrix, y, lambdas=[0.05], folds=2, repeats=1), everything=True).table
        for matrix in (x, sparse.csr_array(x))
    )
    pd.testing.assert_frame_equal(dense_table[NUMERIC_COLUMNS], sparse_table[NUMERIC_COLUMNS], rtol=1e-6)


@pytest.mark.slow
def test_p_values_are_holm_adjusted_and_agree_with_the_intervals():
    table = compute_full_evidence(build_frame(*simulate_arrays(40, 12, rho=0.6))).table
    p_values = 2 * stats.t.sf(abs(table["estimate"] / table["se"]), table["df"])
    assert_allclose(table["p_adjusted"], multipletests(p_values, method="holm")[1])
    assert ((table["ci_low"] * table["ci_high"] > 0) == (table["verdict"] == "confirmed")).all()


def test_variable_significant_only_by_step_down_has_the_interval_of_its_holm_step():
    x, y = simulate_arrays(200, 6)
    fit = sm.OLS(y, sm.add_constant(x)).fit()
    se = compute_expected_se(fit)[6]
    row = compute_full_evidence(build_frame(x, y + (2.2 * se - fit.params[6]) * x[:, 5])).table.loc["x5"]
    assert row["verdict"] == "confirmed"
    assert [row["ci_low"], row["ci_high"]] == pytest.approx(stats.t.interval(0.95, 193, 2.2 * se, se))


def test_term_search_takes_a_tenth_of_the_significance_level():
    frame = build_frame(*simulate_arrays(200, 8))
    without_search = compute_full_evidence(frame, shapes=False).table["p_adjusted"][SIGNAL_VARIABLES]
    with_search = compute_full_evidence(frame, shapes=True).table["p_adjusted"][SIGNAL_VARIABLES]
    assert_allclose(with_search, without_search / 0.9)


def summarize_nonlinear_effect(effect_function):
    """Return a table whose outcome is `effect_function(x0)` plus noise, and the summary of its selection."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.uniform(-2, 2, (400, 6))).add_prefix("x")
    frame["y"] = effect_function(frame["x0"]) + rng.standard_normal(400)
    result = run_selection(frame, shapes=True)
    assert result.shapes["x0"] == "curve"
    return frame, result.part("summary")


def test_average_slope_of_a_spline_is_tested_at_the_level_of_linear_terms():
    frame, _ = summarize_nonlinear_effect(lambda x: x + 0.3 * x**2)
    variable_result = compute_evidence(frame, shapes=True).conditional_results["x0"]
    is_slope = [contrast.is_slope for contrast in variable_result.contrasts]
    slope = dict(zip(ESTIMATE_COLUMNS, variable_result.estimates[is_slope][0], strict=True))
    true_fit = sm.OLS(frame["y"], sm.add_constant(frame.drop(columns="y").assign(square=frame["x0"] ** 2))).fit()
    assert slope["estimate"] == pytest.approx(np.polyfit(frame["x0"], frame["y"], 1)[0], abs=0.01)
    expected_half_width = true_fit.bse["x0"] * stats.t.isf(0.025 * 0.9 / 6, true_fit.df_resid)
    assert slope["ci_high"] - slope["estimate"] == pytest.approx(expected_half_width, rel=0.08)


def test_u_shaped_effect_is_contrasted_with_its_minimum():
    _, summary = summarize_nonlinear_effect(lambda x: x**2)
    row = summary.levels.set_index("contrast").iloc[-2]
    value = float(row["value"])
    reference_value = float(row["against"])
    assert abs(reference_value) < 0.7
    assert row["passes"]
    assert row["ci_low"] < value**2 - reference_value**2 < row["ci_high"]


def test_overdispersion_is_noted_with_its_estimate():
    x, y = simulate_arrays(500, 6, "poisson")
    assert not compute_evidence(build_frame(x, y), family="poisson").notes
    note = compute_evidence(build_frame(x, 120 * y), family="poisson").notes[0]
    assert note.kind == InferenceNoteKind.OVERDISPERSED
    assert note.numbers[0] == pytest.approx(120, rel=0.15)


@pytest.mark.parametrize("column_count", [20, 300])
@pytest.mark.parametrize("part_name", ["refit", "evidence"])
def test_cancelled_computation_can_be_rerun_with_monotone_progress(part_name, column_count):
    def raise_interrupt(fraction, status_text):
        raise KeyboardInterrupt

    result = run_selection(build_frame(*simulate_arrays(100, column_count)))
    with pytest.raises(KeyboardInterrupt):
        result.part(part_name, raise_interrupt)
    fractions = []
    assert not result.part(part_name, lambda fraction, status_text: fractions.append(fraction)).table.empty
    assert fractions == sorted(fractions)
    assert 0 < fractions[-1] <= 1
