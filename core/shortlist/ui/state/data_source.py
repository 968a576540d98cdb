"""Describe a table's source, and load it with the settings that apply to its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pandas as pd

from shortlist.design.column_roles import MIN_ROWS
from shortlist.detection.column_transforms import transform_table
from shortlist.examples import Example
from shortlist.io.loading import TableSource, load_table
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.persistence.recipe import Recipe
from shortlist.settings import Settings
from shortlist.ui.state import setting_changes
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.details import ValidationRequest

_BYTES_PER_CELL = 8


class UploadedData(NamedTuple):
    """An uploaded file for scoring: its name, content and read options, and any choices for evaluating on it."""

    name: str
    content: bytes
    read_options: ReadOptions = ReadOptions()
    outcome_map: Mapping[str, str | None] | None = None
    request: ValidationRequest | None = None


@dataclass
class ViewState:
    """The UI state of one table that is not part of `Settings`. Like the settings, it survives a page reload.

    Attributes:
        controls: Widget values by widget key, such as the open tab.
        dismissed_hints: The messages of the hints that the user has dismissed.
        uploads: The files for scoring, under the keys "rows" and "model".
    """

    controls: dict[str, Any] = field(default_factory=dict)
    dismissed_hints: set[str] = field(default_factory=set)
    uploads: dict[str, UploadedData] = field(default_factory=dict)

    def copy(self) -> ViewState:
        """Return a copy whose three containers are independent of this one's."""
        return ViewState(dict(self.controls), set(self.dismissed_hints), dict(self.uploads))


@dataclass(frozen=True, eq=False)
class DataSource:
    """Everything needed to load a table into a workspace.

    Attributes:
        source: The table's bytes, path or DataFrame.
        name: The display name.
        settings: The initial settings.
        example: The built-in example that it comes from, if any.
        recipe: The recipe that `settings` come from, if any.
        view: The UI state to restore with it.
        join_content: The bytes of the table to join. A recipe only names that table, and the name is never opened.
    """

    source: TableSource
    name: str
    settings: Settings = field(default_factory=lambda: Settings(target=setting_changes.NO_OUTCOME))
    example: Example | None = None
    recipe: Recipe | None = None
    view: ViewState = field(default_factory=ViewState)
    join_content: bytes | None = None

    def with_recipe(self, recipe: Recipe | None) -> DataSource:
        """Return a copy with the settings of `recipe`, or `self` if `recipe` is None."""
        return self if recipe is None else replace(self, settings=recipe.settings, recipe=recipe)


class LoadedData(NamedTuple):
    """A loaded table, its estimated size, and the settings that apply to it.

    `notices` report how it differs from the recipe's table, and which settings were dropped.
    """

    table: DataTable
    size_bytes: int
    settings: Settings
    notices: list[str]


def load_data_source(data_source: DataSource, progress: ProgressCallback) -> LoadedData:
    """Load the table of `data_source`, reporting to `progress`, and drop its settings that name absent columns.

    Raises:
        InputError: If the table cannot be parsed, or has fewer than `MIN_ROWS` rows or 2 columns.
    """
    requested = data_source.settings
    table, options = _load_with_applicable_types(data_source, requested.reading, progress)
    row_count, column_count = table.frame.shape
    if row_count < MIN_ROWS or column_count < 2:
        raise InputError(
            f"The table has {pluralize(row_count, 'row')} and {pluralize(column_count, 'column')} "
            f"({format_quoted_list(list(table.frame), 3)}). "
            f"An analysis needs at least {MIN_ROWS} rows, an outcome and a predictor.",
            code="table_too_small",
        )
    notices = [] if data_source.recipe is None else list(data_source.recipe.describe_table_differences(table))
    try:
        table = transform_table(table, requested)
    except InputError as error:
        notices.append(f"The row filter and the column transforms were turned off. {error}")
        requested = requested.replace(where=None, derive={}, split=(), normalize=None)
        table = transform_table(table, requested)
    columns = table.frame.columns
    settings, absent_columns = setting_changes.restrict_to_columns(requested.replace(reading=options), columns)
    if settings.target == setting_changes.NO_OUTCOME and not absent_columns:
        settings = settings.replace(target=setting_changes.guess_outcome_column(columns))
    absent_columns += [
        column
        for column in requested.reading.column_types
        if column not in options.column_types and column not in absent_columns
    ]
    if absent_columns:
        notices.append(f"Settings for {format_quoted_list(absent_columns)} were dropped: the table has no such column.")
    return LoadedData(table, _estimate_size_bytes(table.frame), settings, notices)


def _estimate_size_bytes(frame: pd.DataFrame) -> int:
    """Estimate the memory of `frame` from its cell count and category labels.

    `DataFrame.memory_usage` takes seconds on a wide table.
    """
    label_bytes = sum(dtype.categories.nbytes for dtype in frame.dtypes if isinstance(dtype, pd.CategoricalDtype))
    return _BYTES_PER_CELL * frame.size + label_bytes


def _load_with_applicable_types(
    data_source: DataSource, options: ReadOptions, progress: ProgressCallback
) -> tuple[DataTable, ReadOptions]:
    """Load `data_source` with `options`, and return the table with the options that were used.

    If `options.column_types` names columns that the table lacks, as after a change of sheet, retry without
    those. Each attempt reports to `progress`.
    """
    try:
        table = load_table(
            data_source.source,
            options,
            name=data_source.name,
            join_source=data_source.join_content,
            excluded_columns=data_source.settings.exclude,
            progress=progress,
        )
        return table, options
    except InputError:
        if not options.column_types:
            raise
        untyped_table, _ = _load_with_applicable_types(data_source, replace(options, column_types={}), progress)
        columns = {*untyped_table.frame.columns, *untyped_table.set_aside}
        applicable_types = {column: kind for column, kind in options.column_types.items() if column in columns}
        if applicable_types == options.column_types:
            raise
    return _load_with_applicable_types(data_source, replace(options, column_types=applicable_types), progress)
