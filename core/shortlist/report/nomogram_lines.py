"""The lines of a drawn nomogram: their titles, and the ticks that they may carry. No pixel is computed here."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
import pandas as pd

from shortlist.analysis.nomogram import MAX_AXIS_POINTS, UNLISTED_LEVEL, Nomogram, NomogramAxis
from shortlist.analysis.nomogram_ticks import compute_round_ticks
from shortlist.report.nomogram_outcomes import OutcomeScale, compute_outcome_scales
from shortlist.report.number_formats import format_number
from shortlist.terms.contrasts import is_year_range
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import FloatArray

# Values whose points differ by less than this share one tick.
POINTS_RESOLUTION = 0.5
MAX_SHARED_LEVELS = 8
# A tick has priority if interpolating across it would err by more points than this.
MAX_INTERPOLATED_POINTS = 0.75
_INVERSION_GRID_SIZE = 2001
_OUTCOME_STEPS = 10
# An outcome whose largest value exceeds its smallest by this factor gets ticks in each decade.
_MIN_LOG_TICK_RATIO = 8
# In order of priority.
_RISK_TICKS = np.array([500, 100, 900, 300, 700, 200, 800, 400, 600, 50, 950, 10, 990, 20, 980, 1, 999, 5]) / 1000


class LineKind(Enum):
    """The part of the nomogram that a line belongs to, from top to bottom."""

    POINTS = auto()
    VARIABLE = auto()
    TOTAL = auto()
    OUTCOME = auto()


@dataclass(frozen=True)
class Tick:
    """A `label` at `position`, a fraction of the axis width.

    Attributes:
        is_required: Whether it must be drawn. Any other tick can be interpolated, so it is dropped if space is short.
        is_detached: Whether it is no part of the line's scale, as for a missing value.
        is_below: Whether it belongs under the line, as it does after a turning point.
        can_flip: Whether it may take the other side although it is not required.
    """

    label: str
    position: float
    is_required: bool = False
    is_detached: bool = False
    is_below: bool = False
    can_flip: bool = False


@dataclass(frozen=True)
class NomogramLine:
    """One horizontal scale with a `title`, `ticks` in order of priority, and any `conditions` for using it.

    `is_alternative` is true if it continues the axis of the previous line, under other conditions.
    """

    kind: LineKind
    title: str
    ticks: list[Tick]
    conditions: tuple[str, ...] = ()
    is_alternative: bool = False


def format_tick_labels(values: pd.Series) -> list[str]:
    """Format the tick `values` of a nomogram axis. An empty string means that a bag-of-words token is absent."""

    def format_tick(value: str | float) -> str:
        if isinstance(value, str):
            return "any other value" if value == UNLISTED_LEVEL else value or "absent"
        return "missing" if pd.isna(value) else format_number(value, 6).replace(",", separator)

    separator = "" if values.dtype.kind == "f" and is_year_range(values.dropna().to_numpy()) else ","
    if values.dtype.kind == "M":
        values = values.dt.strftime("%Y-%m-%d")
    return [format_tick(value) for value in values]


def list_nomogram_lines(nomogram: Nomogram, horizons: tuple[float, ...]) -> list[NomogramLine]:
    """Return the lines of `nomogram` from top to bottom, with an outcome line for each of any `horizons`."""
    lines = [_build_ruler(LineKind.POINTS, "Points", compute_round_ticks(0, MAX_AXIS_POINTS, 10))]
    for axis in nomogram.axes:
        lines += _build_axis_lines(axis)
    lines.append(_build_ruler(LineKind.TOTAL, "Total points", nomogram.totals))
    totals = np.linspace(nomogram.totals[0], nomogram.totals[-1], _INVERSION_GRID_SIZE)
    for scale in compute_outcome_scales(nomogram, totals, horizons):
        conditions = (f"if {scale.condition}",) if scale.condition else ()
        is_alternative = bool(conditions) and lines[-1].title == scale.label
        lines.append(
            NomogramLine(LineKind.OUTCOME, scale.label, _build_outcome_ticks(scale), conditions, is_alternative)
        )
    return lines


def _build_ruler(kind: LineKind, title: str, values: FloatArray) -> NomogramLine:
    """Return a line of `kind` with `title`, whose evenly spaced `values` span the full width."""
    ticks = map(Tick, format_tick_labels(pd.Series(values)), np.linspace(0, 1, len(values)).tolist())
    return NomogramLine(kind, title, list(ticks))


def _build_axis_lines(axis: NomogramAxis) -> Iterator[NomogramLine]:
    """Yield the lines of `axis`: one for each value of any moderator, and more if a number turns twice."""
    name, *moderators = axis.values.columns
    conditions = pd.Series("", axis.values.index)
    for moderator in moderators:
        conditions[:] = [f"if {moderator} = {label}" for label in format_tick_labels(axis.values[moderator])]
    is_alternative = False
    for condition in conditions.unique():
        is_in_line = (conditions == condition).to_numpy()
        values = axis.values[name][is_in_line]
        points = axis.points[is_in_line]
        is_numeric = values.dtype.kind in "fM"
        segments = _build_number_ticks(values, points) if is_numeric else {"": _build_level_ticks(values, points)}
        for value_range, ticks in segments.items():
            yield NomogramLine(
                LineKind.VARIABLE, axis.focal_name, ticks, tuple(filter(None, [condition, value_range])), is_alternative
            )
            is_alternative = True


def _group_equal_points(points: FloatArray) -> list[list[int]]:
    """Split the indices of `points` into consecutive runs that each span less than `POINTS_RESOLUTION`."""
    runs: list[list[int]] = []
    for index in range(len(points)):
        if runs and np.ptp(points[[*runs[-1], index]]) < POINTS_RESOLUTION:
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs


def _build_level_ticks(levels: pd.Series, points: FloatArray) -> list[Tick]:
    """Return a tick for each of `levels` at its `points`. The largest group of equal levels may be "all others"."""
    order = np.argsort(points, kind="stable")
    labels = format_tick_labels(levels.iloc[order])
    positions = points[order] / MAX_AXIS_POINTS
    largest_run = max(_group_equal_points(points[order]), key=len)
    ticks = [Tick(label, position, is_required=True) for label, position in zip(labels, positions, strict=True)]
    if len(largest_run) > MAX_SHARED_LEVELS:
        ticks[largest_run[0] : largest_run[-1] + 1] = [Tick("all others", positions[largest_run].mean(), True)]
    return ticks


def _build_number_ticks(values: pd.Series, points: FloatArray) -> dict[str, list[Tick]]:
    """Return the ticks of the increasing `values` at `points`, for each line that they need.

    A line holds two monotone segments: one above it, and the next below. The keys state each line's range of values,
    and are empty if there is only one line.
    """
    is_missing = values.isna().to_numpy()
    missing_ticks = [
        Tick("missing", value / MAX_AXIS_POINTS, is_required=True, is_detached=True, is_below=True)
        for value in points[is_missing]
    ]
    labels = format_tick_labels(values[~is_missing])
    points = points[~is_missing]
    runs = _group_equal_points(points)
    run_labels = [" to ".join(dict.fromkeys([labels[run[0]], labels[run[-1]]])) for run in runs]
    positions = np.array([points[run].mean() for run in runs]) / MAX_AXIS_POINTS
    numbers = to_dense_columns(values[~is_missing].to_frame("value"), ["value"])[0]
    run_values = np.array([numbers[run].mean() for run in runs])
    turns = 1 + np.flatnonzero(np.diff(np.sign(np.diff(positions))))
    segment_ends = [0, *turns, len(runs) - 1]

    ticks_by_range = {}
    for offset in range(0, len(segment_ends) - 1, 2):
        ends = segment_ends[offset : offset + 3]
        bends = _find_bends(run_values, positions, ends)
        ticks = {
            index: Tick(
                run_labels[index],
                positions[index],
                is_required=index in ends,
                is_below=index > ends[1],
                can_flip=index in bends and ends[1] == ends[-1],
            )
            for index in range(ends[0], ends[-1] + 1)
        }
        bend_ticks = [ticks.pop(index) for index in bends]
        value_range = f"from {labels[runs[ends[0]][0]]} to {labels[runs[ends[-1]][-1]]}" if len(turns) > 1 else ""
        ticks_by_range[value_range] = [
            *bend_ticks,
            *_sort_by_roundness(list(ticks.values())),
            *(missing_ticks if offset == 0 else []),
        ]
    return ticks_by_range


def _find_bends(values: FloatArray, positions: FloatArray, ends: list[int]) -> list[int]:
    """Return the indices between `ends` without which `positions` cannot be interpolated from `values`.

    The most needed comes first, as in the Douglas-Peucker algorithm.
    """
    bends: list[int] = []
    indices = np.arange(ends[0], ends[-1] + 1)
    while True:
        kept = sorted({*ends, *bends})
        errors = np.abs(np.interp(values[indices], values[kept], positions[kept]) - positions[indices])
        if errors.max() * MAX_AXIS_POINTS <= MAX_INTERPOLATED_POINTS:
            return bends
        bends.append(int(indices[errors.argmax()]))


def _sort_by_roundness(ticks: list[Tick]) -> list[Tick]:
    """Return `ticks` with those first whose labels have the fewest significant digits, and then an even last one."""

    def rank_label(tick: Tick) -> tuple[int, bool]:
        digits = "".join(filter(str.isdigit, tick.label)).strip("0")
        return len(digits), digits.endswith(tuple("1379"))

    return sorted(ticks, key=rank_label)


def _build_outcome_ticks(scale: OutcomeScale) -> list[Tick]:
    """Return ticks at round values of `scale`, whose predictions are at evenly spaced totals."""
    predictions = scale.predictions
    low, high = predictions[[0, -1]]
    if scale.is_probability:
        # Many rows can have about the lowest risk, so that is labelled too, rounded up to one digit.
        unit = 10 ** np.floor(np.log10(max(low, _RISK_TICKS.min())))
        values = [value for value in (*_RISK_TICKS, np.ceil(low / unit) * unit) if low <= value <= high]
    elif 0 < _MIN_LOG_TICK_RATIO * low < high and predictions[len(predictions) // 2] < 0.4 * (low + high):
        decades = 10 ** np.arange(np.floor(np.log10(low)), np.log10(high))
        values = [value for value in np.outer([1, 2, 5, 3, 1.5, 7], decades).ravel() if low <= value <= high]
    else:
        values = []
    if len(values) < _OUTCOME_STEPS / 2:
        values += [value for value in compute_round_ticks(low, high, _OUTCOME_STEPS) if low <= value <= high]
    positions = np.interp(values, predictions, np.linspace(0, 1, len(predictions)))
    return [Tick(format_number(value, 6), position) for value, position in zip(values, positions, strict=True)]
