"""Bounded numeric samples of a table's columns, so that detection has a small cost on a table of any size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray, IntArray

SAMPLE_RUN_COUNT = 40
_DEFAULT_RUN_ROWS = 125
_LEADING_COLUMN_COUNT = 60
_TRAILING_COLUMN_COUNT = 20
# Larger values are sampled as missing. Encoding rejects them later, if their column is used.
_MAX_SAMPLED_MAGNITUDE = 1e100
# Integers are nearly consecutive if their range is less than this multiple of their distinct count.
_MAX_CONSECUTIVE_RANGE_RATIO = 1.1
_MIN_DISTINCT_NUMBER_FRACTION = 0.75
_MIN_ADJACENT_FRACTION = 0.9
_MIN_MONOTONIC_FRACTION = 0.98
_MIN_TREND_TEST_ROWS = 8
_TREND_ALPHA = 0.01


def sample_row_runs(row_count: int, run_length: int = _DEFAULT_RUN_ROWS) -> IntArray:
    """Return the indices of `SAMPLE_RUN_COUNT` evenly spaced runs of `run_length` adjacent rows.

    Return all indices if `row_count` is no larger than that sample.
    """
    if row_count <= SAMPLE_RUN_COUNT * run_length:
        return np.arange(row_count)
    run_starts = np.linspace(0, row_count - run_length, SAMPLE_RUN_COUNT).astype(int)
    return (run_starts[:, None] + np.arange(run_length)).ravel()


def list_edge_columns(frame: pd.DataFrame, excluded_names: set[str]) -> list[str]:
    """Return the names of the leading and trailing dense columns of `frame`, other than `excluded_names`.

    In a wide table, identifier and time columns are nearly always at one end.
    """
    indices = np.arange(frame.shape[1])
    indices = np.union1d(indices[:_LEADING_COLUMN_COUNT], indices[-_TRAILING_COLUMN_COUNT:])
    return [
        name
        for name, dtype in zip(frame.columns[indices], frame.dtypes.iloc[indices], strict=True)
        if name not in excluded_names and not isinstance(dtype, pd.SparseDtype)
    ]


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """The `values` of column `name` in some rows, as floats: dates as days, text as codes, missing values as NaN.

    Text `is_ordered` if its labels differ in a number, as 'P012' and '46 years' do. Its codes then follow those
    numbers. Otherwise they follow the order of first appearance, so that they do not depend on the labels.
    """

    name: str
    values: FloatArray
    is_text: bool
    is_date: bool
    is_ordered: bool

    @classmethod
    def from_series(cls, column: pd.Series, row_indices: IntArray) -> ColumnSample:
        """Sample `column` at the positions `row_indices`."""
        kind = column.dtype.kind
        if kind not in "fiubM":
            codes, labels = pd.factorize(column.take(row_indices))
            numbers = pd.Series(labels, dtype="str").str.extract(r"^\D*([0-9]+)\D*$")[0].astype(float)
            is_ordered = not numbers.hasnans and numbers.nunique() >= _MIN_DISTINCT_NUMBER_FRACTION * len(labels)
            label_codes = numbers.rank(method="first") if is_ordered else numbers.index
            return cls(str(column.name), np.append(label_codes, np.nan)[codes], True, False, is_ordered)
        sample = column.take(row_indices)
        values = to_dense_columns(sample.to_frame(), [column.name])[0] if kind == "M" else sample.to_numpy(np.float64)
        values = np.where(np.abs(values) < _MAX_SAMPLED_MAGNITUDE, values, np.nan)
        return cls(str(column.name), values, False, kind == "M", True)

    def take_rows(self, indices: IntArray) -> ColumnSample:
        """Return the sample restricted to `indices` of `values`."""
        return replace(self, values=self.values[indices])

    @cached_property
    def _value_counts(self) -> tuple[FloatArray, IntArray]:
        return np.unique(self.values[np.isfinite(self.values)], return_counts=True)

    @property
    def levels(self) -> FloatArray:
        """The distinct non-missing values, in increasing order."""
        return self._value_counts[0]

    @property
    def counts(self) -> IntArray:
        """The number of sampled rows with each of `levels`."""
        return self._value_counts[1]

    @cached_property
    def is_integer(self) -> bool:
        """Whether the column is numeric and has no fractional values."""
        return not (self.is_text or self.is_date) and not (self.values > np.floor(self.values)).any()

    @cached_property
    def ranks(self) -> FloatArray:
        """The centered ranks of `values`, which are robust to skew and outliers. A missing value gets 0."""
        level_ranks = np.cumsum(self.counts) - self.counts / 2 - self.counts.sum() / 2
        return np.append(level_ranks, 0)[np.searchsorted(self.levels, self.values)]  # NaN sorts last

    @property
    def is_continuous(self) -> bool:
        """Whether the column is numeric, with more distinct values than the square root of the number of rows."""
        return not self.is_text and len(self.levels) ** 2 > len(self.values)

    @property
    def is_contiguous(self) -> bool:
        """Whether rows with the same value are nearly always adjacent."""
        adjacent_count = np.count_nonzero(np.diff(self.values) == 0)
        return bool(adjacent_count > _MIN_ADJACENT_FRACTION * (self.counts.sum() - len(self.levels)))

    @property
    def is_sorted(self) -> bool:
        """Whether nearly every change from one row to the next is in the same direction."""
        directions = np.sign(np.diff(self.values))
        return bool(abs(directions.sum()) > _MIN_MONOTONIC_FRACTION * np.count_nonzero(directions))

    @property
    def is_nearly_consecutive(self) -> bool:
        """Whether the values are integers with few or no gaps between them."""
        if not self.is_integer or len(self.levels) == 0:
            return False
        return float(np.ptp(self.levels)) < _MAX_CONSECUTIVE_RANGE_RATIO * len(self.levels)

    @cached_property
    def tie_probability(self) -> float:
        """The probability that two random non-missing rows have the same value."""
        return float(self.counts @ self.counts / max(1, int(self.counts.sum())) ** 2)


def sample_columns(frame: pd.DataFrame, names: list[str], row_indices: IntArray) -> list[ColumnSample]:
    """Sample each of the columns `names` of `frame` at `row_indices`."""
    return [ColumnSample.from_series(frame[name], row_indices) for name in names]


def build_rank_cubic_basis(values: FloatArray) -> FloatArray:
    """Return the Legendre basis of a cubic in the ranks of `values`, including the intercept, as (rows, 4)."""
    ranks = pd.Series(values).rank().to_numpy()
    return np.polynomial.legendre.legvander(2 * ranks / len(ranks) - 1, 3)


def compute_ols_residuals(y: FloatArray, x: FloatArray) -> FloatArray:
    """Return the residuals of the least-squares regression of `y` on `x` (rows, columns)."""
    return y - x @ np.linalg.lstsq(x.T @ x, x.T @ y)[0]


def predicts_outcome(column: ColumnSample, outcome: ColumnSample, *, by_level: bool = False) -> bool:
    """Return whether the ranks of `outcome` have a significant cubic trend in those of `column`, by an F test.

    With `by_level`, each level of `column` counts as one row, because its rows are not independent.
    """
    y = pd.Series(outcome.ranks, column.values)[np.isfinite(column.values)]
    if by_level:
        y = y.groupby(level=0).mean()
    if len(y) < _MIN_TREND_TEST_ROWS:
        return False
    residuals = compute_ols_residuals(y.to_numpy(), build_rank_cubic_basis(y.index.to_numpy()))
    residual_df = len(y) - 4
    residual_sum_of_squares = max(float(residuals @ residuals), 1e-12)
    f_statistic = (len(y) * y.var(ddof=0) / residual_sum_of_squares - 1) * residual_df / 3
    return bool(fdtrc(3, residual_df, f_statistic) < _TREND_ALPHA)
