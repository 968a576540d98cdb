"""Round times at which a survival model predicts, for forms that must not hold its event times."""

from dataclasses import replace

import numpy as np

from shortlist.model.absolute_risk import BaselineHazard
from shortlist.utils.arrays import FloatArray

_MAX_EVEN_STEPS = 12
# The unit of time is unknown. These are the usual horizons in days and in months, each keyed by the range of the
# longest follow-up for which that unit is plausible.
_CALENDAR_HORIZONS = {(120, np.inf): (30, 90, 180, 365, 730, 1096, 1826, 3652), (24, 600): (6, 12, 24, 36, 60, 120)}


def list_round_horizons(hazard: BaselineHazard) -> list[float]:
    """Return increasing round times within the follow-up of `hazard`. There is at least one."""
    first_time = float(hazard.pooled[0, 0])
    last_time = hazard.max_time
    span = last_time - first_time or last_time or 1.0
    magnitude = 10 ** np.floor(np.log10(span / _MAX_EVEN_STEPS))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if span <= factor * magnitude * _MAX_EVEN_STEPS)
    even_times = step * np.arange(first_time // step, last_time // step + 2)
    calendar_times = [
        time for (low, high), times in _CALENDAR_HORIZONS.items() if low < last_time <= high for time in times
    ]
    times = {float(f"{time:.12g}") for time in (*even_times, *calendar_times)}
    return sorted(time for time in times if first_time <= time <= last_time) or [last_time]


def choose_default_horizon(hazard: BaselineHazard) -> float:
    """Return the one of `list_round_horizons(hazard)` that is nearest to the median of the event times."""
    median_time = np.median(hazard.pooled[:, 0])
    return min(list_round_horizons(hazard), key=lambda time: abs(time - median_time))


def round_event_times(hazard: BaselineHazard, times: list[float]) -> BaselineHazard:
    """Return `hazard` with each event time rounded up to one of the increasing `times`, and none after the last.

    A risk is unchanged if its horizon and its entry time are among `times`.
    """

    def round_table(table: FloatArray) -> FloatArray:
        table = table[table[:, 0] <= times[-1]]
        table[:, 0] = np.take(times, np.searchsorted(times, table[:, 0]))
        if hazard.competing_slopes is None:  # the cumulative incidence depends on the order of the two causes
            table = table[np.diff(table[:, 0], append=np.inf) > 0]
        return table

    pooled = round_table(hazard.pooled)
    return replace(
        hazard,
        pooled=np.vstack([pooled, np.append(np.inf, hazard.pooled[-1, 1:])]),
        by_stratum={code: round_table(table) for code, table in hazard.by_stratum.items()},
    )
