"""The KS statistic, lift and the population stability index, against SciPy and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ks_2samp

from shortlist.validation.covariate_shift import Histogram
from shortlist.validation.lift import compute_lift_table, estimate_ks_statistic
from validation.held_out import build_predictions
from validation.paired_cases import simulate_paired_frame

FRAME = simulate_paired_frame()


def test_ks_statistic_with_ties_matches_scipy():
    expected = ks_2samp(*(scores for _, scores in FRAME.groupby("binary")["old"])).statistic
    actual = estimate_ks_statistic(build_predictions("binomial", FRAME["binary"], FRAME["old"]))
    assert actual["ks"] == pytest.approx(expected)


def test_lift_is_the_event_rate_of_each_decile_over_that_of_all_rows():
    table = compute_lift_table(build_predictions("binomial", FRAME["binary"], FRAME["new"]))
    deciles = FRAME.sort_values("new", ascending=False)["binary"].to_numpy().reshape(10, -1)
    assert_allclose(table["lift"], deciles.mean(axis=1) / deciles.mean(), atol=1e-12)
    assert_allclose(table["gain"], deciles.sum(axis=1).cumsum() / deciles.sum())


def test_constant_predictions_have_no_lift():
    predictions = build_predictions("binomial", FRAME["binary"].sort_values(), np.zeros(len(FRAME)))
    assert_allclose(compute_lift_table(predictions)["lift"], 1)


def test_psi_has_its_closed_form_with_a_bin_for_missing_values():
    histogram = Histogram.from_quantiles(np.repeat([0, 1, np.nan], [50, 900, 50]))
    index = histogram.compute_stability_index(np.repeat([0, 1, np.nan], [20, 70, 10]))
    assert index.value == pytest.approx(0.15 * np.log(4) - 0.2 * np.log(7 / 9) + 0.05 * np.log(2))
    assert index.is_significant


def test_histogram_has_deciles_and_holds_no_training_value():
    values = FRAME["new"].to_numpy()
    histogram = Histogram.from_quantiles(values)
    assert histogram.counts.tolist() == [40] * 10 + [0]
    assert not np.isin(histogram.edges, values).any()


def test_large_psi_of_a_small_sample_from_the_same_population_is_not_significant():
    values = FRAME["new"].to_numpy()
    index = Histogram.from_quantiles(values[15:]).compute_stability_index(values[:15])
    assert index.value > 0.25
    assert not index.is_significant
