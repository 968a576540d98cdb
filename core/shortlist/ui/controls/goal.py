"""Controls for the goal of the analysis, and for the variable whose effect is to be estimated."""

import streamlit as st

from shortlist.design.design import Design
from shortlist.messages.phrases import format_quoted_list
from shortlist.settings import GOAL_LABELS
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.widgets import bind_setting_widget, build_option_arguments, show_column_picker

_EFFECT_GOAL = "effect"
# The key in the view state for the value that `keep` had when `_EFFECT_GOAL` was chosen.
_EARLIER_KEEP_KEY = "keep before effect goal"


def show_goal_controls(design: Design) -> None:
    """Show the goal picker, with a picker of the variables of `design` to force in or a list of those that are."""
    settings = get_workspace().settings
    bind_setting_widget(st.selectbox, "goal", settings.goal, _change_goal, **build_option_arguments(GOAL_LABELS))
    if settings.goal == _EFFECT_GOAL:
        columns = list(dict.fromkeys(design.linear_design.encoding.source_columns[: design.candidate_count]))
        show_column_picker("keep", columns, placeholder="Choose a variable", label="Estimate the effect of")
        st.caption(
            "It is forced in, and listed first with an ordinary 95% interval, adjusted for the other candidates. "
            "Choose it before you look at the results, and exclude any column that it may itself affect."
        )
    elif settings.keep:
        st.caption(f"Forced in on the Data page: {escape_markdown(format_quoted_list(settings.keep))}.")


def _change_goal(goal: str) -> None:
    """Set `goal`. On leaving the goal of one variable's effect, release the variables that were forced in under it."""
    workspace = get_workspace()
    keep = workspace.settings.keep
    earlier_keep = workspace.view.controls.pop(_EARLIER_KEEP_KEY, keep)
    if goal == _EFFECT_GOAL:
        workspace.view.controls[_EARLIER_KEEP_KEY] = keep
    elif workspace.settings.goal == _EFFECT_GOAL:
        keep = tuple(name for name in keep if name in earlier_keep)
    change_settings(goal=goal, keep=keep)
