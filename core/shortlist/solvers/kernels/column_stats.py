"""Single passes over the predictor matrix: column moments, standardized copies and correlations."""

import numpy as np

from shortlist.solvers.kernels.columns import center_value, sum_column_moments
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.state import ZERO, ColumnArrays
from shortlist.utils.arrays import FloatArray, IntArray


@jit_cached
def sum_weighted_moments(
    x: ColumnArrays, shift: FloatArray, weights: FloatArray, sums: FloatArray, sums_of_squares: FloatArray
) -> None:
    """Fill `sums` and `sums_of_squares`, of shape (samples, columns), for `x` under each row of `weights`.

    Each dense column's element of `shift` is subtracted from it first.
    """
    for column in range(len(shift)):
        for sample in range(len(weights)):
            total, sum_of_squares = sum_column_moments(x, column, shift[column], weights[sample])
            sums[sample, column] = total
            sums_of_squares[sample, column] = sum_of_squares


@jit_cached
def gather_rows(
    dense: FloatArray,
    columns: IntArray,
    shift: FloatArray,
    column_scale: FloatArray,
    rows: IntArray,
    row_scale: FloatArray,
    out: FloatArray,
) -> None:
    """Write the shifted and scaled `rows` of `columns` of `dense` to `out`, with 0 for a missing value.

    Each of `columns` has its element of `shift` subtracted, and is multiplied by its element of `column_scale`.
    `row_scale` holds a further multiplier for each element of `rows`.
    """
    for j in range(len(columns)):
        source = dense[columns[j]]
        target = out[j]
        for i in range(len(rows)):
            target[i] = center_value(source[np.uint64(rows[i])], shift[j]) * column_scale[j] * row_scale[i]


@jit_internal
def _find_observed_value(values: FloatArray, start: int) -> float:
    """Return the first non-missing element of `values` from index `start` on, wrapping around; 0 if there is none."""
    for offset in range(len(values)):
        value = values[(start + offset) % len(values)]
        if not np.isnan(value):
            return value
    return 0.0


@jit_cached
def summarize_columns(dense: FloatArray, probe: FloatArray, out: FloatArray) -> None:
    """Write six statistics of each column of `dense` to its row of `out`, ignoring missing values.

    They are the shift, the missing count, the mean, the centered sum of squares, the centered inner product with
    `probe`, and 1 if all values are integers. The shift is the median of three values of the column: subtracting it
    keeps the sums accurate despite a large mean or an outlier.
    """
    row_count = dense.shape[1]
    for column in range(len(dense)):
        values = dense[column]
        a = _find_observed_value(values, ZERO)
        b = _find_observed_value(values, row_count // 3)
        c = _find_observed_value(values, 2 * row_count // 3)
        shift = max(min(a, b), min(max(a, b), c))
        missing_count = total = sum_of_squares = probe_product = probe_total = 0.0
        for i in range(row_count):
            value = center_value(values[i], shift)
            is_missing = 0.0 if values[i] == values[i] else 1.0
            missing_count += is_missing
            total += value
            sum_of_squares += value * value
            probe_product += value * probe[i]
            probe_total += (1 - is_missing) * probe[i]
        is_integer = True
        for i in range(row_count):
            if abs(values[i] - np.floor(values[i])) > 0:
                is_integer = False
                break
        shifted_mean = total / max(row_count - missing_count, 1)
        out[column, 0] = shift
        out[column, 1] = missing_count
        out[column, 2] = shift + shifted_mean
        out[column, 3] = sum_of_squares - total * shifted_mean
        out[column, 4] = probe_product - shifted_mean * probe_total
        out[column, 5] = is_integer


@jit_cached
def compute_correlations(
    mean_products: FloatArray, mean: FloatArray, inverse_scale: FloatArray, out: FloatArray
) -> None:
    """Write the predictors' correlation matrix to `out`, given their `mean` and `inverse_scale` (1 / SD).

    The first two rows and columns of `mean_products` belong to the constant and the outcome, and are skipped.
    """
    for i in range(len(mean)):
        products = mean_products[i + 2, 2:]
        correlations = out[i]
        for j in range(len(mean)):
            correlations[j] = (products[j] - mean[i] * mean[j]) * inverse_scale[i] * inverse_scale[j]
