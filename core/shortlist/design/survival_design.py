"""Resolve a survival or matched outcome's entry times, strata and competing events, and encode them in `y`."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from shortlist.design.event_level import score_event_label
from shortlist.design.outcome import Outcome, find_level, format_level_counts
from shortlist.families.cox import Cox
from shortlist.families.survival_outcome import COMPETING, ENTRY, STRATUM, replace_columns
from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list
from shortlist.messages.notes import DataNote, FixableInputError, build_fix
from shortlist.messages.phrases import pluralize
from shortlist.settings import COLUMN_ROLES, Settings
from shortlist.terms.category_levels import count_levels, factorize_levels
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.known_words import is_known_word

_MAX_SINGLE_LEVEL_FIXES = 4


def resolve_survival_design(frame: pd.DataFrame, outcome: Outcome, settings: Settings) -> Outcome:
    """Return `outcome` with the entry, strata and competing levels that `settings` gives for the rows of `frame`.

    Raises:
        FixableInputError: If the status has a level that may compete, and `settings.competing` is None.
        InputError: If `settings.competing` names the event, or a level that does not occur.
    """
    family = outcome.family
    if not isinstance(family, Cox):
        return outcome
    other_counts = dict(sorted(count_levels(frame[outcome.name]).items()))
    other_counts.pop(str(outcome.event))
    if settings.competing is None and (candidates := _find_competing_candidates(other_counts)):
        raise _build_competing_question(outcome, other_counts, candidates)
    competing_levels = []
    for requested in settings.competing or ():
        level = find_level(other_counts, requested)
        if level is None:
            raise InputError(
                f"`competing` names '{requested}', but apart from the event '{outcome.event}', the status "
                f"'{outcome.name}' has only {format_text_list(other_counts) or 'no level'}. Correct or remove it.",
                code="competing_level_not_found",
            )
        competing_levels.append(level)
    family = replace(
        family,
        has_entry=settings.entry is not None,
        stratum_levels=tuple(sorted(count_levels(frame[settings.strata]))) if settings.strata else (),
        competing_levels=tuple(sorted(set(competing_levels))),
    )
    return replace(outcome, family=family)


def _find_competing_candidates(other_levels: Collection[str]) -> list[str]:
    """Return those of the non-event `other_levels` that may be competing events: none if there is only one level."""
    if len(other_levels) < 2:
        return []
    return [
        level
        for level in other_levels
        if level != "0" and score_event_label(level) >= 0 and not is_known_word("unknown", level)
    ]


def _build_competing_question(
    outcome: Outcome, other_counts: Mapping[str, int], candidates: list[str]
) -> FixableInputError:
    """Return the question which `candidates` compete with the event of `outcome`. `other_counts` has the row counts."""
    choices = [[level] for level in candidates[:_MAX_SINGLE_LEVEL_FIXES]]
    if 1 < len(candidates) < len(other_counts):
        choices.insert(0, candidates)
    fixes = [
        build_fix(
            f"Competing: {format_level_counts({level: other_counts[level] for level in levels})}",
            competing=tuple(levels),
        )
        for levels in choices
    ]
    return FixableInputError(
        f"Besides the event '{outcome.event}', '{outcome.name}' has {format_level_counts(other_counts)}. Does any of "
        "them prevent the event, as death from another cause does? Counting such rows as censored overstates every "
        "absolute risk. Name those levels in `competing`, or set it to an empty list if all of them are censored.",
        [*fixes, build_fix("All are censored", competing=())],
        code="competing_required",
    )


def describe_survival_design(outcome: Outcome, settings: Settings) -> list[DataNote]:
    """Return notes on what the entry times of `settings` and the competing events of `outcome` imply."""
    notes = []
    if settings.entry:
        text = (
            f"Each row is at risk only after its '{settings.entry}'. The rows have no common start, so validation "
            "gives the C-index, the calibration slope and risk groups, but no accuracy by a horizon."
        )
        notes.append(DataNote(text))
    if competing_levels := outcome.family.parameters.get("competing_levels"):
        text = (
            f"In '{outcome.name}', {format_text_list(competing_levels)} competes with the event. Hazard ratios are "
            "cause-specific, and absolute risks are cumulative incidences."
        )
        notes.append(DataNote(text))
    return notes


def read_survival_outcome(
    frame: pd.DataFrame, is_event: FloatArray, outcome: Outcome, settings: Settings
) -> FloatArray:
    """Return the `y` of the survival or matched `outcome`, from `is_event` and the `settings`' columns of `frame`.

    Raises:
        InputError: If a time is invalid, or a row enters after its end.
    """
    times = read_times(frame[settings.duration], "duration") if settings.duration else np.ones(len(frame))
    parameters = outcome.family.parameters
    values_by_column: dict[int, FloatArray | float] = {}
    if settings.entry:
        entry = values_by_column[ENTRY] = read_times(frame[settings.entry], "entry")
        if (is_reversed := entry > times).any():
            index = int(np.argmax(is_reversed))
            raise InputError(
                f"The entry time '{settings.entry}' is after the follow-up time '{settings.duration}' in "
                f"{pluralize(int(is_reversed.sum()), 'row')}, first in data row {frame.index[index] + 1:,} "
                f"({entry[index]:g} and {times[index]:g}). Correct or remove such rows. `duration` must be the row's "
                "end on the scale of `entry`, not its length.",
                code="entry_after_exit",
            )
    if settings.strata:
        codes = encode_strata(frame[settings.strata], parameters.get("stratum_levels", ()))
        values_by_column[STRATUM] = codes.astype(float)
    if competing_levels := parameters.get("competing_levels"):
        codes, levels = factorize_levels(frame[outcome.name])
        values_by_column[COMPETING] = np.array([level in competing_levels for level in levels], float)[codes]
    y = np.column_stack([times, is_event])
    return replace_columns(y, values_by_column) if values_by_column else y


def encode_strata(column: pd.Series, known_levels: tuple[str, ...]) -> IntArray:
    """Return the index in `known_levels` of each cell of `column`. Other levels get consecutive codes after those."""
    code_by_level = {level: code for code, level in enumerate(known_levels)}
    code_by_label = {normalize_level(level): code for level, code in code_by_level.items()}
    codes, levels = factorize_levels(column)
    level_codes = np.array(
        [code_by_level.get(level, code_by_label.get(normalize_level(level), -1)) for level in levels], np.int64
    )
    is_unknown = level_codes < 0
    level_codes[is_unknown] = len(known_levels) + np.arange(is_unknown.sum())
    return level_codes[codes]


def read_times(column: pd.Series, role: str) -> FloatArray:
    """Return `column`, which has the `role` "duration" or "entry", as floats. Missing values stay NaN.

    Raises:
        InputError: Unless `column` is numeric, finite and non-negative.
    """
    if column.dtype.kind not in "fiu":
        meaning = "the event or the last contact" if role == "duration" else "the beginning of the row's time at risk"
        raise InputError(
            f"The {COLUMN_ROLES[role]} '{column.name}' is not a number. Give the time from the start to {meaning}, "
            "such as in days.",
            code=f"{role}_not_numeric",
        )
    times = column.to_numpy(np.float64)
    is_invalid = (times < 0) | np.isinf(times)
    if is_invalid.any():
        raise InputError(
            f"The {COLUMN_ROLES[role]} '{column.name}' is negative or infinite in {is_invalid.sum():,} rows, first in "
            f"data row {column.index[is_invalid][0] + 1:,} ({times[is_invalid][0]:g}). Correct those, or add the value "
            "to the missing codes.",
            code=f"invalid_{role}",
        )
    return times
