"""Controls for `ReadOptions`, shared by the analysed table and the rows to score."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import streamlit as st

from shortlist.io.formats.workbook import WORKBOOK_FORMATS
from shortlist.io.loading import TableSource, list_sheet_names
from shortlist.io.options import COLUMN_TYPES, DECIMAL_NAMES, READ_OPTION_TITLES, SEPARATOR_NAMES, ReadOptions
from shortlist.io.table import DataTable
from shortlist.ui.widgets import Widget, bind_widget, build_option_arguments, filter_options

# Reloads the file with the given options.
type ReloadCallback = Callable[[ReadOptions], object]

_AUTOMATIC = "auto"
_CONTROL_WIDTH_PIXELS = 190
_ENCODINGS = ("utf-8", "utf-16", "cp1252", "cp1250", "cp1251", "gb18030", "big5", "shift_jis", "euc_kr")
# By option name: the label of each value in its selectbox.
_SELECTBOXES: dict[str, dict[Any, str]] = {
    "separator": {delimiter: name for name, delimiter in SEPARATOR_NAMES.items()},
    "decimal": {mark: name for name, mark in DECIMAL_NAMES.items()},
    "encoding": {name: name for name in _ENCODINGS},
    "day_first": {True: "day first", False: "month first"},
}
_TEXT_ONLY_OPTIONS = ("separator", "encoding")


def show_layout_controls(
    source: TableSource,
    options: ReadOptions,
    table: DataTable | None,
    reload_table: ReloadCallback,
    key: str = "reading",
    has_missing_codes: bool = True,
) -> None:
    """Show the controls for every read option that applies to `source`, except the column types and the join.

    Args:
        source: The file.
        options: The user's current overrides.
        table: The table loaded with `options`, whose detected values are shown; None if it is not available.
        reload_table: Called with the new options after a change.
        key: The prefix of the widget keys.
        has_missing_codes: Whether to show the missing-value codes, which a joined table shares with the first.
    """
    detected_options = table.options if table else ReadOptions()
    file_format = table.format if table else None

    def change_option(name: str, value: Any) -> None:
        changes: dict[str, Any] = {name: None if value == _AUTOMATIC else value}
        if name == "sheet":
            changes["header_row"] = None  # it referred to the previous sheet
        reload_table(replace(options, **changes))

    def bind_option(widget: Widget, title: str, name: str, value: Any, /, **widget_options: Any) -> None:
        bind_widget(widget, title, f"{key} {name}", value, partial(change_option, name), **widget_options)

    def show_selectbox(name: str, labels: dict[Any, str]) -> None:
        value = getattr(options, name)
        if value is None:
            detected = getattr(detected_options, name)
            labels = {_AUTOMATIC: _format_automatic_label(labels.get(detected, detected))} | labels
            value = _AUTOMATIC
        else:
            labels = {_AUTOMATIC: "Automatic"} | labels | {value: labels.get(value, str(value))}
        title = READ_OPTION_TITLES[name]
        bind_option(st.selectbox, title, name, value, width=_CONTROL_WIDTH_PIXELS, **build_option_arguments(labels))

    with st.container(horizontal=True):
        sheet_names = table.sheets if table else list_sheet_names(source)
        if sheet_names:
            show_selectbox("sheet", {name: name for name in sheet_names})
        for name, labels in _SELECTBOXES.items():
            if file_format in ("text", None) or name not in _TEXT_ONLY_OPTIONS:
                show_selectbox(name, labels)
        if file_format in ("text", *WORKBOOK_FORMATS, None):
            bind_option(
                partial(st.number_input, value=None),
                READ_OPTION_TITLES["header_row"],
                "header_row",
                options.header_row,
                min_value=0,
                step=1,
                placeholder=_format_automatic_label(detected_options.header_row),
                help="The line that holds the column names, from 1. Use 0 if there is none.",
                width=_CONTROL_WIDTH_PIXELS,
            )
    if has_missing_codes:
        bind_option(
            st.multiselect,
            "Missing-value codes, in any column",
            "missing_codes",
            list(options.missing_codes),
            options=list(options.missing_codes),
            accept_new_options=True,
            placeholder="Type a code, such as -999",
            width=395,
        )
    with st.container(horizontal=True, gap="medium"):
        bind_option(st.toggle, "Transpose: variables are in rows", "transpose", options.transpose)
        bind_option(st.toggle, "Keep all rows, even totals and footnotes", "keep_all_rows", options.keep_all_rows)
        if file_format in WORKBOOK_FORMATS or options.skip_hidden_rows:
            bind_option(st.toggle, "Skip hidden rows", "skip_hidden_rows", options.skip_hidden_rows)


def _format_automatic_label(detected: object) -> str:
    """Return the label "Automatic", followed by the `detected` value in parentheses unless it is None."""
    return "Automatic" if detected is None else f"Automatic ({detected})"


def show_type_controls(options: ReadOptions, table: DataTable | None, reload_table: ReloadCallback) -> None:
    """Show one picker of the columns of `table` per column type, bound to `options.column_types`.

    If `table` is None, the pickers accept typed names. A change calls `reload_table` with the new options.
    """
    type_by_column = dict(options.column_types)
    names = [*table.frame.columns.tolist(), *table.set_aside] if table else []

    def change_columns_of_type(column_type: str, selected: list[str]) -> None:
        other_types = {name: other for name, other in type_by_column.items() if other != column_type}
        reload_table(replace(options, column_types=other_types | dict.fromkeys(selected, column_type)))

    for layout_column, column_type in zip(st.columns(len(COLUMN_TYPES)), COLUMN_TYPES, strict=True):
        selected = [name for name, other in type_by_column.items() if other == column_type]
        with layout_column:
            picker_slot = st.container()  # above the search box that `filter_options` may render
            bind_widget(
                picker_slot.multiselect,
                f"Read as {column_type}",
                f"reading {column_type}",
                selected,
                partial(change_columns_of_type, column_type),
                options=filter_options(names, selected, f"type {column_type}"),
                accept_new_options=table is None,
                placeholder="Columns",
            )
