"""The columns that identify a row, which scored files keep."""

from collections.abc import Collection, Iterable

from shortlist.design.design import Design
from shortlist.io.table import DataTable
from shortlist.messages.notes import ExclusionCause
from shortlist.utils.known_words import is_known_word

MAX_IDENTIFIERS = 3
_IDENTIFIER_CAUSES = (ExclusionCause.IDENTIFIER, ExclusionCause.ROW_NAMES)


def list_training_identifiers(design: Design) -> tuple[str, ...]:
    """Return the group column of `design`, and its first columns that were set aside as identifiers."""
    names = [name for name, reason in design.excluded_columns.items() if reason.cause in _IDENTIFIER_CAUSES]
    return tuple(dict.fromkeys(filter(None, [design.settings.group, *names])))[:MAX_IDENTIFIERS]


def find_identifiers(table: DataTable, training_identifiers: Iterable[str], predictors: Collection[str]) -> list[str]:
    """Return the first source columns of `table` that identify its rows.

    They are its row names, any of `training_identifiers` in any case, and the columns that are named like a key and
    are not among `predictors`.
    """
    row_names = [name for name, reason in table.set_aside.items() if reason.cause in _IDENTIFIER_CAUSES]
    known_names = {name.casefold() for name in (*training_identifiers, *row_names)}
    names = [
        name
        for name in table.source_cells
        if name.casefold() in known_names or (name not in predictors and is_known_word("key_name", name))
    ]
    return names[:MAX_IDENTIFIERS]
