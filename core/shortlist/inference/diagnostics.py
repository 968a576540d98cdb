"""Data for the refit's residual, influence, ROC and calibration plots, bounded in size for any number of rows."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import RowSource
from shortlist.inference.covariances import LEVERAGE_TOLERANCE
from shortlist.inference.maximum_likelihood import UnpenalizedFit
from shortlist.utils.arrays import FloatArray, IntArray

MAX_PLOT_POINTS = 2000
# A subsample keeps this many points for each of six extremes: the lowest and highest residuals, the lowest and
# highest fitted values, the highest leverages and the highest Cook's distances.
EXTREME_POINT_COUNT = 100
EXTREME_KIND_COUNT = 6
MAX_ROC_POINTS = 300
MAX_CALIBRATION_BINS = 10
MIN_ROWS_PER_CALIBRATION_BIN = 10
MAX_UNBINNED_ROWS = 1_000_000

_POINT_COLUMNS = ["row", "observed", "fitted", "residual", "leverage", "cooks"]
# The histograms have equal bins on the arcsinh scale, between minus and plus `_HISTOGRAM_LIMIT`.
_HISTOGRAM_BIN_COUNT = 16_000
_HISTOGRAM_LIMIT = 8


def _assign_histogram_bins(values: FloatArray) -> IntArray:
    """Return the histogram bin index of each of `values`. Values beyond the limits go in the end bins."""
    positions = (np.arcsinh(values) + _HISTOGRAM_LIMIT) * (_HISTOGRAM_BIN_COUNT / (2 * _HISTOGRAM_LIMIT))
    return np.clip(positions, 0, _HISTOGRAM_BIN_COUNT - 1).astype(np.int64)


def _subsample_points(points: FloatArray, sample_fraction: float) -> FloatArray:
    """Return the extreme rows of `points`, and a deterministic `sample_fraction` of all rows.

    The golden-ratio sequence spreads the sample evenly over the row numbers without following any period in the data.
    """
    row_numbers, _, fitted, residuals, leverage, cooks_distances = points.T
    is_kept = row_numbers * (np.sqrt(5) - 1) / 2 % 1 < sample_fraction
    for values in (residuals, -residuals, leverage, cooks_distances, fitted, -fitted):
        is_kept[np.argpartition(-values, min(EXTREME_POINT_COUNT, len(values)) - 1)[:EXTREME_POINT_COUNT]] = True
    return points[is_kept]


def compute_chunk_diagnostics(
    chunk: RowChunk,
    coefficients: FloatArray,
    inverse_information: FloatArray,
    dispersion: float,
    rank: int,
    sample_fraction: float,
) -> tuple[list[FloatArray], IntArray]:
    """Return a subsample of the diagnostic points of `chunk`, and a histogram of all its studentized residuals.

    Args:
        coefficients: The fitted parameters, which give the fitted values and residuals.
        inverse_information: The fit's inverse information matrix, which gives the leverages.
        dispersion: The estimated dispersion, which studentizes the residuals.
        rank: The number of estimated parameters, which scales Cook's distances.
        sample_fraction: The fraction of rows to keep, in addition to the extreme ones.
    """
    eta, working_weights, residuals = chunk.compute_working_values(coefficients)
    leverage = np.clip(working_weights * chunk.dot_rows(chunk.combine_columns(inverse_information)), 0, 1)
    # Infinity gives a row with leverage 1 a residual and a Cook's distance of zero.
    one_minus_leverage = np.where(1 - leverage > LEVERAGE_TOLERANCE, 1 - leverage, np.inf)
    residuals /= np.sqrt(dispersion * one_minus_leverage)
    cooks_distances = residuals**2 * leverage / (one_minus_leverage * rank)
    fitted = chunk.family.compute_mean(eta)
    points = np.column_stack([chunk.row_indices + 1.0, chunk.y, fitted, residuals, leverage, cooks_distances])
    histogram = np.bincount(_assign_histogram_bins(residuals), minlength=_HISTOGRAM_BIN_COUNT)
    return [_subsample_points(points, sample_fraction)], histogram


def compute_likelihood_constant(chunk: RowChunk) -> tuple[float]:
    """Return the term of -2 log-likelihood for `chunk` that does not depend on the coefficients."""
    return (chunk.family.compute_likelihood_constant(chunk.y, chunk.weights),)


def create_empty_points() -> pd.DataFrame:
    """Return a frame with the columns of `compute_diagnostic_points` and no rows."""
    return pd.DataFrame(columns=[*_POINT_COLUMNS, "normal_quantile"], dtype=float)


def compute_diagnostic_points(rows: RowSource, fit: UnpenalizedFit) -> pd.DataFrame:
    """Return the residual diagnostics of `fit` for about `MAX_PLOT_POINTS` of `rows` at most, including the extremes.

    The columns are `row` (one-based), `observed`, `fitted`, `residual` (studentized), `leverage`, `cooks` and
    `normal_quantile` (of the residual's rank among all rows).
    """
    sample_fraction = 1.0
    if rows.row_count > MAX_PLOT_POINTS:
        sample_fraction = (MAX_PLOT_POINTS - EXTREME_KIND_COUNT * EXTREME_POINT_COUNT) / rows.row_count
    dispersion = rows.family.estimate_dispersion(fit.pearson_chi2 / (rows.total_df - fit.rank))
    chunk_points, histogram = rows.sum_over_chunks(
        compute_chunk_diagnostics,
        fit.columns,
        fit.coefficients,
        fit.inverse_information,
        dispersion,
        fit.rank,
        sample_fraction,
    )
    sampled_points = _subsample_points(np.vstack(chunk_points), sample_fraction)
    points = pd.DataFrame(sampled_points, columns=_POINT_COLUMNS).astype({"row": int})

    # Interpolate each rank within its bin. That is exact where the sample has the whole bin, as in the tails.
    bins = _assign_histogram_bins(points["residual"].to_numpy())
    ranks_in_bin = points["residual"].groupby(bins).rank(method="first").to_numpy() - 0.5
    rows_below_bin = (np.cumsum(histogram) - histogram)[bins]
    ranks = rows_below_bin + ranks_in_bin * histogram[bins] / np.bincount(bins)[bins]
    points["normal_quantile"] = ndtri(ranks / rows.row_count)
    return points.sort_values("row", ignore_index=True)


def collect_chunk_predictions(chunk: RowChunk, coefficients: FloatArray) -> tuple[list[FloatArray]]:
    """Return the outcome, linear predictor at `coefficients`, weight and a count of 1 for each row of `chunk`.

    The array has shape (4, rows).
    """
    eta = chunk.compute_linear_predictor(coefficients)
    return ([np.array([chunk.y, eta, chunk.weights, np.ones(len(chunk.y))])],)


def bin_chunk_predictions(chunk: RowChunk, coefficients: FloatArray) -> tuple[FloatArray]:
    """Sum the weighted outcome, weighted linear predictor, weight and count of `chunk` by linear predictor bin.

    The linear predictor is evaluated at `coefficients`. The result has shape (4, 2, bins), where the second
    axis separates zero from positive outcomes.
    """
    eta = chunk.compute_linear_predictor(coefficients)
    weights = chunk.weights
    bins = _assign_histogram_bins(eta - coefficients[0]) + _HISTOGRAM_BIN_COUNT * (chunk.y > 0)
    summands = (weights * chunk.y, weights * eta, weights, None)
    sums = [np.bincount(bins, summand, 2 * _HISTOGRAM_BIN_COUNT) for summand in summands]
    return (np.reshape(sums, (4, 2, _HISTOGRAM_BIN_COUNT)),)


def collect_predictions(rows: RowSource, fit: UnpenalizedFit) -> FloatArray:
    """Return the outcomes, linear predictors, weights and row counts of `fit` on `rows`, with shape (4, points).

    Each point is one row or, with more than `MAX_UNBINNED_ROWS` rows, one narrow bin of the linear predictor.
    """
    if rows.row_count <= MAX_UNBINNED_ROWS:
        (chunk_predictions,) = rows.sum_over_chunks(collect_chunk_predictions, fit.columns, fit.coefficients)
        return np.hstack(chunk_predictions)
    y_sums, eta_sums, weights, counts = rows.sum_over_chunks(bin_chunk_predictions, fit.columns, fit.coefficients)[0]
    nonempty = np.nonzero(counts)
    # Zero and positive outcomes in a bin share one linear predictor, so that they count as ties.
    bins = nonempty[1]
    eta = eta_sums.sum(axis=0)[bins] / weights.sum(axis=0)[bins]
    return np.array([y_sums[nonempty] / weights[nonempty], eta, weights[nonempty], counts[nonempty]])


def compute_roc_curve(y: FloatArray, eta: FloatArray, weights: FloatArray) -> pd.DataFrame:
    """Return the ROC curve of the scores `eta` for the binary `y`, with rows weighted by `weights`.

    The curve has at most `MAX_ROC_POINTS` points.
    """
    order = np.argsort(-eta)
    tie_ends = np.flatnonzero(np.diff(eta[order], append=-np.inf))
    false_positives = np.append(0, np.cumsum(((1 - y) * weights)[order])[tie_ends])
    true_positives = np.append(0, np.cumsum((y * weights)[order])[tie_ends])
    false_positive_rate = false_positives / false_positives[-1]
    true_positive_rate = true_positives / true_positives[-1]
    if len(false_positive_rate) > MAX_ROC_POINTS:
        # Sample evenly along the curve's length, so that its steep initial part keeps its resolution.
        path_lengths = false_positive_rate + true_positive_rate
        indices = np.unique(np.searchsorted(path_lengths, np.linspace(0, 2, MAX_ROC_POINTS)))
        false_positive_rate = false_positive_rate[indices]
        true_positive_rate = true_positive_rate[indices]
    return pd.DataFrame({"false_positive_rate": false_positive_rate, "true_positive_rate": true_positive_rate})


def compute_calibration_bins(
    y: FloatArray, predicted: FloatArray, weights: FloatArray, row_counts: FloatArray | None = None
) -> pd.DataFrame:
    """Return the means of `predicted` and `y` in up to `MAX_CALIBRATION_BINS` quantile bins of `predicted`.

    The means are weighted by `weights`, and tied predictions share a bin. `row_counts` gives the number of
    rows that each point represents, by default 1. The columns are `predicted`, `observed` and `rows`.
    """
    if row_counts is None:
        row_counts = np.ones(len(y))
    total_rows = row_counts.sum()
    bin_count = int(np.clip(total_rows // MIN_ROWS_PER_CALIBRATION_BIN, 2, MAX_CALIBRATION_BINS))
    order = np.argsort(predicted)
    edge_ranks = 1 + (total_rows - 1) * np.arange(1, bin_count) / bin_count
    edges = np.interp(edge_ranks, np.cumsum(row_counts[order]), predicted[order])
    _, bins = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    bin_weights = np.bincount(bins, weights)
    return pd.DataFrame(
        {
            "predicted": np.bincount(bins, predicted * weights) / bin_weights,
            "observed": np.bincount(bins, y * weights) / bin_weights,
            "rows": np.bincount(bins, row_counts).astype(int),
        }
    )
