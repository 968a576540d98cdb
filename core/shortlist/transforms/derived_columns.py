"""The transforms that evaluate a user's expression: a derived column, and the row filter."""

from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.phrases import pluralize
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms.base import ColumnTransform
from shortlist.transforms.expressions.expression import Expression
from shortlist.transforms.expressions.formula import convert_expression
from shortlist.transforms.expressions.values import is_text
from shortlist.utils.arrays import FloatArray

# The output of a `RowFilter`: 1 if the row meets the condition, 0 if it does not, and NaN if that is unknown.
FILTER_COLUMN = "(row filter)"
FILTER_LABEL = "`where`"


def format_derived_label(name: str) -> str:
    """Return how an error message names the expression of the derived column `name`."""
    return f"The expression for {quote_text(name)} (`derive`)"


@dataclass(frozen=True)
class ExpressionTransform(ColumnTransform):
    """A transform whose one output is computed by `expression`. Its sources remain in the table."""

    expression: Expression

    @property
    def source_types(self) -> Mapping[str, str]:
        return self.expression.source_types

    @property
    def replaced_columns(self) -> Collection[str]:
        return ()

    def find_output_index(self, columns: pd.Index) -> int:
        """Return the end of `columns`, so that an output never interrupts a range of count columns."""
        return len(columns)

    def add_formulas(self, builder: FormulaBuilder) -> None:
        (name,) = self.output_columns
        builder.columns[name] = convert_expression(builder, name, self.expression)

    @abstractmethod
    def summarize_output(self, frame: pd.DataFrame) -> str:
        """Return a sentence on the values of the output in `frame`, to which the transform was applied."""

    def describe_anomalies(self, frame: pd.DataFrame) -> list[str]:
        """Return a sentence on each sign in `frame`, to which the transform was applied, of a mistaken expression."""
        return self.expression.describe_absent_levels(frame)


@dataclass(frozen=True)
class DerivedColumn(ExpressionTransform):
    """Adds the column `name`, with the values of `expression`."""

    kind: ClassVar[str] = "derived_column"
    name: str

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (self.name,)

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        values = self.expression.evaluate(frame)
        column = pd.Categorical(pd.array(values, "str")) if is_text(values) else values
        return pd.DataFrame({self.name: column}, frame.index)

    def describe(self) -> str:
        return f"{quote_text(self.name)} was derived as {self.expression.text}."

    def summarize_output(self, frame: pd.DataFrame) -> str:
        values = frame[self.name].dropna()
        text = f"{len(values):,} of {pluralize(len(frame), 'row')} have a value"
        if values.empty:
            return f"{text}."
        if isinstance(values.dtype, pd.CategoricalDtype):
            return f"{text}: {format_text_list(values.value_counts().index)}."
        value_format = "%Y-%m-%d" if values.dtype.kind == "M" else ",.6g"
        return f"{text}, from {values.min():{value_format}} to {values.max():{value_format}}."

    def describe_anomalies(self, frame: pd.DataFrame) -> list[str]:
        """Return sentences on absent levels, and on rows of `frame` whose output is missing though no source is."""
        sentences = super().describe_anomalies(frame)
        has_sources = self.expression.read_sources(frame).notna().all(axis=1)
        if undefined_count := int((frame[self.name].isna() & has_sources).sum()):
            sentences.append(
                f"{quote_text(self.name)} is missing in {pluralize(undefined_count, 'row')} where its expression has "
                "no value, as for a division by zero or the logarithm of zero."
            )
        return sentences

    def to_json(self) -> dict[str, Any]:
        return {"name": self.name, **self.expression.to_json()}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        (name,) = parse_unique_strings([saved["name"]])
        return cls(Expression.from_json(saved, format_derived_label(name)), name)


class FilterCounts(NamedTuple):
    """The number of rows for which a condition is true, false and unknown."""

    kept: int
    rejected: int
    unknown: int

    @classmethod
    def from_conditions(cls, conditions: FloatArray | pd.Series) -> Self:
        """Count the values 1, 0 and NaN in `conditions`."""
        return cls(int((conditions == 1).sum()), int((conditions == 0).sum()), int(np.isnan(conditions).sum()))

    def describe(self) -> str:
        """Return a sentence on the rows that the filter kept, with those of unknown condition counted apart."""
        text = f"The filter kept {self.kept:,} of {pluralize(sum(self), 'row')}"
        if self.unknown:
            return f"{text}: it was false for {self.rejected:,}, and unknown (a missing value) for {self.unknown:,}."
        return f"{text}."


@dataclass(frozen=True)
class RowFilter(ExpressionTransform):
    """Adds `FILTER_COLUMN` from the condition `expression`. It removes no row, so row numbers stay the file's."""

    kind: ClassVar[str] = "row_filter"

    @property
    def output_columns(self) -> tuple[str, ...]:
        return (FILTER_COLUMN,)

    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame({FILTER_COLUMN: self.expression.evaluate_condition(frame)}, frame.index)

    def describe(self) -> str:
        return f"Only rows with {self.expression.text} were eligible."

    def summarize_output(self, frame: pd.DataFrame) -> str:
        return FilterCounts.from_conditions(frame[FILTER_COLUMN]).describe()

    def to_json(self) -> dict[str, Any]:
        return self.expression.to_json()

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(Expression.from_json(saved, FILTER_LABEL))
