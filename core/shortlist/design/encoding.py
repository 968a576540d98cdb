"""`Encoding`, the serializable mapping from a table's columns to a predictor matrix."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, hstack

from shortlist.messages.errors import InputError
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import VariableBlocks
from shortlist.terms import TERM_TYPES, BagOfWordsTerm, CategoricalTerm, LinearTerm, SparseLinearTerm, Term
from shortlist.terms.base import parse_unique_strings
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# Sums of squares of larger values overflow float64.
MAX_ABSOLUTE_VALUE = 1e150


def raise_non_finite_error(frame: pd.DataFrame, name: str) -> NoReturn:
    """Raise an `InputError` that locates the value of largest magnitude in column `name` of `frame`."""
    values = np.nan_to_num(to_dense_columns(frame, [name])[0], posinf=np.inf, neginf=np.inf)
    index = int(np.argmax(np.abs(values)))
    value = values[index]
    description = "an infinite value" if np.isinf(value) else f"a value too large to compute with ({value:g})"
    raise InputError(
        f"'{name}' has {description} in data row {frame.index[index] + 1:,}. "
        "Correct it, add it to the missing codes, or exclude the column.",
        code="non_finite_value",
    )


def check_finite(matrix: PredictorMatrix, frame: pd.DataFrame, names: Sequence[str]) -> None:
    """Raise `InputError` if `matrix`, encoded from `frame`, has an infinite or overflowing value.

    `names` are the names of the matrix's leading columns, and must cover all the numeric ones.
    """
    invalid_columns = np.flatnonzero(~np.isfinite(matrix.column_moments.sum_of_squares))
    if len(invalid_columns):
        raise_non_finite_error(frame, names[invalid_columns[0]])
    invalid_entries = np.flatnonzero(~(np.abs(matrix.sparse.data) < MAX_ABSOLUTE_VALUE))
    if len(invalid_entries):
        entry = invalid_entries[0]
        sparse_column = np.searchsorted(matrix.sparse.indptr, entry, "right") - 1
        raise InputError(
            f"The sparse column '{names[len(matrix.dense) + sparse_column]}' contains "
            f"{matrix.sparse.data[entry]:g}. Replace it with a finite number.",
            code="non_finite_value",
        )


@dataclass(frozen=True)
class Encoding:
    """A model's terms, in the order of `TERM_TYPES`. Every per-variable or per-column sequence follows that order."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def from_terms(cls, terms: Iterable[Term | None]) -> Encoding:
        """Build an encoding from `terms` in any order, skipping None and terms that have no variables."""
        kinds = list(TERM_TYPES)
        non_empty_terms = [term for term in terms if term and term.variables]
        return cls(tuple(sorted(non_empty_terms, key=lambda term: kinds.index(term.kind))))

    def get_terms[T: Term](self, term_type: type[T]) -> tuple[T, ...]:
        """Return the terms that are instances of `term_type`."""
        return tuple(term for term in self.terms if isinstance(term, term_type))

    @cached_property
    def linear_names(self) -> tuple[str, ...]:
        """The names of the dense linear variables, which are the matrix's leading columns."""
        return tuple(name for term in self.get_terms(LinearTerm) for name in term.names)

    @property
    def date_names(self) -> tuple[str, ...]:
        """The names of the source columns that are dates."""
        return tuple(
            name
            for term in self.terms
            if term.is_dense
            for name, column_type in term.column_types.items()
            if column_type == "date"
        )

    @cached_property
    def sparse_names(self) -> tuple[str, ...]:
        """The names of the sparse linear variables."""
        return tuple(name for term in self.get_terms(SparseLinearTerm) for name in term.names)

    @property
    def categorical_terms(self) -> tuple[CategoricalTerm, ...]:
        return self.get_terms(CategoricalTerm)

    @property
    def bag_of_words_terms(self) -> tuple[BagOfWordsTerm, ...]:
        return self.get_terms(BagOfWordsTerm)

    @cached_property
    def variables(self) -> list[str]:
        """The name of each variable."""
        return [name for term in self.terms for name in term.variables]

    @cached_property
    def source_columns(self) -> list[str]:
        """The name of each variable's source column in the table."""
        return [name for term in self.terms for name in term.source_columns]

    @cached_property
    def variable_kinds(self) -> list[str]:
        """The kind of each variable, such as `"number"`, `"date"` or `"category"`."""
        return [kind for term in self.terms for kind in term.variable_kinds]

    @cached_property
    def column_names(self) -> list[str]:
        """The name of each encoded column."""
        return [name for term in self.terms for name in term.column_names]

    @property
    def column_types(self) -> dict[str, str]:
        """The type that each source column must be parsed as, by column name."""
        return {name: column_type for term in self.terms for name, column_type in term.column_types.items()}

    def _repeat_per_variable(self, term_values: Sequence[Any], dtype: type) -> np.ndarray:
        """Expand `term_values`, which has one item per term, to an array of `dtype` with one item per variable."""
        return np.repeat(np.array(term_values, dtype), [len(term.variables) for term in self.terms])

    @cached_property
    def block_starts(self) -> IntArray:
        """The index of each variable's first encoded column, followed by the total column count."""
        widths = self._repeat_per_variable([term.columns_per_variable for term in self.terms], np.int64)
        return np.append(0, np.cumsum(widths))

    @cached_property
    def sum_to_one(self) -> BoolArray:
        """For each variable, whether its columns sum to the intercept column."""
        return self._repeat_per_variable([term.sums_to_one for term in self.terms], bool)

    @cached_property
    def term_by_variable(self) -> dict[str, Term]:
        """The term that holds each variable, by variable name."""
        return {name: term for term in self.terms for name in term.variables}

    @cached_property
    def index_by_variable(self) -> dict[str, int]:
        """The index in `variables` of each variable name."""
        return dict(zip(self.variables, range(len(self.variables)), strict=True))

    @property
    def inlier_ranges(self) -> dict[str, tuple[float, float]]:
        """The (min, max) of the training values that were not winsorized, by source column."""
        return {name: value_range for term in self.terms for name, value_range in term.inlier_ranges.items()}

    def build_blocks(self, forced_variables: Collection[str] = ()) -> VariableBlocks:
        """Return the solver's block structure, with the variables named in `forced_variables` unpenalized."""
        is_forced = np.zeros(len(self.variables), bool)
        is_forced[[self.index_by_variable[name] for name in forced_variables]] = True
        # One row per interaction: its own index, and then the indices of its two parents.
        interaction_rows = [
            [self.index_by_variable[name] for name in (*term.variables, *term.parents)]
            for term in self.terms
            if term.parents
        ]
        interactions = np.array(interaction_rows, np.int64).reshape(-1, 3)
        return VariableBlocks(self.block_starts, is_forced, self.sum_to_one, interactions=interactions)

    def select_variables(self, variables: Collection[str]) -> Encoding:
        """Return the encoding restricted to the names in `variables`, in the same order."""
        variable_set = set(variables)
        return Encoding.from_terms(term.select_variables(variable_set) for term in self.terms)

    def get_single_variable_term(self, variable: str) -> Term:
        """Return the term that holds `variable`, restricted to that variable."""
        term = self.term_by_variable[variable]
        return term.select_variables([variable]) or term

    def encode_sparse(self, frame: pd.DataFrame) -> csc_array | None:
        """Return the sparse terms' columns for `frame`, with shape (rows, columns), or None if there are none."""
        blocks = [term.encode(frame) for term in self.terms if not term.is_dense]
        return hstack(blocks, format="csc") if blocks else None

    def encode(self, frame: pd.DataFrame) -> PredictorMatrix:
        """Return the predictor matrix for `frame`, whose columns must have the types in `column_types`.

        Raises:
            InputError: If a value is infinite or would overflow.
        """
        blocks: list[FloatArray] = [term.encode(frame) for term in self.terms if term.is_dense]
        dense = blocks[0] if len(blocks) == 1 else np.vstack([np.empty((0, len(frame))), *blocks])
        matrix = PredictorMatrix.from_columns(dense, self.encode_sparse(frame))
        check_finite(matrix, frame, self.column_names)
        return matrix

    def to_json(self) -> list[dict[str, Any]]:
        """Return the `terms` entry of model.json."""
        return [term.to_json() for term in self.terms]

    @classmethod
    def from_json(cls, saved: Sequence[Mapping[str, Any]]) -> Encoding:
        """Load an encoding from `saved`, the output of `to_json`. Raise `ValueError` if variable names repeat."""
        encoding = cls.from_terms(TERM_TYPES[term["kind"]].from_json(term) for term in saved)
        parse_unique_strings(encoding.variables)
        return encoding
