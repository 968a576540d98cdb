"""The assignment of rows to subgroups, and each subgroup's metrics against scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import r2_score, roc_auc_score

from shortlist.validation.subgroups import MAX_SUBGROUPS, assign_subgroups, evaluate_subgroups
from validation.held_out import build_predictions
from validation.paired_cases import simulate_paired_frame

FRAME = simulate_paired_frame()


def count_subgroups(column, **options):
    """Return the row count of each subgroup of `column`, by label."""
    assignment = assign_subgroups(pd.Series(column), **options)
    return dict(zip(assignment.labels, np.bincount(assignment.codes).tolist(), strict=True))


def test_missing_values_have_their_own_subgroup():
    assert count_subgroups([2.0, np.nan, 1.0, 2.0]) == {"1": 1, "2": 2, "(missing)": 1}
    assert count_subgroups([np.nan, np.nan]) == {"(missing)": 2}


def test_numeric_column_with_many_values_is_cut_at_its_quartiles():
    assert count_subgroups(np.arange(1, 101)) == {"1 to 25": 25, "26 to 50": 25, "51 to 75": 25, "76 to 100": 25}
    assert count_subgroups([0] * 100 + list(range(1, 31))) == {"0": 100, "1 to 30": 30}


def test_smaller_levels_are_pooled():
    counts = count_subgroups(np.repeat(np.arange(30), np.arange(10, 40)), holds_codes=True)
    assert len(counts) == MAX_SUBGROUPS
    assert counts["(11 smaller levels)"] == sum(range(10, 21))


def test_binary_subgroup_metrics_match_sklearn_and_statsmodels():
    predictions = build_predictions("binomial", FRAME["binary"], FRAME["new"], weights=FRAME["weight"])
    table = evaluate_subgroups(predictions, "stratum", assign_subgroups(FRAME["stratum"]), None).table
    for (_, rows), (_, actual) in zip(FRAME.groupby("stratum"), table.iterrows(), strict=True):
        y, eta, weights = rows["binary"], rows["new"], rows["weight"]
        slope = sm.GLM(y, sm.add_constant(eta), sm.families.Binomial(), var_weights=weights).fit().params["new"]
        assert actual["events"] == y.sum()
        assert actual["auc"] == pytest.approx(roc_auc_score(y, eta, sample_weight=weights))
        assert actual["oe_ratio"] == pytest.approx(weights @ y / (weights @ expit(eta)))
        assert actual["calibration_slope"] == pytest.approx(slope, abs=1e-5)


def test_subgroup_r2_is_relative_to_its_own_mean_and_a_biased_subgroup_is_named():
    y = 10 + FRAME["new"] + FRAME["weight"] - 1.25 + (FRAME["stratum"] == 2)
    eta = 10 + FRAME["new"]
    subgroups = evaluate_subgroups(build_predictions("gaussian", y, eta), "s", assign_subgroups(FRAME["stratum"]), None)
    expected = [r2_score(y[rows.index], eta[rows.index]) for _, rows in FRAME.groupby("stratum")]
    assert subgroups.table["r2"].tolist() == pytest.approx(expected)
    assert (subgroups.overpredicted, subgroups.underpredicted) == ([], ["2"])


def test_tiny_and_one_class_subgroups_have_counts_but_no_auc():
    labels = pd.Series("rest", FRAME.index).mask(FRAME.index < 5, "tiny")
    labels[(FRAME["binary"] == 0) & (FRAME.index > 300)] = "no events"
    predictions = build_predictions("binomial", FRAME["binary"], FRAME["new"])
    subgroups = evaluate_subgroups(predictions, "site", assign_subgroups(labels), None)
    table = subgroups.table
    assert table["auc"].isna().to_dict() == {"no events": True, "rest": False, "tiny": True}
    assert table.loc["tiny", "rows"] == 5
    expected_count = expit(FRAME.loc[labels == "no events", "new"]).sum()
    assert table.loc["no events", "oe_ratio_high"] == pytest.approx(-np.log(0.025) / expected_count)
    assert "no events" in subgroups.overpredicted


def test_subgroup_that_is_one_cluster_has_intervals():
    predictions = build_predictions("binomial", FRAME["binary"], FRAME["new"], groups=FRAME.index.to_numpy() // 100)
    table = evaluate_subgroups(predictions, "centre", assign_subgroups(FRAME["cluster"] // 25), None).table
    assert (table[["auc_se", "oe_ratio_se"]] > 0).all(axis=None)


def test_each_subgroup_reports_progress_so_that_it_can_be_cancelled():
    predictions = build_predictions("gaussian", FRAME["time"].to_numpy(float), FRAME["old"])
    assignment = assign_subgroups(FRAME["stratum"])
    fractions = []
    evaluate_subgroups(predictions, "stratum", assignment, None, lambda fraction, text: fractions.append(fraction))
    subgroup_count = len(assignment.labels)
    assert {int(fraction * subgroup_count) for fraction in fractions} >= set(range(subgroup_count))
