"""A restricted cubic spline in a basis whose non-negative combinations are increasing: I-splines (Ramsay, 1988)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.interpolate import BSpline

from shortlist.terms.contrasts import Contrast, build_value_contrast
from shortlist.terms.spline import SplineTerm
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True)
class MonotoneSplineTerm(SplineTerm):
    """The curves of a `SplineTerm` with the same knots, with one column fewer than knots, then any missing indicator.

    The curve's derivative is a weighted mean of the coefficients, with weights that move from the first to the last
    as the value rises. If the coefficients share a sign, the curve is therefore monotone everywhere. The columns are
    correlated, and `orthogonalization` is empty.
    """

    kind = "monotone_curve"

    def __post_init__(self) -> None:
        if not self.knots:
            raise ValueError("expected a monotone spline to have knots")

    @classmethod
    def from_spline(cls, spline: SplineTerm) -> Self:
        """Return the term with the knots, range and missing indicator of `spline`, which must have knots."""
        return replace(cls(**vars(spline)), orthogonalization=())

    @property
    def slope_count(self) -> int:
        """The number of leading columns that make up the curve."""
        return len(self.knots) - 1

    @cached_property
    def _integrals(self) -> list[BSpline]:
        """The integrals of the quadratic B-splines on the knots.

        The two outermost B-splines at each end are merged, so that the curve's second derivative is zero there.
        """
        knots = np.pad(np.sort(self.knots), 2, "edge")
        coefficients = np.pad(np.eye(self.slope_count), ((0, 0), (1, 1)), "edge")
        return [BSpline(knots, row, 2).antiderivative() for row in coefficients]

    def expand_basis(self, values: FloatArray) -> FloatArray:
        imputed = self._impute_and_clip(values)
        knots = np.pad(np.sort(self.knots), 1, "edge")
        # Clipping to each B-spline's support makes its integral exactly constant outside it.
        columns = [
            integral(np.clip(imputed, knots[index], knots[index + 3])) for index, integral in enumerate(self._integrals)
        ]
        columns[0] += np.minimum(imputed - knots[0], 0)
        columns[-1] += np.maximum(imputed - knots[-1], 0)
        if self.has_missing_indicator:
            columns.append(np.isnan(values))
        return np.array(columns)

    @property
    def column_names(self) -> list[str]:
        names = [f"{self.name} (slope {number})" for number in range(1, self.slope_count + 1)]
        return [*names, f"{self.name} (blank)"] if self.has_missing_indicator else names

    @property
    def variable_kinds(self) -> list[str]:
        return [SplineTerm.kind]

    @property
    def imputed_column_indices(self) -> tuple[int, ...]:
        return tuple(range(self.slope_count))

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        """Return the contrasts between percentiles, and missing against the mean.

        The last of `means` is the fraction of missing values, if they have an indicator. `variable` and `stds` are
        unused.
        """
        contrasts = self._build_percentile_contrasts()
        if self.has_missing_indicator:
            contrasts.append(build_value_contrast("missing", "average", np.eye(len(means))[-1], means[-1]))
        return contrasts
