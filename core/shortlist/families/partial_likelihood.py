"""The information, residuals and baseline hazard of one Cox model. `risk_sets` defines the terms used here."""

from copy import copy
from functools import cached_property

import numpy as np
from numba import njit

from shortlist.families.risk_sets import RiskSets, compute_relative_risk
from shortlist.families.survival_outcome import EVENT
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix
from shortlist.utils.numba_cache import enable_disk_cache


@enable_disk_cache
@njit(nogil=True)
def _accumulate_by_segment(values: FloatArray, segments: IntArray, is_reversed: bool) -> FloatArray:
    """Return the cumulative sums of `values` (times, k) within each of `segments`, from its end if `is_reversed`."""
    sums = values.copy()
    step = -1 if is_reversed else 1
    for count in range(1, len(sums)):
        t = len(sums) - 1 - count if is_reversed else count
        if segments[t] == segments[t - step]:
            for column in range(sums.shape[1]):
                sums[t, column] += sums[t - step, column]
    return sums


def _take_by_number(values_by_time: FloatArray, numbers: IntArray) -> FloatArray:
    """Return `values_by_time` (times, k) at the 1-based indices `numbers`, or 0 for a number of 0, as (k, numbers)."""
    return np.vstack([np.zeros(values_by_time.shape[1]), values_by_time])[numbers].T


class PartialLikelihood:
    """The derivatives and residuals of the partial likelihood, for one model with the linear predictor `eta`.

    Attributes:
        risk_sets: The sorted outcome.
        event_weights: Each row's weight if it has an event, or else 0.
        risk: Each row's weight times its relative risk.
        expected_events: Each row's weighted expected number of events.
        times: The times at which an event has a positive weight, for each stratum in turn.
        strata: The stratum of each of `times`.
        last_time_number: For each row, the 1-based index of the last of `times` at which it is at risk, or else 0.
    """

    def __init__(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> None:
        self.risk_sets = RiskSets.from_outcome(y)
        self.event_weights = weights * y[:, EVENT]
        self.risk = weights * compute_relative_risk(eta)
        (self.expected_events,), (denominators,) = self.risk_sets.accumulate_risk(eta, weights)
        # The private arrays have one element per event.
        positions, self._tie_fractions, self._mean_weights, _ = self.risk_sets.describe_events(weights)
        self._denominators = denominators[positions]
        event_times, self._time_index = np.unique(self.risk_sets.time_index[positions], return_inverse=True)
        self.times = self.risk_sets.times[event_times]
        self.strata = self.risk_sets.strata[event_times]
        self._segments = np.zeros(len(event_times), np.int64)
        self.last_time_number = np.empty(len(y), np.int64)
        self.last_time_number[self.risk_sets.order] = np.searchsorted(event_times, self.risk_sets.time_index, "right")
        # For each row, the 1-based index of the last time in its segment that precedes its entry, or else 0.
        self._entry_time_number = np.zeros(len(y), np.int64)
        if len(self.risk_sets.entries.order):
            self._segments = np.cumsum(self.risk_sets.entries.is_segment_start)[event_times]
            entry_number = np.searchsorted(event_times, self.risk_sets.first_time_index)
            self.last_time_number[self.last_time_number == entry_number] = 0
            segment_by_number = np.append(0, self._segments)
            is_same_segment = segment_by_number[entry_number] == segment_by_number[self.last_time_number]
            self._entry_time_number = entry_number * is_same_segment

    def reweight_times(self, time_weights: FloatArray) -> PartialLikelihood:
        """Return a copy with the same risk sets, and each time's events multiplied by its positive `time_weights`."""
        reweighted = copy(self)
        vars(reweighted).pop("_second_order_sums", None)
        reweighted._mean_weights = self._mean_weights * time_weights[self._time_index]
        reweighted.event_weights = self.event_weights * self._expand_to_rows(time_weights[:, None])[0]
        (hazard,) = self._sum_over_times_at_risk(reweighted._sum_event_terms(0, 1))
        (tie_correction,) = self._expand_to_rows(reweighted._sum_event_terms(1, 1))
        reweighted.expected_events = self.risk * np.maximum(hazard - tie_correction * self.risk_sets.status, 0)
        return reweighted

    def _sum_event_terms(self, fraction_power: int, denominator_power: int) -> FloatArray:
        """Sum one term per event by time, as (times, 1).

        The term is the event's weight, times its tie fraction raised to `fraction_power`, divided by its
        denominator raised to `denominator_power`.
        """
        terms = self._mean_weights * self._tie_fractions**fraction_power / self._denominators**denominator_power
        return np.bincount(self._time_index, terms, len(self.times)).astype(float)[:, None]

    @cached_property
    def _second_order_sums(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """`_sum_event_terms` over the squared denominator, for the tie fraction's powers 0, 1 and 2."""
        return self._sum_event_terms(0, 2), self._sum_event_terms(1, 2), self._sum_event_terms(2, 2)

    def _sum_risk_weighted_columns(self, x: ModelMatrix) -> tuple[FloatArray, FloatArray]:
        """Sum `risk` times the columns of `x` over each risk set and over its events, as (times, columns).

        Without ties the second sum is never needed, and is a single zero.
        """
        group_count = len(self.times) + 1
        changes = x.sum_by_group(self.last_time_number, self.risk, group_count)
        if self._entry_time_number.any():
            changes -= x.sum_by_group(self._entry_time_number, self.risk, group_count)
        risk_set_sums = _accumulate_by_segment(np.ascontiguousarray(changes[1:]), self._segments, True)
        if not self._tie_fractions.any():
            return risk_set_sums, np.zeros(1)
        event_risk = self.risk * self.risk_sets.status
        return risk_set_sums, x.sum_by_group(self.last_time_number, event_risk, group_count)[1:]

    def _expand_to_rows(self, values_by_time: FloatArray) -> FloatArray:
        """Give each row the `values_by_time` (times, k) of its last time at risk, or 0 if it has none, as (k, rows)."""
        return _take_by_number(values_by_time, self.last_time_number)

    def _sum_over_times_at_risk(self, values_by_time: FloatArray) -> FloatArray:
        """Sum `values_by_time` (times, k) over the times at which each row is at risk, as (k, rows)."""
        cumulative_sums = _accumulate_by_segment(np.ascontiguousarray(values_by_time), self._segments, False)
        sums = self._expand_to_rows(cumulative_sums)
        if self._entry_time_number.any():
            sums -= _take_by_number(cumulative_sums, self._entry_time_number)
        return sums

    def compute_information(self, x: ModelMatrix) -> FloatArray:
        """Return the observed information: the covariance of the columns of `x` in the risk set, summed over events."""
        risk_set_sums, event_sums = self._sum_risk_weighted_columns(x)
        constant, linear, quadratic = self._second_order_sums
        scaled_means = (risk_set_sums - linear / constant * event_sums) * np.sqrt(constant)
        information = x.compute_gram(self.expected_events) - scaled_means.T @ scaled_means
        if self._tie_fractions.any():
            has_ties = quadratic[:, 0] > 0
            tie_terms = (event_sums * np.sqrt(np.maximum(quadratic - linear**2 / constant, 0)))[has_ties]
            information -= tie_terms.T @ tie_terms
        return information

    def compute_schoenfeld_residuals(self, x: ModelMatrix) -> FloatArray:
        """Return the weighted values of `x` minus their risk-set means at each event, as (columns, rows); else 0."""
        risk_set_sums, event_sums = self._sum_risk_weighted_columns(x)
        weighted_means = self._sum_event_terms(0, 1) * risk_set_sums - self._sum_event_terms(1, 1) * event_sums
        means = weighted_means / self._sum_event_terms(0, 0)
        return (x.to_dense() - self._expand_to_rows(means)) * self.event_weights

    def compute_score_residuals(self, x: ModelMatrix) -> FloatArray:
        """Return the score residuals of `x` (Lin and Wei, 1989), with shape (columns, rows).

        Each is the row's Schoenfeld residual minus its expectation over the time that the row was at risk.
        """
        risk_set_sums, event_sums = self._sum_risk_weighted_columns(x)
        constant, linear, quadratic = self._second_order_sums
        integrated_means = self._sum_over_times_at_risk(constant * risk_set_sums - linear * event_sums)
        integrated_means -= (
            self._expand_to_rows(linear * risk_set_sums - quadratic * event_sums) * self.risk_sets.status
        )
        return self.compute_schoenfeld_residuals(x) - x.to_dense() * self.expected_events + self.risk * integrated_means

    def compute_hazard_increments(self) -> FloatArray:
        """Return the increment of the cumulative hazard at each of `times`, for a linear predictor of 0."""
        return self._sum_event_terms(0, 1)[:, 0]
