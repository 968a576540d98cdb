"""Making column names unique, and selecting the requested columns by name."""

from collections.abc import Callable, Sequence

from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import ExclusionCause, ExclusionReason


class ColumnNotFoundError(InputError):
    """A requested column is not among the table's `column_names`."""

    def __init__(self, message: str, column_names: Sequence[str] = ()) -> None:
        super().__init__(message, code="column_not_found")
        self.column_names = tuple(column_names)


def deduplicate_names(
    names: Sequence[str], are_columns_equal: Callable[[int, int], bool], log: MessageLog
) -> dict[int, str]:
    """Return a unique name for each column that is kept, by its index in `names`.

    An empty name becomes "column 3", and a repeated name "x (2)". A repeated name's column is set aside in
    `log` if `are_columns_equal(first_index, index)`.
    """
    used_names = set(names)
    name_by_index = {}
    numbered_names = []
    first_index_by_name: dict[str, int] = {}
    last_suffix_by_name: dict[str, int] = {}
    for index, original_name in enumerate(names):
        if original_name and first_index_by_name.setdefault(original_name, index) == index:
            name_by_index[index] = original_name
            continue
        base_name = original_name or f"column {index + 1}"
        name = base_name
        while name in used_names:
            last_suffix_by_name[base_name] = last_suffix_by_name.get(base_name, 1) + 1
            name = f"{base_name} ({last_suffix_by_name[base_name]})"
        used_names.add(name)
        if original_name and are_columns_equal(first_index_by_name[original_name], index):
            log.set_aside[name] = ExclusionReason(ExclusionCause.DUPLICATE, f"a copy of {quote_text(original_name)}")
            continue
        name_by_index[index] = name
        if original_name:
            numbered_names.append(name)
    if numbered_names:
        log.add_note(f"Columns that shared a name were numbered: {format_text_list(numbered_names)}.")
    return name_by_index


def select_requested_columns(
    name_by_index: dict[int, str], columns: tuple[str, ...] | None, options: ReadOptions
) -> dict[int, str]:
    """Return the entries of `name_by_index` for `columns`, in that order, or all entries if `columns` is None.

    Raises:
        ColumnNotFoundError: A name in `columns` or `options.column_types` is not in the table.
    """
    required_names = list(columns or ())
    if not options.join:  # with a join, `column_types` is checked against the joined table instead
        required_names += options.column_types
    index_by_name = {name: index for index, name in name_by_index.items()}
    if absent_names := [name for name in required_names if name not in index_by_name]:
        raise ColumnNotFoundError(
            f"The table has no column named {format_text_list(absent_names, 10)}. Its columns are "
            f"{format_text_list(index_by_name, 10)}. Check the spelling, or set the header row (`header_row`).",
            list(index_by_name),
        )
    return name_by_index if columns is None else {index_by_name[name]: name for name in columns}
