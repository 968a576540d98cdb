"""Select a table's usable rows, and read their response: outcome values, row weights and offset."""

import numpy as np
import pandas as pd

from shortlist.design.encoding import MAX_ABSOLUTE_VALUE, raise_non_finite_error
from shortlist.design.outcome import Outcome, format_level_counts
from shortlist.design.outcome_question import OUTCOME_QUESTIONS, raise_unless_waived
from shortlist.design.row_structure import RowStructure, read_count_column, read_positive_column
from shortlist.design.survival_design import describe_survival_design, read_survival_outcome
from shortlist.messages.errors import InputError
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import pluralize
from shortlist.settings import Settings
from shortlist.terms.category_levels import count_levels, is_missing_value
from shortlist.utils.arrays import FloatArray
from shortlist.utils.known_words import is_known_word

# By role: the reason that is reported for dropping a row whose value in that column is zero.
_ZERO_VALUE_REASONS = {
    "weights": "a weight of zero",
    "exposure": "an exposure of zero",
    "trials": "no trials",
    "frequency": "a count of zero",
}
# A class of the status is lost if it has at least this many rows, and at least this fraction of them are dropped.
_MIN_LOST_CLASS_ROWS = 5
_MIN_LOST_CLASS_FRACTION = 0.9


def drop_unusable_rows(frame: pd.DataFrame, settings: Settings) -> tuple[pd.DataFrame, dict[str, int]]:
    """Drop the rows of `frame` that lack part of the outcome, or have zero weight, exposure, trials or frequency.

    `settings` names the column for each of these roles.

    Returns:
        The remaining rows, and the number of dropped rows by reason. Each row is counted under its first
        reason.

    Raises:
        InputError: If the missing values would remove a whole class of a survival status, or `entry` is `duration`.
    """
    masks_by_reason = {"no outcome": is_missing_value(frame[settings.target])}
    if settings.duration:
        masks_by_reason["no follow-up time"] = is_missing_value(frame[settings.duration])
        _check_no_class_is_lost(frame, settings.duration, settings)
    if settings.entry and settings.entry == settings.duration:
        raise InputError(
            f"'{settings.entry}' is both `entry` and `duration`. Name the start and the end of the time at risk.",
            code="conflicting_settings",
        )
    if settings.entry and settings.duration:
        masks_by_reason["no entry time"] = is_missing_value(frame[settings.entry])
        entry_times, exit_times = (frame[name].to_numpy() for name in (settings.entry, settings.duration))
        masks_by_reason["no time at risk"] = pd.Series(entry_times == exit_times)
    if settings.strata:
        masks_by_reason["no stratum"] = is_missing_value(frame[settings.strata])
    for role, reason in _ZERO_VALUE_REASONS.items():
        if name := getattr(settings, role):
            masks_by_reason[reason] = frame[name] == 0

    is_unusable = np.zeros(len(frame), bool)
    dropped_row_counts = {}
    for reason, mask in masks_by_reason.items():
        if count := int(np.count_nonzero(mask.to_numpy() & ~is_unusable)):
            is_unusable = is_unusable | mask.to_numpy()
            dropped_row_counts[reason] = count
    if dropped_row_counts:
        frame = frame[~is_unusable]
    return frame, dropped_row_counts


def _check_no_class_is_lost(frame: pd.DataFrame, duration: str, settings: Settings) -> None:
    """Raise if the rows of `frame` that lack the status `settings.target` or the time `duration` are a whole class."""
    status = frame[settings.target]
    has_status = ~is_missing_value(status)
    has_time = ~is_missing_value(frame[duration])
    kept_counts = count_levels(status[has_status & has_time])
    lost_counts = {
        level: count
        for level, count in count_levels(status[has_status & ~has_time]).items()
        if count >= max(_MIN_LOST_CLASS_ROWS, _MIN_LOST_CLASS_FRACTION * (count + kept_counts.get(level, 0)))
        and not is_known_word("unknown", level)
    }
    unlabelled_count = int((has_time & ~has_status).sum())
    if lost_counts and kept_counts.keys() - lost_counts.keys():
        message = (
            f"The follow-up time '{duration}' is missing where '{settings.target}' is "
            f"{format_level_counts(lost_counts)}, and dropping a whole class would bias every hazard ratio. "
            "`duration` must name one column with the time to the event or, for a censored row, to the last contact. "
            "If those times are in two columns, combine them."
        )
    elif len(kept_counts) == 1 and unlabelled_count >= _MIN_LOST_CLASS_ROWS:
        message = (
            f"The status '{settings.target}' is either {format_level_counts(kept_counts)} or missing "
            f"({pluralize(unlabelled_count, 'row')}), so no censored row would remain. If a missing status means "
            "censored, fill those cells in. Otherwise remove their rows."
        )
    else:
        return
    raise_unless_waived(InputError(message, code="outcome_class_dropped"), settings)


def read_outcome_values(frame: pd.DataFrame, outcome: Outcome) -> FloatArray:
    """Return the encoded `outcome` column of `frame`. Raise `InputError` if a value is infinite or would overflow."""
    y = outcome.encode_column(frame[outcome.name])
    if not (np.abs(y) < MAX_ABSOLUTE_VALUE).all():
        raise_non_finite_error(frame, outcome.name)
    return y


def read_response(
    frame: pd.DataFrame, outcome: Outcome, settings: Settings, case_counts: FloatArray | float = 1.0
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the values of `outcome`, row weights and offset of `frame`, which holds usable training or test rows.

    `settings` names the weight, trials, duration and exposure columns. The weights are `case_counts` times
    the weight column, scaled to a mean of 1, and then multiplied by any trials. For survival, the outcome
    has the columns of `families.survival_outcome`.
    """
    y = read_outcome_values(frame, outcome)
    weights = case_counts * read_positive_column(frame, settings, "weights")
    trials = read_count_column(frame, settings, "trials")
    if outcome.family.is_relative:
        y = read_survival_outcome(frame, y, outcome, settings)
    if settings.trials is not None:
        denominators: dict[str, FloatArray | float] = {"count": trials, "percent": 100.0}
        y = _read_proportions(frame[outcome.name], denominators.get(outcome.family.parameters["written"], 1.0))
    offset = np.log(read_positive_column(frame, settings, "exposure"))
    return y, trials * weights / weights.mean(), offset


def describe_response(outcome: Outcome, structure: RowStructure, settings: Settings) -> list[DataNote]:
    """Return notes on how a proportion or a status `outcome` was interpreted, and on frequency weights in `structure`.

    The note for an outcome read as a count names its denominator, `settings.trials`.
    """
    notes = describe_survival_design(outcome, settings)
    proportion_format = outcome.family.parameters.get("written", "share")
    if proportion_format != "share":
        interpretation = f"a count out of '{settings.trials}'" if proportion_format == "count" else "a percentage"
        notes.append(DataNote(f"'{outcome.name}' goes above 1, so it was read as {interpretation}."))
    if OUTCOME_QUESTIONS in settings.reading.undo and (outcome.duration or outcome.family.is_ordered):
        text = "Questions about the outcome are off, as in an older recipe. Check its event, times or order."
        notes.append(DataNote(text))
    if structure.cases_per_row > 1:
        text = (
            f"The frequency weights sum to {structure.row_count * structure.cases_per_row:,.0f} cases. The estimates "
            "and the tests count them all. Cross-validation treats them as "
            f"{structure.row_count:,} weighted rows, so its standard errors are conservative."
        )
        notes.append(DataNote(text, DataNoteTopic.ROWS))
    return notes


def _read_proportions(column: pd.Series, denominator: FloatArray | float) -> FloatArray:
    """Return `column` divided by `denominator`. Raise `InputError` if a result is outside [0, 1]."""
    proportions = column.to_numpy(np.float64) / denominator
    is_invalid = (proportions < 0) | (proportions > 1)
    if is_invalid.any():
        raise InputError(
            f"With `trials`, the outcome '{column.name}' must be a proportion from 0 to 1, or a count of at most the "
            f"trials, but data row {column.index[is_invalid][0] + 1:,} has {column[is_invalid].iloc[0]:g}. "
            "Correct it, or remove `trials`.",
            code="invalid_proportion",
        )
    return proportions
