"""The term of a fixed effect: an unpenalized intercept for each level of a column."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from shortlist.terms.categorical import CategoricalTerm
from shortlist.terms.category_levels import count_levels


@dataclass(frozen=True)
class FixedEffectTerm(CategoricalTerm):
    """An indicator for every level of one column, with no pooling. An unseen level sets none."""

    kind = "fixed_effect"
    can_interact = False

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        """Build the term for the levels of `column`, in decreasing order of frequency."""
        counts = count_levels(column)
        return cls(str(column.name), tuple(sorted(counts, key=lambda level: -counts[level])))

    @property
    def indicator_levels(self) -> tuple[str, ...]:
        return self.levels

    @property
    def sums_to_one(self) -> bool:
        return True
