"""Detect duplicated rows, and distinguish them from rows that match by chance in a few low-cardinality columns."""

import numpy as np
import pandas as pd

from shortlist.detection.column_sample import ColumnSample
from shortlist.utils.arrays import IntArray

# Fewer duplicates have a negligible effect on the results.
_MIN_DUPLICATE_FRACTION = 0.02
_MIN_DUPLICATE_ROWS = 5
_MIN_COMPARED_COLUMNS = 3
_MIN_SAMPLE_ROWS = 2000
# A duplicate is seen only if both rows are sampled, so the sample size is this multiple of sqrt(row count).
_SAMPLE_SIZE_FACTOR = 25
# A match is improbable if, with independent columns, the row would be expected fewer times than this in the sample.
_MAX_EXPECTED_OCCURRENCES = 0.01
_MIN_IMPROBABLE_FRACTION = 0.9
# Chance matches become more frequent when one column is ignored. True duplicates increase by less than this factor.
_MAX_NEAR_MATCH_RATIO = 1.1


def find_duplicate_rows(frame: pd.DataFrame, target: str, names: list[str]) -> IntArray | None:
    """Return a group code for each row of `frame`, shared by rows that are equal in `target` and the columns `names`.

    Row-number columns are ignored. Rows of a wide table may still differ in other columns; grouping them is harmless.
    Return None if the duplicates are too few, or chance could explain them.
    """
    row_count = len(frame)
    sample_size = min(row_count, max(_MIN_SAMPLE_ROWS, int(_SAMPLE_SIZE_FACTOR * np.sqrt(row_count))))
    # The seed is fixed so that the detected structure depends on the table only.
    sampled_rows = np.sort(np.random.default_rng(0).choice(row_count, sample_size, replace=False))
    columns: list[ColumnSample] = []
    for name in (target, *names):
        column = ColumnSample.from_series(frame[name], sampled_rows)
        if len(column.levels) < sample_size:
            columns.append(column)
        elif not (columns and (column.is_text or column.is_integer)):  # duplicates may differ in a row label only
            return None
    if len(columns) < _MIN_COMPARED_COLUMNS or not _has_improbable_duplicates(columns):
        return None

    row_hashes = pd.util.hash_pandas_object(frame[[column.name for column in columns]], index=False)
    codes, distinct_hashes = pd.factorize(row_hashes)
    duplicate_count = row_count - len(distinct_hashes)
    return codes if duplicate_count >= max(_MIN_DUPLICATE_ROWS, _MIN_DUPLICATE_FRACTION * row_count) else None


def _has_improbable_duplicates(columns: list[ColumnSample]) -> bool:
    """Return whether the sampled `columns`, with the outcome first, have duplicate rows that chance cannot explain."""
    sample_size = len(columns[0].values)
    column_codes = [pd.factorize(column.values, use_na_sentinel=False)[0] for column in columns]
    # A row's hash is the sum of its cells' hashes, so that one column can be subtracted from it.
    cell_hashes = np.array([pd.util.hash_array(codes + j * sample_size) for j, codes in enumerate(column_codes)])
    row_hashes = cell_hashes.sum(axis=0)
    is_duplicate = pd.Series(row_hashes).duplicated().to_numpy()
    if not is_duplicate.any():
        return False
    probabilities = np.prod([np.bincount(codes)[codes[is_duplicate]] / sample_size for codes in column_codes], axis=0)
    is_improbable = np.mean(probabilities * sample_size < _MAX_EXPECTED_OCCURRENCES) >= _MIN_IMPROBABLE_FRACTION
    near_match_count = sample_size - min(len(pd.unique(row_hashes - hashes)) for hashes in cell_hashes[1:])
    return bool(is_improbable and near_match_count <= _MAX_NEAR_MATCH_RATIO * is_duplicate.sum())
