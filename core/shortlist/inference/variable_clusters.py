"""Groups of collinear variables, found from the predictors without using the outcome."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial.distance import squareform

from shortlist.design.row_chunk import FitColumns
from shortlist.design.row_source import RowSource
from shortlist.utils.arrays import FloatArray, IntArray

MIN_CLUSTER_CORRELATION = 0.8
# Two variables are grouped if their R², or their partial R² given all other variables, reaches these values.
MIN_GROUP_R2 = 0.95
MIN_GROUP_PARTIAL_R2 = 0.8
# Two variables count as correlated, though not grouped, from this R².
MIN_CORRELATED_R2 = 0.2
MAX_NEIGHBOURHOOD_SIZE = 200
# Added to the diagonal of a correlation matrix to keep it positive definite.
DIAGONAL_JITTER = 1e-8


class VariableCollinearity:
    """Pairwise R² and partial R² among the first `variable_count` variables of `rows`.

    Interactions are excluded, and a spline is represented by its linear column. `gram` is the weighted Gram matrix of
    an intercept followed by `columns`.

    Attributes:
        variables: The variable indices that label the rows and columns of both matrices.
        is_penalized: False for the forced variables.
        r_squared: The pairwise R², corrected for the value expected by chance with multi-column variables.
        partial_r_squared: The pairwise R² given all other variables.
    """

    def __init__(self, gram: FloatArray, columns: FitColumns, rows: RowSource, variable_count: int) -> None:
        blocks = rows.blocks
        column_variables = blocks.column_to_variable[columns.indices]
        is_level_or_linear = blocks.sum_to_one[column_variables] | (columns.indices == blocks.starts[column_variables])
        is_interaction = np.isin(column_variables, blocks.interactions[:, 0])
        is_used = is_level_or_linear & (column_variables < variable_count) & ~is_interaction & (columns.scale > 0)
        self.variables, starts, widths = np.unique(column_variables[is_used], return_index=True, return_counts=True)
        self.is_penalized = ~blocks.forced[self.variables]
        self.r_squared: FloatArray = np.eye(len(widths))
        self.partial_r_squared: FloatArray = np.eye(len(widths))
        if len(widths) <= 1:
            return

        gram_indices = 1 + np.flatnonzero(is_used)
        column_sums = gram[0, gram_indices]
        centered_gram = gram[np.ix_(gram_indices, gram_indices)] - np.outer(column_sums, column_sums) / gram[0, 0]
        norms = np.sqrt(centered_gram.diagonal())
        identity = np.eye(len(gram_indices))
        correlations = centered_gram / np.outer(norms, norms) + DIAGONAL_JITTER * identity
        null_r_squared = (np.maximum.outer(widths, widths) - 1) / rows.row_count
        raw_r_squared = _compute_block_r_squared(correlations, starts)
        self.r_squared = np.maximum(raw_r_squared - null_r_squared, 0) / (1 - null_r_squared)
        precision = cho_solve((cholesky(correlations), False), identity)
        self.partial_r_squared = _compute_block_r_squared(precision, starts)

    def find_correlated_variables(self) -> dict[int, IntArray]:
        """Return, for each variable, the others with which its R² is at least `MIN_CORRELATED_R2`."""
        is_correlated = self.r_squared >= MIN_CORRELATED_R2
        return {
            variable: self.variables[is_correlated[i] & (self.variables != variable)]
            for i, variable in enumerate(self.variables.tolist())
        }

    def find_groups(
        self, aliases: Mapping[int, tuple[int, ...]], variable_groups: Collection[tuple[int, ...]] = ()
    ) -> list[IntArray]:
        """Return disjoint groups of two or more collinear, penalized variables.

        Variables are linked by a high R², a high partial R² (as a sum has with its components), a correlation
        cluster, or an entry in `aliases`. The groups are the connected components of those links. One of the user's
        `variable_groups` is never split, and is returned only as part of a larger group.
        """
        variables = self.variables[self.is_penalized]
        penalized_block = np.ix_(self.is_penalized, self.is_penalized)
        r_squared = self.r_squared[penalized_block]
        is_linked = (r_squared >= MIN_GROUP_R2) | (self.partial_r_squared[penalized_block] >= MIN_GROUP_PARTIAL_R2)
        for members in cluster_by_correlation(np.sqrt(r_squared)):
            is_linked[members[0], members] = True
        for i, variable in enumerate(variables.tolist()):
            if aliases[variable]:
                is_linked[i] |= np.isin(variables, aliases[variable])
        for group in variable_groups:
            is_member = np.isin(variables, group)
            is_linked[np.ix_(is_member, is_member)] = True
        _, labels = connected_components(is_linked, directed=False)
        components = _group_by_label(variables, labels)
        return [members for members in components if not any(set(members) <= set(group) for group in variable_groups)]


def _group_by_label(items: IntArray, labels: IntArray) -> list[IntArray]:
    """Return the `items` of each value that occurs more than once in `labels`."""
    return [items[labels == label] for label in np.flatnonzero(np.bincount(labels) > 1)]


def _compute_block_r_squared(covariance: FloatArray, starts: IntArray) -> FloatArray:
    """Return the mean squared canonical correlation of each pair of column blocks, which begin at `starts`.

    That is R² if either block has one column. If `covariance` is a precision matrix, it is the partial R² given all
    other blocks.
    """
    widths = np.diff(starts, append=len(covariance))
    std = np.sqrt(covariance.diagonal())
    whitened = covariance / np.outer(std, std)
    for start, width in zip(starts[widths > 1], widths[widths > 1], strict=True):
        block = slice(start, start + width)
        factor = cholesky(whitened[block, block] + DIAGONAL_JITTER * np.eye(width), lower=True, check_finite=False)
        whitened[block] = solve_triangular(factor, whitened[block], lower=True, check_finite=False)
        whitened[:, block] = solve_triangular(factor, whitened[:, block].T, lower=True, check_finite=False).T
    block_sums = np.add.reduceat(np.add.reduceat(whitened**2, starts), starts, axis=1)
    return block_sums / np.minimum.outer(widths, widths)


def cluster_by_correlation(correlations: FloatArray) -> list[IntArray]:
    """Cluster the columns of `correlations` by average linkage on 1 - |r|, cut at `1 - MIN_CLUSTER_CORRELATION`.

    Only clusters with two or more members are returned.
    """
    neighbour_counts = np.count_nonzero(np.abs(correlations) >= MIN_CLUSTER_CORRELATION, axis=1)
    linked = np.flatnonzero(neighbour_counts > 1)
    if len(linked) < 2:
        return []
    distances = np.maximum(1 - np.abs(correlations[np.ix_(linked, linked)]), 0)
    dendrogram = linkage(squareform(distances, checks=False), "average")
    return _group_by_label(linked, fcluster(dendrogram, 1 - MIN_CLUSTER_CORRELATION, "distance"))


def find_variable_cluster(variable: int, compute_correlations: Callable[[int], FloatArray]) -> IntArray:
    """Return the sorted correlation cluster that contains `variable`, without the full correlation matrix.

    A cluster lies within one connected component of highly correlated pairs, so a breadth-first search from `variable`
    finds all candidates, up to `MAX_NEIGHBOURHOOD_SIZE`. `compute_correlations(v)` returns the correlation of `v` with
    every variable, and 0 for those that must not be clustered.
    """
    neighbourhood = [variable]
    correlation_rows = []
    for member in neighbourhood:  # The list grows during the loop.
        correlations = np.abs(compute_correlations(member))
        neighbours = np.flatnonzero(correlations >= MIN_CLUSTER_CORRELATION)
        unvisited = neighbours[~np.isin(neighbours, neighbourhood)]
        capacity = MAX_NEIGHBOURHOOD_SIZE - len(neighbourhood)
        neighbourhood += unvisited[np.argsort(-correlations[unvisited])][:capacity].tolist()
        correlation_rows.append(correlations[neighbourhood])
    lower_triangle = np.zeros((len(neighbourhood), len(neighbourhood)))
    for i, correlations in enumerate(correlation_rows):
        lower_triangle[i, : len(correlations)] = correlations
    clusters = cluster_by_correlation(np.maximum(lower_triangle, lower_triangle.T))
    member_indices = next((cluster for cluster in clusters if 0 in cluster), [0])
    return np.sort(np.array(neighbourhood)[member_indices])
