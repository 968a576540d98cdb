"""The Cox partial likelihood, its gradient and Harrell's C, from cumulative sums over the risk sets.

With d events at one time, Efron's approximation gives the l-th event (from 0) a denominator of the risk set's total
risk minus l/d of those events' risk; l/d is called the tie fraction here. Tied events each count with their mean
weight, as in Therneau and Grambsch (2000).

Each stratum has its own times, and the strata are laid end to end on one time axis. A row is at risk over a range of
that axis. A segment is a run of times that no row's range leaves, and the cumulative sums restart in each.
"""

from typing import Any, NamedTuple
from weakref import WeakValueDictionary, finalize

import numpy as np
from numba import njit

from shortlist.families.survival_outcome import ENTRY, EVENT, STRATUM, TIME, is_right_censored
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.numba_cache import enable_disk_cache

_jit: Any = njit(nogil=True, error_model="numpy")
# Within this bound on the linear predictor, the squares of the risks and of their inverses are finite.
MAX_LOG_RISK = 150.0
_live_risk_sets: WeakValueDictionary[tuple[Any, ...], RiskSets] = WeakValueDictionary()


def compute_relative_risk(eta: FloatArray) -> FloatArray:
    """Return `exp(eta)`, with `eta` clipped to `MAX_LOG_RISK` in magnitude."""
    return np.exp(np.clip(eta, -MAX_LOG_RISK, MAX_LOG_RISK))


@enable_disk_cache
@_jit
def _accumulate_risk_sets(
    order: IntArray,
    starts: IntArray,
    event_ends: IntArray,
    entry_order: IntArray,
    entry_starts: IntArray,
    is_segment_start: BoolArray,
    weights: FloatArray,
    risk: FloatArray,
    expected_events: FloatArray,
    denominators: FloatArray,
) -> None:
    """Fill `expected_events` (in row order) and each event's `denominators` (in time order) for every model in `risk`.

    `order`, `starts` and `event_ends` are as in `RiskSets`, and `entry_order`, `entry_starts` and `is_segment_start`
    as in `RowEntries`. `weights` has one row, or one per model. An `expected_events` with no rows is skipped.
    """
    time_count = len(event_ends)
    has_entries = len(entry_order) > 0
    hazard_increments = np.empty(time_count)
    tie_corrections = np.empty(time_count)  # the part of an increment that does not apply to that time's own events
    hazard_before_entry = np.empty(len(entry_order))
    for model in range(len(risk)):
        row_weights = weights[model % len(weights)]
        row_risk = risk[model]
        total_risk = 0.0
        for t in range(time_count - 1, -1, -1):
            if has_entries and t + 1 < time_count:  # remove the rows that are first at risk at the next time
                for position in range(entry_starts[t + 1], entry_starts[t + 2]):
                    total_risk -= row_weights[entry_order[position]] * row_risk[entry_order[position]]
                if is_segment_start[t + 1] or total_risk < 0:
                    total_risk = 0.0
            if starts[t + 1] - starts[t] == 1:  # a fast path: without ties, the loops below would dominate
                position = starts[t]
                row = order[position]
                total_risk += row_weights[row] * row_risk[row]
                denominators[model, position] = total_risk
                hazard_increments[t] = row_weights[row] * (event_ends[t] - position) / max(total_risk, 1e-300)
                tie_corrections[t] = 0.0
                continue
            for position in range(event_ends[t], starts[t + 1]):
                total_risk += row_weights[order[position]] * row_risk[order[position]]
            event_count = 0
            event_weight = event_risk = 0.0
            for position in range(starts[t], event_ends[t]):
                row = order[position]
                event_count += row_weights[row] > 0
                event_weight += row_weights[row]
                event_risk += row_weights[row] * row_risk[row]
            total_risk += event_risk
            fraction_step = 1.0 / event_count if event_count > 1 else 1.0
            tie_fraction = increment = correction = 0.0
            for position in range(starts[t], event_ends[t]):
                if row_weights[order[position]] > 0:
                    denominators[model, position] = total_risk - tie_fraction * event_risk
                    event_increment = event_weight * fraction_step / denominators[model, position]
                    increment += event_increment
                    correction += tie_fraction * event_increment
                    tie_fraction += fraction_step
            hazard_increments[t] = increment
            tie_corrections[t] = correction

        if len(expected_events) == 0:
            continue
        cumulative_hazard = 0.0
        for t in range(time_count):
            if has_entries:
                if is_segment_start[t]:
                    cumulative_hazard = 0.0
                for position in range(entry_starts[t], entry_starts[t + 1]):
                    hazard_before_entry[entry_order[position]] = cumulative_hazard
            cumulative_hazard += hazard_increments[t]
            for position in range(starts[t], starts[t + 1]):
                row = order[position]
                hazard = cumulative_hazard - tie_corrections[t] if position < event_ends[t] else cumulative_hazard
                if has_entries:
                    hazard = max(hazard - hazard_before_entry[row], 0.0)
                expected_events[model, row] = row_weights[row] * row_risk[row] * hazard


class RowEntries(NamedTuple):
    """The rows in order of their first time at risk. The arrays are empty if every row is at risk from the start.

    Attributes:
        order: The row at each sorted position.
        starts: The rows that are first at risk at time t occupy the positions from `starts[t]` up to `starts[t + 1]`.
        is_segment_start: Whether no row is at risk both at each time and at the previous one.
    """

    order: IntArray
    starts: IntArray
    is_segment_start: BoolArray


class RiskSets:
    """A survival outcome sorted by stratum and time, with events before the rows that are censored at the same time.

    Attributes:
        status: 1 for an event or 0 for censoring, in row order.
        order: The row at each sorted position.
        times: The distinct times of each stratum in turn, in increasing order.
        strata: The stratum of each of `times`.
        time_index: The index into `times` of each sorted position.
        starts: Time t occupies the positions from `starts[t]` up to `starts[t + 1]`.
        event_ends: The events of time t occupy the positions from `starts[t]` up to `event_ends[t]`.
        first_time_index: The index into `times` of each row's first time at risk, in row order.
        entries: The rows sorted by `first_time_index`.
    """

    def __init__(self, y: FloatArray) -> None:
        self.status = y[:, EVENT].copy()
        # NumPy orders complex numbers lexicographically, so one key represents a (stratum, time) pair.
        keys = y[:, TIME] if is_right_censored(y) else y[:, STRATUM] + 1j * y[:, TIME]
        self.order = np.lexsort((-self.status, keys))
        sorted_keys = keys[self.order]
        is_new_time = np.append(True, sorted_keys[1:] != sorted_keys[:-1])
        distinct_keys = sorted_keys[is_new_time]
        self.time_index = np.cumsum(is_new_time) - 1
        self.starts = np.append(np.flatnonzero(is_new_time), len(y))
        event_counts = np.add.reduceat(self.status[self.order], self.starts[:-1]).astype(np.int64)
        self.event_ends = self.starts[:-1] + event_counts
        if is_right_censored(y):
            self.times, self.strata = distinct_keys, np.zeros(len(distinct_keys))
            self.first_time_index = np.zeros(len(y), np.int64)
        else:
            self.times, self.strata = distinct_keys.imag, distinct_keys.real
            self.first_time_index = np.searchsorted(distinct_keys, y[:, STRATUM] + 1j * y[:, ENTRY], "right")
        self.entries = self._sort_entries()

    @classmethod
    def from_outcome(cls, y: FloatArray) -> RiskSets:
        """Return the risk sets of `y`, reusing those of any equal outcome that still exists."""
        key = (y.shape, y.dtype, y.tobytes())
        risk_sets = _live_risk_sets.get(key)
        if risk_sets is None:
            risk_sets = _live_risk_sets[key] = cls(y)
            finalize(y, id, risk_sets)  # keeps them for as long as `y` exists
        return risk_sets

    def _sort_entries(self) -> RowEntries:
        """Sort the rows by `first_time_index`."""
        if not self.first_time_index.any():
            return RowEntries(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, bool))
        entry_starts = np.append(0, np.cumsum(np.bincount(self.first_time_index, minlength=len(self.times))))
        # At a segment's start, as many rows have entered as have left.
        return RowEntries(np.argsort(self.first_time_index), entry_starts, (entry_starts == self.starts)[:-1])

    def accumulate_risk(
        self, eta: FloatArray, weights: FloatArray, needs_expected: bool = True
    ) -> tuple[FloatArray, FloatArray]:
        """Return the expected events (row order) and Efron's denominators (time order) at `eta`, as (models, rows).

        Denominators are defined only at events with positive `weights`. The first array is empty unless
        `needs_expected`.
        """
        risk = np.ascontiguousarray(compute_relative_risk(eta).reshape(-1, len(self.order)))
        model_weights = np.array(weights, float, order="C", ndmin=2)
        expected_events = np.empty((len(risk) if needs_expected else 0, risk.shape[1]))
        denominators = np.empty(risk.shape)
        _accumulate_risk_sets(
            self.order, self.starts, self.event_ends, *self.entries, model_weights, risk, expected_events, denominators
        )
        return expected_events, denominators

    def compute_martingale_residuals(self, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return each row's observed minus expected events, times `weights`: the log-likelihood's gradient in `eta`."""
        expected_events, _ = self.accumulate_risk(eta, weights)
        return weights * self.status - expected_events.reshape(eta.shape)

    def describe_events(self, weights: FloatArray) -> tuple[IntArray, FloatArray, FloatArray, FloatArray]:
        """Return four arrays over the events that have positive `weights`, in time order.

        They are the sorted position, the tie fraction, and the mean and the total weight of the events at that time.
        """
        event_weights = (weights * self.status)[self.order]
        positions = np.flatnonzero(event_weights)
        time_index = self.time_index[positions]
        counts_by_time = np.bincount(time_index)
        tie_counts = counts_by_time[time_index]
        total_weights = np.bincount(time_index, event_weights[positions])[time_index]
        earlier_event_counts = (np.cumsum(counts_by_time) - counts_by_time)[time_index]
        tie_fractions = (np.arange(len(positions)) - earlier_event_counts) / tie_counts
        return positions, tie_fractions, total_weights / tie_counts, total_weights

    def compute_saturated_log_likelihood(self, weights: FloatArray) -> float:
        """Return the log partial likelihood under `weights` if at each time only its own events had any risk."""
        _, tie_fractions, mean_weights, total_weights = self.describe_events(weights)
        return float(-mean_weights @ np.log(total_weights * (1 - tie_fractions)))

    def compute_deviance(self, eta: FloatArray, weights: FloatArray, use_efron: bool = True) -> FloatArray:
        """Return the partial likelihood deviance of each model in `eta`, under the row `weights`.

        Unless `use_efron`, Breslow's approximation applies, in which tied events all have the first one's denominator.
        """
        positions, tie_fractions, event_weights, total_weights = self.describe_events(weights)
        if use_efron:
            saturated = self.compute_saturated_log_likelihood(weights)
        else:
            is_first = tie_fractions == 0
            positions = positions[is_first]
            event_weights = total_weights[is_first]
            saturated = float(-event_weights @ np.log(event_weights))
        _, denominators = self.accumulate_risk(eta, weights, needs_expected=False)
        log_denominators = np.log(denominators.take(positions, axis=1)) @ event_weights
        log_numerators = np.clip(eta, -MAX_LOG_RISK, MAX_LOG_RISK) @ (weights * self.status)
        return 2 * (saturated - log_numerators + log_denominators.reshape(eta.shape[:-1]))


@enable_disk_cache
@_jit
def _compute_rank_concordance(
    order: IntArray,
    starts: IntArray,
    event_ends: IntArray,
    entry_order: IntArray,
    entry_starts: IntArray,
    is_segment_start: BoolArray,
    weights: FloatArray,
    ranks: IntArray,
) -> float:
    """Return Harrell's C for the risk `ranks` (from 1), or NaN if no pair is comparable.

    The loop runs backwards in time, and keeps the `weights` of the rows that outlive the current ones in a Fenwick tree
    indexed by rank. `order`, `starts` and `event_ends` are as in `RiskSets`, and `entry_order`, `entry_starts` and
    `is_segment_start` as in `RowEntries`.
    """
    tree = np.zeros(len(order) + 1)
    inserted_weight = comparable_weight = concordant_weight = 0.0
    for t in range(len(event_ends) - 1, -1, -1):
        # Rows censored at this time outlive its events, so they are inserted first.
        for start, stop, are_events in ((event_ends[t], starts[t + 1], False), (starts[t], event_ends[t], True)):
            if are_events:
                for row in order[start:stop]:
                    comparable_weight += weights[row] * inserted_weight
                    for node in (ranks[row] - 1, ranks[row]):  # lower ranks count in both halves, and ties in one
                        while node > 0:
                            concordant_weight += weights[row] * tree[node] / 2
                            node -= node & -node
            for row in order[start:stop]:
                inserted_weight += weights[row]
                node = ranks[row]
                while node < len(tree):
                    tree[node] += weights[row]
                    node += node & -node
        if len(entry_order):
            for row in entry_order[entry_starts[t] : entry_starts[t + 1]]:
                inserted_weight -= weights[row]
                node = ranks[row]
                while node < len(tree):
                    tree[node] -= weights[row]
                    node += node & -node
            if is_segment_start[t]:  # discard the round-off, which would count as a comparable pair
                inserted_weight = 0.0
    return concordant_weight / comparable_weight if comparable_weight else np.nan


def compute_concordance(y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
    """Return Harrell's C for each model in `eta`, with pairs weighted by the product of their `weights`.

    It is the probability that, of two rows in one risk set of `y`, the one with the event has the higher risk.
    """
    risk_sets = RiskSets.from_outcome(y)
    weights = np.array(weights, float)
    concordances = []
    for model_eta in eta.reshape(-1, len(y)):
        ranks = np.unique(model_eta, return_inverse=True)[1] + 1
        concordances.append(
            _compute_rank_concordance(
                risk_sets.order, risk_sets.starts, risk_sets.event_ends, *risk_sets.entries, weights, ranks
            )
        )
    return np.reshape(concordances, eta.shape[:-1])
