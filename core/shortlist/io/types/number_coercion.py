"""Conversion of non-numeric text to numbers: detection limits, ranges and flagged values."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from shortlist.io.types.numbers import parse_numbers
from shortlist.utils.arrays import FloatArray, IntArray

_NUMBER_PATTERN = r"[-+]?[$€£]?[.,]?\d(?:[\d.,]*\d)?(?:e[-+]?\d+)?"
# Each rule has a description for the user, a pattern that captures two numbers (the second may be empty), and the
# weights with which they are summed. The first rule that matches applies.
_COERCION_RULES = (
    (
        "below a limit became half the limit",
        re.compile(rf"(?i)(?:<=?|≤|less than|under|below) ?({_NUMBER_PATTERN})\D*()"),
        (0.5, 0),
    ),
    (
        "with a range became its midpoint",
        re.compile(rf"(?i)({_NUMBER_PATTERN})[^\d,.]*? ?(?:-|–|to) ?({_NUMBER_PATTERN})\D*"),
        (0.5, 0.5),
    ),
    (
        "with a flag or a unit became the number",
        re.compile(rf"(?i)(?:>=?|≥|~|≈|\*|ca?\.|about|over)? ?({_NUMBER_PATTERN})\D*[23]?()"),
        (1, 0),
    ),
)
_NO_NUMBER_DESCRIPTION = "with no number became missing"


def coerce_numbers(texts: list[str], counts: IntArray, decimal_mark: str | None) -> tuple[FloatArray, Counter[str]]:
    """Convert each of `texts`, which occurs in `counts` cells, to a number by `_COERCION_RULES`.

    The numbers within a text are parsed with `decimal_mark`, which is None if it is unknown.

    Returns:
        The value of each text (NaN if no rule applies), and the number of cells for each rule's
        description.
    """
    descriptions = [_NO_NUMBER_DESCRIPTION] * len(texts)
    weights = np.full((len(texts), 2), np.nan)
    operand_texts = [""] * (2 * len(texts))
    for index, text in enumerate(texts):
        for description, pattern, rule_weights in _COERCION_RULES:
            if match := pattern.fullmatch(text):
                descriptions[index] = description
                weights[index] = rule_weights
                operand_texts[2 * index] = match[1]
                operand_texts[2 * index + 1] = match[2] or "0"
                break
    operands = parse_numbers(pa.array(operand_texts, pa.string())).get_values(decimal_mark).reshape(-1, 2)
    values = (operands * weights).sum(axis=1)
    is_descending_range = (weights[:, 1] > 0) & (operands[:, 1] < operands[:, 0])  # such as 2024-01
    values[is_descending_range] = np.nan
    cell_counts = Counter[str]()
    for description, value, count in zip(descriptions, values.tolist(), counts.tolist(), strict=True):
        cell_counts[_NO_NUMBER_DESCRIPTION if np.isnan(value) else description] += count
    return values, cell_counts
