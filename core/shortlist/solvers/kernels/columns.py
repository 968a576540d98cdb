"""Products and updates with the columns of a `ColumnArrays`.

Dense columns are centered as they are read, which also imputes their missing values by the mean. Sparse columns are
not centered: the intercept absorbs their means. Unsigned indices skip Numba's check for negative ones.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from shortlist.solvers.kernels.decorators import jit_cached, jit_inline, jit_internal
from shortlist.solvers.kernels.state import ZERO, ColumnArrays
from shortlist.utils.arrays import FloatArray, IntArray

type ThreeFloats = tuple[float, float, float]
type ThreeVectors = tuple[FloatArray, FloatArray, FloatArray]

NARROW_ZERO: Any = np.float32(0)  # a float64 zero would widen float32 values
TILE_ROWS = 512  # rows of a working set that fit in the CPU cache together
TILES_PER_BLOCK = 4  # a matrix-vector product reuses less data than a Gram matrix, so it takes this many tiles at once
PREFETCH_DISTANCE = 3  # columns
PREFETCH_CACHE_LINES = 3
INT32_PER_CACHE_LINE = 16
FLOAT64_PER_CACHE_LINE = 8


@jit_inline
def center_value(value: float, mean: float) -> float:
    """Return `value - mean`, or 0 if `value` is NaN: a missing value is imputed by `mean`."""
    return value - mean if value == value else NARROW_ZERO


@jit_internal
def choose_tile_rows(x: ColumnArrays) -> int:
    """Return how many rows of `x` to process at a time, so that a batch of samples reads them from the CPU cache."""
    dense_count, row_count = x.dense.shape
    is_mostly_sparse = len(x.indptr) > 8 * dense_count
    # Every tile costs each sparse column a binary search, so sparse columns call for fewer tiles.
    tile_rows = TILE_ROWS * (4 if len(x.indptr) > 1 else 1)
    return max(1, row_count if is_mostly_sparse else min(tile_rows, row_count))


@jit_internal
def count_entries(x: ColumnArrays, columns: IntArray) -> int:
    """Return how many entries `x` stores for `columns`."""
    dense_count, row_count = x.dense.shape
    total = 0
    for i in range(len(columns)):
        sparse_index = columns[i] - dense_count
        total += row_count if sparse_index < 0 else x.indptr[sparse_index + 1] - x.indptr[sparse_index]
    return total


@jit_internal
def _bisect_left(indices: IntArray, low: int, high: int, row: int) -> int:
    """Return the first position from `low` to `high` at which the sorted `indices` are at least `row`."""
    while low < high:
        middle = (low + high) // 2
        if indices[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


@jit_inline
def _find_sparse_range(x: ColumnArrays, column: int, start: int, stop: int) -> tuple[int, int]:
    """Return the range of `x.data` that holds rows `start` to `stop` of the sparse `column`."""
    sparse_index = column - x.dense.shape[0]
    low = x.indptr[sparse_index]
    high = x.indptr[sparse_index + 1]
    if stop - start == x.dense.shape[1]:
        return low, high
    low = _bisect_left(x.indices, low, high, start)
    return low, _bisect_left(x.indices, low, high, stop)


def _define_prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Define the intrinsic that prefetches `array[index]`. An out-of-bounds `index` is harmless.

    Numba's `intrinsic` passes `typing_context`, which is unused.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # read access, highest locality, data cache
        function_type = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type), [address, *flags])

    return types.void(array, types.intp), generate_code


_prefetch_element: Any = intrinsic(_define_prefetch)


@jit_inline
def prefetch_sparse_column(x: ColumnArrays, columns: IntArray, position: int) -> None:
    """Prefetch the start of the column of `x` that is `PREFETCH_DISTANCE` after `position` in `columns`, if sparse.

    Short sparse columns are too far apart in memory for the hardware prefetcher.
    """
    upcoming = position + PREFETCH_DISTANCE
    if upcoming < len(columns) and columns[upcoming] >= x.dense.shape[0]:
        low = x.indptr[columns[upcoming] - x.dense.shape[0]]
        for line in range(PREFETCH_CACHE_LINES):
            entry = low + INT32_PER_CACHE_LINE * line
            _prefetch_element(x.indices, entry)
            _prefetch_element(x.data, entry)
            _prefetch_element(x.data, entry + FLOAT64_PER_CACHE_LINE)


@jit_inline
def dot_column(x: ColumnArrays, column: int, mean: float, start: int, vector: FloatArray) -> float:
    """Return the inner product of `column` of `x`, centered at `mean`, with a `vector` that begins at row `start`."""
    total = 0.0
    if column < x.dense.shape[0]:
        values = x.dense[column, start : start + len(vector)]
        for i in range(len(vector)):
            total += center_value(values[i], mean) * vector[i]
    else:
        low, high = _find_sparse_range(x, column, start, start + len(vector))
        for entry in range(np.uint64(low), np.uint64(high)):
            total += x.data[entry] * vector[np.uint64(x.indices[entry] - start)]
    return total


@jit_inline
def _slice_three_rows(matrix: FloatArray, first_row: int, start: int, length: int) -> ThreeVectors:
    """Return `length` elements from `start` of three rows of `matrix` from `first_row`, repeating its last row."""
    last_row = len(matrix) - 1
    return (
        matrix[first_row][start : start + length],
        matrix[min(first_row + 1, last_row)][start : start + length],
        matrix[min(first_row + 2, last_row)][start : start + length],
    )


@jit_inline
def _dot_dense_block(columns: ThreeVectors, means: ThreeFloats, vectors: ThreeVectors) -> tuple[ThreeFloats, ...]:
    """Return the inner products of each of `columns`, centered at its element of `means`, with `vectors`.

    Nine sums fill the vector registers, and make the loop compute-bound.
    """
    a, b, c = columns
    u, v, w = vectors
    au = av = aw = bu = bv = bw = cu = cv = cw = NARROW_ZERO
    for i in range(len(u)):
        value = center_value(a[i], means[0])
        au, av, aw = au + value * u[i], av + value * v[i], aw + value * w[i]
        value = center_value(b[i], means[1])
        bu, bv, bw = bu + value * u[i], bv + value * v[i], bw + value * w[i]
        value = center_value(c[i], means[2])
        cu, cv, cw = cu + value * u[i], cv + value * v[i], cw + value * w[i]
    return (au, av, aw), (bu, bv, bw), (cu, cv, cw)


@jit_inline
def _dot_sparse_block(x: ColumnArrays, low: int, high: int, start: int, vectors: ThreeVectors) -> ThreeFloats:
    """Return the inner products of entries `low` to `high` of `x.data` with `vectors`, which begin at row `start`."""
    u, v, w = vectors
    total_u = total_v = total_w = 0.0
    for entry in range(np.uint64(low), np.uint64(high)):
        row = np.uint64(x.indices[entry] - start)
        total_u += x.data[entry] * u[row]
        total_v += x.data[entry] * v[row]
        total_w += x.data[entry] * w[row]
    return total_u, total_v, total_w


@jit_inline
def _add_to_three_rows(out: FloatArray, first_row: int, index: int, values: ThreeFloats) -> None:
    """Add `values` at `index` of the three rows of `out` from `first_row`, as far as it has them."""
    out[first_row, index] += values[0]
    if first_row + 1 < len(out):
        out[first_row + 1, index] += values[1]
    if first_row + 2 < len(out):
        out[first_row + 2, index] += values[2]


@jit_internal
def multiply_tile(
    x: ColumnArrays,
    slots: IntArray,
    columns: IntArray,
    means: FloatArray,
    start: int,
    row_count: int,
    vectors: FloatArray,
    vector_start: int,
    out: FloatArray,
) -> None:
    """For each of `slots`, add the inner products of `vectors` with column `columns[slot]` of `x` to `out[:, slot]`.

    They cover `row_count` rows from `start` in `x`, and from `vector_start` in each vector. A dense column is centered
    at `means[slot]`. Dense columns are read three at a time where they are adjacent in `slots`.
    """
    dense_count = x.dense.shape[0]
    position = ZERO
    while position < len(slots):
        a = slots[position]
        last = position
        if columns[a] >= dense_count:
            low, high = _find_sparse_range(x, columns[a], start, start + row_count)
            for first in range(0, len(vectors), 3):
                block = _slice_three_rows(vectors, first, vector_start, row_count)
                _add_to_three_rows(out, first, a, _dot_sparse_block(x, low, high, start, block))
        else:
            while last < min(position + 2, len(slots) - 1) and columns[slots[last + 1]] < dense_count:
                last += 1
            b = slots[min(position + 1, last)]
            c = slots[last]
            values = (x.dense[columns[a]][start:], x.dense[columns[b]][start:], x.dense[columns[c]][start:])
            for first in range(0, len(vectors), 3):
                block = _slice_three_rows(vectors, first, vector_start, row_count)
                products = _dot_dense_block(values, (means[a], means[b], means[c]), block)
                _add_to_three_rows(out, first, a, products[0])
                if b != a:
                    _add_to_three_rows(out, first, b, products[1])
                if c != b:
                    _add_to_three_rows(out, first, c, products[2])
        position = last + 1


@jit_cached
def multiply_columns(x: ColumnArrays, means: FloatArray, vectors: FloatArray, out: FloatArray) -> None:
    """Add the inner products of `vectors` with every column of `x` to `out`, of shape (vectors, columns).

    Each dense column is centered at its element of `means`. The dense arrays may all be float32. BLAS is slower for a
    few vectors, because it first copies the matrix.
    """
    dense_count, row_count = x.dense.shape
    columns = np.empty(out.shape[1], np.int64)
    order = np.empty(out.shape[1], np.int64)
    third = dense_count // 3
    for i in range(len(columns)):
        columns[i] = i
        order[i] = i % 3 * third + i // 3 if i < 3 * third else i  # three sequential streams, which the CPU prefetches
    block_rows = TILES_PER_BLOCK * choose_tile_rows(x)
    for start in range(0, row_count, block_rows):
        multiply_tile(x, order, columns, means, start, min(block_rows, row_count - start), vectors, start, out)


@jit_inline
def add_column(x: ColumnArrays, column: int, mean: float, start: int, multiplier: float, out: FloatArray) -> None:
    """Add `multiplier` times `column` of `x`, centered at `mean`, to a vector `out` that begins at row `start`."""
    if column < x.dense.shape[0]:
        values = x.dense[column, start : start + len(out)]
        for i in range(len(out)):
            out[i] += multiplier * center_value(values[i], mean)
    else:
        low, high = _find_sparse_range(x, column, start, start + len(out))
        for entry in range(np.uint64(low), np.uint64(high)):
            out[np.uint64(x.indices[entry] - start)] += multiplier * x.data[entry]


@jit_inline
def add_weighted_column(
    x: ColumnArrays, column: int, mean: float, multiplier: float, weights: FloatArray, out: FloatArray
) -> None:
    """Add `multiplier` times the row `weights` times `column` of `x`, centered at `mean`, to `out`, over all rows."""
    if column < x.dense.shape[0]:
        values = x.dense[column]
        for i in range(len(out)):
            out[i] += multiplier * weights[i] * center_value(values[i], mean)
    else:
        low, high = _find_sparse_range(x, column, 0, len(out))
        for entry in range(np.uint64(low), np.uint64(high)):
            row = np.uint64(x.indices[entry])
            out[row] += multiplier * weights[row] * x.data[entry]


@jit_inline
def _starts_with_four_dense(x: ColumnArrays, columns: IntArray) -> bool:
    """Return whether the first four of `columns` exist and are dense in `x`."""
    return len(columns) >= 4 and max(columns[0], columns[1], columns[2], columns[3]) < x.dense.shape[0]


@jit_internal
def dot_columns(
    x: ColumnArrays, columns: IntArray, means: FloatArray, start: int, vector: FloatArray, out: FloatArray
) -> None:
    """Add `dot_column` for each of `columns` of `x` to the matching element of `out`, four dense columns at a time.

    Each column is centered at its element of `means`, and multiplied by `vector`, which begins at row `start`.
    """
    position = 0
    while position < len(columns):
        next_columns = columns[position:]
        next_means = means[position:]
        if not _starts_with_four_dense(x, next_columns):
            prefetch_sparse_column(x, columns, position)
            out[position] += dot_column(x, next_columns[0], next_means[0], start, vector)
            position += 1
            continue
        a = x.dense[next_columns[0], start:]
        b = x.dense[next_columns[1], start:]
        c = x.dense[next_columns[2], start:]
        d = x.dense[next_columns[3], start:]
        total_a = total_b = total_c = total_d = 0.0
        for i in range(len(vector)):
            total_a += center_value(a[i], next_means[0]) * vector[i]
            total_b += center_value(b[i], next_means[1]) * vector[i]
            total_c += center_value(c[i], next_means[2]) * vector[i]
            total_d += center_value(d[i], next_means[3]) * vector[i]
        for total in (total_a, total_b, total_c, total_d):
            out[position] += total
            position += 1


@jit_internal
def add_columns(
    x: ColumnArrays, columns: IntArray, means: FloatArray, start: int, slopes: FloatArray, out: FloatArray
) -> None:
    """Apply `add_column` to `out` for each of `columns` of `x`, four dense columns at a time.

    Each column is centered at its element of `means`, and multiplied by its element of `slopes`. `out` begins
    at row `start`.
    """
    position = 0
    while position < len(columns):
        next_columns = columns[position:]
        next_means = means[position:]
        if not _starts_with_four_dense(x, next_columns):
            prefetch_sparse_column(x, columns, position)
            add_column(x, next_columns[0], next_means[0], start, slopes[position], out)
            position += 1
            continue
        a = x.dense[next_columns[0], start:]
        b = x.dense[next_columns[1], start:]
        c = x.dense[next_columns[2], start:]
        d = x.dense[next_columns[3], start:]
        slope_a = slopes[position]
        slope_b = slopes[position + 1]
        slope_c = slopes[position + 2]
        slope_d = slopes[position + 3]
        mean_a = next_means[0]
        mean_b = next_means[1]
        mean_c = next_means[2]
        mean_d = next_means[3]
        for i in range(len(out)):
            first_pair = slope_a * center_value(a[i], mean_a) + slope_b * center_value(b[i], mean_b)
            out[i] += first_pair + slope_c * center_value(c[i], mean_c) + slope_d * center_value(d[i], mean_d)
        position += 4


@jit_internal
def sum_column_moments(x: ColumnArrays, column: int, shift: float, weights: FloatArray) -> tuple[float, float]:
    """Return the sum and the sum of squares, under `weights`, of `column` of `x` minus `shift` (dense columns only)."""
    total = sum_of_squares = 0.0
    if column < x.dense.shape[0]:
        values = x.dense[column]
        for i in range(len(weights)):
            value = center_value(values[i], shift)
            total += weights[i] * value
            sum_of_squares += weights[i] * value * value
    else:
        low, high = _find_sparse_range(x, column, 0, len(weights))
        for entry in range(low, high):
            total += weights[x.indices[entry]] * x.data[entry]
            sum_of_squares += weights[x.indices[entry]] * x.data[entry] ** 2
    return total, sum_of_squares
