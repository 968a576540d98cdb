"""Check the columns that the settings name, and list those that are not candidate predictors."""

import difflib
from collections.abc import Collection, Mapping, Sequence

from shortlist.messages.errors import InputError
from shortlist.messages.notes import ExclusionCause, ExclusionReason
from shortlist.settings import (
    COLUMN_LIST_SETTINGS,
    COLUMN_ROLES,
    PAIR_LIST_SETTINGS,
    ROW_ORDER,
    VALIDATION_COLUMN_SETTINGS,
    Settings,
)

MIN_ROWS = 10
MAX_SUGGESTED_COLUMNS = 12
EXCLUDED_BY_USER = ExclusionReason(ExclusionCause.USER_EXCLUDED, "left out by you")
FIXED_EFFECT_REASON = ExclusionReason(ExclusionCause.SPECIAL_ROLE, "used as a fixed effect")


def check_column_names(
    columns: Collection[str], settings: Settings, unreadable_columns: Mapping[str, ExclusionReason] | None = None
) -> None:
    """Raise `InputError` if `settings` names a column that is not in `columns`, or gives the target a second role.

    `unreadable_columns` maps each column that the reader dropped to the reason.
    """
    unreadable_columns = unreadable_columns or {}
    role_columns = [
        name for role in (*COLUMN_ROLES, *VALIDATION_COLUMN_SETTINGS) if (name := getattr(settings, role)) is not None
    ]
    if settings.time == ROW_ORDER:
        role_columns.remove(ROW_ORDER)
    for name in [
        *role_columns,
        *settings.missing_in,
        *settings.reference,
        *settings.ordered,
        *(name for members in settings.variable_groups.values() for name in members),
        *(name for setting in COLUMN_LIST_SETTINGS for name in getattr(settings, setting)),
        *(name for setting in PAIR_LIST_SETTINGS for pair in getattr(settings, setting) for name in pair),
    ]:
        if name in unreadable_columns and name not in columns and name not in settings.exclude:
            raise InputError(
                f"The column '{name}' cannot be used ({unreadable_columns[name]}). Choose another.",
                code="column_unusable",
            )
        if name not in columns and name not in unreadable_columns:
            raise InputError(
                f"There is no column '{name}'. {_suggest_columns(name, list(columns))}", code="column_not_found"
            )
    for role, role_title in COLUMN_ROLES.items():
        if role != "target" and getattr(settings, role) == settings.target:
            raise InputError(
                f"'{settings.target}' is the outcome, so it cannot also be the {role_title}.",
                code="target_has_second_role",
            )
    if settings.target in settings.fixed_effects:
        raise InputError(
            f"'{settings.target}' is the outcome, so it cannot be in `fixed_effects`.", code="target_has_second_role"
        )
    if settings.target in settings.keep:
        raise InputError(
            f"'{settings.target}' is the outcome, so it cannot be forced in as a predictor. Remove it from `keep`.",
            code="target_has_second_role",
        )


def _suggest_columns(name: str, columns: Sequence[str]) -> str:
    """Return a sentence that offers the closest match to `name` in `columns`, or else lists the first columns."""
    columns_by_folded_name = {column.casefold(): column for column in columns}
    if matches := difflib.get_close_matches(name.casefold(), columns_by_folded_name, n=1):
        return f"Did you mean '{columns_by_folded_name[matches[0]]}'?"
    ending = ", ..." if len(columns) > MAX_SUGGESTED_COLUMNS else "."
    return f"Choose one of: {', '.join(columns[:MAX_SUGGESTED_COLUMNS])}{ending}"


def find_non_predictors(settings: Settings) -> dict[str, ExclusionReason]:
    """Map each column that `settings` excludes or gives a role to the reason, unless `keep` or `include` names it."""
    role_columns = {
        name: ExclusionReason(ExclusionCause.SPECIAL_ROLE, f"used as the {role_title}")
        for role, role_title in COLUMN_ROLES.items()
        if (name := getattr(settings, role)) not in (None, ROW_ORDER)
    }
    required_columns = {*settings.keep, *settings.include} - {settings.target}
    role_columns = {name: reason for name, reason in role_columns.items() if name not in required_columns}
    role_columns |= dict.fromkeys(settings.fixed_effects, FIXED_EFFECT_REASON)
    return dict.fromkeys(settings.exclude, EXCLUDED_BY_USER) | role_columns


def check_row_count(row_count: int, settings: Settings) -> None:
    """Raise `InputError`, naming `settings.target`, if `row_count` usable rows are fewer than `MIN_ROWS`."""
    if row_count < MIN_ROWS:
        raise InputError(
            f"Only {row_count} rows have a value for '{settings.target}', which is too few rows to "
            f"cross-validate. Use a table with at least {MIN_ROWS}, or choose another outcome.",
            code="too_few_rows",
        )
