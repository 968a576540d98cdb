"""The Cox (1972) proportional hazards family, with Efron's (1977) approximation for tied times."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from statsmodels.duration.hazard_regression import PHReg

from shortlist.families.base import MIN_EVENTS, MIN_UNIT_CURVATURE, Family, RefitData
from shortlist.families.measures import DifferenceMeasure, Measure
from shortlist.families.partial_likelihood import PartialLikelihood
from shortlist.families.risk_sets import MAX_LOG_RISK, RiskSets, compute_concordance, compute_relative_risk
from shortlist.families.survival_outcome import ENTRY, EVENT, STRATUM, TIME, is_right_censored
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, call, clip
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix


class RiskSetFamily(Family):
    """A family whose likelihood compares rows within risk sets. `survival_outcome` defines the columns of `y`.

    The model has no intercept. The parameter vector contains one for uniformity, and it stays at zero.
    """

    is_additive = False
    is_relative = True
    metric_names = ("c_index",)
    diagnostic_plots = ()

    def get_strata(self, y: FloatArray) -> IntArray | None:
        return y[:, EVENT].astype(np.int64)

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the number of events in `y`."""
        return int(y[:, EVENT].sum())

    def build_imputation_columns(self, y: FloatArray, residuals: FloatArray) -> FloatArray:
        """Return the event status of `y` and the null model's cumulative hazard (White and Royston, 2009).

        The null model's `residuals` are not used.
        """
        cumulative_hazard = self.compute_curvature(y, np.zeros(len(y)), np.ones(len(y)))
        return np.column_stack([y[:, EVENT], cumulative_hazard])

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return compute_relative_risk(eta)

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        return [call("exp", clip(etas[0], -MAX_LOG_RISK, MAX_LOG_RISK))]

    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return RiskSets.from_outcome(y).compute_deviance(eta, weights)

    def compute_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return self.create_gradient_function(y)(eta, weights)

    def create_gradient_function(self, y: FloatArray) -> Callable[[FloatArray, FloatArray], FloatArray]:
        return RiskSets.from_outcome(y).compute_martingale_residuals

    def compute_curvature(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the expected number of events at `eta` in each row of `y`, multiplied by `weights`.

        It bounds the Hessian's diagonal.
        """
        expected_events = weights * y[:, EVENT] - self.compute_gradient(y, eta, weights)
        return np.maximum(expected_events, MIN_UNIT_CURVATURE * weights)

    def get_conditioning_strata(self, y: FloatArray) -> IntArray | None:
        return None if is_right_censored(y) or not y[:, STRATUM].any() else y[:, STRATUM].astype(np.int64)

    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        return np.zeros((*weights.shape[:-1], 1))

    def compute_slope_information(
        self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray
    ) -> FloatArray:
        """Return the information about the coefficients of `x`, for one model of `y` at `eta` under `weights`."""
        return PartialLikelihood(y, eta, weights).compute_information(x)

    def compute_information(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        information = self.compute_slope_information(x, y, eta, weights)
        # The intercept is not identified. Decouple it and give it a positive diagonal, so that its step is zero.
        information[0] = 0.0
        information[:, 0] = 0.0
        information[0, 0] = max(float(weights @ y[:, EVENT]), float(weights.max()))
        return information

    def compute_row_scores(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return PartialLikelihood(y, eta, weights).compute_score_residuals(x)

    @abstractmethod
    def build_statsmodels_model(self, refit: RefitData) -> Any:
        """Return the unfitted statsmodels model of `refit`, without the constant column."""

    def fit_statsmodels(self, refit: RefitData) -> Any:
        if refit.x.shape[1] == 1:
            raise InputError(
                f"No variable is selected, and {self.model_name} has no intercept, so statsmodels has nothing to fit. "
                "Choose a smaller λ, or force a variable in with `keep`.",
                code="statsmodels_empty_model",
            )
        model = self.build_statsmodels_model(refit)
        model.data.ynames = refit.outcome_name
        return model.fit(start_params=refit.parameters[1:])

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        # Subtract 2 because the AIC counts the intercept, which is not a free parameter.
        return -2 * RiskSets.from_outcome(y).compute_saturated_log_likelihood(weights) - 2.0

    def compute_fit_statistics(
        self, deviance: float, null_deviance: float, row_count: int, rank: int
    ) -> dict[str, float]:
        return {"Likelihood ratio χ²": null_deviance - deviance}


@dataclass(frozen=True)
class Cox(RiskSetFamily):
    """A time to event.

    Attributes:
        has_entry: Whether rows have entry times.
        stratum_levels: The label of each stratum code. Empty without strata.
        competing_levels: The status levels that are competing events. The likelihood treats them as censored.
    """

    name = "cox"
    label = "Time to event"
    model_name = "Cox regression"
    ratio_name = "hazard ratio"
    setting_names = ("event", "duration", "entry", "strata", "competing")
    assumption = "proportional hazards"
    prediction_label = "relative risk"

    has_entry: bool = False
    stratum_levels: tuple[str, ...] = ()
    competing_levels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("stratum_levels", "competing_levels"):  # a model file stores them as lists
            object.__setattr__(self, name, tuple(map(str, getattr(self, name))))

    @property
    def parameters(self) -> dict[str, Any]:
        """The fields that differ from those of a right-censored outcome, by name."""
        return {name: value for name, value in super().parameters.items() if value}

    @property
    def held_out_plots(self) -> tuple[str, ...]:  # type: ignore[override]
        """The plots of risks by a horizon. Rows with entry times have no common start from which to measure one."""
        return () if self.has_entry else ("calibration", "roc", "decision")

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        event_count = self.count_effective_rows(y)
        if event_count < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' has {event_count} events. Selection needs at least {MIN_EVENTS}: "
                "check which value `event` names, or add rows with a longer follow-up.",
                code="too_few_events",
            )

    def build_statsmodels_model(self, refit: RefitData) -> Any:
        refit.require_unweighted_mle("PHReg")
        y = refit.y
        # PHReg counts a row as at risk at its entry time, and this family does not.
        entry = np.nextafter(y[:, ENTRY], np.inf) if self.has_entry else None
        strata = y[:, STRATUM] if self.stratum_levels else None
        return PHReg(y[:, TIME], refit.x.iloc[:, 1:], y[:, EVENT], entry=entry, strata=strata, ties="efron")

    def compute_mean_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the deviance of `y` at `eta` per unit of `weights`, with Breslow's approximation for ties.

        cv.glmnet scores with Breslow's approximation whichever one it fits with, so this reproduces its curve and λ.
        """
        return RiskSets.from_outcome(y).compute_deviance(eta, weights, use_efron=False) / weights.sum()

    @property
    def measures(self) -> dict[str, Measure]:
        return {
            "deviance": DifferenceMeasure("deviance", "Partial likelihood deviance", self.compute_mean_deviance),
            "c_index": Measure("c_index", "C-index", compute_concordance, sign=-1),
        }
