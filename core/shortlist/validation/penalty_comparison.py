"""Comparison of several penalties on the same cross-validation folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.messages.errors import InputError
from shortlist.selection.cv_curve import FoldScores, average_repeats
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection, tune_penalty
from shortlist.settings import Settings
from shortlist.solvers.penalties import AUTO, PENALTIES, PENALTY_CHOICES
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

BASIC_PENALTIES = ("relaxed_lasso", "lasso", "elastic_net", "ridge")
TUNED_PENALTIES = tuple(name for name, kind in PENALTIES.items() if kind.is_tuned)
# A model ties with the best if their difference is within this many standard errors of the paired fold differences.
TIE_STANDARD_ERRORS = 2
_COLUMNS = ["label", "error", "se", "n_selected", "behind", "behind_se", "tied"]


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """Several fitted selections, scored on the same folds.

    Attributes:
        results: The selections, by name.
        table: By name: the `label`, the cross-validated `error` and its `se`, `n_selected`, the excess loss over the
            best model (`behind`) and its paired standard error (`behind_se`), and whether it is `tied` with the best.
        omissions: One sentence for each requested model that could not be fitted.
    """

    results: Mapping[str, FittedSelection]
    table: pd.DataFrame
    omissions: tuple[str, ...] = ()

    @property
    def winner(self) -> str:
        """The name of the model with the fewest variables among those tied with the best."""
        return self.table[self.table["tied"]].sort_values(["n_selected", "behind"]).index[0]

    @property
    def verdict(self) -> str:
        """A description of `winner`, and of any tie, for the user."""
        tied_labels = self.table.loc[self.table["tied"], "label"].tolist()
        winner_label = self.table.loc[self.winner, "label"]
        if len(tied_labels) == 1:
            return f"{winner_label} predicts best, by more than {TIE_STANDARD_ERRORS} standard errors."
        return (
            f"A tie: {', '.join(tied_labels[:-1])} and {tied_labels[-1]} are within {TIE_STANDARD_ERRORS} standard "
            f"errors of the best score. Of these, {winner_label} selects the fewest variables."
        )

    def tabulate_selections(self) -> pd.DataFrame:
        """Return whether each sparse penalty (column) selects each variable (row), most often selected first."""
        columns = {
            name: pd.Series(True, index=selection.selected, dtype=bool)
            for name, selection in self.results.items()
            if selection.curve.penalty.is_sparse
        }
        is_selected = pd.DataFrame(columns).notna()
        selection_counts = is_selected.sum(axis=1).sort_values(ascending=False, kind="stable")
        return is_selected.loc[selection_counts.index].rename_axis("variable")


def compare_penalties(
    design: Design,
    settings: Settings,
    penalties: Sequence[str] = BASIC_PENALTIES,
    progress: ProgressCallback = ignore_progress,
) -> ModelComparison:
    """Fit each of `penalties` to `design` on its default λ grid, choose λ by `settings.rule`, and rank the fits.

    The automatic penalty's choice is always included: first, and under the name of the penalty that it
    fitted. The preconditioned Lasso is omitted if `design` is too large for its reference model. The fits
    report to `progress`.
    """
    selections: dict[str, FittedSelection] = {}
    omissions = []
    names = (AUTO.name, *penalties)
    for index, name in enumerate(names):
        if name in selections:
            continue
        kind = PENALTY_CHOICES[name]
        fit_progress = scale_progress(progress, index / len(names), (index + 1) / len(names), f"Fitting {kind.label}")
        max_variables = settings.max_variables if kind.is_sparse else None
        penalty_settings = settings.replace(penalty=name, lambdas=None, at_lambda=None, max_variables=max_variables)
        if not selections:
            first = fit_selection(design.linear_design, penalty_settings, fit_progress)
            selections[first.curve.penalty.kind.name] = first
            continue
        try:  # the terms and the folds do not depend on the penalty
            selections[name] = tune_penalty(first.prepared, first.cross_validation, penalty_settings, fit_progress)
        except InputError as error:
            if error.code != "reference_model_too_large":
                raise
            omissions.append(f"{kind.label} is omitted: the table is too large for its reference model.")
    return replace(rank_penalties(selections), omissions=tuple(omissions))


def rank_penalties(selections: Mapping[str, FittedSelection]) -> ModelComparison:
    """Compare `selections`, which are keyed by penalty name and share their folds."""
    return rank_fits(selections, {name: PENALTIES[name].label for name in selections})


def get_scores_at_lambda(selection: FittedSelection) -> list[FoldScores]:
    """Return each repeat's fold scores at the chosen λ of `selection`, with shape (folds, 1)."""
    return [replace(scores, values=scores.values[:, [selection.lambda_index]]) for scores in selection.curve.repeats]


def rank_fits(
    selections: Mapping[str, FittedSelection],
    labels: Mapping[str, str],
    get_scores: Callable[[FittedSelection], list[FoldScores]] = get_scores_at_lambda,
) -> ModelComparison:
    """Compare `selections` by the paired differences of `get_scores`.

    They must share their folds and measure. `labels` maps each key of `selections` to its display name.
    """
    sign = next(iter(selections.values())).curve.measure.sign
    scores_by_name = {name: get_scores(selection) for name, selection in selections.items()}
    best_repeats = min(scores_by_name.values(), key=lambda repeats: sign * average_repeats(repeats)[0][0])
    rows = {}
    for name, selection in selections.items():
        differences = [
            FoldScores(sign * (scores.values - best_scores.values), scores.weights)
            for scores, best_scores in zip(scores_by_name[name], best_repeats, strict=True)
        ]
        error, se = np.ravel(average_repeats(scores_by_name[name]))
        excess, excess_se = np.ravel(average_repeats(differences))
        selected_count = selection.curve.n_selected[selection.lambda_index]
        is_tied = excess <= TIE_STANDARD_ERRORS * excess_se
        rows[name] = (labels[name], error, se, selected_count, excess, excess_se, is_tied)
    table = pd.DataFrame.from_dict(rows, orient="index", columns=_COLUMNS).rename_axis("penalty")
    return ModelComparison(selections, table)
