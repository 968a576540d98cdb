"""English formatting that messages share."""

from collections.abc import Sequence


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural "s" unless `count` is 1: "1 row", "1,200 rows"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_list(items: Sequence[str], max_items: int = 5) -> str:
    """Join `items` as "a, b and c". Beyond `max_items`, the rest are counted: "a, b and 3 more"."""
    if len(items) > max_items:
        items = [*items[:max_items], f"{len(items) - max_items:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def format_quoted_list(names: Sequence[str], max_items: int = 5) -> str:
    """Join up to `max_items` of `names` as `format_list` does, with each in single quotes."""
    return format_list([f"'{name}'" for name in names], max_items)
