"""The binomial family for a proportion of a known number of trials."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from shortlist.families.base import MIN_EVENTS
from shortlist.families.glm import LogitLinkFamily
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True)
class Proportion(LogitLinkFamily):
    """An outcome from 0 to 1. The row weights include the number of trials, so each trial counts as a binary case."""

    name = "share"
    label = "Proportion"
    setting_names = ("trials",)
    metric_names = ("deviance_explained", "deviance", "rmse")
    diagnostic_plots = ("residuals", "calibration", "influence")
    held_out_plots = ("calibration",)
    prediction_label = "expected proportion"
    written: str = "share"  # the unit of the outcome column: "share", "count" or "percent"; a key in model files

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return 2 * (np.logaddexp(0, eta) - y * eta + xlogy(y, y) + xlogy(1 - y, 1 - y))

    def is_plausible_for(self, y: FloatArray) -> bool:
        """Return whether `y` holds fractions from 0 to 1, or integer counts that start at 0 or 1 and exceed 1."""
        has_fractions = (y % 1).any()
        is_proportion = y.max() <= 1 and has_fractions
        is_count = y.max() > 1 and not has_fractions and y.min() <= 1
        return bool(y.min() >= 0 and (is_proportion or is_count))

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        if self.count_effective_rows(y) < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' is above 0% of the trials in {np.count_nonzero(y > 0):,} rows, and below 100% "
                f"in {np.count_nonzero(y < 1):,}. Selection needs at least {MIN_EVENTS} of each: add rows.",
                code="too_few_events",
            )

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the smaller of the numbers of rows of `y` that have a success and that have a failure."""
        return int(min(np.count_nonzero(y > 0), np.count_nonzero(y < 1)))

    def estimate_dispersion(self, mean_pearson: float) -> float:
        return max(1.0, mean_pearson)

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        return float(-2 * weights @ (xlogy(y, y) + xlogy(1 - y, 1 - y)))
