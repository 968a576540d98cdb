"""Level-1 vector operations that allocate nothing. The first array argument sets the length; others may be longer."""

from shortlist.solvers.kernels.decorators import jit_inline, jit_internal
from shortlist.utils.arrays import FloatArray

type FourFloats = tuple[float, float, float, float]


@jit_internal
def dot(a: FloatArray, b: FloatArray) -> float:
    """Return the inner product of `a` and `b`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit_internal
def dot_weighted(a: FloatArray, b: FloatArray, weights: FloatArray) -> float:
    """Return the inner product of `a` and `b`, with each term multiplied by its element of `weights`."""
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i] * weights[i]
    return total


@jit_inline
def dot_four(vector: FloatArray, a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray) -> FourFloats:
    """Return the inner products of `vector` with `a`, `b`, `c` and `d`. Fusing four makes the loop compute-bound."""
    total_a = total_b = total_c = total_d = 0.0
    for i in range(len(vector)):
        total_a += vector[i] * a[i]
        total_b += vector[i] * b[i]
        total_c += vector[i] * c[i]
        total_d += vector[i] * d[i]
    return total_a, total_b, total_c, total_d


@jit_internal
def add_scaled(out: FloatArray, multiplier: float, values: FloatArray) -> None:
    """Add `multiplier` times `values` to `out`."""
    for i in range(len(out)):
        out[i] += multiplier * values[i]


@jit_inline
def add_four_scaled_vectors(
    out: FloatArray, multipliers: FourFloats, a: FloatArray, b: FloatArray, c: FloatArray, d: FloatArray
) -> None:
    """Add to `out` the linear combination of `a`, `b`, `c` and `d` with the coefficients `multipliers`."""
    for i in range(len(out)):
        out[i] += multipliers[0] * a[i] + multipliers[1] * b[i] + multipliers[2] * c[i] + multipliers[3] * d[i]


@jit_internal
def sum_vector(values: FloatArray) -> float:
    """Return the sum of `values`."""
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@jit_internal
def fill_vector(out: FloatArray, value: float) -> None:
    """Set every element of `out` to `value`."""
    for i in range(len(out)):
        out[i] = value


@jit_internal
def scale_vector(out: FloatArray, multiplier: float) -> None:
    """Multiply `out` by `multiplier` in place."""
    for i in range(len(out)):
        out[i] *= multiplier
