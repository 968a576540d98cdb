"""Format, factorize and count the levels of a categorical column."""

import numpy as np
import pandas as pd

from shortlist.io.types.levels import normalize_level
from shortlist.utils.arrays import IntArray

MISSING_LEVEL = "(blank)"
POOLED_LEVEL = "(rare levels)"
DEFAULT_MIN_LEVEL_ROWS = 5
UNSEEN_CODE = -1
_MISSING_VALUE_LABELS = {"na", "n.a.", "n.a", "n/a", "nan", "null", "(null)", "missing", MISSING_LEVEL}


def format_level(value: object) -> str:
    """Return the level label of `value`. Strings are unchanged, and the numeric code 3.0 becomes '3'."""
    return value if isinstance(value, str) else normalize_level(value)


def is_missing_value(column: pd.Series) -> pd.Series:
    """Return a mask of the cells of `column` that are null or have a label such as 'NA'.

    Use it for outcome, group and time columns. In a predictor, 'NA' can be a valid level.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.isna()
    missing_labels = [level for level in column.cat.categories if normalize_level(level) in _MISSING_VALUE_LABELS]
    return column.isna() | column.isin(missing_labels)


def factorize_levels(column: pd.Series) -> tuple[IntArray, list[str]]:
    """Return an integer code for each cell of `column`, and the label of each code.

    Codes follow the order of first appearance, so they do not depend on the labels. Null is `MISSING_LEVEL`.
    """
    codes, values = pd.factorize(column, use_na_sentinel=False)
    return codes, [MISSING_LEVEL if pd.isna(value) else format_level(value) for value in values]


def count_levels(column: pd.Series) -> dict[str, int]:
    """Return the row count of each level of `column`, in order of first appearance."""
    codes, levels = factorize_levels(column)
    counts = dict.fromkeys(levels, 0)
    for level, count in zip(levels, np.bincount(codes).tolist(), strict=True):
        counts[level] += count
    return counts


def get_default_pooling_threshold(row_count: int) -> int:
    """Return the minimum number of rows that a level needs to avoid pooling, in a table of `row_count` rows."""
    return min(DEFAULT_MIN_LEVEL_ROWS, max(2, row_count // 10))
