"""Decide from the data whether a numeric column that screening flagged as an identifier is a predictor after all."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from shortlist.design.column_screening import is_densely_packed
from shortlist.design.predictors import get_required_columns
from shortlist.detection.column_sample import ColumnSample, list_edge_columns, predicts_outcome, sample_row_runs
from shortlist.detection.group_column import compute_intraclass_correlations
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ExclusionCause, ExclusionReason, SettingsHint
from shortlist.settings import Settings
from shortlist.terms.category_levels import DEFAULT_MIN_LEVEL_ROWS
from shortlist.utils.known_words import is_known_word

# A row counter with up to this many values may be a sequence of experimental settings.
_MAX_SETTINGS_SEQUENCE = 100
# This many shuffled columns of the numbers from 1 are rankings, since a table has only one or two identifiers.
_MIN_RANKINGS = 3
_MIN_EVEN_GAP_FRACTION = 0.9
_MAX_REPEAT_FRACTION = 0.05
# Measurements with this many expected ties have none with a probability under 0.001.
_MIN_EXPECTED_TIES = 7


def restore_false_identifiers(
    frame: pd.DataFrame,
    settings: Settings,
    log: MessageLog,
    flagged_columns: Mapping[str, ExclusionReason],
    non_predictors: Collection[str],
) -> Settings:
    """Return `settings` with those `flagged_columns` of `frame` that are predictors in `include` or `categories`.

    Each repair is recorded in `log`, and so is a question wherever a column's name and its values disagree.
    `non_predictors` are not examined.
    """
    sampled_rows = sample_row_runs(len(frame))
    outcome = ColumnSample.from_series(frame[settings.target], sampled_rows)
    names = [name for name, reason in flagged_columns.items() if reason.cause is ExclusionCause.IDENTIFIER]
    has_rankings = sum(_is_permutation(frame[name]) for name in names) >= _MIN_RANKINGS
    restored = {"numeric": settings.include, "categorical": settings.categories}
    for name in names:
        is_retained = frame[name].dtype.kind == "M" or name in get_required_columns(settings)
        if is_retained or not settings.reading.is_repair_enabled("not_identifier", name):
            continue
        column = ColumnSample.from_series(frame[name], sampled_rows)
        kind, is_uncertain = _classify_column(frame[name], column, outcome, has_rankings)
        if is_uncertain:
            log.hints.append(_ask_about_identifier(name, "exclude" if kind else "include", settings))
        if kind:
            message = f"the numbers resemble an identifier, but were kept as a {kind} predictor."
            log.add_repair("not_identifier", message, name)
            restored[kind] += (name,)
    # Screening keeps the integers that are named like a time or an age, and those that are dense only in runs.
    for name in list_edge_columns(frame, {*flagged_columns, *non_predictors, *get_required_columns(settings)}):
        column = ColumnSample.from_series(frame[name], sampled_rows)
        if _resembles_row_label(column, outcome, is_known_word("row_label_name", name)):
            log.hints.append(_ask_about_identifier(name, "exclude", settings))
    return settings.replace(include=restored["numeric"], categories=restored["categorical"])


def _classify_column(
    values: pd.Series, column: ColumnSample, outcome: ColumnSample, has_rankings: bool
) -> tuple[str | None, bool]:
    """Return "numeric", "categorical" or None (an identifier) for `values`, and whether to ask about that.

    `column` and `outcome` are the sampled rows. `has_rankings` is whether several columns are rankings.
    """
    has_key_name = is_known_word("key", column.name)
    if column.counts.max(initial=0) > 1:  # `resolve_row_dependence` asks about a key that repeats
        has_level_effects = compute_intraclass_correlations(column, outcome.ranks[:, None]).any()
        is_code = has_level_effects or (has_key_name and not predicts_outcome(column, outcome))
        if is_code and column.counts.mean() >= DEFAULT_MIN_LEVEL_ROWS:
            return "categorical", False
        return None if is_code and has_key_name else "numeric", False
    if not is_densely_packed(values.count(), values.max() - values.min() + 1):
        return (None, not _resembles_row_label(column, outcome)) if has_key_name else ("numeric", False)
    is_ranking = has_rankings and _is_permutation(values)
    if not (is_ranking or _is_measurement(column, outcome)):
        return None, False
    has_label_name = is_known_word("row_label_name", column.name)
    is_row_counter = column.levels[0] <= 1 and values.is_monotonic_increasing
    is_identifier = has_label_name or (is_row_counter and len(values) > _MAX_SETTINGS_SEQUENCE)
    is_clear = is_ranking or has_key_name or (has_label_name and column.is_sorted)
    return None if is_identifier else "numeric", not is_clear


def _resembles_row_label(column: ColumnSample, outcome: ColumnSample, has_label_name: bool = False) -> bool:
    """Return whether the integers of `column` hardly repeat, and are sorted or too dense for that to be chance.

    A sorted or evenly spaced column that predicts `outcome`, such as a year, is exempt unless it `has_label_name`.
    """
    repeat_count = len(column.values) - len(column.levels)
    if not column.is_integer or repeat_count > _MAX_REPEAT_FRACTION * len(column.values):
        return False
    gaps = np.diff(column.levels)
    # Random integers have geometric gaps, so each has a tie with probability about log(2) / 2 / the median gap.
    is_dense = len(gaps) * np.log(2) / 2 / np.median(gaps) > _MIN_EXPECTED_TIES + 4 * repeat_count
    if is_dense and np.mean(gaps == np.median(gaps)) < _MIN_EVEN_GAP_FRACTION:
        return True
    return bool(is_dense or (column.is_sorted and not repeat_count)) and (
        has_label_name or not _is_measurement(column, outcome)
    )


def _ask_about_identifier(name: str, setting: str, settings: Settings) -> SettingsHint:
    """Return a hint that adds column `name` to `setting` of `settings`, which is "include" or "exclude"."""
    change = {setting: (*getattr(settings, setting), name)}
    if setting == "exclude":
        message = f"'{name}' is a candidate, but its values resemble row numbers. If it only labels rows, set it aside."
        return SettingsHint("row_number", message, "Set it aside", change, urgent=True)
    message = f"'{name}' was set aside as an identifier, but its values could also be a measurement."
    return SettingsHint("identifier", message, "Make it a candidate", change)


def _is_permutation(column: pd.Series) -> bool:
    """Return whether `column` runs from 1 to the number of rows, in another order than the rows'."""
    return bool(column.min() == 1 and column.max() == len(column) and not column.is_monotonic_increasing)


def _is_measurement(column: ColumnSample, outcome: ColumnSample) -> bool:
    """Return whether the densely packed integers in `column` predict `outcome`, other than by sorting."""
    steps = np.diff(outcome.ranks[np.argsort(column.values)[: len(column.levels)]])
    if (steps >= 0).all() or (steps <= 0).all():
        return False  # the rows were sorted by the outcome, and then numbered
    return predicts_outcome(column, outcome)
