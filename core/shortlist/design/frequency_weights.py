"""Frequency weights: tables in which each row represents a number of identical cases."""

import numpy as np
import pandas as pd

from shortlist.design.row_structure import read_count_column
from shortlist.settings import Settings
from shortlist.utils.arrays import FloatArray

# Up to this many cases, each case becomes a separate row.
MAX_EXPANDED_ROWS = 200_000


def expand_frequency_rows(frame: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, FloatArray]:
    """Repeat each row of `frame` by its count in the `settings.frequency` column.

    Repetition lets cross-validation assign the cases of one row to different folds, as it would for the raw data.

    Returns:
        The expanded frame, and the number of cases that each of its rows represents. That number is 1, unless the
        counts sum to more than `MAX_EXPANDED_ROWS`: then a row's cases are divided evenly among fewer repeats.
    """
    if settings.frequency is None:
        return frame, np.ones(len(frame))
    counts = read_count_column(frame, settings, "frequency")
    repeats = np.ceil(counts * min(MAX_EXPANDED_ROWS / float(counts.sum()), 1)).astype(np.int64)
    return frame.iloc[np.repeat(np.arange(len(frame)), repeats)], np.repeat(counts / repeats, repeats)
