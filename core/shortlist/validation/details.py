"""The analyses that need only held-out predictions: subgroups, paired comparisons, horizons and lift.

Nested cross-validation, the holdout set and external validation all call `compute_details`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.messages.errors import InputError
from shortlist.settings import VALIDATION_COLUMN_SETTINGS, VALIDATION_SETTINGS, Settings
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.decision_curve import (
    HORIZON,
    choose_default_class,
    choose_default_horizon,
    compute_horizon_metrics,
)
from shortlist.validation.horizons import choose_horizons, evaluate_horizons, is_within_follow_up
from shortlist.validation.lift import compute_lift_table, estimate_ks_statistic
from shortlist.validation.metrics import HeldOutMetrics, HeldOutPredictions
from shortlist.validation.paired_comparison import (
    PairedComparison,
    compare_with_forced_variables,
    compare_with_score,
    read_scores,
)
from shortlist.validation.subgroups import SubgroupAnalysis, assign_subgroups, evaluate_subgroups


@dataclass(frozen=True)
class ValidationRequest:
    """The optional parts of a validation. `by`, `compare_with` and `horizons` are as in `Settings`.

    Attributes:
        horizon: The time to which the keys `auc` and `brier` refer. By default, the median event time or, if
            that is not among `horizons`, the middle one.
        code_columns: The columns whose numbers identify levels.
    """

    by: str | None = None
    compare_with: str | None = None
    horizons: tuple[float, ...] = ()
    horizon: float | None = None
    code_columns: Collection[str | None] = ()

    def __post_init__(self) -> None:
        settings = Settings(target="", by=self.by, compare_with=self.compare_with, horizons=self.horizons)
        for name in VALIDATION_SETTINGS:  # `Settings` validates and normalizes them
            object.__setattr__(self, name, getattr(settings, name))

    @classmethod
    def from_design(cls, design: Design, settings: Settings) -> Self:
        """Return the request of `settings`. The effective settings of `design` say which columns hold codes."""
        roles = design.settings
        code_columns = (*roles.categories, *roles.fixed_effects, roles.group, roles.strata, roles.fold_column)
        return cls(settings.by, settings.compare_with, settings.horizons, code_columns=code_columns)

    @property
    def columns(self) -> list[str]:
        """The names of the columns that the request reads."""
        return [name for name in (self.by, self.compare_with) if name is not None]


@dataclass(frozen=True, eq=False)
class ValidationDetails:
    """The results of `compute_details` that are not single metrics.

    Attributes:
        comparisons: The comparisons with the score and with the forced variables, where those exist.
        horizons: For survival, the output of `evaluate_horizons`.
        omitted_horizons: The requested horizons that are outside follow-up.
        lift: For a binary outcome, the output of `compute_lift_table`.
    """

    subgroups: SubgroupAnalysis | None = None
    comparisons: list[PairedComparison] = field(default_factory=list)
    horizons: pd.DataFrame | None = None
    omitted_horizons: tuple[float, ...] = ()
    lift: pd.DataFrame | None = None


class DetailedMetrics(HeldOutMetrics):
    """Held-out metrics with their `details`, whose frames are None where they do not apply."""

    details = ValidationDetails()

    @property
    def subgroups(self) -> pd.DataFrame | None:
        """The metrics of each subgroup of the column `by`."""
        return self.details.subgroups.table if self.details.subgroups else None

    @property
    def horizons(self) -> pd.DataFrame | None:
        """The metrics of a survival model at each horizon."""
        return self.details.horizons

    @property
    def lift(self) -> pd.DataFrame | None:
        """The lift and gain of a binary model in each decile of its predictions."""
        return self.details.lift

    def compute_details(
        self,
        request: ValidationRequest,
        frame: pd.DataFrame,
        scores: FloatArray | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        """Set `details` as `request` specifies, and add their metrics.

        `frame` has `request.columns` for the rows of `predictions`. Any `scores` replace its `request.compare_with`.
        The subgroups and horizons report to `progress`.

        Raises:
            InputError: If the score is not numeric, or a horizon does not apply.
        """
        predictions = self.predictions
        family = predictions.family
        horizons, omitted_horizons = _resolve_horizons(predictions, request, self)
        class_or_horizon: float | None = choose_default_class(predictions) if family.levels else None
        if horizons:
            preferred = [time for time in (request.horizon, self.get(HORIZON)) if time in horizons]
            class_or_horizon = preferred[0] if preferred else horizons[len(horizons) // 2]
            if predictions.has_horizon and class_or_horizon != self.get(HORIZON):
                self.update(compute_horizon_metrics(predictions, class_or_horizon))

        comparisons = []
        if request.compare_with is not None:
            scores = read_scores(frame[request.compare_with]) if scores is None else scores
            comparisons.append(compare_with_score(predictions, scores, request.compare_with))
        if forced_comparison := compare_with_forced_variables(predictions):
            comparisons.append(forced_comparison)
        for comparison in comparisons:
            self.update(comparison.to_metrics(family.metric_names[0]))

        subgroups = None
        if request.by is not None:
            assignment = assign_subgroups(frame[request.by], request.by in request.code_columns)
            subgroups = evaluate_subgroups(
                predictions, request.by, assignment, class_or_horizon, scale_progress(progress, 0, 0.7)
            )
        lift = None
        if family.metric_names[0] == "auc" and np.ptp(predictions.y):
            self.update(estimate_ks_statistic(predictions))
            lift = compute_lift_table(predictions)
        horizon_table = evaluate_horizons(predictions, horizons, scale_progress(progress, 0.7, 1)) if horizons else None
        self.details = ValidationDetails(subgroups, comparisons, horizon_table, omitted_horizons, lift)


def _resolve_horizons(
    predictions: HeldOutPredictions, request: ValidationRequest, metrics: Mapping[str, float]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Return the horizons of `request` that are within the follow-up of `predictions`, and those that are not.

    Without any of the former, the defaults apply, with the horizon of `metrics` in place of their median.

    Raises:
        InputError: If `request.horizon` is out of range, or a horizon is requested for another kind of outcome.
    """
    if request.horizon is not None or (request.horizons and not predictions.baseline_hazards):
        compute_horizon_metrics(predictions, request.horizon)
    if not (predictions.baseline_hazards and predictions.family.count_effective_rows(predictions.y)):
        return (), request.horizons
    omitted = tuple(time for time in request.horizons if not is_within_follow_up(predictions, time))
    horizons = set(request.horizons) - set(omitted)
    if not horizons:
        median = choose_default_horizon(predictions)
        horizons = {*choose_horizons(predictions.y)} - {median} | {metrics.get(HORIZON, median)}
    if request.horizon is not None:
        horizons.add(request.horizon)
    return tuple(sorted(time for time in horizons if is_within_follow_up(predictions, time))), omitted


def check_request_columns(request: ValidationRequest, outcome_columns: Collection[str | None]) -> None:
    """Raise `InputError` if `request` names one of `outcome_columns`, which hold the outcome or its time."""
    for setting in VALIDATION_COLUMN_SETTINGS:
        name = getattr(request, setting)
        if name is not None and name in outcome_columns:
            raise InputError(
                f"'{name}' is part of the outcome, so it cannot be `{setting}`. Choose a column that is known when the "
                "prediction is made.",
                code="target_has_second_role",
            )


def add_nested_details(
    performance: HeldOutMetrics, design: Design, settings: Settings, progress: ProgressCallback
) -> DetailedMetrics:
    """Return the nested cross-validation `performance` of `design`, with the details that `settings` requests.

    The details report to `progress`.
    """
    request = ValidationRequest.from_design(design, settings)
    check_request_columns(request, (design.settings.target, design.settings.duration))
    rows = performance.predictions.design_rows
    frame = design.get_training_columns(request.columns)
    scores = None
    if request.compare_with is not None and design.absorbed_effects:
        # The held-out outcomes are deviations from their levels' effects, so the scores must be too.
        absorber = design.absorbed_effects.build_absorber(design.problem.weights)
        scores = absorber.absorb(read_scores(frame[request.compare_with])[None])[0][0, rows]
    metrics = DetailedMetrics(performance, performance.predictions, performance.intervals)
    metrics.compute_details(request, frame.iloc[rows], scores, progress)
    return metrics
