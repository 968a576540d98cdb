"""Convert a user's expression to formula steps, with the semantics of `operations.py`."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from shortlist.formula.builder import FormulaBuilder, TypedNode, UnsupportedFormulaError
from shortlist.formula.dates import build_date_field
from shortlist.formula.nodes import (
    MISSING,
    Constant,
    Node,
    Operand,
    call,
    choose,
    combine_conditions,
    is_missing,
    look_up,
    propagate_missing,
    to_indicator,
    to_node,
)
from shortlist.io.input_adapters import expand_missing_codes
from shortlist.io.types.levels import normalize_level
from shortlist.terms.level_formulas import build_level_key, mask_codes, to_epoch_days
from shortlist.transforms.expressions import syntax
from shortlist.transforms.expressions.expression import Expression
from shortlist.transforms.expressions.operations import DAYS_PER_YEAR, MAX_ADDED_DAYS
from shortlist.transforms.expressions.values import TRUTH_BY_WORD, to_dates

_TRUTH_BY_TEXT = TRUTH_BY_WORD | {"1": 1.0, "0": 0.0}  # SQLite and MySQL store a Boolean as a number
_MAX_LOG = math.log(np.finfo(float).max)
_MIN_LOG = math.log(np.finfo(float).tiny)


def _equals(left: Operand, right: Operand) -> Node:
    return call("=", left, right)


def _truncate(number: Node) -> Node:
    return choose(number < 0, -call("floor", -number), call("floor", number))


def _take_logarithm(number: Node, divisor: float = 1.0) -> Node:
    """Return the natural logarithm of `number` over `divisor`, or missing if `number` is not positive."""
    return choose(number <= 0, MISSING, call("ln", number) / divisor)


def _take_base_logarithm(base: float, number: Node) -> Node:
    """Return the logarithm of `number` to `base`. It is exact for a power of `base`, which `floor` may depend on."""
    logarithm = call("ln", number) / math.log(base)
    nearest = call("floor", logarithm + 0.5)
    return choose(number <= 0, MISSING, _equals(call("power", base, nearest), number), nearest, logarithm)


def _raise_to_power(base: Node, exponent: Node) -> Node:
    """Return `base` to the power `exponent`, or missing where that is undefined or infinite."""
    log_magnitude = exponent * call("ln", call("abs", base))
    return choose(
        *(_equals(base, 0), choose(exponent < 0, MISSING, to_indicator(_equals(exponent, 0)))),
        *(call("and", base < 0, call("floor", exponent) < exponent), MISSING),
        *(log_magnitude > _MAX_LOG, MISSING),
        *(log_magnitude < _MIN_LOG, 0),
        call("power", base, exponent),
    )


def _round_half_away(number: Node, digits: Node | None = None) -> Node:
    scale = 1 if digits is None else call("power", 10, _truncate(digits))
    magnitude = call("floor", call("abs", number) * scale + 0.5) / scale
    return choose(number < 0, -magnitude, magnitude)


# Each function receives numbers that are not missing.
_NUMERIC_OPERATIONS: dict[str, Callable[..., Node]] = {
    "log": _take_logarithm,
    "ln": _take_logarithm,
    "log10": partial(_take_base_logarithm, 10),
    "log2": partial(_take_base_logarithm, 2),
    "log1p": lambda number: _take_logarithm(1 + number),
    "exp": lambda number: choose(number > _MAX_LOG, MISSING, number < _MIN_LOG, 0, call("exp", number)),
    "sqrt": lambda number: choose(number < 0, MISSING, call("sqrt", number)),
    "abs": partial(call, "abs"),
    "floor": partial(call, "floor"),
    "ceil": lambda number: -call("floor", -number),
    "round": _round_half_away,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: choose(_equals(right, 0), MISSING, left / right),
    "%": lambda left, right: choose(_equals(right, 0), MISSING, call("remainder", left, right)),
    "**": _raise_to_power,
    "negate": operator.neg,
    "not": lambda condition: 1 - condition,
}
_ORDER_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def convert_expression(builder: FormulaBuilder, name: str, expression: Expression) -> TypedNode:
    """Add to `builder` the steps of `expression`, which defines the column `name`, and return its value."""
    return _Converter(builder, name, expression).convert_node(expression.tree)


@dataclass(frozen=True)
class _Converter:
    """Adds one step to `builder` for each operation of `expression`. A condition is the number 1, 0 or missing."""

    builder: FormulaBuilder
    name: str
    expression: Expression

    def convert_node(self, node: syntax.Node) -> TypedNode:
        """Return the value of the syntax tree `node`."""
        if isinstance(node, syntax.ColumnReference):
            column = self.builder.columns[node.name]
            codes = expand_missing_codes(self.expression.missing_codes.get(node.name, ()))
            return self._share(mask_codes(column, codes), column.value_type)
        if isinstance(node, syntax.Constant):
            if isinstance(node.value, str):
                return TypedNode(Constant(node.value), "text")
            return TypedNode(to_node(node.value) if math.isfinite(node.value) else MISSING)
        return self._apply_operation(node.name, [self.convert_node(argument) for argument in node.arguments])

    def _share(self, expression: Node, value_type: str = "number") -> TypedNode:
        return TypedNode(self.builder.share(f"{self.name} part", expression), value_type)

    def _apply_strictly(self, function: Callable[..., Node], *operands: Node, value_type: str = "number") -> TypedNode:
        """Return `function` of `operands`, of `value_type`, or missing if one of them is."""
        return self._share(propagate_missing(operands, function(*operands)), value_type)

    def _apply_operation(self, name: str, operands: Sequence[TypedNode]) -> TypedNode:
        """Return the result of the operation `name` of `OPERATIONS` on `operands`."""
        first = operands[0]
        match name:
            case "negate" if isinstance(first.node, Constant) and isinstance(first.node.value, float):
                return TypedNode(to_node(-first.node.value))
            case "+" | "-" if any(operand.value_type == "date" for operand in operands):
                return self._shift_date(name, *operands)
            case _ if name in _NUMERIC_OPERATIONS:
                return self._apply_strictly(_NUMERIC_OPERATIONS[name], *map(self._to_number, operands))
            case _ if name in _ORDER_COMPARISONS:
                nodes, _ = self._unify_types(operands)
                return self._share(propagate_missing(nodes, to_indicator(_ORDER_COMPARISONS[name](*nodes))))
            case "between":
                bounds = [self._apply_operation(">=", operands[:2]), self._apply_operation("<=", operands[::2])]
                return self._apply_operation("and", bounds)
            case "=" | "in":
                return self._test_membership(operands)
            case "!=":
                return self._apply_operation("not", [self._test_membership(operands)])
            case "is null":
                return self._share(to_indicator(is_missing(first.node)))
            case "and" | "or":
                return self._combine_conditions(list(map(self._to_number, operands)), float(name == "or"))
            case "if":
                return self._choose_branch(operands)
            case "coalesce":
                (*nodes, last), value_type = self._unify_types(operands)
                branches = (part for node in nodes for part in (call("not", is_missing(node)), node))
                return self._share(choose(*branches, last), value_type)
            case "nullif":
                is_equal = self._test_membership(operands).node
                result = choose(is_missing(is_equal), first.node, _equals(is_equal, 1), MISSING, first.node)
                return self._share(result, first.value_type)
            case "least" | "greatest":
                nodes, value_type = self._unify_types(operands)
                extreme = reduce(partial(call, "min" if name == "least" else "max"), nodes)
                return self._share(propagate_missing(nodes, extreme), value_type)
            case "contains":
                keys = [self._to_key(operand.node) for operand in operands]
                return self._share(propagate_missing(keys, to_indicator(call("contains", *keys))))
            case "days_between":
                return self._apply_strictly(operator.sub, *map(self._to_date, reversed(operands)))
            case "years_between":
                days = self._apply_operation("days_between", operands)
                return self._apply_strictly(operator.truediv, days.node, to_node(DAYS_PER_YEAR))
            case "year" | "month" | "day" | "weekday" | "hour":
                return TypedNode(build_date_field(self.builder, self.name, self._to_date(first), name))
        raise UnsupportedFormulaError.from_part(f"{name}() in '{self.name}'", "a formula")

    def _to_key(self, text: Node) -> Node:
        if isinstance(text, Constant):
            self.builder.spellings.append(str(text.value))
            return text if text == MISSING else Constant(normalize_level(text.value))
        return build_level_key(self.builder, self.name, text)

    def _to_number(self, operand: TypedNode) -> Node:
        """Return `operand` as a number. A text other than yes and no, or true and false, invalidates the row."""
        if operand.value_type != "text":
            return operand.node
        key = self._to_key(operand.node)
        number = self._apply_strictly(lambda key: look_up(key, _TRUTH_BY_TEXT, MISSING), key).node
        self.builder.violations.append(call("and", is_missing(number), call("not", is_missing(key))))
        return number

    def _to_date(self, operand: TypedNode) -> Node:
        """Return `operand`, a date or a constant text in ISO 8601 form, as days."""
        if operand.value_type != "text":
            return operand.node
        if not isinstance(operand.node, Constant):
            raise UnsupportedFormulaError.from_part(f"text that is read as a date in '{self.name}'", "a formula")
        return to_node(to_epoch_days(to_dates(np.array([operand.node.value], object))[0]))

    def _unify_types(self, operands: Sequence[TypedNode]) -> tuple[list[Node], str]:
        """Return `operands` converted as by `unify_types`, and their common type."""
        value_types = {operand.value_type for operand in operands if operand.node != MISSING}
        if "date" in value_types:
            return list(map(self._to_date, operands)), "date"
        if value_types == {"text"}:
            return [operand.node for operand in operands], "text"
        return list(map(self._to_number, operands)), "number"

    def _shift_date(self, name: str, left: TypedNode, right: TypedNode) -> TypedNode:
        """Return `left` plus or minus `right`, as `name` says, where at least one of them is a date."""
        if name == "-" and right.value_type != "number":
            return self._apply_operation("days_between", [right, left])
        date, shift = (left, right) if left.value_type == "date" else (right, left)
        days = self._to_number(shift)
        shifted = choose(call("abs", days) > MAX_ADDED_DAYS, MISSING, _NUMERIC_OPERATIONS[name](date.node, days))
        return self._share(propagate_missing([date.node, days], shifted), "date")

    def _test_membership(self, operands: Sequence[TypedNode]) -> TypedNode:
        """Return whether the first of `operands` equals one of the others."""
        nodes, value_type = self._unify_types(operands)
        subject, *options = map(self._to_key, nodes) if value_type == "text" else nodes
        if len(options) > 1 and all(isinstance(option, Constant) and option != MISSING for option in options):
            return self._share(propagate_missing([subject], to_indicator(call("in", subject, *options))))
        compare = partial(call, "same_text" if value_type == "text" else "=")
        matches = [
            self._share(propagate_missing([subject, option], to_indicator(compare(subject, option))))
            for option in options
        ]
        return matches[0] if len(matches) == 1 else self._combine_conditions([node for node, _ in matches], 1.0)

    def _combine_conditions(self, conditions: Sequence[Node], deciding_value: float) -> TypedNode:
        """Return `deciding_value` if one of `conditions` has it, or else missing if one is, or else its opposite."""
        tests = (choose(is_missing(node), 0, _equals(node, deciding_value), 1, 0) > 0 for node in conditions)
        otherwise = propagate_missing(conditions, 1 - deciding_value)
        return self._share(choose(combine_conditions("or", tests), deciding_value, otherwise))

    def _choose_branch(self, operands: Sequence[TypedNode]) -> TypedNode:
        """Return `if()` of `operands`, which is missing from the first unknown condition on."""
        (*values, default), value_type = self._unify_types([*operands[1::2], operands[-1]])
        branches: list[Node] = []
        for condition, value in zip(map(self._to_number, operands[:-1:2]), values, strict=True):
            branches += [is_missing(condition), MISSING, _equals(condition, 1), value]
        return self._share(choose(*branches, default), value_type)
