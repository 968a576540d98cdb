"""`Expression`: a text that is bound to the columns of a table, and is evaluated on its rows or on new ones."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.types.levels import normalize_level
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.phrases import pluralize
from shortlist.terms.base import parse_finite_floats, parse_unique_strings
from shortlist.transforms.expressions.operations import FUNCTIONS, OPERATIONS
from shortlist.transforms.expressions.syntax import Call, ColumnReference, Constant, ExpressionError, Node, walk_nodes
from shortlist.transforms.expressions.values import OperandError, Values, read_column, to_conditions
from shortlist.utils.arrays import FloatArray
lazy from shortlist.transforms.expressions.parsing import parse_expression

_TYPE_BY_DTYPE_KIND = {"M": "date", "O": "category"}
_SOURCE_TYPES = ("number", "date", "category")


@dataclass(frozen=True)
class Expression:
    """An expression with the types of its columns.

    Attributes:
        text: The expression as it was written.
        label: Names the expression in an error message, as in "`where`".
        source_types: The type of each column that it reads.
        missing_codes: By source column, the numbers that are read as missing.
    """

    text: str
    label: str
    source_types: Mapping[str, str]
    missing_codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)

    @classmethod
    def from_text(cls, text: str, label: str, frame: pd.DataFrame) -> Self:
        """Bind `text` to the columns of `frame`. Raise `ExpressionError`, which cites `label`, if it is invalid."""
        with _locate_errors(text, label):
            tree = _parse_and_check(text, frame.columns)
        names = (node.name for node in walk_nodes(tree) if isinstance(node, ColumnReference))
        return cls(text, label, {name: _TYPE_BY_DTYPE_KIND.get(frame[name].dtype.kind, "number") for name in names})

    @cached_property
    def tree(self) -> Node:
        """The syntax tree, whose columns are all in `source_types`."""
        with _locate_errors(self.text, self.label):
            return _parse_and_check(self.text, self.source_types)

    @property
    def constant_magnitudes(self) -> set[float]:
        """The absolute values of the numbers that are written in the expression."""
        constants = (node.value for node in walk_nodes(self.tree) if isinstance(node, Constant))
        return {value for value in constants if isinstance(value, float)}

    def read_sources(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the source columns of `frame`, with `missing_codes` masked."""
        return mask_missing_codes(frame[list(self.source_types)], self.missing_codes)

    def evaluate(self, frame: pd.DataFrame) -> Values:
        """Return the value for each row of `frame`. Raise `ExpressionError` if an operand has the wrong type."""
        columns = {str(name): read_column(column) for name, column in self.read_sources(frame).items()}
        tree = self.tree
        with _locate_errors(self.text, self.label), np.errstate(all="ignore"):
            return _evaluate_node(tree, columns)

    def evaluate_condition(self, frame: pd.DataFrame) -> FloatArray:
        """Return 1, 0 or NaN (unknown) for each row of `frame`. Raise `ExpressionError` for any other value."""
        values = self.evaluate(frame)
        with _locate_errors(self.text, self.label), _locate_operand_errors(self.tree):
            return to_conditions(values)

    def describe_absent_levels(self, frame: pd.DataFrame) -> list[str]:
        """Return a sentence for each text that the expression compares with a column of `frame` that never has it."""
        sentences = []
        for node in walk_nodes(self.tree):
            match node:
                case Call(name="=" | "!=" | "in", arguments=[ColumnReference(name=name), *options]) if (
                    self.source_types[name] == "category"
                ):
                    levels = frame[name].value_counts().index.tolist()
                    keys = set(map(normalize_level, levels))
                    texts = [option.value for option in options if isinstance(option, Constant)]
                    sentences += [
                        f"{quote_text(name)} is never {quote_text(text)}. Its values are {format_text_list(levels)}."
                        for text in texts
                        if isinstance(text, str) and normalize_level(text) not in keys
                    ]
        return sentences

    def to_json(self) -> dict[str, Any]:
        """Return the expression's keys in model.json."""
        return {
            "expression": self.text,
            "source_types": dict(self.source_types),
            "missing_codes": {name: list(codes) for name, codes in self.missing_codes.items()},
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], label: str) -> Self:
        """Load `saved`, the output of `to_json`, under `label`. Raise `TypeError` or `ValueError` if it is invalid."""
        (text,) = parse_unique_strings([saved["expression"]])
        source_types = dict(saved["source_types"].items())
        if not all(source_type in _SOURCE_TYPES for source_type in source_types.values()):
            raise ValueError(f"expected source types among {_SOURCE_TYPES}")
        with _locate_errors(text, label):
            _parse_and_check(text, source_types)
        codes_by_column = {name: parse_finite_floats(codes) for name, codes in saved["missing_codes"].items()}
        return cls(text, label, source_types, codes_by_column)


@contextmanager
def _locate_errors(text: str, label: str) -> Iterator[None]:
    """Prefix the message of an `ExpressionError` with `label`, and with the part of `text` that is at fault."""
    try:
        yield
    except ExpressionError as error:
        raise error.with_location(text, label) from None


@contextmanager
def _locate_operand_errors(node: Node) -> Iterator[None]:
    """Convert an `OperandError` to an `ExpressionError` at `node`."""
    try:
        yield
    except OperandError as error:
        raise ExpressionError(str(error), node.span, code="invalid_operand") from None


def _parse_and_check(text: str, columns: Collection[str]) -> Node:
    """Parse `text`. Raise `ExpressionError` unless it reads some of `columns` and calls only listed operations."""
    tree = parse_expression(text)
    nodes = list(walk_nodes(tree))
    for node in nodes:
        if isinstance(node, ColumnReference) and node.name not in columns:
            problem = f"There is no column {quote_text(node.name)}. {_suggest_column(node.name, columns)}"
            raise ExpressionError(problem, node.span, code="column_not_found")
        if isinstance(node, Call):
            _check_call(node)
    if not any(isinstance(node, ColumnReference) for node in nodes):
        raise ExpressionError("It uses no column. Single quotes are for text; double quotes name a column.", tree.span)
    return tree


def _suggest_column(name: str, columns: Collection[str]) -> str:
    """Return a sentence that offers the closest of `columns` to `name`, or else explains the quotes."""
    column_by_key = {column.casefold(): column for column in columns}
    key = name.casefold()
    matches = difflib.get_close_matches(key, column_by_key, n=1, cutoff=0.7)
    if matches:
        return f'Did you mean "{column_by_key[matches[0]]}"?'
    return "Put text in single quotes, and a column name that has spaces or symbols in double quotes."


def _check_call(call: Call) -> None:
    """Raise `ExpressionError` unless `call` names one of `OPERATIONS` with a valid number of arguments."""
    if call.name not in OPERATIONS:
        problem = f"There is no function {quote_text(call.name)}. The functions are: {', '.join(sorted(FUNCTIONS))}."
        raise ExpressionError(problem, call.span, code="unknown_function")
    _, minimum, maximum = OPERATIONS[call.name]
    count = len(call.arguments)
    if count < minimum:
        raise ExpressionError(f"{call.name}() needs {pluralize(minimum, 'argument')}, not {count}.", call.span)
    if maximum is not None and count > maximum:
        raise ExpressionError(f"{call.name}() takes {pluralize(maximum, 'argument')}, not {count}.", call.span)


def _evaluate_node(node: Node, columns: Mapping[str, Values]) -> Values:
    """Return the values of `node`, given those of its `columns`."""
    if isinstance(node, ColumnReference):
        return columns[node.name]
    if isinstance(node, Constant):
        return np.array([node.value], object if isinstance(node.value, str) else np.float64)
    operands = [_evaluate_node(argument, columns) for argument in node.arguments]
    with _locate_operand_errors(node):
        return OPERATIONS[node.name].compute(*operands)
