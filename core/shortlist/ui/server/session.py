"""Bind the current Streamlit script run to the workspace of its browser tab."""

import asyncio
from collections.abc import Callable
from typing import Any

import streamlit as st

from shortlist.messages.errors import InputError
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.server import streamlit_internals
from shortlist.ui.server.session_store import BROWSER_COOKIE_NAME, SessionStore, TabSession, log_cleanup_error
from shortlist.ui.state import memory
from shortlist.ui.state.workspace import Workspace

CLEANUP_INTERVAL_SECONDS = 1.0
# Keys in `st.session_state`.
TAB_SESSION_KEY = "tab session"
_ACTION_ERROR_KEY = "action error"
# If `data` has a tab ID, this writes `data` to `sessionStorage`. Otherwise it reports the stored value to the server.
_STORAGE_SCRIPT = """export default ({ data, setStateValue }) => {
    if (data.tab) sessionStorage.setItem("shortlist", JSON.stringify(data));
    else setStateValue("stored", JSON.parse(sessionStorage.getItem("shortlist") ?? "{}"));
}"""
_HIDDEN_CONTAINER_CSS = "<style>.st-key-hidden, div:has(> .st-key-hidden) { position: absolute; }</style>"

_session_store = SessionStore(streamlit_internals.is_session_connected)


def identify_tab() -> bool:
    """Connect this script run to its tab's session, and return whether the tab is identified.

    If it is not, the browser has been asked for its stored tab ID, and the reply triggers a rerun.
    """
    session_id = streamlit_internals.get_session_id()
    browser_id = st.context.cookies.to_dict().get(BROWSER_COOKIE_NAME)
    component_key = f"storage {session_id}"
    tab = st.session_state.get(TAB_SESSION_KEY)
    if tab is None or tab.session_id != session_id:
        stored: dict[str, Any] | None
        if tab is not None:
            stored = {"tab": tab.tab_id}
        elif browser_id:
            stored = st.session_state.get(component_key, {}).get("stored")
        else:
            stored = {}  # a browser that blocks cookies also blocks `sessionStorage`
        if stored is not None:
            tab, was_known = _session_store.connect_tab(browser_id, stored.get("tab"), session_id)
            if stored.get("used") and not was_known:
                tab.workspace.is_state_lost = True
            st.session_state[TAB_SESSION_KEY] = tab
    if browser_id:
        _mount_storage_component(component_key, tab)
    return tab is not None


def _mount_storage_component(key: str, tab: TabSession | None) -> None:
    """Render the hidden component `key`, which stores the ID of `tab`, or reports the stored ID if `tab` is None."""
    st.html(_HIDDEN_CONTAINER_CSS)
    with st.container(key="hidden"):
        data = {"tab": tab.tab_id, "used": not tab.workspace.is_empty} if tab else {}
        component = st.components.v2.component("tab_storage", js=_STORAGE_SCRIPT)
        component(key=key, data=data, on_stored_change=lambda: None, height=0)
        _enable_rerun_on_reconnect()


@st.fragment(run_every=3600)
def _enable_rerun_on_reconnect() -> None:
    """Register a timer, because only a page with one reruns on reconnecting, such as after a server restart."""


async def run_cleanup_loop() -> None:
    """Evict expired tab sessions and release their memory every `CLEANUP_INTERVAL_SECONDS`, until cancelled."""
    while True:
        await asyncio.sleep(CLEANUP_INTERVAL_SECONDS)
        with log_cleanup_error():
            cleanup = _session_store.evict_expired(st.get_option("server.disconnectedSessionTTL"))
            for session_id in cleanup.ended_session_ids:
                with log_cleanup_error():
                    streamlit_internals.close_session(session_id)
            if cleanup.freed_memory:
                await asyncio.to_thread(memory.release_memory)


def get_workspace() -> Workspace:
    """Return the workspace of the current tab, which `identify_tab` must have identified."""
    return st.session_state[TAB_SESSION_KEY].workspace


def list_other_tabs() -> list[TabSession]:
    """Return the current browser's other tabs that have a table, most recent first."""
    return _session_store.list_other_tabs(st.session_state[TAB_SESSION_KEY])


def copy_workspace_from(other_tab: TabSession) -> None:
    """Replace the current tab's workspace by a copy of that of `other_tab`."""
    st.session_state[TAB_SESSION_KEY].workspace = other_tab.workspace.copy()


def run_action(action: Callable[[], object]) -> None:
    """Call a widget's `action`. If it raises `InputError`, store the message for `show_action_error`."""
    try:
        action()
    except InputError as error:
        st.session_state[_ACTION_ERROR_KEY] = str(error)


def show_action_error() -> None:
    """Show and clear the error that `run_action` stored, if there is one."""
    if message := st.session_state.pop(_ACTION_ERROR_KEY, None):
        st.error(format_error_message(message), icon=":material/error:")


def change_settings(**changes: Any) -> None:
    """Apply `changes` to the current tab's settings. If they are invalid, the page shows the error instead."""
    run_action(lambda: get_workspace().change_settings(**changes))
