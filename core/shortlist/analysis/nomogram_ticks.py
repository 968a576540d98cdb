"""The values at which a nomogram or a scorecard tabulates a variable."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from shortlist.terms import BagOfWordsTerm, CategoricalTerm, Term
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray

# A trimmed axis need not cover this fraction of the rows in each tail.
TRIMMED_TAIL_FRACTION = 0.01
# A round step may be as small as this fraction of the exact step.
MIN_STEP_RATIO = 0.75
MAX_ADDED_TICKS = 20
_PROBES_PER_INTERVAL = 9


def compute_round_ticks(low: float, high: float, step_count: int) -> FloatArray:
    """Return ticks that cover `low` to `high` in about `step_count` steps of 1, 2 or 5 times a power of ten."""
    if not high > low:
        return np.array([low])
    exponent = int(np.floor(np.log10((high - low) / step_count)))
    min_step = MIN_STEP_RATIO * (high - low) / step_count
    step = next(step for step in np.array([1, 2, 5, 10]) * 10.0**exponent if step >= min_step)
    return np.round(np.arange(np.floor(low / step), np.ceil(high / step) + 1) * step, max(-exponent, 0)) + 0.0


def choose_axis_values(term: Term, frame: pd.DataFrame, step_count: int, tail_fraction: float) -> pd.Series:
    """Return the levels of `term`, or about `step_count` steps of round values over its range in `frame`.

    That range may omit `tail_fraction` of the rows at each end. NaN is appended if a numeric column has missing values.
    """
    (name,) = term.column_types
    if isinstance(term, CategoricalTerm):
        return pd.Series(term.levels, name=name)
    if isinstance(term, BagOfWordsTerm):
        return pd.Series([*term.vocabulary, ""], name=name)
    column = to_dense_columns(frame, [name])[0]
    observed = column[~np.isnan(column)]
    values = np.unique(observed)
    if len(values) > step_count + 2:
        # The effect is constant beyond the inlier range, so interpolating across its boundary would be wrong.
        inlier_range = term.inlier_ranges.get(name, values[[0, -1]])
        low, high = np.clip(np.quantile(observed, [tail_fraction, 1 - tail_fraction]), *inlier_range)
        if not low < high:
            low, high = inlier_range
        values = np.unique(np.clip(compute_round_ticks(low, high, step_count), *inlier_range))
    if len(observed) < len(column):
        values = np.append(values, np.nan)
    return pd.Series(values, name=name)


def refine_ticks(
    ticks: pd.Series, observed: pd.Series, compute_effects: Callable[[pd.Series], FloatArray], tolerance: float
) -> pd.Series:
    """Add up to `MAX_ADDED_TICKS` round values to `ticks`, until linear interpolation is within `tolerance`.

    Args:
        ticks: The output of `choose_axis_values`, which is returned unchanged unless it is numeric.
        observed: The training column. No tick is added to an interval in which it has no value.
        compute_effects: Returns the effects to interpolate, with shape (values, curves).
    """
    if ticks.dtype.kind != "f":
        return ticks
    distinct_values = np.unique(to_dense_columns(observed.to_frame(), [str(observed.name)])[0])
    values = ticks.dropna().to_numpy()
    fractions = np.linspace(0, 1, _PROBES_PER_INTERVAL)
    for _ in range(MAX_ADDED_TICKS if len(values) > 1 else 0):
        probes = values[:-1, None] * (1 - fractions) + values[1:, None] * fractions
        effects = compute_effects(pd.Series(probes.ravel(), name=ticks.name)).reshape(*probes.shape, -1)
        chords = effects[:, :1] + (effects[:, -1:] - effects[:, :1]) * fractions[:, None]
        has_values = np.searchsorted(distinct_values, values[:-1], "right") < np.searchsorted(
            distinct_values, values[1:]
        )
        errors = np.abs(effects - chords).max(axis=(1, 2)) * has_values
        index = int(errors.argmax())
        if errors[index] <= tolerance:
            break
        low, high = values[index : index + 2]
        candidates = compute_round_ticks(low, high, 3)
        values = np.insert(values, index + 1, candidates[np.abs(candidates - (low + high) / 2).argmin()])
    return pd.Series([*values, *ticks[ticks.isna()]], name=ticks.name)
