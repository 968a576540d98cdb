"""Tests of the proportional hazards and proportional odds assumptions of the refit.

Both assume that each variable has one slope over all stages. A stage is a period of follow-up for a survival
outcome, and a cutpoint between adjacent levels for an ordinal outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, ndtri

from shortlist.design.design import Design
from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import InMemoryRowSource, count_free_columns
from shortlist.families import MIN_EVENTS
from shortlist.families.glm import Binomial
from shortlist.families.partial_likelihood import PartialLikelihood
from shortlist.families.survival_outcome import COMPETING, TIME, replace_columns
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.inference.constrained_fit import find_bound_columns
from shortlist.inference.kaplan_meier import estimate_kaplan_meier
from shortlist.inference.maximum_likelihood import UnpenalizedFit, fit_unpenalized
from shortlist.inference.multiple_testing import adjust_p_values_holm
from shortlist.inference.refit import fit_selected_variables, rank_selected_variables
from shortlist.messages.errors import InputError
from shortlist.selection.fitted import FittedSelection
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress

PROPORTIONAL_HAZARDS = "proportional hazards"
PROPORTIONAL_ODDS = "proportional odds"
MAX_CHECKED_COLUMNS = 200
MIN_EVENTS_PER_COLUMN = 3
MIN_EVENT_TIMES = 3
MAX_PERIODS = 5
EVENTS_PER_PERIOD = 25
MAX_CUTPOINTS = 10
# An eigenvalue of a covariance matrix is treated as zero below this fraction of the largest variance.
EIGENVALUE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class AssumptionCheck:
    """The test of a proportionality assumption.

    Attributes:
        name: `PROPORTIONAL_HAZARDS` or `PROPORTIONAL_ODDS`.
        overall: The `chi2`, `df` and `p` of the global test of all variables.
        table: One row for each variable, in increasing order of `p`, with `chi2`, `df`, `p`, `p_adjusted` and the
            label of the `contrast` that varies most.
        stages: One row for each `variable` and stage, with that contrast's `estimate`, `ci_low` and `ci_high` in the
            stage and the refit's `single` estimate. `start` and `end` are the times that bound a period, or the
            indices of the levels on either side of a cutpoint.
    """

    name: str
    overall: dict[str, float]
    table: pd.DataFrame
    stages: pd.DataFrame

    @property
    def violating_variables(self) -> list[str]:
        """The names of the variables whose Holm-adjusted p-value is below `ALPHA`."""
        return self.table.index[self.table["p_adjusted"] < ALPHA].tolist()


class _SlopeVariation(NamedTuple):
    """The variation of a fit's standardized slopes over the stages.

    Attributes:
        statistics: Values with mean zero under the assumption, with shape (statistics per column, columns).
        covariance: The covariance of the flattened `statistics`.
        stage_bounds: The start and end of each stage, with shape (stages, 2).
        stage_slopes: The slopes in each stage, with shape (stages, columns).
        stage_covariances: Their covariances, with shape (stages, columns, columns).
    """

    statistics: FloatArray
    covariance: FloatArray
    stage_bounds: FloatArray
    stage_slopes: FloatArray
    stage_covariances: FloatArray


def check_assumption(
    selection: FittedSelection, progress: ProgressCallback = ignore_progress
) -> AssumptionCheck | None:
    """Test proportional hazards or proportional odds in the refit of `selection`, reporting to `progress`.

    Return None if the family makes neither assumption, or if no variable is selected.

    Raises:
        InputError: If there are too many columns, or too few event times or usable cutpoints.
    """
    design = selection.design
    assumption = selection.family.assumption
    if assumption is None or not len(selection.active_variables):
        return None
    rows = design.source.with_progress(progress, f"Checking {assumption}")
    variables = rank_selected_variables(selection)
    column_count = count_free_columns(rows.blocks, variables)
    max_columns = min(MAX_CHECKED_COLUMNS, rows.effective_row_count // MIN_EVENTS_PER_COLUMN)
    if column_count > max_columns:
        raise InputError(
            f"The selected variables have {column_count:,} columns, and the test of {assumption} allows at most "
            f"{max_columns:,} on these rows. Choose a larger λ to select fewer variables.",
            code="too_many_columns_for_assumption_check",
        )

    fit = fit_selected_variables(selection, rows)
    if not len(fit.columns):  # sign constraints hold every slope at zero
        return None
    chunk = RowChunk.from_problem(design.problem, fit.columns, design.row_indices)
    column_variables = rows.blocks.column_to_variable[fit.columns.indices]
    fitted_variables = np.append(np.setdiff1d(column_variables, variables), variables)  # any fixed effects come first
    variation = _VARIATION_ESTIMATORS[assumption](design.problem, fitted_variables, fit, chunk)
    variation = variation._replace(
        covariance=variation.covariance / rows.cases_per_row,
        stage_covariances=variation.stage_covariances / rows.cases_per_row,
    )
    tests = {}
    stage_tables = {}
    for variable in variables.tolist():
        column_mask = (column_variables == variable) & fit.kept_columns
        if column_mask.any():
            name = design.variables[variable]
            label, stage_tables[name] = _find_most_varying_contrast(design, variable, fit, column_mask, variation)
            tests[name] = _test_constant_slopes(variation, column_mask) | {"contrast": label}
    table = pd.DataFrame.from_dict(tests, "index").rename_axis("variable")
    table.insert(3, "p_adjusted", adjust_p_values_holm(table["p"].to_numpy(), np.ones(len(table), bool), len(table)))
    return AssumptionCheck(
        name=assumption,
        overall=_test_constant_slopes(variation, fit.kept_columns & np.isin(column_variables, variables)),
        table=table.sort_values("p", kind="stable"),
        stages=pd.concat(stage_tables, names=["variable"]).reset_index("variable").reset_index(drop=True),
    )


def _test_constant_slopes(variation: _SlopeVariation, column_mask: BoolArray) -> dict[str, float]:
    """Test that the columns in `column_mask` have constant slopes, from the statistics in `variation`.

    Returns:
        The test's `chi2`, `df` and `p`.
    """
    statistic_mask = np.tile(column_mask, len(variation.statistics))
    eigenvalues, eigenvectors = np.linalg.eigh(variation.covariance[np.ix_(statistic_mask, statistic_mask)])
    is_nonzero = eigenvalues > EIGENVALUE_TOLERANCE * variation.covariance.diagonal().max()
    projections = variation.statistics.ravel()[statistic_mask] @ eigenvectors[:, is_nonzero]
    chi2 = float(np.sum(projections**2 / eigenvalues[is_nonzero]))
    df = int(is_nonzero.sum())
    return {"chi2": chi2, "df": df, "p": float(chdtrc(max(df, 1), chi2))}


def _find_most_varying_contrast(
    design: Design, variable: int, fit: UnpenalizedFit, column_mask: BoolArray, variation: _SlopeVariation
) -> tuple[str, pd.DataFrame]:
    """Return the label and per-stage estimates of the contrast of `variable` with the strongest linear trend.

    `design` defines the contrasts, and `variation` holds each stage's slopes and their covariance.
    `column_mask` selects the columns of `variable` in `fit`. The label of an interaction is empty.
    """
    contrasts = design.build_contrasts(variable)
    column_offsets = fit.columns.indices[column_mask] - design.blocks.starts[variable]
    weights = np.array([contrast.weights[column_offsets] for contrast in contrasts]) * fit.columns.scale[column_mask]
    _, refit_slopes = fit.family.unpack_parameters(fit.coefficients)
    refit_estimates = weights @ refit_slopes[column_mask]
    stage_estimates = variation.stage_slopes[:, column_mask] @ weights.T
    stage_covariances = variation.stage_covariances[:, column_mask][:, :, column_mask]
    standard_errors = np.sqrt(np.einsum("ci,sij,cj->sc", weights, stage_covariances, weights))
    z_scores = (stage_estimates - refit_estimates) / np.maximum(standard_errors, 1e-300)
    trends = np.linspace(-1, 1, len(z_scores)) @ z_scores
    contrast_index = int(np.argmax(np.abs(trends)))

    estimate = stage_estimates[:, contrast_index]
    half_width = -ndtri(ALPHA / 2) * standard_errors[:, contrast_index]
    stages = pd.DataFrame(variation.stage_bounds, columns=["start", "end"]).assign(
        estimate=estimate,
        ci_low=estimate - half_width,
        ci_high=estimate + half_width,
        single=refit_estimates[contrast_index],
    )
    is_interaction = variable in design.blocks.interactions[:, 0]
    return "" if is_interaction else contrasts[contrast_index].label, stages


def _estimate_variation_over_time(
    problem: Problem, variables: IntArray, fit: UnpenalizedFit, chunk: RowChunk
) -> _SlopeVariation:
    """Compute Grambsch and Therneau's (1994) score test for slopes linear in Kaplan-Meier transformed time.

    `chunk` holds all rows of `fit`. A period's slopes are those of `fit` plus the mean of the period's
    scaled Schoenfeld residuals. `problem` and `variables` are unused: `_VARIATION_ESTIMATORS` share one
    signature.
    """
    durations = chunk.y[:, TIME]
    likelihood = PartialLikelihood(chunk.y, chunk.compute_linear_predictor(fit.coefficients), chunk.weights)
    event_times = np.unique(likelihood.times)
    if len(event_times) < MIN_EVENT_TIMES:
        raise InputError(
            f"The test of {PROPORTIONAL_HAZARDS} needs at least {MIN_EVENT_TIMES} distinct event times, and the "
            f"`duration` column has {len(event_times)}.",
            code="too_few_event_times",
        )
    previous_event_times = np.append(-1, event_times)[np.searchsorted(event_times, likelihood.times)]
    censored_y = replace_columns(chunk.y, {COMPETING: 0})
    survival = estimate_kaplan_meier(censored_y, np.ones(len(durations)), previous_event_times)["survival"].to_numpy()
    # The test is invariant to a constant shift of `1 - survival`, and adding 1 keeps the transform positive.
    transformed_times = 2 - survival
    inverse = fit.inverse_information[1:, 1:]
    residuals = likelihood.compute_schoenfeld_residuals(chunk)[1:]
    cross_information = likelihood.reweight_times(transformed_times).compute_information(chunk)[1:, 1:]
    trend_information = likelihood.reweight_times(transformed_times**2).compute_information(chunk)[1:, 1:]
    trend_score = residuals @ transformed_times[likelihood.last_time_number - 1]
    efficient_score = trend_score - cross_information @ inverse @ residuals.sum(axis=1)

    edges = _choose_period_edges(durations[likelihood.event_weights > 0])
    in_period = np.searchsorted(edges[1:-1], durations) == np.arange(len(edges) - 1)[:, None]
    event_fractions = (in_period @ likelihood.event_weights / likelihood.event_weights.sum())[:, None]
    return _SlopeVariation(
        statistics=efficient_score[None],
        covariance=trend_information - cross_information @ inverse @ cross_information,
        stage_bounds=np.column_stack([edges[:-1], edges[1:]]),
        stage_slopes=fit.coefficients[1:] + in_period @ residuals.T @ inverse / event_fractions,
        stage_covariances=inverse / event_fractions[:, None],
    )


def _choose_period_edges(event_times: FloatArray) -> FloatArray:
    """Return the edges of nonempty periods with about equally many `event_times`, rounded to two significant digits."""
    period_count = np.clip(len(event_times) // EVENTS_PER_PERIOD, 2, MAX_PERIODS)
    quantiles = np.quantile(event_times, np.arange(1, period_count) / period_count)
    inner_edges = np.array([float(f"{quantile:.2g}") for quantile in quantiles])
    events_before_edge = np.searchsorted(np.sort(event_times), inner_edges, "right")
    distinct_counts, first_indices = np.unique(events_before_edge, return_index=True)
    inner_edges = inner_edges[first_indices[(distinct_counts > 0) & (distinct_counts < len(event_times))]]
    if not len(inner_edges):
        inner_edges = np.array([event_times.min()])
    return np.concatenate([[0], inner_edges, [event_times.max()]])


def _estimate_variation_over_cutpoints(
    problem: Problem, variables: IntArray, fit: UnpenalizedFit, chunk: RowChunk
) -> _SlopeVariation:
    """Compute Brant's (1990) Wald test that logistic regressions at each cutpoint have equal slopes.

    Each regression fits `variables` to the dichotomized outcome of `problem`. `chunk` holds all rows in the
    columns of the ordinal `fit`, whose column count sets the minimum row count on each side of a cutpoint.
    """
    column_count = len(fit.columns)
    rows_below = np.cumsum(np.bincount(chunk.y.astype(np.int64)))[:-1]
    min_rows_per_side = max(MIN_EVENTS, MIN_EVENTS_PER_COLUMN * column_count)
    cutpoints = np.flatnonzero(np.minimum(rows_below, len(chunk.y) - rows_below) >= min_rows_per_side)
    if len(cutpoints) < 2:
        raise InputError(
            f"The test of {PROPORTIONAL_ODDS} needs at least 2 cutpoints with {min_rows_per_side:,} or more rows on "
            f"each side, and the outcome has {len(cutpoints)}.",
            code="too_few_cutpoints",
        )
    cutpoints = cutpoints[np.unique(np.linspace(0, len(cutpoints) - 1, MAX_CUTPOINTS).round().astype(int))]
    binary_fits = []
    for cutpoint in cutpoints:
        binary_problem = replace(problem, family=Binomial(), y=(chunk.y > cutpoint).astype(float))
        binary_rows = InMemoryRowSource(binary_problem)
        binary_rows = binary_rows.without_columns(find_bound_columns(binary_rows, variables, fit))
        binary_fits.append(fit_unpenalized(binary_rows, variables))

    probabilities = [expit(chunk.combine_columns(binary_fit.coefficients)) for binary_fit in binary_fits]
    covariance_blocks = np.empty((len(cutpoints), len(cutpoints), column_count, column_count))
    for j, k in zip(*np.triu_indices(len(cutpoints)), strict=True):
        # The higher cutpoint has the smaller probability unless the fits cross. Taking the minimum and maximum keeps
        # the covariance positive semidefinite in that case too.
        smaller = np.minimum(probabilities[j], probabilities[k])
        larger = np.maximum(probabilities[j], probabilities[k])
        meat = chunk.compute_gram(chunk.weights**2 * (smaller * (1 - larger)))
        sandwich = binary_fits[j].inverse_information @ meat @ binary_fits[k].inverse_information
        covariance_blocks[j, k] = sandwich[1:, 1:]
        covariance_blocks[k, j] = covariance_blocks[j, k].T
    slopes = np.array([binary_fit.coefficients[1:] for binary_fit in binary_fits])
    difference_blocks = np.diff(np.diff(covariance_blocks, axis=0), axis=1)
    return _SlopeVariation(
        statistics=np.diff(slopes, axis=0),
        covariance=difference_blocks.swapaxes(1, 2).reshape(len(difference_blocks) * column_count, -1),
        stage_bounds=np.column_stack([cutpoints, cutpoints + 1]),
        stage_slopes=slopes,
        stage_covariances=np.einsum("jjab->jab", covariance_blocks),
    )


_VARIATION_ESTIMATORS: dict[str, Callable[[Problem, IntArray, UnpenalizedFit, RowChunk], _SlopeVariation]] = {
    PROPORTIONAL_HAZARDS: _estimate_variation_over_time,
    PROPORTIONAL_ODDS: _estimate_variation_over_cutpoints,
}
