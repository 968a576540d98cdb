"""Projections onto sign constraints, for the fits that do not use the kernels.

A constraint is 1 for a coefficient that may not be negative, -1 for one that may not be positive, and otherwise 0.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from shortlist.utils.arrays import FloatArray

# Added to the dual problem's diagonal, relative to it, in case two constrained columns are collinear.
DUAL_JITTER = 1e-12


def clip_to_signs(values: FloatArray, signs: FloatArray) -> FloatArray:
    """Return `values` with 0 in place of each that violates its entry of `signs`."""
    return np.where(values * signs < 0, 0.0, values)


def project_onto_signs(point: FloatArray, signs: FloatArray, solve: Callable[[FloatArray], FloatArray]) -> FloatArray:
    """Return the vector nearest to `point` that satisfies `signs`, with exact zeros where a constraint is active.

    The distance is in the metric of a positive definite matrix, and `solve` multiplies a matrix by its inverse. If
    that matrix is a quadratic's Hessian and `point` its minimum, the result is its constrained minimum. The dual
    problem is non-negative least squares, with one multiplier for each constraint.
    """
    if not (point * signs < 0).any():
        return point
    indices = np.flatnonzero(signs)
    constraints = np.zeros((len(point), len(indices)))
    constraints[indices, np.arange(len(indices))] = signs[indices]
    directions = solve(constraints)
    dual_hessian = constraints.T @ directions
    factor = np.linalg.cholesky(dual_hessian + DUAL_JITTER * np.diag(dual_hessian.diagonal()))
    multipliers, _ = nnls(factor.T, -solve_triangular(factor, point @ constraints, lower=True))
    projection = point + directions @ multipliers
    projection[indices[multipliers > 0]] = 0.0
    return clip_to_signs(projection, signs)
