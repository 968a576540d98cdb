"""Drop-one importance: the increase in held-out deviance when a selected variable is excluded."""

from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd

from shortlist.detection.exposure import is_plausible_exposure
from shortlist.inference.refit import rank_selected_variables
from shortlist.selection.cv_curve import FoldScores
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.folds import Folds, assign_folds
from shortlist.selection.variable_table import SELECTED
from shortlist.sensitivity.resampling import build_validation_folds, map_resamples
from shortlist.sensitivity.reselection import FixedLambdaSelector
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback

MAX_MEASURED_VARIABLES = 30
SINGLE_SPLIT_MIN_ROWS = 10_000
TEST_SUBSET_COUNT = 10
# Target leakage is suspected from this relative increase in deviance, if it is also this multiple of the next largest.
MIN_LEAKAGE_INCREASE = 0.5
MIN_LEAKAGE_RATIO = 3.0
DROP_ONE_STATUS_TEXT = "Computing drop-one importance"
_NUMERIC_COLUMNS = ["error_with", "error_without", "increase", "se"]


def compute_drop_one_importance(selection: FittedSelection, progress: ProgressCallback) -> pd.DataFrame:
    """Cross-validate `selection` at its λ without each of its `MAX_MEASURED_VARIABLES` largest variables in turn.

    Other candidates may replace the excluded variable, so one that has a close proxy gets a low importance.
    The fits report to `progress`.

    Returns:
        A frame indexed by variable, in decreasing importance: the mean deviances `error_with` and
        `error_without`, the relative `increase`, its `se`, and whether the variable is `suspicious` of
        target leakage. It is empty for a penalty that is not sparse.
    """
    variables = selection.variables
    is_measurable = (variables["status"] == SELECTED) & selection.curve.penalty.is_sparse
    names = variables.index[is_measurable][:MAX_MEASURED_VARIABLES]
    importance = pd.DataFrame(np.nan, index=names, columns=_NUMERIC_COLUMNS).assign(suspicious=False)
    if not len(names):
        return importance

    folds = _build_importance_folds(selection)
    selector = FixedLambdaSelector.from_fit(selection, folds.fold_id, progress, support_only=False)
    excluded_variables = [None, *(int(selection.design.get_variable_indices([name])[0]) for name in names)]
    task = partial(_compute_held_out_deviances, selector, folds)
    # Shape (test folds, 1 + variables). The first column excludes nothing.
    deviances = np.transpose(map_resamples(task, excluded_variables, progress, DROP_ONE_STATUS_TEXT))
    fold_weights = np.array([selector.solver.sum_weights(mask) for mask in folds.test])
    full_deviance = np.average(deviances[:, 0], weights=fold_weights)
    increase, se = FoldScores(deviances[:, 1:] - deviances[:, :1], fold_weights).compute_mean_and_se()
    importance[_NUMERIC_COLUMNS] = np.column_stack(
        [np.full(len(names), full_deviance), full_deviance + increase, increase / full_deviance, se / full_deviance]
    )
    importance = importance.sort_values("increase", ascending=False, kind="stable")
    importance.loc[importance.index[0], "suspicious"] = _is_leakage_suspected(selection, importance["increase"])
    return importance


def _is_leakage_suspected(selection: FittedSelection, increases: pd.Series) -> bool:
    """Return whether the first variable of `increases`, in decreasing order, is dominant enough to suggest leakage.

    Among those variables it must also have the largest effect in `selection`, and it must not be a
    plausible exposure.
    """
    design = selection.design
    name = increases.index[0]
    next_increase = increases.iloc[1] if len(increases) > 1 else 0.0
    is_dominant = increases.iloc[0] >= max(MIN_LEAKAGE_INCREASE, MIN_LEAKAGE_RATIO * next_increase)
    # A variable that merely has no proxy, such as the age of concrete, does not also have the largest effect.
    ranked_names = [design.variables[index] for index in rank_selected_variables(selection)]
    strongest_name = next(ranked_name for ranked_name in ranked_names if ranked_name in increases.index)
    return bool(is_dominant and name == strongest_name and not is_plausible_exposure(design, name))


def _build_importance_folds(selection: FittedSelection) -> Folds:
    """Return the validation folds of `selection` or, from `SINGLE_SPLIT_MIN_ROWS` rows on, only their last split.

    That split's test rows are divided into `TEST_SUBSET_COUNT` folds for the standard error. `train` then has one row.
    """
    folds = build_validation_folds(selection)
    structure = selection.design.structure
    if structure.row_count < SINGLE_SPLIT_MIN_ROWS:
        return folds
    test_rows = np.flatnonzero(folds.test[-1][folds.fold_id])
    test_structure = structure.take_rows(test_rows)
    if test_structure.times is None:
        subset_id = assign_folds(test_structure, TEST_SUBSET_COUNT, (selection.settings.seed, 17, 0))
    else:
        subset_id = test_structure.assign_time_blocks(TEST_SUBSET_COUNT)
    subset_count = int(subset_id.max()) + 1
    if subset_count < TEST_SUBSET_COUNT:
        return folds
    training_fold = subset_count
    unused_fold = subset_count + 1
    fold_id = np.where(folds.train[-1][folds.fold_id], training_fold, unused_fold)
    fold_id[test_rows] = subset_id
    fold_masks = np.eye(int(fold_id.max()) + 1, dtype=bool)
    return Folds(fold_id, train=fold_masks[[training_fold]], test=fold_masks[:subset_count])


def _compute_held_out_deviances(
    selector: FixedLambdaSelector, folds: Folds, excluded_variable: int | None, progress: ProgressCallback
) -> FloatArray:
    """Return the mean deviance on each of `folds.test` without `excluded_variable`.

    `selector` fits each of `folds.train`, reporting to `progress`. If there is only a single fit, it serves
    all test folds.
    """
    solver = selector.solver
    paths = selector.fit_subsets(folds.train, progress, excluded_variable)
    deviance = solver.family.measures["deviance"]
    return np.concatenate([solver.score_path(path, mask, deviance) for path, mask in zip(cycle(paths), folds.test)])
