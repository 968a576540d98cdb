"""Controls that open a table, correct a failed load, and restore a recipe."""

from functools import partial
from itertools import batched

import streamlit as st

from shortlist.examples import EXAMPLES
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.persistence.recipe import read_recipe
from shortlist.ui.controls.join import show_join_controls
from shortlist.ui.controls.read_options import show_layout_controls, show_type_controls
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown, format_code
from shortlist.ui.server import hooks
from shortlist.ui.server.session import copy_workspace_from, get_workspace, list_other_tabs
from shortlist.ui.state.data_source import DataSource
from shortlist.ui.widgets import show_expander, show_uploader

MAX_OTHER_TABS = 6
EXAMPLES_PER_ROW = 5


def _handle_upload(name: str, content: bytes) -> None:
    """Load `content` as a table, or keep it as the pending recipe if `name` ends in ".json"."""
    if name.casefold().endswith(".json"):
        get_workspace().pending_recipe = read_recipe(content)
    else:
        get_workspace().open_file(content, name)


def show_file_picker() -> None:
    """Show the table uploader, a button for each file given with `--data`, and the built-in examples."""
    workspace = get_workspace()
    show_uploader("**Upload a table**", "table", _handle_upload)
    st.caption(
        "CSV or other delimited text (also gzipped), Excel, ODS, Parquet, Stata, SPSS or SAS, with one case per row. "
        "It needs no cleaning, and is sent only to the computer that runs this app. To restore an analysis, upload "
        "its recipe.json first."
    )
    if hooks.DATA_PATHS:
        st.markdown("**Or open a file named at launch**")
        with st.container(horizontal=True):
            for index, path in enumerate(hooks.DATA_PATHS):
                open_file = partial(workspace.open_file, path, path.name)
                label = escape_markdown(path.name)
                st.button(label, key=f"file {index}", icon=":material/description:", on_click=open_file)
    st.markdown("**Or try an example**")
    for row_examples in batched(EXAMPLES.items(), EXAMPLES_PER_ROW, strict=False):
        for column, (name, example) in zip(st.columns(EXAMPLES_PER_ROW), row_examples, strict=False):
            with column.container(border=True, height="stretch", gap="xsmall"):
                open_example = partial(workspace.open_example, example)
                st.button(example.label, key=f"example {name}", on_click=open_example, width="stretch")
                st.caption(example.description)


def _discard_pending_recipe() -> None:
    get_workspace().pending_recipe = None


def show_pending_recipe() -> None:
    """If a recipe was uploaded before its table, name that table, with buttons to apply or discard the recipe."""
    workspace = get_workspace()
    recipe = workspace.pending_recipe
    if recipe is None:
        return
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        st.markdown(
            ":primary[:material/receipt_long:] The recipe is waiting for its table. "
            f"Open {format_code(recipe.data_name)}, or another table with the same columns.",
            width="stretch",
        )
        if workspace.table is not None and recipe.settings.target in workspace.table.frame:
            st.button("Apply to this table", on_click=workspace.apply_recipe, args=(recipe,))
        st.button("Discard", type="tertiary", on_click=_discard_pending_recipe)


def show_undo_button() -> None:
    """Show a button that restores the previous table or read options, if there are any."""
    workspace = get_workspace()
    previous = workspace.previous_source
    if previous is None or workspace.data_source is None:
        return
    is_same_file = previous.source is workspace.data_source.source
    st.button(
        "Undo" if is_same_file else f"Back to {escape_markdown(previous.name)}",
        key="undo load",
        icon=":material/undo:",
        type="tertiary",
        help="Restore the previous table with its settings.",
        on_click=workspace.undo_load,
    )


def show_other_tabs() -> None:
    """Show a button for each of this browser's other tabs, open or closed, that copies its workspace."""
    other_tabs = list_other_tabs()[:MAX_OTHER_TABS]
    if not other_tabs:
        return
    with st.expander("Continue from another tab", icon=":material/tab_duplicate:"):
        for tab in other_tabs:
            if (table := tab.workspace.table) is not None:
                label = escape_markdown(table.name)
                if target := tab.workspace.settings.target:
                    label += f" · outcome: {escape_markdown(target)}"
                st.button(label, key=f"continue {id(tab)}", on_click=copy_workspace_from, args=(tab,))


def show_load_error() -> None:
    """If the pending load has failed, show its error, its suggested fixes, and the read options."""
    workspace = get_workspace()
    if workspace.pending_load is None:
        return
    data_source, job = workspace.pending_load
    if job.error is None:
        return
    options = data_source.settings.reading
    action = "read" if options.join is None else f"joined with {format_code(options.join)}"
    message = f"{format_code(data_source.name)} could not be {action}. {format_error_message(job.error)}"
    if workspace.table is not None:
        message += f"\n\nYour analysis of {format_code(workspace.table.name)} is unchanged."
    st.error(message, icon=":material/error:")
    with st.container(horizontal=True):
        for index, fix in enumerate(job.suggested_fixes):
            apply_fix = partial(workspace.reload_with_changes, **fix.change)
            st.button(escape_markdown(fix.action), key=f"fix {index}", on_click=apply_fix)
    if options.join is not None:
        show_join_controls(data_source, options, None, "pending join")
    options_column, dismiss_column = st.columns([9, 1])
    dismiss_column.button("Dismiss", key="dismiss load error", on_click=workspace.cancel_load)
    with options_column:
        table_label = "" if options.join is None else f" of {escape_markdown(data_source.name)}"
        if expander := show_expander(f"Change the read options{table_label}", "failed load options"):
            with expander:
                show_read_options(data_source, options, None)
                show_recipe_uploader("failed load recipe", is_for_failed_load=True)


def show_read_options(data_source: DataSource, options: ReadOptions, table: DataTable | None) -> None:
    """Show controls that reload `data_source` with changed `options`. `table` is None if it failed to load."""
    reload_table = get_workspace().reload_with_options
    show_layout_controls(data_source.source, options, table, reload_table)
    show_type_controls(options, table, reload_table)


def show_recipe_uploader(key: str, *, is_for_failed_load: bool = False) -> None:
    """Show the uploader `key` of a recipe.json for the current table or, if `is_for_failed_load`, the failed file."""

    def apply_recipe(name: str, content: bytes) -> None:
        recipe = read_recipe(content)
        if not is_for_failed_load:
            get_workspace().discard_failed_load()
        get_workspace().apply_recipe(recipe)

    st.caption("A recipe.json from the Export page restores every setting, and reports if this table differs.")
    show_uploader("Recipe", key, apply_recipe, label_visibility="collapsed")
