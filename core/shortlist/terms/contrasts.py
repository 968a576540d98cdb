"""Contrasts: the linear combinations of coefficients by which a variable's effect is reported."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.utils.arrays import FloatArray

# (length in days, name), from the longest period to the shortest.
_PERIODS = ((365.25, "year"), (30.4375, "month"), (7.0, "week"), (1.0, "day"), (1 / 24, "hour"))
_SECONDS_PER_DAY = 86400
# A slope is reported per unit if the column's standard deviation is in this range.
_MIN_STD_FOR_UNIT_STEP = 0.3
_MAX_STD_FOR_UNIT_STEP = 50
_MIN_YEAR = 1500
_MAX_YEAR = 2100
# The quantiles of a numeric variable between which a nonlinear effect is reported.
CONTRAST_QUANTILES = (0.1, 0.25, 0.5, 0.75, 0.9)


class Contrast(NamedTuple):
    """One reported effect of a variable.

    Attributes:
        label: The display text, such as "per 10", "Yes against No" or "65 against 30".
        weights: The effect is the dot product of these with the coefficients of the variable's columns.
        value: The level or value that is compared. Empty for a slope.
        reference: The level or value that `value` is compared with. Empty for a slope.
        row_fraction: The fraction of rows that have `value`, if it is a level. Otherwise NaN.
        classes: For a multiclass outcome, the classes whose odds the effect refers to.
        is_secondary: Whether it only supplements the variable's other contrasts, so that the effect table omits it.
    """

    label: str
    weights: FloatArray
    value: str = ""
    reference: str = ""
    row_fraction: float = np.nan
    classes: tuple[str, ...] = ()
    is_secondary: bool = False

    @property
    def is_slope(self) -> bool:
        """Whether the contrast is a step along a linear effect, rather than a comparison of two values."""
        return not self.value

    def expand_for_classes(self, classes: tuple[str, ...], class_weights: FloatArray) -> Contrast:
        """Return the contrast for a comparison of `classes`, whose `class_weights` apply to each column's slopes."""
        label = append_class_labels(self.label, classes)
        return self._replace(label=label, weights=np.kron(self.weights, class_weights), classes=classes)


def append_class_labels(label: str, classes: tuple[str, ...]) -> str:
    """Return `label` followed by the compared `classes`, if there are any."""
    return f"{label}, for {' rather than '.join(classes)}" if classes else label


def build_value_contrast(value: str, reference: str, weights: FloatArray, row_fraction: float = np.nan) -> Contrast:
    """Return the contrast of `value` against `reference`, with `weights` on the variable's columns.

    `row_fraction` is the fraction of rows that have `value`, or NaN if that does not apply.
    """
    return Contrast(f"{value} against {reference}", weights, value, reference, row_fraction)


def build_slope_contrast(mean: float, std: float, is_date: bool = False) -> Contrast:
    """Return the contrast for one step along a linear effect, for a column with `mean` and `std`.

    The step is one unit, or a power of ten if `std` is far from 1, or a calendar period if `is_date`. A 0/1 column,
    recognized by its Bernoulli variance, is reported as 1 against 0.
    """
    if is_date:
        days, period = next((period for period in _PERIODS if period[0] <= 2 * std), _PERIODS[-1])
        return Contrast(f"per {period}", np.array([days]))
    if np.isclose(std**2, mean * (1 - mean), rtol=1e-6, atol=0):
        return build_value_contrast("1", "0", np.ones(1), mean)
    uses_unit_step = _MIN_STD_FOR_UNIT_STEP <= std < _MAX_STD_FOR_UNIT_STEP or not std
    step = 1.0 if uses_unit_step else 10.0 ** np.floor(np.log10(2 * std))
    return Contrast(f"per {format_axis_value(step)}", np.array([step]))


def round_step_up_to_one(contrast: Contrast) -> Contrast:
    """Rescale a slope `contrast` whose step is less than 1 to a step of 1, as an integer column requires."""
    if not contrast.is_slope:
        return contrast
    step = contrast.weights[0]
    if step >= 1:
        return contrast
    return Contrast(contrast.label.replace(format_axis_value(step), "1", 1), contrast.weights / step)


def round_to_range(value: float, value_range: float) -> float:
    """Round `value` to the second significant digit of `value_range`. Return it unchanged if `value_range` is 0."""
    return round(value, 1 - math.floor(math.log10(value_range))) if value_range else value


def compute_contrast_points(values: FloatArray) -> tuple[float, ...]:
    """Return the `CONTRAST_QUANTILES` of the non-missing `values`, rounded to the scale of their interquartile range.

    If ties make the two quartiles equal, the quantiles are those of the values without that tie, and the tied value
    replaces the nearer quartile.
    """
    points = np.quantile(values, CONTRAST_QUANTILES, method="nearest")
    tied_value = points[1]
    if tied_value == points[3] and (values != tied_value).any():
        points = np.quantile(values[values != tied_value], CONTRAST_QUANTILES, method="nearest")
        lower, upper = sorted([tied_value, points[2]])
        points = np.array([min(points[0], lower), lower, tied_value, upper, max(points[4], upper)])
    rounded = [round_to_range(point, points[3] - points[1]) for point in points.tolist()]
    return tuple(np.clip(rounded, values.min(), values.max()).tolist())


def is_year_range(values: FloatArray) -> bool:
    """Return whether all `values` could be calendar years, which are formatted without a thousands separator."""
    return bool(np.min(values) >= _MIN_YEAR and np.max(values) <= _MAX_YEAR)


def format_axis_value(value: float, is_date: bool = False, is_year: bool = False) -> str:
    """Format a predictor's `value`: as a date if `is_date` (days since 1970), or with no separator if `is_year`."""
    if is_date:
        return str(pd.Timestamp(round(value * _SECONDS_PER_DAY), unit="s")).removesuffix(" 00:00:00")
    return f"{value:z.10g}" if is_year else f"{value:z,.12g}"
