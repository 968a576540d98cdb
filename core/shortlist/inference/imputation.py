"""Multiple imputation by chained Bayesian linear regressions (van Buuren, 2018), for the columns of one fit.

A missing value is drawn given the fit's other columns and the outcome. Mean imputation would let a correlated column
act as a proxy for it. Spline and interaction columns are imputed as separate variables (von Hippel, 2009).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.random import Generator
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtrsm
from scipy.linalg.lapack import dpstrf
from scipy.sparse import csr_array, vstack
lazy from scipy.optimize import minimize

from shortlist.design.row_chunk import FitColumns, RowChunk
from shortlist.design.row_source import InMemoryRowSource, RowSource
from shortlist.inference.likelihood import compute_score_sums
from shortlist.inference.maximum_likelihood import (
    UnpenalizedFit,
    build_null_coefficients,
    compute_firth_objective,
    fit_unpenalized,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# Imputations are drawn in batches, until the Monte Carlo standard error of every borderline z-statistic is small.
IMPUTATION_BATCH_SIZE = 10
MAX_IMPUTATIONS = 100
MAX_MONTE_CARLO_ERROR = 0.05
BORDERLINE_Z_RANGE = (1.5, 6)
# This limit on imputations × rows × parameters² applies to further batches, and to the covariances that are averaged.
MAX_POOLING_MULTIPLICATIONS = 2e9
BURN_IN_ITERATIONS = 3
# Combined with the user's seed, so that the imputation has a random stream of its own.
IMPUTATION_STREAM_ID = 13
# A mostly missing column needs this many observed values to be imputed. With fewer it is filled with its mean.
MIN_OBSERVED_VALUES = 30
MIN_RESIDUAL_DF = 10
MIN_OBSERVED_ROWS_PER_COLUMN = 4
# The regressions use fewer predictors, down to `MIN_PREDICTORS`, to keep an iteration within the cost limit.
MIN_PREDICTORS = 20
MAX_MULTIPLICATIONS_PER_ITERATION = 2e8
# A predictor is redundant if its residual sum of squares per row is below this.
COLLINEARITY_TOLERANCE = 1e-7
MAX_BATCH_CELLS = 4_000_000
# The gradient tolerance is in standard errors.
REFIT_OPTIONS = {"gtol": 0.03, "ftol": 0, "maxiter": 30}


def fit_with_imputation(
    rows: RowSource, variables: IntArray, seed: int
) -> tuple[RowSource, UnpenalizedFit, FloatArray]:
    """Fit `variables` without a penalty under multiple imputations of their missing values.

    `seed` determines the random draws. Nothing is imputed unless `rows` is in memory.

    Returns:
        The rows completed by the first imputation, the fit on those rows, and the coefficients under each
        imputation, with shape (imputations, parameters). If nothing is imputed: `rows`, its fit, and one
        row of coefficients.
    """
    columns = rows.build_fit_columns(variables)
    patterns = _find_missingness_patterns(rows, columns) if isinstance(rows, InMemoryRowSource) else []
    if not patterns:
        fit = fit_unpenalized(rows, variables)
        return rows, fit, fit.coefficients[None]

    assert isinstance(rows, InMemoryRowSource)
    imputed_rows = ImputedRows(rows, columns)
    chain = ImputationChain(imputed_rows, patterns, np.random.default_rng((seed, IMPUTATION_STREAM_ID)))
    # With a single pattern the draws are independent, so they need no burn-in.
    if len(patterns) > 1:
        for _ in range(BURN_IN_ITERATIONS):
            chain.draw_imputation()
    draws = [chain.draw_imputation()]
    fit = fit_unpenalized(imputed_rows, variables)
    imputed_coefficients = [fit.coefficients]
    affordable_count = int(MAX_POOLING_MULTIPLICATIONS / (rows.row_count * max(fit.rank, MIN_PREDICTORS) ** 2))
    for count in range(2, min(max(affordable_count, IMPUTATION_BATCH_SIZE), MAX_IMPUTATIONS) + 1):
        draw = chain.draw_imputation()
        if count <= min(affordable_count, IMPUTATION_BATCH_SIZE):
            draws.append(draw)
        imputed_coefficients.append(_update_coefficients(imputed_rows, fit))
        if count % IMPUTATION_BATCH_SIZE == 0 and _has_enough_imputations(rows, fit, np.array(imputed_coefficients)):
            break
    imputed_rows.stored_imputations = [list(zip(patterns, draw, strict=True)) for draw in draws]
    imputed_rows.restore_imputation(0)
    return imputed_rows, fit, np.array(imputed_coefficients)


def _has_enough_imputations(rows: RowSource, fit: UnpenalizedFit, imputed_coefficients: FloatArray) -> bool:
    """Return whether `imputed_coefficients` determine each borderline z-statistic of `fit` on `rows` precisely."""
    is_slope = fit.kept_parameters & (fit.parameter_columns >= 0)
    slopes = imputed_coefficients[:, is_slope]
    dispersion = rows.family.estimate_dispersion(fit.pearson_chi2 / (rows.total_df - fit.rank))
    between_variance = slopes.var(axis=0, ddof=1)
    variance = dispersion * fit.inverse_information.diagonal()[is_slope] / rows.cases_per_row + between_variance
    missing_fraction = between_variance / variance
    z = np.abs(slopes.mean(axis=0)) / np.sqrt(variance)
    # By the delta method: one term for the pooled estimate, and one for the between-imputation variance.
    monte_carlo_variance = (missing_fraction + (z * missing_fraction) ** 2 / 2) / len(slopes)
    is_borderline = (z > BORDERLINE_Z_RANGE[0]) & (z < BORDERLINE_Z_RANGE[1])
    return bool((monte_carlo_variance[is_borderline] <= MAX_MONTE_CARLO_ERROR**2).all())


def iter_imputed_fits(
    rows: RowSource, fit: UnpenalizedFit, imputed_coefficients: FloatArray
) -> Iterator[UnpenalizedFit]:
    """Yield `fit`, and then the fit under each further stored imputation, while `rows` holds that imputation.

    `rows`, `fit` and `imputed_coefficients` are the results of `fit_with_imputation`. `rows` is restored at the end.
    """
    yield fit
    if not isinstance(rows, ImputedRows):
        return
    try:
        for index, coefficients in enumerate(imputed_coefficients[1 : len(rows.stored_imputations)], 1):
            rows.restore_imputation(index)
            imputed_fit = fit.evaluate_at_coefficients(rows, coefficients)
            # The objective is infinite if this imputation makes the information singular.
            if np.isfinite(compute_firth_objective(rows, imputed_fit)):
                yield imputed_fit
    finally:
        rows.restore_imputation(0)


@dataclass(frozen=True, eq=False)
class MissingnessPattern:
    """Columns that are missing in the same rows, and are therefore drawn jointly.

    Attributes:
        rows: The indices of those rows.
        positions: The indices of the columns in the fit, where the intercept has index 0.
    """

    rows: IntArray
    positions: IntArray


def _find_missingness_patterns(rows: InMemoryRowSource, columns: FitColumns) -> list[MissingnessPattern]:
    """Group the imputable `columns` by which of `rows` they are missing in.

    The patterns with the fewest missing rows come first. A pattern with too many columns for its observed
    rows is split.
    """
    has_missing = np.isin(columns.indices, rows.columns_with_missing) & (columns.scale > 0)
    positions_by_missing_rows = defaultdict(list)
    for j in np.flatnonzero(has_missing).tolist():
        missing_rows = np.flatnonzero(np.isnan(rows.problem.matrix.dense[columns.indices[j]]))
        positions_by_missing_rows[missing_rows.tobytes()].append(j + 1)

    min_observed_count = max(min(MIN_OBSERVED_VALUES, rows.row_count / 2), MIN_RESIDUAL_DF)
    patterns = []
    for row_bytes, positions in positions_by_missing_rows.items():
        missing_rows = np.frombuffer(row_bytes, np.int64)
        observed_count = rows.row_count - len(missing_rows)
        if observed_count >= min_observed_count:
            split_count = ceil(MIN_OBSERVED_ROWS_PER_COLUMN * len(positions) / observed_count)
            patterns += [MissingnessPattern(missing_rows, split) for split in np.array_split(positions, split_count)]
    return sorted(patterns, key=lambda pattern: len(pattern.rows))


class ImputedRows(InMemoryRowSource):
    """A standardized copy of `columns` of `rows`, whose missing values can be overwritten.

    Attributes:
        values: The intercept and the dense columns, with shape (rows, 1 + dense columns).
        sparse: The sparse columns, or None if there are none.
        stored_imputations: For each of the first few imputations, every pattern with its drawn values.
    """

    def __init__(self, rows: InMemoryRowSource, columns: FitColumns) -> None:
        vars(self).update(vars(rows))
        self.values = np.empty((rows.row_count, columns.dense_count + 1))
        sparse_batches = []
        sparse_rows = rows._extract_sparse_rows(columns)
        for batch in self.split_row_batches():
            rows.report_progress()
            chunk = rows._build_chunk(columns, batch, sparse_rows)
            self.values[batch] = chunk.dense.T
            sparse_batches.append(chunk.sparse)
        self.sparse: csr_array | None = None if sparse_batches[0] is None else vstack(sparse_batches, format="csr")
        self.stored_imputations: list[list[tuple[MissingnessPattern, FloatArray]]] = []
        self._original_rows = rows
        self._cached_chunk = (None, None)
        self._empty_columns = rows.build_fit_columns(np.empty(0, np.int64))

    def split_row_batches(self) -> list[IntArray]:
        """Split the row indices into batches of at most about `MAX_BATCH_CELLS` dense cells."""
        return np.array_split(np.arange(self.row_count), 1 + self.values.size // MAX_BATCH_CELLS)

    def fill_missing(self, pattern: MissingnessPattern, values: FloatArray) -> None:
        """Write `values`, with shape (rows, columns), into the missing cells of `pattern`."""
        self.values[pattern.rows[:, None], pattern.positions] = values
        self._cached_chunk = (None, None)

    def restore_imputation(self, index: int) -> None:
        """Fill the missing cells with item `index` of `stored_imputations`."""
        for pattern, values in self.stored_imputations[index]:
            self.fill_missing(pattern, values)

    def build_intercept_chunk(self) -> RowChunk:
        """Return a chunk with all the rows and only the intercept column."""
        return self._original_rows._build_chunk(self._empty_columns, np.arange(self.row_count))

    def take_sparse_rows(self, rows: IntArray) -> csr_array | None:
        """Return the `rows` of `sparse`, or None if there are no sparse columns."""
        return None if self.sparse is None else self.sparse[rows]

    def _extract_sparse_rows(self, columns: FitColumns) -> csr_array | None:
        return self.sparse

    def _build_chunk(self, columns: FitColumns, rows: IntArray, sparse_rows: csr_array | None = None) -> RowChunk:
        """Return the imputed values of `rows`.

        `columns` must be those that the constructor received. `sparse_rows` is ignored, because the sparse
        columns are already stored.
        """
        sparse = self.take_sparse_rows(rows)
        return replace(super()._build_chunk(self._empty_columns, rows), dense=self.values[rows].T, sparse=sparse)


class ImputationChain:
    """A Gibbs sampler that redraws the missing values of `rows`, one of `patterns` at a time.

    It maintains the Gram matrix of the outcome's columns followed by the fit's columns, so that a draw reads only the
    rows with missing values.
    """

    def __init__(self, rows: ImputedRows, patterns: list[MissingnessPattern], rng: Generator) -> None:
        self.rows = rows
        self.patterns = patterns
        self.rng = rng
        self.template = rows.build_intercept_chunk()
        _, _, null_residuals = self.template.compute_working_values(build_null_coefficients(rows, 0))
        outcome = rows.family.build_imputation_columns(self.template.y, null_residuals)
        self.outcome = outcome / np.maximum(outcome.std(axis=0), 1e-300)
        self.outcome_column_count = outcome.shape[1]

        batches = (self._build_batch(batch, rows.take_sparse_rows(batch)) for batch in rows.split_row_batches())
        self.gram = np.asarray(sum(batch.compute_gram(np.ones(batch.dense.shape[1])) for batch in batches))
        self.sparse_rows = [rows.take_sparse_rows(pattern.rows) for pattern in patterns]
        max_predictors = self._compute_max_predictors()
        self.predictors = [self._select_predictors(pattern, max_predictors) for pattern in patterns]
        # A column is a predictor only once it has been drawn. Otherwise columns that are missing in the same rows
        # would stay near their means.
        self.is_filled = np.ones(len(self.gram), bool)
        self.is_filled[np.concatenate([pattern.positions for pattern in patterns]) + self.outcome_column_count] = False

    def draw_imputation(self) -> list[FloatArray]:
        """Redraw every missing value in place, and return the values drawn for each pattern."""
        return list(map(self._draw_pattern, self.patterns, self.predictors, self.sparse_rows))

    def _build_batch(self, row_indices: IntArray, sparse: csr_array | None) -> RowChunk:
        """Return the outcome's columns followed by the fit's columns at `row_indices`, with their `sparse` part."""
        dense = np.hstack([self.outcome.take(row_indices, axis=0), self.rows.values.take(row_indices, axis=0)]).T
        return replace(self.template, dense=dense, sparse=sparse)

    def _compute_max_predictors(self) -> int:
        """Return the number of predictors for which an iteration costs about `MAX_MULTIPLICATIONS_PER_ITERATION`."""
        # For p predictors, a pattern's Cholesky factorization costs p³/3, and each of its rows costs p².
        max_predictors = np.cbrt(3 * MAX_MULTIPLICATIONS_PER_ITERATION / len(self.patterns))
        pattern_row_count = sum(len(pattern.rows) for pattern in self.patterns)
        dense_column_count = self.rows.values.shape[1]
        if pattern_row_count * dense_column_count**2 > MAX_MULTIPLICATIONS_PER_ITERATION:
            max_predictors = min(max_predictors, np.sqrt(MAX_MULTIPLICATIONS_PER_ITERATION / pattern_row_count))
        return max(int(max_predictors), MIN_PREDICTORS)

    def _select_predictors(self, pattern: MissingnessPattern, max_predictors: int) -> BoolArray:
        """Return a mask of the columns of `gram` that predict `pattern`.

        These are all other columns if they are few enough. Otherwise they are the outcome, the intercept, and the
        best columns by forward selection, up to `max_predictors` in total.
        """
        self.rows.report_progress()
        gram = self.gram
        row_count = self.rows.row_count
        targets = pattern.positions + self.outcome_column_count
        observed_count = row_count - len(pattern.rows)
        is_candidate = np.ones(len(gram), bool)
        is_candidate[targets] = False
        # A mostly missing column gets a stricter limit: a nearly saturated regression would add noise to most rows.
        strict_limit = observed_count // MIN_OBSERVED_ROWS_PER_COLUMN
        sample_limit = observed_count - MIN_RESIDUAL_DF if observed_count >= row_count / 2 else strict_limit
        if len(gram) <= min(sample_limit, max_predictors):
            return is_candidate

        # Forward selection by a pivoted partial Cholesky factorization of `gram`.
        step_count = min(max(strict_limit, self.outcome_column_count + 1), max_predictors, int(is_candidate.sum()))
        is_selected = np.zeros(len(gram), bool)
        factor = np.zeros((step_count, len(gram)))
        residual_squares = gram.diagonal().copy()
        target_products = gram[targets]
        for step in range(step_count):
            is_usable = is_candidate & (residual_squares > COLLINEARITY_TOLERANCE * row_count)
            explained_squares = np.sum(target_products**2, axis=0) / np.maximum(residual_squares, 1e-300)
            j = (
                step
                if step <= self.outcome_column_count
                else int(np.argmax(np.where(is_usable, explained_squares, -1)))
            )
            if is_usable[j]:
                is_selected[j] = True
                factor[step] = (gram[j] - factor[:step, j] @ factor[:step]) / np.sqrt(residual_squares[j])
                residual_squares = residual_squares - factor[step] ** 2
                target_products = target_products - np.outer(factor[step, targets], factor[step])
        return is_selected

    def _draw_pattern(self, pattern: MissingnessPattern, predictors: BoolArray, sparse: csr_array | None) -> FloatArray:
        """Draw the values of `pattern` given the columns in the mask `predictors`, store them and return them.

        `sparse` holds the sparse columns at the pattern's rows.
        """
        self.rows.report_progress()
        targets = pattern.positions + self.outcome_column_count
        missing_count = len(pattern.rows)
        batch = self._build_batch(pattern.rows, sparse)
        is_used = predictors & self.is_filled
        is_used[targets] = True
        used_batch = _select_chunk_columns(batch, is_used)
        used_columns = np.flatnonzero(is_used)
        observed_gram = self.gram[used_columns[:, None], used_columns] - used_batch.compute_gram(np.ones(missing_count))
        slopes, covariance_root = self._draw_regression_parameters(
            observed_gram, np.searchsorted(used_columns, targets), self.rows.row_count - missing_count
        )
        noise = self.rng.standard_normal((missing_count, len(targets))) @ covariance_root.T
        values = used_batch.combine_columns(slopes).T + noise

        changes = values - batch.dense[targets].T
        cross_products = np.array([batch.dot_columns(change) for change in changes.T])
        self.gram[targets] += cross_products
        self.gram[:, targets] += cross_products.T
        self.gram[targets[:, None], targets] += changes.T @ changes
        self.rows.fill_missing(pattern, values)
        self.is_filled[targets] = True
        return values

    def _draw_regression_parameters(
        self, gram: FloatArray, targets: IntArray, row_count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Draw from the posterior of the regression of `targets` on the other columns of `gram`, over `row_count` rows.

        Returns:
            The slopes, with shape (targets, columns), and a square root of the residual covariance matrix.
        """
        target_count = len(targets)
        predictors = np.delete(np.arange(len(gram)), targets)
        predictor_gram = gram[predictors[:, None], predictors]
        factor, pivots, rank, _ = dpstrf(predictor_gram, tol=COLLINEARITY_TOLERANCE * row_count)
        independent = predictors[pivots[:rank] - 1]
        factor = factor[:rank, :rank]
        # This runs thousands of times on small matrices, where SciPy's wrappers cost more than the solves.
        projections = dtrsm(1.0, factor, gram[independent[:, None], targets], trans_a=True)
        eigenvalues, eigenvectors = np.linalg.eigh(gram[targets[:, None], targets] - projections.T @ projections)

        # Bartlett's decomposition of a Wishart matrix.
        bartlett_factor = np.tril(self.rng.standard_normal((target_count, target_count)), -1)
        chi2_df = np.maximum(row_count - rank - np.arange(target_count), 1)
        bartlett_factor += np.diag(np.sqrt(self.rng.chisquare(chi2_df)))
        scatter_root = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
        covariance_root = np.linalg.solve(bartlett_factor, scatter_root.T).T

        drawn_projections = projections + self.rng.standard_normal((rank, target_count)) @ covariance_root.T
        slopes = np.zeros((target_count, len(gram)))
        slopes[:, independent] = dtrsm(1.0, factor, drawn_projections).T
        return slopes, covariance_root


def _select_chunk_columns(chunk: RowChunk, is_used: BoolArray) -> RowChunk:
    """Return `chunk` restricted to the mask `is_used`, which covers its dense and then its sparse columns."""
    if is_used.all():
        return chunk
    is_dense_used, is_sparse_used = np.split(is_used, [len(chunk.dense)])
    sparse = chunk.sparse[:, is_sparse_used] if chunk.sparse is not None and is_sparse_used.any() else None
    return replace(chunk, dense=chunk.dense.T[:, is_dense_used].T, sparse=sparse)


def _update_coefficients(rows: RowSource, fit: UnpenalizedFit) -> FloatArray:
    """Return the coefficients of `fit` re-estimated on `rows`, which differ only in their imputed values.

    L-BFGS is preconditioned by the information matrix of `fit`, so a few score evaluations replace a full fit. It
    solves for the same score as `fit` has, which is nonzero under Firth's penalty.
    """
    residual_scale = np.sqrt(rows.family.estimate_dispersion(fit.pearson_chi2 / (rows.total_df - fit.rank)))
    kept = fit.kept_parameters

    def unwhiten_step(whitened_step: FloatArray) -> FloatArray:
        step = np.zeros(len(kept))
        step[kept] = residual_scale * solve_triangular(fit.cholesky_factor, whitened_step, check_finite=False)
        return step

    def compute_objective_and_gradient(whitened_step: FloatArray) -> tuple[float, FloatArray]:
        step = unwhiten_step(whitened_step)
        score, deviance = rows.sum_over_chunks(compute_score_sums, fit.columns, fit.coefficients + step)
        gradient = solve_triangular(fit.cholesky_factor, (fit.score - score)[kept], "T", check_finite=False)
        return (deviance / 2 + fit.score @ step) / residual_scale**2, gradient / residual_scale

    solution = minimize(
        compute_objective_and_gradient, np.zeros(fit.rank), jac=True, method="L-BFGS-B", options=REFIT_OPTIONS
    )
    return fit.coefficients + unwhiten_step(solution.x)
