"""The within transformation: the exact least-squares projection on the levels of one or more factors.

The factor with the most levels is eliminated by its level means. The others are solved from the Schur complement of
the normal equations, whose pivoted Cholesky factorization also gives the rank of any nested or disconnected levels.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf

from shortlist.utils.arrays import FloatArray, IntArray

# A level is aliased if its pivot is below this fraction of the largest total weight of a level.
PIVOT_TOLERANCE = 1e-10
# The levels determine a column if they leave less than this fraction of its sum of squares.
MIN_WITHIN_FRACTION = 1e-12


class Absorber:
    """Removes the effects of the factors' levels from columns, under the row `weights`, which may be zero.

    Args:
        codes: The level of each row in each factor, with shape (factors, rows).
        level_counts: The number of levels of each factor. A level may have no rows.

    Attributes:
        df: The rank of the level indicators, less one for the intercept.
    """

    def __init__(self, codes: IntArray, level_counts: tuple[int, ...], weights: FloatArray) -> None:
        self.codes = codes
        self.level_counts = level_counts
        self.weights = weights
        starts = np.append(0, np.cumsum(level_counts))
        self._factor_slices = [slice(start, stop) for start, stop in pairwise(starts)]
        row_indices = np.tile(np.arange(len(weights)), len(codes))
        level_indices = (codes + starts[:-1, None]).ravel()
        self._indicators = sparse.csr_array(
            (np.ones(codes.size), (row_indices, level_indices)), shape=(len(weights), starts[-1])
        )
        self._weighted_sums = sparse.csr_array(self._indicators.T * weights)
        gram = self._weighted_sums @ self._indicators
        self.level_weights = gram.diagonal()

        is_largest_factor = np.repeat(np.arange(len(codes)) == np.argmax(level_counts), level_counts)
        self._eliminated = np.flatnonzero(is_largest_factor & (self.level_weights > 0))
        others = np.flatnonzero(~is_largest_factor)
        cross_weights = gram[others][:, self._eliminated]
        loadings = sparse.csr_array(cross_weights / self.level_weights[self._eliminated])
        complement = (gram[others][:, others] - loadings @ cross_weights.T).toarray()
        self._factor, pivots = _factorize_independent_levels(complement, PIVOT_TOLERANCE * self.level_weights.max())
        self._solved = others[pivots]
        self._loadings = loadings[pivots]
        self.df = len(self._eliminated) + len(self._solved) - 1

    def absorb(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Subtract the levels' effects from `columns`, with shape (columns, rows). Each keeps its weighted mean.

        A column's effects are estimated from its observed rows, and its missing values stay NaN. Imputing the mean of
        the result therefore imputes the value that the row's levels predict. A column that the levels determine
        becomes exactly constant.

        Returns:
            The transformed columns, and the effects as (columns, levels). Each factor's have a weighted mean of 0.
        """
        effects = np.zeros((len(columns), len(self.level_weights)))
        is_missing = np.isnan(columns)
        has_missing = is_missing.any(axis=1)
        effects[~has_missing] = self._estimate_effects(columns[~has_missing])
        for j in np.flatnonzero(has_missing & ~is_missing.all(axis=1)):
            observed_absorber = Absorber(self.codes, self.level_counts, self.weights * ~is_missing[j])
            effects[j] = observed_absorber._estimate_effects(np.nan_to_num(columns[[j]]))[0]
        self._center_effects(effects)

        within = columns - (self._indicators @ effects.T).T
        for j in np.flatnonzero(_sum_squares(within) <= MIN_WITHIN_FRACTION * _sum_squares(columns)):
            if not is_missing[j].all():
                within[j, ~is_missing[j]] = np.nanmean(within[j])
        return within, effects

    def impute_missing(self, columns: FloatArray) -> FloatArray:
        """Return `columns`, with shape (columns, rows), with each NaN replaced by the value that its levels predict."""
        incomplete = np.flatnonzero(np.isnan(columns).any(axis=1) & ~np.isnan(columns).all(axis=1))
        within, effects = self.absorb(columns[incomplete])
        means = np.nansum(within * self.weights, axis=1) / (~np.isnan(within) @ self.weights)
        imputed = columns.copy()
        predicted = means[:, None] + (self._indicators @ effects.T).T
        imputed[incomplete] = np.where(np.isnan(within), predicted, columns[incomplete])
        return imputed

    def _estimate_effects(self, columns: FloatArray) -> FloatArray:
        """Return the centered least-squares effects, as (columns, levels), for `columns` without missing values."""
        means = columns @ self.weights / self.weights.sum()
        sums = self._weighted_sums @ (columns.T - means)
        effects = np.zeros_like(sums)
        effects[self._eliminated] = sums[self._eliminated] / self.level_weights[self._eliminated, None]
        if len(self._solved) and len(columns):
            reduced_sums = sums[self._solved] - self._loadings @ sums[self._eliminated]
            effects[self._solved] = cho_solve((self._factor, False), reduced_sums, check_finite=False)
            effects[self._eliminated] -= self._loadings.T @ effects[self._solved]
        self._center_effects(effects.T)
        return effects.T

    def _center_effects(self, effects: FloatArray) -> None:
        """Give each factor's `effects` (columns, levels) a weighted mean of 0, in place. An empty level gets 0."""
        for levels in self._factor_slices:
            weights = self.level_weights[levels]
            effects[:, levels] -= np.outer(effects[:, levels] @ weights / weights.sum(), weights > 0)


def _factorize_independent_levels(complement: FloatArray, tolerance: float) -> tuple[FloatArray, IntArray]:
    """Return the upper Cholesky factor of `complement` for the pivots over `tolerance`, and their indices."""
    # LAPACK accepts the first pivot whatever the tolerance.
    if not (complement.diagonal() > tolerance).any():
        return np.empty((0, 0)), np.empty(0, np.int64)
    factor, pivots, rank, _ = dpstrf(complement, tol=tolerance)
    return factor[:rank, :rank], pivots[:rank] - 1


def _sum_squares(columns: FloatArray) -> FloatArray:
    """Return the sum of squares of each of `columns` (columns, rows) about its largest value, ignoring NaN."""
    return np.nansum(np.square(columns - np.fmax.reduce(columns, axis=1, keepdims=True)), axis=1)
