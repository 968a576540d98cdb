"""Column summaries of bounded size. Those of consecutive chunks are merged with `+`."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from shortlist.design.column_screening import IntegerSpacing, measure_integer_spacing
from shortlist.families import MIN_EVENTS
from shortlist.solvers.predictor_matrix import ColumnMoments, PredictorMatrix
from shortlist.terms.category_levels import count_levels
from shortlist.utils.arrays import FloatArray, IntArray

MAX_COUNTED_LEVELS = 100_000
MAX_SKETCH_VALUES = 50_000


@dataclass(frozen=True)
class LevelCounts:
    """The row count of each level of a column.

    Attributes:
        counts: The counts, in order of first appearance.
        is_complete: False once there are over `MAX_COUNTED_LEVELS` levels. Later rows are then not counted.
    """

    counts: dict[str, int]
    is_complete: bool = True

    @classmethod
    def from_column(cls, column: pd.Series) -> LevelCounts:
        """Count the levels of `column`."""
        return cls._truncate_counts(count_levels(column), is_complete=True)

    @classmethod
    def _truncate_counts(cls, counts: dict[str, int], is_complete: bool) -> LevelCounts:
        """Keep the first `MAX_COUNTED_LEVELS` items of `counts`.

        The result is marked incomplete if there are more, or if `is_complete` is already False.
        """
        return cls(dict(islice(counts.items(), MAX_COUNTED_LEVELS)), is_complete and len(counts) <= MAX_COUNTED_LEVELS)

    def __add__(self, later: LevelCounts) -> LevelCounts:
        if not self.is_complete:
            return self
        counts = Counter(self.counts)
        counts.update(later.counts)
        return self._truncate_counts(counts, later.is_complete)


@dataclass(frozen=True)
class RunningMoments:
    """Statistics of the non-missing values of each numeric column. `sum_of_squares` is about the mean."""

    observed_count: FloatArray
    mean: FloatArray
    sum_of_squares: FloatArray
    is_integer: FloatArray
    minimum: FloatArray
    maximum: FloatArray

    @classmethod
    def from_matrix(cls, matrix: PredictorMatrix) -> RunningMoments:
        """Compute the statistics of the columns of `matrix`, which must all be dense."""
        moments = matrix.column_moments
        observed_count = matrix.row_count - moments.missing_count
        return cls(
            observed_count=observed_count,
            mean=np.where(observed_count > 0, moments.mean, 0),
            sum_of_squares=np.nan_to_num(moments.sum_of_squares),
            is_integer=moments.is_integer,
            minimum=np.fmin.reduce(matrix.dense, axis=1),
            maximum=np.fmax.reduce(matrix.dense, axis=1),
        )

    def __add__(self, other: RunningMoments) -> RunningMoments:
        observed_count = self.observed_count + other.observed_count
        mean_difference = other.mean - self.mean
        other_fraction = other.observed_count / np.maximum(observed_count, 1)
        between_squares = mean_difference**2 * self.observed_count * other_fraction
        return RunningMoments(
            observed_count=observed_count,
            mean=self.mean + mean_difference * other_fraction,
            sum_of_squares=self.sum_of_squares + other.sum_of_squares + between_squares,
            is_integer=np.minimum(self.is_integer, other.is_integer),
            minimum=np.fmin(self.minimum, other.minimum),
            maximum=np.fmax(self.maximum, other.maximum),
        )

    def to_column_summary(self, row_count: int) -> ColumnMoments:
        """Convert to the solver's `ColumnMoments`, for a table with `row_count` rows."""
        missing_count = row_count - self.observed_count
        return ColumnMoments(self.mean, missing_count, self.mean, self.sum_of_squares, 0 * self.mean, self.is_integer)


@dataclass(frozen=True, eq=False)
class ExtremeRows:
    """The rows of `frame` with the `MIN_EVENTS` lowest and highest values of the column `outcome_name`.

    They are enough to show whether an extreme value occurs in fewer than `MIN_EVENTS` rows.
    """

    frame: pd.DataFrame
    outcome_name: str

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, outcome_name: str) -> ExtremeRows:
        """Select the rows of `frame` with extreme values of `outcome_name`."""
        if len(frame) > 2 * MIN_EVENTS:
            order = np.argpartition(frame[outcome_name].to_numpy(), (MIN_EVENTS, -MIN_EVENTS))
            frame = frame.take(np.append(order[:MIN_EVENTS], order[-MIN_EVENTS:]))
        return cls(frame, outcome_name)

    def __add__(self, other: ExtremeRows) -> ExtremeRows:
        return self.from_frame(pd.concat([self.frame, other.frame]), self.outcome_name)


@dataclass(frozen=True)
class DistinctValueSketch:
    """A bottom-k sketch of an integer column that may be an identifier.

    The values with the `MAX_SKETCH_VALUES` lowest hashes are a random sample of the distinct values, with exact counts.

    Attributes:
        sample: The hashes and their counts; None if the column cannot be an identifier.
        observed_count: The number of non-missing values.
        minimum: The smallest value.
        maximum: The largest value.
    """

    sample: tuple[IntArray, FloatArray] | None = None
    observed_count: int = 0
    minimum: float = np.inf
    maximum: float = -np.inf

    @classmethod
    def from_values(cls, name: str, values: FloatArray) -> DistinctValueSketch:
        """Sketch the non-missing `values` of the column `name`."""
        values = values[~np.isnan(values)]
        if len(values) and measure_integer_spacing(name, values) is None:
            return cls()
        # Adding 0.0 converts -0.0, which has a different hash, to 0.0.
        sample = _keep_lowest_hashes(pd.util.hash_array(values + 0.0), np.ones(len(values)))
        return cls(sample, len(values), float(values.min(initial=np.inf)), float(values.max(initial=-np.inf)))

    def __add__(self, other: DistinctValueSketch) -> DistinctValueSketch:
        if self.sample is None or other.sample is None:
            return DistinctValueSketch()
        hashes = np.append(self.sample[0], other.sample[0])
        counts = np.append(self.sample[1], other.sample[1])
        return DistinctValueSketch(
            sample=_keep_lowest_hashes(hashes, counts),
            observed_count=self.observed_count + other.observed_count,
            minimum=min(self.minimum, other.minimum),
            maximum=max(self.maximum, other.maximum),
        )

    def estimate_spacing(self) -> IntegerSpacing | None:
        """Estimate the whole column's distinct count and range, or return None if it cannot be an identifier."""
        if self.sample is None:
            return None
        _, counts = self.sample
        sampled_fraction = float(counts.sum() / self.observed_count)
        distinct_count = round(len(counts) / sampled_fraction)
        # The sample contains only its fraction of the ties, as if the values had a proportionally wider range.
        effective_range = (self.maximum - self.minimum + 1) / sampled_fraction
        return IntegerSpacing(self.observed_count, distinct_count, effective_range)


def _keep_lowest_hashes(hashes: IntArray, counts: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the `MAX_SKETCH_VALUES` lowest distinct `hashes`, and the sum of `counts` for each."""
    distinct_hashes, inverse = np.unique(hashes, return_inverse=True)
    # Both results are copies, so that the full arrays can be freed.
    return distinct_hashes[:MAX_SKETCH_VALUES].copy(), np.bincount(inverse, counts)[:MAX_SKETCH_VALUES].astype(float)
