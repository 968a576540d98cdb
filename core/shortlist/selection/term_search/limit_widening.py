"""Widening of the winsorization limits, for the extreme values that the working model supports."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from shortlist.selection.robust.winsorization import build_limits_from_range, extend_limits_over_tails
from shortlist.selection.term_search.forward_selection import SEARCH_ALPHA
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.terms.linear import NO_LIMITS, LinearTerm, WinsorLimits, find_out_of_range_columns
from shortlist.utils.arrays import FloatArray, IntArray

# A natural tail is winsorized if it raises the scaled deviance by more than this: AIC's penalty for one parameter.
MAX_TAIL_DEVIANCE_LOSS = 2
SLOPE_GRID_POINTS = 5


def keep_informative_extremes(linear_terms: LinearTerm, dense: FloatArray, model: WorkingModel) -> LinearTerm:
    """Return `linear_terms` without winsorization of the columns whose raw values fit significantly better.

    The test is chi-squared with 1 df, at `SEARCH_ALPHA`. An insignificant gain is not enough: where a probability is
    already near 1, a missing-value code such as 999 fits slightly better than 1 does.

    Args:
        dense: The raw columns of `linear_terms` for the rows of `model`, with shape (columns, rows).
        model: Is refitted in place with the raw values of each such column.
    """
    limits = dict(linear_terms.limits)
    for name, j in _find_winsorized_columns(linear_terms, dense).items():
        if name in model.active_variables:
            raw_limits = build_limits_from_range(np.nanmin(dense[j]), np.nanmax(dense[j]))
            if _replace_limits(model, name, dense[j], limits[name], raw_limits, chdtri(1, SEARCH_ALPHA)):
                limits[name] = raw_limits
    return replace(linear_terms, limits=limits)


def keep_natural_tails(
    linear_terms: LinearTerm, dense: FloatArray, sample_rows: IntArray, model: WorkingModel
) -> LinearTerm:
    """Return `linear_terms` with its limits extended over each natural tail that does not worsen the fit.

    Args:
        dense: The raw columns of `linear_terms` for all rows, with shape (columns, rows).
        sample_rows: The indices of the rows of `model`.
        model: Is refitted in place. No row may be down-weighted, because that would hide the loss from its values.
    """
    limits = dict(linear_terms.limits)
    active_variables = set(model.active_variables)
    for name, j in _find_winsorized_columns(linear_terms, dense).items():
        tail_limits = extend_limits_over_tails(limits[name], dense[j])
        if name not in active_variables or _replace_limits(
            model, name, dense[j, sample_rows], limits[name], tail_limits, -MAX_TAIL_DEVIANCE_LOSS
        ):
            limits[name] = tail_limits
    return replace(linear_terms, limits=limits)


def _find_winsorized_columns(linear_terms: LinearTerm, dense: FloatArray) -> dict[str, int]:
    """Return the index, by name, of each column of `dense` (columns, rows) in which `linear_terms` changes a value."""
    names = linear_terms.names
    column_limits = (linear_terms.limits.get(name, NO_LIMITS) for name in names)
    fences = np.array([(limits.lower_fence, limits.upper_fence) for limits in column_limits]).reshape(-1, 2)
    return {names[j]: j for j in find_out_of_range_columns(dense, fences).tolist()}


def _replace_limits(
    model: WorkingModel, name: str, raw: FloatArray, limits: WinsorLimits, wider_limits: WinsorLimits, min_gain: float
) -> bool:
    """Refit `model` with the `raw` values of `name` winsorized at `wider_limits`, not `limits`, if they fit well.

    To avoid a refit for each column, only the slope of `name` is profiled, on a grid from the slope that best
    reproduces its current effect to its current slope.

    Returns:
        Whether `wider_limits` lowers the scaled deviance by more than `min_gain`, which may be negative.
    """
    current = LinearTerm((name,), (), {name: limits}).winsorize(raw[None])[0]
    proposed = LinearTerm((name,), (), {name: wider_limits}).winsorize(raw[None])[0]
    if np.array_equal(proposed, current, equal_nan=True):
        return min_gain < 0
    is_observed = ~np.isnan(current)
    column = model.get_term_columns(name)[0]
    slope_bounds = [np.polyfit(values[is_observed], column[is_observed], 1)[0] for values in (proposed, current)]
    centered = np.where(is_observed, proposed - proposed[is_observed].mean(), 0)
    deviance = min(
        model.compute_deviance(model.compute_shifted_eta(name, slope * centered + column[is_observed].mean() - column))
        for slope in np.linspace(slope_bounds[0], slope_bounds[1], SLOPE_GRID_POINTS)
    )
    dispersion = model.family.estimate_dispersion(deviance / len(current))
    if not model.compute_deviance(model.eta) - deviance > min_gain * dispersion:
        return False
    model.remove_term(name)
    model.add_term(name, centered[None])
    model.fit()
    return True
