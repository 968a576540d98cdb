"""Detection of the field separator of delimited text."""

import csv
import re
from collections import Counter

# In order of preference. Commas and spaces come last because they also occur inside cells.
_CANDIDATE_SEPARATORS = "\t;|, "
_MAX_SAMPLE_LINES = 200
_MAX_SNIFFER_LINES = 40
_QUOTED_CELL_PATTERN = re.compile(r'"[^"]{0,2000}"')
_QUOTED_CELL_PLACEHOLDER = "q"
_SINGLE_NUMBER_PATTERN = re.compile(r"[^\d,]{0,3}\d[\d. ]*(,\d+|(,\d{3})+\.?\d*)? ?[^\d,]{0,3}")


def detect_separator(sample: str) -> str | None:
    """Return the separator used in `sample`, the first lines of a file, or None if it has a single column."""
    unquoted_sample = _QUOTED_CELL_PATTERN.sub(_QUOTED_CELL_PLACEHOLDER, sample)
    lines = [line.strip(" ") for line in re.split(r"[\r\n]+", unquoted_sample) if line.strip()][:_MAX_SAMPLE_LINES]
    aligned_line_count = sum(bool(re.search(r"\d {2,}[-\d?]", line)) and "\t" in line for line in lines)
    if 2 * aligned_line_count > len(lines):
        return " "  # the columns are aligned with a mixture of spaces and tabs
    lines = [re.sub(r" ?([\t;|,]) ?", r"\1", re.sub(" +", " ", line)) for line in lines]
    # `csv.Sniffer` fails on titles and footnotes, so it receives only lines with equal separator counts.
    table_lines = max((_select_consistent_lines(lines, candidate) for candidate in _CANDIDATE_SEPARATORS), key=len)
    if not table_lines:
        return None
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_CANDIDATE_SEPARATORS)
    masked_lines = (re.sub(f"[^{_CANDIDATE_SEPARATORS}]+", "x", line) for line in table_lines[:_MAX_SNIFFER_LINES])
    separator = sniffer.sniff("\n".join(masked_lines), _CANDIDATE_SEPARATORS).delimiter
    return None if _is_single_column(lines, table_lines, separator) else separator


def _select_consistent_lines(lines: list[str], separator: str) -> list[str]:
    """Return the `lines` whose count of `separator` is the most frequent nonzero count."""
    counts = [line.count(separator) for line in lines]
    frequencies = Counter(filter(None, counts))
    modal_count = max(frequencies, key=lambda count: (frequencies[count], count), default=None)
    return [line for line, count in zip(lines, counts, strict=True) if count == modal_count]


def _is_single_column(lines: list[str], table_lines: list[str], separator: str) -> bool:
    """Return whether `separator` is only part of the values of one column, such as "1,5" or "New York".

    `table_lines` are the `lines` that have a consistent count of `separator`.
    """
    if separator == " ":
        has_numbers = any(re.search(r"(^| )-?[\d.,]+( |$)", line) for line in table_lines[1:])
        has_adjacent_quoted_cells = f"{_QUOTED_CELL_PLACEHOLDER} {_QUOTED_CELL_PLACEHOLDER}" in table_lines[0]
        has_single_name = separator not in lines[0] and bool(re.search(r"\d", table_lines[0]))
        return has_single_name or not (has_numbers or has_adjacent_quoted_cells)
    if separator in lines[0]:
        return False
    if 2 * sum(separator in line for line in lines) < len(lines) and len(table_lines) < 2:
        return True
    return separator == "," and all(_SINGLE_NUMBER_PATTERN.fullmatch(line) for line in table_lines)
