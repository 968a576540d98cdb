"""The Poisson, Gamma and Tweedie families, which have a log link and a variance that is a power of the mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln
lazy from statsmodels.genmod.families import family as statsmodels_families
lazy from statsmodels.genmod.families.links import Log

from shortlist.families.base import MIN_EVENTS
from shortlist.families.exponentials import compute_clipped_exp
from shortlist.families.glm import GLM, compute_profile_neg2_log_likelihood
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, exponentiate
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray, IntArray

_MAX_LOG_MEAN = 100.0
_MIN_POISSON_MEAN = 1e-12  # keeps y * log(y) at 0 for a count of 0
# Counts with a larger dispersion are usually close to the negative binomial, whose variance is μ + αμ².
_NEGATIVE_BINOMIAL_DISPERSION = 1.25
# Gamma and Tweedie are offered for a right-skewed outcome with more than this many distinct values in its first rows.
_MAX_DISCRETE_VALUES = 10
_DISTINCT_VALUE_SAMPLE_ROWS = 1000
_MIN_SKEWNESS = 0.5


class LogLinkFamily(GLM):
    """The log link, with a variance proportional to `mean ** power`."""

    power: float
    setting_names: ClassVar[tuple[str, ...]] = ("exposure",)
    is_unbounded = True
    metric_names = ("deviance_explained", "deviance", "rmse")
    diagnostic_plots = ("residuals", "calibration", "influence")
    held_out_plots = ("observed",)
    boosting_loss = "poisson"

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return np.exp(np.minimum(eta, _MAX_LOG_MEAN))

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        return [exponentiate(etas[0], _MAX_LOG_MEAN)]

    def apply_link(self, mean: FloatArray) -> FloatArray:
        return np.log(np.maximum(mean, np.exp(-_MAX_LOG_MEAN)))

    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        exposure = np.exp(offset)
        score_weights = exposure ** (1 - self.power)
        rate = weights @ (y * score_weights) / (weights @ (exposure * score_weights))
        return self.apply_link(rate)[..., None]

    def compute_variance_slope(self, mean: FloatArray) -> FloatArray:
        return np.full_like(mean, 2 - self.power)


class Poisson(LogLinkFamily):
    """A count outcome. The refit's standard errors allow for overdispersion, but not for underdispersion."""

    name = "poisson"
    label = "Count"
    model_name = "Poisson regression"
    ratio_name = "rate ratio"
    power = 1.0

    def apply_link(self, mean: FloatArray) -> FloatArray:
        return np.log(np.maximum(mean, _MIN_POISSON_MEAN))

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return 2 * (y * (self.apply_link(y) - np.minimum(eta, _MAX_LOG_MEAN)) - y + self.compute_mean(eta))

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        mean = compute_clipped_exp(eta, 1, -np.inf, _MAX_LOG_MEAN)
        return y - mean, mean

    def create_statsmodels_family(self) -> Any:
        return statsmodels_families.Poisson()

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        is_invalid = (y < 0) | (y != np.round(y))
        if is_invalid.any():
            raise InputError(
                f"The outcome '{name}' contains {y[is_invalid][0]:g}, but counts must be non-negative integers. "
                "Set `family` to gaussian, or give the count itself with an `exposure` column.",
                code="invalid_count_outcome",
            )
        if np.count_nonzero(y) < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' has events in only {np.count_nonzero(y)} rows. "
                f"Selection needs at least {MIN_EVENTS}: add rows, or count over a longer period.",
                code="too_few_events",
            )

    def estimate_dispersion(self, mean_pearson: float) -> float:
        return max(1.0, mean_pearson)

    def compute_overdispersion_shape(self, mean: FloatArray, dispersion: float) -> FloatArray:
        return mean if dispersion > _NEGATIVE_BINOMIAL_DISPERSION else np.ones_like(mean)

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        return float(-2 * weights @ (y * self.apply_link(y) - y - gammaln(y + 1)))


class ContinuousLogLinkFamily(LogLinkFamily):
    """A non-negative continuous outcome, such as a cost, whose dispersion is estimated."""

    ratio_name = "ratio of means"

    def is_plausible_for(self, y: FloatArray) -> bool:
        """Return whether `y` is continuous and right-skewed."""
        is_continuous = len(np.unique(y[:_DISTINCT_VALUE_SAMPLE_ROWS])) > _MAX_DISCRETE_VALUES
        return is_continuous and bool(np.mean((y - y.mean()) ** 3) > _MIN_SKEWNESS * y.std() ** 3)

    def _compute_mean_power(self, exponent: float, eta: FloatArray) -> FloatArray:
        """Return the mean at `eta` raised to `exponent`, with `eta` clipped to prevent overflow."""
        return compute_clipped_exp(eta, exponent, -_MAX_LOG_MEAN, _MAX_LOG_MEAN)

    def estimate_dispersion(self, mean_pearson: float) -> float:
        return mean_pearson

    def compute_neg2_log_likelihood(self, mean_deviance: FloatArray, row_count: int) -> FloatArray:
        # The extended quasi-likelihood of Nelder and Pregibon (1987).
        return compute_profile_neg2_log_likelihood(mean_deviance, row_count)

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        return np.nan

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        if y.min() < 0:
            raise InputError(
                f"The outcome '{name}' is negative in {np.sum(y < 0):,} rows, which {self.model_name} does not allow. "
                "Correct those rows, or set `family` to gaussian.",
                code="negative_outcome",
            )


class Gamma(ContinuousLogLinkFamily):
    """A strictly positive outcome whose standard deviation is proportional to its mean."""

    name = "gamma"
    label = "Positive continuous (Gamma)"
    model_name = "Gamma regression"
    power = 2.0

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return 2 * (y * self._compute_mean_power(-1, eta) - 1 - np.log(y) + eta)

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        ratio = y * self._compute_mean_power(-1, eta)
        return ratio - 1, ratio

    def create_statsmodels_family(self) -> Any:
        return statsmodels_families.Gamma(Log())

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        super().validate_outcome(y, name)
        if not y.all():
            raise InputError(
                f"The outcome '{name}' is zero in {np.sum(y == 0):,} rows, but Gamma regression needs positive values. "
                "Set `family` to tweedie, which allows zeros.",
                code="zero_outcome",
            )


@dataclass(frozen=True)
class Tweedie(ContinuousLogLinkFamily):
    """A compound Poisson-Gamma outcome: continuous above zero, with a point mass at zero."""

    name = "tweedie"
    label = "Non-negative with zeros (Tweedie)"
    model_name = "Tweedie regression"
    setting_names = ("exposure", "power")
    power: float = 1.5

    def __post_init__(self) -> None:
        if not 1 < self.power < 2:
            raise InputError(
                f"The Tweedie `power` must be strictly between 1 and 2, not {self.power:g}. "
                "For 1, set `family` to poisson; for 2, to gamma.",
                code="invalid_tweedie_power",
            )

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        one_minus_power = 1 - self.power
        two_minus_power = 2 - self.power
        saturated_term = y**two_minus_power / (one_minus_power * two_minus_power)
        outcome_term = y * self._compute_mean_power(one_minus_power, eta) / one_minus_power
        mean_term = self._compute_mean_power(two_minus_power, eta) / two_minus_power
        return 2 * (saturated_term - outcome_term + mean_term)

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        outcome_term = y * self._compute_mean_power(1 - self.power, eta)
        mean_term = self._compute_mean_power(2 - self.power, eta)
        return outcome_term - mean_term, (self.power - 1) * outcome_term + (2 - self.power) * mean_term

    def create_statsmodels_family(self) -> Any:
        return statsmodels_families.Tweedie(Log(), self.power)

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        super().validate_outcome(y, name)
        if np.count_nonzero(y) < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' is positive in only {np.count_nonzero(y)} rows. "
                f"Selection needs at least {MIN_EVENTS}: add rows, or sum over a longer period.",
                code="too_few_events",
            )

    def is_plausible_for(self, y: FloatArray) -> bool:
        """Return whether `y` is continuous, right-skewed and contains a zero."""
        return not y.all() and super().is_plausible_for(y)

    def get_strata(self, y: FloatArray) -> IntArray | None:
        return (y > 0).astype(np.int64)

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the number of positive values in `y`."""
        return int(np.count_nonzero(y))
