"""Look up column names and category labels in `data/known_words.toml`, the one table of known words.

A column's name is never sufficient evidence of its role: callers combine it with tests on the column's values.
"""

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

_CJK = "\u3400-\u9fff"
_WORD_BOUNDARY = re.compile(rf"(?<=[a-z])(?=[A-Z])|(?<=[{_CJK}])(?=[^{_CJK}])|(?<=[^{_CJK}])(?=[{_CJK}])")
_ENTRY_REFERENCE = re.compile(r"<(\w+)>")
# Longer text is not a name or a label. The limit also bounds the time that a pattern spends backtracking.
_MAX_TEXT_LENGTH = 200


@cache
def load_known_words() -> dict[str, Any]:
    """Return the parsed table, whose sections are `words`, `quantities` and `scales`."""
    return tomllib.loads((files("shortlist") / "data" / "known_words.toml").read_text(encoding="utf-8"))


def normalize_words(text: str) -> str:
    """Return `text` as lower-case words: 'PatientID' and 'patient_id' both become 'patient id'."""
    separated = _WORD_BOUNDARY.sub(" ", unicodedata.normalize("NFKC", text))
    return re.sub(r"[\W_]+", " ", separated).strip().casefold()


@cache
def get_word_pattern(entry: str) -> str:
    """Return a regular expression, in one group, for the normalized words of `entry` in all languages."""
    pattern = _join_languages(load_known_words()["words"][entry])
    return _ENTRY_REFERENCE.sub(lambda reference: get_word_pattern(reference[1]), pattern)


def is_known_word(entry: str, text: str) -> bool:
    """Return whether the whole of `text` is one of the words of `entry`, such as "key_name" or "unknown"."""
    return len(text) <= _MAX_TEXT_LENGTH and _compile_entry(entry).fullmatch(normalize_words(text)) is not None


@cache
def get_quantity_patterns(quantity: str) -> Mapping[str, float]:
    """Return the value of each regular expression of `quantity`: "time_unit", "magnitude" or "intensity"."""
    return {_join_languages(row): row["value"] for row in load_known_words()["quantities"][quantity]}


def get_quantity(quantity: str, text: str) -> float | None:
    """Return the number that `text` stands for as a `quantity`, such as 3600 for the "time_unit" 'hours', or None."""
    words = normalize_words(text)
    patterns = get_quantity_patterns(quantity)
    return next((value for pattern, value in patterns.items() if re.fullmatch(pattern, words)), None)


@cache
def list_scales() -> list[list[str]]:
    """Return each ordinal scale as its steps from low to high. A step is a regular expression for all languages."""
    scales = []
    for scale in load_known_words()["scales"].values():
        translations = [steps.replace("\n", "").split(", ") for steps in scale.values()]
        scales.append(["|".join(step) for step in zip(*translations, strict=True)])
    return scales


@cache
def _compile_entry(entry: str) -> re.Pattern[str]:
    return re.compile(get_word_pattern(entry))


def _join_languages(row: Mapping[str, Any]) -> str:
    alternatives = "|".join(pattern for language, pattern in row.items() if language != "value")
    return f"(?:{alternatives})".replace("\n", "")
