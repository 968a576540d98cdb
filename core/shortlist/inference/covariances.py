"""Model-based and jackknife (HC3 and CR3) covariances of an unpenalized fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import RowSource
from shortlist.inference.likelihood import linearize_fit
from shortlist.inference.maximum_likelihood import UnpenalizedFit, expand_to_parameters
from shortlist.utils.arrays import FloatArray, IntArray

# A leverage within this distance of 1 is treated as 1.
LEVERAGE_TOLERANCE = 1e-8
# A single cluster determines a coefficient if the probe's squared response exceeds this fraction of its variance.
SINGLE_CLUSTER_TOLERANCE = 1e-6
# The variance regression is singular if its determinant is below this fraction of the product of its diagonal.
VARIANCE_REGRESSION_TOLERANCE = 1e-9
# The level of Pearson's test for overdispersion.
OVERDISPERSION_ALPHA = 0.05
# The probe only detects rank deficiency, so it needs no seed from the settings.
PROBE_SEED = 0


@dataclass(frozen=True, eq=False)
class CovarianceEstimates:
    """The covariance matrices of a fit's standardized coefficients.

    Attributes:
        dispersion: The estimated dispersion parameter.
        model_based: Covariances that assume a variance model, the classical one first.
        robust: The leave-one-row-out or leave-one-cluster-out covariance; the classical one if neither is needed.
        df: The residual degrees of freedom.
        robust_df: The degrees of freedom of `robust`: at most the number of clusters minus one.
        effective_n: For each parameter, the number of equally influential rows (or clusters) that would give the same
            concentration of influence. It is zero if a single cluster determines the parameter.
    """

    dispersion: float
    model_based: tuple[FloatArray, ...]
    robust: FloatArray
    df: int
    robust_df: int
    effective_n: FloatArray


def has_nominal_dispersion(rows: RowSource, fit: UnpenalizedFit) -> bool:
    """Return whether the family fixes the dispersion of `fit` on `rows`, or has a nominal one that the data accept."""
    nominal_dispersion = rows.family.estimate_dispersion(0.0)
    if nominal_dispersion == rows.family.estimate_dispersion(np.inf):
        return True
    if nominal_dispersion == 0 or rows.cases_per_row > 1:
        return False
    return bool(chdtrc(rows.total_df - fit.rank, fit.pearson_chi2 / nominal_dispersion) > OVERDISPERSION_ALPHA)


def count_weighted_rows(chunk: RowChunk) -> tuple[int]:
    """Count the rows of `chunk` whose weight differs from the mean weight of 1."""
    return (int(np.count_nonzero(~np.isclose(chunk.weights, 1))),)


def has_model_variance(rows: RowSource, fit: UnpenalizedFit) -> bool:
    """Return whether the model in `fit` determines the variance: `rows` are independent, with no sampling weights."""
    if rows.cluster_count or not has_nominal_dispersion(rows, fit):
        return False
    return rows.cases_per_row > 1 or not rows.sum_over_chunks(count_weighted_rows, fit.columns)[0]


def estimate_model_covariance(rows: RowSource, fit: UnpenalizedFit) -> CovarianceEstimates:
    """Return the classical covariance of `fit` on `rows` as its only covariance. Requires `has_model_variance`."""
    df = rows.total_df - fit.rank // rows.family.slopes_per_column
    dispersion = _estimate_dispersion(fit, df)
    covariance = dispersion * fit.inverse_information / rows.cases_per_row
    return CovarianceEstimates(dispersion, (covariance,), covariance, df, df, np.full(len(covariance), np.inf))


def average_covariances(estimates: list[CovarianceEstimates]) -> CovarianceEstimates:
    """Return the mean of `estimates`, one for each imputation: the within-imputation covariance of Rubin's rules."""
    model_based = tuple(
        np.mean([estimate.model_based[: index + 1][-1] for estimate in estimates], axis=0)
        for index in range(max(len(estimate.model_based) for estimate in estimates))
    )
    return replace(
        estimates[0],
        model_based=model_based,
        robust=np.mean([estimate.robust for estimate in estimates], axis=0),
        effective_n=np.mean([estimate.effective_n for estimate in estimates], axis=0),
    )


def estimate_covariances(rows: RowSource, fit: UnpenalizedFit) -> CovarianceEstimates:
    """Estimate the model-based and robust covariances of `fit`; the latter is cluster-robust if `rows` has clusters."""
    family = rows.family
    df = rows.total_df - fit.rank // family.slopes_per_column
    inverse = fit.inverse_information
    newton_step = fit.solve_information(fit.score)
    dispersion = _estimate_dispersion(fit, df)
    model_based = [dispersion * inverse]
    working_inverse = inverse

    if not family.has_diagonal_hessian:
        working_inverse = _invert_working_gram(rows, fit)
        robust, fourth_moments, probe_squares = rows.sum_over_chunks(
            compute_row_score_sums, fit.columns, fit.coefficients, inverse, working_inverse
        )
    elif rows.cluster_count:
        robust, fourth_moments, probe_squares = rows.sum_over_chunks(
            compute_jackknife_sums, fit.columns, fit.coefficients, newton_step, inverse
        )
    else:
        mean_working_weight = fit.information[0, 0] / rows.row_count
        meat, fourth_moments, normal_equations = rows.sum_over_chunks(
            compute_hc3_sums, fit.columns, fit.coefficients, newton_step, inverse, dispersion, mean_working_weight
        )
        smoothed = _estimate_smoothed_sandwich(rows, fit, dispersion, normal_equations)
        if smoothed is not None:
            model_based.append(smoothed)
        robust = inverse @ meat @ inverse

    variances = working_inverse.diagonal()
    if rows.cluster_count:
        robust = robust * (rows.cluster_count - 1) / rows.cluster_count
        robust_df = min(rows.cluster_count - 1, df)
        fourth_moments = np.where(probe_squares > SINGLE_CLUSTER_TOLERANCE * variances, np.inf, fourth_moments)
    else:
        # HC3 exceeds the true variance by rows / df if all leverages are equal. After this scaling it then equals HC2.
        # The leverages omit any absorbed fixed effects, whose residual degrees of freedom the last factor restores.
        robust = robust * df / rows.row_count / rows.cases_per_row * (1 + rows.absorbed_df / df) ** 2
        robust_df = df
    working_index = expand_to_parameters(family, 0, np.arange(1, len(working_inverse)))
    return CovarianceEstimates(
        dispersion=dispersion,
        model_based=tuple(covariance / rows.cases_per_row for covariance in model_based),
        robust=robust,
        df=df,
        robust_df=robust_df,
        effective_n=(variances**2 / np.maximum(fourth_moments, 1e-300))[working_index],
    )


def _estimate_dispersion(fit: UnpenalizedFit, df: int) -> float:
    """Estimate the dispersion of `fit` from its Pearson statistic on `df` residual degrees of freedom.

    A family with no lower bound on its dispersion uses the deviance instead if that is larger: overfitting the large
    values of a skewed outcome reduces the Pearson statistic more than the deviance.
    """
    has_minimum_dispersion = fit.family.estimate_dispersion(0) > 0
    statistic = fit.pearson_chi2 if has_minimum_dispersion else max(fit.pearson_chi2, fit.deviance)
    return fit.family.estimate_dispersion(statistic / df)


def _compute_excess_variance(chunk: RowChunk, mean: FloatArray, dispersion: float) -> FloatArray:
    """Return the covariate in which Pearson residual variance is linear, under weights or overdispersion.

    It is each row's sampling weight in `chunk`, times the family's overdispersion shape at the row's fitted
    `mean` and the estimated `dispersion`.
    """
    return chunk.weights * chunk.family.compute_overdispersion_shape(mean, dispersion)


def compute_hc3_sums(
    chunk: RowChunk,
    coefficients: FloatArray,
    newton_step: FloatArray,
    inverse_information: FloatArray,
    dispersion: float,
    mean_working_weight: float,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the contribution of `chunk` to the leave-one-row-out (HC3) covariance of a GLM.

    A coefficient that one row dominates has that row's whole effect as its standard error, so it is significant only if
    the other rows agree.

    Args:
        coefficients: The fitted parameters, at which the model is linearized.
        newton_step: The remaining Newton step from `coefficients`, after which residuals are taken.
        inverse_information: The fit's inverse information matrix, which gives influences and leverages.
        dispersion: The estimated dispersion. In the regression it is the variance of a row with leverage 1.
        mean_working_weight: The mean over all rows, at which the typical excess variance is evaluated.

    Returns:
        The meat of the HC3 sandwich; for each coefficient, the sum of the fourth powers of the rows'
        influences; and the normal equations, with shape (2, 3), for regressing the squared residuals on the
        excess variance. That regression down-weights rows with a large excess variance, whose squared
        residuals are noisy.
    """
    mean, working_weights, residuals = linearize_fit(chunk, coefficients, newton_step)
    influence = chunk.combine_columns(inverse_information)
    one_minus_leverage = 1 - working_weights * chunk.dot_rows(influence)
    has_residual = one_minus_leverage > LEVERAGE_TOLERANCE
    deleted_residuals = residuals / np.maximum(one_minus_leverage, LEVERAGE_TOLERANCE)
    squared_residuals = np.where(has_residual, residuals * deleted_residuals, dispersion)
    # Deleting a row with leverage 1 leaves one direction undetermined. Take the slopes with the smallest norm.
    directions = influence[1:, ~has_residual] * np.sqrt(working_weights[~has_residual])
    deleted_residuals[~has_residual] = (coefficients + newton_step)[1:] @ directions / np.sum(directions**2, axis=0)
    # Raise to the fourth power in place, to avoid another (parameters, rows) array.
    influence *= influence
    influence *= influence
    excess_variance = _compute_excess_variance(chunk, mean, dispersion)
    typical_excess = chunk.family.compute_overdispersion_shape(np.array(mean_working_weight), dispersion)
    regression_data = np.array([np.ones(len(excess_variance)), excess_variance, squared_residuals])
    normal_equations = regression_data[:2] / (excess_variance + typical_excess) @ regression_data.T
    meat = chunk.compute_gram(working_weights * deleted_residuals**2)
    return meat, influence @ working_weights**2, normal_equations


def compute_excess_variance_gram(chunk: RowChunk, coefficients: FloatArray, dispersion: float) -> tuple[FloatArray]:
    """Return the Gram matrix of `chunk`, weighted by working weight times excess variance.

    Both are evaluated at `coefficients`, and the excess variance also uses the estimated `dispersion`.
    """
    eta, working_weights, _ = chunk.compute_working_values(coefficients)
    excess_variance = _compute_excess_variance(chunk, chunk.family.compute_mean(eta), dispersion)
    return (chunk.compute_gram(working_weights * excess_variance),)


def _estimate_smoothed_sandwich(
    rows: RowSource, fit: UnpenalizedFit, dispersion: float, normal_equations: FloatArray
) -> FloatArray | None:
    """Return a sandwich covariance of `fit`, with residual variances from the regression in `normal_equations`.

    Return None unless that regression has a positive slope. With a positive slope the classical covariance
    is too small, and HC3 alone is too noisy to control the type I error rate. The meat takes one pass over
    `rows`, with excess variances at the estimated `dispersion`.
    """
    gram = normal_equations[:, :2]
    if np.linalg.det(gram) < VARIANCE_REGRESSION_TOLERANCE * gram[0, 0] * gram[1, 1]:
        return None
    intercept, slope = np.linalg.solve(gram, normal_equations[:, 2])
    if slope <= 0:
        return None
    if intercept < 0:
        intercept = 0.0
        slope = normal_equations[0, 2] / normal_equations[0, 1]
    (meat,) = rows.sum_over_chunks(compute_excess_variance_gram, fit.columns, fit.coefficients, dispersion)
    inverse = fit.inverse_information
    return intercept * inverse + slope * inverse @ meat @ inverse


def compute_jackknife_sums(
    chunk: RowChunk, coefficients: FloatArray, newton_step: FloatArray, inverse_information: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the contribution of `chunk` to the leave-one-cluster-out (CR3) covariance of a GLM.

    The model is linearized at `coefficients`, where its inverse information matrix is
    `inverse_information`. The residuals are those after the remaining `newton_step`.

    Returns:
        The sum of the outer products of the coefficient changes, followed by the fourth moments and the
        probe squares of `_compute_deletion_changes`.
    """
    _, working_weights, residuals = linearize_fit(chunk, coefficients, newton_step)
    (changes,), fourth_moments, probe_squares = _compute_deletion_changes(
        chunk, working_weights, inverse_information, residuals[None]
    )
    return changes.T @ changes, fourth_moments, probe_squares


def _compute_deletion_changes(
    chunk: RowChunk, working_weights: FloatArray, inverse_gram: FloatArray, residuals: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the change in the working least-squares coefficients when each cluster of `chunk` is deleted.

    `working_weights` has one weight per row, and `inverse_gram` is the inverse weighted Gram matrix of the
    whole fit. `residuals` has shape (responses, rows). Residuals are zero in any direction that a single
    cluster determines, so a tiny random probe is appended as a further response: its change is large only
    in those directions.

    Returns:
        The changes, with shape (responses, clusters, coefficients) and clusters in the order of
        `_iter_clusters_by_size`; for each coefficient, the sum of the clusters' squared variance
        contributions; and for each coefficient, the sum of the probe's squared changes.
    """
    assert chunk.cluster_codes is not None
    sqrt_weights = np.sqrt(working_weights)
    x = (chunk.to_dense() * sqrt_weights).T
    influence = (chunk.combine_columns(inverse_gram) * sqrt_weights).T
    probe = LEVERAGE_TOLERANCE * np.random.default_rng(PROBE_SEED).standard_normal(len(x))
    responses = np.column_stack([residuals.T, probe])
    changes_by_size = []
    variance_contributions = []
    for cluster_rows in _iter_clusters_by_size(chunk.cluster_codes):
        cluster_x = x[cluster_rows]
        cluster_influence = influence[cluster_rows].transpose(0, 2, 1)
        # Solve in the smaller dimension: the rows of a cluster, or the coefficients.
        if cluster_rows.shape[1] <= len(inverse_gram):
            complement = _subtract_from_identity(cluster_x @ cluster_influence)
            changes_by_size.append(cluster_influence @ np.linalg.solve(complement, responses[cluster_rows]))
        else:
            complement = _subtract_from_identity(cluster_influence @ cluster_x)
            changes_by_size.append(np.linalg.solve(complement, cluster_influence @ responses[cluster_rows]))
        variance_contributions.append(np.einsum("gji,gji->gj", cluster_influence, cluster_influence))
    changes = np.concatenate(changes_by_size).transpose(2, 0, 1)
    fourth_moments = np.sum(np.concatenate(variance_contributions) ** 2, axis=0)
    return changes[:-1], fourth_moments, np.sum(changes[-1] ** 2, axis=0)


def _subtract_from_identity(hat_matrices: FloatArray) -> FloatArray:
    """Subtract each of `hat_matrices`, with shape (clusters, n, n), from the identity matrix.

    `LEVERAGE_TOLERANCE` is added to the diagonal to keep each result invertible.
    """
    return (1 + LEVERAGE_TOLERANCE) * np.eye(hat_matrices.shape[1]) - hat_matrices


def _iter_clusters_by_size(cluster_codes: IntArray) -> Iterator[IntArray]:
    """Yield the row indices of the clusters of each size, with shape (clusters, size), smallest size first.

    Equal values of `cluster_codes` must be contiguous.
    """
    starts = np.flatnonzero(np.diff(cluster_codes, prepend=-1))
    sizes = np.diff(starts, append=len(cluster_codes))
    for size in np.unique(sizes):
        yield starts[sizes == size, None] + np.arange(size)


def compute_working_gram(chunk: RowChunk, coefficients: FloatArray) -> tuple[FloatArray]:
    """Return the Gram matrix of `chunk`, weighted by the working weights at `coefficients`."""
    _, working_weights, _ = chunk.compute_working_values(coefficients)
    return (chunk.compute_gram(working_weights),)


def _invert_working_gram(rows: RowSource, fit: UnpenalizedFit) -> FloatArray:
    """Return the pseudo-inverse of the working Gram matrix of `fit` on `rows`, zero at aliased columns."""
    is_kept = np.append(True, fit.kept_columns)
    kept_block = np.ix_(is_kept, is_kept)
    (gram,) = rows.sum_over_chunks(compute_working_gram, fit.columns, fit.coefficients)
    inverse = np.zeros((len(is_kept), len(is_kept)))
    inverse[kept_block] = np.linalg.pinv(gram[kept_block], hermitian=True)
    return inverse


def _compute_intercept_influence(
    chunk: RowChunk, coefficients: FloatArray, working_inverse: FloatArray, row_clusters: IntArray
) -> FloatArray:
    """Return the influence of each row's cluster on the working intercept, with shape (slopes per column, rows).

    The residuals of `chunk` are taken at `coefficients`. `working_inverse` is the inverse working Gram
    matrix, and `row_clusters` holds each row's zero-based cluster index.
    """
    _, working_weights, residuals = chunk.compute_working_values(coefficients)
    row_influence = np.atleast_2d(residuals) * np.sqrt(working_weights) * chunk.combine_columns(working_inverse[0])
    cluster_influence = np.array([np.bincount(row_clusters, influence) for influence in row_influence], float)
    return cluster_influence[:, row_clusters]


def compute_row_score_sums(
    chunk: RowChunk, coefficients: FloatArray, inverse_information: FloatArray, working_inverse: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Compute the contribution of `chunk` to the HC3 or CR3 covariance of a model that is not a GLM.

    A row's influence is `inverse_information` times its own score at `coefficients`. Only the leverage
    correction uses `working_inverse`. The return values are those of `compute_jackknife_sums`.
    """
    family = chunk.family
    eta, working_weights, _ = chunk.compute_working_values(coefficients)
    row_changes = (inverse_information @ family.compute_row_scores(chunk, chunk.y, eta, chunk.weights)).T
    if chunk.cluster_codes is None:
        chunk = replace(chunk, cluster_codes=np.arange(len(row_changes)))
    assert chunk.cluster_codes is not None

    clusters_by_size = list(_iter_clusters_by_size(chunk.cluster_codes))
    changes = np.vstack([row_changes[cluster_rows].sum(axis=1) for cluster_rows in clusters_by_size])
    cluster_count = len(changes)
    cluster_sizes = np.concatenate([np.full(*cluster_rows.shape) for cluster_rows in clusters_by_size])
    row_order = np.concatenate([cluster_rows.ravel() for cluster_rows in clusters_by_size])
    row_clusters = np.empty(len(row_changes), np.int64)
    row_clusters[row_order] = np.repeat(np.arange(cluster_count), cluster_sizes)

    # A cluster's influence on its own fitted values is absent from its residuals. Restore it by Woodbury's identity.
    slope_changes = changes[:, family.intercept_count :].reshape(cluster_count, -1, family.slopes_per_column)
    sqrt_weights = np.sqrt(working_weights)
    fitted_changes = sqrt_weights * np.einsum("ji,ijk->ki", chunk.to_dense()[1:], slope_changes[row_clusters])
    fitted_changes += sqrt_weights * _compute_intercept_influence(chunk, coefficients, working_inverse, row_clusters)
    corrections, fourth_moments, probe_squares = _compute_deletion_changes(
        chunk, working_weights, working_inverse, fitted_changes
    )
    changes[:, family.intercept_count :] += corrections[:, :, 1:].transpose(1, 2, 0).reshape(cluster_count, -1)
    return changes.T @ changes, fourth_moments, probe_squares
