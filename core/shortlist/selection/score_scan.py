"""Score tests of every variable, each added alone to one null model.

No alternative is fitted, so the tests survive separation, and thousands of them are a few matrix products. A p-value is
the larger of two:

- The model-based test scales the information by the residuals' variance. For least squares it is the exact F-test.
- The robust test takes the variance from the scores of the independent *units*: rows, groups or time blocks.

Both statistics are bounded, so both are referred to a scaled beta distribution and not to chi-squared.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse
from scipy.special import betainc

from shortlist.design.row_source import InMemoryRowSource
from shortlist.selection.null_model import NullModel
from shortlist.utils.arrays import FloatArray, IntArray

CHUNK_CELLS = 2_000_000
# The Gram matrix of a chunk is computed whole if its variables have several columns, so such a chunk is narrower.
MAX_GRAM_COLUMNS = 128
MAX_VARIABLE_SLOPES = 500
# Units are merged at random until there are this many scores, units times columns, but not to under `MIN_MERGED_UNITS`.
MAX_UNIT_SCORES = 30_000_000
MIN_MERGED_UNITS = 1000
# A constant, so that no p-value depends on the `seed` setting.
MERGE_SEED = 0
# An eigenvalue is round-off below this fraction of the variable's total sum of squares.
RANK_TOLERANCE = 1e-9

type ColumnChunk = FloatArray | sparse.csc_array


class ScoreScan:
    """Tests the variables of `rows` against `null_model`, a fit on the same rows.

    A p-value is NaN if the controls determine the variable, or if it has too many columns for the rows or units.
    """

    def __init__(self, rows: InMemoryRowSource, null_model: NullModel) -> None:
        self.rows = rows
        self.null_model = null_model
        self.residuals = null_model.orthogonalize(null_model.residuals)
        self.weighted_basis = null_model.basis * null_model.curvature

    def compute_p_values(self) -> FloatArray:
        """Return each variable's p-value: the larger of the model-based and the robust one."""
        unit_codes = self._assign_units()
        unit_sums = sparse.csr_array((np.ones(len(unit_codes)), (unit_codes, np.arange(len(unit_codes)))))
        # A control that is constant within the units costs a whole degree of freedom, and any other a fraction of one.
        unit_leverages = np.square(unit_sums @ self.weighted_basis.T).sum(axis=1)
        unit_df = unit_sums.shape[0] - np.sum(unit_leverages / (unit_sums @ self.null_model.curvature))
        score_sums = sparse.vstack([unit_sums * residuals for residuals in self.residuals], format="csr")
        basis_scores = score_sums @ self.null_model.basis.T

        p_values = np.full(len(self.rows.blocks), np.nan)
        for variables, columns in self._iter_chunks():
            loadings = self.weighted_basis @ columns
            whitening = self._compute_whitening(columns, loadings, len(variables))
            unit_scores = _to_dense(score_sums @ columns) - basis_scores @ loadings
            unit_scores = unit_scores.T.reshape(len(variables), whitening.shape[1], -1)
            unit_scores = (whitening @ unit_scores).reshape(len(variables), -1, unit_sums.shape[0])
            p_values[variables] = np.maximum(self._test_by_model(columns, whitening), _test_units(unit_scores, unit_df))
        return p_values

    def compute_model_p_values(self) -> FloatArray:
        """Return each variable's model-based p-value, which assumes independent rows."""
        p_values = np.full(len(self.rows.blocks), np.nan)
        for variables, columns in self._iter_chunks():
            whitening = self._compute_whitening(columns, self.weighted_basis @ columns, len(variables))
            p_values[variables] = self._test_by_model(columns, whitening)
        return p_values

    def compute_correlations(self) -> FloatArray:
        """Return each variable's partial correlation with the residuals; NaN unless it has one free column.

        With several slopes per column it is the multiple correlation, which has no sign.
        """
        correlations = np.full(len(self.rows.blocks), np.nan)
        for variables, columns in self._iter_chunks():
            if self.rows.blocks.df[variables[0]] == 1:
                whitening = self._compute_whitening(columns, self.weighted_basis @ columns, len(variables))
                scores = self._compute_standard_scores(columns, whitening)
                signs = np.sign(self.residuals[0] @ columns) if len(self.residuals) == 1 else 1
                correlations[variables] = signs * np.linalg.norm(scores, axis=(1, 2))
        return correlations

    def _assign_units(self) -> IntArray:
        """Return each row's unit: its cluster or else its index, merged if the units are too many."""
        codes = np.arange(self.rows.row_count) if self.rows.cluster_codes is None else self.rows.cluster_codes
        max_units = max(MAX_UNIT_SCORES // self.rows.problem.matrix.column_count, MIN_MERGED_UNITS)
        return np.random.default_rng(MERGE_SEED).permutation(codes.max() + 1)[codes] % max_units

    def _iter_chunks(self) -> Iterator[tuple[IntArray, ColumnChunk]]:
        """Yield variables of one width, and their free columns as (rows, columns): standardized, unless sparse."""
        rows = self.rows
        blocks = rows.blocks
        matrix = rows.problem.matrix
        mean, inverse_scale = rows.scaling
        is_sparse = blocks.starts[:-1] >= len(matrix.dense)
        is_testable = (blocks.df > 0) & (blocks.df * len(self.residuals) <= MAX_VARIABLE_SLOPES)
        for width, are_sparse in product(np.unique(blocks.df[is_testable]).tolist(), (False, True)):
            variables = np.flatnonzero((blocks.df == width) & (is_sparse == are_sparse))
            max_columns = CHUNK_CELLS // (len(self.residuals) * rows.row_count)
            chunk_size = max(1, max_columns if width == 1 else min(max_columns, MAX_GRAM_COLUMNS) // width)
            for start in range(0, len(variables), chunk_size):
                chunk = variables[start : start + chunk_size]
                columns = (blocks.starts[chunk + 1, None] + np.arange(-width, 0)).ravel()
                if are_sparse:
                    yield chunk, matrix.sparse[:, columns - len(matrix.dense)]
                else:
                    standardized = matrix.dense[columns]
                    standardized -= mean[columns, None]
                    standardized *= inverse_scale[columns, None]
                    if len(matrix.columns_with_missing):
                        standardized[np.isnan(standardized)] = 0
                    yield (
                        chunk,
                        rows.family.center_within_strata(rows.problem.y, standardized, self.null_model.curvature).T,
                    )

    def _compute_whitening(self, columns: ColumnChunk, loadings: FloatArray, variable_count: int) -> FloatArray:
        """Return the matrix that makes each variable's `columns`, less their fit on the controls, orthonormal.

        `loadings` are the columns' coordinates in the controls' basis. The result has shape (`variable_count`, width,
        width), with a row of zeros for each aliased direction.
        """
        curvature = self.null_model.curvature
        width = columns.shape[1] // variable_count
        if width == 1:
            grams = (curvature @ (columns * columns))[:, None, None]
        else:
            gram = _to_dense(columns.T @ (columns * curvature[:, None]))
            grams = np.einsum("vivj->vij", gram.reshape(variable_count, width, variable_count, width))
        loadings = loadings.T.reshape(variable_count, width, -1)
        return _invert_square_roots(grams - loadings @ loadings.mT, np.einsum("vii->v", grams))

    def _compute_standard_scores(self, columns: ColumnChunk, whitening: FloatArray) -> FloatArray:
        """Return the scores of `columns` as correlations, (variables, width, slopes), given their `whitening`."""
        null_model = self.null_model
        covariance = self.residuals @ self.residuals.T / null_model.curvature.mean()
        residuals = _invert_square_roots(covariance[None], np.trace(covariance)[None])[0] @ self.residuals
        return whitening @ (residuals @ columns).T.reshape(*whitening.shape[:2], -1)

    def _test_by_model(self, columns: ColumnChunk, whitening: FloatArray) -> FloatArray:
        """Return the p-value of Pillai's trace for each variable in `columns`, given their `whitening`."""
        statistics = np.square(self._compute_standard_scores(columns, whitening)).sum(axis=(1, 2))
        ranks = whitening.any(axis=2).sum(axis=1)
        slope_count = len(self.residuals)
        residual_df = self.rows.total_df - len(self.null_model.basis)
        # The trace is at most the smaller of the two dimensions.
        max_statistics = np.clip(ranks, 1, slope_count)
        return _compute_beta_tail(statistics / max_statistics, ranks * slope_count, max_statistics * residual_df)


def _test_units(unit_scores: FloatArray, unit_df: float) -> FloatArray:
    """Return the p-value of each variable's self-normalized sum of `unit_scores`, (variables, slopes, units).

    For one slope this is the t-test of their mean, which is conservative under heavy tails (Efron, 1969): a score that
    few units supply cannot be significant. `unit_df` is the number of units, less the controls' share.
    """
    covariances = unit_scores @ unit_scores.mT
    whitening = _invert_square_roots(covariances, np.einsum("vii->v", covariances))
    statistics = np.square(whitening @ unit_scores.sum(axis=2, keepdims=True)).sum(axis=(1, 2))
    return _compute_beta_tail(statistics / unit_scores.shape[2], whitening.any(axis=2).sum(axis=1), unit_df)


def _compute_beta_tail(fractions: FloatArray, df: IntArray, total_df: float | IntArray) -> FloatArray:
    """Return the probability that `df` of `total_df` normal squares hold over `fractions` of their sum.

    It is NaN if `df` is 0 or leaves under half a degree of freedom, and otherwise positive.
    """
    is_testable = (df > 0) & (total_df - df > 0.5)
    # By symmetry this equals `betaincc`, which takes ten times as long.
    tails = betainc((total_df - df) / 2, np.where(is_testable, df / 2, np.nan), np.maximum(1 - fractions, 0))
    return np.maximum(tails, np.finfo(float).tiny)


def _invert_square_roots(matrices: FloatArray, scales: FloatArray) -> FloatArray:
    """Return W with W @ M @ W.T = I for each M of `matrices`. A row is 0 if its eigenvalue is round-off of `scales`."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrices)
    is_nonzero = eigenvalues > RANK_TOLERANCE * scales[:, None]
    return eigenvectors.mT / np.sqrt(np.where(is_nonzero, eigenvalues, np.inf))[..., None]


def _to_dense(values: FloatArray | sparse.sparray) -> FloatArray:
    return values if isinstance(values, np.ndarray) else values.toarray()
