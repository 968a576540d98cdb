"""The probability of the event by a horizon, from a Cox model's baseline hazards and any competing hazard."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from shortlist.families import FAMILIES
from shortlist.families.cox import Cox
from shortlist.families.partial_likelihood import PartialLikelihood
from shortlist.families.risk_sets import compute_relative_risk
from shortlist.families.survival_outcome import (
    ENTRY,
    NO_ENTRY,
    STRATUM,
    TIME,
    expand_outcome,
    replace_columns,
    swap_causes,
)
from shortlist.solvers.newton_ridge import RidgeProblem
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray, IntArray

# With more event times than this, the cumulative incidence is summed over this many runs of consecutive times.
MAX_INCIDENCE_STEPS = 1000
# The competing hazard uses at most this many columns: those with the largest standardized slopes for the event.
MAX_COMPETING_COLUMNS = 200
# Keeps the refit's competing slopes finite under separation.
REFIT_L2 = 1e-6


class RiskInputs(NamedTuple):
    """What a row's absolute risk depends on apart from its linear predictor. Each is per row, or one scalar for all.

    Attributes:
        entry: The time at which the row is known to be free of any event.
        stratum: The stratum's code.
        competing_eta: The linear predictor of the competing event.
    """

    entry: FloatArray | float = NO_ENTRY
    stratum: FloatArray | float = 0.0
    competing_eta: FloatArray | float = 0.0

    @classmethod
    def from_outcome(cls, y: FloatArray, competing_eta: FloatArray | float) -> Self:
        """Return the entry times and strata of the survival outcome `y`, with `competing_eta`."""
        expanded = expand_outcome(y)
        return cls(expanded[:, ENTRY], expanded[:, STRATUM], competing_eta)


DEFAULT_RISK_INPUTS = RiskInputs()


@dataclass(frozen=True, eq=False)
class BaselineHazard:
    """The cumulative hazards where the linear predictors are 0.

    Each table has rows of (time, cumulative hazard), and a third column for the competing event if there is one.

    Attributes:
        pooled: The table for all rows, which ends at the longest follow-up. It serves any stratum without its own.
        by_stratum: The table of each stratum that had training rows, by code. Empty without strata.
        competing_slopes: The slopes of the competing event's log hazard on the model's centered columns.
    """

    pooled: FloatArray
    by_stratum: Mapping[int, FloatArray] = field(default_factory=dict)
    competing_slopes: FloatArray | None = None

    @property
    def max_time(self) -> float:
        """The longest follow-up."""
        return float(self.pooled[-1, 0])

    def compute_risk(self, horizon: float, eta: FloatArray, inputs: RiskInputs) -> FloatArray:
        """Return the probability of the event after `inputs.entry` and by `horizon`, for each of `eta`."""
        risk, entry, strata, competing_eta = np.broadcast_arrays(compute_relative_risk(eta), *inputs)
        probabilities = np.empty(len(risk))
        for code, rows in _split_rows(strata).items():
            table = self.by_stratum.get(code, self.pooled)
            table = table[table[:, 0] <= horizon]
            if self.competing_slopes is None:
                hazards = np.append(0, table[:, 1])
                hazard = hazards[-1] - hazards[np.searchsorted(table[:, 0], entry[rows], "right")]
                probabilities[rows] = -np.expm1(-hazard * risk[rows])
            else:
                competing_risk = compute_relative_risk(competing_eta[rows])
                probabilities[rows] = _compute_cumulative_incidence(table, entry[rows], risk[rows], competing_risk)
        return probabilities


def _split_rows(codes: FloatArray) -> dict[int, IntArray]:
    """Return the increasing indices at which each value of `codes` occurs."""
    order = np.argsort(codes, kind="stable")
    values, starts = np.unique(codes[order], return_index=True)
    return dict(zip(values.astype(int).tolist(), np.split(order, starts)[1:], strict=True))


def list_incidence_steps(table: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return both causes' cumulative hazards at the start and at the end of each step through the baseline `table`."""
    hazards = np.vstack([np.zeros(2), table[:, 1:]])
    boundaries = np.unique(np.linspace(0, len(table), MAX_INCIDENCE_STEPS + 1).astype(int))
    return hazards[boundaries[:-1]], hazards[boundaries[1:]]


def _compute_cumulative_incidence(
    table: FloatArray, entry: FloatArray, risk: FloatArray, competing_risk: FloatArray
) -> FloatArray:
    """Return each row's cumulative incidence from `entry` to the end of the three-column baseline `table`.

    `risk` and `competing_risk` are the rows' relative risks. In each step, the probability of any event is shared
    between the causes in proportion to their hazards, as in the Aalen-Johansen estimate of R's `survfit`.
    """
    hazards = np.vstack([np.zeros(2), table[:, 1:]])
    entry_hazards = hazards[np.searchsorted(table[:, 0], entry, "right")].T
    step_starts, step_ends = list_incidence_steps(table)
    relative_risks = np.array([risk, competing_risk])
    incidence = np.zeros(len(risk))
    survival = np.ones(len(risk))
    for previous, current in zip(step_starts[..., None], step_ends[..., None], strict=True):
        increments = np.maximum(current - np.maximum(previous, entry_hazards), 0) * relative_risks
        total = increments.sum(axis=0)
        exit_probability = -survival * np.expm1(-total)
        incidence += exit_probability * increments[0] / np.maximum(total, 1e-300)
        survival -= exit_probability
    return incidence


def estimate_baseline_hazard(
    problem: Problem, eta: FloatArray, columns: IntArray, slopes: FloatArray, means: FloatArray, *, is_refit: bool
) -> BaselineHazard | None:
    """Return the baseline hazards of a model of `problem`, or None unless its outcome is a time to event.

    Args:
        problem: The training rows.
        eta: The model's linear predictor on those rows.
        columns: The model's encoded columns, on which any competing hazard is fitted too.
        slopes: The model's slopes on `columns`.
        means: The means of `columns`, which center them and impute missing values.
        is_refit: Whether the competing hazard is fitted without a penalty.
    """
    family = problem.family
    if not isinstance(family, Cox):
        return None
    causes = [(problem.y, eta)]
    competing_slopes = None
    if family.competing_levels:
        competing_slopes = _fit_competing_slopes(problem, columns, slopes, means, is_refit)
        competing_eta = problem.matrix.combine_columns(columns, means, competing_slopes, np.arange(len(eta)))
        causes.append((swap_causes(problem.y), competing_eta))
    if not family.stratum_levels:
        return BaselineHazard(_tabulate_hazards(causes, problem.weights), {}, competing_slopes)
    by_stratum = {
        code: _tabulate_hazards([(y[rows], cause_eta[rows]) for y, cause_eta in causes], problem.weights[rows])
        for code, rows in _split_rows(problem.y[:, STRATUM]).items()
    }
    pooled_causes = [(replace_columns(y, {STRATUM: 0}), cause_eta) for y, cause_eta in causes]
    return BaselineHazard(_tabulate_hazards(pooled_causes, problem.weights), by_stratum, competing_slopes)


def _tabulate_hazards(causes: list[tuple[FloatArray, FloatArray]], weights: FloatArray) -> FloatArray:
    """Return one stratum's baseline table, from each cause's outcome and linear predictor in `causes` and `weights`."""
    likelihoods = [PartialLikelihood(y, eta, weights) for y, eta in causes]
    last_time = causes[0][0][:, TIME].max()
    times = np.unique(np.concatenate([[last_time], *(likelihood.times for likelihood in likelihoods)]))
    hazards = [
        np.append(0, np.cumsum(likelihood.compute_hazard_increments()))[
            np.searchsorted(likelihood.times, times, "right")
        ]
        for likelihood in likelihoods
    ]
    return np.column_stack([times, *hazards])


def _fit_competing_slopes(
    problem: Problem, columns: IntArray, slopes: FloatArray, means: FloatArray, is_refit: bool
) -> FloatArray:
    """Fit the cause-specific hazard of the competing event of `problem` on `columns`, centered at `means`.

    Unless `is_refit`, a ridge penalty gives the log hazard a prior variance of 1, which matters only if competing
    events are few. The event's `slopes` choose among more than `MAX_COMPETING_COLUMNS` columns.
    """
    y = swap_causes(problem.y)
    cox = FAMILIES["cox"]
    competing_slopes = np.zeros(len(columns))
    if not (len(columns) and cox.count_effective_rows(y)):
        return competing_slopes
    weights = problem.weights / problem.weights.sum()
    _, (inverse_stds,) = problem.matrix.take_columns(columns).compute_standardization(weights[None])
    standardized_slopes = np.abs(slopes) / np.where(inverse_stds > 0, inverse_stds, np.inf)
    kept = np.sort(np.argsort(-standardized_slopes)[:MAX_COMPETING_COLUMNS])
    x = problem.matrix.center_columns(columns[kept], means[kept], np.arange(len(y))) * inverse_stds[kept, None]
    l2 = (REFIT_L2 if is_refit else len(kept)) / float(problem.weights.sum())
    fit = RidgeProblem(cox, x, 0, y, weights, np.zeros(len(y))).solve(l2)
    competing_slopes[kept] = fit.parameters[1:] * inverse_stds[kept]
    return competing_slopes
