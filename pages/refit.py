"""Step 5: the unpenalized refit of the selected variables, beside the post-selection tests."""

from collections.abc import Callable

import streamlit as st

from shortlist.analysis.analysis import ASSUMPTION, EFFECT_CURVES, EVIDENCE, FALSE_DISCOVERY_RATES, REFIT, STABILITY
from shortlist.report import assumptions, effect_tables, false_discovery, refit_tables, sections, summary_text
from shortlist.report.blocks import BulletList, TextBlock
from shortlist.report.charts.catalog import build_chart
from shortlist.report.check_results import CheckResults
from shortlist.report.notes import format_refit_notes
from shortlist.report.trend_tests import build_trend_blocks
from shortlist.ui import navigation
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.display import show_chart
from shortlist.ui.views.job_progress import check_job, poll_job, show_job_progress
from shortlist.ui.views.sections import show_block, show_grid, show_section
from shortlist.ui.widgets import show_tabs

# statsmodels takes many seconds to format a longer summary.
MAX_SUMMARY_COEFFICIENTS = 500

navigation.show_page_header("refit")
analysis = navigation.require_analysis()
workspace = get_workspace()
# The verdicts use the stability.
jobs = workspace.submit_checks(analysis, REFIT, EFFECT_CURVES, EVIDENCE, FALSE_DISCOVERY_RATES, ASSUMPTION, STABILITY)
show_job_progress(list(jobs.values()), "refit")
has_evidence = check_job(jobs[EVIDENCE])
if not check_job(jobs[REFIT]):
    st.stop()
checks = CheckResults.from_cache(analysis)
refit = analysis.run_check(REFIT)
has_variables = len(analysis.selection.active_variables) > 0


def show_coefficients_tab() -> None:
    """Show the refit's coefficient table, in a data grid if it is long, then its fit statistics and diagnostics.

    Its estimates follow, beside those of the all-candidates fit.
    """
    show_block(BulletList(format_refit_notes(refit)))
    table = refit_tables.build_refit_table(checks)
    if table and len(table.frame) > table.max_rows:
        show_grid(table)
    else:
        show_block(table)
    for block in build_trend_blocks(checks):
        show_block(block)
    show_section(sections.build_diagnostics_section(checks), analysis)
    if comparison := refit_tables.build_estimate_comparison_table(checks):
        show_block(TextBlock("The refit beside the all-candidates fit", "heading"))
        show_block(comparison)


def show_selection_tab() -> None:
    """Show the effect tables with their adjusted p-values and verdicts, and the method of the tests."""
    for block in [*effect_tables.build_effect_blocks(checks), effect_tables.build_variable_notes(checks)]:
        show_block(block)
    show_section(sections.build_inference_method_section(checks), analysis)
    navigation.show_learn_link("p-values", "Why ordinary p-values mislead after selection")


def show_false_discovery_tab() -> None:
    """Show the volcano plot of a wide table, and every candidate's q-values, once their job has succeeded."""
    if not check_job(jobs[FALSE_DISCOVERY_RATES]):
        return
    rates = analysis.run_check(FALSE_DISCOVERY_RATES)
    show_block(TextBlock(false_discovery.describe_discoveries(rates)))
    if volcano_plot := build_chart(analysis, "volcano"):
        with st.container(width=1000):
            show_chart(volcano_plot)
    show_grid(false_discovery.build_candidates_table(rates))


def show_assumption_tab() -> None:
    """Show the test of proportional hazards or proportional odds, once its job has succeeded."""
    if check_job(jobs[ASSUMPTION]):
        show_section(assumptions.build_assumption_section(checks), analysis)


def show_statsmodels_tab() -> None:
    """Show the statsmodels summary of the refit, with a warning that it ignores selection."""
    st.warning(
        "These p-values and intervals ignore selection: they treat the variables as prespecified, and so overstate "
        "the evidence. Report the adjusted p-values.",
        icon=":material/warning:",
    )
    job = workspace.submit_for_analysis(
        analysis, "statsmodels", lambda _: str(refit.statsmodels.summary()), "Building the statsmodels summary"
    )
    if (summary := poll_job(job, "summary")) is not None:
        st.code(summary, language=None)


sentences = [
    summary_text.describe_outcome(analysis),
    *summary_text.describe_evidence(checks),
    *assumptions.describe_assumption_test(checks),
]
st.markdown(escape_markdown(" ".join(sentences)))
if forest_plot := build_chart(analysis, "forest"):
    with st.container(width=1000):
        show_chart(forest_plot)

assumption = analysis.selection.family.assumption
show_tab_by_label: dict[str, Callable[[], None]] = {"Coefficients": show_coefficients_tab}
if has_evidence:
    show_tab_by_label["Allowing for selection"] = show_selection_tab
    show_tab_by_label["False discovery rates"] = show_false_discovery_tab
if checks.summary and len(checks.summary.levels):
    show_tab_by_label["All contrasts"] = lambda: show_block(effect_tables.build_levels_table(checks))
if assumption and has_variables:
    show_tab_by_label[assumption.capitalize()] = show_assumption_tab
if refit.is_available and len(refit.table) <= MAX_SUMMARY_COEFFICIENTS:
    show_tab_by_label["statsmodels summary"] = show_statsmodels_tab
open_label, tab = show_tabs(list(show_tab_by_label), "refit tab")
with tab:
    show_tab_by_label[open_label]()
