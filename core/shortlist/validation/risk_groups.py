"""Held-out outcomes grouped by prediction: survival by risk group, and the confusion matrix."""

import numpy as np
import pandas as pd

from shortlist.families.survival_outcome import TIME, is_right_censored
from shortlist.inference.kaplan_meier import estimate_kaplan_meier
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.validation.decision_curve import choose_default_horizon
from shortlist.validation.metrics import PENALIZED_PREFIX, HeldOutPredictions

RISK_GROUP_LABELS = ("Low risk", "Middle risk", "High risk")


def assign_risk_groups(predictions: HeldOutPredictions) -> IntArray:
    """Return each row's tertile of risk score within its fold of `predictions`, as an index of `RISK_GROUP_LABELS`.

    Scores from different folds are not comparable (Simon et al., 2011). Tied scores share a group, so a fold with no
    selected variables is entirely in the middle group. With strata or competing events, the linear predictor does not
    determine the risk, so the score is the predicted risk by the default horizon.
    """
    scores = predictions.etas[PENALIZED_PREFIX]
    if predictions.has_horizon and not is_right_censored(predictions.y):
        scores = predictions.predict_risk(choose_default_horizon(predictions))
    scores_by_fold = pd.Series(scores).groupby(predictions.fold_id)
    scaled_ranks = len(RISK_GROUP_LABELS) * (scores_by_fold.rank() - 0.5) / scores_by_fold.transform("size")
    return scaled_ranks.to_numpy().astype(np.int64)


def estimate_group_survival(predictions: HeldOutPredictions, times: FloatArray) -> pd.DataFrame:
    """Return the Kaplan-Meier estimates at `times` for each risk `group` of `predictions`.

    With competing events, they are one minus the cumulative incidence. They are NaN after a group's follow-up.
    """
    groups = assign_risk_groups(predictions)
    curves = []
    for group in np.unique(groups):
        in_group = groups == group
        curve = estimate_kaplan_meier(predictions.y[in_group], predictions.weights[in_group], times)
        is_after_follow_up = (times > predictions.y[in_group, TIME].max()) & (curve["survival"] > 0)
        curve.loc[is_after_follow_up, ["survival", "low", "high"]] = np.nan
        curves.append(curve.assign(group=RISK_GROUP_LABELS[group]))
    return pd.concat(curves, ignore_index=True)


def compute_confusion_matrix(predictions: HeldOutPredictions) -> pd.DataFrame:
    """Return the weighted row counts of `predictions` by actual class (index) and most probable class (columns)."""
    levels = pd.Index(predictions.family.levels)
    predicted_class = predictions.predict_mean().argmax(axis=0)
    cell_index = predictions.y.astype(np.int64) * len(levels) + predicted_class
    counts = np.bincount(cell_index, predictions.weights, len(levels) ** 2).reshape(len(levels), -1)
    return pd.DataFrame(counts, levels.rename("actual"), levels.rename("predicted"))
