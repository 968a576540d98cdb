"""Compiled gradients that need exponentials. NumPy makes several passes, and its `exp` is not vectorized with AVX2."""

import math

import numpy as np
from numba import njit

from shortlist.utils.arrays import FloatArray, to_read_only
from shortlist.utils.numba_cache import enable_disk_cache

TILE_ROWS = 512
MIN_EXPONENT = -700.0  # exp of this is still a normal float64
MAX_EXPONENT = 700.0
LN2 = math.log(2)
# The Taylor series of exp, highest power first. Its relative error is under 1e-14 up to ln(2) / 2 in magnitude.
EXP_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
# Adding this to a float rounds it to an integer, and leaves that integer plus the exponent bias in the lowest bits.
ROUNDING_SHIFT = 1.5 * 2**52 + 1023
MANTISSA_BITS = 52


@njit(inline="always")
def _exponentiate(value: float) -> float:
    """Return the exponential of `value`, which must be at most `MAX_EXPONENT`, by vectorizable operations."""
    value = MIN_EXPONENT if value < MIN_EXPONENT else value
    shifted = np.float64(value * (1 / LN2) + ROUNDING_SHIFT)
    remainder = value - (shifted - ROUNDING_SHIFT) * LN2
    square = remainder * remainder
    odd_part = even_part = 0.0  # two independent chains halve the latency of Horner's rule
    for index in range(0, len(EXP_COEFFICIENTS), 2):
        odd_part = odd_part * square + EXP_COEFFICIENTS[index]
        even_part = even_part * square + EXP_COEFFICIENTS[index + 1]
    series = even_part + remainder * odd_part
    return float(series * np.int64(shifted.view(np.int64) << MANTISSA_BITS).view(np.float64))


@njit(fastmath={"reassoc"})
def _sum_vector(values: FloatArray) -> float:
    """Return the sum of `values`, in any order. `_exponentiate` must not be compiled with that freedom."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@enable_disk_cache
@njit(nogil=True, error_model="numpy", fastmath={"contract"})
def convert_to_softmax_residuals(y: FloatArray, intercepts: FloatArray, terms: FloatArray, weights: FloatArray) -> None:
    """Replace `terms` by `weights` times the class indicators of `y` less the probabilities, and `intercepts` by sums.

    `intercepts` (models, classes - 1) plus `terms` (models, classes - 1, rows) are the log odds of each later class
    against the first. `weights` has one row, or one per model.
    """
    model_count, term_count, row_count = terms.shape
    largest = np.empty(TILE_ROWS)
    totals = np.empty(TILE_ROWS)
    sums = np.empty(term_count)
    for model in range(model_count):
        sums[:] = 0.0
        for start in range(0, row_count, TILE_ROWS):
            classes = y[start : start + TILE_ROWS]
            row_weights = weights[model % len(weights)][start:]
            largest[:] = 0.0
            for k in range(term_count):
                values = terms[model, k][start:]
                intercept = intercepts[model, k]
                for i in range(len(classes)):
                    values[i] += intercept
                    largest[i] = values[i] if values[i] > largest[i] else largest[i]
            for i in range(len(classes)):
                totals[i] = _exponentiate(-largest[i])
            for k in range(term_count):
                values = terms[model, k][start:]
                for i in range(len(classes)):
                    values[i] = _exponentiate(values[i] - largest[i])
                    totals[i] += values[i]
            for i in range(len(classes)):
                totals[i] = row_weights[i] / totals[i]
            for k in range(term_count):
                values = terms[model, k][start:]
                for i in range(len(classes)):
                    values[i] = (row_weights[i] if classes[i] == k + 1 else 0.0) - values[i] * totals[i]
                sums[k] += _sum_vector(values[: len(classes)])
        for k in range(term_count):
            intercepts[model, k] = sums[k]


@enable_disk_cache
@njit(nogil=True, error_model="numpy", fastmath={"contract"})
def _fill_exponentials(values: FloatArray, multiplier: float, low: float, high: float, out: FloatArray) -> None:
    """Write the exponential of `multiplier` times each of `values`, clipped to `low` and `high`, to `out`."""
    for i in range(len(values)):
        value = low if values[i] < low else values[i]
        out[i] = _exponentiate(multiplier * (high if value > high else value))


def compute_clipped_exp(values: FloatArray, multiplier: float, low: float, high: float) -> FloatArray:
    """Return `exp(multiplier * clip(values, low, high))`. The exponent must not exceed `MAX_EXPONENT`."""
    out = np.empty(np.shape(values))
    _fill_exponentials(to_read_only(values).ravel(), float(multiplier), low, high, out.ravel())
    return out


@enable_disk_cache
@njit(nogil=True, error_model="numpy", fastmath={"contract"})
def _fill_logistic_derivatives(y: FloatArray, eta: FloatArray, first: FloatArray, second: FloatArray) -> None:
    """Write `y` minus the mean at the log odds `eta` to `first`, and the variance to `second`."""
    for i in range(len(eta)):
        mean = 1 / (1 + _exponentiate(MAX_EXPONENT if eta[i] < -MAX_EXPONENT else -eta[i]))
        first[i] = y[i] - mean
        second[i] = mean * (1 - mean)


def compute_logistic_derivatives(y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `y` minus the mean at the log odds `eta`, and the variance, in the shape to which both broadcast."""
    y, eta = np.broadcast_arrays(y, eta)
    first = np.empty(eta.shape)
    second = np.empty(eta.shape)
    _fill_logistic_derivatives(to_read_only(y).ravel(), to_read_only(eta).ravel(), first.ravel(), second.ravel())
    return first, second
