"""Methods sentences on late entry, strata, matched sets and competing events."""

from collections.abc import Iterator

from shortlist.messages.phrases import format_quoted_list
from shortlist.report.check_results import CheckResults


def describe_survival_design(checks: CheckResults) -> Iterator[str]:
    """Describe the entry times, strata and competing events of the outcome in `checks`."""
    settings = checks.selection.settings
    if settings.entry:
        yield f"Each row was at risk only after its '{settings.entry}' (Andersen and Gill, 1982)."
    if settings.strata and settings.duration:
        yield f"Each level of '{settings.strata}' had its own baseline hazard, and the C-index was within levels."
    elif settings.strata:
        yield (
            f"The exact likelihood was conditional on the number of cases in each matched set, '{settings.strata}', "
            "and the C-index compared cases with the controls of their set."
        )
    if competing_levels := checks.selection.family.parameters.get("competing_levels"):
        yield (
            f"A status of {format_quoted_list(list(competing_levels))} was a competing event, so hazard ratios are "
            "cause-specific. Absolute risks are cumulative incidences (Aalen and Johansen, 1978), from a second Cox "
            "model of the competing event on the selected terms."
        )
