"""The reference interpreter of a formula, which defines each operator and computes a workbook's cached values."""

import math
import operator
import re
import statistics
from collections.abc import Callable, Mapping
from typing import Any

from shortlist.formula.nodes import Call, Constant, Input, Lookup, Node, Reference, Scalar, TableColumn, TableSum
from shortlist.io.types.levels import normalize_level
from shortlist.transforms.splitting import parse_number_pair, split_options

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *numbers: sum(numbers),
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "remainder": math.fmod,
    "power": math.pow,
    "exp": math.exp,
    "ln": math.log,
    "sqrt": math.sqrt,
    "abs": abs,
    "floor": lambda number: float(math.floor(number)),
    "min": min,
    "max": max,
    "median": lambda *numbers: statistics.median(number for number in numbers if number is not None),
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "same_text": operator.eq,
    "in": lambda subject, *options: subject in options,
    "is_missing": lambda value: value is None,
    "and": lambda *conditions: all(conditions),
    "or": lambda *conditions: any(conditions),
    "not": operator.not_,
    "normalize": normalize_level,
    "contains": operator.contains,
    "has_word": lambda text, word: word in re.findall(r"\w+", text.lower()),
    "has_option": lambda text, separator, key: key in map(normalize_level, split_options(text, separator)),
    "pair_number": lambda text, index: (parse_number_pair(text) or (None, None))[int(index)],
}


def evaluate_steps(steps: Mapping[str, Node], row: Mapping[str, Scalar | None]) -> dict[str, Any]:
    """Return the value of each of `steps` for `row`, which holds floats, texts and None by column name."""
    values: dict[str, Any] = {}

    def evaluate(node: Node, table_row: tuple[float, ...]) -> Any:
        match node:
            case Constant():
                return node.value
            case Input():
                return row[node.name]
            case Reference():
                return values[node.name]
            case TableColumn():
                return table_row[node.index]
            case TableSum():
                return sum(evaluate(node.summand, constants) for constants in node.rows)
            case Lookup():
                subject = evaluate(node.subject, table_row)
                is_listed = subject in node.keys
                return node.values[node.keys.index(subject)] if is_listed else evaluate(node.default, table_row)
            case Call(operator="if", operands=[*branches, default]):
                pairs = zip(branches[::2], branches[1::2], strict=True)
                return evaluate(next((value for test, value in pairs if evaluate(test, table_row)), default), table_row)
        assert isinstance(node, Call)
        operands = [evaluate(operand, table_row) for operand in node.operands]
        assert node.operator in ("is_missing", "median") or None not in operands, f"unguarded '{node.operator}'"
        return _FUNCTIONS[node.operator](*operands)

    for name, expression in steps.items():
        values[name] = evaluate(expression, ())
    return values
