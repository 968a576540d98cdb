"""The six-step workflow: page routing, the page header, and each page's prerequisites."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.design.design import Design
from shortlist.launcher import get_app_directory
from shortlist.messages.errors import Cancelled
from shortlist.ui.controls import file_picker
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace, identify_tab
from shortlist.ui.state.jobs import Job
from shortlist.ui.views.display import HIDE_CHART_DATA_DOWNLOAD_CSS
from shortlist.ui.views.job_progress import poll_job, show_job_progress
from shortlist.ui.views.notices import check_restored_selection, show_notices, show_reset_buttons
from shortlist.ui.widgets import begin_run


class WorkflowStep(NamedTuple):
    """A page's `name` in the navigation bar, and the `title` in its header."""

    name: str
    title: str


STEPS = {
    "data": WorkflowStep("Data", "What do you want to explain?"),
    "penalty": WorkflowStep("Penalty", "Which penalty suits your data?"),
    "tuning": WorkflowStep("Tuning", "How strong should the regularization be?"),
    "survivors": WorkflowStep("Survivors", "Which variables are selected, and how reliably?"),
    "refit": WorkflowStep("Refit", "How large are the effects, and how precise?"),
    "export": WorkflowStep("Export", "Export the results"),
}


def get_page_path(page: str) -> Path:
    """Return the path of the script of `page`, such as "data"."""
    return get_app_directory() / "pages" / f"{page}.py"


def run_current_page() -> None:
    """Render the navigation bar and, once the browser tab is identified, run the selected page."""
    st.set_page_config(page_title="Shortlist", page_icon=str(Path(__file__).with_name("icon.svg")), layout="wide")
    st.logo(str(Path(__file__).with_name("logo.svg")), size="medium")
    pages = [
        st.Page(get_page_path(page), title=step.name, icon=f":material/counter_{number}:", default=number == 1)
        for number, (page, step) in enumerate(STEPS.items(), 1)
    ]
    pages.append(st.Page(get_page_path("learn"), title="Learn", icon=":material/school:"))
    current_page = st.navigation(pages, position="top")
    st.html(HIDE_CHART_DATA_DOWNLOAD_CSS)
    begin_run()
    if identify_tab():
        get_workspace().finish_load()
        with suppress(Cancelled):  # a newer script run has superseded this one
            current_page.run()


def show_page_header(page: str) -> None:
    """Render the header of `page`: its breadcrumbs and title, the button to the next step, and any notices."""
    workspace = get_workspace()
    target = workspace.settings.target
    pages = list(STEPS)
    step_number = pages.index(page) + 1
    breadcrumbs = [f"Step {step_number} of {len(pages)}"]
    if workspace.table is not None:
        breadcrumbs.append(escape_markdown(workspace.table.name))
    if target and step_number > 1:
        breadcrumbs.append(f"outcome: {escape_markdown(target)}")
    with st.container(horizontal=True, vertical_alignment="center"):
        with st.container(gap=None):
            st.caption(" · ".join(breadcrumbs))
            st.title(STEPS[page].title, anchor=False)
        if target and step_number < len(pages):
            next_page = pages[step_number]
            label = f"Next: {STEPS[next_page].name}"
            if st.button(label, type="primary", icon=":material/arrow_forward:", icon_position="right"):
                st.switch_page(get_page_path(next_page))
    show_notices()


def show_learn_link(topic: str, label: str) -> None:
    """Render a link with `label` to `topic` on the Learn page."""
    st.page_link(
        get_page_path("learn"), label=f":primary[{label}]", icon=":material/school:", query_params={"topic": topic}
    )


def _show_back_button(page: str) -> None:
    """Render a button that switches to the earlier step `page`."""
    if st.button(f"Go to {STEPS[page].name}", key=f"go to {page}", icon=":material/arrow_back:"):
        st.switch_page(get_page_path(page))


def _show_prerequisite(message: str) -> None:
    """Show `message`, which names what must first be done on the Data page, and a button to that page."""
    st.info(message, icon=":material/info:")
    _show_back_button("data")


def _poll_prerequisite_job(job: Job, key: str, settings_page: str) -> Any:
    """Return the value of `job`, or None. If it has failed, offer to reset a setting or go to `settings_page`.

    `key` makes the keys of the progress widgets unique.
    """
    value = poll_job(job, key)
    if job.error is not None and job.question is None:
        show_reset_buttons()
        _show_back_button(settings_page)
    return value


def poll_file_load() -> bool:
    """Return False and show a progress bar while a file is loading, so that the page hides the outgoing table."""
    workspace = get_workspace()
    if (pending_load := workspace.pending_load) is not None:
        job = pending_load.job
        if job.cancelled:
            workspace.cancel_load()
        elif not show_job_progress([job], "file"):
            return False
        elif job.has_succeeded:
            st.rerun()
    return True


def poll_design() -> Design | None:
    """Return the current design. If it is not available, show the reason or the progress, and return None."""
    workspace = get_workspace()
    if not poll_file_load():
        return None
    if workspace.table is None:
        _show_prerequisite("First upload a table, or pick an example, on the Data page.")
        file_picker.show_other_tabs()
        return None
    if not workspace.settings.target:
        _show_prerequisite("First choose the outcome on the Data page.")
        return None
    design = _poll_prerequisite_job(workspace.submit_design(), "design", "data")
    if design is not None and workspace.drop_unsatisfiable_choices(design):
        st.rerun()
    return design


def poll_analysis(design: Design | None) -> Analysis | None:
    """Return the analysis of `design` at the current settings, or None after showing its progress or error.

    If `design` is None, return None and show nothing.
    """
    if design is None:
        return None
    workspace = get_workspace()
    settings = workspace.settings
    analysis = _poll_prerequisite_job(workspace.submit_cross_validation(design, settings), "curve", "penalty")
    if analysis is None:
        return None
    analysis = analysis.with_settings(settings)
    check_restored_selection(analysis)
    return analysis


def require_design() -> Design:
    """Return the current design, or stop the script run after showing why it is not available."""
    return poll_design() or st.stop()


def require_analysis() -> Analysis:
    """Return the current analysis, or stop the script run after showing why it is not available."""
    return poll_analysis(poll_design()) or st.stop()
