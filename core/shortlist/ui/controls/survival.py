"""Controls for a survival outcome's entry time, strata and competing events."""

from functools import partial

import pandas as pd
import streamlit as st

from shortlist.design.outcome import MAX_CLASSES, find_level
from shortlist.messages.phrases import pluralize
from shortlist.terms.category_levels import count_levels
from shortlist.ui.server.session import get_workspace
from shortlist.ui.widgets import bind_setting_widget, build_option_arguments, change_setting, show_column_picker

_COLUMN_SETTINGS = ("entry", "strata")


def show_survival_controls(status: pd.Series, predictor_columns: list[str]) -> None:
    """Show, beside the outcome, the survival settings that are in use.

    `status` holds the observed values of the outcome, and the column pickers offer `predictor_columns`.
    """
    settings = get_workspace().settings
    if settings.duration is None:
        return
    names = [name for name in _COLUMN_SETTINGS if getattr(settings, name)]
    level_counts = dict(sorted(count_levels(status).items()))
    level_counts.pop(find_level(level_counts, settings.event or "") or "", None)
    has_competing_choice = settings.competing is not None and len(level_counts) < MAX_CLASSES
    if not (names or has_competing_choice):
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in names:
            show_column_picker(name, predictor_columns)
        if has_competing_choice:
            labels = {level: f"{level} ({pluralize(count, 'row')})" for level, count in level_counts.items()}
            levels = [level for requested in settings.competing or () if (level := find_level(labels, requested))]
            bind_setting_widget(
                st.multiselect,
                "competing",
                levels,
                partial(change_setting, "competing"),
                **build_option_arguments(labels),
                placeholder="None: all are censored",
            )


def show_unused_survival_controls(predictor_columns: list[str]) -> None:
    """Show pickers of `predictor_columns` for the entry time and strata of a survival outcome that lacks them."""
    settings = get_workspace().settings
    names = [name for name in _COLUMN_SETTINGS if getattr(settings, name) is None]
    if settings.duration is not None and names:
        with st.container(horizontal=True):
            for name in names:
                show_column_picker(name, predictor_columns, width=300)
