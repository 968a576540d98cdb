"""A credit scorecard: a binary model's points, scaled so that a fixed number of them doubles the odds."""

import math
from dataclasses import dataclass, replace

import numpy as np

from shortlist.analysis.nomogram import NomogramAxis, is_within_nomogram_limit, tabulate_points
from shortlist.families.glm import Binomial
from shortlist.selection.fitted import FittedSelection
from shortlist.settings import Settings
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback


@dataclass(frozen=True)
class ScoreScale:
    """The score is `base_score` at odds of `base_odds` against the event. `points_to_double` more doubles the odds."""

    points_to_double: float
    base_score: float
    base_odds: float

    @classmethod
    def from_settings(cls, settings: Settings) -> ScoreScale:
        """Return the scale that `settings` specifies."""
        return cls(settings.points_to_double, settings.base_score, settings.base_odds)

    @property
    def points_per_log_odds(self) -> float:
        return self.points_to_double / math.log(2)

    def compute_score(self, eta: FloatArray) -> FloatArray:
        """Return the score for `eta`, the log odds of the event."""
        return self.base_score - self.points_per_log_odds * (eta + math.log(self.base_odds))

    def compute_odds(self, scores: FloatArray) -> FloatArray:
        """Return the odds against the event at `scores`."""
        return self.base_odds * np.exp2((scores - self.base_score) / self.points_to_double)


@dataclass(frozen=True, eq=False)
class Scorecard:
    """A row's score on `scale` is `base_points` plus its points on each of `axes`, whose riskiest value has none.

    `score_range` is about the lowest and the highest score of the training rows.
    """

    scale: ScoreScale
    base_points: float
    axes: tuple[NomogramAxis, ...]
    score_range: tuple[float, float]


def has_scorecard(selection: FittedSelection) -> bool:
    """Return whether `selection` has a binary outcome, rows in memory, and few enough variables to tabulate."""
    is_binary = isinstance(selection.family, Binomial)
    return is_binary and selection.design.is_in_memory and is_within_nomogram_limit(selection.model)


def build_scorecard(selection: FittedSelection, progress: ProgressCallback) -> Scorecard | None:
    """Scale the penalized model of `selection` by its settings, or return None unless it `has_scorecard`.

    `progress` is unused.
    """
    if not has_scorecard(selection):
        return None
    model = selection.model
    frame = selection.design.get_training_columns(model.encoding.column_types)
    nomogram = tabulate_points(model, frame, is_exhaustive=True)
    scale = ScoreScale.from_settings(selection.settings)
    factor = scale.points_per_log_odds * nomogram.eta_per_point
    totals = np.array([sum(axis.points.max() for axis in nomogram.axes), *nomogram.totals[[-1, 0]]])
    base_points, low, high = scale.compute_score(nomogram.compute_linear_predictor(totals)).tolist()
    axes = tuple(replace(axis, points=factor * (axis.points.max() - axis.points)) for axis in nomogram.axes)
    return Scorecard(scale, base_points, axes, (low, high))
