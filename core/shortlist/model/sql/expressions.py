"""The SQL of a formula's steps, in what all dialects have in common."""

import re
import string
from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

lazy from sqlglot import exp

from shortlist.formula.builder import UnsupportedFormulaError
from shortlist.formula.nodes import Call, Constant, Input, Lookup, Node, Scalar, TableColumn, TableSum
from shortlist.formula.rendering import FormulaRenderer
from shortlist.model.formula import ModelFormula
from shortlist.model.sql.dialects import get_profile, translate_template

ROW_ALIAS = "input_row"
SECONDS_PER_DAY = 86_400.0
_MAX_LABEL_LENGTH = 40
_MAX_ONE_LINE_CASE_LENGTH = 100
# In sqlglot's base dialect.
_FUNCTION_TEMPLATES = {
    "power": "POWER({0}, {1})",
    "exp": "EXP({0})",
    "ln": "LN({0})",
    "sqrt": "SQRT({0})",
    "abs": "ABS({0})",
    "floor": "FLOOR({0})",
    "contains": "STR_POSITION({0}, {1}) > 0",
}
_OPERATOR_TEMPLATES = {
    "min": "LEAST({0}, {1})",
    "max": "GREATEST({0}, {1})",
    "same_text": "{0} = {1}",
    "is_missing": "{0} IS NULL",
    "not": "NOT ({0})",
}
# Replaces tabs, line breaks and no-break spaces. Then it marks each space, and deletes those that follow a mark.
_COLLAPSE_SPACES = (
    "TRIM(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE(REPLACE({0}, CHR(9), ' '), CHR(10), ' '), CHR(13), ' '), "
    "{1}, ' '), ' ', ' ' || CHR(1)), CHR(1) || ' ', ''), CHR(1), ''))"
)
# {1} is {0} without its digits.
_STRIP_SUFFIX = (
    "CASE WHEN {0} LIKE '%_.' AND SUBSTRING({0}, LENGTH({0}) - 1, 1) >= 'a' THEN SUBSTRING({0}, 1, LENGTH({0}) - 1) "
    "WHEN {0} LIKE '%_.0%' AND REPLACE({0}, '0', '') LIKE '%.' AND {1} IN ('.', '-.') "
    "AND NOT {0} LIKE '_%-%' THEN SUBSTRING({0}, 1, STR_POSITION({0}, '.') - 1) ELSE {0} END"
)


class SqlStep(NamedTuple):
    """The `code` of one intermediate column, and the columns that it reads."""

    code: str
    dependencies: frozenset[str]


class SqlRenderer(FormulaRenderer):
    """Renders `formula` in `dialect`.

    Attributes:
        sql_steps: Each intermediate column by its identifier, in order of evaluation.
        rejections: Conditions under which a cell cannot be read, so that the row's prediction must be NULL.
    """

    operator_templates = _OPERATOR_TEMPLATES

    def __init__(self, formula: ModelFormula, dialect: str) -> None:
        super().__init__(formula.steps, formula.spellings)
        self.formula = formula
        self.dialect = dialect
        self.form = f"SQL for {dialect}"
        self.profile = get_profile(dialect)
        self.sql_steps: dict[str, SqlStep] = {}
        self.rejections: list[str] = []
        self.table_row: Sequence[str] = ()
        self.replace_function = self.profile.replace_function
        self._prefix = "sl"
        while any(re.match(rf"{self._prefix}\d", node.name.lower()) for node in formula.inputs):
            self._prefix += "_"

    def quote_name(self, name: str) -> str:
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def fill_template(self, template: str, *operands: str) -> str:
        """Return `template`, which is in sqlglot's base dialect, in this dialect and with the code of `operands`."""
        return translate_template(template, self.dialect).format(*operands)

    def list_dependencies(self, code: str) -> frozenset[str]:
        """Return the identifiers of the steps that occur in `code`."""
        return frozenset(self.sql_steps.keys() & re.findall(rf"{self._prefix}\d+_\w*", code))

    def define_step(self, name: str, code: str) -> str:
        label = "_".join(re.findall("[a-z0-9]+", name.lower()))[:_MAX_LABEL_LENGTH]
        identifier = f"{self._prefix}{len(self.sql_steps) + 1}_{label}"
        self.sql_steps[identifier] = SqlStep(code, self.list_dependencies(code))
        return identifier

    def render_step(self, expression: Node) -> str:
        code = self.render(expression)
        is_cast = self.profile.exponent is None and not isinstance(expression, Input)
        if is_cast and self.step_name not in self.formula.text_steps:
            return self.fill_template("CAST({0} AS DOUBLE)", code)
        return code

    def render_constant(self, value: Scalar | None) -> str:
        if value is None:
            return "NULL"
        if isinstance(value, str):
            return self.profile.string_prefix + exp.Literal.string(value).sql(self.dialect)
        digits = repr(value)
        if "e" in digits or not self.profile.exponent:
            return digits
        return digits.removesuffix(".0") + self.profile.exponent

    def render_operation(self, node: Node) -> str:
        match node:
            case Input():
                return self.render_input(node, f"{ROW_ALIAS}.{self.quote_name(node.name)}")
            case TableColumn():
                return self.table_row[node.index]
            case TableSum():
                return self.render_table_sum(node)
            case Lookup():
                keys, values = (map(self.render_constant, items) for items in (node.keys, node.values))
                return self._format_case(
                    f"CASE {self.render(node.subject)}", zip(keys, values, strict=True), node.default
                )
        assert isinstance(node, Call)
        return self.render_call(node)

    def render_call(self, node: Call) -> str:
        """Return the code of `node`. Raise `UnsupportedFormulaError` if the dialect lacks its operator."""
        operator = node.operator
        if operator == "if":
            branches = batched(map(self.render, node.operands[:-1]), 2, strict=True)
            return self._format_case("CASE", branches, node.operands[-1])
        operands = [self.render(operand) for operand in node.operands]
        if operator in self.operator_templates:
            return self.operator_templates[operator].format(*operands)
        if operator in _FUNCTION_TEMPLATES:
            return self.fill_template(_FUNCTION_TEMPLATES[operator], *operands)
        match operator:
            case "and" | "or":
                return f"({self.join_operands(f' {operator.upper()} ', operands)})"
            case "in":
                return f"{operands[0]} IN ({', '.join(operands[1:])})"
            case "remainder":
                return self.render_remainder(node)
            case "normalize":
                return self.strip_suffix(self.fold_text(operands[0]))
        raise self.create_unsupported_error(node)

    def _format_case(self, head: str, branches: Iterable[Sequence[str]], default: Node) -> str:
        """Return the CASE expression that starts with `head`, and has `branches` and `default`."""
        clauses = [f"WHEN {condition} THEN {value}" for condition, value in branches]
        clauses.append(f"ELSE {self.render(default)}")
        if sum(map(len, clauses)) <= _MAX_ONE_LINE_CASE_LENGTH:
            return " ".join([head, *clauses, "END"])
        # Nested code is never indented afterwards, because a line break may be part of a name or a level.
        return "\n      ".join([head, *clauses]) + " END"

    def render_input(self, node: Input, column: str) -> str:
        """Return the code that reads `node` from `column`."""
        profile = self.profile
        if node.column_type == "number":
            return (profile.number or translate_template("CAST({0} AS DOUBLE)", self.dialect)).format(column)
        if node.column_type != "date":
            text = (profile.text or translate_template("CAST({0} AS TEXT)", self.dialect)).format(column)
            return f"NULLIF({self.collapse_spaces(text)}, '')"
        if profile.seconds == "":
            raise UnsupportedFormulaError.from_part(f"the date '{node.name}'", self.form)
        template = profile.seconds or translate_template(
            "CAST(DATE_DIFF('second', TIMESTAMP '1970-01-01', CAST({0} AS TIMESTAMP)) AS DOUBLE)",
            self.dialect,
            "duckdb",
        )
        return f"{template.format(column)} / {self.render(Constant(SECONDS_PER_DAY))}"

    def collapse_spaces(self, text: str) -> str:
        """Return the code of `text` with single spaces between its words, and none around them."""
        return self.fill_template(_COLLAPSE_SPACES, text, self.render_constant("\N{NO-BREAK SPACE}"))

    def strip_suffix(self, text: str) -> str:
        """Return the code of the step `text` without a full stop after a letter, or zero decimals after an integer."""
        return self.fill_template(_STRIP_SUFFIX, text, self.replace_texts(text, dict.fromkeys(string.digits, "")))

    def render_table_sum(self, node: TableSum) -> str:
        """Return the code of `node` with one term for each row, as not every dialect has correlated aggregates."""
        terms = []
        for row in node.rows:
            self.table_row = [self.render_constant(value) for value in row]
            terms.append(self.render_operand(node.summand, "+"))
        return f"({self.join_operands(' + ', terms)})"
