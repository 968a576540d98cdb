"""The design: a table's usable rows and candidate columns, encoded as a problem for the solvers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NoReturn, Self

import numpy as np
import pandas as pd

from shortlist.design.basis_expansion import restore_missing_values
from shortlist.design.encoding import Encoding
from shortlist.design.fixed_effects import FixedEffects, absorb_problem, encode_with_fixed_effects
from shortlist.design.outcome import Outcome
from shortlist.design.predictors import encode_predictors
from shortlist.design.resolution import Resolution, ResolvedTable
from shortlist.design.response import describe_response
from shortlist.design.row_chunk import FitColumns, RowChunk
from shortlist.design.row_source import InMemoryRowSource, RowSource
from shortlist.design.row_structure import RowStructure
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.notes import DataNote, DataNoteTopic, ExclusionReason
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.terms import FixedEffectTerm
from shortlist.terms.contrasts import Contrast, round_step_up_to_one
from shortlist.transforms.table import get_source_table
from shortlist.utils.arrays import FloatArray, IntArray

MAX_FORCED_COLUMN_FRACTION = 0.7
_MAX_LISTED_EXCLUSIONS = 5


def raise_requires_memory(operation: str) -> NoReturn:
    """Raise an `InputError` that says `operation` is not available for a partitioned table."""
    raise InputError(
        f"{operation} needs all the rows in memory, and a directory or a Dask DataFrame is read in partitions. "
        "Open the table, or a sample of it, as one file.",
        code="requires_in_memory_data",
    )


def _sum_exp_residuals(chunk: RowChunk, coefficients: FloatArray) -> tuple[float]:
    """Return the weighted sum of exp(residual) over `chunk`, for a linear fit with `coefficients`."""
    return (float(chunk.weights @ np.exp(chunk.y - chunk.combine_columns(coefficients))),)


@dataclass(frozen=True, eq=False)
class Design:
    """A table's usable rows, with every numeric predictor as a linear term.

    The rows are in memory or in partitions: check `is_in_memory` before reading `problem` or `frame`.

    Attributes:
        table: The source table. Its frame has no rows if they are in partitions.
        resolution: The requested and the effective settings, with the repairs.
        row_indices: The indices of the usable rows in `table`. For partitions, only the length is meaningful.
        outcome: The outcome column and its family.
        encoding: The terms of the candidate variables.
        source: The encoded rows.
        structure: The groups, times, strata and folds of the rows.
        excluded_columns: The reason for each column that is neither the outcome nor a candidate.
        notes: The preprocessing that was applied to rows and cells.
        sample: For partitions, the design of the in-memory sample.
        fixed_effects: The levels within which rows are compared. If they are absorbed, `with_terms` does that.
    """

    table: DataTable
    resolution: Resolution
    row_indices: IntArray
    outcome: Outcome
    encoding: Encoding
    source: RowSource
    structure: RowStructure
    excluded_columns: Mapping[str, ExclusionReason]
    notes: tuple[DataNote, ...]
    sample: Design | None
    fixed_effects: FixedEffects | None = field(default=None, kw_only=True)

    @property
    def settings(self) -> Settings:
        """The effective settings: those requested, with the repairs applied."""
        return self.resolution.settings

    @property
    def linear_design(self) -> Design:
        """The design before basis expansion, which is `self` unless this is an `ExpandedDesign`."""
        return self

    def with_problem(self, problem: Problem) -> Self:
        """Return a copy on the same rows whose in-memory data are `problem`."""
        source = InMemoryRowSource(problem, self.row_indices, self.structure, self.source.absorbed_df)
        return replace(self, source=source)

    @property
    def absorbed_effects(self) -> FixedEffects | None:
        """`fixed_effects` if they are absorbed, and None if there are none or they are indicators in `encoding`."""
        return self.fixed_effects if self.fixed_effects and self.fixed_effects.is_absorbed else None

    @property
    def fixed_effect_variables(self) -> IntArray:
        """The indices of the variables that hold the indicators of fixed effects. They are forced, and never listed."""
        return self.get_variable_indices(term.name for term in self.encoding.get_terms(FixedEffectTerm))

    def absorb_fixed_effects(self) -> Design:
        """Return this design with any `absorbed_effects` removed from its outcome and its columns."""
        return self.with_terms(self.encoding, self.problem) if self.absorbed_effects else self

    def with_terms(self, encoding: Encoding, problem: Problem) -> ExpandedDesign:
        """Return the design on the same rows with the terms of `encoding`, whose columns `problem` holds.

        Any `absorbed_effects` are removed from `problem`. That changes nothing in a problem that already lacks them.
        """
        level_effects = None
        absorbed_df = 0
        if fixed_effects := self.absorbed_effects:
            linear_design = self.linear_design
            problem = restore_missing_values(problem, encoding, linear_design.problem.matrix, linear_design.encoding)
            absorber = fixed_effects.build_absorber(problem.weights)
            problem, level_effects = absorb_problem(problem, absorber)
            absorbed_df = absorber.df
        return ExpandedDesign(
            table=self.table,
            resolution=self.resolution,
            row_indices=self.row_indices,
            outcome=self.outcome,
            encoding=encoding,
            source=InMemoryRowSource(problem, self.row_indices, self.structure, absorbed_df),
            structure=self.structure,
            excluded_columns=self.excluded_columns,
            notes=self.notes,
            sample=None,
            fixed_effects=self.fixed_effects,
            base_design=self.linear_design,
            level_effects=level_effects,
        )

    def take_rows(self, indices: IntArray) -> Design:
        """Return the linear design restricted to `indices`, which index the usable rows."""
        design = self.linear_design
        row_indices = design.row_indices[indices]
        structure = design.structure.take_rows(indices)
        source = InMemoryRowSource(design.problem.take_rows(indices), row_indices, structure)
        fixed_effects = design.fixed_effects and design.fixed_effects.take_rows(indices)
        return replace(design, row_indices=row_indices, structure=structure, source=source, fixed_effects=fixed_effects)

    def without_frame(self) -> Self:
        """Return a copy whose `table` has no rows, to send to another process or to represent partitions."""
        return replace(self, table=self.table.without_rows())

    @property
    def is_in_memory(self) -> bool:
        """Whether the rows are in memory, rather than in partitions."""
        return self.source.problem is not None

    @property
    def problem(self) -> Problem:
        """The encoded predictors and the response. Raises `InputError` for partitions."""
        return self.source.problem or raise_requires_memory("This operation")

    @property
    def frame(self) -> pd.DataFrame:
        """Every row of the table, after any column transforms. Raises `InputError` for partitions."""
        return self.table.frame if self.is_in_memory else raise_requires_memory("This operation")

    @property
    def source_frame(self) -> pd.DataFrame:
        """Every row of the table, as it was read. Raises `InputError` for partitions."""
        return get_source_table(self.table).frame if self.is_in_memory else raise_requires_memory("This operation")

    @property
    def blocks(self) -> VariableBlocks:
        return self.source.blocks

    @property
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the inverse standard deviation of each encoded column."""
        return self.source.scaling

    def is_built_from(self, table: DataTable, settings: Settings) -> bool:
        """Return whether this design was built from `table`, with the same design-stage values as `settings`."""
        return self.table is table and self.resolution.requested_settings.matches_through_stage("design", settings)

    @property
    def variables(self) -> list[str]:
        return self.encoding.variables

    @property
    def candidate_count(self) -> int:
        """The number of variables before basis expansion, without any fixed effects."""
        return len(self.linear_design.variables) - len(self.fixed_effect_variables)

    @cached_property
    def _source_column_indices(self) -> IntArray:
        """The index in the table of each variable's source column."""
        return self.table.frame.columns.get_indexer(self.encoding.source_columns)

    @cached_property
    def outcome_scores(self) -> FloatArray:
        """The residuals of the null model without offset, with shape (linear predictors, rows)."""
        problem = self.problem
        weights = problem.weights
        eta = replace(problem, offset=np.zeros_like(weights)).predict_null_model(np.zeros_like(weights))
        return np.atleast_2d(problem.family.compute_slope_gradient(problem.y, eta, weights)) / weights

    @cached_property
    def outcome_correlations(self) -> FloatArray:
        """Each variable's absolute correlation with the outcome; for a categorical one, the correlation ratio."""
        problem = self.problem
        blocks = problem.blocks
        means, inverse_stds = self.scaling
        weights = problem.weights / problem.weights.sum()
        covariances = [
            problem.matrix.dot_centered_columns(means, weights * scores / np.sqrt(weights @ scores**2))
            for scores in self.outcome_scores
        ]
        # Weighted by 1 - frequency, the squared correlations of a full set of indicators sum to the squared ratio.
        column_weights = np.where(blocks.sum_to_one[blocks.column_to_variable], 1 - means, 1)
        squared_correlations = np.max(np.square(covariances), axis=0) * inverse_stds**2 * column_weights
        return np.sqrt(np.add.reduceat(squared_correlations, blocks.starts[:-1]))

    def get_variable_indices(self, names: Iterable[str]) -> IntArray:
        """Return the indices of the variables `names`, in increasing order."""
        return np.sort(np.array([self.encoding.index_by_variable[name] for name in names], np.int64))

    def get_variable_names(self, variables: IntArray) -> list[str]:
        """Return the names of the variables with indices `variables`, in the order of the table's columns."""
        order = np.argsort(self._source_column_indices[variables], kind="stable")
        return [self.variables[variable] for variable in variables[order]]

    def get_training_columns(self, names: Iterable[str]) -> pd.DataFrame:
        """Return the table's columns `names` on the usable rows, with missing-value codes replaced by NaN."""
        columns = self.frame[list(dict.fromkeys(names))].iloc[self.row_indices]
        return mask_missing_codes(columns, self.settings.missing_in)

    def build_contrasts(self, variable: int) -> list[Contrast]:
        """Return the contrasts that report the effect of the variable with index `variable`."""
        name = self.variables[variable]
        columns = slice(*self.blocks.starts[variable : variable + 2])
        means, inverse_stds = (values[columns] for values in self.scaling)
        stds = np.divide(1, inverse_stds, out=np.zeros(len(means)), where=inverse_stds > 0)
        contrasts = self.encoding.term_by_variable[name].build_contrasts(name, means, stds)
        return list(map(round_step_up_to_one, contrasts)) if self._is_integer_variable(name) else contrasts

    def _is_integer_variable(self, name: str) -> bool:
        """Return whether variable `name` is a dense numeric column whose values are all integers."""
        linear_design = (self.sample or self).linear_design
        is_integer = linear_design.problem.matrix.column_moments.is_integer
        index = linear_design.encoding.index_by_variable.get(name)
        return index is not None and index < len(is_integer) and bool(is_integer[index])

    def compute_smearing_factor(self, columns: IntArray, intercept: float, slopes: FloatArray) -> float:
        """Return the mean of exp(residual) for the fit with `intercept` and `slopes` on the encoded `columns`.

        This factor converts the exponential of a fitted log outcome to a mean (Duan, 1983).
        """
        means = self.scaling[0][columns]
        centered_columns = FitColumns(columns, means, np.ones(len(columns)), len(columns))
        coefficients = np.append(intercept + slopes @ means, slopes)
        (total,) = self.source.sum_over_chunks(_sum_exp_residuals, centered_columns, coefficients)
        return float(total / len(self.row_indices))

    def get_imputed_columns(self, columns: IntArray, rows: IntArray | None = None) -> FloatArray:
        """Return the encoded `columns` (increasing indices) in original units and mean-imputed, as (rows, columns).

        `rows` indexes the usable rows, and defaults to all of them.
        """
        if rows is None:
            rows = np.arange(len(self.row_indices))
        means = self.scaling[0][columns]
        return self.problem.matrix.center_columns(columns, means, rows).T + means


@dataclass(frozen=True, eq=False)
class ExpandedDesign(Design):
    """A design with splines, interactions, missing-value indicators or winsorized values, built from `base_design`.

    Attributes:
        level_effects: The absorbed effects on the outcome and on each column, with shape (1 + columns, levels).
    """

    base_design: Design
    level_effects: FloatArray | None = None

    @property
    def linear_design(self) -> Design:
        return self.base_design


def build_design(resolved: ResolvedTable) -> Design:
    """Encode the candidate predictors of `resolved` as its settings specify. No setting is inferred or changed.

    Raises:
        InputError: If no predictor is usable, or the forced variables have too many columns.
    """
    table = resolved.table
    stats = resolved.column_stats
    settings = resolved.resolution.settings

    structure = resolved.structure
    fixed_effects = None
    if settings.fixed_effects:
        fixed_effects = FixedEffects.from_frame(stats.frame, resolved.outcome, settings.fixed_effects)
        predictors = encode_with_fixed_effects(resolved, fixed_effects)
        structure = fixed_effects.adapt_structure(structure)
    else:
        predictors = encode_predictors(stats, resolved.non_predictors, settings)
    encoding = predictors.encoding
    excluded_columns = {**table.set_aside, **resolved.non_predictors, **predictors.excluded_columns}
    del excluded_columns[settings.target]
    blocks = build_blocks(encoding, excluded_columns, settings, stats.row_count)
    problem = Problem(predictors.matrix, blocks, resolved.outcome.family, *resolved.response)

    missing_counts = stats.get_column_summary(encoding.linear_names, predictors.matrix.column_moments).missing_count
    notes = (
        *resolved.row_notes,
        *describe_encoding(encoding, missing_counts, stats.dropped_row_counts),
        *describe_response(resolved.outcome, structure, settings),
        *(fixed_effects.describe() if fixed_effects else ()),
    )
    row_indices = stats.frame.index.to_numpy()
    return Design(
        table=table,
        resolution=resolved.resolution,
        row_indices=row_indices,
        outcome=resolved.outcome,
        encoding=encoding,
        source=InMemoryRowSource(problem, row_indices, structure),
        structure=structure,
        excluded_columns=excluded_columns,
        notes=notes,
        sample=None,
        fixed_effects=fixed_effects,
    )


def build_blocks(
    encoding: Encoding, excluded_columns: Mapping[str, ExclusionReason], settings: Settings, row_count: int
) -> VariableBlocks:
    """Return the variable blocks of `encoding`, with `settings.keep` and any fixed effects forced in.

    Raises:
        InputError: If `encoding` is empty (the message lists `excluded_columns`), two encoded columns have the same
            name, or the forced columns exceed `MAX_FORCED_COLUMN_FRACTION` of `row_count`.
    """
    _check_has_predictors(encoding, excluded_columns)
    _check_unique_column_names(encoding)
    is_forced = np.zeros(len(encoding.variables), bool)
    if forced_columns := (*settings.keep, *settings.fixed_effects):
        is_forced = np.isin(encoding.source_columns, forced_columns)
    blocks = VariableBlocks(encoding.block_starts, is_forced, encoding.sum_to_one)
    forced_column_count = blocks.widths[is_forced].sum()
    if forced_column_count > MAX_FORCED_COLUMN_FRACTION * row_count:
        raise InputError(
            f"The variables forced in (`keep`) make {forced_column_count:,} columns for {row_count:,} rows, and the "
            f"limit is {MAX_FORCED_COLUMN_FRACTION:.0%} of the rows. Force in fewer.",
            code="too_many_forced_columns",
        )
    return blocks


def _check_has_predictors(encoding: Encoding, excluded_columns: Mapping[str, ExclusionReason]) -> None:
    """Raise an `InputError` that lists the first `excluded_columns` if `encoding` has no predictor."""
    if len(encoding.variables) > len(encoding.get_terms(FixedEffectTerm)):
        return
    exclusions = [f"'{name}' ({reason})" for name, reason in islice(excluded_columns.items(), _MAX_LISTED_EXCLUSIONS)]
    if exclusions:
        cause = f"No usable predictor is left. Set aside: {'; '.join(exclusions)}."
    else:
        cause = "No usable predictor is left beside the outcome."
    raise InputError(
        f"{cause} Add columns that vary from row to row, or restore one that was excluded.", code="no_predictors"
    )


def _check_unique_column_names(encoding: Encoding) -> None:
    """Raise `InputError` if the column name of a level or a word in `encoding` equals that of another column."""
    if not (encoding.categorical_terms or encoding.bag_of_words_terms):
        return
    names = encoding.column_names
    if len(set(names)) < len(names):
        duplicate_name = next(name for name, count in Counter(names).items() if count > 1)
        raise InputError(
            f"'{duplicate_name}' names both a column and a level or word of another. Exclude one, or rename it.",
            code="duplicate_encoded_column",
        )


def describe_encoding(
    encoding: Encoding, missing_counts: FloatArray, dropped_row_counts: Mapping[str, int]
) -> tuple[DataNote, ...]:
    """Return notes on the dropped rows, and on the imputation, pooling and conversions in `encoding`.

    `missing_counts` follows `encoding.linear_names`, and `dropped_row_counts` is keyed by reason.
    """
    row_notes = [
        DataNote(f"{pluralize(count, 'row')} with {reason} left out.", DataNoteTopic.ROWS)
        for reason, count in dropped_row_counts.items()
    ]
    texts = []
    if missing_counts.any():
        value_count = pluralize(int(missing_counts.sum()), "missing value")
        names = format_quoted_list([encoding.linear_names[j] for j in np.flatnonzero(missing_counts)])
        texts.append(f"{value_count} imputed with the column's mean, in {names}.")
    if pooled_terms := [term for term in encoding.categorical_terms if term.pooled_levels]:
        level_count = pluralize(sum(len(term.pooled_levels) for term in pooled_terms), "rare level")
        texts.append(f"{level_count} pooled, in {format_quoted_list([term.name for term in pooled_terms])}.")
    if encoding.sparse_names:
        column_count = pluralize(len(encoding.sparse_names), "sparse column")
        texts.append(f"In {column_count}, cells that are not stored are zeros.")
    if encoding.date_names:
        texts.append(f"Dates enter as a trend, counted in days: {format_quoted_list(encoding.date_names)}.")
    for term in encoding.bag_of_words_terms:
        texts.append(f"'{term.name}' became {pluralize(len(term.vocabulary), 'word')}.")
    return (*row_notes, *map(DataNote, texts))
