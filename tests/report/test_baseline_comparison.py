"""The sentence that compares the selected model with Ridge and gradient boosting."""

import pytest

import shortlist
from shortlist import examples
from shortlist.report.baseline_comparison import (
    BOOSTING_LABEL,
    RIDGE_LABEL,
    ComparisonVerdict,
    classify_comparison,
    describe_baseline_comparison,
)

PERFORMANCE = {"r2": 0.5, "r2_se": 0.05, "baseline_r2": 0.0}


def build_metrics(lead, lead_se):
    return {"r2": 0.5 + lead, "r2_se": 0.05, "lead": lead, "lead_se": lead_se, "lead_high": lead + 2 * lead_se}


@pytest.mark.parametrize(
    ("lead", "lead_se", "expected"),
    [
        (0.1, 0.02, ComparisonVerdict.CLEAR_LOSS),
        (0.01, 0.01, ComparisonVerdict.SMALL_LOSS),
        (-0.3, 0.1, ComparisonVerdict.SMALL_LOSS),
        (0.01, 0.1, ComparisonVerdict.INCONCLUSIVE),
        (0.01, float("nan"), ComparisonVerdict.INCONCLUSIVE),
    ],
)
def test_small_loss_requires_a_small_upper_limit(lead, lead_se, expected):
    assert classify_comparison("r2", PERFORMANCE, build_metrics(lead, lead_se)) is expected


@pytest.mark.parametrize(("ridge_lead", "expected_label"), [(0.2, RIDGE_LABEL), (0.0, BOOSTING_LABEL)])
def test_sentence_names_the_better_model(ridge_lead, expected_label):
    metrics_by_label = {RIDGE_LABEL: build_metrics(ridge_lead, 0.01), BOOSTING_LABEL: build_metrics(0.1, 0.01)}
    (sentence,) = describe_baseline_comparison("r2", PERFORMANCE, metrics_by_label)
    assert sentence.startswith(expected_label)


@pytest.mark.slow
def test_one_extreme_outcome_makes_the_comparison_uninformative():
    frame = examples.textbook(150, 6)
    frame.loc[6, "y"] = 10_000
    result = shortlist.select(frame, "y", folds=3, repeats=1)
    assert classify_comparison("r2", result.performance, result.part("ridge")) is ComparisonVerdict.NO_CLEAR_SIGNAL
