"""Keep each browser tab's workspace across a reload or a lost connection, isolated from every other tab.

A browser is identified by a random HttpOnly cookie, and a tab by a random ID in its `sessionStorage`. No part of the
URL gives access to a workspace.
"""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.ui.state.workspace import Workspace

BROWSER_COOKIE_NAME = "shortlist_visitor"
# Long enough for a page reload, which should not restart a long job.
PAUSE_DELAY_SECONDS = 5.0
# After this, a disconnected tab keeps only its table and settings, which reproduce the results.
RESULTS_TTL_SECONDS = 900.0
# The limit on the tables and files of all idle tabs together.
MAX_IDLE_BYTES = 2 * 10**9

_logger = logging.getLogger(__name__)


@contextmanager
def log_cleanup_error() -> Iterator[None]:
    """Log and suppress an exception in the block, so that one failure does not stop the cleanup of other sessions."""
    try:
        yield
    except Exception:
        _logger.exception("Session cleanup failed")


@dataclass(eq=False)
class TabSession:
    """The server's record of one browser tab.

    Attributes:
        browser_id: The value of the browser's cookie, or None if it has none.
        workspace: The tab's state.
        session_id: Streamlit's session ID, or None once the tab has been disconnected for `PAUSE_DELAY_SECONDS`.
        last_seen: When the tab was last connected, in seconds on the store's clock.
        tab_id: The random ID in the tab's `sessionStorage`.
        is_idle: Whether its results have been discarded after `RESULTS_TTL_SECONDS`.
    """

    browser_id: str | None
    workspace: Workspace
    session_id: str | None
    last_seen: float
    tab_id: str = field(default_factory=secrets.token_urlsafe)
    is_idle: bool = False


class CleanupResult(NamedTuple):
    """The Streamlit sessions that the caller must close, and whether any memory may have been freed."""

    ended_session_ids: list[str]
    freed_memory: bool


class SessionStore:
    """A thread-safe registry of tab sessions.

    Args:
        is_session_connected: Returns whether the Streamlit session with the given ID is connected.
        clock: Returns the current time in seconds.
    """

    def __init__(
        self, is_session_connected: Callable[[str], bool], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._is_session_connected = is_session_connected
        self._clock = clock
        self._lock = threading.Lock()
        self._tabs: dict[str, TabSession] = {}
        self._ended_session_ids: list[str] = []

    def connect_tab(self, browser_id: str | None, tab_id: str | None, session_id: str) -> tuple[TabSession, bool]:
        """Attach `session_id` to the tab `tab_id` of `browser_id`. Return the tab and whether it was known.

        An unknown tab, or another browser's, gets an empty workspace. If the tab is still connected through another
        session, it has been duplicated, and gets a copy of the workspace.
        """
        with self._lock:
            tab = self._tabs.get(tab_id or "")
            if tab is None or browser_id is None or tab.browser_id != browser_id:
                return self._add_tab(browser_id, Workspace(), session_id), False
            if tab.session_id != session_id:
                if self._is_connected(tab):
                    return self._add_tab(browser_id, tab.workspace.copy(), session_id), True
                self._end_session(tab)
            tab.session_id = session_id
            tab.last_seen = self._clock()
            tab.is_idle = False
            return tab, True

    def list_other_tabs(self, tab: TabSession) -> list[TabSession]:
        """Return the other tabs of the same browser as `tab` that have a table, open or closed, most recent first."""
        if not tab.browser_id:
            return []
        with self._lock:
            browser_tabs = [other for other in self._list_tabs_by_recency() if other.browser_id == tab.browser_id]
        return [other for other in browser_tabs if other is not tab and other.workspace.table is not None]

    def evict_expired(self, ttl_seconds: float) -> CleanupResult:
        """Release the resources of disconnected tabs, in three stages.

        Running jobs are cancelled after `PAUSE_DELAY_SECONDS`, results are discarded after `RESULTS_TTL_SECONDS`, and
        the tab is deleted after `ttl_seconds`. Idle tabs beyond `MAX_IDLE_BYTES` are deleted early, oldest first.
        """
        with self._lock:
            now = self._clock()
            remaining_bytes = MAX_IDLE_BYTES
            freed_memory = False
            for tab in self._list_tabs_by_recency():
                with log_cleanup_error():
                    if self._is_connected(tab):
                        tab.last_seen = now
                        continue
                    disconnected_seconds = now - tab.last_seen
                    workspace = tab.workspace
                    if disconnected_seconds >= min(PAUSE_DELAY_SECONDS, ttl_seconds) and tab.session_id is not None:
                        self._end_session(tab)
                        workspace.pause_jobs()
                    if disconnected_seconds >= RESULTS_TTL_SECONDS and not tab.is_idle:
                        tab.is_idle = True
                        freed_memory = True
                        workspace.discard_results()
                    if disconnected_seconds < ttl_seconds:
                        idle_bytes = workspace.size_bytes if tab.is_idle else 0
                        if idle_bytes <= remaining_bytes and not (tab.is_idle and workspace.is_empty):
                            remaining_bytes -= idle_bytes
                            continue
                    del self._tabs[tab.tab_id]
                    freed_memory = True
                    workspace.close()
            ended_session_ids = self._ended_session_ids
            self._ended_session_ids = []
        return CleanupResult(ended_session_ids, freed_memory or bool(ended_session_ids))

    def _add_tab(self, browser_id: str | None, workspace: Workspace, session_id: str) -> TabSession:
        tab = TabSession(browser_id, workspace, session_id, self._clock())
        self._tabs[tab.tab_id] = tab
        return tab

    def _list_tabs_by_recency(self) -> list[TabSession]:
        """Return every tab in descending order of `last_seen`; among ties, the newest tab first."""
        return sorted(self._tabs.values(), key=lambda tab: tab.last_seen)[::-1]

    def _is_connected(self, tab: TabSession) -> bool:
        return tab.session_id is not None and self._is_session_connected(tab.session_id)

    def _end_session(self, tab: TabSession) -> None:
        """Detach the Streamlit session from `tab`, and queue its ID for the next `evict_expired` to return."""
        if tab.session_id is not None:
            self._ended_session_ids.append(tab.session_id)
        tab.session_id = None
