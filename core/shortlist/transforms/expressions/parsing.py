"""Parse an expression with sqlglot, and convert the result to a syntax tree that has only listed operations."""

import math
import re
from typing import Any, ClassVar

import sqlglot
from sqlglot import Dialect, ParseError, TokenError, TokenType, exp
from sqlglot.tokens import Token

from shortlist.transforms.expressions.syntax import Call, ColumnReference, Constant, ExpressionError, Node, Span

MAX_CHARACTERS = 10_000
MAX_TOKENS = 500
MAX_PARENTHESIS_DEPTH = 12
_FRACTION_PATTERN = re.compile(r"\.[0-9]+")
_SYMBOLS = {
    "(": TokenType.L_PAREN,
    ")": TokenType.R_PAREN,
    ",": TokenType.COMMA,
    "+": TokenType.PLUS,
    "-": TokenType.DASH,
    "*": TokenType.STAR,
    "/": TokenType.SLASH,
    "%": TokenType.MOD,
    "^": TokenType.DSTAR,
    "=": TokenType.EQ,
    "<": TokenType.LT,
    ">": TokenType.GT,
    "&": TokenType.AND,
    "|": TokenType.OR,
    "!": TokenType.NOT,
}
_KEYWORDS = {
    "**": TokenType.DSTAR,
    "==": TokenType.EQ,
    "!=": TokenType.NEQ,
    "<>": TokenType.NEQ,
    "<=": TokenType.LTE,
    ">=": TokenType.GTE,
    **{word: TokenType[word] for word in ("AND", "OR", "NOT", "IN", "IS", "BETWEEN", "NULL", "TRUE", "FALSE")},
}
_COMPARISONS: dict[type, str] = {exp.EQ: "=", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_BINARY_OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.Pow: "**",
    exp.And: "and",
    exp.Or: "or",
    **_COMPARISONS,
}
_OPERAND_STARTS = {TokenType.IDENTIFIER, TokenType.VAR, TokenType.NUMBER, TokenType.STRING}
_OPERAND_ENDS = {TokenType.IDENTIFIER, TokenType.NUMBER, TokenType.STRING, TokenType.R_PAREN}
_QUOTING_ADVICE = 'Put a column name that has spaces or symbols in double quotes, as in "body mass".'


class _ExpressionDialect(Dialect):
    """SQL's expressions without its other keywords, so that `end`, `order` and `Sepal.Length` are column names."""

    class Tokenizer(sqlglot.Tokenizer):
        SINGLE_TOKENS: ClassVar = _SYMBOLS | dict.fromkeys("'\"`;:[]{}~@#\\", TokenType.UNKNOWN)
        KEYWORDS: ClassVar = _KEYWORDS
        IDENTIFIERS: ClassVar = ['"', "`"]
        COMMENTS: ClassVar[list[Any]] = []

    class Parser(sqlglot.Parser):
        EXPONENT: ClassVar = {TokenType.DSTAR: exp.Pow}
        # Every call is then parsed as `exp.Anonymous`, under the name that was written.
        FUNCTIONS: ClassVar[dict[str, Any]] = {}
        FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {}
        NO_PAREN_FUNCTION_PARSERS: ClassVar[dict[str, Any]] = {}


def parse_expression(text: str) -> Node:
    """Return the syntax tree of `text`. The names of its columns and functions are not checked.

    Raises:
        ExpressionError: If `text` is not one expression of the listed operators, or exceeds a size limit.
    """
    whole_span = Span(0, len(text))
    dialect = _ExpressionDialect()
    tokens = _tokenize_text(text, dialect)
    try:
        (tree,) = dialect.parser().parse_into(exp.Condition, tokens, text)
        return _convert_tree(tree, whole_span)
    except ParseError as error:
        span = next((_get_token_span(token) for token in tokens if _is_error_at(error, token)), whole_span)
        raise ExpressionError("A value is missing here, or this part is out of place.", span) from None
    except RecursionError:
        raise ExpressionError("It is nested too deeply. Derive a column for a part of it.", whole_span) from None


def _get_token_span(token: Token) -> Span:
    return Span(token.start, token.end + 1)


def _is_error_at(error: ParseError, token: Token) -> bool:
    return any((detail["line"], detail["col"]) == (token.line, token.col) for detail in error.errors)


def _tokenize_text(text: str, dialect: Dialect) -> list[Token]:
    """Return the tokens of `text` in `dialect`, with each bare name that is not called marked as a column name."""
    whole_span = Span(0, len(text))
    try:
        tokens = dialect.tokenize(text[:MAX_CHARACTERS])
    except TokenError:
        last_quote_index = max(0, *map(text.rfind, "'\"`"))
        raise ExpressionError("A quote is not closed.", Span(last_quote_index, len(text))) from None
    if len(text) > MAX_CHARACTERS or len(tokens) > MAX_TOKENS:
        raise ExpressionError("It is too long. Derive a column for a part of it.", whole_span)
    if not tokens:
        raise ExpressionError("It is empty. Write an expression, such as age >= 18.", whole_span)
    for token, next_token in zip(tokens, [*tokens[1:], None], strict=True):
        is_called = next_token is not None and next_token.token_type is TokenType.L_PAREN
        if token.token_type is TokenType.VAR and not is_called:
            token.token_type = TokenType.NUMBER if _FRACTION_PATTERN.fullmatch(token.text) else TokenType.IDENTIFIER
    _check_tokens(tokens)
    return tokens


def _check_tokens(tokens: list[Token]) -> None:
    """Raise `ExpressionError` for an unlisted symbol in `tokens`, adjacent operands, or unbalanced parentheses."""
    listed_types = {*_SYMBOLS.values(), *_KEYWORDS.values(), *_OPERAND_STARTS}
    open_parentheses = []
    for previous, token in zip([None, *tokens], tokens, strict=False):
        span = _get_token_span(token)
        if token.token_type not in listed_types or token.comments:
            raise ExpressionError(f"This symbol is not an operator. {_QUOTING_ADVICE}", span)
        if previous and previous.token_type in _OPERAND_ENDS and token.token_type in _OPERAND_STARTS:
            raise ExpressionError(f"An operator is missing. {_QUOTING_ADVICE}", Span(previous.start, span.stop))
        if token.token_type is TokenType.L_PAREN:
            open_parentheses.append(span)
            if len(open_parentheses) > MAX_PARENTHESIS_DEPTH:
                raise ExpressionError("It is nested too deeply. Derive a column for a part of it.", span)
        elif token.token_type is TokenType.R_PAREN:
            if not open_parentheses:
                raise ExpressionError("This parenthesis was never opened.", span)
            open_parentheses.pop()
    if open_parentheses:
        raise ExpressionError("This parenthesis is not closed.", open_parentheses[-1])


def _find_span(tree: exp.Expr | None, default: Span) -> Span:
    """Return the span from the first to the last name or literal of `tree`, or `default` if it has none."""
    positions = [node.meta for node in tree.walk() if "start" in node.meta] if tree else []
    if not positions:
        return default
    return Span(min(meta["start"] for meta in positions), max(meta["end"] for meta in positions) + 1)


def _convert_tree(tree: exp.Expr | None, parent_span: Span) -> Node:
    """Convert sqlglot's `tree`, which lies within `parent_span`. Raise `ExpressionError` for an unlisted node."""
    span = _find_span(tree, parent_span)
    match tree:
        case exp.Paren():
            return _convert_tree(tree.this, span)
        case exp.Column() if not tree.table:
            return ColumnReference(span, tree.name)
        case exp.Literal():
            return Constant(span, tree.name if tree.is_string else _parse_number(tree.name, span))
        case exp.Boolean():
            return Constant(span, float(tree.this))
        case exp.Null():
            return Constant(span, math.nan)
        case exp.Pow() if isinstance(tree.this, exp.Neg):  # SQL reads -x ** 2 as (-x) ** 2; mathematics does not
            return _convert_tree(exp.Neg(this=exp.Pow(this=tree.this.this, expression=tree.expression)), span)
    name, operands = _get_operation(tree, span)
    return Call(span, name, tuple([_convert_tree(operand, span) for operand in operands]))


def _get_operation(tree: exp.Expr | None, span: Span) -> tuple[str, list[exp.Expr]]:
    """Return the operation's name and the operands of `tree`, which is at `span`, or raise `ExpressionError`."""
    match tree:
        case exp.Anonymous():
            return tree.name.lower(), tree.expressions
        case exp.Neg():
            return "negate", [tree.this]
        case exp.Not():
            return "not", [tree.this]
        case exp.Is() if isinstance(tree.expression, exp.Null):
            return "is null", [tree.this]
        case exp.In() if tree.expressions:
            return "in", [tree.this, *tree.expressions]
        case exp.Between():
            return "between", [tree.this, tree.args["low"], tree.args["high"]]
        case exp.Binary() if type(tree) in _BINARY_OPERATORS:
            _check_unambiguous(tree, span)
            return _BINARY_OPERATORS[type(tree)], [tree.this, tree.expression]
    raise ExpressionError("This is not a supported expression.", span)


def _check_unambiguous(tree: exp.Binary, span: Span) -> None:
    """Raise `ExpressionError` at `span` if SQL would read `tree` otherwise than its author probably meant."""
    operand_types = {type(tree.this), type(tree.expression)}
    if isinstance(tree, exp.Pow) and exp.Pow in operand_types:
        raise ExpressionError("A power of a power is ambiguous. Add parentheses.", span)
    if type(tree) in _COMPARISONS:
        if not operand_types.isdisjoint(_COMPARISONS):
            raise ExpressionError("Comparisons cannot be chained. Join them, as in 18 <= age and age < 65.", span)
        if exp.Null in operand_types:
            raise ExpressionError("A comparison with null is never true. Write: is null, or: is not null.", span)


def _parse_number(text: str, span: Span) -> float:
    """Return `text` as a float. Raise `ExpressionError` at `span` unless it is a finite number."""
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ExpressionError("This is not a finite number.", span)
