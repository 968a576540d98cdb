"""The search for single rows, or small sets of rows, whose removal changes the selected variables."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.selection.fitted import FittedSelection
from shortlist.sensitivity.reselection import FixedLambdaSelector
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, scale_progress

MAX_CANDIDATE_ROWS = 16
MAX_JOINTLY_REMOVED_ROWS = 5
MAX_REPORTED_CHANGES = 5
MAX_EXAMINED_COLUMNS = 500
# A column counts as about to enter if it is active within this many grid points from the chosen λ.
LOOKAHEAD_LAMBDA_COUNT = 10
CHUNK_CELLS = 2_000_000
MAX_CORRELATION_SAMPLE_ROWS = 5000
# Keeps the correlation matrix invertible under exact collinearity.
CORRELATION_RIDGE = 0.01
# Under the preconditioned Lasso, a change must persist when λ moves against it by this factor. In a weak
# signal λ is about two standard errors of a covariance, so the margin is about one.
LAMBDA_MARGIN_RATIO = 1.5
INFLUENTIAL_ROWS_STATUS_TEXT = "Fitting without the most influential rows"
_COLUMNS = ["rows", "leave", "enter"]


class _SelectionChange(NamedTuple):
    """The variables that `leave` and `enter` without `row_numbers`, and the sum of their coefficient norms."""

    row_numbers: tuple[int, ...]
    leave: tuple[str, ...]
    enter: tuple[str, ...]
    magnitude: float


def find_influential_rows(selection: FittedSelection, progress: ProgressCallback) -> pd.DataFrame:
    """Refit `selection` at its λ without each of its most influential rows, and report the changes.

    A variable at its entry threshold changes status with any row, so a change is reported only if the
    coefficient that enters or leaves is at least one standard error in size. The fits update `progress`.

    Returns:
        A frame of the removed `rows` (data row numbers, from 1) and the variables that `leave` and `enter`.
    """
    if not selection.curve.penalty.is_sparse:
        return pd.DataFrame(columns=_COLUMNS)
    design = selection.design
    problem = selection.weighted_design.problem
    row_count = len(problem.y)
    eta = selection.weighted_solution.predict(problem, np.arange(row_count))[0]
    gradient = problem.family.compute_slope_gradient(problem.y, eta, problem.weights)
    residuals = np.linalg.norm(np.atleast_2d(gradient), axis=0)
    influence_order = np.argsort(-residuals * _compute_max_z_scores(selection), kind="stable")
    candidate_rows = influence_order[: min(MAX_CANDIDATE_ROWS, row_count // 4)]

    # Each removal lists indices into `candidate_rows`. Outliers can mask one another, so some are removed jointly.
    removals = [[index] for index in range(len(candidate_rows))]
    removals += [list(range(size)) for size in range(2, min(MAX_JOINTLY_REMOVED_ROWS, row_count // 20) + 1)]
    full_norms, *reduced_norms = _fit_without_rows(selection, candidate_rows, removals, progress)

    curvature = float(problem.family.compute_curvature(problem.y, eta, problem.weights).mean())
    uncorrelated_se = np.sqrt(residuals @ residuals) / (row_count * max(curvature, 1e-12))
    ever_active_variables = np.flatnonzero(full_norms + sum(reduced_norms))
    standard_errors = uncorrelated_se * _compute_se_inflation(selection, ever_active_variables)

    changes = []
    is_reported = np.zeros(len(full_norms), bool)
    for removal, norms in zip(removals, reduced_norms, strict=True):
        # Where a variable enters or leaves, one of the two norms is zero.
        magnitudes = full_norms + norms
        is_changed = ((full_norms == 0) != (norms == 0)) & (magnitudes >= standard_errors * len(removal) ** 0.5)
        # A joint removal is reported only if it changes a variable that no smaller removal changed.
        is_new = is_changed & ~is_reported if len(removal) > 1 else is_changed
        if is_new.any():
            changes.append(
                _SelectionChange(
                    row_numbers=tuple(sorted((design.row_indices[candidate_rows[removal]] + 1).tolist())),
                    leave=tuple(design.get_variable_names(np.flatnonzero(is_changed & (full_norms > 0)))),
                    enter=tuple(design.get_variable_names(np.flatnonzero(is_changed & (norms > 0)))),
                    magnitude=magnitudes[is_changed].sum(),
                )
            )
            is_reported |= is_changed
    changes.sort(key=lambda change: (len(change.row_numbers), -change.magnitude))
    records = [(change.row_numbers, change.leave, change.enter) for change in changes[:MAX_REPORTED_CHANGES]]
    return pd.DataFrame(records, columns=_COLUMNS)


def _fit_without_rows(
    selection: FittedSelection, candidate_rows: IntArray, removals: list[list[int]], progress: ProgressCallback
) -> FloatArray:
    """Return the coefficient norm of every variable on all rows, then without each of `removals`.

    The fits are at the λ of `selection`, and report to `progress`. `removals` holds indices into
    `candidate_rows`. The result has shape (1 + removals, variables).
    """
    # Candidate i is alone in fold i + 1, and all the other rows are in fold 0.
    fold_id = np.zeros(selection.design.structure.row_count, np.int8)
    fold_id[candidate_rows] = np.arange(1, len(candidate_rows) + 1)
    training_masks = np.ones((len(removals) + 1, len(candidate_rows) + 1), bool)
    for mask, removal in zip(training_masks[1:], removals, strict=True):
        mask[np.add(removal, 1)] = False
    selector = FixedLambdaSelector.from_fit(
        selection, fold_id, scale_progress(progress, 0, 0, INFLUENTIAL_ROWS_STATUS_TEXT)
    )
    paths = selector.fit_subsets(training_masks, scale_progress(progress, 0, 1, INFLUENTIAL_ROWS_STATUS_TEXT))
    norms = selector.solver.compute_variable_norms(paths, 0)
    if selector.subset_size is not None:
        return _revert_near_ties(selector, training_masks, norms)
    if selector.penalty.reference is None:
        return norms
    return _revert_marginal_changes(selector, training_masks, norms)


def _revert_near_ties(selector: FixedLambdaSelector, training_masks: BoolArray, norms: FloatArray) -> FloatArray:
    """Return `norms` without the changes from its first row that one more variable for `selector` would undo.

    Such a change only reorders two variables at the size limit. `norms` has a row for each of `training_masks`.
    """
    assert selector.subset_size is not None
    paths = replace(selector, subset_size=selector.subset_size + 1).fit_subsets(training_masks)
    is_lost = (norms[0] > 0) & (selector.solver.compute_variable_norms(paths, 0) == 0)
    return np.where(is_lost.any(axis=1, keepdims=True), norms, norms[0])


def _revert_marginal_changes(selector: FixedLambdaSelector, training_masks: BoolArray, norms: FloatArray) -> FloatArray:
    """Return `norms` without the changes from its first row that a factor of `LAMBDA_MARGIN_RATIO` in λ would undo.

    A projected coefficient enters at its full size, so that size does not show how near its threshold a variable is.
    `norms` has a row for each of `training_masks`, as fitted by `selector`.
    """

    def compute_supports(lambda_ratio: float) -> BoolArray:
        paths = replace(selector, lambda_=selector.lambda_ * lambda_ratio).fit_subsets(training_masks)
        return selector.solver.compute_variable_norms(paths, 0) > 0

    was_selected = norms[0] > 0
    supports = np.where(was_selected, compute_supports(1 / LAMBDA_MARGIN_RATIO), compute_supports(LAMBDA_MARGIN_RATIO))
    is_changed = ((norms > 0) != was_selected) & (supports != was_selected)
    return np.where(is_changed, norms, norms[0])


def _compute_max_z_scores(selection: FittedSelection) -> FloatArray:
    """Return each row's largest absolute z-score over the active and nearly active columns of `selection`.

    Each value is at least 1.
    """
    matrix = selection.design.problem.matrix
    lambda_indices = slice(selection.lambda_index, selection.lambda_index + LOOKAHEAD_LAMBDA_COUNT)
    path = selection.curve.path.take_lambdas(lambda_indices)
    examined = np.sort(np.argsort(-path.column_norms.max(axis=0))[:MAX_EXAMINED_COLUMNS])
    chunk_count = 1 + matrix.row_count * len(examined) // CHUNK_CELLS
    maxima = []
    for rows in np.array_split(np.arange(matrix.row_count), chunk_count):
        centered = matrix.center_columns(path.columns[examined], path.mean[examined], rows)
        maxima.append(np.abs(centered * path.inverse_scale[examined, None]).max(axis=0, initial=1))
    return np.concatenate(maxima)


def _compute_se_inflation(selection: FittedSelection, variables: IntArray) -> FloatArray:
    """Return a standard error inflation factor for every variable of `selection`.

    For a single-column member of `variables` it is the square root of its VIF among those; otherwise 1.
    """
    design = selection.design
    blocks = selection.curve.blocks
    row_count = len(design.row_indices)
    factors = np.ones(len(blocks))
    single_column_variables = variables[blocks.widths[variables] == 1]
    if 1 < len(single_column_variables) <= min(MAX_EXAMINED_COLUMNS, row_count // 2):
        columns = blocks.starts[single_column_variables]
        sample_rows = np.arange(0, row_count, 1 + row_count // MAX_CORRELATION_SAMPLE_ROWS)
        standardized = design.get_imputed_columns(columns, sample_rows) * design.scaling[1][columns]
        correlations = np.cov(standardized.T) + CORRELATION_RIDGE * np.eye(len(columns))
        factors[single_column_variables] = np.sqrt(np.linalg.inv(correlations).diagonal())
    return factors
