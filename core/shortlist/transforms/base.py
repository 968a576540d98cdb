"""The `ColumnTransform` interface, and the ordered sequence of transforms that a table and a model hold."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder


class ColumnTransform(ABC):
    """A serializable function from source columns to output columns. Each output row depends on one source row.

    Subclasses are frozen dataclasses that hold whatever was estimated from the training table.

    Attributes:
        kind: The transform's type tag in model.json.
    """

    kind: ClassVar[str]

    @property
    @abstractmethod
    def source_types(self) -> Mapping[str, str]:
        """The type that each source column must be parsed as, by column name."""

    @property
    @abstractmethod
    def output_columns(self) -> tuple[str, ...]:
        """The names of the columns that `compute_outputs` returns. An output may have the name of a source."""

    @property
    def replaced_columns(self) -> Collection[str]:
        """The source columns that the outputs replace in the training table: by default, all of them."""
        return self.source_types.keys()

    @abstractmethod
    def compute_outputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `output_columns` for the rows of `frame`. Raise `InputError` if a source cell is invalid."""

    @abstractmethod
    def add_formulas(self, builder: FormulaBuilder) -> None:
        """Set `output_columns` in `builder` to the formulas of `compute_outputs`, with its errors as violations."""

    @abstractmethod
    def describe(self) -> str:
        """Return one sentence that states what the transform does, for the notes and the report."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return the transform's entry in model.json. The keys are literals, as they are part of the file format."""

    @classmethod
    @abstractmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        """Load `saved`, the output of `to_json`. Raise `TypeError` or `ValueError` if it is malformed."""

    def select_outputs(self, names: Collection[str]) -> Self:
        """Return a transform whose outputs include those in `names`. A subclass may drop the others."""
        return self

    def count_unseen_cells(self, frame: pd.DataFrame) -> dict[str, int]:
        """Return by source column the number of cells of `frame` with a value that no output represents."""
        return {}

    def find_output_index(self, columns: pd.Index) -> int:
        """Return the index in `columns` at which the outputs are inserted: by default, after the last source."""
        return int(columns.get_indexer(list(self.source_types)).max()) + 1

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the outputs inserted at `find_output_index`. They overwrite columns of the same name."""
        outputs = self.compute_outputs(frame)
        position = self.find_output_index(frame.columns)
        is_kept = ~frame.columns.isin(outputs.columns)
        is_leading = np.arange(frame.shape[1]) < position
        return pd.concat([frame.loc[:, is_kept & is_leading], outputs, frame.loc[:, is_kept & ~is_leading]], axis=1)


@dataclass(frozen=True)
class TransformSequence:
    """Transforms in the order of application. A step may read the outputs of earlier `steps`."""

    steps: tuple[ColumnTransform, ...] = ()

    def list_steps[Step](self, step_type: type[Step]) -> list[Step]:
        """Return the steps that are instances of `step_type`."""
        return [step for step in self.steps if isinstance(step, step_type)]

    def select_outputs(self, names: Collection[str]) -> TransformSequence:
        """Return the steps that the columns `names` depend on, without the outputs that they do not need."""
        required_names = set(names)
        steps = []
        for step in reversed(self.steps):
            if not required_names.isdisjoint(step.output_columns):
                steps.append(step.select_outputs(required_names))
                required_names = required_names.difference(step.output_columns).union(steps[-1].source_types)
        return TransformSequence(tuple(reversed(steps)))

    def get_source_types(self, column_types: Mapping[str, str | None]) -> dict[str, str | None]:
        """Return the raw columns, with their types, from which the columns in `column_types` are computed."""
        source_types = dict(column_types)
        for step in reversed(self.select_outputs(column_types).steps):
            for name in step.output_columns:
                source_types.pop(name, None)
            source_types |= step.source_types
        return source_types

    def apply(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with the outputs of every step."""
        for step in self.steps:
            frame = step.apply(frame)
        return frame

    def to_json(self) -> list[dict[str, Any]]:
        """Return the "transforms" entry of model.json."""
        return [{"kind": step.kind, **step.to_json()} for step in self.steps]
