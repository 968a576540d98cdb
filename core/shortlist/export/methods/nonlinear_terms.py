"""Methods sentences on splines, missingness indicators and interactions."""

from collections.abc import Iterator

from shortlist.messages.phrases import format_list, format_quoted_list
from shortlist.report.check_results import CheckResults
from shortlist.selection.term_search.forward_selection import SEARCH_ALPHA
from shortlist.terms import SplineTerm


def describe_term_search(checks: CheckResults) -> Iterator[str]:
    """Describe the search for splines, missingness indicators and interactions, if `checks` ran it."""
    selection = checks.selection
    if not selection.settings.shapes:
        return
    yield (
        f"Starting from a linear fit, we added restricted cubic splines (Harrell, 2015), missingness "
        "indicators and two-way interactions, each only if a score test was significant at "
        f"{SEARCH_ALPHA:.1%} after Bonferroni correction."
    )
    design = selection.design
    if design.sample and len(design.sample.row_indices) < len(design.row_indices):
        yield f"That search used a systematic sample of {len(design.sample.row_indices):,} rows."


def describe_nonlinear_terms(checks: CheckResults) -> Iterator[str]:
    """Describe the splines, missingness indicators and interactions that `checks` prespecified or selected."""
    selection = checks.selection
    settings = selection.settings
    if prespecified := [*settings.curved, *map(" × ".join, settings.pairs)]:
        yield f"We specified {format_quoted_list(prespecified, 10)} in advance, as splines or interactions."

    term_by_variable = selection.design.encoding.term_by_variable
    selected_terms = [term_by_variable[name] for name in selection.selected]
    spline_terms = [term for term in selected_terms if isinstance(term, SplineTerm)]
    if splines := [f"'{term.name}' ({len(term.knots)} knots)" for term in spline_terms if term.knots]:
        yield f"The model had splines in {format_list(splines, 20)}, held constant beyond the observed range."
    if with_indicator := [term.name for term in spline_terms if term.has_missing_indicator]:
        yield f"The model had a missingness indicator for {format_quoted_list(with_indicator, 20)}."
    if interactions := [" × ".join(pair) for pair in selection.interactions]:
        yield f"Its interactions were {format_quoted_list(interactions, 20)}."
