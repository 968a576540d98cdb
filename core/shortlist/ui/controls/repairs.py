"""List the automatic repairs with Undo buttons, and the disabled repairs with buttons that re-enable them."""

from collections.abc import Sequence

import streamlit as st

from shortlist.messages.repairs import ALL_REPAIRS, REPAIR_DESCRIPTIONS, Repair
from shortlist.ui.markdown import escape_markdown, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.widgets import show_change_button, show_revert_button

_MAX_ROWS_WITHOUT_SCROLLING = 6
_SCROLLING_HEIGHT_PIXELS = 300


def show_repairs(repairs: Sequence[Repair]) -> None:
    """Show the applied `repairs`, followed by those that the `undo` read option disables."""
    disabled_names = get_workspace().settings.reading.undo
    row_count = len(repairs) + len(disabled_names)
    if row_count == 0:
        return
    is_scrollable = row_count > _MAX_ROWS_WITHOUT_SCROLLING
    with st.container(border=True, gap="xsmall", height=_SCROLLING_HEIGHT_PIXELS if is_scrollable else "content"):
        st.markdown("**Automatic repairs**")
        for repair in repairs:
            with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
                st.markdown(f":green[:material/check:] {escape_markdown(repair.message)}", width="stretch", wrap=True)
                show_revert_button("Undo", repair.change, f"undo {repair.undo_names[0]} {repair.message}")
        for name in disabled_names:
            kind, _, column = name.partition(":")
            description = "every repair" if kind == ALL_REPAIRS else REPAIR_DESCRIPTIONS[kind]
            text = f":gray[:material/block: Disabled: {description}]"
            if column:
                text += f", in {format_code(column)}"
            changes = {"undo": tuple(other for other in disabled_names if other != name)}
            with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
                st.markdown(text, width="stretch", wrap=True)
                show_change_button("Apply again", changes, f"redo {name}", type="tertiary", icon=":material/redo:")
