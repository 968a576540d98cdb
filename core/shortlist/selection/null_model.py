"""The model under a score test's null hypothesis: the intercepts and some control variables."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shortlist.solvers.newton_ridge import RidgeProblem
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray

# Keeps the fit finite where the controls separate the classes.
CONTROL_L2 = 1e-6
# A smaller eigenvalue of the controls' information, relative to the largest, is round-off.
RANK_TOLERANCE = 1e-11


@dataclass(frozen=True, eq=False)
class NullModel:
    """A nearly unpenalized fit, with row weights that sum to 1.

    Attributes:
        residuals: The score residuals, as (slopes per column, rows). A column's score is its product with them.
        curvature: The Fisher information of each row.
        basis: A basis of the constant and the control columns, as (rank, rows), orthonormal under `curvature`.
    """

    residuals: FloatArray
    curvature: FloatArray
    basis: FloatArray

    @classmethod
    def from_controls(cls, problem: Problem, control_variables: IntArray) -> Self:
        """Fit the outcome of `problem` on its `control_variables`, whose missing values are imputed by the mean."""
        family = problem.family.penalized_family
        weights = problem.weights / problem.weights.sum()
        matrix = problem.matrix.take_columns(problem.blocks.get_columns(control_variables))
        (mean,), (inverse_scale,) = matrix.compute_standardization(weights[None])
        controls = matrix.center_columns(np.arange(matrix.column_count), mean, np.arange(len(weights)))
        controls *= inverse_scale[:, None]
        eta = RidgeProblem(family, controls, 0, problem.y, weights, problem.offset).solve(CONTROL_L2).eta
        curvature = family.compute_curvature(problem.y, eta, weights)

        columns = np.vstack([np.ones(len(weights)), family.center_within_strata(problem.y, controls, curvature)])
        eigenvalues, eigenvectors = np.linalg.eigh(columns * curvature @ columns.T)
        is_nonzero = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
        basis = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ columns
        return cls(np.atleast_2d(family.compute_slope_gradient(problem.y, eta, weights)), curvature, basis)

    def orthogonalize(self, residuals: FloatArray) -> FloatArray:
        """Return `residuals`, with the rows on the last axis, adjusted so that every control's score is zero."""
        return residuals - residuals @ self.basis.T @ (self.basis * self.curvature)
