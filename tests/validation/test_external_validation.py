"""Metrics on an external table, compared with scikit-learn and statsmodels on the same predictions."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn import metrics

import shortlist
from assertions import raises_input_error
from shortlist.cli import main
from shortlist.persistence.model_file import read_model, read_trained_models, serialize_model
from shortlist.validation.decision_curve import EventProbabilities
from shortlist.validation.external import evaluate_models
from shortlist.validation.training_overlap import TrainingRowSketch, hash_rows
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays, simulate_mixed_table

FAST_SETTINGS = {"folds": 3, "repeats": 1, **TEXTBOOK_SETTINGS}


def simulate_frame(family, row_count, seed):
    """Return a frame with an outcome `y` of `family`, weights `w` and exposures `years`."""
    frame = build_frame(*simulate_arrays(row_count, 7, family, seed=seed))
    frame["w"], frame["years"] = np.random.default_rng(seed + 9).uniform(0.5, 2, (2, row_count))
    if family == "binomial":
        frame["y"] = np.where(frame["y"], "bad", "good")
    return frame


def simulate_survival_frame(seed):
    """Return a frame with a censored `time` that has ties, and its event indicator `y`."""
    x, y = simulate_arrays(200, 6, "cox", seed=seed)
    return build_frame(x, y[:, 1]).assign(time=y[:, 0].round(1) + 0.1)


@pytest.fixture(scope="module")
def gaussian_result():
    return shortlist.select(simulate_mixed_table(), "y", **FAST_SETTINGS)


@pytest.fixture(scope="module")
def binomial_result():
    return shortlist.select(simulate_frame("binomial", 300, 0), "y", event="bad", weights="w", **FAST_SETTINGS)


@pytest.fixture
def binomial_frame():
    return simulate_frame("binomial", 300, 1)


@pytest.fixture(scope="module")
def survival_result():
    return shortlist.select(simulate_survival_frame(0), "y", duration="time", **FAST_SETTINGS)


@pytest.mark.slow
def test_gaussian_metrics_match_sklearn_and_statsmodels(gaussian_result):
    frame = simulate_mixed_table(400, seed=1)
    y = frame["y"]
    evaluation = gaussian_result.evaluate(frame)
    assert evaluation.keys() == gaussian_result.performance.keys()
    for prefix in ("", "refit_"):
        predictions = gaussian_result.predict(frame, refit=bool(prefix))
        assert evaluation[prefix + "r2"] == pytest.approx(metrics.r2_score(y, predictions))
        assert evaluation[prefix + "rmse"] == pytest.approx(metrics.root_mean_squared_error(y, predictions))
        assert evaluation[prefix + "calibration_intercept"] == pytest.approx(np.mean(y - predictions))
        calibration = sm.OLS(y.to_numpy(), sm.add_constant(predictions)).fit(cov_type="HC3")
        assert evaluation[prefix + "calibration_slope"] == pytest.approx(calibration.params[1])
        assert evaluation[prefix + "calibration_slope_se"] == pytest.approx(calibration.bse[1], rel=0.25)
    intervals = gaussian_result.predict_interval(frame)
    assert evaluation["coverage"] == pytest.approx(y.between(intervals["low"], intervals["high"]).mean())
    assert not evaluation.shifted
    assert evaluation.rows_in_training == 0


@pytest.mark.slow
def test_weighted_binomial_metrics_match_sklearn_and_statsmodels(binomial_result, binomial_frame):
    evaluation = binomial_result.evaluate(binomial_frame)
    y = (binomial_frame["y"] == "bad").to_numpy(float)
    probabilities = binomial_result.predict(binomial_frame)
    weights = binomial_frame["w"].to_numpy()
    assert evaluation["auc"] == pytest.approx(metrics.roc_auc_score(y, probabilities, sample_weight=weights))
    assert evaluation["brier"] == pytest.approx(metrics.brier_score_loss(y, probabilities, sample_weight=weights))
    assert evaluation["deviance"] == pytest.approx(2 * metrics.log_loss(y, probabilities, sample_weight=weights))

    eta = np.log(probabilities / (1 - probabilities))
    glm_options = {"family": sm.families.Binomial(), "var_weights": weights}
    slope_fit = sm.GLM(y, sm.add_constant(eta), **glm_options).fit()
    intercept_fit = sm.GLM(y, np.ones(len(y)), offset=eta, **glm_options).fit(cov_type="HC0")
    assert_allclose(evaluation["calibration_slope"], slope_fit.params[1], atol=1e-5)
    assert_allclose(evaluation["calibration_intercept"], intercept_fit.params[0], atol=1e-5)
    assert evaluation["calibration_intercept_se"] == pytest.approx(intercept_fit.bse[0], rel=0.25)


@pytest.mark.slow
def test_threshold_metrics_match_the_weighted_confusion_matrix(binomial_result, binomial_frame):
    events = EventProbabilities.from_predictions(binomial_result.evaluate(binomial_frame).predictions)
    actual = events.compute_threshold_metrics(np.array([0.3])).iloc[0]
    y = binomial_frame["y"] == "bad"
    is_positive = binomial_result.predict(binomial_frame) >= 0.3
    weights = binomial_frame["w"].to_numpy()
    (tn, fp), (fn, tp) = metrics.confusion_matrix(y, is_positive, sample_weight=weights, normalize="all")
    assert actual["sensitivity"] == pytest.approx(metrics.recall_score(y, is_positive, sample_weight=weights))
    assert actual["ppv"] == pytest.approx(metrics.precision_score(y, is_positive, sample_weight=weights))
    assert_allclose(actual[["specificity", "npv"]], [tn / (tn + fp), tn / (tn + fn)])
    assert actual["net_benefit"] == pytest.approx(tp - fp * 0.3 / 0.7)


@pytest.mark.slow
def test_table_without_the_weight_column_is_evaluated_unweighted_with_a_note(binomial_result, binomial_frame):
    evaluation = binomial_result.evaluate(binomial_frame.drop(columns="w"))
    expected = metrics.roc_auc_score(binomial_frame["y"] == "bad", binomial_result.predict(binomial_frame))
    assert evaluation["auc"] == pytest.approx(expected)
    assert "Without 'w', rows are treated as unweighted and independent." in evaluation.scored.notes


def test_outcome_without_the_event_level_raises_input_error(binomial_result, binomial_frame):
    with raises_input_error("incompatible_outcome", "'y = bad'"):
        binomial_result.evaluate(binomial_frame.assign(y=(binomial_frame["y"] == "bad").astype(int)))


@pytest.mark.slow
def test_poisson_metrics_account_for_the_exposure():
    training_frame = simulate_frame("poisson", 300, 0)
    result = shortlist.select(training_frame, "y", family="poisson", exposure="years", **FAST_SETTINGS)
    frame = simulate_frame("poisson", 300, 1)
    evaluation = result.evaluate(frame)
    y = frame["y"].to_numpy()
    years = frame["years"].to_numpy()
    means = result.predict(frame)
    assert_allclose(evaluation["deviance"], metrics.mean_poisson_deviance(y, means))
    expected = metrics.d2_tweedie_score(y / years, means / years, sample_weight=years, power=1)
    assert_allclose(evaluation["deviance_explained"], expected)
    calibration = sm.GLM(y, sm.add_constant(np.log(means / years)), sm.families.Poisson(), exposure=years).fit()
    assert evaluation["calibration_slope"] == pytest.approx(calibration.params[1], abs=1e-5)


@pytest.mark.slow
def test_censored_survival_metrics_match_statsmodels(survival_result):
    frame = simulate_survival_frame(1)
    evaluation = survival_result.evaluate(frame)
    horizon = survival_result.performance["horizon"]
    assert evaluation.keys() == survival_result.performance.keys()
    assert evaluation["horizon"] == horizon
    eta = np.log(survival_result.predict(frame))
    calibration = sm.PHReg(frame["time"], eta[:, None], frame["y"], ties="efron").fit()
    assert evaluation["calibration_slope"] == pytest.approx(calibration.params[0], abs=1e-5)
    kaplan_meier = sm.SurvfuncRight(frame["time"], frame["y"])
    expected = 1 - kaplan_meier.surv_prob[kaplan_meier.surv_times <= horizon][-1]
    assert EventProbabilities.from_predictions(evaluation.predictions, horizon).event_rate == pytest.approx(expected)


@pytest.mark.slow
def test_horizon_metrics_match_sklearn_without_earlier_censoring(survival_result):
    frame = simulate_survival_frame(1).assign(y=1.0)
    frame.loc[199, ["y", "time"]] = 0, 99
    evaluation = survival_result.evaluate(frame, horizon=1)
    probabilities = survival_result.predict(frame, horizon=1)
    has_event = frame["time"] <= 1
    assert evaluation["auc"] == pytest.approx(metrics.roc_auc_score(has_event, probabilities))
    assert evaluation["brier"] == pytest.approx(metrics.brier_score_loss(has_event, probabilities))


@pytest.mark.slow
def test_horizon_after_follow_up_raises_input_error(survival_result):
    with raises_input_error("horizon_out_of_range", "`horizon`"):
        survival_result.evaluate(simulate_survival_frame(1), horizon=1e6)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_multiclass_deviance_and_one_vs_rest_probabilities_match_predict(family):
    result = shortlist.select(simulate_frame(family, 200, 0), "y", family=family, **FAST_SETTINGS)
    frame = simulate_frame(family, 200, 1)
    evaluation = result.evaluate(frame)
    probabilities = result.predict(frame)
    assert evaluation["deviance"] == pytest.approx(2 * metrics.log_loss(frame["y"], probabilities), rel=1e-4)
    one_vs_rest = EventProbabilities.from_predictions(evaluation.predictions, 1)
    assert_allclose(one_vs_rest.probabilities, probabilities.iloc[:, 1])


@pytest.mark.slow
def test_duplicating_rows_within_groups_does_not_reduce_the_standard_error():
    result = shortlist.select(
        simulate_mixed_table().assign(subject=np.arange(300) // 2), "y", group="subject", **FAST_SETTINGS
    )
    frame = simulate_mixed_table(50, seed=1).assign(subject=np.arange(50))
    assert result.evaluate(pd.concat([frame] * 8))["r2_se"] == pytest.approx(result.evaluate(frame)["r2_se"])


@pytest.mark.parametrize("log_outcome", [False, True])
def test_prediction_intervals_have_nominal_coverage_under_heteroscedasticity(log_outcome):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 10, 6000)
    frame = pd.DataFrame({"x": x, "y": x * rng.gamma(9, size=6000)})
    result = shortlist.select(frame[:2000], "y", log_outcome=log_outcome, folds=3, repeats=1)
    test_frame = frame[2000:].reset_index()
    intervals = result.predict_interval(frame[2000:])
    is_covered = test_frame["y"].between(intervals["low"], intervals["high"])
    assert_allclose(is_covered.groupby(test_frame["x"] > 5.5).mean(), 0.9, atol=0.025)
    assert result.performance["coverage"] == pytest.approx(0.9, abs=0.01)
    saved_model = read_model(serialize_model(result.analysis))
    assert_allclose(saved_model.score(test_frame).compute_interval().T, intervals[["low", "high"]])


def test_covariate_shift_is_flagged_for_numeric_and_categorical_variables(gaussian_result):
    frame = simulate_mixed_table(200, seed=1).assign(
        size=lambda rows: rows["size"] + 20, region=["south"] * 150 + ["north"] * 50
    )
    shifts = gaussian_result.evaluate(frame).shifts
    assert set(shifts.index[shifts["shifted"]]) == {"size", "region"}
    assert shifts.at["region", "column"] == "region=south"
    training_size = simulate_mixed_table()["size"]
    expected = (frame["size"].mean() - training_size.mean()) / training_size.std(ddof=0)
    assert shifts.at["size", "shift"] == pytest.approx(expected)


def test_overlap_with_the_training_rows_raises_a_warning(gaussian_result):
    csv_bytes = pd.concat([simulate_mixed_table(100, seed=1), simulate_mixed_table()[:12]]).to_csv(index=False).encode()
    with pytest.warns(UserWarning, match=r"\b12 of .*\b112 rows"):
        assert gaussian_result.evaluate(csv_bytes).rows_in_training == 12


@pytest.mark.slow
def test_saved_sketch_estimates_the_overlap_with_the_training_rows(gaussian_result):
    trained = read_trained_models(serialize_model(gaussian_result.analysis))
    assert evaluate_models(trained, simulate_mixed_table()[::-1]).rows_in_training == 300
    partial_overlap = pd.concat([simulate_mixed_table()[:250], simulate_mixed_table(50, seed=1)])
    assert evaluate_models(trained, partial_overlap).rows_in_training == pytest.approx(250, rel=0.3)
    assert evaluate_models(trained, simulate_mixed_table(seed=2)).rows_in_training == 0


def test_chance_matches_of_discrete_rows_are_not_counted_as_overlap():
    training_digests, new_digests = (
        hash_rows(*np.random.default_rng(seed).integers(0, 12, (2, 200))) for seed in (0, 1)
    )
    assert np.isin(new_digests, training_digests).mean() > 0.5
    assert TrainingRowSketch.from_digests(training_digests).count_overlap(new_digests) == 0


@pytest.mark.slow
def test_holdout_metrics_equal_external_validation_on_the_same_rows(gaussian_result):
    holdout_frame = simulate_mixed_table(100, seed=1)
    frame = pd.concat([simulate_mixed_table().assign(train=True), holdout_frame.assign(train=False)], ignore_index=True)
    result = shortlist.select(frame, "y", holdout="train", **FAST_SETTINGS)
    assert result.holdout == pytest.approx(gaussian_result.evaluate(holdout_frame))
    assert result.to_dict(trust=False)["holdout"]["rows"] == 100
    assert gaussian_result.holdout is None


@pytest.mark.slow
def test_cli_evaluates_a_saved_model_with_its_nested_cv_metrics(gaussian_result, tmp_path, capsys):
    frame = simulate_mixed_table(100, seed=1)
    expected = gaussian_result.evaluate(frame)
    model_path = tmp_path / "model.json"
    model_path.write_bytes(serialize_model(gaussian_result.analysis))
    data_path = tmp_path / "new.csv"
    frame.to_csv(data_path, index=False)
    paths = [str(model_path), str(data_path)]

    assert main(["evaluate", *paths, "--json"]) == 0
    actual = json.loads(capsys.readouterr().out)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    assert actual["nested"]["r2"] == gaussian_result.performance["r2"]

    assert main(["evaluate", *paths]) == 0
    assert "Nested cross-validation" in capsys.readouterr().out

    assert main(["predict", *paths, "--interval", "0.9"]) == 0
    assert capsys.readouterr().out.startswith("row,prediction,low,high,")
