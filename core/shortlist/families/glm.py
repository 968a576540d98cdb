"""Generalized linear models: the base class, and the Gaussian and binomial families."""

import warnings
from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd
lazy from statsmodels.genmod import generalized_linear_model
lazy from statsmodels.genmod.families import family as statsmodels_families
lazy from statsmodels.regression.linear_model import OLS, WLS

from shortlist.families.base import MIN_EVENTS, MIN_UNIT_CURVATURE, Family, RefitData
from shortlist.families.exponentials import compute_logistic_derivatives
from shortlist.families.measures import MIN_PROBABILITY, Measure, compute_auc, compute_error_rate
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, apply_logistic
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix

_MAX_HELD_OUT_LOGIT = float(np.log(1 / MIN_PROBABILITY - 1))
_MAX_EXPONENT = 500.0  # keeps exp() finite
_MIN_LINK_PROBABILITY = 1e-12  # keeps the logit finite


class GLM(Family):
    """A family with one linear predictor, whose loss is a sum over rows."""

    has_diagonal_hessian = True

    @abstractmethod
    def apply_link(self, mean: FloatArray) -> FloatArray:
        """Return the linear predictor that corresponds to `mean`."""

    @abstractmethod
    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the unweighted deviance of each row of `y` at `eta`."""

    @abstractmethod
    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the first and the negated second derivative in `eta` of the log-likelihood of each row of `y`.

        They are unweighted.
        """

    @abstractmethod
    def create_statsmodels_family(self) -> Any:
        """Return the statsmodels family object with the same link and variance function."""

    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return self.compute_unit_deviance(y, eta) @ weights

    def compute_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return weights * self.compute_derivatives(y, eta)[0]

    def compute_curvature(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        # The second derivative is linear in y, so its expectation is its value at the mean.
        expected_curvature = self.compute_derivatives(self.compute_mean(eta), eta)[1]
        return weights * np.maximum(expected_curvature, MIN_UNIT_CURVATURE)

    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        return self.apply_link(weights @ y / weights.sum(axis=-1))[..., None]

    def compute_variance_slope(self, mean: FloatArray) -> FloatArray:
        """Return d log(curvature) / d eta at `mean`. With a canonical link, this is the variance function's slope."""
        return np.zeros_like(mean)

    def compute_firth_gradient(
        self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray, covariance_root: FloatArray
    ) -> FloatArray:
        """Return the derivative of Firth's penalty in `eta`, in closed form from each row's leverage.

        The leverage is computed from the rows of `x`, the curvature of `y` under `weights`, and
        `covariance_root`, a square root of the inverse information.
        """
        leverage = self.compute_curvature(y, eta, weights) * x.sum_squared_combinations(covariance_root)
        return leverage * self.compute_variance_slope(self.compute_mean(eta)) / 2

    def fit_statsmodels(self, refit: RefitData) -> Any:
        outcome = pd.Series(refit.y, refit.x.index, name=refit.outcome_name)
        model = generalized_linear_model.GLM(
            outcome, refit.x, self.create_statsmodels_family(), refit.offset, var_weights=refit.weights
        )
        if not refit.is_firth_corrected:
            with warnings.catch_warnings(action="ignore"):  # statsmodels warns of fitted probabilities near 0 or 1
                return model.fit(refit.parameters, wls_method="qr")
        # Under separation statsmodels cannot compute a covariance, so the results object is built from Firth's fit.
        results = generalized_linear_model.GLMResults(model, refit.parameters, refit.covariance, 1.0)
        results.method = "Firth"
        results.fit_history = {"iteration": 0}
        return generalized_linear_model.GLMResultsWrapper(results)


class Gaussian(GLM):
    """A continuous outcome, fitted by least squares."""

    name = "gaussian"
    label = "Continuous"
    model_name = "linear regression"
    setting_names = ("log_outcome",)
    is_quadratic = True
    is_unbounded = True
    metric_names = ("r2", "rmse")
    diagnostic_plots = ("residuals", "qq", "influence")
    held_out_plots = ("observed",)
    inverse_link_text = "score"
    boosting_loss = "squared_error"

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return eta

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        return etas

    def apply_link(self, mean: FloatArray) -> FloatArray:
        return mean

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return (y - eta) ** 2

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return y - eta, np.ones(eta.shape[-1])

    def create_statsmodels_family(self) -> Any:
        return statsmodels_families.Gaussian()

    def fit_statsmodels(self, refit: RefitData) -> Any:
        outcome = pd.Series(refit.y, refit.x.index, name=refit.outcome_name)
        if (refit.weights == 1).all():
            model = OLS(outcome, refit.x, hasconst=True)
        else:
            model = WLS(outcome, refit.x, refit.weights, hasconst=True)
        return model.fit(method="qr")

    def get_predictor_scale(self, residual_std: FloatArray) -> FloatArray:
        return residual_std

    def estimate_dispersion(self, mean_pearson: float) -> float:
        return mean_pearson

    def compute_neg2_log_likelihood(self, mean_deviance: FloatArray, row_count: int) -> FloatArray:
        return compute_profile_neg2_log_likelihood(mean_deviance, row_count)

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        return float(np.sum(np.log(2 * np.pi / weights) + 1))

    def compute_fit_statistics(
        self, deviance: float, null_deviance: float, row_count: int, rank: int
    ) -> dict[str, float]:
        residual_variance = deviance / (row_count - rank)
        return {
            "R²": 1 - deviance / null_deviance,
            "Adjusted R²": 1 - residual_variance * (row_count - 1) / null_deviance,
            "Residual SD": residual_variance**0.5,
        }

    @property
    def measures(self) -> dict[str, Measure]:
        return {"deviance": Measure("deviance", "Mean squared error", self.compute_mean_deviance)}


class LogitLinkFamily(GLM):
    """The logit link with the binomial variance function, for binary outcomes and proportions."""

    model_name = "logistic regression"
    ratio_name = "odds ratio"
    inverse_link_text = "1 / (1 + exp(−score))"

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        denominator = np.exp(np.minimum(-eta, _MAX_EXPONENT))
        denominator += 1
        # In place, except for a scalar, which cannot be an `out` argument.
        return np.reciprocal(denominator, out=denominator if denominator.ndim else None)

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        return [apply_logistic(etas[0])]

    def apply_link(self, mean: FloatArray) -> FloatArray:
        mean = np.clip(mean, _MIN_LINK_PROBABILITY, 1 - _MIN_LINK_PROBABILITY)
        return np.log(mean / (1 - mean))

    def compute_derivatives(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return compute_logistic_derivatives(y, eta)

    def compute_variance_slope(self, mean: FloatArray) -> FloatArray:
        return 1 - 2 * mean

    def create_statsmodels_family(self) -> Any:
        return statsmodels_families.Binomial()


class Binomial(LogitLinkFamily):
    """A binary outcome, coded as 1 for the event and 0 otherwise."""

    name = "binomial"
    label = "Binary"
    setting_names = ("event",)
    metric_names = ("auc", "deviance", "error_rate", "brier")
    diagnostic_plots = ("roc", "calibration", "influence")
    held_out_plots = ("calibration", "roc", "decision")
    prediction_label = "probability"
    boosting_loss = "log_loss"

    def compute_unit_deviance(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        return 2 * np.logaddexp(0, eta * (1 - 2 * y))

    def compute_mean_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the mean deviance of `y` at `eta` under `weights`, with probabilities bounded by `MIN_PROBABILITY`."""
        wrong_class_logit = np.clip(eta * (1 - 2 * y), -_MAX_HELD_OUT_LOGIT, _MAX_HELD_OUT_LOGIT)
        return 2 * np.log(1 + np.exp(wrong_class_logit)) @ weights / weights.sum()

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        if self.count_effective_rows(y) < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' has {int(y.sum())} events and {int(len(y) - y.sum())} non-events. "
                f"Selection needs at least {MIN_EVENTS} of each: add rows, or set `event` to a more frequent level.",
                code="too_few_events",
            )

    def get_strata(self, y: FloatArray) -> IntArray | None:
        return y.astype(np.int64)

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the size of the smaller class of `y`."""
        return int(min(y.sum(), len(y) - y.sum()))

    @property
    def measures(self) -> dict[str, Measure]:
        return super().measures | {
            "auc": Measure("auc", "AUC", compute_auc, sign=-1),
            "error_rate": Measure("error_rate", "Error rate", compute_error_rate),
        }


def compute_profile_neg2_log_likelihood(mean_deviance: FloatArray, row_count: int) -> FloatArray:
    """Return -2 log-likelihood maximized over the dispersion, up to a constant.

    It is `row_count` times the logarithm of `mean_deviance`.
    """
    return row_count * np.log(np.maximum(mean_deviance, np.finfo(float).tiny))
