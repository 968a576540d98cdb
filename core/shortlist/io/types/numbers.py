"""Parsing of formatted numbers: either decimal mark, thousands separators, currencies, percentages and brackets."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.text_grid import match_pattern, to_numpy, transform_matching_texts

MAX_EXACT_FLOAT_INTEGER = 2**53
_SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV", "#WERT!")
# Missing in a column of any type, because none is a plausible category level. Case-sensitive.
UNIVERSAL_MISSING_TOKENS = (
    *_SPREADSHEET_ERRORS,
    "NaN",
    "nan",
    "NaT",
    "NULL",
    "<NA>",
    "\\N",
    "N/A",
    "n/a",
    "?",
    ".",
    "..",
)
# Missing in numeric and date columns, although some are valid category levels. Compared in lower case.
NUMERIC_MISSING_TOKENS = (
    *dict.fromkeys(token.lower() for token in UNIVERSAL_MISSING_TOKENS),
    *("na", "n.a.", "n.a", "none", "missing", "(null)", "(blank)", "-", "--", "---", "–", "—", "...", "…"),
)

_NO_DECIMAL_MARK_PATTERN = r"[+-]?\d+(?:[eE][+-]?\d+)?|[+-]?(?i:inf|infinity)"
# Excludes numbers such as 1.234, in which the point could be a thousands separator.
_UNAMBIGUOUS_DECIMAL_POINT_PATTERN = r"-?(?:\d+\.(?:\d{1,2}|\d{4,})|(?:0|\d{4,})\.\d{3})"
_CURRENCY_PATTERN = r"(?:[A-Z]{1,2})?[$€£¥₹₩₽₺₪₫฿₱₦]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|kr\.?|zł|Kč|元"
_FORMATTED_NUMBER_PATTERN = (
    rf"^(?P<outer_prefix>[-+(]?) ?(?P<currency>{_CURRENCY_PATTERN})? ?(?P<inner_prefix>[-(]?) ?"
    r"(?P<digits>[.,]?\d[\d.,' ]*?)(?P<exponent>[eE][+-]?\d+)?"
    rf"(?P<inner_suffix>\)?) ?(?P<unit>%|{_CURRENCY_PATTERN})?(?P<outer_suffix>[-)]?)$"
)
_SIGN_BY_AFFIXES = {"": 1.0, "+": 1.0, "-": -1.0, "()": -1.0}
_ACCOUNTING_ZERO_PATTERN = rf"(?:{_CURRENCY_PATTERN}) ?-|- ?(?:{_CURRENCY_PATTERN})"
_NUMBER_WITH_UNIT_PATTERN = re.compile(r"([-+]?[\d.,]*\d) ?((?:[^\W\d_]|[°/]){1,12}[23]?\.?)")
_MAX_SYMBOL_LENGTH = 2  # "ms" is not the plural of "m"
_UNICODE_VARIANT_PATTERN = r"[\x{ff01}-\x{ff5e}−–‐‑’￥∞]"
_UNICODE_VARIANT_TRANSLATIONS: dict[int, int | str] = {
    **{full_width: full_width - 0xFEE0 for full_width in range(0xFF01, 0xFF5F)},
    **{ord(variant): standard for variant, standard in zip("−–‐‑’￥", "----'¥", strict=True)},
    ord("∞"): "inf",
}


@dataclass(frozen=True)
class ParsedNumbers:
    """The value of each text under both decimal marks. Every array has one entry per text.

    Attributes:
        point_values: The value if the decimal mark is a point, or NaN if the text is then not a number.
        comma_values: The same for a decimal comma.
        units: `"%"`, a currency or `""`.
        is_mark_evidence: False for a text with an exponent, which includes every number that the source stored as one.
    """

    point_values: np.ndarray
    comma_values: np.ndarray
    units: np.ndarray
    is_mark_evidence: np.ndarray

    def take_subset(self, selector: np.ndarray) -> ParsedNumbers:
        """Return the entries at `selector`, a Boolean mask or an index array."""
        return ParsedNumbers(
            self.point_values[selector],
            self.comma_values[selector],
            self.units[selector],
            self.is_mark_evidence[selector],
        )

    @property
    def is_valid(self) -> np.ndarray:
        """Mask of the texts that are numbers under at least one decimal mark."""
        return ~(np.isnan(self.point_values) & np.isnan(self.comma_values))

    @property
    def is_ambiguous(self) -> np.ndarray:
        """Mask of the texts, such as 1.234, that are different numbers under the two decimal marks."""
        return (self.point_values < self.comma_values) | (self.point_values > self.comma_values)

    def count_mark_votes(self) -> dict[str, int]:
        """Count, for each decimal mark, the texts that are numbers under that mark only."""
        fails_with_point = np.isnan(self.point_values)
        fails_with_comma = np.isnan(self.comma_values)
        return {
            ".": int((self.is_mark_evidence & fails_with_comma & ~fails_with_point).sum()),
            ",": int((self.is_mark_evidence & fails_with_point & ~fails_with_comma).sum()),
        }

    def get_values(self, decimal_mark: str | None) -> np.ndarray:
        """Return each text's value under `decimal_mark` (None means a point), falling back on the other mark."""
        if decimal_mark == ",":
            return np.where(np.isnan(self.comma_values), self.point_values, self.comma_values)
        return np.where(np.isnan(self.point_values), self.comma_values, self.point_values)


def parse_numbers(texts: pa.Array) -> ParsedNumbers:
    """Parse `texts`, which must already be normalized, under both decimal marks."""
    text_count = len(texts)
    numbers = ParsedNumbers(
        point_values=np.full(text_count, np.nan),
        comma_values=np.full(text_count, np.nan),
        units=np.full(text_count, "", "U4"),
        is_mark_evidence=np.ones(text_count, bool),
    )
    texts = transform_matching_texts(
        texts, _UNICODE_VARIANT_PATTERN, lambda text: text.translate(_UNICODE_VARIANT_TRANSLATIONS)
    )
    # The two most common formats are cast directly, which avoids the slow general pattern.
    has_no_mark = match_pattern(texts, _NO_DECIMAL_MARK_PATTERN)
    numbers.point_values[has_no_mark] = numbers.comma_values[has_no_mark] = _cast_to_floats(texts.filter(has_no_mark))
    has_decimal_point = match_pattern(texts, _UNAMBIGUOUS_DECIMAL_POINT_PATTERN)
    numbers.point_values[has_decimal_point] = _cast_to_floats(texts.filter(has_decimal_point))
    remaining_indices = np.flatnonzero(~(has_no_mark | has_decimal_point))
    if len(remaining_indices):
        _parse_formatted_numbers(texts.take(remaining_indices), remaining_indices, numbers)
    return numbers


def _parse_formatted_numbers(texts: pa.Array, indices: np.ndarray, output: ParsedNumbers) -> None:
    """Parse `texts` with `_FORMATTED_NUMBER_PATTERN`, and write the results to `output` at `indices`."""
    zero_indices = indices[match_pattern(texts, _ACCOUNTING_ZERO_PATTERN)]
    output.point_values[zero_indices] = output.comma_values[zero_indices] = 0
    matches = pc.extract_regex(texts, _FORMATTED_NUMBER_PATTERN)
    indices = indices[to_numpy(matches.is_valid())]
    if not len(indices):
        return
    groups = dict(zip(matches.type.names, matches.drop_null().flatten(), strict=True))

    affixes = _concatenate_texts(
        groups["outer_prefix"], groups["inner_prefix"], groups["inner_suffix"], groups["outer_suffix"]
    ).dictionary_encode()
    signs = np.array([_SIGN_BY_AFFIXES.get(text, np.nan) for text in affixes.dictionary.to_pylist()])[affixes.indices]
    units = _concatenate_texts(groups["currency"], groups["unit"]).dictionary_encode()
    output.units[indices] = np.array(units.dictionary.to_pylist())[units.indices]
    has_exponent = to_numpy(pc.binary_length(groups["exponent"])) > 0
    output.is_mark_evidence[indices] = ~has_exponent

    for values, decimal_mark, thousands_mark in ((output.point_values, ".", ","), (output.comma_values, ",", ".")):
        fraction_pattern = rf"(?:\{decimal_mark}\d*)?"
        lakh_pattern = r"|(?:,\d\d)+,\d{3}" if decimal_mark == "." else ""  # Indian grouping: 12,34,567
        grouped_pattern = rf"[1-9]\d{{0,2}}(?:(?:[{thousands_mark} ']\d{{3}})+{lakh_pattern}){fraction_pattern}"
        is_ungrouped = match_pattern(groups["digits"], rf"\d*{fraction_pattern}")
        is_valid = is_ungrouped | (match_pattern(groups["digits"], grouped_pattern) & ~has_exponent)
        digits = groups["digits"].filter(is_valid)
        for group_separator in (thousands_mark, " ", "'"):
            digits = pc.replace_substring(digits, group_separator, "")
        digits = pc.replace_substring(digits, decimal_mark, ".")
        magnitudes = _cast_to_floats(_concatenate_texts(digits, groups["exponent"].filter(is_valid)))
        values[indices[is_valid]] = signs[is_valid] * magnitudes


def _concatenate_texts(*arrays: pa.Array) -> pa.Array:
    """Concatenate the string `arrays` element-wise."""
    return pc.binary_join_element_wise(*arrays, pa.scalar("", arrays[0].type))


def _cast_to_floats(texts: pa.Array) -> np.ndarray:
    return to_numpy(texts.cast(pa.float64()))


def parse_unformatted_numbers(cells: pa.Array, decimal_mark: str | None) -> np.ndarray | None:
    """Cast `cells` to floats. Return None unless each is null or an unformatted number under `decimal_mark`."""
    if decimal_mark != "." and pc.match_substring(cells, ".").true_count:
        return None
    if decimal_mark == ",":
        cells = pc.replace_substring(cells, ",", ".")
    try:
        # A cast of many invalid texts is slow to fail, so a sample is cast first.
        _cast_to_floats(cells[:: max(1, len(cells) // 16)])
        return _cast_to_floats(cells)
    except pa.ArrowInvalid:
        return None


def split_unit(texts: list[str]) -> tuple[list[str], str] | None:
    """Split `texts` such as "70 kg" into number texts and their unit. Return None unless all end in the same unit.

    A singular and its plural, as in "1 visit" and "2 visits", are the same unit.
    """
    number_texts = []
    units = set()
    for text in texts:
        match = _NUMBER_WITH_UNIT_PATTERN.fullmatch(text)
        if not match:
            return None
        number_texts.append(match[1])
        units.add(match[2])
    units -= {unit.removesuffix("s") for unit in units if unit.endswith("s") and len(unit) > _MAX_SYMBOL_LENGTH}
    return (number_texts, units.pop()) if len(units) == 1 else None


def parse_missing_codes(missing_codes: tuple[str, ...]) -> np.ndarray:
    """Return the values of the numeric `missing_codes`, plus each non-integer as a float32 column stores it."""
    if not missing_codes:
        return np.empty(0)
    values = parse_numbers(pa.array(missing_codes, pa.string())).get_values(".")
    values = values[~np.isnan(values)]
    non_integers = values[(np.abs(values) < 1e30) & (values != np.floor(values))]
    return np.union1d(values, non_integers.astype(np.float32))
