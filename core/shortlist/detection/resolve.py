"""Resolve a table's settings: the one place where repairs and roles are inferred from the data."""

import warnings
from dataclasses import replace

from shortlist.design.column_roles import check_column_names, check_row_count, find_non_predictors
from shortlist.design.column_stats import ColumnStats
from shortlist.design.design import Design, build_design
from shortlist.design.frequency_weights import expand_frequency_rows
from shortlist.design.holdout import compute_holdout_mask
from shortlist.design.outcome import Outcome, resolve_outcome
from shortlist.design.predictors import screen_numeric_columns
from shortlist.design.resolution import Resolution, ResolvedTable
from shortlist.design.response import drop_unusable_rows, read_response
from shortlist.design.row_structure import read_row_structure
from shortlist.design.survival_design import resolve_survival_design
from shortlist.design.unsupported import check_supported_combinations
from shortlist.design.variable_groups import check_variable_groups
from shortlist.detection.column_repairs import repair_cells
from shortlist.detection.column_transforms import transform_table
from shortlist.detection.identifiers import restore_false_identifiers
from shortlist.detection.ordered_predictors import categorize_ordered_columns, resolve_level_orders
from shortlist.detection.outcome_sources import find_outcome_sources
from shortlist.detection.panels import ask_about_within_comparison
from shortlist.detection.row_dependence import resolve_row_dependence
from shortlist.detection.survival_columns import (
    exclude_follow_up_columns,
    infer_event_from_censoring,
    suggest_duration_on_error,
)
from shortlist.detection.survival_structure import find_stratum_level_columns, group_matched_sets
from shortlist.detection.transposition import check_target_is_not_row_label
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import pluralize
from shortlist.settings import Settings
from shortlist.terms.bag_of_words import has_unspaced_text
from shortlist.transforms.suggestions import check_depth_confounding
from shortlist.transforms.table import select_eligible_rows
from shortlist.utils.arrays import FloatArray
from shortlist.utils.threads import limit_blas_threads

# With fewer, some training fold has no event.
MIN_EVENTS_TO_CROSS_VALIDATE = 2


@limit_blas_threads()  # idle BLAS threads spin once started, which slows the fit that follows
def prepare_design(
    table: DataTable, settings: Settings, column_stats: ColumnStats | None = None, *, allow_few_events: bool = False
) -> Design:
    """Resolve `settings` against `table`, and build the design.

    As in `resolve_settings`, `column_stats` holds the statistics of the whole table if `table` is a sample,
    and `allow_few_events` turns the error for too few events or too small a class into a warning.
    """
    return build_design(resolve_settings(table, settings, column_stats, allow_few_events=allow_few_events))


def resolve_settings(
    table: DataTable, requested: Settings, column_stats: ColumnStats | None = None, *, allow_few_events: bool = False
) -> ResolvedTable:
    """Complete the `requested` settings from the data in `table`, and record each repair and open question.

    Args:
        table: The whole table or, with `column_stats`, a sample of it.
        requested: The user's settings.
        column_stats: Statistics of the whole table, if `table` is a sample.
        allow_few_events: Warn instead of raising if the outcome has too few events or too small a class.

    Raises:
        InputError: If `requested` names a column that is absent or unsuitable, or too few rows are usable.
    """
    is_in_memory = column_stats is None  # a sample comes transformed, as its partitions are
    if is_in_memory:
        table = transform_table(table, requested)
    check_target_is_not_row_label(table, requested)
    check_column_names(table.frame.columns, requested, table.set_aside)
    check_variable_groups(requested)
    if is_in_memory:
        check_depth_confounding(table, requested)
    log = MessageLog()
    stats = column_stats or ColumnStats()

    # Rows: apply the filter, remove the holdout, recode missing values, and keep those with an outcome.
    frame = select_eligible_rows(table)
    holdout_mask, holdout_rule = compute_holdout_mask(frame, requested)
    row_notes: tuple[DataNote, ...] = ()
    if holdout_rule:
        frame = frame[~holdout_mask]
        holdout_size = pluralize(int(holdout_mask.sum()), "row")
        row_notes = (DataNote(f"{holdout_size} held out to validate the model: {holdout_rule}.", DataNoteTopic.ROWS),)
    settings = categorize_ordered_columns(frame, requested)
    settings = repair_cells(frame, find_non_predictors(requested), settings, log, has_all_rows=stats.has_all_rows)
    frame, dropped_row_counts = drop_unusable_rows(mask_missing_codes(frame, settings.missing_in), settings)
    frame, case_counts = expand_frequency_rows(frame, settings)
    stats.collect_statistics(frame, dropped_row_counts, settings)
    check_row_count(stats.row_count, settings)

    # Outcome: its family, its event, and any follow-up columns that would leak it.
    settings = infer_event_from_censoring(frame, settings, log)
    outcome = resolve_outcome(stats.outcome_column, settings, table.value_codes.get(settings.target), log)
    check_supported_combinations(settings, outcome.family.name)
    outcome = resolve_survival_design(frame, outcome, settings)
    y, weights, offset = read_response(frame, outcome, settings, case_counts)
    follow_up_columns, unconfirmed_survival_columns = exclude_follow_up_columns(frame, settings, log)
    with suggest_duration_on_error(unconfirmed_survival_columns):
        all_outcomes = y if stats.has_all_rows else outcome.encode_column(stats.outcome_column)
        _validate_outcome(outcome, all_outcomes, allow_few_events)

    # Row structure: independent, grouped or ordered in time.
    settings, implicit_structure = resolve_row_dependence(frame, settings, log)
    if is_in_memory:
        ask_about_within_comparison(frame, outcome, requested, settings, log)
    implicit_structure = replace(implicit_structure, cases_per_row=float(case_counts.mean()))
    structure = read_row_structure(frame, settings, outcome.family.get_strata(y), implicit_structure)
    structure = group_matched_sets(frame, settings, structure)

    # Predictors: numeric columns that only resemble identifiers, ordered levels, and text without spaces.
    non_predictors = find_stratum_level_columns(frame, settings) | follow_up_columns
    non_predictors |= find_outcome_sources(table, settings) | find_non_predictors(settings)
    stats.numeric_screen = screen_numeric_columns(stats, non_predictors, settings)
    settings = restore_false_identifiers(frame, settings, log, stats.numeric_screen.flagged_columns, non_predictors)
    settings = resolve_level_orders(table, non_predictors, settings, log)
    for name in frame.columns.intersection(settings.words, sort=False):
        if (
            name not in non_predictors
            and settings.reading.is_repair_enabled("word_pairs", name)
            and has_unspaced_text(frame[name])
        ):
            log.add_repair("word_pairs", "text without spaces was split into character bigrams.", name)

    repairs = (*table.repairs, *log.build_repairs(requested.reading.undo))
    resolution = Resolution(requested, settings, repairs, unconfirmed_survival_columns, tuple(log.hints))
    response = (y, weights, offset)
    return ResolvedTable(table, resolution, stats, outcome, response, structure, non_predictors, row_notes)


def _validate_outcome(outcome: Outcome, y: FloatArray, allow_few_events: bool) -> None:
    """Raise `InputError` if the family of `outcome` rejects `y`. With `allow_few_events`, a small count only warns."""
    try:
        outcome.family.validate_outcome(y, outcome.name)
    except InputError as error:
        can_cross_validate = outcome.family.count_effective_rows(y) >= MIN_EVENTS_TO_CROSS_VALIDATE
        if not (allow_few_events and error.code in ("too_few_events", "class_too_small") and can_cross_validate):
            raise
        warnings.warn(f"The selection is unreliable. {error}", stacklevel=2)
