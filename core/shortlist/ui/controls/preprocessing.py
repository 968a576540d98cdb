"""Controls for how the columns are preprocessed: the columns that are set aside, pooling and missing-value codes."""

from functools import partial

import streamlit as st

from shortlist.design.design import Design
from shortlist.messages.notes import ExclusionCause
from shortlist.settings import Settings
from shortlist.ui.markdown import escape_markdown, format_code, format_code_list
from shortlist.ui.server.session import get_workspace
from shortlist.ui.widgets import bind_setting, show_revert_button, show_search_box

MAX_EXCLUDED_COLUMNS_SHOWN = 20
_MAX_MISSING_CODE_COLUMNS_SHOWN = 8
# The `include` setting cannot override an exclusion with one of these causes.
_UNOVERRIDABLE_CAUSES = (
    ExclusionCause.SPECIAL_ROLE,
    ExclusionCause.CONSTANT,
    ExclusionCause.EMPTY,
    ExclusionCause.RARE_LEVELS,
)


def show_excluded_columns(design: Design) -> None:
    """List the columns that `design` excludes with their reasons, then those that the user has included anyway."""
    settings = get_workspace().settings
    columns = list(design.excluded_columns)
    if not columns:
        st.caption("No column is set aside: every column but the outcome is a candidate.")
    if len(columns) > MAX_EXCLUDED_COLUMNS_SHOWN:
        placeholder = f"Search {len(columns):,} columns; {MAX_EXCLUDED_COLUMNS_SHOWN} are shown"
        query = show_search_box(placeholder, "find excluded columns").casefold()
        columns = [column for column in columns if query in column.casefold()]
    for column in columns[:MAX_EXCLUDED_COLUMNS_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"{format_code(column)} · {escape_markdown(design.excluded_columns[column])}", width="content")
            _show_include_button(design, settings, column)
    for column in settings.include[:MAX_EXCLUDED_COLUMNS_SHOWN]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"{format_code(column)} · brought back by you", width="content")
            changes = {"include": tuple(other for other in settings.include if other != column)}
            show_revert_button("Set aside again", changes, f"exclude {column}")


def _show_include_button(design: Design, settings: Settings, column: str) -> None:
    """Show a button that makes `column`, excluded from `design`, a candidate, if a change of `settings` can do so."""
    cause = design.excluded_columns[column].cause
    key = f"include {column}"
    if cause is ExclusionCause.USER_EXCLUDED:
        remaining_columns = tuple(other for other in settings.exclude if other != column)
        show_revert_button("Bring back", {"exclude": remaining_columns}, key)
    elif cause is ExclusionCause.FREE_TEXT:
        show_revert_button("Encode as bag of words", {"words": (*settings.words, column)}, key)
    elif cause not in _UNOVERRIDABLE_CAUSES and column not in design.table.set_aside and column not in settings.include:
        show_revert_button("Bring back", {"include": (*settings.include, column)}, key)


def show_advanced_options() -> None:
    """Show the pooling threshold, and the per-column missing-value codes."""
    bind_setting(
        partial(st.number_input, value=None), "pool_below", min_value=1, step=1, placeholder="Automatic", width=300
    )
    if codes_by_column := get_workspace().settings.missing_in:
        codes = sorted({code for column_codes in codes_by_column.values() for code in column_codes})
        codes_text = ", ".join(f"{code:g}" for code in codes)
        columns_text = format_code_list(list(codes_by_column), _MAX_MISSING_CODE_COLUMNS_SHOWN, separator=", ")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"Treated as missing: {codes_text}, in {columns_text}.", width="content")
            show_revert_button("Undo", {"missing_in": {}}, "undo missing")
