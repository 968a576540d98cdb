"""Penalized likelihood-ratio statistics (Heinze and Schemper, 2002), which keep their power under separation.

A Wald statistic falls towards zero as an effect approaches separation, and overstates the evidence with few events for
each column. The likelihood ratio under Firth's penalty has neither fault.
"""

from functools import cached_property

import numpy as np

from shortlist.design.row_source import RowSource
from shortlist.inference.aliases import find_estimable_contrasts
from shortlist.inference.covariances import has_nominal_dispersion
from shortlist.inference.maximum_likelihood import (
    UnpenalizedFit,
    build_null_coefficients,
    compute_firth_objective,
    is_safe_step,
    maximize_firth_likelihood,
)
from shortlist.utils.arrays import FloatArray, IntArray

# Every test takes a constrained fit, so the cost grows with rows × parameters³. Larger fits use Wald tests.
MAX_CELLS = 200_000
MAX_MULTIPLICATIONS = 1e9
# The Newton decrement, in units of the statistic, at which a constrained fit has converged.
STATISTIC_TOLERANCE = 1e-4


def should_use_likelihood_ratio(rows: RowSource, fit: UnpenalizedFit) -> bool:
    """Return whether `fit` on `rows` is small enough, and either has its nominal dispersion or is separated."""
    cell_count = rows.row_count * fit.rank
    is_small = cell_count <= MAX_CELLS and cell_count * fit.rank**2 <= MAX_MULTIPLICATIONS
    return is_small and (has_nominal_dispersion(rows, fit) or fit.is_firth_corrected)


class PenalizedLikelihood:
    """Firth's penalized likelihood of the model in `fit` on `rows`. Submodels keep the whole model's penalty."""

    def __init__(self, rows: RowSource, fit: UnpenalizedFit) -> None:
        self.rows = rows
        self.fit = fit
        # Bartlett's correction for least squares. A baseline hazard or thresholds adapt to overfitted slopes as a
        # residual variance does, and Firth's penalty does not offset that.
        self._bartlett_factor = 1.0
        if rows.family.is_relative or rows.family.is_ordered:
            self._bartlett_factor -= fit.kept_columns.sum() / (rows.row_count * rows.cases_per_row)
        self._statistics: dict[bytes, FloatArray] = {}

    @cached_property
    def _null_fit(self) -> UnpenalizedFit:
        return self.fit.evaluate_at_coefficients(self.rows, build_null_coefficients(self.rows, len(self.fit.columns)))

    @cached_property
    def _best_fit(self) -> UnpenalizedFit:
        return self.fit if self.fit.is_firth_corrected else self._maximize_from(self.fit, None)

    def _maximize_from(self, start: UnpenalizedFit, constraints: FloatArray | None) -> UnpenalizedFit:
        """Maximize under `constraints`, from `start` or from the null model, whichever has the lower objective."""
        start = min(start, self._null_fit, key=lambda fit: compute_firth_objective(self.rows, fit))
        return maximize_firth_likelihood(self.rows, start, constraints, STATISTIC_TOLERANCE / self.rows.cases_per_row)

    def _compute_statistics(self, parameters: IntArray) -> FloatArray:
        """Return the likelihood-ratio and Wald statistics for zero estimable contrasts of `parameters`."""
        rows = self.rows
        fit = self.fit
        contrasts = find_estimable_contrasts(fit.null_space[parameters])
        if not len(contrasts):
            return np.zeros(2)
        key = parameters.tobytes()
        if key not in self._statistics:
            constraints = np.zeros((len(contrasts), len(fit.coefficients)))
            constraints[:, parameters] = contrasts
            best_fit = self._best_fit
            start = fit.evaluate_at_coefficients(rows, best_fit.project_onto(constraints, best_fit.coefficients))
            constrained_fit = self._maximize_from(
                start if is_safe_step(best_fit, start) else self._null_fit, constraints
            )
            likelihood_ratio = compute_firth_objective(rows, constrained_fit) - compute_firth_objective(rows, best_fit)
            step = fit.coefficients - fit.project_onto(constraints, fit.coefficients)
            self._statistics[key] = rows.cases_per_row * np.array(
                [self._bartlett_factor * likelihood_ratio, step @ fit.information @ step]
            )
        return self._statistics[key]

    def compute_root_difference(self, parameters: IntArray, omitted_parameters: IntArray) -> float:
        """Return the square root of the likelihood-ratio statistic minus that of the Wald statistic.

        Both test `parameters` in the submodel without `omitted_parameters`, at unit dispersion.
        """
        null_statistics = self._compute_statistics(np.union1d(parameters, omitted_parameters))
        statistics = null_statistics - self._compute_statistics(omitted_parameters)
        likelihood_ratio_root, wald_root = np.sqrt(np.maximum(statistics, 0))
        return float(likelihood_ratio_root - wald_root)
