"""Best-subset selection for any family: the model of at most k variables that a local search finds to fit best.

Each round expands the objective to second order at the best model so far, on a working set of variables. It searches
that approximation (see `SubsetSearch`), and fits the proposed subsets exactly.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from shortlist.solvers.grouped_solver import GroupedSolver
from shortlist.solvers.newton_ridge import RidgeFit, RidgeProblem
from shortlist.solvers.penalties import ReferenceModel
from shortlist.solvers.preconditioning import Projector, ReferenceFit, fit_intercepts
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.sign_constraints import project_onto_signs
from shortlist.solvers.solver import Solver
from shortlist.solvers.subset_search import MIN_RELATIVE_IMPROVEMENT, SubsetSearch
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import limit_blas_threads

MAX_ROUNDS = 10
# The working set has this many variables with the largest gradient at the first model, and as many at the best one.
SCREENED_VARIABLE_COUNT = 60
# Where the approximation is inexact, this many of its best swaps are also fitted, on up to this many rows.
VERIFIED_SWAP_COUNT = 4
MAX_VERIFIED_SWAP_ROWS = 20_000
SEARCH_TOLERANCE = 1e-6
MAX_CHUNK_CELLS = 5_000_000
# The L2 term that identifies the coefficients of collinear columns, relative to the curvature.
IDENTIFYING_L2 = 1e-8
# The precision of a normal prior on each standardized coefficient, which keeps it finite under separation.
PRIOR_PRECISION = 0.1


class _SubsetFit(NamedTuple):
    """The exact fit of one subset, with what its second-order expansion needs.

    Attributes:
        loss: The value to minimize.
        linear_terms: The centered linear predictor without the offset, with one row for each slope of a column.
        gradient: Minus half the deviance's derivative in `linear_terms`.
        curvature: Each row's weight in the expansion.
        parameter_cost: The decrease in mean deviance that offsets one more parameter in `loss`.
    """

    loss: float
    linear_terms: FloatArray
    gradient: FloatArray
    curvature: FloatArray
    parameter_cost: float


class _Objective(ABC):
    """What a subset of the variables of `problem` minimizes on `rows`, whose `weights` sum to 1."""

    problem: Problem
    rows: IntArray
    weights: FloatArray
    mean: FloatArray
    inverse_scale: FloatArray
    l2: float  # on each unforced standardized coefficient
    is_quadratic: bool

    @abstractmethod
    def evaluate_columns(self, columns: IntArray) -> _SubsetFit:
        """Fit the increasing `columns`, to the accuracy that comparing subsets needs."""

    @abstractmethod
    def fit_columns(self, columns: IntArray) -> RegularizationPath:
        """Return the final model on the increasing `columns`, as a path of one fit."""

    def standardize_columns(self, columns: IntArray, chunk: IntArray | slice = slice(None)) -> FloatArray:
        """Return the standardized `columns` on the part of `rows` that `chunk` indexes, as (columns, rows)."""
        centered = self.problem.matrix.center_columns(columns, self.mean[columns], self.rows[chunk])
        return centered * self.inverse_scale[columns, None]

    def get_forced_mask(self, columns: IntArray) -> BoolArray:
        """Return whether each of `columns` belongs to a forced variable."""
        blocks = self.problem.blocks
        return blocks.forced[blocks.column_to_variable[columns]]

    def compute_moments(self, columns: IntArray, fit: _SubsetFit) -> tuple[FloatArray, FloatArray]:
        """Return the penalized Gram matrix of `columns` at `fit`, and their covariances with its working response."""
        total_curvature = fit.curvature.sum()
        response = fit.linear_terms * fit.curvature + fit.gradient
        gram = np.zeros((len(columns), len(columns)))
        sums = np.zeros(len(columns))
        products = np.zeros((len(response), len(columns)))
        for chunk in np.array_split(np.arange(len(self.rows)), 1 + len(self.rows) * len(columns) // MAX_CHUNK_CELLS):
            standardized = self.standardize_columns(columns, chunk)
            gram += (standardized * fit.curvature[chunk]) @ standardized.T
            sums += standardized @ fit.curvature[chunk]
            products += response[:, chunk] @ standardized.T
        penalties = np.where(self.get_forced_mask(columns), 0, self.l2) + IDENTIFYING_L2 * total_curvature
        gram += np.diag(penalties) - np.outer(sums, sums) / total_curvature
        return gram, products - np.outer(response.sum(axis=1), sums) / total_curvature

    def compute_gradient_norms(self, fit: _SubsetFit) -> FloatArray:
        """Return each variable's squared gradient at `fit`, per column."""
        blocks = self.problem.blocks
        vectors = np.zeros((len(fit.gradient), len(self.problem.y)))
        vectors[:, self.rows] = fit.gradient
        products = self.problem.matrix.dot_centered_columns(self.mean, vectors)
        squares = np.sum((products * self.inverse_scale) ** 2, axis=0)
        return np.add.reduceat(squares, blocks.starts[:-1]) / blocks.widths


class _OutcomeObjective(_Objective):
    """The AIC on the outcome. It ranks subsets as the deviance does, unless their numbers of columns differ."""

    def __init__(self, problem: Problem, weights: FloatArray) -> None:
        """Use the rows of `problem` that have non-zero `weights`."""
        self.problem = problem
        self.rows = np.flatnonzero(weights)
        self.weights = weights[self.rows] / weights.sum()
        (self.mean,), (self.inverse_scale,) = problem.matrix.compute_standardization(weights[None] / weights.sum())
        self.is_quadratic = problem.family.is_quadratic
        self.l2 = IDENTIFYING_L2 if self.is_quadratic else PRIOR_PRECISION / float(weights.sum())
        self._mean_weight = weights[self.rows].mean()

    def evaluate_columns(self, columns: IntArray) -> _SubsetFit:
        ridge, fit, _ = self._solve_ridge(columns, SEARCH_TOLERANCE)
        family = ridge.family
        blocks = self.problem.blocks
        deviance = max(float(family.compute_total_deviance(ridge.y, fit.eta, ridge.weights)), 1e-300)
        deviances = deviance * np.array([1, 1.001])  # for a finite difference
        loss, shifted_loss = family.compute_neg2_log_likelihood(deviances * self._mean_weight, len(self.rows))
        parameter_count = blocks.df[np.unique(blocks.column_to_variable[columns])].sum()
        column_cost = 2 * self.problem.family.slopes_per_column
        free_slopes = fit.parameters[family.intercept_count :].reshape(-1, family.slopes_per_column).T
        return _SubsetFit(
            loss=loss + column_cost * parameter_count,
            linear_terms=free_slopes @ ridge.columns,
            gradient=np.atleast_2d(family.compute_slope_gradient(ridge.y, fit.eta, ridge.weights)),
            curvature=family.compute_curvature(ridge.y, fit.eta, ridge.weights),
            parameter_cost=column_cost * (deviances[1] - deviances[0]) / (shifted_loss - loss),
        )

    def fit_columns(self, columns: IntArray) -> RegularizationPath:
        ridge, fit, order = self._solve_ridge(columns, SEARCH_TOLERANCE**2)
        intercept, slopes = ridge.family.unpack_parameters(fit.parameters)
        beta = slopes[None, ..., np.argsort(order)]
        return RegularizationPath(
            columns, beta, self.mean[columns], self.inverse_scale[columns], intercept[None], np.array([fit.converged])
        )

    def _solve_ridge(self, columns: IntArray, tolerance: float) -> tuple[RidgeProblem, RidgeFit, IntArray]:
        """Return the Ridge problem on `columns`, its fit to `tolerance`, and the order of the columns in both."""
        problem = self.problem
        is_forced = self.get_forced_mask(columns)
        order = np.argsort(~is_forced, kind="stable")
        ridge = RidgeProblem(
            problem.family.penalized_family,
            self.standardize_columns(columns)[order],
            int(is_forced.sum()),
            problem.y[self.rows],
            self.weights,
            problem.offset[self.rows],
            None if problem.blocks.sign_constraints is None else problem.blocks.sign_constraints[columns[order]],
        )
        return ridge, ridge.solve(self.l2, tolerance=tolerance), order


class _ReferenceObjective(_Objective):
    """The penalized squared error on a reference model's linear predictor, which has less noise than the outcome."""

    def __init__(self, reference: ReferenceFit) -> None:
        self.reference = reference
        self.problem = reference.problem
        self.rows = reference.rows
        self.weights = reference.weights
        self.mean = reference.mean
        self.inverse_scale = reference.inverse_scale
        self.l2 = reference.l2
        self.is_quadratic = True

    def evaluate_columns(self, columns: IntArray) -> _SubsetFit:
        target = np.atleast_2d(self.reference.target)
        saturated_fit = _SubsetFit(0.0, target, np.zeros_like(target), self.weights, 0.0)
        gram, covariances = self.compute_moments(columns, saturated_fit)
        solve = partial(np.linalg.solve, gram)
        signs = self.problem.blocks.column_signs[columns]
        beta = np.array([project_onto_signs(slopes, signs, solve) for slopes in solve(covariances.T).T])
        fitted = beta @ self.standardize_columns(columns)
        loss = -float(np.vdot(beta, covariances))
        return _SubsetFit(loss, fitted, (target - fitted) * self.weights, self.weights, 0.0)

    def fit_columns(self, columns: IntArray) -> RegularizationPath:
        reference = self.reference
        standardized = self.standardize_columns(columns)
        gram = (standardized * self.weights) @ standardized.T
        projector = Projector(reference, columns, gram)
        beta = projector.project(np.ones(len(columns), bool)).reshape(1, *reference.target.shape[:-1], len(columns))
        intercept = fit_intercepts(reference, beta @ standardized)
        return RegularizationPath(
            columns, beta, self.mean[columns], self.inverse_scale[columns], intercept, np.ones(1, bool)
        )


@limit_blas_threads()
def fit_best_subsets(
    solver: Solver,
    samples: BoolArray,
    max_variables: int,
    reference: ReferenceModel | None = None,
    progress: ProgressCallback = ignore_progress,
    excluded_variable: int | None = None,
) -> list[RegularizationPath]:
    """Search for the best model of each sample, and return it as a path of one fit.

    Args:
        solver: Its rows must be in memory.
        samples: A mask of shape (samples, folds) that selects each sample's training folds.
        max_variables: The size of the model, with the forced variables and without the interactions.
        reference: The model whose linear predictor replaces the outcome, or None to fit the outcome.
        progress: Receives the completed fraction.
        excluded_variable: A variable that may not enter the model.
    """
    if isinstance(solver, GroupedSolver):  # a group counts as one variable
        merged_variable = solver.merged.get_merged_variable(excluded_variable)
        fits = fit_best_subsets(solver.merged_solver, samples, max_variables, reference, progress, merged_variable)
        return list(map(solver.merged.restore_path, fits))
    problem = solver.problem
    assert problem is not None and solver.fold_id is not None
    paths = []
    for index, folds in enumerate(samples):
        sample_progress = scale_progress(progress, index / len(samples), index / len(samples))
        check_cancelled = partial(sample_progress, 0.0, "Searching for the best subset")
        check_cancelled()
        objective: _Objective
        if reference is None:
            objective = _OutcomeObjective(problem, problem.weights * folds[solver.fold_id])
        else:
            objective = _ReferenceObjective(solver.fit_reference(folds, reference, sample_progress))
        variables = _search_variables(objective, max_variables, excluded_variable, check_cancelled)
        paths.append(objective.fit_columns(problem.blocks.get_columns(variables)))
    return paths


def _search_variables(
    objective: _Objective, max_variables: int, excluded_variable: int | None, check_cancelled: Callable[[], None]
) -> IntArray:
    """Return the variables, with interactions, of the model with the lowest `objective` that is found.

    The model lacks any `excluded_variable`. Its size, `max_variables`, counts the forced variables but
    not the interactions. `check_cancelled` is called between the steps of the search.
    """
    blocks = objective.problem.blocks
    is_allowed = np.arange(len(blocks)) != excluded_variable
    is_required = blocks.include_parents(blocks.forced)
    size = max_variables - int(np.delete(is_required, blocks.interactions[:, 0]).sum())
    is_optional = is_allowed & ~is_required
    is_optional[blocks.interactions[:, 0]] = False

    best_variables = np.flatnonzero(blocks.include_interactions(is_required) & is_allowed)
    best_fit = objective.evaluate_columns(blocks.get_columns(best_variables))
    is_initial_candidate = _screen_variables(objective, best_fit, is_optional, size)
    is_initial_candidate[blocks.interactions[:, 1:]] = True
    is_candidate = is_initial_candidate.copy()
    evaluated: set[bytes] = set()
    for _ in range(MAX_ROUNDS):
        check_cancelled()
        is_candidate[best_variables] = True
        candidates = np.flatnonzero(blocks.include_interactions(is_candidate) & is_allowed)
        search = _build_search(objective, best_fit, candidates, is_required)
        subset = np.flatnonzero(np.isin(candidates, best_variables) & search.is_optional).tolist()
        previous_fit = best_fit
        for proposal in _propose_subsets(objective, search, subset, size):
            check_cancelled()
            variables = candidates[search.build_mask(proposal)]
            if variables.tobytes() in evaluated:
                continue
            fit = objective.evaluate_columns(blocks.get_columns(variables))
            if not evaluated or fit.loss < best_fit.loss - MIN_RELATIVE_IMPROVEMENT * abs(best_fit.loss):
                best_variables = variables
                best_fit = fit
            evaluated.add(variables.tobytes())
        if best_fit is previous_fit or (objective.is_quadratic and is_candidate[is_optional].all()):
            break
        is_candidate = is_initial_candidate | _screen_variables(objective, best_fit, is_optional, size)
    return best_variables


def _screen_variables(objective: _Objective, fit: _SubsetFit, is_optional: BoolArray, size: int) -> BoolArray:
    """Return a mask of the `is_optional` variables with the largest gradient of `objective` at `fit`.

    It selects at least twice the subset `size`, or all of them if there are fewer.
    """
    count = max(SCREENED_VARIABLE_COUNT, 2 * size)
    if is_optional.sum() <= 2 * count:
        return is_optional.copy()
    norms = np.where(is_optional, objective.compute_gradient_norms(fit), -np.inf)
    is_screened = np.zeros(len(norms), bool)
    is_screened[np.argsort(-norms, kind="stable")[:count]] = True
    return is_screened


def _build_search(objective: _Objective, fit: _SubsetFit, candidates: IntArray, is_required: BoolArray) -> SubsetSearch:
    """Return the search over the variables `candidates` on the expansion of `objective` at `fit`.

    `is_required` is a mask over all of the problem's variables, and selects those that every model has.
    """
    blocks = objective.problem.blocks
    interactions = blocks.interactions[np.isin(blocks.interactions, candidates).all(axis=1)]
    candidate_blocks = replace(
        blocks.take_variables(candidates), interactions=np.searchsorted(candidates, interactions)
    )
    gram, covariances = objective.compute_moments(blocks.get_columns(candidates), fit)
    costs = fit.parameter_cost * candidate_blocks.df
    return SubsetSearch(candidate_blocks, gram, covariances, costs, is_required[candidates])


def _propose_subsets(objective: _Objective, search: SubsetSearch, subset: list[int], size: int) -> Iterator[list[int]]:
    """Yield the subsets of `size` variables of `search` to fit exactly under `objective`.

    `subset` is the best so far, or empty.
    """
    row_count = len(objective.rows)
    if subset:
        yield search.improve_by_swaps(subset)
        if not objective.is_quadratic and row_count <= MAX_VERIFIED_SWAP_ROWS:
            yield from search.list_best_swaps(subset, VERIFIED_SWAP_COUNT)
    for start in search.list_starts(size):
        yield search.improve_by_swaps(search.select_forward(start, size))
    if len(search.gram) < row_count:
        yield search.improve_by_swaps(search.eliminate_backward(size))
