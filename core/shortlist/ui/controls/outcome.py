"""Controls for the outcome's family, and for the settings that each family requires."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import streamlit as st

from shortlist.design.design import Design
from shortlist.design.outcome import MAX_CLASSES, infer_column_order
from shortlist.detection.outcome_hints import find_rare_class_hints, suggest_survival_outcome
from shortlist.families import FAMILIES, Family
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.messages.notes import SettingsHint
from shortlist.messages.phrases import pluralize
from shortlist.terms.category_levels import count_levels, is_missing_value
from shortlist.ui.controls.survival import show_survival_controls
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import change_settings, get_workspace
from shortlist.ui.state.outcome_families import get_family_changes, infer_outcome_family, list_suitable_families
from shortlist.ui.views.questions import show_question
from shortlist.ui.widgets import (
    MAX_FILTERED_OPTIONS,
    bind_setting,
    bind_setting_widget,
    build_option_arguments,
    change_setting,
    show_change_button,
    show_column_picker,
    show_expander,
)

_COLUMN_SETTINGS = ("duration", "exposure", "trials")


def show_outcome_controls(frame: pd.DataFrame, design: Design | None, predictor_columns: list[str]) -> None:
    """Show the family picker and that family's settings for the outcome in `frame`.

    `design` is None while it is being built or if the settings are invalid. The column pickers offer
    `predictor_columns`. If the outcome looks like part of a survival pair, only that question is shown
    until it is answered.
    """
    settings = get_workspace().settings
    if design and (question := next(suggest_survival_outcome(design), None)):
        show_question(question)
        return
    column = _get_observed_outcome(frame)
    labels = {family.name: family.label for family in list_suitable_families(column)}
    family = design.outcome.family if design else infer_outcome_family(column, settings)
    if family is None and len(labels) == 1:
        family = FAMILIES[next(iter(labels))]
    if family is not None:
        labels[family.name] = family.label
    if not labels:
        return

    def change_family(family_name: str) -> None:
        change_settings(**get_family_changes(frame, settings.target, family_name))

    with st.container(horizontal=True, vertical_alignment="bottom"):
        bind_setting_widget(
            st.selectbox,
            "family",
            family.name if family else None,
            change_family,
            **build_option_arguments(labels),
            index=None,
            required=True,
            width=230,
        )
        if family is None:
            return
        if "event" in family.setting_names:
            _show_event_picker(column, design.outcome.event if design else settings.event)
        _show_family_settings(family, predictor_columns)
    if "duration" in family.setting_names:
        show_survival_controls(column, predictor_columns)
    if "order" in family.setting_names:
        level_counts = count_levels(column)
        if len(level_counts) <= MAX_CLASSES:
            table = get_workspace().table
            value_codes = table.value_codes.get(settings.target) if table else None
            known_order = family.levels or settings.order or infer_column_order(column, value_codes) or ()
            _show_order_editor(level_counts, known_order, is_confirmed=design is not None)


def find_outcome_error_hints(frame: pd.DataFrame) -> list[SettingsHint]:
    """Return the hints about rare classes of a multinomial outcome in `frame`, for when no design can be built."""
    settings = get_workspace().settings
    column = _get_observed_outcome(frame)
    family = infer_outcome_family(column, settings)
    is_multinomial = family is not None and family.is_categorical and not family.is_ordered
    if not is_multinomial or settings.frequency or column.nunique() > MAX_CLASSES:
        return []
    return list(find_rare_class_hints(frame, settings, column))


def _get_observed_outcome(frame: pd.DataFrame) -> pd.Series:
    """Return the outcome column of `frame` without its missing values and missing-value codes."""
    settings = get_workspace().settings
    column = mask_missing_codes(frame[[settings.target]], settings.missing_in)[settings.target]
    return column[~is_missing_value(column)]


def _show_event_picker(column: pd.Series, event: str | None) -> None:
    """Show a picker of the event among the most frequent levels of `column`, with `event` selected."""
    level_counts = count_levels(column)
    levels = sorted(level_counts, key=level_counts.__getitem__, reverse=True)[:MAX_FILTERED_OPTIONS]
    if event and event not in levels:
        levels.append(event)
    change_event = partial(change_setting, "event")
    bind_setting_widget(st.selectbox, "event", event, change_event, options=levels, index=None, required=True)


def _show_family_settings(family: Family, predictor_columns: list[str]) -> None:
    """Show the controls for the column, power and log settings that `family` accepts.

    The column pickers offer `predictor_columns`.
    """
    for name in _COLUMN_SETTINGS:
        if name in family.setting_names:
            show_column_picker(name, predictor_columns)
    if family.is_relative and "duration" not in family.setting_names:
        show_column_picker("strata", predictor_columns)
    if "power" in family.setting_names:
        bind_setting_widget(
            st.number_input,
            "power",
            get_workspace().settings.power or family.parameters["power"],
            lambda power: change_settings(power=round(power, 2)),
            min_value=1.05,
            max_value=1.95,
            step=0.05,
        )
    if "log_outcome" in family.setting_names:
        bind_setting(st.toggle, "log_outcome")


def _show_order_editor(level_counts: dict[str, int], known_order: Sequence[str], is_confirmed: bool) -> None:
    """Show buttons that reorder the levels in `level_counts`, starting from `known_order` followed by the rest.

    Unless `is_confirmed`, the editor starts open, with a button that accepts the displayed order.
    """
    order = tuple(dict.fromkeys([*(level for level in known_order if level in level_counts), *level_counts]))
    title = f"From low to high: {escape_markdown(' < '.join(order))}"
    expander = show_expander(title, "order", default=not is_confirmed)
    if not expander:
        return
    with expander.container(gap="xxsmall"):
        for index, level in enumerate(order):
            with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
                row_count_text = pluralize(level_counts[level], "row")
                st.markdown(f"{escape_markdown(level)} :gray[· {row_count_text}]", width="stretch")
                for label, icon, new_index in (
                    ("Up", "arrow_upward", index - 1),
                    ("Down", "arrow_downward", index + 1),
                ):
                    show_change_button(
                        label,
                        {"order": _move_level(order, level, new_index)},
                        f"{label} {level}",
                        type="tertiary",
                        icon=f":material/{icon}:",
                        disabled=not 0 <= new_index < len(order),
                    )
    with expander.container(horizontal=True):
        if not is_confirmed:
            show_change_button("Use this order", {"order": order}, "use order", type="primary")
        show_change_button("Reverse", {"order": order[::-1]}, "reverse order", icon=":material/swap_vert:")


def _move_level(order: tuple[str, ...], level: str, new_index: int) -> tuple[str, ...]:
    """Return `order` with `level` moved to `new_index`."""
    other_levels = [other for other in order if other != level]
    return (*other_levels[:new_index], level, *other_levels[new_index:])
