"""Apply a change of settings, and reset the other settings that it contradicts or invalidates."""

from collections.abc import Collection, Mapping
from itertools import permutations
from typing import Any

from shortlist.design.column_roles import check_column_names
from shortlist.design.outcome import FAMILY_OPTIONS
from shortlist.detection.column_transforms import transform_table
from shortlist.io.table import DataTable
from shortlist.messages.notes import ExclusionReason
from shortlist.settings import (
    COLUMN_LIST_SETTINGS,
    COLUMN_ROLES,
    PAIR_LIST_SETTINGS,
    SAMPLE_SIZE_SETTINGS,
    VALIDATION_COLUMN_SETTINGS,
    Settings,
    list_referenced_columns,
)
from shortlist.solvers.penalties import PENALTY_CHOICES
from shortlist.utils.known_words import is_known_word
from shortlist.validation.term_comparison import NO_TERM_REQUESTS

NO_OUTCOME = ""  # the value of `target` until the user has chosen one
TEXTBOOK_MODEL = {"penalty": "lasso", "rule": "1se", "at_lambda": None, "shapes": False, **NO_TERM_REQUESTS}
DEFAULT_MODEL = {name: getattr(Settings, name) for name in TEXTBOOK_MODEL}
_FAMILY_SPECIFIC_DEFAULTS = {name: getattr(Settings, name) for name in (*FAMILY_OPTIONS, "measure", "horizons")}
_HOLDOUT_DEFAULTS = {"holdout_levels": (), "holdout_from": None}
# No item may be in both lists of a pair.
_DISJOINT_LISTS = (
    ("exclude", "keep"),
    ("exclude", "include"),
    ("categories", "words"),
    ("straight", "curved"),
    ("pairs", "no_pairs"),
    ("increasing", "decreasing"),
)
# The settings that require a column to be a predictor, with the verb that a notice uses for each.
_INCLUSION_VERBS = {"keep": "forced in", "include": "included"}


def apply_changes(settings: Settings, **changes: Any) -> Settings:
    """Return `settings` with `changes` applied, and with each earlier setting that they invalidate reset."""
    resets: dict[str, Any] = {}
    if changes.get("target", settings.target) != settings.target:
        resets |= _build_column_removal(settings, {changes["target"]}) | _FAMILY_SPECIFIC_DEFAULTS | {"family": "auto"}
    if changes.get("family", settings.family) != settings.family:
        resets |= _FAMILY_SPECIFIC_DEFAULTS
    if changes.get("event", settings.event) != settings.event:
        resets["competing"] = None
    for name, opposite_name in (*_DISJOINT_LISTS, *map(reversed, _DISJOINT_LISTS)):
        if name in changes:
            opposite_items = resets.get(opposite_name, getattr(settings, opposite_name))
            resets[opposite_name] = tuple(item for item in opposite_items if item not in changes[name])
    for name, opposite_name in (*permutations(("group", "time")), *permutations(SAMPLE_SIZE_SETTINGS)):
        if changes.get(name) is not None:
            resets[opposite_name] = None
    if changes.get("holdout", settings.holdout) != settings.holdout:
        resets |= _HOLDOUT_DEFAULTS
    if "penalty" in changes and not PENALTY_CHOICES[changes["penalty"]].is_sparse:
        resets["max_variables"] = None
    if settings.at_lambda is not None or changes.get("at_lambda") is not None:
        resets["max_variables"] = None  # a manual λ overrides the limit, whose input is then shown empty
    new_settings = settings.replace(**resets | changes)
    if "at_lambda" in changes or new_settings.matches_through_stage("curve", settings):
        return new_settings
    # A manually chosen λ is meaningless on a different cross-validation curve.
    return new_settings.replace(at_lambda=None)


def get_recommended_changes(settings: Settings, recommended: Mapping[str, Any]) -> dict[str, Any]:
    """Return the changes to `settings` that adopt the `recommended` ones.

    For the Elastic Net, an `l1_ratio` of 0 or 1 is also reset, since it would give Ridge or the Lasso.
    """
    changes = dict(recommended)
    if PENALTY_CHOICES[recommended["penalty"]].l1_ratio is None and settings.l1_ratio in (0, 1):
        changes["l1_ratio"] = Settings.l1_ratio
    return changes


def find_unsatisfiable_choices(
    settings: Settings, excluded_columns: Mapping[str, ExclusionReason]
) -> tuple[dict[str, Any], list[str]]:
    """Find the columns in `settings.keep` or `settings.include` that are nevertheless in `excluded_columns`.

    Returns:
        The changes that remove those columns from both settings, and one notice per column.
    """
    changes: dict[str, Any] = {}
    notice_by_column = {}
    for name, verb in _INCLUSION_VERBS.items():
        columns = getattr(settings, name)
        changes[name] = tuple(column for column in columns if column not in excluded_columns)
        for column in columns:
            if column in excluded_columns:
                notice_by_column[column] = f"'{column}' cannot be {verb} ({excluded_columns[column]})."
    return changes, list(notice_by_column.values())


def restrict_to_columns(settings: Settings, columns: Collection[str]) -> tuple[Settings, list[str]]:
    """Return `settings` without references to columns that are not in `columns`, and the names of those columns."""
    absent_columns = [column for column in list_referenced_columns(settings) if column not in columns]
    missing_codes = {column: codes for column, codes in settings.missing_in.items() if column in columns}
    settings = settings.replace(**_build_column_removal(settings, set(absent_columns)), missing_in=missing_codes)
    if settings.target not in columns:
        settings = apply_changes(settings, target=NO_OUTCOME)
    return settings, absent_columns


def update_transforms(table: DataTable, old_settings: Settings, settings: Settings) -> tuple[DataTable, Settings]:
    """Return `table` with the transforms of `settings`, and `settings` without the columns that those remove.

    `table` has the transforms of `old_settings`. If the read options differ, it is unchanged, as it will be reloaded.

    Raises:
        InputError: If `settings` names a column that `table` lacks, or requests an invalid transform.
    """
    columns = table.frame.columns
    if any(name not in columns for name in list_referenced_columns(settings)):
        check_column_names(columns, settings)  # a picker accepts typed names
    if settings.reading != old_settings.reading or settings.matches_through_stage("design", old_settings):
        return table, settings
    table = transform_table(table, settings)
    return table, restrict_to_columns(settings, table.frame.columns)[0]


def _build_column_removal(settings: Settings, columns: set[str]) -> dict[str, Any]:
    """Return the changes that remove `columns` from every field of `settings` except `target` and `missing_in`."""
    changes: dict[str, Any] = {
        role: None
        for role in (*COLUMN_ROLES, *VALIDATION_COLUMN_SETTINGS)
        if role != "target" and getattr(settings, role) in columns
    }
    if settings.holdout in columns:
        changes |= _HOLDOUT_DEFAULTS
    for name in COLUMN_LIST_SETTINGS:
        changes[name] = tuple(column for column in getattr(settings, name) if column not in columns)
    for name in PAIR_LIST_SETTINGS:
        changes[name] = tuple(pair for pair in getattr(settings, name) if columns.isdisjoint(pair))
    changes["reference"] = {column: level for column, level in settings.reference.items() if column not in columns}
    changes["ordered"] = {column: levels for column, levels in settings.ordered.items() if column not in columns}
    remaining_members = {
        name: [column for column in members if column not in columns]
        for name, members in settings.variable_groups.items()
    }
    changes["variable_groups"] = {name: members for name, members in remaining_members.items() if len(members) > 1}
    return changes


def guess_outcome_column(columns: Collection[str]) -> str:
    """Return the only one of `columns` with a conventional outcome name such as "y", or else `NO_OUTCOME`."""
    matches = [column for column in columns if is_known_word("outcome_name", column)]
    return matches[0] if len(matches) == 1 else NO_OUTCOME
