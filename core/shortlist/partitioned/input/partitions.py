"""The `Partition` interface, and its implementations for Parquet files and Dask DataFrames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from shortlist.io.dataframe_conversion import consolidate_frame, convert_dataframe
from shortlist.io.formats.binary_formats import convert_arrow_table, get_int96_unit, read_parquet
from shortlist.io.formats.format_detection import translate_parser_errors
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ROW_NAMES_REASON
from shortlist.utils.progress import ignore_progress

MAX_CHUNK_CELLS = 2_500_000
MAX_CHUNK_ROWS = 250_000
# Parquet row groups are combined up to this size, to amortize the overhead of a task.
MIN_PARTITION_CELLS = 10_000_000
# With a read buffer, even a huge row group is read one page at a time.
PARQUET_BUFFER_BYTES = 1 << 18
_DASK_INDEX_COLUMN = "__null_dask_index__"


class PartitionChunk(NamedTuple):
    """Consecutive rows of a partition.

    Attributes:
        frame: The typed columns.
        column_names: The names of all columns, in file order.
        raw_text: The original cells of each column that was stored as text.
        stored_categoricals: The columns stored as categorical, whose levels are never merged.
        unread_float_columns: The columns that schema inference skipped, because they are stored as floats.
    """

    frame: pd.DataFrame
    column_names: Sequence[str]
    raw_text: Mapping[str, pa.ChunkedArray]
    stored_categoricals: frozenset[str] = frozenset()
    unread_float_columns: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Partition(ABC):
    """The rows that one task reads. `label` names the file or partition in messages."""

    label: str

    @abstractmethod
    def read_chunks(
        self, options: ReadOptions, columns: tuple[str, ...] | None, log: MessageLog
    ) -> Iterator[PartitionChunk]:
        """Yield chunks of `columns`, typed according to `options`, and record notes and repairs in `log`.

        If `columns` is None, read every column whose type cannot be inferred from the file's schema.
        """


@contextmanager
def prefix_errors(label: str) -> Iterator[None]:
    """Re-raise an `InputError` or `OSError` as an `InputError` whose message starts with `label`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}", code=error.code) from None
    except OSError as error:
        raise InputError(
            f"{label} cannot be read ({error.strerror or error}). On a cluster, the directory must have the same path "
            "on every worker.",
            code="file_not_readable",
        ) from None


def guard_parser[Item](items: Iterator[Item], format_name: str) -> Iterator[Item]:
    """Yield `items`, and translate the exceptions of their parser into an `InputError` about `format_name`.

    Exceptions raised by the consumer are not translated, because they do not indicate a corrupt file.
    """
    while True:
        with translate_parser_errors(format_name):
            item = next(items, None)
        if item is None:
            return
        yield item


def compute_chunk_rows(column_count: int) -> int:
    """Return the number of rows in a chunk with `column_count` columns."""
    return min(MAX_CHUNK_ROWS, max(1, MAX_CHUNK_CELLS // max(column_count, 1)))


def _find_categorical_columns(frame: pd.DataFrame) -> frozenset[str]:
    """Return the names of the columns of `frame` that have a categorical dtype."""
    return frozenset(str(name) for name, dtype in frame.dtypes.items() if dtype == "category")


def _extract_text_columns(frame: pd.DataFrame) -> dict[str, pa.ChunkedArray]:
    """Return the string columns of `frame` as Arrow arrays, by name."""
    names = (name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype))
    return {str(name): pa.array(frame[name]) for name in names}


def _restrict_column_types(options: ReadOptions, names: Sequence[str]) -> ReadOptions:
    """Return `options` with `column_types` limited to the columns in `names`."""
    column_types = {name: column_type for name, column_type in options.column_types.items() if name in names}
    return replace(options, column_types=column_types)


@dataclass(frozen=True, eq=False)
class FramePartition(Partition):
    """One partition of a Dask DataFrame. `frame` is None until the task that computes it supplies it."""

    frame: pd.DataFrame | None = None

    def read_chunks(
        self, options: ReadOptions, columns: tuple[str, ...] | None, log: MessageLog
    ) -> Iterator[PartitionChunk]:
        """Yield slices of `frame`, with `columns` typed according to `options` and repairs recorded in `log`."""
        assert self.frame is not None
        chunk_rows = compute_chunk_rows(self.frame.shape[1])
        stored_categoricals = _find_categorical_columns(self.frame)
        if columns is not None:
            options = _restrict_column_types(options, columns)
        for start in range(0, len(self.frame), chunk_rows):
            raw_frame = self.frame.iloc[start : start + chunk_rows]
            frame = convert_dataframe(raw_frame, options, columns, log, ignore_progress)
            yield PartitionChunk(frame, frame.columns.tolist(), _extract_text_columns(raw_frame), stored_categoricals)


@dataclass(frozen=True, eq=False)
class ParquetPartition(Partition):
    """Consecutive `row_groups` of the Parquet file at `path`. `hive_keys` are constant columns from directory names."""

    path: Path
    row_groups: range
    hive_keys: Mapping[str, str] = field(default_factory=dict)

    def read_chunks(
        self, options: ReadOptions, columns: tuple[str, ...] | None, log: MessageLog
    ) -> Iterator[PartitionChunk]:
        """Yield record batches of `columns`, typed according to `options`, with repairs recorded in `log`."""
        with self.path.open("rb") as stream:
            with translate_parser_errors("Parquet file"):
                file = pq.ParquetFile(
                    stream,
                    buffer_size=PARQUET_BUFFER_BYTES,
                    pre_buffer=False,
                    coerce_int96_timestamp_unit=get_int96_unit(options),
                )
                empty_frame = _build_empty_frame(file.schema_arrow, log)
            hive_keys = {name: value for name, value in self.hive_keys.items() if name not in empty_frame}
            column_names = [*empty_frame.columns, *hive_keys]
            is_inferring_schema = columns is None
            unread_columns = []
            if columns is None:
                # Skip all float columns but one, so that a file with no other columns still yields its rows.
                float_columns = empty_frame.select_dtypes("floating").columns
                unread_columns = [name for name in float_columns if name not in options.column_types][1:]
                columns = tuple(pd.Index(column_names).difference(unread_columns, sort=False))
            options = _restrict_column_types(options, columns)
            stored_categoricals = _find_categorical_columns(empty_frame)
            stored_columns = [name for name in columns if name in empty_frame] or column_names[:1]

            for raw_frame in guard_parser(self._iter_frames(file, stored_columns), "Parquet file"):
                for name, value in hive_keys.items():
                    raw_frame.insert(raw_frame.shape[1], name, value)
                frame = convert_dataframe(raw_frame, options, columns, log, ignore_progress)
                if is_inferring_schema or any(dtype.kind == "b" for dtype in frame.dtypes):
                    frame = consolidate_frame(frame, set(columns), log)
                raw_text = _extract_text_columns(raw_frame)
                yield PartitionChunk(frame, column_names, raw_text, stored_categoricals, unread_columns)

    def _iter_frames(self, file: pq.ParquetFile, names: list[str]) -> Iterator[pd.DataFrame]:
        """Yield the columns `names` of this partition of `file`, as validated batches without pandas metadata."""
        for batch in file.iter_batches(compute_chunk_rows(len(names)), self.row_groups, names, use_threads=False):
            batch.validate(full=True)
            yield convert_arrow_table(batch, use_threads=False)


def _build_empty_frame(schema: pa.Schema, log: MessageLog) -> pd.DataFrame:
    """Return a frame with no rows and the columns that `read_parquet` keeps from a file with `schema`.

    The dropped columns are recorded in `log`.
    """
    sink = pa.BufferOutputStream()
    pq.write_table(schema.empty_table(), sink)
    frame = read_parquet(sink.getvalue().to_pybytes(), log)
    if _DASK_INDEX_COLUMN in frame:
        log.set_aside[_DASK_INDEX_COLUMN] = ROW_NAMES_REASON
    return frame.drop(columns=_DASK_INDEX_COLUMN, errors="ignore")


def split_parquet_file(path: Path, label: str, hive_keys: Mapping[str, str]) -> list[Partition]:
    """Split the Parquet file at `path` into runs of row groups.

    All but the last have at least `MIN_PARTITION_CELLS` cells. Each partition gets `label`, the file's name
    in messages, and `hive_keys`, the column values from the `key=value` directories in its path.
    """
    with path.open("rb") as stream, translate_parser_errors("Parquet file"):
        metadata = pq.read_metadata(stream)
    partitions: list[Partition] = []
    first_group = 0
    row_count = 0
    for group in range(metadata.num_row_groups):
        row_count += metadata.row_group(group).num_rows
        is_last_group = group == metadata.num_row_groups - 1
        if row_count * metadata.num_columns >= MIN_PARTITION_CELLS or (row_count and is_last_group):
            partitions.append(ParquetPartition(label, path, range(first_group, group + 1), hive_keys))
            first_group = group + 1
            row_count = 0
    return partitions
