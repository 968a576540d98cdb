"""Parsing of durations, written as clock times (1:30:00) or with time units (8 months), and conversion of units."""

import datetime
import re
from collections import Counter
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.text_grid import to_numpy
from shortlist.io.types.numbers import parse_numbers
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.known_words import get_quantity

MINUTES_UNIT = "min"
DAYS_UNIT = "days"
# The unit of 9:06, which is 9.1 hours or 9.1 minutes. It converts to no other unit.
TWO_FIELD_UNIT = "h:mm or m:ss"
MINUTES_PER_DAY = 24 * 60
_CLOCK_PATTERN = r"(?:(?P<days>-?\d+) days?,? )?(?:(?P<hours>\d+):)?(?P<minutes>\d+):(?P<seconds>[0-5]\d(?:\.\d+)?)"
_MINUTES_PER_CLOCK_FIELD = np.array([MINUTES_PER_DAY, 60, 1, 1 / 60])
_QUANTITY_PATTERN = re.compile(r"(\d+(?:[.,]\d+)*) ?([^\W\d_]+)\.?")
_QUANTITIES_PATTERN = re.compile(rf"(?:{_QUANTITY_PATTERN.pattern},? ?)+")


def format_elapsed_time(duration: datetime.timedelta) -> str:
    """Format `duration` as "0 days, 1:30:00". The days field distinguishes it from a time of day."""
    return f"{duration.days} days, {duration - datetime.timedelta(duration.days)}"


def parse_clock_durations(texts: pa.Array) -> FloatArray:
    """Parse `texts` such as 1:37:03 or 37:03 as minutes, and any other text as NaN.

    Two fields are always parsed as minutes and seconds, so a text that means hours and minutes gives hours.
    """
    matches = pc.extract_regex(texts, f"^{_CLOCK_PATTERN}$")
    fields = [to_numpy(pc.if_else(pc.equal(group, ""), "0", group).cast(pa.float64())) for group in matches.flatten()]
    return _MINUTES_PER_CLOCK_FIELD @ np.array(fields)


@lru_cache(maxsize=1024)
def get_unit_seconds(unit: str) -> float | None:
    """Return the number of seconds in `unit`, or None unless it is a time unit. A rate such as "/day" is not."""
    return get_quantity("time_unit", unit) if unit.rstrip(".").isalpha() else None


def get_time_conversion_factor(unit: str, target_unit: str) -> float | None:
    """Return the factor that converts a value in `unit` to `target_unit`, or None unless both are time units."""
    seconds = get_unit_seconds(unit)
    target_seconds = get_unit_seconds(target_unit)
    return seconds / target_seconds if seconds and target_seconds else None


def split_time_quantities(text: str) -> list[tuple[str, str]]:
    """Return each number and unit of `text`, such as "2 years 3 months", or `[]` unless all have time units."""
    quantities = _QUANTITY_PATTERN.findall(text) if _QUANTITIES_PATTERN.fullmatch(text) else []
    return quantities if all(get_unit_seconds(unit) for _, unit in quantities) else []


def parse_time_quantities(
    texts: list[str], counts: IntArray, decimal_mark: str | None
) -> tuple[FloatArray, str, int] | None:
    """Convert `texts`, each of which occurs in `counts` cells, to their most frequent time unit.

    Their numbers are parsed with `decimal_mark`.

    Returns:
        The values, that unit, and the number of cells that had a unit of another size. None if a text is no duration.
    """
    quantities = [(index, *quantity) for index, text in enumerate(texts) for quantity in split_time_quantities(text)]
    if len({index for index, _, _ in quantities}) < len(texts):
        return None
    unit_counts = Counter[str]()
    for index, _, unit in quantities:
        unit_counts[unit] += counts[index]
    ((modal_unit, _),) = unit_counts.most_common(1)
    indices, number_texts, units = map(np.array, zip(*quantities, strict=True))
    numbers = parse_numbers(pa.array(number_texts.tolist(), pa.string())).get_values(decimal_mark)
    if np.isnan(numbers).any():
        return None
    factors = np.array([get_time_conversion_factor(unit, modal_unit) for unit in units.tolist()])
    converted_count = int(counts[np.unique(indices[factors != 1])].sum())
    return np.bincount(indices, numbers * factors), modal_unit, converted_count
