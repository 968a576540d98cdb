"""Confidence intervals for the refit's predictions, from the covariance of its coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from shortlist.model.model import Model
from shortlist.terms.base import parse_finite_floats
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class PredictionCovariance:
    """The sampling covariance of a refit with one linear predictor. It treats the variables as prespecified.

    Attributes:
        matrix: The covariance of the linear predictor at the means, followed by the slopes.
        critical_value: The half-width of an interval, in standard errors.
        hazard_moments: For a survival model, rows of an increasing cumulative baseline hazard, its variance given the
            slopes, and its negated gradient in the slopes. None if there is no interval for absolute risks.
    """

    matrix: FloatArray
    critical_value: float
    hazard_moments: FloatArray | None = None

    def get_matrix(self, refit: Model, horizon: float | None) -> FloatArray | None:
        """Return the covariance for the predictions of `refit` at `horizon`, or None if they have no interval.

        At a horizon, the log of the cumulative baseline hazard is the intercept, by the delta method (Tsiatis, 1981).
        """
        if horizon is None:
            return self.matrix
        baseline = refit.get_baseline_hazard(horizon).pooled
        hazard = baseline[baseline[:, 0] <= horizon, 1].max(initial=0)
        if self.hazard_moments is None or not hazard:
            return None
        hazards, *moments = self.hazard_moments.T
        variance, *gradient = (np.interp(hazard, hazards, column) for column in moments)
        jacobian = np.eye(len(self.matrix))[:, 1:]
        jacobian[0] = -np.array(gradient) / hazard
        matrix = jacobian @ self.matrix[1:, 1:] @ jacobian.T
        matrix[0, 0] += variance / hazard**2
        return matrix

    def to_json(self) -> dict[str, Any]:
        """Return the `covariance` entry of model.json."""
        return {"matrix": self.matrix, "critical_value": self.critical_value, "hazard_moments": self.hazard_moments}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], column_count: int) -> Self:
        """Load `saved`, the output of `to_json` for a model with `column_count` encoded columns.

        Raises:
            TypeError, ValueError: If `saved` is malformed.
        """

        def parse_rows(rows: Any, width: int) -> FloatArray:
            return np.vstack([parse_finite_floats(row, width) for row in rows])

        size = column_count + 1
        moments = saved["hazard_moments"]
        return cls(
            parse_rows(saved["matrix"], size).reshape(size, size),
            parse_finite_floats([saved["critical_value"]])[0],
            None if moments is None else parse_rows(moments, size + 1),
        )
