"""Detect a block of raw counts whose rows differ in depth, as in RNA sequencing, and normalize it."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import MISSING, add_all, call, choose, fill_missing, is_missing, propagate_missing
from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text
from shortlist.terms.base import parse_finite_floats, parse_unique_strings
from shortlist.terms.linear import to_dense_columns
from shortlist.transforms.base import ColumnTransform
from shortlist.utils.arrays import FloatArray
from shortlist.utils.frames import map_dtypes, take_numeric_cells

MEDIAN_OF_RATIOS = "median of ratios"
TOTAL_COUNT = "total count"
_MIN_MEDIAN_COLUMNS = 20
_MIN_DETECTED_COLUMNS = 30
_MAX_DETECTION_ROWS = 300
_MIN_HIGH_COLUMN_MEAN = 20
_MIN_COLUMN_MEAN_RATIO = 4
_MAX_SATURATED_FRACTION = 0.1
_MIN_SPLIT_HALF_CORRELATION = 0.6


@dataclass(frozen=True)
class CountNormalization(ColumnTransform):
    """Replaces each of `columns` by log2(1 + count / size factor).

    Attributes:
        method: How a row's size factor is computed from its observed `reference_columns`. `MEDIAN_OF_RATIOS`
            (Anders and Huber, 2010) is the median of count / reference mean, which a minority of changed columns
            barely shifts. `TOTAL_COUNT`, for sparse counts, is the sum of the counts over the sum of their means.
        reference_means: The training mean of each reference column: geometric for `MEDIAN_OF_RATIOS`.
    """

    kind: ClassVar[str] = "count_normalization"
    columns: tuple[str, ...]
    method: str
    reference_columns: tuple[str, ...]
    reference_means: tuple[float, ...]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, columns: Sequence[str]) -> Self:
        """Estimate the reference from `columns` of `frame`. Raise `InputError` unless they are several counts."""
        counts = _read_counts(frame, columns)
        is_detected = (counts > 0).any(axis=1)
        if is_detected.sum() < 2:
            raise InputError(
                "`normalize` needs several columns of counts, whose total is each row's depth. Give a range of "
                "columns, written FIRST..LAST.",
                code="too_few_count_columns",
            )
        counts = counts[:, (counts > 0).any(axis=0)]
        is_reference = is_detected & ~(counts == 0).any(axis=1)
        if is_reference.sum() >= _MIN_MEDIAN_COLUMNS:
            method = MEDIAN_OF_RATIOS
            means = np.exp(np.nanmean(np.log(counts[is_reference]), axis=1))
        else:
            method = TOTAL_COUNT
            is_reference = is_detected
            means = np.nanmean(counts[is_reference], axis=1)
        return cls(tuple(columns), method, tuple(pd.Index(columns)[is_reference]), tuple(means.tolist()))

    @property
    def source_types(self) -> Mapping[str, str]:
        return dict.fromkeys([*self.columns, *self.reference_columns], "number")

    @property
    def output_columns(self) -> tuple[str, ...]:
        return self.columns

    def select_outputs(self, names: Collection[str]) -> Self:
        return replace(self, columns=tuple(name for name in self.columns if name in names))

    def compute_size_factors(self, frame: pd.DataFrame) -> FloatArray:
        """Return the depth of each row of `frame` relative to the training mean, or NaN if it has no counts."""
        counts = _read_counts(frame, self.reference_columns)
        has_counts = (counts > 0).any(axis=0)
        counts = counts[:, has_counts]
        means = np.array(self.reference_means)
        size_factors = np.full(len(frame), np.nan)
        if self.method == TOTAL_COUNT:
            size_factors[has_counts] = np.nansum(counts, axis=0) / (means @ ~np.isnan(counts))
        elif has_counts.any():
            log_ratios = np.log(np.where(counts > 0, counts, np.nan) / means[:, None])
            size_factors[has_counts] = np.exp(np.nanmedian(log_ratios, axis=0))
        return size_factors

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        values = np.log2(1 + _read_counts(frame, self.columns) / self.compute_size_factors(frame))
        return pd.DataFrame(values.T, frame.index, list(self.columns), copy=False)

    def add_formulas(self, builder: FormulaBuilder) -> None:
        counts = {name: builder.get_number(name) for name in self.source_types}
        builder.violations += [fill_missing(count, 0) < 0 for count in counts.values()]
        references = [
            (counts[name], mean) for name, mean in zip(self.reference_columns, self.reference_means, strict=True)
        ]
        total = builder.share("total count", add_all(call("max", fill_missing(count, 0), 0) for count, _ in references))
        if self.method == TOTAL_COUNT:
            size_factor = total / add_all(choose(is_missing(count), 0, mean) for count, mean in references)
        else:
            log_ratios = [
                builder.share("log ratio", choose(fill_missing(count, 0) > 0, call("ln", count / mean), MISSING))
                for count, mean in references
            ]
            size_factor = call("exp", call("median", *log_ratios))
        size_factor = builder.share("size factor", choose(total > 0, size_factor, MISSING))
        for name in self.columns:
            normalized = call("ln", 1 + call("max", counts[name], 0) / size_factor) / np.log(2)
            builder.set_column(name, propagate_missing([counts[name], size_factor], normalized))

    def describe(self) -> str:
        return (
            f"The {len(self.columns):,} count columns from {quote_text(self.columns[0])} to "
            f"{quote_text(self.columns[-1])} were normalized to log2(1 + count / size factor), with size factors "
            f"by the {self.method} method. One unit is about a doubling."
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": list(self.columns),
            "method": self.method,
            "reference_columns": list(self.reference_columns),
            "reference_means": list(self.reference_means),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        reference_columns = parse_unique_strings(saved["reference_columns"])
        reference_means = parse_finite_floats(saved["reference_means"], len(reference_columns))
        if min(reference_means) <= 0 or saved["method"] not in (MEDIAN_OF_RATIOS, TOTAL_COUNT):
            raise ValueError("expected a known method and positive reference means")
        return cls(parse_unique_strings(saved["columns"]), saved["method"], reference_columns, reference_means)


def _read_counts(frame: pd.DataFrame, names: Sequence[str]) -> FloatArray:
    """Return the columns `names` of `frame`, of shape (columns, rows). Raise `InputError` unless they are counts."""
    is_invalid = np.array([dtype.kind not in "fib" for dtype in frame.dtypes[list(names)]])
    if not is_invalid.any():
        counts = to_dense_columns(frame, names)
        is_invalid = ((counts < 0) | np.isinf(counts)).any(axis=1)
        if not is_invalid.any():
            return counts
    raise InputError(
        f"{quote_text(names[int(is_invalid.argmax())])} is normalized as a count (`normalize`), but has a value that "
        "is negative, infinite or not a number. Give the raw counts.",
        code="invalid_count",
    )


def find_count_columns(frame: pd.DataFrame, role_columns: Collection[str]) -> list[str]:
    """Return the consecutive columns of `frame` that look like raw counts with a common depth, or `[]`.

    They are non-negative integers of widely different magnitudes, with no common ceiling (unlike ratings or pixels),
    and the totals of the odd and the even columns are correlated. They never start or end in `role_columns`.
    """
    if frame.shape[1] < _MIN_DETECTED_COLUMNS:
        return []
    sampled_rows = slice(None, None, 1 + len(frame) // _MAX_DETECTION_ROWS)
    names = _find_longest_integer_run(frame, sampled_rows)
    if len(names) < _MIN_DETECTED_COLUMNS:
        return []
    counts = np.nan_to_num(take_numeric_cells(frame, sampled_rows, frame.columns.isin(names)).T)
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2:
        return []
    low_mean, high_mean = np.quantile(counts.mean(axis=1), [0.1, 0.9])
    if high_mean < max(_MIN_HIGH_COLUMN_MEAN, _MIN_COLUMN_MEAN_RATIO * low_mean):
        return []
    if (counts.max(axis=1) == counts.max()).mean() > _MAX_SATURATED_FRACTION:
        return []
    half_totals = pd.DataFrame({parity: counts[parity::2].sum(axis=0) for parity in (0, 1)})
    if not half_totals.corr("spearman").iloc[0, 1] >= _MIN_SPLIT_HALF_CORRELATION:
        return []
    return _trim_covariates(names, counts, role_columns)


def _find_longest_integer_run(frame: pd.DataFrame, sampled_rows: slice) -> list[str]:
    """Return the longest run of dense columns of `frame` that hold non-negative integers in `sampled_rows`."""
    is_count = map_dtypes(frame, lambda dtype: isinstance(dtype, np.dtype) and dtype.kind in "fi")
    for rows in (slice(1), sampled_rows):  # the first row excludes most other columns cheaply
        values = take_numeric_cells(frame, rows, is_count)
        is_valid = np.isnan(values) | ((values >= 0) & np.isfinite(values) & (values == np.floor(values)))
        is_count[is_count.copy()] = is_valid.all(axis=0)
    if not is_count.any():
        return []
    starts, stops = np.flatnonzero(np.diff(is_count, prepend=False, append=False)).reshape(-1, 2).T
    longest = (stops - starts).argmax()
    return frame.columns[starts[longest] : stops[longest]].tolist()


def _trim_covariates(names: list[str], counts: FloatArray, role_columns: Collection[str]) -> list[str]:
    """Remove from both ends of `names` the `role_columns`, and those whose `counts` do not scale with the depth.

    A column scales if its log-log slope on the depth exceeds 1/2. One that is numbered like the middle column stays.
    """
    log_counts = np.log1p(counts)
    log_depth = np.log(counts.sum(axis=0))
    log_depth -= log_depth.mean()
    has_slope = log_counts @ log_depth > log_depth @ log_depth / 2
    stems = np.array([re.sub(r"\d+", "", name) for name in names])
    indices = np.flatnonzero((has_slope | (stems == stems[len(stems) // 2])) & ~pd.Index(names).isin(role_columns))
    return names[indices[0] : indices[-1] + 1] if len(indices) else []
