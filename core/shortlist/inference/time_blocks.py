"""Division of time-ordered rows into blocks that are long enough to be treated as independent clusters."""

import numpy as np

from shortlist.design.design import Design
from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import InMemoryRowSource, RowSource
from shortlist.inference.maximum_likelihood import UnpenalizedFit, fit_unpenalized
from shortlist.utils.arrays import FloatArray, IntArray

# With this few blocks, the tests keep their level even if the predictors and the errors are random walks.
MIN_TIME_BLOCKS = 4
MIN_INITIAL_TIME_BLOCKS = 8
BLOCK_COUNT_REDUCTION_FACTOR = 0.75
# Blocks are long enough once the lag-1 autocorrelation of their sub-blocks' residual sums is below the maximum.
SUB_BLOCKS_PER_BLOCK = 8
MAX_SUB_BLOCK_AUTOCORRELATION = 0.35


def sum_residuals_by_cluster(chunk: RowChunk, coefficients: FloatArray, cluster_count: int) -> tuple[FloatArray]:
    """Sum the weighted residuals of `chunk` at `coefficients` by cluster.

    The sums have shape (residual vectors, `cluster_count`).
    """
    assert chunk.cluster_codes is not None
    _, working_weights, residuals = chunk.compute_working_values(coefficients)
    weighted_residuals = np.atleast_2d(residuals * np.sqrt(working_weights))
    return (np.array([np.bincount(chunk.cluster_codes, vector, cluster_count) for vector in weighted_residuals]),)


def group_into_time_blocks(rows: RowSource, fit: UnpenalizedFit) -> RowSource:
    """Return `rows` clustered into time blocks chosen from the residuals of `fit`; unchanged if not time-ordered."""
    if not isinstance(rows, InMemoryRowSource) or rows.structure.times is None:
        return rows
    return rows.with_clusters(_choose_time_blocks(rows, fit))


def group_by_linear_fit_blocks(design: Design, variables: IntArray) -> RowSource:
    """Return the rows of `design`, clustered into time blocks chosen from a linear fit of `variables`.

    The fit is linear because splines of trending predictors can absorb the outcome's trend, which would hide its
    autocorrelation. Rows that are not time-ordered are returned unchanged.
    """
    rows = design.source
    linear_design = design.linear_design
    linear_rows = linear_design.source
    if not isinstance(rows, InMemoryRowSource) or not isinstance(linear_rows, InMemoryRowSource):
        return rows
    if rows.structure.times is None:
        return rows
    names = {design.variables[variable] for variable in variables if variable < len(design.variables)}
    linear_variables = linear_design.get_variable_indices(names & set(linear_design.variables))
    return rows.with_clusters(_choose_time_blocks(linear_rows, fit_unpenalized(linear_rows, linear_variables)))


def _choose_time_blocks(rows: InMemoryRowSource, fit: UnpenalizedFit) -> IntArray:
    """Return a block index for each of `rows`, using fewer blocks while the residuals of `fit` are autocorrelated."""
    structure = rows.structure
    time_count = rows.cluster_count
    (residuals_by_time,) = rows.sum_over_chunks(sum_residuals_by_cluster, fit.columns, fit.coefficients, time_count)
    # More blocks give more degrees of freedom, and longer blocks less bias. The exponent 2/3 balances the two.
    block_count = max(MIN_INITIAL_TIME_BLOCKS, 1 + round(0.4 * time_count ** (2 / 3)))
    while block_count > MIN_TIME_BLOCKS:
        sub_block_by_time = np.empty(time_count, np.int64)
        sub_block_by_time[structure.times] = structure.assign_time_blocks(SUB_BLOCKS_PER_BLOCK * block_count)
        sums = np.array([np.bincount(sub_block_by_time, residuals) for residuals in residuals_by_time])
        if np.vdot(sums[:, 1:], sums[:, :-1]) < MAX_SUB_BLOCK_AUTOCORRELATION * np.vdot(sums, sums):
            break
        block_count = max(int(BLOCK_COUNT_REDUCTION_FACTOR * block_count), MIN_TIME_BLOCKS)
    return structure.assign_time_blocks(block_count)
