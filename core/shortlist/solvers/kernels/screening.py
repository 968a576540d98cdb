"""Approximate gradient scores for all variables, from a two-vector basis of the recent residuals."""

from typing import NamedTuple

import numpy as np

from shortlist.solvers.kernels.blas import add_scaled, dot_weighted, scale_vector, sum_vector
from shortlist.solvers.kernels.decorators import jit_cached, jit_internal
from shortlist.solvers.kernels.references import pass_by_reference
from shortlist.solvers.kernels.state import CandidateVariables
from shortlist.utils.arrays import BoolArray, FloatArray

FLOAT32_RELATIVE_ERROR = 1e-4  # a conservative bound for an inner product in single precision
BASIS_RANK_TOLERANCE = 1e-8  # the second vector is dropped if orthogonalization leaves less of its norm than this


@pass_by_reference
class ScreeningBasis(NamedTuple):
    """Two orthonormal vectors over the rows that approximately span the residuals. The first axis is the sample."""

    weights: FloatArray
    inverse_weights: FloatArray  # the inner product's weights: the residuals already include the row weights
    vectors: FloatArray  # (samples, 2, rows)
    gradients: FloatArray  # (samples, 2, columns), float32: each column's gradient under each vector
    scored_residuals: FloatArray  # the centered residuals that were last scored
    error_bound: FloatArray  # on those scores


@jit_internal
def _extrapolate_residuals(
    weights: FloatArray, residuals: FloatArray, previous: FloatArray, momentum: float, out: FloatArray
) -> None:
    """Write `residuals` plus `momentum` times their change from `previous` to `out`.

    The result is centered under `weights` to sum to zero.
    """
    for i in range(len(out)):
        out[i] = residuals[i] + momentum * (residuals[i] - previous[i])
    add_scaled(out, -sum_vector(out), weights)


@jit_cached
def update_basis(basis: ScreeningBasis, residuals: FloatArray, previous: FloatArray, momentum: float) -> None:
    """Rotate the first vector of `basis` towards `previous`, and rebuild the second from the extrapolated `residuals`.

    They are extrapolated by `momentum` times their change from `previous`. The caller must then recompute the
    gradients under the second vector.
    """
    for sample in range(len(residuals)):
        first = basis.vectors[sample, 0]
        second = basis.vectors[sample, 1]
        metric = basis.inverse_weights[sample]
        angle = np.arctan2(
            dot_weighted(second, previous[sample], metric), dot_weighted(first, previous[sample], metric)
        )
        scale_vector(first, np.cos(angle))
        add_scaled(first, np.sin(angle), second)

        first_gradient = basis.gradients[sample, 0]
        second_gradient = basis.gradients[sample, 1]
        cosine = np.float32(np.cos(angle))
        sine = np.float32(np.sin(angle))
        for j in range(len(first_gradient)):
            first_gradient[j] = cosine * first_gradient[j] + sine * second_gradient[j]

        _extrapolate_residuals(basis.weights[sample], residuals[sample], previous[sample], momentum, second)
        initial_norm = np.sqrt(dot_weighted(second, second, metric))
        add_scaled(second, -dot_weighted(first, second, metric), first)
        norm = np.sqrt(dot_weighted(second, second, metric))
        scale_vector(second, 1 / norm if norm > BASIS_RANK_TOLERANCE * initial_norm else 0.0)


@jit_cached
def score_candidates(
    candidates: CandidateVariables,
    basis: ScreeningBasis,
    pending: BoolArray,
    residuals: FloatArray,
    previous: FloatArray,
    momentum: float,
    threshold: float,
    max_error: float,
) -> bool:
    """Set `candidates.score` of the `pending` samples, as multiples of `threshold`, at the extrapolated `residuals`.

    They are extrapolated by `momentum` times their change from `previous`. Return False without scoring if
    `basis` leaves any sample an error above `max_error * threshold`.
    """
    coordinates = np.empty((len(pending), 2))
    for sample in range(len(pending)):
        if not pending[sample]:
            continue
        first = basis.vectors[sample, 0]
        second = basis.vectors[sample, 1]
        target = basis.scored_residuals[sample]
        metric = basis.inverse_weights[sample]
        _extrapolate_residuals(basis.weights[sample], residuals[sample], previous[sample], momentum, target)
        first_coordinate = dot_weighted(first, target, metric)
        second_coordinate = dot_weighted(second, target, metric)
        squared_error = 0.0
        for i in range(len(target)):
            squared_error += (target[i] - first_coordinate * first[i] - second_coordinate * second[i]) ** 2 * metric[i]
        if np.sqrt(squared_error) > max_error * threshold:
            return False
        coordinates[sample, 0] = first_coordinate / threshold
        coordinates[sample, 1] = second_coordinate / threshold
        rounding_error = FLOAT32_RELATIVE_ERROR * (abs(first_coordinate) + abs(second_coordinate))
        basis.error_bound[sample] = (np.sqrt(squared_error) + rounding_error) / threshold

    for sample in range(len(pending)):
        if not pending[sample]:
            continue
        scores = candidates.score[sample]
        first_gradient = basis.gradients[sample, 0]
        second_gradient = basis.gradients[sample, 1]
        first_weight = np.float32(coordinates[sample, 0])
        second_weight = np.float32(coordinates[sample, 1])
        for j in range(candidates.single_count):
            scores[j] = abs(first_weight * first_gradient[j] + second_weight * second_gradient[j])
        for variable in candidates.general_variables:
            start = candidates.starts[variable]
            stop = candidates.starts[variable + 1]
            squared_norm = (first_weight * first_gradient[start] + second_weight * second_gradient[start]) ** 2
            for j in range(start + 1, stop):
                squared_norm += (first_weight * first_gradient[j] + second_weight * second_gradient[j]) ** 2
            # Every column's gradient may be off by the error bound. Callers add one bound, so one is subtracted here.
            error_bound = basis.error_bound[sample]
            max_norm = np.sqrt(squared_norm) + np.sqrt(stop - start) * error_bound
            scores[variable] = max_norm / candidates.penalty_factor[sample, variable] - error_bound
    return True
