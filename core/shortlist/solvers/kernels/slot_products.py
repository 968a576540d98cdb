"""Products with the columns of working sets whose slots are a family's parameters.

The first `intercept_count` slots of such a working set are the intercepts. Then each column has one slot for each of
its slopes, and `WorkingSet.column` holds the index of the parameter.
"""

import numpy as np

from shortlist.solvers.kernels.blas import fill_vector, sum_vector
from shortlist.solvers.kernels.columns import (
    TILES_PER_BLOCK,
    add_column,
    add_columns,
    center_value,
    choose_tile_rows,
    dot_columns,
    multiply_tile,
)
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.state import SLOT_COUNT, ColumnArrays, WorkingSet, get_sample_state
from shortlist.utils.arrays import FloatArray, IntArray


@jit_internal
def _add_to_three_terms(
    x: ColumnArrays, columns: IntArray, means: FloatArray, start: int, stop: int, slopes: FloatArray, out: FloatArray
) -> None:
    """Apply `add_columns` on rows `start` to `stop` to the first three rows of `out`, each with its row of `slopes`.

    Each of the `columns` of `x` is read, and centered at its element of `means`, only once.
    """
    u = out[0][start:stop]
    v = out[1][start:stop]
    w = out[2][start:stop]
    j = 0
    while j < len(columns):
        if j + 3 > len(columns) or max(columns[j], columns[j + 1], columns[j + 2]) >= len(x.dense):
            for k in range(3):
                add_column(x, columns[j], means[j], start, slopes[k, j], out[k][start:stop])
            j += 1
            continue
        a = x.dense[columns[j]][start:]
        b = x.dense[columns[j + 1]][start:]
        c = x.dense[columns[j + 2]][start:]
        mean_a, mean_b, mean_c = means[j], means[j + 1], means[j + 2]
        ua, ub, uc = slopes[0, j], slopes[0, j + 1], slopes[0, j + 2]
        va, vb, vc = slopes[1, j], slopes[1, j + 1], slopes[1, j + 2]
        wa, wb, wc = slopes[2, j], slopes[2, j + 1], slopes[2, j + 2]
        for i in range(len(u)):
            value_a = center_value(a[i], mean_a)
            value_b = center_value(b[i], mean_b)
            value_c = center_value(c[i], mean_c)
            u[i] += ua * value_a + ub * value_b + uc * value_c
            v[i] += va * value_a + vb * value_b + vc * value_c
            w[i] += wa * value_a + wb * value_b + wc * value_c
        j += 3


@jit_cached
def combine_slots(
    batch: WorkingSet, samples: IntArray, x: ColumnArrays, intercept_count: int, coding: FloatArray, out: FloatArray
) -> None:
    """Write the terms of `samples` in `batch` to `out`, of shape (samples, terms, rows).

    Each standardized column of `x` is multiplied by `coding` times its slopes. `intercept_count` slots are skipped.
    """
    _, slope_count, row_count = out.shape
    block_rows = TILES_PER_BLOCK * choose_tile_rows(x)
    capacity = batch.beta.shape[1]
    columns = np.empty(capacity, np.int64)
    means = np.empty(capacity)
    slopes = np.empty((slope_count, capacity))
    for position in range(len(samples)):
        state = get_sample_state(batch, samples[position])
        count = 0
        for slot in range(intercept_count, state.counts[SLOT_COUNT], slope_count):
            is_nonzero = False
            for k in range(slope_count):
                is_nonzero |= state.beta[slot + k] != 0
            if not is_nonzero:
                continue
            for k in range(slope_count):
                total = 0.0
                for j in range(slope_count):
                    total += coding[k, j] * state.beta[np.uint64(slot + j)]
                slopes[k, count] = total * state.inverse_scale[slot]
            columns[count] = (state.column[slot] - intercept_count) // slope_count
            means[count] = state.mean[slot]
            count += 1
        for k in range(slope_count):
            sparse_mean = 0.0  # `add_columns` does not center sparse columns
            for i in range(count):
                sparse_mean += means[i] * slopes[k, i] if columns[i] >= len(x.dense) else 0.0
            fill_vector(out[position, k], -sparse_mean)
        for start in range(0, row_count, block_rows):
            stop = min(start + block_rows, row_count)
            for k in range(0, slope_count - 2, 3):
                _add_to_three_terms(x, columns[:count], means, start, stop, slopes[k:], out[position, k:])
            for k in range(slope_count - slope_count % 3, slope_count):
                add_columns(x, columns[:count], means, start, slopes[k], out[position, k][start:stop])


@jit_cached
def store_slot_gradients(
    batch: WorkingSet,
    samples: IntArray,
    x: ColumnArrays,
    intercept_count: int,
    coding: FloatArray,
    residuals: FloatArray,
) -> None:
    """Set `batch.gradient` of `samples` from `residuals`, the gradient in the terms that `combine_slots` writes.

    `x`, `intercept_count` and `coding` are as in that function.
    """
    _, slope_count, row_count = residuals.shape
    block_rows = TILES_PER_BLOCK * choose_tile_rows(x)
    capacity = batch.beta.shape[1]
    columns = np.empty(capacity, np.int64)
    means = np.empty(capacity)
    products = np.empty((slope_count, capacity))
    indices = np.empty(capacity, np.int64)
    for position in range(len(samples)):
        state = get_sample_state(batch, samples[position])
        count = (state.counts[SLOT_COUNT] - intercept_count) // slope_count
        for i in range(count):
            indices[i] = i
            columns[i] = (state.column[intercept_count + i * slope_count] - intercept_count) // slope_count
            means[i] = state.mean[intercept_count + i * slope_count]
        for k in range(slope_count):
            total = sum_vector(residuals[position, k]) if len(x.data) else 0.0
            for i in range(count):  # sparse columns are not centered as they are read
                products[k, i] = -means[i] * total if columns[i] >= len(x.dense) else 0.0
        vectors = residuals[position]
        for start in range(0, row_count, block_rows):
            length = min(block_rows, row_count - start)
            if slope_count == 1:
                dot_columns(x, columns[:count], means, start, vectors[0, start : start + length], products[0])
            else:
                multiply_tile(x, indices[:count], columns, means, start, length, vectors, start, products)
        for i in range(count):
            slot = intercept_count + i * slope_count
            for j in range(slope_count):
                total = 0.0
                for k in range(slope_count):
                    total += coding[k, j] * products[k, i]
                state.gradient[np.uint64(slot + j)] = total * state.inverse_scale[slot]
