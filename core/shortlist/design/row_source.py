"""`RowSource`, the map-reduce interface through which the refit and the tests access rows.

A chunk function is a module-level function `(chunk, *small_arguments) -> tuple`. The tuples of all chunks are combined
item by item with `+`, which sums arrays and numbers and concatenates short lists. The same functions therefore work
on an in-memory table and on a partitioned one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property, reduce
from itertools import count, pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from shortlist.design.row_chunk import MAX_DENSIFIED_COLUMNS, FitColumns, RowChunk, extract_sparse_rows
from shortlist.design.row_structure import RowStructure
from shortlist.families import Family
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import map_in_threads, split_range

type ChunkFunction = Callable[..., tuple[Any, ...]]

CHUNK_CELLS = 1_000_000
# With fewer rows, adding a chunk's Gram matrix to the total would cost more than computing it.
MIN_CHUNK_ROWS = 2000
# The number of passes is not known in advance, so each pass advances the progress by this fraction of the remainder.
_PROGRESS_FRACTION_PER_PASS = 0.25


def add_partial_sums(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add the chunk results `first` and `second` item by item."""
    return tuple(left + right for left, right in zip(first, second, strict=True))


class RowSource(ABC):
    """A design's rows, in memory or in partitions. A subclass sets the attributes and implements `map_reduce`.

    Attributes:
        blocks: The grouping of the encoded columns into variables.
        family: The model family.
        row_count: The number of rows.
        effective_row_count: The effective sample size, as `Family.count_effective_rows` defines it.
        columns_with_missing: The indices of the encoded columns that have missing values.
        dense_column_count: The number of leading encoded columns that are stored dense.
        null_intercept: The approximate intercepts of the null model.
        cluster_count: The number of clusters of dependent rows, or 0 if rows are independent.
        cluster_codes: The cluster of each row, or None if rows are independent or in partitions.
        cases_per_row: As in `RowStructure`.
        absorbed_df: The degrees of freedom of the fixed effects that were removed from the outcome and the columns.
        problem: The in-memory data, or None if the rows are in partitions.
        sample: If the rows are in partitions, an in-memory sample with the same columns.
    """

    blocks: VariableBlocks
    family: Family
    row_count: int
    effective_row_count: int
    columns_with_missing: IntArray
    dense_column_count: int
    null_intercept: float | FloatArray
    cluster_count: int = 0
    cluster_codes: IntArray | None = None
    cases_per_row: float = 1.0
    absorbed_df: int = 0
    problem: Problem | None = None
    sample: RowSource | None = None

    _progress: ProgressCallback = staticmethod(ignore_progress)
    _progress_fraction = 0.0
    _omitted_columns: IntArray = np.empty(0, np.int64)

    @property
    @abstractmethod
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """The mean of each encoded column, which also imputes its missing values, and its inverse std."""

    @property
    @abstractmethod
    def event_count(self) -> int:
        """The number of cases with the event, for a binary or survival outcome."""

    @property
    def total_df(self) -> int:
        """The number of rows less `absorbed_df`. A fit's residual degrees of freedom are this less its rank."""
        return self.row_count - self.absorbed_df

    @property
    def column_means(self) -> FloatArray:
        return self.scaling[0]

    @abstractmethod
    def map_reduce(
        self, function: ChunkFunction, columns: FitColumns, arguments: tuple[Any, ...], progress: ProgressCallback
    ) -> tuple[Any, ...]:
        """Call `function(chunk, *arguments)` on each chunk of `columns`, and combine with `add_partial_sums`.

        Every chunk receives the same `arguments`. The pass reports to `progress`.
        """

    def sum_over_chunks(self, function: ChunkFunction, columns: FitColumns, *arguments: Any) -> tuple[Any, ...]:
        """Run `map_reduce` with `function`, `columns` and `arguments`, reporting to the `with_progress` callback."""
        start = self._progress_fraction
        self._progress_fraction = _PROGRESS_FRACTION_PER_PASS + (1 - _PROGRESS_FRACTION_PER_PASS) * start
        progress = scale_progress(self._progress, start, self._progress_fraction)
        return self.map_reduce(function, columns, arguments, progress)

    def report_progress(self) -> None:
        """Call the `with_progress` callback without advancing it, so that work between passes can be cancelled."""
        self._progress(self._progress_fraction, "Fitting")

    def with_progress(self, progress: ProgressCallback, status_text: str) -> Self:
        """Return a shallow copy whose passes report to `progress` with `status_text`."""
        source = copy(self)
        source._progress = scale_progress(progress, 0, 1, status_text)
        source._progress_fraction = 0.0
        return source

    def without_columns(self, columns: IntArray) -> Self:
        """Return a shallow copy whose unpenalized fits omit the encoded `columns`, which holds their slopes at zero."""
        source = copy(self)
        source._omitted_columns = columns
        return source

    def build_fit_columns(self, variables: IntArray) -> FitColumns:
        """Return the standardized columns of `variables` for an unpenalized fit, without reference-level indicators."""
        starts = self.blocks.starts
        drops_first_column = self.blocks.sum_to_one
        index_ranges = [
            np.arange(starts[variable] + drops_first_column[variable], starts[variable + 1])
            for variable in np.unique(variables)
        ]
        indices = np.concatenate([np.empty(0, np.int64), *index_ranges])
        indices = indices[~np.isin(indices, self._omitted_columns)] if len(self._omitted_columns) else indices
        dense_count = int(np.searchsorted(indices, self.dense_column_count))
        if len(indices) - dense_count <= MAX_DENSIFIED_COLUMNS:
            dense_count = len(indices)
        means, inverse_stds = self.scaling
        center = np.where(np.arange(len(indices)) < dense_count, means[indices], 0.0)
        return FitColumns(indices, center, inverse_stds[indices], dense_count)


def count_free_columns(blocks: VariableBlocks, variables: IntArray | slice = slice(None)) -> int:
    """Return the number of columns that `variables` of `blocks` have in an unpenalized fit."""
    return int(blocks.df[variables].sum())


class InMemoryRowSource(RowSource):
    """The rows of an in-memory `Problem`.

    Args:
        problem: The predictors and the response.
        row_indices: The table index of each row. The default is 0, 1, 2, ...
        structure: The dependence among the rows. The default is independence.
        absorbed_df: The degrees of freedom of any fixed effects that `problem` has absorbed.
    """

    def __init__(
        self,
        problem: Problem,
        row_indices: IntArray | None = None,
        structure: RowStructure | None = None,
        absorbed_df: int = 0,
    ) -> None:
        self.problem: Problem = problem
        self.blocks = problem.blocks
        self.family = problem.family
        self.row_count = len(problem.y)
        self.absorbed_df = absorbed_df
        self.effective_row_count = self.family.count_effective_rows(problem.y) - absorbed_df
        self.dense_column_count = len(problem.matrix.dense)
        self.columns_with_missing = problem.matrix.columns_with_missing
        self.null_intercept = problem.fit_null_model()
        self._row_indices = np.arange(self.row_count) if row_indices is None else row_indices
        self.structure = structure or RowStructure(self.row_count)
        self.cases_per_row = self.structure.cases_per_row
        self._set_clusters(self.structure.groups if self.structure.times is None else self.structure.times)

    @cached_property
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        weights = self.problem.weights
        means, inverse_stds = self.problem.matrix.compute_standardization(weights[None] / weights.sum())
        return means[0], inverse_stds[0]

    @property
    def event_count(self) -> int:
        is_event = np.asarray(self.family.get_strata(self.problem.y))
        if self.cases_per_row > 1:
            return round(float(is_event @ self.problem.weights * self.cases_per_row))
        return round(float(is_event.sum()))

    def _set_clusters(self, cluster_codes: IntArray | None) -> None:
        """Store `cluster_codes` and a row order in which each cluster is contiguous, and clear the chunk cache."""
        self.cluster_codes = cluster_codes
        if cluster_codes is None:
            self.cluster_count = 0
            self._row_order = np.arange(self.row_count)
        else:
            self.cluster_count = int(cluster_codes.max()) + 1
            self._row_order = np.argsort(cluster_codes, kind="stable")
        # The (columns, chunk) of the last single-chunk pass. An iterative fit reuses it in every iteration.
        self._cached_chunk: tuple[Any, Any] = None, None

    def with_clusters(self, cluster_codes: IntArray) -> Self:
        """Return a shallow copy whose rows are clustered by `cluster_codes`."""
        source = copy(self)
        source._set_clusters(cluster_codes)
        return source

    def map_reduce(
        self, function: ChunkFunction, columns: FitColumns, arguments: tuple[Any, ...], progress: ProgressCallback
    ) -> tuple[Any, ...]:
        """Apply `function` to chunks in threads, or to one cached chunk if rows are few or the loss is not additive.

        Each call receives a chunk of `columns`, followed by `arguments`, and is reported to `progress`.
        """
        chunk_size = max(MIN_CHUNK_ROWS, CHUNK_CELLS // (len(columns) + 4))
        if self.row_count <= 2 * chunk_size or not self.family.is_additive:
            progress(0.0, "Fitting")
            cached_columns, chunk = self._cached_chunk
            if cached_columns is not columns:
                chunk = self._build_chunk(columns, self._row_order)
                self._cached_chunk = columns, chunk
            return function(chunk, *arguments)

        chunk_rows = self._split_rows(chunk_size)
        chunk_counter = count()
        sparse_rows = self._extract_sparse_rows(columns)

        def process_chunk(rows: IntArray) -> tuple[Any, ...]:
            progress(next(chunk_counter) / len(chunk_rows), "Fitting")
            return function(self._build_chunk(columns, rows, sparse_rows), *arguments)

        def process_chunk_range(chunk_range: slice) -> tuple[Any, ...]:
            return reduce(add_partial_sums, map(process_chunk, chunk_rows[chunk_range]))

        return reduce(add_partial_sums, map_in_threads(process_chunk_range, split_range(len(chunk_rows))))

    def _extract_sparse_rows(self, columns: FitColumns) -> csr_array | None:
        """Return the sparse ones among `columns` in row-major order, for `_build_chunk`."""
        return extract_sparse_rows(self.problem, columns)

    def _split_rows(self, chunk_size: int) -> list[IntArray]:
        """Return the row indices of chunks of about `chunk_size` rows or fewer, without splitting any cluster."""
        starts = np.array([row_range.start for row_range in split_range(self.row_count, chunk_size)])
        if self.cluster_codes is not None:
            sorted_codes = self.cluster_codes[self._row_order]
            starts = np.unique(np.searchsorted(sorted_codes, sorted_codes[starts]))
        return [self._row_order[start:stop] for start, stop in pairwise([*starts, self.row_count])]

    def _build_chunk(self, columns: FitColumns, rows: IntArray, sparse_rows: csr_array | None = None) -> RowChunk:
        """Return the chunk of `columns` for `rows`, which index `problem`.

        `sparse_rows` is the result of `extract_sparse_rows`, to avoid recomputing it for every chunk.
        """
        cluster_codes = None if self.cluster_codes is None else self.cluster_codes[rows]
        return RowChunk.from_problem(self.problem, columns, self._row_indices[rows], rows, cluster_codes, sparse_rows)
