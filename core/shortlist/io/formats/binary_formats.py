"""Readers for the formats that store a type with each column: Parquet, Stata, SPSS and SAS."""

import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from shortlist.io import limits
from shortlist.io.formats.display_formats import decode_dates, decode_seconds, to_timedelta
from shortlist.io.formats.format_detection import translate_parser_errors
from shortlist.io.options import ReadOptions
from shortlist.io.table import ValueCodes
from shortlist.io.text_grid import to_cell_text, to_display_text
from shortlist.io.types.durations import MINUTES_UNIT
from shortlist.io.types.numbers import MAX_EXACT_FLOAT_INTEGER, parse_missing_codes
from shortlist.messages.log import MessageLog, quote_text
from shortlist.messages.notes import ROW_NAMES_REASON, ExclusionCause, ExclusionReason
from shortlist.messages.phrases import format_list
from shortlist.utils.known_words import get_word_pattern, normalize_words

READSTAT_FORMAT_NAMES = {"stata": "Stata file", "spss": "SPSS file", "sas": "SAS file", "xport": "SAS transport file"}
_READSTAT_WORKER_PATH = Path(__file__).with_name("readstat_worker.py")
_BYTES_PER_CELL = 8
_NESTED_COLUMN_REASON = ExclusionReason(ExclusionCause.UNREADABLE, "holds lists or records, not single values")
_MAX_MATCHED_LABEL_LENGTH = 80


def get_int96_unit(options: ReadOptions) -> str:
    """Return the unit in which to read Spark's INT96 timestamps under `options`.

    In nanoseconds, the placeholder year 9999 overflows to 1816, so the `placeholder_date` repair needs microseconds.
    """
    return "us" if options.is_repair_enabled("placeholder_date") else "ns"


def read_parquet(data: bytes, log: MessageLog, int96_unit: str = "us") -> pd.DataFrame:
    """Read the Parquet file `data`, decoding INT96 timestamps at the resolution `int96_unit`.

    Nested columns and an unnamed pandas index are set aside in `log`.
    """
    with translate_parser_errors("Parquet file"):
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
        metadata = file.metadata
        schema = file.schema_arrow
        limits.check_shape(metadata.num_rows, len(schema))
        row_group_sizes = (metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        limits.check_decompressed_size(sum(row_group_sizes), len(data))
        for field in schema:
            if pa.types.is_nested(field.type):
                log.set_aside[field.name] = _NESTED_COLUMN_REASON
            elif field.name.startswith("__index_level_"):
                log.set_aside[field.name] = ROW_NAMES_REASON
        kept_fields = [field for field in schema if field.name not in log.set_aside]

        # Text columns are read dictionary-encoded, so that their decoded size is checked before it is allocated.
        text_columns = [field.name for field in kept_fields if _is_text_type(field.type)]
        file = pyarrow.parquet.ParquetFile(
            pa.BufferReader(data),
            metadata=metadata,
            read_dictionary=text_columns,
            coerce_int96_timestamp_unit=int96_unit,
        )
        table = file.read([field.name for field in kept_fields] if log.set_aside else None)
        table.validate(full=True)
        limits.check_decompressed_size(_count_decoded_bytes(table, text_columns), max(len(data), metadata.num_rows))
        if text_columns:
            table = table.cast(pa.schema(kept_fields))
        return convert_arrow_table(table)


def convert_arrow_table(table: pa.Table | pa.RecordBatch, use_threads: bool = True) -> pd.DataFrame:
    """Convert `table` to pandas, on several threads if `use_threads`. A named pandas index stays a column.

    64-bit integers with nulls stay integers, since float64 would merge distinct identifiers.
    """
    frame = table.replace_schema_metadata().to_pandas(date_as_object=False, use_threads=use_threads)
    for index, column in enumerate(table.columns):
        is_rounded = column.null_count and column.type in (pa.int64(), pa.uint64())
        if is_rounded and frame.iloc[:, index].abs().max() >= MAX_EXACT_FLOAT_INTEGER:
            frame.isetitem(index, pd.arrays.ArrowExtensionArray(column))
    return frame


def _is_text_type(data_type: pa.DataType) -> bool:
    return data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _count_decoded_bytes(table: pa.Table, text_columns: list[str]) -> int:
    """Return the size that the dictionary-encoded `text_columns` of `table` will have once decoded."""
    return sum(
        pc.sum(pc.binary_length(chunk.dictionary).take(chunk.indices)).as_py() or 0
        for name in text_columns
        for chunk in table[name].chunks
        if pa.types.is_dictionary(chunk.type)
    )


def read_statistical_file(
    data: bytes, file_format: str, options: ReadOptions, log: MessageLog
) -> tuple[pd.DataFrame, ValueCodes]:
    """Read `data`, a Stata, SPSS or SAS file as given by `file_format`. Return it with the codes of its levels.

    Declared missing values become NaN, labelled codes become categories, and dates and times are decoded.
    `options` supplies the encoding, column types and enabled repairs. Repairs are recorded in `log`.
    """
    # -P keeps the script's directory off `sys.path`, where its modules could shadow those of the standard library.
    command = [sys.executable, "-P", str(_READSTAT_WORKER_PATH)]
    max_cells = min(limits.MAX_CELLS, limits.compute_max_decompressed_bytes(len(data)) // _BYTES_PER_CELL)
    request = pickle.dumps((data, file_format, options.encoding, max_cells))
    with translate_parser_errors(READSTAT_FORMAT_NAMES[file_format]):
        process = subprocess.run(command, input=request, capture_output=True, check=True)
        (row_count, column_count), columns, value_labels, display_formats = pickle.loads(process.stdout)
        limits.check_shape(row_count, column_count)
        limits.check_decompressed_size(_BYTES_PER_CELL * row_count * column_count, len(data))
        frame = pd.DataFrame(columns)

    replacements: dict[str, Any] = {}
    for name, display_format in display_formats.items():
        if display_format and isinstance(columns[name], np.ndarray):
            temporal_values = _decode_temporal_column(columns[name], name, display_format, file_format, options, log)
            if temporal_values is not None:
                replacements[name] = temporal_values
    value_codes = {}
    for name, labels in value_labels.items():
        if name in frame and name not in replacements and options.column_types.get(name) != "number":
            labelled_values = _apply_value_labels(frame[name], name, labels, options, log)
            if labelled_values is not None:
                replacements[name] = labelled_values
            if isinstance(labelled_values, pd.Categorical) and frame[name].dtype.kind == "f":
                value_codes[name] = frame[name].groupby(labelled_values).min().to_dict()
    if replacements:
        frame = pd.DataFrame({name: replacements.get(name, frame[name]) for name in frame})
    return frame, value_codes


def _decode_temporal_column(
    values: np.ndarray, name: str, display_format: str, file_format: str, options: ReadOptions, log: MessageLog
) -> Any:
    """Return `values` as dates or minutes, as their `display_format` in `file_format` says, or None if it says neither.

    A date stays a number if `options` declares the column `name` as one. With the repair "durations" disabled, a time
    becomes a time of day. The repair is recorded in `log`.
    """
    seconds = decode_seconds(values, display_format)
    if seconds is None:
        is_declared_numeric = options.column_types.get(name) == "number"
        return None if is_declared_numeric else decode_dates(values, display_format, file_format)
    if not options.is_repair_enabled("durations", name) or options.column_types.get(name) in ("category", "text"):
        return pd.Series(np.datetime64(0, "us") + to_timedelta(seconds)).dt.time
    log.units[name] = MINUTES_UNIT
    log.add_repair("durations", "times were read as durations in minutes.", name)
    return seconds / 60


def _apply_value_labels(
    column: pd.Series, name: str, labels: dict[Any, str], options: ReadOptions, log: MessageLog
) -> pd.Series | pd.Categorical | None:
    """Mask the nonresponse codes of `column`, and replace its codes by `labels` if it is categorical.

    A numeric column with unlabelled codes stays numeric, unless `options` sets a type for its `name`.
    Masked codes are recorded in `log`. Return None if the column needs no change.
    """
    codes = column.replace("", np.nan)
    codes = codes.mask(codes.isin([*parse_missing_codes(options.missing_codes), *options.missing_codes]))
    nonresponse_codes = (
        _find_nonresponse_codes(codes, labels) if options.is_repair_enabled("missing_code", name) else []
    )
    if nonresponse_codes:
        is_nonresponse = codes.isin(nonresponse_codes)
        code_list = format_list([f"{_format_code(code)} ({quote_text(labels[code])})" for code in nonresponse_codes])
        log.add_repair("missing_code", f"{code_list} counted as missing.", name, int(is_nonresponse.sum()))
        log.learned[f"missing_code:{name}"] = " ".join(map(to_cell_text, nonresponse_codes))
        codes = codes.mask(is_nonresponse)

    observed_codes = sorted(codes.dropna().unique())
    labelled_codes = [code for code in observed_codes if code in labels]
    if labelled_codes:
        if len(labelled_codes) == len(observed_codes) or options.column_types.get(name) or codes.dtype == "str":
            level_by_code = {code: labels.get(code) or _format_code(code) for code in observed_codes}
            return pd.Categorical(codes.map(level_by_code), categories=list(dict.fromkeys(level_by_code.values())))
        label_list = format_list([f"{_format_code(code)} = {quote_text(labels[code])}" for code in labelled_codes])
        log.add_note(
            f"only some values have labels ({label_list}), so the numbers were kept. "
            "Add any that mean 'no answer' to the missing codes.",
            name,
        )
    return codes if nonresponse_codes else None


def _format_code(code: object) -> str:
    return to_display_text(to_cell_text(code))


def _is_nonresponse_label(label: str) -> bool:
    """Return whether `label` is one or more words for an unknown value, as in "-8. Don't know / Refused"."""
    words = normalize_words(label[:_MAX_MATCHED_LABEL_LENGTH])
    return re.fullmatch(rf"[\d ]*(?:{get_word_pattern('unknown')}(?: (?:or )?|$))+", words) is not None


def _find_nonresponse_codes(codes: pd.Series, labels: dict[Any, str]) -> list[float]:
    """Return the numeric `codes` whose `labels` indicate nonresponse, such as "Don't know".

    A code adjacent to the valid responses is itself valid if there is only one of those, or if its label ends in
    "refused": a loan's "Refused" after "Approved" is an outcome.
    """
    if codes.dtype.kind != "f":
        return []
    observed_codes = set(codes.dropna().unique().tolist())
    candidate_codes = sorted(code for code in observed_codes if _is_nonresponse_label(labels.get(code, "")))
    response_codes = observed_codes.difference(candidate_codes)
    if not candidate_codes or not response_codes:
        return []
    nonresponse_codes = []
    for code in candidate_codes:
        is_adjacent = code >= 0 and min(response_codes) - 1 <= code <= max(response_codes) + 1
        may_be_response = len(response_codes) == 1 or labels[code].lower().endswith("refused")
        if not (is_adjacent and may_be_response):
            nonresponse_codes.append(code)
    return nonresponse_codes
