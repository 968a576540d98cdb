"""The working model of the term search: a small unpenalized fit against which candidate columns are score-tested.

Throughout this module, a set of columns is an array of shape (columns, rows).
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.special import fdtrc

from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix

# Keeps the fit finite under separation and collinearity. The unit is one row's information on a standardized column.
RIDGE_STRENGTH = 0.01
MAX_NEWTON_STEPS = 12
MAX_LINE_SEARCH_STEPS = 20
# Newton steps stop when the Newton decrement is below this fraction of the mean deviance per row.
NEWTON_TOLERANCE = 0.1
# The robust p-value is computed only if the model-based one is below this.
ROBUST_TEST_P_THRESHOLD = 0.05
# Two outliers that agree would pass a robust test, so a term must be supported by this effective sample size.
MIN_EFFECTIVE_ROWS = 5
MIN_TEST_DF = 5
# Eigenvalues of the Gram matrix of unit-norm columns below this are rounding error.
RANK_TOLERANCE = 1e-9


class ScoreTestResult(NamedTuple):
    """The result of testing a set of columns.

    Attributes:
        p_value: The larger of the model-based and the robust p-value.
        statistic: The model-based chi-squared statistic.
        gain: The approximate reduction in deviance, as a fraction of the null deviance.
        direction: The coefficients of the tested columns after one Newton step.
    """

    p_value: float
    statistic: float
    gain: float
    direction: FloatArray = np.empty(0)


class WorkingModel:
    """A nearly unpenalized model of `problem`, to which terms are added in place. Call `fit` after any change.

    A term is identified by its variable's name or, for an interaction, by a tuple of two names.

    Attributes:
        clusters: The cluster of each row for cluster-robust tests, or None if the rows are independent.
        columns: A column of ones, then the standardized columns of the terms.
        column_terms: The term of each column; None for the column of ones.
        leverage: The hat value of each row, set by `fit`.
        absorbed_df: The degrees of freedom of any fixed effects that a subclass removes from the columns.
    """

    absorbed_df = 0

    def __init__(self, problem: Problem, clusters: IntArray | None) -> None:
        self.problem = problem
        self.clusters = clusters
        self.family = problem.family.penalized_family
        self.columns = np.ones((1, len(problem.y)))
        self.coefficients = self.family.fit_null_model(problem.y, problem.weights, problem.offset)
        self.column_terms: list[Hashable] = [None]
        self.null_deviance = self.compute_deviance(self.eta)
        # An orthonormal basis of the weighted columns, and how many of its leading vectors the next fit can reuse.
        self._basis = self.columns
        self._reusable_basis_size = 0

    def __contains__(self, term: Hashable) -> bool:
        return term in self.column_terms

    @property
    def eta(self) -> FloatArray:
        """The linear predictor of each row, including the offset."""
        matrix = ModelMatrix(self.columns, None)
        return self.family.compute_linear_predictor(matrix, self.coefficients) + self.problem.offset

    @property
    def active_variables(self) -> list[str]:
        """The names of the variables in the model, in order of addition, without the interactions."""
        return [term for term in dict.fromkeys(self.column_terms) if isinstance(term, str)]

    @property
    def gradient(self) -> FloatArray:
        """The gradient of the log-likelihood in the linear predictor, with shape (slopes per column, rows)."""
        return self._residuals * self._sqrt_weights

    @cached_property
    def scaling(self) -> tuple[FloatArray, FloatArray]:
        """The weighted mean and inverse standard deviation of each column of `problem.matrix`."""
        weights = self.problem.weights
        mean, inverse_scale = self.problem.matrix.compute_standardization(weights[None] / weights.sum())
        return mean[0], inverse_scale[0]

    @property
    def _slopes(self) -> FloatArray:
        """The coefficients without the intercepts, with shape (columns - 1, slopes per column)."""
        return self.coefficients[self.family.intercept_count :].reshape(-1, self.family.slopes_per_column)

    def compute_deviance(self, eta: FloatArray) -> float:
        """Return the total weighted deviance of `problem` at the linear predictor `eta`."""
        return float(self.problem.family.compute_total_deviance(self.problem.y, eta, self.problem.weights))

    def compute_shifted_eta(self, term: Hashable, shift: FloatArray) -> FloatArray:
        """Return the linear predictor after adding `shift` to the first column of `term`, without refitting."""
        slopes = self.family.unpack_parameters(self.coefficients)[1]
        return self.eta + slopes[..., self._get_column_indices(term)[0] - 1, None] * shift

    def build_linear_columns(self, variable: int) -> FloatArray:
        """Return the centered columns of block `variable` of `problem`, without a categorical reference level."""
        blocks = self.problem.blocks
        columns = np.arange(blocks.starts[variable] + blocks.sum_to_one[variable], blocks.starts[variable + 1])
        return self.problem.matrix.center_columns(columns, self.scaling[0][columns], np.arange(len(self.problem.y)))

    def get_term_columns(self, term: Hashable) -> FloatArray:
        """Return the standardized columns of `term`."""
        return self.columns[self._get_column_indices(term)]

    def compute_contribution(self, term: Hashable) -> FloatArray:
        """Return the fitted effect of `term` on each row; with class-specific slopes, along their principal axis."""
        indices = self._get_column_indices(term)
        slopes = self._slopes[np.subtract(indices, 1, dtype=int)].T
        return _project_on_principal_axis(slopes) @ self.get_term_columns(term)

    def add_term(self, term: Hashable, columns: FloatArray) -> None:
        """Standardize `columns` and append them to `term`, with coefficients of zero."""
        self.column_terms += [term] * len(columns)
        self.columns = np.vstack([self.columns, _standardize_columns(columns)])
        self.coefficients = np.append(self.coefficients, np.zeros(len(columns) * self.family.slopes_per_column))

    def remove_term(self, term: Hashable) -> None:
        """Remove the columns and coefficients of `term`."""
        remaining = [index for index, column_term in enumerate(self.column_terms) if column_term != term]
        intercepts = self.coefficients[: self.family.intercept_count]
        self.coefficients = np.append(intercepts, self._slopes[np.array(remaining)[1:] - 1])
        self.column_terms = [self.column_terms[index] for index in remaining]
        self.columns = self.columns[remaining]
        self._reusable_basis_size = 0

    def refit_with_weights(self, weights: FloatArray) -> None:
        """Replace the row weights of `problem` by `weights`, and refit."""
        self.problem = replace(self.problem, weights=weights)
        self._reusable_basis_size = 0
        self.fit()

    def fit(self) -> None:
        """Update `coefficients` by damped Newton steps, then factorize the weighted columns for the tests."""
        family = self.family
        x = ModelMatrix(self.columns, None)
        y = self.problem.y
        weights = self.problem.weights
        eta = self.eta
        is_slope = np.arange(len(self.coefficients)) >= family.intercept_count
        for _ in range(MAX_NEWTON_STEPS):
            curvature = np.maximum(family.compute_curvature(y, eta, weights), 1e-10 * weights)
            ridge = RIDGE_STRENGTH * curvature.mean()
            deviance = self.compute_deviance(eta)
            information = family.compute_information(x, y, eta, weights) + np.diag(ridge * np.maximum(is_slope, 1e-8))
            gradient = family.compute_gradient(y, eta, weights)
            score = family.compute_score(x, gradient) - ridge * is_slope * self.coefficients
            step = cho_solve((cholesky(information, check_finite=False), False), score)
            eta_step = family.compute_linear_predictor(x, step)
            step_size = self._search_step_size(eta, eta_step, deviance)
            self.coefficients = self.coefficients + step_size * step
            eta = eta + step_size * eta_step
            if family.is_quadratic or step_size * step @ score < NEWTON_TOLERANCE * deviance / len(y):
                break

        self._sqrt_weights = np.sqrt(curvature)
        weighted_columns = family.center_within_strata(y, self.columns, curvature) * self._sqrt_weights
        weighted_columns[0] = self._sqrt_weights  # the constant, which centering would remove
        if family.has_diagonal_hessian:  # a GLM's information matrix is already this Gram matrix
            gram = information
        else:
            gram = weighted_columns @ weighted_columns.T + ridge * np.eye(len(weighted_columns))
        cholesky_factor = cholesky(gram, lower=True, check_finite=False)
        self._whitening = solve_triangular(cholesky_factor, np.eye(len(gram)), lower=True, check_finite=False)
        reused_basis = self._basis[: self._reusable_basis_size]
        self._basis = np.vstack([reused_basis, self._whitening[len(reused_basis) :] @ weighted_columns])
        # Least-squares weights are constant, so appending columns does not change the existing basis vectors.
        self._reusable_basis_size = len(self._basis) if family.is_quadratic else 0
        self.leverage = np.einsum("ji,ji->i", self._basis, self._basis)
        self._residuals = np.atleast_2d(family.compute_slope_gradient(y, eta, weights)) / self._sqrt_weights

    def run_score_test(self, columns: FloatArray, controls: FloatArray | None = None) -> ScoreTestResult:
        """Score-test adding `columns` to the model, adjusting also for the columns `controls`."""
        stacked = columns if controls is None else np.vstack([controls, columns])
        residualized, norms = self._residualize_columns(stacked)
        return self._test_residualized_columns(residualized, norms, control_count=len(stacked) - len(columns))

    def run_score_tests(self, candidates: Sequence[FloatArray]) -> list[ScoreTestResult]:
        """Apply `run_score_test` to each set of columns in `candidates`, in one pass over the model's basis."""
        boundaries = np.cumsum([len(columns) for columns in candidates])[:-1]
        residualized, norms = self._residualize_columns(np.vstack(candidates))
        return [
            self._test_residualized_columns(columns, column_norms, control_count=0)
            for columns, column_norms in zip(
                np.split(residualized, boundaries), np.split(norms, boundaries), strict=True
            )
        ]

    def run_wald_test(self, term: Hashable) -> tuple[ScoreTestResult, float]:
        """Test removing `term` from the model.

        Returns:
            The Wald test, and the tolerance (1 / VIF): the fraction of the variance of the term's fitted effect that
            the other terms do not explain.
        """
        indices = self._get_column_indices(term)
        # These span the part of the term's columns that is orthogonal to all the other columns.
        partial_columns = self._whitening[:, indices].T @ self._basis
        norms = np.maximum(np.linalg.norm(partial_columns, axis=1, keepdims=True), 1e-300)
        basis, _ = _orthonormalize_columns(partial_columns / norms)
        effect: FloatArray = self._slopes[np.subtract(indices, 1)].T @ self.columns[indices]
        effect = self.family.center_within_strata(self.problem.y, effect, self._sqrt_weights**2)
        effect = (effect - np.average(effect, axis=1, weights=self._sqrt_weights**2)[:, None]) * self._sqrt_weights
        score = effect @ basis.T
        tolerance = np.vdot(score, score) / max(np.vdot(effect, effect), 1e-300)
        return self._compute_test_result(basis, score, self._residuals, len(self.columns)), float(tolerance)

    def _get_column_indices(self, term: Hashable) -> list[int]:
        """Return the indices in `columns` that belong to `term`."""
        return [index for index, column_term in enumerate(self.column_terms) if column_term == term]

    def _search_step_size(self, eta: FloatArray, eta_step: FloatArray, deviance: float) -> float:
        """Return the first of 1, 1/2, 1/4, ... whose multiple of `eta_step` does not raise `deviance`, or else 0.

        `deviance` is the value at `eta`, the linear predictor from which the step starts.
        """
        for step_size in 0.5 ** np.arange(MAX_LINE_SEARCH_STEPS):
            if self.compute_deviance(eta + step_size * eta_step) <= deviance:
                return step_size
        return 0.0

    def _residualize_columns(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Center and weight `columns`, and project out the model's columns.

        Returns:
            The residual columns divided by their norms before the projection, and those norms.
        """
        columns = columns - columns.mean(axis=1, keepdims=True)
        weights = self._sqrt_weights**2
        norms = np.maximum(np.sqrt(np.square(columns) @ weights), 1e-300)
        columns = self.family.center_within_strata(self.problem.y, columns, weights) * self._sqrt_weights
        columns -= columns @ self._basis.T @ self._basis
        return columns / norms[:, None], norms

    def _test_residualized_columns(self, columns: FloatArray, norms: FloatArray, control_count: int) -> ScoreTestResult:
        """Score-test the `columns` after the first `control_count`, adjusting for those first ones.

        `columns` and `norms` are the output of `_residualize_columns`.
        """
        residuals = self._residuals
        if control_count:
            control_basis, _ = _orthonormalize_columns(columns[:control_count])
            columns = columns[control_count:]
            columns = columns - columns @ control_basis.T @ control_basis
            residuals = residuals - residuals @ control_basis.T @ control_basis
        basis, transform = _orthonormalize_columns(columns)
        score = residuals @ basis.T
        test = self._compute_test_result(basis, score, residuals - score @ basis, len(self.columns) + len(basis) + 1)
        return test._replace(direction=_project_on_principal_axis(score) @ transform / norms[control_count:])

    def _compute_test_result(
        self, basis: FloatArray, score: FloatArray, residuals: FloatArray, parameter_count: int
    ) -> ScoreTestResult:
        """Test the coordinates `score` on the orthonormal `basis`, by an F test and a robust test.

        `residuals` are those of a model with `parameter_count` columns, including `basis`.
        """
        df = residuals.shape[1] - parameter_count - self.absorbed_df
        if not score.size or df < MIN_TEST_DF:
            return ScoreTestResult(p_value=1.0, statistic=0.0, gain=0.0)
        sum_of_squares = np.vdot(score, score)
        dispersion = self.family.estimate_dispersion(np.vdot(residuals, residuals) / df)
        statistic = sum_of_squares / max(dispersion, 1e-300)
        p_value = fdtrc(score.size, df, statistic / score.size)
        if p_value < ROBUST_TEST_P_THRESHOLD:
            p_value = max(p_value, self._compute_robust_p_value(basis, score, residuals, df))
        gain = sum_of_squares / max(self.null_deviance, 1e-300)
        return ScoreTestResult(float(p_value), float(statistic), float(gain))

    def _compute_robust_p_value(self, basis: FloatArray, score: FloatArray, residuals: FloatArray, df: int) -> float:
        """Return the p-value of `score` with an HC3 covariance from `residuals`, clustered by any `clusters`.

        `df`, the residual degrees of freedom, is the upper bound on those of the F test's denominator. Return 1
        if the fitted effect on `basis` is concentrated in fewer than `MIN_EFFECTIVE_ROWS` rows.
        """
        squared_effect = (_project_on_principal_axis(score) @ basis) ** 2
        if squared_effect.sum() ** 2 < MIN_EFFECTIVE_ROWS * squared_effect @ squared_effect:
            return 1.0
        leave_one_out_residuals = residuals / np.maximum(1 - self.leverage - np.einsum("ji,ji->i", basis, basis), 0.01)
        influence = (leave_one_out_residuals[:, None] * basis).reshape(score.size, -1)
        if self.clusters is not None:
            influence = np.array([np.bincount(self.clusters, row) for row in influence])
        score = score.ravel()
        statistic = score @ np.linalg.lstsq(influence @ influence.T, score)[0]
        denominator_df = max(min(df, influence.shape[1] - len(score)), 1)
        return float(fdtrc(len(score), denominator_df, statistic / len(score)))


def _standardize_columns(columns: FloatArray) -> FloatArray:
    """Return `columns` with unweighted mean 0 and standard deviation 1. A constant column becomes 0."""
    centered = columns - columns.mean(axis=1, keepdims=True)
    return centered / np.maximum(centered.std(axis=1, keepdims=True), 1e-300)


def _project_on_principal_axis(vectors: FloatArray) -> FloatArray:
    """Return the unit-norm combination of the rows of `vectors`, one per class, that has the largest norm."""
    if len(vectors) == 1:
        return vectors[0]
    return np.linalg.eigh(vectors @ vectors.T)[1][:, -1] @ vectors


def _orthonormalize_columns(columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return an orthonormal `basis` of `columns`, and the `transform` for which `basis = transform @ columns`.

    Each column must have a norm of at most 1. Directions below `RANK_TOLERANCE` are dropped.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(columns @ columns.T)
    is_nonzero = eigenvalues > RANK_TOLERANCE
    transform = (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T
    return transform @ columns, transform
