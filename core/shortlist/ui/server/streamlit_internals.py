"""The adapter for Streamlit's undocumented APIs. No other module uses them, so check this one after an upgrade.

The app also relies on two hidden options, set in .streamlit/config.toml: `logger.hideWelcomeMessage` and
`runner.postScriptGC`.
"""

from typing import Any, TypeIs

from streamlit import runtime
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.runtime.uploaded_file_manager import UploadedFile


def get_session_id() -> str:
    """Return the ID of the Streamlit session that is running this script, or "" outside a script run."""
    context = get_script_run_ctx()
    return context.session_id if context else ""


def is_session_connected(session_id: str) -> bool:
    """Return whether the Streamlit session `session_id` has an open WebSocket connection."""
    return runtime.get_instance().is_active_session(session_id)


def close_session(session_id: str) -> None:
    """Close the Streamlit session `session_id`, which releases its widget callbacks and downloads."""
    runtime.get_instance().close_session(session_id)


def is_uploaded_file(value: Any) -> TypeIs[UploadedFile]:
    """Return whether `value`, the state of a file uploader, is a file rather than None or a deleted file."""
    return isinstance(value, UploadedFile)


def remove_uploaded_file(file: UploadedFile) -> None:
    """Delete Streamlit's copy of `file`, which it would otherwise keep for as long as the session is stored."""
    if (context := get_script_run_ctx()) is not None:
        context.uploaded_file_mgr.remove_file(context.session_id, file.file_id)  # type: ignore[attr-defined]
