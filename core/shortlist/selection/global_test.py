"""The global test of whether any candidate is associated with the outcome.

The null model's score residuals are randomized in a way that preserves the rows' dependence. Two statistics of the
columns' score z values are combined by the smaller p-value: the sum of z⁴, which detects many weak effects (Pan and
others, 2014), and the largest z², which detects a single one.
"""

from collections.abc import Iterator

import numpy as np
from scipy import fft, sparse
lazy from scipy.stats import rankdata

from shortlist.design.row_structure import RowStructure
from shortlist.selection.null_model import NullModel
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.threads import limit_blas_threads

# A constant, so that the `seed` setting cannot decide whether the list is empty.
RANDOMIZATION_SEED = 0
MAX_DRAWS = 1999
MIN_DRAWS = 199
# Between those bounds, the number of draws keeps the test to about this many multiplications.
MULTIPLICATION_BUDGET = 2_000_000_000
RANDOMIZATION_COST_PER_ROW = 200
CHUNK_CELLS = 2_000_000
MIN_WITHIN_STRATA_STD = 1e-6  # of a standardized column
# The spectrum of a drifting series is steep over its lowest frequencies. Above them it is taken as flat within each
# band, whose highest frequency is `BAND_RATIO` times its lowest.
UNPERMUTED_FREQUENCIES = 12
BAND_RATIO = 1.5
# Below this fraction of the length of the residuals, the length of their sums by group is round-off.
MIN_GROUP_SUM_FRACTION = 1e-2


@limit_blas_threads()
def compute_global_p_value(problem: Problem, structure: RowStructure) -> float:
    """Return the p-value of the hypothesis that no unforced column of `problem` is associated with its outcome.

    It is at least 1 / (1 + draws), where the draws number from `MIN_DRAWS` to `MAX_DRAWS`. They preserve the
    dependence between rows that the groups or times of `structure` describe.
    """
    matrix = problem.matrix
    weights = problem.weights / problem.weights.sum()
    (mean,), (inverse_scale,) = matrix.compute_standardization(weights[None])
    is_forced = problem.blocks.forced[problem.blocks.column_to_variable]
    if is_forced.all():
        return 1.0
    randomizer = _ResidualRandomizer(problem, structure)
    if problem.family.get_conditioning_strata(problem.y) is not None:
        inverse_scale = _rescale_within_strata(problem, mean, inverse_scale)

    residuals = randomizer.residuals
    cost_per_slope = matrix.dense.size + matrix.sparse.nnz + RANDOMIZATION_COST_PER_ROW * matrix.row_count
    cost_per_draw = len(residuals) * cost_per_slope
    draw_count = int(np.clip(MULTIPLICATION_BUDGET // cost_per_draw, MIN_DRAWS, MAX_DRAWS))
    statistics = np.hstack(
        [
            _compute_statistics(problem, mean, inverse_scale * ~is_forced, draws)
            for draws in randomizer.iter_draws(draw_count)
        ]
    )
    # Rounding makes draws that reproduce the observed residuals, as those of a few groups do, count as ties.
    ranks = rankdata(-statistics.astype(np.float32), method="max", axis=1).min(axis=0)
    return float(np.mean(ranks <= ranks[0]))


def _rescale_within_strata(problem: Problem, mean: FloatArray, inverse_scale: FloatArray) -> FloatArray:
    """Return `inverse_scale` for the variation within strata of each column of `problem`, whose means are `mean`.

    It is 0 for a column without such variation.
    """
    matrix = problem.matrix
    weights = problem.weights / problem.weights.sum()
    rows = np.arange(matrix.row_count)
    chunk_count = 1 + matrix.row_count * matrix.column_count // CHUNK_CELLS
    within_stds = np.empty(matrix.column_count)
    for chunk in np.array_split(np.arange(matrix.column_count), min(chunk_count, matrix.column_count)):
        columns = matrix.center_columns(chunk, mean[chunk], rows) * inverse_scale[chunk, None]
        within_stds[chunk] = np.sqrt(problem.family.center_within_strata(problem.y, columns, weights) ** 2 @ weights)
    return inverse_scale / np.where(within_stds > MIN_WITHIN_STRATA_STD, within_stds, np.inf)


class _ResidualRandomizer:
    """Draws score residuals, as (slopes per column, rows), from their distribution under the null hypothesis."""

    def __init__(self, problem: Problem, structure: RowStructure) -> None:
        """Fit the null model of `problem`, which has its forced variables.

        The groups or times of `structure` determine how the residuals are randomized.
        """
        self.null_model = NullModel.from_controls(problem, np.flatnonzero(problem.blocks.forced))
        self.residuals = self.null_model.residuals
        self.structure = structure
        self.is_exchangeable = not (problem.blocks.forced.any() or np.ptp(problem.weights) or np.ptp(problem.offset))
        self.length_groups = structure.groups
        if structure.groups is not None:
            group_sums = [np.bincount(structure.groups, residuals) for residuals in self.residuals]
            if np.linalg.norm(group_sums) < MIN_GROUP_SUM_FRACTION * np.linalg.norm(self.residuals):
                self.length_groups = None
        self.rng = np.random.default_rng(RANDOMIZATION_SEED)

    def iter_draws(self, draw_count: int) -> Iterator[FloatArray]:
        """Yield the observed residuals and then `draw_count` draws, normalized, in arrays of (draws, slopes, rows)."""
        yield self._normalize(self.residuals[None])
        chunk_size = max(1, CHUNK_CELLS // self.residuals.size)
        for start in range(0, draw_count, chunk_size):
            yield self._normalize(self._draw(min(chunk_size, draw_count - start)))

    def _draw(self, count: int) -> FloatArray:
        """Return `count` randomizations of the residuals."""
        structure = self.structure
        row_count = structure.row_count
        if structure.times is not None:
            # The cosine transform nearly decorrelates stationary series and random walks alike.
            order = np.argsort(structure.times, kind="stable")
            coefficients = fft.dct(self.residuals[:, order], norm="ortho")
            coefficients = coefficients[:, self._draw_band_permutations(count, row_count)].swapaxes(0, 1)
            coefficients *= self._draw_signs(count, row_count)
            return fft.idct(coefficients, norm="ortho")[..., np.argsort(order)]
        if structure.groups is not None:
            return self.residuals * self._draw_signs(count, structure.groups.max() + 1)[..., structure.groups]
        if not self.is_exchangeable:
            return self.residuals * self._draw_signs(count, row_count)
        permutations = self.rng.permuted(np.tile(np.arange(row_count), (count, 1)), axis=1)
        return self.residuals[:, permutations].swapaxes(0, 1)

    def _draw_band_permutations(self, count: int, length: int) -> IntArray:
        """Return `count` permutations of `length` frequencies, each of which stays within its band.

        A weekly or yearly cycle is concentrated in a few coefficients, so random signs alone would often reproduce it.
        """
        frequencies = np.arange(length)
        relative_frequencies = np.maximum(frequencies / UNPERMUTED_FREQUENCIES, 1)
        bands = np.minimum(frequencies, UNPERMUTED_FREQUENCIES) + np.log(relative_frequencies) // np.log(BAND_RATIO)
        return np.argsort(bands + self.rng.random((count, length)), axis=1)

    def _draw_signs(self, count: int, length: int) -> FloatArray:
        """Return random signs of shape (`count`, 1, `length`)."""
        return np.where(self.rng.random((count, 1, length)) < 0.5, -1.0, 1.0)

    def _normalize(self, draws: FloatArray) -> FloatArray:
        """Make `draws` orthogonal to the null model's columns, as the observed residuals are, and of unit length.

        For grouped rows, the length is that of the groups' sums, unless fixed effects or strata make those zero.
        """
        draws = self.null_model.orthogonalize(draws)
        unit_sums = draws.reshape(-1, draws.shape[-1])
        if (groups := self.length_groups) is not None:
            unit_sums = unit_sums @ sparse.csr_array((np.ones(len(groups)), (np.arange(len(groups)), groups)))
        lengths = np.linalg.norm(unit_sums.reshape(len(draws), -1), axis=1)
        return draws / np.maximum(lengths, 1e-100)[:, None, None]


def _compute_statistics(problem: Problem, mean: FloatArray, inverse_scale: FloatArray, draws: FloatArray) -> FloatArray:
    """Return the sum of z⁴ and the maximum of z² over the columns of `problem`, as (2, `draws`).

    The columns are standardized by `mean` and `inverse_scale`. An `inverse_scale` of 0 omits a column.
    """
    matrix = problem.matrix
    vectors = draws.reshape(-1, draws.shape[-1])
    rows = np.arange(matrix.row_count)
    dense_count = len(matrix.dense)
    chunk_size = max(1, CHUNK_CELLS // max(len(rows), len(vectors)))
    sums = np.zeros(len(draws))
    maxima = np.zeros(len(draws))
    for first, last in ((0, dense_count), (dense_count, matrix.column_count)):
        for start in range(first, last, chunk_size):
            chunk = slice(start, min(start + chunk_size, last))
            if start < dense_count:
                z = vectors @ matrix.standardize_columns(chunk, mean[chunk], inverse_scale[chunk], rows).T
            else:  # the residuals sum to zero, so sparse columns need no centering
                z = (
                    vectors
                    @ matrix.sparse[:, chunk.start - dense_count : chunk.stop - dense_count]
                    * inverse_scale[chunk]
                )
            squares = np.square(z, out=z).reshape(len(draws), -1, z.shape[1]).sum(axis=1)
            sums += np.einsum("ij,ij->i", squares, squares)
            np.maximum(maxima, squares.max(axis=1), out=maxima)
    return np.array([sums, maxima])
