"""Controls for `ordered` and `variable_groups`. A draft changes no setting until it is applied."""

from collections.abc import Sequence

import streamlit as st

from shortlist.design.design import Design
from shortlist.design.level_order import sort_levels
from shortlist.messages.phrases import format_list
from shortlist.report.trend_tests import format_level_order
from shortlist.settings import get_setting_help, get_setting_title
from shortlist.terms.category_levels import MISSING_LEVEL, POOLED_LEVEL
from shortlist.ui.markdown import escape_markdown, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.widgets import MAX_OPTIONS, apply_draft, bind_view_state, filter_options, show_revert_button

# The keys of the drafts in the view state.
GROUP_NAME_DRAFT = "group name draft"
GROUP_MEMBERS_DRAFT = "group members draft"
_MAX_LISTED_MEMBERS = 10


def show_predictor_structure_controls(design: Design | None) -> None:
    """Show the controls for the ordered predictors and the variable groups of `design`, side by side."""
    if design is None:
        return
    left, right = st.columns(2, gap="large")
    with left:
        _show_group_control(design)
    with right:
        _show_order_control(design)


def _show_order_control(design: Design) -> None:
    """Show pickers of a categorical variable of `design` and of its levels, and the orders that the user has set."""
    terms = {term.name: term for term in design.encoding.categorical_terms[:MAX_OPTIONS]}
    orders = get_workspace().settings.ordered
    if terms:
        name_column, levels_column = st.columns([1, 2])
        first_name = next(iter(terms))
        title = get_setting_title("ordered")
        name = bind_view_state(
            name_column.selectbox, title, "ordered name", first_name, options=terms, help=get_setting_help("ordered")
        )
        term = terms.get(name, terms[first_name])
        order = list(design.settings.ordered.get(term.name, ()))
        levels = [level for level in (*term.levels, *term.pooled_levels) if level not in (MISSING_LEVEL, POOLED_LEVEL)]
        draft_key = f"ordered draft {term.name}"
        options = list(dict.fromkeys([*order, *sort_levels(sorted(levels), order)]))[:MAX_OPTIONS]
        with levels_column:
            draft = _show_draft_picker("Levels, low to high", draft_key, order, options, "Pick the lowest first")
        if draft != order and len(draft) > 1:
            changes = {"ordered": {**orders, term.name: draft}}
            st.button("Apply the order", key="apply ordered", on_click=apply_draft, args=(changes, draft_key))
    for name, ordered_levels in orders.items():
        _show_entry("ordered", name, format_level_order(ordered_levels))


def _show_group_control(design: Design) -> None:
    """Show the draft of a group of the candidates of `design`, and the groups that are in effect."""
    settings = get_workspace().settings
    groups = settings.variable_groups
    name_column, members_column = st.columns([1, 2])
    name = bind_view_state(
        name_column.text_input,
        get_setting_title("variable_groups"),
        GROUP_NAME_DRAFT,
        "",
        placeholder="Name",
        help=get_setting_help("variable_groups"),
        live=True,
    ).strip()
    unavailable = {column for other, members in groups.items() if other != name for column in members}
    unavailable |= {*settings.words, *settings.fixed_effects}
    columns = [column for column in design.encoding.source_columns if column not in unavailable]
    with members_column:
        members = _show_draft_picker("Members", GROUP_MEMBERS_DRAFT, [], columns, "Two or more columns")
    if len(members) > 1:
        st.button(
            "Replace the group" if name in groups else "Add the group",
            key="apply variable group",
            on_click=apply_draft,
            args=({"variable_groups": {**groups, name: members}}, GROUP_NAME_DRAFT, GROUP_MEMBERS_DRAFT),
            disabled=not name,
            help=None if name else "Name the group first.",
        )
    for group_name, group_members in groups.items():
        _show_entry("variable_groups", group_name, format_list(group_members, _MAX_LISTED_MEMBERS))


def _show_draft_picker(label: str, key: str, default: list[str], items: Sequence[str], placeholder: str) -> list[str]:
    """Show a multiselect of `items` with `label` and `placeholder`, and return its value in the order of picking.

    The value is stored under `key` in the view state, and is `default` until it is edited.
    """
    controls = get_workspace().view.controls
    if key in controls:  # the table or the settings may have changed since
        controls[key] = [item for item in controls[key] if item in items]
    picker_slot = st.container()  # above the search box that `filter_options` may render
    options = filter_options(items, controls.get(key, default), key)
    return bind_view_state(picker_slot.multiselect, label, key, default, options=options, placeholder=placeholder)


def _show_entry(setting: str, name: str, description: str) -> None:
    """Show the entry `name` of the mapping `setting` with its `description`, and a button that removes it."""
    remaining = {other: items for other, items in getattr(get_workspace().settings, setting).items() if other != name}
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(f"{format_code(name)}: {escape_markdown(description)}", width="content")
        show_revert_button("Remove", {setting: remaining}, f"remove {setting} {name}")
