"""The proportional odds model for ordered classes (McCullagh, 1980).

Predictor k is the log odds that the class is above class k. The predictors share their slopes, and their intercepts
decrease. For a row of class k, let a be predictor k - 1 and b be predictor k. Its probability, expit(a) - expit(b),
is evaluated as the product expit(a) * expit(-b) * (1 - exp(b - a)), whose last factor depends only on the intercepts.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import block_array, diags_array, eye_array
from scipy.special import expit, log_expit, logit
lazy from statsmodels.base.model import LikelihoodModelResults
lazy from statsmodels.miscmodels import ordinal_model

from shortlist.families.base import (
    MIN_EVENTS,
    MIN_UNIT_CURVATURE,
    RefitData,
    StatsmodelsParameters,
    TermGradient,
    TermGradientFunction,
)
from shortlist.families.categorical import CategoricalFamily
from shortlist.families.exponentials import MAX_EXPONENT, compute_clipped_exp
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, apply_logistic
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import FloatArray
from shortlist.utils.model_matrix import ModelMatrix

# Intercepts that cross during an overlong step are treated as this far apart, which gives a large but finite loss.
MIN_INTERCEPT_GAP = 1e-10
MAX_INTERCEPT_GAP = 300.0  # replaces the infinite gaps of the first and last class


class Ordinal(CategoricalFamily):
    """The ordinal family, with `classes` in increasing order."""

    name = "ordinal"
    label = "Ordinal"
    model_name = "ordinal regression"
    ratio_name = "odds ratio"
    setting_names = ("order",)
    assumption = "proportional odds"
    is_ordered = True
    is_additive = False  # a class may be absent from one chunk but not from the table
    inverse_link_text = "1 / (1 + exp(−score)) for the probability of a higher level"
    metric_names = ("deviance_explained", "deviance", "error_rate")
    diagnostic_plots = ()

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        row_count = self.count_effective_rows(y)
        if row_count < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' has only {row_count} rows outside its most frequent level. "
                f"Selection needs at least {MIN_EVENTS}: add rows.",
                code="too_few_events",
            )

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the number of rows outside the most frequent class of `y`."""
        return len(y) - int(np.bincount(y.astype(np.int64)).max())

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        return -np.diff(expit(eta), axis=-2, prepend=1.0, append=0.0)

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        tails = [builder.share("probability above threshold", apply_logistic(eta)) for eta in etas]
        return [1 - tails[0], *(lower - upper for lower, upper in pairwise(tails)), tails[-1]]

    def _get_adjacent_logits(self, y: FloatArray, eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return from `eta` each row's log odds of a class of at least `y`, and of a class above `y`."""
        level = y.astype(np.int64)
        top_level = self.intercept_count
        flat_eta = eta.reshape(*eta.shape[:-2], -1)
        indices = level * len(y) + np.arange(len(y))
        logit_at_least = flat_eta.take(indices - len(y), axis=-1, mode="clip")
        logit_above = flat_eta.take(indices, axis=-1, mode="clip")
        return np.where(level > 0, logit_at_least, np.inf), np.where(level < top_level, logit_above, -np.inf)

    def _compute_intercept_gaps(self, eta: FloatArray) -> FloatArray:
        """Return for each class the difference between the intercepts that bound it, from the first row of `eta`."""
        gaps = np.full((*eta.shape[:-2], len(self.classes)), MAX_INTERCEPT_GAP)
        gaps[..., 1:-1] = (eta[..., :-1, 0] - eta[..., 1:, 0]).clip(MIN_INTERCEPT_GAP, MAX_INTERCEPT_GAP)
        return gaps

    def _compute_log_gap_factors(self, eta: FloatArray) -> FloatArray:
        """Return log(1 - exp(-gap)) for each class's intercept gap in `eta`."""
        return np.log(-np.expm1(-self._compute_intercept_gaps(eta)))

    def _compute_pseudo_weights(self, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the weight that `sum_class_weights` adds to each class absent from `y`, to keep intercepts apart.

        A class is absent if its rows' `weights` sum to 0.
        """
        return self.sum_class_weights(y, weights) - weights @ self.encode_one_hot(y).T

    def compute_log_probability(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        logit_at_least, logit_above = self._get_adjacent_logits(y, eta)
        log_gap_factors = self._compute_log_gap_factors(eta)[..., y.astype(np.int64)]
        return log_expit(logit_at_least) + log_expit(-logit_above) + log_gap_factors

    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        pseudo_log_likelihood = self._compute_log_gap_factors(eta) @ self._compute_pseudo_weights(y, weights)
        return super().compute_total_deviance(y, eta, weights) - 2 * pseudo_log_likelihood

    def compute_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return self.create_gradient_function(y)(eta, weights)

    def create_gradient_function(self, y: FloatArray) -> Callable[[FloatArray, FloatArray], FloatArray]:
        indicators = self.encode_one_hot(y)
        level = y.astype(np.int64)

        def compute_gradient(eta: FloatArray, weights: FloatArray) -> FloatArray:
            logit_at_least, logit_above = self._get_adjacent_logits(y, eta)
            gap_derivatives = 1 / np.expm1(self._compute_intercept_gaps(eta))
            row_gap_derivatives = gap_derivatives.take(level, axis=-1)
            gradient = (weights * (expit(-logit_at_least) + row_gap_derivatives))[..., None, :] * indicators[1:]
            gradient -= (weights * (expit(logit_above) + row_gap_derivatives))[..., None, :] * indicators[:-1]
            if not (weights @ indicators.T).all():
                # The pseudo-weights' term depends only on the gaps, which are read from the first row.
                gradient[..., 0] += np.diff(self._compute_pseudo_weights(y, weights) * gap_derivatives)
            return gradient

        return compute_gradient

    def compute_slope_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        logit_at_least, logit_above = self._get_adjacent_logits(y, eta)
        return weights * (expit(-logit_at_least) - expit(logit_above))

    def _compute_adjacent_curvatures(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> list[FloatArray]:
        """Return each row's curvature in each of its two logits, multiplied by `weights`.

        The logits are those that `_get_adjacent_logits` takes from `eta` for the classes `y`.
        """
        probabilities = map(expit, self._get_adjacent_logits(y, eta))
        return [weights * probability * (1 - probability) for probability in probabilities]

    def compute_curvature(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        curvature_at_least, curvature_above = self._compute_adjacent_curvatures(y, eta, weights)
        return np.maximum(curvature_at_least + curvature_above, MIN_UNIT_CURVATURE * weights)

    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        cumulative_weights = np.cumsum(self.sum_class_weights(y, weights), axis=-1)
        return -logit(cumulative_weights[..., :-1] / cumulative_weights[..., -1:])

    def unpack_parameters(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        return parameters[..., : self.intercept_count], parameters[..., self.intercept_count :]

    def compute_linear_predictor(self, x: ModelMatrix, parameters: FloatArray) -> FloatArray:
        intercepts, _ = self.unpack_parameters(parameters)
        coefficients = parameters[..., self.intercept_count - 1 :].copy()
        coefficients[..., 0] = 0.0
        return x.combine_columns(coefficients)[..., None, :] + intercepts[..., None]

    def compute_score(self, x: ModelMatrix, gradient: FloatArray) -> FloatArray:
        slope_scores = x.dot_columns(gradient.sum(axis=-2))[..., 1:]
        return np.concatenate([gradient.sum(axis=-1), slope_scores], axis=-1)

    def create_term_gradient_function(self, y: FloatArray) -> TermGradientFunction:
        """Return the gradient from the two logits of each row of `y`, without forming every linear predictor."""
        indicators = self.encode_one_hot(y).T
        level = y.astype(np.int64)
        adjacent_levels = np.array([level, level + 1])

        def compute_term_gradient(intercepts: FloatArray, terms: FloatArray, weights: FloatArray) -> TermGradient:
            bounds = np.full((len(intercepts), len(self.classes) + 1), np.inf)
            bounds[:, 1:-1] = intercepts
            bounds[:, -1] = -np.inf
            logits = bounds.take(adjacent_levels, axis=1) + terms
            logits[:, 1] *= -1
            # The weighted probabilities of a lower class than the row's own, and of a higher one.
            tails = weights[:, None] / (1 + compute_clipped_exp(logits, 1, -MAX_EXPONENT, MAX_EXPONENT))
            class_sums = tails @ indicators
            class_weights: FloatArray = weights @ indicators
            if not class_weights.all():
                class_weights = self.sum_class_weights(y, weights)
            gap_terms = class_weights / np.expm1(self._compute_intercept_gaps(intercepts[..., None]))
            intercept_gradient = (class_sums[:, 0] + gap_terms)[:, 1:] - (class_sums[:, 1] + gap_terms)[:, :-1]
            return intercept_gradient, tails[:, :1] - tails[:, 1:]

        return compute_term_gradient

    def compute_information(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        curvature_at_least, curvature_above = self._compute_adjacent_curvatures(y, eta, weights)
        indicators = self.encode_one_hot(y)
        intercept_products = x.dot_columns(curvature_at_least * indicators[1:] + curvature_above * indicators[:-1])
        gap_curvatures = self.sum_class_weights(y, weights) / (2 * np.sinh(self._compute_intercept_gaps(eta) / 2)) ** 2
        differences = np.diff(np.eye(len(self.classes)))
        intercept_block = np.diag(intercept_products[:, 0]) + differences.T * gap_curvatures @ differences
        cross_block = intercept_products[:, 1:]
        slope_block = x.compute_gram(curvature_at_least + curvature_above)[1:, 1:]
        return np.block([[intercept_block, cross_block], [cross_block.T, slope_block]])

    def compute_row_scores(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        gradient = self.compute_gradient(y, eta, weights)
        return np.vstack([gradient, x.to_dense()[1:] * gradient.sum(axis=0)])

    def convert_to_statsmodels(self, parameters: FloatArray, column_names: list[str]) -> StatsmodelsParameters:
        """Return the slopes of `parameters`, the first threshold, and the logs of the gaps between thresholds.

        `column_names` starts with the constant's name, which is unused.
        """
        intercepts, slopes = self.unpack_parameters(parameters)
        gaps = -np.diff(intercepts)
        threshold_jacobian = diags_array(
            [-1 / np.append(1.0, gaps), 1 / gaps], offsets=[0, -1], shape=(len(intercepts), len(intercepts))
        )
        return StatsmodelsParameters(
            names=[*column_names[1:], *(f"{lower}/{upper}" for lower, upper in pairwise(self.classes))],
            values=np.concatenate([slopes, -intercepts[:1], np.log(gaps)]),
            source_indices=np.roll(np.arange(len(parameters)), -len(intercepts)),
            jacobian=block_array([[None, eye_array(len(slopes))], [threshold_jacobian, None]], format="csr"),
        )

    def fit_statsmodels(self, refit: RefitData) -> Any:
        """Return `OrderedModel` results with the converged parameters and the analytic covariance of `refit`.

        statsmodels would differentiate numerically, which makes its standard errors depend on the columns' units.
        """
        refit.require_unweighted_mle("OrderedModel")
        labels = pd.Categorical.from_codes(refit.y.astype(int), self.classes, ordered=True)
        outcome = pd.Series(labels, refit.x.index, name=refit.outcome_name)
        model = ordinal_model.OrderedModel(
            outcome, refit.x.iloc[:, 1:] if refit.x.shape[1] > 1 else None, distr="logit"
        )
        converted = self.convert_to_statsmodels(refit.parameters, refit.x.columns.tolist())
        covariance = converted.jacobian @ (converted.jacobian @ refit.covariance).T
        estimates = LikelihoodModelResults(model, converted.values, covariance)
        estimates.mle_retvals = {"converged": True}  # a fit that does not converge gets Firth's correction instead
        results = ordinal_model.OrderedResults(model, estimates)
        results.hasconst = 0
        return ordinal_model.OrderedResultsWrapper(results)
