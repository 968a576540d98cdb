"""Put the levels of an ordered predictor in their order."""

from collections.abc import Sequence

from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.terms.category_levels import MISSING_LEVEL
from shortlist.utils.known_words import is_known_word

_MAX_LISTED_LEVELS = 12


def rank_levels(levels: Sequence[str], order: Sequence[str]) -> dict[str, int]:
    """Return the index in `order` of each of `levels` that it has, from low to high.

    A label matches exactly, or else after `normalize_level`.
    """
    rank_by_label = {normalize_level(label): rank for rank, label in enumerate(order) if label not in levels}
    rank_by_level = {label: rank for rank, label in enumerate(order)}
    ranks = {level: rank_by_level.get(level, rank_by_label.get(normalize_level(level), -1)) for level in levels}
    return {level: ranks[level] for level in sorted(levels, key=ranks.__getitem__) if ranks[level] >= 0}


def sort_levels(levels: Sequence[str], order: Sequence[str]) -> list[str]:
    """Return the `levels` that are in `order` from low to high, followed by the others, such as the missing level."""
    return list(dict.fromkeys([*rank_levels(levels, order), *levels]))


def check_level_order(name: str, levels: Sequence[str], order: Sequence[str]) -> None:
    """Raise `InputError` if `order` appears to misspell the `levels` of column `name`.

    `order` may list absent levels or omit present ones, but not both.
    """
    ranks = rank_levels(levels, order)
    absent_labels = [label for rank, label in enumerate(order) if rank not in ranks.values()]
    omitted_levels = [
        level for level in levels if not (level in ranks or level == MISSING_LEVEL or is_known_word("unknown", level))
    ]
    if absent_labels and omitted_levels:
        raise InputError(
            f"`ordered` lists {format_quoted_list(absent_labels)} for '{name}', which has no such level. "
            f"Its levels are {format_quoted_list(levels, _MAX_LISTED_LEVELS)}.",
            code="unknown_ordered_level",
        )
