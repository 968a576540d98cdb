"""Conversion of text cells to categorical columns."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from shortlist.io.text_grid import to_display_text
from shortlist.io.types.levels import merge_spellings
from shortlist.io.types.type_heuristics import MAX_DISCRETE_LEVELS
from shortlist.io.types.unique_values import UniqueValues
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import DataNoteTopic


@dataclass
class CategoryParser:
    """Builds the categorical columns of one table, and records missing tokens and merged spellings in `log`."""

    log: MessageLog
    # A `CategoricalDtype` is slow to construct, and the columns of a wide table often have the same levels.
    _dtype_cache: dict[tuple[str, ...], pd.CategoricalDtype] = field(default_factory=dict)

    def parse_column(self, column: UniqueValues, name: str, declared_type: str | None = None) -> pd.Categorical:
        """Return `column` as a categorical with sorted levels, logging any notes under `name`.

        Variant spellings are merged only if `declared_type` is None. If it is `"text"`, numbers also stay as
        written, and only empty cells and the user's missing codes are missing.
        """
        is_missing = column.is_missing if declared_type == "text" else column.is_missing_level
        if missing_tokens := column.get_texts(is_missing & ~column.is_missing):
            self.log.add_note(f"{format_text_list(sorted(missing_tokens))} counted as missing.", name)
        texts = column.get_texts(~is_missing)
        for index in np.flatnonzero(column.numbers.is_valid[~is_missing]):
            text = to_display_text(texts[index])
            texts[index] = text if declared_type == "text" else _strip_zero_decimal(text)
        # In a column of mostly distinct values, such as keys, a difference in case is significant.
        if not declared_type and len(texts) <= max(MAX_DISCRETE_LEVELS * 4, len(column.inverse) / 2):
            texts = self._merge_level_spellings(texts, column.counts[~is_missing].tolist(), name)

        levels = tuple(sorted(set(texts)))
        code_by_level = {level: code for code, level in enumerate(levels)}
        codes = np.full(len(is_missing), -1, np.int32)
        codes[~is_missing] = [code_by_level[text] for text in texts]
        dtype = self._dtype_cache.get(levels)
        if dtype is None:
            dtype = self._dtype_cache[levels] = pd.CategoricalDtype(pd.Index(list(levels), dtype="str"))
        return pd.Categorical.from_codes(codes[column.inverse], dtype=dtype, validate=False)

    def _merge_level_spellings(self, texts: list[str], counts: list[int], name: str) -> list[str]:
        """Replace each of `texts`, which occurs in `counts` cells, by the most frequent spelling of its level.

        Merged spellings, and those kept separate by case, are logged for the column `name`.
        """
        count_by_text = dict.fromkeys(texts, 0)
        for text, count in zip(texts, counts, strict=True):
            count_by_text[text] += count
        replacements, case_sensitive_spellings = merge_spellings(count_by_text)
        if replacements:
            variant, modal_spelling = next(iter(replacements.items()))
            self.log.add_note(
                f"spellings of one level were merged, such as {quote_text(variant)} into "
                f"{quote_text(modal_spelling)}. To keep them separate, set the column's type.",
                name,
                topic=DataNoteTopic.SPELLINGS,
            )
        if case_sensitive_spellings:
            self.log.add_note(
                f"{format_text_list(sorted(case_sensitive_spellings))} differ only in case and were kept separate.",
                name,
                topic=DataNoteTopic.SPELLINGS,
            )
        return [replacements.get(text, text) for text in texts]


def _strip_zero_decimal(number_text: str) -> str:
    """Turn `number_text` such as "3.0" or "3,0" into "3". "3.000" is unchanged, because it could mean 3000."""
    integer_text = number_text[:-2]
    if number_text.endswith((".0", ",0")) and integer_text.lstrip("-").isdecimal():
        return integer_text
    return number_text
