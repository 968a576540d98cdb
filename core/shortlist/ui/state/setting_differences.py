"""Compare two `Settings` values, and format their differences for display."""

from collections.abc import Mapping
from dataclasses import fields
from typing import NamedTuple

from shortlist.families import FAMILIES
from shortlist.messages.phrases import format_quoted_list
from shortlist.settings import GOAL_LABELS, PAIR_LIST_SETTINGS, RULE_LABELS, Settings, get_setting_title
from shortlist.solvers.penalties import PENALTY_CHOICES

# The display label of each value, by setting name.
_VALUE_LABELS: dict[str, Mapping[str, str]] = {
    "rule": RULE_LABELS,
    "goal": GOAL_LABELS,
    "penalty": {name: penalty.label for name, penalty in PENALTY_CHOICES.items()},
    "family": {name: family.label for name, family in FAMILIES.items()},
}


class SettingDifference(NamedTuple):
    """One changed setting: its field `name`, its display `title`, and its two values as text."""

    name: str
    title: str
    before: str
    after: str


def diff_settings(before: Settings, after: Settings) -> list[SettingDifference]:
    """Return the fields that differ between `before` and `after`, in the order of their declaration."""
    differences = []
    for name in (field.name for field in fields(Settings)):
        old_value = getattr(before, name)
        new_value = getattr(after, name)
        if old_value == new_value:
            continue
        if name == "reading":
            old_text, new_text = "original", "changed"
        else:
            old_text, new_text = _format_value(name, old_value), _format_value(name, new_value)
        differences.append(SettingDifference(name, get_setting_title(name), old_text, new_text))
    return differences


def _format_value(name: str, value: object) -> str:
    """Format `value` of the setting `name` for display. None and empty collections give "none"."""
    if name == "reference" and isinstance(value, dict):
        value = tuple(f"{column}: {level}" for column, level in value.items())
    if name in ("ordered", "variable_groups") and isinstance(value, dict):
        value = tuple(f"{key}: {', '.join(items)}" for key, items in value.items())
    if isinstance(value, tuple) and name in PAIR_LIST_SETTINGS:
        return format_quoted_list([" × ".join(pair) for pair in value]) or "none"
    if isinstance(value, tuple | dict):
        return format_quoted_list([_format_value(name, item) for item in value]) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.4g}"
    if value is None:
        return "none"
    return _VALUE_LABELS.get(name, {}).get(str(value), str(value))
