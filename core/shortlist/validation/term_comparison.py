"""Comparison of the requested terms, the automatic terms and linear terms, on the same cross-validation folds."""

from functools import partial

import numpy as np

from shortlist.selection.cv_curve import FoldScores
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection
from shortlist.solvers.best_subset import fit_best_subsets
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.penalty_comparison import ModelComparison, get_scores_at_lambda, rank_fits

NO_TERM_REQUESTS = {"straight": (), "curved": (), "pairs": (), "no_pairs": ()}
# The keys of the comparison.
REQUESTED_TERMS = "chosen"
AUTOMATIC_TERMS = "automatic"
LINEAR_TERMS = "straight"
_LABELS = {REQUESTED_TERMS: "Your shapes", AUTOMATIC_TERMS: "Automatic shapes", LINEAR_TERMS: "Linear terms"}


def compare_terms(selection: FittedSelection, progress: ProgressCallback = ignore_progress) -> ModelComparison:
    """Compare `selection`, whose λ must come from a rule, with the fits that use automatic terms and linear terms.

    `selection` is listed first, under the key `REQUESTED_TERMS` unless its settings equal one of the other
    two. The additional fits report to `progress`.
    """
    alternatives = {
        AUTOMATIC_TERMS: selection.settings.replace(shapes=True, **NO_TERM_REQUESTS),
        LINEAR_TERMS: selection.settings.replace(shapes=False, **NO_TERM_REQUESTS),
    }
    key = next((key for key, settings in alternatives.items() if settings == selection.settings), REQUESTED_TERMS)
    alternatives.pop(key, None)
    selections = {key: selection}
    # The default repeat count depends on the number of columns, which differs between the fits.
    repeat_count = len(selection.curve.repeats)
    for index, (key, settings) in enumerate(alternatives.items()):
        fit_progress = scale_progress(
            progress, index / len(alternatives), (index + 1) / len(alternatives), f"Fitting {_LABELS[key].lower()}"
        )
        selections[key] = fit_selection(selection.linear_design, settings.replace(repeats=repeat_count), fit_progress)
    return rank_fits(selections, _LABELS, partial(score_against_reference, selection))


def score_against_reference(reference: FittedSelection, selection: FittedSelection) -> list[FoldScores]:
    """Return the fold scores of `selection` at its λ, computed with the outcomes and row weights of `reference`.

    Its own scores would be optimistic if it winsorized an outcome or down-weighted a row that `reference` did not.
    """
    if selection is reference or not (selection.design.is_in_memory and reference.design.is_in_memory):
        return get_scores_at_lambda(selection)
    problem = selection.weighted_design.problem
    y = reference.weighted_design.problem.y
    weights = reference.weighted_design.problem.weights
    if np.array_equal(problem.y, y) and np.array_equal(problem.weights, weights):
        return get_scores_at_lambda(selection)

    curve = selection.curve
    lambdas = curve.lambdas[: selection.lambda_index + 1]
    scores = []
    for solver, folds in selection.cross_validation.repeats:
        if curve.subset_size is None:
            fits = solver.fit_paths(folds.train, curve.penalty, lambdas, reduce_path=lambda _, path: path.last_fit)
        else:
            fits = fit_best_subsets(solver, folds.train, curve.subset_size, curve.penalty.reference)
        test_row_masks = folds.test[:, folds.fold_id]
        values = [
            curve.measure.score_held_out(y, partial(fit.predict, problem), weights, mask)
            for fit, mask in zip(fits, test_row_masks, strict=True)
        ]
        scores.append(FoldScores(np.array(values), test_row_masks @ weights))
    return scores
