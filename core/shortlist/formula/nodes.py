"""The nodes of a formula, and functions that combine them.

A value is a double, a text, a condition or missing. A date is a number of days since 1970-01-01. Languages disagree on
missing values and on domain errors, so a formula never depends on either:

- Only the operands of "is_missing" and "median", and the branches of "if", can be missing.
- A partial operation, such as "ln", is inside an "if" that guards its domain. Only "if" must be evaluated lazily.
- A condition is never missing, and is an operand only of "if", "and", "or" and "not".
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

type Scalar = float | str
type Operand = Node | Scalar
type Operator = Literal[
    # Numbers. "+" has any number of operands, "min" and "max" have two, and "median" skips missing operands.
    # "remainder" has the sign of the dividend, as C's fmod.
    "+", "-", "*", "/", "remainder", "power", "exp", "ln", "sqrt", "abs", "floor", "min", "max", "median",
    # Conditions. "=" compares two numbers, and "same_text" two texts, exactly. "in" has constants after its subject.
    "<", "<=", "=", "same_text", "in", "is_missing", "and", "or", "not",
    # Operands alternate between a condition and its value, and end with the default.
    "if",
    # normalize(text) is `normalize_level`. contains(text, part) is an exact substring test.
    "normalize", "contains",
    # has_word(text, word), has_option(text, separator, key) and pair_number(text, index) are defined by
    # `BagOfWordsTerm`, `OptionListSplit` and `NumberPairSplit`. The last is missing unless the text is a pair.
    "has_word", "has_option", "pair_number",
]  # fmt: skip

# exp() of this is negligible, but far from underflow, which is an error in PostgreSQL.
MIN_EXPONENT = -160.0
MAX_EXPONENT = 709.0


class Node:
    """The base of all nodes. Arithmetic and order operators build calls, while `==` compares the trees."""

    __array_ufunc__ = None  # makes a NumPy scalar defer to the reflected operators

    def __add__(self, other: Operand) -> Node:
        return add_all([self, other])

    def __radd__(self, other: Operand) -> Node:
        return add_all([other, self])

    def __sub__(self, other: Operand) -> Node:
        if isinstance(other, float | int) and other <= 0:
            return self + -other
        return call("-", self, other)

    def __rsub__(self, other: Operand) -> Node:
        return call("-", other, self)

    def __mul__(self, other: Operand) -> Node:
        return self if other == 1 else call("*", self, other)

    def __rmul__(self, other: Operand) -> Node:
        return self if other == 1 else call("*", other, self)

    def __truediv__(self, other: Operand) -> Node:
        return call("/", self, other)

    def __rtruediv__(self, other: Operand) -> Node:
        return call("/", other, self)

    def __neg__(self) -> Node:
        return call("*", -1, self)

    def __lt__(self, other: Operand) -> Node:
        return call("<", self, other)

    def __le__(self, other: Operand) -> Node:
        return call("<=", self, other)

    def __gt__(self, other: Operand) -> Node:
        return call("<", other, self)

    def __ge__(self, other: Operand) -> Node:
        return call("<=", other, self)


@dataclass(frozen=True)
class Constant(Node):
    """A finite number, a text, or None for a missing value."""

    value: Scalar | None


@dataclass(frozen=True)
class Input(Node):
    """The cell of the table's column `name`, missing if it is empty.

    `column_type` is "number", "date", "category" or "text". The last two are texts with no surrounding spaces.
    """

    name: str
    column_type: str


@dataclass(frozen=True)
class Reference(Node):
    """The value of the earlier step `name`."""

    name: str


@dataclass(frozen=True)
class Call(Node):
    """The result of `operator` on `operands`."""

    operator: Operator
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Lookup(Node):
    """The number in `values` at the index at which `keys` holds exactly `subject`, or else `default`."""

    subject: Node
    keys: tuple[Scalar, ...]
    values: tuple[float, ...]
    default: Node


@dataclass(frozen=True)
class TableSum(Node):
    """The sum of `summand` over the `rows` of a constant table, which has at least one row. Sums are never nested."""

    rows: tuple[tuple[float, ...], ...]
    summand: Node


@dataclass(frozen=True)
class TableColumn(Node):
    """Within the summand of a `TableSum`, the current row's number at `index`."""

    index: int


MISSING = Constant(None)


def to_node(operand: Operand) -> Node:
    """Return `operand`, wrapped in a `Constant` if it is a number or a text."""
    if isinstance(operand, Node):
        return operand
    return Constant(str(operand) if isinstance(operand, str) else float(operand))


def call(operator: Operator, *operands: Operand) -> Node:
    return Call(operator, tuple(map(to_node, operands)))


def add_all(operands: Iterable[Operand]) -> Node:
    """Return the sum of `operands`, without those that are zero."""
    nodes = [node for node in map(to_node, operands) if node != Constant(0.0)] or [Constant(0.0)]
    return nodes[0] if len(nodes) == 1 else call("+", *nodes)


def combine_conditions(operator: Literal["and", "or"], conditions: Iterable[Node]) -> Node:
    """Join the distinct `conditions`, of which there is at least one, with `operator`."""
    distinct = list(dict.fromkeys(conditions))
    return distinct[0] if len(distinct) == 1 else call(operator, *distinct)


def choose(*operands: Operand) -> Node:
    """Return the value after the first true condition in `operands`, which alternate and end with the default."""
    *branches, default = map(to_node, operands)
    if isinstance(default, Call) and default.operator == "if":
        return call("if", *branches, *default.operands)
    return call("if", *branches, default) if branches else default


def is_missing(operand: Node) -> Node:
    return call("is_missing", operand)


def fill_missing(operand: Node, fill_value: Operand) -> Node:
    return choose(is_missing(operand), fill_value, operand)


def propagate_missing(operands: Iterable[Node], result: Operand) -> Node:
    """Return `result`, or missing without evaluating it if one of `operands` is missing."""
    tests = [is_missing(node) for node in operands if node == MISSING or not isinstance(node, Constant)]
    if is_missing(MISSING) in tests:
        return MISSING
    return choose(combine_conditions("or", tests), MISSING, result) if tests else to_node(result)


def to_indicator(condition: Node) -> Node:
    return choose(condition, 1, 0)


def clip(operand: Node, low: float, high: float) -> Node:
    """Return `operand` limited to [`low`, `high`]. Either bound may be infinite."""
    if low > -float("inf"):
        operand = call("max", operand, low)
    return call("min", operand, high) if high < float("inf") else operand


def exponentiate(exponent: Node, high: float = MAX_EXPONENT) -> Node:
    """Return exp(`exponent`), with the exponent limited to [`MIN_EXPONENT`, `high`]."""
    return call("exp", clip(exponent, MIN_EXPONENT, high))


def apply_logistic(logit: Node) -> Node:
    return 1 / (1 + exponentiate(-logit, -MIN_EXPONENT))


def look_up[Key: Scalar](subject: Node, table: Mapping[Key, float], default: Operand) -> Node:
    """Return the value in `table` for the key `subject`, or else `default`."""
    default = to_node(default)
    entries = {key: float(value) for key, value in table.items() if Constant(value) != default}
    keys = tuple(str(key) if isinstance(key, str) else float(key) for key in entries)
    return Lookup(subject, keys, tuple(entries.values()), default) if entries else default


def walk_nodes(root: Node) -> Iterator[Node]:
    """Yield `root` and its descendants, without following references."""
    yield root
    children: tuple[Node, ...] = ()
    match root:
        case Call():
            children = root.operands
        case Lookup():
            children = (root.subject, root.default)
        case TableSum():
            children = (root.summand,)
    for child in children:
        yield from walk_nodes(child)


def find_maximum(operands: list[Node]) -> Node:
    """Return the largest of `operands`, as a balanced tree."""
    middle = len(operands) // 2
    return call("max", find_maximum(operands[:middle]), find_maximum(operands[middle:])) if middle else operands[0]
