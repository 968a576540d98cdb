"""The sentences on the global test, on an empty selection, and on how the preconditioned Lasso chose λ."""

from shortlist.analysis.global_evidence import (
    MAX_OFFERED_CANDIDATES,
    find_best_candidates,
    get_reported_p_value,
    get_signal_kind,
    is_selection_empty,
    is_signal_undetected,
)
from shortlist.messages.notes import SettingsHint
from shortlist.messages.phrases import format_quoted_list
from shortlist.report.number_formats import format_p_statement
from shortlist.selection.automatic_penalty import MAX_CLEAR_GLOBAL_P_VALUE, SignalKind
from shortlist.selection.fitted import FittedSelection


def describe_signal(selection: FittedSelection) -> list[str]:
    """State what the global test found and how to read the list of `selection`. A clear signal needs no sentence."""
    p_value = get_reported_p_value(selection)
    if p_value is None:
        return []
    p_statement = format_p_statement(p_value)
    subject = "any unforced variable" if selection.curve.blocks.forced.any() else "any variable"
    no_evidence = f"The global test found no evidence that {subject} is associated with the outcome ({p_statement})"
    is_undetected = is_signal_undetected(selection)

    if is_selection_empty(selection):
        if is_undetected:
            return [
                f"{no_evidence}.",
                "An empty selection is a valid result, but does not prove that no variable has an effect: small "
                "effects need more rows.",
            ]
        return [f"The global test found evidence of a signal ({p_statement}), but {_explain_empty_list(selection)}."]
    if is_undetected:
        return [f"{no_evidence}, so these are unproven candidates: pure noise could give a similar list."]

    sentences = []
    if p_value > MAX_CLEAR_GLOBAL_P_VALUE:
        sentences.append(f"The evidence of any signal is weak (global test, {p_statement}).")
    elif selection.curve.penalty.kind.is_preconditioned:
        sentences.append(f"The global test found clear evidence of a signal ({p_statement}).")
    if get_signal_kind(selection) is SignalKind.WEAK:
        sentences.append(
            "The signal is spread over more variables than these rows can tell apart, so the list is chosen to "
            "predict: other variables might serve as well."
        )
    elif selection.curve.penalty.kind.is_preconditioned:
        sentences.append("This penalty chooses the list to predict: other variables might serve as well.")
    return sentences


def _explain_empty_list(selection: FittedSelection) -> str:
    """Return a clause on why the λ of `selection` selects no unforced variable."""
    curve = selection.curve
    if best_model_size := int(curve.n_selected[curve.best_index]) - len(selection.selected):
        return f"at this λ no variable is selected; at the lowest cross-validation error, {best_model_size:,} would be"
    if selection.settings.lambdas is not None:
        return "of the λ values that were given, the best selects no variable; a smaller one might"
    return "in cross-validation no set of variables did better than the null model"


def offer_best_candidates(selection: FittedSelection) -> list[SettingsHint]:
    """Return a hint that names the best few candidates and sets their λ, if the rule of `selection` selected none."""
    candidates = find_best_candidates(selection)
    if candidates is None:
        return []
    names = format_quoted_list(candidates.names, MAX_OFFERED_CANDIDATES)
    count = len(candidates.names)
    noun = "candidate" if count == 1 else f"{count:,} candidates"
    qualifier = ", unproven" if is_signal_undetected(selection) else ""
    message = f"The best {noun}{qualifier}: {names}."
    rounded_lambda = float(f"{candidates.lambda_:.6g}")  # `at_lambda` takes the nearest λ, and the terminal prints it
    return [SettingsHint("best_candidates", message, f"Show the best {noun}", {"at_lambda": rounded_lambda})]


def uses_projection_rule(selection: FittedSelection) -> bool:
    """Return whether the rule of `selection` takes `curve.projection_index`, in place of the guarded 1-SE rule."""
    settings = selection.settings
    is_default_rule = settings.rule == "guarded_1se" and settings.at_lambda is None
    return is_default_rule and selection.curve.projection_index is not None


def explain_projection_rule(selection: FittedSelection) -> str:
    """Return a sentence on how `curve.projection_index` of `selection` was chosen."""
    if is_signal_undetected(selection):
        return "The global test chose this λ, not the curve: it found no signal, so the default list is empty."
    return (
        "The reference model chose this λ, not the curve. It is a Ridge-based fit on every variable, and this list "
        "reproduces its predictions best, after a cost per variable."
    )


def describe_preconditioned_paths(selection: FittedSelection) -> list[str]:
    """Return a sentence on the shape of the coefficient paths, if `selection` used the preconditioned Lasso."""
    if not selection.curve.penalty.kind.is_preconditioned:
        return []
    return ["Each list is refitted to the reference model's predictions, so a coefficient may grow as others leave."]
