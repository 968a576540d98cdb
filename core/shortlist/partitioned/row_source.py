"""The `RowSource` of a partitioned design, which encodes one batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.design.outcome import Outcome
from shortlist.design.response import read_outcome_values
from shortlist.design.row_chunk import FitColumns, RowChunk
from shortlist.design.row_source import CHUNK_CELLS, MIN_CHUNK_ROWS, ChunkFunction, RowSource
from shortlist.design.row_structure import read_positive_column
from shortlist.messages.errors import InputError
from shortlist.partitioned.column_stats import PartitionedColumnStats
from shortlist.partitioned.folds import BatchFoldAssigner
from shortlist.partitioned.input.cluster import PartialSum, merge_partial_sums
from shortlist.partitioned.input.table import RowBatch
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.solvers.sufficient_statistics import CrossProductLayout, SufficientStats, compute_sufficient_stats
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback

# Every running task holds one set of sufficient statistics.
MAX_SUFFICIENT_STATS_BYTES = 100_000_000


@dataclass(frozen=True, eq=False)
class BatchEncoder:
    """The state that a worker needs in order to convert a batch to a `Problem`.

    Weights are divided by `mean_weight`, and the outcome is winsorized to `outcome_range`.
    """

    encoding: Encoding
    outcome: Outcome
    settings: Settings
    mean_weight: float
    outcome_range: tuple[float, float]

    def build_problem(self, batch: RowBatch) -> Problem:
        """Encode the predictors, outcome, weights and offset of `batch`."""
        frame = batch.frame
        encoding = self.encoding
        return Problem(
            encoding.encode(frame),
            VariableBlocks(encoding.block_starts, np.zeros(len(encoding.variables), bool), encoding.sum_to_one),
            self.outcome.family,
            np.clip(read_outcome_values(frame, self.outcome), *self.outcome_range),
            read_positive_column(frame, self.settings, "weights") / self.mean_weight,
            np.log(read_positive_column(frame, self.settings, "exposure")),
        )


class _TableSums(NamedTuple):
    """The results of the pass that computes the sufficient statistics.

    Attributes:
        event_count: The number of rows with a nonzero outcome.
        null_model_rows: For each batch, the outcome and weight from `_reduce_to_null_model_row`.
        sufficient_stats: The statistics of each fold, for each cross-validation repeat.
    """

    event_count: int
    null_model_rows: list[tuple[float, float]]
    sufficient_stats: Sequence[SufficientStats]


class PartitionedRowSource(RowSource):
    """All usable rows of the table of `stats`, with the encoding of the design `sample`.

    The outcome is winsorized to `outcome_range`. The sufficient statistics are computed on first use, in one pass that
    reports to `progress`.
    """

    def __init__(
        self,
        stats: PartitionedColumnStats,
        sample: Design,
        settings: Settings,
        outcome_range: tuple[float, float],
        progress: ProgressCallback,
    ) -> None:
        encoding = sample.encoding
        self.table = stats.table
        self.encoder = BatchEncoder(encoding, sample.outcome, sample.settings, stats.mean_weight, outcome_range)
        self.blocks = sample.blocks
        self.family = sample.outcome.family
        self.dense_column_count = sample.source.dense_column_count
        self.row_count = stats.row_count
        self.sample = sample.source
        self.columns_with_missing = np.flatnonzero(stats.get_column_summary(encoding.linear_names).missing_count)
        sample_layout = CrossProductLayout.from_problem(sample.problem)
        self.layout = replace(sample_layout, columns_with_missing=self.columns_with_missing)
        column_count = len(self.layout.shift)
        self.folds = BatchFoldAssigner.from_stats(stats, sample.outcome, column_count, settings, sample.settings.group)
        self._sums_progress = progress

    @cached_property
    def _sums(self) -> _TableSums:
        """The sums over all batches, from one pass."""
        self._check_column_limit()
        sum_batch = partial(_compute_batch_sums, self.layout, self.folds)
        event_count, null_model_rows, *stats = self.map_reduce_batches(sum_batch, self.encoder, self._sums_progress)
        return _TableSums(event_count, null_model_rows, tuple(stats))

    def _check_column_limit(self) -> None:
        """Raise `InputError` if the sufficient statistics would exceed `MAX_SUFFICIENT_STATS_BYTES`."""
        # Each fold of each repeat has a square float64 matrix over the columns, the intercept and the outcome.
        matrix_count = self.folds.n_folds * (self.encoder.settings.repeats or 1)
        max_columns = int(np.sqrt(MAX_SUFFICIENT_STATS_BYTES / (8 * matrix_count))) - 2
        column_count = self.layout.size - 2
        if column_count <= max_columns:
            return
        widest_term_text = ""
        if categorical_terms := self.encoder.encoding.categorical_terms:
            widest_term = max(categorical_terms, key=lambda term: len(term.levels))
            widest_term_text = f" ('{widest_term.name}' has the most levels)"
        raise InputError(
            f"The predictors have {column_count:,} encoded columns, counting each level once and each column with "
            f"missing values twice. With {self.folds.n_folds:,} folds, a partitioned table can have at most "
            f"{max_columns:,}. Add some to `exclude`{widest_term_text}, reduce `folds`, or open the table as one file.",
            code="too_many_columns",
        )

    @property
    def sufficient_stats(self) -> Sequence[SufficientStats]:
        """The sufficient statistics of each fold, for each cross-validation repeat."""
        return self._sums.sufficient_stats

    @property
    def event_count(self) -> int:
        """The number of rows with a nonzero outcome."""
        return self._sums.event_count

    @cached_property
    def effective_row_count(self) -> int:  # type: ignore[override]
        """The family's effective sample size, given `row_count` and `event_count`."""
        # int8 keeps this synthetic outcome at one byte per row.
        counts = [self.row_count - self.event_count, self.event_count]
        is_event: np.ndarray = np.repeat(np.array([0, 1], np.int8), counts)
        return self.family.count_effective_rows(is_event)

    @cached_property
    def null_intercept(self) -> float:  # type: ignore[override]
        """The intercept of the null model on all rows."""
        y, weights = np.transpose(self._sums.null_model_rows)
        return float(self.family.fit_null_model(y, weights, np.zeros(len(y)))[0])

    @cached_property
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """The mean and the inverse standard deviation of each encoded column, over all rows."""
        standardized = self.sufficient_stats[0].standardize_folds(np.ones(self.folds.n_folds, bool))
        return standardized.mean, standardized.inverse_scale

    def map_reduce_batches(
        self, function: Callable[[Problem, RowBatch], PartialSum], encoder: BatchEncoder, progress: ProgressCallback
    ) -> tuple[Any, ...]:
        """Sum `function(problem, batch)` over the nonempty batches, reporting to `progress`.

        `encoder` builds each `problem`.
        """
        columns = [*encoder.encoding.column_types, *self.folds.columns]
        return self.table.map_reduce(partial(_call_on_encoded_batch, function, encoder), columns, progress)

    def map_reduce(
        self, function: ChunkFunction, columns: FitColumns, arguments: tuple[Any, ...], progress: ProgressCallback
    ) -> tuple[Any, ...]:
        """Sum `function` over chunks of `columns`, reading only the variables that they encode.

        Each call receives the chunk, followed by `arguments`. The pass reports to `progress`.
        """
        encoding = self.encoder.encoding
        variables = np.unique(self.blocks.column_to_variable[columns.indices])
        names = [encoding.variables[variable] for variable in variables]
        encoder = replace(self.encoder, encoding=encoding.select_variables(names))
        local_columns = replace(columns, indices=np.searchsorted(self.blocks.get_columns(variables), columns.indices))
        return self.map_reduce_batches(partial(_sum_over_chunks, function, arguments, local_columns), encoder, progress)


def _call_on_encoded_batch(
    function: Callable[[Problem, RowBatch], PartialSum], encoder: BatchEncoder, batch: RowBatch
) -> PartialSum:
    """Return `function(problem, batch)` for the `problem` that `encoder` builds, or None if `batch` is empty."""
    return function(encoder.build_problem(batch), batch) if len(batch.frame) else None


def _compute_batch_sums(
    layout: CrossProductLayout, folds: BatchFoldAssigner, problem: Problem, batch: RowBatch
) -> PartialSum:
    """Return the fields of `_TableSums` for `batch`, whose encoding is `problem`.

    There is one item of sufficient statistics, over the columns of `layout`, for each repeat of `folds`.
    """
    strata = problem.family.get_strata(problem.y)
    stats_by_repeat = [
        compute_sufficient_stats(problem, layout, folds.get_fold_ids(batch, strata, repeat), folds.n_folds)
        for repeat in range(folds.repeats)
    ]
    return int(np.count_nonzero(problem.y)), [_reduce_to_null_model_row(problem)], *stats_by_repeat


def _reduce_to_null_model_row(problem: Problem) -> tuple[float, float]:
    """Return the outcome and weight of one row, without offset, with the null fit and information of `problem`."""
    family = problem.family
    intercept = problem.fit_null_model()
    mean = family.compute_mean(intercept)
    information = family.compute_curvature(problem.y, intercept + problem.offset, problem.weights).sum()
    unit_information = family.compute_curvature(mean, intercept, np.ones(1))[0]
    return mean[0], information / unit_information


def _sum_over_chunks(
    function: ChunkFunction, arguments: tuple[Any, ...], columns: FitColumns, problem: Problem, batch: RowBatch
) -> PartialSum:
    """Sum `function` over chunks of `columns` of `problem`, which is the encoding of `batch`.

    Each call receives the chunk, followed by `arguments`.
    """
    row_count = len(batch.frame)
    row_indices = batch.row_indices
    chunk_size = max(MIN_CHUNK_ROWS, CHUNK_CELLS // (len(columns) + 4))
    total = None
    for chunk_rows in np.array_split(np.arange(row_count), ceil(row_count / chunk_size)):
        chunk = RowChunk.from_problem(problem, columns, row_indices[chunk_rows], chunk_rows)
        total = merge_partial_sums(total, function(chunk, *arguments))
    return total
