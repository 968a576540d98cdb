"""Controls that define the reported effects: each categorical variable's reference level, and the focal variable."""

import streamlit as st

from shortlist.design.design import Design
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.widgets import MAX_OPTIONS, bind_setting_widget, bind_view_state


def show_reference_controls(design: Design | None) -> None:
    """Show pickers of a categorical variable of `design` and of its reference level, if there is such a variable."""
    term_by_name = {term.name: term for term in design.encoding.categorical_terms} if design else {}
    if not term_by_name:
        return
    names = list(term_by_name)[:MAX_OPTIONS]
    left, right = st.columns(2, gap="large")
    name = bind_view_state(left.selectbox, "Categorical variable", "reference variable", names[0], options=names)
    levels = term_by_name.get(name, term_by_name[names[0]]).levels  # the reference level is first
    reference_levels = get_workspace().settings.reference
    bind_setting_widget(
        right.selectbox,
        "reference",
        levels[0],
        lambda level: change_settings(reference={**reference_levels, name: level}),
        options=sorted(levels[:MAX_OPTIONS]),
    )
