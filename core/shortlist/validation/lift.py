"""The Kolmogorov-Smirnov statistic, cumulative gains and lift of held-out predictions of a binary outcome."""

import numpy as np
import pandas as pd

from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.validation.metrics import KS, HeldOutPredictions, Metrics, compute_jackknife_intervals

DECILE_COUNT = 10


def _rank_from_highest(predictions: HeldOutPredictions) -> IntArray:
    """Return the dense rank of each pooled score of `predictions`, with 0 for the highest."""
    return np.unique(-predictions.compute_pooled_scores(), return_inverse=True)[1]


def _accumulate_fractions(ranks: IntArray, weights: FloatArray) -> FloatArray:
    """Return 0, followed by the fraction of `weights` at or before each of the dense `ranks`."""
    return np.append(0, np.cumsum(np.bincount(ranks, weights))) / weights.sum()


def estimate_ks_statistic(predictions: HeldOutPredictions) -> Metrics:
    """Return `ks`: the largest distance between the score distributions of the events and non-events in `predictions`.

    The folds are pooled, because a maximum within each small fold would be biased upward.
    """
    ranks = _rank_from_highest(predictions)

    def compute_statistic(omitted_block: int) -> Metrics:
        weights = predictions.weights * (predictions.block_id != omitted_block)
        events = _accumulate_fractions(ranks, weights * predictions.y)
        non_events = _accumulate_fractions(ranks, weights * (1 - predictions.y))
        return {KS: float(np.abs(events - non_events).max())}

    return compute_jackknife_intervals(predictions, compute_statistic)


def compute_gains(predictions: HeldOutPredictions, fractions: FloatArray) -> FloatArray:
    """Return the fraction of the events of `predictions` among each of `fractions` of its highest-scoring rows.

    Rows with tied scores share their events evenly.
    """
    ranks = _rank_from_highest(predictions)
    row_fractions = _accumulate_fractions(ranks, predictions.weights)
    return np.interp(fractions, row_fractions, _accumulate_fractions(ranks, predictions.weights * predictions.y))


def compute_lift_table(predictions: HeldOutPredictions) -> pd.DataFrame:
    """Return the `event_rate`, `lift`, `cumulative_lift` and cumulative `gain` of each decile of `predictions`.

    Decile 1 has the highest scores. The lift is the event rate divided by that of all the rows.
    """
    fractions = np.linspace(0, 1, DECILE_COUNT + 1)
    gains = compute_gains(predictions, fractions)
    lift = np.diff(gains) * DECILE_COUNT
    columns = {
        "event_rate": lift * np.average(predictions.y, weights=predictions.weights),
        "lift": lift,
        "cumulative_lift": gains[1:] / fractions[1:],
        "gain": gains[1:],
    }
    return pd.DataFrame(columns, pd.RangeIndex(1, DECILE_COUNT + 1, name="decile"))
