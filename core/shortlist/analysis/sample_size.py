"""Whether a design has enough rows for its candidate parameters. This needs no fit."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from shortlist.analysis.sample_size_criteria import (
    OVERFITTING_CRITERIA,
    BinaryCriteria,
    ContinuousCriteria,
    Criterion,
    MultinomialCriteria,
    OutcomeCriteria,
    SurvivalCriteria,
)
from shortlist.design.design import Design
from shortlist.families.cox import Cox
from shortlist.families.glm import Binomial, Gaussian
from shortlist.families.multinomial import Multinomial
from shortlist.selection.fitted import FittedSelection
from shortlist.settings import ANTICIPATED_R2_RANGE, Settings

# What Riley et al. (2020) advise if no earlier model gives an estimate.
DEFAULT_R2 = 0.15
# What they advise if the predictors measure the outcome's process directly.
OPTIMISTIC_R2 = 0.5
MAX_R2 = ANTICIPATED_R2_RANGE[1]


@dataclass(frozen=True)
class SampleSize:
    """The size of a study, and the size that the criteria of Riley et al. require.

    Attributes:
        row_count: The number of usable rows, or of cases if there are frequency weights.
        event_count: The number of events of a binary or survival outcome, or else None.
        parameter_count: The candidates' parameters: one for a numeric column, and one per level but the first.
        criteria: The criteria for the outcome, or None if none is published for its family.
        r2: The anticipated R², which is Nagelkerke's unless the outcome is continuous.
        c_statistic: The anticipated C-statistic, if `r2` was converted from one.
        is_default_r2: Whether `r2` is `DEFAULT_R2` because the user gave no applicable value.
    """

    row_count: int
    event_count: int | None
    parameter_count: int
    criteria: OutcomeCriteria | None
    r2: float = DEFAULT_R2
    c_statistic: float | None = None
    is_default_r2: bool = True

    @property
    def rows_by_criterion(self) -> dict[Criterion, int]:
        """The rows that each criterion requires. Empty without `criteria`."""
        return self.criteria.count_rows(self.parameter_count, self.r2) if self.criteria else {}

    @property
    def required_rows(self) -> int | None:
        """The rows that meet every criterion, or None without `criteria`."""
        return max(self.rows_by_criterion.values(), default=None)

    @property
    def is_too_small(self) -> bool:
        """Whether there are fewer rows than `required_rows`."""
        return self.row_count < (self.required_rows or 0)

    @property
    def is_borderline(self) -> bool:
        """Whether the study is too small at the default R², but would suffice at `OPTIMISTIC_R2`."""
        return self.is_default_r2 and self.is_too_small and not replace(self, r2=OPTIMISTIC_R2).is_too_small

    @property
    def supported_parameters(self) -> int | None:
        """The most parameters for which the rows meet the criteria on overfitting, or None without `criteria`."""
        if (criteria := self.criteria) is None:
            return None

        def is_overfitted(parameter_count: int) -> bool:
            rows = criteria.count_rows(parameter_count, self.r2)
            return any(rows[criterion] > self.row_count for criterion in OVERFITTING_CRITERIA)

        return bisect_left(range(1, self.row_count), True, key=is_overfitted)

    def find_sufficient_r2(self) -> float | None:
        """Return the smallest R² above `r2`, in hundredths, at which the rows meet every criterion, if there is one."""
        if self.criteria is None:
            return None
        for percent in range(int(100 * self.r2) + 1, round(100 * MAX_R2) + 1):
            if max(self.criteria.count_rows(self.parameter_count, percent / 100).values()) <= self.row_count:
                return percent / 100
        return None


def assess_sample_size(design: Design, settings: Settings) -> SampleSize:
    """Compare the rows of `design` with those required at the anticipated R² or C-statistic in `settings`."""
    design = design.linear_design
    source = design.source
    row_count = round(source.row_count * source.cases_per_row)
    event_count = source.event_count if isinstance(source.family, Binomial | Cox) else None
    parameter_counts = np.diff(design.blocks.starts) - design.blocks.sum_to_one
    parameter_count = int(np.delete(parameter_counts, design.fixed_effect_variables).sum())
    criteria = _choose_criteria(design, (event_count or 0) / row_count)

    c_statistic = settings.anticipated_c
    converted_r2 = criteria.convert_c_statistic(c_statistic) if criteria and c_statistic else None
    anticipated_r2 = converted_r2 or settings.anticipated_r2
    return SampleSize(
        row_count,
        event_count,
        parameter_count,
        criteria,
        r2=min(anticipated_r2 or DEFAULT_R2, MAX_R2),
        c_statistic=c_statistic if converted_r2 else None,
        is_default_r2=anticipated_r2 is None,
    )


def _choose_criteria(design: Design, event_fraction: float) -> OutcomeCriteria | None:
    """Return the criteria for the outcome of `design`, which has `event_fraction` events per row, if any exist."""
    problem = (design.sample or design).problem
    # Only frequency weights add to the sample size.
    weights = problem.weights if design.source.cases_per_row > 1 else np.ones(len(problem.y))
    match problem.family:
        case Binomial():
            return BinaryCriteria(event_fraction)
        case Cox():
            return SurvivalCriteria(event_fraction)
        case Multinomial():
            fractions = np.bincount(problem.y.astype(np.int64), weights) / weights.sum()
            return MultinomialCriteria(tuple(fractions[fractions > 0].tolist()))
        case Gaussian():
            mean = np.average(problem.y, weights=weights)
            variance = weights @ (problem.y - mean) ** 2 / (weights.sum() - 1)
            return ContinuousCriteria(float(mean), float(np.sqrt(variance)))
    return None


def estimate_adjusted_r2(selection: FittedSelection, sample_size: SampleSize) -> float | None:
    """Return the R² of the model of `selection`, adjusted for every parameter of `sample_size`, and on its scale.

    Return None for partitions, for a multinomial outcome, and if there are no criteria or too few rows to adjust.
    """
    residual_df = sample_size.row_count - sample_size.parameter_count - 1
    if not selection.design.is_in_memory or residual_df < 1:
        return None
    problem = selection.design.problem
    weights = problem.weights / problem.weights.mean()
    fitted_eta = selection.solution.predict(problem, np.arange(len(weights)))[0]
    null_deviance, deviance = (
        float(problem.family.compute_total_deviance(problem.y, eta, weights)) / len(weights)
        for eta in (problem.predict_null_model(np.zeros(len(weights))), fitted_eta)
    )
    match sample_size.criteria:
        case ContinuousCriteria():
            return 1 - deviance / null_deviance * (sample_size.row_count - 1) / residual_df
        case BinaryCriteria(max_r2=max_r2) | SurvivalCriteria(max_r2=max_r2):
            adjusted_gain = null_deviance - deviance - sample_size.parameter_count / sample_size.row_count
            return float(-np.expm1(-adjusted_gain)) / max_r2
    return None
