"""The `Term` interface, and validators for the JSON values that terms are loaded from."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.sparse import csc_array

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node
from shortlist.terms.contrasts import Contrast, build_slope_contrast
from shortlist.utils.arrays import FloatArray


class Term(ABC):
    """A serializable encoding of source columns as variables, each of which is a block of encoded columns.

    Subclasses are frozen dataclasses. Most terms hold one variable. Linear and bag-of-words terms hold many, because
    a table can have thousands of them.

    Attributes:
        kind: The term's type tag in model.json.
        is_dense: Whether `encode` returns a dense array.
        can_interact: Whether the term may be a factor of an interaction.
    """

    kind: ClassVar[str]
    is_dense: ClassVar[bool] = False
    can_interact: ClassVar[bool] = False
    name: str

    @abstractmethod
    def encode(self, frame: pd.DataFrame) -> FloatArray | csc_array:
        """Return the term's encoded columns for the rows of `frame`.

        A dense term returns shape (columns, rows), with NaN in each cell to be mean-imputed. A sparse term returns
        shape (rows, columns).
        """

    @abstractmethod
    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        """Return the formula of `weights` times the encoded columns, minus `center`, for a term with one variable.

        It is 0 where `encode` returns NaN. `builder` holds the source columns, and receives any intermediate steps.
        """

    @property
    @abstractmethod
    def column_names(self) -> Sequence[str]:
        """The name of each encoded column."""

    @property
    @abstractmethod
    def column_types(self) -> Mapping[str, str]:
        """The type that each source column must be parsed as, by column name."""

    @classmethod
    @abstractmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load a term from `saved`, the output of `to_json`. Raise `TypeError` or `ValueError` if it is malformed."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the term's entry in model.json. The keys are literals, because they are part of the file format."""

    @property
    def variables(self) -> Sequence[str]:
        """The name of each variable."""
        return (self.name,)

    @property
    def source_columns(self) -> Sequence[str]:
        """The name of each variable's source column in the table."""
        return self.variables

    @property
    def variable_kinds(self) -> Sequence[str]:
        """The kind of each variable, such as `"number"`, `"date"` or `"category"`."""
        return [self.kind] * len(self.variables)

    @property
    def columns_per_variable(self) -> int:
        """The number of encoded columns in each variable's block."""
        return len(self.column_names) // len(self.variables)

    @property
    def sums_to_one(self) -> bool:
        """Whether a variable's columns sum to the intercept column, so that an unpenalized fit must drop the first."""
        return False

    @property
    def shape_label(self) -> str:
        """The functional form of the variables' effects, as `result.shapes` reports it."""
        return self.kind

    @property
    def parents(self) -> tuple[str, ...]:
        """The variables that count as selected whenever this term is selected."""
        return ()

    @property
    def inlier_ranges(self) -> Mapping[str, tuple[float, float]]:
        """The (min, max) of the training values that were not winsorized, by source column."""
        return {}

    @property
    def imputed_column_indices(self) -> tuple[int, ...]:
        """The indices, within a variable's block, of the columns that `encode` imputes where a source is missing."""
        return ()

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        """Return the contrasts that report the effect of `variable`, whose columns have `means` and `stds`."""
        return [build_slope_contrast(means[0], stds[0])]

    def select_variables(self, variables: Collection[str]) -> Self | None:
        """Return the term restricted to `variables`, or None if it contains none of them."""
        return self if self.variables[0] in variables else None


def parse_unique_strings(values: Any) -> tuple[str, ...]:
    """Return the JSON list `values` as a tuple.

    Raises:
        TypeError: If `values` is not a list of strings.
        ValueError: If `values` contains duplicates.
    """
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise TypeError("expected a list of strings")
    if len(set(values)) < len(values):
        raise ValueError("expected a list without duplicates")
    return tuple(values)


def parse_finite_floats(values: Any, expected_count: int | None = None) -> tuple[float, ...]:
    """Return the JSON list `values` as a tuple of floats.

    Raises:
        TypeError: If an item is not an int or a float.
        ValueError: If an item is not finite, or `expected_count` is given and differs from the length.
    """
    if not all(type(value) in (int, float) for value in values):
        raise TypeError("expected a list of numbers")
    if expected_count is not None and len(values) != expected_count:
        raise ValueError(f"expected {expected_count} numbers, not {len(values)}")
    if not np.isfinite(np.array(values, float)).all():
        raise ValueError("expected finite numbers")
    return tuple(map(float, values))
