"""The text and table that report the false discovery rates of all candidates."""

from shortlist.analysis.analysis import FALSE_DISCOVERY_RATES
from shortlist.analysis.false_discovery import DISCOVERY_LEVEL, FalseDiscoveryRates
from shortlist.messages.phrases import pluralize
from shortlist.report.blocks import ChartRow, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults

MAX_LISTED_CANDIDATES = 15


def describe_discoveries(rates: FalseDiscoveryRates) -> str:
    """Count the candidates of `rates` that pass at `DISCOVERY_LEVEL`, conditionally and alone."""
    counts = (rates.table[["q_value", "q_univariable"]] < DISCOVERY_LEVEL).sum()
    return (
        f"Of {pluralize(len(rates.table), 'candidate')}, a false discovery rate of {DISCOVERY_LEVEL:.0%} admits "
        f"{counts['q_value']:,} given the other candidates (q), and {counts['q_univariable']:,} when each is tested "
        "alone (univariable q), which any correlate of a true predictor can pass."
    )


def describe_false_discovery_method(rates: FalseDiscoveryRates) -> str:
    """Say which tests the q-values of `rates` adjust."""
    source = "one fit on all candidates" if rates.uses_full_model else "post-double-selection"
    return (
        f"Q-values are Benjamini-Hochberg adjustments over all candidates, of the tests from {source}. Univariable "
        "q-values adjust score tests of each candidate as a linear or categorical term, beside any forced variables."
    )


def build_candidates_table(rates: FalseDiscoveryRates, max_rows: int | None = None) -> ReportTable:
    """Return the `max_rows` most significant candidates of `rates`, or all of them."""
    frame = rates.table.sort_values(["q_value", "q_univariable", "p_univariable"], kind="stable").iloc[:max_rows]
    note = describe_false_discovery_method(rates)
    if len(frame) < len(rates.table):
        note += f" These are the first {len(frame)}; the optional export candidates.csv has all."
    return ReportTable("Candidates", frame[["q_value", "q_univariable", "correlation"]].reset_index(), note)


def build_false_discovery_section(checks: CheckResults) -> Section:
    """Build the section with the volcano plot and the leading candidates. It is empty if `checks` has no q-values."""
    rates = checks.get(FALSE_DISCOVERY_RATES)
    if rates is None or rates.table.empty:
        return Section("", [])
    table = build_candidates_table(rates, MAX_LISTED_CANDIDATES)
    return Section("False discovery rates", [TextBlock(describe_discoveries(rates)), ChartRow(["volcano"]), table])
