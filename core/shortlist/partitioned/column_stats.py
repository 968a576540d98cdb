"""The column statistics that building a design requires, computed by passes over all partitions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shortlist.design.column_roles import find_non_predictors
from shortlist.design.column_screening import CorrelationFunction, IntegerSpacing, screen_categorical_column
from shortlist.design.column_stats import ColumnStats
from shortlist.design.encoding import check_finite
from shortlist.design.outcome import Outcome
from shortlist.design.predictors import get_required_columns, group_columns_by_kind
from shortlist.design.response import read_outcome_values
from shortlist.design.row_structure import read_positive_column
from shortlist.families import FAMILIES, MIN_EVENTS
from shortlist.messages.errors import InputError
from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.column_summaries import (
    MAX_COUNTED_LEVELS,
    DistinctValueSketch,
    ExtremeRows,
    LevelCounts,
    RunningMoments,
)
from shortlist.partitioned.input.table import PartitionedTable, RowBatch
from shortlist.settings import MAX_FOLDS, Settings
from shortlist.solvers.predictor_matrix import ColumnMoments, PredictorMatrix
from shortlist.terms import CategoricalTerm
from shortlist.terms.category_levels import MISSING_LEVEL
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress

MAX_DUPLICATE_CANDIDATES = 3500
MAX_OUTCOME_ROWS = 1_000_000


class PartitionedColumnStats(ColumnStats):
    """The statistics of all usable rows of `table`, for a design that is built from its sample.

    Attributes:
        table: The table. After `collect_statistics`, its batches hold only the usable rows.
        has_all_rows: Whether the sample is the whole table.
        mean_weight: The mean of the weight column.
        moments: The moments of the numeric candidate columns.
        numeric_index: The index of each numeric column in `moments`.
        level_counts: The level counts of the categorical columns, by name.
        extreme_outcome_rows: The numeric columns in the rows with the lowest and highest outcomes.
    """

    def __init__(self, table: PartitionedTable, has_all_rows: bool, progress: ProgressCallback) -> None:
        self.table = table
        self.has_all_rows = has_all_rows
        self._progress = progress

    def collect_statistics(
        self, frame: pd.DataFrame, dropped_row_counts: Mapping[str, int], settings: Settings
    ) -> None:
        """Compute the statistics in one pass over the table, with the column roles in `settings`.

        `frame` holds the usable rows of the sample. `dropped_row_counts` describes only the sample, so it is
        replaced by the counts of the whole table.
        """
        target = settings.target
        is_categorical_outcome = frame[target].dtype == "category"
        columns_by_kind = group_columns_by_kind(frame, find_non_predictors(settings), settings)
        numeric_columns = columns_by_kind["numbers"]
        counted_columns = list(columns_by_kind["categories"])
        if settings.fold_column:
            counted_columns.append(settings.fold_column)
        if is_categorical_outcome:
            counted_columns.append(target)

        table = replace(self.table, settings=settings)
        summarize_batch = partial(_summarize_batch, numeric_columns, counted_columns, settings)
        totals = table.map_reduce(summarize_batch, [*numeric_columns, *counted_columns], self._progress)
        usable_row_counts, table_dropped_counts, total_weight, extreme_rows, moments, *column_summaries = totals
        super().collect_statistics(frame, dict(sorted(table_dropped_counts.items(), reverse=True)), settings)

        self.table = _assign_design_offsets(table, usable_row_counts)
        self.settings = settings
        self.row_count = usable_row_counts.total()
        self.mean_weight = total_weight / max(self.row_count, 1)
        self.moments: RunningMoments = moments
        self.numeric_index = {name: i for i, name in enumerate(numeric_columns)}
        self.extreme_outcome_rows = extreme_rows.frame
        self._sketches: list[DistinctValueSketch] = column_summaries[: len(numeric_columns)]
        self.level_counts: dict[str, LevelCounts] = dict(
            zip(counted_columns, column_summaries[len(numeric_columns) :], strict=True)
        )
        if not self.has_all_rows:
            if is_categorical_outcome:
                self.outcome_column = _build_proportional_column(self.level_counts[target], target)
            else:
                self.outcome_column = _add_extreme_values(self.outcome_column, self.extreme_outcome_rows[target])
        if settings.fold_column:
            _check_fold_levels(settings.fold_column, self.level_counts[settings.fold_column])

    def get_column_summary(self, names: Sequence[str], frame_moments: ColumnMoments | None = None) -> ColumnMoments:
        """Return the moments of the numeric columns `names` over the whole table, ignoring `frame_moments`."""
        indices = np.array([self.numeric_index[name] for name in names], int)
        return self.moments.to_column_summary(self.row_count).take_columns(indices)

    def measure_spacing(self, name: str, values: FloatArray) -> IntegerSpacing | None:
        """Estimate the spacing of the integer column `name` over the whole table, ignoring the sample's `values`."""
        return self._sketches[self.numeric_index[name]].estimate_spacing()

    def get_level_counts(self, names: Sequence[str]) -> dict[str, dict[str, int]]:
        """Return the level counts of the columns `names`, with a further pass for any that were not yet counted.

        Raises:
            InputError: If a column that must be kept has over `MAX_COUNTED_LEVELS` levels.
        """
        uncounted_names = [name for name in names if name not in self.level_counts]
        if uncounted_names:
            count_batch_levels = partial(_count_batch_levels, uncounted_names)
            new_counts = self.table.map_reduce(count_batch_levels, uncounted_names, ignore_progress)
            self.level_counts.update(zip(uncounted_names, new_counts, strict=True))
        required_names = {*get_required_columns(self.settings), *self.settings.categories}
        for name in names:
            levels = self.level_counts[name]
            if not levels.is_complete and (name in required_names or not screen_categorical_column(levels.counts)):
                raise InputError(
                    f"Column '{name}' has over {MAX_COUNTED_LEVELS:,} levels, too many for a categorical variable. "
                    "Add it to `exclude`.",
                    code="too_many_levels",
                )
        return {name: self.level_counts[name].counts for name in names}

    def get_correlation_function(
        self, candidates: Mapping[int, str | CategoricalTerm], frame_correlation: CorrelationFunction
    ) -> CorrelationFunction:
        """Return a function that correlates two duplicate `candidates` over the whole table, which takes one pass.

        Return `frame_correlation` if the sample is the whole table.

        Raises:
            InputError: If there are over `MAX_DUPLICATE_CANDIDATES` candidates.
        """
        if self.has_all_rows or not candidates:
            return frame_correlation
        if len(candidates) > MAX_DUPLICATE_CANDIDATES:
            raise InputError(
                f"{len(candidates):,} columns are nearly constant or may be duplicates, and at most "
                f"{MAX_DUPLICATE_CANDIDATES:,} can be compared in a partitioned table. Add some to `exclude`.",
                code="too_many_duplicate_candidates",
            )
        columns = list(candidates.values())
        index_by_key = {key: i for i, key in enumerate(candidates)}
        names = [column if isinstance(column, str) else column.name for column in columns]
        shifts = [
            self.moments.mean[self.numeric_index[column]] if isinstance(column, str) else 0.0 for column in columns
        ]
        sum_cross_products = partial(_sum_cross_products, columns, np.array(shifts))
        sums, cross_products = self.table.map_reduce(sum_cross_products, names, ignore_progress)
        centered_products = cross_products - np.outer(sums, sums) / self.row_count
        norms = np.sqrt(centered_products.diagonal())

        def compute_correlation(first_key: int, second_key: int) -> float:
            i = index_by_key[first_key]
            j = index_by_key[second_key]
            return centered_products[i, j] / (norms[i] * norms[j])

        return compute_correlation


def _assign_design_offsets(table: PartitionedTable, usable_row_counts: Counter[int]) -> PartitionedTable:
    """Return `table` with each partition's `design_offset`, given `usable_row_counts` by partition index."""
    infos = []
    offset = 0
    for i, info in enumerate(table.partition_infos):
        infos.append(info._replace(design_offset=offset))
        offset += usable_row_counts[i]
    return replace(table, partition_infos=infos)


def _check_fold_levels(name: str, levels: LevelCounts) -> None:
    """Raise `InputError` unless the fold column `name` has 2 to `MAX_FOLDS` `levels` and no missing values."""
    if MISSING_LEVEL in levels.counts or not 2 <= len(levels.counts) <= MAX_FOLDS:
        raise InputError(
            f"The fold column '{name}' must have no missing values, and 2 to {MAX_FOLDS:,} distinct values. "
            "Correct it, or choose another `fold_column`.",
            code="invalid_fold_column",
        )


def _build_proportional_column(levels: LevelCounts, name: str) -> pd.Series:
    """Return a column `name` of about `MAX_OUTCOME_ROWS` rows at most, with the level proportions of `levels`.

    A rare level keeps up to `MIN_EVENTS` of its rows, so that it can still be the event.
    """
    counts = np.array(list(levels.counts.values()), int)
    scaled_counts = counts * MAX_OUTCOME_ROWS // max(counts.sum(), 1)
    kept_counts = np.minimum(counts, np.maximum(MIN_EVENTS, scaled_counts))
    codes = np.repeat(np.arange(len(kept_counts)), kept_counts)
    return pd.Series(pd.Categorical.from_codes(codes, list(levels.counts)), name=name)


def _add_extreme_values(sample: pd.Series, extremes: pd.Series) -> pd.Series:
    """Combine the table's `extremes` with the values of `sample` that lie between its two tails.

    Other sample values are omitted, because `extremes` already has all their rows and would count them twice.
    """
    extremes = extremes.sort_values()
    is_between_tails = sample.between(extremes.head(MIN_EVENTS).max(), extremes.tail(MIN_EVENTS).min())
    return pd.concat([extremes, sample[is_between_tails]])


def _summarize_batch(
    numeric_columns: list[str], counted_columns: list[str], settings: Settings, batch: RowBatch
) -> PartialSum:
    """Validate the outcome, exposure, weights and `numeric_columns` of `batch`, and summarize it.

    `settings` names the outcome, exposure and weight columns.

    Returns:
        The usable row count by partition, the dropped row counts, the total weight, the `ExtremeRows`, the
        `RunningMoments`, a sketch of each of `numeric_columns`, and the `LevelCounts` of each of
        `counted_columns`.
    """
    frame = batch.frame
    target = settings.target
    is_numeric_outcome = frame[target].dtype.kind in "fi"
    # These two calls only validate: each raises `InputError` for an invalid value.
    if is_numeric_outcome:
        read_outcome_values(frame, Outcome(target, FAMILIES["gaussian"], is_log_transformed=settings.log_outcome))
    read_positive_column(frame, settings, "exposure")

    dense = to_dense_columns(frame, numeric_columns)
    # The moments of an empty matrix are undefined, so substitute one row of missing values, which adds nothing.
    matrix = PredictorMatrix.from_columns(dense if len(frame) else np.full((len(numeric_columns), 1), np.nan))
    check_finite(matrix, frame, numeric_columns)
    total_weight = read_positive_column(frame, settings, "weights").sum()
    outcome_rows = frame[[*numeric_columns, target]].set_axis(batch.row_indices)
    if not is_numeric_outcome:
        outcome_rows = outcome_rows.iloc[:0]
    is_integer = matrix.column_moments.is_integer
    sketches = [
        DistinctValueSketch.from_values(name, dense[j]) if is_integer[j] else DistinctValueSketch()
        for j, name in enumerate(numeric_columns)
    ]
    return (
        Counter({batch.partition_index: len(frame)}),
        Counter(batch.dropped_row_counts),
        total_weight,
        ExtremeRows.from_frame(outcome_rows, target),
        RunningMoments.from_matrix(matrix),
        *sketches,
        *_count_batch_levels(counted_columns, batch),
    )


def _count_batch_levels(names: list[str], batch: RowBatch) -> tuple[LevelCounts, ...]:
    """Return the `LevelCounts` of each of the columns `names` in `batch`."""
    return tuple(LevelCounts.from_column(batch.frame[name]) for name in names)


def _sum_cross_products(columns: list[str | CategoricalTerm], shifts: FloatArray, batch: RowBatch) -> PartialSum:
    """Return the sums and cross-products in `batch` of `columns` minus `shifts`, with missing values as zero.

    A categorical term is represented by its level codes.
    """
    frame = batch.frame
    values = [
        to_dense_columns(frame, [column])[0] if isinstance(column, str) else column.encode_levels(frame[column.name])
        for column in columns
    ]
    shifted = np.nan_to_num(np.array(values) - shifts[:, None])
    return shifted.sum(axis=1), shifted @ shifted.T
