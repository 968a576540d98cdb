"""Controls for the column transforms that the user requests: expressions, splitting and count normalization."""

from functools import partial

import streamlit as st

from shortlist.io.table import DataTable
from shortlist.transforms.table import get_source_table
from shortlist.ui.controls.expressions import show_expression_controls
from shortlist.ui.server.session import get_workspace
from shortlist.ui.widgets import bind_setting, bind_setting_widget, change_setting, filter_options


def show_transform_controls(table: DataTable) -> None:
    """Show `where` and `derive`, then `split` and `normalize`, which name the columns of `table` as it was read."""
    show_expression_controls(table)
    settings = get_workspace().settings
    frame = get_source_table(table).frame
    left, right = st.columns(2, gap="large")
    with left:
        picker_slot = st.container()  # above the search box that `filter_options` may render
        text_columns = frame.select_dtypes("category").columns.tolist()
        options = filter_options(text_columns, settings.split, "split")
        bind_setting(picker_slot.multiselect, "split", options=options, placeholder="None")
    with right:
        ranges = list(settings.normalize or ())
        bind_setting_widget(
            partial(st.multiselect, accept_new_options=True),
            "normalize",
            ranges,
            partial(change_setting, "normalize"),
            options=ranges,
            placeholder="Type a range of columns: FIRST..LAST",
        )
