"""Linear terms for numeric and date columns, stored dense or sparse."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, choose, fill_missing, is_missing
from shortlist.terms.base import Term, parse_finite_floats, parse_unique_strings
from shortlist.terms.contrasts import Contrast, build_slope_contrast
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.frames import get_column_indices, list_date_columns


def to_dense_columns(frame: pd.DataFrame, names: Sequence[str]) -> FloatArray:
    """Return the columns `names` of `frame` as floats of shape (columns, rows), without a copy where possible.

    Dates become days since 1970-01-01.
    """
    columns = frame.iloc[:, get_column_indices(frame, names)]
    date_names = list_date_columns(columns)
    if date_names:
        epoch = pd.Timestamp(0).as_unit("s")
        columns = columns.assign(**{name: (columns[name] - epoch) / pd.Timedelta(days=1) for name in date_names})
    return np.ascontiguousarray(columns.to_numpy(np.float64).T)


def to_sparse_columns(frame: pd.DataFrame, names: Sequence[str]) -> csc_array:
    """Return the columns `names` of `frame` as a sparse matrix of shape (rows, columns). Unstored cells are zero."""
    # Every public accessor builds a Series per column, which takes seconds for 50,000 columns.
    all_arrays = list(frame._iter_column_arrays())
    arrays = [_to_sparse_array(all_arrays[index]) for index in frame.columns.get_indexer(names).tolist()]
    values = np.concatenate([array.sp_values for array in arrays]).astype(np.float64)
    row_indices = np.concatenate([array.sp_index.indices for array in arrays])
    column_starts = np.cumsum([0, *(len(array.sp_values) for array in arrays)])
    return csc_array((values, row_indices, column_starts), shape=(len(frame), len(names)))


def _to_sparse_array(values: Any) -> pd.arrays.SparseArray:
    """Return `values` as a pandas sparse array. If `values` is dense, its missing cells become zero."""
    if type(values) is pd.arrays.SparseArray:
        return values
    return pd.arrays.SparseArray(pd.Series(values).fillna(0).to_numpy(np.float64), fill_value=0.0)


class WinsorLimits(NamedTuple):
    """The winsorization limits of one column.

    A value below `lower_fence` is replaced by `inlier_min`, and a value above `upper_fence` by `inlier_max`.
    """

    lower_fence: float
    inlier_min: float
    inlier_max: float
    upper_fence: float

    def is_extreme(self, values: FloatArray) -> BoolArray:
        """Return a mask of the `values` that lie outside the fences."""
        return (values < self.lower_fence) | (values > self.upper_fence)


NO_LIMITS = WinsorLimits(-np.inf, -np.inf, np.inf, np.inf)


def find_out_of_range_columns(dense: FloatArray, ranges: FloatArray) -> IntArray:
    """Return the indices of the columns of `dense` (columns, rows) with a value outside `ranges` (columns, 2)."""
    minima = np.fmin.reduce(dense, axis=1, initial=np.inf)
    maxima = np.fmax.reduce(dense, axis=1, initial=-np.inf)
    return np.flatnonzero((minima < ranges[:, 0]) | (maxima > ranges[:, 1]))


@dataclass(frozen=True)
class _BaseLinearTerm(Term):
    """A term with one variable and one encoded column for each source column in `names`."""

    names: tuple[str, ...]

    @property
    def variables(self) -> Sequence[str]:
        return self.names

    @property
    def column_names(self) -> Sequence[str]:
        return self.names

    @property
    def variable_kinds(self) -> Sequence[str]:
        return ["number"] * len(self.names)

    @property
    def shape_label(self) -> str:
        return "line"

    @property
    def column_types(self) -> dict[str, str]:
        return dict(zip(self.names, self.variable_kinds, strict=True))

    def select_variables(self, variables: Collection[str]) -> Self | None:
        names = tuple(name for name in self.names if name in variables)
        return replace(self, names=names) if names else None


@dataclass(frozen=True)
class LinearTerm(_BaseLinearTerm):
    """Dense numeric and date columns, each with a linear effect.

    Attributes:
        date_names: The subset of `names` that are dates.
        limits: The winsorization limits, by column name. Other columns are not winsorized.
    """

    kind = "number"
    is_dense = True
    can_interact = True

    date_names: tuple[str, ...] = ()
    limits: Mapping[str, WinsorLimits] = field(default_factory=dict)

    @property
    def variable_kinds(self) -> Sequence[str]:
        date_names = set(self.date_names)
        return ["date" if name in date_names else "number" for name in self.names]

    def select_variables(self, variables: Collection[str]) -> Self | None:
        term = super().select_variables(variables)
        if term is None:
            return None
        date_names = tuple(name for name in self.date_names if name in variables)
        limits = {name: column_limits for name, column_limits in self.limits.items() if name in variables}
        return replace(term, date_names=date_names, limits=limits)

    @property
    def inlier_ranges(self) -> dict[str, tuple[float, float]]:
        return {name: (limits.inlier_min, limits.inlier_max) for name, limits in self.limits.items()}

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        return [build_slope_contrast(means[0], stds[0], variable in self.date_names)]

    @cached_property
    def _fences(self) -> FloatArray:
        """The lower and upper fence of each column, with shape (columns, 2)."""
        column_limits = (self.limits.get(name, NO_LIMITS) for name in self.names)
        return np.array([(limits.lower_fence, limits.upper_fence) for limits in column_limits])

    def winsorize(self, dense: FloatArray) -> FloatArray:
        """Return a winsorized copy of `dense` (columns, rows), or `dense` itself if no value is extreme.

        Infinite values are left unchanged, so that `check_finite` rejects them.
        """
        if not self.limits:
            return dense
        extreme_columns = find_out_of_range_columns(dense, self._fences)
        if not len(extreme_columns):
            return dense
        dense = dense.copy()
        for j in extreme_columns:
            limits = self.limits[self.names[j]]
            is_extreme = limits.is_extreme(dense[j]) & np.isfinite(dense[j])
            dense[j, is_extreme] = np.clip(dense[j, is_extreme], limits.inlier_min, limits.inlier_max)
        return dense

    def encode(self, frame: pd.DataFrame) -> FloatArray:
        return self.winsorize(to_dense_columns(frame, self.names))

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        (name,) = self.names
        value = winsorized = builder.get_number(name)
        if limits := self.limits.get(name):
            winsorized = choose(
                value < limits.lower_fence, limits.inlier_min, value > limits.upper_fence, limits.inlier_max, value
            )
        return choose(is_missing(value), 0, weights[0] * winsorized - center)

    def to_json(self) -> dict[str, Any]:
        limits = {name: list(column_limits) for name, column_limits in self.limits.items()}
        return {"kind": self.kind, "names": self.names, "dates": self.date_names, "limits": limits}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        limits = {name: WinsorLimits(*parse_finite_floats(values, 4)) for name, values in saved["limits"].items()}
        return cls(parse_unique_strings(saved["names"]), parse_unique_strings(saved["dates"]), limits)


@dataclass(frozen=True)
class SparseLinearTerm(_BaseLinearTerm):
    """Sparse numeric columns, each with a linear effect."""

    kind = "sparse"

    def encode(self, frame: pd.DataFrame) -> csc_array:
        return to_sparse_columns(frame, self.names)

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        return weights[0] * fill_missing(builder.get_number(self.names[0]), 0) - center

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "names": self.names}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(parse_unique_strings(saved["names"]))
