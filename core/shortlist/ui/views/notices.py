"""Notices that any page may show: a lost session, differences from a recipe, and rejected settings."""

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.settings import Settings
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace, show_action_error
from shortlist.ui.state.setting_differences import diff_settings
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.widgets import show_change_button

STATE_LOST_MESSAGE = (
    "This tab's session was lost: Shortlist was restarted, or the tab was disconnected for too long. "
    "Open the table again. If you saved its recipe.json, upload that first to restore your settings."
)


def _show_warning(sentences: list[str]) -> None:
    """Show `sentences` in one warning box, one per line."""
    st.warning("  \n".join(map(escape_markdown, sentences)), icon=":material/warning:")


def show_notices() -> None:
    """Show the lost-session warning, the workspace's notices and the last widget error, where there are any."""
    workspace = get_workspace()
    if workspace.is_state_lost:
        st.warning(STATE_LOST_MESSAGE, icon=":material/history:")
    if workspace.notices:
        _show_warning(workspace.notices)
    show_action_error()


def check_restored_selection(analysis: Analysis, confirm: bool = False) -> None:
    """If the settings were restored from a recipe, warn of each way in which `analysis` differs from it.

    With `confirm`, also show a success message if the selection is the same.
    """
    workspace = get_workspace()
    recipe = workspace.restored_recipe
    if recipe is None:
        return
    name = "recipe differences"
    job = workspace.submit_for_analysis(
        analysis, name, lambda _: recipe.describe_replay_differences(analysis), "Checking against the recipe"
    )
    differences = poll_job(job, name)
    if differences is None:
        return
    if unreported := [sentence for sentence in differences if sentence not in workspace.notices]:
        _show_warning(unreported)
    elif confirm and analysis.settings == recipe.settings:
        table_clause = "" if differences else " on its original table"
        message = f"The recipe's settings are restored{table_clause}, and select the same variables."
        st.success(message, icon=":material/check:")


def show_reset_buttons() -> None:
    """Show a reset button for each non-default setting, most recently changed first.

    They follow an error message, because the control of the offending setting may be on another page.
    """
    workspace = get_workspace()
    settings = workspace.settings
    defaults = Settings(target=settings.target, reading=settings.reading)
    differences = diff_settings(defaults, settings)
    if not differences:
        return
    recency_rank = {name: rank for rank, name in enumerate(workspace.changed_settings)}
    differences.sort(key=lambda difference: recency_rank.get(difference.name, len(recency_rank)))
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown("Reset a setting:", width="content")
        for name, title, _, value_text in differences:
            label = f"{title}: {escape_markdown(value_text)}"
            show_change_button(label, {name: getattr(defaults, name)}, f"reset {name}", icon=":material/close:")
