"""The output of `resolve_settings` and the input of `build_design`: every decision about a table, stated explicitly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from shortlist.design.column_stats import ColumnStats
from shortlist.design.outcome import Outcome
from shortlist.design.row_structure import RowStructure
from shortlist.io.table import DataTable
from shortlist.messages.notes import DataNote, ExclusionReason, SettingsHint
from shortlist.messages.repairs import Repair
from shortlist.settings import Settings
from shortlist.utils.arrays import FloatArray


class SurvivalColumns(NamedTuple):
    """The names of an event status column and of its follow-up time column."""

    status: str
    time: str


@dataclass(frozen=True, eq=False)
class Resolution:
    """How the requested settings were completed from the data.

    Attributes:
        requested_settings: The settings as the user gave them.
        settings: `requested_settings` with the repairs applied.
        repairs: The automatic repairs, including those made while the table was read.
        unconfirmed_survival_columns: An open question. The outcome appears to be one of these two columns, and the
            user has named neither a `duration` nor a `family`.
        hints: The questions about roles that the data left open.
    """

    requested_settings: Settings
    settings: Settings
    repairs: tuple[Repair, ...]
    unconfirmed_survival_columns: SurvivalColumns | None
    hints: tuple[SettingsHint, ...] = ()


@dataclass(frozen=True, eq=False)
class ResolvedTable:
    """A table with its `resolution`, and the usable rows and response that the resolution was derived from.

    Attributes:
        column_stats: The usable rows and their column statistics.
        response: The outcome values, row weights and offset of the usable rows.
        non_predictors: The reason for each column that has another role or is excluded.
        row_notes: Notes on rows that were held out.
    """

    table: DataTable
    resolution: Resolution
    column_stats: ColumnStats
    outcome: Outcome
    response: tuple[FloatArray, FloatArray, FloatArray]
    structure: RowStructure
    non_predictors: Mapping[str, ExclusionReason]
    row_notes: tuple[DataNote, ...]
