"""`FormulaBuilder`, which collects the named steps of a formula, and the error for a part that has no exact form."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shortlist.formula.nodes import Constant, Node, Reference, walk_nodes
from shortlist.messages.errors import InputError

MAX_STEPS = 10_000


class UnsupportedFormulaError(InputError):
    """A part of a model cannot be written exactly in the requested form."""

    def __init__(self, message: str, *, code: str = "unsupported_formula") -> None:
        super().__init__(message, code=code)

    @classmethod
    def from_part(cls, part: str, form: str) -> UnsupportedFormulaError:
        """Return the error for `part` of the model, a noun phrase, in `form`, such as "a workbook"."""
        return cls(
            f"The model uses {part}, which cannot be computed exactly in {form}. Score rows with model.json, or fit "
            "the model without that column."
        )

    @classmethod
    def from_size(cls, max_count: int, form: str) -> UnsupportedFormulaError:
        """Return the error for a model that needs more than `max_count` intermediate values in `form`."""
        return cls(
            f"The model needs more than {max_count:,} intermediate values, which is too many for {form}. Score rows "
            "with model.json, or choose a shorter list."
        )


class TypedNode(NamedTuple):
    """A constant or a reference, which may be missing. `value_type` is "number", "date" or "text"."""

    node: Node
    value_type: str = "number"


@dataclass
class FormulaBuilder:
    """The mutable state while a model is converted to a formula.

    Attributes:
        steps: The expression of each step by name, in order of evaluation.
        columns: The current value of each column of the table, which a transform may add or replace.
        violations: Conditions under which `predict` rejects a row, so that its prediction must be missing.
        spellings: The levels and other texts with which normalized cells are compared, as they were written.
    """

    steps: dict[str, Node] = field(default_factory=dict)
    columns: dict[str, TypedNode] = field(default_factory=dict)
    violations: list[Node] = field(default_factory=list)
    spellings: list[str] = field(default_factory=list)
    _repeat_counts: Counter[str] = field(default_factory=Counter)
    _references: dict[Node, Reference] = field(default_factory=dict)

    def add_step(self, name: str, expression: Node) -> Reference:
        """Add a step for `expression`. A number is appended to `name` if that is in use."""
        if len(self.steps) >= MAX_STEPS:
            raise UnsupportedFormulaError.from_size(MAX_STEPS, "a formula")
        unique_name = name
        while unique_name in self.steps:
            self._repeat_counts[name] += 1
            unique_name = f"{name} {1 + self._repeat_counts[name]}"
        self.steps[unique_name] = expression
        return Reference(unique_name)

    def share(self, name: str, expression: Node) -> Node:
        """Return a node for `expression` that is cheap to repeat: an existing step's, or a new step called `name`."""
        if isinstance(expression, Constant | Reference):
            return expression
        if expression not in self._references:
            self._references[expression] = self.add_step(name, expression)
        return self._references[expression]

    def set_column(self, name: str, expression: Node, value_type: str = "number") -> None:
        """Make `expression`, of `value_type`, the value of the column `name`."""
        self.columns[name] = TypedNode(self.share(name, expression), value_type)

    def get_number(self, name: str) -> Node:
        """Return the value of the numeric or date column `name`."""
        node, value_type = self.columns[name]
        if value_type == "text":
            raise UnsupportedFormulaError.from_part(f"'{name}' both as text and as a number", "a formula")
        return node


def list_references(expression: Node) -> list[str]:
    """Return the names of the steps to which `expression` refers directly."""
    return [node.name for node in walk_nodes(expression) if isinstance(node, Reference)]


def select_required_steps(steps: Mapping[str, Node], names: Iterable[str]) -> dict[str, Node]:
    """Return the `steps` called `names` and those on which they depend, in their original order."""
    required_names = set(names)
    for name in reversed(list(steps)):
        if name in required_names:
            required_names.update(list_references(steps[name]))
    return {name: expression for name, expression in steps.items() if name in required_names}
