"""A gradient boosting baseline on all candidate variables, scored on the outer folds of nested cross-validation."""

from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits
lazy from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from shortlist.design.row_structure import RowStructure
from shortlist.families import GLM
from shortlist.messages.errors import InputError
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.folds import make_folds
from shortlist.selection.prepared import winsorize_problem_outcome
from shortlist.sensitivity.resampling import map_resamples
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.metrics import HeldOutPredictions, Metrics, compare_with_penalized_fit
from shortlist.validation.nested_cv import Split, build_outer_splits

BOOSTING_PARAMETERS = {
    "max_leaf_nodes": 8,
    "learning_rate": 0.1,
    "max_features": 0.5,
    "early_stopping": True,
}
MAX_ITERATIONS = 1000
# scikit-learn's boosting has no callback, so it is fitted in stages, between which it can be cancelled.
ITERATIONS_PER_STAGE = 100
MAX_BOOSTING_ROWS = 20_000
MAX_BOOSTING_COLUMNS = 100
MIN_BOOSTING_ROWS = 100
EARLY_STOPPING_FOLDS = 6
MAX_BINS = 128
BOOSTING_STATUS_TEXT = "Fitting gradient boosting on the same folds"


def evaluate_boosting_baseline(
    selection: FittedSelection, nested_predictions: HeldOutPredictions, progress: ProgressCallback
) -> Metrics | None:
    """Cross-validate gradient boosting on the outer folds that produced `nested_predictions` for `selection`.

    Each finished fold is reported to `progress`.

    Returns:
        The family's metrics without a prefix, and boosting's `lead` over the penalized fit. None if the
        family has no boosting loss, the design has fixed effects, or there are fewer than `MIN_BOOSTING_ROWS` rows.
    """
    design = selection.linear_design
    if selection.family.boosting_loss is None or design.fixed_effects or len(design.row_indices) < MIN_BOOSTING_ROWS:
        return None
    task = partial(_predict_boosting_fold, design.problem, design.structure, selection.settings)
    fold_etas = map_resamples(task, build_outer_splits(selection), progress, BOOSTING_STATUS_TEXT)
    return compare_with_penalized_fit(nested_predictions, np.concatenate(fold_etas))


def _predict_boosting_fold(
    problem: Problem, structure: RowStructure, settings: Settings, split: Split, progress: ProgressCallback
) -> FloatArray:
    """Fit gradient boosting on the training rows of `split`, and return the linear predictor of its test rows.

    `split` indexes the rows of `problem` and of `structure`, which determines the early stopping rows.
    `settings` supplies the seed, and the training outcome is winsorized as in `fit_selection`. Each stage of
    the fit is reported to `progress`.

    Raises:
        InputError: If scikit-learn rejects the training rows.
    """
    train, test = split
    family = problem.family
    if len(train) > MAX_BOOSTING_ROWS:
        train = np.sort(np.random.default_rng(settings.seed).choice(train, MAX_BOOSTING_ROWS, replace=False))
    training_problem = winsorize_problem_outcome(problem.take_rows(train), settings)
    columns = _screen_columns(training_problem)
    x_train = _extract_dense_columns(training_problem, columns)
    x_test = _extract_dense_columns(problem.take_rows(test), columns)
    _bin_columns_in_place(x_train, x_test)
    # Boosting takes no offset, so it is fitted to rates, weighted by their exposures.
    exposure = np.exp(training_problem.offset)
    y = training_problem.y / exposure
    weights = training_problem.weights * exposure
    is_validation = _choose_early_stopping_rows(structure.take_rows(train), settings.seed)
    x_train[:, np.isnan(x_train[~is_validation]).all(axis=0)] = 0  # scikit-learn cannot bin an all-NaN column

    is_classification = family.boosting_loss == "log_loss"
    estimator_class = HistGradientBoostingClassifier if is_classification else HistGradientBoostingRegressor
    estimator = estimator_class(
        loss=family.boosting_loss, random_state=settings.seed, warm_start=True, **BOOSTING_PARAMETERS
    )
    with threadpool_limits(1, "openmp"):
        for max_iter in range(ITERATIONS_PER_STAGE, MAX_ITERATIONS + 1, ITERATIONS_PER_STAGE):
            progress((max_iter - ITERATIONS_PER_STAGE) / MAX_ITERATIONS, BOOSTING_STATUS_TEXT)
            try:
                estimator.set_params(max_iter=max_iter).fit(
                    x_train[~is_validation],
                    y[~is_validation],
                    weights[~is_validation],
                    X_val=x_train[is_validation],
                    y_val=y[is_validation],
                    sample_weight_val=weights[is_validation],
                )
            except ValueError:
                raise InputError(
                    f"Gradient boosting cannot be fitted to a training fold of {len(train):,} rows.",
                    code="boosting_fit_failed",
                ) from None
            if estimator.n_iter_ < max_iter:  # stopped early
                break
        if is_classification:
            eta = estimator.decision_function(x_test)
        else:
            assert isinstance(family, GLM)
            eta = family.apply_link(estimator.predict(x_test))
    return eta + problem.offset[test]


def _bin_columns_in_place(x_train: FloatArray, x_test: FloatArray) -> None:
    """Replace each value of `x_train` and `x_test` by the index of its quantile bin in `x_train`. NaN stays NaN.

    With sample weights, scikit-learn's own binning would take most of the fitting time.
    """
    for train_column, test_column in zip(x_train.T, x_test.T, strict=True):
        observed = np.sort(train_column[~np.isnan(train_column)])
        bin_edges = np.unique(observed)
        if len(bin_edges) > MAX_BINS:
            bin_edges = observed[:: 1 + len(observed) // MAX_BINS]
        for column in (train_column, test_column):
            column[:] = np.where(np.isnan(column), np.nan, np.searchsorted(bin_edges, column, "right"))


def _choose_early_stopping_rows(structure: RowStructure, seed: int) -> BoolArray:
    """Return the mask of the validation rows for early stopping: the last test fold that `structure` gives.

    `seed` determines any random assignment of rows to folds.
    """
    folds = make_folds(structure, EARLY_STOPPING_FOLDS, (seed, 12))
    return folds.test[-1][folds.fold_id]


def _screen_columns(problem: Problem) -> IntArray:
    """Return the sorted indices of the `MAX_BOOSTING_COLUMNS` columns of `problem` with the largest scores."""
    if problem.matrix.column_count <= MAX_BOOSTING_COLUMNS:
        return np.arange(problem.matrix.column_count)
    weights = problem.weights / problem.weights.sum()
    (mean,), (inverse_scale,) = problem.matrix.compute_standardization(weights[None])
    gradient = problem.family.compute_gradient(problem.y, problem.predict_null_model(problem.offset), weights)
    scores = np.abs(problem.matrix.dot_centered_columns(mean, gradient) * inverse_scale)
    return np.sort(np.argsort(-scores)[:MAX_BOOSTING_COLUMNS])


def _extract_dense_columns(problem: Problem, columns: IntArray) -> FloatArray:
    """Return a copy of `columns` of `problem` with shape (rows, columns), with NaN for missing values."""
    matrix = problem.matrix.take_columns(columns)
    return np.hstack([matrix.dense.T, matrix.sparse.toarray()])
