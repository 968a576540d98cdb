"""Scheduling, invalidating and cancelling the jobs of a workspace."""

import threading
import time

import pytest

from assertions import raises_input_error
from shortlist import Cancelled
from shortlist.analysis.analysis import EVIDENCE, REFIT, STABILITY, fit_analysis
from shortlist.examples import EXAMPLES
from shortlist.ui.state.jobs import Job
from shortlist.ui.state.workspace import Workspace


def wait_for_value(job):
    """Wait for `job`, assert that it did not fail, and return its value."""
    assert job.wait()
    assert job.error is None
    return job.value


def load_example(workspace):
    """Load the diabetes example into `workspace`, and return `workspace`."""
    workspace.open_example(EXAMPLES["diabetes"])
    wait_for_value(workspace.pending_load.job)
    workspace.finish_load()
    return workspace


def wait_for_analysis(workspace):
    """Return the analysis of `workspace` at its current settings, starting the jobs that it needs."""
    design = wait_for_value(workspace.submit_design())
    analysis = wait_for_value(workspace.submit_cross_validation(design, workspace.settings))
    return analysis.with_settings(workspace.settings)


def run_until_cancelled(progress):
    while True:
        progress(0.5, "Working")
        time.sleep(0.005)


@pytest.mark.slow
def test_change_discards_only_dependent_jobs():
    workspace = load_example(Workspace())
    initial = wait_for_analysis(workspace)
    check_job = workspace.submit_for_analysis(initial, "check", run_until_cancelled, "Working")

    workspace.change_settings(rule="min")
    assert check_job.wait()
    assert check_job.cancelled
    assert wait_for_analysis(workspace).selection.curve is initial.selection.curve

    workspace.change_settings(penalty="ridge")
    selection = wait_for_analysis(workspace).selection
    assert selection.curve is not initial.selection.curve
    assert selection.design.linear_design is initial.selection.design.linear_design

    workspace.change_settings(exclude=["bmi"])
    assert "bmi" not in wait_for_analysis(workspace).selection.design.variables


@pytest.mark.slow
def test_job_with_stale_inputs_raises_cancelled():
    workspace = load_example(Workspace())
    stale_analysis = wait_for_analysis(workspace)
    workspace.change_settings(rule="min")
    with pytest.raises(Cancelled):
        workspace.submit_checks(stale_analysis, REFIT)
    load_example(workspace)
    with pytest.raises(Cancelled):
        workspace.submit_hints(stale_analysis.selection.design)


def test_invalid_change_leaves_settings_unchanged():
    workspace = load_example(Workspace())
    expected = workspace.settings
    with raises_input_error("invalid_setting_value", "folds"):
        workspace.change_settings(folds=1)
    with raises_input_error("column_not_found", "'BMI'", "'bmi'"):
        workspace.change_settings(exclude=["BMI"])
    assert workspace.settings == expected


def test_job_cancelled_while_queued_never_runs():
    has_run = threading.Event()
    first = Job(run_until_cancelled, "Working")
    second = Job(lambda _: has_run.set(), "Waiting", predecessor=first)
    second.cancel()
    assert second.wait()
    assert first.is_running
    assert not has_run.is_set()
    first.cancel()


@pytest.mark.slow
def test_job_blocked_in_solver_does_not_block_other_workspace():
    is_blocked = threading.Event()
    is_released = threading.Event()

    def block_during_cross_validation(fraction, status_text):
        if status_text == "Cross-validating" and fraction > 0.2:
            is_blocked.set()
            is_released.wait(3600)

    blocked_workspace = load_example(Workspace())
    design = wait_for_value(blocked_workspace.submit_design())
    blocked_job = blocked_workspace.submit_for_design(
        design,
        "blocked",
        lambda _: fit_analysis(design, blocked_workspace.settings, block_during_cross_validation),
        "Working",
    )
    while not is_blocked.wait(0.1):
        assert blocked_job.is_running

    other_workspace = load_example(Workspace())
    analysis = wait_for_analysis(other_workspace)
    for job in other_workspace.submit_checks(analysis, EVIDENCE, STABILITY).values():
        wait_for_value(job)
    assert blocked_job.is_running
    is_released.set()
    assert wait_for_value(blocked_job).selection.selected == analysis.selection.selected
