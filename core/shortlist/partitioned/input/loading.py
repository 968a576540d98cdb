"""Opening a partitioned table: the schemas of its partitions are inferred separately and then unified."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from distributed import default_client

from shortlist.io.loading import load_table
from shortlist.io.options import ReadOptions
from shortlist.io.types.type_heuristics import is_digit_code_column, is_numeric_with_invalid_values
from shortlist.io.types.unique_values import classify_cells
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import EMPTY_COLUMN_REASON, DataNote, DataNoteTopic, ExclusionReason
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.partitioned import is_dask_frame
from shortlist.partitioned.input.cluster import DaskCluster, PartialSum, merge_partial_sums
from shortlist.partitioned.input.column_summaries import LevelCounts
from shortlist.partitioned.input.discovery import InputDirectory
from shortlist.partitioned.input.partitions import FramePartition, Partition, prefix_errors
from shortlist.partitioned.input.schema import PartitionSchema, infer_schemas, resolve_day_first, resolve_decimal_marks
from shortlist.partitioned.input.table import PartitionedTable, PartitionInfo, PartitionSource
from shortlist.terms.category_levels import MISSING_LEVEL
from shortlist.utils.progress import ProgressCallback, scale_progress

MAX_NOTES = 30
MAX_LISTED_MISSING_CODES = 10
# Digit strings are treated as zero-padded codes, such as postcodes, only from this width.
MIN_PADDED_CODE_WIDTH = 4


def open_partitioned_table(
    data: Any, options: ReadOptions, scheduler: Any, progress: ProgressCallback, excluded_columns: Sequence[str] = ()
) -> PartitionedTable:
    """Open `data`, a directory or a Dask DataFrame, with `options`, reporting to `progress`.

    Its tasks run on `scheduler`. If reading fails, it is retried with `excluded_columns` as text, so that
    invalid cells in them do not matter.
    """
    source = _open_source(data, options, scheduler, scale_progress(progress, 0, 0.1))
    try:
        return _build_table(source, options, progress)
    except InputError:
        if not excluded_columns:
            raise
    column_types = {**options.column_types, **dict.fromkeys(excluded_columns, "text")}
    return _build_table(source, replace(options, column_types=column_types), progress)


def _open_source(data: Any, options: ReadOptions, scheduler: Any, progress: ProgressCallback) -> PartitionSource:
    """List the partitions of `data`, reporting to `progress`, as a source whose tasks run on `scheduler`.

    For a Dask DataFrame, a `scheduler` of None means the default client if there is one.

    Raises:
        InputError: If `options` asks for a transposition or a join.
    """
    cluster = DaskCluster(scheduler)
    if options.transpose:
        raise InputError(
            "`transpose` is not available for a partitioned table. Open the table as one file.",
            code="partitioned_transpose_unsupported",
        )
    if options.join is not None:
        raise InputError(
            "`join` is not available for a partitioned table. Join the tables first, or open the table as one file.",
            code="partitioned_join_unsupported",
        )
    if not is_dask_frame(data):
        directory = InputDirectory.from_path(data)
        file_partitions = directory.list_partitions(options, progress)
        return PartitionSource(directory.path.name, "folder", file_partitions, cluster, directory)
    if scheduler is None:
        # The frame may be stored on the cluster of the user's default client, if there is one.
        with suppress(ValueError):
            cluster = DaskCluster(default_client())
    delayed_frames = data.to_delayed()
    partitions = [FramePartition(f"Partition {i}") for i in range(len(delayed_frames))]
    return PartitionSource("table", "dataframe", partitions, cluster, delayed_frames=delayed_frames)


def _build_table(source: PartitionSource, options: ReadOptions, progress: ProgressCallback) -> PartitionedTable:
    """Infer the schema of each partition of `source` with `options`, and unify them into one type per column.

    The passes over the partitions report to `progress`.
    """
    all_schemas = infer_schemas(source, options, scale_progress(progress, 0.1, 0.9))
    schemas = [schema for schema in all_schemas if schema.row_count]
    if not schemas:
        raise InputError("The table has no data rows.", code="no_data_rows")
    observed_types, dropped_columns = _collect_column_types(schemas, options, source.directory is not None)

    log = MessageLog()
    for schema in schemas:
        log.merge_repairs(schema.log)
    options = replace(options, day_first=resolve_day_first(all_schemas, options), learned=log.learned)
    infos = _build_partition_infos(all_schemas, options)

    column_types = {}
    conflicting_columns = []
    for name, partition_types in observed_types.items():
        column_type = options.column_types.get(name) or _unify_types(partition_types)
        if column_type:
            column_types[name] = column_type
        else:
            conflicting_columns.append(name)
    counts_by_column = _count_text_values(source, infos, options, conflicting_columns, scale_progress(progress, 0.9, 1))
    level_replacements = {}
    for name, counts in counts_by_column.items():
        replacements = _match_numeric_spellings(counts) if options.is_repair_enabled("one_type", name) else {}
        if replacements:
            level_replacements[name] = replacements
            column_types[name] = "category"
            variant, canonical = next(iter(replacements.items()))
            message = f"the files write one level in two ways, so '{variant}' was read as '{canonical}'."
            log.add_repair("one_type", message, name)
        else:
            column_types[name] = _infer_type_from_counts(name, counts)
    numeric_columns = [name for name, column_type in column_types.items() if column_type == "number"]
    _check_consistent_units(schemas, numeric_columns, options)

    directory_notes = (
        [DataNote(text, DataNoteTopic.FILE) for text in source.directory.notes] if source.directory else []
    )
    return PartitionedTable(
        source=source,
        partition_infos=infos,
        options=replace(options, column_types=column_types),
        columns=tuple(observed_types),
        stored_categoricals=frozenset().union(*(schema.stored_categoricals for schema in schemas)),
        notes=(*directory_notes, *_merge_reader_notes(schemas, options)),
        set_aside=dropped_columns,
        repairs=log.build_repairs(options.undo),
        units=log.units,
        level_replacements=level_replacements,
    )


def _collect_column_types(
    schemas: Sequence[PartitionSchema], options: ReadOptions, drop_empty_columns: bool
) -> tuple[dict[str, set[str]], dict[str, ExclusionReason]]:
    """Return the types that each kept column has across `schemas`, and the reason for each dropped column.

    With `drop_empty_columns`, a column is dropped if it is empty in every partition and has no type in `options`.

    Raises:
        InputError: If the partitions have different columns, or `options.column_types` names an unknown column.
    """
    dropped_columns = {
        name: reason
        for schema in schemas
        for name, reason in schema.log.set_aside.items()
        if reason != EMPTY_COLUMN_REASON
    }
    _check_same_columns(schemas, dropped_columns)
    observed_types = {
        name: set().union(*(schema.column_types.get(name, ()) for schema in schemas))
        for name in schemas[0].column_names
    }
    if drop_empty_columns:
        empty_names = [name for name, types in observed_types.items() if not types and name not in options.column_types]
        dropped_columns = dict.fromkeys(empty_names, EMPTY_COLUMN_REASON) | dropped_columns
    observed_types = {name: types for name, types in observed_types.items() if name not in dropped_columns}
    unknown_names = [name for name in options.column_types if name not in observed_types]
    if unknown_names:
        raise InputError(
            f"The table has no column named {format_quoted_list(unknown_names)}. Check the spelling.",
            code="column_not_found",
        )
    return observed_types, dropped_columns


def _check_same_columns(schemas: Sequence[PartitionSchema], dropped_columns: Mapping[str, ExclusionReason]) -> None:
    """Raise `InputError` unless all `schemas` have the same column names, apart from `dropped_columns`."""
    first_schema = schemas[0]
    for schema in schemas:
        for checked, reference in ((schema, first_schema), (first_schema, schema)):
            absent_names = [
                name
                for name in reference.column_names
                if name not in checked.column_names and name not in dropped_columns
            ]
            if absent_names:
                raise InputError(
                    f"{checked.label} has no column {format_quoted_list(absent_names)}, which {reference.label} has. "
                    "All the files must have the same columns: move any other file out of the directory.",
                    code="partition_columns_differ",
                )


def _unify_types(partition_types: set[str]) -> str | None:
    """Return the column type implied by `partition_types`, or None if it has both numbers and text.

    If any partition has dates the column is a date, and other values fail when they are read.
    """
    if "date" in partition_types:
        return "date"
    if {"number", "category"} <= partition_types:
        return None
    return "number" if "number" in partition_types or not partition_types else "category"


def _count_text_values(
    source: PartitionSource,
    infos: Sequence[PartitionInfo],
    options: ReadOptions,
    names: Sequence[str],
    progress: ProgressCallback,
) -> dict[str, dict[str, int]]:
    """Read the columns `names` of `source` as text, and return the count of each non-missing value by column.

    Each partition is read with `options` and the decimal mark in its item of `infos`, reporting to
    `progress`.
    """
    if not names:
        return {}
    text_options = replace(options, column_types=dict.fromkeys(names, "category"))
    totals = source.map_reduce(partial(_count_partition_levels, text_options), infos, progress) or ()
    return {
        name: {text: count for text, count in levels.counts.items() if text != MISSING_LEVEL}
        for name, levels in zip(names, totals, strict=True)
    }


def _count_partition_levels(options: ReadOptions, partition: Partition, info: PartitionInfo) -> PartialSum:
    """Return the `LevelCounts` in `partition` of each column in `options.column_types`.

    The partition is read with the decimal mark `info.decimal`.
    """
    names = tuple(options.column_types)
    total = None
    with prefix_errors(partition.label):
        for chunk in partition.read_chunks(replace(options, decimal=info.decimal), names, MessageLog()):
            total = merge_partial_sums(total, tuple(LevelCounts.from_column(chunk.frame[name]) for name in names))
    return total


def _match_numeric_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Map the levels in `counts` that some files stored as numbers to their text form: 1 to True, 501 to 00501."""
    boolean_spellings = {
        "1" if text.lower() == "true" else "0": text for text in counts if text.lower() in ("true", "false")
    }
    digit_strings = [text for text in counts if text.isdecimal()]
    if boolean_spellings and set(digit_strings) <= {"0", "1"}:
        return {text: boolean_spellings.get(text, str(text == "1")) for text in digit_strings}
    width = max(map(len, digit_strings), default=0)
    if width >= MIN_PADDED_CODE_WIDTH and any(len(text) == width and text[0] == "0" for text in digit_strings):
        return {text: text.zfill(width) for text in digit_strings if len(text) < width}
    return {}


def _infer_type_from_counts(name: str, counts: Mapping[str, int]) -> str:
    """Return `"number"` or `"category"` for column `name`, by the reader's heuristics on its value `counts`.

    If it is a number, any invalid cell is reported when the column is next read.
    """
    cells = replace(classify_cells(pa.array(list(counts), pa.string())), counts=np.array(list(counts.values())))
    is_number = is_numeric_with_invalid_values(cells, name) if cells.is_text.any() else not is_digit_code_column(cells)
    return "number" if is_number else "category"


def _check_consistent_units(schemas: Sequence[PartitionSchema], names: Sequence[str], options: ReadOptions) -> None:
    """Raise `InputError` if a column in `names` has incompatible units across `schemas`, such as kg and lb.

    One example of each unit is parsed with `options` as a single column, so the rule is the same as within
    one file.
    """
    for name in names:
        examples_by_unit = {
            unit: (text, schema.label)
            for schema in schemas
            for unit, text in schema.unit_examples.get(name, {}).items()
        }
        examples = list(examples_by_unit.values())
        if len({label for _, label in examples}) < 2:
            continue
        example_frame = pd.DataFrame({name: [text for text, _ in examples]})
        try:
            load_table(example_frame, replace(options, column_types={name: "number"}, decimal="."))
        except InputError:
            example_list = format_list([f"'{text}' in {label}" for text, label in examples])
            raise InputError(
                f"Column '{name}' has different units in different files: {example_list}. Convert them to one unit.",
                code="mixed_units",
            ) from None


def _build_partition_infos(schemas: Sequence[PartitionSchema], options: ReadOptions) -> list[PartitionInfo]:
    """Return the decimal mark and the row offsets of the partition of each of `schemas`.

    `options.decimal`, if set, overrides the inferred decimal marks.
    """
    decimal_marks = resolve_decimal_marks(schemas)
    file_offsets = Counter[str]()
    table_offset = 0
    infos = []
    for schema in schemas:
        decimal_mark = options.decimal or decimal_marks.get(schema.separator)
        infos.append(PartitionInfo(decimal_mark, schema.row_count, file_offsets[schema.label], table_offset))
        file_offsets[schema.label] += schema.row_count
        table_offset += schema.row_count
    return infos


def _merge_reader_notes(schemas: Sequence[PartitionSchema], options: ReadOptions) -> list[DataNote]:
    """Deduplicate the notes of `schemas`, prefix those about rows with their files, and keep `MAX_NOTES` of them.

    A final note lists `options.missing_codes`, if there are any.
    """
    labels_by_note = defaultdict(list)
    for schema in schemas:
        for note in schema.log.notes:
            # Spellings are merged later, for the table as a whole.
            if note.topic is not DataNoteTopic.SPELLINGS:
                labels_by_note[note].append(schema.label)
    notes = []
    for note, labels in labels_by_note.items():
        is_about_rows = note.topic in (DataNoteTopic.ROWS, DataNoteTopic.EMPTY_ROWS)
        notes.append(replace(note, text=f"{format_list(labels)}: {note}") if is_about_rows else note)
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [DataNote(f"The reader made {pluralize(len(notes) - MAX_NOTES, 'more note')} like these.")]
    if options.missing_codes:
        codes = format_quoted_list(options.missing_codes, MAX_LISTED_MISSING_CODES)
        notes.append(DataNote(f"Cells that hold {codes} were read as missing."))
    return notes
