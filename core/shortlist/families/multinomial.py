"""Multinomial logistic regression for unordered classes, with one linear predictor per class."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import helmert
lazy from statsmodels.discrete.discrete_model import MNLogit

from shortlist.families.base import (
    MIN_EVENTS,
    MIN_UNIT_CURVATURE,
    Family,
    RefitData,
    StatsmodelsParameters,
    TermGradient,
    TermGradientFunction,
)
from shortlist.families.categorical import CategoricalFamily
from shortlist.families.exponentials import convert_to_softmax_residuals
from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, add_all, exponentiate, find_maximum
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.utils.arrays import FloatArray
from shortlist.utils.model_matrix import ModelMatrix

# A smaller class would be almost absent from some of the half-samples of stability selection.
MIN_CLASS_ROWS = 5


class Multinomial(CategoricalFamily):
    """The multinomial family, whose free parameters are log odds against the first class."""

    name = "multinomial"
    label = "Multinomial"
    model_name = "multinomial regression"
    ratio_name = "odds ratio"
    inverse_link_text = "exp(score), divided by its sum over all classes"
    metric_names = ("deviance_explained", "error_rate", "deviance")
    diagnostic_plots = ()

    @cached_property
    def coding(self) -> FloatArray:
        """The matrix that maps a column's free slopes to its slope for each class, of shape (classes, free slopes)."""
        return np.eye(len(self.classes))[:, 1:]

    @property
    def slopes_per_column(self) -> int:
        return len(self.classes) - 1

    @property
    def penalized_family(self) -> Family:
        return _SymmetricMultinomial(self.classes)

    @property
    def contrasts(self) -> dict[tuple[str, ...], FloatArray]:
        pairs = combinations(range(len(self.classes)), 2)
        return {(self.classes[j], self.classes[i]): self.coding[j] - self.coding[i] for i, j in pairs}

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        class_counts = self.encode_one_hot(y).sum(axis=1).astype(int)
        rare_classes = [
            f"{level} ({pluralize(count, 'row')})"
            for level, count in zip(self.classes, class_counts, strict=True)
            if count < MIN_CLASS_ROWS
        ]
        if rare_classes:
            raise InputError(
                f"The outcome '{name}' has too few rows of {format_quoted_list(rare_classes)}. Each class needs at "
                f"least {MIN_CLASS_ROWS}: merge it with a similar class, remove its rows, or set `event` to one class.",
                code="class_too_small",
            )
        minority_count = len(y) - class_counts.max()
        if minority_count < MIN_EVENTS:
            raise InputError(
                f"The outcome '{name}' has only {minority_count} rows outside its largest class. "
                f"Selection needs at least {MIN_EVENTS}: add rows.",
                code="too_few_events",
            )

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the mean size of the classes of `y` other than the largest: each free slope contrasts one with it."""
        largest_class_count = int(np.bincount(y.astype(np.int64)).max())
        return (len(y) - largest_class_count) // self.slopes_per_column

    def compute_mean(self, eta: FloatArray) -> FloatArray:
        probabilities = eta - eta.max(axis=-2, keepdims=True)
        np.exp(probabilities, out=probabilities)
        probabilities /= probabilities.sum(axis=-2, keepdims=True)
        return probabilities

    def build_mean_formulas(self, builder: FormulaBuilder, etas: list[Node]) -> list[Node]:
        largest = builder.share("largest linear predictor", find_maximum(etas))
        weights = [builder.share("class weight", exponentiate(eta - largest, 0)) for eta in etas]
        total = builder.share("total class weight", add_all(weights))
        return [weight / total for weight in weights]

    def compute_log_probability(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        eta = eta - eta.max(axis=-2, keepdims=True)
        return eta[..., y.astype(np.int64), np.arange(len(y))] - np.log(np.exp(eta).sum(axis=-2))

    def compute_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        terms = np.subtract(eta[..., 1:, :], eta[..., :1, :], dtype=float, order="C")
        stacked_terms = terms.reshape(-1, *terms.shape[-2:])
        if weights.ndim > 1:
            weights = np.broadcast_to(weights, (*eta.shape[:-2], len(y)))
        intercepts = np.zeros(stacked_terms.shape[:2])
        model_weights = np.array(weights, float, order="C").reshape(-1, len(y))
        convert_to_softmax_residuals(np.array(y, float), intercepts, stacked_terms, model_weights)
        return np.concatenate([-terms.sum(axis=-2, keepdims=True), terms], axis=-2)

    def compute_slope_gradient(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return helmert(len(self.classes)) @ self.compute_gradient(y, eta, weights)

    def compute_curvature(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the trace of each row's Hessian in `eta` times its `weights`, averaged over the free slopes.

        It does not depend on the outcome `y`.
        """
        trace = 1 - np.sum(self.compute_mean(eta) ** 2, axis=-2)
        return weights * np.maximum(trace, MIN_UNIT_CURVATURE) / self.slopes_per_column

    def fit_null_model(self, y: FloatArray, weights: FloatArray, offset: FloatArray) -> FloatArray:
        log_totals = np.log(self.sum_class_weights(y, weights))
        return self._to_free_parameters(log_totals[..., None])[..., 0]

    def _to_free_parameters(self, class_values: FloatArray) -> FloatArray:
        """Convert `class_values` (..., classes, columns) to free parameters with the same class differences."""
        differences = class_values[..., 1:, :] - class_values[..., :1, :]
        return np.linalg.solve(self.term_coding, differences)

    def _reshape_parameters(self, parameters: FloatArray) -> FloatArray:
        """Reshape flat `parameters` to (..., free slopes, columns), where the first column holds the intercepts."""
        return parameters.reshape(*parameters.shape[:-1], -1, self.slopes_per_column).swapaxes(-1, -2)

    def unpack_parameters(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        class_values = self.coding @ self._reshape_parameters(parameters)
        return class_values[..., 0], class_values[..., 1:]

    def pack_parameters(self, intercept: FloatArray, slopes: FloatArray) -> FloatArray:
        return self._to_free_parameters(np.column_stack([intercept, slopes])).T.ravel()

    def compute_linear_predictor(self, x: ModelMatrix, parameters: FloatArray) -> FloatArray:
        # A sample axis, if any, must be next to the last one for `x`.
        free_predictors = x.combine_columns(self._reshape_parameters(parameters).swapaxes(0, -2))
        return self.coding @ free_predictors.swapaxes(0, -2)

    def compute_score(self, x: ModelMatrix, gradient: FloatArray) -> FloatArray:
        products = x.dot_columns((self.coding.T @ gradient).swapaxes(0, -2)).swapaxes(0, -2)
        return products.swapaxes(-1, -2).reshape(*gradient.shape[:-2], -1)

    @cached_property
    def term_coding(self) -> FloatArray:
        """The matrix that maps free slopes to the log odds of each later class against the first."""
        return self.coding[1:] - self.coding[0]

    def create_term_gradient_function(self, y: FloatArray) -> TermGradientFunction:
        classes = np.array(y, float)

        def compute_term_gradient(intercepts: FloatArray, terms: FloatArray, weights: FloatArray) -> TermGradient:
            sums = intercepts @ self.term_coding.T
            convert_to_softmax_residuals(classes, sums, terms, weights)
            return sums @ self.term_coding, terms

        return compute_term_gradient

    def compute_information(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the information matrix of the parameters of `x` at `eta`, as a sum over pairs of classes.

        The pair (i, j) contributes a Gram matrix weighted by p_i p_j times the row `weights`, along the
        difference of their rows of `coding`. The matrix does not depend on the outcome `y`.
        """
        probabilities = self.compute_mean(eta)
        first, second = np.triu_indices(len(self.classes), 1)
        grams = x.compute_gram((weights * probabilities)[first] * probabilities[second])
        # In class coordinates, each entry's block is a graph Laplacian with the pairs' Gram entries as edge weights.
        column_count = grams.shape[-1]
        class_count = len(self.classes)
        blocks = np.zeros((class_count, class_count, column_count**2))
        blocks[first, second] = blocks[second, first] = -grams.reshape(len(grams), -1)
        blocks[np.diag_indices(class_count)] = -blocks.sum(axis=0)
        blocks = self.coding.T @ (self.coding.T @ blocks).reshape(class_count, -1)
        blocks = blocks.reshape(self.slopes_per_column, self.slopes_per_column, column_count, column_count)
        return blocks.transpose(2, 0, 3, 1).reshape(column_count * self.slopes_per_column, -1)

    def compute_row_scores(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        free_gradient = self.coding.T @ self.compute_gradient(y, eta, weights)
        return (x.to_dense()[:, None] * free_gradient).reshape(-1, len(y))

    def convert_to_statsmodels(self, parameters: FloatArray, column_names: list[str]) -> StatsmodelsParameters:
        """Return `parameters` class by class. Each is named for its class and its item of `column_names`."""
        names = [
            f"{name}, for {level} rather than {self.classes[0]}" for level in self.classes[1:] for name in column_names
        ]
        indices = np.arange(len(parameters)).reshape(-1, self.slopes_per_column).T.ravel()
        return StatsmodelsParameters.from_indices(names, parameters, indices)

    def fit_statsmodels(self, refit: RefitData) -> Any:
        refit.require_unweighted_mle("MNLogit")
        labels = pd.Categorical.from_codes(refit.y.astype(int), self.classes)
        outcome = pd.Series(labels, refit.x.index, name=refit.outcome_name)
        return MNLogit(outcome, refit.x).fit(self._reshape_parameters(refit.parameters).ravel(), disp=False)


class _SymmetricMultinomial(Multinomial):
    """Orthonormal Helmert coding: slopes sum to zero over the classes, so their norm has no reference class."""

    @cached_property
    def coding(self) -> FloatArray:
        return helmert(len(self.classes)).T
