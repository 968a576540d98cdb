"""Choose the transforms of a table from the settings and the data, and apply them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.design.column_roles import MIN_ROWS
from shortlist.design.holdout import compute_holdout_mask
from shortlist.detection.column_repairs import find_codes_for_indicators
from shortlist.detection.missing_codes import find_missing_codes
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text
from shortlist.messages.notes import DataNote, DataNoteTopic, ExclusionCause, ExclusionReason
from shortlist.messages.phrases import format_list
from shortlist.messages.repairs import Repair
from shortlist.settings import Settings, list_referenced_columns
from shortlist.transforms.base import ColumnTransform, TransformSequence
from shortlist.transforms.column_ranges import expand_column_ranges
from shortlist.transforms.count_normalization import CountNormalization
from shortlist.transforms.date_parts import (
    LEVELS_BY_PART,
    DateParts,
    find_supported_parts,
    format_part_name,
    is_part_in_frame,
)
from shortlist.transforms.derived_columns import (
    FILTER_COLUMN,
    FILTER_LABEL,
    DerivedColumn,
    ExpressionTransform,
    FilterCounts,
    RowFilter,
    format_derived_label,
)
from shortlist.transforms.expressions.expression import Expression
from shortlist.transforms.one_hot import OneHotMerge, find_one_hot_sets
from shortlist.transforms.splitting import build_split
from shortlist.transforms.table import TransformedTable, get_source_table, get_transforms
from shortlist.utils.frames import list_date_columns

MAX_DERIVED_COLUMNS = 200


def transform_table(table: DataTable, settings: Settings) -> DataTable:
    """Return the source of `table` with the transforms that `settings` requests, and with the automatic ones.

    If `table` already has exactly those transforms, it is returned itself.

    Raises:
        InputError: If a transform of `settings` is invalid, or `settings.where` leaves too few rows.
    """
    builder = _TableBuilder(get_source_table(table), settings)
    builder.add_splits()
    builder.add_derived_columns()
    builder.add_row_filter()
    builder.add_count_normalization()
    builder.add_one_hot_merges()
    builder.add_date_parts()
    builder.add_code_indicators()
    return table if builder.transforms == get_transforms(table) else builder.build_table()


class ExpressionPreview(NamedTuple):
    """An expression's source columns followed by its output, in `frame`, and `sentences` that summarize the output."""

    frame: pd.DataFrame
    sentences: list[str]


def preview_expression(table: DataTable, settings: Settings, text: str, name: str | None) -> ExpressionPreview:
    """Evaluate `text` on `table` as `settings` would: as the derived column `name` or, if that is None, as `where`.

    Raises:
        InputError: If `transform_table` would reject the expression.
    """
    changes = {"where": text} if name is None else {"derive": {**settings.derive, name: text}}
    builder = _TableBuilder(get_source_table(table), settings.replace(**changes))
    builder.add_splits()
    builder.add_derived_columns()
    if name is None:
        builder.add_row_filter()
    output_name = name or FILTER_COLUMN
    steps = builder.transforms.steps
    (step,) = (step for step in steps if isinstance(step, ExpressionTransform) and output_name in step.output_columns)
    frame = builder.frame[[*step.source_types, output_name]]
    return ExpressionPreview(frame, [step.summarize_output(frame), *step.describe_anomalies(frame)])


class _TableBuilder:
    """Applies transforms to `source` one at a time, so that each can be built on the outputs of those before it."""

    def __init__(self, source: DataTable, settings: Settings) -> None:
        self.source = source
        self.settings = settings
        self.frame = source.frame
        self.transforms = TransformSequence()
        self.notes = list(source.notes)
        self.repairs = list(source.repairs)

    def add_splits(self) -> None:
        for name in expand_column_ranges(self.settings.split, self.source.frame.columns):
            step = build_split(self.frame[name])
            self._apply_step(step)
            self.notes.append(DataNote(step.describe()))

    def add_derived_columns(self) -> None:
        if len(self.settings.derive) > MAX_DERIVED_COLUMNS:
            raise InputError(
                f"`derive` has {len(self.settings.derive):,} columns, and the limit is {MAX_DERIVED_COLUMNS}.",
                code="too_many_derived_columns",
            )
        for name, text in self.settings.derive.items():
            step = DerivedColumn(self._bind_expression(text, format_derived_label(name)), name)
            self._apply_step(step)
            self.notes += map(DataNote, [step.describe(), *step.describe_anomalies(self.frame)])

    def add_row_filter(self) -> None:
        """Apply `settings.where`. Raise `InputError` if it keeps fewer than `MIN_ROWS` rows."""
        if not self.settings.where:
            return
        step = RowFilter(self._bind_expression(self.settings.where, FILTER_LABEL))
        self._apply_step(step)
        counts = FilterCounts.from_conditions(self.frame[FILTER_COLUMN])
        sentences = [counts.describe(), *step.describe_anomalies(self.frame)]
        if counts.kept < MIN_ROWS:
            raise InputError(
                f"{' '.join(sentences)} An analysis needs at least {MIN_ROWS} rows, so loosen `where`.",
                code="too_few_rows",
            )
        self.notes += [DataNote(text, DataNoteTopic.ROWS) for text in (step.describe(), *sentences)]

    def add_count_normalization(self) -> None:
        if names := expand_column_ranges(self.settings.normalize or (), self.source.frame.columns):
            step = CountNormalization.from_frame(self._select_training_rows(), names)
            self._apply_step(step)
            self.notes.append(DataNote(step.describe()))

    def add_one_hot_merges(self) -> None:
        """Merge each set of indicators, unless a setting or an earlier transform needs one of its columns."""
        is_enabled = self.settings.reading.is_repair_enabled
        if not is_enabled("one_hot"):
            return
        named_columns = set(list_referenced_columns(self.settings))
        named_columns.update(*(step.source_types for step in self.transforms.steps))
        for merge in find_one_hot_sets(self.source.frame):
            is_free = named_columns.isdisjoint(merge.indicators) and merge.name not in self.frame
            if is_free and is_enabled("one_hot", merge.name):
                self._apply_step(merge)
                self._add_repair("one_hot", merge.name, merge.describe())

    def add_date_parts(self) -> None:
        """Add the parts of each date that the settings name, and those that `_list_default_parts` returns."""
        named_columns = set(list_referenced_columns(self.settings))
        for name in list_date_columns(self.frame):
            if not self.settings.reading.is_repair_enabled("date_parts", name):
                continue
            default_parts = self._list_default_parts(name)
            parts = tuple(
                part
                for part in LEVELS_BY_PART
                if format_part_name(name, part) not in self.frame
                and (part in default_parts or format_part_name(name, part) in named_columns)
            )
            if parts:
                step = DateParts(name, parts)
                self._apply_step(step)
                self._add_repair("date_parts", name, step.describe())

    def add_code_indicators(self) -> None:
        """Add an indicator of each missing-value code whose meaning would be lost with the code."""
        if not self.settings.reading.is_repair_enabled("code_indicators"):
            return
        for source, code in find_codes_for_indicators(self._select_training_rows(), self.settings):
            name = f"{source} ({code:.12g})"
            if name not in self.frame and self.settings.reading.is_repair_enabled("code_indicators", source):
                quoted_source = source.replace('"', '""')
                text = f'coalesce(round("{quoted_source}", 2) = {code:.12g}, 0)'
                self._apply_step(DerivedColumn(Expression.from_text(text, name, self.frame), name))
                message = f"The codes in {quote_text(source)} have different outcomes, so each became a candidate."
                self._add_repair("code_indicators", source, message)

    def _list_default_parts(self, name: str) -> list[str]:
        """Return the parts that the date column `name` supports in the training rows, and that no other column holds.

        A survival table gets none, because its dates usually include the end of follow-up.
        """
        settings = self.settings
        recoded_columns = (*settings.categories, *settings.words, *settings.fixed_effects)
        if settings.duration or name in (settings.target, *settings.exclude, *recoded_columns):
            return []
        frame = self._select_training_rows()
        other_columns = frame.columns.difference([settings.target, *settings.exclude], sort=False)
        parts = find_supported_parts(frame[name])
        return [part for part in parts if not is_part_in_frame(frame[name], part, frame, other_columns)]

    def build_table(self) -> DataTable:
        """Return the table with the outputs of every step in place of the columns that they replace."""
        if not self.transforms.steps:
            return self.source
        dropped_columns = list(self._list_dropped_columns())
        replaced_columns = {name for step in self.transforms.steps for name in step.replaced_columns}
        merged_columns = {name for step in self.transforms.list_steps(OneHotMerge) for name in step.indicators}
        reason = ExclusionReason(ExclusionCause.SPECIAL_ROLE, "replaced by its parts")
        split_columns = [name for name in dropped_columns if name not in {*merged_columns, FILTER_COLUMN}]
        table = replace(
            self.source,
            frame=self.frame.drop(columns=dropped_columns),
            units={name: unit for name, unit in self.source.units.items() if name not in replaced_columns},
            set_aside={**self.source.set_aside, **dict.fromkeys(split_columns, reason)},
            notes=tuple(dict.fromkeys(self.notes)),
            repairs=tuple(self.repairs),
        )
        values = {field.name: getattr(table, field.name) for field in fields(DataTable)}
        conditions = self.frame[FILTER_COLUMN].to_numpy() if self.settings.where else None
        return TransformedTable(**values, source=self.source, transforms=self.transforms, filter_conditions=conditions)

    def _list_dropped_columns(self) -> Iterator[str]:
        """Yield the sources that are replaced by columns of other names, and the filter's output."""
        for step in self.transforms.steps:
            output_columns = set(step.output_columns)
            yield from (name for name in step.replaced_columns if name not in output_columns)
        if self.settings.where:
            yield FILTER_COLUMN

    def _apply_step(self, step: ColumnTransform) -> None:
        """Add the outputs of `step` to the frame. Raise `InputError` if one would overwrite another column."""
        replaced_columns = set(step.replaced_columns)
        for name in step.output_columns:
            if name not in replaced_columns and (name in self.frame or name in self.source.set_aside):
                raise InputError(
                    f"A transform would create the column {quote_text(name)}, which the table already has. Rename it.",
                    code="duplicate_output_column",
                )
        self.frame = step.apply(self.frame)
        self.transforms = TransformSequence((*self.transforms.steps, step))

    def _add_repair(self, kind: str, column: str, message: str) -> None:
        """Record once the repair `kind` of `column`, described by `message`."""
        change = {"undo": (*self.settings.reading.undo, f"{kind}:{column}")}
        repair = Repair(kind, message, "Undo", change, columns=(column,))
        if repair not in self.repairs:
            self.repairs.append(repair)

    def _select_training_rows(self) -> pd.DataFrame:
        """Return the rows that meet `settings.where` and are not held out, from which a transform may estimate."""
        frame = self.frame[self.frame[FILTER_COLUMN] == 1] if self.settings.where else self.frame
        if self.settings.holdout in frame:
            with suppress(InputError):  # `resolve_settings` reports an incomplete holdout rule
                return frame[~compute_holdout_mask(frame, self.settings)[0]]
        return frame

    def _bind_expression(self, text: str, label: str) -> Expression:
        """Bind `text`, which errors cite as `label`, to the frame, with the missing-value codes of its sources.

        Arithmetic would disguise a code such as -999, so the sources are repaired first. An expression that names
        a detected code itself, as in `income = -999`, sees it.
        """
        expression = Expression.from_text(text, label, self.frame)
        codes_by_column = {}
        for name, source_type in expression.source_types.items():
            codes = self.settings.missing_in.get(name, ())
            is_enabled = self.settings.reading.is_repair_enabled("missing_code", name)
            if source_type == "number" and is_enabled and name not in self.settings.derive:
                values = self.frame[name].to_numpy(np.float64)
                for detected in find_missing_codes(values[~np.isin(values, codes)]):
                    is_named = not expression.constant_magnitudes.isdisjoint(np.abs(detected.values))
                    if detected.is_unambiguous and not is_named:
                        codes += detected.values
                        message = f"Expressions read {format_list(detected.labels)} in {quote_text(name)} as missing."
                        self._add_repair("missing_code", name, message)
            if codes:
                codes_by_column[name] = codes
        return replace(expression, missing_codes=codes_by_column)
