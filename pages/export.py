"""Step 6: download the files for publishing, deploying or continuing later, and score new rows."""

from functools import partial

import streamlit as st

from shortlist.analysis.analysis import CHECKS, DESCRIPTION, EVIDENCE, NOMOGRAM, SCORECARD, UNIVARIABLE_EFFECTS
from shortlist.analysis.nomogram import MAX_NOMOGRAM_VARIABLES
from shortlist.export.files import (
    CHART_NAME_PATTERN,
    EXPORT_FILES,
    Purpose,
    build_file_renderers,
    find_unavailable_files,
    list_file_names,
    render_zip,
)
from shortlist.export.formats.chart_images import render_png, render_svg
from shortlist.export.formats.chart_renderer import start_workers
from shortlist.report import nomogram, publication_tables, scorecard
from shortlist.report.blocks import Section
from shortlist.report.charts.catalog import Chart, build_charts
from shortlist.report.check_results import CheckResults
from shortlist.report.summary_text import format_headline
from shortlist.ui import navigation
from shortlist.ui.controls.case import show_case_panel
from shortlist.ui.controls.deployment import show_deployment_panel
from shortlist.ui.controls.scorecard import show_scorecard_controls
from shortlist.ui.controls.scoring import show_scoring_panel
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.job_progress import poll_job, show_job_progress
from shortlist.ui.views.sections import show_section
from shortlist.ui.widgets import bind_view_state, build_option_arguments, show_download_button, show_expander, show_tabs
from shortlist.utils.progress import ProgressCallback

PURPOSE_LABELS = {Purpose.PUBLISH: "Publish", Purpose.DEPLOY: "Deploy", Purpose.CONTINUE: "Continue later"}

navigation.show_page_header("export")
workspace = get_workspace()
optional_analysis = navigation.poll_analysis(navigation.poll_design())
if optional_analysis is None:
    has_saved_model = "model" in workspace.view.uploads
    if expander := show_expander("Score new rows with a saved model", "scoring", default=has_saved_model):
        with expander:
            show_scoring_panel(None)
    if has_saved_model:
        st.subheader("Try one case", anchor=False)
        show_case_panel(None)
        if expander := show_expander("SQL and workbook", "deployment"):
            with expander:
                show_deployment_panel(None)
    st.stop()

analysis = optional_analysis
start_workers()
st.subheader(format_headline(analysis), anchor=False)
purpose = bind_view_state(
    st.segmented_control,
    "What do you want to do?",
    "export purpose",
    Purpose.PUBLISH,
    required=True,
    **build_option_arguments(PURPOSE_LABELS),
)
files_slot = st.container(gap="xsmall")
jobs = workspace.submit_checks(analysis, NOMOGRAM, SCORECARD, DESCRIPTION, UNIVARIABLE_EFFECTS, *CHECKS.values())
show_job_progress(list(jobs.values()), "checks", timeout=0.15)
is_running = any(job.is_running for job in jobs.values())
has_all_checks = not is_running and not any(job.cancelled for job in jobs.values())
if not has_all_checks:
    st.caption("Files saved now omit the resampling checks, such as stability and nested cross-validation.")

renderers = build_file_renderers(analysis, trust=has_all_checks)


def show_files(names: list[str]) -> None:
    """Show a download button for each file in `names`, with its description or the reason why it is unavailable."""
    reason_by_file = find_unavailable_files(analysis)
    for name in names:
        is_unavailable = name in reason_by_file
        with st.container(horizontal=True, vertical_alignment="center"):
            show_download_button(
                escape_markdown(name),
                name,
                renderers[name],
                type="primary" if name == names[0] else "secondary",
                width=190,
                disabled=is_unavailable or (is_running and purpose == Purpose.PUBLISH),
            )
            description = reason_by_file[name] if is_unavailable else EXPORT_FILES[name].description
            st.markdown(escape_markdown(description), width="stretch")
    if len(names) > 1:
        render_archive = partial(render_zip, {name: renderers[name] for name in names})
        show_download_button(
            "All of these (ZIP)", "shortlist.zip", render_archive, type="tertiary", disabled=is_running
        )


def render_report(progress: ProgressCallback) -> str:
    """Return the HTML of report.html, reporting to `progress`."""
    return build_file_renderers(analysis, progress, trust=has_all_checks)["report.html"]().decode()


def show_section_or_caption(section: Section, caption: str) -> None:
    """Show `section`, or `caption` if it has no blocks."""
    if section.blocks:
        show_section(section, analysis)
    else:
        st.caption(caption)


def show_report_tab() -> None:
    """Embed report.html, once no check is running."""
    if is_running:
        st.caption("The report is written once the checks have finished or been stopped.")
        return
    job = workspace.submit_for_analysis(analysis, f"report {has_all_checks}", render_report, "Writing the report")
    if (report := poll_job(job, "report", timeout=0.05)) is not None:
        with st.container(border=True):
            st.iframe(report, height=720, alt="The report")


def show_chart_downloads(name: str, chart: Chart) -> None:
    """Show the title of `chart` beside buttons that download it as SVG and PNG files with the stem `name`."""
    with st.container(horizontal=True, vertical_alignment="center"):
        show_download_button("SVG", f"charts/{name}.svg", partial(render_svg, chart))
        show_download_button("PNG", f"charts/{name}.png", partial(render_png, chart))
        st.markdown(escape_markdown(chart.title), width="stretch")


def show_charts_tab() -> None:
    """Show SVG and PNG download buttons for each chart, and one for all of them."""
    chart_renderers = {name: renderers[name] for name in filter(CHART_NAME_PATTERN.fullmatch, renderers)}
    show_download_button("All charts (ZIP)", "charts.zip", partial(render_zip, chart_renderers))
    for name, chart in build_charts(analysis).items():
        show_chart_downloads(name, chart)


def show_publication_tab() -> None:
    """Show the publication tables, once the checks that they need have finished."""
    if not show_job_progress([jobs[check] for check in (EVIDENCE, DESCRIPTION, UNIVARIABLE_EFFECTS)], "publication"):
        return
    section = publication_tables.build_publication_section(CheckResults.from_cache(analysis))
    show_section_or_caption(section, "These tables need a selected variable, and all the rows in memory.")


def show_nomogram_tab() -> None:
    """Show the drawn nomogram with its downloads, and its tables of points."""
    if not show_job_progress([jobs[NOMOGRAM]], "nomogram"):
        return
    charts = build_charts(analysis, [nomogram.NOMOGRAM_CHART])
    for name, chart in charts.items():
        show_chart_downloads(name, chart)
        # Its labels are placed for this width, and would overlap in a narrower one.
        st.vega_lite_chart(chart.spec, width=chart.spec["width"], alt=chart.title)
        st.caption(escape_markdown(chart.caption))
        if analysis.selection.design.outcome.duration:
            st.caption("The horizons are set on the Survivors page, with the accuracy.")
    with st.expander("The points, as tables", expanded=not charts):
        show_section_or_caption(
            nomogram.build_points_section(CheckResults.from_cache(analysis)),
            f"A nomogram needs from 1 to {MAX_NOMOGRAM_VARIABLES} variables, one score for all classes, and all the "
            "rows in memory.",
        )


def show_equation_tab() -> None:
    """Show the model's equation."""
    section = nomogram.build_equation_section(CheckResults.from_cache(analysis))
    show_section_or_caption(section, f"The equation needs from 1 to {MAX_NOMOGRAM_VARIABLES} variables.")


def show_scorecard_tab() -> None:
    """Show the controls of the scorecard's scale, and its tables."""
    show_scorecard_controls()
    if show_job_progress([jobs[SCORECARD]], "scorecard"):
        show_section(scorecard.build_scorecard_section(CheckResults.from_cache(analysis)), analysis)


tabs_by_purpose = {
    Purpose.PUBLISH: {
        "Report": show_report_tab,
        "Tables for a paper": show_publication_tab,
        "Nomogram": show_nomogram_tab,
        "Charts": show_charts_tab,
    },
    Purpose.DEPLOY: {
        "Try one case": lambda: show_case_panel(analysis),
        "Score new rows": lambda: show_scoring_panel(analysis),
        "SQL and workbook": lambda: show_deployment_panel(analysis),
        "Equation": show_equation_tab,
        **({"Scorecard": show_scorecard_tab} if "scorecard.csv" in renderers else {}),
    },
}
with files_slot:
    show_files([name for name in list_file_names(Purpose(purpose)) if name in renderers])
if show_tab_by_label := tabs_by_purpose.get(purpose):
    open_label, tab = show_tabs(list(show_tab_by_label), "export tab")
    with tab:
        show_tab_by_label[open_label]()
else:
    st.caption("To continue, load recipe.json on the start page, and then the same table.")
