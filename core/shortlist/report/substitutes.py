"""The table of the unselected candidates that could replace each selected variable."""

from shortlist.analysis.analysis import SUBSTITUTES
from shortlist.report.blocks import ReportTable
from shortlist.report.check_results import CheckResults


def build_substitutes_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate the substitutes in `checks`, with one row per selected variable. Return None if there are none."""
    substitutes = checks.get(SUBSTITUTES)
    if substitutes is None or substitutes.empty:
        return None
    frame = substitutes.groupby("variable", sort=False, as_index=False).agg(
        substitutes=("substitute", tuple),
        correlation=("correlation", "first"),
        variance_kept=("variance_kept", "first"),
        variance_kept_without=("variance_kept_without", "first"),
    )
    note = (
        "Substitutes are unselected variables that carry much the same information as a selected one, best first. "
        "The figures are for the first: its absolute correlation, and the fraction of the linear predictor's variance "
        "that is kept when it alone is swapped in, or when the variable is dropped with no replacement."
    )
    return ReportTable("Substitutes", frame, note)
