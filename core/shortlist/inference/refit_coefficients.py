"""The refit's coefficients in original units, with the covariance that its rows need.

Every reported effect is a linear combination of these coefficients. Nothing here is adjusted for selection.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import chdtrc, stdtrit

from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import InMemoryRowSource, RowSource
from shortlist.families import Family
from shortlist.inference.constrained_fit import find_bound_columns
from shortlist.inference.imputation import fit_with_imputation
from shortlist.inference.maximum_likelihood import UnpenalizedFit, fit_unpenalized
from shortlist.inference.time_blocks import group_into_time_blocks
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

CONFIDENCE_LEVEL = 0.95
# Counts and proportions get Pearson's scale if Pearson's χ² test rejects the nominal dispersion at this level.
OVERDISPERSION_ALPHA = 0.05


@dataclass(frozen=True)
class CovarianceMethod:
    """How the refit's covariance differs from the model-based one. The defaults mean that it does not.

    Attributes:
        cluster_count: The number of groups or time blocks of a cluster-robust covariance.
        overdispersion: Pearson's scale, if it multiplies the covariance of a family whose nominal dispersion is 1.
        imputation_count: The number of imputations over which the covariance is pooled.
        cases_per_row: The mean frequency weight, if the rows were not expanded to cases.
        sample_row_count: The size of the sample of a partitioned table, if the covariance is that of the sample's fit.
        absorbed_df: The degrees of freedom of the absorbed fixed effects, which the residuals lack.
    """

    cluster_count: int = 0
    overdispersion: float = 1.0
    imputation_count: int = 0
    cases_per_row: float = 1.0
    sample_row_count: int = 0
    absorbed_df: int = 0


@dataclass(frozen=True, eq=False)
class RefitCoefficients:
    """The parameters of an unpenalized fit, for uncentered columns, in the layout of `Family.pack_parameters`.

    Attributes:
        family: The outcome family.
        columns: The indices of the encoded columns in the fit, in increasing order.
        is_kept: For each parameter, false if its column is aliased. Such a parameter is zero, with zero variance.
        values: The estimates.
        covariance: Their covariance matrix.
        df: The degrees of freedom of their t statistics; infinite for z statistics.
        method: How `covariance` was estimated.
        is_firth_corrected: Whether the fit has Firth's correction for separation.
        cluster_codes: The cluster of each row, if the covariance is cluster-robust.
        bound_columns: The encoded columns that a sign constraint holds at zero. They are not in `columns`.
        unconstrained: If there are any, the fit of the same variables without the constraints.
    """

    family: Family
    columns: IntArray
    is_kept: BoolArray
    values: FloatArray
    covariance: FloatArray
    df: float
    method: CovarianceMethod
    is_firth_corrected: bool
    cluster_codes: IntArray | None
    bound_columns: IntArray
    unconstrained: RefitCoefficients | None = None

    @cached_property
    def critical_value(self) -> float:
        """The half-width of a pointwise interval at `CONFIDENCE_LEVEL`, in standard errors."""
        return float(stdtrit(self.df, (1 + CONFIDENCE_LEVEL) / 2))

    def estimate_combinations(self, columns: IntArray, weights: FloatArray) -> FloatArray:
        """Return the estimate and the two interval bounds of each row of `weights`, with shape (rows, 3).

        `weights` has an entry for each slope of each of the encoded `columns`. A column that is not in the fit, such
        as a reference level, has slopes of zero. If a constraint holds one at zero, each interval is at least as wide
        as in the `unconstrained` fit, because another sample could leave that column free.
        """
        estimates, variances = self._compute_moments(columns, weights)
        if self.unconstrained is not None and np.isin(columns, self.bound_columns).any():
            variances = np.maximum(variances, self.unconstrained._compute_moments(columns, weights)[1])
        half_widths = self.critical_value * np.sqrt(np.maximum(variances, 0))
        return np.column_stack([estimates, estimates - half_widths, estimates + half_widths])

    def _compute_moments(self, columns: IntArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the estimate and the variance of each row of `weights`, which combines the slopes of `columns`."""
        is_fitted = np.isin(columns, self.columns)
        parameters = self._find_parameters(columns[is_fitted])
        weights = weights[:, np.repeat(is_fitted, self.family.slopes_per_column)]
        variances = np.vecdot(weights @ self.covariance[np.ix_(parameters, parameters)], weights)
        return weights @ self.values[parameters], variances

    @property
    def kept_columns(self) -> BoolArray:
        """A mask over `columns` that is false for aliased columns."""
        return self.is_kept[self.family.intercept_count :: self.family.slopes_per_column]

    def _find_parameters(self, columns: IntArray) -> IntArray:
        """Return the parameter indices of the slopes of `columns`, all of which must be in the fit."""
        slope_count = self.family.slopes_per_column
        first_parameters = self.family.intercept_count + slope_count * np.searchsorted(self.columns, columns)
        return (first_parameters[:, None] + np.arange(slope_count)).ravel()


def estimate_refit_coefficients(
    rows: RowSource, fit: UnpenalizedFit, variables: IntArray, seed: int
) -> RefitCoefficients:
    """Return the coefficients of `fit`, the fit of `variables` on `rows`, with their covariance.

    `seed` seeds the imputation of missing values. Partitions have no clusters, so if their sample has any, the
    covariance is that of the sample's fit, which is conservative.
    """
    bound_columns = find_bound_columns(rows, variables, fit)
    unconstrained = None
    if len(bound_columns):
        unconstrained = estimate_refit_coefficients(rows, fit_unpenalized(rows, variables), variables, seed)
    jacobian = _compute_unstandardizing_jacobian(fit)
    values = jacobian @ fit.coefficients
    if (sample := rows.sample) is not None and sample.cluster_count:
        sampled = estimate_refit_coefficients(sample, fit_unpenalized(sample, variables), variables, seed)
        return replace(
            sampled,
            is_kept=fit.kept_parameters,
            values=values,
            method=replace(sampled.method, sample_row_count=sample.row_count),
            is_firth_corrected=fit.is_firth_corrected,
            cluster_codes=None,
        )

    if rows.problem is not None and fit.family.conditions_on(rows.problem.y, rows.cluster_codes):
        rows = InMemoryRowSource(rows.problem)
    rows = group_into_time_blocks(rows.without_columns(bound_columns), fit)
    if rows.problem is not None and np.isin(fit.columns.indices, rows.columns_with_missing).any():
        covariance, method = _pool_covariance(rows, fit, variables, seed)
    else:
        covariance, method = _estimate_complete_data_covariance(rows, fit)
    return RefitCoefficients(
        family=fit.family,
        columns=fit.columns.indices,
        is_kept=fit.kept_parameters,
        values=values,
        covariance=jacobian @ (jacobian @ covariance).T,
        df=_count_degrees_of_freedom(rows, fit),
        method=replace(method, absorbed_df=rows.absorbed_df),
        is_firth_corrected=fit.is_firth_corrected,
        cluster_codes=rows.cluster_codes,
        bound_columns=bound_columns,
        unconstrained=unconstrained,
    )


def _count_degrees_of_freedom(rows: RowSource, fit: UnpenalizedFit) -> float:
    """Return the degrees of freedom of the statistics of `fit` on `rows`. Only least squares and clusters use t."""
    if rows.cluster_count:
        return max(rows.cluster_count - 1, 1)
    return rows.row_count * rows.cases_per_row - rows.absorbed_df - fit.rank if fit.family.is_quadratic else np.inf


def _estimate_complete_data_covariance(rows: RowSource, fit: UnpenalizedFit) -> tuple[FloatArray, CovarianceMethod]:
    """Return the covariance of the standardized coefficients of `fit` on `rows`, as statsmodels would estimate it.

    With clusters it is the CR1 sandwich, which `cov_type="cluster"` gives. Otherwise it is model-based.
    """
    inverse = fit.inverse_information
    residual_df = max(rows.total_df - fit.rank, 1)
    cluster_count = rows.cluster_count
    if cluster_count > 1:
        (meat,) = rows.sum_over_chunks(sum_cluster_score_products, fit.columns, fit.coefficients)
        correction = cluster_count / (cluster_count - 1) * (rows.row_count - 1) / residual_df
        return correction * inverse @ meat @ inverse, CovarianceMethod(cluster_count)

    dispersion = fit.family.estimate_dispersion(fit.pearson_chi2 / residual_df)
    method = CovarianceMethod(cases_per_row=rows.cases_per_row)
    has_nominal_dispersion = fit.family.estimate_dispersion(0.0) > 0
    if has_nominal_dispersion:
        if not chdtrc(residual_df, fit.pearson_chi2) < OVERDISPERSION_ALPHA:
            dispersion = 1.0
        method = replace(method, overdispersion=dispersion)
    return dispersion * inverse / rows.cases_per_row, method


def sum_cluster_score_products(chunk: RowChunk, coefficients: FloatArray) -> tuple[FloatArray]:
    """Sum the outer products of the scores of the clusters of `chunk`, at `coefficients`."""
    assert chunk.cluster_codes is not None
    eta = chunk.compute_linear_predictor(coefficients)
    row_scores = chunk.family.compute_row_scores(chunk, chunk.y, eta, chunk.weights)
    cluster_starts = np.flatnonzero(np.diff(chunk.cluster_codes, prepend=-1))
    cluster_scores = np.add.reduceat(row_scores, cluster_starts, axis=1)
    return (cluster_scores @ cluster_scores.T,)


def _pool_covariance(
    rows: RowSource, fit: UnpenalizedFit, variables: IntArray, seed: int
) -> tuple[FloatArray, CovarianceMethod]:
    """Return the mean squared error matrix of `fit`, the mean-imputed fit of `variables` on `rows`.

    It is Rubin's total covariance over multiple imputations drawn with `seed`, plus the outer product of the
    difference between `fit` and the pooled estimate. That difference estimates the bias of mean imputation, so an
    interval around the coefficients of `fit` always contains the pooled estimate.
    """
    imputed_rows, imputed_fit, imputed_coefficients = fit_with_imputation(rows, variables, seed)
    imputation_count = len(imputed_coefficients)
    if imputation_count == 1 or not np.array_equal(imputed_fit.kept_parameters, fit.kept_parameters):
        return _estimate_complete_data_covariance(rows, fit)
    within, method = _estimate_complete_data_covariance(imputed_rows, imputed_fit)
    between = np.cov(imputed_coefficients, rowvar=False)
    bias = fit.coefficients - imputed_coefficients.mean(axis=0)
    covariance = within + (1 + 1 / imputation_count) * between + np.outer(bias, bias)
    return covariance, replace(method, imputation_count=imputation_count)


def _compute_unstandardizing_jacobian(fit: UnpenalizedFit) -> csr_array:
    """Return the matrix that maps the standardized coefficients of `fit` to those of the original columns."""
    basis_fits = (replace(fit, coefficients=basis_vector) for basis_vector in np.eye(len(fit.kept_parameters)))
    return csr_array(
        np.column_stack([fit.family.pack_parameters(basis.intercept, basis.slopes) for basis in basis_fits])
    )
