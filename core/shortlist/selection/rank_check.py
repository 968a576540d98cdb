"""The rank check for ordinary least squares (OLS)."""

from collections.abc import Sequence

import numpy as np

from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.solvers.glm_path import MAX_GRAM_SIZE
from shortlist.solvers.problem import VariableBlocks
from shortlist.solvers.solver import Solver
from shortlist.utils.arrays import IntArray

# An eigenvector of the correlation matrix spans the null space if its eigenvalue is below this.
NULL_EIGENVALUE_THRESHOLD = 1e-11
# A column is collinear with others if its projection on the null space is longer than this.
NULL_SPACE_LOADING_THRESHOLD = 1e-4
MAX_LISTED_VARIABLES = 8
_SUGGESTED_FIX = "Use Ridge or the Lasso instead"


def check_column_count(blocks: VariableBlocks, row_count: int) -> None:
    """Raise `InputError` if OLS cannot fit the columns of `blocks` on `row_count` rows."""
    columns = _list_free_columns(blocks)
    if len(columns) >= row_count:
        raise InputError(
            f"OLS has no unique solution: there are {len(columns):,} columns for {row_count:,} rows. {_SUGGESTED_FIX}.",
            code="ols_too_few_rows",
        )
    if len(columns) > MAX_GRAM_SIZE:
        raise InputError(
            f"OLS is limited to {MAX_GRAM_SIZE:,} columns, and there are {len(columns):,}. {_SUGGESTED_FIX}.",
            code="ols_too_many_columns",
        )


def _list_free_columns(blocks: VariableBlocks) -> IntArray:
    """Return the indices of the columns of `blocks`, without the reference level of indicators that sum to one."""
    return np.setdiff1d(np.arange(blocks.starts[-1]), blocks.starts[:-1][blocks.sum_to_one])


def check_unique_solution(solver: Solver, variables: Sequence[str]) -> None:
    """Raise `InputError` unless the columns of `solver` have full rank. `variables` names its blocks."""
    blocks = solver.blocks
    check_column_count(blocks, solver.row_count)
    columns = _list_free_columns(blocks)
    eigenvalues, eigenvectors = np.linalg.eigh(solver.compute_correlations()[np.ix_(columns, columns)])
    null_space = eigenvectors[:, eigenvalues < NULL_EIGENVALUE_THRESHOLD]
    is_collinear = np.linalg.norm(null_space, axis=1) > NULL_SPACE_LOADING_THRESHOLD
    if is_collinear.any():
        names = [variables[index] for index in np.unique(blocks.column_to_variable[columns[is_collinear]])]
        raise InputError(
            f"OLS has no unique solution: {format_quoted_list(names, MAX_LISTED_VARIABLES)} are exactly collinear. "
            f"{_SUGGESTED_FIX}, or exclude the redundant columns.",
            code="ols_collinear_columns",
        )
