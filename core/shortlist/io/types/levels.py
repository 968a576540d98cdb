"""Normalization and merging of variant spellings of a category level."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

_INTEGER_WITH_ZERO_DECIMALS_PATTERN = re.compile(r"(-?\d+)\.0+")
_GENOTYPE_PATTERN = re.compile(r"(?:([a-z])[/|]?\1+)+")  # aa, a/a, aabb; also credit ratings such as aaa
# Abbreviations for sex and yes/no answers, in which case is never significant.
_CASE_INSENSITIVE_ABBREVIATIONS = frozenset(("m", "f", "w", "y", "n", "t", "no", "ja", "si", "ok", "na"))


def normalize_level(value: object) -> str:
    """Return the key by which `value` is matched to a category level.

    The key ignores extra whitespace, case, Unicode form, a trailing full stop and zero decimals (3.0 equals 3).
    """
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    if text.endswith(".") and text[-2:-1].isalpha():
        return text[:-1]
    match = _INTEGER_WITH_ZERO_DECIMALS_PATTERN.fullmatch(text)
    return match[1] if match else text


def merge_spellings(counts: Mapping[str, int]) -> tuple[dict[str, str], list[str]]:
    """Find the spellings in `counts` (spelling to cell count) that have the same `normalize_level` key.

    Returns:
        A mapping from each rarer spelling to the most frequent one, and the spellings that are not merged because
        their case appears to be significant.
    """
    spellings_by_key = defaultdict(list)
    for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], not spelling.istitle(), spelling)):
        spellings_by_key[normalize_level(spelling)].append(spelling)
    replacements: dict[str, str] = {}
    case_sensitive_spellings: list[str] = []
    for key, (modal_spelling, *variants) in spellings_by_key.items():
        if not variants:
            continue
        # Typing errors in case are rare, so a short code that is frequent in both cases is two distinct codes.
        are_variants_frequent = 3 * sum(counts[variant] for variant in variants) > counts[modal_spelling]
        is_short_code = (
            len(key) <= 2 and key.isalpha() and not _CASE_INSENSITIVE_ABBREVIATIONS.issuperset(spellings_by_key)
        )
        if _GENOTYPE_PATTERN.fullmatch(key) or (is_short_code and are_variants_frequent and key != "no"):
            case_sensitive_spellings += [modal_spelling, *variants]
        else:
            replacements |= dict.fromkeys(variants, modal_spelling)
    return replacements, case_sensitive_spellings
