"""The table of column roles: one row for each role that is in use, whether it was chosen or detected."""

from collections import Counter
from functools import partial

import streamlit as st

from shortlist.design.design import Design
from shortlist.settings import COLUMN_LIST_SETTINGS, COLUMN_ROLES, ROW_ORDER, get_setting_help, get_setting_title
from shortlist.ui.markdown import format_code_list
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.widgets import bind_setting_widget, bind_view_state, filter_options, show_column_picker

# The settings that the table offers, in its order. Each names one column, or is in `COLUMN_LIST_SETTINGS`.
ROLES = ("group", "time", "fixed_effects", "weights", "frequency", "categories", "words", "keep", "exclude")
_PERMANENT_ROLES = ("group", "keep", "exclude")
# The repair that detects a role, and which clearing that role therefore disables.
_REPAIR_KIND_BY_ROLE = {"group": "subjects", "time": "series"}
_ADDED_ROLE_KEY = "added role"
_MAX_NAMES_SHOWN = 4
_LABEL_WIDTH_PIXELS = 150


def show_roles_table(design: Design | None, predictor_columns: list[str]) -> None:
    """Show each role in use with a picker of `predictor_columns`, and what was detected in `design`, if it is built."""
    workspace = get_workspace()
    settings = design.settings if design else workspace.settings
    used_roles = {role for role in ROLES if getattr(settings, role) or _describe_detection(design, role)}
    if workspace.view.controls.get(_ADDED_ROLE_KEY) in used_roles:
        del workspace.view.controls[_ADDED_ROLE_KEY]
    used_roles.update(_PERMANENT_ROLES)
    with st.container(border=True, gap="xsmall"):
        rows_slot = st.container(gap="xsmall")  # above the one search box that `filter_options` may render
        columns = filter_options(predictor_columns, [], "roles")
        with rows_slot:
            for role in ROLES:
                if role in used_roles or role == workspace.view.controls.get(_ADDED_ROLE_KEY):
                    _show_role_row(role, design, columns)
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(_describe_candidates(design), width="stretch")
            bind_view_state(
                st.selectbox,
                "Add a role",
                _ADDED_ROLE_KEY,
                None,
                options=[role for role in ROLES if role not in used_roles],
                format_func=get_setting_title,
                index=None,
                placeholder="Add a role",
                label_visibility="collapsed",
                width=200,
            )


def _show_role_row(role: str, design: Design | None, predictor_columns: list[str]) -> None:
    """Show the title of `role`, its picker of `predictor_columns`, and a caption on what `design` detected."""
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        st.markdown(get_setting_title(role), help=get_setting_help(role), width=_LABEL_WIDTH_PIXELS)
        with st.container(gap="xxsmall"):
            if role in COLUMN_LIST_SETTINGS:
                show_column_picker(role, predictor_columns, label_visibility="collapsed")
            else:
                column = getattr(design.settings if design else get_workspace().settings, role)
                options = [*predictor_columns, ROW_ORDER] if role == "time" else predictor_columns
                bind_setting_widget(
                    st.selectbox,
                    role,
                    column,
                    partial(_assign_role, role, design),
                    options=filter_options(options, [column] if column else [], role),
                    index=None,
                    placeholder="None",
                    label_visibility="collapsed",
                )
            if caption := _describe_detection(design, role):
                st.caption(caption)


def _assign_role(role: str, design: Design | None, column: str | None) -> None:
    """Give `role` to `column`. If `column` is None, also disable the repair that detected the role in `design`."""
    undo = get_workspace().settings.reading.undo
    if column is None and design is not None:
        undo += tuple(
            repair.kind for repair in design.resolution.repairs if repair.kind == _REPAIR_KIND_BY_ROLE.get(role)
        )
    change_settings(**{role: column}, undo=undo)


def _describe_detection(design: Design | None, role: str) -> str:
    """Return Markdown on the columns to which `design` gave `role` automatically, or an empty string."""
    if design is None:
        return ""
    requested = getattr(design.resolution.requested_settings, role)
    effective = getattr(design.settings, role)
    if role not in COLUMN_LIST_SETTINGS:
        structure = design.structure
        codes = {"group": structure.groups, "time": structure.times}.get(role)
        if codes is None or requested:
            return ""
        return "Detected from the data" if effective else f"Detected: {structure.source_label}"
    if role == "exclude":
        role_columns = {getattr(design.settings, name) for name in COLUMN_ROLES}
        role_columns.update(design.settings.fixed_effects)
        effective = [name for name in design.excluded_columns if name not in role_columns]
    requested_names = set(requested)
    names = [name for name in effective if name not in requested_names]
    return f"Detected: {format_code_list(names, _MAX_NAMES_SHOWN, separator=', ')}" if names else ""


def _describe_candidates(design: Design | None) -> str:
    """Return the number of candidates of each kind in `design`, as a sentence."""
    if design is None:
        return "The other columns are candidates."
    labels = {"number": "numeric", "category": "categorical", "date": "date"}
    counts = Counter(labels.get(kind, kind) for kind in design.encoding.variable_kinds)
    return f"Candidates: {', '.join(f'{count:,} {label}' for label, count in counts.items())}"
