"""Text for the typed notes and the methods of the refit, the evidence and stability selection."""

from typing import Any

import pandas as pd

from shortlist.analysis.summary import VariableSummary
from shortlist.inference.evidence import Evidence
from shortlist.inference.notes import InferenceNote, InferenceNoteKind, Verdict
from shortlist.inference.refit import Refit
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.sensitivity.stability import MIN_SOLID_FREQUENCY, SOLID, StabilityResult

ALIASED_VERDICT_PREFIX = "cannot be separated from"
# The false positive bound is reported only up to this fraction of the solid variables. A larger one is uninformative.
_MAX_FALSE_POSITIVE_FRACTION = 0.25
_MIN_DISPLAYED_FALSE_POSITIVES = 0.01

# Positional fields are a note's `numbers`. See `format_note` for the named fields.
_NOTE_TEMPLATES = {
    # Notes on one variable's test
    InferenceNoteKind.CAUSES_SEPARATION: (
        "It contributes to perfect prediction of some rows (separation), which reduces the power of its test."
    ),
    InferenceNoteKind.SINGLE_CLUSTER: "Its estimate depends on a single cluster or time block.",
    InferenceNoteKind.HIGH_LEVERAGE: "Its estimate depends on very few rows (high leverage).",
    InferenceNoteKind.SEPARATED_FIT: (
        "Its test adjusts for variables that predict some rows perfectly (separation), so it has no informative "
        "interval."
    ),
    InferenceNoteKind.UNINFORMATIVE_INTERVAL: (
        "Adjusted for the other candidates, its interval is too wide to be informative, as happens near separation "
        "or under strong collinearity."
    ),
    InferenceNoteKind.ALIAS_OMITTED: (
        "Its estimate is not adjusted for {names}, which it determines exactly together with other candidates."
    ),
    InferenceNoteKind.CONSTANT: "It is constant.",
    InferenceNoteKind.TOO_MANY_COLUMNS: "There are too few rows to test it with its control variables.",
    InferenceNoteKind.TOO_FEW_CLUSTERS: "It has too many columns to test with so few clusters or time blocks.",
    InferenceNoteKind.THRESHOLD_CONFOUNDING: (
        "It is not significant after adjusting for a more flexible spline in {names}, so it may only reflect that "
        "nonlinear effect."
    ),
    InferenceNoteKind.GROUP_NOT_SIGNIFICANT: "Its joint test with {names} is not significant.",
    InferenceNoteKind.GROUP_SIGNIFICANT: (
        "Its joint test with {names} is significant: at least one of them is associated with the outcome."
    ),
    InferenceNoteKind.REPRESENTS_GROUP: (
        "It is collinear with {names}. It was tested without them, so its p-value represents the whole group."
    ),
    InferenceNoteKind.TESTED_JOINTLY: "Its p-value and verdict are those of the joint test of the group {names}.",
    InferenceNoteKind.INTERCHANGEABLE: "Across subsamples it is selected interchangeably with {names}.",
    InferenceNoteKind.NONSTATIONARY: (
        "It drifts over time (nonstationary), and nonstationary series can be spuriously correlated."
    ),
    InferenceNoteKind.ALIASED: "It cannot be separated from {names} (exact collinearity).",
    # Notes on the evidence as a whole
    InferenceNoteKind.OVERDISPERSED: (
        "The outcome's variance is {0:,.1f} times what the model assumes (overdispersion). All standard errors "
        "allow for that, and are about {1:,.1f} times the model's own."
    ),
    InferenceNoteKind.IMPUTED: (
        "For the evidence, the missing values in {names} were imputed {0} times from the other columns and the outcome "
        "(multiple imputation), and the intervals include that uncertainty."
    ),
    InferenceNoteKind.SAMPLED: (
        "Missing values, splines and dependent rows need the rows in memory, so the evidence is from {0:,} of the "
        "{1:,} rows."
    ),
    InferenceNoteKind.MAY_BE_SURVIVAL: (
        "Nothing was tested: {names} look like an event status and its follow-up time. Name the follow-up time as the "
        "duration to model the time to the event, or choose the outcome's family to keep it as it is."
    ),
    InferenceNoteKind.OUTCOME_DETERMINED: (
        "Nothing was tested, because the outcome can be computed from {names}. Exclude such columns, or include them "
        "explicitly if they are real predictors."
    ),
    InferenceNoteKind.FIRTH: (
        "Some candidates predict the outcome of some rows perfectly (separation), so the tests use Firth's "
        "correction. Those rows hold little information on any other variable, which can then fail its test although "
        "it is strongly associated with the outcome on its own."
    ),
    InferenceNoteKind.TOO_MANY_FORCED: "Nothing was tested: {0:,} columns are forced in, and the limit here is {1:,}.",
    InferenceNoteKind.ONLY_STRONGEST_TESTED: (
        "Each test needs a separate fit, so only the {0:,} strongest of the {1:,} selected variables were tested. The "
        "others are marked 'not tested'."
    ),
    InferenceNoteKind.SIGNIFICANT_NOT_SELECTED: "The penalty dropped {names}, which the evidence confirms.",
    # Notes on the refit
    InferenceNoteKind.EMPTY_SELECTION: "No variable is selected, so the refit has only an intercept.",
    InferenceNoteKind.ALIAS_DROPPED: "{first} is omitted from the refit: it is an exact linear combination of {rest}.",
    InferenceNoteKind.CONSTANT_DROPPED: "{first} is omitted from the refit: it is constant.",
    InferenceNoteKind.MORE_COLUMNS_DROPPED: "{0:,} more columns are omitted for the same reasons.",
    InferenceNoteKind.CONSTRAINT_ACTIVE: ("The monotone constraints hold {names} at zero in the refit."),
    InferenceNoteKind.SEPARATED: (
        "The outcome of some rows is predicted perfectly by {names} (separation), so the maximum likelihood estimates "
        "would be infinite. These use Firth's correction, which keeps them finite: their sign is more reliable than "
        "their magnitude."
    ),
    InferenceNoteKind.EXACT_FIT: (
        "The selected variables fit the outcome exactly. Check whether it was computed from them."
    ),
}


def format_note(note: InferenceNote | None) -> str:
    """Return the sentence for `note`, or an empty string if `note` is None."""
    if note is None:
        return ""
    return _NOTE_TEMPLATES[note.kind].format(
        *note.numbers,
        names=format_quoted_list(note.names),
        first=format_quoted_list(note.names[:1]),
        rest=format_quoted_list(note.names[1:]),
    )


def format_refit_notes(refit: Refit) -> tuple[str, ...]:
    """Return the notes of `refit` as sentences, or only the reason if it could not be fitted."""
    return (refit.unavailable_reason,) if refit.unavailable_reason else tuple(map(format_note, refit.notes))


def describe_evidence_method(evidence: Evidence) -> str:
    """Describe the post-selection test behind `evidence`: the full model, or post-double-selection."""
    method = evidence.method
    adjustment = (
        f"P-values are adjusted for all {pluralize(method.candidate_count, 'candidate')}, so they are valid at any λ."
    )
    if method.cluster_count:
        clusters = "time blocks" if method.is_time_ordered else "groups"
        adjustment += (
            f" Standard errors are cluster-robust: they treat {method.cluster_count:,} {clusters}, not the rows, as "
            "independent."
        )
    if evidence.passing_verdict == Verdict.CONFIRMED:
        return (
            f"Each variable is tested in one {method.model_name} on all the candidates. {adjustment} "
            "'Not confirmed' does not mean that there is no effect."
        )

    rows = f"{method.row_count:,} rows"
    if method.effective_row_count < method.row_count:
        rows += f" ({method.effective_row_count:,} of the rarer outcome)"
    return (
        f"With {method.column_count:,} columns and {rows}, one model cannot include all the candidates, so each "
        "selected variable is tested adjusting for the strong predictors of the outcome and of that variable "
        f"(post-double-selection). {adjustment} 'Supported' means that it is associated with the outcome given those "
        "predictors; it may be a proxy for many small effects."
    )


def describe_stability_method(stability: StabilityResult) -> str:
    """Describe the subsampling behind `stability`, and its bound on false positives if that is informative."""
    if not stability.subsample_count:
        return "This penalty keeps every variable, so stability selection does not apply."
    text = (
        f"The selection was repeated at this λ on {stability.subsample_count} random halves of the rows, which "
        f"selected {pluralize(round(stability.mean_size), 'variable')} on average. Solid means selected in at least "
        f"{MIN_SOLID_FREQUENCY:.0%} of them."
    )
    solid_count = int((stability.table["verdict"] == SOLID).sum())
    if stability.false_picks > _MAX_FALSE_POSITIVE_FRACTION * solid_count:
        return text
    bound = max(stability.false_picks, _MIN_DISPLAYED_FALSE_POSITIVES)
    return f"{text} The expected number of false positives among the solid variables is at most {bound:.2g}."


class FormattedCheckResult:
    """A proxy for `check_result` in which the attributes given as `overrides` hold text instead of typed values."""

    def __init__(self, check_result: Any, **overrides: Any) -> None:
        vars(self).update(overrides, _check_result=check_result)

    def __getattr__(self, name: str) -> Any:
        # `object.__getattribute__` avoids infinite recursion during unpickling, when `_check_result` is not yet set.
        return getattr(object.__getattribute__(self, "_check_result"), name)


def format_check_result(check_result: Any) -> Any:
    """Return `check_result` as the public API exposes it, with its notes, verdicts and method as text.

    A result that has none of those is returned unchanged.
    """
    match check_result:
        case Evidence():
            return FormattedCheckResult(
                check_result,
                notes=tuple(map(format_note, check_result.notes)),
                method=describe_evidence_method(check_result),
                table=_format_text_columns(check_result.table),
                clusters=_format_text_columns(check_result.clusters),
            )
        case VariableSummary():
            return FormattedCheckResult(
                check_result,
                notes=tuple(map(format_note, check_result.notes)),
                table=_format_text_columns(check_result.table),
                interactions=_format_text_columns(check_result.interactions),
            )
        case Refit():
            return FormattedCheckResult(check_result, notes=format_refit_notes(check_result))
        case StabilityResult():
            return FormattedCheckResult(check_result, method=describe_stability_method(check_result))
        case _:
            return check_result


def _format_text_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `verdict` and `note` as strings, and any `aliases` column merged into `verdict`."""
    alias_lists = table.get("aliases", [()] * len(table))
    text_columns = {
        "verdict": [
            f"{ALIASED_VERDICT_PREFIX} {format_quoted_list(aliases)}" if aliases else str(verdict)
            for verdict, aliases in zip(table["verdict"], alias_lists, strict=True)
        ]
    }
    if "note" in table:
        text_columns["note"] = list(map(format_note, table["note"]))
    formatted = table.drop(columns="aliases", errors="ignore").assign(**text_columns)
    return formatted.astype(dict.fromkeys(text_columns, "str"))
