"""Drop-one importance, influential rows, and the properties that all the resampling checks share."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shortlist
from shortlist.examples import textbook
from shortlist.report.check_results import CheckResults
from shortlist.report.summary_text import collect_alerts, describe_influential_rows, diff_selections
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays, simulate_mixed_table

SIGNALS = [f"x{j}" for j in range(5)]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1} | choices)


def compute_lasso_fold_errors(frame, columns):
    """Return the mean squared error in each fold of `frame` of scikit-learn's Lasso on `columns`, at λ = 0.2."""
    lasso = make_pipeline(StandardScaler(), Lasso(0.2, tol=1e-10))
    predictions = cross_val_predict(lasso, frame[columns], frame["y"], cv=PredefinedSplit(frame["fold"]))
    return ((frame["y"] - predictions) ** 2).groupby(frame["fold"]).mean()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "penalty"),
    [("binomial", "lasso"), ("poisson", "mcp"), ("gaussian", "adaptive_lasso"), ("binomial", "relaxed_lasso")],
)
def test_resampling_checks_are_reproducible_for_each_family_and_penalty(family, penalty):
    frame = build_frame(*simulate_arrays(300, 8, family)).assign(site=np.arange(300) // 5)
    result, rerun = (run_selection(frame, family=family, penalty=penalty, group="site", folds=3) for _ in range(2))
    assert result.stability.loc["x0", "verdict"] == "solid"
    assert result.stability.loc["x7", "verdict"] != "solid"
    assert result.stability.equals(rerun.stability)
    assert result.performance == rerun.performance
    metric = result.selection.family.metric_names[0]
    assert result.performance[metric] > result.performance[f"baseline_{metric}"] + 0.2
    assert result.worth.index[0] == "x0"


def test_sensitivity_tables_are_empty_for_ridge():
    result = run_selection(textbook(), penalty="ridge")
    assert result.stability.empty
    assert result.worth.empty
    assert result.deciding_rows.empty


def test_drop_one_error_matches_sklearn_cross_validation():
    frame = build_frame(*simulate_arrays(120, 5), folds=4)
    importance = run_selection(frame, fold_column="fold", lambdas=[0.2]).worth
    expected = compute_lasso_fold_errors(frame, SIGNALS[1:]).mean()
    assert importance.loc["x0", "error_without"] == pytest.approx(expected, rel=1e-4)


def test_drop_one_standard_error_is_that_of_the_paired_fold_differences():
    frame = build_frame(*simulate_arrays(120, 5), folds=6)
    importance = run_selection(frame, fold_column="fold", lambdas=[0.2]).worth
    full_errors = compute_lasso_fold_errors(frame, SIGNALS)
    differences = compute_lasso_fold_errors(frame, SIGNALS[1:]) - full_errors
    assert importance.loc["x0", "se"] == pytest.approx(differences.sem() / full_errors.mean(), rel=1e-3)


def test_single_split_importance_matches_its_closed_form():
    importance = run_selection(build_frame(*simulate_arrays(10_000, 6)), lambdas=[0.001], folds=5).worth
    expected = np.array([3, -2, 1.5, 1, -1]) ** 2
    assert_allclose(importance.loc[SIGNALS, "increase"], expected, rtol=0.15)
    assert_allclose(importance.loc[SIGNALS, "se"], np.sqrt((2 * expected**2 + 4 * expected) / 2000), rtol=0.6)


def test_moderately_correlated_target_leakage_is_flagged():
    rng = np.random.default_rng(0)
    frame = build_frame(*simulate_arrays(500, 12))
    signal = frame.iloc[:, :8].sum(axis=1)
    frame["y"] = signal + 2.3 * rng.standard_normal(500)
    assert not run_selection(frame).worth["suspicious"].any()

    frame["margin"] = frame["y"] - signal + 0.7 * rng.standard_normal(500)
    assert frame["margin"].corr(frame["y"]) < 0.7
    result = run_selection(frame)
    assert result.worth.at["margin", "suspicious"]
    alerts = collect_alerts(CheckResults.from_cache(result.analysis), [])
    assert [alert.change for alert in alerts] == [{"exclude": ("margin",)}]


@pytest.mark.slow
def test_important_variable_without_the_largest_effect_is_not_flagged_as_leakage():
    frame = textbook(300, 6)
    frame = frame.assign(y=frame["y"] - frame.iloc[:, 2:5] @ [1.5, 1, -1], proxy=frame["x0"] + 0.05 * frame["x5"])
    importance = run_selection(frame.drop(columns="x5"), penalty="relaxed_lasso").worth
    assert importance.index[0] == "x1"
    assert importance["increase"].iloc[0] > 2
    assert not importance["suspicious"].any()


@pytest.mark.slow
def test_clean_data_have_no_influential_rows_with_relaxed_lasso():
    for seed in range(3):
        assert shortlist.select(textbook(120, 30, seed), "y", repeats=1, shapes=False).deciding_rows.empty


@pytest.mark.slow
def test_row_that_causes_a_false_positive_is_reported():
    frame = simulate_mixed_table()
    assert run_selection(frame).deciding_rows.empty
    frame.loc[41, ["noise", "y"]] = 15, 20
    influential_rows = run_selection(frame, lambdas=[0.15]).deciding_rows
    assert influential_rows.to_dict("records") == [{"rows": (42,), "leave": ("noise",), "enter": ()}]
    (sentence,) = describe_influential_rows(influential_rows)
    assert "row 42" in sentence
    assert "'noise' leaves" in sentence


def test_selection_diff_lists_entered_left_and_unchanged_variables():
    assert diff_selections(["a", "b"], ["b", "c"]) == {"entered": ["c"], "left": ["a"], "stayed": ["b"]}
