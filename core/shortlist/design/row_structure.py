"""The dependence structure of the rows (independent, grouped or time-ordered), and readers for role columns."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shortlist.messages.errors import InputError
from shortlist.settings import COLUMN_ROLES, ROW_ORDER, Settings
from shortlist.terms.category_levels import is_missing_value
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

MIN_GROUPS = 4
MIN_TIMES = 8
_MIN_FOLDS = 2
# A series drifts if its means in time blocks explain over this fraction of its variance.
DRIFT_VARIANCE_FRACTION = 0.5
MAX_DRIFT_BLOCKS = 20


@dataclass(frozen=True, eq=False)
class RowStructure:
    """The constraints on resampling the rows. Each array holds one 0-based integer code per row.

    Attributes:
        row_count: The number of rows.
        strata: The outcome strata that the folds should balance.
        groups: The clusters whose rows must stay in one fold.
        times: The dense rank of each row's time.
        folds: The fold assignment from the user's fold column.
        source_label: Display text for the source of `groups` or `times`, such as a quoted column name.
        cases_per_row: The number of cases that a row of mean weight represents. It exceeds 1 only if frequency
            weights are too large to expand to one row per case.
        splits_groups: Whether random folds divide each group's rows, because each group has its own intercept.
    """

    row_count: int
    strata: IntArray | None = None
    groups: IntArray | None = None
    times: IntArray | None = None
    folds: IntArray | None = None
    source_label: str = ""
    cases_per_row: float = 1.0
    splits_groups: bool = False

    def take_rows(self, indices: IntArray) -> RowStructure:
        """Return the structure of the rows at `indices`, with each array's codes renumbered consecutively."""

        def take_codes(codes: IntArray | None) -> IntArray | None:
            return None if codes is None else np.unique(codes[indices], return_inverse=True)[1]

        return replace(
            self,
            row_count=len(indices),
            strata=take_codes(self.strata),
            groups=take_codes(self.groups),
            times=take_codes(self.times),
            folds=take_codes(self.folds),
        )

    def assign_time_blocks(self, max_blocks: int) -> IntArray:
        """Assign each row to one of at most `max_blocks` consecutive time blocks of similar size.

        Rows with the same time are always in the same block.
        """
        assert self.times is not None
        rows_per_time = np.bincount(self.times)
        earlier_row_counts = np.cumsum(rows_per_time) - rows_per_time
        block_by_time = np.unique(earlier_row_counts * max_blocks // self.row_count, return_inverse=True)[1]
        return block_by_time[self.times]

    def flag_drifting_series(self, series: FloatArray, rows: IntArray, min_times_per_block: int) -> BoolArray:
        """Return whether each of `series`, which has shape (series, `rows`), drifts over time.

        A cycle that is shorter than `min_times_per_block` averages out within the blocks, and is no drift.
        """
        assert self.times is not None
        block_count = np.clip((self.times.max() + 1) // min_times_per_block, 2, MAX_DRIFT_BLOCKS)
        time_block = self.assign_time_blocks(block_count)[rows]
        block_means = pd.DataFrame(series.T).groupby(time_block).transform("mean").to_numpy().T
        within_block_variance = np.sum((series - block_means) ** 2, axis=1) / (len(rows) - len(np.unique(time_block)))
        return within_block_variance < (1 - DRIFT_VARIANCE_FRACTION) * series.var(axis=1)


def _get_role_column(frame: pd.DataFrame, settings: Settings, role: str) -> pd.Series | None:
    """Return the column of `frame` that `settings` assigns to `role`, or None if there is none.

    Raises:
        InputError: If the column has missing values, unless `role` is "group".
    """
    name = getattr(settings, role)
    if name is None:
        return None
    column = frame[name]
    is_missing = is_missing_value(column)
    if not is_missing.any():
        return column
    if role == "group":
        return column.mask(is_missing)
    raise InputError(
        f"The {COLUMN_ROLES[role]} '{name}' is missing in {is_missing.sum():,} rows, first in data row "
        f"{is_missing.idxmax() + 1:,}. Fill those cells, or choose another column.",
        code="role_column_has_missing_values",
    )


def _factorize_role_column(frame: pd.DataFrame, settings: Settings, role: str, min_distinct: int) -> IntArray | None:
    """Return integer codes for the column of `frame` that `settings` assigns to `role`, or None if there is none.

    The column must have at least `min_distinct` distinct values.
    """
    column = _get_role_column(frame, settings, role)
    if column is None:
        return None
    if role == "time" and column.dtype.kind not in "fiuM":
        raise InputError(
            f"The time column '{column.name}' is text, which has no order. Choose a column of dates or numbers.",
            code="time_column_is_text",
        )
    codes, distinct_values = pd.factorize(column, sort=role != "group")
    if len(distinct_values) < min_distinct:
        raise InputError(
            f"The {COLUMN_ROLES[role]} '{column.name}' has {len(distinct_values)} distinct values, and at least "
            f"{min_distinct} are needed. Choose another column.",
            code="too_few_distinct_values",
        )
    # Each row with a missing group identifier becomes a singleton group.
    missing_rows = np.flatnonzero(codes < 0)
    codes[missing_rows] = len(distinct_values) + np.arange(len(missing_rows))
    return codes


def read_row_structure(
    frame: pd.DataFrame, settings: Settings, strata: IntArray | None, implicit_structure: RowStructure
) -> RowStructure:
    """Return the structure of `frame` from `strata` and the group, time and fold columns in `settings`.

    `implicit_structure` supplies the groups if no column does, as for duplicate rows.
    """
    structure = implicit_structure
    name = settings.group or settings.time
    if name == ROW_ORDER:
        structure = replace(structure, times=np.arange(len(frame)), source_label="the row number")
    elif name is not None:
        groups = _factorize_role_column(frame, settings, "group", MIN_GROUPS)
        times = _factorize_role_column(frame, settings, "time", MIN_TIMES)
        structure = replace(structure, groups=groups, times=times, source_label=f"'{name}'")
    folds = _factorize_role_column(frame, settings, "fold_column", _MIN_FOLDS)
    return replace(structure, strata=strata, folds=folds)


def read_positive_column(frame: pd.DataFrame, settings: Settings, role: str) -> FloatArray:
    """Return the column of `frame` that `settings` assigns to `role`, such as the weights, as positive floats.

    Return ones if there is no such column.
    """
    column = _get_role_column(frame, settings, role)
    if column is None:
        return np.ones(len(frame))
    return to_positive_floats(column, COLUMN_ROLES[role])


def read_count_column(frame: pd.DataFrame, settings: Settings, role: str) -> FloatArray:
    """Return the column of `frame` that `settings` assigns to `role` as floats, or ones if there is none.

    The column must hold positive integers.
    """
    values = read_positive_column(frame, settings, role)
    is_fractional = values % 1 > 0
    if is_fractional.any():
        index = int(np.argmax(is_fractional))
        raise InputError(
            f"The {COLUMN_ROLES[role]} '{getattr(settings, role)}' must hold whole numbers, but data row "
            f"{frame.index[index] + 1:,} has {values[index]:g}. Correct it, or use the column as weights.",
            code="role_column_not_integer",
        )
    return values


def to_positive_floats(column: pd.Series, role_title: str) -> FloatArray:
    """Return `column` as floats. Raise an `InputError` naming `role_title` unless all are positive and finite."""
    values = column.to_numpy(np.float64) if column.dtype.kind in "fiub" else np.full(len(column), np.nan)
    is_valid = (values > 0) & (values < np.inf)
    if not is_valid.all():
        index = int(np.argmin(is_valid))
        raise InputError(
            f"The {role_title} '{column.name}' must hold positive numbers, but data row {column.index[index] + 1:,} "
            f"has {column.iloc[index]}. Correct it, or choose another column.",
            code="role_column_not_positive",
        )
    return values
