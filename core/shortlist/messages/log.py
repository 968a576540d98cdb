"""The mutable log of notes, repairs and inferred options that is filled while a table is read and prepared."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from shortlist.messages.notes import DataNote, DataNoteTopic, ExclusionReason, SettingsHint
from shortlist.messages.phrases import format_list, pluralize
from shortlist.messages.repairs import Repair

_MAX_SEPARATELY_LISTED_COLUMNS = 4  # a repair of more columns is reported as one `Repair`
_MAX_QUOTED_LENGTH = 60


@dataclass
class MessageLog:
    """Accumulates what was done to one table.

    Attributes:
        set_aside: The columns that were dropped, with reasons.
        resolved_options: The `ReadOptions` fields that were inferred from the file.
        learned: New entries for `ReadOptions.learned`.
        units: The unit, such as `%`, of each numeric column that was written with one.
        hints: Suggested changes to the settings.
        excluded_columns: Columns that the analysis excludes. A parse failure in one of them raises no error.
        hidden_row_count: The number of hidden worksheet rows that were dropped.
        row_names: The row labels, if the source has any.
        source_cells: The untyped cells of every column by name, if `keeps_source_cells`.
    """

    set_aside: dict[str, ExclusionReason] = field(default_factory=dict)
    resolved_options: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    hints: list[SettingsHint] = field(default_factory=list)
    excluded_columns: Collection[str] = ()
    hidden_row_count: int = 0
    row_names: pd.Series | None = None
    keeps_source_cells: bool = False
    source_cells: dict[str, Any] | pd.DataFrame = field(default_factory=dict)
    # Maps (kind, message) to the number of repaired cells by column. The column None is the whole table.
    _repair_counts: dict[tuple[str, str], dict[str | None, int]] = field(default_factory=dict)
    _note_columns: dict[DataNote, list[str]] = field(default_factory=dict)

    def add_note(self, message: str, *columns: str, topic: DataNoteTopic = DataNoteTopic.CELLS) -> None:
        """Record `message` under `topic`, about `columns` or, if there are none, about the table.

        Equal messages with the same topic are merged.
        """
        self._note_columns.setdefault(DataNote(message, topic), []).extend(columns)

    def add_repair(self, kind: str, message: str, column: str | None = None, cell_count: int = 0) -> None:
        """Record a repair of `cell_count` cells of `column`, or of the whole table if `column` is None.

        `kind` identifies the repair in the `undo` option, and `message` describes it to the user. Repairs with
        equal `kind` and `message` are merged.
        """
        cell_counts = self._repair_counts.setdefault((kind, message), {})
        cell_counts[column] = cell_counts.get(column, 0) + cell_count

    def merge_repairs(self, other: MessageLog) -> None:
        """Add the repairs, learned values and units from `other`, the log of another partition of the same table."""
        for (kind, message), cell_counts in other._repair_counts.items():
            for column, cell_count in cell_counts.items():
                self.add_repair(kind, message, column, cell_count)
        # Taking the minimum makes the result independent of the order in which logs are merged.
        self.learned |= {key: min(value, self.learned.get(key, value)) for key, value in other.learned.items()}
        self.units |= other.units

    def build_repairs(self, current_undo: tuple[str, ...]) -> tuple[Repair, ...]:
        """Return the recorded repairs. The `change` of each appends its names to the `undo` option `current_undo`."""
        repairs = []
        for (kind, message), cell_counts in self._repair_counts.items():
            is_only_of_kind = sum(kind == other_kind for other_kind, _ in self._repair_counts) == 1
            if len(cell_counts) > _MAX_SEPARATELY_LISTED_COLUMNS:
                column_groups = [list(cell_counts)]
            else:
                column_groups = [[column] for column in cell_counts]
            for column_group in column_groups:
                columns = tuple(filter(None, column_group))
                cell_count = sum(cell_counts[column] for column in column_group)
                if not columns or (is_only_of_kind and len(columns) > 1):
                    undo_names = [kind]
                else:
                    undo_names = [f"{kind}:{column}" for column in columns]
                change = {"undo": (*current_undo, *undo_names)}
                located_message = _prefix_location(message, columns, cell_count)
                repairs.append(Repair(kind, located_message, "Undo", change, columns=columns))
        return tuple(repairs)

    @property
    def notes(self) -> tuple[DataNote, ...]:
        """The recorded notes, each prefixed with the columns that it applies to."""
        return tuple(
            DataNote(_prefix_location(note.text, columns), note.topic) for note, columns in self._note_columns.items()
        )


def _prefix_location(message: str, columns: Collection[str], cell_count: int = 0) -> str:
    """Return `message` prefixed as in "In 3 cells of 'age', ...", or unchanged if `columns` is empty.

    If `cell_count` is 0, the prefix names only the columns.
    """
    if not columns:
        return message
    if cell_count:
        return f"In {pluralize(cell_count, 'cell')} of {format_text_list(columns)}, {message}"
    return f"In {format_text_list(columns)}, {message}"


def quote_text(text: str) -> str:
    """Return `text` in single quotes, truncated to `_MAX_QUOTED_LENGTH` characters."""
    if len(text) > _MAX_QUOTED_LENGTH:
        text = text[: _MAX_QUOTED_LENGTH - 3] + "..."
    return f"'{text}'"


def format_text_list(texts: Iterable[str], max_items: int = 5) -> str:
    """Format up to `max_items` distinct `texts`, quoted and truncated, as in "'a', 'b' and 7 more"."""
    return format_list([quote_text(text) for text in dict.fromkeys(texts)], max_items)
