"""Tests of multiple imputation in the post-selection tests."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from inference.helpers import SIGNAL_VARIABLES, compute_evidence, compute_full_evidence
from shortlist.inference import imputation
from shortlist.inference.estimates import CoefficientEstimates
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from simulate import build_frame, simulate_arrays


def simulate_table_with_proxy(row_count, column_count, family="gaussian", seed=0, missing_fraction=0.3):
    """Return a table with `missing_fraction` of x0 missing, whose last column correlates with x0 but has no effect."""
    x, y = simulate_arrays(row_count, column_count, family, seed=seed)
    x[:, -1] = 0.7 * (x[:, 0] + x[:, -1])
    x[np.random.default_rng(seed + 1).random(row_count) < missing_fraction, 0] = np.nan
    return build_frame(x, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row_count", "column_count", "family"),
    [(2000, 7, "gaussian"), (2000, 7, "binomial"), (2000, 7, "poisson"), (200, 300, "gaussian")],
)
def test_proxy_for_missing_values_is_not_significant(row_count, column_count, family):
    frame = simulate_table_with_proxy(row_count, column_count, family)
    evidence = compute_evidence(frame, family=family, rule="min")
    assert f"x{column_count - 1}" in evidence.table.index
    assert evidence.significant_variables == SIGNAL_VARIABLES
    true_slope = 0.6 if family == "poisson" else 3
    assert evidence.table.loc["x0", "ci_low"] < true_slope < evidence.table.loc["x0", "ci_high"]


@pytest.mark.slow
def test_pooled_standard_errors_match_the_sampling_distribution():
    z_scores = []
    for seed in range(30):
        frame = simulate_table_with_proxy(300, 7, seed=seed, missing_fraction=0.5)
        frame = frame.assign(x1=frame["x1"].mask(np.arange(300) % 4 == 0))
        table = compute_full_evidence(frame, lambdas=[9], folds=2).table
        z_scores.append((table["estimate"] - [3, -2, 1.5, 1, -1, 0, 0]) / table["se"])
    assert np.std(z_scores) == pytest.approx(1, abs=0.17)
    assert np.abs(np.mean(z_scores, axis=0)).max() < 0.6


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_coefficient_update_matches_the_maximum_likelihood_fit_of_each_imputation(family, monkeypatch):
    update_coefficients = imputation._update_coefficients
    standardized_errors = []

    def update_and_record_error(rows, fit):
        expected = sm.GLM(rows.problem.y, rows.values, getattr(sm.families, family.capitalize())()).fit()
        actual = update_coefficients(rows, fit)
        standardized_errors.append(np.abs((actual - expected.params) / expected.bse).max())
        return actual

    monkeypatch.setattr(imputation, "_update_coefficients", update_and_record_error)
    compute_evidence(simulate_table_with_proxy(400, 12, family))
    assert len(standardized_errors) >= 9
    assert max(standardized_errors) < 0.1


def test_pooling_follows_rubins_rules():
    imputed_estimates = np.random.default_rng(0).normal(1, 0.3, (10, 1))
    deviations = (imputed_estimates - imputed_estimates.mean()) * np.sqrt(1.1 / 9)
    pooled = CoefficientEstimates(imputed_estimates.mean(axis=0), (np.array([[0.04]]),), deviations, np.array([1e12]))
    between_variance = 1.1 * imputed_estimates.var(ddof=1)
    rubin_df = 9 * (1 + 0.04 / between_variance) ** 2
    expected = 2 * stats.t.sf(imputed_estimates.mean() / np.sqrt(0.04 + between_variance), rubin_df)
    assert pooled.p_values[0] == pytest.approx(expected)
    assert pooled.compute_joint_p_value(10**12, 10**12, is_clustered=False) == pytest.approx(expected)


def test_imputation_is_reproducible_and_noted():
    first = compute_evidence(simulate_table_with_proxy(200, 7))
    second = compute_evidence(simulate_table_with_proxy(200, 7))
    assert first.table.equals(second.table)
    assert first.notes[-1] == InferenceNote(InferenceNoteKind.IMPUTED, ("x0",), (first.method.imputation_count,))
