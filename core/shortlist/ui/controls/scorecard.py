"""The inputs that scale the scorecard. None of them refits the model."""

import streamlit as st

from shortlist.settings import BASE_ODDS_RANGE, BASE_SCORE_RANGE, POINTS_TO_DOUBLE_RANGE
from shortlist.ui.widgets import bind_setting

_LIMITS_AND_STEP_BY_SETTING = {
    "points_to_double": (POINTS_TO_DOUBLE_RANGE, 5.0),
    "base_score": (BASE_SCORE_RANGE, 50.0),
    "base_odds": (BASE_ODDS_RANGE, 1.0),
}


def show_scorecard_controls() -> None:
    """Show an input for each setting of the scorecard's scale."""
    with st.container(horizontal=True):
        for name, ((low, high), step) in _LIMITS_AND_STEP_BY_SETTING.items():
            bind_setting(st.number_input, name, min_value=low, max_value=high, step=step, format="%g", width=220)
