"""Screen the candidate predictor columns, and encode those that pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.column_screening import (
    CONSTANT_REASON,
    EMPTY_REASON,
    confirm_duplicates,
    find_duplicate_candidates,
    flag_numeric_columns,
    screen_categorical_column,
)
from shortlist.design.column_stats import ColumnStats, NumericScreen
from shortlist.design.encoding import Encoding, check_finite
from shortlist.design.reference_level import apply_reference_level
from shortlist.messages.errors import InputError
from shortlist.messages.notes import ExclusionCause, ExclusionReason
from shortlist.settings import Settings
from shortlist.solvers.predictor_matrix import ColumnMoments, PredictorMatrix, compute_column_moments
from shortlist.terms import BagOfWordsTerm, CategoricalTerm, LinearTerm, SparseLinearTerm
from shortlist.terms.category_levels import get_default_pooling_threshold
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray
from shortlist.utils.frames import map_dtypes

MAX_LEVELS = 50_000
_COLUMN_KINDS = ("numbers", "dates", "sparse", "categories", "words")


@dataclass(frozen=True, eq=False)
class EncodedPredictors:
    """The `encoding` and `matrix` of the retained columns, and the reason for each of the `excluded_columns`."""

    encoding: Encoding
    matrix: PredictorMatrix
    excluded_columns: dict[str, ExclusionReason]


def group_columns_by_kind(
    frame: pd.DataFrame, non_predictors: Mapping[str, ExclusionReason], settings: Settings
) -> dict[str, list[str]]:
    """Group the names of the columns of `frame`, other than `non_predictors`, by their encoding.

    The keys are 'numbers', 'dates', 'sparse', 'categories' and 'words'. 'dates' is a subset of 'numbers'.
    The dtype determines the key, except for columns in `settings.categories` or `settings.words`.
    """
    names = frame.columns
    kinds = map_dtypes(frame, _get_column_kind, np.int8)
    for kind, requested_names in (("categories", settings.categories), ("words", settings.words)):
        if requested_names:
            kinds[names.isin(requested_names)] = _COLUMN_KINDS.index(kind)
    is_predictor = ~names.isin(list(non_predictors))
    masks = {kind: is_predictor & (kinds == code) for code, kind in enumerate(_COLUMN_KINDS)}
    masks["numbers"] |= masks["dates"]
    return {kind: names[mask].tolist() for kind, mask in masks.items()}


def _get_column_kind(dtype: Any) -> int:
    """Return the index in `_COLUMN_KINDS` of the encoding that a column of `dtype` has by default."""
    if dtype.kind not in "fiubM":
        return _COLUMN_KINDS.index("categories")
    if type(dtype) is pd.SparseDtype and (dtype.fill_value == 0 or pd.isna(dtype.fill_value)):
        return _COLUMN_KINDS.index("sparse")
    return _COLUMN_KINDS.index("dates" if dtype.kind == "M" else "numbers")


def get_required_columns(settings: Settings) -> set[str]:
    """Return the columns in `settings.keep` or `settings.include`, which screening excludes only if constant."""
    return {*settings.keep, *settings.include}


def build_categorical_terms(
    level_counts: Mapping[str, Mapping[str, int]], settings: Settings
) -> tuple[list[CategoricalTerm], dict[str, ExclusionReason]]:
    """Return a term for each usable column in `level_counts`, and the exclusion reason for each other column.

    `settings` supplies the pooling threshold, the reference levels and the required columns.

    Raises:
        InputError: If a column has more than `MAX_LEVELS` levels after pooling.
    """
    terms = []
    reasons = {}
    required_columns = get_required_columns(settings) | set(settings.categories)
    for name, counts in level_counts.items():
        reason = screen_categorical_column(counts)
        if reason and (name not in required_columns or len(counts) == 1):
            reasons[name] = reason
            continue
        pool_below = settings.pool_below or get_default_pooling_threshold(sum(counts.values()))
        term = CategoricalTerm.from_level_counts(name, counts, pool_below)
        if len(term.levels) > MAX_LEVELS:
            raise InputError(
                f"'{name}' has {len(term.levels):,} levels, and the limit is {MAX_LEVELS:,}. "
                "Exclude it, or raise `pool_below` to pool more of its levels.",
                code="too_many_levels",
            )
        if len(term.levels) > 1:
            terms.append(
                apply_reference_level(term, counts, settings.reference.get(name), settings.ordered.get(name, ()))
            )
        else:
            reasons[name] = ExclusionReason(
                ExclusionCause.RARE_LEVELS,
                f"almost constant: one level is left once those under {pool_below} rows are pooled",
            )
    return terms, reasons


def screen_candidates(
    names_by_kind: Mapping[str, list[str]],
    flagged_columns: Mapping[str, ExclusionReason],
    level_counts: Mapping[str, Mapping[str, int]],
    settings: Settings,
) -> tuple[list[CategoricalTerm], dict[str, ExclusionReason]]:
    """Return the categorical terms, and the exclusion reasons for both categorical and numeric columns.

    Args:
        names_by_kind: The output of `group_columns_by_kind`.
        flagged_columns: The output of `flag_numeric_columns`. Required columns and dates are excluded only if they
            are constant or empty.
        level_counts: The level counts of each categorical column.
        settings: The effective settings.
    """
    for name in settings.reference.keys() & names_by_kind["numbers"]:
        raise InputError(
            f"'{name}' is numeric, so it has no reference level. Add it to `categories`, or remove it from "
            "`reference`.",
            code="reference_for_numeric_column",
        )
    terms, reasons = build_categorical_terms(level_counts, settings)
    exempt_columns = get_required_columns(settings) | set(names_by_kind["dates"])
    for name, reason in flagged_columns.items():
        if reason in (CONSTANT_REASON, EMPTY_REASON) or name not in exempt_columns:
            reasons[name] = reason
    return terms, reasons


def screen_numeric_columns(
    stats: ColumnStats, non_predictors: Mapping[str, ExclusionReason], settings: Settings
) -> NumericScreen:
    """Flag the constant, empty and identifier-like numeric columns of `stats.frame`, other than `non_predictors`.

    Columns in `settings.categories` or `settings.words` do not count as numeric.
    """
    names = group_columns_by_kind(stats.frame, non_predictors, settings)["numbers"]
    matrix = PredictorMatrix.from_columns(to_dense_columns(stats.frame, names))
    check_finite(matrix, stats.frame, names)
    moments = stats.get_column_summary(names, matrix.column_moments)
    flagged_columns = flag_numeric_columns(
        names, stats.row_count, moments, lambda j: stats.measure_spacing(names[j], matrix.dense[j])
    )
    return NumericScreen(names, matrix, flagged_columns)


def encode_predictors(
    stats: ColumnStats, non_predictors: Mapping[str, ExclusionReason], settings: Settings
) -> EncodedPredictors:
    """Encode the columns of `stats.frame`, other than `non_predictors` and those that screening excludes.

    `settings` supplies the categorical, text and required columns, the pooling threshold and the reference
    levels.
    """
    frame = stats.frame
    names_by_kind = group_columns_by_kind(frame, non_predictors, settings)
    numeric_names, matrix, flagged_columns = stats.numeric_screen or screen_numeric_columns(
        stats, non_predictors, settings
    )
    stats.numeric_screen = None
    # `settings` may have made some columns categorical since they were screened as numeric.
    recoded_names = set(settings.categories).intersection(numeric_names)
    flagged_columns = {name: reason for name, reason in flagged_columns.items() if name not in recoded_names}
    level_counts = stats.get_level_counts(names_by_kind["categories"])
    categorical_terms, reasons = screen_candidates(names_by_kind, flagged_columns, level_counts, settings)

    # A binary term can duplicate a numeric column. A term with more levels can only duplicate another such term.
    required_columns = get_required_columns(settings)
    binary_terms = [term for term in categorical_terms if len(term.levels) == 2]
    multilevel_terms = [term for term in categorical_terms if len(term.levels) > 2]
    reasons |= _find_duplicate_columns(stats, numeric_names, matrix, binary_terms, reasons, required_columns)
    if len(multilevel_terms) > 1:
        reasons |= _find_duplicate_columns(stats, [], matrix, multilevel_terms, reasons, required_columns)

    dense = matrix.dense
    moments = matrix.column_moments
    dropped_names = {*reasons, *recoded_names}
    if not dropped_names.isdisjoint(numeric_names):
        moments = moments.take_columns(np.array([name not in dropped_names for name in numeric_names]))
        numeric_names = [name for name in numeric_names if name not in dropped_names]
        del matrix, dense  # free the first copy before allocating the second
        dense = to_dense_columns(frame, numeric_names)

    min_word_rows = settings.pool_below or get_default_pooling_threshold(len(frame))
    text_terms = [
        BagOfWordsTerm.from_column(
            name, frame[name], min_word_rows, settings.reading.is_repair_enabled("word_pairs", name)
        )
        for name in names_by_kind["words"]
    ]
    date_names = tuple(name for name in names_by_kind["dates"] if name not in reasons)
    encoding = Encoding.from_terms(
        [
            LinearTerm(tuple(numeric_names), date_names),
            SparseLinearTerm(tuple(names_by_kind["sparse"])),
            *(term for term in categorical_terms if term.name not in reasons),
            *text_terms,
        ]
    )
    matrix = PredictorMatrix.from_columns(dense, encoding.encode_sparse(frame), moments)
    if encoding.sparse_names:
        check_finite(matrix, frame, encoding.column_names)
    return EncodedPredictors(encoding, matrix, reasons)


def _find_duplicate_columns(
    stats: ColumnStats,
    numeric_names: Sequence[str],
    matrix: PredictorMatrix,
    categorical_terms: Sequence[CategoricalTerm],
    excluded_columns: Mapping[str, ExclusionReason],
    required_columns: set[str],
) -> dict[str, ExclusionReason]:
    """Return the exclusion reason for each column that is perfectly correlated with another.

    The compared columns are `numeric_names`, the leading columns of `matrix`, and the level codes of
    `categorical_terms` in `stats.frame`. `excluded_columns` are not compared, and `required_columns` are
    never reported.
    """
    numeric_count = len(numeric_names)
    names = [*numeric_names, *(term.name for term in categorical_terms)]

    def get_values(j: int) -> FloatArray:
        if j < numeric_count:
            return matrix.dense[j]
        return categorical_terms[j - numeric_count].encode_levels(stats.frame[names[j]]).astype(np.float64)

    moment_parts = [
        matrix.column_moments.take_columns(np.arange(numeric_count)),
        *(compute_column_moments(get_values(j)[None]) for j in range(numeric_count, len(names))),
    ]
    moments = ColumnMoments(*map(np.concatenate, zip(*moment_parts, strict=True)))

    @lru_cache(maxsize=8)
    def compute_unit_vector(j: int) -> FloatArray:
        return np.nan_to_num(get_values(j) - moments.mean[j]) / np.sqrt(moments.sum_of_squares[j])

    def compute_frame_correlation(i: int, j: int) -> float:
        return float(compute_unit_vector(i) @ compute_unit_vector(j))

    is_eligible = np.array([name not in excluded_columns for name in names], bool)
    candidate_sets = find_duplicate_candidates(moments, is_eligible)
    candidates = {
        j: names[j] if j < numeric_count else categorical_terms[j - numeric_count]
        for indices in candidate_sets
        for j in indices.tolist()
    }
    correlate = stats.get_correlation_function(candidates, compute_frame_correlation)
    reasons: dict[str, ExclusionReason] = {}
    for indices in candidate_sets:
        reasons |= confirm_duplicates(names, indices, correlate, required_columns)
    return {name: reason for name, reason in reasons.items() if name not in required_columns}
