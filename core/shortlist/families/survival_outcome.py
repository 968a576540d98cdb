"""The columns of a survival outcome `y`, which carries everything that defines a row's risk sets.

A right-censored outcome has only the first two columns. With late entry, strata or competing events it has all five,
so any code that subsets or resamples the rows of `y` keeps the design.
"""

import numpy as np

from shortlist.utils.arrays import FloatArray

TIME = 0  # the end of the row's time at risk
EVENT = 1  # 1 if the row ends in the event, or else 0
ENTRY = 2  # the row is at risk after this time
STRATUM = 3  # an integer code
COMPETING = 4  # 1 if the row ends in a competing event, or else 0
COLUMN_COUNT = 5
# Times are non-negative, so a row with this entry time is at risk from the start, including at time 0.
NO_ENTRY = -1.0


def is_right_censored(y: FloatArray) -> bool:
    """Return whether `y` has only the columns `TIME` and `EVENT`."""
    return y.shape[1] < COLUMN_COUNT


def expand_outcome(y: FloatArray) -> FloatArray:
    """Return a copy of `y` with all five columns. The defaults are `NO_ENTRY`, one stratum and no competing event."""
    expanded = np.zeros((len(y), COLUMN_COUNT))
    expanded[:, ENTRY] = NO_ENTRY
    expanded[:, : y.shape[1]] = y
    return expanded


def replace_columns(y: FloatArray, values_by_column: dict[int, FloatArray | float]) -> FloatArray:
    """Return `expand_outcome` of `y`, with the columns in `values_by_column` replaced."""
    expanded = expand_outcome(y)
    for column, values in values_by_column.items():
        expanded[:, column] = values
    return expanded


def swap_causes(y: FloatArray) -> FloatArray:
    """Return the five-column outcome `y` with the competing event as the event, and the reverse."""
    return replace_columns(y, {EVENT: y[:, COMPETING], COMPETING: y[:, EVENT]})
