"""Panels: find the units among the fixed effects, and ask whether a forced variable is compared within units."""

import pandas as pd

from shortlist.design.fixed_effects import FixedEffects, find_level_error
from shortlist.design.outcome import Outcome
from shortlist.detection.column_sample import list_edge_columns, sample_columns, sample_row_runs
from shortlist.detection.group_column import MIN_GROUP_LEVELS, find_panel_time
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import FixableInputError, SettingsHint, SettingsQuestion, build_fix
from shortlist.settings import Settings
from shortlist.utils.known_words import is_known_word

# The name in `undo` that declines the question. Recipes before version 3 are given it.
WITHIN_UNITS = "within_units"
# With fewer rows per level, a row's deviation from its level's mean reveals those of the level's other rows.
MIN_ROWS_PER_SPLIT_LEVEL = 10


def list_fixed_effect_units(frame: pd.DataFrame, settings: Settings) -> tuple[list[str], list[str]]:
    """Return the fixed effects of `settings` whose levels have one row of `frame` per time, and those with few rows."""
    units = [name for name in settings.fixed_effects if frame[name].nunique() >= MIN_GROUP_LEVELS]
    units = [name for name in units if not _is_time_column(frame[name])]
    return (
        [name for name in units if _find_panel_time(frame, name, settings)],
        [name for name in units if len(frame) < MIN_ROWS_PER_SPLIT_LEVEL * frame[name].nunique()],
    )


def ask_about_within_comparison(
    frame: pd.DataFrame, outcome: Outcome, requested: Settings, settings: Settings, log: MessageLog
) -> None:
    """Ask for fixed effects if a forced column of `frame` varies within the groups, which no term controls for.

    `settings` is `requested` after detection. If the user named the group, the question is only a hint in `log`.
    Nothing is asked if the family of `outcome` cannot have that many fixed effects.

    Raises:
        FixableInputError: If the group was detected.
    """
    unit = settings.group
    if unit is None or settings.fixed_effects or not settings.reading.is_repair_enabled(WITHIN_UNITS):
        return
    if not settings.keep or unit in settings.keep or settings.duration:
        return
    varying_unit_counts = (frame[list(settings.keep)].groupby(frame[unit], observed=True).nunique() > 1).sum()
    # Fixed effects would leave no estimate of a forced column that is constant within every unit.
    if not varying_unit_counts.all() or find_level_error(FixedEffects.from_frame(frame, outcome, (unit,)), outcome):
        return

    treatment = settings.keep[0]
    unit_count = frame[unit].nunique()
    message = (
        f"Should '{treatment}' be compared within each '{unit}'? It varies in {varying_unit_counts.iloc[0]:,} of "
        f"{unit_count:,} groups ({len(frame):,} rows). Fixed effects control for all that is constant in a '{unit}'. "
        "Without them, its effect includes the differences between them, and can even change sign."
    )
    fixes = [build_fix(f"Compare within '{unit}'", fixed_effects=(unit,))]
    time = _find_panel_time(frame, unit, settings)
    if time and _can_add_time_effects(frame, outcome, (unit, time), settings):
        action = f"Compare within '{unit}' and '{time}' ({frame[time].nunique():,} values)"
        fixes.insert(0, build_fix(action, fixed_effects=(unit, time)))
    first_fix, *other_fixes = fixes
    if requested.group is not None:
        log.hints.append(SettingsHint(WITHIN_UNITS, message, first_fix.action, first_fix.change, urgent=True))
        return
    other_fixes.append(build_fix("Use no fixed effects", undo=(*requested.reading.undo, WITHIN_UNITS)))
    question = SettingsQuestion(WITHIN_UNITS, message, first_fix.action, first_fix.change, others=tuple(other_fixes))
    raise FixableInputError(
        f"{message} Set `fixed_effects`, or add '{WITHIN_UNITS}' to `undo`.",
        question.choices,
        code="within_units_undecided",
    )


def _is_time_column(column: pd.Series) -> bool:
    """Return whether `column` holds dates, or is named like a time."""
    return column.dtype.kind == "M" or is_known_word("time_name", str(column.name))


def _find_panel_time(frame: pd.DataFrame, unit: str, settings: Settings) -> str | None:
    """Return a column of `frame` that no level of `unit` repeats, preferably a time, and not in `settings.keep`."""
    names = list_edge_columns(frame, {unit, settings.target, *settings.keep})
    names.sort(key=lambda name: not _is_time_column(frame[name]))
    unit_sample, *columns = sample_columns(frame, [unit, *names], sample_row_runs(len(frame)))
    time = find_panel_time(unit_sample, columns)
    return time.name if time else None


def _can_add_time_effects(frame: pd.DataFrame, outcome: Outcome, names: tuple[str, str], settings: Settings) -> bool:
    """Return whether `outcome` allows the unit and time `names` of `frame`, and `settings.keep` varies at a time."""
    varies_within_times = (frame[list(settings.keep)].groupby(frame[names[1]], observed=True).nunique() > 1).any()
    return varies_within_times.all() and not find_level_error(FixedEffects.from_frame(frame, outcome, names), outcome)
