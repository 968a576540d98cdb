"""Each scored row's top reasons: the listed variables that move its prediction furthest from the average."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from shortlist.messages.errors import InputError
from shortlist.model.contributions import list_explained_variables
from shortlist.model.model import ScoredRows
from shortlist.utils.arrays import FloatArray, IntArray

MAX_REASONS = 10
# Rows are explained in chunks of at most this many contributions, since a model can have thousands of variables.
MAX_CHUNK_CELLS = 4_000_000
# A smaller contribution, relative to the row's linear predictor, is rounding error, as that of an imputed mean is.
_MIN_RELATIVE_CONTRIBUTION = 1e-10


class Reasons(NamedTuple):
    """The largest contributions of each row, in decreasing order of magnitude.

    Attributes:
        variables: The names of the listed variables.
        indices: The index in `variables` of each reason, or -1 where a row has no more. Its shape is (reasons, rows).
        contributions: The contribution of each reason, with the same shape.
    """

    variables: list[str]
    indices: IntArray
    contributions: FloatArray


def find_top_reasons(scored: ScoredRows, reason_count: int) -> Reasons:
    """Return the `reason_count` largest contributions of each row of `scored`, or all if the model has fewer variables.

    Raises:
        InputError: If `reason_count` is not an integer from 0 to `MAX_REASONS`.
    """
    if not (isinstance(reason_count, Integral) and 0 <= reason_count <= MAX_REASONS):
        raise InputError(
            f"The number of reasons must be a whole number from 0 to {MAX_REASONS}, not {reason_count!r}.",
            code="invalid_reason_count",
        )
    model = scored.model
    frame = scored.table.frame
    variables = list_explained_variables(model.encoding)
    reason_count = min(reason_count, len(variables))
    indices = np.empty((reason_count, len(frame)), np.int64)
    contributions = np.empty(indices.shape)
    if not reason_count:
        return Reasons(variables, indices, contributions)

    chunk_row_count = max(1, MAX_CHUNK_CELLS // model.slopes.size)
    for start in range(0, len(frame), chunk_row_count):
        rows = slice(start, start + chunk_row_count)
        parts = model.split_linear_predictor(frame.iloc[rows])
        values = parts.sum_by_listed_variable()
        if values.ndim == 3:
            values = np.einsum("vkr,kr->vr", values, _compute_class_weights(scored.eta[:, rows]))
        order = np.argsort(-np.abs(values), axis=0, kind="stable")[:reason_count]
        contributions[:, rows] = np.take_along_axis(values, order, axis=0)
        tolerance = _MIN_RELATIVE_CONTRIBUTION * (np.abs(parts.eta_at_means).max() + np.abs(contributions[0, rows]))
        indices[:, rows] = np.where(np.abs(contributions[:, rows]) > tolerance, order, -1)
    return Reasons(variables, indices, contributions)


def _compute_class_weights(eta: FloatArray) -> FloatArray:
    """Return the gradient in `eta` (classes, rows) of the log odds of each row's most probable class."""
    is_predicted = np.arange(len(eta))[:, None] == eta.argmax(axis=0)
    return is_predicted - softmax(np.where(is_predicted, -np.inf, eta), axis=0)
