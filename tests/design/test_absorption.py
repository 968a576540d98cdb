"""Tests of the within transformation against least squares on the level indicators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from shortlist.design.absorption import Absorber

ROW_COUNT = 120


def build_codes(layout):
    rng = np.random.default_rng(0)
    units = rng.integers(0, 20, ROW_COUNT)
    times = rng.integers(0, 6, ROW_COUNT)
    return np.array(
        {
            "one factor": [units],
            "crossed": [times, units],
            "nested": [units, units // 5],
            "disconnected": [units, times + 6 * (units >= 10)],
            "three factors": [units, times, rng.integers(0, 3, ROW_COUNT)],
            "empty levels": [2 * units, 2 * times],
        }[layout]
    )


def build_indicators(codes):
    return np.hstack([np.eye(factor.max() + 1)[factor] for factor in codes])


def build_absorber(codes, weights):
    return Absorber(codes, tuple(codes.max(axis=1) + 1), weights)


@pytest.mark.parametrize("layout", ["one factor", "crossed", "nested", "disconnected", "three factors", "empty levels"])
def test_residuals_and_rank_match_weighted_least_squares(layout):
    rng = np.random.default_rng(1)
    codes = build_codes(layout)
    weights = rng.uniform(0.2, 3, ROW_COUNT)
    columns = 50 + rng.normal(size=(3, ROW_COUNT))
    indicators = build_indicators(codes)
    roots = np.sqrt(weights)[:, None]
    residuals = columns.T - indicators @ np.linalg.lstsq(indicators * roots, columns.T * roots)[0]
    absorber = build_absorber(codes, weights)

    within, effects = absorber.absorb(columns)

    assert_allclose(within.T, residuals + np.average(columns, 1, weights))
    assert_allclose(within + effects @ indicators.T, columns)
    assert absorber.df == np.linalg.matrix_rank(indicators) - 1


def test_missing_value_is_imputed_by_the_fit_of_the_observed_rows():
    codes = build_codes("crossed")
    column = 10.0 * codes[1] + np.random.default_rng(2).normal(size=ROW_COUNT)
    is_missing = np.arange(ROW_COUNT) % 13 == 0
    indicators = build_indicators(codes)
    fitted = indicators @ np.linalg.lstsq(indicators[~is_missing], column[~is_missing])[0]
    absorber = build_absorber(codes, np.ones(ROW_COUNT))
    incomplete = np.where(is_missing, np.nan, column)[None]

    (within,), _ = absorber.absorb(incomplete)

    assert_allclose(within - np.nanmean(within), np.where(is_missing, np.nan, column - fitted), atol=1e-9)
    assert_allclose(absorber.impute_missing(incomplete)[0], np.where(is_missing, fitted, column))


def test_sum_of_level_effects_becomes_exactly_constant():
    codes = build_codes("crossed")
    within, _ = build_absorber(codes, np.ones(ROW_COUNT)).absorb((1980.1 + codes[0] - 0.7 * codes[1])[None])
    assert np.ptp(within) == 0
