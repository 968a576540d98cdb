"""Step 4: the selected variables, with their effects, stability and held-out accuracy."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from shortlist.analysis.analysis import (
    CONSTRAINTS,
    DROP_ONE_IMPORTANCE,
    EFFECT_CURVES,
    EVIDENCE,
    FALSE_DISCOVERY_RATES,
    HOLDOUT,
    INFLUENTIAL_ROWS,
    PERFORMANCE,
    REFIT,
    STABILITY,
    SUBSTITUTES,
    VALIDATION,
    Check,
)
from shortlist.report import accuracy, outcome_groups, sections, summary_text, tables
from shortlist.report.blocks import Section
from shortlist.report.check_results import RESAMPLING_CHECKS, CheckResults
from shortlist.report.constraints import describe_constraints
from shortlist.ui import navigation
from shortlist.ui.controls.best_candidates import show_best_candidates_control
from shortlist.ui.controls.hints import show_hints
from shortlist.ui.controls.nonlinear_terms import show_outlier_controls
from shortlist.ui.controls.scoring import EVALUATE_TASK
from shortlist.ui.controls.validation import show_validation_controls
from shortlist.ui.markdown import escape_markdown, format_code_list
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.views.job_progress import check_job, show_job_progress
from shortlist.ui.views.run_comparison import show_run_comparison
from shortlist.ui.views.sections import show_grid, show_section, show_side_by_side
from shortlist.ui.views.validation import show_evaluation, show_validation_charts, show_validation_details
from shortlist.ui.widgets import show_tabs
from shortlist.validation.details import ValidationRequest

MAX_TRUTH_NAMES_SHOWN = 10

navigation.show_page_header("survivors")
analysis = navigation.require_analysis()
selection = analysis.selection
workspace = get_workspace()
is_sparse = selection.curve.penalty.is_sparse
selected_count = len(selection.active_variables)
hints_job = workspace.submit_hints(selection.design)
jobs = workspace.submit_checks(
    analysis,
    REFIT,
    EFFECT_CURVES,
    EVIDENCE,
    FALSE_DISCOVERY_RATES,
    SUBSTITUTES,
    CONSTRAINTS,
    *RESAMPLING_CHECKS,
    HOLDOUT,
)


def show_check_section(check: Check, build_section: Callable[[CheckResults], Section]) -> None:
    """Show the section from `build_section` if the job of `check` has succeeded, or else that job's state."""
    job = jobs[check]
    if check_job(job):
        show_section(build_section(CheckResults.from_cache(analysis)), analysis)
    elif job.error is None:
        st.caption("This check was stopped." if job.cancelled else "This check is running.")


def show_accuracy_tab() -> None:
    """Show the evaluation on the holdout rows, or else the nested cross-validation charts, then the nested metrics."""
    checks = CheckResults.from_cache(analysis)
    if check_job(jobs[HOLDOUT]) and (holdout_evaluation := checks.get(HOLDOUT)):
        show_evaluation(holdout_evaluation)
    elif nested_metrics := checks.get(PERFORMANCE):
        show_validation_charts(nested_metrics, selection.design.outcome.description, "nested")
    show_check_section(PERFORMANCE, accuracy.build_accuracy_section)
    if selection.design.is_in_memory:
        st.divider()
        request = ValidationRequest.from_design(selection.design, analysis.settings)
        show_validation_controls(selection.design.frame.dtypes, selection.model, request, change_settings)
        check = HOLDOUT if analysis.settings.holdout else VALIDATION
        if (check is HOLDOUT or check_job(jobs[check])) and (metrics := checks.get(check)):
            show_validation_details(metrics, selection.model, "nested")
    if st.button("Evaluate on another table", type="tertiary", icon=":material/upload_file:"):
        workspace.view.controls |= {
            "export purpose": "deploy",
            "export tab": "Score new rows",
            "scoring task": EVALUATE_TASK,
        }
        st.switch_page(navigation.get_page_path("export"))


def show_dropped_tab() -> None:
    """Show the variables that were not selected, and the first that would enter at a smaller λ."""
    table = tables.build_dropped_table(analysis)
    if next_variables := table.frame.dropna(subset="enters_at")["variable"].head().tolist():
        st.markdown(f"With a weaker penalty, next to enter: {format_code_list(next_variables)}")
    show_grid(table)


def show_ground_truth() -> None:
    """If the table is a simulated example with its own outcome, compare the selection with the true predictors."""
    example = workspace.data_source.example if workspace.data_source else None
    if not (example and example.true_coefficients and analysis.settings.target == example.settings.target):
        return
    comparison = example.compare_selection(selection.selected)
    st.markdown(
        "This table is simulated, so the true predictors are known. "
        f"Found: {len(comparison['found'])} of {len(example.true_coefficients)}. "
        f"Missed: {format_code_list(comparison['missed'], MAX_TRUTH_NAMES_SHOWN)}. "
        f"False positives: {format_code_list(comparison['noise'], MAX_TRUTH_NAMES_SHOWN)}."
    )


with st.container(gap="xsmall"):
    st.subheader(summary_text.format_headline(analysis), anchor=False)
    summary_slot = st.container(gap="xsmall")  # filled after the wait below, to include the checks that finish in it
    show_job_progress([hints_job, *jobs.values()], "checks", timeout=0.15)
checks = CheckResults.from_cache(analysis)
with summary_slot:
    sentences = [
        summary_text.describe_outcome(analysis),
        *summary_text.describe_evidence(checks),
        *summary_text.describe_accuracy(checks),
    ]
    st.markdown(escape_markdown(" ".join(sentences)))
    for sentence in describe_constraints(checks):
        st.markdown(escape_markdown(sentence))
    show_best_candidates_control(selection)
    for sentence in summary_text.describe_winsorized_values(analysis):
        st.caption(escape_markdown(sentence))
    show_outlier_controls(analysis)
    if is_sparse:
        show_ground_truth()
show_hints(summary_text.collect_alerts(checks, hints_job.value or []))
selected_section = sections.build_selected_section(checks)
if selected_section.blocks:
    effect_sizes_section = sections.build_effect_sizes_section(checks) if selected_count else None
    show_side_by_side(effect_sizes_section, selected_section, analysis)

show_tab_by_label: dict[str, Callable[[], None]] = {}
if selected_count and selection.family.slopes_per_column > 1:
    show_tab_by_label["Classes"] = partial(show_check_section, EVIDENCE, outcome_groups.build_class_effects_section)
if selected_count:
    show_tab_by_label["Effects"] = partial(show_check_section, EFFECT_CURVES, sections.build_effect_charts_section)
if is_sparse:
    show_tab_by_label["Stability"] = partial(show_check_section, STABILITY, sections.build_stability_section)
show_tab_by_label["Accuracy"] = show_accuracy_tab
if is_sparse and selected_count:
    show_tab_by_label["Drop-one importance"] = partial(
        show_check_section, DROP_ONE_IMPORTANCE, sections.build_importance_section
    )
if is_sparse:
    show_tab_by_label["Influential rows"] = partial(
        show_check_section, INFLUENTIAL_ROWS, sections.build_influential_rows_section
    )
if selected_count < len(selection.variables):
    show_tab_by_label["Dropped"] = show_dropped_tab
show_tab_by_label["Compare runs"] = partial(show_run_comparison, analysis)
open_label, tab = show_tabs(list(show_tab_by_label), "survivors tab")
with tab:
    show_tab_by_label[open_label]()
