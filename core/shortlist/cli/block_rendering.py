"""Render report blocks as terminal text with Rich. No text is interpreted as Rich markup."""

import sys
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from shortlist.cli.arguments import format_flags
from shortlist.cli.terminal import escape_control_characters
from shortlist.cli.text_layout import COLUMN_GAP, choose_column_widths, measure_row_width, pad_text, wrap_text
from shortlist.detection.hints import SettingsHint
from shortlist.report.blocks import BulletList, FormattedColumn, ReportBlock, ReportTable, TextBlock
from shortlist.report.column_formats import BADGE_COLORS

MAX_WIDTH = 120
_BULLET = "  - "
_INDENT = " " * len(_BULLET)
_ASCII_REPLACEMENTS = str.maketrans({"λ": "lambda", "±": "+/-", "²": "2", "×": "x", "†": "+", "─": "-"})
# Rich styles, by badge color or text style.
_RICH_STYLES = {
    "green": "green",
    "violet": "magenta",
    "orange": "yellow",
    "blue": "blue",
    "headline": "bold",
    "heading": "bold",
    "small": "dim",
}


def render_blocks(blocks: Sequence[ReportBlock]) -> str:
    """Return `blocks` as text of at most `MAX_WIDTH` columns. Charts and metric tiles are skipped.

    Only a single word, a quoted name or a hint's flags can be longer, because none of those is ever broken.
    """
    console = Console(width=None if sys.stdout.isatty() else MAX_WIDTH)
    width = min(console.width, MAX_WIDTH)
    lines = [line for block in blocks for line in _format_block(block, width)]
    with console.capture() as capture:
        for line in lines:
            console.print(line, soft_wrap=True)
    return "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())


def _format_block(block: ReportBlock, width: int) -> Iterator[Text]:
    """Yield the lines of `block`, wrapped at `width`."""
    match block:
        case TextBlock(text, style):
            if style == "heading":
                yield Text()
            yield from _format_paragraph(text, width, style)
        case BulletList(items) if items:
            yield from _format_bullets(block, width)
        case ReportTable():
            yield from _format_table(block, width)


def _format_paragraph(text: str, width: int, style: str = "", prefix: str = "") -> Iterator[Text]:
    """Yield `text` in `style`, wrapped at `width`, with a hanging indent after `prefix`."""
    for index, line in enumerate(wrap_text(_sanitize_text(text), width - len(prefix))):
        yield Text((" " * len(prefix) if index else prefix) + line, _RICH_STYLES.get(style, ""))


def _format_bullets(bullets: BulletList, width: int) -> Iterator[Text]:
    """Yield the lines of `bullets`, wrapped at `width`. Below a hint are the flags that apply each choice."""
    if bullets.title:
        yield from _format_block(TextBlock(bullets.title, "heading"), width)
    for item, sentence in zip(bullets.items, bullets.sentences, strict=True):
        yield from _format_paragraph(sentence, width, prefix=_BULLET)
        if isinstance(item, SettingsHint):
            for choice in item.choices:  # not wrapped, so that the flags can be copied
                yield Text(_sanitize_text(f"{_INDENT}{choice.action}: {format_flags(choice.change)}"))


def _format_table(table: ReportTable, max_width: int) -> Iterator[Text]:
    """Yield the header, rows and caption of `table`, within `max_width`."""
    columns = [
        column._replace(title=_sanitize_text(column.title), cells=list(map(_sanitize_text, column.cells)))
        for column in table.format_columns()
    ]
    widths = choose_column_widths(columns, max_width)
    visible_columns = [(column, width) for column, width in zip(columns, widths, strict=True) if width]

    yield Text()
    yield from _format_group_headings(visible_columns, max_width)
    # Titles are aligned at the bottom, so their lines are zipped in reverse.
    reversed_titles = [wrap_text(column.title, width)[::-1] for column, width in visible_columns]
    for titles in reversed(list(zip_longest(*reversed_titles, fillvalue=""))):
        pairs = zip(titles, visible_columns, strict=True)
        yield Text(COLUMN_GAP.join(pad_text(title, width, column.is_numeric) for title, (column, width) in pairs))
    yield Text(_sanitize_text("─" * measure_row_width(widths)))
    for row_index in range(len(columns[0].cells)):
        yield from _format_row(columns, widths, row_index, max_width)
    yield from _format_paragraph(table.caption, max_width, "small")


def _format_group_headings(visible_columns: Sequence[tuple[FormattedColumn, int]], max_width: int) -> Iterator[Text]:
    """Yield the line of headings that span `visible_columns`, which are columns with their widths, if it has any.

    A heading that is wider than its span at the end of the row is moved left, to stay within `max_width`.
    """
    line = ""
    offset = 0
    for heading, run in groupby(visible_columns, key=lambda pair: pair[0].group):
        span_width = measure_row_width([width for _, width in run])
        if heading:
            label = f" {heading} ".center(span_width, "─").strip()
            start = min(offset, max_width - len(label))
            line = f"{line[: start - 1].rstrip():{start}}{label}"
        offset += span_width + len(COLUMN_GAP)
    if line:
        yield Text(_sanitize_text(line), _RICH_STYLES["small"])


def _format_row(
    columns: Sequence[FormattedColumn], widths: Sequence[int], row_index: int, max_width: int
) -> Iterator[Text]:
    """Yield the lines of row `row_index` of `columns`, which have `widths`.

    A name that is too wide for the first column goes on a line above. Any other such cell goes below, after its
    column's title, and is wrapped at `max_width`.
    """
    aligned_cells = []
    moved_cells = []
    for index, (column, width) in enumerate(zip(columns, widths, strict=True)):
        cell = column.cells[row_index]
        if cell_len(cell) > width:
            if index == 0:
                yield Text(cell)
            else:
                moved_cells.append(f"{column.title}: {cell}")
            cell = ""
        if width:
            style = _RICH_STYLES.get(BADGE_COLORS.get(cell, ""), "") if column.is_badge else ""
            aligned_cells.append(Text(pad_text(cell, width, column.is_numeric), style))
    row = Text(COLUMN_GAP).join(aligned_cells)
    row.rstrip()
    yield row
    yield from _format_paragraph(". ".join(moved_cells), max_width, "small", _INDENT)


def _sanitize_text(text: str) -> str:
    """Escape the control characters and newlines in `text`. Transliterate symbols if standard output is not Unicode."""
    if "utf" not in (sys.stdout.encoding or "utf").lower():
        text = text.translate(_ASCII_REPLACEMENTS)
    return escape_control_characters(text).replace("\n", r"\n")
