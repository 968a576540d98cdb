"""The categorical term: one indicator column per level, with rare levels pooled."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, look_up
from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.terms.base import Term, parse_unique_strings
from shortlist.terms.category_levels import MISSING_LEVEL, POOLED_LEVEL, UNSEEN_CODE, factorize_levels
from shortlist.terms.contrasts import Contrast, build_value_contrast
from shortlist.terms.level_formulas import build_level_index
from shortlist.utils.arrays import FloatArray, IntArray

# Pairs of labels that different programs write for the same value.
_EQUIVALENT_LABELS = ((MISSING_LEVEL, "na"), ("true", "1"), ("false", "0"))
# Databases and CSV readers convert a column of either label of such a pair to booleans.
_BOOLEAN_LABEL_PAIRS = (("yes", "no"), ("y", "n"), ("t", "f"))


@dataclass(frozen=True)
class CategoricalTerm(Term):
    """A one-hot encoding of one column.

    Attributes:
        name: The source column.
        levels: The reference level, followed by the others: from low to high if ordered, or else by frequency.
        pooled_levels: Maps each rare level to the level that it was merged into.
        fallback_level: The level that an unseen level is encoded as. If None, an unseen level sets no indicator.
    """

    kind = "category"
    can_interact = True

    name: str
    levels: tuple[str, ...]
    pooled_levels: Mapping[str, str] = field(default_factory=dict)
    fallback_level: str | None = None

    @classmethod
    def from_level_counts(cls, name: str, counts: Mapping[str, int], pool_below: int) -> CategoricalTerm:
        """Build the term for column `name`, pooling the levels whose `counts` are less than `pool_below`.

        If the rare levels together have fewer than `pool_below` rows, they are merged into the most frequent level.
        """
        by_frequency = sorted(counts, key=lambda level: -counts[level])
        common_levels = [level for level in by_frequency if counts[level] >= pool_below]
        rare_levels = by_frequency[len(common_levels) :]
        if common_levels and sum(counts[level] for level in rare_levels) < pool_below:
            most_frequent = common_levels[0]
            fallback_level = most_frequent if rare_levels else None
            return cls(name, tuple(common_levels), dict.fromkeys(rare_levels, most_frequent), fallback_level)
        levels = tuple(dict.fromkeys([*common_levels, POOLED_LEVEL]))
        return cls(name, levels, dict.fromkeys(rare_levels, POOLED_LEVEL), POOLED_LEVEL)

    def reorder_levels(self, levels: Iterable[str]) -> Self:
        """Return the term with its `levels` in another order, the first of which becomes the reference."""
        levels = tuple(levels)
        if levels == self.levels:
            return self
        # With two levels, an unseen level scores as the more frequent one. Reordering the levels must preserve that.
        fallback_level = self.fallback_level or (self.levels[0] if len(levels) == 2 else None)
        return replace(self, levels=levels, fallback_level=fallback_level)

    @property
    def indicator_levels(self) -> tuple[str, ...]:
        """The levels that have an indicator column.

        With three or more levels all have one, so that the penalty does not depend on the reference level.
        """
        return self.levels[1:] if len(self.levels) == 2 else self.levels

    @property
    def column_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.indicator_levels]

    @property
    def column_types(self) -> dict[str, str]:
        return {self.name: "category"}

    @property
    def sums_to_one(self) -> bool:
        return len(self.levels) > 2

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        """Return a contrast of each level against the reference.

        `means` holds the levels' row fractions. `variable` and `stds`, from the base signature, are unused.
        """
        reference_column_count = int(self.sums_to_one)
        weights = np.eye(len(means))[reference_column_count:]
        weights[:, :reference_column_count] = -1
        row_fractions = means[reference_column_count:]
        return [
            build_value_contrast(level, self.levels[0], level_weights, row_fraction)
            for level, level_weights, row_fraction in zip(self.levels[1:], weights, row_fractions, strict=True)
        ]

    def to_json(self) -> dict[str, Any]:
        """Return the term's entry in model.json.

        A rare level's label may identify a person, so it is saved only if it would otherwise match another level.
        """
        without_pooled_levels = replace(self, pooled_levels={})
        ambiguous_levels = {
            level: merged_level
            for level, merged_level in self.pooled_levels.items()
            if without_pooled_levels._find_level_index(level) != UNSEEN_CODE
        }
        return {
            "kind": self.kind,
            "name": self.name,
            "levels": self.levels,
            "pooled": ambiguous_levels,
            "others": self.fallback_level,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        name = parse_unique_strings([saved["name"]])[0]
        levels = parse_unique_strings(saved["levels"])
        term = cls(name, levels, dict(saved["pooled"].items()), saved["others"])
        if (
            len(levels) < 2
            or not set(term.pooled_levels.values()) <= set(levels)
            or term.fallback_level not in (*levels, None)
        ):
            raise InputError(f"the categorical term '{name}' lacks some of its levels", code="incomplete_levels")
        return term

    @cached_property
    def _index_by_label(self) -> dict[str, int]:
        """The index in `levels` of each exact label, including the pooled labels."""
        indices = {level: index for index, level in enumerate(self.levels)}
        return indices | {level: indices[merged_level] for level, merged_level in self.pooled_levels.items()}

    @cached_property
    def _index_by_normalized_label(self) -> dict[str, int]:
        """The index in `levels` of each normalized label and its equivalents. The first level wins a collision."""
        indices = {normalize_level(level): index for level, index in reversed(self._index_by_label.items())}
        for pair in _EQUIVALENT_LABELS:
            for label, equivalent in (pair, pair[::-1]):
                if equivalent in indices:
                    indices.setdefault(label, indices[equivalent])
        for true_label, false_label in _BOOLEAN_LABEL_PAIRS:
            if true_label in indices and false_label in indices:
                indices = {"true": indices[true_label], "false": indices[false_label]} | indices
        return indices

    def _find_level_index(self, label: str) -> int:
        """Return the index in `levels` that matches `label` exactly or after normalization, or `UNSEEN_CODE`."""
        if label in self._index_by_label:
            return self._index_by_label[label]
        return self._index_by_normalized_label.get(normalize_level(label), UNSEEN_CODE)

    def encode_levels(self, column: pd.Series) -> IntArray:
        """Return the index in `levels` of each cell of `column`, or `UNSEEN_CODE` for an unseen level."""
        codes, labels = factorize_levels(column)
        return np.array([self._find_level_index(label) for label in labels], np.int32)[codes]

    def encode(self, frame: pd.DataFrame) -> sparse.csc_array:
        """Return the indicator columns for `frame`. An unseen level sets that of `fallback_level`, or none."""
        codes = self.encode_levels(frame[self.name])
        if self.fallback_level is not None:
            codes[codes == UNSEEN_CODE] = self.levels.index(self.fallback_level)
        column_count = len(self.indicator_levels)
        column_indices = codes - (len(self.levels) - column_count)
        row_indices = np.flatnonzero(column_indices >= 0).astype(np.int32)
        entries = (np.ones(len(row_indices)), (row_indices, column_indices[row_indices]))
        return sparse.csc_array(entries, shape=(len(codes), column_count))

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        labels = [*self._index_by_label, *self._index_by_normalized_label]
        index = build_level_index(builder, self.name, labels, self._find_level_index, UNSEEN_CODE)
        effects = np.append(np.zeros(len(self.levels) - len(weights)), weights) - center
        fallback = -center if self.fallback_level is None else effects[self.levels.index(self.fallback_level)]
        return look_up(index, dict(enumerate(effects)), fallback)
