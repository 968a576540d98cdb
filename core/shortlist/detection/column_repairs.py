"""Automatic repairs of individual columns. Each is equivalent to a setting that the user could have given."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from shortlist.design.column_roles import find_non_predictors
from shortlist.design.predictors import group_columns_by_kind
from shortlist.detection.column_sample import SAMPLE_RUN_COUNT, ColumnSample, sample_row_runs
from shortlist.detection.missing_codes import (
    MissingCodes,
    find_missing_codes,
    fits_outcome_trend,
    flag_candidate_columns,
    have_distinct_outcomes,
)
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ExclusionReason
from shortlist.messages.phrases import format_list
from shortlist.settings import Settings
from shortlist.terms.category_levels import get_default_pooling_threshold
from shortlist.terms.linear import to_dense_columns

_MAX_SAMPLE_CELLS = 500_000
_MIN_SAMPLE_RUN_ROWS = 3
# A column with meaningful codes becomes categorical if at most this fraction of its rows would then be pooled.
_MAX_POOLED_FRACTION = 0.2


def repair_cells(
    frame: pd.DataFrame,
    non_predictors: Mapping[str, ExclusionReason],
    settings: Settings,
    log: MessageLog,
    *,
    has_all_rows: bool = True,
) -> Settings:
    """Return `settings` with unambiguous missing-value codes in `missing_in`, and checkbox columns in `categories`.

    Args:
        frame: The rows to examine.
        non_predictors: The columns to skip. The target is examined even if it is among them.
        settings: The requested settings.
        log: Receives a record of each repair.
        has_all_rows: False if `frame` is a sample of the table. Cell counts are then not reported.
    """
    is_enabled = settings.reading.is_repair_enabled
    if not (is_enabled("missing_code") or is_enabled("tick_box")):
        return settings
    skipped_columns = {name: reason for name, reason in non_predictors.items() if name != settings.target}
    coded_names, unit_names = _screen_columns(frame, skipped_columns, settings)
    # The outcome is repaired first, because the other columns' codes are tested against it.
    for name in sorted(coded_names, key=lambda name: name != settings.target):
        settings = _repair_missing_codes(frame, name, settings, log, has_all_rows)

    for name in unit_names:
        if _is_checkbox_column(frame[name]) and name != settings.target and is_enabled("tick_box", name):
            log.add_repair("tick_box", "every cell is 1 or missing, so missing was read as no.", name)
            settings = settings.replace(categories=(*settings.categories, name))
    return settings


def find_codes_for_indicators(frame: pd.DataFrame, settings: Settings) -> Iterator[tuple[str, float]]:
    """Yield (column, code) for the codes in `frame` that differ in `settings.target`, where no category keeps them."""
    if settings.target in frame:
        for name in _screen_columns(frame, find_non_predictors(settings), settings)[0]:
            all_codes, is_informative = _test_codes(frame, name, settings)
            if is_informative and not _has_few_values(frame[name]):
                yield from ((name, code) for codes in all_codes for code in codes.values)


def _screen_columns(
    frame: pd.DataFrame, skipped_columns: Mapping[str, ExclusionReason], settings: Settings
) -> tuple[list[str], list[str]]:
    """Return the numeric columns of `frame` with an unambiguous code, and those with no value but 1, in a row sample.

    Columns in `skipped_columns`, or that `settings` makes categorical, are omitted. The hints report a rarer code.
    """
    names_by_kind = group_columns_by_kind(frame, skipped_columns, settings)
    date_names = set(names_by_kind["dates"])
    names = [name for name in names_by_kind["numbers"] if name not in date_names]
    run_length = max(_MIN_SAMPLE_RUN_ROWS, _MAX_SAMPLE_CELLS // SAMPLE_RUN_COUNT // max(1, len(names)))
    sampled_rows = sample_row_runs(len(frame), run_length)
    dense_frame = frame[names] if names_by_kind["sparse"] else frame
    sample = to_dense_columns(dense_frame if len(sampled_rows) == len(frame) else dense_frame.take(sampled_rows), names)
    minima = np.fmin.reduce(sample, axis=1, initial=np.inf)
    maxima = np.fmax.reduce(sample, axis=1, initial=-np.inf)
    coded_names = [
        names[j]
        for j in np.flatnonzero(flag_candidate_columns(minima, maxima))
        if settings.reading.is_repair_enabled("missing_code", names[j])
        and any(codes.is_unambiguous for codes in find_missing_codes(sample[j]))
    ]
    return coded_names, [names[j] for j in np.flatnonzero((minima >= 1) & (maxima <= 1))]


def _test_codes(frame: pd.DataFrame, name: str, settings: Settings) -> tuple[list[MissingCodes], bool]:
    """Return the unambiguous codes in column `name` of `frame`, and whether they differ in `settings.target`.

    A value that continues the outcome's trend is no code.
    """
    masked_frame = mask_missing_codes(frame[list({name, settings.target})], settings.missing_in)
    values = masked_frame[name].to_numpy(np.float64)
    all_codes = [codes for codes in find_missing_codes(values) if codes.is_unambiguous]
    if name == settings.target:
        return all_codes, False
    outcome = ColumnSample.from_series(masked_frame[settings.target], np.arange(len(frame)))
    if not outcome.is_text:
        all_codes = [codes for codes in all_codes if not fits_outcome_trend(values, codes.values, outcome.values)]
    return all_codes, have_distinct_outcomes(values, sum((codes.values for codes in all_codes), ()), outcome.ranks)


def _has_few_values(column: pd.Series) -> bool:
    """Return whether few rows of `column` would be pooled if it were categorical."""
    counts = column.value_counts()
    return bool(counts[counts < get_default_pooling_threshold(len(column))].sum() <= _MAX_POOLED_FRACTION * len(column))


def _repair_missing_codes(
    frame: pd.DataFrame, name: str, settings: Settings, log: MessageLog, has_all_rows: bool
) -> Settings:
    """Return `settings` with the unambiguous codes in column `name` of `frame` repaired, and record that in `log`.

    Codes whose outcomes differ stay apart, as levels of a category or through `find_codes_for_indicators`.
    `has_all_rows` is false if `frame` is a sample of the table. Cell counts are then not reported.
    """
    all_codes, is_informative = _test_codes(frame, name, settings)
    if is_informative and _has_few_values(frame[name]):
        labels = format_list([label for codes in all_codes for label in codes.labels])
        message = f"{labels} are codes with different outcomes, so each value was read as a category's level."
        log.add_repair("missing_code", message, name)
        return settings.replace(categories=(*settings.categories, name))
    for codes in all_codes:
        predicate = "were read as codes" if len(codes.values) > 1 else "was read as a code"
        message = f"{format_list(codes.labels)} {predicate} for missing, being far from the other values."
        log.add_repair("missing_code", message, name, codes.cell_count if has_all_rows else 0)
        column_codes = (*settings.missing_in.get(name, ()), *codes.values)
        settings = settings.replace(missing_in={**settings.missing_in, name: column_codes})
    return settings


def _is_checkbox_column(column: pd.Series) -> bool:
    """Return whether every cell of `column` is 1 or missing, and both are frequent enough to be a level."""
    checked_count = int((column == 1).sum())
    rarer_count = min(checked_count, len(column) - checked_count)
    return checked_count == column.count() and rarer_count >= get_default_pooling_threshold(len(column))
