"""The operators and functions that an expression may use. As in SQL, a missing operand gives a missing result."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.transforms.expressions.values import (
    DATE_DTYPE,
    OperandError,
    Values,
    is_date,
    is_text,
    to_comparison_keys,
    to_conditions,
    to_dates,
    to_numbers,
    to_texts,
    unify_types,
)
from shortlist.utils.arrays import BoolArray, FloatArray

_DAY = np.timedelta64(1, "D")
_MICROSECONDS_PER_DAY = 86_400e6
MAX_ADDED_DAYS = 1e6
DAYS_PER_YEAR = 365.25


class Operation(NamedTuple):
    """The function that computes an operation, with its argument counts. `max_arguments` is None for no limit."""

    compute: Callable[..., Values]
    min_arguments: int = 1
    max_arguments: int | None = 1


def _mask_missing(result: Values, *operands: Values) -> FloatArray:
    """Return `result` as floats, with NaN in each row in which one of `operands` is missing."""
    return np.where(reduce(operator.or_, map(pd.isna, operands)), np.nan, result)


def _apply_to_numbers(function: Callable[..., FloatArray], *operands: Values) -> FloatArray:
    """Return `function` of the numeric `operands`. An undefined or infinite result is missing."""
    result = function(*map(to_numbers, operands))
    return _mask_missing(np.where(np.isfinite(result), result, np.nan), *operands)


def _round_half_away(numbers: FloatArray, digits: FloatArray | float = 0.0) -> FloatArray:
    """Round `numbers` to `digits` decimals, with halves away from zero as in SQL and spreadsheets."""
    scale = 10.0 ** np.trunc(digits)
    return np.trunc(numbers * scale + np.copysign(0.5, numbers)) / scale


def _add_days(dates: Values, days: Values) -> Values:
    """Return `dates` plus `days`, or missing if the shift exceeds `MAX_ADDED_DAYS`."""
    days = to_numbers(days)
    microseconds = np.where(np.abs(days) <= MAX_ADDED_DAYS, days * _MICROSECONDS_PER_DAY, np.nan)
    return (dates + microseconds.round().astype("m8[us]")).astype(DATE_DTYPE)


def _count_days(start: Values, end: Values) -> FloatArray:
    return (to_dates(end) - to_dates(start)) / _DAY


def _count_years(start: Values, end: Values) -> FloatArray:
    return _count_days(start, end) / DAYS_PER_YEAR


def _add_values(left: Values, right: Values) -> Values:
    """Return the sum of two numbers, or a date plus a number of days, for `left` and `right` in either order."""
    if is_date(left) or is_date(right):
        return _add_days(left, right) if is_date(left) else _add_days(right, left)
    return _apply_to_numbers(np.add, left, right)


def _subtract_values(left: Values, right: Values) -> Values:
    """Return `left` minus `right`: a number, the days between two dates, or a date that many days earlier."""
    if is_date(right) or (is_date(left) and is_text(right)):
        return _count_days(right, left)
    return _add_days(left, -right) if is_date(left) else _apply_to_numbers(np.subtract, left, right)


def _get_date_field(name: str, values: Values, offset: int = 0) -> FloatArray:
    """Return the `DatetimeIndex` attribute `name` of the dates `values`, plus `offset`."""
    return getattr(pd.DatetimeIndex(to_dates(values)), name).to_numpy(np.float64) + offset


def _to_ordered_operands(*operands: Values) -> list[Values]:
    """Return `operands` as all numbers or all dates."""
    unified = unify_types(operands)
    if is_text(unified[0]):
        raise OperandError("Text has no order. Compare it with =, != or in.")
    return unified


def _compare_order(compare: Callable[[Values, Values], BoolArray], left: Values, right: Values) -> FloatArray:
    return _mask_missing(compare(*_to_ordered_operands(left, right)), left, right)


def _test_membership(values: Values, *options: Values) -> FloatArray:
    """Return whether `values` equals one of `options`. With no match, a missing option makes the result unknown."""
    keys, *option_keys = to_comparison_keys([values, *options])
    return reduce(_combine_or, (_mask_missing(keys == option, keys, option) for option in option_keys))


def _test_inequality(left: Values, right: Values) -> FloatArray:
    return 1 - _test_membership(left, right)


def _test_range(values: Values, low: Values, high: Values) -> FloatArray:
    return _combine_and(_compare_order(operator.ge, values, low), _compare_order(operator.le, values, high))


def _test_substring(texts: Values, parts: Values) -> FloatArray:
    """Return whether each of `texts` contains the text `parts`, ignoring case."""
    keys, part_keys = to_comparison_keys([to_texts(texts), to_texts(parts)])
    is_contained = [str(part) in str(key) for key, part in np.broadcast(keys, part_keys)]
    return _mask_missing(np.array(is_contained, bool), keys, part_keys)


def _test_missing(values: Values) -> FloatArray:
    return pd.isna(values).astype(np.float64)


def _negate_condition(values: Values) -> FloatArray:
    return 1 - to_conditions(values)


def _combine_and(left: Values, right: Values) -> FloatArray:
    """Return `left` and `right` in three-valued logic: false if either is, even if the other is unknown."""
    left, right = to_conditions(left), to_conditions(right)
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def _combine_or(left: Values, right: Values) -> FloatArray:
    """Return `left` or `right` in three-valued logic: true if either is, even if the other is unknown."""
    left, right = to_conditions(left), to_conditions(right)
    return np.where((left == 1) | (right == 1), 1.0, left + right)


def _choose_branch(*operands: Values) -> Values:
    """Return the value after the first true condition in `operands`, which alternate and end with the default.

    Unlike SQL's CASE, an unknown condition gives a missing result, so a missing input never becomes the default.
    """
    if len(operands) % 2 == 0:
        raise OperandError("The last argument must be the value for all other rows, as in if(age < 18, 0, 1).")
    *branches, result = unify_types([*operands[1::2], operands[-1]])
    missing = np.array([None], result.dtype)
    for condition, branch in zip(map(to_conditions, operands[-3::-2]), reversed(branches), strict=True):
        result = np.where(condition == 1, branch, np.where(condition == 0, result, missing))
    return result


def _choose_first_observed(*operands: Values) -> Values:
    return reduce(lambda first, second: np.where(pd.isna(first), second, first), unify_types(operands))


def _choose_extreme(choose: np.ufunc, *operands: Values) -> Values:
    return reduce(choose, _to_ordered_operands(*operands))


def _mask_equal(values: Values, code: Values) -> Values:
    return np.where(_test_membership(values, code) == 1, np.array([None], values.dtype), values)


def _build_numeric_operation(function: Callable[..., FloatArray], argument_count: int = 1) -> Operation:
    return Operation(partial(_apply_to_numbers, function), argument_count, argument_count)


FUNCTIONS: dict[str, Operation] = {
    "log": _build_numeric_operation(np.log),
    "ln": _build_numeric_operation(np.log),
    "log10": _build_numeric_operation(np.log10),
    "log2": _build_numeric_operation(np.log2),
    "log1p": _build_numeric_operation(np.log1p),
    "exp": _build_numeric_operation(np.exp),
    "sqrt": _build_numeric_operation(np.sqrt),
    "abs": _build_numeric_operation(np.abs),
    "floor": _build_numeric_operation(np.floor),
    "ceil": _build_numeric_operation(np.ceil),
    "round": Operation(partial(_apply_to_numbers, _round_half_away), 1, 2),
    "least": Operation(partial(_choose_extreme, np.minimum), 2, None),
    "greatest": Operation(partial(_choose_extreme, np.maximum), 2, None),
    "if": Operation(_choose_branch, 3, None),
    "coalesce": Operation(_choose_first_observed, 2, None),
    "nullif": Operation(_mask_equal, 2, 2),
    "contains": Operation(_test_substring, 2, 2),
    "days_between": Operation(_count_days, 2, 2),
    "years_between": Operation(_count_years, 2, 2),
    "year": Operation(partial(_get_date_field, "year")),
    "month": Operation(partial(_get_date_field, "month")),
    "day": Operation(partial(_get_date_field, "day")),
    "weekday": Operation(partial(_get_date_field, "day_of_week", offset=1)),
    "hour": Operation(partial(_get_date_field, "hour")),
}
OPERATIONS: dict[str, Operation] = {
    **FUNCTIONS,
    "+": Operation(_add_values, 2, 2),
    "-": Operation(_subtract_values, 2, 2),
    "*": _build_numeric_operation(np.multiply, 2),
    "/": _build_numeric_operation(np.divide, 2),
    "%": _build_numeric_operation(np.fmod, 2),
    "**": _build_numeric_operation(np.power, 2),
    "negate": _build_numeric_operation(np.negative),
    "=": Operation(_test_membership, 2, 2),
    "!=": Operation(_test_inequality, 2, 2),
    "<": Operation(partial(_compare_order, operator.lt), 2, 2),
    "<=": Operation(partial(_compare_order, operator.le), 2, 2),
    ">": Operation(partial(_compare_order, operator.gt), 2, 2),
    ">=": Operation(partial(_compare_order, operator.ge), 2, 2),
    "in": Operation(_test_membership, 2, None),
    "between": Operation(_test_range, 3, 3),
    "is null": Operation(_test_missing),
    "not": Operation(_negate_condition),
    "and": Operation(_combine_and, 2, 2),
    "or": Operation(_combine_or, 2, 2),
}
