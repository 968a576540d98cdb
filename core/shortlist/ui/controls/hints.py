"""Show hints and questions about the table, with buttons that apply their changes of settings."""

from functools import partial

import streamlit as st

from shortlist.messages.notes import SettingsHint, SettingsQuestion
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.questions import show_question
from shortlist.ui.widgets import show_change_button


def show_hints(hints: list[SettingsHint]) -> None:
    """Show the questions among `hints`, then the other hints that have not been dismissed."""
    dismissed_messages = get_workspace().view.dismissed_hints
    hint_by_index = {}
    for index, hint in enumerate(hints):
        if isinstance(hint, SettingsQuestion):
            show_question(hint)
        elif hint.message not in dismissed_messages:
            hint_by_index[index] = hint
    if not hint_by_index:
        return
    container = st.container(border=True, gap="xsmall")
    for index, hint in hint_by_index.items():
        icon = ":orange[:material/warning:]" if hint.urgent else ":primary[:material/lightbulb:]"
        with container.container(horizontal=True, wrap=False, vertical_alignment="center"):
            st.markdown(f"{icon} {escape_markdown(hint.message)}", width="stretch", wrap=True)
            show_change_button(escape_markdown(hint.action), hint.change, f"hint {hint.kind} {index}")
            st.button(
                "No",
                key=f"dismiss {hint.kind} {index}",
                type="tertiary",
                on_click=partial(dismissed_messages.add, hint.message),
                help="Dismiss this hint and change nothing",
            )
