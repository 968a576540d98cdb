"""The AUC and the C-index with each row's influence on them, which gives DeLong's standard errors in O(n log n).

The AUC is the C-index of an outcome whose times are all equal, so one computation serves both.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit
from scipy.special import stdtrit

from shortlist.families.risk_sets import RiskSets
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.numba_cache import enable_disk_cache
from shortlist.validation.metrics import HeldOutPredictions, Metrics, build_interval

# The primary metrics that depend only on the order of the predictions.
RANK_METRICS = ("auc", "c_index")
# A smaller weight of comparable pairs, relative to the squared mean row weight, is round-off.
_MIN_RELATIVE_PAIR_WEIGHT = 1e-9

_jit: Any = njit(nogil=True)


class Concordance(NamedTuple):
    """A concordance `value`, and each row's `influence`: its weight times the derivative of `value` in that weight."""

    value: float
    influence: FloatArray


@enable_disk_cache
@_jit
def _sweep_prefixes(
    ranks: IntArray, weights: FloatArray, prefix_lengths: IntArray, query_ranks: IntArray, max_rank: int
) -> FloatArray:
    """Return, for each query, the sum of the first `prefix_lengths` of `weights` whose `ranks` are below `query_ranks`.

    Equal ranks count as a half. `prefix_lengths` must not decrease, and ranks are from 1 to `max_rank`.
    """
    fenwick_tree = np.zeros(max_rank + 1)
    sums = np.zeros(len(prefix_lengths))
    inserted_count = 0
    for query in range(len(prefix_lengths)):
        while inserted_count < prefix_lengths[query]:
            node = ranks[inserted_count]
            while node <= max_rank:
                fenwick_tree[node] += weights[inserted_count]
                node += node & -node
            inserted_count += 1
        for node in range(query_ranks[query] - 1, query_ranks[query] + 1):
            while node > 0:
                sums[query] += fenwick_tree[node] / 2
                node -= node & -node
    return sums


def _sum_earlier_weights(
    times: IntArray, ranks: IntArray, weights: FloatArray, query_times: IntArray, query_ranks: IntArray
) -> FloatArray:
    """Sum the `weights` whose `times` are before each of `query_times`, with shape (2, queries).

    The first sum is over the `ranks` below `query_ranks`, with ties as a half. The second is over all ranks.
    """
    order = np.argsort(times)
    query_order = np.argsort(query_times)
    prefix_lengths = np.searchsorted(times[order], query_times[query_order])
    max_rank = int(max(ranks.max(initial=1), query_ranks.max(initial=1)))
    sums = np.empty((2, len(query_times)))
    sums[0, query_order] = _sweep_prefixes(
        ranks[order], weights[order], prefix_lengths, query_ranks[query_order], max_rank
    )
    sums[1, query_order] = np.append(0, np.cumsum(weights[order]))[prefix_lengths]
    return sums


def compute_concordance_influence(y: FloatArray, scores: FloatArray, weights: FloatArray) -> Concordance:
    """Return the AUC or C-index of `scores` for the binary or survival outcome `y`, under the row `weights`.

    The value is NaN if no pair of rows is comparable.
    """
    risk_sets = RiskSets(y if y.ndim > 1 else np.column_stack([np.zeros(len(y)), y]))
    is_event = risk_sets.status > 0
    time_index = np.empty(len(y), np.int64)
    time_index[risk_sets.order] = risk_sets.time_index
    # A row outlives the events from `starts` up to `stops`. A censored row outlives those at its own time.
    starts = risk_sets.first_time_index
    stops = time_index + ~is_event
    ranks = np.unique(scores, return_inverse=True)[1] + 1

    events = (time_index[is_event], ranks[is_event], weights[is_event])
    lower, comparable = _sum_earlier_weights(*events, stops, ranks) - _sum_earlier_weights(*events, starts, ranks)
    concordant = comparable - lower
    event_queries = (time_index[is_event] + 1, ranks[is_event])
    entered = _sum_earlier_weights(starts, ranks, weights, *event_queries)
    at_risk = entered - _sum_earlier_weights(stops, ranks, weights, *event_queries)
    concordant[is_event] += at_risk[0]
    comparable[is_event] += at_risk[1]

    # Each pair has now been counted for both of its rows.
    pair_weight = weights @ comparable / 2
    if pair_weight <= _MIN_RELATIVE_PAIR_WEIGHT * weights.mean() ** 2:
        return Concordance(np.nan, np.zeros(len(y)))
    value = float(weights @ concordant / 2 / pair_weight)
    return Concordance(value, weights * (concordant - value * comparable) / pair_weight)


def average_fold_concordance(predictions: HeldOutPredictions, scores: FloatArray) -> Concordance:
    """Return the concordance of `scores` within each fold of `predictions`, averaged as the primary metric is."""
    influence = np.zeros(len(scores))
    weighted_sum = 0.0
    total_weight = 0.0
    for rows in predictions.rows_by_fold:
        fold = compute_concordance_influence(predictions.y[rows], scores[rows], predictions.weights[rows])
        if not np.isnan(fold.value):
            fold_weight = float(predictions.weights[rows].sum())
            influence[rows] = fold_weight * fold.influence
            weighted_sum += fold_weight * fold.value
            total_weight += fold_weight
    if not total_weight:
        return Concordance(np.nan, influence)
    return Concordance(weighted_sum / total_weight, influence / total_weight)


def compute_influence_interval(predictions: HeldOutPredictions, name: str, estimate: Concordance) -> Metrics:
    """Return `estimate` as the metric `name`, with its standard error and 95% interval.

    The influences are summed within each independent unit of `predictions` (Obuchowski, 1997).
    """
    unit_influence = np.bincount(predictions.assign_independent_units(), estimate.influence)
    df = len(unit_influence) - 1
    se = np.sqrt(unit_influence @ unit_influence * (df + 1) / df) if df and not np.isnan(estimate.value) else np.nan
    return build_interval(name, estimate.value, float(se), stdtrit(df, 0.975))
