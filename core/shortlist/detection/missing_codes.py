"""Detect numeric sentinel values that mean missing, such as -999, or 98 and 99 on a scale from 1 to 10."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import kruskal

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# 95 to 99, 995 to 999, and so on.
_NINES_CODES = [10.0**digits - difference for digits in range(2, 10) for difference in (1, 2, 3, 4, 5)]
# 99.9, 99.99, 999.9, and so on, followed by their float32 representations.
_DECIMAL_CODES = [round(10.0**digits - difference, 2) for digits in range(2, 7) for difference in (0.1, 0.01)]
_DECIMAL_CODES += np.array(_DECIMAL_CODES[:-2], np.float32).tolist()
# 66, 777, 8888, and so on.
_REPEATED_DIGIT_CODES = [float(digit * length) for digit in "678" for length in range(2, 7)]
# 1, 200, 3000, and so on. They are codes only when negative.
_ROUND_CODES = [digit * 10.0**zeros for digit in range(1, 10) for zeros in (0, 2, 3, 4)]

_POSITIVE_CODES = np.array([*_NINES_CODES, *_DECIMAL_CODES, *_REPEATED_DIGIT_CODES, 7, 8, 9])
_NEGATIVE_CODES = np.negative([*_NINES_CODES, *_DECIMAL_CODES, *_REPEATED_DIGIT_CODES, *_ROUND_CODES])
# The magnitudes of the most conventional codes: 99, 98, 999, 998, 999.9, and so on.
_CONVENTIONAL_CODES = np.array([*_NINES_CODES[::5], *_NINES_CODES[1::5], *_DECIMAL_CODES])

_MAX_CODES_PER_TAIL = 5
_MIN_VALID_CELLS = 5
# The gap between codes and the other values, relative to the range of those, that justifies a question or a repair.
_MIN_PLAUSIBLE_GAP = 0.2
_MIN_UNAMBIGUOUS_GAP = 1.5
# A skewed measurement can equal 99 once or twice, or 9 more often, so these need this multiple of the gap.
_WEAK_CODE_GAP_FACTOR = 3.5
_MIN_POSITIVE_VALUES = 15
_ALPHA = 1e-3


class MissingCodes(NamedTuple):
    """Suspected missing-value codes in one tail of a column.

    Attributes:
        values: The codes, without any float32 rounding error.
        cell_count: The number of cells that hold one of them.
        is_unambiguous: Whether the evidence justifies an automatic repair. Otherwise it justifies only a hint.
    """

    values: tuple[float, ...]
    cell_count: int
    is_unambiguous: bool

    @property
    def labels(self) -> list[str]:
        """The codes as display text."""
        return [f"{value:.12g}" for value in self.values]


def flag_candidate_columns(minima: FloatArray, maxima: FloatArray) -> BoolArray:
    """Return a mask of the columns whose `minima` or `maxima` are possible codes. Short scales are skipped."""
    has_negative_code = np.isin(minima, _NEGATIVE_CODES) & ((minima <= -7) | (maxima > 20))
    return has_negative_code | (np.isin(maxima, _POSITIVE_CODES) & (maxima >= 9))


def find_missing_codes(values: FloatArray) -> Iterator[MissingCodes]:
    """Yield the suspected codes in the lower tail of `values`, and then those in the upper tail.

    Adjacent codes, such as 98 and 99, are tested together, because each would mask the gap to the other. The longest
    unambiguous run is preferred, and then the longest ambiguous one.
    """
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    size = len(levels)
    lower_run = np.isin(levels[:_MAX_CODES_PER_TAIL], _NEGATIVE_CODES).cumprod().sum()
    upper_run = np.isin(levels[::-1][:_MAX_CODES_PER_TAIL], _POSITIVE_CODES).cumprod().sum()
    for run, opposite_run, step in ((lower_run, upper_run, 1), (upper_run, lower_run, -1)):
        indices = np.arange(size)[::step]  # from this tail inwards
        candidates = []
        for length in range(run, 0, -1):
            codes = indices[:length][::step]
            # The opposite tail's codes are omitted if two valid values then remain.
            valid = indices[length : size - opposite_run if size - opposite_run - length > 1 else size][::step]
            candidates.append(_classify_codes(levels[codes], int(counts[codes].sum()), levels[valid], counts[valid]))
        if any(candidates):
            yield max(filter(None, candidates), key=lambda candidate: candidate.is_unambiguous)


def _classify_codes(
    codes: FloatArray, cell_count: int, valid_values: FloatArray, valid_counts: IntArray
) -> MissingCodes | None:
    """Decide whether the sorted `codes`, which occur in `cell_count` cells, mean missing.

    `valid_values` are the column's other distinct values in increasing order, and `valid_counts` their counts.
    Return None if the codes look like ordinary values.
    """
    if len(valid_values) < 2 or valid_counts.sum() < _MIN_VALID_CELLS:
        return None
    low = valid_values[0]
    high = valid_values[-1]
    magnitude = np.abs(codes).min()
    is_conventional = np.isin(np.abs(codes), _CONVENTIONAL_CODES).any()
    is_frequent = cell_count > 1 + len(codes)
    is_only_negative = codes[-1] < 0 <= low
    gap = np.inf if is_only_negative else max(low - codes[-1], codes[0] - high) / (high - low)

    is_unambiguous = False
    if is_only_negative and magnitude < 7:
        # Such as -1, which may be the lower end of a scale, unless it is far more frequent than the values near zero.
        is_plausible = len(codes) == 1 and high > 20 and cell_count > 1 + 2 * valid_counts[valid_values < 1].sum()
    elif magnitude < 10 and not is_only_negative:
        # Such as 9 on a scale whose every value is in use.
        is_scale = len(valid_values) > len(codes) and valid_counts.min() > 2
        is_plausible = is_frequent and is_scale and gap > _MIN_PLAUSIBLE_GAP * _WEAK_CODE_GAP_FACTOR
    else:
        gap_factor = 1 if is_frequent else _WEAK_CODE_GAP_FACTOR
        is_unambiguous = bool((is_frequent or is_conventional) and gap > _MIN_UNAMBIGUOUS_GAP * gap_factor)
        is_plausible = (is_conventional or (codes[0] < 0 and cell_count > 1)) and gap > _MIN_PLAUSIBLE_GAP * gap_factor
    if not (is_unambiguous or is_plausible):
        return None
    return MissingCodes(tuple(codes.round(2).tolist()), cell_count, is_unambiguous)


def fits_outcome_trend(values: FloatArray, codes: tuple[float, ...], y: FloatArray) -> bool:
    """Return whether the rows where `values` holds `codes` continue the linear trend of `y` in the other rows.

    Such a value is a real one, as a price of 99 may be. It must be far nearer to the trend than to the mean of `y`.
    """
    is_observed = np.isfinite(values + y)
    is_code = is_observed & np.isin(values, codes)
    is_valid = is_observed & ~is_code
    if not is_code.any() or np.unique(values[is_valid]).size < 2 or np.unique(y[is_observed]).size <= 2:
        return False
    trend = np.polynomial.Polynomial.fit(values[is_valid], y[is_valid], 1)
    trend_error = ((y[is_code] - trend(values[is_code])) ** 2).mean()
    mean_error = ((y[is_code] - y[is_valid].mean()) ** 2).mean()
    return bool(mean_error > 4 * max(trend_error, y[is_valid].var()))


def have_distinct_outcomes(values: FloatArray, codes: tuple[float, ...], ranks: FloatArray) -> bool:
    """Return whether the outcome's `ranks` differ among the rows where `values` holds each of `codes`."""
    samples = [sample for code in codes if len(sample := ranks[values == code]) >= _MIN_VALID_CELLS]
    return bool(len(samples) > 1 and np.ptp(np.concatenate(samples)) > 0 and kruskal(*samples).pvalue < _ALPHA)


def count_isolated_zeros(values: FloatArray) -> int:
    """Return the number of zeros in `values` if they lie far below the positive values, and otherwise 0.

    A blood pressure of 0 is an example. A single zero is ignored, and frequent zeros are assumed to be real.
    """
    positive_values = values[values > 0]
    if len(positive_values) < _MIN_POSITIVE_VALUES:
        return 0
    is_far_from_zero = 3.5 * positive_values.std() < positive_values.mean() < 4 * positive_values.min()
    if not is_far_from_zero or len(np.unique(positive_values)) < _MIN_POSITIVE_VALUES:
        return 0
    zero_count = int(np.count_nonzero(values == 0))
    return zero_count if 1 < zero_count < len(positive_values) / 2 else 0
