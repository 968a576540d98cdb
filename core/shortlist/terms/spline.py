"""The spline term: one block with a numeric column's linear part, missing-value indicator and nonlinear part.

The nonlinear part is a restricted cubic spline (Harrell, Regression Modeling Strategies, section 2.4.5).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, Operand, choose, clip, is_missing, to_node
from shortlist.terms.base import Term, parse_finite_floats, parse_unique_strings
from shortlist.terms.contrasts import (
    Contrast,
    build_slope_contrast,
    build_value_contrast,
    compute_contrast_points,
    format_axis_value,
    is_year_range,
)
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray


def build_spline_basis(values: FloatArray, knots: FloatArray) -> FloatArray:
    """Return the restricted cubic spline basis at `values`, with shape (len(knots) - 2, len(values)).

    There is one basis function for each of `knots[2:]`. The first two knots constrain every basis function to be
    linear beyond the outermost knots.
    """
    origin = knots[0]
    scale = knots[1] - knots[0]
    scaled_knots = (knots - origin) / scale
    cubes = np.maximum((values - origin) / scale - scaled_knots[:, None], 0)
    cubes *= cubes * cubes
    return cubes[2:] - (1 - scaled_knots[2:, None]) * cubes[0] - scaled_knots[2:, None] * cubes[1]


def compute_quantile_knots(values: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return the distinct quantiles of the non-missing `values`, in the order of `probabilities`.

    The count of each tied value, such as zero, is capped at a tenth of the rows.
    """
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(distinct_values):
        return distinct_values
    max_count = max(1, int(counts.sum()) // 10)
    cumulative_counts = np.cumsum(np.minimum(counts, max_count))
    return pd.unique(distinct_values[np.searchsorted(cumulative_counts, probabilities * cumulative_counts[-1])])


@dataclass(frozen=True)
class SplineTerm(Term):
    """A numeric column with an optional spline and an optional missing-value indicator.

    The encoded columns are uncorrelated on the training rows, so the first coefficient is the average slope.

    Attributes:
        name: The source column.
        clip_range: The (min, max) of the training values. The effect is constant outside this range.
        fill_value: The weighted training mean, which replaces a missing value.
        knots: The spline's knots. Empty if the effect is linear.
        has_missing_indicator: Whether a missing value has a coefficient of its own.
        is_date: Whether the source column is a date.
        orthogonalization: For each nonlinear column, its coefficients on the rows of `_build_raw_basis`.
        contrast_points: The training values' rounded `CONTRAST_QUANTILES`. They serve only reports, and are not saved.
    """

    kind = "curve"
    is_dense = True
    can_interact = True

    name: str
    clip_range: tuple[float, float]
    fill_value: float
    knots: tuple[float, ...] = ()
    has_missing_indicator: bool = False
    is_date: bool = False
    orthogonalization: tuple[tuple[float, ...], ...] = ()
    contrast_points: tuple[float, ...] = field(default=(), compare=False)

    @classmethod
    def from_values(
        cls,
        name: str,
        values: FloatArray,
        weights: FloatArray,
        knots: FloatArray,
        has_missing_indicator: bool,
        is_date: bool,
    ) -> Self:
        """Build the term for column `name`, orthonormalizing its basis on the training `values` and row `weights`.

        `knots` are in the units of `values`. `has_missing_indicator` adds a column that flags missing values,
        and `is_date` marks `values` as dates for reporting.
        """
        is_observed = ~np.isnan(values)
        observed = values[is_observed]
        clip_range = (float(observed.min()), float(observed.max()))
        fill_value = float(np.average(observed, weights=weights[is_observed]))
        term = cls(name, clip_range, fill_value, tuple(knots.tolist()), has_missing_indicator, is_date)
        weighted_basis = term._build_raw_basis(values) * np.sqrt(weights / weights.sum())
        r_factor = np.linalg.qr(weighted_basis.T, mode="r")
        # Skip the rows for the intercept, the linear column and any indicator, which are not orthogonalized.
        orthogonalization = np.linalg.inv(r_factor).T[2 + has_missing_indicator :]
        return replace(
            term,
            orthogonalization=tuple(map(tuple, orthogonalization.tolist())),
            contrast_points=compute_contrast_points(observed),
        )

    def _impute_and_clip(self, values: FloatArray) -> FloatArray:
        """Replace NaN in `values` by `fill_value`, and clip the other values to `clip_range`."""
        return np.where(np.isnan(values), self.fill_value, np.clip(values, *self.clip_range))

    def _build_raw_basis(self, values: FloatArray) -> FloatArray:
        """Return the intercept, centered linear, indicator and spline columns at `values`, as (columns, rows)."""
        imputed = self._impute_and_clip(values)
        columns: list[np.ndarray] = [np.ones(len(values)), imputed - self.fill_value]
        if self.has_missing_indicator:
            columns.append(np.isnan(values))
        if self.knots:
            columns.extend(build_spline_basis(imputed, np.array(self.knots)))
        return np.array(columns)

    def expand_basis(self, values: FloatArray) -> FloatArray:
        """Return the encoded columns at `values` of the source column, with shape (columns, len(values))."""
        columns: list[np.ndarray] = [self._impute_and_clip(values)]
        if self.has_missing_indicator:
            columns.append(np.isnan(values))
        if self.orthogonalization:
            columns.extend(np.array(self.orthogonalization) @ self._build_raw_basis(values))
        return np.array(columns)

    @property
    def shape_label(self) -> str:
        label = "curve" if self.knots else "line"
        return f"{label} and blank" if self.has_missing_indicator else label

    @property
    def inlier_ranges(self) -> dict[str, tuple[float, float]]:
        return {self.name: self.clip_range}

    @property
    def imputed_column_indices(self) -> tuple[int, ...]:
        return (0, *range(1 + self.has_missing_indicator, len(self.column_names)))

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        """Return the contrasts between percentiles of the spline, the average slope, and missing against the mean.

        `means` and `stds` have one entry per basis column: the linear column first, then any missing indicator.
        `variable` is unused, because the term has only one.
        """
        observed_fraction = 1 - means[1] if self.has_missing_indicator else 1
        slope = build_slope_contrast(means[0], stds[0] / np.sqrt(observed_fraction), self.is_date)
        slope = slope._replace(weights=slope.weights * np.eye(len(means))[0])
        if self.knots:
            contrasts = [
                *self._build_percentile_contrasts(),
                slope._replace(label=f"{slope.label}, on average", is_secondary=True),
            ]
        else:
            contrasts = [slope]
        if self.has_missing_indicator:
            at_missing, at_mean = self.expand_basis(np.array([np.nan, self.fill_value])).T
            contrasts.append(build_value_contrast("missing", "average", at_missing - at_mean, means[1]))
        return contrasts

    def _build_percentile_contrasts(self) -> list[Contrast]:
        """Return the third quartile against the first, then the 10th and the 90th percentile against the median.

        The last two show a U-shaped effect, which is similar at both quartiles.
        """
        low, first_quartile, median, third_quartile, high = self.contrast_points
        quartiles = (third_quartile, first_quartile)
        tail_pairs = [(tail, median) for tail in (low, high) if tail != median and {tail, median} != set(quartiles)]
        tail_contrasts = [self.build_point_contrast(*pair)._replace(is_secondary=True) for pair in tail_pairs]
        return [self.build_point_contrast(*quartiles), *tail_contrasts]

    def build_point_contrast(self, value: float, reference: float) -> Contrast:
        """Return the contrast of the effect at `value` against the effect at `reference`."""
        points = np.array([value, reference])
        value_label, reference_label = (
            format_axis_value(point, self.is_date, is_year_range(points)) for point in points
        )
        at_value, at_reference = self.expand_basis(points).T
        return build_value_contrast(value_label, reference_label, at_value - at_reference)

    def encode(self, frame: pd.DataFrame) -> FloatArray:
        return self.expand_basis(to_dense_columns(frame, [self.name])[0])

    def compute_pieces(self, weights: FloatArray) -> dict[float, FloatArray]:
        """Return the curve `weights` times `expand_basis` as one polynomial between each pair of adjacent knots.

        Each key is the start of a piece, and its value has the coefficients of the powers 0, 1, ... of the distance
        from that start. They are found by interpolation, which is exact. Beyond the outer knots, a piece is linear.
        """
        low, high = self.clip_range
        pieces = {}
        for start, stop in pairwise([low, *sorted(knot for knot in self.knots if low < knot < high), high]):
            is_cubic = min(self.knots, default=high) <= start < max(self.knots, default=low)
            fractions = np.linspace(0, 1, 4 if is_cubic else 2)
            effects = weights @ self.expand_basis(start + fractions * (stop - start))
            coefficients = np.linalg.solve(np.vander(fractions, increasing=True), effects)
            pieces[start] = coefficients / (stop - start or 1.0) ** np.arange(len(fractions))
        return pieces

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        value = builder.get_number(self.name)
        clipped = choose(is_missing(value), self.fill_value, clip(value, *self.clip_range))
        clipped = builder.share(f"{self.name} clipped", clipped)
        (missing_effect,) = (weights @ self.expand_basis(np.array([np.nan]))).tolist()
        branches: list[Operand] = [is_missing(value), missing_effect - center]
        for start, (constant, *slopes) in reversed(self.compute_pieces(weights).items()):
            polynomial = to_node(0)
            for slope in reversed(slopes):
                polynomial = (clipped - start) * (slope + polynomial)
            branches += [clipped >= start, (constant - center) + polynomial]
        return choose(*branches[:-2], branches[-1])

    @property
    def column_names(self) -> list[str]:
        names = [self.name]
        if self.has_missing_indicator:
            names.append(f"{self.name} (blank)")
        names.extend(f"{self.name} (curve {number})" for number in range(1, len(self.orthogonalization) + 1))
        return names

    @property
    def column_types(self) -> dict[str, str]:
        return {self.name: "date" if self.is_date else "number"}

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "span": self.clip_range,
            "fill": self.fill_value,
            "knots": self.knots,
            "blank": self.has_missing_indicator,
            "date": self.is_date,
            "mix": self.orthogonalization,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        low, high, fill_value = parse_finite_floats([*saved["span"], saved["fill"]], 3)
        knots = parse_finite_floats(saved["knots"])
        has_missing_indicator = bool(saved["blank"])
        if len(set(knots)) < len(knots) or len(knots) in (1, 2):
            raise ValueError("expected no knots, or at least 3 distinct knots")
        orthogonalization = tuple(parse_finite_floats(row, len(knots) + has_missing_indicator) for row in saved["mix"])
        name = parse_unique_strings([saved["name"]])[0]
        return cls(name, (low, high), fill_value, knots, has_missing_indicator, bool(saved["date"]), orthogonalization)
