"""Regularization as a constraint: where the loss contours touch the L1 ball (Lasso) or the L2 ball (Ridge)."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from shortlist.learn.simulation import build_exact_sample, fit_penalized_regression
from shortlist.utils.arrays import FloatArray

OLS_SOLUTION = np.array([2.0, 0.8])
NORM_ORDERS = {"lasso": 1, "ridge": 2}
_LOG_LAMBDA_BRACKET = (-8, 6)
_CONTOUR_RADII = np.arange(0.4, 2.5, 0.4)
_ANGLES = np.linspace(0, 2 * np.pi, 97)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class ConstrainedSolution(NamedTuple):
    """A two-variable constrained least-squares solution. Each outline is a closed polygon of shape (points, 2).

    Attributes:
        coefficients: The solution.
        lambda_: The penalty strength that gives the same solution.
        constraint_boundary: The outline of the feasible region.
        tangent_contour: The loss contour through the solution.
        contours: Other loss contours, evenly spaced.
    """

    coefficients: FloatArray
    lambda_: float
    constraint_boundary: FloatArray
    tangent_contour: FloatArray
    contours: list[FloatArray]


def solve_constrained_fit(penalty_name: str, norm_fraction: float, correlation: float) -> ConstrainedSolution:
    """Minimize the squared error subject to a bound on the coefficients' norm.

    Args:
        penalty_name: "lasso" for the L1 norm, or "ridge" for the L2 norm.
        norm_fraction: The bound, as a fraction below 1 of the norm of `OLS_SOLUTION`.
        correlation: The correlation between the two predictors.
    """
    gram = np.array([[1, correlation], [correlation, 1]])
    x, y = build_exact_sample(OLS_SOLUTION, gram, row_count=50, noise_sd=1.0)
    norm_order = NORM_ORDERS[penalty_name]
    radius = norm_fraction * np.linalg.norm(OLS_SOLUTION, norm_order)

    def fit_coefficients(log_lambda: float) -> FloatArray:
        return fit_penalized_regression(x, y, penalty_name, np.exp([log_lambda])).slopes[0]

    def compute_norm_excess(log_lambda: float) -> float:
        return float(np.linalg.norm(fit_coefficients(log_lambda), norm_order) - radius)

    log_lambda = brentq(compute_norm_excess, *_LOG_LAMBDA_BRACKET, xtol=1e-7)
    coefficients = fit_coefficients(log_lambda)
    offset = coefficients - OLS_SOLUTION
    unit_contour = _UNIT_CIRCLE @ np.linalg.inv(np.linalg.cholesky(gram))
    return ConstrainedSolution(
        coefficients=coefficients,
        lambda_=float(np.exp(log_lambda)),
        constraint_boundary=radius * _UNIT_CIRCLE / np.linalg.norm(_UNIT_CIRCLE, norm_order, axis=1, keepdims=True),
        tangent_contour=OLS_SOLUTION + np.sqrt(offset @ gram @ offset) * unit_contour,
        contours=[OLS_SOLUTION + contour_radius * unit_contour for contour_radius in _CONTOUR_RADII],
    )
