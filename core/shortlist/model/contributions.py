"""The linear predictor of each row, split into one contribution for each variable."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from shortlist.design.encoding import Encoding
from shortlist.families import Family
from shortlist.solvers.problem import add_intercept
from shortlist.terms import FixedEffectTerm
from shortlist.utils.arrays import FloatArray

BASELINE_COLUMN = "baseline"


def list_explained_variables(encoding: Encoding) -> list[str]:
    """Return the listed variables of `encoding`, which excludes its interactions and fixed effects."""
    terms = [term for term in encoding.terms if not (term.parents or isinstance(term, FixedEffectTerm))]
    return [name for term in terms for name in term.variables]


def split_by_variable(encoding: Encoding, means: FloatArray, slopes: FloatArray, frame: pd.DataFrame) -> FloatArray:
    """Return `slopes` times the encoded columns of `frame`, centered at `means`, for each variable of `encoding`.

    The shape is (variables, rows), or (variables, classes, rows) if `slopes` are class-specific.
    """
    matrix = encoding.encode(frame)
    rows = np.arange(len(frame))
    values = np.empty((len(encoding.variables), *slopes.shape[:-1], len(frame)))
    for variable, (start, stop) in enumerate(pairwise(encoding.block_starts)):
        columns = np.arange(start, stop)
        values[variable] = matrix.combine_columns(columns, means[columns], slopes[..., columns], rows)
    return values


@dataclass(frozen=True, eq=False)
class Contributions:
    """The additive parts of the linear predictor.

    Attributes:
        encoding: The model's encoding.
        values: The output of `split_by_variable`. Each variable's contribution has a training mean of zero.
        eta_at_means: The linear predictor of an average row; an array if the family has several predictors.
        offset: The log exposure of each row.
    """

    encoding: Encoding
    values: FloatArray
    eta_at_means: FloatArray
    offset: FloatArray

    def sum_by_listed_variable(self) -> FloatArray:
        """Return the contribution of each of `list_explained_variables`, with half of each of its interactions."""
        names = list_explained_variables(self.encoding)
        index_by_variable = self.encoding.index_by_variable
        listed_values = self.values[[index_by_variable[name] for name in names]]
        for term in self.encoding.terms:
            for parent in term.parents:
                listed_values[names.index(parent)] += self.values[index_by_variable[term.variables[0]]] / 2
        return listed_values

    def compute_baseline(self) -> FloatArray:
        """Return the part of the linear predictor that no listed variable contributes, with the rows on the last axis.

        It is that of an average row, plus the row's fixed effects and offset.
        """
        indices = [self.encoding.index_by_variable[term.name] for term in self.encoding.get_terms(FixedEffectTerm)]
        return add_intercept(self.values[indices].sum(axis=0), self.eta_at_means) + self.offset

    def to_frame(self, family: Family, index: pd.Index | None) -> pd.DataFrame:
        """Return a frame with `index`, a column for each listed variable, and then the baseline.

        If `family` has several linear predictors, those columns are repeated under an outer label for each.
        """
        names = list_explained_variables(self.encoding)
        baseline_name = BASELINE_COLUMN
        while baseline_name in names:
            baseline_name = f"({baseline_name})"
        listed_values = self.sum_by_listed_variable()
        baseline = self.compute_baseline()

        def build_frame(values: FloatArray, predictor_baseline: FloatArray) -> pd.DataFrame:
            return pd.DataFrame(np.vstack([values, predictor_baseline]).T, index, [*names, baseline_name], copy=False)

        if not family.levels:
            return build_frame(listed_values, baseline)
        if family.is_ordered:
            frames = {
                f"above {level}": build_frame(listed_values, baseline[k]) for k, level in enumerate(family.levels[:-1])
            }
        else:
            frames = {level: build_frame(listed_values[:, k], baseline[k]) for k, level in enumerate(family.levels)}
        return pd.concat(frames, axis=1)
