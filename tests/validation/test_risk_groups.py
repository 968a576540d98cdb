"""Held-out risk groups for survival, and the confusion matrix and class separation for multinomial outcomes."""

import json

import altair as alt
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

import shortlist
from shortlist.cli.rendering import render_summary
from shortlist.examples import EXAMPLES
from shortlist.families import FAMILIES
from shortlist.inference.kaplan_meier import estimate_kaplan_meier
from shortlist.report.charts.catalog import build_charts
from shortlist.report.charts.style import inline_datasets
from shortlist.report.check_results import CheckResults
from shortlist.report.outcome_groups import describe_outcome_groups
from shortlist.validation.metrics import HeldOutPredictions
from shortlist.validation.risk_groups import assign_risk_groups, estimate_group_survival

FAST_SETTINGS = {"folds": 3, "repeats": 1, "shapes": False}


def build_validated_specs(result, *chart_names):
    """Return the Vega-Lite specifications of those `chart_names` that apply to `result`, after validating them."""
    charts = build_charts(result.analysis, chart_names)
    specs = {name: inline_datasets(chart.spec) for name, chart in charts.items()}
    for spec in specs.values():
        alt.LayerChart.validate(json.loads(json.dumps(spec, allow_nan=False)))
    return specs


def compute_survival_range(predictions):
    """Return the difference between the highest and the lowest risk group's survival at time 0.7."""
    return np.ptp(estimate_group_survival(predictions, np.array([0.7]))["survival"])


def test_kaplan_meier_matches_the_closed_form():
    y = np.array([[1, 1], [2, 0], [3, 1], [3, 1], [4, 0]], float)
    curve = estimate_kaplan_meier(y, np.ones(5), np.array([0, 1, 2.5, 3]))
    assert curve["survival"].tolist() == pytest.approx([1, 0.8, 0.8, 0.8 / 3])
    assert curve["at_risk"].tolist() == [5, 5, 3, 3]
    exponent = np.exp(1.959964 * np.sqrt(1 / (5 * 4)) / -np.log(0.8))  # Greenwood's variance, on the log-log scale
    assert curve.loc[1, ["low", "high"]].tolist() == pytest.approx([0.8**exponent, 0.8 ** (1 / exponent)])


def test_risk_groups_are_assigned_within_folds_and_ties_share_a_group():
    eta = np.array([3, 1, 2, 103, 102, 101, 7, 7, 7.0])
    fold_id = np.repeat([0, 1, 2], 3)
    predictions = HeldOutPredictions(FAMILIES["cox"], np.ones((9, 2)), np.ones(9), {"": eta}, fold_id, fold_id)
    assert assign_risk_groups(predictions).tolist() == [2, 0, 1, 2, 1, 0, 1, 1, 1]


@pytest.mark.slow
def test_risk_groups_of_noise_separate_in_sample_but_not_on_held_out_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 150))).add_prefix("x")
    frame = frame.assign(time=rng.exponential(size=300), status=rng.random(300) < 0.8)
    result = shortlist.select(frame, "status", duration="time", penalty="ridge", lambdas=[0.5], **FAST_SETTINGS)
    held_out = result.performance.predictions
    problem = result.selection.design.problem
    etas = {"": np.log(result.predict(frame))}
    fold_id = np.zeros(300, int)
    in_sample = HeldOutPredictions(held_out.family, problem.y, problem.weights, etas, fold_id, fold_id)
    assert compute_survival_range(in_sample) > 0.45
    assert compute_survival_range(held_out) < 0.15
    assert "intervals overlap" in describe_outcome_groups(result.performance)[0]
    assert "by time 0.25 was" in describe_outcome_groups(result.with_validation(horizons=[0.25]).performance)[0]


@pytest.mark.slow
def test_null_model_has_no_risk_groups_and_an_auc_of_one_half():
    frame = EXAMPLES["survival"].make()[["marker0", "marker1", "months", "status"]].head(150)
    metrics = shortlist.select(frame, "status", duration="months", lambdas=[10], **FAST_SETTINGS).performance
    assert metrics["auc"] == pytest.approx(0.5)
    assert "no risk groups" in describe_outcome_groups(metrics)[0]


@pytest.mark.slow
def test_survival_example_recovers_its_variables_and_separates_risk_groups():
    example = EXAMPLES["survival"]
    result = shortlist.select(example.make(), **example.choices, **FAST_SETTINGS)
    assert not example.compare_selection(result.selected)["missed"]
    document = result.to_dict()
    assert document["risk_groups"]["Low risk"]["low"] > document["risk_groups"]["High risk"]["high"]
    assert document["assumption"]["departing"] == []
    assert "Proportional hazards: no clear sign" in render_summary(CheckResults.from_analysis(result.analysis, False))
    datasets = build_validated_specs(result, "unseen_groups", "stages")["unseen_groups"]["datasets"]
    assert sum(rows[0]["at_risk"] for name, rows in datasets.items() if name > "rows1") == 600


@pytest.mark.slow
def test_multinomial_result_reports_separated_class_pairs_and_the_confusion_matrix():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 3))
    utilities = np.array([1.5 * x[:, 0], 0 * x[:, 0], -1.5 * x[:, 1]]) + rng.gumbel(size=(3, 500))
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(tree=np.array(["ash", "elm", "oak"])[utilities.argmax(0)])
    result = shortlist.select(frame, "tree", **FAST_SETTINGS)
    document = result.to_dict()
    assert document["separates"]["a"]["pairs"] == [["ash", "elm"], ["ash", "oak"]]
    assert document["separates"]["b"]["leaning"] == pytest.approx(result.coefficients.loc["b"].to_dict())
    assert sorted(document["separates"]["b"]["pairs"]) == [["ash", "oak"], ["elm", "oak"]]

    predictions = result.performance.predictions
    expected = confusion_matrix(predictions.y, predictions.predict_mean().argmax(axis=0))
    assert [list(row.values()) for row in document["confusion"].values()] == expected.tolist()

    text = render_summary(CheckResults.from_analysis(result.analysis, False))
    assert "ash over all the others" in text
    assert " over oak" in text
    assert list(build_validated_specs(result, "classes", "unseen_groups", "stages")) == ["classes", "unseen_groups"]
