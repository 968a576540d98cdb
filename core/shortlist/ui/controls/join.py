"""Controls that join a second table: its file, key and read options, and the identifiers that did not match."""

from collections.abc import Callable
from functools import partial
from typing import Any

import streamlit as st

from shortlist.io.options import FILE_OPTION_NAMES, READ_OPTION_HELP, READ_OPTION_TITLES, ReadOptions
from shortlist.io.table import DataTable, JoinSummary
from shortlist.messages.phrases import pluralize
from shortlist.ui.controls.read_options import show_layout_controls
from shortlist.ui.markdown import escape_markdown, format_code, format_code_list
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state.data_source import DataSource
from shortlist.ui.widgets import bind_widget, show_expander, show_uploader

MAX_LISTED_KEYS = 200


def show_join_controls(data_source: DataSource, options: ReadOptions, table: DataTable | None, key: str) -> None:
    """Show the uploader of a table to join to `data_source` and, once `options` name one, the join's controls.

    `table` is the current table, or None if the controls are for a load that failed. `key` prefixes the widget keys.
    """
    workspace = get_workspace()

    def join_table(name: str | None, content: bytes | None) -> None:
        if table is not None:
            workspace.discard_failed_load()
        workspace.join_table(name, content)

    def change_option(name: str, value: Any) -> None:
        if table is not None:
            workspace.discard_failed_load()
        workspace.reload_with_changes(**{name: value}, at_lambda=None)

    def show_text_input(name: str, label: str, placeholder: str) -> None:
        bind_widget(
            st.text_input,
            label,
            f"{key} {name}",
            getattr(options, name) or "",
            lambda text: change_option(name, text.strip() or None),
            placeholder=placeholder,
            help=READ_OPTION_HELP[name],
            width=300,
        )

    content = data_source.join_content
    if options.join is None or content is None:
        st.caption("A second table adds its columns to this one's rows, matched on an identifier that both have.")
        show_uploader(READ_OPTION_TITLES["join"], key, join_table, label_visibility="collapsed")
    if options.join is None:
        return
    with st.container(horizontal=True, vertical_alignment="bottom"):
        if content is not None:
            placeholder = f"Automatic ({table.options.join_on})" if table else "Automatic"
            show_text_input("join_on", f"Join {escape_markdown(options.join)} on", placeholder)
            if options.join_suffix or table is None:
                show_text_input("join_suffix", READ_OPTION_TITLES["join_suffix"], "None")
        st.button("Remove the join", key=f"{key} removed", type="tertiary", on_click=join_table, args=(None, None))
    summary = table.join_summary if table else None
    if table and summary:
        _show_unmatched_keys(table.name, summary)
    if content is not None and (expander := show_expander(READ_OPTION_TITLES["join_options"], f"{key} options")):
        with expander:
            second_table = summary.second_table if summary else None
            _show_second_table_options(content, options, second_table, partial(change_option, "join_options"), key)


def _show_unmatched_keys(first_table_name: str, summary: JoinSummary) -> None:
    """List the identifiers in `summary` that only the table `first_table_name`, or only the second table, has."""
    for table_name, keys in (
        (first_table_name, summary.unmatched_left_keys),
        (summary.second_table.name, summary.unmatched_right_keys),
    ):
        if keys:
            st.markdown(
                f"**{pluralize(len(keys), 'unmatched identifier')} in** {format_code(table_name)}: "
                f"{format_code_list(keys, MAX_LISTED_KEYS)}"
            )


def _show_second_table_options(
    content: bytes,
    options: ReadOptions,
    second_table: DataTable | None,
    on_change: Callable[[dict[str, Any]], object],
    key: str,
) -> None:
    """Show controls of `options.join_options` for the file `content`, and pass their new value to `on_change`.

    `second_table` supplies the detected values, or is None if the join failed. `key` prefixes the widget keys.
    """
    is_transposed = second_table is not None and second_table.options.transpose
    shown_values: dict[str, Any] = {"transpose": is_transposed, **options.join_options}
    shown_options = ReadOptions(**shown_values)

    def change_options(new_options: ReadOptions) -> None:
        new_values = {name: getattr(new_options, name) for name in FILE_OPTION_NAMES}
        changes = {name: value for name, value in new_values.items() if value != getattr(shown_options, name)}
        on_change({**options.join_options, **changes})

    show_layout_controls(content, shown_options, second_table, change_options, key, has_missing_codes=False)
