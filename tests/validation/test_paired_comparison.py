"""Paired comparisons, against DeLong's test in pROC, `concordance` in R's survival, and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score

from assertions import raises_input_error
from shortlist.report.validation_details import describe_comparison
from shortlist.validation.metrics import compute_model_metrics
from shortlist.validation.paired_comparison import compare_with_score, read_scores
from validation.held_out import build_predictions
from validation.paired_cases import read_reference, simulate_paired_frame

FRAME = simulate_paired_frame()
OLD_SCORES = FRAME["old"].to_numpy()
REFERENCE = read_reference()


def test_auc_difference_matches_delong():
    metrics = compare_with_score(
        build_predictions("binomial", FRAME["binary"], FRAME["new"]), OLD_SCORES, "old"
    ).metrics
    new_auc, old_auc, se, low, high = REFERENCE["auc"]
    assert_allclose([metrics["model"], metrics["comparator"]], [new_auc, old_auc])
    # DeLong's variance has the factor n / (n - 1) within each class, and ours has it once, with a t quantile.
    assert metrics["difference_se"] == pytest.approx(se, rel=0.003)
    assert_allclose([metrics["difference_low"], metrics["difference_high"]], [low, high], atol=2e-4)


@pytest.mark.parametrize("case", ["right_censored", "weighted_clusters", "entry_strata"])
def test_c_index_difference_matches_r_survival(case):
    columns = ["time", "event", "entry", "stratum", "competing"] if case == "entry_strata" else ["time", "event"]
    options = {}
    unit_count = len(FRAME)
    if case == "weighted_clusters":
        options = {"weights": FRAME["weight"], "groups": FRAME["cluster"].to_numpy(int)}
        unit_count = FRAME["cluster"].nunique()
    predictions = build_predictions("cox", FRAME[columns], FRAME["new"], **options)
    metrics = compare_with_score(predictions, OLD_SCORES, "old").metrics
    uncorrected_se = metrics["difference_se"] * np.sqrt(1 - 1 / unit_count)
    assert_allclose([metrics["model"], metrics["comparator"], uncorrected_se], REFERENCE[case], rtol=1e-8)


def test_paired_auc_is_averaged_over_folds_as_the_primary_metric_is():
    fold_id = np.arange(len(FRAME)) % 4
    predictions = build_predictions("binomial", FRAME["binary"], FRAME["new"] + 3 * fold_id, fold_id=fold_id)
    metrics = compare_with_score(predictions, OLD_SCORES, "old").metrics
    assert metrics["model"] == pytest.approx(compute_model_metrics(predictions, "")["auc"])
    expected = np.mean([roc_auc_score(fold["binary"], fold["old"]) for _, fold in FRAME.groupby(fold_id)])
    assert metrics["comparator"] == pytest.approx(expected)


def test_reversed_score_and_missing_scores_are_reported():
    scores = np.where(FRAME.index < 50, np.nan, -OLD_SCORES)
    comparison = compare_with_score(build_predictions("binomial", FRAME["binary"], FRAME["new"]), scores, "credit")
    paired = FRAME[50:]
    assert comparison.metrics["model"] == pytest.approx(roc_auc_score(paired["binary"], paired["new"]))
    assert comparison.metrics["comparator"] == pytest.approx(roc_auc_score(paired["binary"], paired["old"]))
    assert "'credit' (reversed): on the 350 rows with a score" in describe_comparison(comparison, "auc")


@pytest.mark.parametrize("transform", [np.negative, np.exp])
def test_score_of_a_continuous_outcome_is_recalibrated(transform):
    y = 5 + FRAME["new"] + FRAME["weight"]
    eta = 6 + FRAME["new"] / 2
    comparison = compare_with_score(build_predictions("gaussian", y, eta), transform(OLD_SCORES), "old")
    expected = r2_score(y, eta) - sm.OLS(y, sm.add_constant(OLD_SCORES)).fit().rsquared
    assert comparison.metrics["difference"] == pytest.approx(expected)
    assert comparison.is_reversed == (transform is np.negative)


@pytest.mark.parametrize("score_count", [0, 9])
def test_too_few_paired_rows_give_no_difference(score_count):
    scores = np.where(FRAME.index < score_count, OLD_SCORES, np.nan)
    comparison = compare_with_score(build_predictions("binomial", FRAME["binary"], FRAME["new"]), scores, "old")
    assert np.isnan(comparison.to_metrics("auc")["auc_difference"])
    assert "too few" in describe_comparison(comparison, "auc")


def test_scores_are_numbers_or_ordered_levels():
    stages = pd.Series(pd.Categorical(["II", None, "I", "X"], ["I", "II", "X"], ordered=True))
    assert_allclose(read_scores(stages), [1, np.nan, 0, 2])
    assert_allclose(read_scores(pd.Series(["10", "9", "NA"], dtype="category")), [10, 9, np.nan])
    with raises_input_error("score_not_numeric"):
        read_scores(stages.cat.as_unordered())
