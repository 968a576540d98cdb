"""Per-chunk likelihood terms of an unpenalized fit: information matrix, score, deviance and residuals."""

import numpy as np

from shortlist.design.row_chunk import RowChunk
from shortlist.utils.arrays import FloatArray


def compute_newton_sums(chunk: RowChunk, coefficients: FloatArray) -> tuple[FloatArray, FloatArray, float, float]:
    """Return the information matrix, score, deviance and Pearson chi-squared of `chunk` at `coefficients`."""
    eta, _, residuals = chunk.compute_working_values(coefficients)
    information = chunk.family.compute_information(chunk, chunk.y, eta, chunk.weights)
    score, deviance = _compute_score_and_deviance(chunk, eta)
    return information, score, deviance, float(np.vdot(residuals, residuals))


def compute_score_sums(chunk: RowChunk, coefficients: FloatArray) -> tuple[FloatArray, float]:
    """Return the score and deviance of `chunk` at `coefficients`, without the far costlier information matrix."""
    return _compute_score_and_deviance(chunk, chunk.compute_linear_predictor(coefficients))


def _compute_score_and_deviance(chunk: RowChunk, eta: FloatArray) -> tuple[FloatArray, float]:
    """Return the score and deviance of `chunk` at the linear predictor `eta`."""
    family = chunk.family
    gradient = family.compute_gradient(chunk.y, eta, chunk.weights)
    return family.compute_score(chunk, gradient), float(family.compute_total_deviance(chunk.y, eta, chunk.weights))


def compute_firth_adjustment(
    chunk: RowChunk, coefficients: FloatArray, inverse_information_root: FloatArray
) -> tuple[FloatArray]:
    """Return the term that Firth's (1993) penalty adds to the score of `chunk` at `coefficients`.

    `inverse_information_root` is a matrix R with shape (rank, parameters) such that `R.T @ R` is the
    inverse information matrix.
    """
    family = chunk.family
    eta = chunk.compute_linear_predictor(coefficients)
    gradient = family.compute_firth_gradient(chunk, chunk.y, eta, chunk.weights, inverse_information_root)
    return (family.compute_score(chunk, gradient),)


def linearize_fit(
    chunk: RowChunk, coefficients: FloatArray, newton_step: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the fitted means, working weights and working residuals of the rows of `chunk`.

    The means and weights are at `coefficients`, and the residuals are after `newton_step`. The residuals
    are those of weighted least squares on the working response, so a row's score is its column values times
    its residual times the square root of its working weight.
    """
    eta, working_weights, residuals = chunk.compute_working_values(coefficients)
    residuals = residuals - np.sqrt(working_weights) * chunk.combine_columns(newton_step)
    return chunk.family.compute_mean(eta), working_weights, residuals
