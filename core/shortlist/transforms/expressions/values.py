"""The values of an expression, and the conversions between their types.

A value is an array with one element per row, or with one element for a constant. Its dtype gives its type: floats are
numbers and conditions (1, 0, or NaN for unknown), `DATE_DTYPE` is dates, and objects are text with None for missing.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shortlist.io.types.levels import normalize_level
from shortlist.messages.log import quote_text
from shortlist.utils.arrays import FloatArray

type Values = np.ndarray

DATE_DTYPE = np.dtype("M8[us]")
TRUTH_BY_WORD = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "是": 1.0, "否": 0.0}


class OperandError(Exception):
    """An operand has the wrong type or value. The evaluator reports the message with the operand's location."""


def is_date(values: Values) -> bool:
    return values.dtype.kind == "M"


def is_text(values: Values) -> bool:
    return values.dtype.kind == "O"


def read_column(column: pd.Series) -> Values:
    """Return the numeric, datetime or categorical `column` as values."""
    if column.dtype.kind == "M":
        return column.to_numpy(DATE_DTYPE)
    if column.dtype.kind in "fiub":
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.to_numpy(object, na_value=None)


def map_texts(values: Values, convert: Callable[[str], Any], dtype: Any) -> Values:
    """Apply `convert` once to each distinct text in `values`, and return an array of `dtype`. Missing stays missing."""
    codes, texts = pd.factorize(values)
    return np.array([*map(convert, texts), None], dtype)[codes]


def to_numbers(values: Values) -> FloatArray:
    """Return `values` as numbers, with yes and no, or true and false, as 1 and 0."""
    if is_date(values):
        raise OperandError("A date is not a number. Subtract two dates, or use a function such as year().")
    return map_texts(values, _parse_truth, np.float64) if is_text(values) else values


def _parse_truth(text: str) -> float:
    if (key := normalize_level(text)) not in TRUTH_BY_WORD:
        raise OperandError(
            f"The text {quote_text(text)} is not a number or a condition. Compare text with text, in single quotes."
        )
    return TRUTH_BY_WORD[key]


def to_conditions(values: Values) -> FloatArray:
    """Return `values` as conditions. Raise `OperandError` for a number other than 0 and 1."""
    numbers = to_numbers(values)
    is_invalid = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers)
    if is_invalid.any():
        raise OperandError(f"The number {numbers[is_invalid][0]:g} is not a condition. Compare it, as in age >= 18.")
    return numbers


def to_dates(values: Values) -> Values:
    """Return `values` as dates. Text must be in ISO 8601 form."""
    if is_date(values):
        return values
    if is_text(values):
        return map_texts(values, _parse_date, DATE_DTYPE)
    if np.isnan(values).all():
        return np.full(len(values), None, DATE_DTYPE)
    raise OperandError("A number is not a date. Write a date in single quotes, as in '2024-01-31'.")


def _parse_date(text: str) -> np.datetime64:
    try:
        if not text[:1].isdigit():  # pandas accepts "now" and "today", which would not be reproducible
            raise ValueError(text)
        return pd.to_datetime(text, format="ISO8601", utc=True).to_datetime64()
    except ValueError:
        raise OperandError(f"The text {quote_text(text)} is not a date such as '2024-01-31'.") from None


def to_texts(values: Values) -> Values:
    """Return `values`, which must be text or wholly missing."""
    if is_text(values):
        return values
    if pd.isna(values).all():
        return np.full(len(values), None, object)
    raise OperandError("This takes text, not a number or a date.")


def unify_types(operands: Sequence[Values]) -> list[Values]:
    """Convert `operands` to one type: dates if one is, else numbers if one has a number, else text if one is."""
    if any(map(is_date, operands)):
        return list(map(to_dates, operands))
    has_number = any(not is_text(values) and not np.isnan(values).all() for values in operands)
    return list(map(to_texts if any(map(is_text, operands)) and not has_number else to_numbers, operands))


def to_comparison_keys(operands: Sequence[Values]) -> list[Values]:
    """Return `operands` in one type. Text is normalized as levels are, so case and extra spaces do not matter."""
    return [
        map_texts(values, normalize_level, object) if is_text(values) else values for values in unify_types(operands)
    ]
