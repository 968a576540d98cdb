"""Fixed effects: read their levels, check them against the outcome and the predictors, and apply them to a problem.

Under least squares they are *absorbed*: the outcome and every encoded column lose their levels' effects, which gives
the slopes of the fit with an indicator for each level (Frisch and Waugh, 1933). Any other family gets those
indicators, as forced variables after all the others.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from shortlist.design.absorption import Absorber
from shortlist.design.encoding import Encoding
from shortlist.design.outcome import Outcome
from shortlist.design.predictors import EncodedPredictors, encode_predictors
from shortlist.design.resolution import ResolvedTable
from shortlist.design.row_structure import RowStructure
from shortlist.families.log_link import Poisson
from shortlist.messages.errors import InputError
from shortlist.messages.notes import DataNote, DataNoteTopic, ExclusionCause, ExclusionReason
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.settings import Settings
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem
from shortlist.terms import FixedEffectTerm
from shortlist.terms.category_levels import MISSING_LEVEL
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.threads import split_range

# The levels outside the largest factor are solved for in one dense system.
MAX_SOLVED_LEVELS = 3000
MAX_DENSIFIED_CELLS = 200_000_000
MAX_INDICATOR_LEVELS = 200
# With fewer rows per level, indicators bias a nonlinear model's slopes by over about a tenth; by 100% in matched pairs.
MIN_ROWS_PER_INDICATOR = 10
MIN_RESIDUAL_ROWS = 8
SCREENING_CHUNK_CELLS = 4_000_000
DETERMINED_REASON = ExclusionReason(ExclusionCause.CONSTANT, "has no variation beyond the fixed effects")


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The `terms` of the fixed effects, and each row's index in their levels as `codes`, with shape (terms, rows)."""

    terms: tuple[FixedEffectTerm, ...]
    codes: IntArray
    is_absorbed: bool

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, outcome: Outcome, names: tuple[str, ...]) -> Self:
        """Read the columns `names` of `frame` as the fixed effects of a model of `outcome`."""
        terms = tuple(FixedEffectTerm.from_column(frame[name]) for name in names)
        codes = np.array([term.encode_levels(frame[term.name]) for term in terms], np.int64)
        return cls(terms, codes, outcome.family.is_quadratic)

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @property
    def level_counts(self) -> tuple[int, ...]:
        return tuple(len(term.levels) for term in self.terms)

    @property
    def description(self) -> str:
        """The columns and their sizes, as in "'state' (48 levels) and 'year' (7 levels)"."""
        return format_list([f"'{term.name}' ({pluralize(len(term.levels), 'level')})" for term in self.terms])

    def take_rows(self, indices: IntArray) -> Self:
        """Return the same levels on the rows `indices`."""
        return replace(self, codes=self.codes[:, indices])

    def build_absorber(self, weights: FloatArray) -> Absorber:
        """Return the within transformation under the row `weights`."""
        return Absorber(self.codes, self.level_counts, weights)

    def is_nested_in(self, groups: IntArray) -> bool:
        """Return whether every level of some fixed effect lies within one of `groups`, which has a code per row."""
        return any((pd.Series(groups).groupby(codes).nunique() == 1).all() for codes in self.codes)

    def adapt_structure(self, structure: RowStructure) -> RowStructure:
        """Return `structure`, with folds that split its groups if a held-out group would have no fitted indicator."""
        if self.is_absorbed or structure.groups is None or not self.is_nested_in(structure.groups):
            return structure
        return replace(structure, splits_groups=True)

    def describe(self) -> list[DataNote]:
        """Return notes on what is controlled for, on rows that are alone in their level, and on missing levels."""
        summary = f"Fixed effects for {self.description}: rows are compared only within their levels."
        if self.is_absorbed:
            summary += " Nothing is winsorized, and a missing value is imputed by the mean of its levels."
        texts = []
        is_singleton = np.any([np.bincount(codes)[codes] == 1 for codes in self.codes], axis=0)
        if is_singleton.any():
            texts.append(f"{pluralize(int(is_singleton.sum()), 'row')} alone in a level cannot affect any estimate.")
        for term, codes in zip(self.terms, self.codes, strict=True):
            if MISSING_LEVEL in term.levels:
                row_count = int(np.sum(codes == term.levels.index(MISSING_LEVEL)))
                texts.append(f"A missing '{term.name}' ({pluralize(row_count, 'row')}) counts as one more level.")
        return [DataNote(summary), *(DataNote(text, DataNoteTopic.ROWS) for text in texts)]


def find_level_error(fixed_effects: FixedEffects, outcome: Outcome) -> InputError | None:
    """Return the error if `fixed_effects` have too few or too many levels for the family of `outcome`, or None."""
    level_counts = fixed_effects.level_counts
    row_count = fixed_effects.codes.shape[1]
    if min(level_counts) < 2:
        return InputError(
            f"The fixed effect '{fixed_effects.names[int(np.argmin(level_counts))]}' has one level in the usable "
            "rows. Remove it from `fixed_effects`.",
            code="too_few_distinct_values",
        )
    if fixed_effects.is_absorbed:
        if sum(level_counts) - max(level_counts) <= MAX_SOLVED_LEVELS:
            return None
        return InputError(
            f"`fixed_effects` has {fixed_effects.description}. The largest may have any number of levels, and the "
            f"others at most {MAX_SOLVED_LEVELS:,} together. Remove one, or use coarser levels.",
            code="too_many_fixed_effect_levels",
        )
    # Poisson slopes equal those of the conditional likelihood, so small levels do not bias them.
    min_rows_per_level = 1 if isinstance(outcome.family, Poisson) else MIN_ROWS_PER_INDICATOR
    if sum(level_counts) <= MAX_INDICATOR_LEVELS and max(level_counts) * min_rows_per_level <= row_count:
        return None
    limit = f"at most {MAX_INDICATOR_LEVELS} levels"
    if min_rows_per_level > 1:
        limit += f", with {min_rows_per_level} rows per level on average, because smaller levels bias the effects"
    return InputError(
        f"`fixed_effects` has {fixed_effects.description} in {row_count:,} rows. In {outcome.family.model_name} it "
        f"may have {limit}. For a binary or survival outcome, use `strata`, which conditions the levels out. A "
        "continuous outcome has no such limit.",
        code="too_many_fixed_effect_levels",
    )


def encode_with_fixed_effects(resolved: ResolvedTable, fixed_effects: FixedEffects) -> EncodedPredictors:
    """Encode the predictors of `resolved` that vary beyond `fixed_effects`, followed by any indicators of those.

    Raises:
        InputError: If `fixed_effects` do not suit the outcome, or determine a forced column.
    """
    stats = resolved.column_stats
    settings = resolved.resolution.settings
    _check_fixed_effects(fixed_effects, resolved.outcome, resolved.response[0])
    predictors = encode_predictors(stats, resolved.non_predictors, settings)
    determined_columns = _find_determined_columns(fixed_effects, predictors.encoding, predictors.matrix, settings)
    if determined_columns:
        predictors = encode_predictors(stats, {**resolved.non_predictors, **determined_columns}, settings)
        predictors = replace(predictors, excluded_columns=predictors.excluded_columns | determined_columns)
    if fixed_effects.is_absorbed:
        return predictors
    encoding = Encoding.from_terms([*predictors.encoding.terms, *fixed_effects.terms])
    matrix = predictors.matrix
    matrix = PredictorMatrix.from_columns(matrix.dense, encoding.encode_sparse(stats.frame), matrix.column_moments)
    return replace(predictors, encoding=encoding, matrix=matrix)


def _check_fixed_effects(fixed_effects: FixedEffects, outcome: Outcome, y: FloatArray) -> None:
    """Raise `InputError` if `fixed_effects` do not suit `outcome`, or leave too little variation in its values `y`."""
    if error := find_level_error(fixed_effects, outcome):
        raise error
    absorber = fixed_effects.build_absorber(np.ones(len(y)))
    within_y, _ = absorber.absorb(y.reshape(len(y), -1).T.astype(np.float64))
    if len(y) - absorber.df < MIN_RESIDUAL_ROWS or not np.ptp(within_y, axis=1).any():
        raise InputError(
            f"The fixed effects for {fixed_effects.description} leave almost no variation in '{outcome.name}' "
            f"({len(y):,} rows), so no rows can be compared within their levels. Remove one from `fixed_effects`.",
            code="no_variation_within_fixed_effects",
        )


def _find_determined_columns(
    fixed_effects: FixedEffects, encoding: Encoding, matrix: PredictorMatrix, settings: Settings
) -> dict[str, ExclusionReason]:
    """Return the exclusion reason for each source column of `encoding` that `fixed_effects` determine in `matrix`.

    Raises:
        InputError: If one is in `settings.keep`, or `matrix` has too many sparse cells to absorb.
    """
    sparse_cell_count = matrix.sparse.shape[1] * matrix.row_count
    if fixed_effects.is_absorbed and sparse_cell_count > MAX_DENSIFIED_CELLS:
        raise InputError(
            f"Absorbing `fixed_effects` would store {sparse_cell_count:,} cells of indicators and sparse columns, and "
            f"the limit is {MAX_DENSIFIED_CELLS:,}. Exclude the columns with the most levels, or make them fixed "
            "effects too.",
            code="too_many_cells_to_absorb",
        )
    absorber = fixed_effects.build_absorber(np.ones(matrix.row_count))
    is_varying = np.zeros(matrix.column_count, bool)
    for chunk in split_range(matrix.column_count, max(1, SCREENING_CHUNK_CELLS // matrix.row_count)):
        within, _ = absorber.absorb(_densify_columns(matrix.take_columns(np.arange(chunk.start, chunk.stop))))
        is_varying[chunk] = np.fmax.reduce(within, axis=1) > np.fmin.reduce(within, axis=1)
    source_columns = pd.Series(is_varying, np.repeat(encoding.source_columns, np.diff(encoding.block_starts)))
    has_variation = source_columns.groupby(level=0, sort=False).any()
    names = has_variation.index[~has_variation].tolist()
    if forced_names := [name for name in names if name in settings.keep]:
        raise InputError(
            f"The fixed effects for {fixed_effects.description} determine {format_quoted_list(forced_names)}, so no "
            "effect can be estimated within their levels. Remove it from `keep`, or change `fixed_effects`.",
            code="forced_column_determined_by_fixed_effects",
        )
    return dict.fromkeys(names, DETERMINED_REASON)


def absorb_problem(problem: Problem, absorber: Absorber) -> tuple[Problem, FloatArray]:
    """Apply `absorber` to the outcome and the columns of `problem`, which all become dense.

    Returns:
        The transformed problem, and the levels' effects on the outcome and on each column, as (1 + columns, levels).
    """
    within, effects = absorber.absorb(np.vstack([problem.y, _densify_columns(problem.matrix)]))
    return replace(problem, y=within[0].copy(), matrix=PredictorMatrix.from_columns(within[1:])), effects


def _densify_columns(matrix: PredictorMatrix) -> FloatArray:
    """Return all the columns of `matrix` with shape (columns, rows), with NaN for a missing value."""
    return np.vstack([matrix.dense, matrix.sparse.T.toarray()])
