"""Conversions between a problem's columns and a family's free parameters, which the kernels treat as columns."""

from typing import NamedTuple

import numpy as np

from shortlist.solvers.problem import VariableBlocks
from shortlist.utils.arrays import FloatArray, IntArray


class ParameterLayout(NamedTuple):
    """A parameter vector of `intercept_count` intercepts, followed by `slopes_per_column` slopes of each column."""

    intercept_count: int
    slopes_per_column: int

    def convert_blocks(self, blocks: VariableBlocks) -> VariableBlocks:
        """Convert `blocks` of columns to blocks of parameters, preceded by a forced block of intercepts."""
        forced = np.append(True, blocks.forced)
        starts = np.append(0, self.intercept_count + self.slopes_per_column * blocks.starts)
        factors = np.append(0.0, blocks.penalty_factors)
        signs = np.append(np.zeros(self.intercept_count), np.repeat(blocks.column_signs, self.slopes_per_column))
        return VariableBlocks(starts, forced, np.zeros_like(forced), factors, sign_constraints=signs)

    def expand_values(self, column_values: FloatArray) -> FloatArray:
        """Repeat `column_values`, of shape (samples, columns), for each slope, after a 1 for each intercept."""
        intercept_values = np.ones((len(column_values), self.intercept_count))
        return np.hstack([intercept_values, np.repeat(column_values, self.slopes_per_column, axis=1)])

    def get_parameter_indices(self, columns: IntArray) -> IntArray:
        """Return the indices of the intercepts, followed by those of the slopes of `columns`."""
        first_slopes = self.intercept_count + self.slopes_per_column * columns[:, None]
        return np.append(np.arange(self.intercept_count), first_slopes + np.arange(self.slopes_per_column))

    def get_column_indices(self, parameters: IntArray) -> IntArray:
        """Return the sorted columns that own the slopes among `parameters`."""
        slopes = parameters[parameters >= self.intercept_count] - self.intercept_count
        return np.flatnonzero(np.bincount(slopes // self.slopes_per_column))
