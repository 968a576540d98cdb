"""Resolve the outcome's family, event level, classes and scale, and encode its values as numbers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.design.event_level import choose_default_event, identify_event, score_event_label
from shortlist.design.ordinal_scales import infer_level_order, sort_by_first_number
from shortlist.design.outcome_question import raise_unless_waived
from shortlist.families import FAMILIES, Family
from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog, quote_text
from shortlist.messages.notes import FixableInputError, build_fix
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.settings import Settings
from shortlist.terms.category_levels import count_levels, factorize_levels, is_missing_value
from shortlist.utils.arrays import FloatArray
from shortlist.utils.known_words import is_known_word

MAX_CLASSES = 30
_MAX_LISTED_LEVELS = 8
# A survival outcome with at least this many levels is probably the time column, not the status.
_MIN_LEVELS_OF_TIME_COLUMN = 10


class FamilyOption(NamedTuple):
    """A setting that only some families accept.

    Attributes:
        implied_family: The family that the setting selects when `family` is "auto", if any.
        unsupported_message: The error message for a family that does not accept it. `{model}` is the model's name.
    """

    implied_family: str | None
    unsupported_message: str


FAMILY_OPTIONS = {
    "duration": FamilyOption("cox", "`duration` is for a survival outcome. Set the family to cox, or remove it."),
    "entry": FamilyOption("cox", "`entry` is for a survival outcome. Set the family to cox, or remove it."),
    "competing": FamilyOption("cox", "`competing` is for a survival outcome. Set the family to cox, or remove it."),
    "strata": FamilyOption(
        "matched", "`strata` is for a survival outcome, or for the matched sets of a binary one. Remove it."
    ),
    "trials": FamilyOption("share", "`trials` is for a proportion. Set the family to share, or remove it."),
    "order": FamilyOption("ordinal", "`order` is for an ordinal outcome. Set the family to ordinal, or remove it."),
    "power": FamilyOption("tweedie", "`power` is for a Tweedie outcome. Set the family to tweedie, or remove it."),
    "event": FamilyOption("binomial", "`event` is for a binary outcome. Set the family to binomial, or remove it."),
    "exposure": FamilyOption(
        None, "`exposure` is for a Poisson, Gamma or Tweedie outcome. Set the family to one of those, or remove it."
    ),
    "log_outcome": FamilyOption(None, "In {model}, effects are already ratios. Turn the log outcome off."),
}
# By family: the setting that it requires, and the error message if that is absent.
_REQUIRED_OPTIONS = {
    "cox": (
        "duration",
        "A survival outcome needs two columns. Name the status as the outcome, and the follow-up time as the duration.",
    ),
    "share": ("trials", "A proportion needs a denominator. Name the column with each row's number of trials."),
    "matched": ("strata", "Conditional logistic regression needs matched sets. Name their column in `strata`."),
}


@dataclass(frozen=True)
class Outcome:
    """The outcome column and how it is modelled.

    Attributes:
        name: The outcome column. For survival, it is the status column.
        family: The model family, with any classes or other parameters set.
        event: The level that is encoded as 1, for a binary or survival outcome.
        is_log_transformed: Whether the logarithm of the column is modelled.
        duration: The follow-up time column of a survival outcome.
        values: The event and the levels that are encoded as 0, sorted. Empty if there are over `MAX_CLASSES`.
    """

    name: str
    family: Family
    event: str | None = None
    is_log_transformed: bool = False
    duration: str | None = None
    values: tuple[str, ...] = ()

    def encode_column(self, column: pd.Series) -> FloatArray:
        """Return `column`, which has no missing values, as event indicators, class indices or (log) values.

        Raises:
            InputError: If a level is not one of the family's classes, or a log-transformed value is not positive.
        """
        if self.event is not None:
            codes, levels = factorize_levels(column)
            return np.array([level == self.event for level in levels], float)[codes]
        if classes := self.family.levels:
            codes, levels = factorize_levels(column)
            return np.array([classes.index(_match_level(self.name, classes, level)) for level in levels], float)[codes]
        y = column.to_numpy(np.float64)
        if not self.is_log_transformed:
            return y
        if len(y) and y.min() <= 0:
            raise InputError(
                f"The outcome '{self.name}' is zero or negative in {np.sum(y <= 0):,} rows, so it has no "
                "logarithm. Model it on its original scale, or as a count.",
                code="log_outcome_not_positive",
            )
        return np.log(y)

    @property
    def description(self) -> str:
        """The modelled quantity as display text, such as 'log(price)' or 'months until status = dead'."""
        if self.event is None:
            return f"log({self.name})" if self.is_log_transformed else self.name
        condition = f"{self.name} = {self.event}"
        return condition if self.duration is None else f"{self.duration} until {condition}"


def count_outcome_levels(column: pd.Series, max_numeric_levels: int = 2) -> dict[str, int] | None:
    """Count the non-missing levels of `column`. Return None if it is numeric with over `max_numeric_levels` values."""
    column = column[~is_missing_value(column)]
    # The first rows decide for most numeric columns, which avoids a full scan.
    if column.dtype.kind in "fiu" and (
        len(set(column.iloc[:50].tolist())) > max_numeric_levels or column.nunique() > max_numeric_levels
    ):
        return None
    return count_levels(column)


def resolve_outcome(
    column: pd.Series,
    settings: Settings,
    value_codes: Mapping[str, float] | None = None,
    log: MessageLog | None = None,
) -> Outcome:
    """Return the `Outcome` for `column`, inferring the family, event and classes that `settings` leaves open.

    `value_codes` holds the code that the file stores for each level, if any. `log` receives any repair.

    Raises:
        InputError: If `column` is a date or constant, or `column`, the family and its options are incompatible.
            Also if neither `settings` nor `column` determines a survival event or an order.
    """
    value_codes = value_codes or {}
    name = settings.target
    if settings.family != "auto" and settings.family not in FAMILIES:
        raise InputError(
            f"There is no family '{settings.family}'. Choose one of: auto, {', '.join(FAMILIES)}.",
            code="unknown_family",
        )
    if column.dtype.kind == "M":
        raise InputError(
            f"The outcome '{name}' is a date. Choose a numeric column, such as a duration, or a binary one.",
            code="outcome_is_date",
        )
    level_counts = count_outcome_levels(column)
    options = {
        option: getattr(settings, option)
        for option in FAMILY_OPTIONS
        if getattr(settings, option) not in (getattr(Settings, option), ())
    }
    # "binomial" with `trials` or `strata` is the conventional way to request a proportion or matched sets.
    is_binomial_variant = settings.family == "binomial" and bool(settings.trials or settings.strata)
    infers_family = settings.family == "auto" or is_binomial_variant
    family_name = _infer_family_name(level_counts, options) if infers_family else settings.family
    family = FAMILIES[family_name].replace_parameters(**options)

    if family_name == "matched" and level_counts is None and settings.event is None:
        raise InputError(FAMILY_OPTIONS["strata"].unsupported_message, code="option_not_supported_by_family")
    _check_outcome_varies(level_counts, settings)
    accepts_text = "event" in family.setting_names or family.is_categorical
    if column.dtype.kind not in "fiub" and not accepts_text:
        raise InputError(
            f"The outcome '{name}' is text, so {family.model_name} does not apply. "
            "Treat it as binary and choose the event, or choose a numeric outcome.",
            code="outcome_not_numeric",
        )
    _check_family_options(family, options)

    if family.is_categorical:
        classes = _resolve_classes(column, settings, value_codes, is_ordinal=family.is_ordered)
        return Outcome(name, family.replace_parameters(classes=classes))
    if "trials" in family.setting_names:
        family = family.replace_parameters(written=_infer_proportion_format(name, column))
    if "event" not in family.setting_names:
        return Outcome(name, family, is_log_transformed=settings.log_outcome)
    level_counts = level_counts or count_levels(column)
    event = _resolve_event(level_counts, settings, value_codes, log or MessageLog())
    values = tuple(sorted(level_counts)) if len(level_counts) <= MAX_CLASSES else ()
    return Outcome(name, family, event, duration=settings.duration, values=values)


def _infer_family_name(level_counts: dict[str, int] | None, options: Collection[str]) -> str:
    """Return the family that the first of `options` implies or, failing that, the one that suits `level_counts`."""
    for option in options:
        if implied_family := FAMILY_OPTIONS[option].implied_family:
            return implied_family
    if level_counts is None:
        return "gaussian"
    return "binomial" if len(level_counts) <= 2 else "multinomial"


def _check_outcome_varies(level_counts: dict[str, int] | None, settings: Settings) -> None:
    """Raise `InputError` if `level_counts` has one level, unless it is a survival status with no censored rows.

    `settings.duration` marks a survival outcome, and `settings.event`, if set, names its event level.
    """
    if level_counts is None or len(level_counts) != 1:
        return
    (level,) = level_counts
    if settings.event is not None:
        is_event = find_level([level], settings.event) is not None
    else:
        is_event = (level == "1" or score_event_label(level) > 0) and not is_known_word(
            "censoring_name", settings.target
        )
    if settings.duration and is_event:
        return
    consequence = "there are no events" if settings.duration else "there is nothing to predict"
    raise InputError(
        f"The outcome '{settings.target}' is constant (always {level}), so {consequence}. Choose another outcome.",
        code="constant_outcome",
    )


def _check_family_options(family: Family, options: Mapping[str, object]) -> None:
    """Raise `InputError` if `options` has a setting that `family` does not accept, or lacks one that it requires."""
    for option in options:
        if option not in family.setting_names:
            message = FAMILY_OPTIONS[option].unsupported_message.format(model=family.model_name)
            raise InputError(message, code="option_not_supported_by_family")
    if family.name in _REQUIRED_OPTIONS:
        option, message = _REQUIRED_OPTIONS[family.name]
        if option not in options:
            raise InputError(message, code="option_required_by_family")


def _infer_proportion_format(name: str, column: pd.Series) -> str:
    """Return whether `column`, called `name`, holds a 'share' from 0 to 1, a 'percent' or a 'count' of successes."""
    if column.max() <= 1:
        return "share"
    return "percent" if is_known_word("percentage_name", name) or (column % 1).any() else "count"


def _resolve_event(
    level_counts: dict[str, int], settings: Settings, value_codes: Mapping[str, float], log: MessageLog
) -> str:
    """Return the level that matches `settings.event`, or else the one that its label or `value_codes` identifies.

    `level_counts` maps each level to its row count. A choice against the default is recorded in `log` as a repair.
    """
    name = settings.target
    levels = tuple(level_counts)
    is_survival = settings.duration is not None
    if settings.event is not None:
        return _match_level(name, levels, settings.event)
    if len(levels) > 2:
        if is_survival and len(levels) < _MIN_LEVELS_OF_TIME_COLUMN:
            raise _build_event_question(name, level_counts)
        suggested_fix = "Choose which level is the event, or choose a numeric outcome."
        if is_survival:
            suggested_fix = "The outcome should be the status, and the duration the time."
        raise InputError(
            f"The outcome '{name}' has {len(levels):,} levels ({_format_levels(levels)}). {suggested_fix}",
            code="event_required",
        )

    default_event = choose_default_event(level_counts)
    if len(levels) == 1:
        return default_event
    event = identify_event(name, levels, value_codes, is_survival=is_survival)
    if event is None and is_survival:
        raise_unless_waived(_build_event_question(name, level_counts), settings)
    if event is None or event == default_event or not settings.reading.is_repair_enabled("event"):
        return default_event
    log.add_repair("event", f"The event is '{event}', as its label or code indicates, and not '{default_event}'.")
    return event


def _build_event_question(name: str, level_counts: dict[str, int]) -> FixableInputError:
    """Return the question which level of the status `name` is the event, with each row count of `level_counts`."""
    level_counts = dict(sorted(level_counts.items()))
    fixes = [
        build_fix(f"The event is {format_level_counts({level: count})}", event=level)
        for level, count in level_counts.items()
    ]
    return FixableInputError(
        f"Which value of '{name}' means that the event happened? It has {len(level_counts)} levels: "
        f"{format_level_counts(level_counts)}. Set `event` to one. The other levels are censored or competing.",
        fixes,
        code="event_required",
    )


def format_level_counts(level_counts: Mapping[str, int]) -> str:
    """Format `level_counts` as in "'dead' (165 rows) and 'alive' (63 rows)"."""
    items = [f"{quote_text(level)} ({pluralize(count, 'row')})" for level, count in level_counts.items()]
    return format_list(items, _MAX_LISTED_LEVELS)


def find_level(levels: Collection[str], requested: str) -> str | None:
    """Return the item of `levels` that equals `requested`, exactly or after normalization, or None."""
    if requested in levels:
        return requested
    return next((level for level in levels if normalize_level(level) == normalize_level(requested)), None)


def _match_level(name: str, levels: tuple[str, ...], requested: str) -> str:
    """Return `find_level` of `levels` and `requested`, or raise an `InputError` that names the outcome `name`."""
    level = find_level(levels, requested)
    if level is None:
        raise InputError(
            f"The outcome '{name}' is never '{requested}'. Choose from: {_format_levels(levels)}.",
            code="outcome_level_not_found",
        )
    return level


def _format_levels(levels: tuple[str, ...]) -> str:
    """Join the first `_MAX_LISTED_LEVELS` of `levels`, with an ellipsis if there are more."""
    text = ", ".join(levels[:_MAX_LISTED_LEVELS])
    return f"{text}, ..." if len(levels) > _MAX_LISTED_LEVELS else text


def _resolve_classes(
    column: pd.Series, settings: Settings, value_codes: Mapping[str, float], is_ordinal: bool
) -> tuple[str, ...]:
    """Return the levels of `column` as classes: sorted, or from low to high if `is_ordinal`.

    The ordinal order is `settings.order`, or is inferred from `column` and its `value_codes` if that is empty.
    """
    name = settings.target
    levels = tuple(count_levels(column))
    if len(levels) > MAX_CLASSES:
        raise InputError(
            f"The outcome '{name}' has {len(levels):,} levels ({_format_levels(levels)}), and at most {MAX_CLASSES} "
            "can be classes. Merge some, choose which level is the event, or choose a numeric outcome.",
            code="too_many_classes",
        )
    if not is_ordinal:
        return tuple(sorted(levels, key=float if column.dtype.kind in "fiu" else str))
    if not settings.order:
        if inferred_order := infer_column_order(column, value_codes):
            return inferred_order
        question = InputError(
            f"The order of the levels of '{name}' ({_format_levels(levels)}) cannot be inferred. "
            "Give it in `order`, from low to high.",
            code="order_required",
        )
        guessed_order = sort_by_first_number(levels)
        if guessed_order is None:
            raise question
        raise_unless_waived(question, settings)
        return guessed_order

    # Levels in `settings.order` that never occur are dropped.
    level_by_label = {normalize_level(level): level for level in levels}
    requested_labels = map(normalize_level, settings.order)
    order = tuple(dict.fromkeys(level_by_label[label] for label in requested_labels if label in level_by_label))
    if omitted_levels := [level for level in levels if level not in order]:
        raise InputError(
            f"The order lacks {pluralize(len(omitted_levels), 'level')} of '{name}': "
            f"{format_quoted_list(omitted_levels)}. Add each to `order`, or to the missing codes.",
            code="incomplete_order",
        )
    return order


def infer_column_order(column: pd.Series, value_codes: Mapping[str, float] | None = None) -> tuple[str, ...] | None:
    """Return the levels of `column` from low to high, or None if their order is unknown.

    The order is that of an ordered dtype, or else of the labels' meaning, or else of the stored `value_codes`.
    """
    column = column[~is_missing_value(column)]
    if getattr(column.dtype, "ordered", False):
        return tuple(count_levels(column.sort_values()))
    levels = tuple(count_levels(column))
    if order := infer_level_order(levels):
        return order
    # The code of a level such as 'unknown' is no rank.
    if value_codes and all(level in value_codes and not is_known_word("unknown", level) for level in levels):
        return tuple(sorted(levels, key=value_codes.__getitem__))
    return None


def compute_smearing_factor(residuals: FloatArray, weights: FloatArray) -> float:
    """Return Duan's smearing factor: the mean of exp(`residuals`), weighted by `weights`."""
    return float(np.average(np.exp(residuals), weights=weights))
