"""Columns that fail to parse, and the error with suggested fixes that reports them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from shortlist.io.options import ReadOptions
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.notes import TRANSPOSE_FIX, FixableInputError, SettingsHint, build_fix

DECIMAL_MARK_FIXES = (
    build_fix("The decimal mark is a point", decimal="."),
    build_fix("The decimal mark is a comma", decimal=","),
)
DATE_ORDER_FIXES = (
    build_fix("The day comes first", day_first=True),
    build_fix("The month comes first", day_first=False),
)
MAX_SUGGESTED_MISSING_CODES = 5
# Transposition is suggested if one row has invalid values in more than this fraction of the columns.
_MIN_TRANSPOSE_FAILURE_FRACTION = 0.7


class ParseFailure(NamedTuple):
    """The first cell of a column that cannot be parsed as the column's type.

    Attributes:
        column: The column's name.
        row_index: The cell's 0-based row in the grid.
        message: Completes the sentence "In the column 'x', ...".
        code: The `InputError` code.
        invalid_values: The first few distinct texts that failed to parse.
        alternative_types: The `column_types` values that would resolve the failure.
        suggested_fixes: Fixes specific to this failure.
    """

    column: str
    row_index: int
    message: str
    code: str
    invalid_values: Sequence[str] = ()
    alternative_types: Sequence[str] = ("number", "category")
    suggested_fixes: Sequence[SettingsHint] = ()


def build_parse_error(
    failures: Sequence[ParseFailure], column_count: int, options: ReadOptions, excluded_columns: Collection[str]
) -> FixableInputError:
    """Return an error that describes the first of `failures` and names the columns of the rest.

    Each suggested fix extends the current `options` or `excluded_columns`. `column_count` is the table's width.
    """
    first_failure, *other_failures = failures
    column = first_failure.column
    invalid_values = first_failure.invalid_values
    message = f"In the column {quote_text(column)}, {first_failure.message}"
    if other_failures:
        message += f" Check {format_text_list(failure.column for failure in other_failures)} too."

    fixes = list(first_failure.suggested_fixes)
    same_row_count = sum(
        failure.row_index == first_failure.row_index and bool(failure.invalid_values) for failure in failures
    )
    if not options.transpose and same_row_count > max(2, _MIN_TRANSPOSE_FAILURE_FRACTION * column_count):
        message += " If each row is a variable, as in a table of genes, transpose the table."
        fixes.append(TRANSPOSE_FIX)
    for column_type in first_failure.alternative_types:
        column_types = {**options.column_types, column: column_type}
        fixes.append(build_fix(f"Read {quote_text(column)} as a {column_type}", column_types=column_types))
    if 0 < len(invalid_values) <= MAX_SUGGESTED_MISSING_CODES:
        missing_codes = (*options.missing_codes, *invalid_values)
        fixes.append(build_fix(f"Treat {format_text_list(invalid_values)} as missing", missing_codes=missing_codes))
    if first_failure.alternative_types:
        fixes.append(build_fix(f"Set {quote_text(column)} aside", exclude=(*excluded_columns, column)))
    return FixableInputError(message, fixes, code=first_failure.code)
