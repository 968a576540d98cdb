"""The weekday, month and hour of a date column as categories, and the rules for when the dates support each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.dates import build_date_field
from shortlist.formula.nodes import choose, propagate_missing
from shortlist.messages.log import quote_text
from shortlist.messages.phrases import format_list
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms.base import ColumnTransform

# The levels are literals, because a saved model must not depend on the locale.
LEVELS_BY_PART = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "hour": tuple(f"{hour:02}h" for hour in range(24)),
}
_ATTRIBUTE_AND_FIRST_VALUE = {"weekday": ("day_of_week", 0), "month": ("month", 1), "hour": ("hour", 0)}
# A date that is often missing records an event, and the missing level of each part would only repeat that.
_MAX_MISSING_FRACTION = 0.2
_MIN_ROWS_PER_LEVEL = 3
_MIN_WEEKDAY_DAYS = 14
_MIN_MONTH_SPAN = pd.Timedelta(days=360)
_MIN_HOUR_DAYS = 2
# Daily times that were converted to UTC alternate between two hours, with daylight saving.
_MIN_HOURS = 3
_MAX_COMPARED_COLUMNS = 100
_SCREENING_ROWS = 200


def format_part_name(source: str, part: str) -> str:
    """Return the name of the column that holds `part` of the date column `source`."""
    return f"{source} ({part})"


def sort_part_levels(name: str, levels: Sequence[str]) -> tuple[str, ...]:
    """Return `levels` in calendar order if the column `name` is a date part, and otherwise unchanged.

    The week starts on Sunday, so that the first contrast compares a working day with the weekend.
    """
    for part, calendar in LEVELS_BY_PART.items():
        if name.endswith(format_part_name("", part)):
            ordered_levels = [level for level in ("Sun", *calendar) if level in levels]
            return tuple(dict.fromkeys([*ordered_levels, *levels]))
    return tuple(levels)


def compute_part_codes(dates: pd.Series, part: str) -> np.ndarray:
    """Return for each of `dates` the index of its level in `LEVELS_BY_PART[part]`, or -1 if it is missing."""
    attribute, first_value = _ATTRIBUTE_AND_FIRST_VALUE[part]
    return (getattr(dates.dt, attribute) - first_value).fillna(-1).to_numpy(np.int8)


@dataclass(frozen=True)
class DateParts(ColumnTransform):
    """Adds a category for each of `parts`, which are keys of `LEVELS_BY_PART`, of the date column `source`."""

    kind: ClassVar[str] = "date_parts"
    source: str
    parts: tuple[str, ...]

    @property
    def source_types(self) -> Mapping[str, str]:
        return {self.source: "date"}

    @property
    def output_columns(self) -> tuple[str, ...]:
        return tuple(format_part_name(self.source, part) for part in self.parts)

    @property
    def replaced_columns(self) -> Collection[str]:
        return ()

    def select_outputs(self, names: Collection[str]) -> Self:
        return replace(self, parts=tuple(part for part in self.parts if format_part_name(self.source, part) in names))

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for part, name in zip(self.parts, self.output_columns, strict=True):
            levels = pd.Index(LEVELS_BY_PART[part], dtype="str")
            category = pd.Categorical.from_codes(compute_part_codes(frame[self.source], part), levels)
            columns[name] = category.remove_unused_categories()
        return pd.DataFrame(columns, frame.index)

    def add_formulas(self, builder: FormulaBuilder) -> None:
        for part, name in zip(self.parts, self.output_columns, strict=True):
            number = build_date_field(builder, self.source, builder.get_number(self.source), part)
            numbered_levels = enumerate(LEVELS_BY_PART[part], 0 if part == "hour" else 1)
            *branches, _, last = (item for value, level in numbered_levels for item in (number <= value, level))
            builder.set_column(name, propagate_missing([number], choose(*branches, last)), "text")

    def describe(self) -> str:
        predicate = "were added as candidates" if len(self.parts) > 1 else "was added as a candidate"
        return f"The {format_list(self.parts)} of {quote_text(self.source)} {predicate}."

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "parts": list(self.parts)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        (source,) = parse_unique_strings([saved["source"]])
        parts = parse_unique_strings(saved["parts"])
        if not LEVELS_BY_PART.keys() >= set(parts):
            raise ValueError(f"expected date parts among {tuple(LEVELS_BY_PART)}")
        return cls(source, parts)


def find_supported_parts(dates: pd.Series) -> list[str]:
    """Return the parts that vary in `dates`, with enough rows per level, over enough cycles to differ from a trend."""
    if dates.empty or dates.isna().mean() > _MAX_MISSING_FRACTION:
        return []
    dates = dates.dropna()
    days = dates.dt.normalize().drop_duplicates().sort_values()
    # Monthly, quarterly and yearly dates fall on every weekday, which then means nothing.
    has_daily_resolution = days.diff().quantile(0.25) < pd.Timedelta(weeks=1)
    is_supported = {
        "weekday": len(days) >= _MIN_WEEKDAY_DAYS and has_daily_resolution,
        "month": days.iloc[-1] - days.iloc[0] >= _MIN_MONTH_SPAN and len(days) >= 2 * days.dt.month.nunique(),
        "hour": len(days) >= _MIN_HOUR_DAYS and dates.dt.hour.nunique() >= _MIN_HOURS,
    }
    return [
        part
        for part in LEVELS_BY_PART
        if is_supported[part] and 2 <= len(set(compute_part_codes(dates, part))) <= len(dates) / _MIN_ROWS_PER_LEVEL
    ]


def is_part_in_frame(dates: pd.Series, part: str, frame: pd.DataFrame, names: pd.Index) -> bool:
    """Return whether one of the first columns `names` of `frame` groups its rows exactly as `part` of `dates` does."""
    part_codes = compute_part_codes(dates, part)

    def has_same_groups(name: str, rows: slice) -> bool:
        is_observed = part_codes[rows] >= 0
        column_codes = pd.factorize(frame[name].array[rows][is_observed])[0]  # numbered by first appearance
        return np.array_equal(column_codes, pd.factorize(part_codes[rows][is_observed])[0])

    sample = slice(None, None, 1 + len(frame) // _SCREENING_ROWS)
    return any(
        has_same_groups(name, sample) and has_same_groups(name, slice(None)) for name in names[:_MAX_COMPARED_COLUMNS]
    )
