"""The statistics over all usable rows that building a design requires."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from shortlist.design.column_screening import CorrelationFunction, IntegerSpacing, measure_integer_spacing
from shortlist.messages.notes import ExclusionReason
from shortlist.settings import Settings
from shortlist.solvers.predictor_matrix import ColumnMoments, PredictorMatrix
from shortlist.terms import CategoricalTerm
from shortlist.terms.category_levels import count_levels
from shortlist.utils.arrays import FloatArray


class NumericScreen(NamedTuple):
    """The numeric candidate columns as a `matrix`, and the reason to exclude each of the `flagged_columns`."""

    names: list[str]
    matrix: PredictorMatrix
    flagged_columns: dict[str, ExclusionReason]


class ColumnStats:
    """Column statistics of an in-memory frame.

    If the frame is a sample of a larger table, a subclass returns the statistics of that table instead.

    Attributes:
        has_all_rows: Whether `frame` holds every usable row of the table.
        numeric_screen: Set by `resolve_settings` and released by `encode_predictors`, so that the numeric columns are
            scanned only once.
    """

    has_all_rows = True
    numeric_screen: NumericScreen | None = None

    def collect_statistics(
        self, frame: pd.DataFrame, dropped_row_counts: Mapping[str, int], settings: Settings
    ) -> None:
        """Store `frame`, the usable rows, and `dropped_row_counts`, the number of other rows by reason.

        The column `settings.target` is stored as `outcome_column`.
        """
        self.frame = frame
        self.row_count = len(frame)
        self.dropped_row_counts = dropped_row_counts
        self.outcome_column = frame[settings.target]

    def get_column_summary(self, names: Sequence[str], frame_moments: ColumnMoments) -> ColumnMoments:
        """Return the moments of the numeric columns `names`, given `frame_moments`, their moments in `frame`."""
        return frame_moments

    def measure_spacing(self, name: str, values: FloatArray) -> IntegerSpacing | None:
        """Return the spacing of the integer column `name`, whose `values` in `frame` are given."""
        return measure_integer_spacing(name, values)

    def get_level_counts(self, names: Sequence[str]) -> dict[str, dict[str, int]]:
        """Return the row count of each level, for each column in `names`."""
        return {name: count_levels(self.frame[name]) for name in names}

    def get_correlation_function(
        self, candidates: Mapping[int, str | CategoricalTerm], frame_correlation: CorrelationFunction
    ) -> CorrelationFunction:
        """Return a function that correlates two duplicate `candidates`, given their keys.

        A candidate is a numeric column's name, or a categorical term, which is correlated by its level codes.
        `frame_correlation` computes the correlation within `frame`.
        """
        return frame_correlation
