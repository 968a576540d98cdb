"""Offer the transforms that the data suggest, and stop where raw counts would give false findings."""

from collections.abc import Iterator

import pandas as pd
lazy from scipy import stats

from shortlist.io.table import DataTable
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.notes import FixableInputError, SettingsHint, build_fix
from shortlist.settings import COLUMN_ROLES, Settings
from shortlist.transforms.column_ranges import format_column_range
from shortlist.transforms.count_normalization import find_count_columns
from shortlist.transforms.splitting import NumberPairSplit, suggest_split
from shortlist.transforms.table import select_eligible_rows

DEPTH_ALPHA = 0.05
_NORMALIZE_ACTION = "Normalize the counts"


def suggest_transforms(table: DataTable, settings: Settings) -> Iterator[SettingsHint]:
    """Yield a hint for each column of `table` to split, and for counts to normalize, that `settings` leaves open."""
    frame = table.frame
    decided_columns = {*_list_role_columns(settings), *settings.exclude, *settings.words, *settings.include}
    for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True):
        if isinstance(dtype, pd.CategoricalDtype) and name not in decided_columns:
            split = suggest_split(frame[name])
            if split is None:
                continue
            if isinstance(split, NumberPairSplit):
                message = f"holds two numbers in each cell, which can become {format_text_list(split.outputs)}."
            else:
                message = f"holds lists of {format_text_list(split.options, 3)}. Each can be a candidate of its own."
            change = {"split": (*settings.split, name)}
            yield SettingsHint("split", f"{quote_text(name)} {message}", "Split it", change)
    if count_columns := _find_undecided_count_columns(frame, settings):
        message = f"{_describe_counts(frame, count_columns)} Normalizing removes that variation from every column."
        yield SettingsHint("normalize", message, _NORMALIZE_ACTION, _build_normalization_change(count_columns))


def check_depth_confounding(table: DataTable, settings: Settings) -> None:
    """Raise `FixableInputError` if `table` has raw counts whose total is associated with `settings.target`.

    Every count is then associated with the outcome. Any value of `settings.normalize` but None answers the question.
    """
    count_columns = _find_undecided_count_columns(table.frame, settings)
    if not count_columns:
        return
    frame = select_eligible_rows(table)
    totals = frame[count_columns].sum(axis=1, min_count=1)
    if _test_association(totals, frame[settings.target]) < DEPTH_ALPHA:
        change = _build_normalization_change(count_columns)
        raise FixableInputError(
            f"{_describe_counts(table.frame, count_columns)} The total is associated with "
            f"{quote_text(settings.target)}, so columns would be selected only because they measure it. Set "
            f"`normalize` to {quote_text(change['normalize'][0])}, or to an empty list to keep the raw counts.",
            [build_fix(_NORMALIZE_ACTION, **change), build_fix("Keep the raw counts", normalize=())],
            code="depth_confounded",
        )


def _list_role_columns(settings: Settings) -> list[str]:
    return [name for role in COLUMN_ROLES if (name := getattr(settings, role))]


def _find_undecided_count_columns(frame: pd.DataFrame, settings: Settings) -> list[str]:
    """Return the raw count columns of `frame`, or `[]` if `settings.normalize` is set."""
    return find_count_columns(frame, _list_role_columns(settings)) if settings.normalize is None else []


def _build_normalization_change(count_columns: list[str]) -> dict[str, tuple[str]]:
    return {"normalize": (format_column_range(count_columns),)}


def _describe_counts(frame: pd.DataFrame, count_columns: list[str]) -> str:
    """Return a sentence that names `count_columns` and the range of their row totals in `frame`."""
    totals = frame[count_columns].sum(axis=1, min_count=1)
    return (
        f"The {len(count_columns):,} columns from {quote_text(count_columns[0])} to {quote_text(count_columns[-1])} "
        f"look like raw counts, whose total (such as sequencing depth) ranges from {totals.min():,.0f} to "
        f"{totals.max():,.0f} between rows."
    )


def _test_association(totals: pd.Series, outcome: pd.Series) -> float:
    """Return the p-value of a rank test between `totals` and `outcome`, or 1 if either is constant.

    The test is Kruskal-Wallis for a categorical `outcome`, and otherwise Spearman's.
    """
    is_observed = totals.notna() & outcome.notna()
    totals = totals[is_observed]
    outcome = outcome[is_observed]
    if min(totals.nunique(), outcome.nunique()) < 2:
        return 1.0
    if isinstance(outcome.dtype, pd.CategoricalDtype):
        return float(stats.kruskal(*(values for _, values in totals.groupby(outcome))).pvalue)
    return float(stats.spearmanr(totals, outcome.rank()).pvalue)
