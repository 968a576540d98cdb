"""Loading the two tables of a join, each with its own options, so that errors and fixes refer to the right file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from shortlist.io.join import join_tables
from shortlist.io.join_keys import has_identifiers_in_header
from shortlist.io.options import FILE_OPTION_NAMES, ReadOptions
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text
from shortlist.messages.notes import TRANSPOSE_FIX, DataNote, DataNoteTopic, FixableInputError, SettingsHint

# Loads one table with the given options, without performing a join.
type TableLoader = Callable[[ReadOptions], DataTable]

_SHARED_OPTION_NAMES = ("join", "missing_codes", "column_types", "undo", "learned")


def load_joined_table(load_left: TableLoader, load_right: TableLoader, options: ReadOptions) -> DataTable:
    """Load the first table with `load_left` and the second with `load_right`, and join them as `options` specifies.

    Raises:
        InputError: Either table cannot be read, or they cannot be joined. The message says which.
    """
    try:
        left = load_left(options)
    except InputError as error:
        raise FixableInputError(
            f"The first table could not be read. {error}", _get_suggested_fixes(error), code=error.code
        ) from None
    name = Path(options.join or "").name
    try:
        right = _load_second_table(load_right, options, left)
    except InputError as error:
        message = f"The second table, {quote_text(name)}, could not be read. {error}"
        if any(f"`{option_name}`" in message for option_name in FILE_OPTION_NAMES):
            message += " For this table, use `join_options`."
        fixes = [_redirect_to_second_table(fix, options) for fix in _get_suggested_fixes(error)]
        raise FixableInputError(message, fixes, code=error.code) from None
    hints = tuple(
        replace(_redirect_to_second_table(hint, options), message=f"{quote_text(name)}: {hint.message}")
        for hint in right.hints
    )
    return join_tables(left, replace(right, name=name, hints=hints))


def _load_second_table(load_table: TableLoader, options: ReadOptions, left: DataTable) -> DataTable:
    """Call `load_table` with `options.join_options` and the shared `options`.

    Unless those set `transpose`, the table is transposed if its header holds the identifiers of `left`.
    """
    shared_options = {name: getattr(options, name) for name in _SHARED_OPTION_NAMES}
    right_options = ReadOptions(**shared_options, **options.join_options)
    if "transpose" in options.join_options:
        return load_table(right_options)
    try:
        table = load_table(right_options)
        if not has_identifiers_in_header(table, left):
            return table
    except FixableInputError as error:
        if TRANSPOSE_FIX not in error.suggested_fixes:
            raise
    table = load_table(replace(right_options, transpose=True))
    note = DataNote("It was transposed, because its variables are in rows.", DataNoteTopic.FILE)
    return replace(table, notes=(note, *table.notes))


def _get_suggested_fixes(error: InputError) -> tuple[SettingsHint, ...]:
    return error.suggested_fixes if isinstance(error, FixableInputError) else ()


def _redirect_to_second_table(hint: SettingsHint, options: ReadOptions) -> SettingsHint:
    """Return `hint` with its changes to `FILE_OPTION_NAMES` made to `options.join_options` instead."""
    file_changes = {name: value for name, value in hint.change.items() if name in FILE_OPTION_NAMES}
    if not file_changes:
        return hint
    shared_changes = {name: value for name, value in hint.change.items() if name not in file_changes}
    return replace(hint, change=shared_changes | {"join_options": {**options.join_options, **file_changes}})
