"""The interaction term: the product of two variables' effects, as one column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, clip
from shortlist.terms.base import Term, parse_finite_floats
from shortlist.terms.categorical import CategoricalTerm
from shortlist.terms.linear import LinearTerm
from shortlist.terms.spline import SplineTerm
from shortlist.utils.arrays import FloatArray

PARENT_TERM_TYPES: dict[str, type[Term]] = {
    term_type.kind: term_type for term_type in (LinearTerm, SplineTerm, CategoricalTerm)
}
# A product amplifies extreme values, so this fraction of each factor's values is clipped in each tail.
CLIP_FRACTION = 0.025


def _compute_clip_range(values: FloatArray) -> tuple[float, float]:
    """Return the `CLIP_FRACTION` and 1 - `CLIP_FRACTION` quantiles of `values`, or the extremes if they are equal."""
    sorted_values = np.sort(values)
    tail_count = int(CLIP_FRACTION * len(values))
    if not sorted_values[tail_count] < sorted_values[-1 - tail_count]:
        tail_count = 0
    return float(sorted_values[tail_count]), float(sorted_values[-1 - tail_count])


def clip_and_center(values: FloatArray) -> FloatArray:
    """Clip `CLIP_FRACTION` of `values` in each tail, and subtract the mean of the result."""
    values = np.clip(values, *_compute_clip_range(values))
    return values - values.mean()


@dataclass(frozen=True)
class InteractionFactor:
    """One factor of an interaction: a linear combination of one variable's encoded columns.

    Attributes:
        term: The parent variable's term.
        weights: The coefficient of each of the term's columns in the combination.
        fill_value: The training mean of the combination, which replaces a missing value.
        clip_range: The (min, max) to which the combination is clipped.
        center: Subtracted after clipping, so that the product is uncorrelated with the other factor.
    """

    term: Term
    weights: tuple[float, ...]
    fill_value: float
    clip_range: tuple[float, float]
    center: float = 0.0

    @classmethod
    def from_effect(cls, term: Term, columns: Any, effect: FloatArray) -> Self:
        """Fit the combination of `columns` that reproduces `effect` (one value per row) up to a constant.

        `columns` is the output of `term.encode`. A term with a single column gets the weight 1.
        """
        if len(term.column_names) == 1:
            weights = np.ones(1)
        elif term.sums_to_one:
            weights = (effect - effect.mean()) @ columns / np.maximum(columns.sum(axis=0), 1)
        else:
            stds = np.maximum(columns.std(axis=1), 1e-300)
            standardized = (columns.T - columns.mean(axis=1)) / stds
            weights = np.linalg.lstsq(standardized, effect - effect.mean())[0] / stds
        combined = weights @ columns if term.is_dense else columns @ weights
        observed = combined[~np.isnan(combined)]
        return cls(term, tuple(weights.tolist()), float(observed.mean()), _compute_clip_range(observed))

    def combine_columns(self, columns: Any) -> FloatArray:
        """Return the factor's imputed, clipped and centered value per row. `columns` is the output of `term.encode`."""
        weights = np.array(self.weights)
        combined = weights @ columns if self.term.is_dense else columns @ weights
        imputed = np.where(np.isnan(combined), self.fill_value, combined)
        return np.clip(imputed, *self.clip_range) - self.center

    def build_formula(self, builder: FormulaBuilder) -> Node:
        """Return `combine_columns` as a step of `builder`."""
        imputed = self.term.build_formula(builder, np.array(self.weights), self.fill_value) + self.fill_value
        name = f"{self.term.variables[0]} factor"
        return builder.share(name, clip(imputed, *self.clip_range) - self.center)

    def to_json(self) -> dict[str, Any]:
        """Return the factor's entry in model.json."""
        return {
            "term": self.term.to_json(),
            "weights": self.weights,
            "typical": self.fill_value,
            "span": self.clip_range,
            "centre": self.center,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load a factor from `saved`, the output of `to_json`."""
        term = PARENT_TERM_TYPES[saved["term"]["kind"]].from_json(saved["term"])
        fill_value, low, high, center = parse_finite_floats([saved["typical"], *saved["span"], saved["centre"]], 4)
        weights = parse_finite_floats(saved["weights"], len(term.column_names))
        return cls(term, weights, fill_value, (low, high), center)


@dataclass(frozen=True)
class InteractionTerm(Term):
    """The product of two factors.

    Attributes:
        factors: One factor for each parent variable.
        clip_range: The (min, max) of the product on the training rows. Without clipping, two rare values that never
            occurred together in training could give an arbitrarily large product.
    """

    kind = "product"
    is_dense = True

    factors: tuple[InteractionFactor, InteractionFactor]
    clip_range: tuple[float, float]

    @classmethod
    def from_effects(cls, terms: Sequence[Term], columns: Sequence[Any], effects: Sequence[FloatArray]) -> Self:
        """Fit the interaction of two variables, centered so that it is uncorrelated with both factors.

        `terms`, `columns` and `effects` each hold one item per factor, as in `InteractionFactor.from_effect`.
        """
        first, second = map(InteractionFactor.from_effect, terms, columns, effects)
        # The order is reversed because the product's regression coefficient on one factor is the other's center.
        values = np.array([second.combine_columns(columns[1]), first.combine_columns(columns[0])])
        means = values.mean(axis=1)
        stds = np.maximum(values.std(axis=1), 1e-300)
        centered = values.T - means
        product = centered.prod(axis=1)
        slopes = np.linalg.lstsq(centered / stds, product - product.mean())[0] / stds
        first_center, second_center = (slopes + means[::-1]).tolist()
        product = (values[1] - first_center) * (values[0] - second_center)
        factors = replace(first, center=first_center), replace(second, center=second_center)
        return cls(factors, (float(product.min()), float(product.max())))

    @property
    def shape_label(self) -> str:
        return "interaction"

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(factor.term.variables[0] for factor in self.factors)

    @property
    def variables(self) -> Sequence[str]:
        return (" × ".join(self.parents),)

    @property
    def source_columns(self) -> Sequence[str]:
        return self.parents[:1]

    @property
    def column_names(self) -> Sequence[str]:
        return self.variables

    @property
    def column_types(self) -> dict[str, str]:
        return {name: kind for factor in self.factors for name, kind in factor.term.column_types.items()}

    @property
    def imputed_column_indices(self) -> tuple[int, ...]:
        return (0,)

    def multiply_factors(self, columns: Sequence[Any]) -> FloatArray:
        """Return the interaction column, with shape (1, rows), from the encoded `columns` of each factor's term."""
        first, second = self.factors
        product = first.combine_columns(columns[0]) * second.combine_columns(columns[1])
        return np.clip(product, *self.clip_range)[None]

    def encode(self, frame: pd.DataFrame) -> FloatArray:
        return self.multiply_factors([factor.term.encode(frame) for factor in self.factors])

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        first, second = (factor.build_formula(builder) for factor in self.factors)
        return weights[0] * clip(first * second, *self.clip_range) - center

    def to_json(self) -> dict[str, Any]:
        factors = [factor.to_json() for factor in self.factors]
        return {"kind": self.kind, "factors": factors, "span": self.clip_range}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        first, second = map(InteractionFactor.from_json, saved["factors"])
        low, high = parse_finite_floats(saved["span"], 2) if "span" in saved else (-np.inf, np.inf)
        return cls((first, second), (low, high))
