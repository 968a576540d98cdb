"""Restoring, isolating and evicting the sessions of browser tabs."""

import gc
import weakref

import pytest

from shortlist.examples import EXAMPLES
from shortlist.ui.server import session_store
from shortlist.ui.server.session_store import PAUSE_DELAY_SECONDS, RESULTS_TTL_SECONDS, SessionStore

SESSION_TTL_SECONDS = 12 * 3600


class FakeServer:
    """A `SessionStore` with a manual clock and a set of connected Streamlit session IDs."""

    def __init__(self):
        self.now = 0.0
        self.connected_ids = set()
        self.session_count = 0
        self.store = SessionStore(self.connected_ids.__contains__, lambda: self.now)

    def connect_tab(self, tab_id=None, browser_id="browser"):
        """Connect `tab_id` of `browser_id` through a new Streamlit session, and return its `TabSession`."""
        self.session_count += 1
        session_id = str(self.session_count)
        self.connected_ids.add(session_id)
        tab, _ = self.store.connect_tab(browser_id, tab_id, session_id)
        return tab

    def open_tab_with_table(self, browser_id="browser"):
        """Connect a new tab of `browser_id`, load the diabetes example in it, and return it."""
        tab = self.connect_tab(browser_id=browser_id)
        tab.workspace.open_example(EXAMPLES["diabetes"])
        tab.workspace.pending_load.job.wait()
        tab.workspace.finish_load()
        return tab

    def disconnect_tabs(self, *tabs):
        self.connected_ids -= {tab.session_id for tab in tabs}

    def advance_clock(self, seconds):
        """Advance the clock by `seconds`, run the cleanup, and return its result."""
        self.now += seconds
        return self.store.evict_expired(SESSION_TTL_SECONDS)


@pytest.fixture
def server():
    return FakeServer()


def test_reconnected_tabs_restore_their_sessions_and_new_tab_is_empty(server):
    first = server.open_tab_with_table()
    second = server.open_tab_with_table()
    server.disconnect_tabs(first, second)
    new_tab = server.connect_tab()
    assert new_tab.workspace.table is None
    assert set(server.store.list_other_tabs(new_tab)) == {first, second}
    assert server.connect_tab(first.tab_id) is first
    assert server.connect_tab(second.tab_id) is second


def test_tab_id_without_matching_cookie_gets_empty_workspace(server):
    with_cookie = server.open_tab_with_table()
    without_cookie = server.open_tab_with_table(browser_id=None)
    server.disconnect_tabs(with_cookie, without_cookie)
    for tab_id, browser_id in ((with_cookie.tab_id, "other browser"), (without_cookie.tab_id, None)):
        tab = server.connect_tab(tab_id, browser_id)
        assert tab.workspace.table is None
        assert not server.store.list_other_tabs(tab)


def test_duplicated_tab_gets_independent_copy_of_workspace(server):
    original = server.open_tab_with_table()
    original.workspace.view.controls["score by refit"] = True
    duplicate = server.connect_tab(original.tab_id)
    assert duplicate.tab_id != original.tab_id
    assert duplicate.workspace.table is original.workspace.table
    assert duplicate.workspace.view.controls.pop("score by refit")
    assert original.workspace.view.controls
    duplicate.workspace.change_settings(penalty="ridge")
    assert original.workspace.settings.penalty != "ridge"


@pytest.mark.slow
def test_tab_reconnected_without_rerun_is_never_evicted(server):
    tab = server.open_tab_with_table()
    job = tab.workspace.submit_design()
    session_id = tab.session_id
    server.disconnect_tabs(tab)
    server.advance_clock(1)
    server.connected_ids.add(session_id)
    assert not server.advance_clock(3 * SESSION_TTL_SECONDS).ended_session_ids
    assert tab.workspace.submit_design() is job


@pytest.mark.slow
def test_disconnected_tab_loses_running_jobs_then_results_then_table(server):
    def run_until_cancelled(progress):
        while True:
            progress(0.5, "Working")

    tab = server.open_tab_with_table()
    workspace = tab.workspace
    session_id = tab.session_id
    design_job = workspace.submit_design()
    design_job.wait()
    running_job = workspace.submit_for_design(design_job.value, "check", run_until_cancelled, "Working")
    table_reference = weakref.ref(workspace.table)
    server.disconnect_tabs(tab)

    assert server.advance_clock(PAUSE_DELAY_SECONDS).ended_session_ids == [session_id]
    assert running_job.wait()
    assert running_job.cancelled
    assert design_job.has_succeeded

    server.advance_clock(SESSION_TTL_SECONDS - 60)
    assert design_job.value is None
    assert workspace.settings.target == "progression"
    assert table_reference() is not None

    assert server.advance_clock(60).freed_memory
    gc.collect()
    assert table_reference() is None
    assert server.connect_tab(tab.tab_id) is not tab


def test_memory_limit_evicts_least_recently_seen_idle_tab(server, monkeypatch):
    tabs = [server.open_tab_with_table() for _ in range(4)]
    table_bytes = 442 * 11 * 8
    monkeypatch.setattr(session_store, "MAX_IDLE_BYTES", 2.5 * table_bytes)
    for tab in tabs[:3]:
        server.advance_clock(1)
        server.disconnect_tabs(tab)
    server.advance_clock(RESULTS_TTL_SECONDS)
    assert [tab.workspace.table is not None for tab in tabs] == [False, True, True, True]
