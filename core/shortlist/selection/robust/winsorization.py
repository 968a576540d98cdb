"""Winsorization limits for predictors, and winsorization of the outcome.

An extreme value is one so far from the rest of its column that it alone could determine a fit.
"""

from typing import NamedTuple

import numpy as np

from shortlist.terms.linear import WinsorLimits
from shortlist.utils.arrays import FloatArray, IntArray

TAIL_FRACTION = 0.01
MIN_ROWS_TO_WINSORIZE_OUTCOME = 30
# One tail of the outcome may have one outlier, or up to MAX_OUTLIERS if they are within this fraction of the rows.
MAX_OUTLIERS = 3
MAX_OUTLIER_FRACTION = 0.02
MAX_QUANTILE_SAMPLE_ROWS = 5000
CHUNK_CELLS = 2_000_000


class WinsorizedValue(NamedTuple):
    """One winsorized cell: its `column`, its 1-based data `row`, its original `value` and its `replacement`."""

    column: str
    row: int
    value: float
    replacement: float


def compute_winsor_limits(dense: FloatArray) -> list[WinsorLimits | None]:
    """Return the limits of each column of `dense` (columns, rows), or None where its central 98% is constant.

    The fences extend the range of the central 98% of the values by its own width on each side.
    """
    columns_per_chunk = max(1, CHUNK_CELLS // dense.shape[1])
    limits = []
    for start in range(0, len(dense), columns_per_chunk):
        limits += _compute_chunk_limits(dense[start : start + columns_per_chunk])
    return limits


def build_limits_from_range(minimum: float, maximum: float) -> WinsorLimits:
    """Return limits that leave `minimum` to `maximum` unchanged, and winsorize new values over one range beyond."""
    return WinsorLimits(float(2 * minimum - maximum), float(minimum), float(maximum), float(2 * maximum - minimum))


def extend_limits_over_tails(limits: WinsorLimits, values: FloatArray) -> WinsorLimits:
    """Return `limits` widened to keep the natural tails of the column `values`.

    A natural tail ends at the first gap that exceeds the range of all the values before it, as for the outcome.
    """
    minimum = limits.inlier_min
    maximum = limits.inlier_max
    while True:
        inliers = values[(values >= 2 * minimum - maximum) & (values <= 2 * maximum - minimum)]
        if inliers.min(initial=minimum) == minimum and inliers.max(initial=maximum) == maximum:
            return WinsorLimits(min(limits.lower_fence, minimum), minimum, maximum, max(limits.upper_fence, maximum))
        minimum = float(inliers.min(initial=minimum))
        maximum = float(inliers.max(initial=maximum))


def _compute_chunk_limits(columns: FloatArray) -> list[WinsorLimits | None]:
    """Compute the limits of `columns` (columns, rows), with quantiles from an evenly spaced sample of the rows."""
    row_step = 1 + columns.shape[1] // MAX_QUANTILE_SAMPLE_ROWS
    sorted_sample = np.sort(columns[:, ::row_step], axis=1)
    observed_counts = np.count_nonzero(~np.isnan(sorted_sample), axis=1)
    tail_counts = np.minimum(np.maximum(1, (TAIL_FRACTION * observed_counts).astype(int)), observed_counts // 2)
    column_indices = np.arange(len(columns))
    lower_quantiles = sorted_sample[column_indices, tail_counts]
    upper_quantiles = sorted_sample[column_indices, observed_counts - 1 - tail_counts]
    has_variation = upper_quantiles > lower_quantiles

    lower_fences = 2 * lower_quantiles - upper_quantiles
    upper_fences = 2 * upper_quantiles - lower_quantiles
    minima = np.fmin.reduce(columns, axis=1)
    maxima = np.fmax.reduce(columns, axis=1)
    for j in np.flatnonzero(has_variation & ((minima < lower_fences) | (maxima > upper_fences))):
        inliers = columns[j, (columns[j] >= lower_fences[j]) & (columns[j] <= upper_fences[j])]
        minima[j] = inliers.min()
        maxima[j] = inliers.max()
    limit_rows = np.column_stack([lower_fences, minima, maxima, upper_fences]).tolist()
    return [
        WinsorLimits(*limits) if varies else None
        for limits, varies in zip(limit_rows, has_variation.tolist(), strict=True)
    ]


def winsorize_outcome(y: FloatArray, dense: FloatArray) -> FloatArray:
    """Replace up to `MAX_OUTLIERS` values in one tail of `y` by the nearest remaining value.

    An outcome can have a genuinely long tail, so the test is stricter than for a predictor. The gap to the nearest
    remaining value must exceed the range of the remaining values. For a non-negative `y`, it must also be at least
    a third of that range on the log scale. The rows must have no extreme value in the predictors `dense`
    (columns, rows).

    Returns:
        A winsorized copy of `y`, or `y` itself if nothing changes.
    """
    if len(y) < MIN_ROWS_TO_WINSORIZE_OUTCOME:
        return y
    max_outliers = min(max(int(MAX_OUTLIER_FRACTION * len(y)), 1), MAX_OUTLIERS)
    for sign in (1, -1):
        tail_rows = np.argpartition(-sign * y, np.arange(max_outliers + 1))[: max_outliers + 1]
        opposite_extreme = sign * np.min(sign * y)
        for outlier_count in range(max_outliers, 0, -1):
            outlier_rows = tail_rows[:outlier_count]
            innermost_outlier = y[outlier_rows[-1]]
            nearest_inlier = y[tail_rows[outlier_count]]
            if not abs(innermost_outlier - nearest_inlier) > abs(nearest_inlier - opposite_extreme) > 0:
                continue
            if y.min() >= 0:
                shift = 0 if y.min() > 0 else np.mean(np.delete(y, outlier_rows))
                log_values = np.log(np.array([innermost_outlier, nearest_inlier, opposite_extreme]) + shift)
                log_gap, log_range = np.abs(np.diff(log_values))
                if log_gap < log_range / 3:
                    continue
            if not _has_extreme_predictor(dense, outlier_rows):
                return np.where(np.isin(np.arange(len(y)), outlier_rows), nearest_inlier, y)
    return y


def _has_extreme_predictor(dense: FloatArray, row_indices: IntArray) -> bool:
    """Return whether any column of `dense` (columns, rows) is outside its fences in one of `row_indices`."""
    return any(
        limits is not None and limits.is_extreme(values).any()
        for values, limits in zip(dense[:, row_indices], compute_winsor_limits(dense), strict=True)
    )
