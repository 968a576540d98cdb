"""Heuristics that decide whether a column of digits holds measurements, dates or categorical codes."""

import numpy as np

from shortlist.io.text_grid import match_pattern
from shortlist.io.types.dates import convert_numbers_to_dates
from shortlist.io.types.unique_values import UniqueValues
from shortlist.utils.known_words import is_known_word

MAX_DISCRETE_LEVELS = 12  # a column with more distinct values is presumed to be a measurement
_MAX_EXACT_FLOAT_DIGITS = 15  # a longer integer can lose digits as a float64, which would merge distinct codes
MIN_ZERO_PADDED_WIDTH = 4
_CODE_PATTERN = r"[A-Z][A-Z\d./_ -]*\d.*|\d+[A-JLN-Z][A-Z\d]*|\d{3,}-\d[\d-]*"  # C536379, 85123A; not 12K or 3M
_RANGE_PATTERN = r"(?i:\d+ ?(?:\+|plus|(?:or |and )?(?:more|over|less))|[<>≤≥]=? ?\d+|\d+ ?(?:-|–|to) ?\d+)"
_STAGE_PATTERN = r"\d\d?[A-Za-z]|[A-Z]|MT|XY|PK"  # tumour stage 3b, chromosome X, school year K
_STAGE_NUMBER_LIMIT = 30  # exceeds the number of any chromosome or school year
# Integers of 17 digits or more, and those of 16 digits from 9e15 (about 2**53) on.
_INEXACT_INTEGER_PATTERN = rf"\d{{{_MAX_EXACT_FLOAT_DIGITS + 2},}}|9\d{{{_MAX_EXACT_FLOAT_DIGITS}}}"


def is_code_name(column_name: str) -> bool:
    """Return whether `column_name` suggests an identifier or code, as "patient_id" and "zip" do."""
    return is_known_word("text_code_name", column_name)


def is_date_name(column_name: str) -> bool:
    """Return whether `column_name` suggests a date, as "order date" does and "sales_to_date" does not."""
    return is_known_word("date_name", column_name)


def is_numeric_date_column(column: UniqueValues, column_name: str) -> bool:
    """Return whether `column_name` suggests a date and `column` holds only YYYYMMDD or spreadsheet serial days."""
    if not is_date_name(column_name) or column.is_text.any() or not column.is_number.any():
        return False
    values = column.numbers.get_values(".")[column.is_number]
    is_serial_day = (values > 10_000) & (values < 60_000)
    is_yyyymmdd = (values > 1.9e7) & (values < 2.1e7)
    return bool((is_serial_day | is_yyyymmdd).all() and not np.isnat(convert_numbers_to_dates(values)).any())


def is_digit_code_column(column: UniqueValues) -> bool:
    """Return whether `column` holds fixed-width codes with leading zeros, or mostly integers too long for a float64."""
    texts = column.texts.filter(column.is_number)
    if not len(texts) or not texts[0].as_py().lstrip("-").isdecimal() or not match_pattern(texts, r"-?\d+").all():
        return False
    width = len(texts[0].as_py())
    is_zero_padded = (
        width >= MIN_ZERO_PADDED_WIDTH
        and match_pattern(texts, rf"\d{{{width}}}").all()
        and match_pattern(texts, r"0\d*").any()
    )
    return bool(is_zero_padded or match_pattern(texts, f"-?(?:{_INEXACT_INTEGER_PATTERN})").mean() > 0.5)


def is_numeric_with_invalid_values(column: UniqueValues, column_name: str) -> bool:
    """Classify a `column` that holds both numbers and text, using `column_name` as further evidence.

    Returns:
        True for a numeric column with invalid values. False for a category with some numeric levels.
    """
    is_number = column.is_number
    is_text = column.is_text
    number_cell_count = column.count_cells(is_number)
    text_cell_count = column.count_cells(is_text)
    values = np.unique(column.numbers.get_values(".")[is_number])
    are_integers = bool((values == np.floor(values)).all())
    if are_integers and is_code_name(column_name):
        return False
    if number_cell_count <= text_cell_count:
        # Still numeric if a few distinct texts, such as "below the limit", fill most cells.
        return len(values) > max(MAX_DISCRETE_LEVELS, 4 * is_text.sum())

    texts = column.texts.filter(is_text)
    if match_pattern(texts, _CODE_PATTERN).sum() >= max(3, len(texts) / 2):
        return False
    if not are_integers or 2 * len(values) > number_cell_count:
        return True
    is_range = match_pattern(texts, _RANGE_PATTERN)
    is_stage = match_pattern(texts, _STAGE_PATTERN) & (column.counts[is_text] > 1)
    if len(values) <= MAX_DISCRETE_LEVELS:
        is_text_frequent = text_cell_count >= 5 and 4 * text_cell_count >= number_cell_count
        return not ((is_range | is_stage).all() or is_text_frequent)
    return not (len(values) <= 2 * MAX_DISCRETE_LEVELS and values.max() < _STAGE_NUMBER_LIMIT and is_stage.all())
