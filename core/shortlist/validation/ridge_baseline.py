"""A Ridge baseline on all candidate variables, scored on the outer folds of nested cross-validation."""

from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from shortlist.design.row_structure import RowStructure
from shortlist.selection.automatic_penalty import tune_ridge
from shortlist.selection.cross_validation import CrossValidator
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.prepared import winsorize_problem_outcome
from shortlist.sensitivity.resampling import map_resamples
from shortlist.settings import Settings
from shortlist.solvers.penalties import Penalty
from shortlist.solvers.problem import Problem
from shortlist.solvers.solver import create_solver
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, scale_progress
from shortlist.utils.threads import limit_blas_threads
from shortlist.validation.metrics import HeldOutPredictions, Metrics, compare_with_penalized_fit
from shortlist.validation.nested_cv import Split, build_outer_splits

MAX_TRAINING_ROWS = 20_000
# The baseline is skipped above these sizes. Wide Ridge has one parameter per row and class.
MAX_TRAINING_CELLS = 50_000_000
MAX_PARAMETERS = 2500
# The penalty is tuned on a sample of the rows for which a Newton step takes at most this many multiplications.
MAX_TUNING_MULTIPLICATIONS = 100_000_000
MIN_TUNING_ROWS = 200
# Leave-one-out underestimates the penalty for dependent rows, so inner folds choose among these multiples of it.
DEPENDENT_ROWS_MULTIPLES = 4.0 ** np.arange(6, -1, -1)
INNER_FOLDS = 3
SAMPLE_SEED = 0
RIDGE_STATUS_TEXT = "Fitting Ridge on the same folds"


def evaluate_ridge_baseline(
    selection: FittedSelection, nested_predictions: HeldOutPredictions, progress: ProgressCallback
) -> Metrics | None:
    """Cross-validate Ridge on the outer folds that produced `nested_predictions` for `selection`.

    The fits report to `progress`.

    Returns:
        The family's metrics without a prefix, and Ridge's `lead` over the penalized fit. None if the
        penalty of `selection` already keeps every variable, or the table exceeds `MAX_TRAINING_CELLS` or
        `MAX_PARAMETERS`.
    """
    design = selection.linear_design.absorb_fixed_effects()
    problem = design.problem
    row_count = min(len(problem.y), MAX_TRAINING_ROWS)
    is_too_large = (
        row_count * problem.matrix.column_count > MAX_TRAINING_CELLS
        or _count_parameters(problem, row_count) > MAX_PARAMETERS
    )
    if is_too_large or not selection.curve.penalty.is_sparse:
        return None
    task = partial(_predict_ridge_fold, problem, design.structure, selection.settings)
    fold_etas = map_resamples(task, build_outer_splits(selection), progress, RIDGE_STATUS_TEXT)
    return compare_with_penalized_fit(nested_predictions, np.concatenate(fold_etas, axis=-1))


def _count_parameters(problem: Problem, row_count: int) -> int:
    """Return the number of slopes that Ridge solves for on `row_count` rows of `problem`."""
    return min(row_count, problem.matrix.column_count) * problem.family.slopes_per_column


@limit_blas_threads()
def _predict_ridge_fold(
    problem: Problem, structure: RowStructure, settings: Settings, split: Split, progress: ProgressCallback
) -> FloatArray:
    """Tune and fit Ridge on the training rows of `split`, and return the linear predictor of its test rows.

    `split` indexes the rows of `problem` and of `structure`, whose groups or times, if any, make λ depend
    on an inner cross-validation. The training outcome is winsorized according to `settings`, as in
    `fit_selection`. The fits report to `progress`.
    """
    train, test = split
    train = train[_sample_rows(structure.take_rows(train), MAX_TRAINING_ROWS)]
    training_structure = structure.take_rows(train)
    training_problem = winsorize_problem_outcome(problem.take_rows(train), settings)
    solver = create_solver(training_problem)
    # The solver divides a continuous outcome's λ by its standard deviation, as glmnet does.
    l2 = _tune_l2(training_problem, training_structure, scale_progress(progress, 0, 0.5))
    lambda_ = l2 * solver.null_fit.predictor_scale
    progress = scale_progress(progress, 0.5, 1)
    ridge = Penalty.from_name("ridge")
    if structure.groups is None and structure.times is None:
        (path,) = solver.fit_paths(solver.all_folds[None], ridge, np.array([lambda_]), progress=progress)
        return path.predict(problem, test)[0]

    inner_settings = settings.replace(folds=INNER_FOLDS, repeats=1)
    inner_structure = replace(training_structure, folds=None)
    cross_validation = CrossValidator.from_problem(training_problem, inner_structure, inner_settings, progress)
    curve = cross_validation.compute_curve(ridge, lambda_ * DEPENDENT_ROWS_MULTIPLES, progress)
    return curve.path.predict(problem, test)[curve.best_index]


def _tune_l2(problem: Problem, structure: RowStructure, progress: ProgressCallback) -> float:
    """Return the leave-one-out Ridge penalty of `problem`, from a sample of the rows of `structure` if they are many.

    The penalty on the total log-likelihood is a prior precision, which does not depend on the number of rows. The
    sample's penalty on the mean log-likelihood is therefore multiplied by its fraction of the rows. The fits report
    to `progress`.
    """
    row_count = len(problem.y)
    max_rows = row_count
    while (
        max_rows > MIN_TUNING_ROWS and max_rows * _count_parameters(problem, max_rows) ** 2 > MAX_TUNING_MULTIPLICATIONS
    ):
        max_rows = ceil(max_rows / 2)
    rows = _sample_rows(structure, max_rows)
    sample = problem if len(rows) == row_count else problem.take_rows(rows)
    return tune_ridge(sample, progress).l2 * len(rows) / row_count


def _sample_rows(structure: RowStructure, max_rows: int) -> IntArray:
    """Return the sorted indices of about `max_rows` rows of `structure`, evenly spaced within each of its strata."""
    row_count = structure.row_count
    if row_count <= max_rows:
        return np.arange(row_count)
    strata = np.zeros(row_count) if structure.strata is None else structure.strata
    order = np.lexsort((np.random.default_rng(SAMPLE_SEED).random(row_count), strata))
    # The first row of each stratum is added, so that no class is absent from the sample.
    _, stratum_starts = np.unique(strata[order], return_index=True)
    return np.sort(order[np.union1d(np.arange(max_rows) * row_count // max_rows, stratum_starts)])
