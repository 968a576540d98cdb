"""What the renderers of SQL and of spreadsheet formulas share: infix arithmetic, steps, and character folding."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched

from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.formula.nodes import Call, Constant, Node, Reference, Scalar

_PRECEDENCE = {"<": 1, "<=": 1, "=": 1, "+": 2, "-": 2, "*": 3, "/": 3}
# Languages limit the depth and the length of one expression.
_MAX_OPERANDS = 40
_MAX_NESTED_REPLACEMENTS = 10
_FULL_WIDTH_OFFSET = 0xFEE0
_EXACT_DIVISOR_DENOMINATOR = 1024
_DESCRIPTION_BY_OPERATOR = {
    "has_word": "the words of a text (`words`)",
    "has_option": "a list of options (`split`)",
    "pair_number": "a pair of numbers (`split`)",
    "median": "counts normalized by the median of ratios (`normalize`)",
    "remainder": "the remainder (%) of a division by a column or by a decimal fraction",
}


def _map_folded_characters(spellings: Iterable[str]) -> dict[str, str]:
    """Return what `normalize_level` makes of each character outside ASCII that may occur in a variant of `spellings`.

    The variants are the upper-case forms and, for a spelling outside ASCII, the full-width digits and punctuation.
    """
    characters: set[str] = set()
    for spelling in spellings:
        if not spelling.isascii():
            normalized = unicodedata.normalize("NFKC", spelling)
            symbols = (symbol for symbol in normalized if "!" <= symbol <= "~" and not symbol.isalpha())
            characters.update(spelling, spelling.lower(), spelling.upper(), normalized.upper())
            characters.update(chr(ord(symbol) + _FULL_WIDTH_OFFSET) for symbol in symbols)
    folded = {character: unicodedata.normalize("NFKC", character).casefold() for character in sorted(characters)}
    return {character: text for character, text in folded.items() if text != character and not character.isascii()}


def list_text_constants(node: Call) -> list[str]:
    """Return the operands of `node` that are constant texts."""
    return [item.value for item in node.operands if isinstance(item, Constant) and isinstance(item.value, str)]


class FormulaRenderer(ABC):
    """Converts steps to code, in order. A subclass may add helper steps, to avoid repeating or nesting code.

    Attributes:
        form: Names the language in an error message, as in "a workbook".
        replace_function: The name of the function that replaces a substring.
        identifiers: The code that refers to each step, by step name.
        step_name: The name of the step that is being rendered.
    """

    form: str
    replace_function: str

    def __init__(self, steps: Mapping[str, Node], spellings: Iterable[str]) -> None:
        """Prepare to render `steps`, which compare normalized cells with `spellings`."""
        self.steps = steps
        self._folded_characters = _map_folded_characters(spellings)
        self.identifiers: dict[str, str] = {}
        self.step_name = ""
        self._helper_identifiers: dict[str, str] = {}

    @abstractmethod
    def define_step(self, name: str, code: str) -> str:
        """Record that the step `name` is computed by `code`, and return the code that refers to it."""

    @abstractmethod
    def render_constant(self, value: Scalar | None) -> str:
        """Return the code of `value`."""

    @abstractmethod
    def render_operation(self, node: Node) -> str:
        """Return the code of `node`, which is not a constant, a reference or an infix operation on numbers."""

    def render_steps(self) -> None:
        for name, expression in self.steps.items():
            self.step_name = name
            self.identifiers[name] = self.define_step(name, self.render_step(expression))

    def render_step(self, expression: Node) -> str:
        """Return the code of `expression`, which is a whole step."""
        return self.render(expression)

    def share(self, code: str) -> str:
        """Return a reference to a helper step that is computed by `code`, which must be safe in every row."""
        if code not in self._helper_identifiers:
            self._helper_identifiers[code] = self.define_step(f"{self.step_name} part", code)
        return self._helper_identifiers[code]

    def render(self, node: Node) -> str:
        """Return the code of `node`."""
        match node:
            case Constant():
                return self.render_constant(node.value)
            case Reference():
                return self.identifiers[node.name]
            case Call(operator="+"):
                return self.join_operands(" + ", [self.render_operand(operand, "+") for operand in node.operands])
            case Call(operator=operator, operands=[left, right]) if operator in _PRECEDENCE:
                return f"{self.render_operand(left, operator)} {operator} {self.render_operand(right, operator)}"
        return self.render_operation(node)

    def render_operand(self, node: Node, operator: str) -> str:
        """Return the code of `node`, in parentheses unless it binds more tightly than the infix `operator`."""
        is_looser = isinstance(node, Call) and _PRECEDENCE.get(node.operator, 4) <= _PRECEDENCE[operator]
        return f"({self.render(node)})" if is_looser else self.render(node)

    def join_operands(self, separator: str, codes: Sequence[str]) -> str:
        """Join `codes` with the associative operator `separator`, in groups that keep the parse tree shallow."""
        if len(codes) <= _MAX_OPERANDS:
            return separator.join(codes)
        groups = batched(codes, _MAX_OPERANDS, strict=False)
        return self.join_operands(separator, [f"({separator.join(group)})" for group in groups])

    def replace_texts(self, code: str, replacements: dict[str, str]) -> str:
        """Return the text `code` after each of `replacements` in turn."""
        for index, (old, new) in enumerate(replacements.items()):
            if index and index % _MAX_NESTED_REPLACEMENTS == 0:
                code = self.share(code)
            code = f"{self.replace_function}({code}, {self.render_constant(old)}, {self.render_constant(new)})"
        return code

    def fold_text(self, text: str) -> str:
        """Return a step for `text` in lower case and, as far as the model's levels need it, in Unicode NFKC."""
        return self.share(f"LOWER({self.replace_texts(text, self._folded_characters)})")

    def prepare_option_test(self, node: Call) -> tuple[str, str, list[str]]:
        """Return for the "has_option" call `node` a step for the list, its separator, and the option's spellings.

        The list and the spellings are folded, and have no spaces around a separator.
        """
        separator, key = list_text_constants(node)
        replacements = {f" {separator}": separator, f"{separator} ": separator}
        text = self.share(self.replace_texts(self.fold_text(self.render(node.operands[0])), replacements))
        key = re.sub(f" ?{re.escape(separator)} ?", separator, key)
        suffix = "." if key[-1].isalpha() else ".0" if key.removeprefix("-").isdecimal() else ""
        return text, separator, list(dict.fromkeys([key, key + suffix]))

    def render_remainder(self, node: Call) -> str:
        """Return the remainder `node` by division, which is exact for a constant divisor with few binary digits."""
        dividend, divisor = node.operands
        value = divisor.value if isinstance(divisor, Constant) else None
        if not isinstance(value, float) or value * _EXACT_DIVISOR_DENOMINATOR % 1:
            raise self.create_unsupported_error(node)
        modulus = Constant(abs(value))
        quotient = Call("floor", (Call("abs", (dividend,)) / modulus,))
        multiple = Call("if", (dividend < 0, -quotient, quotient)) * modulus
        return f"({self.render(dividend - multiple)})"

    def create_unsupported_error(self, node: Call) -> UnsupportedFormulaError:
        """Return the error for `node`, which names the step that has it."""
        return UnsupportedFormulaError.from_part(
            f"{_DESCRIPTION_BY_OPERATOR[node.operator]} for '{self.step_name}'", self.form
        )
