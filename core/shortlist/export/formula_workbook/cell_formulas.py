"""The spreadsheet formula of each step of a model, in functions that Excel 2013 and LibreOffice share.

A missing value is the empty text. Texts and tables are cells of the constants sheet, so no user text is in a formula.
"""

import re
import string
from collections.abc import Mapping, Sequence
from itertools import batched
from typing import NamedTuple

from xlsxwriter.utility import xl_col_to_name

from shortlist.formula.nodes import Call, Constant, Input, Lookup, Node, Scalar, TableColumn, TableSum
from shortlist.formula.rendering import FormulaRenderer
from shortlist.model.formula import ModelFormula

CONSTANTS_SHEET = "Constants"
ROW_PLACEHOLDER = "{row}"
EPOCH_SERIAL = 25_569  # 1970-01-01
# Excel allows 8,192 characters, 64 levels of nesting and 255 arguments. Longer code moves to a helper column.
_MAX_OPERAND_LENGTH = 600
_MAX_BRANCHES = 8
_MAX_LIST_LENGTH = 8
_MAX_ARGUMENTS = 255
_INLINE_TEXT_PATTERN = re.compile(r"[0-9 .,;|/()-]?")
_TEMPLATES = {
    "power": "POWER({0}, {1})",
    "exp": "EXP({0})",
    "ln": "LN({0})",
    "sqrt": "SQRT({0})",
    "abs": "ABS({0})",
    "floor": "INT({0})",
    "min": "MIN({0}, {1})",
    "max": "MAX({0}, {1})",
    # = ignores case, and MATCH and SEARCH also read wildcards.
    "same_text": "EXACT({0}, {1})",
    "contains": "ISNUMBER(FIND({1}, {0}))",
    "is_missing": '{0} = ""',
    "not": "NOT({0})",
}
# MIN and MAX would reduce an array to one value.
_ARRAY_TEMPLATES = _TEMPLATES | {"min": "IF({0} < {1}, {0}, {1})", "max": "IF({0} > {1}, {0}, {1})"}
_TEXT_INPUT = (
    'IF(ISERROR({0}), "", IF(ISLOGICAL({0}), IF({0}, "True", "False"), IF(ISNUMBER({0}), SUBSTITUTE({0} & "", ",", '
    '"."), TRIM(SUBSTITUTE(SUBSTITUTE(SUBSTITUTE({0} & "", CHAR(9), " "), CHAR(10), " "), _xlfn.UNICHAR(160), " ")))))'
)
_INPUT_TEMPLATES = {
    "number": 'IF(ISLOGICAL({0}), IF({0}, 1, 0), IF(ISNUMBER({0}), {0}, ""))',
    "date": f'IF(ISNUMBER({{0}}), ROUND(({{0}} - {EPOCH_SERIAL}) * 86400000, 0) / 86400000, "")',
    "category": _TEXT_INPUT,
    "text": _TEXT_INPUT,
}
# {1} is {0} without its digits.
_STRIP_SUFFIX = (
    'IF(AND(RIGHT({0}) = ".", _xlfn.UNICODE(RIGHT("  " & {0}, 2)) >= 97), LEFT({0}, LEN({0}) - 1), '
    'IF(AND(OR({1} = ".", AND({1} = "-.", LEFT({0}) = "-")), ISNUMBER(FIND(".0", {0}, 2)), '
    'RIGHT(SUBSTITUTE({0}, "0", "")) = "."), LEFT({0}, FIND(".", {0}) - 1), {0}))'
)
# The array 1, 2, ... up to the length of the text {0}.
_POSITIONS = f"ROW(INDEX({CONSTANTS_SHEET}!$A:$A, 1):INDEX({CONSTANTS_SHEET}!$A:$A, MAX(1, LEN({{0}}))))"


class StepColumn(NamedTuple):
    """The `code` of the step `name`, with `ROW_PLACEHOLDER` for its row, and whether it is an array formula."""

    name: str
    code: str
    is_array: bool


class CellRenderer(FormulaRenderer):
    """Renders the steps of a model as consecutive columns of one row.

    Attributes:
        columns: The formula of each step, including the helper steps.
        constants: The rows of the constants sheet's only column.
        rejections: Conditions under which an input cell cannot be read.
    """

    form = "a workbook"
    replace_function = "SUBSTITUTE"

    def __init__(self, formula: ModelFormula, input_cells: Mapping[str, str], first_column: int) -> None:
        """Prepare to render `formula` from the column index `first_column` on. `input_cells` is by column name."""
        super().__init__(formula.steps, formula.spellings)
        self.columns: list[StepColumn] = []
        self.constants: list[Scalar] = []
        self.rejections: list[str] = []
        self._missing_tokens = formula.missing_tokens
        self._input_cells = input_cells
        self._first_column = first_column
        self._ranges: dict[tuple[Scalar, ...], str] = {}
        self._table_ranges: Sequence[str] = ()

    def define_step(self, name: str, code: str, *, is_array: bool = False) -> str:
        self.columns.append(StepColumn(name, code, is_array))
        return format_cell_reference(self._first_column + len(self.columns) - 1)

    def store_constants(self, values: Sequence[Scalar]) -> str:
        """Return the range of the constants sheet that holds `values`."""
        key = tuple(values)
        if key not in self._ranges:
            first_cell = f"{CONSTANTS_SHEET}!$A${len(self.constants) + 1}"
            self.constants += key
            self._ranges[key] = first_cell if len(key) == 1 else f"{first_cell}:$A${len(self.constants)}"
        return self._ranges[key]

    def render_constant(self, value: Scalar | None) -> str:
        if isinstance(value, float):
            return repr(value).removesuffix(".0").upper()
        return f'"{value or ""}"' if _INLINE_TEXT_PATTERN.fullmatch(value or "") else self.store_constants([str(value)])

    def render_step(self, expression: Node) -> str:
        return super().render(expression)

    def render(self, node: Node) -> str:
        return self._shorten(super().render(node))

    def _shorten(self, code: str) -> str:
        """Return `code`, or a helper step if it is long. An error in that step matters only in rows that use it."""
        return self.share(code) if len(code) > _MAX_OPERAND_LENGTH and not self._table_ranges else code

    def join_operands(self, separator: str, codes: Sequence[str]) -> str:
        return self._reduce_operands("{0}", separator, codes)

    def _reduce_operands(self, template: str, separator: str, codes: Sequence[str]) -> str:
        """Return `template` of `codes` joined by `separator`, with helper steps for groups of a long list."""
        code = template.format(separator.join(codes))
        if len(codes) <= _MAX_LIST_LENGTH or len(code) <= _MAX_OPERAND_LENGTH:
            return code
        groups = batched(codes, _MAX_LIST_LENGTH, strict=False)
        partial_results = [self.share(template.format(separator.join(group))) for group in groups]
        return self._reduce_operands(template, separator, partial_results)

    def combine_conditions(self, function: str, codes: Sequence[str]) -> str:
        """Return the `function`, "AND" or "OR", of any number of `codes`."""
        return self._reduce_operands(f"{function}({{0}})", ", ", codes)

    def render_operation(self, node: Node) -> str:
        match node:
            case Input():
                return self._render_input(node)
            case TableColumn():
                return self._table_ranges[node.index]
            case TableSum():
                self._table_ranges = [self.store_constants(column) for column in zip(*node.rows, strict=True)]
                code = f"SUM({self.render(node.summand)})"
                self._table_ranges = ()
                return self.define_step(f"{self.step_name} sum", code, is_array=True)
            case Lookup():
                matches = self._match_keys(self.render(node.subject), node.keys)
                value = f"SUMPRODUCT({matches} * {self.store_constants(node.values)})"
                return f"IF(SUMPRODUCT({matches} * 1) > 0, {value}, {self.render(node.default)})"
        assert isinstance(node, Call)
        return self._render_call(node)

    def _match_keys(self, subject: str, keys: Sequence[Scalar]) -> str:
        """Return an array that is true where `keys` has exactly `subject`."""
        cells = self.store_constants(keys)
        return f"EXACT({cells}, {subject})" if isinstance(keys[0], str) else f"({cells} = {subject})"

    def _render_input(self, node: Input) -> str:
        cell = self._input_cells[node.name]
        if node.column_type in ("number", "date"):
            matches = self._match_keys(f"LOWER(TRIM({cell}))", [token for token in self._missing_tokens if token])
            self.rejections.append(f'IF(ISTEXT({cell}), AND(TRIM({cell}) <> "", SUMPRODUCT({matches} * 1) = 0), FALSE)')
        return _INPUT_TEMPLATES[node.column_type].format(cell)

    def _render_call(self, node: Call) -> str:
        """Return the code of `node`. Raise `UnsupportedFormulaError` if a spreadsheet lacks its operator."""
        templates = _ARRAY_TEMPLATES if self._table_ranges else _TEMPLATES
        subject, *options = node.operands
        match node.operator:
            case operator if operator in templates:
                return templates[operator].format(*map(self.render, node.operands))
            case "if":
                return self._render_branches([self.render(operand) for operand in node.operands])
            case "and" | "or":
                return self.combine_conditions(node.operator.upper(), list(map(self.render, node.operands)))
            case "median" if len(node.operands) <= _MAX_ARGUMENTS:
                return f"MEDIAN({', '.join(map(self.render, node.operands))})"
            case "in":
                keys = [option.value for option in options if isinstance(option, Constant) and option.value is not None]
                return f"SUMPRODUCT({self._match_keys(self.render(subject), keys)} * 1) > 0"
            case "remainder":
                return self.render_remainder(node)
            case "normalize":
                text = self.fold_text(self.render(subject))
                without_digits = self.share(self.replace_texts(text, dict.fromkeys(string.digits, "")))
                return _STRIP_SUFFIX.format(text, without_digits)
            case "has_option":
                return self._render_option_test(node)
            case "pair_number":
                return self._render_pair_number(node)
        raise self.create_unsupported_error(node)

    def _render_branches(self, operands: list[str]) -> str:
        """Return nested IF calls for `operands`, which alternate between conditions and values, then the default."""
        *branches, code = operands
        for index, (condition, value) in enumerate(reversed(list(batched(branches, 2, strict=True)))):
            code = self.share(code) if index and index % _MAX_BRANCHES == 0 else self._shorten(code)
            code = f"IF({condition}, {value}, {code})"
        return code

    def _render_option_test(self, node: Call) -> str:
        """Return the code of `node`: whether the option starts at some position of the list, outside parentheses."""
        text, separator, spellings = self.prepare_option_test(node)
        delimiter = self.render_constant(separator)
        text = self.share(f"{delimiter} & {text} & {delimiter}")
        positions = _POSITIONS.format(text)
        patterns = [self.render_constant(f"{separator}{spelling}{separator}") for spelling in spellings]
        matches = " + ".join(f"EXACT(MID({text}, {positions}, LEN({pattern})), {pattern})" for pattern in patterns)
        is_outside = f'FIND("(", {text} & "()", {positions}) < FIND(")", {text} & "()", {positions})'
        return self.define_step(f"{self.step_name} count", f"SUM(({matches}) * ({is_outside}))", is_array=True) + " > 0"

    def _render_pair_number(self, node: Call) -> str:
        """Return the code of the "pair_number" call `node`. The second number ends at the text's last digit."""
        text = self.fold_text(self.render(node.operands[0]))
        text = self.share(self.replace_texts(text, dict.fromkeys("x×*", "/") | {",": "."}))
        positions = _POSITIONS.format(text)
        last_digit = f'MAX(ISNUMBER(FIND(MID({text}, {positions}, 1), "0123456789")) * {positions})'
        end = self.define_step(f"{self.step_name} end", last_digit, is_array=True)
        slash = self.share(f'FIND("/", {text} & "/")')
        first, second = (
            self.share(f'IFERROR(_xlfn.NUMBERVALUE({digits}, "."), "")')
            for digits in (f"LEFT({text}, {slash} - 1)", f"MID({text}, {slash} + 1, {end} - {slash})")
        )
        is_pair = f"AND({slash} > 1, {end} > {slash}, COUNT({first}, {second}) = 2)"
        return f'IF({is_pair}, {first if node.operands[1] == Constant(0.0) else second}, "")'


def format_cell_reference(column: int) -> str:
    """Return the reference to the column index `column` in the current row."""
    return f"${xl_col_to_name(column)}{ROW_PLACEHOLDER}"
