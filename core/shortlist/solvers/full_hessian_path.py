"""The optimizer for families whose Hessian in the linear predictor is not diagonal.

The Cox loss couples the rows of a risk set; the multinomial and ordinal losses couple the predictors of one row. The
family supplies the gradient in its terms and the information matrix, so the kernels know no likelihood. To them
each free parameter is a column: the intercepts are one forced variable, and all slopes of a variable are one block.
"""

from collections.abc import Sequence

import numpy as np

from shortlist.families import Family
from shortlist.solvers import kernels
from shortlist.solvers.full_hessian_steps import FullHessianStepper
from shortlist.solvers.glm_path import GLMOptimizer
from shortlist.solvers.kernels.prox_newton import (
    FINAL_STEP_TOLERANCE_FACTOR,
    MIN_ROWS_PER_COLUMN_TO_SHARE_GRAM,
)
from shortlist.solvers.kernels.state import (
    FAILURE_COUNT,
    SLOT_COUNT,
    TOLERANCE,
)
from shortlist.solvers.parameter_layout import ParameterLayout
from shortlist.solvers.path_optimizer import NULL_MODEL_LAMBDA, create_empty_columns
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.working_set_path import (
    ENTRY_MARGIN,
    MAX_GRAM_SIZE,
    MAX_UNSCREENED_COLUMNS,
    MIN_NULL_CURVATURE,
)
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

FLOAT32_ERROR = 1e-6  # bounds the round-off in a standardized column's gradient
# Adding any variable requires a new Gram matrix, so the best candidates are added together, up to this fraction of the
# working set's size.
MAX_GROWTH_FRACTION = 0.25
MIN_CANDIDATE_SCORE = 1e-6
# As fractions of the entry threshold: the lowest score that is added with a violator under FISTA, which needs no Gram
# matrix, and where samples share one.
MIN_FISTA_CANDIDATE_SCORE = 0.9
MIN_SHARED_CANDIDATE_SCORE = 0.6
# Above this many multiplications for a Gram matrix of all parameters, screening pays even with few columns.
MAX_UNSCREENED_GRAM_PRODUCTS = 30_000_000
MIN_GRAM_SIZE_LIMIT = 256
MIN_NULL_RESIDUAL_STD = 1e-3
ROUGH_VIOLATION = 0.03  # as a fraction of λ; see `_solve_with_screening`


def choose_max_gram_size(problem: Problem) -> int:
    """Return the parameter count for `problem` above which factoring costs more than a few hundred FISTA steps.

    With one slope per column the limit is always `MAX_GRAM_SIZE`: the factor stays smaller than the row count, and
    FISTA needs thousands of steps as a fit approaches that size.
    """
    if problem.family.slopes_per_column == 1:
        return MAX_GRAM_SIZE
    return int(np.clip(25 * np.sqrt(problem.matrix.row_count), MIN_GRAM_SIZE_LIMIT, MAX_GRAM_SIZE))


def estimate_working_set_size(problem: Problem) -> int:
    """Return how many parameters a working set with a Gram matrix typically has at the end of a path on `problem`."""
    column_count = min(problem.matrix.column_count, 2 * problem.matrix.row_count)
    parameter_count = problem.family.intercept_count + problem.family.slopes_per_column * column_count
    return min(parameter_count, choose_max_gram_size(problem))


class FullHessianOptimizer(FullHessianStepper):
    """Proximal Newton on the family's information matrix, or FISTA where that is cheaper, with screening.

    `blocks`, `mean` and `inverse_scale` are indexed by parameter. The public methods take the problem's own columns
    and variables.
    """

    def __init__(
        self,
        problem: Problem,
        weights: FloatArray,
        tolerances: FloatArray,
        scaling: tuple[FloatArray, FloatArray] | None = None,
    ) -> None:
        """Initialize each sample of `problem`, a row of `weights`, at its null model.

        `tolerances` holds each sample's allowed optimality violation as a fraction of λ. `scaling` gives the
        column means and inverse standard deviations to use instead of each sample's own.
        """
        super().__init__(tolerances)
        family = problem.family.penalized_family
        weights = weights / weights.sum(axis=1, keepdims=True)
        sample_count, row_count = weights.shape
        self.problem = problem
        self.family = family
        self._weights = weights
        self._layout = ParameterLayout(family.intercept_count, family.slopes_per_column)
        self._recent_scores: tuple[FloatArray, FloatArray] | None = None  # of every variable, at the last two λ

        self.blocks = self._layout.convert_blocks(problem.blocks)
        self._column_mean, self._column_inverse_scale = scaling or problem.matrix.compute_standardization(weights)
        self.mean = self._layout.expand_values(self._column_mean)
        self.inverse_scale = self._layout.expand_values(self._column_inverse_scale)
        self.x = create_empty_columns()
        self.rows = kernels.RowArrays(weights, *np.empty((3, sample_count, 0)))
        self._initialize_working_sets(choose_max_gram_size(problem), estimate_working_set_size(problem))

        column_count = problem.matrix.column_count
        is_tall = row_count > MIN_ROWS_PER_COLUMN_TO_SHARE_GRAM * column_count
        all_fit_in_gram = self.blocks.starts[-1] <= self._max_gram_size
        is_narrow = all_fit_in_gram and (is_tall or column_count <= MAX_UNSCREENED_COLUMNS)
        self._is_unscreened = is_narrow and row_count * self.blocks.starts[-1] ** 2 <= MAX_UNSCREENED_GRAM_PRODUCTS
        self._shares_grams = all_fit_in_gram and is_tall

        null_intercepts = family.fit_null_model(problem.y, weights, problem.offset)
        null_eta = family.compute_linear_predictor(self._build_matrix(np.empty(0, np.int64)), null_intercepts)
        eta_gradient = family.compute_gradient(problem.y, null_eta, weights)
        squared_residuals = np.sum(eta_gradient.reshape(sample_count, -1, row_count) ** 2, axis=1)
        variance = np.sum(squared_residuals / np.maximum(weights, 1e-300), axis=1)
        self.residual_std = np.maximum(np.sqrt(variance), MIN_NULL_RESIDUAL_STD)
        row_curvature = family.compute_curvature(problem.y, null_eta, weights)
        self.null_curvature = np.maximum(row_curvature.sum(axis=1), MIN_NULL_CURVATURE)
        self._initialize_steps()
        self._add_variables(self.candidates.penalty_factor == 0)
        self.working_sets.beta[:, : self._layout.intercept_count] = null_intercepts

    @staticmethod
    def estimate_sample_bytes(problem: Problem) -> int:
        """Return the bytes that one sample of `problem` needs for its Gram matrix, factor, and row and column data."""
        predictor_cells = problem.matrix.row_count * problem.family.intercept_count
        slope_count = problem.matrix.column_count * problem.family.slopes_per_column
        return 16 * estimate_working_set_size(problem) ** 2 + 40 * (predictor_cells + slope_count)

    def set_penalty_factors(self, factors: FloatArray) -> None:
        super().set_penalty_factors(np.insert(factors, 0, 0.0, axis=1))

    def exclude_columns(self, columns: IntArray) -> None:
        self._column_inverse_scale[:, columns] = 0
        self.inverse_scale[:, self._layout.get_parameter_indices(columns)[self._layout.intercept_count :]] = 0

    def set_warm_start(self, paths: Sequence[RegularizationPath]) -> None:
        beta = np.zeros_like(self.mean)
        for sample, path in enumerate(paths):
            parameters = self.family.pack_parameters(path.intercept[-1], path.beta[-1])
            beta[sample, self._layout.get_parameter_indices(path.columns)] = parameters
        self._set_coefficients(beta)
        self._has_current_gradient = False

    def compute_entry_lambdas(self) -> FloatArray:
        return super().compute_entry_lambdas()[1:]  # without the block of intercepts

    def compute_null_gradient(self) -> FloatArray:
        self._update_gradients(self._create_full_mask())
        vectors = self._center_residuals(np.zeros(1, np.int64))[:, 0]
        products = self.problem.matrix.dot_centered_columns(self._column_mean[0], vectors)
        return np.append(np.zeros(self._layout.intercept_count), (products * self._column_inverse_scale[0]).T)

    def _build_path(
        self,
        sample: int,
        lambda_indices: IntArray,
        column_indices: IntArray,
        values: FloatArray,
        intercept: FloatArray,
        converged: BoolArray,
    ) -> RegularizationPath:
        parameter_path = super()._build_path(sample, lambda_indices, column_indices, values, intercept, converged)
        columns = self._layout.get_column_indices(parameter_path.columns)
        parameter_indices = self._layout.get_parameter_indices(columns)
        parameters = np.zeros((len(converged), len(parameter_indices)))
        parameters[:, np.searchsorted(parameter_indices, parameter_path.columns)] = parameter_path.beta
        intercept, beta = self.family.unpack_parameters(parameters)
        mean = self._column_mean[sample, columns]
        return RegularizationPath(
            columns, beta, mean, self._column_inverse_scale[sample, columns], intercept, converged
        )

    # Fitting

    def _add_candidates(
        self, pending: BoolArray, residuals: FloatArray, cutoffs: FloatArray, threshold: float, max_growth: float
    ) -> None:
        super()._add_candidates(pending, residuals, cutoffs, threshold, max_growth)
        self._has_current_gradient = False

    def _add_variables(self, mask: BoolArray) -> None:
        super()._add_variables(np.broadcast_to(mask.any(axis=0), mask.shape) if self._shares_grams else mask)

    def _fit_lambda(self, lam: float, momentum: float) -> None:
        threshold = lam * self.penalty.l1_ratio
        pending = ~self._is_saturated
        uses_all_variables = threshold == 0 or self._is_unscreened or self.candidates.in_working_set.all()
        if lam != NULL_MODEL_LAMBDA and uses_all_variables:
            self._add_variables(np.ones_like(self.candidates.in_working_set))
        if lam == NULL_MODEL_LAMBDA or uses_all_variables or not self._has_default_factors:
            self._solve_working_sets(pending, momentum)
        else:
            self._solve_with_screening(pending, threshold, momentum)
        self.working_sets.counts[self._is_saturated, FAILURE_COUNT] += 1

    def _solve_with_screening(self, pending: BoolArray, threshold: float, momentum: float) -> None:
        """Add the variables predicted to enter, then solve and add violators until no gradient exceeds `threshold`.

        The mask `pending` selects the samples, and is cleared in place. `momentum` extrapolates from the last
        two λ, for the prediction and for the first step.
        """
        if self._recent_scores is None:
            self._update_gradients(pending)
            initial_scores = self._score_variables(np.arange(len(pending)))
            self._recent_scores = (initial_scores, initial_scores)
        older_scores, last_scores = self._recent_scores

        self._prune_working_sets()
        predicted_scores = last_scores + momentum * (last_scores - older_scores)
        self._add_top_candidates(pending.copy(), predicted_scores / threshold, 1 - ENTRY_MARGIN)

        scores = last_scores.copy()
        self._recent_scores = (last_scores, scores)
        if self._is_concave:
            # Each variable that enters can draw in others. Converging before every addition would be wasted work.
            penalties = self._penalties
            failure_counts = self.working_sets.counts[:, FAILURE_COUNT].copy()
            self._penalties = penalties.copy()
            self._penalties[:, TOLERANCE] = ROUGH_VIOLATION * threshold / FINAL_STEP_TOLERANCE_FACTOR
            self._solve_and_add_violators(pending.copy(), scores, threshold, momentum)
            self._penalties = penalties
            self.working_sets.counts[:, FAILURE_COUNT] = failure_counts  # only the pass below decides convergence
        self._solve_and_add_violators(pending, scores, threshold, None if self._is_concave else momentum)

    def _solve_and_add_violators(
        self, pending: BoolArray, scores: FloatArray, threshold: float, momentum: float | None
    ) -> None:
        """Solve and enlarge the working sets of the `pending` samples until no other variable exceeds `threshold`.

        `scores` receives the result of `_score_variables`. `momentum` is as in `_solve_working_sets`.
        """
        while pending.any():
            failure_counts = self.working_sets.counts[:, FAILURE_COUNT].copy()
            self._solve_working_sets(pending & ~self._is_saturated, momentum)
            momentum = None
            # Without convergence, the scores would admit arbitrary variables.
            pending &= ~self._is_saturated & (self.working_sets.counts[:, FAILURE_COUNT] == failure_counts)
            if not pending.any():
                return
            scores[pending] = self._score_variables(np.flatnonzero(pending))
            # The residuals are from before the final step, which changed each score by less than this.
            max_error = FINAL_STEP_TOLERANCE_FACTOR * self._penalties[:, TOLERANCE, None] / threshold
            # Pruning only before a certain violator enters prevents a cycle of removing and adding the same variables.
            is_violator = (scores / threshold > 1 + max_error) & ~self.candidates.in_working_set
            if self._is_concave and is_violator[pending].any():
                self._prune_working_sets()
            self._add_top_candidates(pending, scores / threshold, 1 - max_error)

    def _prune_working_sets(self) -> None:
        """Remove the variables that are least likely to enter from each working set that has many zero ones."""
        if self._shares_grams:
            return
        total_slots = self.working_sets.counts[:, SLOT_COUNT].sum()
        kernels.prune_working_sets(self.working_sets, self.candidates.in_working_set, self.blocks.column_to_variable)
        if self.working_sets.counts[:, SLOT_COUNT].sum() < total_slots:
            self._has_current_gradient = False

    def _add_top_candidates(self, pending: BoolArray, scores: FloatArray, cutoff: FloatArray | float) -> None:
        """Add the top-scoring variables for each sample that has one outside its working set above `cutoff`.

        `pending` is cleared for the other samples. `scores` has shape (samples, variables).
        """
        pending &= ((scores > cutoff) & ~self.candidates.in_working_set).any(axis=1)
        if not pending.any():
            return
        if self._shares_grams:
            self._add_variables(scores > np.minimum(cutoff, MIN_SHARED_CANDIDATE_SCORE))
            return
        self.candidates.score[:] = scores
        min_score = MIN_FISTA_CANDIDATE_SCORE * np.min(cutoff) if self._prefers_fista else MIN_CANDIDATE_SCORE
        max_growth = MAX_GROWTH_FRACTION / self._layout.slopes_per_column
        self._add_candidates(pending, self.rows.residuals, np.full(len(pending), min_score), 0.0, max_growth)

    def _center_residuals(self, samples: IntArray) -> FloatArray:
        """Return the residuals of `samples` for each free slope, as (slopes, samples, rows), adjusted to sum to 0."""
        residuals = (self._term_coding.T @ self._residuals[samples]).swapaxes(0, 1)
        return residuals - residuals.sum(axis=-1, keepdims=True) * self._weights[samples]

    def _score_variables(self, samples: IntArray) -> FloatArray:
        """Return a tight upper bound on each variable's gradient norm over its penalty factor, for `samples`.

        It is 0 for a forced variable.
        """
        vectors = self._center_residuals(samples)
        products = self.problem.matrix.dot_centered_columns(self._column_mean[samples], vectors, is_approximate=True)
        squares = np.einsum("ksj,ksj->sj", products, products)
        squares *= self._column_inverse_scale[samples] ** 2
        blocks = self.problem.blocks
        if squares.shape[1] > len(blocks):
            squares = np.add.reduceat(squares, blocks.starts[:-1], axis=1)
        scores = np.zeros((len(samples), len(self.blocks)))
        scores[:, 1:] = (np.sqrt(squares) + FLOAT32_ERROR) / np.where(blocks.forced, np.inf, blocks.penalty_factors)
        return scores


def get_optimizer_class(family: Family) -> type[GLMOptimizer] | type[FullHessianOptimizer]:
    """Return the optimizer class that fits `family` from the predictor matrix."""
    return GLMOptimizer if family.has_diagonal_hessian else FullHessianOptimizer
