"""Schema inference on each partition separately, and the number and date formats that the partitions imply."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from shortlist.io.options import ReadOptions
from shortlist.io.types.numbers import NUMERIC_MISSING_TOKENS
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.partitioned.input.partitions import Partition, PartitionChunk, prefix_errors
from shortlist.partitioned.input.table import PartitionSource
from shortlist.utils.progress import ProgressCallback, scale_progress

# The number of leading cells of each chunk that are searched for units, and of levels that are searched for NA.
UNIT_SAMPLE_CELLS = 20
MISSING_TOKEN_SAMPLE_LEVELS = 50


@dataclass
class PartitionSchema:
    """The result of reading one partition on its own.

    Attributes:
        label: The partition's name in messages.
        row_count: The number of rows.
        column_names: The column names in file order, as an ordered set.
        column_types: For each column, the results of `_classify_column` over all chunks.
        unit_examples: For each numeric column stored as text, one example cell for each unit.
        stored_categoricals: The columns stored as categorical.
        log: The reader's notes, repairs and detected options.
        error: The error that stopped the reading, if any.
    """

    label: str
    row_count: int = 0
    column_names: dict[str, None] = field(default_factory=dict)
    column_types: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    unit_examples: dict[str, dict[str, str]] = field(default_factory=dict)
    stored_categoricals: frozenset[str] = frozenset()
    log: MessageLog = field(default_factory=MessageLog)
    error: InputError | None = None

    @property
    def separator(self) -> str | None:
        """The detected delimiter; None unless the partition is delimited text."""
        return self.log.resolved_options.get("separator")

    def add_chunk(self, chunk: PartitionChunk) -> None:
        """Update the row count, column names, types and units with `chunk`."""
        self.row_count += len(chunk.frame)
        self.stored_categoricals = chunk.stored_categoricals
        known_names = {*chunk.frame.columns, *self.log.set_aside, *chunk.unread_float_columns}
        file_names = [name or f"column {i + 1}" for i, name in enumerate(chunk.column_names)]
        self.column_names |= dict.fromkeys(name for name in file_names if name in known_names)
        self.column_names |= dict.fromkeys(sorted(known_names))
        for name in chunk.unread_float_columns:
            self.column_types[name].add("number")
        for name, column in chunk.frame.items():
            column_type = _classify_column(column)
            if column_type is not None:
                self.column_types[name].add(column_type)
            if column.dtype.kind == "f" and name in chunk.raw_text:
                self.unit_examples.setdefault(name, {}).update(_find_unit_examples(chunk.raw_text[name]))


def infer_schemas(source: PartitionSource, options: ReadOptions, progress: ProgressCallback) -> list[PartitionSchema]:
    """Infer the schema of each partition of `source`, read with `options`, reporting to `progress`.

    A partition that fails is retried with the date order and decimal mark of the others, which can resolve
    ambiguous cells such as `01/02/2024` or `1.234`.

    Raises:
        InputError: The error of the first partition that still fails.
    """

    def run_inference(partition_options: Sequence[ReadOptions | None], start: float, end: float) -> list:
        pass_progress = scale_progress(progress, start, end, "Inferring column types")
        totals = source.map_reduce(_infer_partition_schema, partition_options, pass_progress)
        return totals[0] if totals else []

    if not source.partitions:
        return []
    schemas: list[PartitionSchema] = run_inference([options] * len(source.partitions), 0, 0.9)
    if any(schema.error for schema in schemas):
        decimal_marks = resolve_decimal_marks(schemas)
        day_first = resolve_day_first(schemas, options)
        retry_options = [
            replace(options, day_first=day_first, decimal=options.decimal or decimal_marks.get(schema.separator))
            if schema.error
            else None
            for schema in schemas
        ]
        retried_schemas = iter(run_inference(retry_options, 0.9, 1))
        schemas = [next(retried_schemas) if schema.error else schema for schema in schemas]
    for schema in schemas:
        if schema.error:
            raise schema.error
    return schemas


def _infer_partition_schema(partition: Partition, options: ReadOptions | None) -> tuple[list[PartitionSchema]] | None:
    """Read `partition` with `options`, and return its schema as a partial sum. Skip it if `options` is None."""
    if options is None:
        return None
    schema = PartitionSchema(partition.label)
    try:
        with prefix_errors(partition.label):
            for chunk in partition.read_chunks(options, None, schema.log):
                schema.add_chunk(chunk)
    except InputError as error:
        # Store a copy, because the original's traceback would keep the partition's cells in memory.
        schema.error = InputError(str(error), code=error.code)
    return ([schema],)


def _find_unit_examples(cells: pa.ChunkedArray) -> dict[str, str]:
    """Map each unit in the first `UNIT_SAMPLE_CELLS` of `cells` to an example cell.

    A unit is the text that remains without the number. Zeros are ignored, since they often omit the unit.
    """
    texts = (text for text in cells.drop_null()[:UNIT_SAMPLE_CELLS].to_pylist() if re.search("[1-9]", text))
    return {re.sub(r"[eE][-+]?\d+|[-+\d.,()'\s]", "", text): text for text in texts}


def _classify_column(column: pd.Series) -> str | None:
    """Return the type of `column`: `"number"`, `"date"`, `"category"`, or None if every value is missing.

    Return `"NA"` if it holds only tokens such as NA, which could be either missing numbers or a level.

    Raises:
        InputError: If `column` has a sparse dtype.
    """
    if isinstance(column.dtype, pd.SparseDtype):
        raise InputError(
            f"Column '{column.name}' has a sparse dtype, which a partitioned table cannot have. Convert it to dense.",
            code="sparse_column",
        )
    if column.isna().all():
        return None
    if column.dtype == "category":
        levels = column.cat.categories[:MISSING_TOKEN_SAMPLE_LEVELS]
        return "NA" if levels.str.lower().isin(NUMERIC_MISSING_TOKENS).all() else "category"
    return "date" if column.dtype.kind == "M" else "number"


def resolve_day_first(schemas: Sequence[PartitionSchema], options: ReadOptions) -> bool | None:
    """Return `options.day_first` if it is set, or else the date order detected in `schemas` if they all agree."""
    if options.day_first is not None:
        return options.day_first
    detected_orders = {schema.log.resolved_options.get("day_first") for schema in schemas} - {None}
    return detected_orders.pop() if len(detected_orders) == 1 else None


def resolve_decimal_marks(schemas: Sequence[PartitionSchema]) -> dict[str | None, str]:
    """Return the decimal mark for each delimiter in `schemas`. A comma takes precedence, as a point is the default."""
    marks_by_separator: dict[str | None, str] = {}
    for schema in schemas:
        decimal_mark = schema.log.resolved_options.get("decimal")
        if decimal_mark and marks_by_separator.get(schema.separator) != ",":
            marks_by_separator[schema.separator] = decimal_mark
    return marks_by_separator
