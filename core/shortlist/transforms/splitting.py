"""Split a text column that has several values in each cell: a pair of numbers, or a list of options."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import call, choose, is_missing, propagate_missing, to_indicator
from shortlist.io.types.levels import normalize_level
from shortlist.io.types.numbers import NUMERIC_MISSING_TOKENS
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list, quote_text
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms.base import ColumnTransform
from shortlist.utils.arrays import FloatArray

MAX_OPTIONS = 200
_NUMBER_PAIR_PATTERN = re.compile(r"(-?\d+(?:[.,]\d+)?) ?[/x×*] ?(-?\d+(?:[.,]\d+)?)\D*")
# In order of precedence: an option may contain a comma if the list is separated by semicolons.
_LIST_SEPARATORS = (";", "|", "、", ",")
_FULL_WIDTH_DELIMITERS = "；｜，／（）"
_SYSTOLIC_MEDIAN_RANGE = (90, 190)
_DIASTOLIC_MEDIAN_RANGE = (50, 110)
_SCREENING_LEVELS = 50
_MIN_SUGGESTED_LEVELS = 8  # fewer are modelled well as a category
_MIN_SUGGESTED_PAIR_FRACTION = 0.9
_MAX_SUGGESTED_OPTIONS = 40


@dataclass(frozen=True)
class NumberPairSplit(ColumnTransform):
    """Splits the cells of `source`, such as 120/80, into the two numeric columns `outputs`."""

    kind: ClassVar[str] = "number_pair"
    source: str
    outputs: tuple[str, ...]

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        """Build the transform of `column`. Its outputs are named as a blood pressure if the values are in range."""
        pairs = pd.DataFrame([pair for pair in map(parse_number_pair, _count_cells(column)) if pair])
        ranges = (_SYSTOLIC_MEDIAN_RANGE, _DIASTOLIC_MEDIAN_RANGE)
        is_in_range = all(low <= median <= high for median, (low, high) in zip(pairs.median(), ranges, strict=True))
        is_pressure = is_in_range and (pairs[0] > pairs[1]).mean() > _MIN_SUGGESTED_PAIR_FRACTION
        labels = ("systolic", "diastolic") if is_pressure else ("first", "second")
        return cls(str(column.name), tuple(f"{column.name} ({label})" for label in labels))

    @property
    def source_types(self) -> Mapping[str, str]:
        return {self.source: "category"}

    @property
    def output_columns(self) -> tuple[str, ...]:
        return self.outputs

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        codes, texts = pd.factorize(frame[self.source])
        values = np.full((len(texts), 2), np.nan)
        for index, text in enumerate(texts):
            if pair := parse_number_pair(text):
                values[index] = pair
            elif text.lower() not in NUMERIC_MISSING_TOKENS:
                raise InputError(
                    f"{quote_text(self.source)} has {quote_text(text)} in data row {(codes == index).argmax() + 1:,}, "
                    "which is not two numbers such as 120/80. Correct it, or add it to the missing codes "
                    "(`missing_codes`).",
                    code="invalid_number_pair",
                )
        return pd.DataFrame(_take_rows(values, codes), frame.index, list(self.outputs))

    def add_formulas(self, builder: FormulaBuilder) -> None:
        text = builder.columns[self.source].node
        builder.spellings.append(_FULL_WIDTH_DELIMITERS)
        for index, name in enumerate(self.outputs):
            builder.set_column(name, propagate_missing([text], call("pair_number", text, index)))
        is_unparsed = is_missing(builder.get_number(self.outputs[0]))
        is_missing_token = call("in", call("normalize", text), *map(normalize_level, NUMERIC_MISSING_TOKENS))
        builder.violations.append(choose(is_missing(text), 0, is_missing_token, 0, is_unparsed, 1, 0) > 0)

    def describe(self) -> str:
        return f"{quote_text(self.source)} was split into {format_text_list(self.outputs)}."

    def to_json(self) -> dict[str, Any]:
        return {"source": self.source, "outputs": list(self.outputs)}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        source, first, second = parse_unique_strings([saved["source"], *saved["outputs"]])
        return cls(source, (first, second))


@dataclass(frozen=True)
class OptionListSplit(ColumnTransform):
    """Splits the cells of `source`, lists joined by `separator`, into one indicator for each of `options`.

    `other_options` occurred in training too, but the model does not use their indicators.
    """

    kind: ClassVar[str] = "option_list"
    source: str
    separator: str
    options: tuple[str, ...]
    other_options: tuple[str, ...] = ()

    @classmethod
    def from_column(cls, column: pd.Series) -> Self | None:
        """Build the transform of `column`, with the most frequent option first. Return None if no cell is a list."""
        cell_counts = _count_cells(column)
        all_text = unicodedata.normalize("NFKC", "".join(cell_counts))
        separator = next((separator for separator in _LIST_SEPARATORS if separator in all_text), None)
        if separator is None:
            return None
        spelling_counts = Counter[str]()
        for text, count in cell_counts.items():
            spelling_counts.update(dict.fromkeys(split_options(text, separator), count))
        option_by_key: dict[str, str] = {}
        for spelling, _ in spelling_counts.most_common():
            option_by_key.setdefault(normalize_level(spelling), spelling)
        return cls(str(column.name), separator, tuple(option_by_key.values())) if option_by_key else None

    @property
    def source_types(self) -> Mapping[str, str]:
        return {self.source: "category"}

    @property
    def output_columns(self) -> tuple[str, ...]:
        return tuple(f"{self.source}: {option}" for option in self.options)

    def select_outputs(self, names: Collection[str]) -> Self:
        pairs = zip(self.options, self.output_columns, strict=True)
        options = tuple(option for option, name in pairs if name in names)
        other_options = tuple(option for option in (*self.options, *self.other_options) if option not in options)
        return replace(self, options=options, other_options=other_options)

    def count_unseen_cells(self, frame: pd.DataFrame) -> dict[str, int]:
        known_keys = set(map(normalize_level, (*self.options, *self.other_options)))
        unseen_count = sum(
            count
            for text, count in _count_cells(frame[self.source]).items()
            if not known_keys.issuperset(map(normalize_level, split_options(text, self.separator)))
        )
        return {self.source: unseen_count}

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the indicators. They are missing where the cell of `frame` is, and ignore any other option."""
        codes, texts = pd.factorize(frame[self.source])
        keys = [normalize_level(option) for option in self.options]
        values = np.zeros((len(texts), len(keys)))
        for index, text in enumerate(texts):
            listed_keys = set(map(normalize_level, split_options(text, self.separator)))
            values[index] = [key in listed_keys for key in keys]
        return pd.DataFrame(_take_rows(values, codes), frame.index, list(self.output_columns))

    def add_formulas(self, builder: FormulaBuilder) -> None:
        text = builder.columns[self.source].node
        builder.spellings += [*self.options, _FULL_WIDTH_DELIMITERS]
        for option, name in zip(self.options, self.output_columns, strict=True):
            is_listed = call("has_option", text, self.separator, normalize_level(option))
            builder.set_column(name, propagate_missing([text], to_indicator(is_listed)))

    def describe(self) -> str:
        return f"{quote_text(self.source)} was split into one indicator for each of {format_text_list(self.options)}."

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "separator": self.separator,
            "options": list(self.options),
            "other_options": list(self.other_options),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        (source,) = parse_unique_strings([saved["source"]])
        if saved["separator"] not in _LIST_SEPARATORS:
            raise ValueError(f"expected a separator among {_LIST_SEPARATORS}")
        other_options = parse_unique_strings(saved["other_options"])
        return cls(source, saved["separator"], parse_unique_strings(saved["options"]), other_options)


def build_split(column: pd.Series) -> NumberPairSplit | OptionListSplit:
    """Return the transform that splits `column`: into two numbers if most cells are pairs, or else into options.

    Raises:
        InputError: If `column` holds neither, or has more than `MAX_OPTIONS` options.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        if _compute_pair_fraction(_count_cells(column)) > 0.5:
            return NumberPairSplit.from_column(column)
        option_split = OptionListSplit.from_column(column)
        if option_split and len(option_split.options) <= MAX_OPTIONS:
            return option_split
    raise InputError(
        f"{quote_text(str(column.name))} holds neither pairs of numbers, such as 120/80, nor lists of at most "
        f"{MAX_OPTIONS} different options, such as Bus;Bike. Remove it from `split`.",
        code="column_not_splittable",
    )


def suggest_split(column: pd.Series) -> NumberPairSplit | OptionListSplit | None:
    """Return the transform for the categorical `column` if its cells clearly hold several values, or else None.

    The options of a list must combine freely: there are more distinct cells than options, and most options occur at
    more than one position. That rejects "city, state" and "surname, first name".
    """
    levels = column.cat.categories
    if len(levels) < _MIN_SUGGESTED_LEVELS:
        return None
    sample_texts = levels[:: 1 + len(levels) // _SCREENING_LEVELS].tolist()
    if _compute_pair_fraction(sample_texts) >= _MIN_SUGGESTED_PAIR_FRACTION:
        pairs = filter(None, map(parse_number_pair, sample_texts))
        may_be_dates = all(min(pair) in range(1, 13) and max(pair) in range(1, 32) for pair in pairs)
        return None if may_be_dates else NumberPairSplit.from_column(column)
    sample_split = OptionListSplit.from_column(pd.Series(sample_texts))
    if sample_split is None or len(sample_split.options) > min(_MAX_SUGGESTED_OPTIONS, len(levels) - 1):
        return None
    option_lists = [split_options(text, sample_split.separator) for text in sample_texts]
    first_options = {option for options in option_lists for option in options[:1]}
    later_options = {option for options in option_lists for option in options[1:]}
    if 2 * len(first_options & later_options) < len(first_options):
        return None
    split = OptionListSplit.from_column(column)
    return split if split and len(split.options) <= _MAX_SUGGESTED_OPTIONS else None


def _count_cells(column: pd.Series) -> dict[str, int]:
    """Return the number of cells of `column` with each text that occurs in it."""
    return {text: count for text, count in column.value_counts().items() if count}


def parse_number_pair(text: str) -> tuple[float, ...] | None:
    """Return the two numbers of `text`, such as "120/80 mmHg", or None if it has another form."""
    match = _NUMBER_PAIR_PATTERN.fullmatch(unicodedata.normalize("NFKC", text))
    return tuple(float(number.replace(",", ".")) for number in match.groups()) if match else None


def _compute_pair_fraction(texts: Collection[str]) -> float:
    """Return the fraction of `texts` that are pairs of numbers."""
    return sum(parse_number_pair(text) is not None for text in texts) / max(len(texts), 1)


def split_options(text: str, separator: str) -> list[str]:
    """Split `text` at `separator` or its full-width form, except within parentheses."""
    parts = re.split(rf"{re.escape(separator)}(?![^()]*\))", unicodedata.normalize("NFKC", text))
    return [option for part in parts if (option := part.strip())]


def _take_rows(values: FloatArray, codes: np.ndarray) -> FloatArray:
    """Return the rows of `values` at `codes`, with NaN for the missing code -1."""
    return pd.api.extensions.take(values, codes, allow_fill=True, fill_value=np.nan)
