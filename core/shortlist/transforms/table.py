"""A table after its transforms, with the rows that its filter keeps."""

from dataclasses import dataclass, replace

import pandas as pd

from shortlist.io.table import DataTable
from shortlist.transforms.base import TransformSequence
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformedTable(DataTable):
    """The result of applying `transforms` to `source`, the table as it was read. The rows are the same.

    `filter_conditions` is the output of the row filter, if there is one: 1, 0 or NaN (unknown) for each row.
    """

    source: DataTable
    transforms: TransformSequence
    filter_conditions: FloatArray | None = None

    def without_rows(self) -> DataTable:
        return replace(self, frame=self.frame.iloc[:0], source=self.source.without_rows(), filter_conditions=None)


def get_source_table(table: DataTable) -> DataTable:
    """Return `table` as it was read, before any transform."""
    return table.source if isinstance(table, TransformedTable) else table


def get_transforms(table: DataTable) -> TransformSequence:
    """Return the transforms that produced `table`."""
    return table.transforms if isinstance(table, TransformedTable) else TransformSequence()


def get_filter_conditions(table: DataTable) -> FloatArray | None:
    """Return the value of `where` in each row of `table`, or None if it has no row filter."""
    return table.filter_conditions if isinstance(table, TransformedTable) else None


def select_eligible_rows(table: DataTable) -> pd.DataFrame:
    """Return the rows of `table` that meet its row filter, with their indices in the whole table."""
    conditions = get_filter_conditions(table)
    return table.frame if conditions is None else table.frame[conditions == 1]
