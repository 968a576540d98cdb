"""Ranges of consecutive columns, written FIRST..LAST, which name thousands of genes in one item."""

import re
from collections.abc import Iterable, Sequence

import pandas as pd

from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text

_RANGE_SEPARATOR = ".."


def format_column_range(names: Sequence[str]) -> str:
    """Return the range from the first to the last of `names`."""
    return f"{names[0]}{_RANGE_SEPARATOR}{names[-1]}"


def expand_column_ranges(items: Iterable[str], columns: pd.Index) -> list[str]:
    """Return the `columns` that `items` name, in table order. Each item is a column's name or a range.

    Raises:
        InputError: If an item is neither.
    """
    indices: set[int] = set()
    for item in items:
        first, last = sorted(map(columns.get_loc, _find_range_ends(item, columns)))
        indices.update(range(first, last + 1))
    return columns[sorted(indices)].tolist()


def _find_range_ends(item: str, columns: pd.Index) -> tuple[str, str]:
    """Return the two `columns` at the ends of the range `item`. A column's name may itself contain the separator."""
    if item in columns:
        return item, item
    for match in re.finditer(f"(?={re.escape(_RANGE_SEPARATOR)})", item):
        first = item[: match.start()]
        last = item[match.start() + len(_RANGE_SEPARATOR) :]
        if first in columns and last in columns:
            return first, last
    raise InputError(
        f"{quote_text(item)} is neither a column nor a range of columns, such as "
        f"{quote_text(format_column_range(columns[-2:].tolist()))}.",
        code="column_not_found",
    )
