"""Controls that map the outcome values of an evaluation table to those of the model."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from shortlist.design.outcome import MAX_CLASSES, format_level_counts
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.widgets import bind_widget, build_option_arguments, show_expander
from shortlist.validation.outcome_values import OutcomeMap, OutcomeValues, UnmappedOutcomeError

# The option for no value of the model. A level is never empty text.
_LEAVE_OUT = ""

type MapCallback = Callable[[OutcomeMap], object]


def show_unmapped_outcome(error: UnmappedOutcomeError, on_change: MapCallback) -> None:
    """Show `error` as a question, with the pickers that answer it. `on_change` receives the new `outcome_map`."""
    with st.container(border=True):
        st.markdown(f":orange[:material/help:] {format_error_message(error)}")
        if error.values:
            _show_value_pickers(error.values, on_change)


def show_outcome_map(values: OutcomeValues | None, on_change: MapCallback) -> None:
    """Show an expander with the pickers for any `values`. `on_change` receives the new `outcome_map`."""
    if values and (expander := show_expander("Outcome values", "outcome values")):
        with expander:
            _show_value_pickers(values, on_change)


def _show_value_pickers(values: OutcomeValues, on_change: MapCallback) -> None:
    """Show a picker of the model's value for each of the first `values`, and pass each new map to `on_change`."""
    labels = {value: value for value in values.model_values} | {_LEAVE_OUT: "Leave these rows out"}

    def change_value(value: str, choice: str) -> None:
        on_change({**values.mapping, value: choice or None})

    with st.container(horizontal=True):
        for value, row_count in sorted(values.row_counts.items())[:MAX_CLASSES]:
            bind_widget(
                st.selectbox,
                f"Count {escape_markdown(format_level_counts({value: row_count}))} as",
                f"outcome value {value}",
                (values.mapping[value] or _LEAVE_OUT) if value in values.mapping else None,
                partial(change_value, value),
                **build_option_arguments(labels),
                index=None,
                required=True,
                width=240,
            )
