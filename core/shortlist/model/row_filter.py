"""What a model does with new rows that are outside its training filter, `where`."""

from dataclasses import replace

import pandas as pd

from shortlist.io.table import DataTable
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import pluralize
from shortlist.transforms.derived_columns import FILTER_COLUMN, FilterCounts, RowFilter


def describe_ineligible_rows(frame: pd.DataFrame, row_filter: RowFilter | None) -> str | None:
    """Return a warning if some scored rows of `frame` are not known to meet `row_filter`, or else None."""
    if row_filter is None or FILTER_COLUMN not in frame:
        return None
    counts = FilterCounts.from_conditions(frame[FILTER_COLUMN])
    if counts.kept == len(frame):
        return None
    unknown_text = f", and unknown for {counts.unknown:,}" if counts.unknown else ""
    return (
        f"The model was trained only on rows with {row_filter.expression.text}. That is false for "
        f"{pluralize(counts.rejected, 'row')} here{unknown_text}. They were scored, but may be predicted badly."
    )


def drop_ineligible_rows(table: DataTable, row_filter: RowFilter | None) -> DataTable:
    """Return the rows of `table`, an output of `Model.read_rows`, that meet `row_filter`, with a note on the others."""
    if row_filter is None or FILTER_COLUMN not in table.frame:
        return table
    conditions = table.frame[FILTER_COLUMN]
    text = f"{row_filter.describe()} {FilterCounts.from_conditions(conditions).describe()}"
    return replace(table, frame=table.frame[conditions == 1], notes=(*table.notes, DataNote(text, DataNoteTopic.ROWS)))
