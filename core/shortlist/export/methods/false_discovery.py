"""Methods sentences on the q-values."""

from collections.abc import Iterator

from shortlist.analysis.analysis import FALSE_DISCOVERY_RATES
from shortlist.report.check_results import CheckResults


def describe_q_values(checks: CheckResults) -> Iterator[str]:
    """Describe the tests behind the conditional and the univariable q-values, for whichever `checks` has."""
    rates = checks.get(FALSE_DISCOVERY_RATES)
    if rates is None:
        return
    if rates.table["q_value"].notna().any():
        tests = (
            "the tests in the model of all the candidates" if rates.uses_full_model else "post-double-selection tests"
        )
        yield f"False discovery rates (q-values; Benjamini and Hochberg, 1995) were computed from {tests}."
    if rates.table["q_univariable"].notna().any():
        condition = "beside only the prespecified variables" if checks.selection.settings.keep else "alone"
        yield f"Univariable q-values (Benjamini and Hochberg, 1995) used score tests of each candidate {condition}."
