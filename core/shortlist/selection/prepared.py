"""The input of cross-validation: a design after winsorization, the term search and down-weighting."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.messages.notes import DataNote
from shortlist.messages.phrases import format_list, pluralize
from shortlist.selection.global_test import compute_global_p_value
from shortlist.selection.robust.winsorization import WinsorizedValue, winsorize_outcome
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem
from shortlist.terms.linear import find_out_of_range_columns
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Adjustments:
    """What the procedure changed before it chose λ.

    Attributes:
        winsorized_values: Each predictor or outcome cell that was replaced.
        suppressor_factors: The multiplier on the penalty of each suppressor variable.
        outlier_weights: The multiplier on the weight of each outlying data row (numbered from 1), smallest first.
    """

    winsorized_values: tuple[WinsorizedValue, ...] = ()
    suppressor_factors: Mapping[str, float] = field(default_factory=dict)
    outlier_weights: Mapping[int, float] = field(default_factory=dict)

    @property
    def notes(self) -> list[DataNote]:
        """One note on the winsorized cells and one on the down-weighted rows, where there are any."""
        notes = []
        if self.winsorized_values:
            notes.append(_describe_winsorized_values(self.winsorized_values))
        if self.outlier_weights:
            notes.append(_describe_outlier_weights(self.outlier_weights))
        return notes


@dataclass(frozen=True, eq=False)
class PreparedDesign:
    """An expanded `design`, the `adjustments` that were made to it, and any multipliers on its rows' weights."""

    design: Design
    adjustments: Adjustments = field(default_factory=Adjustments)
    row_factors: FloatArray | None = None

    @cached_property
    def global_p_value(self) -> float:
        """The p-value of the test that no unforced candidate matters. For partitions, it uses the sample."""
        design = self.design.sample or self.design
        return compute_global_p_value(design.problem, design.structure)

    @cached_property
    def weighted_design(self) -> Design:
        """`design` with the outlying rows down-weighted. Only selection and the penalized slopes use it."""
        if self.row_factors is None or not self.adjustments.outlier_weights:
            return self.design
        problem = self.design.problem
        weights = problem.weights * self.row_factors
        return self.design.with_problem(replace(problem, weights=weights * (problem.weights.sum() / weights.sum())))


def winsorize_problem_outcome(problem: Problem, settings: Settings) -> Problem:
    """Return `problem` with its extreme outcomes winsorized, if `settings` allows it and the loss is quadratic.

    Under least squares one extreme outcome determines the fit. The other families model long tails themselves.
    """
    if not (settings.applies_winsorization and problem.family.is_quadratic):
        return problem
    return replace(problem, y=winsorize_outcome(problem.y, problem.matrix.dense))


def list_winsorized_values(linear_design: Design, encoding: Encoding, y: FloatArray) -> tuple[WinsorizedValue, ...]:
    """List the predictor cells of `linear_design` that `encoding` clips, then the outcomes that differ from `y`."""
    dense = linear_design.problem.matrix.dense
    names = linear_design.encoding.linear_names
    row_numbers = linear_design.row_indices + 1
    bounds = encoding.inlier_ranges
    ranges = np.array([bounds.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2)
    predictor_cells = [
        WinsorizedValue(names[j], int(row_numbers[i]), float(dense[j, i]), float(np.clip(dense[j, i], *ranges[j])))
        for j in find_out_of_range_columns(dense, ranges)
        for i in np.flatnonzero((dense[j] < ranges[j, 0]) | (dense[j] > ranges[j, 1]))
    ]
    raw_y = linear_design.problem.y
    to_outcome_scale = np.exp if linear_design.outcome.is_log_transformed else float
    outcome_cells = [
        WinsorizedValue(
            linear_design.outcome.name, int(row_numbers[i]), to_outcome_scale(raw_y[i]), to_outcome_scale(y[i])
        )
        for i in np.flatnonzero(y != raw_y)
    ]
    return (*predictor_cells, *outcome_cells)


def index_outlier_weights(design: Design, row_factors: FloatArray) -> dict[int, float]:
    """Map the data row number of each row of `design` whose `row_factors` entry is below 1 to that entry."""
    indices = np.argsort(row_factors, kind="stable")[: np.count_nonzero(row_factors < 1)]
    return dict(zip((design.row_indices[indices] + 1).tolist(), row_factors[indices].tolist(), strict=True))


def _describe_winsorized_values(cells: tuple[WinsorizedValue, ...]) -> DataNote:
    """Describe `cells`, largest relative change first."""
    ordered = sorted(cells, key=lambda cell: -abs(cell.value - cell.replacement) / max(abs(cell.replacement), 1e-300))
    changes = [
        f"'{cell.column}' in data row {cell.row:,} ({cell.value:,.6g} to {cell.replacement:,.6g})" for cell in ordered
    ]
    return DataNote(
        f"{pluralize(len(cells), 'extreme value')} winsorized to the nearest ordinary value: {format_list(changes)}."
    )


def _describe_outlier_weights(outlier_weights: Mapping[int, float]) -> DataNote:
    """Describe the rows of `outlier_weights`, and the steps that the weights apply to."""
    rows = [f"{row:,} (weight {weight:.2g})" for row, weight in outlier_weights.items()]
    noun = "data rows" if len(rows) > 1 else "data row"
    return DataNote(
        f"{pluralize(len(rows), 'outlying row')} down-weighted in variable selection, "
        f"but not in the refit or the tests: {noun} {format_list(rows)}."
    )
