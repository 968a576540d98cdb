"""Convert the covariance of the refit's coefficients to that of its saved `Model`, for confidence intervals."""

from itertools import pairwise

import numpy as np

from shortlist.families.survival_outcome import EVENT, TIME, is_right_censored
from shortlist.inference.refit import Refit
from shortlist.inference.refit_coefficients import RefitCoefficients
from shortlist.model.confidence_intervals import PredictionCovariance
from shortlist.model.model import Model
from shortlist.selection.fitted import FittedSelection
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray

MAX_COVARIANCE_COLUMNS = 100
# The moments of the baseline hazard are stored at this many even steps of the hazard, and as many of its variance.
HAZARD_STEP_COUNT = 24
_CHUNK_ROWS = 50_000


def estimate_prediction_covariance(selection: FittedSelection, refit: Refit) -> PredictionCovariance | None:
    """Return the covariance for the predictions of `refit`, the available refit of `selection`.

    Return None for a continuous outcome, which has prediction intervals; for several classes; with fixed effects; and
    above `MAX_COVARIANCE_COLUMNS` columns.
    """
    family = selection.family
    design = selection.design
    model = refit.model
    if family.is_quadratic or family.levels or design.fixed_effects or len(model.means) > MAX_COVARIANCE_COLUMNS:
        return None
    columns = selection.curve.blocks.get_columns(selection.fitted_variables)
    # Another sample could leave free a column that a constraint holds at zero.
    coefficients = refit.coefficients.unconstrained or refit.coefficients
    jacobian = _build_centering_jacobian(model, columns, coefficients)
    matrix = jacobian @ coefficients.covariance @ jacobian.T
    if not np.isfinite(matrix).all():
        return None

    hazard_moments = None
    if model.baseline_hazard is not None:
        problem = design.problem
        method = coefficients.method
        are_rows_independent = not method.cluster_count and method.cases_per_row == 1 and not np.ptp(problem.weights)
        if are_rows_independent and is_right_censored(problem.y):
            hazard_moments = _compute_hazard_moments(model, problem, columns)
    return PredictionCovariance(matrix, coefficients.critical_value, hazard_moments)


def _build_centering_jacobian(model: Model, columns: IntArray, coefficients: RefitCoefficients) -> FloatArray:
    """Return the derivatives of `model.eta_at_means` and `model.slopes` in `coefficients`.

    `columns` are the design's indices of the model's columns, which include the reference levels.
    """
    slope_rows = np.column_stack([np.zeros(len(columns)), columns[:, None] == coefficients.columns])
    intercept_row = np.eye(slope_rows.shape[1])[0] + model.means @ slope_rows
    if model.family.is_relative:
        intercept_row[:] = 0
    encoding = model.encoding
    for sums_to_one, (start, stop) in zip(encoding.sum_to_one, pairwise(encoding.block_starts), strict=True):
        if sums_to_one:
            slope_rows[start:stop] -= model.means[start:stop] @ slope_rows[start:stop]
    return np.vstack([intercept_row, slope_rows])


def _compute_hazard_moments(model: Model, problem: Problem, columns: IntArray) -> FloatArray:
    """Return `PredictionCovariance.hazard_moments` of `model`, fitted on `columns` of the right-censored `problem`.

    An increment h of the hazard, from d events, has variance h² / d. The negated gradient of the hazard up to a time
    is that hazard times a weighted mean of the columns: a row's weight is its relative risk times the variance that
    accrued while it was at risk.
    """
    assert model.baseline_hazard is not None
    times, hazards = model.baseline_hazard.pooled.T
    time_indices = np.searchsorted(times, problem.y[:, TIME], "right")
    event_counts = np.bincount(time_indices, problem.y[:, EVENT], len(times) + 1)[1:]
    variances = np.cumsum(np.diff(hazards, prepend=0) ** 2 / np.maximum(event_counts, 1))
    row_variances = np.append(0, variances)[time_indices]
    fractions = np.linspace(0, 1, HAZARD_STEP_COUNT + 1)[1:]
    steps = np.unique([np.searchsorted(values, fractions * values[-1]) for values in (hazards, variances)])

    weighted_sums = np.zeros((len(columns) + 1, len(steps)))
    for rows in np.array_split(np.arange(len(problem.y)), 1 + len(problem.y) // _CHUNK_ROWS):
        centered = problem.matrix.center_columns(columns, model.means, rows)
        weights = model.family.compute_mean(model.slopes @ centered) * np.minimum.outer(
            variances[steps], row_variances[rows]
        )
        weighted_sums += np.vstack([np.ones(len(rows)), centered]) @ weights.T
    gradients = hazards[steps] * weighted_sums[1:] / weighted_sums[0]
    return np.vstack([np.zeros(len(columns) + 2), np.column_stack([hazards[steps], variances[steps], gradients.T])])
