"""Descriptive tables of a design's input: a profile of each column, and the distribution of the outcome."""

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.predictors import group_columns_by_kind
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.terms.category_levels import count_levels
from shortlist.terms.linear import to_dense_columns

_STATISTIC_COLUMNS = ["missing", "levels", "min", "mean", "max"]
_NON_NUMERIC_KIND_LABELS = {"dates": "date", "categories": "category", "words": "words"}
_MIN_HISTOGRAM_BINS = 5
_MIN_ROWS_PER_BIN = 5


def profile_columns(design: Design) -> pd.DataFrame:
    """Return one row per column of the table of `design`.

    The frame's columns are `kind`, `use` (the role, or the reason for exclusion), the `missing` cell count, the
    number of `levels`, and `min`, `mean` and `max`.
    """
    settings = design.settings
    frame = mask_missing_codes(design.frame, settings.missing_in)
    names_by_kind = group_columns_by_kind(frame, {}, settings)
    date_names = set(names_by_kind["dates"])
    numeric_profile = _profile_numeric_columns(
        frame, [name for name in names_by_kind["numbers"] if name not in date_names]
    )
    non_numeric_profile = pd.DataFrame.from_dict(
        {
            name: (label, frame[name].isna().sum(), frame[name].nunique())
            for kind, label in _NON_NUMERIC_KIND_LABELS.items()
            for name in names_by_kind[kind]
        },
        orient="index",
        columns=["kind", "missing", "levels"],
    )
    all_names = frame.columns.append(pd.Index(design.table.set_aside)).unique()
    profile = pd.concat([numeric_profile, non_numeric_profile]).reindex(all_names)
    profile.loc[names_by_kind["sparse"], "kind"] = "sparse number"
    uses = {**design.excluded_columns, **dict.fromkeys(settings.keep, "forced in"), settings.target: "outcome"}
    profile["use"] = [str(uses.get(name, "candidate")) for name in profile.index.tolist()]
    profile = profile[["kind", "use", *_STATISTIC_COLUMNS]]
    return profile.astype(dict.fromkeys(_STATISTIC_COLUMNS, float)).rename_axis("column")


def _profile_numeric_columns(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Return the missing count, minimum, mean and maximum of the columns `names` of `frame`."""
    values = to_dense_columns(frame, names)
    missing_counts = np.isnan(values).sum(axis=1)
    minima = np.fmin.reduce(values, axis=1)
    maxima = np.fmax.reduce(values, axis=1)
    with np.errstate(invalid="ignore"):
        sums = values.sum(axis=1)
        for j in np.flatnonzero(missing_counts):
            sums[j] = np.nansum(values[j])
        means = sums / (len(frame) - missing_counts)
    statistics = {"kind": "number", "missing": missing_counts, "min": minima, "mean": means, "max": maxima}
    return pd.DataFrame(statistics, index=names)


def tabulate_outcome_distribution(design: Design, max_bins: int = 30) -> pd.DataFrame:
    """Return the row counts of the outcome of `design`, in about `max_bins` bins or fewer.

    For an outcome with levels, the frame's columns are `level`, `rows` and `is_event`. Otherwise they are the bin
    edges `low` and `high`, and `rows`.
    """
    outcome = design.outcome
    event = outcome.event
    if event is not None or outcome.family.levels:
        counts = count_levels(design.table.frame[outcome.name].iloc[design.row_indices])
        levels = outcome.family.levels or sorted(counts, key=lambda level: (level != event, -counts[level]))[:max_bins]
        is_event = [level == event for level in levels]
        return pd.DataFrame({"level": levels, "rows": map(counts.get, levels), "is_event": is_event})

    y = design.problem.y
    if np.ptp(y) <= max_bins and (y == np.round(y)).all():
        row_counts, edges = np.histogram(y, np.arange(y.min() - 0.5, y.max() + 1))  # one bin per integer
    else:
        row_counts, edges = np.histogram(y, min(max_bins, max(len(y) // _MIN_ROWS_PER_BIN, _MIN_HISTOGRAM_BINS)))
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "rows": row_counts})
