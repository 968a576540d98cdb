"""Detect a full set of indicator (dummy) columns, and merge it into the category that it encodes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import add_all, call, choose, fill_missing, propagate_missing
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list, quote_text
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms.base import ColumnTransform
from shortlist.transforms.column_ranges import format_column_range
from shortlist.utils.arrays import FloatArray
from shortlist.utils.frames import map_dtypes, take_numeric_cells

NO_INDICATOR_LEVEL = "(no indicator set)"
_MIN_INDICATORS = 3  # two complementary indicators already have one effect
_MIN_ROWS = 20  # in fewer, unrelated binary columns may sum to 1 by chance
_SCREENING_ROWS = 20
_BOOLEAN_LEVELS = {"false": 0.0, "true": 1.0}
_PREFIX_PATTERN = re.compile(r"(?P<name>.*[^\W_][)\]]?)[\W_]+")


@dataclass(frozen=True)
class OneHotMerge(ColumnTransform):
    """Builds the category `name`, which has `levels[j]` in the rows where the column `indicators[j]` is 1."""

    kind: ClassVar[str] = "one_hot"
    name: str
    indicators: tuple[str, ...]
    levels: tuple[str, ...]

    @classmethod
    def from_indicators(cls, indicators: Sequence[str], columns: pd.Index) -> Self:
        """Name the category by the common prefix of `indicators`, unless there is none or it is one of `columns`."""
        common_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*indicators, strict=False))
        match = _PREFIX_PATTERN.match("".join(characters[0] for characters in common_characters))
        if match and match["name"] not in columns and match[0] not in indicators:
            return cls(match["name"], tuple(indicators), tuple(name.removeprefix(match[0]) for name in indicators))
        return cls(format_column_range(indicators), tuple(indicators), tuple(indicators))

    @property
    def source_types(self) -> Mapping[str, str]:
        return dict.fromkeys(self.indicators, "number")

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name,)

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the category. A row of `frame` whose indicators are all 0 has a level unseen in training."""
        values = np.column_stack([_to_indicator_values(frame[name]) for name in self.indicators])
        is_missing = np.isnan(values)
        is_set = values == 1
        is_invalid = (is_set.sum(axis=1) > 1) | ~(is_set | is_missing | (values == 0)).all(axis=1)
        if is_invalid.any():
            raise InputError(
                f"{format_text_list(self.indicators)} encode one category, so each must be 0 or 1, with at most one 1 "
                f"in a row. Correct data row {is_invalid.argmax() + 1:,}.",
                code="invalid_one_hot_row",
            )
        codes = np.select([is_set.any(axis=1), is_missing.any(axis=1)], [is_set.argmax(axis=1), -1], len(self.levels))
        category = pd.Categorical.from_codes(codes, pd.Index([*self.levels, NO_INDICATOR_LEVEL], dtype="str"))
        return pd.DataFrame({self.name: category.remove_unused_categories()}, frame.index)

    def add_formulas(self, builder: FormulaBuilder) -> None:
        indicators = [builder.get_number(name) for name in self.indicators]
        filled = [fill_missing(indicator, 0) for indicator in indicators]
        builder.violations += [add_all(filled) > 1, *(call("not", call("in", value, 0, 1)) for value in filled)]
        branches = (item for value, level in zip(filled, self.levels, strict=True) for item in (value > 0, level))
        builder.set_column(self.name, choose(*branches, propagate_missing(indicators, NO_INDICATOR_LEVEL)), "text")

    def describe(self) -> str:
        return (
            f"The indicator columns {format_text_list(self.indicators, 4)} were merged into one category, "
            f"{quote_text(self.name)}."
        )

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, "indicators": list(self.indicators), "levels": list(self.levels)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        (name,) = parse_unique_strings([saved["name"]])
        indicators = parse_unique_strings(saved["indicators"])
        levels = parse_unique_strings(saved["levels"])
        if not levels or len(levels) != len(indicators):
            raise ValueError("expected one level for each indicator")
        return cls(name, indicators, levels)


def find_one_hot_sets(frame: pd.DataFrame) -> Iterator[OneHotMerge]:
    """Yield a transform for each run of consecutive binary columns of `frame` that has exactly one 1 in each row.

    Columns that are not binary may lie between them, and a row may be missing in all of them.
    """
    names, values = _extract_binary_columns(frame)
    is_set = values == 1
    overlaps_next = (is_set[:-1] & is_set[1:]).any(axis=1)
    next_free_index = 0
    for start in np.flatnonzero(~overlaps_next[:-1] & ~overlaps_next[1:]).tolist():
        if start < next_free_index:
            continue
        totals = values[start].copy()
        is_observed = ~np.isnan(totals)
        stop = start + 1
        while stop < len(names) and (totals == 0).any() and not (totals > 1).any():
            totals += values[stop]
            stop += 1
        is_full_set = (totals[is_observed] == 1).all() and np.isnan(values[start:stop, ~is_observed]).all()
        if is_full_set and stop - start >= _MIN_INDICATORS and is_observed.sum() >= _MIN_ROWS:
            yield OneHotMerge.from_indicators(names[start:stop], frame.columns)
            next_free_index = stop


def _extract_binary_columns(frame: pd.DataFrame) -> tuple[list[str], FloatArray]:
    """Return the names and the values, of shape (columns, rows), of the dense columns of `frame` with both 0 and 1."""
    is_candidate = map_dtypes(frame, lambda dtype: isinstance(dtype, np.dtype) and dtype.kind in "fib")
    leading_values = take_numeric_cells(frame, slice(_SCREENING_ROWS), is_candidate)
    is_candidate[is_candidate.copy()] = _is_binary(leading_values).all(axis=0)
    is_boolean_text = map_dtypes(frame, _has_boolean_levels)
    candidates = frame.iloc[:, is_candidate | is_boolean_text]
    candidates = candidates.assign(
        **{name: _to_indicator_values(frame[name]) for name in frame.columns[is_boolean_text]}
    )
    names = candidates.columns
    values = candidates.to_numpy(np.float64).T
    is_indicator = _is_binary(values).all(axis=1) & (values == 0).any(axis=1) & (values == 1).any(axis=1)
    return names[is_indicator].tolist(), values[is_indicator]


def _is_binary(values: FloatArray) -> np.ndarray:
    return (values == 0) | (values == 1) | np.isnan(values)


def _has_boolean_levels(dtype: object) -> bool:
    """Return whether `dtype` is a category of true and false, which is how a text file's Booleans are read."""
    if not isinstance(dtype, pd.CategoricalDtype) or len(dtype.categories) != len(_BOOLEAN_LEVELS):
        return False
    return {level.lower() for level in dtype.categories} == _BOOLEAN_LEVELS.keys()


def _to_indicator_values(column: pd.Series) -> FloatArray:
    """Return the numeric `column`, or the category of true and false, as floats."""
    if _has_boolean_levels(column.dtype):
        column = column.str.lower().map(_BOOLEAN_LEVELS)
    return column.to_numpy(np.float64)
