"""Measure how alike the rows are that share a value of a column, to tell subjects from categories and measurements.

A measurement makes rows with adjacent values as alike as rows with equal values. An identifier or a category code
does not. A column's name can only raise a question.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtrc

from shortlist.detection.column_sample import ColumnSample, predicts_outcome
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.known_words import is_known_word

MANY_GROUPS = 15
MIN_GROUP_LEVELS = 6
# A candidate has no value in more than this fraction of rows, and repeats in this fraction.
_MAX_GROUP_FRACTION = 0.25
_MIN_REPEAT_FRACTION = 0.05
_MIN_REPEATS = 5
_ALPHA = 1e-3
_MIN_CORRELATION = 0.1
# A covariate with this intraclass correlation describes the group rather than the row.
_GROUP_LEVEL_CORRELATION = 0.95
# Group means are a smooth function of the column if adjacent ones differ by less than this fraction of their variance.
_MIN_ROUGHNESS = 0.15
_MAX_SMALL_GROUP_ROWS = 10
_MIN_MATCHED_FRACTION = 0.95
_MAX_SINGLETON_FRACTION = 0.25
_MIN_RUN_FRACTION = 0.4
# An experiment's factor or an ordinary category seldom has more levels.
_MAX_FACTOR_LEVELS = 100


def compute_intraclass_correlations(column: ColumnSample, ranks: FloatArray) -> FloatArray:
    """Return the intraclass correlation of each column of `ranks` (rows, columns) within the levels of `column`.

    If `column` has an order, the between-level variance is estimated from the differences between adjacent levels (von
    Neumann, 1941), so that a smooth effect does not count. A correlation that is small or not significant is 0.
    """
    rows = np.flatnonzero(np.isfinite(column.values))
    level_count = len(column.levels)
    within_df = len(rows) - level_count
    if level_count < 2 or not within_df:
        return np.zeros(ranks.shape[1])
    codes = np.searchsorted(column.levels, column.values[rows])
    counts = column.counts[:, None]
    means = sparse.csr_array((np.ones(len(rows)), (codes, rows)), shape=(level_count, len(ranks))) @ ranks / counts
    within_variance = np.maximum(((ranks[rows] - means[codes]) ** 2).sum(axis=0) / within_df, 1e-12)
    between_df = level_count - 1.0
    between_variance = (counts * (means - ranks[rows].mean(axis=0)) ** 2).sum(axis=0) / between_df
    group_size = len(rows) / level_count
    if column.is_ordered:
        step_variances = 1 / counts[1:] + 1 / counts[:-1]
        local_variance = (np.diff(means, axis=0) ** 2 / step_variances).mean(axis=0)
        is_rough = local_variance > _MIN_ROUGHNESS * between_variance
        between_variance = np.where(is_rough, np.minimum(local_variance, between_variance), 0)
    f_statistics = between_variance / within_variance
    correlations = (f_statistics - 1) / (f_statistics - 1 + group_size)
    is_significant = fdtrc(between_df, within_df, f_statistics) < _ALPHA
    return np.where(is_significant & (correlations > _MIN_CORRELATION), correlations, 0)


@dataclass(frozen=True, eq=False)
class GroupCandidate:
    """A `column` whose values repeat, and the evidence that they identify subjects.

    Attributes:
        column: The candidate, in the sampled rows.
        others: The outcome, followed by the other examined columns, in the sampled rows.
        correlations: The intraclass correlation of each of `others`.
        sizes: The number of rows with each value, in the whole table.
    """

    column: ColumnSample
    others: Sequence[ColumnSample]
    correlations: FloatArray
    sizes: IntArray

    @property
    def mean_size(self) -> float:
        return float(self.sizes.mean())

    @cached_property
    def panel_time(self) -> ColumnSample | None:
        """Another column, such as a visit number, whose values the groups share but no group repeats."""
        return find_panel_time(self.column, self.others[1:])

    @property
    def is_label(self) -> bool:
        """Whether the values are written or arranged like labels, rather than like measurements."""
        column = self.column
        # Consecutive integers with under two rows each would have gaps if they were measured.
        return column.is_text or column.is_contiguous or (column.is_nearly_consecutive and self.mean_size < 2)

    @property
    def is_serial_number(self) -> bool:
        """Whether the values number the groups, as 'P012' or consecutive or sorted integers do."""
        column = self.column
        if column.is_text:
            return column.is_ordered or column.is_contiguous
        return column.is_nearly_consecutive or column.is_sorted

    @property
    def has_many_singletons(self) -> bool:
        """Whether many values occur only once, as is typical of a category or a measurement."""
        return bool(np.mean(self.sizes == 1) > _MAX_SINGLETON_FRACTION)

    @property
    def seldom_repeats(self) -> bool:
        """Whether the values have under two rows each and are not serial, so that ties may be coincidences."""
        return self.mean_size < 2 and not self.is_serial_number

    @property
    def is_measurement(self) -> bool:
        """Whether the column is a measurement that is made once per subject, and has a trend in the outcome."""
        is_code = self.column.is_text or self.column.is_nearly_consecutive
        return not is_code and predicts_outcome(self.column, self.others[0], by_level=True)

    @cached_property
    def is_alike(self) -> bool:
        """Whether the outcome is correlated within groups, or the groups are labels with a constant covariate.

        In a panel, the outcome is also tested without the effect of `panel_time`, which can mask the correlation.
        """
        if self.correlations[0] or (self.is_label and self.correlations.max() > _GROUP_LEVEL_CORRELATION):
            return True
        if self.panel_time is None:
            return False
        ranks = pd.Series(self.others[0].ranks)
        residuals = (ranks - ranks.groupby(self.panel_time.values).transform("mean")).fillna(0).to_numpy()
        return compute_intraclass_correlations(self.column, residuals[:, None]).item() > 0

    @cached_property
    def is_matched_sets(self) -> bool:
        """Whether the outcome is binary, and nearly every one of many groups has exactly one row of one class."""
        outcome = self.others[0]
        if len(outcome.levels) != 2 or len(self.column.levels) < MANY_GROUPS or self.column.counts.mean() < 2:
            return False
        class_counts = pd.DataFrame(outcome.values[:, None] == outcome.levels).groupby(self.column.values).sum()
        return bool((class_counts == 1).mean().max() >= _MIN_MATCHED_FRACTION)

    @property
    def is_subject(self) -> bool:
        """Whether the rows are alike within groups, and the groups are not the levels of an ordinary predictor."""
        group_count = len(self.column.levels)
        if group_count < MANY_GROUPS or self.is_matched_sets:
            return self.is_matched_sets
        # A category can have group-level covariates too, such as a town's county, but they are seldom numeric.
        group_level_count = sum(
            correlation > _GROUP_LEVEL_CORRELATION and not other.is_text and len(other.levels) > MIN_GROUP_LEVELS
            for other, correlation in zip(self.others[1:], self.correlations[1:], strict=True)
        )
        has_small_groups = self.mean_size <= _MAX_SMALL_GROUP_ROWS
        if not (self.is_label or self.column.is_nearly_consecutive):
            # These integers are probably measured, so several columns must show that their ties are no coincidence.
            return has_small_groups and group_level_count > 1
        if self.panel_time:
            return self.is_alike or group_level_count > 0 or (self.is_label and group_count > _MAX_FACTOR_LEVELS)
        if group_level_count and group_count >= self.mean_size:
            return True
        return self.is_alike and has_small_groups and group_count >= 2 * MANY_GROUPS and not self.seldom_repeats

    @property
    def is_certain(self) -> bool:
        """Whether to group without asking. A column named like a location or a class may be meant as a predictor."""
        is_identifier = self.is_serial_number or not self.has_many_singletons
        has_category_name = is_known_word("category_name", self.column.name)
        return self.is_subject and bool(self.panel_time or (is_identifier and not has_category_name))

    @property
    def may_be_subject(self) -> bool:
        """Whether weaker evidence than that of `is_subject`, or else the column's name, justifies a question."""
        column = self.column
        group_count = len(column.levels)
        if is_known_word("key_name", column.name) and not is_known_word("category_name", column.name):
            return self.is_alike or not predicts_outcome(column, self.others[0], by_level=True)
        is_rare = self.mean_size < 2 or (self.has_many_singletons and not column.is_text)
        if is_rare or is_known_word("time_name", column.name):
            return False
        if group_count > _MAX_FACTOR_LEVELS:
            return (self.is_label or column.is_nearly_consecutive) and bool(self.correlations.any())
        if self.panel_time and (self.is_label or column.is_nearly_consecutive) and self.is_alike:
            return True
        if is_known_word("category_name", column.name):
            return False
        is_numbered = column.is_ordered if column.is_text else column.is_nearly_consecutive and column.levels[0] == 1
        # Only a design, and no measurement, gives many small groups of one size.
        is_balanced = group_count >= MANY_GROUPS and self.sizes.min() == self.sizes.max() <= _MAX_SMALL_GROUP_ROWS
        if is_numbered and (column.is_contiguous or is_balanced):
            return True
        if group_count >= MANY_GROUPS and (column.is_text or is_numbered):
            return self.is_alike
        is_in_runs = bool(np.mean(np.diff(column.values) == 0) > _MIN_RUN_FRACTION)
        return is_in_runs and not column.is_text and self.is_alike


def find_panel_time(unit: ColumnSample, columns: Sequence[ColumnSample]) -> ColumnSample | None:
    """Return the first of `columns` whose values the levels of `unit` share, but that almost no level repeats."""
    pair_count = float(unit.counts @ (unit.counts - 1)) / 2
    for time in columns:
        if 3 * len(time.levels) > len(time.values) or 2 * time.counts.sum() < len(time.values):
            continue
        # A complex number represents each (unit, time) pair, so that np.unique can count the pairs.
        pairs = unit.values + 1j * time.values
        pairs = pairs[np.isfinite(pairs)]
        max_repeats = min(pair_count * time.tie_probability / 20 - 0.4, len(pairs) / 100)
        if len(pairs) - len(np.unique(pairs)) <= max_repeats:
            return time
    return None


def _has_enough_repeats(column: ColumnSample, row_count: int) -> bool:
    """Return whether `column`, sampled from `row_count` rows, has enough repeated values to identify subjects."""
    if not (column.is_text or column.is_integer) or len(column.levels) < MIN_GROUP_LEVELS:
        return False
    sample_size = len(column.values)
    # A repeat is seen only if both of its rows are sampled, so the threshold scales with the sampling fraction.
    min_repeats = max(_MIN_REPEATS, _MIN_REPEAT_FRACTION * sample_size * sample_size / row_count)
    repeat_count = column.counts.sum() - len(column.levels)
    return bool(repeat_count >= min_repeats and column.counts.max() <= _MAX_GROUP_FRACTION * column.counts.sum())


def find_group_candidate(frame: pd.DataFrame, columns: list[ColumnSample], skipped: set[str]) -> GroupCandidate | None:
    """Return the one of `columns`, sampled from `frame` with the outcome first, that best identifies subjects, if any.

    Of several, it is the one within which the outcome and any one column are most alike. `skipped` names are ignored.
    """
    candidates = []
    for column in columns[1:]:
        if column.name not in skipped and _has_enough_repeats(column, len(frame)):
            others = [other for other in columns if other is not column]
            correlations = compute_intraclass_correlations(column, np.array([other.ranks for other in others]).T)
            sizes = frame[column.name].value_counts(sort=False).to_numpy()
            candidates.append(GroupCandidate(column, others, correlations, sizes[sizes > 0]))
    candidates.sort(key=lambda candidate: -candidate.correlations[0] - candidate.correlations.max())
    subjects = [candidate for candidate in candidates if candidate.is_subject]
    if not subjects or (subjects[0].seldom_repeats and not subjects[0].is_certain):
        subjects = [candidate for candidate in candidates if candidate.may_be_subject] or subjects
    if not subjects:
        return None
    # A measurement that is made once per subject forms nearly the same groups as the subject's serial number.
    best = subjects[0]
    finer_subjects = (other for other in subjects if other.is_serial_number and len(other.sizes) >= len(best.sizes))
    return best if best.column.is_text else next(finer_subjects, best)
