"""The dependence between rows, and the uninformative columns, that entry times and strata imply."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from shortlist.design.row_structure import MIN_GROUPS, RowStructure
from shortlist.detection.column_sample import list_edge_columns
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ExclusionCause, ExclusionReason
from shortlist.settings import COLUMN_ROLES, Settings

# Survival strata with at most this many rows on average are sets, such as twins, which a fold must not split.
MAX_MEAN_SET_SIZE = 10
# In a subject column, at most this fraction of a subject's consecutive rows overlap, and this fraction adjoin.
_MAX_OVERLAP_FRACTION = 0.02
_MIN_ADJOINING_FRACTION = 0.5
_MIN_ADJOINING_ROWS = 5
_PRESCREEN_ROWS = 200


def has_matched_sets(frame: pd.DataFrame, settings: Settings) -> bool:
    """Return whether `settings.strata` divides `frame` into sets that must each stay in one fold."""
    if settings.strata is None:
        return False
    set_count = frame[settings.strata].nunique()
    return set_count >= MIN_GROUPS and (settings.duration is None or len(frame) <= MAX_MEAN_SET_SIZE * set_count)


def group_matched_sets(frame: pd.DataFrame, settings: Settings, structure: RowStructure) -> RowStructure:
    """Return `structure` with each matched set of `frame` in one group, joined with any groups that share its rows.

    It is unchanged if `settings` has no such sets, if the rows are ordered in time, or if too few groups would remain.
    """
    if structure.times is not None or not has_matched_sets(frame, settings):
        return structure
    set_codes = pd.factorize(frame[settings.strata])[0]
    if structure.groups is None:
        return replace(structure, groups=set_codes, source_label=f"'{settings.strata}'")
    # In this graph, each row links the node of its set to the node of its group.
    row_count = len(frame)
    links = coo_array((np.ones(row_count), (set_codes, row_count + structure.groups)), shape=(2 * row_count,) * 2)
    groups = pd.factorize(connected_components(links, directed=False)[1][set_codes])[0]
    return replace(structure, groups=groups) if groups.max() + 1 >= MIN_GROUPS else structure


def assign_interval_subject(frame: pd.DataFrame, settings: Settings, log: MessageLog) -> Settings:
    """Return `settings` with the column of `frame` that links start/stop rows as `group`, and record that in `log`.

    A subject's intervals do not overlap, and most start where the previous one stops. Of several such columns, the one
    that links the most rows is chosen.
    """
    if settings.entry is None or settings.group or settings.time or not settings.reading.is_repair_enabled("subjects"):
        return settings
    entry = frame[settings.entry].to_numpy(float)
    stop = frame[settings.duration].to_numpy(float)
    scores = {}
    for name in list_edge_columns(frame, {getattr(settings, role) for role in COLUMN_ROLES}):
        codes, values = pd.factorize(frame[name])
        if not MIN_GROUPS <= len(values) < len(frame):
            continue
        order = np.lexsort((entry, codes))
        is_same_subject = (np.diff(codes[order]) == 0) & (codes[order[1:]] >= 0)
        gaps = (entry[order[1:]] - stop[order[:-1]])[is_same_subject]
        min_adjoining_count = max(_MIN_ADJOINING_ROWS, _MIN_ADJOINING_FRACTION * len(gaps))
        if np.sum(gaps == 0) >= min_adjoining_count and np.mean(gaps < 0) <= _MAX_OVERLAP_FRACTION:
            scores[name] = (np.sum(gaps == 0), -np.sum(gaps < 0), not _is_fractional(frame[name]))
    if not scores:
        return settings
    name = max(scores, key=scores.__getitem__)
    log.add_repair(
        "subjects",
        f"The start/stop rows belong to {frame[name].nunique():,} subjects, identified by '{name}'. So each subject "
        "stays in one fold, and the standard errors are cluster-robust.",
    )
    # A baseline measurement can identify the subjects too, and must remain a candidate.
    if _is_fractional(frame[name]) and name not in settings.exclude:
        settings = settings.replace(include=(*settings.include, name))
    return settings.replace(group=name)


def _is_fractional(column: pd.Series) -> bool:
    """Return whether `column` has a number that is not an integer."""
    return column.dtype.kind == "f" and bool((column % 1 > 0).any())


def find_stratum_level_columns(frame: pd.DataFrame, settings: Settings) -> dict[str, ExclusionReason]:
    """Return the reason to exclude each column of `frame` that is constant within every level of `settings.strata`.

    Such a column cancels from the likelihood. One in `include` or in `pairs` is retained, for its interactions.

    Raises:
        InputError: If such a column is in `settings.keep`.
    """
    if settings.strata is None:
        return {}
    codes = pd.factorize(frame[settings.strata])[0]
    first_rows = np.unique(codes, return_index=True)[1][codes]
    later_rows = np.flatnonzero(first_rows != np.arange(len(frame)))[:_PRESCREEN_ROWS]
    values, first_values = (
        frame.iloc[rows].to_numpy(object, na_value=None) for rows in (later_rows, first_rows[later_rows])
    )
    may_be_constant = ((values == first_values) | pd.isna(values) | pd.isna(first_values)).all(axis=0)
    names = [
        name
        for name in frame.columns[may_be_constant]
        if frame[name].nunique() > 1 and frame[name].groupby(codes).nunique().max() <= 1
    ]
    description = f"constant within each level of '{settings.strata}'"
    if forced_names := [name for name in names if name in settings.keep]:
        raise InputError(
            f"'{forced_names[0]}' is {description}, so `strata` already adjusts for it and its effect cannot be "
            "estimated. Remove it from `keep`.",
            code="forced_column_constant_within_strata",
        )
    retained_names = {*settings.include, *(name for pair in settings.pairs for name in pair)}
    reason = ExclusionReason(ExclusionCause.SPECIAL_ROLE, description)
    return {name: reason for name in names if name not in retained_names}
