"""Substitutes: the unselected candidates that could replace a selected variable with little change in the predictions.

Stability selection finds only the proxies that half-samples select often. Where hundreds of genes carry one signal,
each is selected rarely, so this module searches all the candidates instead.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.special import betainc

from shortlist.inference.variable_clusters import DIAGONAL_JITTER
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.variable_table import SELECTED
from shortlist.sensitivity.stability import MIN_PROXY_CORRELATION
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback
from shortlist.utils.threads import limit_blas_threads

MAX_REPLACED_VARIABLES = 30
MAX_SUBSTITUTES = 5
# The fraction of the linear predictor's variance that a swap must keep.
MIN_VARIANCE_KEPT = 0.85
# A partial correlation must be significant at this level, after Bonferroni's correction for the candidates.
SIGNIFICANCE_LEVEL = 0.01
MAX_MODEL_COLUMNS = 500
MAX_CANDIDATE_COLUMNS = 50
MAX_SAMPLE_ROWS = 5000
CHUNK_CELLS = 2_000_000
# Singular values below this fraction of the largest are round-off.
RANK_TOLERANCE = 1e-7
SUBSTITUTES_STATUS_TEXT = "Searching for substitutes"
_COLUMNS = ["variable", "substitute", "correlation", "partial_correlation", "variance_kept", "variance_kept_without"]


class _Effect(NamedTuple):
    """A part of the linear predictor, centered and weighted as `_RowSample` reads columns.

    Attributes:
        basis: An orthonormal basis, as (rows, rank), of the columns that give it.
        values: Its values, as (rows, classes or 1).
    """

    basis: FloatArray
    values: FloatArray

    @property
    def variance(self) -> float:
        """The weighted variance, summed over any classes."""
        return float(np.sum(self.values**2))


class _RowSample:
    """Reads the columns of `problem` on a regular sample of its rows, centered and weighted to have unit norm."""

    def __init__(self, problem: Problem) -> None:
        self.matrix = problem.matrix
        row_count = len(problem.y)
        self.rows = np.flatnonzero(problem.weights)[:: 1 + (row_count - 1) // MAX_SAMPLE_ROWS]
        weights = np.zeros(row_count)
        weights[self.rows] = problem.weights[self.rows] / problem.weights[self.rows].sum()
        (self.mean,), (self.inverse_scale,) = self.matrix.compute_standardization(weights[None])
        self.sqrt_weights = np.sqrt(weights[self.rows])

    def read_columns(self, columns: IntArray) -> FloatArray:
        """Return the increasing `columns`, as (columns, rows)."""
        centered = self.matrix.center_columns(columns, self.mean[columns], self.rows)
        return centered * self.inverse_scale[columns, None] * self.sqrt_weights


@limit_blas_threads()
def find_substitutes(selection: FittedSelection, progress: ProgressCallback) -> pd.DataFrame:
    """Find up to `MAX_SUBSTITUTES` replacements for each of the `MAX_REPLACED_VARIABLES` largest in `selection`.

    A swap is judged by regressing the model's linear predictor on the other selected variables and the
    candidate. It must keep `MIN_VARIANCE_KEPT` of the variance. The candidate's partial correlation with the
    variable's effect must be significant, and either that or their marginal correlation must reach
    `MIN_PROXY_CORRELATION`. A variable's interactions are removed with it. Forced variables are not
    replaced. `progress` receives the fraction of the candidates searched.

    Returns:
        One row for each `variable` and `substitute`, best first: their `correlation`, their
        `partial_correlation` given the other selected variables, and the fraction of the linear predictor's
        variance that is kept after the swap (`variance_kept`) and with no replacement
        (`variance_kept_without`). Both correlations are unsigned. The frame is empty if the rows are not in
        memory.
    """
    design = selection.design
    blocks = selection.curve.blocks
    model_columns = blocks.get_columns(selection.fitted_variables)
    is_candidate = blocks.widths <= MAX_CANDIDATE_COLUMNS
    is_candidate[selection.fitted_variables] = False
    is_candidate[blocks.interactions[:, 0]] = False
    candidates = np.flatnonzero(is_candidate)
    statuses = selection.variables["status"]
    names = statuses.index[(statuses == SELECTED) & statuses.index.isin(selection.selected)][:MAX_REPLACED_VARIABLES]
    if not (design.is_in_memory and len(names) and len(candidates) and len(model_columns) <= MAX_MODEL_COLUMNS):
        return pd.DataFrame(columns=_COLUMNS)

    sample = _RowSample(selection.weighted_design.problem)
    variables = [int(design.get_variable_indices([name])[0]) for name in names]
    effects = [_compute_effect(selection, sample, np.array([variable])) for variable in variables]
    model = _compute_effect(selection, sample, selection.fitted_variables)
    unique_effects = [_isolate_variable(selection, sample, model, variable) for variable in variables]
    r_squared, partial_r_squared = np.zeros((2, len(variables), len(blocks)))
    searched_count = 0
    for chunk in _split_by_width(candidates, blocks.widths, len(sample.rows)):
        progress(searched_count / len(candidates), SUBSTITUTES_STATUS_TEXT)
        columns = sample.read_columns(blocks.get_columns(chunk)).reshape(len(chunk), -1, len(sample.rows))
        gram = columns @ columns.mT + DIAGONAL_JITTER * np.eye(columns.shape[1])
        residual_gram = gram - _compute_projected_gram(columns, model.basis)
        for index, (effect, unique_effect) in enumerate(zip(effects, unique_effects, strict=True)):
            r_squared[index, chunk] = _compute_r_squared(columns, gram, effect)
            # Removing the variable adds its unique directions back to each candidate's residual.
            partial_gram = residual_gram + _compute_projected_gram(columns, unique_effect.basis)
            partial_r_squared[index, chunk] = _compute_r_squared(columns, partial_gram, unique_effect)
        searched_count += len(chunk)

    records = []
    for name, unique_effect, marginal, partial in zip(names, unique_effects, r_squared, partial_r_squared, strict=True):
        loss = unique_effect.variance / (model.variance or 1.0)
        variance_kept = 1 - loss * (1 - partial)
        residual_df = len(sample.rows) - 1 - (model.basis.shape[1] - unique_effect.basis.shape[1]) - blocks.df
        p_values = betainc(residual_df / 2, blocks.df / 2, 1 - partial)
        matches = np.flatnonzero(
            (np.maximum(marginal, partial) >= MIN_PROXY_CORRELATION**2)
            & (variance_kept >= MIN_VARIANCE_KEPT)
            & (residual_df > 0)
            & (p_values * len(candidates) <= SIGNIFICANCE_LEVEL)
        )
        records += [
            (name, design.variables[match], *np.sqrt([marginal[match], partial[match]]), variance_kept[match], 1 - loss)
            for match in matches[np.argsort(-partial[matches], kind="stable")][:MAX_SUBSTITUTES]
        ]
    return pd.DataFrame(records, columns=_COLUMNS)


def _compute_effect(selection: FittedSelection, sample: _RowSample, variables: IntArray) -> _Effect:
    """Return the terms of `variables` in the linear predictor of `selection`, on `sample`."""
    columns = selection.curve.blocks.get_columns(variables)
    slopes = np.atleast_2d(selection.slopes)[:, columns]
    values = sample.matrix.combine_columns(columns, sample.mean[columns], slopes, sample.rows) * sample.sqrt_weights
    return _Effect(linalg.orth(sample.read_columns(columns).T, RANK_TOLERANCE), values.T)


def _isolate_variable(selection: FittedSelection, sample: _RowSample, model: _Effect, variable: int) -> _Effect:
    """Return the part of `model` on `sample` that is lost without `variable` and its interactions in `selection`."""
    blocks = selection.curve.blocks
    interactions = blocks.interactions[(blocks.interactions[:, 1:] == variable).any(axis=1), 0]
    other_variables = np.setdiff1d(selection.fitted_variables, [variable, *interactions])
    other_columns = sample.read_columns(blocks.get_columns(other_variables))
    basis = model.basis @ linalg.null_space(other_columns @ model.basis, RANK_TOLERANCE)
    return _Effect(basis, basis @ (basis.T @ model.values))


def _split_by_width(variables: IntArray, widths: IntArray, row_count: int) -> Iterator[IntArray]:
    """Yield chunks of `variables` that have equal `widths`, and about `CHUNK_CELLS` cells on `row_count` rows."""
    for width in np.unique(widths[variables]):
        members = variables[widths[variables] == width]
        chunk_size = max(CHUNK_CELLS // (width * row_count), 1)
        yield from np.split(members, range(chunk_size, len(members), chunk_size))


def _compute_projected_gram(columns: FloatArray, basis: FloatArray) -> FloatArray:
    """Return each candidate's Gram matrix of `columns` (candidates, width, rows) projected on orthonormal `basis`."""
    coordinates = np.tensordot(columns, basis, axes=1)
    return coordinates @ coordinates.mT


def _compute_r_squared(columns: FloatArray, gram: FloatArray, effect: _Effect) -> FloatArray:
    """Return the fraction of `effect` that each candidate explains, from its `columns` and its `gram` matrix."""
    covariances = np.tensordot(columns, effect.values, axes=1)
    explained = np.sum(np.linalg.solve(gram, covariances) * covariances, axis=(1, 2))
    return np.clip(explained / (effect.variance or 1.0), 0, 1)
