"""The working model of the term search under absorbed fixed effects."""

from collections.abc import Hashable
from dataclasses import replace
from typing import override

import numpy as np

from shortlist.design.absorption import Absorber
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray


class WithinWorkingModel(WorkingModel):
    """A `WorkingModel` of `problem` that applies `absorber` to the outcome and to each column that it fits or tests.

    It takes and returns untransformed columns, because a spline or a product of deviations from a unit's mean is not
    the deviation of the spline or the product.
    """

    def __init__(self, problem: Problem, clusters: IntArray | None, absorber: Absorber) -> None:
        self.absorber = absorber
        self.absorbed_df = absorber.df
        super().__init__(replace(problem, y=self._absorb_columns(problem.y[None])[0]), clusters)
        self._raw_columns: dict[Hashable, FloatArray] = {}

    @override
    def add_term(self, term: Hashable, columns: FloatArray) -> None:
        within = self._absorb_columns(columns)
        is_varying = np.ptp(within, axis=1, keepdims=True) > 0
        super().add_term(term, within * is_varying)
        # The same scale as the fitted columns, so that the same coefficients apply.
        scales = np.where(is_varying, within.std(axis=1, keepdims=True), np.inf)
        scaled = (columns - columns.mean(axis=1, keepdims=True)) / scales
        self._raw_columns[term] = np.vstack([self._raw_columns.get(term, scaled[:0]), scaled])

    @override
    def remove_term(self, term: Hashable) -> None:
        super().remove_term(term)
        del self._raw_columns[term]

    @override
    def get_term_columns(self, term: Hashable) -> FloatArray:
        return self._raw_columns.get(term, self.columns[:0])

    @override
    def _residualize_columns(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        within = self._absorb_columns(columns)
        return super()._residualize_columns(within * (np.ptp(within, axis=1, keepdims=True) > 0))

    def _absorb_columns(self, columns: FloatArray) -> FloatArray:
        return self.absorber.absorb(columns)[0]
