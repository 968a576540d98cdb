"""`penalty="auto"`: decide between the relaxed and the preconditioned Lasso, and tune the latter's reference model.

Nothing here depends on the folds or on the `seed` setting. Gains are in log-likelihood over the null model.
"""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from shortlist.design.design import Design
from shortlist.messages.errors import InputError
from shortlist.selection.null_model import NullModel
from shortlist.selection.prepared import PreparedDesign
from shortlist.solvers.penalties import Penalty, ReferenceModel
from shortlist.solvers.preconditioning import build_ridge_problem
from shortlist.solvers.problem import Problem, RegularizationPath
from shortlist.solvers.solver import Solver
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import limit_blas_threads

# From this gain on, cross-validation tells the models of a path apart, and the relaxed Lasso is as accurate.
MIN_STRONG_GAIN = 50
# The signal is sparse if a short list gains this much more than Ridge does.
MIN_SPARSE_ADVANTAGE = 5
# Above this global p-value the default list is empty, and above the second the evidence of any signal is weak.
MAX_GLOBAL_P_VALUE = 0.10
MAX_CLEAR_GLOBAL_P_VALUE = 0.01
# The global test cannot detect a single cycle, so one of up to this many times must not count as drift.
SEASONAL_PERIOD = 12
# Each Newton step of the reference takes about rows × parameters² multiplications.
MAX_REFERENCE_MULTIPLICATIONS = 2_000_000_000
MAX_REFERENCE_CELLS = 50_000_000

PILOT_GRID_POINTS = 40
NARROW_PILOT_DECADES = 2.0
WIDE_PILOT_DECADES = 0.8
# Ridge's penalty starts at this multiple of the information's trace, and is halved until it has stopped improving.
INITIAL_L2_MULTIPLE = 10
MAX_L2_HALVINGS = 28
MAX_HALVINGS_WITHOUT_GAIN = 3
# Leave-one-out approximations fail as a fit nears interpolation: at this fraction of the effective rows.
MAX_RELATIVE_DF = 0.9


class SignalKind(StrEnum):
    """Why a table gets the penalty that it does. `WEAK` gets the preconditioned Lasso, and `UNDETECTED` no variable."""

    STRONG = "strong"
    SPARSE = "sparse"
    LARGE_TABLE = "large_table"
    WEAK = "weak"
    UNDETECTED = "undetected"


class SignalAssessment(NamedTuple):
    """The `kind` of signal and, for the preconditioned Lasso, its `reference` model.

    Attributes:
        dispersion: The reference's leave-one-out variance for a continuous outcome, or its overdispersion; else 1.
        leave_one_out_terms: Ridge's leave-one-out linear predictor of each row, without the intercept or offset.
    """

    kind: SignalKind
    reference: ReferenceModel | None = None
    dispersion: float = 1.0
    leave_one_out_terms: FloatArray | None = None


class RidgeTuning(NamedTuple):
    """Ridge's best penalty `l2`, with its leave-one-out `mean_deviance` and `linear_terms`."""

    l2: float
    mean_deviance: float
    linear_terms: FloatArray


@limit_blas_threads()
def assess_signal(
    prepared: PreparedDesign,
    solver: Solver,
    requires_reference: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> SignalAssessment:
    """Classify the signal in `prepared`, whose weighted rows `solver` holds, reporting to `progress`.

    Raises:
        InputError: If `requires_reference` is set, and the table is too large for a reference model.
    """
    problem = solver.problem
    # Unrelated series that drift fit one another closely, so no gain of theirs is evidence of a signal.
    if (
        not requires_reference
        and _is_outcome_drifting(prepared.design)
        and prepared.global_p_value > MAX_GLOBAL_P_VALUE
    ):
        return SignalAssessment(SignalKind.UNDETECTED)
    if not requires_reference and _estimate_first_variable_gain(solver) >= MIN_STRONG_GAIN:
        return SignalAssessment(SignalKind.STRONG)
    if problem is None or not _is_reference_affordable(problem):
        if requires_reference:
            raise InputError(
                f"The preconditioned Lasso cannot fit its reference model to {solver.row_count:,} rows and "
                f"{solver.blocks.starts[-1]:,} columns. Set `penalty` to 'auto' or 'relaxed_lasso'.",
                code="reference_model_too_large",
            )
        return SignalAssessment(SignalKind.LARGE_TABLE)

    is_wide = problem.matrix.column_count > solver.row_count
    relaxed_lasso = Penalty.from_name("relaxed_lasso")
    decades = WIDE_PILOT_DECADES if is_wide else NARROW_PILOT_DECADES
    lambdas = (solver.compute_lambda_max(relaxed_lasso) or 1.0) * np.logspace(0, -decades, PILOT_GRID_POINTS)
    (path,) = solver.fit_paths(
        solver.all_folds[None], relaxed_lasso, lambdas, progress=scale_progress(progress, 0, 0.5), tolerance=1e-3
    )
    mean_deviances = _compute_mean_deviances(problem, path)
    gains = _compute_gains(problem, mean_deviances, mean_deviances[0])
    sparse_gain = np.max(gains - _compute_search_costs(problem, path))
    if not requires_reference and sparse_gain >= MIN_STRONG_GAIN:
        return SignalAssessment(SignalKind.STRONG)

    ridge = tune_ridge(problem, scale_progress(progress, 0.5, 1))
    ridge_gain = float(_compute_gains(problem, np.array(ridge.mean_deviance), mean_deviances[0]))
    if not requires_reference and ridge_gain >= MIN_STRONG_GAIN:
        return SignalAssessment(SignalKind.STRONG)
    if not requires_reference and sparse_gain - max(ridge_gain, 0) >= MIN_SPARSE_ADVANTAGE:
        return SignalAssessment(SignalKind.SPARSE)

    assert path.selection_path is not None
    lasso_lambda = float(lambdas[_choose_aicc_index(problem, path.selection_path)])
    kind = SignalKind.WEAK if prepared.global_p_value <= MAX_GLOBAL_P_VALUE else SignalKind.UNDETECTED
    dispersion = problem.family.estimate_dispersion(ridge.mean_deviance)
    return SignalAssessment(kind, ReferenceModel(ridge.l2, lasso_lambda), dispersion, ridge.linear_terms)


def _is_outcome_drifting(design: Design) -> bool:
    """Return whether the rows of `design` are in time order, and the residuals of its null model drift."""
    if design.structure.times is None:
        return False
    problem = design.problem
    residuals = NullModel.from_controls(problem, np.flatnonzero(problem.blocks.forced)).residuals
    return bool(design.structure.flag_drifting_series(residuals, np.arange(len(problem.y)), SEASONAL_PERIOD).any())


def _estimate_first_variable_gain(solver: Solver) -> float:
    """Return the gain of the first variable to enter the null fit of `solver`, less the cost of finding it.

    The gain is estimated from the variable's score statistic.
    """
    return float(solver.max_score_z**2 / 2 - np.log(len(solver.blocks)))


def _is_reference_affordable(problem: Problem) -> bool:
    """Return whether a reference model of `problem` can be fitted in every fold within the size limits."""
    row_count = len(problem.y)
    column_count = problem.matrix.column_count
    parameter_count = min(row_count, column_count) * problem.family.slopes_per_column
    return (
        row_count * parameter_count**2 <= MAX_REFERENCE_MULTIPLICATIONS
        and row_count * column_count <= MAX_REFERENCE_CELLS
    )


def _compute_mean_deviances(problem: Problem, path: RegularizationPath) -> FloatArray:
    """Return the training deviance per unit weight of each fit of `path` to `problem`."""
    eta = path.predict(problem, np.arange(len(problem.y)))
    return problem.family.compute_total_deviance(problem.y, eta, problem.weights / problem.weights.sum())


def _compute_gains(problem: Problem, mean_deviances: FloatArray, null_mean_deviance: FloatArray) -> FloatArray:
    """Return the log-likelihood of fits to `problem` with `mean_deviances`, less that at `null_mean_deviance`."""
    row_count = len(problem.y)
    mean_weight = problem.weights.mean()
    null, fitted = (
        problem.family.compute_neg2_log_likelihood(np.maximum(deviance * mean_weight, 1e-300), row_count)
        for deviance in (null_mean_deviance, mean_deviances)
    )
    return (null - fitted) / 2


def _count_parameters(problem: Problem, path: RegularizationPath) -> tuple[IntArray, FloatArray]:
    """Return the numbers of unforced variables and of their parameters at each λ of `path`.

    The parameter count is infinite where it exceeds half the effective rows of `problem`.
    """
    blocks = problem.blocks
    family = problem.family
    variables, norms = path.compute_variable_norms(blocks)
    is_selected = (norms > 0) & ~blocks.forced[variables]
    column_counts = is_selected @ blocks.df[variables]
    is_estimable = column_counts <= family.count_effective_rows(problem.y) / 2
    return is_selected.sum(axis=1), np.where(is_estimable, column_counts * family.slopes_per_column, np.inf)


def _compute_search_costs(problem: Problem, path: RegularizationPath) -> FloatArray:
    """Return the gain that chance gives each fit of `path` to `problem`.

    It is a half per parameter, and log(candidates) per variable.
    """
    variable_counts, parameter_counts = _count_parameters(problem, path)
    return parameter_counts / 2 + variable_counts * np.log(len(problem.blocks))


def _choose_aicc_index(problem: Problem, path: RegularizationPath) -> int:
    """Return the index of the fit of `path` to `problem` that has the lowest AICc."""
    row_count = len(problem.y)
    mean_deviances = _compute_mean_deviances(problem, path)
    _, parameter_counts = _count_parameters(problem, path)
    costs = parameter_counts * row_count / np.maximum(row_count - parameter_counts - 1, 1)
    return int(np.argmax(_compute_gains(problem, mean_deviances, mean_deviances[0]) - costs))


def tune_ridge(problem: Problem, progress: ProgressCallback = ignore_progress) -> RidgeTuning:
    """Return the Ridge penalty of `problem` that has the lowest approximate leave-one-out deviance.

    Each penalty that is tried is reported to `progress`.
    """
    ridge = build_ridge_problem(problem, problem.weights, scale_progress(progress, 0, 0, "Tuning Ridge"))
    family = ridge.family
    parameters = ridge.null_parameters
    curvature = family.compute_curvature(ridge.y, ridge.predict(parameters), ridge.weights).sum()
    l2 = float(INITIAL_L2_MULTIPLE * curvature * problem.matrix.column_count)
    is_wide = problem.matrix.column_count > len(problem.y)
    max_df = MAX_RELATIVE_DF * family.count_effective_rows(problem.y) * family.slopes_per_column if is_wide else np.inf

    tunings: list[RidgeTuning] = []
    for halving_count in range(MAX_L2_HALVINGS):
        progress(halving_count / MAX_L2_HALVINGS, "Tuning Ridge")
        fit = ridge.solve(l2, parameters, tolerance=1e-6)
        parameters = fit.parameters
        left_out = ridge.approximate_leave_one_out(fit, l2)
        with np.errstate(over="ignore", invalid="ignore"):
            mean_deviance = family.compute_total_deviance(ridge.y, left_out.eta, ridge.weights)
        tunings.append(RidgeTuning(l2, float(np.nan_to_num(mean_deviance, nan=np.inf)), left_out.linear_terms))
        best_index = int(np.argmin([tuning.mean_deviance for tuning in tunings]))
        if len(tunings) - best_index > MAX_HALVINGS_WITHOUT_GAIN or left_out.df > max_df:
            break
        l2 /= 2
    return tunings[best_index]
