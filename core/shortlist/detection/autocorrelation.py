"""Detect a time series: in time order, the outcome's residuals on the predictors are autocorrelated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shortlist.design.row_structure import MIN_TIMES
from shortlist.detection.column_sample import ColumnSample, build_rank_cubic_basis, compute_ols_residuals
from shortlist.settings import ROW_ORDER
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.known_words import is_known_word

_MIN_TIME_POINTS = 20
_MAX_PREDICTORS = 10
_MIN_ROWS_PER_PREDICTOR = 15

# The lag-1 residual autocorrelation that indicates a series. The row order needs more, as it may come from sorting.
_MIN_AUTOCORRELATION = 0.15
_MIN_ROW_ORDER_AUTOCORRELATION = 0.3
_MIN_Z_SCORE = 3
# The autocorrelations of the raw columns that justify a question about the row order.
_MIN_OUTCOME_AUTOCORRELATION = 0.7
_MIN_PREDICTOR_AUTOCORRELATION = 0.5
_MAX_SEASON_LENGTH = 12

# A time column has at least this fraction of distinct values.
_MIN_DISTINCT_FRACTION = 0.98
# Times are regular if this fraction of their steps is within the relative tolerance of the median step.
_MIN_REGULAR_FRACTION = 0.7
_STEP_TOLERANCE = 0.15
# A random walk has at least this fraction of steps in each direction, and at most this fraction of zero steps.
_MIN_DIRECTION_FRACTION = 0.15
_MAX_ZERO_STEP_FRACTION = 0.2


class TimeOrder(NamedTuple):
    """An order of the rows that may be a time series.

    Attributes:
        column: The column that gives the order, or `ROW_ORDER`.
        is_certain: Whether the order is one of time, with an autocorrelated outcome. Otherwise it is a question.
        has_unique_times: Whether `column` is a time with one row per value, so that the table is a single series.
    """

    column: str
    is_certain: bool
    has_unique_times: bool = False


def find_time_order(outcome: ColumnSample, columns: Sequence[ColumnSample]) -> TimeOrder | None:
    """Test for residual autocorrelation of `outcome` in the order of each time in `columns`, then in row order."""
    row_count = len(outcome.values)
    if row_count < _MIN_TIME_POINTS:
        return None
    y = outcome.ranks if outcome.is_text else outcome.values - outcome.values.mean()
    numeric_columns = [column for column in columns if not column.is_text and len(column.levels) > 1]
    dates = [column for column in numeric_columns if column.is_date and len(column.levels) >= MIN_TIMES]
    sorted_date = next((column.name for column in dates if column.is_sorted), None)
    significance_threshold = max(_MIN_AUTOCORRELATION, _MIN_Z_SCORE / np.sqrt(row_count))
    possible_names = [
        date.name
        for date in dates
        if date.is_sorted
        or _compute_max_autocorrelation(outcome.take_rows(np.argsort(date.values, kind="stable")))
        > _MIN_OUTCOME_AUTOCORRELATION
    ]

    for time in _find_unique_time_columns(numeric_columns, row_count):
        order = np.argsort(time.values, kind="stable")
        predictors = [column for column in numeric_columns if column is not time]
        has_walks = _has_random_walks(outcome, predictors, order)
        # Regressing one random walk on another removes part of the autocorrelation, so it need not be significant.
        threshold = _MIN_AUTOCORRELATION if has_walks else significance_threshold
        is_autocorrelated = _compute_residual_autocorrelation(y, predictors, order) > threshold
        is_time = time.is_date or is_known_word("time_name", time.name)
        if is_autocorrelated and (is_time or has_walks):
            # A counter from 0 or 1 may number the rows of a panel.
            return TimeOrder(time.name, True, has_unique_times=is_time or time.levels[0] > 1)
        # A predictor that restates the outcome hides the autocorrelation, so the raw outcome is tested too.
        ordered_outcome = outcome.take_rows(order)
        may_be_series = is_autocorrelated or _compute_max_autocorrelation(ordered_outcome) > threshold
        if may_be_series and (is_time or not (ordered_outcome.is_sorted or is_known_word("row_label_name", time.name))):
            possible_names.append(time.name)

    order = np.arange(row_count)
    is_ordered = sorted_date or _has_random_walks(outcome, numeric_columns, order)
    if is_ordered and _compute_residual_autocorrelation(y, numeric_columns, order) > _MIN_ROW_ORDER_AUTOCORRELATION:
        return TimeOrder(sorted_date or ROW_ORDER, True)
    if possible_names:
        return TimeOrder(possible_names[0], False)
    return TimeOrder(ROW_ORDER, False) if _are_most_columns_autocorrelated(outcome, columns) else None


def _are_most_columns_autocorrelated(outcome: ColumnSample, columns: Sequence[ColumnSample]) -> bool:
    """Return whether `outcome` and most continuous `columns` have a trend or a season in row order.

    Sorting the rows by the outcome or by a category has the same effect, so such a table does not qualify.
    """
    categories = [column for column in columns if column.is_text and 1 < len(column.levels) <= len(column.values) / 2]
    predictors = [column for column in columns if column.is_continuous]
    if not (predictors and outcome.is_continuous) or any(column.is_contiguous for column in categories):
        return False
    if outcome.is_sorted or _compute_max_autocorrelation(outcome) < _MIN_OUTCOME_AUTOCORRELATION:
        return False
    return bool(np.median(list(map(_compute_max_autocorrelation, predictors))) > _MIN_PREDICTOR_AUTOCORRELATION)


def _compute_max_autocorrelation(column: ColumnSample) -> float:
    """Return the largest rank autocorrelation of `column` up to lag `_MAX_SEASON_LENGTH`."""
    ranks = column.ranks
    covariances = [float(ranks[lag:] @ ranks[:-lag]) for lag in range(1, _MAX_SEASON_LENGTH + 1)]
    return max(covariances) / max(float(ranks @ ranks), 1e-300)


def _find_unique_time_columns(columns: Sequence[ColumnSample], row_count: int) -> list[ColumnSample]:
    """Return the complete, nearly unique `columns` that are regularly spaced, dates first.

    Completeness and uniqueness are measured against `row_count`, the number of sampled rows.
    """
    time_columns = []
    for column in columns:
        if len(column.levels) <= _MIN_DISTINCT_FRACTION * row_count or column.counts.sum() != row_count:
            continue
        steps = np.diff(column.levels)
        if np.mean(np.abs(steps / np.median(steps) - 1) < _STEP_TOLERANCE) > _MIN_REGULAR_FRACTION:
            time_columns.append(column)
    return sorted(time_columns, key=lambda column: (not column.is_date, not is_known_word("time_name", column.name)))


def _has_random_walks(outcome: ColumnSample, predictors: Sequence[ColumnSample], order: IntArray) -> bool:
    """Return whether `outcome` and one of `predictors` are both random walks in `order`."""
    return _is_random_walk(outcome, order) and any(_is_random_walk(column, order) for column in predictors)


def _is_random_walk(column: ColumnSample, order: IntArray) -> bool:
    """Return whether the ranks of `column` drift in `order` by small steps both ways, unlike sorted or grouped ones."""
    values = column.ranks[order[np.isfinite(column.values[order])]]
    steps = np.diff(values)
    if len(values) < _MIN_TIME_POINTS or np.mean(steps == 0) > _MAX_ZERO_STEP_FRACTION:
        return False
    if min(np.mean(steps > 0), np.mean(steps < 0)) < _MIN_DIRECTION_FRACTION:
        return False
    # Over `lag` steps a random walk moves sqrt(lag) times as far as in one step, and white noise moves equally far.
    lag = min(16, max(4, len(values) // 8))
    min_distance_ratio = 0.62 * np.sqrt(lag)
    return bool(np.abs(values[lag:] - values[:-lag]).mean() > min_distance_ratio * np.abs(steps).mean())


def _compute_residual_autocorrelation(y: FloatArray, predictors: Sequence[ColumnSample], order: IntArray) -> float:
    """Return the lag-1 autocorrelation in `order` of the residuals of `y` on a cubic and the top `predictors`."""
    y = y[order]
    x = np.array([column.values[order] for column in predictors]).reshape(-1, len(y))
    x = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True))
    x /= np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)
    strongest = np.argsort(-np.abs(x @ y))[: min(_MAX_PREDICTORS, len(y) // _MIN_ROWS_PER_PREDICTOR)]
    trend_basis = build_rank_cubic_basis(np.arange(len(y), dtype=float))
    residuals = compute_ols_residuals(y, np.hstack([trend_basis, x[strongest].T]))
    # The residuals are centered. The lower bound on their sum of squares ignores rounding error.
    return float(residuals[1:] @ residuals[:-1] / max(float(residuals @ residuals), 1e-9 * float(y @ y), 1e-300))
