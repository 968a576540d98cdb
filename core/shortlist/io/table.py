"""The typed table that the reader returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from shortlist.io.options import ReadOptions
from shortlist.io.source_cells import SourceCells
from shortlist.messages.notes import DataNote, ExclusionReason, SettingsHint
from shortlist.messages.repairs import Repair

type ValueCodes = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True, eq=False)
class DataTable:
    """A typed DataFrame with the record of how it was read.

    Attributes:
        frame: Has a `RangeIndex` and unique string column names. Each column is numeric, datetime or categorical.
        name: The display name, usually the file name.
        format: A result of `detect_format`, or `"dataframe"`.
        options: The read options, including the values that were inferred from the file.
        sheets: The names of all worksheets, if the source is a workbook.
        notes: What was skipped, merged or converted.
        set_aside: The columns that were dropped, with reasons.
        repairs: The repairs that were applied.
        units: The unit, such as `%`, of each numeric column that was written with one.
        hints: Suggested changes to the read options.
        row_names: The file's row names or the DataFrame's index. They are not a column, but can be a join key.
        source_cells: If only some columns were requested, the untyped cells of all of the first table's columns.
        join_summary: How a second table was joined, if one was.
        value_codes: For each column of a Stata, SPSS or SAS file whose numeric codes were replaced by their labels,
            the code of each level, in ascending order. A column that is stored as ordered has an ordered dtype instead.
    """

    frame: pd.DataFrame
    name: str
    format: str
    options: ReadOptions = field(default_factory=ReadOptions)
    sheets: tuple[str, ...] = ()
    notes: tuple[DataNote, ...] = ()
    set_aside: Mapping[str, ExclusionReason] = field(default_factory=dict)
    repairs: tuple[Repair, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)
    hints: tuple[SettingsHint, ...] = ()
    row_names: pd.Series | None = None
    value_codes: ValueCodes = field(default_factory=dict)
    join_summary: JoinSummary | None = None
    source_cells: SourceCells = field(default_factory=dict)

    def take_first_rows(self, row_count: int) -> DataTable:
        """Return a copy with only the first `row_count` rows of `frame` and of `source_cells`."""
        cells = self.source_cells
        if isinstance(cells, pd.DataFrame):
            return replace(self, frame=self.frame.head(row_count), source_cells=cells.head(row_count))
        first_cells = {name: column.slice(0, row_count) for name, column in cells.items()}
        return replace(self, frame=self.frame.head(row_count), source_cells=first_cells)

    def without_rows(self) -> DataTable:
        """Return a copy that has the columns but holds no rows."""
        return replace(self, frame=self.frame.iloc[:0])


@dataclass(frozen=True, eq=False)
class JoinSummary:
    """The record of a join.

    Attributes:
        second_table: How the second table was read. Its frame is empty.
        is_row_kept: For each row of the first table, whether the joined table has it.
        unmatched_left_keys: The distinct keys of the first table that the second lacks.
        unmatched_right_keys: The distinct keys of the second table that the first lacks.
    """

    second_table: DataTable
    is_row_kept: np.ndarray
    unmatched_left_keys: tuple[str, ...]
    unmatched_right_keys: tuple[str, ...]
