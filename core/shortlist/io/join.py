"""Many-to-one join of two tables."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from shortlist.io.join_keys import ROW_NAMES_KEY, JoinKey, KeyPair, resolve_keys
from shortlist.io.table import DataTable, JoinSummary
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import pluralize

UNMATCHED_ROWS_REPAIR = "unmatched_rows"
_MAX_NAMED_KEYS = 10


def _match_rows(keys: KeyPair, right: DataTable) -> tuple[np.ndarray, np.ndarray]:
    """Return the row of `right` that `keys` match to each left row (-1 if none), and whether each right row matches.

    Raises:
        InputError: A matched key occurs in several different rows of `right`.
    """
    right_codes = keys.right.codes
    is_right_matched = np.isin(right_codes, keys.right_codes[keys.right_codes >= 0])
    matched_rows = np.flatnonzero(is_right_matched)
    if len(np.unique(right_codes[matched_rows])) < len(matched_rows):  # exact duplicate rows count as one
        keyed_rows = right.frame.iloc[matched_rows].assign(**{ROW_NAMES_KEY: right_codes[matched_rows]})
        matched_rows = matched_rows[~keyed_rows.duplicated().to_numpy()]
    key_counts = np.bincount(right_codes[matched_rows])
    if key_counts.max() > 1:
        raise InputError(
            f"Joining on {quote_text(keys.right.name)} would multiply rows: "
            f"{quote_text(keys.right.labels[key_counts.argmax()])} is in {key_counts.max():,} rows of "
            f"{quote_text(right.name)}. Keep one row per key there, or use that table as the first.",
            code="join_duplicate_keys",
        )
    row_by_code = np.full(len(keys.right.labels) + 1, -1)  # the last entry maps the missing code -1 to itself
    row_by_code[right_codes[matched_rows]] = matched_rows
    return row_by_code[keys.right_codes], is_right_matched


def _list_unmatched_keys(key: JoinKey, is_matched: np.ndarray) -> tuple[str, ...]:
    """Return the distinct values of `key` in the rows where `is_matched` is false, with "(missing)" for no value."""
    labels = [*key.labels, "(missing)"]
    return tuple(labels[code] for code in pd.unique(key.codes[~is_matched]))


def _describe_unmatched_rows(table: DataTable, other: DataTable, is_matched: np.ndarray, keys: tuple[str, ...]) -> str:
    """Return a phrase that counts the rows of `table` that are not `is_matched` in `other`, and names their `keys`."""
    return (
        f"{pluralize(int((~is_matched).sum()), 'row')} of {quote_text(table.name)} with no match in "
        f"{quote_text(other.name)}: {format_text_list(keys, _MAX_NAMED_KEYS)}"
    )


def join_tables(left: DataTable, right: DataTable) -> DataTable:
    """Add the columns of `right` to `left`, on `left.options.join_on` or a detected key.

    A left row appears once, or is dropped if it has no match and `undo` does not disable that repair. A right column
    with the name of a left column is dropped if their matched values are equal, and otherwise renamed.
    """
    options = left.options
    keys = resolve_keys(left, right)
    right_rows, is_right_matched = _match_rows(keys.remove_suffix(options.join_suffix), right)
    is_matched = right_rows >= 0
    added = right.frame.drop(columns=keys.right.name, errors="ignore").reindex(right_rows).reset_index(drop=True)
    shared_names = added.columns.intersection(left.frame.columns)
    duplicate_names = [
        name for name in shared_names if _are_values_equal(left.frame[name][is_matched], added[name][is_matched])
    ]
    new_names = {name: f"{name} ({right.name})" for name in shared_names if name not in duplicate_names}
    added = added.drop(columns=duplicate_names).rename(columns=new_names)
    is_row_kept = is_matched if options.is_repair_enabled(UNMATCHED_ROWS_REPAIR) else np.ones_like(is_matched)
    summary = JoinSummary(
        second_table=replace(right, frame=pd.DataFrame(), row_names=None),
        is_row_kept=is_row_kept,
        unmatched_left_keys=_list_unmatched_keys(keys.left, is_matched),
        unmatched_right_keys=_list_unmatched_keys(keys.right, is_right_matched),
    )

    right_label = quote_text(right.name)
    message = (
        f"Joined {pluralize(added.shape[1], 'column')} of {right_label} on {quote_text(keys.join_on)}: "
        f"{is_matched.sum():,} of {pluralize(len(is_matched), 'row')} matched."
    )
    log = MessageLog()
    if summary.unmatched_left_keys:
        unmatched_rows = _describe_unmatched_rows(left, right, is_matched, summary.unmatched_left_keys)
        if is_row_kept.all():
            message += f" The joined columns are missing in {unmatched_rows}."
        else:
            log.add_repair(UNMATCHED_ROWS_REPAIR, f"Dropped {unmatched_rows}.")
    if summary.unmatched_right_keys:
        unused_rows = _describe_unmatched_rows(right, left, is_right_matched, summary.unmatched_right_keys)
        message += f" Ignored {unused_rows}."
    if new_names:
        message += f" Names that both tables have became {format_text_list(new_names.values())}."
    right_notes = (replace(note, text=f"{right_label}: {note}") for note in right.notes)

    def merge_by_column[T](left_values: Mapping[str, T], right_values: Mapping[str, T]) -> dict[str, T]:
        return {new_names.get(name, name): value for name, value in right_values.items()} | dict(left_values)

    frame = pd.concat([left.frame, added], axis=1)
    return replace(
        left,
        frame=frame if is_row_kept.all() else frame[is_row_kept].reset_index(drop=True),
        options=replace(
            options, join_on=keys.join_on, learned={**(right.options.learned or {}), **(options.learned or {})}
        ),
        notes=(*left.notes, DataNote(message, DataNoteTopic.FILE), *right_notes),
        set_aside={name: reason for name, reason in {**right.set_aside, **left.set_aside}.items() if name not in frame},
        repairs=(*log.build_repairs(options.undo), *left.repairs, *right.repairs),
        units=merge_by_column(left.units, right.units),
        value_codes=merge_by_column(left.value_codes, right.value_codes),
        hints=(*left.hints, *right.hints),
        row_names=None if left.row_names is None else left.row_names[is_row_kept].reset_index(drop=True),
        source_cells=left.source_cells if is_row_kept.all() else {},
        join_summary=summary,
    )


def _are_values_equal(left_column: pd.Series, right_column: pd.Series) -> bool:
    """Return whether `left_column` and `right_column` are equal or both missing in every row.

    Their dtypes may differ.
    """
    is_equal = left_column.astype(object) == right_column.astype(object)
    return bool((is_equal | (left_column.isna() & right_column.isna())).all())
