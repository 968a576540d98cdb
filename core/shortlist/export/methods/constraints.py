"""Methods sentences on the monotone constraints."""

from collections.abc import Iterator

from shortlist.messages.phrases import format_quoted_list
from shortlist.report.check_results import CheckResults
from shortlist.selection.constraints import SETTING_BY_SIGN, get_candidate_signs
from shortlist.terms import MonotoneSplineTerm

MAX_LISTED_VARIABLES = 20


def describe_constraints(checks: CheckResults) -> Iterator[str]:
    """Describe the directions that the selection in `checks` prespecified, and the fits that they apply to."""
    selection = checks.selection
    signs = get_candidate_signs(selection.design, selection.settings)
    if not signs:
        return
    clauses = [
        f"of {format_quoted_list(names, MAX_LISTED_VARIABLES)} to be {direction}"
        for sign, direction in SETTING_BY_SIGN.items()
        if (names := [name for name in signs if signs[name] == sign])
    ]
    yield (
        f"We constrained the effect {', and '.join(clauses)}, with no interactions, in every penalized fit and in "
        "the refit; the post-selection tests were two-sided and unconstrained."
    )
    term_by_variable = selection.design.encoding.term_by_variable
    if any(isinstance(term_by_variable[name], MonotoneSplineTerm) for name in selection.selected):
        yield "A constrained spline was fitted in an I-spline basis, with coefficients of one sign."
