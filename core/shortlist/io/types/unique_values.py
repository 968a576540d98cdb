"""Classification of cells as missing, number, date or text, computed once per distinct text."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.text_grid import match_values, normalize_texts, to_numpy
from shortlist.io.types.dates import match_date_pattern
from shortlist.io.types.numbers import (
    NUMERIC_MISSING_TOKENS,
    UNIVERSAL_MISSING_TOKENS,
    ParsedNumbers,
    parse_missing_codes,
    parse_numbers,
)


@dataclass(frozen=True)
class UniqueValues:
    """Dictionary-encoded cells. `inverse` has one entry per cell, and every other array one per unique value.

    Attributes:
        inverse: The index of each cell's unique value.
        counts: The number of cells with each value.
        texts: The normalized text. Values that differ only before normalization have equal texts.
        numbers: The result of parsing `texts` as numbers.
        is_missing: The text is empty or one of the user's missing codes.
        is_missing_level: `is_missing`, or in `UNIVERSAL_MISSING_TOKENS`. Applies to categorical columns.
        is_missing_value: `is_missing`, or in `NUMERIC_MISSING_TOKENS`. Applies to numeric and date columns.
        is_date: The text has a date format.
    """

    inverse: np.ndarray
    counts: np.ndarray
    texts: pa.Array
    numbers: ParsedNumbers
    is_missing: np.ndarray
    is_missing_level: np.ndarray
    is_missing_value: np.ndarray
    is_date: np.ndarray

    @property
    def is_number(self) -> np.ndarray:
        """Mask of the values that are numbers and not missing codes."""
        return self.numbers.is_valid & ~self.is_missing_value

    @property
    def is_text(self) -> np.ndarray:
        """Mask of the values that are neither numbers nor missing. It includes dates."""
        return ~(self.numbers.is_valid | self.is_missing_value)

    def count_cells(self, mask: np.ndarray) -> int:
        """Count the cells whose unique value is in `mask`."""
        return int(self.counts[mask].sum())

    def get_texts(self, mask: np.ndarray) -> list[str]:
        """Return the texts of the unique values in `mask`."""
        return self.texts.filter(mask).to_pylist()

    def find_first_cell(self, mask: np.ndarray) -> tuple[int, str]:
        """Return the index and text of the first cell whose unique value is in `mask`."""
        cell_index = int(mask[self.inverse].argmax())
        return cell_index, self.texts[self.inverse[cell_index]].as_py()

    def select_cells(self, value_indices: np.ndarray) -> UniqueValues:
        """Re-encode the cells whose entries of `inverse` are `value_indices`, dropping the unused values."""
        used_indices, inverse, counts = np.unique(value_indices, return_inverse=True, return_counts=True)
        return UniqueValues(
            inverse,
            counts,
            self.texts.take(used_indices),
            self.numbers.take_subset(used_indices),
            self.is_missing[used_indices],
            self.is_missing_level[used_indices],
            self.is_missing_value[used_indices],
            self.is_date[used_indices],
        )


def classify_cells(
    cells: pa.Array, missing_codes: tuple[str, ...] = (), decimal_mark: str | None = None
) -> UniqueValues:
    """Dictionary-encode `cells` and classify each unique value.

    A cell matches `missing_codes` by case-insensitive text, or by its numeric value under `decimal_mark`.
    """
    encoded_cells = cells.dictionary_encode(null_encoding="encode")
    inverse = to_numpy(encoded_cells.indices)
    texts = normalize_texts(encoded_cells.dictionary)
    lowercase_texts = pc.utf8_lower(texts)
    numbers = parse_numbers(texts)
    is_missing = match_values(lowercase_texts, ["", *(code.lower() for code in missing_codes)])
    is_missing |= np.isin(numbers.get_values(decimal_mark), parse_missing_codes(missing_codes))
    return UniqueValues(
        inverse=inverse,
        counts=np.bincount(inverse, minlength=len(texts)),
        texts=texts,
        numbers=numbers,
        is_missing=is_missing,
        is_missing_level=is_missing | match_values(texts, UNIVERSAL_MISSING_TOKENS),
        is_missing_value=is_missing | match_values(lowercase_texts, NUMERIC_MISSING_TOKENS),
        is_date=match_date_pattern(texts) & ~is_missing,
    )


def split_by_column(batch: UniqueValues, column_count: int) -> Iterator[UniqueValues]:
    """Yield one `UniqueValues` per column of `batch`, which encodes `column_count` columns in column-major order."""
    if column_count == 1:
        yield batch
    else:
        yield from map(batch.select_cells, batch.inverse.reshape(column_count, -1))
