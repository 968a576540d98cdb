"""The titles of exported tables, and their column widths on a page of fixed width, as in Word and LaTeX."""

from collections.abc import Sequence

from shortlist.report.blocks import FormattedColumn, ReportTable

# By table name, which is short enough for a sheet's tab.
_TABLE_TITLES = {
    "Selected": "Effects of the selected variables",
    "Forced": "Effects of the forced variables",
    "Not selected": "Significant variables that were not selected",
    "Levels": "Every contrast of the categorical variables, splines and interactions",
    "Refit": "Coefficients of the refit",
    "Description": "Descriptive statistics",
    "Unadjusted and adjusted": "Unadjusted and adjusted effects",
    "Accuracy": "Accuracy in nested cross-validation",
}
_MIN_WRAPPED_CHARACTERS = 12


def get_table_title(table: ReportTable) -> str:
    """Return the title to print above `table`."""
    return _TABLE_TITLES.get(table.name, table.name)


def allocate_column_widths(columns: Sequence[FormattedColumn], line_characters: int, padding: int) -> list[int]:
    """Return the width in characters of each of `columns`, including `padding`.

    Numbers never wrap. The widest text columns are narrowed, down to `_MIN_WRAPPED_CHARACTERS`, until the total is at
    most `line_characters`.
    """
    content_widths = [max(map(len, [*column.cells, *column.title.split()])) for column in columns]
    max_text_width = max(content_widths)
    while True:
        widths = [
            padding + (width if column.is_numeric else min(width, max_text_width))
            for column, width in zip(columns, content_widths, strict=True)
        ]
        if sum(widths) <= line_characters or max_text_width <= _MIN_WRAPPED_CHARACTERS:
            return widths
        max_text_width -= 1
