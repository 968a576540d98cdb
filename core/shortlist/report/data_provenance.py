"""Text on how each row and column was used, how cross-validation was run, and why the penalty was chosen."""

from collections.abc import Mapping
from functools import partial

from shortlist.analysis.analysis import Analysis, Check
from shortlist.analysis.global_evidence import get_signal_kind
from shortlist.analysis.penalty_recommendation import (
    DECISION_TABLE,
    REASON_BY_SIGNAL,
    PenaltyRecommendation,
    characterize_fit,
    recommend_penalty,
)
from shortlist.design.design import Design
from shortlist.messages.phrases import pluralize
from shortlist.report.check_results import CheckResults
from shortlist.settings import GOAL_LABELS
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.penalty_comparison import compare_penalties


def format_sample_size(design: Design) -> str:
    """Format the row count of `design` (its case count with `frequency`), and its count of trials or events."""
    settings = design.settings
    if settings.frequency:
        size = pluralize(round(len(design.row_indices) * design.structure.cases_per_row), "case")
    else:
        size = pluralize(len(design.row_indices), "row")

    if settings.trials:
        trial_count = int(design.frame[settings.trials].iloc[design.row_indices].sum())
        return f"{size}, with {pluralize(trial_count, 'trial')}"
    if design.outcome.event is not None:
        return f"{size}, with {pluralize(design.source.event_count, 'event')}"
    return size


def describe_rows_used(analysis: Analysis) -> str:
    """State how many rows `analysis` used, and whether they were independent, clustered or ordered in time."""
    design = analysis.selection.design
    used_count = len(design.row_indices)
    if not design.is_in_memory:
        rows = pluralize(used_count, "row")
    elif used_count == len(design.frame):
        rows = f"All {pluralize(used_count, 'row')}"
    else:
        rows = f"{used_count:,} of the {pluralize(len(design.frame), 'row')}"

    structure = design.structure
    if structure.groups is not None or design.settings.group:
        return f"{rows} were used. The rows of each {structure.source_label} were treated as one cluster."
    if structure.times is not None:
        return f"{rows} were used. They were treated as a time series, in the order of {structure.source_label}."
    return f"{rows} were used. They were treated as independent of one another."


def group_columns_by_reason(set_aside: Mapping[str, object]) -> dict[str, list[str]]:
    """Invert `set_aside`, which maps a column name to its reason, into the column names for each reason's text."""
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in set_aside.items():
        names_by_reason.setdefault(str(reason), []).append(name)
    return names_by_reason


def group_columns_by_status(analysis: Analysis) -> dict[str, list[str]]:
    """Return the column names of the table in `analysis` by status label, with each under exactly one label.

    A bag-of-words column is selected if any of its words is. Labels without columns are omitted.
    """
    selection = analysis.selection
    source_columns = selection.design.encoding.source_columns
    selected_columns = dict.fromkeys(source_columns[index] for index in selection.active_variables.tolist())
    other_columns = {*selected_columns, *analysis.settings.fixed_effects}
    selected_label = "Selected" if selection.curve.penalty.is_sparse else "Kept"
    names_by_status = {
        "The outcome": [analysis.settings.target],
        selected_label: list(selected_columns),
        "Candidate, not selected": [name for name in dict.fromkeys(source_columns) if name not in other_columns],
    }
    for reason, names in group_columns_by_reason(selection.set_aside).items():
        names_by_status[f"Set aside ({reason})"] = names
    return {status: names for status, names in names_by_status.items() if names}


def describe_cross_validation(analysis: Analysis) -> str:
    """Return a noun phrase for the scheme that tuned λ in `analysis`.

    An example is '10-fold cross-validation, repeated 3 times'.
    """
    structure = analysis.selection.design.structure
    repeats = analysis.selection.curve.repeats
    text = f"{len(repeats[0].weights)}-fold cross-validation"
    if fold_column := analysis.settings.fold_column:
        return f"{text} on the folds in '{fold_column}'"
    if structure.times is not None:
        return f"{text}, training on earlier and testing on later values of {structure.source_label}"

    if structure.splits_groups:
        text += f", dividing the rows of each {structure.source_label} among the folds"
    elif structure.groups is not None or analysis.selection.design.settings.group:
        text += f", keeping the rows of each {structure.source_label} together"
    elif structure.strata is not None:
        text += ", stratified by the outcome"
    if len(repeats) > 1:
        text += f", repeated {len(repeats)} times"
    return text


def explain_penalty_choice(checks: CheckResults) -> list[str]:
    """Return a paragraph naming the fitted and the recommended penalty, followed by the recommendation's reasons.

    The `RECOMMENDATION` check is run and recorded in `checks`.
    """
    penalty_kind = checks.selection.curve.penalty.kind
    description = penalty_kind.description[0].lower() + penalty_kind.description[1:].rstrip(".")
    sentences = [f"The fit used {penalty_kind.label} ({description})."]
    recommendation = checks.run_check(RECOMMENDATION)
    signal_kind = get_signal_kind(checks.selection)
    if signal_kind is not None:
        sentences.append(REASON_BY_SIGNAL[signal_kind])
    if recommendation is None:
        return [" ".join(sentences)]

    goal = checks.selection.settings.goal
    if goal != "auto":
        sentences.append(f"The stated goal: {GOAL_LABELS[goal].lower()}.")
    situation = DECISION_TABLE[recommendation.situation][0].lower()
    if recommendation.change["penalty"] in (penalty_kind.name, checks.selection.settings.penalty):
        sentences.append(f"That is also what Shortlist recommends here ({situation}).")
    else:
        sentences.append(f"Shortlist would recommend {recommendation.label} here ({situation}).")
    return [" ".join(sentences), *(reason for reason in recommendation.reasons if reason not in sentences)]


def _compute_recommendation(analysis: Analysis, progress: ProgressCallback) -> PenaltyRecommendation:
    """Recommend a penalty for `analysis`.

    If its goal is "predict", first cross-validate every penalty, reporting to `progress`.
    """
    selection = analysis.selection
    settings = analysis.settings
    comparison = None
    if settings.goal == "predict":
        run_comparison = partial(compare_penalties, selection.design, settings.replace(rule="min"), progress=progress)
        comparison = analysis.memoize(compare_penalties, run_comparison)
    characteristics = analysis.memoize(characterize_fit, partial(characterize_fit, selection))
    return recommend_penalty(characteristics, settings.goal, comparison)


RECOMMENDATION = Check(
    "recommendation",
    "the recommendation of a penalty",
    "Measuring the table",
    _compute_recommendation,
    uses_resampling=False,
)
