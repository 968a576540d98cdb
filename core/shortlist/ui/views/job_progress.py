"""Show the state of background jobs: a progress bar with a Stop button, or the reason why there is no value."""

import time
from collections.abc import Sequence
from typing import Any

import streamlit as st

from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state import preload
from shortlist.ui.state.jobs import Job
from shortlist.ui.views.questions import show_question

# A page waits this long before it shows a progress bar, which would only flicker for a short job.
DEFAULT_TIMEOUT_SECONDS = 0.7
POLL_INTERVAL_SECONDS = 0.3
# Redrawing a page of charts takes a core from the jobs, so while any is running the redraws are this far apart.
MIN_REDRAW_INTERVAL_SECONDS = 1.5


def poll_job(job: Job, key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> Any:
    """Wait up to `timeout` seconds for `job`, and return its value. Otherwise show its state and return None.

    `key` makes the keys of the progress widgets unique.
    """
    show_job_progress([job], key, timeout)
    return job.value if check_job(job) else None


def check_job(job: Job) -> bool:
    """Return whether `job` has succeeded. Otherwise show its question, or its error with any retry button."""
    if job.question is not None:
        show_question(job.question)
    elif job.suggested_fixes:  # the Data page adds a button for each
        st.container(border=True).markdown(f":orange[:material/help:] {format_error_message(job.error)}")
    elif job.error is not None:
        st.error(format_error_message(job.error), icon=":material/error:")
        if job.has_internal_error:
            st.button("Try again", key=f"retry {id(job)}", on_click=get_workspace().resume_jobs)
    return job.has_succeeded


def show_job_progress(jobs: Sequence[Job], key: str, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> bool:
    """Wait up to `timeout` seconds for `jobs`, and return whether none is still running.

    While some are, show one progress bar for all of them. If one was cancelled, show a button that restarts
    it. `key` makes the keys of these widgets unique.
    """
    deadline = time.monotonic() + timeout
    for job in jobs:
        if job.is_running:
            job.wait(max(deadline - time.monotonic(), 0))
    running_count = sum(job.is_running for job in jobs)
    if running_count:
        _show_progress_bar(jobs, running_count, key, time.monotonic() + MIN_REDRAW_INTERVAL_SECONDS)
    elif any(job.cancelled for job in jobs):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown("Stopped before it finished.", width="content")
            resume_jobs = get_workspace().resume_jobs
            st.button("Start again", key=f"resume {key}", on_click=resume_jobs, icon=":material/refresh:")
    return running_count == 0


@st.fragment(run_every=POLL_INTERVAL_SECONDS)
def _show_progress_bar(jobs: Sequence[Job], running_count: int, key: str, earliest_redraw: float) -> None:
    """Poll the sequential `jobs` and draw their progress. Rerun the page once fewer than `running_count` run.

    Unless none runs, that waits until the `time.monotonic` value `earliest_redraw`. `key` makes the keys of the
    container and the Stop button unique.
    """
    running_jobs = [job for job in jobs if job.is_running]
    if not running_jobs or (len(running_jobs) < running_count and time.monotonic() >= earliest_redraw):
        st.rerun()
    current_job = running_jobs[0]
    with st.container(horizontal=True, vertical_alignment="bottom", key=f"progress-{key}"):
        fraction = (len(jobs) - len(running_jobs) + current_job.fraction_done) / len(jobs)
        st.progress(fraction, f"{escape_markdown(current_job.status_text)}…")
        if st.button("Stop", key=f"stop {key}", type="tertiary", icon=":material/stop_circle:"):
            for job in running_jobs:
                job.cancel()
            st.rerun()
    if preload.is_compiling():
        st.caption("The solver is still being compiled. That takes up to 20 seconds, once after installation.")
