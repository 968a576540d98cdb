"""Cross-validate the preconditioned Lasso, and choose its default λ by how much of the reference each list explains."""

from dataclasses import replace

import numpy as np

from shortlist.selection.automatic_penalty import SignalAssessment
from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.cv_curve import CVCurve
from shortlist.selection.prepared import PreparedDesign
from shortlist.settings import Settings
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.preconditioning import ReferenceFit
from shortlist.solvers.problem import add_intercept
from shortlist.solvers.solver import Solver
from shortlist.utils.progress import ProgressCallback, scale_progress

GRID_POINTS = 60
NARROW_GRID_DECADES = 2.0
WIDE_GRID_DECADES = 1.0
# A variable must explain this fraction of the reference's variance: with more rows than columns, and otherwise.
MIN_NARROW_VARIANCE_FRACTION = 0.02
MIN_WIDE_VARIANCE_FRACTION = 0.01
# With more rows than columns, it must also explain this much on the reference's chi-squared scale.
MIN_CHI_SQUARED = 0.75
# With more columns than rows, a reference fitted to noise takes a dozen variables to reproduce. Above this global
# p-value the list is therefore the shortest on the path.
MAX_P_VALUE_FOR_LONG_LIST = 0.05


def tune_preconditioned_lasso(
    prepared: PreparedDesign,
    cross_validation: CrossValidator,
    signal: SignalAssessment,
    settings: Settings,
    progress: ProgressCallback,
) -> CVCurve:
    """Return the curve of the preconditioned Lasso with the reference model of `signal`, refitted in each fold.

    Args:
        prepared: If its rows have groups or times, only the folds judge the λ of a detected signal.
        cross_validation: The folds and their solvers.
        settings: Any `settings.lambdas` replaces the default grid.
        progress: Receives the completed fraction.
    """
    assert signal.reference is not None
    solver = cross_validation.solver
    reference_fit = solver.fit_reference(solver.all_folds, signal.reference, scale_progress(progress, 0, 0))
    is_wide = solver.blocks.starts[-1] > solver.row_count
    if settings.lambdas is not None:
        lambdas = np.array(settings.lambdas)
    elif reference_fit.lambda_max > 0:
        decades = WIDE_GRID_DECADES if is_wide else NARROW_GRID_DECADES
        lambdas = reference_fit.lambda_max * np.logspace(0, -decades, GRID_POINTS)
    else:
        lambdas = np.ones(1)
    penalty = replace(Penalty.from_name("preconditioned_lasso"), reference=signal.reference)
    curve = cross_validation.compute_curve(penalty, lambdas, progress)

    structure = prepared.design.structure
    if structure.groups is not None or structure.times is not None:
        return curve  # the reference is tuned as if rows were independent, so only the folds can judge it
    if is_wide and prepared.global_p_value > MAX_P_VALUE_FOR_LONG_LIST:
        return replace(curve, projection_index=int(np.argmax(curve.n_selected > curve.n_selected[0])))
    return replace(curve, projection_index=_choose_projection_index(curve, solver, reference_fit, signal, is_wide))


def _choose_projection_index(
    curve: CVCurve, solver: Solver, reference: ReferenceFit, signal: SignalAssessment, is_wide: bool
) -> int:
    """Return the index of the non-empty list on `curve` that explains most of `reference`, less a cost per variable.

    With more columns than rows (`is_wide`), any list explains the reference's fitted values by chance, so the
    leave-one-out predictions of `signal` replace them. `solver` holds the columns of `curve`.
    """
    problem = solver.problem
    assert problem is not None
    path = curve.path
    projections = problem.matrix.combine_columns(path.columns, path.mean, path.slopes, reference.rows)
    target = signal.leave_one_out_terms if is_wide else reference.target
    assert target is not None
    # The first fit has only the forced variables, whose part is subtracted.
    sqrt_weights = np.sqrt(reference.weights)
    centered_target = target - (target @ reference.weights)[..., None]
    target_vector = ((centered_target - projections[0]) * sqrt_weights).ravel()
    fitted_vectors = ((projections - projections[0]) * sqrt_weights).reshape(len(projections), -1)
    covariances = np.maximum(fitted_vectors @ target_vector, 0)
    explained_variances = covariances**2 / np.maximum(np.sum(fitted_vectors**2, axis=1), 1e-300)

    target_variance = target_vector @ target_vector
    if is_wide:
        variable_cost = MIN_WIDE_VARIANCE_FRACTION * target_variance
    else:
        eta = add_intercept(reference.target, path.intercept[-1]) + problem.offset
        information = problem.family.compute_curvature(problem.y, eta, problem.weights).sum() / signal.dispersion
        variable_cost = max(MIN_NARROW_VARIANCE_FRACTION * target_variance, MIN_CHI_SQUARED / information)
    is_empty = curve.n_selected == problem.blocks.forced.sum()
    return int(np.argmax(np.where(is_empty, -np.inf, explained_variances - variable_cost * curve.n_selected)))
