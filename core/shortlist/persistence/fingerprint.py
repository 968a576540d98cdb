"""A fingerprint of a table's parsed values, independent of the file format that they were read from."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.terms.category_levels import factorize_levels
from shortlist.terms.linear import to_dense_columns

_CELLS_PER_BATCH = 2_000_000
_DIGEST_HEX_LENGTH = 16


@dataclass(frozen=True)
class TableFingerprint:
    """The number of rows of a table, and by column name a digest of that column's values in row order."""

    row_count: int
    column_digests: dict[str, str]

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Hash every column of `frame`. Numeric, boolean and date columns are hashed as float64, in batches."""
        digests = dict.fromkeys(frame.columns.tolist(), "")
        numeric_names = []
        for name, dtype in zip(digests, frame.dtypes.tolist(), strict=True):
            if isinstance(dtype, pd.SparseDtype):
                sparse_array = frame[name].array
                digests[name] = _compute_digest(np.append(sparse_array.sp_index.indices, sparse_array.sp_values))
            elif dtype.kind in "fiubM":
                numeric_names.append(name)
            else:
                codes, levels = factorize_levels(frame[name])
                digests[name] = _compute_digest(codes, json.dumps(levels))

        columns_per_batch = 1 + _CELLS_PER_BATCH // len(frame)
        for start in range(0, len(numeric_names), columns_per_batch):
            batch_names = numeric_names[start : start + columns_per_batch]
            for name, values in zip(batch_names, to_dense_columns(frame, batch_names), strict=True):
                digests[name] = _compute_digest(values)
        return cls(len(frame), digests)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Parse `stored`, the output of `to_json`."""
        return cls(int(stored["rows"]), dict(stored["columns"].items()))

    def to_json(self) -> dict[str, Any]:
        """Return the `fingerprint` entry of recipe.json."""
        return {"rows": self.row_count, "columns": self.column_digests}

    def describe_differences(self, actual: TableFingerprint) -> list[str]:
        """Return a message for each way that `actual` differs from this fingerprint; an empty list if they match."""
        expected_digests = self.column_digests
        actual_digests = actual.column_digests
        missing_columns = [name for name in expected_digests if name not in actual_digests]
        added_columns = [name for name in actual_digests if name not in expected_digests]
        changed_columns = [
            name for name, digest in actual_digests.items() if expected_digests.get(name, digest) != digest
        ]

        messages = []
        if actual.row_count != self.row_count:
            messages.append(f"The table has {pluralize(actual.row_count, 'row')}; the recipe's had {self.row_count:,}.")
        if missing_columns:
            messages.append(f"The table lacks {format_quoted_list(missing_columns)}, which the recipe's had.")
        if added_columns:
            messages.append(f"The table has {format_quoted_list(added_columns)}, which the recipe's did not.")
        # With another number of rows every digest differs, so listing the columns would add nothing.
        if changed_columns and actual.row_count == self.row_count:
            messages.append(
                f"The values, or their order, differ from the recipe's in {format_quoted_list(changed_columns)}."
            )
        return messages


def _compute_digest(values: np.ndarray, levels_json: str = "") -> str:
    """Return a truncated SHA-256 digest of `values`, as little-endian float64, followed by `levels_json`."""
    # Zero and NaN each have several bit patterns, which must hash alike.
    canonical_values = np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8", copy=False)
    digest = hashlib.sha256(canonical_values.data)
    digest.update(levels_json.encode())
    return digest.hexdigest()[:_DIGEST_HEX_LENGTH]
