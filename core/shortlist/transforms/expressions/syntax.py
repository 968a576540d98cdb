"""The syntax tree of an expression, and the error that locates a fault in its text."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

from shortlist.messages.errors import InputError
from shortlist.messages.log import quote_text


class Span(NamedTuple):
    """The characters from index `start` up to, but not including, index `stop`."""

    start: int
    stop: int


_EMPTY_SPAN = Span(0, 0)  # a default, because unpickling an exception passes only its message


@dataclass(frozen=True)
class ColumnReference:
    """The value of the column `name`."""

    span: Span
    name: str


@dataclass(frozen=True)
class Constant:
    """A number or a text. True and false are 1 and 0, and null is NaN."""

    span: Span
    value: float | str


@dataclass(frozen=True)
class Call:
    """An operator or a function, by its `name` in `OPERATIONS`, applied to `arguments`."""

    span: Span
    name: str
    arguments: tuple[Node, ...]


type Node = ColumnReference | Constant | Call


def walk_nodes(root: Node) -> Iterator[Node]:
    """Yield `root` and all of its descendants, in the order of the text."""
    stack = [root]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Call):
            stack.extend(reversed(node.arguments))


class ExpressionError(InputError):
    """A fault in an expression.

    Attributes:
        problem: What is wrong and how to correct it, without the location.
        span: The characters at fault.
        text: The expression. It is empty until `with_location` adds it.
    """

    text = ""

    def __init__(self, problem: str, span: Span = _EMPTY_SPAN, *, code: str = "invalid_expression") -> None:
        super().__init__(problem, code=code)
        self.problem = problem
        self.span = span

    def with_location(self, text: str, label: str) -> Self:
        """Prefix the message with `label`, which names the expression `text`, and with the part that is at fault."""
        start, stop = self.span
        self.text = text
        self.args = (f"{label} has an error at character {start + 1}, {quote_text(text[start:stop])}. {self.problem}",)
        return self
