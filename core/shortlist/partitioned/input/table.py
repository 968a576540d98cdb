"""The partitioned table, whose rows are accessible only by map-reduce over batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from shortlist.design.response import drop_unusable_rows
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import DataNote, ExclusionReason
from shortlist.messages.repairs import Repair
from shortlist.partitioned.input.cluster import DaskCluster, PartialSum, merge_partial_sums
from shortlist.partitioned.input.discovery import InputDirectory
from shortlist.partitioned.input.partitions import FramePartition, Partition, prefix_errors
from shortlist.settings import Settings
from shortlist.transforms.base import TransformSequence
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ProgressCallback


@dataclass(frozen=True, eq=False)
class PartitionSource:
    """The untyped partitions of a directory or a Dask DataFrame.

    Attributes:
        name: The table's display name.
        format: `"folder"` or `"dataframe"`.
        partitions: The partitions, in row order.
        cluster: Where the tasks run.
        directory: The files of a directory source.
        delayed_frames: For a Dask DataFrame, the delayed task that computes each partition.
    """

    name: str
    format: str
    partitions: Sequence[Partition]
    cluster: DaskCluster
    directory: InputDirectory | None = None
    delayed_frames: Sequence[Any] = ()

    def map_reduce(
        self, function: Callable[..., PartialSum], partition_arguments: Sequence[Any], progress: ProgressCallback
    ) -> PartialSum:
        """Sum `function(partition, argument)` over the partitions, reporting to `progress`.

        Each partition's argument is its item of `partition_arguments`.
        """
        if self.directory is not None:
            self.directory.check_unchanged()
        frames = self.delayed_frames or [None] * len(self.partitions)
        argument_tuples = list(zip(self.partitions, frames, partition_arguments, strict=True))
        return self.cluster.map_reduce(partial(_call_on_partition, function), argument_tuples, progress)


def _call_on_partition(
    function: Callable[..., PartialSum], partition: Partition, frame: pd.DataFrame | None, argument: Any
) -> PartialSum:
    """Call `function` with `partition` and its `argument`, and return the result.

    For a Dask DataFrame partition, the computed `frame` is attached first. For a file, `frame` is None.
    """
    if frame is not None:
        partition = FramePartition(partition.label, frame)
    return function(partition, argument)


class PartitionInfo(NamedTuple):
    """The decimal mark and the row offsets of one partition.

    Attributes:
        decimal: The decimal mark, if known.
        row_count: The number of rows in the partition.
        file_offset: The number of earlier rows in the same file.
        table_offset: The number of earlier rows in the table.
        design_offset: The number of earlier usable rows in the table.
    """

    decimal: str | None
    row_count: int
    file_offset: int
    table_offset: int
    design_offset: int = 0


class RowBatch(NamedTuple):
    """The usable rows of one chunk.

    Attributes:
        frame: The rows, indexed by their position in their file, which is how error messages identify them.
        dropped_row_counts: The number of unusable rows, by reason.
        partition_index: The index of the partition that the rows come from.
        table_offset: The number of rows in earlier files.
        design_offset: The number of earlier usable rows in the table.
    """

    frame: pd.DataFrame
    dropped_row_counts: dict[str, int]
    partition_index: int
    table_offset: int
    design_offset: int

    @property
    def row_indices(self) -> IntArray:
        """The zero-based indices of the rows in the whole table."""
        return self.frame.index.to_numpy() + self.table_offset


@dataclass(frozen=True, eq=False)
class PartitionedTable:
    """A `source` with one schema for all its partitions.

    `notes`, `set_aside`, `repairs` and `units` are as in `DataTable`.

    Attributes:
        partition_infos: The decimal mark and row offsets of each partition.
        options: The read options, with a type for every column, so that all partitions are typed alike.
        columns: The column names.
        stored_categoricals: The columns stored as categorical, whose levels are never merged.
        level_replacements: For each column, the canonical spelling of each variant spelling of a level.
        transforms: Compute the requested columns that the partitions do not store.
        settings: If set, batches hold only the usable rows, and include the outcome, weight and exposure columns.
    """

    source: PartitionSource
    partition_infos: Sequence[PartitionInfo]
    options: ReadOptions
    columns: tuple[str, ...]
    stored_categoricals: frozenset[str]
    notes: tuple[DataNote, ...]
    set_aside: Mapping[str, ExclusionReason]
    repairs: tuple[Repair, ...]
    units: Mapping[str, str]
    level_replacements: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    transforms: TransformSequence = field(default_factory=TransformSequence)
    settings: Settings | None = None

    @property
    def row_count(self) -> int:
        """The number of rows in all partitions, including unusable rows."""
        return sum(info.row_count for info in self.partition_infos)

    def map_reduce(
        self, function: Callable[[RowBatch], PartialSum], columns: Sequence[str], progress: ProgressCallback
    ) -> tuple[Any, ...]:
        """Sum `function(batch)` over batches that hold at least `columns`, reporting to `progress`.

        Return `()` if every result is None.
        """
        settings = self.settings
        if settings:
            optional_columns = [name for name in (settings.weights, settings.exposure) if name]
            columns = [*columns, settings.target, *optional_columns]
        stored_columns = tuple(self.transforms.get_source_types(dict.fromkeys(columns)))
        transforms = self.transforms.select_outputs(columns)
        request = _ReadRequest(stored_columns, self.options, self.level_replacements, transforms, settings)
        indexed_infos = list(enumerate(self.partition_infos))
        return self.source.map_reduce(partial(_sum_over_batches, function, request), indexed_infos, progress) or ()


def replace_levels(frame: pd.DataFrame, level_replacements: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
    """Apply `level_replacements` to the categorical columns of `frame` in place, and return `frame`."""
    for name in level_replacements.keys() & set(frame.columns):
        level_map = {level: level_replacements[name].get(level, level) for level in frame[name].cat.categories}
        frame[name] = frame[name].map(level_map).astype("category")
    return frame


class _ReadRequest(NamedTuple):
    """The part of a `PartitionedTable` that a worker needs in order to read `columns`."""

    columns: tuple[str, ...]
    options: ReadOptions
    level_replacements: Mapping[str, Mapping[str, str]]
    transforms: TransformSequence
    settings: Settings | None


def _sum_over_batches(
    function: Callable[[RowBatch], PartialSum],
    request: _ReadRequest,
    partition: Partition,
    indexed_info: tuple[int, PartitionInfo],
) -> PartialSum:
    """Sum `function(batch)` over the batches of `partition`, read as `request` specifies.

    `indexed_info` is the partition's index and its `PartitionInfo`. Errors are prefixed with the
    partition's label.
    """
    partition_index, info = indexed_info
    total = None
    with prefix_errors(partition.label):
        for batch in _iter_batches(partition, partition_index, info, request):
            total = merge_partial_sums(total, function(batch))
    return total


def _iter_batches(
    partition: Partition, partition_index: int, info: PartitionInfo, request: _ReadRequest
) -> Iterator[RowBatch]:
    """Yield the batches of `partition`, read as `request` specifies and tagged with `partition_index`.

    Raises:
        InputError: If the rows read do not total `info.row_count`.
    """
    settings = request.settings
    rows_read = 0
    design_offset = info.design_offset
    for chunk in partition.read_chunks(replace(request.options, decimal=info.decimal), request.columns, MessageLog()):
        first_row = info.file_offset + rows_read
        frame = chunk.frame.set_axis(pd.RangeIndex(first_row, first_row + len(chunk.frame)))
        rows_read += len(frame)
        frame = request.transforms.apply(replace_levels(frame, request.level_replacements))
        dropped_row_counts: dict[str, int] = {}
        if settings:
            frame, dropped_row_counts = drop_unusable_rows(mask_missing_codes(frame, settings.missing_in), settings)
        yield RowBatch(frame, dropped_row_counts, partition_index, info.table_offset - info.file_offset, design_offset)
        design_offset += len(frame)
    if rows_read != info.row_count:
        raise InputError(
            f"The partition had {info.row_count:,} rows when first read, and has {rows_read:,} now. "
            "Save the table as files that do not change, and open their directory.",
            code="row_count_changed",
        )
