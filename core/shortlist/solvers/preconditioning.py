"""The preconditioned Lasso: selection on a reference model's linear predictor, which has less noise than the outcome.

It follows Paul, Bair, Hastie and Tibshirani (2008), and the projection of Piironen, Paasiniemi and Vehtari (2020).
At each λ, an Elastic Net on the reference's linear predictor selects the variables. They are then refitted to that
predictor by least squares, so the coefficients inherit the reference's shrinkage.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from shortlist.solvers.newton_ridge import RidgeProblem
from shortlist.solvers.path_optimizer import PrecomputedGramOptimizer
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks, add_intercept
from shortlist.solvers.ridge import MIN_RELATIVE_FORCED_EIGENVALUE, RowSpaceDecomposition
from shortlist.solvers.sign_constraints import clip_to_signs, project_onto_signs
from shortlist.solvers.sufficient_statistics import StandardizedGram
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

# The L2 term on the standardized columns. With more columns than rows, it spreads weight over collinear columns.
WIDE_L2 = 0.3
NARROW_L2 = 0.001
# Only the variables most correlated with the reference are candidates, up to this many coefficients.
MAX_CANDIDATE_COEFFICIENTS = 300
MIN_CANDIDATE_COLUMNS = 50
SUPPORT_TOLERANCE = 1e-5
# The largest λ ratio between successive fits, so that a single small λ is approached gradually.
WARM_UP_LAMBDA_RATIO = 0.7
MAX_WARM_UP_STEPS = 20
MAX_INTERCEPT_STEPS = 30
INTERCEPT_TOLERANCE = 1e-5


def build_ridge_problem(
    problem: Problem, weights: FloatArray, progress: ProgressCallback = ignore_progress
) -> RidgeProblem:
    """Return the Ridge problem on the standardized columns of the rows of `problem` that have non-zero `weights`.

    With more columns than rows, the penalized columns are replaced by their principal components. That step and
    the problem's fits report a fraction of 0 to `progress`, so that they can be cancelled.
    """
    rows = np.flatnonzero(weights)
    is_forced = problem.blocks.forced[problem.blocks.column_to_variable]
    if len(is_forced) > len(rows):
        columns = RowSpaceDecomposition(problem, weights, scale_progress(progress, 0, 0)).build_columns()
    else:
        (mean,), (inverse_scale,) = problem.matrix.compute_standardization(weights[None] / weights.sum())
        standardized = problem.matrix.standardize_columns(slice(0, len(mean)), mean, inverse_scale, rows)
        columns = standardized[np.argsort(~is_forced, kind="stable")]
    family = problem.family.penalized_family
    return RidgeProblem(
        family,
        columns,
        int(is_forced.sum()),
        problem.y[rows],
        weights[rows] / weights.sum(),
        problem.offset[rows],
        check_cancelled=partial(progress, 0.0, "Fitting"),
    )


@dataclass(frozen=True, eq=False)
class ReferenceFit:
    """The reference model's fit on some rows of `problem`.

    Attributes:
        rows: The indices of those rows.
        weights: Their weights, which sum to 1.
        mean: Each column's mean on those rows.
        inverse_scale: Each column's inverse standard deviation on those rows.
        target: The centered linear predictor without the offset, as (rows,) or, for several slopes, (classes, rows).
        covariances: Each standardized column's covariance with `target`, as (classes or 1, columns).
    """

    problem: Problem
    rows: IntArray
    weights: FloatArray
    mean: FloatArray
    inverse_scale: FloatArray
    target: FloatArray
    covariances: FloatArray

    @classmethod
    def from_rows(
        cls,
        problem: Problem,
        weights: FloatArray,
        ridge_l2: float,
        lasso_fit: RegularizationPath,
        progress: ProgressCallback = ignore_progress,
    ) -> ReferenceFit:
        """Fit Ridge to `problem` at `ridge_l2` under the row `weights`, and average it with `lasso_fit`.

        `progress` is as in `build_ridge_problem`.
        """
        matrix = problem.matrix
        rows = np.flatnonzero(weights)
        ridge = build_ridge_problem(problem, weights, progress)
        _, slopes = ridge.family.unpack_parameters(ridge.solve(ridge_l2).parameters)
        lasso_terms = matrix.combine_columns(lasso_fit.columns, lasso_fit.mean, lasso_fit.slopes[0], rows)
        target = (slopes @ ridge.columns + lasso_terms) / 2

        (mean,), (inverse_scale,) = matrix.compute_standardization(weights[None] / weights.sum())
        covariances = _compute_covariances(problem, rows, mean, target * ridge.weights) * inverse_scale
        return cls(problem, rows, ridge.weights, mean, inverse_scale, target, covariances)

    @property
    def l2(self) -> float:
        """The L2 term of the Elastic Net and of the refit."""
        return WIDE_L2 if len(self.mean) > len(self.problem.y) else NARROW_L2

    @cached_property
    def entry_lambdas(self) -> FloatArray:
        """By variable, the λ below which it would be the first to enter. It is 0 for a forced variable."""
        blocks = self.problem.blocks
        covariances = self.covariances
        if blocks.forced.any():
            forced = self.standardize_columns(blocks.get_columns(np.flatnonzero(blocks.forced)))
            gram = (forced * self.weights) @ forced.T
            targets = np.atleast_2d(self.target)
            residuals = targets - (targets * self.weights) @ forced.T @ _invert_gram(gram) @ forced
            covariances = _compute_covariances(self.problem, self.rows, self.mean, residuals * self.weights)
            covariances *= self.inverse_scale
        covariances = clip_to_signs(covariances, blocks.column_signs)
        norms = np.sqrt(np.add.reduceat(np.sum(covariances**2, axis=0), blocks.starts[:-1]))
        return np.divide(norms, blocks.penalty_factors, out=np.zeros(len(norms)), where=~blocks.forced)

    @property
    def lambda_max(self) -> float:
        """The smallest λ at which only the forced variables are selected."""
        return float(self.entry_lambdas.max())

    def standardize_columns(self, columns: IntArray) -> FloatArray:
        """Return the standardized `columns`, given in increasing order, as (columns, rows)."""
        centered = self.problem.matrix.center_columns(columns, self.mean[columns], self.rows)
        return centered * self.inverse_scale[columns, None]


def fit_preconditioned_path(
    reference: ReferenceFit, lambdas: FloatArray, excluded_variable: int | None = None
) -> RegularizationPath:
    """Return the path of the projections of `reference` over `lambdas`, without any `excluded_variable`."""
    blocks = reference.problem.blocks
    candidates = _screen_variables(reference, excluded_variable)
    columns = blocks.get_columns(candidates)
    standardized = reference.standardize_columns(columns)
    gram = (standardized * reference.weights) @ standardized.T
    column_variables = blocks.column_to_variable[columns]
    projector = Projector(reference, columns, gram)

    is_selected = np.zeros((len(lambdas), len(blocks)), bool)
    if len(candidates):
        is_selected[:, candidates] = _select_variables(reference, candidates, projector, lambdas)
    column_masks = blocks.include_parents(is_selected)[:, column_variables]
    betas: list[FloatArray] = []
    for lambda_index, column_mask in enumerate(column_masks):
        is_unchanged = lambda_index > 0 and np.array_equal(column_mask, column_masks[lambda_index - 1])
        betas.append(betas[-1] if is_unchanged else projector.project(column_mask))
    beta = np.reshape(betas, (len(lambdas), *reference.target.shape[:-1], len(columns)))
    path = RegularizationPath(
        columns=columns,
        beta=beta,
        mean=reference.mean[columns],
        inverse_scale=reference.inverse_scale[columns],
        intercept=fit_intercepts(reference, beta @ standardized),
        converged=np.ones(len(lambdas), bool),
    )
    return path.take_lambdas(slice(None))  # drops the columns that are never selected


def _compute_covariances(problem: Problem, rows: IntArray, mean: FloatArray, weighted_values: FloatArray) -> FloatArray:
    """Return the products of the columns of `problem`, centered at `mean`, with `weighted_values` on `rows`.

    The result has shape (classes or 1, columns).
    """
    vectors = np.zeros((len(np.atleast_2d(weighted_values)), len(problem.y)))
    vectors[:, rows] = weighted_values
    return np.array([problem.matrix.dot_centered_columns(mean, vector) for vector in vectors])


def _invert_gram(gram: FloatArray) -> FloatArray:
    """Return the pseudo-inverse of `gram`, whose columns may be collinear."""
    return np.linalg.pinv(gram, hermitian=True, rtol=MIN_RELATIVE_FORCED_EIGENVALUE)


def _screen_variables(reference: ReferenceFit, excluded_variable: int | None) -> IntArray:
    """Return the forced variables and those with the largest entry λ in `reference`, with their parents.

    Any `excluded_variable` is omitted.
    """
    blocks = reference.problem.blocks
    max_columns = max(MAX_CANDIDATE_COEFFICIENTS // len(reference.covariances), MIN_CANDIDATE_COLUMNS)
    order = np.argsort(-reference.entry_lambdas, kind="stable")
    preceding_columns = np.cumsum(blocks.widths[order]) - blocks.widths[order]
    is_candidate = blocks.forced.copy()
    is_candidate[order[preceding_columns < max_columns]] = True
    is_candidate = blocks.include_parents(is_candidate)
    if excluded_variable is not None:
        is_candidate[excluded_variable] = False
    return np.flatnonzero(is_candidate)


def _select_variables(
    reference: ReferenceFit, candidates: IntArray, projector: Projector, lambdas: FloatArray
) -> BoolArray:
    """Return which unforced `candidates` the Elastic Net on `reference` selects, as (`lambdas`, `candidates`).

    It is fitted to the moments of `projector`. With several classes, a variable's coefficients form one block.
    """
    blocks = reference.problem.blocks
    class_count = len(reference.covariances)
    candidate_blocks = VariableBlocks(
        starts=blocks.take_variables(candidates).starts * class_count,
        forced=np.zeros(len(candidates), bool),
        sum_to_one=np.zeros(len(candidates), bool),
        custom_penalty_factors=np.where(blocks.forced, 1.0, blocks.penalty_factors)[candidates],
        sign_constraints=np.repeat(projector.signs, class_count),
    )
    # An Elastic Net is a Lasso on a Gram matrix with a larger diagonal, which the optimizer needs rescaled to 1.
    scale = 1 + reference.l2
    size = len(projector.gram) * class_count
    sample = StandardizedGram(
        gram=np.kron(projector.gram / scale, np.eye(class_count)),
        gradient=projector.covariances.T.ravel() / scale,
        mean=np.zeros(size),
        inverse_scale=np.ones(size),
        y_mean=0.0,
        y_std=float(np.sqrt(np.sum(reference.target**2 @ reference.weights))),
    )
    warm_up = reference.lambda_max * WARM_UP_LAMBDA_RATIO ** np.arange(MAX_WARM_UP_STEPS)
    grid = np.append(warm_up[warm_up > lambdas[0]], lambdas)
    optimizer = PrecomputedGramOptimizer(candidate_blocks, [sample], np.array([SUPPORT_TOLERANCE]))
    (path,) = optimizer.solve_path(grid / scale, lambda lambda_index: None)
    variables, norms = path.compute_variable_norms(candidate_blocks)
    is_selected = np.zeros((len(lambdas), len(candidates)), bool)
    is_selected[:, variables] = norms[-len(lambdas) :] > 0
    return is_selected & (lambdas < reference.lambda_max)[:, None]


class Projector:
    """Regresses `reference` on subsets of `columns`, whose Gram matrix is `gram`, partialling out the forced ones."""

    def __init__(self, reference: ReferenceFit, columns: IntArray, gram: FloatArray) -> None:
        blocks = reference.problem.blocks
        covariances = reference.covariances[:, columns]
        is_forced = blocks.forced[blocks.column_to_variable[columns]]
        self.is_forced = is_forced
        self.signs = blocks.column_signs[columns]
        self.l2 = reference.l2
        self._full_gram = gram
        forced_inverse = _invert_gram(gram[np.ix_(is_forced, is_forced)])
        # The regressions of every column, and of the reference, on the forced columns.
        self.column_projection = forced_inverse @ gram[is_forced]
        self.target_projection = covariances[:, is_forced] @ forced_inverse
        self.gram = gram - gram[:, is_forced] @ self.column_projection
        self.covariances = covariances - self.target_projection @ gram[is_forced]

    def project(self, column_mask: BoolArray) -> FloatArray:
        """Return the coefficients, as (classes or 1, columns), of the regression on the columns in `column_mask`.

        The L2 term sets only their direction. Their length is by least squares, as the reference is already shrunk.
        Coefficients that violate `signs` are replaced by the nearest fit that does not.
        """
        beta = np.zeros(self.covariances.shape)
        columns = np.flatnonzero(column_mask & ~self.is_forced)
        gram = self.gram[np.ix_(columns, columns)]
        covariances = self.covariances[:, columns]
        direction = np.linalg.solve(gram + self.l2 * np.eye(len(columns)), covariances.T).T
        fitted_variance = np.vdot(direction @ gram, direction)
        if fitted_variance > 0:
            beta[:, columns] = direction * np.vdot(direction, covariances) / fitted_variance
        beta[:, self.is_forced] = self.target_projection - beta @ self.column_projection.T
        if (beta * self.signs < 0).any():
            used = np.flatnonzero(column_mask | self.is_forced)
            ridge = np.where(self.is_forced[used], MIN_RELATIVE_FORCED_EIGENVALUE, self.l2)
            solve = partial(np.linalg.solve, self._full_gram[np.ix_(used, used)] + np.diag(ridge))
            beta[0, used] = project_onto_signs(beta[0, used], self.signs[used], solve)
        return beta


def fit_intercepts(reference: ReferenceFit, linear_terms: FloatArray) -> FloatArray:
    """Return the maximum-likelihood intercepts on the rows of `reference`, for each λ's `linear_terms` as an offset.

    All the fits take their steps together, with the null model's information in place of their own.
    """
    problem = reference.problem
    family = problem.family.penalized_family
    y = problem.y[reference.rows]
    weights = reference.weights
    offset = problem.offset[reference.rows]
    null_parameters = family.fit_null_model(y, weights, offset)
    parameters = np.tile(null_parameters, (len(linear_terms), 1))
    if not (family.is_quadratic or family.is_relative):  # for those, centered terms leave the intercept unchanged
        ones = ModelMatrix(np.ones((1, len(y))), None)
        null_eta = family.compute_linear_predictor(ones, null_parameters) + offset
        inverse = _invert_gram(family.compute_information(ones, y, null_eta, weights))
        compute_gradient = family.create_gradient_function(y)
        for _ in range(MAX_INTERCEPT_STEPS):
            eta = add_intercept(linear_terms, family.unpack_parameters(parameters)[0]) + offset
            steps = family.compute_score(ones, compute_gradient(eta, weights)) @ inverse
            step_lengths = np.abs(steps).max(axis=1, keepdims=True)
            parameters += steps / np.maximum(step_lengths, 1)
            if step_lengths.max() < INTERCEPT_TOLERANCE:
                break
    return family.unpack_parameters(parameters)[0]
