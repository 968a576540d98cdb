"""Controls that add or remove splines and interactions, with their effect on the cross-validation error."""

from collections.abc import Sequence

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.design.design import Design
from shortlist.report import summary_text, tables
from shortlist.terms import SplineTerm
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.views.sections import show_block
from shortlist.ui.widgets import bind_setting, bind_widget, change_setting, filter_options, show_revert_button
from shortlist.validation.term_comparison import NO_TERM_REQUESTS

# A spline is identified by its variable, and an interaction by its sorted pair of variables.
type TermKey = str | tuple[str, ...]

MAX_TERM_BUTTONS = 40


def _show_winsorization_button(analysis: Analysis) -> None:
    """Show a button that turns winsorization off if `analysis` reports winsorized values, or back on if it is off."""
    if summary_text.describe_winsorized_values(analysis):
        show_revert_button("Turn off winsorization", {"winsorize": False}, "disable winsorization")
    elif analysis.settings.shapes and not analysis.settings.winsorize:
        show_revert_button("Turn on winsorization", {"winsorize": True}, "enable winsorization")


def show_outlier_controls(analysis: Analysis) -> None:
    """Show the winsorization button, then the down-weighted rows of `analysis` with a button for down-weighting.

    The page calls this directly below its note on the winsorized values.
    """
    _show_winsorization_button(analysis)
    for sentence in summary_text.describe_downweighted_rows(analysis):
        st.caption(escape_markdown(sentence))
        show_revert_button("Turn off down-weighting", {"downweight": False}, "disable downweighting")
    if analysis.settings.shapes and not analysis.settings.downweight:
        show_revert_button("Turn on down-weighting", {"downweight": True}, "enable downweighting")


def _list_active_splines(analysis: Analysis) -> list[TermKey]:
    """Return the selected variables of `analysis` that are splines with at least one knot."""
    selection = analysis.selection
    term_by_variable = selection.design.encoding.term_by_variable
    terms = {name: term_by_variable[name] for name in selection.selected}
    return [name for name, term in terms.items() if isinstance(term, SplineTerm) and term.knots]


def _list_active_interactions(analysis: Analysis) -> list[TermKey]:
    """Return the selected interactions of `analysis` as sorted pairs, the form that `Settings` stores."""
    return [tuple(sorted(pair)) for pair in analysis.selection.interactions]


def _format_term(term: TermKey) -> str:
    """Return the name of `term` as escaped Markdown."""
    return escape_markdown(term if isinstance(term, str) else " × ".join(term))


def show_term_controls(design: Design | None, analysis: Analysis | None) -> None:
    """Show the controls for splines and interactions, beside a comparison with the automatic and linear terms.

    If `design` or `analysis` is None, as after an invalid request, the requested terms can still be removed.
    """
    workspace = get_workspace()
    settings = workspace.settings
    controls_column, comparison_column = st.columns(2, gap="large")
    with controls_column:
        with st.container(horizontal=True, vertical_alignment="center"):
            bind_setting(st.toggle, "shapes")
            if settings != settings.replace(**NO_TERM_REQUESTS):
                show_revert_button("Reset terms", NO_TERM_REQUESTS, "reset terms")

        splines = _list_active_splines(analysis) if analysis else None
        _show_term_buttons("Splines", splines, "curved", "straight")
        if design is not None:
            _show_term_picker("Add a spline: pick a variable", "curved", design.encoding.linear_names, 1)

        interactions = _list_active_interactions(analysis) if analysis else None
        _show_term_buttons("Interactions", interactions, "pairs", "no_pairs")
        if design is not None:
            term_by_variable = design.encoding.term_by_variable
            variables = [name for name in design.variables if term_by_variable[name].can_interact]
            _show_term_picker("Add an interaction: pick two variables", "pairs", variables, 2)
    if analysis is not None:
        with comparison_column:
            comparison = poll_job(workspace.submit_term_comparison(analysis), "term comparison")
            if comparison is not None:
                show_block(tables.build_shape_comparison_table(comparison))


def _add_term(setting_name: str, term: TermKey) -> None:
    """Append `term` to the setting `setting_name`, read at call time because an earlier click may have changed it."""
    change_setting(setting_name, (*getattr(get_workspace().settings, setting_name), term))


def _remove_term(setting_name: str, term: TermKey) -> None:
    """Remove `term` from the current value of the setting `setting_name`."""
    terms = getattr(get_workspace().settings, setting_name)
    change_setting(setting_name, tuple(other for other in terms if other != term))


def _show_term_buttons(title: str, active_terms: list[TermKey] | None, add_setting: str, exclude_setting: str) -> None:
    """Show a button that excludes each requested or active term, and one that allows each excluded term again.

    Args:
        title: The label of the row.
        active_terms: The terms in the fitted model, or None if there is no fit.
        add_setting: The setting that lists the requested terms: "curved" or "pairs".
        exclude_setting: The setting that lists the excluded terms: "straight" or "no_pairs".
    """
    settings = get_workspace().settings
    terms = list(dict.fromkeys([*getattr(settings, add_setting), *(active_terms or ())]))
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        has_no_terms = active_terms is not None and not terms
        st.markdown(f"**{title}:** none" if has_no_terms else f"**{title}:**", width="content")
        for term in terms[:MAX_TERM_BUTTONS]:
            label = _format_term(term)
            if active_terms is not None and term not in active_terms:
                label += " (not in the model)"
            st.button(
                label,
                key=f"remove {add_setting} {term}",
                on_click=_add_term,
                args=(exclude_setting, term),
                icon=":material/close:",
                icon_position="right",
                help="Remove this term",
            )
        for term in getattr(settings, exclude_setting)[:MAX_TERM_BUTTONS]:
            st.button(
                f"~~{_format_term(term)}~~",
                key=f"allow {add_setting} {term}",
                on_click=_remove_term,
                args=(exclude_setting, term),
                icon=":material/undo:",
                type="tertiary",
                help="You removed this term. Allow it again",
            )


def _show_term_picker(label: str, setting_name: str, variables: Sequence[str], arity: int) -> None:
    """Show a picker that adds a term to `setting_name` once `arity` of `variables` are picked, and then clears.

    `label` is displayed as the placeholder.
    """
    controls = get_workspace().view.controls
    key = f"add {setting_name}"

    def handle_pick(picked: list[str]) -> None:
        if len(picked) < arity:
            controls[key] = picked
        else:
            controls[key] = []
            _add_term(setting_name, picked[0] if arity == 1 else tuple(sorted(picked[:arity])))

    picked = controls.get(key, [])
    with st.container(gap="xsmall"):
        picker_slot = st.container()  # above the search box that `filter_options` may render
        bind_widget(
            picker_slot.multiselect,
            label,
            key,
            picked,
            handle_pick,
            options=filter_options(variables, picked, key),
            placeholder=label,
            label_visibility="collapsed",
            filter_mode="contains",
            select_all=False,
        )
