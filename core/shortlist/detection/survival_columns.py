"""Detect the columns that belong to a survival outcome. A status and its time are one outcome, and no predictors."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from itertools import takewhile

import numpy as np
import pandas as pd

from shortlist.design.event_level import DECISIVE_SCORE, score_event_label
from shortlist.design.outcome import count_outcome_levels
from shortlist.design.outcome_question import OUTCOME_QUESTIONS, raise_unless_waived
from shortlist.design.resolution import SurvivalColumns
from shortlist.detection.column_sample import list_edge_columns, sample_columns, sample_row_runs
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, format_text_list
from shortlist.messages.notes import ExclusionCause, ExclusionReason, FixableInputError, SettingsHint, build_fix
from shortlist.settings import COLUMN_ROLES, Settings
from shortlist.utils.arrays import BoolArray, FloatArray
from shortlist.utils.known_words import is_known_word

_MAX_STATUS_LEVELS = 3
_FOLLOW_UP_REASON = ExclusionReason(ExclusionCause.SPECIAL_ROLE, "known only when the follow-up ends")
MIN_DISTINCT_TIMES = 10
# A rule such as `column <= time` holds if chance would break it in this many rows, and almost none do.
_MIN_EXPECTED_VIOLATIONS = 12
_MAX_VIOLATION_RATIO = 0.05
_MIN_TIE_FRACTION = 0.05
_MIN_COPY_CORRELATION = 0.99
# Later entry shortens follow-up or leaves it unchanged, so a date that rises with the time marks its end.
_MIN_END_DATE_CORRELATION = 0.3
_MIN_END_DATE_Z_SCORE = 4
_MIN_CENSORING_Z_SCORE = 2.33  # a one-sided test at 1%
_LATE_FOLLOW_UP_QUANTILE = 0.9


class TimeRole(Enum):
    """How a column is tied to the follow-up time."""

    ENTRY = auto()  # the start of each row's time at risk
    OUTCOME = auto()  # a copy of the time, its end date, or the time or status of another endpoint


def find_survival_columns(frame: pd.DataFrame, target: str) -> list[SurvivalColumns]:
    """Pair each status column of `frame` with a follow-up time column. `target` is always among those examined.

    The time column whose name shares the longest prefix with the status is chosen, and then the nearest one.
    """
    names = list(dict.fromkeys([*list_edge_columns(frame, set()), target]))
    time_names = [name for name in names if is_known_word("follow_up_name", name) and _is_duration_column(frame[name])]
    if not time_names:
        return []

    def choose_time_column(status: str) -> str:
        return min(
            time_names,
            key=lambda time: (-_count_common_prefix(status, time), abs(names.index(time) - names.index(status))),
        )

    return [SurvivalColumns(name, choose_time_column(name)) for name in names if _is_status_column(frame[name])]


def get_pair_with_target(pairs: list[SurvivalColumns], target: str) -> SurvivalColumns | None:
    """Return the first of `pairs` whose status or time is `target`, or None."""
    return next((pair for pair in pairs if target in pair), None)


def _count_common_prefix(first: str, second: str) -> int:
    """Return the length of the case-insensitive common prefix of `first` and `second`."""
    return sum(takewhile(bool, map(str.__eq__, first.casefold(), second.casefold())))


def _is_duration_column(column: pd.Series) -> bool:
    """Return whether `column` is numeric and non-negative, with at least `MIN_DISTINCT_TIMES` values."""
    return column.dtype.kind in "fiu" and column.min() >= 0 and column.nunique() >= MIN_DISTINCT_TIMES


def _is_status_column(column: pd.Series) -> bool:
    """Return whether `column` has 2 or 3 levels that are codes under a status-like name, or labels such as 'dead'."""
    has_status_name = is_known_word("status_name", str(column.name))
    if column.dtype.kind in "fiuM" and not has_status_name:
        return False
    levels = count_outcome_levels(column, _MAX_STATUS_LEVELS) or {}
    if not 2 <= len(levels) <= _MAX_STATUS_LEVELS:
        return False
    is_coded = all(is_known_word("status_code", level) for level in levels)
    return (has_status_name and is_coded) or any(abs(score_event_label(level)) == DECISIVE_SCORE for level in levels)


def infer_event_from_censoring(frame: pd.DataFrame, settings: Settings, log: MessageLog) -> Settings:
    """Return `settings` with 2 as the event of a status coded 1/2, if the follow-up times in `frame` support that.

    R codes a censored row as 1, and many SPSS files as 2. Censored rows are usually followed for longer, and are
    overrepresented at the end of the follow-up. The repair is recorded in `log`.
    """
    is_waived = OUTCOME_QUESTIONS in settings.reading.undo
    if not settings.duration or settings.event or is_waived or not settings.reading.is_repair_enabled("event"):
        return settings
    status, times = frame[settings.target], frame[settings.duration]
    if set(status.unique()) != {1, 2} or not _is_duration_column(times):
        return settings
    is_one = status == 1
    ranks = times.rank(pct=True)
    z_score = ranks.corr(is_one) * np.sqrt(ranks.count() - 1)  # of the Wilcoxon rank-sum test
    is_late = ranks >= ranks.quantile(_LATE_FOLLOW_UP_QUANTILE)
    if not (z_score > _MIN_CENSORING_Z_SCORE and is_one[is_late].mean() > is_one.mean()):
        return settings
    log.add_repair(
        "event",
        f"The event is '2', as in R: the rows with '1' have a longer '{settings.duration}', as censored rows do.",
    )
    return settings.replace(event="2")


@contextmanager
def suggest_duration_on_error(pair: SurvivalColumns | None) -> Iterator[None]:
    """Append to any `InputError` raised in the block a suggestion to use `pair.time` as the duration.

    A status with very few censored rows is rejected as a binary outcome, but is valid for survival.
    """
    try:
        yield
    except InputError as error:
        if pair is None:
            raise
        message = f"{error} If '{pair.time}' is its follow-up time, name that as the duration."
        raise InputError(message, code=error.code) from None


def exclude_follow_up_columns(
    frame: pd.DataFrame, settings: Settings, log: MessageLog
) -> tuple[dict[str, ExclusionReason], SurvivalColumns | None]:
    """If the outcome is a status or a follow-up time, exclude the columns of `frame` that are part of an endpoint.

    The repair is recorded in `log`.

    Returns:
        The exclusion reason by column, and the pair that contains the target if `settings` has neither a
        `family` nor a `duration`, so that the user must confirm how to model it.

    Raises:
        FixableInputError: If a column appears to be the start of the time at risk that `settings.duration` ends.
    """
    if not settings.reading.is_repair_enabled("follow_up"):
        return {}, None
    pairs = find_survival_columns(frame, settings.target)
    target_pair = get_pair_with_target(pairs, settings.target)
    time_name = settings.duration or (target_pair.time if target_pair else None)
    if time_name is None:
        return {}, None

    exempt_names = {*(getattr(settings, role) for role in COLUMN_ROLES), *settings.keep, *settings.include}
    exempt_names |= set(settings.exclude)
    roles = _find_time_roles(frame, time_name, exempt_names)
    for name, role in roles.items():
        if role is TimeRole.ENTRY and settings.duration and settings.entry is None:
            raise_unless_waived(_build_entry_question(name, settings), settings)
    if settings.entry and settings.duration:  # a column may also be tied to the time since entry
        elapsed_frame = frame.assign(**{time_name: frame[time_name] - frame[settings.entry]})
        elapsed_roles = _find_time_roles(elapsed_frame, time_name, exempt_names)
        roles |= {name: role for name, role in elapsed_roles.items() if role is TimeRole.OUTCOME}
    names = [name for pair in pairs for name in pair if name not in exempt_names]
    for name in dict.fromkeys(names):
        if name not in roles and name != time_name:
            message = f"'{name}' is named like an endpoint, so it was set aside. Was it known when the follow-up began?"
            change = {"include": (*settings.include, name)}
            log.hints.append(SettingsHint("endpoint", message, "Yes, make it a candidate", change, urgent=True))
    names += [name for name, role in roles.items() if role is TimeRole.OUTCOME]
    if names:
        log.add_repair("follow_up", f"Set aside as known only when the follow-up ends: {format_text_list(names)}.")
    is_unconfirmed = settings.family == "auto" and settings.duration is None
    return dict.fromkeys(names, _FOLLOW_UP_REASON), target_pair if is_unconfirmed else None


def _build_entry_question(name: str, settings: Settings) -> FixableInputError:
    """Return the question whether the column `name` starts the time at risk that `settings.duration` ends."""
    as_predictor = build_fix(f"'{name}' is a baseline predictor", include=(*settings.include, name))
    return FixableInputError(
        f"'{name}' comes before '{settings.duration}' in every row, as the start of the time at risk does. For "
        f"start/stop rows or late entry, name it in `entry`. If every row is at risk from time 0, name '{name}' in "
        "`exclude` or in `include`.",
        [
            build_fix(f"Rows are at risk from '{name}' on", entry=name),
            build_fix(f"All rows start at 0: leave '{name}' out", exclude=(*settings.exclude, name)),
            as_predictor,
        ],
        code="entry_required",
    )


def _find_time_roles(frame: pd.DataFrame, time_name: str, exempt_names: set[str]) -> dict[str, TimeRole]:
    """Return the role of each column of `frame`, except `exempt_names`, whose values are tied to `time_name`."""
    row_indices = np.flatnonzero(frame[time_name].notna())
    row_indices = row_indices[sample_row_runs(len(row_indices))]
    names = list_edge_columns(frame, {*exempt_names, time_name})
    time, *samples = sample_columns(frame, [time_name, *names], row_indices)
    times = time.values
    columns = {sample.name: sample.values for sample in samples if not sample.is_text or len(sample.levels) == 2}
    date_names = {sample.name for sample in samples if sample.is_date}
    roles = {}
    for name, values in columns.items():
        if name in date_names:
            if _is_end_date(values, times, [columns[other] for other in date_names - {name}]):
                roles[name] = TimeRole.OUTCOME
        elif role := _classify_numbers(values, times):
            roles[name] = role
    # Another endpoint's status is constant in the rows where that endpoint has a time of its own.
    for name in [name for name, role in roles.items() if role is TimeRole.OUTCOME and name not in date_names]:
        has_own_time = np.isfinite(columns[name]) & (columns[name] != times)
        roles |= {other: TimeRole.OUTCOME for other in columns if _is_implied_flag(columns[other], has_own_time)}
    return roles


def _classify_numbers(values: FloatArray, times: FloatArray) -> TimeRole | None:
    """Return the role of the numeric column `values` if it copies `times` or is bounded by them, or else None."""
    is_observed = np.isfinite(values)
    observed, own_times = values[is_observed], times[is_observed]
    if len(np.unique(observed)) <= 2 or observed.min() < 0 or np.ptp(own_times) == 0:
        return None
    is_same_unit = 0.5 < observed.std() / own_times.std() < 2
    if (
        not is_same_unit
        and len(observed) >= MIN_DISTINCT_TIMES
        and np.corrcoef(observed, own_times)[0, 1] > _MIN_COPY_CORRELATION
    ):
        return TimeRole.OUTCOME
    sorted_times = np.sort(times)
    expected_later = np.searchsorted(sorted_times, observed, "left").sum() / len(times)
    expected_earlier = len(observed) - np.searchsorted(sorted_times, observed, "right").sum() / len(times)
    # Two endpoints share their time in censored rows. Without such ties, a larger value may be a strong predictor.
    has_ties = np.mean(observed == own_times) >= _MIN_TIE_FRACTION
    if _is_rule_kept(observed > own_times, expected_later):
        return TimeRole.ENTRY if is_observed.all() and not has_ties else TimeRole.OUTCOME
    return TimeRole.OUTCOME if has_ties and _is_rule_kept(observed < own_times, expected_earlier) else None


def _is_end_date(days: FloatArray, times: FloatArray, other_dates: list[FloatArray]) -> bool:
    """Return whether `days` rise with `times`, or exceed one of `other_dates` by a multiple of them."""
    correlation = _compute_rank_correlation(days, times)
    z_score = correlation * np.sqrt(np.isfinite(days).sum())
    if correlation > _MIN_END_DATE_CORRELATION and z_score > _MIN_END_DATE_Z_SCORE:
        return True
    return any(_compute_rank_correlation(days - start, times) > _MIN_COPY_CORRELATION for start in other_dates)


def _is_implied_flag(values: FloatArray, mask: BoolArray) -> bool:
    """Return whether `values` has two levels, and is nearly constant in the rows of `mask` but not by chance."""
    levels = np.unique(values[np.isfinite(values)])
    return len(levels) == 2 and any(
        _is_rule_kept(values[mask] == level, np.mean(values == level) * mask.sum()) for level in levels
    )


def _is_rule_kept(is_violated: BoolArray, expected_count: float) -> bool:
    """Return whether the rows of `is_violated` are few against `expected_count`, the count under independence."""
    return bool(is_violated.sum() <= _MAX_VIOLATION_RATIO * (expected_count - _MIN_EXPECTED_VIOLATIONS))


def _compute_rank_correlation(values: FloatArray, times: FloatArray) -> float:
    """Return Spearman's correlation of `values` and `times`, or NaN if too few rows have both."""
    return float(pd.DataFrame({"values": values, "times": times}).corr("spearman", MIN_DISTINCT_TIMES).iloc[0, 1])
