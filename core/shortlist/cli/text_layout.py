"""Fit sentences and tables to a terminal's width without breaking a word or a quoted name."""

import re
from collections.abc import Sequence

from rich.cells import cell_len

from shortlist.report.blocks import FormattedColumn

COLUMN_GAP = "  "
# A run of characters other than spaces, in which a name in single quotes may contain spaces.
_WORD_PATTERN = re.compile(r"(?:(?<!\w)'[^']+'(?!\w)|\S)+")
# The cost of moving one cell out of its row, relative to a text cell. Names, numbers and verdicts are scanned.
_ALIGNED_CELL_COST = 4


def wrap_text(text: str, width: int) -> list[str]:
    """Split `text` at spaces into lines of at most `width` cells. A longer word or quoted name gets its own line."""
    lines: list[str] = []
    for word in _WORD_PATTERN.findall(text):
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines


def pad_text(text: str, width: int, is_right_aligned: bool) -> str:
    """Pad `text` with spaces to `width` cells, on the left if `is_right_aligned`."""
    padding = " " * (width - cell_len(text))
    return padding + text if is_right_aligned else text + padding


def choose_column_widths(columns: Sequence[FormattedColumn], max_width: int) -> list[int]:
    """Return a width for each of `columns`, such that a row has at most `max_width` cells if that is possible.

    A cell that is wider than its column must be printed on another line, and a width of 0 removes the column. Each
    step narrows the column that moves the fewest cells per character saved.
    """
    cell_widths = [list(map(cell_len, column.cells)) for column in columns]
    title_widths = [max(map(cell_len, column.title.split()), default=0) for column in columns]
    widths = [max([title_width, *cells]) for title_width, cells in zip(title_widths, cell_widths, strict=True)]

    while (excess := measure_row_width(widths) - max_width) > 0:
        options = []
        for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
            narrower_widths = {max(cell_width, title_widths[index]) for cell_width in cell_widths[index]}
            narrower_widths.add(0 if index else title_widths[index])  # the first column is never removed
            cell_cost = _ALIGNED_CELL_COST if index == 0 or column.is_numeric or column.is_badge else 1
            for new_width in filter(width.__gt__, narrower_widths):
                moved_count = sum(new_width < cell_width <= width for cell_width in cell_widths[index])
                saving = width - new_width + (0 if new_width else len(COLUMN_GAP))
                options.append((cell_cost * moved_count / min(saving, excess), index, new_width))
        if not options:
            break
        _, index, widths[index] = min(options)

    for index, column in enumerate(columns):  # spare width keeps titles on one line
        missing_width = cell_len(column.title) - widths[index]
        if widths[index] and 0 < missing_width <= max_width - measure_row_width(widths):
            widths[index] += missing_width
    return widths


def measure_row_width(widths: Sequence[int]) -> int:
    """Return the width of a row whose columns have `widths`, ignoring those of width 0."""
    return sum(width + len(COLUMN_GAP) for width in widths if width) - len(COLUMN_GAP)
