"""Division of a plotted curve into a few increasing, decreasing or flat segments, whose ends lie on the curve."""

from itertools import combinations, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.utils.arrays import FloatArray, IntArray

# A local extremum is a turning point if the curve moves by this fraction of its range on both sides of it.
MIN_TURN_FRACTION = 0.1
# A curve with more turning points is neither described nor reported side by side.
MAX_REPORTED_TURNING_POINTS = 2
# The approximation of a monotone curve is accepted once it leaves at most this fraction of the variance unexplained.
MAX_UNEXPLAINED_FRACTION = 0.03
MAX_BREAKPOINTS = 3
# A segment is flat if its slope is under this fraction of the steepest slope, and its change in height is under
# this fraction of the curve's range.
FLAT_SEGMENT_THRESHOLD = 0.2
# The total weight spread evenly over the grid, beside a total of 1 for the data, so that empty regions still count.
UNIFORM_GRID_WEIGHT = 0.25
# The weighted quantiles at which a breakpoint may lie.
BREAKPOINT_QUANTILES = np.linspace(0.08, 0.92, 13)


class MonotoneSegment(NamedTuple):
    """One linear segment of a curve.

    Attributes:
        direction: 1 if increasing, -1 if decreasing, 0 if flat.
        slope: The change in effect per unit of the variable.
        end: The value of the variable at which the segment ends.
    """

    direction: int
    slope: float
    end: float


def find_monotone_segments(points: pd.DataFrame, values: FloatArray) -> tuple[MonotoneSegment, ...]:
    """Divide the curve in `points` (columns `value` and `effect`) at its turning points, or else at its bends.

    The search for bends weights the curve by the density of the observed `values`. A constant curve gives an empty
    tuple.
    """
    x = points["value"].to_numpy(float)
    y = points["effect"].to_numpy()
    if len(x) < 2 or np.ptp(y) == 0:
        return ()
    turning_indices = _find_turning_indices(y)
    knot_indices = np.array([0, *turning_indices, len(x) - 1]) if turning_indices else _find_bends(x, y, values)
    changes = np.diff(y[knot_indices])
    slopes = changes / np.diff(x[knot_indices])
    directions = np.sign(slopes).astype(int)
    if not turning_indices:
        is_steep = np.abs(slopes) >= FLAT_SEGMENT_THRESHOLD * np.abs(slopes).max()
        is_large = np.abs(changes) >= FLAT_SEGMENT_THRESHOLD * np.ptp(y)
        directions *= (is_steep | is_large) & (directions == np.sign(y[-1] - y[0]))
    segments = list(map(MonotoneSegment, directions.tolist(), slopes.tolist(), x[knot_indices[1:]].tolist()))

    # Of each run of similar segments keep the last, which ends where the run does.
    run_ends = [segment for segment, following in pairwise(segments) if _are_distinct(segment, following)]
    return (*run_ends, segments[-1])


def _find_turning_indices(y: FloatArray) -> list[int]:
    """Return the indices of the alternating maxima and minima at which `y` reverses by `MIN_TURN_FRACTION`."""
    threshold = MIN_TURN_FRACTION * np.ptp(y)
    turning_indices = []
    direction = 0
    start = 0
    for index in range(1, len(y)):
        run = y[start : index + 1]
        if direction >= 0 and run.max() - y[index] >= threshold:
            start += int(run.argmax())
            direction = -1
        elif direction <= 0 and y[index] - run.min() >= threshold:
            start += int(run.argmin())
            direction = 1
        else:
            continue
        turning_indices.append(start)
    # The first entry is where the first move starts, which is not a reversal.
    return turning_indices[1:]


def _find_bends(x: FloatArray, y: FloatArray, values: FloatArray) -> IntArray:
    """Fit `y` on the grid `x` by a polyline with the fewest breakpoints that meet `MAX_UNEXPLAINED_FRACTION`.

    The grid points are weighted by the density of the variable's observed `values`.

    Returns:
        The grid indices of the breakpoints and of both ends.
    """
    scaled_x = (x - x[0]) / (x[-1] - x[0])
    nearest_indices = np.searchsorted((x[1:] + x[:-1]) / 2, values)
    density = np.bincount(nearest_indices, minlength=len(x)) / len(values)
    sqrt_weights = np.sqrt(density + UNIFORM_GRID_WEIGHT / len(x))
    weights = sqrt_weights**2
    total_squares = np.sum((sqrt_weights * (y - np.average(y, weights=weights))) ** 2)
    quantile_indices = np.unique(np.searchsorted(np.cumsum(weights) / np.sum(weights), BREAKPOINT_QUANTILES))
    candidates = quantile_indices[(quantile_indices > 0) & (quantile_indices < len(x) - 1)].tolist()

    def fit_breakpoints(breakpoints: tuple[int, ...]) -> tuple[float, list[int]]:
        knots = [0, *breakpoints, len(x) - 1]
        basis = np.array([np.interp(scaled_x, scaled_x[knots], indicator) for indicator in np.eye(len(knots))]).T
        heights = np.linalg.lstsq(basis * sqrt_weights[:, None], y * sqrt_weights)[0]
        return float(np.sum((sqrt_weights * (y - basis @ heights)) ** 2)), knots

    for breakpoint_count in range(min(MAX_BREAKPOINTS, len(candidates)) + 1):
        fits = map(fit_breakpoints, combinations(candidates, breakpoint_count))
        residual_squares, knots = min(fits, key=itemgetter(0))
        if residual_squares <= MAX_UNEXPLAINED_FRACTION * total_squares:
            break
    return np.array(knots)


def _are_distinct(first: MonotoneSegment, second: MonotoneSegment) -> bool:
    """Return whether `first` and `second` differ in direction or, unless flat, by a factor of two in slope."""
    if first.direction != second.direction:
        return True
    return first.direction != 0 and not 0.5 < first.slope / second.slope < 2
