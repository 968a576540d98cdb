"""Unpenalized fits by Newton's method, with aliased columns dropped and Firth's correction under separation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, cholesky
from scipy.linalg.lapack import dtrtri

from shortlist.design.row_chunk import FitColumns
from shortlist.design.row_source import RowSource
from shortlist.families import Family
from shortlist.inference.aliases import compute_null_space, find_independent_columns
from shortlist.inference.likelihood import compute_firth_adjustment, compute_newton_sums
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

MAX_UNPENALIZED_COLUMNS = 2500
MAX_NEWTON_ITERATIONS = 100
MAX_FIRTH_ITERATIONS = 2 * MAX_NEWTON_ITERATIONS
MAX_NEWTON_STEP_HALVINGS = 40
MAX_FIRTH_STEP_HALVINGS = 30
# Tolerances on the Newton decrement, `step @ score`, which is the predicted reduction in deviance.
NEGLIGIBLE_DECREMENT = 1e-13
CONVERGENCE_DECREMENT = 1e-8
MAX_SEPARATION_DECREMENT = 1e-4
# Firth's line search accepts a step that achieves this fraction of the predicted reduction (Armijo's rule).
SUFFICIENT_DECREASE_FRACTION = 0.4
# It rejects a step that reduces a Cholesky pivot of the information to under this fraction of its value.
MIN_PIVOT_RATIO = 0.1
# A fit that leaves less than this fraction of the null deviance is exact: the remainder is round-off error.
EXACT_FIT_TOLERANCE = 1e-16
# Below this fraction of the initial deviance, computing the residual deviance by subtraction loses precision.
CANCELLATION_TOLERANCE = 1e-5
# A column causes separation if its component of the separation direction exceeds this fraction of the largest.
MIN_SEPARATION_COMPONENT = 0.2
MIN_SAMPLE_ROWS_PER_COLUMN = 10


@dataclass(frozen=True, eq=False)
class UnpenalizedFit:
    """A maximum-likelihood or Firth fit on standardized columns.

    Arrays are indexed by parameter: the family's intercepts, then `family.slopes_per_column` slopes for each column.

    Attributes:
        family: The outcome family.
        columns: The encoded columns in the fit, with their centers and scales.
        kept_parameters: False for the parameters of aliased columns.
        null_space: The null space of the information matrix, from `compute_null_space`.
        coefficients: The estimates; zero for aliased columns.
        information: The information matrix at `coefficients`.
        score: The score vector at `coefficients`.
        deviance: The residual deviance.
        pearson_chi2: The Pearson chi-squared statistic.
        separation_direction: Under separation, the direction in which the maximum-likelihood estimate diverges.
    """

    family: Family
    columns: FitColumns
    kept_parameters: BoolArray
    null_space: FloatArray
    coefficients: FloatArray
    information: FloatArray
    score: FloatArray
    deviance: float
    pearson_chi2: float
    separation_direction: FloatArray | None = None

    @property
    def is_firth_corrected(self) -> bool:
        """Whether separation was detected, so that `coefficients` are Firth's estimates."""
        return self.separation_direction is not None

    @property
    def rank(self) -> int:
        """The number of parameters that are not aliased."""
        return int(self.kept_parameters.sum())

    @cached_property
    def parameter_columns(self) -> IntArray:
        """The encoded column index of each parameter; -1 for an intercept."""
        return expand_to_parameters(self.family, -1, self.columns.indices)

    @cached_property
    def parameter_scales(self) -> FloatArray:
        """The factor that converts each standardized coefficient to its column's original units."""
        return expand_to_parameters(self.family, 1.0, self.columns.scale)

    @property
    def kept_columns(self) -> BoolArray:
        """A mask over `columns` that is false for aliased columns."""
        return self.kept_parameters[self.family.intercept_count :: self.family.slopes_per_column]

    @cached_property
    def cholesky_factor(self) -> FloatArray:
        """The upper Cholesky factor of `information`, restricted to `kept_parameters`."""
        return cholesky(self.information[self.kept_parameters][:, self.kept_parameters], check_finite=False)

    def solve_information(self, right_side: FloatArray) -> FloatArray:
        """Solve `information` @ x = `right_side`, with x zero at aliased parameters."""
        kept = self.kept_parameters
        solution = np.zeros_like(right_side)
        solution[kept] = cho_solve((self.cholesky_factor, False), right_side[kept], check_finite=False)
        return solution

    def project_onto(self, constraints: FloatArray, parameters: FloatArray) -> FloatArray:
        """Return the vector nearest to `parameters`, in the metric of `information`, that `constraints` map to zero."""
        directions = self.solve_information(constraints.T)
        return parameters - directions @ np.linalg.lstsq(constraints @ directions, constraints @ parameters)[0]

    @cached_property
    def inverse_information(self) -> FloatArray:
        """The inverse of `information`, with zero rows and columns at aliased parameters."""
        return self.solve_information(np.eye(len(self.kept_parameters)))

    @property
    def inverse_information_root(self) -> FloatArray:
        """A matrix `root` with shape (rank, parameters) such that `root.T @ root` is `inverse_information`."""
        root = np.zeros((self.rank, len(self.kept_parameters)), order="F")  # sparse products read it by parameter
        root[:, self.kept_parameters] = dtrtri(self.cholesky_factor)[0].T
        return root

    @property
    def slopes(self) -> FloatArray:
        """The slopes in the columns' original units."""
        return self.family.unpack_parameters(self.coefficients)[1] * self.columns.scale

    @property
    def intercept(self) -> FloatArray:
        """The intercept for uncentered columns: a scalar, or one value for each linear predictor."""
        return self.family.unpack_parameters(self.coefficients)[0] - self.slopes @ self.columns.center

    @property
    def separating_columns(self) -> IntArray:
        """The indices of the encoded columns that dominate `separation_direction`; empty without separation."""
        if self.separation_direction is None:
            return np.empty(0, np.int64)
        components = np.abs(self.separation_direction) * (self.parameter_columns >= 0)
        return np.unique(self.parameter_columns[components > MIN_SEPARATION_COMPONENT * components.max()])

    def ignore_aliases_from(self, first_column: int) -> UnpenalizedFit:
        """Return a copy whose null space ignores the aliased columns with index `first_column` or higher.

        The remaining columns are then estimable as if those columns had never been in the fit.
        """
        is_ignored = self.parameter_columns[~self.kept_parameters] >= first_column
        return replace(self, null_space=np.where(is_ignored, 0.0, self.null_space))

    def evaluate_at_coefficients(self, rows: RowSource, coefficients: FloatArray) -> UnpenalizedFit:
        """Return a copy with `coefficients`, and the likelihood terms recomputed in one pass over `rows`."""
        information, score, deviance, pearson_chi2 = rows.sum_over_chunks(
            compute_newton_sums, self.columns, coefficients
        )
        return replace(
            self,
            coefficients=coefficients,
            information=information,
            score=score,
            deviance=deviance,
            pearson_chi2=pearson_chi2,
        )


def expand_to_parameters(family: Family, intercept_value: float, column_values: np.ndarray) -> np.ndarray:
    """Return a value per parameter of `family`: `intercept_value` for each intercept, then the slopes' values.

    Each item of `column_values` is repeated for every slope of its column.
    """
    intercept_values = np.full(family.intercept_count, intercept_value)
    return np.append(intercept_values, np.repeat(column_values, family.slopes_per_column))


def build_null_coefficients(rows: RowSource, column_count: int) -> FloatArray:
    """Return the null model's intercepts for `rows`, followed by zero slopes for `column_count` columns."""
    return np.append(rows.null_intercept, np.zeros(column_count * rows.family.slopes_per_column))


def fit_unpenalized(rows: RowSource, variables: IntArray) -> UnpenalizedFit:
    """Fit `variables` on `rows` by maximum likelihood, or by Firth's penalized likelihood under separation.

    Among aliased variables, those that come first in `variables` are kept.
    """
    columns = rows.build_fit_columns(variables)
    initial_coefficients = _compute_initial_coefficients(rows, variables, columns)
    information, score, deviance, pearson_chi2 = rows.sum_over_chunks(
        compute_newton_sums, columns, initial_coefficients
    )

    # Assigning in reverse gives a repeated variable the priority of its first occurrence.
    variable_priority = np.empty(len(rows.blocks), np.int64)
    variable_priority[variables[::-1]] = np.arange(len(variables))[::-1]
    column_priority = variable_priority[rows.blocks.column_to_variable[columns.indices]]
    parameter_order = np.argsort(expand_to_parameters(rows.family, -1, column_priority), kind="stable")
    # A column that is constant within every risk set has only round-off as its information. The first entry, which
    # belongs to the constant, gives the scale of a standardized column's.
    min_scale = information[0, 0] if rows.family.is_relative else 0.0
    kept_parameters = find_independent_columns(information, parameter_order, min_scale)

    initial_fit = UnpenalizedFit(
        family=rows.family,
        columns=columns,
        kept_parameters=kept_parameters,
        null_space=compute_null_space(information, kept_parameters),
        coefficients=initial_coefficients,
        information=information,
        score=score,
        deviance=deviance,
        pearson_chi2=pearson_chi2,
    )
    if rows.family.is_quadratic:
        return _fit_least_squares(rows, initial_fit)
    fit = _maximize_likelihood(rows, initial_fit)
    if fit.separation_direction is None:
        return fit
    return maximize_firth_likelihood(rows, replace(initial_fit, separation_direction=fit.separation_direction))


def _compute_initial_coefficients(rows: RowSource, variables: IntArray, columns: FitColumns) -> FloatArray:
    """Return the fit of `variables` on `rows.sample` as a warm start if usable, or else the null coefficients.

    The result is on the standardized scale of `columns`. For a partitioned table, where every Newton
    iteration rereads the data, the warm start halves the iterations. Columns that are aliased in the table
    are aliased in the sample too, so they start at zero.
    """
    sample = rows.sample
    if (
        sample is not None
        and len(columns)
        and not rows.family.is_quadratic
        and sample.effective_row_count > MIN_SAMPLE_ROWS_PER_COLUMN * len(columns)
    ):
        sample_fit = fit_unpenalized(sample, variables)
        if not sample_fit.is_firth_corrected:
            slopes = np.divide(sample_fit.slopes, columns.scale, out=np.zeros(len(columns)), where=columns.scale > 0)
            return np.append(sample_fit.intercept + sample_fit.slopes @ columns.center, slopes)
    return build_null_coefficients(rows, len(columns))


def _fit_least_squares(rows: RowSource, initial_fit: UnpenalizedFit) -> UnpenalizedFit:
    """Minimize a quadratic deviance by one Newton step from `initial_fit`.

    If the fit is nearly exact, take a second step, which needs another pass over `rows`.
    """
    fit = initial_fit
    step = fit.solve_information(fit.score)
    if step @ fit.score > (1 - CANCELLATION_TOLERANCE) * fit.deviance:
        fit = fit.evaluate_at_coefficients(rows, fit.coefficients + step)
        step = fit.solve_information(fit.score)
    deviance = max(fit.deviance - float(step @ fit.score), EXACT_FIT_TOLERANCE * initial_fit.deviance)
    return replace(fit, coefficients=fit.coefficients + step, score=0 * step, deviance=deviance, pearson_chi2=deviance)


def _maximize_likelihood(rows: RowSource, fit: UnpenalizedFit) -> UnpenalizedFit:
    """Run Newton's method with step halving on `rows`, starting from `fit`.

    If it diverges or does not converge, the result has the last step as its `separation_direction`.
    """
    previous_decrement = np.inf
    step = fit.score
    for _ in range(MAX_NEWTON_ITERATIONS):
        try:
            step = fit.solve_information(fit.score)
        except LinAlgError:
            break
        decrement = float(step @ fit.score)
        if decrement < NEGLIGIBLE_DECREMENT:
            return fit
        # Near a maximum the decrement falls quadratically. Under separation it falls only by a factor of e in each
        # iteration, and the steps stay long.
        max_step = np.abs(step).max()
        is_converging_linearly = decrement > 0.25 * previous_decrement and max_step > 0.01
        if CONVERGENCE_DECREMENT < decrement < MAX_SEPARATION_DECREMENT and is_converging_linearly:
            break
        for step_size in 0.5 ** np.arange(MAX_NEWTON_STEP_HALVINGS):
            next_fit = fit.evaluate_at_coefficients(rows, fit.coefficients + step_size * step)
            if next_fit.deviance <= fit.deviance * (1 + 1e-10):
                break
        is_converging_quadratically = decrement < 0.01 * previous_decrement or max_step < 1e-7
        if decrement < CONVERGENCE_DECREMENT and is_converging_quadratically:
            return next_fit
        fit = next_fit
        previous_decrement = decrement
    return replace(fit, separation_direction=step)


def maximize_firth_likelihood(
    rows: RowSource,
    fit: UnpenalizedFit,
    constraints: FloatArray | None = None,
    tolerance: float = CONVERGENCE_DECREMENT,
) -> UnpenalizedFit:
    """Maximize Firth's penalized likelihood on `rows`, by Newton steps from `fit` with backtracking line search.

    Each row of `constraints` is a linear combination of the parameters that is zero in `fit` and stays zero. The
    iteration stops once the Newton decrement is below `tolerance`.
    """
    for _ in range(MAX_FIRTH_ITERATIONS):
        (adjustment,) = rows.sum_over_chunks(
            compute_firth_adjustment, fit.columns, fit.coefficients, fit.inverse_information_root
        )
        score = fit.score + adjustment / rows.cases_per_row
        step = fit.solve_information(score)
        if constraints is not None:
            step = fit.project_onto(constraints, step)
        decrement = step @ score
        if decrement < tolerance:
            break
        objective = compute_firth_objective(rows, fit)
        for step_size in 0.5 ** np.arange(MAX_FIRTH_STEP_HALVINGS):
            next_fit = fit.evaluate_at_coefficients(rows, fit.coefficients + step_size * step)
            required_decrease = SUFFICIENT_DECREASE_FRACTION * step_size * decrement
            if is_safe_step(fit, next_fit) and compute_firth_objective(rows, next_fit) <= objective - required_decrease:
                break
        else:
            break
        fit = next_fit
    return fit


def is_safe_step(fit: UnpenalizedFit, next_fit: UnpenalizedFit) -> bool:
    """Return whether the information of `next_fit` keeps every pivot above `MIN_PIVOT_RATIO` times that of `fit`.

    A step can improve the objective and still overshoot one rare column so far that its information vanishes. Newton's
    method does not recover from there.
    """
    try:
        return bool((next_fit.cholesky_factor.diagonal() > MIN_PIVOT_RATIO * fit.cholesky_factor.diagonal()).all())
    except LinAlgError:
        return False


def compute_firth_objective(rows: RowSource, fit: UnpenalizedFit) -> float:
    """Return the deviance of `fit` minus the log-determinant of its information; infinity if that is singular.

    The deviance is on the scale of `rows`, each of which represents `rows.cases_per_row` cases.
    """
    try:
        objective = fit.deviance - 2 * np.log(fit.cholesky_factor.diagonal()).sum() / rows.cases_per_row
    except LinAlgError:
        return np.inf
    return objective if np.isfinite(objective) else np.inf
