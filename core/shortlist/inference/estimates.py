"""Coefficient estimates with their covariances and degrees of freedom, and Wald tests on them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve
from scipy.special import fdtrc, stdtr

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# A coefficient counts as part of a contrast if its variance contribution exceeds this fraction of the largest one.
MIN_VARIANCE_CONTRIBUTION = 1e-6


@dataclass(frozen=True, eq=False)
class CoefficientEstimates:
    """Coefficients and their sampling distribution, pooled over imputations by Rubin's (1987) rules.

    Attributes:
        values: The estimates.
        covariances: The model-based covariance matrices, followed by the robust one.
        imputation_deviations: Scaled deviations with shape (imputations, coefficients), whose cross-product is the
            between-imputation covariance. It has no rows if nothing was imputed.
        complete_df: The complete-data degrees of freedom of each coefficient; NaN where it has no standard error.
    """

    values: FloatArray
    covariances: tuple[FloatArray, ...]
    imputation_deviations: FloatArray
    complete_df: FloatArray

    def take_coefficients(self, indices: IntArray) -> Self:
        """Return the estimates of the coefficients at `indices`."""
        covariances = tuple(covariance[indices[:, None], indices] for covariance in self.covariances)
        deviations = self.imputation_deviations[:, indices]
        return type(self)(self.values[indices], covariances, deviations, self.complete_df[indices])

    def apply_contrasts(self, weights: FloatArray) -> Self:
        """Return the estimates of the linear combinations in `weights`, which has shape (contrasts, coefficients).

        A contrast takes the largest degrees of freedom among its coefficients. A coefficient that few rows determine,
        such as a spline's tail, only cancels the influence of those rows, so its low value does not apply.
        """
        contributions = weights**2 * self._within_variance
        contributes = contributions > MIN_VARIANCE_CONTRIBUTION * contributions.max(axis=1, keepdims=True)
        df = np.max(np.where(contributes, np.nan_to_num(self.complete_df), 0), axis=1)
        covariances = tuple(weights @ covariance @ weights.T for covariance in self.covariances)
        deviations = self.imputation_deviations @ weights.T
        return type(self)(weights @ self.values, covariances, deviations, np.where(df > 0, df, np.nan))

    def mask_inestimable(self, is_estimable: BoolArray) -> Self:
        """Return a copy whose values and degrees of freedom are NaN where `is_estimable` is false."""
        values, df = np.where(is_estimable, [self.values, self.complete_df], np.nan)
        return replace(self, values=values, complete_df=df)

    @cached_property
    def _within_variance(self) -> FloatArray:
        """The within-imputation variance of each coefficient: the largest among `covariances`."""
        return np.abs(np.max([covariance.diagonal() for covariance in self.covariances], axis=0))

    @cached_property
    def _between_variance(self) -> FloatArray:
        """The between-imputation variance of each coefficient."""
        return np.sum(self.imputation_deviations**2, axis=0)

    @cached_property
    def se(self) -> FloatArray:
        """The pooled standard errors; NaN where the variance is zero or `complete_df` is NaN."""
        variance = self._within_variance + self._between_variance
        return np.where(np.isnan(self.complete_df) | (variance == 0), np.nan, np.sqrt(variance))

    @cached_property
    def df(self) -> FloatArray:
        """The pooled degrees of freedom of each coefficient."""
        missing_fraction = self._between_variance / self.se**2
        return _compute_pooled_df(self.complete_df, missing_fraction, len(self.imputation_deviations) - 1)

    @property
    def p_values(self) -> FloatArray:
        """The two-sided t-test p-value of each coefficient."""
        return 2 * stdtr(self.df, -np.abs(self.values) / self.se)

    def compute_wald_root(self) -> float:
        """Return the square root of the Wald statistic that all coefficients are zero, under the first covariance."""
        return float(np.sqrt(np.maximum(self.values @ _solve_covariance(self.covariances[0], self.values), 0)))

    def compute_joint_p_value(self, model_df: int, robust_df: int, is_clustered: bool) -> float:
        """Test that all coefficients are zero, and return the largest F-test p-value among `covariances`.

        Imputations are pooled by the method of Li, Raghunathan and Rubin (1991).

        Args:
            model_df: The denominator degrees of freedom for the model-based covariances.
            robust_df: The degrees of freedom of the robust covariance.
            is_clustered: Whether the robust covariance is cluster-robust.
        """
        coefficient_count = len(self.values)
        vectors = np.vstack([self.values, self.imputation_deviations])
        p_values = []
        for index, covariance in enumerate(self.covariances, 1):
            quadratic_forms = np.einsum("ij,ji->i", vectors, _solve_covariance(covariance, vectors.T))
            statistic, *between_terms = quadratic_forms / coefficient_count
            df: float = model_df
            if index == len(self.covariances):
                # Hotelling's T² accounts for the sampling error of a covariance estimated from few clusters.
                df = max(robust_df - coefficient_count + 1, 1) if is_clustered else robust_df
                statistic *= df / robust_df
            variance_increase = sum(between_terms)
            missing_fraction = variance_increase / (1 + variance_increase)
            between_df = coefficient_count * (len(between_terms) - 1)
            pooled_df = _compute_pooled_df(np.array(df), missing_fraction, between_df)
            p_values.append(fdtrc(coefficient_count, pooled_df, max(statistic, 0) / (1 + variance_increase)))
        return float(np.max(p_values))


def _compute_pooled_df(complete_df: FloatArray, missing_fraction: FloatArray | float, between_df: int) -> FloatArray:
    """Return Satterthwaite's degrees of freedom for the sum of the within- and between-imputation variances.

    The two variances have `complete_df` and `between_df` degrees of freedom, and `missing_fraction` is the
    between-imputation fraction of their sum. The result never exceeds `complete_df`.
    """
    if between_df < 1:
        return complete_df
    pooled_df = 1 / ((1 - missing_fraction) ** 2 / complete_df + missing_fraction**2 / between_df)
    return np.minimum(complete_df, pooled_df)


def _solve_covariance(covariance: FloatArray, right_side: FloatArray) -> FloatArray:
    """Solve `covariance` @ x = `right_side` by Cholesky factorization, or by pseudo-inverse if that fails."""
    try:
        return cho_solve(cho_factor(covariance, check_finite=False), right_side, check_finite=False)
    except LinAlgError:
        return np.linalg.pinv(covariance, hermitian=True) @ right_side
