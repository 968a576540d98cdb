"""Controls for the Elastic Net's L1 ratio."""

import streamlit as st

from shortlist.settings import Settings
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.widgets import bind_setting, bind_widget


def show_l1_ratio_controls() -> None:
    """Show a toggle that cross-validates `l1_ratio` and, while it is off, a slider from 0 to 1."""
    l1_ratio = get_workspace().settings.l1_ratio
    is_cross_validated = l1_ratio == "cv"
    bind_widget(
        st.toggle,
        "Choose the L1 ratio by cross-validation",
        "cross-validate l1_ratio",
        is_cross_validated,
        lambda is_on: change_settings(l1_ratio="cv" if is_on else Settings.l1_ratio),
    )
    if is_cross_validated:
        return
    bind_setting(st.slider, "l1_ratio", min_value=0.0, max_value=1.0, step=0.05)
    if l1_ratio == 0:
        st.caption("With this ratio it is Ridge, which drops no variable.")
    elif l1_ratio == 1:
        st.caption("With this ratio it is the Lasso.")
