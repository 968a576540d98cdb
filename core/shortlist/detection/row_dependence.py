"""Decide how the rows depend on each other: by subject, as duplicates, or as a time series.

Each detector proposes a `Dependence`. One rule decides among them: the first certain proposal is applied, and if there
is none, the first of each kind is asked about.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.design.row_structure import MIN_GROUPS, RowStructure
from shortlist.detection.autocorrelation import find_time_order
from shortlist.detection.column_sample import list_edge_columns, sample_columns, sample_row_runs
from shortlist.detection.duplicate_rows import find_duplicate_rows
from shortlist.detection.group_column import GroupCandidate, find_group_candidate
from shortlist.detection.panels import list_fixed_effect_units
from shortlist.detection.survival_structure import assign_interval_subject, has_matched_sets
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import SettingsHint
from shortlist.messages.phrases import pluralize
from shortlist.settings import COLUMN_ROLES, ROW_ORDER, Settings


class Dependence(NamedTuple):
    """A proposed structure of the rows.

    Attributes:
        kind: The kind of repair: "subjects", "copies" or "series".
        column: The group or time column, which may be `ROW_ORDER`. None for duplicates.
        is_certain: Whether the evidence justifies a repair. Otherwise it justifies only a question.
        candidate: The evidence, if a group column was detected.
        codes: The group of each row, if no column holds it.
    """

    kind: str
    column: str | None
    is_certain: bool = True
    candidate: GroupCandidate | None = None
    codes: np.ndarray | None = None


def resolve_row_dependence(frame: pd.DataFrame, settings: Settings, log: MessageLog) -> tuple[Settings, RowStructure]:
    """Test `frame` for dependent rows unless `settings` declares them, and record the repair or questions in `log`.

    Returns:
        `settings` with any detected `group` or `time`, and a structure with any sets of duplicate rows as groups.
    """
    row_count = len(frame)
    settings = assign_interval_subject(frame, settings, log)
    if not (settings.group or settings.time):
        proposals = _propose_dependence(frame, settings)
        is_enabled = settings.reading.is_repair_enabled
        repair = next((proposal for proposal in proposals if proposal.is_certain and is_enabled(proposal.kind)), None)
        if repair is None:
            first_by_kind = {proposal.kind: proposal for proposal in reversed(proposals) if proposal.column}
            log.hints += [
                _build_question(frame, first_by_kind[kind])
                for kind in ("subjects", "series")
                if kind in first_by_kind and kind not in settings.reading.undo
            ]
        else:
            log.add_repair(repair.kind, _describe_repair(frame, repair))
            if repair.column is None:
                return settings, RowStructure(row_count, groups=repair.codes, source_label="set of duplicate rows")
            settings = _assign_role(frame, repair, settings, log)
    return settings, RowStructure(row_count)


def _propose_dependence(frame: pd.DataFrame, settings: Settings) -> list[Dependence]:
    """Return the structures that `frame` may have, in order of precedence.

    Columns in `settings.exclude` are examined too, because they may still identify the subject or the time.
    """
    panel_units, small_units = (
        [Dependence("subjects", name) for name in names] for names in list_fixed_effect_units(frame, settings)
    )
    if settings.frequency or has_matched_sets(frame, settings):
        return [*panel_units, *small_units]
    names = list_edge_columns(frame, (_list_role_columns(settings) - {settings.holdout}) | set(settings.words))
    sampled_rows = sample_row_runs(len(frame))
    columns = sample_columns(frame, [settings.target, *names], sampled_rows)
    order = find_time_order(columns[0], columns[1:])
    copies = []
    codes = find_duplicate_rows(frame, settings.target, names)
    if codes is not None and codes.max() >= MIN_GROUPS:
        copies = [Dependence("copies", None, codes=codes)]
        # Duplicates agree in every column, which would make any column look like a subject identifier.
        unique_rows = np.sort(np.unique(codes[sampled_rows], return_index=True)[1])
        columns = [column.take_rows(unique_rows) for column in columns]
    subjects = []
    # In a series with one row per time, a run of equal values is a period, such as a presidency, not a subject.
    is_single_series = order is not None and order.has_unique_times
    required_predictors = {*settings.keep, *settings.include, *settings.categories}
    candidate = None if is_single_series else find_group_candidate(frame, columns, required_predictors)
    if candidate:
        name = candidate.column.name
        is_certain = candidate.is_certain and not _is_only_predictor(frame, name, settings)
        subjects = [Dependence("subjects", name, is_certain, candidate)]
    series = []
    if order and order.column != ROW_ORDER:
        series = [Dependence("series", order.column, order.is_certain and not frame[order.column].hasnans)]
    elif order and not (candidate and candidate.column.is_contiguous):  # stacked subjects are autocorrelated too
        series = [Dependence("series", ROW_ORDER, order.is_certain)]
    # The effects of small units on consecutive rows would be mistaken for autocorrelation, so they come first.
    return [*panel_units, *subjects, *copies, *small_units, *series]


def _list_role_columns(settings: Settings) -> set[str]:
    return {name for role in COLUMN_ROLES if (name := getattr(settings, role)) is not None}


def _is_only_predictor(frame: pd.DataFrame, name: str, settings: Settings) -> bool:
    """Return whether column `name` is the only one of `frame` that `settings` leaves as a candidate."""
    non_predictors = _list_role_columns(settings) | set(settings.exclude)
    return name in frame and name not in non_predictors and frame.shape[1] - len(non_predictors) <= 1


def _describe_repair(frame: pd.DataFrame, dependence: Dependence) -> str:
    """Return the message for applying `dependence` to `frame`."""
    name = dependence.column
    if dependence.codes is not None:
        return (
            f"{pluralize(len(frame) - int(dependence.codes.max()) - 1, 'row')} are duplicates of other rows. A row and "
            "its duplicates stay in one fold, and the standard errors are cluster-robust."
        )
    if dependence.kind == "series":
        return (
            f"The rows form an autocorrelated time series in {_describe_order(name)}. So each fit is validated on "
            "later rows only, and the standard errors allow for autocorrelation."
        )
    folds = "each group stays in one fold" if dependence.candidate else "this fixed effect groups the rows"
    return (
        f"Rows repeat by '{name}' ({frame[name].nunique():,} values in {len(frame):,} rows), so {folds}, and the "
        "standard errors are cluster-robust."
    )


def _describe_order(name: str | None) -> str:
    return "their order" if name == ROW_ORDER else f"the order of '{name}'"


def _build_question(frame: pd.DataFrame, dependence: Dependence) -> SettingsHint:
    """Return the hint that offers `dependence` for `frame`."""
    name = dependence.column
    if dependence.kind == "series":
        message = f"The rows may be a time series in {_describe_order(name)}. If so, validate on later rows only."
        return SettingsHint("time", message, "Treat rows as ordered in time", {"time": name})
    message = (
        f"'{name}' may identify subjects: {frame[name].nunique():,} values in {len(frame):,} rows. If subjects have "
        "repeated rows, treating them as independent selects noise variables and understates the standard errors."
    )
    return SettingsHint("group", message, "Use it as the group column", {"group": name}, urgent=True)


def _assign_role(frame: pd.DataFrame, dependence: Dependence, settings: Settings, log: MessageLog) -> Settings:
    """Return `settings` with the column of `dependence` as the group or the time of `frame`.

    It stays a candidate if it is a measurement or the only predictor. `log` receives a hint on matched sets.
    """
    name = str(dependence.column)
    candidate = dependence.candidate
    if candidate and candidate.is_matched_sets and settings.duration is None:
        message = (
            f"Each value of '{name}' has one row of one outcome class, as in a matched case-control study. That needs "
            "conditional logistic regression, with these strata. Grouping alone ignores the matching, and understates "
            "the effects."
        )
        change = {"family": "matched", "strata": name, "event": settings.event}
        log.hints.append(SettingsHint("matched_sets", message, "Use it as the matched sets", change, urgent=True))
    is_measurement = candidate and name not in settings.exclude and candidate.is_measurement
    if is_measurement or (dependence.kind == "series" and _is_only_predictor(frame, name, settings)):
        settings = settings.replace(include=(*settings.include, name))
    return settings.replace(time=name) if dependence.kind == "series" else settings.replace(group=name)
