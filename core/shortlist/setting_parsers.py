"""Validate a setting's value, and convert it to built-in types, so that equal settings compare equal and save as JSON.

Each parser takes the setting's name, for its error message, and the value.
"""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import Any

from shortlist.messages.errors import InputError

type SettingParser = Callable[[str, Any], Any]

MAX_HORIZONS = 8
MAX_LAMBDAS = 2000


def parse_text(name: str, value: Any) -> str:
    """Return `value` of the setting `name` as a string. Raise `InputError` if it is None."""
    if value is None:
        raise InputError(f"`{name}` is required, and cannot be None.", code="invalid_setting_type")
    return str(value)


def parse_boolean(name: str, value: Any) -> bool:
    """Return the truth value of `value` of the setting `name`."""
    return bool(value)


def parse_identifier(name: str, value: Any, example: str) -> str:
    """Return `value` of the setting `name`. Raise `InputError`, which cites `example`, unless it is a string."""
    if not isinstance(value, str):
        raise InputError(f"`{name}` must be a name such as '{example}', not {value!r}.", code="invalid_setting_type")
    return value


def parse_levels(name: str, value: Any) -> tuple[str, ...]:
    """Convert `value` of the setting `name` as `parse_names` does. It may also be one number."""
    return parse_names(name, [value] if isinstance(value, Real) else value)


def parse_l1_ratio(name: str, value: Any) -> float | str:
    """Return `value` of the setting `name`, which must be "cv" or a number from 0 to 1."""
    return value if value == "cv" else parse_number(name, value, "'cv' or a number from 0 to 1", maximum=1)


def parse_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return `value` of the setting `name`. Raise `InputError` unless it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"There is no {name} '{value}'. Choose one of: {', '.join(choices)}.", code=f"unknown_{name}")
    return value


def parse_names(name: str, value: Any) -> tuple[str, ...]:
    """Convert `value` (None, one string or an iterable) of the setting `name` to a tuple of unique strings."""
    if value is None:
        return ()
    if isinstance(value, str):
        return (value,)
    if not hasattr(value, "__iter__"):
        raise InputError(f"`{name}` must be a list of names, not {value!r}.", code="invalid_setting_type")
    return tuple(dict.fromkeys(map(str, value)))


def parse_pairs(name: str, value: Any) -> tuple[tuple[str, ...], ...]:
    """Convert `value` of the setting `name` to unique, sorted pairs of different column names."""
    items = value or ()
    if hasattr(items, "__iter__"):
        pairs = [tuple(sorted(parse_names(name, pair))) for pair in items]
        if all(len(pair) == 2 for pair in pairs):
            return tuple(dict.fromkeys(pairs))
    raise InputError(
        f"`{name}` must hold pairs of different columns, as in [('age', 'sex')], not {value!r}.",
        code="invalid_setting_type",
    )


def parse_missing_codes(name: str, codes_by_column: Any) -> dict[str, tuple[float, ...]]:
    """Convert `codes_by_column` of the setting `name` to a dictionary from column name to a tuple of floats."""
    try:
        return {str(column): tuple(map(float, codes)) for column, codes in codes_by_column.items()}
    except AttributeError, TypeError, ValueError:
        raise InputError(
            f"`{name}` must map columns to lists of numbers, as in {{'age': [-99]}}, not {codes_by_column!r}.",
            code="invalid_setting_type",
        ) from None


def parse_reference_levels(name: str, level_by_column: Any) -> dict[str, str]:
    """Convert `level_by_column` of the setting `name` to a dictionary from column to level, both as strings."""
    if not isinstance(level_by_column, Mapping):
        raise InputError(
            f"`{name}` must map columns to levels, as in {{'arm': 'placebo'}}, not {level_by_column!r}.",
            code="invalid_setting_type",
        )
    return {str(column): str(level) for column, level in level_by_column.items()}


def parse_named_lists(name: str, items_by_key: Any, example: str) -> dict[str, tuple[str, ...]]:
    """Convert `items_by_key` of the setting `name` to a dictionary from string to two or more unique strings.

    Raises:
        InputError: For any other value. The message cites `example`.
    """
    if items_by_key is None or isinstance(items_by_key, Mapping):
        parsed = {str(key): parse_levels(name, items) for key, items in (items_by_key or {}).items()}
        if all(key.strip() and len(items) > 1 for key, items in parsed.items()):
            return parsed
    raise InputError(
        f"`{name}` must map each name to a list of two or more items, as in {example}, not {items_by_key!r}.",
        code="invalid_setting_type",
    )


def parse_expressions(name: str, expression_by_column: Any) -> dict[str, str]:
    """Convert `expression_by_column` of the setting `name` to a dictionary from new column name to expression."""
    expressions = {} if expression_by_column is None else expression_by_column
    if not isinstance(expressions, Mapping) or not all(
        isinstance(text, str) and text.strip() for item in expressions.items() for text in item
    ):
        raise InputError(
            f"`{name}` must map new column names to expressions, as in {{'bmi': 'weight / height ** 2'}}, not "
            f"{expression_by_column!r}.",
            code="invalid_setting_type",
        )
    return dict(expressions)


def parse_lambdas(name: str, value: Any) -> tuple[float, ...]:
    """Convert `value` of the setting `name`, one number or up to `MAX_LAMBDAS`, to a descending tuple of floats."""
    items = value if hasattr(value, "__iter__") else [value]
    lambdas = [parse_number(name, item, "non-negative numbers") for item in items]
    if not 0 < len(lambdas) <= MAX_LAMBDAS:
        raise InputError(
            f"`{name}` must have from 1 to {MAX_LAMBDAS} values, not {len(lambdas)}. Omit it for the default grid.",
            code="invalid_setting_value",
        )
    return tuple(sorted(lambdas, reverse=True))


def parse_horizons(name: str, value: Any) -> tuple[float, ...]:
    """Convert `value` of the setting `name` (None, one time or up to `MAX_HORIZONS`) to an increasing tuple."""
    if value is None:
        return ()
    items = value if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
    horizons = sorted({parse_number(name, item, "non-negative times") for item in items})
    if len(horizons) > MAX_HORIZONS:
        raise InputError(
            f"`{name}` may have at most {MAX_HORIZONS} times, not {len(horizons)}. Remove some.",
            code="invalid_setting_value",
        )
    return tuple(horizons)


def parse_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    """Return `value` of the setting `name` as an int. Raise `InputError` unless it is in [`minimum`, `maximum`]."""
    if not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        raise InputError(
            f"`{name}` must be an integer from {minimum} to {maximum:,}, not {value!r}.", code="invalid_setting_value"
        )
    return int(value)


def parse_number_in_range(name: str, value: Any, limits: tuple[float, float]) -> float:
    """Return `value` of the setting `name` as a float within `limits`, or raise `InputError`."""
    return parse_number(name, value, f"a number from {limits[0]:g} to {limits[1]:,g}", limits[1], limits[0])


def parse_number(name: str, value: Any, expected: str, maximum: float = math.inf, minimum: float = 0) -> float:
    """Return `value` of the setting `name` as a finite float in [`minimum`, `maximum`].

    Raises:
        InputError: For any other value. `expected` describes the valid values in its message.
    """
    if not isinstance(value, Real) or not (math.isfinite(value) and minimum <= float(value) <= maximum):
        raise InputError(f"`{name}` must be {expected}, not {value!r}.", code="invalid_setting_value")
    return float(value)
