"""Infer the order of an ordinal outcome's levels from the quantities or the rating-scale words in their labels."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from shortlist.utils.known_words import (
    get_quantity,
    get_quantity_patterns,
    get_word_pattern,
    list_scales,
    normalize_words,
)

_NUMBER_PATTERN = r"(?:(?<![\w%])-)?(?:\d+(?:,\d{3})*(?:\.\d+)?|(?<!\w)\.\d+)(?:e[-+]\d+)?"
_DEFAULT_INTENSITY = 2
# Words are compared by this many leading characters, so that 'child' equals 'children'.
_STEM_LENGTH = 4

type Rank = tuple[float, float]


class _Quantity(NamedTuple):
    """The amount that a label such as 'under 2 hours a week' states.

    Attributes:
        value: The first number, multiplied by its magnitude and its unit of time in seconds.
        side: -1 for an upper bound ('under 2'), 1 for a lower bound ('over 2'), and otherwise 0.
        has_time_unit: Whether `value` is in seconds.
        other_words: The words that are not accounted for, and may be an unknown unit.
    """

    value: float
    side: int
    has_time_unit: bool
    other_words: tuple[str, ...]


def infer_level_order(levels: Collection[str]) -> tuple[str, ...] | None:
    """Sort `levels` from low to high, by the quantity in each label or by a known scale.

    Return None if no method gives every level a distinct rank.
    """
    if order := _sort_by_rank(levels, _rank_by_quantity(levels)):
        return order
    orders = (_sort_by_rank(levels, [_rank_on_scale(level, steps) for level in levels]) for steps in list_scales())
    return next(filter(None, orders), None)


def sort_by_first_number(levels: Collection[str]) -> tuple[str, ...] | None:
    """Sort `levels` by their first numbers, ignoring any units. Return None if a number is absent or repeated."""
    quantities = [_parse_quantity(level, apply_units=False) for level in levels]
    return _sort_by_rank(levels, [(quantity.value, quantity.side) if quantity else None for quantity in quantities])


def _sort_by_rank(levels: Collection[str], ranks: Sequence[Rank | None]) -> tuple[str, ...] | None:
    """Return `levels` sorted by `ranks`, or None unless each has a rank of its own."""
    if len(set(ranks) - {None}) < len(levels):
        return None
    return tuple(level for _, level in sorted(zip(ranks, levels, strict=True)))


def _rank_by_quantity(levels: Collection[str]) -> list[Rank]:
    """Return a sort key for each of `levels`, or an empty list unless all state quantities in comparable units."""
    quantities = list(filter(None, map(_parse_quantity, levels)))
    if len(quantities) < len(levels) or len({item.has_time_unit for item in quantities if item.value}) > 1:
        return []
    wordings = {tuple(word[:_STEM_LENGTH] for word in item.other_words) for item in quantities if item.other_words}
    if len(wordings) > 1:
        # The words may be different units, unless the numbers are evenly spaced codes: '1 poor', '2 fair', '3 good'.
        is_evenly_spaced = len(set(np.diff(sorted(item.value for item in quantities)))) == 1
        words = " ".join(word for item in quantities for word in item.other_words)
        if not is_evenly_spaced or re.search(_isolate_word(_join_quantity_patterns("time_unit")), words):
            return []
    return [(item.value, item.side) for item in quantities]


def _parse_quantity(level: str, *, apply_units: bool = True) -> _Quantity | None:
    """Return the quantity in the label `level`, or None if it has no number or is a descending range.

    In a range, a first number without a unit takes that of the second. With `apply_units` false, units are ignored.
    """
    label = unicodedata.normalize("NFKC", level).casefold().replace("_", " ")
    amount_pattern, bound_pattern = _compile_quantity_patterns()
    amounts = list(amount_pattern.finditer(label))
    if not amounts:
        return None

    def read_value(amount: re.Match[str]) -> float:
        value = float(amount["number"].replace(",", ""))
        for quantity in ("magnitude", "time_unit") if apply_units else ():
            value *= get_quantity(quantity, amount[quantity] or amounts[-1][quantity] or "") or 1
        return value

    value = read_value(amounts[0])
    has_units = apply_units and any(amounts[-1].group("magnitude", "time_unit"))
    if has_units and value > read_value(amounts[-1]):
        return None
    text = amount_pattern.sub(" ", label)
    side = 0
    if len(amounts) == 1 and (bound := bound_pattern.search(text)):
        side = -1 if bound["below"] else 1
    text = re.sub(_isolate_word(get_word_pattern("range_connector")), " ", bound_pattern.sub(" ", text))
    return _Quantity(value, side, any(amount["time_unit"] for amount in amounts), tuple(normalize_words(text).split()))


@cache
def _compile_quantity_patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return the patterns of a number with its magnitude and unit of time, and of a word or sign for a bound."""
    magnitude = _isolate_word(_join_quantity_patterns("magnitude"))
    time_unit = _isolate_word(_join_quantity_patterns("time_unit"))
    amount = rf"(?P<number>{_NUMBER_PATTERN})\+? ?(?P<magnitude>{magnitude})? ?(?P<time_unit>{time_unit})?"
    below = _isolate_word(get_word_pattern("below"))
    above = _isolate_word(get_word_pattern("above"))
    return re.compile(amount), re.compile(rf"(?P<below>[<≤]|{below})|[>≥]|{above}")


def _join_quantity_patterns(quantity: str) -> str:
    """Return one pattern for all words of `quantity`, largest value first, so that '百万' is not read as '百'."""
    return "|".join(reversed(list(get_quantity_patterns(quantity))))


def _isolate_word(pattern: str) -> str:
    """Return `pattern` restricted to matches that are not part of a longer word in Latin letters."""
    return f"(?<![a-z])(?:{pattern})(?![a-z])"


def _rank_on_scale(level: str, steps: Sequence[str]) -> Rank | None:
    """Return the sort key (step index, signed intensity) of `level` among `steps`, or None if it matches none.

    A stronger adverb moves a label further from the middle of the scale.
    """
    affix = get_word_pattern("rank_affix")
    label = re.sub(rf"^{affix} ?(?=.)|(?<=.) ?{affix}$", "", normalize_words(level))
    for adverb, intensity in {"": _DEFAULT_INTENSITY, **get_quantity_patterns("intensity")}.items():
        for index, step in enumerate(steps):
            if re.fullmatch(f"{adverb} ?({step})", label):
                direction = 1 if index >= len(steps) // 2 else -1
                return index, intensity * direction
    return None
