"""Reading of rows to predict. The training file's options resolve whatever a new file leaves ambiguous."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

from shortlist.io.input_adapters import open_table
from shortlist.io.join import UNMATCHED_ROWS_REPAIR
from shortlist.io.layout.column_names import ColumnNotFoundError
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import format_list
from shortlist.utils.progress import ProgressCallback

_DEFAULT_OPTIONS = ReadOptions()
_MAX_LISTED_NAMES = 10
_WORD_SEPARATOR_PATTERN = re.compile(r"[ _.]+")  # R writes a space as a full stop, and databases as an underscore
_RELIABLY_DETECTED_ENCODINGS = ("utf-8", "utf-16", None)  # the detection of any other encoding is a guess
_INHERITABLE_OPTIONS = ("encoding", "day_first", "decimal", "transpose")
_INHERITED_OPTION_NOTES: dict[tuple[str, Any], str] = {
    ("day_first", True): "Dates were read with the day first",
    ("day_first", False): "Dates were read with the month first",
    ("decimal", ","): "Numbers were read with a decimal comma",
    ("decimal", "."): "Numbers were read with a decimal point",
    ("transpose", True): "Variables were read from rows",
}


def read_prediction_data(
    source: Any,
    columns: tuple[str, ...],
    options: ReadOptions,
    training_options: ReadOptions,
    progress: ProgressCallback,
    *,
    keep_unmatched_rows: bool = True,
) -> DataTable:
    """Read `columns` from `source` under `options`, applying the repairs that `training_options` recorded.

    Empty rows between data rows are kept, so that the predictions line up with the rows of the file. So are the rows
    that a join leaves unmatched, if `keep_unmatched_rows`. Reading reports to `progress`.
    """
    undo = (*training_options.undo, *options.undo)
    if keep_unmatched_rows:
        undo = (*undo, UNMATCHED_ROWS_REPAIR)
    options = replace(options, undo=undo, learned=training_options.learned or {})
    table = _read_with_fallbacks(source, columns, options, training_options, progress)
    if any(note.topic is DataNoteTopic.EMPTY_ROWS for note in table.notes):
        with suppress(InputError):
            all_rows_options = replace(options, keep_all_rows=True)
            full_table = _read_with_fallbacks(source, columns, all_rows_options, training_options, progress)
            if not full_table.frame.head(len(table.frame)).equals(table.frame):
                return full_table
    return table


def _read_with_fallbacks(
    source: Any,
    columns: tuple[str, ...],
    options: ReadOptions,
    training_options: ReadOptions,
    progress: ProgressCallback,
) -> DataTable:
    """Read `columns` from `source`, inheriting the fewest `training_options` that make it readable.

    Each inherited option gets a note, and one that is set in `options` is never inherited. Each attempt
    reports to `progress`. If every attempt fails, the first error is raised.
    """
    training_encoding = training_options.encoding
    note_by_option = dict(_INHERITED_OPTION_NOTES)
    if training_encoding not in _RELIABLY_DETECTED_ENCODINGS:
        note_by_option["encoding", training_encoding] = f"The text was read as {training_encoding}"

    def read_with_inherited(option_names: tuple[str, ...]) -> DataTable:
        overrides = {name: getattr(training_options, name) for name in option_names}
        table = _read_matching_names(source, columns, replace(options, **overrides), progress)
        notes = [DataNote(f"{note_by_option[option]}, as in the training file.") for option in overrides.items()]
        notes += [DataNote(repair.message) for repair in table.repairs if repair.kind == UNMATCHED_ROWS_REPAIR]
        return replace(table, notes=(*table.notes, *notes))

    inheritable_names = [
        name
        for name in _INHERITABLE_OPTIONS
        if (name, getattr(training_options, name)) in note_by_option
        and getattr(options, name) is getattr(_DEFAULT_OPTIONS, name)
    ]
    subsets = (subset for size in range(len(inheritable_names) + 1) for subset in combinations(inheritable_names, size))
    errors = []
    for inherited_names in subsets:
        try:
            table = read_with_inherited(inherited_names)
        except InputError as error:
            errors.append(error)
            continue
        is_encoding_trusted = table.options.encoding in (training_encoding, *_RELIABLY_DETECTED_ENCODINGS)
        if "encoding" in inheritable_names and not is_encoding_trusted:
            message = (
                f"The file is not {training_encoding} text, as the training file was. Set the encoding (`encoding`)."
            )
            errors.append(InputError(message, code="wrong_encoding"))
            continue
        if "decimal" in inheritable_names and _has_conflicting_decimal_mark(table, training_options):
            reread_table = read_with_inherited((*inherited_names, "decimal"))
            return table if reread_table.frame.equals(table.frame) else reread_table
        return table
    raise errors[0]


def _read_matching_names(
    source: Any, columns: tuple[str, ...], options: ReadOptions, progress: ProgressCallback
) -> DataTable:
    """Read `columns` from `source` with `options`, also where it spells them otherwise, as AGE for age.

    The result has the names in `columns`, and a note on each other spelling. Reading reports to `progress`.
    """
    try:
        return open_table(source, options, columns=columns, join_source=options.join, progress=progress)
    except ColumnNotFoundError as error:
        file_names = _find_other_spellings(columns, error.column_names)
        if not file_names:
            raise

    def to_file_key(key: str) -> str:
        kind, separator, name = key.partition(":")
        return f"{kind}{separator}{file_names.get(name, name)}"

    file_options = replace(
        options,
        column_types=_rename_keys(options.column_types, file_names),
        undo=tuple(map(to_file_key, options.undo)),
        learned={to_file_key(key): value for key, value in (options.learned or {}).items()},
    )
    file_columns = tuple(file_names.get(name, name) for name in columns)
    table = open_table(source, file_options, columns=file_columns, join_source=options.join, progress=progress)
    model_names = {file_name: name for name, file_name in file_names.items()}
    readings = [f"{quote_text(file_name)} as {quote_text(name)}" for file_name, name in model_names.items()]
    return replace(
        table,
        frame=table.frame.rename(columns=model_names),
        units=_rename_keys(table.units, model_names),
        value_codes=_rename_keys(table.value_codes, model_names),
        notes=(*table.notes, DataNote(f"Read {format_list(readings, _MAX_LISTED_NAMES)}.")),
    )


def _find_other_spellings(columns: tuple[str, ...], file_names: tuple[str, ...]) -> dict[str, str]:
    """Map each of `columns` that is not in `file_names` to the name that differs only in case or word separators.

    A name is left out if that match is not one to one.
    """

    def group_by_spelling(names: set[str]) -> dict[str, list[str]]:
        names_by_key = defaultdict(list)
        for name in sorted(names):
            names_by_key[_WORD_SEPARATOR_PATTERN.sub(" ", normalize_level(name))].append(name)
        return names_by_key

    unused_names = group_by_spelling(set(file_names) - set(columns))
    return {
        names[0]: unused_names[key][0]
        for key, names in group_by_spelling(set(columns) - set(file_names)).items()
        if len(names) == len(unused_names.get(key, ())) == 1
    }


def _rename_keys[T](values: Mapping[str, T], new_names: Mapping[str, str]) -> dict[str, T]:
    return {new_names.get(name, name): value for name, value in values.items()}


def _has_conflicting_decimal_mark(table: DataTable, training_options: ReadOptions) -> bool:
    """Return whether `table` is delimited like the training file but was read with the other decimal mark.

    `training_options` holds that file's separator and decimal mark. With no other evidence, 1.234 is read
    with a decimal point, although it would mean 1234 in the training file.
    """
    has_same_format = table.format == "text" and table.options.separator in (training_options.separator, None)
    return has_same_format and table.options.decimal not in (training_options.decimal, None)
