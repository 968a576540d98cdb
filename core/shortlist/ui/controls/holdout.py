"""Controls that hold out rows by the values of a column."""

import pandas as pd
import streamlit as st

from shortlist.design.holdout import is_ordered_column
from shortlist.terms.category_levels import count_levels
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.widgets import MAX_FILTERED_OPTIONS, bind_setting, bind_setting_widget, show_column_picker


def show_holdout_controls(frame: pd.DataFrame, predictor_columns: list[str]) -> None:
    """Show a picker of the holdout column among `predictor_columns`, and a control for its values in `frame`."""
    settings = get_workspace().settings
    left, right = st.columns(2, gap="large")
    with left:
        show_column_picker("holdout", predictor_columns)
    if settings.holdout not in frame:
        return
    column = frame[settings.holdout]
    if settings.holdout_from is not None or (is_ordered_column(column) and not settings.holdout_levels):
        bind_setting_widget(
            right.text_input,
            "holdout_from",
            settings.holdout_from or "",
            lambda text: change_settings(holdout_from=text or None),
            placeholder="The last fifth",
        )
    else:
        levels = sorted(count_levels(column.dropna()))[:MAX_FILTERED_OPTIONS]
        placeholder = "The rarer of the two" if len(levels) == 2 else "Choose its values"
        options = list(dict.fromkeys([*levels, *settings.holdout_levels]))
        bind_setting(right.multiselect, "holdout_levels", options=options, placeholder=placeholder)
