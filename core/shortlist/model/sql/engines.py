"""Renderers for SQLite, DuckDB and PostgreSQL, whose own functions cover the operators that other dialects lack."""

import re
from functools import cache
from typing import ClassVar

from shortlist.formula.nodes import Call, Constant, Input, TableSum
from shortlist.formula.rendering import list_text_constants
from shortlist.model.formula import ModelFormula
from shortlist.model.sql.expressions import SqlRenderer

_NUMBER_PAIR_PATTERN = r"^(-?[0-9]+(?:[.,][0-9]+)?) ?[/x×*] ?(-?[0-9]+(?:[.,][0-9]+)?)[^0-9]*$"
# The negated class is a lower-case letter or any character outside ASCII.
_SUFFIX_PATTERN = r"^(-?[0-9]+)\.0+$|([^ -`{-~])\.$"
_WHITESPACE_PATTERN = "[\\s\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}]+"


def _escape_pattern(text: str) -> str:
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", text)


class _EngineRenderer(SqlRenderer):
    """A dialect in which a `TableSum` is a correlated subquery. `has_named_values` if VALUES can name its columns."""

    has_named_values: ClassVar[bool] = True

    def render_table_sum(self, node: TableSum) -> str:
        self.table_row = [f"column{number}" for number in range(1, len(node.rows[0]) + 1)]
        rows = ",\n        ".join(f"({', '.join(map(self.render_constant, row))})" for row in node.rows)
        alias = f" AS baseline({', '.join(self.table_row)})" if self.has_named_values else ""
        return f"(SELECT SUM({self.render(node.summand)})\n      FROM (VALUES\n        {rows}){alias})"


class _RegexRenderer(_EngineRenderer):
    """A dialect with regular expressions.

    Attributes:
        match_template: Tests whether the text {0} contains the pattern {1}.
        group_template: Extracts from the text {0} the group {2} of the pattern {1}, or NULL.
        median_template: The median of the values {0} that are not NULL.
        word_characters: The content of the character class of a word.
    """

    match_template: ClassVar[str]
    group_template: ClassVar[str]
    median_template: ClassVar[str]
    word_characters: ClassVar[str]

    def collapse_spaces(self, text: str) -> str:
        return f"TRIM(REGEXP_REPLACE({text}, {self.render_constant(_WHITESPACE_PATTERN)}, ' ', 'g'))"

    def strip_suffix(self, text: str) -> str:
        stripped = rf"REGEXP_REPLACE({text}, {self.render_constant(_SUFFIX_PATTERN)}, '\1\2')"
        return f"CASE WHEN {text} LIKE '%.%' THEN {stripped} ELSE {text} END"  # LIKE is much faster

    def render_call(self, node: Call) -> str:
        match node.operator:
            case "median":
                return self.median_template.format(", ".join(map(self.render, node.operands)))
            case "has_word":
                (word,) = list_text_constants(node)
                boundary = f"[^{self.word_characters}]"
                pattern = self.render_constant(f"(^|{boundary}){word}($|{boundary})")
                return self.match_template.format(self.share(f"LOWER({self.render(node.operands[0])})"), pattern)
            case "has_option":
                text, separator, spellings = self.prepare_option_test(node)
                delimiter = _escape_pattern(separator)
                options = "|".join(map(_escape_pattern, spellings))
                # A separator is within parentheses if the next parenthesis closes.
                pattern = self.render_constant(rf"(^|{delimiter})({options})($|{delimiter}[^()]*(\(|$))")
                return self.match_template.format(text, pattern)
            case "pair_number":
                group = 1 if node.operands[1] == Constant(0.0) else 2
                text = self.fold_text(self.render(node.operands[0]))
                digits = self.group_template.format(text, self.render_constant(_NUMBER_PAIR_PATTERN), group)
                return self.fill_template("CAST(REPLACE({0}, ',', '.') AS DOUBLE)", digits)
        return super().render_call(node)


class _DuckDbRenderer(_RegexRenderer):
    operator_templates = SqlRenderer.operator_templates | {"remainder": "({0} % {1})"}
    match_template = "REGEXP_MATCHES({0}, {1})"
    group_template = "NULLIF(REGEXP_EXTRACT({0}, {1}, {2}), '')"
    median_template = "LIST_MEDIAN([{0}])"
    word_characters = r"\pL\pN_"


class _PostgresRenderer(_RegexRenderer):
    match_template = "{0} ~ {1}"
    group_template = "(REGEXP_MATCH({0}, {1}))[{2}]"
    median_template = "(SELECT PERCENTILE_CONT(0.5) WITHIN GROUP (ORDER BY item) FROM UNNEST(ARRAY[{0}]) AS item)"
    word_characters = "[:alnum:]_"


@cache
def _build_boundary_class() -> str:
    """Return the GLOB class of the characters that are not part of a word, up to the end of the first Unicode plane."""
    characters = "".join(map(chr, range(0x10000)))
    return f"[^{''.join(f'{run[0]}-{run[-1]}' for run in re.findall(r'\w+', characters))}]"


class _SqliteRenderer(_EngineRenderer):
    operator_templates = SqlRenderer.operator_templates | {
        "min": "MIN({0}, {1})",
        "max": "MAX({0}, {1})",
        "remainder": "MOD({0}, {1})",
    }
    has_named_values = False

    def render_input(self, node: Input, column: str) -> str:
        """Return the code that reads `node` from `column`. A column may hold any text, which rejects its row."""
        code = super().render_input(node, column)
        if node.column_type in ("number", "date"):
            tokens = ", ".join(map(self.render_constant, self.formula.missing_tokens))
            self.rejections.append(f"CASE WHEN {code} IS NULL THEN LOWER(TRIM({column})) NOT IN ({tokens}) END")
        return code

    def render_call(self, node: Call) -> str:
        match node.operator:
            case "median":
                rows = ", ".join(f"({self.render(operand)})" for operand in node.operands)
                return (
                    "(SELECT AVG(column1) FROM (SELECT column1, ROW_NUMBER() OVER (ORDER BY column1) AS position, "
                    f"COUNT(*) OVER () AS total FROM (VALUES (NULL), {rows}) WHERE column1 IS NOT NULL) "
                    "WHERE 2 * position BETWEEN total AND total + 2)"
                )
            case "has_word":
                (word,) = list_text_constants(node)
                text = self.share(f"' ' || LOWER({self.render(node.operands[0])}) || ' '")
                letters = "".join(letter if letter.isascii() else f"[{letter}{letter.upper()[0]}]" for letter in word)
                boundary = self.share(self.render_constant(_build_boundary_class()))
                # The first test is much faster, and is false in most rows.
                return (
                    f"({text} GLOB '*{letters}*' AND {text} GLOB '*' || {boundary} || '{letters}' || {boundary} || '*')"
                )
            case "has_option":
                return self._render_option_test(node)
            case "pair_number":
                return self._render_pair_number(node)
        return super().render_call(node)

    def _render_option_test(self, node: Call) -> str:
        """Return the code of `node`: whether a suffix of the list starts with the option, outside any parentheses."""
        text, separator, spellings = self.prepare_option_test(node)
        delimiter = self.render_constant(separator)
        matches = (self.render_constant(f"{separator}{spelling}{separator}") for spelling in spellings)
        return (
            f"EXISTS (WITH RECURSIVE suffixes(suffix) AS (SELECT {delimiter} || {text} || "
            f"{delimiter} || '()' UNION ALL SELECT SUBSTR(suffix, 2) FROM suffixes WHERE suffix <> '') "
            f"SELECT 1 FROM suffixes WHERE 1 IN ({', '.join(f'INSTR(suffix, {match})' for match in matches)}) "
            "AND INSTR(suffix, '(') < INSTR(suffix, ')'))"
        )

    def _render_pair_number(self, node: Call) -> str:
        """Return the code of the "pair_number" call `node`. SQLite's CAST reads the number at the start of a text."""
        text = self.fold_text(self.render(node.operands[0]))
        text = self.share(self.replace_texts(text, dict.fromkeys("x×*", "/") | {",": "."}))
        first = self.share(f"TRIM(SUBSTR({text}, 1, INSTR({text}, '/') - 1))")
        second = self.share(f"TRIM(SUBSTR({text}, INSTR({text}, '/') + 1))")
        is_pair = self.share(
            f"{first} = CAST({first} AS NUMERIC) AND LTRIM({second}, '-') GLOB '[0-9]*' "
            f"AND LTRIM(LTRIM({second}, '-'), '0123456789.') NOT GLOB '*[0-9]*'"
        )
        return f"CASE WHEN {is_pair} THEN CAST({first if node.operands[1] == Constant(0.0) else second} AS REAL) END"


_RENDERER_TYPES = {"sqlite": _SqliteRenderer, "duckdb": _DuckDbRenderer, "postgres": _PostgresRenderer}


def create_renderer(formula: ModelFormula, dialect: str) -> SqlRenderer:
    """Return the renderer of `formula` for `dialect`, a name from `list_dialects`."""
    return _RENDERER_TYPES.get(dialect, SqlRenderer)(formula, dialect)
