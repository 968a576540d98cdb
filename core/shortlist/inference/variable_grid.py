"""The values of a variable at which its effect is plotted or compared, and their encoding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.level_order import sort_levels
from shortlist.terms import CategoricalTerm, InteractionTerm, Term
from shortlist.terms.contrasts import compute_contrast_points, format_axis_value, is_year_range
from shortlist.utils.arrays import FloatArray, IntArray

MAX_PLOTTED_LEVELS = 30
# A numeric variable with at most this many distinct values is evaluated at each of them instead of on an even grid.
MAX_DISCRETE_VALUES = 10
GRID_POINT_COUNT = 60
# The grid omits this fraction of the values in each tail, which would otherwise occupy most of the axis.
TRIMMED_TAIL_FRACTION = 0.005
MAX_SAMPLED_ROWS = 20_000
# An interaction has a line for the most frequent levels of a categorical moderator, or for quantiles of a numeric one.
MAX_INTERACTION_LINES = 4
MODERATOR_QUANTILES = (0.1, 0.5, 0.9)


class VariableGrid:
    """The values at which to evaluate variable `name` of `design`, and the term that encodes them.

    Attributes:
        columns: The indices of the variable's encoded columns.
        is_ordered: Whether the variable is categorical, with ordered levels.
        grid: The values at which to evaluate the effect.
        grid_row_counts: The number of rows at each value; empty for a continuous variable.
        moderator_values: The values that get a line when the variable is a moderator.
        observed_values: For a numeric variable, a sample of its non-missing values.
        missing_count: For a numeric variable, the estimated number of missing values.
    """

    def __init__(self, design: Design, name: str) -> None:
        self.name = name
        self.term = design.encoding.term_by_variable[name].select_variables([name])
        variable = design.encoding.index_by_variable[name]
        self.columns = np.arange(design.blocks.starts[variable], design.blocks.starts[variable + 1])
        self.column_means = design.scaling[0][self.columns]
        self.row_count = len(design.row_indices)
        self.is_ordered = name in design.settings.ordered
        assert self.term is not None
        if isinstance(self.term, CategoricalTerm):
            self.kind = "category"
            self._build_level_grid(self.term, design.settings.ordered.get(name, ()))
        else:
            self.kind = "date" if self.term.column_types.get(name) == "date" else "number"
            self._build_numeric_grid(_sample_numeric_values(design, name))

    def _build_level_grid(self, term: CategoricalTerm, order: Sequence[str]) -> None:
        """Set the grid to the most frequent levels of `term`, in any `order` or else by frequency."""
        means = self.column_means
        level_fractions = means if term.sums_to_one else np.append(1 - means, means)
        self.grid_row_counts = pd.Series(level_fractions * self.row_count, term.levels).round()
        levels = self.grid_row_counts.nlargest(MAX_PLOTTED_LEVELS).index.tolist()
        self.grid = np.array(sort_levels(levels, order), object)
        self.moderator_values = np.array(sort_levels(levels[:MAX_INTERACTION_LINES], order), object)

    def _build_numeric_grid(self, values: FloatArray) -> None:
        """Set the grid to the distinct `values` if they are few, or else to even steps over their trimmed range."""
        is_missing = np.isnan(values)
        self.missing_count = is_missing.mean() * self.row_count
        self.observed_values = observed = values[~is_missing]
        self.grid_row_counts = pd.Series(observed).value_counts().sort_index() * (self.row_count / len(values))
        if len(self.grid_row_counts) <= MAX_DISCRETE_VALUES:
            self.grid = self.grid_row_counts.index.to_numpy()
        else:
            low, high = np.quantile(observed, [TRIMMED_TAIL_FRACTION, 1 - TRIMMED_TAIL_FRACTION], method="nearest")
            self.grid = np.linspace(low, high if high > low else observed.max(), GRID_POINT_COUNT)
            self.grid_row_counts = self.grid_row_counts.iloc[:0]
        self.moderator_values = np.unique(np.quantile(observed, MODERATOR_QUANTILES, method="nearest"))
        if len(self.moderator_values) < 2:
            self.moderator_values = self.grid[[0, -1]]

    def choose_compared_values(self) -> np.ndarray:
        """Return a reference value and a value to compare with it: the quartiles, or the two most frequent levels."""
        if self.kind == "category":
            frequent_levels = self.grid_row_counts.nlargest(2).index
            return self.grid_row_counts.index[self.grid_row_counts.index.isin(frequent_levels)].to_numpy()
        return np.array(compute_contrast_points(self.observed_values))[[1, 3]]

    def format_values(self, values: np.ndarray) -> list[str]:
        """Format `values` of this variable for a contrast's label."""
        if self.kind == "category":
            return [str(value) for value in values]
        return [format_axis_value(value, self.kind == "date", is_year_range(values)) for value in values]

    def encode_values(self, values: Any, term: Term | None = None) -> Any:
        """Encode `values` of this variable by `term`, which defaults to the variable's own term."""
        term = term or self.term
        if term is None or not (term.is_dense or isinstance(term, CategoricalTerm)):
            return np.asarray(values, float)[None]
        return term.encode(pd.DataFrame({self.name: values}))

    def encode_centered(self, values: Any) -> FloatArray:
        """Return the encoded `values` minus the column means, with shape (values, columns)."""
        encoded = self.encode_values(values)
        return (encoded.T if isinstance(encoded, np.ndarray) else encoded.toarray()) - self.column_means


def _sample_numeric_values(design: Design, name: str) -> FloatArray:
    """Return up to `MAX_SAMPLED_ROWS` winsorized values of variable `name`, from evenly spaced rows of `design`.

    A missing value is NaN.
    """
    linear_design = (design.sample or design).linear_design
    encoding = linear_design.encoding
    if name not in encoding.index_by_variable:
        # The variable is nearly constant, and is constant in the sample of a partitioned table.
        return np.array([0.0, 1.0])
    row_count = len(linear_design.row_indices)
    sampled_rows = np.arange(0, row_count, 1 + row_count // MAX_SAMPLED_ROWS)
    column = encoding.block_starts[encoding.index_by_variable[name]]
    dense = linear_design.problem.matrix.dense
    if column < len(dense):
        values = dense[column, sampled_rows]
    else:
        values = linear_design.get_imputed_columns(np.array([column]), sampled_rows)[:, 0]
    return np.clip(values, *design.encoding.term_by_variable[name].inlier_ranges.get(name, (None, None)))


def get_interaction_column(design: Design, interaction: InteractionTerm) -> int:
    """Return the index of the single encoded column of `interaction` in `design`."""
    return int(design.blocks.starts[design.encoding.index_by_variable[interaction.variables[0]]])


def encode_interaction_grid(
    design: Design, interaction: InteractionTerm, parents: Sequence[VariableGrid], values: Mapping[str, np.ndarray]
) -> tuple[IntArray, FloatArray]:
    """Encode `interaction` and its two `parents` at `values`, which holds equally long arrays by variable name.

    Returns:
        The indices of those columns in `design`, and their centered values, with shape (points, columns).
    """
    grid_by_name = {parent.name: parent for parent in parents}
    encoded_factors = [
        grid_by_name[name].encode_values(values[name], factor.term)
        for name, factor in zip(interaction.parents, interaction.factors, strict=True)
    ]
    interaction_column = get_interaction_column(design, interaction)
    centered_products = interaction.multiply_factors(encoded_factors).T - design.scaling[0][interaction_column]
    columns = np.concatenate([*(parent.columns for parent in parents), [interaction_column]])
    return columns, np.hstack([*(parent.encode_centered(values[parent.name]) for parent in parents), centered_products])
