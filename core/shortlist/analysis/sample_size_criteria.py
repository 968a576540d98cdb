"""The minimum sample size for developing a prediction model, by the criteria of Riley et al. and Pate et al.

The results equal those of R's pmsampsize 1.1.3, so its rounding of intermediate values is kept.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations

import numpy as np
from scipy import stats
from scipy.special import expit, ndtri, roots_hermitenorm, xlogy

TARGET_SHRINKAGE = 0.9
# The largest difference between the apparent and the adjusted R², as a fraction of the maximum R².
MAX_OPTIMISM = 0.05
RISK_MARGIN = 0.05
MAX_RELATIVE_MARGIN = 0.1
# With this many rows beyond the parameters, the residual standard deviation is within `MAX_RELATIVE_MARGIN`.
RESIDUAL_SD_ROWS = 234
_MAX_ROWS = 10**15
_QUADRATURE_NODE_COUNT = 80
_EVENT_FRACTION_STEPS = 10_000


class Criterion(StrEnum):
    """A requirement on the sample size. Each value is its description for users."""

    SHRINKAGE = "Expected shrinkage of the effects is at most 10%"
    OPTIMISM = "Apparent R² is optimistic by at most 0.05"
    OVERALL_RISK = "Overall risk is estimated within ±0.05"
    RESIDUAL_SD = "Residual standard deviation is estimated within 10%"
    MEAN = "One more row, as in pmsampsize, since the mean's margin of error exceeds 10%"


OVERFITTING_CRITERIA = (Criterion.SHRINKAGE, Criterion.OPTIMISM)


class OutcomeCriteria(ABC):
    """The criteria for one outcome distribution. `r2` is Nagelkerke's R², or the ordinary R² if it is continuous."""

    @abstractmethod
    def count_rows(self, parameter_count: int, r2: float) -> dict[Criterion, int]:
        """Return the rows that each criterion requires for `parameter_count` parameters and an anticipated `r2`."""

    def convert_c_statistic(self, c_statistic: float) -> float | None:
        """Return the `r2` that corresponds to `c_statistic`, or None if this outcome has no such conversion."""
        return None


@dataclass(frozen=True)
class ContinuousCriteria(OutcomeCriteria):
    """The criteria for linear regression on an outcome with this `mean` and `std` (Riley et al., 2019, part I)."""

    mean: float
    std: float

    def count_rows(self, parameter_count: int, r2: float) -> dict[Criterion, int]:
        def meets_shrinkage(row_count: int) -> bool:
            apparent_r2 = (r2 * (row_count - parameter_count - 1) + parameter_count) / (row_count - 1)
            return 1 + (parameter_count - 2) / (row_count * math.log1p(-apparent_r2)) >= TARGET_SHRINKAGE

        shrinkage_rows = parameter_count + 2
        if not meets_shrinkage(shrinkage_rows):
            shrinkage_rows = bisect_left(range(_MAX_ROWS), True, lo=shrinkage_rows, key=meets_shrinkage)
        rows = {
            Criterion.SHRINKAGE: shrinkage_rows,
            Criterion.OPTIMISM: math.ceil(1 + parameter_count * (1 - r2) / MAX_OPTIMISM),
            Criterion.RESIDUAL_SD: RESIDUAL_SD_ROWS + parameter_count,
        }
        # A margin relative to the mean is unattainable for a mean near 0. pmsampsize adds only one row for it.
        row_count = max(rows.values())
        margin = stats.t.ppf(0.975, row_count - parameter_count - 1) * self.std * math.sqrt((1 - r2) / row_count)
        if 0 <= MAX_RELATIVE_MARGIN * self.mean < margin:
            rows[Criterion.MEAN] = row_count + 1
        return rows


@dataclass(frozen=True)
class BinaryCriteria(OutcomeCriteria):
    """The criteria for logistic regression on an event with this `prevalence` (Riley et al., 2019, part II)."""

    prevalence: float

    @property
    def max_r2(self) -> float:
        """The largest possible Cox-Snell R²."""
        return _compute_max_class_r2((self.prevalence, 1 - self.prevalence))

    def count_rows(self, parameter_count: int, r2: float) -> dict[Criterion, int]:
        rows = _count_overfitting_rows(parameter_count, _to_cox_snell(r2, self.max_r2), self.max_r2)
        return rows | {Criterion.OVERALL_RISK: _count_risk_rows(self.prevalence, 1.96)}

    def convert_c_statistic(self, c_statistic: float) -> float:
        """Integrate over a normal linear predictor in each class (Riley et al., 2021), which pmsampsize simulates."""
        separation = math.sqrt(2) * ndtri(c_statistic)
        nodes, weights = roots_hermitenorm(_QUADRATURE_NODE_COUNT)
        log_likelihood_gain = 0.0
        for fraction in (self.prevalence, 1 - self.prevalence):
            log_odds = math.log(fraction / (1 - fraction)) + separation * nodes + separation**2 / 2
            log_likelihood_gain += fraction * np.average(np.log(expit(log_odds) / fraction), weights=weights)
        return -math.expm1(-2 * log_likelihood_gain) / self.max_r2


@dataclass(frozen=True)
class SurvivalCriteria(OutcomeCriteria):
    """The criteria for a time to event that `event_fraction` of the rows have (Riley et al., 2019, part II)."""

    event_fraction: float

    @property
    def max_r2(self) -> float:
        """The largest possible Cox-Snell R²."""
        return _compute_max_survival_r2(self.event_fraction)

    def count_rows(self, parameter_count: int, r2: float) -> dict[Criterion, int]:
        rounded_fraction = math.ceil(self.event_fraction * _EVENT_FRACTION_STEPS) / _EVENT_FRACTION_STEPS
        cox_snell_r2 = _to_cox_snell(r2, self.max_r2)
        return _count_overfitting_rows(parameter_count, cox_snell_r2, _compute_max_survival_r2(rounded_fraction))

    def convert_c_statistic(self, c_statistic: float) -> float:
        """Convert through Royston's D, which gives the likelihood ratio statistic per event."""
        royston_d = 5.5 * (c_statistic - 0.5) + 10.26 * (c_statistic - 0.5) ** 3
        statistic_per_event = math.log1p(math.pi / 8 * royston_d**2)
        return -math.expm1(-self.event_fraction * statistic_per_event) / self.max_r2


@dataclass(frozen=True)
class MultinomialCriteria(OutcomeCriteria):
    """The criteria for classes with these `fractions` (Pate et al., 2023). `r2` also holds for each pair of classes."""

    fractions: tuple[float, ...]

    def count_rows(self, parameter_count: int, r2: float) -> dict[Criterion, int]:
        pair_rows = []
        for first, second in combinations(self.fractions, 2):
            pair_r2 = r2 * BinaryCriteria(first / (first + second)).max_r2
            pair_rows.append(_count_shrinkage_rows(parameter_count, pair_r2, TARGET_SHRINKAGE) / (first + second))
        class_count = len(self.fractions)
        max_r2 = _compute_max_class_r2(self.fractions)
        overall_rows = _count_overfitting_rows((class_count - 1) * parameter_count, r2 * max_r2, max_r2)
        simultaneous_z = -ndtri(0.025 / class_count)
        return {
            Criterion.SHRINKAGE: math.ceil(max(pair_rows)),
            Criterion.OPTIMISM: overall_rows[Criterion.OPTIMISM],
            Criterion.OVERALL_RISK: max(_count_risk_rows(fraction, simultaneous_z) for fraction in self.fractions),
        }


def _compute_max_class_r2(fractions: tuple[float, ...]) -> float:
    """Return the Cox-Snell R² of a perfect prediction of classes with these `fractions`."""
    return -math.expm1(2 * xlogy(fractions, fractions).sum())


def _compute_max_survival_r2(event_fraction: float) -> float:
    """Return the largest Cox-Snell R² of an exponential survival model with `event_fraction` events per row."""
    return -math.expm1(2 * event_fraction * (math.log(event_fraction) - 1))


def _to_cox_snell(r2: float, max_r2: float) -> float:
    """Return Nagelkerke's `r2` times `max_r2`, rounded to three decimals unless that gives 0."""
    return round(r2 * max_r2, 3) or r2 * max_r2


def _count_shrinkage_rows(parameter_count: int, cox_snell_r2: float, shrinkage: float) -> int:
    """Return the rows at which `parameter_count` parameters with `cox_snell_r2` have the expected `shrinkage`."""
    return math.ceil(parameter_count / ((shrinkage - 1) * math.log1p(-cox_snell_r2 / shrinkage)))


def _count_overfitting_rows(parameter_count: int, cox_snell_r2: float, max_r2: float) -> dict[Criterion, int]:
    """Return the rows for `OVERFITTING_CRITERIA`, given `parameter_count`, `cox_snell_r2` and its bound `max_r2`."""
    shrinkage_by_criterion = {
        Criterion.SHRINKAGE: TARGET_SHRINKAGE,
        Criterion.OPTIMISM: cox_snell_r2 / (cox_snell_r2 + MAX_OPTIMISM * max_r2),
    }
    return {
        criterion: _count_shrinkage_rows(parameter_count, cox_snell_r2, shrinkage)
        for criterion, shrinkage in shrinkage_by_criterion.items()
    }


def _count_risk_rows(risk: float, z: float) -> int:
    """Return the rows at which `z` standard errors of the proportion `risk` equal `RISK_MARGIN`."""
    return math.ceil((z / RISK_MARGIN) ** 2 * (risk * (1 - risk)))
