"""The button that replaces an empty list by the best few candidates, and the one that reverts it."""

import streamlit as st

from shortlist.analysis.global_evidence import is_selection_unproven
from shortlist.report.signal_text import offer_best_candidates
from shortlist.selection.fitted import FittedSelection
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.widgets import show_change_button, show_revert_button


def show_best_candidates_control(selection: FittedSelection) -> None:
    """Offer the best few candidates if `selection` is empty, or its rule's λ if a manual λ shows unproven ones."""
    for hint in offer_best_candidates(selection):
        with st.container(horizontal=True, vertical_alignment="center"):
            show_change_button(hint.action, hint.change, "best candidates", icon=":material/list:")
            st.caption(escape_markdown(hint.message))
    if selection.settings.at_lambda is not None and is_selection_unproven(selection):
        show_revert_button("Back to the rule's list", {"at_lambda": None}, "revert best candidates")
