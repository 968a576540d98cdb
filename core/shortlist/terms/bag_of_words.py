"""The bag-of-words term: one binary variable for each word of a free-text column."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
lazy from sklearn.feature_extraction.text import CountVectorizer

from shortlist.formula.builder import FormulaBuilder, UnsupportedFormulaError
from shortlist.formula.nodes import Node, call, choose, is_missing
from shortlist.messages.errors import InputError
from shortlist.terms.base import Term, parse_unique_strings
from shortlist.terms.contrasts import Contrast, build_value_contrast
from shortlist.utils.arrays import FloatArray

MAX_WORDS = 50_000
# A run of Chinese or Japanese characters. These scripts do not separate words by spaces.
_UNSPACED_RUN = re.compile("[\u3040-\u30ff\u3400-\u9fff]+")


def _create_vectorizer(**options: Any) -> CountVectorizer:
    """Return a `CountVectorizer` with `options` that produces 0/1 floats."""
    return CountVectorizer(binary=True, dtype=np.float64, **options)


def _split_into_bigrams(match: re.Match[str]) -> str:
    """Return the overlapping character bigrams of `match`, separated by spaces."""
    run = match[0]
    return "".join(f" {run[start : start + 2]} " for start in range(max(1, len(run) - 1)))


def _to_documents(column: pd.Series, uses_character_bigrams: bool) -> list[str]:
    """Return the cells of `column` as strings, with unspaced runs split into bigrams if `uses_character_bigrams`."""
    documents = column.astype("str").fillna("").tolist()
    if not uses_character_bigrams:
        return documents
    return [text if text.isascii() else _UNSPACED_RUN.sub(_split_into_bigrams, text) for text in documents]


def has_unspaced_text(column: pd.Series) -> bool:
    """Return whether any cell of `column` contains Chinese or Japanese characters."""
    return any(map(_UNSPACED_RUN.search, _to_documents(column, uses_character_bigrams=False)))


@dataclass(frozen=True)
class BagOfWordsTerm(Term):
    """Binary word indicators for one text column.

    Attributes:
        name: The source column.
        vocabulary: The words, each of which is a variable.
        uses_character_bigrams: Whether text without spaces is tokenized into overlapping character bigrams.
    """

    kind = "word"

    name: str
    vocabulary: tuple[str, ...]
    uses_character_bigrams: bool = False

    @classmethod
    def from_column(cls, name: str, column: pd.Series, min_rows: int, allow_bigrams: bool = True) -> BagOfWordsTerm:
        """Build the term from the `MAX_WORDS` most frequent words that occur in at least `min_rows` cells of `column`.

        `name` is the source column's name. If `allow_bigrams`, text written without spaces is tokenized into
        character bigrams.

        Raises:
            InputError: If no word occurs in `min_rows` cells.
        """
        uses_character_bigrams = allow_bigrams and has_unspaced_text(column)
        vectorizer = _create_vectorizer(min_df=min_rows, max_features=MAX_WORDS)
        try:
            vectorizer.fit(_to_documents(column, uses_character_bigrams))
        except ValueError:
            raise InputError(
                f"No word appears in {min_rows} or more rows of '{name}'. Remove that column from `words`.",
                code="empty_vocabulary",
            ) from None
        return cls(name, tuple(vectorizer.get_feature_names_out()), uses_character_bigrams)

    @property
    def column_names(self) -> list[str]:
        return [f"{self.name}: {word}" for word in self.vocabulary]

    @property
    def variables(self) -> list[str]:
        return self.column_names

    @property
    def source_columns(self) -> list[str]:
        return [self.name] * len(self.vocabulary)

    @property
    def column_types(self) -> dict[str, str]:
        return {self.name: "text"}

    def build_contrasts(self, variable: str, means: FloatArray, stds: FloatArray) -> list[Contrast]:
        return [build_value_contrast("present", "absent", np.ones(1), means[0])]

    def select_variables(self, variables: Collection[str]) -> Self | None:
        words = tuple(word for word, name in zip(self.vocabulary, self.variables, strict=True) if name in variables)
        return replace(self, vocabulary=words) if words else None

    def encode(self, frame: pd.DataFrame) -> sparse.csc_array:
        documents = _to_documents(frame[self.name], self.uses_character_bigrams)
        return sparse.csc_array(_create_vectorizer(vocabulary=self.vocabulary).transform(documents))

    def build_formula(self, builder: FormulaBuilder, weights: FloatArray, center: float) -> Node:
        if self.uses_character_bigrams:
            raise UnsupportedFormulaError.from_part(f"the Chinese or Japanese words of '{self.name}'", "a formula")
        text = builder.columns[self.name].node
        has_word = call("has_word", text, self.vocabulary[0])
        return choose(is_missing(text), -center, has_word, weights[0] - center, -center)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "name": self.name,
            "vocabulary": self.vocabulary,
            "pairs": self.uses_character_bigrams,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        name = parse_unique_strings([saved["name"]])[0]
        return cls(name, parse_unique_strings(saved["vocabulary"]), bool(saved["pairs"]))
