"""Locally weighted conformal prediction intervals, calibrated on held-out errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_list
from shortlist.terms.base import parse_finite_floats
from shortlist.utils.arrays import FloatArray

COVERAGE_LEVELS = (0.8, 0.9, 0.95)
DEFAULT_COVERAGE = 0.9
MAX_BINS = 8
MIN_ROWS_PER_BIN = 60
# The lower bound on a bin's error scale, as a fraction of the overall mean absolute error.
_MIN_RELATIVE_ERROR_SCALE = 0.05
# An error this many times the 95th percentile, as a mistyped outcome gives, would determine its bin's scale alone.
_MAX_RELATIVE_ERROR = 10


def _winsorize_magnitudes(magnitudes: FloatArray) -> FloatArray:
    """Replace each of `magnitudes` above `_MAX_RELATIVE_ERROR` times their 95th percentile by the largest other."""
    is_ordinary = magnitudes <= _MAX_RELATIVE_ERROR * np.quantile(magnitudes, 0.95)
    return np.minimum(magnitudes, magnitudes.max(where=is_ordinary, initial=0))


def count_required_rows(level: float) -> int:
    """Return the smallest n for which (n - 1) / (n + 1), the coverage of the range of n errors, reaches `level`."""
    return round((1 + level) / (1 - level))


def list_supported_levels(weights: FloatArray) -> tuple[float, ...]:
    """Return the `COVERAGE_LEVELS` that rows with `weights` can calibrate, by Kish's effective sample size."""
    effective_row_count = round(float(weights.sum() ** 2 / (weights @ weights)))
    return tuple(level for level in COVERAGE_LEVELS if count_required_rows(level) <= effective_row_count)


@dataclass(frozen=True)
class ConformalIntervals:
    """Quantiles of the errors divided by a local error scale, so that the intervals widen where errors are larger.

    Attributes:
        bin_centers: The median prediction of each bin, in increasing order.
        error_scales: The mean absolute error in each bin.
        lower_quantiles: The lower quantile of the scaled errors, for each of `levels`.
        upper_quantiles: The upper quantile of the scaled errors, for each of `levels`.
        lower_bound: 0 if the outcome was never negative, and otherwise None.
    """

    bin_centers: tuple[float, ...]
    error_scales: tuple[float, ...]
    lower_quantiles: tuple[float, ...]
    upper_quantiles: tuple[float, ...]
    lower_bound: float | None = None

    @property
    def levels(self) -> tuple[float, ...]:
        """The leading `COVERAGE_LEVELS` for which there were enough rows."""
        return COVERAGE_LEVELS[: len(self.lower_quantiles)]

    @classmethod
    def from_predictions(
        cls, y: FloatArray, predictions: FloatArray, weights: FloatArray, levels: tuple[float, ...] | None = None
    ) -> Self:
        """Calibrate the intervals on outcomes `y`, their held-out `predictions` and the row `weights`.

        `levels` are the leading `COVERAGE_LEVELS` to calibrate; by default, those that the rows support.
        """
        errors = y - predictions
        bin_count = np.clip(len(y) // MIN_ROWS_PER_BIN, 1, MAX_BINS)
        bins = np.array_split(np.argsort(predictions), bin_count)
        bin_centers = [float(np.median(predictions[rows])) for rows in bins]
        magnitudes = _winsorize_magnitudes(np.abs(errors))
        min_error_scale = max(_MIN_RELATIVE_ERROR_SCALE * float(magnitudes.mean()), 1e-300)
        error_scales = [max(float(magnitudes[rows].mean()), min_error_scale) for rows in bins]

        scaled_errors = errors / np.interp(predictions, bin_centers, error_scales)
        order = np.argsort(scaled_errors)
        # With equal weights, the i-th smallest of n errors exceeds a new error with probability i / (n + 1).
        weighted_ranks = np.cumsum(weights[order]) + (weights.mean() - weights[order]) / 2
        probabilities = weighted_ranks / (weights.sum() + weights.mean())
        half_coverages = 0.5 * np.array(levels or list_supported_levels(weights))
        lower_quantiles = np.interp(0.5 - half_coverages, probabilities, scaled_errors[order])
        upper_quantiles = np.interp(0.5 + half_coverages, probabilities, scaled_errors[order])
        return cls(
            bin_centers=tuple(bin_centers),
            error_scales=tuple(error_scales),
            lower_quantiles=tuple(lower_quantiles.tolist()),
            upper_quantiles=tuple(upper_quantiles.tolist()),
            lower_bound=0.0 if y.min() >= 0 else None,
        )

    def compute_bounds(self, predictions: FloatArray, level: float = DEFAULT_COVERAGE) -> FloatArray:
        """Return the lower and upper interval bounds for `predictions` at coverage `level`, with shape (2, rows).

        Raises:
            InputError: If `level` is not in `levels`.
        """
        if level not in COVERAGE_LEVELS:
            supported_levels = format_list(list(map(str, COVERAGE_LEVELS)))
            raise InputError(
                f"The supported coverage levels of a prediction interval are {supported_levels}, not {level!r}.",
                code="invalid_interval_level",
            )
        if level not in self.levels:
            raise InputError(
                f"A {level:.0%} prediction interval needs at least {count_required_rows(level)} training rows, or "
                f"more with unequal weights. This model had fewer, so use a level of {self.levels[-1]} or less.",
                code="too_few_rows_for_interval_level",
            )
        index = COVERAGE_LEVELS.index(level)
        error_scales = np.interp(predictions, self.bin_centers, self.error_scales)
        bounds = predictions + np.outer([self.lower_quantiles[index], self.upper_quantiles[index]], error_scales)
        return bounds if self.lower_bound is None else np.maximum(bounds, self.lower_bound)

    def to_json(self) -> dict[str, Any]:
        """Return the `intervals` entry of model.json."""
        return {
            "predictions": self.bin_centers,
            "sizes": self.error_scales,
            "low": self.lower_quantiles,
            "high": self.upper_quantiles,
            "floor": self.lower_bound,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load intervals from `saved`, the output of `to_json`. Raise `TypeError` or `ValueError` if malformed."""
        bin_centers = parse_finite_floats(saved["predictions"])
        lower_quantiles = parse_finite_floats(saved["low"])
        if not 0 < len(lower_quantiles) <= len(COVERAGE_LEVELS):
            raise ValueError(f"expected 1 to {len(COVERAGE_LEVELS)} quantiles, not {len(lower_quantiles)}")
        return cls(
            bin_centers=bin_centers,
            error_scales=parse_finite_floats(saved["sizes"], len(bin_centers) or 1),
            lower_quantiles=lower_quantiles,
            upper_quantiles=parse_finite_floats(saved["high"], len(lower_quantiles)),
            lower_bound=None if saved["floor"] is None else parse_finite_floats([saved["floor"]])[0],
        )
