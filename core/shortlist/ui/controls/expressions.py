"""Controls for `where` and `derive`. A draft is previewed as it is typed, and changes no setting until applied."""

import streamlit as st

from shortlist.detection.column_transforms import preview_expression
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.settings import get_setting_help, get_setting_title
from shortlist.transforms.derived_columns import FILTER_COLUMN
from shortlist.transforms.expressions.operations import FUNCTIONS
from shortlist.transforms.expressions.syntax import ExpressionError
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown, format_bullets, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.display import show_dataframe
from shortlist.ui.widgets import apply_draft, bind_view_state, show_revert_button

PREVIEW_ROWS = 5
# The keys of the drafts in the view state.
FILTER_DRAFT = "where draft"
NAME_DRAFT = "derive name draft"
EXPRESSION_DRAFT = "derive expression draft"
_SYNTAX_HELP = (
    "Put text and dates in 'single quotes', and a column name with spaces in \"double quotes\". Operators: "
    "`+ - * / ** %`, `= != < <= > >=`, `and`, `or`, `not`, `in (...)`, `between ... and`, `is null`. "
    f"Functions: {', '.join(sorted(FUNCTIONS))}."
)


def show_expression_controls(table: DataTable) -> None:
    """Show the row filter and the derived columns of `table` side by side."""
    left, right = st.columns(2, gap="large")
    with left:
        _show_filter_control(table)
    with right:
        _show_derived_column_control(table)


def _show_filter_control(table: DataTable) -> None:
    """Show the draft of `where` with its preview on `table`, and the filter that is in effect."""
    applied_text = get_workspace().settings.where or ""
    text = _show_draft_input(
        get_setting_title("where"),
        FILTER_DRAFT,
        applied_text,
        "age >= 18",
        f"{get_setting_help('where')} {_SYNTAX_HELP}",
    )
    if text and text != applied_text and _show_preview(table, text, None):
        st.button("Apply the filter", key="apply where", on_click=apply_draft, args=({"where": text}, FILTER_DRAFT))
    if applied_text:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"In effect: {format_code(applied_text)}", width="content")
            st.button(
                "Remove",
                key="remove where",
                on_click=apply_draft,
                args=({"where": None}, FILTER_DRAFT),
                type="tertiary",
                icon=":material/undo:",
            )


def _show_derived_column_control(table: DataTable) -> None:
    """Show the draft of a derived column with its preview on `table`, and the columns that are already derived."""
    expressions = get_workspace().settings.derive
    name_column, expression_column = st.columns([1, 2])
    with name_column:
        name = _show_draft_input("New column", NAME_DRAFT, "", "bmi", get_setting_help("derive"))
    with expression_column:
        text = _show_draft_input("Expression", EXPRESSION_DRAFT, "", "weight / height ** 2", _SYNTAX_HELP)
    if text and _show_preview(table, text, name or "New column"):
        st.button(
            "Replace the column" if name in expressions else "Add the column",
            key="apply derive",
            on_click=apply_draft,
            args=({"derive": {**expressions, name: text}}, NAME_DRAFT, EXPRESSION_DRAFT),
            disabled=not name,
            help=None if name else "Name the new column first.",
        )
    for derived_name, expression in expressions.items():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"{format_code(derived_name)} = {format_code(expression)}", width="content")
            remaining = {other: expressions[other] for other in expressions if other != derived_name}
            show_revert_button("Remove", {"derive": remaining}, f"remove derived {derived_name}")


def _show_draft_input(label: str, key: str, default: str, example: str, help_text: str) -> str:
    """Show a text box with `label`, `help_text` and the placeholder `example`, and return its stripped text.

    The text is stored under `key` in the view state, and is `default` until it is edited.
    """
    return bind_view_state(st.text_input, label, key, default, placeholder=example, help=help_text, live=True).strip()


def _show_preview(table: DataTable, text: str, name: str | None) -> bool:
    """Show what `text` gives on `table` as the column `name`, or as the filter if None. Return whether it is valid."""
    try:
        preview = preview_expression(table, get_workspace().settings, text, name)
    except InputError as error:
        st.error(_format_error(error, text), icon=":material/error:")
        return False
    st.caption(format_bullets(preview.sentences))
    rows = preview.frame.head(PREVIEW_ROWS)
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category").columns, "str"))
    if name is None:
        rows["Kept"] = rows.pop(FILTER_COLUMN).map({1: "yes", 0: "no"}).fillna("no: unknown")
    show_dataframe(rows.set_axis(rows.index + 1), "The first rows of the result")
    return True


def _format_error(error: InputError, text: str) -> str:
    """Return `error` as Markdown. For an error in the draft `text`, that is repeated with the fault highlighted."""
    if not isinstance(error, ExpressionError) or error.text != text:
        return format_error_message(error)
    start, stop = error.span
    fault = f":red-background[**{escape_markdown(text[start:stop])}**]"
    return f"{escape_markdown(text[:start])} {fault} {escape_markdown(text[stop:])}\n\n{escape_markdown(error.problem)}"
