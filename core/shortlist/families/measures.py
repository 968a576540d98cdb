"""Measures of held-out performance, by which cross-validation chooses λ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# glmnet's lower bound on held-out probabilities, so that one confident error cannot dominate the CV curve.
MIN_PROBABILITY = 1e-5


@dataclass(frozen=True)
class Measure:
    """A performance measure.

    Attributes:
        name: The value of the `measure` setting.
        label: The name that users see.
        score: A function of `y`, `eta` and `weights` that returns one value for each model in `eta`.
        sign: 1 if lower is better, or -1 if higher is better.
    """

    name: str
    label: str
    score: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
    sign: int = 1

    def score_held_out(
        self, y: FloatArray, predict: Callable[[IntArray], FloatArray], weights: FloatArray, test_mask: BoolArray
    ) -> FloatArray:
        """Return each model's score on the rows in `test_mask`.

        `y` and `weights` cover all rows, and `predict` maps row indices to linear predictors.
        """
        rows = np.flatnonzero(test_mask)
        return self.score(y[rows], predict(rows), weights[rows])


class DifferenceMeasure(Measure):
    """Scores held-out rows as the loss on all rows minus the loss on the training rows.

    This is for a loss that is not a sum over rows (Verweij and van Houwelingen, 1993). It is stable even if a fold has
    too few events to be scored alone.
    """

    def score_held_out(
        self, y: FloatArray, predict: Callable[[IntArray], FloatArray], weights: FloatArray, test_mask: BoolArray
    ) -> FloatArray:
        eta = predict(np.arange(len(y)))
        train_weights = weights * ~test_mask
        train_loss = self.score(y, eta, train_weights) * train_weights.sum() if train_weights.any() else 0.0
        total_loss = self.score(y, eta, weights) * weights.sum()
        return (total_loss - train_loss) / weights[test_mask].sum()


def compute_error_rate(y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the fraction, under `weights`, of the binary `y` that the sign of the log odds `eta` misclassifies."""
    return ((eta > 0) != (y > 0)) @ weights / weights.sum()


def compute_auc(y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the area under the ROC curve for each model in `eta`, or NaN if `y` has only one class.

    It is the probability that an event has a higher `eta` than a non-event, with ties counted as a half. Each
    pair of rows counts with the product of their `weights`.
    """
    is_event = y > 0
    event_weights = weights[is_event]
    nonevent_weights = weights[~is_event]
    pair_weight = event_weights.sum() * nonevent_weights.sum()
    areas = []
    for scores in np.atleast_2d(eta):
        event_scores = scores[is_event]
        nonevent_scores = scores[~is_event]
        order = np.argsort(nonevent_scores)
        sorted_scores = nonevent_scores[order]
        cumulative_weight = np.append(0, np.cumsum(nonevent_weights[order]))
        weight_below = cumulative_weight[np.searchsorted(sorted_scores, event_scores, "left")]
        weight_at_or_below = cumulative_weight[np.searchsorted(sorted_scores, event_scores, "right")]
        areas.append((weight_below + weight_at_or_below) @ event_weights / (2 * pair_weight) if pair_weight else np.nan)
    return np.reshape(areas, eta.shape[:-1])
