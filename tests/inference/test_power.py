"""Tests that strong effects are significant despite separation, near-duplicates, aliases and missing values."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from inference.helpers import SIGNAL_VARIABLES, compute_evidence, compute_full_evidence, run_selection
from shortlist.inference.evidence import weigh_evidence
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from simulate import build_frame, simulate_arrays

TABLE_DIRECTORY = Path(__file__).parent / "tables"


def compute_table_evidence(file_name, target, **settings):
    return weigh_evidence(shortlist.select(TABLE_DIRECTORY / file_name, target, repeats=1, folds=3, **settings))


def build_family_frame(x, y):
    """Return the frame of `x` and `y`, and the setting that names the duration if `y` is a survival outcome."""
    if y.ndim == 1:
        return build_frame(x, y), {}
    return build_frame(x, y[:, 1]).assign(days=y[:, 0]), {"duration": "days"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "name"), [("strong_marker_wide.csv", "gene07"), ("batch_confounded.csv", "batch")]
)
def test_nearly_separating_variable_is_significant_in_a_wide_table(file_name, name):
    variable_result, _ = compute_table_evidence(file_name, "status").variable_results[name]
    assert variable_result.p_adjusted < 0.01
    assert variable_result.excludes_zero.all()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_shift_of_three_standard_deviations_is_significant_among_200_columns(seed):
    y = np.arange(60) % 2.0
    x = np.random.default_rng(seed).standard_normal((60, 200))
    x[:, 0] += 3 * y
    assert compute_evidence(build_frame(x, y), include=["x0"]).significant_variables == ["x0"]


@pytest.mark.slow
def test_hazard_ratio_is_confirmed_beside_columns_that_differ_in_one_event():
    row = compute_table_evidence("near_copy_column.csv", "died", duration="days").table.loc["marker"]
    assert row["verdict"] == "confirmed"
    assert_allclose(np.exp(row[["ci_low", "estimate", "ci_high"]].to_numpy(float)), [1.95, 2.6, 3.5], rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("row_setting", [{}, {"weights": "w"}, {"group": "g"}], ids=str)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "cox", "ordinal"])
def test_unrelated_near_duplicate_does_not_weaken_other_tests(family, row_setting):
    x, y = simulate_arrays(240, 7, family)
    x[:, 5] = x[:, 6] = x[:, 5] > 0
    # In survival data this is the first event, whose leverage is the highest.
    row_index = np.argmin(np.where(y[:, 1] == 1, y[:, 0], np.inf)) if family == "cox" else 0
    x[row_index, 6] = 1 - x[row_index, 5]
    frame, settings = build_family_frame(x, y)
    row_columns = {"w": 1.0 + np.arange(240) % 3, "g": np.arange(240) % 60}
    frame = frame.assign(**{name: row_columns[name] for name in row_setting.values()})
    settings |= row_setting | {"family": family, "lambdas": [9], "folds": 2}
    expected = compute_full_evidence(frame.drop(columns="x6"), **settings).table.loc[SIGNAL_VARIABLES]
    actual = compute_full_evidence(frame, **settings).table.loc[SIGNAL_VARIABLES]
    assert (actual["se"] < 1.1 * expected["se"]).all()
    assert ((actual["estimate"] - expected["estimate"]).abs() < expected["se"]).all()


def test_columns_that_differ_in_one_row_are_significant_as_a_group():
    x, y = simulate_arrays(200, 6)
    x[:, 5] = x[:, 0]
    x[0, 5] += 1
    variable_result, group = compute_full_evidence(build_frame(x, y)).variable_results["x0"]
    assert variable_result.verdict == "confirmed as a group"
    assert group == ("x5",)


@pytest.mark.slow
def test_skewed_predictor_of_survival_is_confirmed_despite_its_largest_values():
    """The hazard is linear in the logarithm, so the largest counts have high leverage and large residuals."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((600, 8))
    times = rng.exponential(np.exp(-0.6 * x[:, 0]))
    x[:, 0] = np.ceil(np.exp(1 + x[:, 0]))
    frame = build_frame(x, (times < 0.7) * 1.0).assign(days=np.minimum(times, 0.7))
    fit = sm.PHReg(frame["days"], x, frame["y"]).fit()
    assert fit.tvalues[0] > 6
    assert compute_full_evidence(frame, duration="days", winsorize=False).table.loc["x0", "p_adjusted"] < 1e-4


@pytest.mark.slow
def test_separated_wide_table_names_separation_and_has_no_enormous_interval():
    rng = np.random.default_rng(0)
    y = (np.arange(120) < 30) * 1.0
    x = rng.standard_normal((120, 150)) + np.outer(y, rng.normal(0, 1.5, 150))
    evidence = compute_evidence(build_frame(x, y), rule="min", include=[f"x{j}" for j in range(150)])
    widths = np.concatenate(
        [np.ptp(result.estimates[:, 3:], axis=1) for result in evidence.conditional_results.values()]
    )
    assert InferenceNote(InferenceNoteKind.FIRTH) in evidence.notes
    assert np.nanmax(widths) < np.log(1e6)
    assert evidence.table["ci_low"].isna().any()
    assert evidence.table.loc[evidence.table["ci_low"].isna(), "note"].notna().all()


@pytest.mark.parametrize("column_count", [7, 300])
@pytest.mark.parametrize("column_order", [1, -1])
def test_forced_part_of_an_exact_sum_is_tested_without_the_total(column_order, column_count):
    x, y = simulate_arrays(150, column_count)
    x[:, 5] = x[:, 0] + x[:, 1] + 6
    row = compute_evidence(build_frame(x, y).iloc[:, ::column_order], keep=["x0"]).table.loc["x0"]
    assert row["p_adjusted"] < 1e-20
    if column_count == 7:
        expected = sm.OLS(y, sm.add_constant(np.delete(x, 5, axis=1))).fit().params[1]
        assert row["estimate"] == pytest.approx(expected)
        assert row["note"] == InferenceNote(InferenceNoteKind.ALIAS_OMITTED, ("x5",))


@pytest.mark.slow
def test_borderline_statistic_under_imputation_varies_little_with_the_seed():
    x, y = simulate_arrays(300, 6)
    y = y + 0.3 * x[:, 5]
    x[np.random.default_rng(1).random(300) < 0.3, 4] = np.nan
    x[np.random.default_rng(2).random(300) < 0.3, 5] = np.nan
    evidences = [compute_full_evidence(build_frame(x, y), seed=seed, lambdas=[9]) for seed in range(5)]
    rows = pd.DataFrame([evidence.table.loc["x5", ["estimate", "se"]] for evidence in evidences])
    z_scores = rows["estimate"] / rows["se"]
    assert 2 < z_scores.mean() < 6
    # Half of the information is missing, so the Monte Carlo error is 0.17 with 100 imputations and 0.55 with 10.
    assert z_scores.std() < 0.3
    assert {evidence.method.imputation_count for evidence in evidences} == {100}


@pytest.mark.slow
def test_true_variables_among_10000_independent_columns_keep_their_estimates():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 10_000))
    y = x[:, :5].sum(axis=1) + rng.standard_normal(100)
    table = weigh_evidence(run_selection(build_frame(x, y), lambdas=[99], folds=2)).table
    assert table.index.tolist() == SIGNAL_VARIABLES
    assert_allclose(table["estimate"], sm.OLS(y, sm.add_constant(x[:, :5])).fit().params[1:])
