"""Folds that keep each group's rows together across partitions, in memory that does not grow with the table."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.table import PartitionedTable, RowBatch
from shortlist.terms.category_levels import is_missing_value
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ignore_progress

# This many groups are assigned round-robin, so that no fold is empty. Any others are assigned by their hash.
MAX_LISTED_GROUPS = 10_000


@dataclass(frozen=True, eq=False)
class _SmallestHashes:
    """The `MAX_LISTED_GROUPS` smallest distinct group hashes, in order, as an item of a partial sum."""

    hashes: np.ndarray

    def __add__(self, other: _SmallestHashes) -> _SmallestHashes:
        return _SmallestHashes(np.union1d(self.hashes, other.hashes)[:MAX_LISTED_GROUPS])


@dataclass(frozen=True, eq=False)
class GroupFoldAssigner:
    """Assigns a fold to each value of the group column `name`. `listed_hashes` holds the smallest hashes, in order."""

    name: str
    listed_hashes: np.ndarray

    @classmethod
    def from_table(cls, table: PartitionedTable, name: str) -> GroupFoldAssigner:
        """Create the assigner for the group column `name`, in one pass over `table`."""
        (smallest,) = table.map_reduce(partial(_find_smallest_hashes, name), [name], ignore_progress)
        return cls(name, smallest.hashes)

    def get_fold_ids(self, batch: RowBatch, fold_count: int, seed: tuple[int, ...]) -> IntArray:
        """Return the fold, below `fold_count`, of each row of `batch`. `seed` determines the assignment."""
        rng = np.random.default_rng(seed)
        listed_fold_ids = rng.permutation(len(self.listed_hashes)) % fold_count
        hashes = _hash_groups(batch, self.name)
        fold_ids = (pd.util.hash_array(hashes ^ np.uint64(rng.integers(2**63))) % fold_count).astype(np.int16)
        is_listed = hashes <= self.listed_hashes[-1]
        fold_ids[is_listed] = listed_fold_ids[np.searchsorted(self.listed_hashes, hashes[is_listed])]
        return fold_ids


def _find_smallest_hashes(name: str, batch: RowBatch) -> PartialSum:
    """Return the smallest hashes of the group column `name` in `batch`."""
    return (_SmallestHashes(np.unique(_hash_groups(batch, name))[:MAX_LISTED_GROUPS]),)


def _hash_groups(batch: RowBatch, name: str) -> np.ndarray:
    """Return a hash of the column `name` for each row of `batch`, equal for a value whichever file it comes from.

    As in memory, each row with a missing value is a group of its own.
    """
    column = batch.frame[name]
    if column.dtype.kind == "f":  # a file with a missing value stores integers as floats
        values = column.to_numpy(np.float64)
        is_integer = (values == np.round(values)) & (np.abs(values) < 2**63)
        column = pd.Series(
            np.where(is_integer, np.where(is_integer, values, 0).astype(np.int64), values.view(np.int64))
        )
    elif column.dtype.kind in "iu":
        column = column.astype(np.int64)
    elif column.dtype.kind == "M":
        column = column.dt.as_unit("us")
    hashes = pd.util.hash_pandas_object(column, index=False).to_numpy()
    # Negated, so that a row's index does not hash like an integer identifier.
    row_hashes = pd.util.hash_array(-1 - batch.design_offset - np.arange(len(column)))
    return np.where(is_missing_value(batch.frame[name]), row_hashes, hashes)
