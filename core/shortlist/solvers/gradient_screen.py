"""Screening that bounds the gradients of a wide matrix's columns without reading the matrix at every λ.

Every column's gradient is stored for two vectors that span the recent residuals. For a few λ the residuals stay close
to that span, and by Cauchy-Schwarz the error in a standardized gradient is at most their distance from it. Once that
distance is too large, one float32 matrix product replaces a vector. Undecided columns are then checked in float64.
"""

import numpy as np

from shortlist.solvers import kernels
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.utils.arrays import BoolArray


class GradientScreen:
    """Maintains the screening basis of a batch, and writes approximate scores to `candidates.score`."""

    def __init__(
        self, matrix: PredictorMatrix, candidates: kernels.CandidateVariables, rows: kernels.RowArrays
    ) -> None:
        self.matrix = matrix
        self.candidates = candidates
        self.residuals = rows.residuals
        self.previous_residuals = rows.residuals.copy()
        weights = rows.weights
        sample_count, row_count = weights.shape
        self.basis = kernels.ScreeningBasis(
            weights=weights,
            inverse_weights=np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0),
            vectors=np.zeros((sample_count, 2, row_count)),
            gradients=np.zeros((sample_count, 2, matrix.column_count), np.float32),
            scored_residuals=np.empty_like(weights),
            error_bound=np.zeros(sample_count),
        )

    def save_residuals(self) -> None:
        """Copy the current residuals to `previous_residuals`, from which later ones are extrapolated."""
        self.previous_residuals[:] = self.residuals

    def score_candidates(self, pending: BoolArray, momentum: float, threshold: float, max_error: float) -> None:
        """Score the `pending` samples' variables as multiples of `threshold`, at residuals extrapolated by `momentum`.

        The basis is updated first if the scores' error would exceed `max_error`.
        """
        arguments = (self.candidates, self.basis, pending, self.residuals, self.previous_residuals, momentum, threshold)
        if not kernels.score_candidates(*arguments, max_error):
            self._update_basis(momentum)
            kernels.score_candidates(*arguments, np.inf)

    def _update_basis(self, momentum: float) -> None:
        """Rebuild the second basis vector from the residuals extrapolated by `momentum`, and compute its gradients."""
        kernels.update_basis(self.basis, self.residuals, self.previous_residuals, momentum)
        vectors = self.basis.vectors[:, 1]
        products = self.matrix.dot_centered_columns(self.candidates.mean, vectors, is_approximate=True)
        np.multiply(products, self.candidates.inverse_scale, out=self.basis.gradients[:, 1])
