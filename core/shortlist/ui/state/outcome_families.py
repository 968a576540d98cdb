"""Determine which model families apply to an outcome column, without building a design."""

import pandas as pd

from shortlist.design.outcome import MAX_CLASSES, resolve_outcome
from shortlist.detection.survival_columns import find_survival_columns, get_pair_with_target
from shortlist.families import FAMILIES, Family
from shortlist.messages.errors import InputError
from shortlist.settings import Settings
from shortlist.utils.known_words import is_known_word

# The maximum number of distinct values for a numeric column to be offered as categorical, or as a survival status.
MAX_NUMERIC_CLASSES = 12
MAX_STATUS_LEVELS = 6


def infer_outcome_family(column: pd.Series, settings: Settings) -> Family | None:
    """Return the family in `settings`, or else the one detected from `column`, or None if detection fails.

    Unlike building a design, this succeeds even if another setting of the outcome is invalid.
    """
    if settings.family in FAMILIES:
        return FAMILIES[settings.family]
    try:
        return resolve_outcome(column.dropna(), Settings(target=settings.target, event=settings.event)).family
    except InputError:
        return None


def get_family_changes(frame: pd.DataFrame, target: str, family_name: str) -> dict[str, str]:
    """Return the changes of settings that select `family_name` for the column `target` of `frame`.

    For survival, if `target` is the time or the status of a detected pair, the changes name both columns.
    """
    if "duration" in FAMILIES[family_name].setting_names:
        pair = get_pair_with_target(find_survival_columns(frame, target), target)
        if pair:
            return {"target": pair.status, "family": family_name, "duration": pair.time}
    return {"family": family_name}


def list_suitable_families(column: pd.Series) -> list[Family]:
    """Return the families that are plausible for the type and the observed values of the outcome `column`."""
    values = column.dropna()
    is_numeric = column.dtype.kind in "fiub"

    def is_suitable(family: Family) -> bool:
        if "duration" in family.setting_names:
            return is_known_word("follow_up_name", str(column.name)) or values.nunique() <= MAX_STATUS_LEVELS
        if "event" in family.setting_names:
            return not is_numeric or values.nunique() <= MAX_NUMERIC_CLASSES
        if family.is_categorical:
            return 2 < values.nunique() <= (MAX_NUMERIC_CLASSES if is_numeric else MAX_CLASSES)
        if not is_numeric or values.empty:
            return is_numeric
        y = values.to_numpy(float)
        try:
            family.validate_outcome(y, str(column.name))
        except InputError:
            return False
        return family.is_plausible_for(y)

    return list(filter(is_suitable, FAMILIES.values()))
