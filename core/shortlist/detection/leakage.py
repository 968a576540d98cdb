"""Detect target leakage: a predictor, or a few together, that all but determines the outcome."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammainc
lazy from sklearn.tree import DecisionTreeClassifier

from shortlist.design.design import Design
from shortlist.detection.column_sample import ColumnSample, compute_ols_residuals, sample_columns
from shortlist.detection.exposure import is_plausible_exposure
from shortlist.families.survival_outcome import EVENT, TIME
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

_MAX_CANDIDATES = 30
_MAX_SAMPLE_ROWS = 5000
_MIN_CORRELATION = 0.97
_MIN_SPEARMAN = 0.99
# A strong marker still overlaps between the classes, so with two levels only almost complete separation counts.
_MIN_SEPARATION = 0.997
# A rare level is often pure in a discrete outcome. It must have this rank correlation too.
_MIN_SEPARATING_CORRELATION = 0.5
# A column is tied to the follow-up time if it equals it this many times as often as by chance.
_MIN_TIE_RATIO = 4
_MAX_LEAVES = 9
# Many small levels are pure by chance.
_MAX_TEXT_LEVELS = 30
# The largest fraction of the outcome's variation that the columns of a leak together leave unexplained.
_MAX_UNEXPLAINED_CLASS_FRACTION = 0.01
_MAX_UNEXPLAINED_VARIANCE = 1e-3
_MIN_ROWS_PER_COLUMN = 5
_ALPHA = 1e-3


class Leak(NamedTuple):
    """The `names` of columns that leak `outcome_name`. If `has_absurd_ratio`, their effects cannot be tested."""

    names: tuple[str, ...]
    outcome_name: str
    has_absurd_ratio: bool


def find_leak(design: Design) -> Leak | None:
    """Return the predictors of `design` that all but determine its outcome or its follow-up time, or None.

    A column in `keep` or in the requested `include` is exempt, because the user has vouched for it.
    """
    design = (design.sample or design).linear_design
    requested = design.resolution.requested_settings
    correlations = np.nan_to_num(design.outcome_correlations)
    sources = design.encoding.source_columns
    exempt_names = {
        *requested.keep,
        *requested.fixed_effects,
        *requested.include,
        *requested.words,
        requested.exposure,
        requested.trials,
    }
    strongest = np.argsort(-correlations)[:_MAX_CANDIDATES]
    correlation_by_name = {sources[j]: correlations[j] for j in strongest if sources[j] not in exempt_names}
    frame = design.get_training_columns(correlation_by_name)
    rows = np.arange(0, len(frame), 1 + len(frame) // _MAX_SAMPLE_ROWS)
    columns = sample_columns(frame, list(frame), rows)
    target, duration = design.settings.target, design.settings.duration
    y = design.problem.y[rows] if design.problem.y.ndim == 1 else design.problem.y[rows, EVENT]
    has_classes = design.outcome.event is not None or bool(design.outcome.family.levels)

    if has_classes and (names := _find_rule_columns(columns, pd.factorize(y)[0], len(sources))):
        return Leak(names, target, has_absurd_ratio=True)
    if duration and (names := _find_time_leaks(columns, design.problem.y[rows, TIME], y > 0, len(sources))):
        return Leak(names, duration, has_absurd_ratio=True)
    if design.outcome.family.slopes_per_column > 1:
        return None  # the classes have no order
    min_correlation = max(_MIN_CORRELATION, _compute_chance_correlation(len(rows), len(sources)))
    if names := tuple(
        column.name
        for column in columns
        if (correlation_by_name[column.name] >= min_correlation or _orders_outcome(column, y, len(sources)))
        and not is_plausible_exposure(design, column.name)
    ):
        return Leak(names, target, has_classes)
    names = _find_components([column for column in columns if not column.is_text], y)
    return Leak(names, target, has_classes) if names else None


def _compute_chance_correlation(row_count: int, candidate_count: int) -> float:
    """Return a correlation that the best of `candidate_count` noise columns seldom reaches in `row_count` rows."""
    return float(np.tanh((np.sqrt(2 * np.log(candidate_count)) + 2) / np.sqrt(max(row_count - 3, 1))))


def _orders_outcome(column: ColumnSample, y: FloatArray, candidate_count: int) -> bool:
    """Return whether `column`, one of `candidate_count`, orders `y` almost as well as the ties in both allow.

    The likelihood is then almost monotone, and an odds or hazard ratio is absurd.
    """
    outcome = ColumnSample.from_series(pd.Series(y), np.arange(len(y)))
    level_count = min(len(column.levels), len(outcome.levels))
    if level_count < 2 or (column.is_text and len(column.levels) > 2):
        return False
    covariance = column.ranks @ outcome.ranks
    max_covariance = np.sort(np.sign(covariance) * column.ranks) @ np.sort(outcome.ranks)
    correlation = abs(covariance) / np.linalg.norm(column.ranks) / np.linalg.norm(outcome.ranks)
    min_correlation = 0 if outcome.is_continuous else _MIN_SEPARATING_CORRELATION
    is_strong = correlation >= max(min_correlation, _compute_chance_correlation(len(y), candidate_count))
    min_fraction = _MIN_SEPARATION if level_count == 2 else _MIN_SPEARMAN
    return bool(is_strong and abs(covariance) >= min_fraction * max_covariance)


def _find_time_leaks(
    columns: list[ColumnSample], times: FloatArray, is_event: BoolArray, candidate_count: int
) -> tuple[str, ...]:
    """Return the names of the `columns`, of `candidate_count`, that order the `times` of the `is_event` rows.

    Also return those that equal `times` far more often than by chance, as another endpoint does where it is censored.
    """
    names = []
    for column in columns:
        tie_count = np.count_nonzero(column.values == times)
        expected_count = pd.Series(column.values).map(pd.Series(times).value_counts(normalize=True)).sum()
        is_significant = gammainc(tie_count, _MIN_TIE_RATIO * expected_count) < _ALPHA  # the Poisson upper tail
        event_column = column.take_rows(np.flatnonzero(is_event))
        if (is_significant and not column.is_text) or _orders_outcome(event_column, times[is_event], candidate_count):
            names.append(column.name)
    return tuple(names)


def _find_rule_columns(columns: list[ColumnSample], classes: IntArray, candidate_count: int) -> tuple[str, ...]:
    """Return the names of the `columns` of a small decision tree that all but gives `classes`, if there is one.

    Each split must gain more log-likelihood than the best of `candidate_count` noise columns would.
    """
    columns = [column for column in columns if not column.is_text or len(column.levels) <= _MAX_TEXT_LEVELS]
    if not columns:
        return ()
    x = np.column_stack([np.where(np.isnan(column.values), np.nan, column.ranks) for column in columns])
    for j, column in enumerate(columns):
        if column.is_text:  # with its mean class for each level, one split separates any set of pure levels
            x[:, j] = pd.Series(classes).groupby(column.values, dropna=False).transform("mean")
    min_gain_bits = np.log2(2 * candidate_count / _ALPHA) / len(classes)
    tree = DecisionTreeClassifier(
        criterion="entropy", max_leaf_nodes=_MAX_LEAVES, min_impurity_decrease=min_gain_bits, random_state=0
    ).fit(x, classes)
    max_errors = _MAX_UNEXPLAINED_CLASS_FRACTION * (len(classes) - np.bincount(classes).max())
    is_determined = np.count_nonzero(tree.predict(x) != classes) <= max_errors
    return tuple(columns[j].name for j in np.flatnonzero(tree.feature_importances_)) if is_determined else ()


def _find_components(columns: list[ColumnSample], y: FloatArray) -> tuple[str, ...]:
    """Return the names of a few of the numeric `columns` of which `y` is almost a linear function, if there are any."""
    # Each further column may have missing values, which leave fewer rows to test on.
    prefixes = (columns[:count] for count in range(2, len(columns) + 1))
    components = next((prefix for prefix in prefixes if _is_linear_function(prefix, y)), [])
    for column in components[::-1]:
        if _is_linear_function(fewer_columns := [other for other in components if other is not column], y):
            components = fewer_columns
    return tuple(column.name for column in components)


def _is_linear_function(columns: list[ColumnSample], y: FloatArray) -> bool:
    """Return whether `y` is almost a linear function of `columns`, in the rows where they are all observed."""
    rows = np.column_stack([y, *(column.values for column in columns)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    if len(rows) < max(_MIN_ROWS_PER_COLUMN * len(columns), len(y) / 2):
        return False
    rows = (rows - rows.mean(axis=0)) / np.maximum(rows.std(axis=0), 1e-300)
    return bool(compute_ols_residuals(rows[:, 0], rows[:, 1:]).var() < _MAX_UNEXPLAINED_VARIANCE * rows[:, 0].var())
