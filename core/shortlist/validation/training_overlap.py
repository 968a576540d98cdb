"""Detection of evaluation rows that were also training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from shortlist.families.survival_outcome import STRATUM
from shortlist.utils.arrays import FloatArray, IntArray

ROWS_PER_BUCKET = 4
MAX_BUCKETS = 1024
MIN_OVERLAP_STANDARD_ERRORS = 3
# Keeps the estimated probability of a chance match positive when the training rows have no duplicates.
DUPLICATE_PSEUDOCOUNT = 0.25


def hash_rows(y: FloatArray, eta: FloatArray) -> IntArray:
    """Return a 64-bit digest of each row's outcome `y` and linear predictor `eta`.

    Values are rounded to float32, so that writing the rows to a file and reading them back does not change the digest.
    """
    y = y[:, :STRATUM] if y.ndim > 1 else y  # the codes of matched sets depend on the table
    rounded = np.column_stack([y, eta.T]).clip(-1e38, 1e38).astype(np.float32)
    rounded += np.float32(0)  # converts -0.0 to 0.0
    return pd.util.hash_pandas_object(pd.DataFrame(rounded), index=False).to_numpy()


def _compute_bucket_sums(digests: IntArray, bucket_count: int) -> IntArray:
    """Return the count sketch of the unique `digests`: each adds ±1, by its top bit, to one of `bucket_count` sums."""
    unique_digests = np.unique(digests)
    signs = 2.0 * (unique_digests >> 63) - 1
    return np.bincount((unique_digests % bucket_count).astype(np.int64), signs, bucket_count).astype(np.int64)


@dataclass(frozen=True, eq=False)
class TrainingRowSketch:
    """A summary of the training rows, from which their overlap with other rows can be estimated.

    Attributes:
        duplicate_count: The number of training rows that share a digest with another, as with coarse columns.
        bucket_sums: A count sketch (Charikar et al., 2002). It reveals a large overlap but no individual row, so it is
            stored in the model file.
        digests: The digest of every training row; None for a model that was read from a file.
    """

    row_count: int
    duplicate_count: int
    bucket_sums: IntArray
    digests: IntArray | None = None

    @classmethod
    def from_digests(cls, digests: IntArray) -> Self:
        """Build the sketch of the training rows whose `hash_rows` output is `digests`."""
        bucket_count = int(np.clip(len(digests) // ROWS_PER_BUCKET, 1, MAX_BUCKETS))
        duplicate_count = int(pd.Series(digests).duplicated(keep=False).sum())
        return cls(len(digests), duplicate_count, _compute_bucket_sums(digests, bucket_count), digests)

    def count_overlap(self, digests: IntArray) -> int:
        """Return how many of `digests` match a training row, or 0 if chance matches could explain that many.

        Without `self.digests`, the count is estimated from the inner product of the two sketches.
        """
        row_count = len(digests)
        bucket_sums = _compute_bucket_sums(digests, len(self.bucket_sums))
        if row_count == self.row_count and (bucket_sums == self.bucket_sums).all() and bucket_sums.any():
            return row_count
        if self.digests is not None:
            match_count = int(np.isin(digests, self.digests).sum())
            sketch_variance = 0.0
        else:
            match_count = min(int(bucket_sums @ self.bucket_sums), row_count)
            sketch_variance = row_count * self.row_count / len(bucket_sums)
        match_probability = (self.duplicate_count + DUPLICATE_PSEUDOCOUNT) / (self.row_count + 1)
        expected_count = row_count * match_probability
        standard_error = np.sqrt(expected_count * (1 - match_probability) + sketch_variance)
        return match_count if match_count > expected_count + MIN_OVERLAP_STANDARD_ERRORS * standard_error else 0
