"""The blocks that make up a report section. The app, the terminal and each export format render them.

Block text has no markup and can contain the user's column names, so every renderer must escape it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal, NamedTuple

import pandas as pd

from shortlist.detection.hints import SettingsHint
from shortlist.report.column_formats import ColumnFormat, get_column_format
from shortlist.report.number_formats import format_with_standard_error


@dataclass(frozen=True)
class TextBlock:
    """A paragraph or heading, rendered in one of a fixed set of styles."""

    text: str
    style: Literal["plain", "headline", "heading", "small", "quoted"] = "plain"


@dataclass(frozen=True)
class BulletList:
    """A list of sentences or hints under an optional title. If `items` is empty, the title is not rendered either."""

    items: Sequence[str | SettingsHint]
    title: str = ""
    style: Literal["plain", "small", "alert", "references"] = "plain"

    @property
    def sentences(self) -> list[str]:
        """The text of each item, with a hint replaced by its message."""
        return [item.message if isinstance(item, SettingsHint) else item for item in self.items]


@dataclass(frozen=True)
class MetricTiles:
    """A row of headline metrics. `metrics` maps each label to its formatted value."""

    metrics: Mapping[str, str]


@dataclass(frozen=True)
class ChartRow:
    """Charts rendered side by side.

    Attributes:
        names: Keys of `charts.catalog`. Those that do not apply are skipped.
        stems: If given, a document keeps only the charts with these file name stems.
        max_count: If given, a document keeps only this many of the charts that apply.
    """

    names: Sequence[str]
    stems: Collection[str] | None = None
    max_count: int | None = None

    def filter_charts[Chart](self, charts: Mapping[str, Chart]) -> dict[str, Chart]:
        """Apply `stems` and `max_count` to `charts`, which is keyed by file name stem."""
        items = [(stem, chart) for stem, chart in charts.items() if self.stems is None or stem in self.stems]
        return dict(items[: self.max_count])


class FormattedColumn(NamedTuple):
    """One table column as text. `is_badge` and `is_prose` are as in `ColumnFormat`; `group` is its upper heading."""

    title: str
    cells: list[str]
    is_numeric: bool
    is_badge: bool
    is_prose: bool
    group: str = ""


def span_column_groups(columns: Sequence[FormattedColumn]) -> list[tuple[str, int]]:
    """Return the heading and the length of each run of `columns` with the same `group`; nothing if none has one."""
    if not any(column.group for column in columns):
        return []
    return [(heading, len(list(run))) for heading, run in groupby(column.group for column in columns)]


@dataclass(frozen=True, eq=False)
class ReportTable:
    """A table of raw values, which the workbook writes directly and other renderers read through `format_columns`.

    Attributes:
        name: The table's name, and its sheet name in the workbook.
        frame: The values. The index is not displayed.
        note: The text below the table.
        titles: Column titles by field name, which override `COLUMN_FORMATS`.
        max_rows: The number of rows that `format_columns` returns.
        indented_rows: The positions of rows that continue the variable above, so its name is not repeated.
        footnote_marks: The marker appended to the first cell, by row position.
        hidden_fields: The fields that appear only in the workbook.
        column_groups: By field name, the heading that spans its column and the adjacent ones with the same heading.
        format_interval: If given, it merges `estimate`, `ci_low` and `ci_high` into one column.
    """

    name: str
    frame: pd.DataFrame
    note: str = ""
    titles: Mapping[str, str] = field(default_factory=dict)
    max_rows: int = 60
    indented_rows: Collection[int] = ()
    footnote_marks: Mapping[int, str] = field(default_factory=dict)
    hidden_fields: Collection[str] = ()
    format_interval: Callable[[float, float, float], str] | None = None
    column_groups: Mapping[str, str] = field(default_factory=dict)

    def get_column_format(self, name: str) -> ColumnFormat:
        """Return the format of field `name`, with this table's title for it if `titles` has one."""
        default_format = get_column_format(name)
        return replace(default_format, title=self.titles.get(name, default_format.title))

    def format_columns(self) -> list[FormattedColumn]:
        """Format the first `max_rows` rows as text, omitting hidden fields and columns whose cells are all empty."""
        frame = self.frame.head(self.max_rows)
        merged_fields = [f"{name}_se" for name in frame]
        if self.format_interval:
            merged_fields += ["ci_low", "ci_high"]
        visible_fields = frame.columns.drop([*merged_fields, *self.hidden_fields], errors="ignore")
        columns = [self._format_column(frame, name) for name in visible_fields]

        row_labels = [
            "" if index in self.indented_rows else label + self.footnote_marks.get(index, "")
            for index, label in enumerate(columns[0].cells)
        ]
        columns[0] = columns[0]._replace(cells=row_labels)
        return [column for column in columns if any(column.cells) or frame.empty]

    def _format_column(self, frame: pd.DataFrame, name: str) -> FormattedColumn:
        """Format field `name` of `frame`, merged with its `<name>_se` field or its confidence interval."""
        column_format = self.get_column_format(name)
        title = column_format.title
        values = frame[name].tolist()
        if f"{name}_se" in frame:
            cells = list(map(format_with_standard_error, values, frame[f"{name}_se"]))
        elif self.format_interval and name == "estimate":
            title += " (95% interval)"
            cells = list(map(self.format_interval, values, frame["ci_low"], frame["ci_high"]))
        else:
            pairs = zip(values, frame[name].isna(), strict=True)
            cells = ["" if is_missing else column_format.format_value(value) for value, is_missing in pairs]
        is_numeric = frame[name].dtype.kind in "fiu"
        group = self.column_groups.get(name, "")
        return FormattedColumn(title, cells, is_numeric, column_format.is_badge, column_format.is_prose, group)

    def take_rows(self, positions: Sequence[int]) -> ReportTable:
        """Return this table with only the rows at `positions`, which keep their indentation and footnote marks."""
        new_positions = {position: index for index, position in enumerate(positions)}
        return replace(
            self,
            frame=self.frame.iloc[list(positions)],
            indented_rows={index for position, index in new_positions.items() if position in self.indented_rows},
            footnote_marks={
                new_positions[row]: mark for row, mark in self.footnote_marks.items() if row in new_positions
            },
        )

    @property
    def caption(self) -> str:
        """`note`, followed by a truncation notice if `frame` has more than `max_rows` rows."""
        text = self.note
        if len(self.frame) > self.max_rows:
            text += f" The first {self.max_rows:,} of {len(self.frame):,} rows are shown; report.xlsx has the rest."
        return text.strip()


ReportBlock = TextBlock | BulletList | MetricTiles | ChartRow | ReportTable


@dataclass(frozen=True)
class Section:
    """A titled sequence of blocks. `parts` may contain None and empty blocks, which `blocks` filters out."""

    title: str
    parts: Sequence[ReportBlock | None]

    @property
    def blocks(self) -> list[ReportBlock]:
        """The parts to render: all except None, empty bullet lists and empty tables."""
        return [
            part
            for part in self.parts
            if part is not None
            and not (isinstance(part, BulletList) and not part.items)
            and not (isinstance(part, ReportTable) and part.frame.empty)
        ]

    @property
    def titled_blocks(self) -> list[ReportBlock]:
        """`blocks` after a heading with the title, or nothing if there are none."""
        return [TextBlock(self.title, "heading"), *self.blocks] if self.blocks else []
