"""Tests for columns that cannot be predictors: constants, identifiers, free text and duplicates."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shortlist.messages.notes import ExclusionCause, ExclusionReason
from shortlist.solvers.predictor_matrix import ColumnMoments
from shortlist.terms.category_levels import MISSING_LEVEL
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.known_words import is_known_word

CONSTANT_REASON = ExclusionReason(ExclusionCause.CONSTANT, "constant: it has one value")
EMPTY_REASON = ExclusionReason(ExclusionCause.EMPTY, "empty: it has no values")
FREE_TEXT_REASON = ExclusionReason(ExclusionCause.FREE_TEXT, "free text: it can be turned into words")

# A column that is named like an identifier but has fewer distinct values more probably holds category codes.
_MIN_SUBJECTS = 8
# Two columns whose absolute correlation exceeds this are duplicates.
DUPLICATE_CORRELATION = 1 - 1e-12
_FINGERPRINT_TOLERANCE = 1e-9
# Values whose standard deviation is within this fraction of their mean differ only by rounding error.
_CONSTANT_RELATIVE_TOLERANCE = 1e-15
# Integers with a smaller variance must repeat, and have too few distinct values to be identifiers.
_MIN_IDENTIFIER_VARIANCE = 4
# n random integers in a range of m have about n²/2m tied pairs (the birthday problem). Measurements with this many
# expected ties would almost surely have at least one.
_MIN_EXPECTED_TIES = 12
_PRESCREEN_ROWS = 400
_MIN_FREE_TEXT_WORDS = 4
_MAX_WORD_COUNT_SAMPLE = 1000
_MANY_LEVELS = 20

type CorrelationFunction = Callable[[int, int], float]


class IntegerSpacing(NamedTuple):
    """The statistics that distinguish an integer identifier from a measurement.

    Attributes:
        observed_count: The number of non-missing values.
        distinct_count: The number of distinct values.
        span: The maximum minus the minimum, plus 1.
    """

    observed_count: int
    distinct_count: int
    span: float


def measure_integer_spacing(name: str, values: FloatArray) -> IntegerSpacing | None:
    """Return the spacing of `values`, or None if they repeat and `name` does not suggest an identifier."""
    has_identifier_name = is_known_word("identifier_name", name)
    # The first rows already contain a repeat in most columns, which avoids a full sort.
    for subset in (values[:_PRESCREEN_ROWS], values):
        sorted_values = np.sort(subset)
        sorted_values = sorted_values[: np.searchsorted(sorted_values, np.inf)]  # NaN sorts last
        distinct_count = 1 + int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1]))
        if distinct_count < len(sorted_values) and not has_identifier_name:
            return None
    return IntegerSpacing(len(sorted_values), distinct_count, sorted_values[-1] - sorted_values[0] + 1)


def flag_numeric_columns(
    names: Sequence[str],
    row_count: int,
    moments: ColumnMoments,
    measure_spacing: Callable[[int], IntegerSpacing | None],
) -> dict[str, ExclusionReason]:
    """Return the exclusion reason for each of the numeric columns `names` that is empty, constant or an identifier.

    `moments` are the columns' moments over `row_count` rows, and `measure_spacing(j)` gives the spacing of column j.
    """
    observed_counts = row_count - moments.missing_count
    is_constant = moments.sum_of_squares <= observed_counts * (_CONSTANT_RELATIVE_TOLERANCE * moments.mean) ** 2
    reasons = {
        names[j]: CONSTANT_REASON if observed_counts[j] else EMPTY_REASON for j in np.flatnonzero(is_constant).tolist()
    }
    has_large_variance = moments.sum_of_squares > _MIN_IDENTIFIER_VARIANCE * observed_counts
    for j in np.flatnonzero((moments.is_integer > 0) & ~is_constant & has_large_variance).tolist():
        spacing = measure_spacing(j)
        if spacing is not None and (description := _describe_identifier(names[j], spacing)):
            reasons[names[j]] = ExclusionReason(ExclusionCause.IDENTIFIER, description)
    return reasons


def _describe_identifier(name: str, spacing: IntegerSpacing) -> str | None:
    """Return why the integer column `name` with `spacing` is an identifier, or None if it is not one."""
    observed_count, distinct_count, span = spacing
    has_identifier_name = is_known_word("identifier_name", name)
    if distinct_count < observed_count:
        if has_identifier_name and distinct_count >= _MIN_SUBJECTS:
            return f"identifier: {distinct_count:,} values that repeat, so it may identify groups of rows"
        return None
    if has_identifier_name or is_known_word("row_number_name", name):
        return "identifier: a different integer in every row"
    if is_densely_packed(distinct_count, span) and not is_known_word("measurement_name", name):
        return "identifier or row number: densely packed integers that never repeat"
    return None


def is_densely_packed(distinct_count: int, span: float) -> bool:
    """Return whether `distinct_count` measured integers in a range of `span` would almost surely have had a tie."""
    return bool(span == distinct_count or distinct_count**2 > 2 * _MIN_EXPECTED_TIES * span)


def screen_categorical_column(level_counts: Mapping[str, int]) -> ExclusionReason | None:
    """Return the reason to exclude a text column with `level_counts`, or None if it is a usable categorical."""
    if len(level_counts) == 1:
        return EMPTY_REASON if MISSING_LEVEL in level_counts else CONSTANT_REASON
    labels = [level for level in level_counts if level != MISSING_LEVEL]
    row_count = sum(level_counts.values())
    observed_count = row_count - level_counts.get(MISSING_LEVEL, 0)
    mean_word_count = np.mean([len(label.split()) for label in labels[:_MAX_WORD_COUNT_SAMPLE]])
    has_long_labels = mean_word_count >= _MIN_FREE_TEXT_WORDS
    has_many_labels = len(labels) > max(_MANY_LEVELS, 0.2 * observed_count)
    is_mostly_distinct = len(labels) > 0.5 * observed_count and len(labels) > min(_MANY_LEVELS, 0.6 * row_count)
    if has_long_labels and (has_many_labels or is_mostly_distinct):
        return FREE_TEXT_REASON
    if is_mostly_distinct:
        return ExclusionReason(
            ExclusionCause.IDENTIFIER,
            f"identifier or name: {len(labels):,} different values in {observed_count:,} rows",
        )
    return None


def find_duplicate_candidates(moments: ColumnMoments, is_eligible: BoolArray) -> list[IntArray]:
    """Return sets of indices of `is_eligible` columns whose normalized fingerprints in `moments` agree.

    Columns that are equal up to an affine transformation have the same normalized fingerprint.
    """
    fingerprints = np.abs(moments.fingerprint) / np.sqrt(np.maximum(moments.sum_of_squares, 1e-300))
    order = np.flatnonzero(is_eligible)[np.argsort(fingerprints[is_eligible])]
    return [order[run] for run in _find_linked_runs(np.diff(fingerprints[order]) < _FINGERPRINT_TOLERANCE)]


def confirm_duplicates(
    names: Sequence[str],
    candidates: Iterable[int],
    correlate: CorrelationFunction,
    preferred_names: Collection[str],
) -> dict[str, ExclusionReason]:
    """Return the exclusion reason for each of `candidates` (indices into `names`) that duplicates another.

    `correlate` returns the correlation of two columns, given their indices. The retained column is one in
    `preferred_names`, or else the one with the shortest name, so that the result does not depend on the
    column order.
    """
    retained: list[int] = []
    reasons = {}
    for j in sorted(candidates, key=lambda j: (names[j] not in preferred_names, len(names[j]), names[j])):
        original = next((i for i in retained if abs(correlate(j, i)) > DUPLICATE_CORRELATION), None)
        if original is None:
            retained.append(j)
        else:
            reasons[names[j]] = ExclusionReason(ExclusionCause.DUPLICATE, f"duplicate of '{names[original]}'")
    return reasons


def _find_linked_runs(is_linked: BoolArray) -> Iterator[slice]:
    """Yield a slice for each maximal run of linked items, where `is_linked[i]` links item i to item i + 1."""
    edges = np.flatnonzero(np.diff(is_linked, prepend=False, append=False))
    return (slice(start, stop + 1) for start, stop in edges.reshape(-1, 2))
