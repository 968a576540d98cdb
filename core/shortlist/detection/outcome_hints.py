"""Hints that the outcome needs another family or scale, or that a column holds frequency weights."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.event_level import identify_event, score_event_label
from shortlist.design.outcome import format_level_counts, infer_column_order
from shortlist.families import MIN_EVENTS
from shortlist.io.types.levels import normalize_level
from shortlist.messages.notes import SettingsHint, SettingsQuestion, build_fix
from shortlist.messages.phrases import format_list, pluralize
from shortlist.settings import Settings
from shortlist.terms.category_levels import count_levels, format_level, is_missing_value
from shortlist.utils.known_words import is_known_word

MIN_TWEEDIE_ZERO_FRACTION = 0.05
_MIN_SKEWNESS = 1
_MAX_COUNT_MEDIAN = 20
_MAX_CLASS_CODES = 10
# An outcome may be binary with data-entry errors if it has at most this many levels, and this many erroneous rows.
_MAX_NEAR_BINARY_LEVELS = 4
_MAX_INVALID_OUTCOME_ROWS = 20
_PRESCREEN_ROWS = 200
_DUPLICATE_CHECK_ROWS = 5000
_DUPLICATE_CHECK_COLUMNS = 50


def _get_outcome_column(design: Design) -> pd.Series:
    """Return the outcome column of `design` as it was read, restricted to the usable rows."""
    return design.frame[design.settings.target].iloc[design.row_indices]


def suggest_survival_outcome(design: Design) -> Iterator[SettingsHint]:
    """Yield a question if the outcome of `design` appears to be an unconfirmed survival status or time.

    The user can confirm the survival outcome, or model the target column alone.
    """
    pair = design.resolution.unconfirmed_survival_columns
    if pair is None:
        return
    survival_change = {"target": pair.status, "family": "cox", "duration": pair.time}
    status = design.frame[pair.status]
    level_counts = count_levels(status[~is_missing_value(status)])
    message = (
        f"Is the outcome the time to an event? '{pair.status}' and '{pair.time}' look like a status and its follow-up "
        "time. Modelling either alone ignores that some were followed for longer, so nothing is confirmed until you "
        "answer."
    )
    # Of the codes 1 and 2, R's convention is offered first.
    is_coded_1_2 = level_counts.keys() == {"1", "2"}
    events = sorted(level_counts, key=lambda level: (-score_event_label(level), level), reverse=is_coded_1_2)
    value_codes = design.table.value_codes.get(pair.status, {})
    if len(events) == 2 and identify_event(pair.status, events, value_codes, is_survival=True):
        fixes = [build_fix("Yes, model the time to the event", **survival_change)]
    else:
        if len(events) > 2:
            events = [event for event in events if event != "0" and score_event_label(event) >= 0] or events
        fixes = [
            build_fix(
                f"Yes, the event is {event} ({pluralize(level_counts[event], 'row')})", **survival_change, event=event
            )
            for event in events
        ]
    fixes.append(build_fix(f"No, model '{design.settings.target}' alone", family=design.outcome.family.name))
    first_fix, *other_fixes = fixes
    yield SettingsQuestion(
        "survival", message, first_fix.action, first_fix.change, urgent=True, others=tuple(other_fixes)
    )


def suggest_binary_outcome(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if the outcome of `design` would be binary without a few rows that hold a third or fourth value."""
    column = _get_outcome_column(design)
    if design.outcome.event is not None or column.iloc[:_PRESCREEN_ROWS].nunique() > _MAX_NEAR_BINARY_LEVELS:
        return
    if not 2 < column.nunique() <= _MAX_NEAR_BINARY_LEVELS:
        return
    counts = column.value_counts()
    counts = counts[counts > 0]
    invalid_counts = counts.iloc[2:]
    # The rows must be at most about 1% of all rows, and a tenth of the smaller class.
    if invalid_counts.sum() > min(len(column) / 100 + 1, counts.iloc[1] / 10, _MAX_INVALID_OUTCOME_ROWS):
        return
    row_numbers = [f"{index + 1:,}" for index in column.index[column.isin(invalid_counts.index)]]
    valid_levels = [format_level(value) for value in counts.index[:2]]
    invalid_levels = [format_level(value) for value in invalid_counts.index]
    is_plural = len(row_numbers) > 1
    yield SettingsHint(
        "stray_outcome",
        f"'{design.settings.target}' is {' or '.join(valid_levels)}, except in data {'rows' if is_plural else 'row'} "
        f"{format_list(row_numbers)}, where it is {' or '.join(invalid_levels)}. That keeps it from being modelled "
        "as binary.",
        f"Leave out {'those rows' if is_plural else 'that row'}",
        build_level_exclusion(design.resolution.requested_settings, column, invalid_levels),
        urgent=True,
    )


def suggest_rare_class_fix(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if `design` has a multinomial outcome with a class of fewer than `MIN_EVENTS` rows."""
    if design.outcome.family.slopes_per_column > 1:
        requested_settings = design.resolution.requested_settings
        yield from find_rare_class_hints(design.frame, requested_settings, _get_outcome_column(design))


def find_rare_class_hints(
    frame: pd.DataFrame, requested_settings: Settings, outcome_column: pd.Series
) -> Iterator[SettingsHint]:
    """Yield a hint if `outcome_column`, from the usable rows of `frame`, has rare classes and at least two others.

    A change that drops the rare classes extends the missing codes in `requested_settings`.
    """
    counts = count_levels(outcome_column[~is_missing_value(outcome_column)])
    rare_classes = [level for level, count in counts.items() if count < MIN_EVENTS]
    if not rare_classes or len(counts) - len(rare_classes) < 2:
        return
    rare_counts = format_level_counts({level: counts[level] for level in rare_classes})
    message = (
        f"Little can be learned about {rare_counts}. So small a class is seldom predicted, and it "
        "reduces the power of every variable's test. Merge it with a similar class in your file, leave its rows out, "
        "or model one class against the rest."
    )
    # A text missing code applies to every column, so it cannot be used if another column has the same label.
    rare_labels = set(map(normalize_level, rare_classes))
    text_columns = frame.drop(columns=requested_settings.target).select_dtypes("category")
    is_label_shared = any(
        rare_labels & set(map(normalize_level, text_columns[name].cat.categories)) for name in text_columns
    )
    if is_label_shared and outcome_column.dtype.kind not in "fiu":
        largest_class = max(counts, key=counts.__getitem__)
        action = f"Model '{largest_class}' against the rest"
        change: dict[str, Any] = {"event": largest_class, "family": "binomial"}
    else:
        action = "Leave those rows out"
        change = build_level_exclusion(requested_settings, outcome_column, rare_classes)
    yield SettingsHint("small_class", message, action, change)


def build_level_exclusion(requested_settings: Settings, outcome_column: pd.Series, levels: list[str]) -> dict[str, Any]:
    """Return the change to `requested_settings` that drops rows by making `levels` of `outcome_column` missing."""
    if outcome_column.dtype.kind not in "fiu":
        return {"missing_codes": (*requested_settings.reading.missing_codes, *levels)}
    target = requested_settings.target
    codes = (*requested_settings.missing_in.get(target, ()), *map(float, levels))
    return {"missing_in": {**requested_settings.missing_in, target: codes}}


def suggest_outcome_scale(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if a continuous outcome in `design` would suit another family or a log transform."""
    settings = design.settings
    if (
        "log_outcome" not in design.outcome.family.setting_names
        or design.outcome.is_log_transformed
        or design.resolution.unconfirmed_survival_columns
    ):
        return
    y = pd.Series(design.problem.y)
    has_small_integers = (y == y.round()).all() and y[y > 0].median() < _MAX_COUNT_MEDIAN
    class_sizes = y.value_counts()
    is_code_sequence = y.min() in (0, 1) and (y == y.round()).all() and len(class_sizes) == y.max() - y.min() + 1
    if is_code_sequence and 2 < len(class_sizes) <= _MAX_CLASS_CODES and class_sizes.min() >= MIN_EVENTS:
        yield SettingsHint(
            "classes",
            f"'{settings.target}' has only the values {y.min():g} to {y.max():g}. If they are codes for classes, use "
            "multinomial regression, or ordinal regression if the classes have an order.",
            "Treat it as classes",
            {"family": "multinomial"},
        )
    if y.min() >= 0 and has_small_integers and (y.min() <= 1 or y.skew() > _MIN_SKEWNESS):
        yield SettingsHint(
            "count",
            f"'{settings.target}' holds small whole numbers. If it counts events, Poisson regression suits it.",
            "Treat it as a count",
            {"family": "poisson"},
        )
    elif y.min() == 0 and (y == 0).mean() >= MIN_TWEEDIE_ZERO_FRACTION and y.skew() > _MIN_SKEWNESS:
        yield SettingsHint(
            "amount",
            f"'{settings.target}' is zero in {(y == 0).mean():.0%} of the rows, and skewed in the others, as costs "
            "are. Tweedie regression suits such an outcome, and its effects are ratios of means.",
            "Use Tweedie regression",
            {"family": "tweedie"},
        )
    elif y.min() > 0 and y.skew() > _MIN_SKEWNESS and abs(np.log(y).skew()) < y.skew() / 2:
        yield SettingsHint(
            "log",
            f"'{settings.target}' is skewed, so a few large values will dominate the fit. On the log scale, effects "
            "are percentages, and predictions stay in the original unit. For a cost, whose mean is what matters, "
            "use Gamma regression instead.",
            "Use the log of the outcome",
            {"log_outcome": True},
        )


def suggest_ordinal_outcome(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if the family of `design` was inferred as multinomial, but the classes have a recognizable order.

    The family counts as inferred if `family` is "auto".
    """
    settings = design.settings
    family = design.outcome.family
    if not family.levels or settings.family != "auto" or family.is_ordered:
        return
    if order := infer_column_order(_get_outcome_column(design)):
        yield SettingsHint(
            "order",
            f"The levels of '{settings.target}' seem to have an order: {' < '.join(order)}. An ordinal model gives "
            "one effect for each variable, and a more reliable selection.",
            "Treat it as ordinal",
            {"family": "ordinal", "order": order},
        )


def suggest_frequency_column(design: Design) -> Iterator[SettingsHint]:
    """Yield a hint if an integer column of `design` may hold frequency weights.

    The candidates are `weights` or, if that is unset, the predictors named like a count of rows.
    """
    settings = design.settings
    if settings.frequency or settings.trials:
        return
    frame = design.frame
    count_names = [name for name in design.encoding.linear_names if is_known_word("frequency_name", name)]
    for name in [settings.weights] if settings.weights else count_names:
        counts = frame[name].dropna()
        is_count = counts.dtype.kind in "fiu" and (counts % 1 == 0).all() and counts.min() >= 0 and counts.max() > 1
        if not is_count:
            continue
        # An aggregated table has no duplicate rows in its other columns.
        other_columns = frame.drop(columns=name).iloc[:_DUPLICATE_CHECK_ROWS, :_DUPLICATE_CHECK_COLUMNS]
        if is_known_word("frequency_name", name) or counts.min() <= 1 or not other_columns.duplicated().any():
            yield SettingsHint(
                "frequency",
                f"'{name}' holds whole numbers. If it counts the cases that each row stands for, the table has "
                f"{counts.sum():,.0f} cases, and its evidence is stronger than {len(counts):,} rows suggest.",
                "Treat it as frequency weights",
                {"frequency": name, "weights": None},
            )
            return
