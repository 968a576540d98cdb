"""Show a question about the settings, with a button for each answer."""

import streamlit as st

from shortlist.messages.notes import SettingsHint
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.widgets import show_change_button


def show_question(question: SettingsHint) -> None:
    """Show `question` with one button per choice. Of exactly two choices, the first is highlighted."""
    with st.container(border=True, gap="small"):
        st.markdown(f":orange[:material/help:] {escape_markdown(question.message)}")
        with st.container(horizontal=True, gap="xsmall"):
            for index, choice in enumerate(question.choices):
                button_type = "primary" if index == 0 and len(question.choices) == 2 else "secondary"
                key = f"answer {question.kind} {index}"
                show_change_button(escape_markdown(choice.action), choice.change, key, type=button_type)
