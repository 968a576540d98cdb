"""The cleanup of disconnected sessions continues after an exception."""

import asyncio
from unittest.mock import Mock

import pytest

from shortlist.ui.server import session
from shortlist.ui.server.session_store import RESULTS_TTL_SECONDS, CleanupResult, SessionStore


def test_loop_continues_after_a_failed_pass_and_a_failed_close(monkeypatch):
    results = [RuntimeError(), CleanupResult(["first", "second"], False), asyncio.CancelledError()]
    close_session = Mock(side_effect=[RuntimeError(), None])
    monkeypatch.setattr(session, "CLEANUP_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(session._session_store, "evict_expired", Mock(side_effect=results))
    monkeypatch.setattr(session.streamlit_internals, "close_session", close_session)
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(session.run_cleanup_loop())
    close_session.assert_called_with("second")


def test_failure_in_one_tab_does_not_keep_any_tab_from_expiring():
    store = SessionStore(lambda _: False, Mock(side_effect=[0, 0, *[RESULTS_TTL_SECONDS] * 9]))
    tabs = [store.connect_tab("browser", None, session_id)[0] for session_id in ("first", "second")]
    tabs[1].workspace.discard_results = Mock(side_effect=RuntimeError)
    for _ in range(2):
        store.evict_expired(RESULTS_TTL_SECONDS)
    assert not any(store.connect_tab("browser", tab.tab_id, "third")[1] for tab in tabs)
