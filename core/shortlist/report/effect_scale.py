"""Conversion of coefficients to reported effects, such as 'odds ratio 5.8 (4.3 to 7.9), Yes against No'."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.outcome import Outcome
from shortlist.report.number_formats import MAX_FIXED_POINT_MAGNITUDE, format_number

ESTIMATE_FIELDS = ["estimate", "ci_low", "ci_high"]
_MAX_EXPONENT = 700.0  # exp() overflows float64 just above 709
_MAX_EXTRA_DECIMALS = 4
_MIN_RELATIVE_WIDTH = 1e-6  # a narrower interval comes from an exact fit, and is omitted
_MIN_FIXED_POINT_EFFECT = 1e-6


@dataclass(frozen=True)
class EffectScale:
    """The scale on which an outcome's effects are reported: a difference, a ratio or a percentage change.

    Attributes:
        label: The title of an axis or a table column.
        noun: The word that starts a formatted effect, such as 'odds ratio' or the outcome's name.
        is_ratio: Whether effects are exponentiated coefficients, which are plotted on a log axis.
        is_percent: Whether effects are percentage changes in a log-transformed outcome.
    """

    label: str
    noun: str
    is_ratio: bool = False
    is_percent: bool = False

    @property
    def null_value(self) -> float:
        """The value on this scale that means no effect."""
        return 1.0 if self.is_ratio else 0.0

    def __call__(self, coefficient: Any) -> Any:
        """Convert `coefficient` (a scalar, array, Series or DataFrame) from the link scale to this scale."""
        if not (self.is_ratio or self.is_percent):
            return coefficient
        clipped = np.clip(coefficient, -_MAX_EXPONENT, _MAX_EXPONENT)
        return np.exp(clipped) if self.is_ratio else 100 * np.expm1(clipped)

    def format_interval(self, estimate: float, low: float, high: float) -> str:
        """Format `estimate` and its bounds `low` and `high`, all already on this scale, as 'estimate (low to high)'.

        The interval's width sets the precision. Up to `_MAX_EXTRA_DECIMALS` decimals are added so that neither
        bound rounds to `null_value`, which would hide whether the interval contains it. Returns an empty string if
        `estimate` is missing.
        """
        if pd.isna(estimate):
            return ""
        unit = "%" if self.is_percent else ""
        sign = "+" if estimate > 0 and not self.is_ratio else ""
        width = high - low
        if not (math.isfinite(width) and width > _MIN_RELATIVE_WIDTH * abs(estimate)):
            return f"{sign}{format_number(estimate)}{unit}"

        base_decimals = self._choose_decimals(estimate, low, high)
        for extra_decimals in range(_MAX_EXTRA_DECIMALS + 1):
            decimals = [count + extra_decimals for count in base_decimals]
            if self.null_value not in (round(low, decimals[1]), round(high, decimals[2])):
                break
        estimate_text, low_text, high_text = map(_format_to_decimals, (estimate, low, high), decimals)
        return f"{sign}{estimate_text}{unit} ({low_text}{unit} to {high_text}{unit})"

    def _choose_decimals(self, estimate: float, low: float, high: float) -> list[int]:
        """Return the number of decimals for `estimate`, `low` and `high`, in that order.

        A difference is rounded to the second significant digit of the shorter half of its interval. A ratio has two
        significant digits (three from 1 to 2), and more if its standard error on the log scale is below 0.01.
        """
        if not self.is_ratio:
            half_width = min(estimate - low, high - estimate) or high - low
            return [max(1 + _find_leading_decimal(half_width), 0)] * 3
        log_se = (math.log(high) - math.log(low)) / 4
        extra_decimals = max(_find_leading_decimal(log_se) - 2, 0)
        decimals = _find_leading_decimal(estimate / 2 if estimate > 1 else estimate) + 1 + extra_decimals
        low_decimals = max(decimals, _find_leading_decimal(low))
        high_decimals = min(decimals, _find_leading_decimal(high) + 2 + extra_decimals)
        return [decimals, low_decimals, high_decimals]

    def format_effect(self, estimate: float, low: float, high: float, contrast: str) -> str:
        """Format the effect of `contrast` from `estimate`, `low` and `high` on the link scale.

        Returns an empty string if `estimate` is missing.
        """
        if pd.isna(estimate):
            return ""
        return f"{self.noun} {self.format_interval(self(estimate), self(low), self(high))}, {contrast}"


def _find_leading_decimal(value: float) -> int:
    """Return the decimal position of the first significant digit of positive `value`: 2 for 0.03, and -1 for 45."""
    return -math.floor(math.log10(value))


def _format_to_decimals(value: float, decimals: int) -> str:
    """Format `value` rounded to `decimals`, which may be negative. Extreme magnitudes use scientific notation."""
    rounded = round(value, decimals)
    if rounded == 0 or _MIN_FIXED_POINT_EFFECT <= abs(rounded) < MAX_FIXED_POINT_MAGNITUDE:
        return f"{rounded:z,.{max(decimals, 0)}f}"
    return f"{rounded:.4g}"


def get_effect_scale(outcome: Outcome) -> EffectScale:
    """Return the scale on which effects on `outcome` are reported."""
    if ratio_name := outcome.family.ratio_name:
        return EffectScale(ratio_name.capitalize(), ratio_name, is_ratio=True)
    if outcome.is_log_transformed:
        return EffectScale(f"% change in {outcome.name}", outcome.name, is_percent=True)
    return EffectScale(f"Change in {outcome.name}", outcome.name)
