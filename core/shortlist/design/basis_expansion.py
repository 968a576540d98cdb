"""Basis expansion: recast a problem of linear terms in splines, interactions and winsorized columns.

The expanded columns are computed from the linear problem's matrix, so the table is not read again.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from shortlist.design.encoding import Encoding
from shortlist.settings import Settings
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.terms import InteractionTerm, LinearTerm, MonotoneSplineTerm, SplineTerm, Term
from shortlist.utils.arrays import FloatArray

# A spline that the search kept has already passed a test. At the full penalty, its proxies would enter before it.
SEARCHED_SPLINE_PENALTY_FACTOR = 0.4
# Blocks are calibrated at the Bonferroni level of this familywise error rate, capped at the maximum.
_FAMILYWISE_ALPHA = 0.05
_MAX_TAIL_PROBABILITY = 0.005


class LinearColumns:
    """Computes any term's columns from `matrix`, which holds the linear `encoding`."""

    def __init__(self, matrix: PredictorMatrix, encoding: Encoding) -> None:
        self.matrix = matrix
        self.encoding = encoding

    def get_numeric_columns(self, names: tuple[str, ...]) -> FloatArray:
        """Return the columns `names`, with shape (columns, rows)."""
        if names == self.encoding.linear_names:
            return self.matrix.dense
        return self.matrix.dense[[self.encoding.index_by_variable[name] for name in names]]

    def encode_term(self, term: Term) -> Any:
        """Return the columns that `term.encode` would give for the same rows."""
        if isinstance(term, LinearTerm):
            return term.winsorize(self.get_numeric_columns(term.names))
        if isinstance(term, SplineTerm):
            return term.expand_basis(self.get_numeric_columns((term.name,))[0])
        if isinstance(term, InteractionTerm):
            return term.multiply_factors([self.encode_term(factor.term) for factor in term.factors])
        first_variable = self.encoding.index_by_variable[term.variables[0]]
        start = self.encoding.block_starts[first_variable] - len(self.matrix.dense)
        return self.matrix.sparse[:, start : start + len(term.column_names)]


def expand_problem(problem: Problem, linear_encoding: Encoding, encoding: Encoding, settings: Settings) -> Problem:
    """Recast `problem` from `linear_encoding` in `encoding`, which differs only in its dense terms.

    `settings` determines the forced interactions and the penalty factors, as in `expand_blocks`.
    """
    matrix = expand_matrix(problem.matrix, linear_encoding, encoding)
    return replace(problem, matrix=matrix, blocks=expand_blocks(problem, linear_encoding, encoding, settings, {}))


def expand_matrix(matrix: PredictorMatrix, linear_encoding: Encoding, encoding: Encoding) -> PredictorMatrix:
    """Return the columns of `encoding`, given those of `linear_encoding`; `matrix` itself if they are the same."""
    linear_columns = LinearColumns(matrix, linear_encoding)
    parts = [linear_columns.encode_term(term) for term in encoding.terms if term.is_dense]
    if not parts or (len(parts) == 1 and parts[0] is matrix.dense):
        return matrix
    return PredictorMatrix.from_columns(parts[0] if len(parts) == 1 else np.vstack(parts), matrix.sparse)


def restore_missing_values(
    problem: Problem, encoding: Encoding, matrix: PredictorMatrix, linear_encoding: Encoding
) -> Problem:
    """Return `problem` with NaN in the spline and interaction columns that `encoding` filled for missing values.

    The missing rows are read from `matrix`, which holds `linear_encoding`. A term's own indicator is unchanged.
    """
    names = linear_encoding.linear_names
    missing_masks = {names[j]: np.isnan(matrix.dense[j]) for j in matrix.columns_with_missing}
    dense: FloatArray | None = None
    for term in encoding.terms:
        if not term.imputed_column_indices:
            continue
        sources_with_missing = missing_masks.keys() & term.column_types.keys()
        if not sources_with_missing:
            continue
        if dense is None:
            dense = problem.matrix.dense.copy()
        first_column = encoding.block_starts[encoding.index_by_variable[term.variables[0]]]
        columns = first_column + np.array(term.imputed_column_indices)
        is_missing = np.any([missing_masks[name] for name in sources_with_missing], axis=0)
        dense[np.ix_(columns, is_missing)] = np.nan
    if dense is None:
        return problem
    return replace(problem, matrix=PredictorMatrix.from_columns(dense, problem.matrix.sparse))


def expand_blocks(
    problem: Problem,
    linear_encoding: Encoding,
    encoding: Encoding,
    settings: Settings,
    suppressor_factors: Mapping[str, float],
) -> VariableBlocks:
    """Return the variable blocks of `encoding`, with their penalty factors. The outcome is not read.

    Args:
        problem: The linear problem, which supplies the forced variables, the levels' frequencies and the
            values of the monotone splines.
        linear_encoding: The encoding of `problem`, which names its variables.
        encoding: The expanded encoding.
        settings: Supplies `pairs`, which are forced, and `curved`, which are exempt from
            `SEARCHED_SPLINE_PENALTY_FACTOR`. Custom penalty factors are set only if `shapes` is enabled.
        suppressor_factors: A multiplier below 1 on the penalty of each named variable.
    """
    requested_interactions = [
        term.variables[0]
        for term in encoding.get_terms(InteractionTerm)
        if tuple(sorted(term.parents)) in settings.pairs
    ]
    forced_variables = [linear_encoding.variables[index] for index in np.flatnonzero(problem.blocks.forced)]
    blocks = encoding.build_blocks([*requested_interactions, *forced_variables])
    linear_columns = LinearColumns(problem.matrix, linear_encoding)
    correlations = {
        encoding.index_by_variable[term.name]: _compute_correlations(linear_columns.encode_term(term), problem.weights)
        for term in encoding.get_terms(MonotoneSplineTerm)
    }
    blocks = replace(blocks, correlations=correlations)
    if not settings.shapes or not (suppressor_factors or (blocks.widths > 1).any()):
        return blocks

    level_frequencies = problem.weights @ problem.matrix.sparse / problem.weights.sum()
    dense_column_count = blocks.starts[-1] - len(level_frequencies)
    factors = compute_block_penalty_factors(blocks, np.append(np.zeros(dense_column_count), level_frequencies))
    searched_splines = [
        term.name for term in encoding.get_terms(SplineTerm) if term.knots and term.name not in settings.curved
    ]
    for name in {*searched_splines, *suppressor_factors}:
        spline_factor = SEARCHED_SPLINE_PENALTY_FACTOR if name in searched_splines else 1
        factors[encoding.index_by_variable[name]] *= min(suppressor_factors.get(name, 1), spline_factor)
    return replace(blocks, custom_penalty_factors=factors)


def _compute_correlations(columns: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the correlation matrix of `columns` (columns, rows) under the row `weights`; 0 for a constant column."""
    covariances = np.cov(columns, aweights=weights, bias=True)
    scales = np.sqrt(np.outer(covariances.diagonal(), covariances.diagonal()))
    return np.divide(covariances, scales, out=np.eye(len(columns)), where=scales > 0)


def compute_block_penalty_factors(blocks: VariableBlocks, level_frequencies: FloatArray) -> FloatArray:
    """Return a penalty factor for each of `blocks`, under which noise is as likely to enter as a single noise column.

    The squared norm of a block's score is a scaled chi-squared (Satterthwaite, 1946), exactly so if its
    columns are uncorrelated. The correlation of a category's indicators follows from `level_frequencies`,
    one for each column. Any other is in `blocks.correlations`.
    """
    is_indicator = blocks.sum_to_one[blocks.column_to_variable]
    odds = np.where(is_indicator, level_frequencies / np.maximum(1 - level_frequencies, 1e-12), 0)
    odds_sums, squared_odds_sums = (np.add.reduceat(odds**power, blocks.starts[:-1]) for power in (1, 2))
    scale = 1 + (odds_sums**2 - squared_odds_sums) / blocks.widths
    for variable, correlations in blocks.correlations.items():
        scale[variable] = np.sum(correlations**2) / len(correlations)
    tail_probability = min(_FAMILYWISE_ALPHA / len(blocks), _MAX_TAIL_PROBABILITY)
    factors = np.ones(len(blocks))
    is_wide = blocks.widths > 1
    block_quantiles = chdtri((blocks.widths / scale)[is_wide], tail_probability)
    factors[is_wide] = np.sqrt(scale[is_wide] * block_quantiles / chdtri(1, tail_probability))
    return factors
