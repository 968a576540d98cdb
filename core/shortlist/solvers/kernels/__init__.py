"""The solvers' Numba kernels. This module exports the entry points; `state` defines the arrays that they work on.

Kernels are serial and release the GIL, and callers run them in threads: Numba's own parallel mode can abort a process
that calls it from several threads. Any edit in this package recompiles all of it (see `cache`). A kernel must not use
a function or constant from outside the package, because the cache would not detect a change to it.
"""

from shortlist.solvers.kernels.active_set import solve_least_squares
from shortlist.solvers.kernels.column_stats import (
    compute_correlations,
    gather_rows,
    sum_weighted_moments,
    summarize_columns,
)
from shortlist.solvers.kernels.columns import multiply_columns
from shortlist.solvers.kernels.fista import FistaState, take_fista_step
from shortlist.solvers.kernels.prox_newton import (
    compute_gradients,
    compute_linear_predictors,
    store_residuals,
    take_newton_step,
)
from shortlist.solvers.kernels.quadratic_model import register_grams
from shortlist.solvers.kernels.screening import ScreeningBasis, score_candidates, update_basis
from shortlist.solvers.kernels.state import CandidateVariables, ColumnArrays, RowArrays, WorkingSet
from shortlist.solvers.kernels.working_set import add_to_working_sets, prune_working_sets

__all__ = [
    "CandidateVariables",
    "ColumnArrays",
    "FistaState",
    "RowArrays",
    "ScreeningBasis",
    "WorkingSet",
    "add_to_working_sets",
    "compute_correlations",
    "compute_gradients",
    "compute_linear_predictors",
    "gather_rows",
    "multiply_columns",
    "prune_working_sets",
    "register_grams",
    "score_candidates",
    "solve_least_squares",
    "store_residuals",
    "sum_weighted_moments",
    "summarize_columns",
    "take_fista_step",
    "take_newton_step",
    "update_basis",
]
