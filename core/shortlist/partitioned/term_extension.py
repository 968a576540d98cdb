"""Extension of the terms and winsorization limits found on a sample to the whole partitioned table."""

from dataclasses import replace
from functools import partial

import numpy as np

from shortlist.design.basis_expansion import expand_blocks, expand_matrix
from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.design.response import read_outcome_values
from shortlist.partitioned.column_stats import PartitionedColumnStats
from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.table import RowBatch
from shortlist.selection.prepared import Adjustments, PreparedDesign
from shortlist.selection.robust.winsorization import (
    WinsorizedValue,
    compute_winsor_limits,
    extend_limits_over_tails,
    winsorize_outcome,
)
from shortlist.settings import Settings
from shortlist.terms import LinearTerm, SplineTerm, Term
from shortlist.terms.linear import NO_LIMITS, WinsorLimits, to_dense_columns
from shortlist.utils.progress import ignore_progress

type ValueRange = tuple[float, float]

UNBOUNDED: ValueRange = (-np.inf, np.inf)


def extend_terms(
    prepared: PreparedDesign, stats: PartitionedColumnStats, settings: Settings
) -> tuple[PreparedDesign, ValueRange]:
    """Widen the terms of `prepared`, found on the sample, to the range of the whole table of `stats`.

    `settings` determines whether winsorization applies.

    Returns:
        The sample with the widened terms and every winsorized value of the table, and the range to which
        the outcome is winsorized.
    """
    design = prepared.design
    linear_design = design.linear_design
    if design is linear_design:
        return prepared, UNBOUNDED
    if stats.has_all_rows:
        return prepared, (float(design.problem.y.min()), float(design.problem.y.max()))

    limits, winsorized_predictors = _extend_limits(stats, _collect_sample_limits(design, settings))
    outcome_range = UNBOUNDED
    winsorized_outcomes: list[WinsorizedValue] = []
    if settings.applies_winsorization and design.outcome.family.is_quadratic:
        outcome_range, winsorized_outcomes = _compute_outcome_range(linear_design, stats)
    encoding = Encoding.from_terms(_apply_limits(term, limits) for term in design.encoding.terms)
    suppressor_factors = prepared.adjustments.suppressor_factors
    problem = replace(
        linear_design.problem,
        y=np.clip(linear_design.problem.y, *outcome_range),
        matrix=expand_matrix(linear_design.problem.matrix, linear_design.encoding, encoding),
        blocks=expand_blocks(linear_design.problem, linear_design.encoding, encoding, settings, suppressor_factors),
    )
    adjustments = Adjustments((*winsorized_predictors, *winsorized_outcomes), suppressor_factors)
    return PreparedDesign(design.with_terms(encoding, problem), adjustments), outcome_range


def _collect_sample_limits(design: Design, settings: Settings) -> dict[str, WinsorLimits]:
    """Return the winsorization limits of each numeric variable in the sample's `design`.

    A spline stores no fences, so they are recomputed. It was winsorized if `settings.applies_winsorization`
    and its `clip_range` is their inlier range.
    """
    limits_by_name: dict[str, WinsorLimits] = {}
    for linear_term in design.encoding.get_terms(LinearTerm):
        limits_by_name.update(linear_term.limits)
    linear_design = design.linear_design
    for spline in design.encoding.get_terms(SplineTerm):
        column = linear_design.encoding.index_by_variable[spline.name]
        values = linear_design.problem.matrix.dense[column]
        (limits,) = compute_winsor_limits(values[None])
        if limits and (limits.inlier_min, limits.inlier_max) != spline.clip_range:
            limits = extend_limits_over_tails(limits, values)
        can_be_winsorized = settings.applies_winsorization and not spline.is_date
        if limits and can_be_winsorized and (limits.inlier_min, limits.inlier_max) == spline.clip_range:
            limits_by_name[spline.name] = limits
        else:
            limits_by_name[spline.name] = NO_LIMITS
    return limits_by_name


def _extend_limits(
    stats: PartitionedColumnStats, sample_limits: dict[str, WinsorLimits]
) -> tuple[dict[str, WinsorLimits], list[WinsorizedValue]]:
    """Return `sample_limits` with the inlier ranges of the table of `stats`, and every value outside the fences.

    Only the columns that have such values are read again.
    """
    moments = stats.moments
    inlier_ranges = {name: (moments.minimum[j], moments.maximum[j]) for name, j in stats.numeric_index.items()}
    exceeded_limits = {
        name: limits
        for name, limits in sample_limits.items()
        if inlier_ranges[name][0] < limits.lower_fence or inlier_ranges[name][1] > limits.upper_fence
    }
    winsorized_values = []
    if exceeded_limits:
        find_extremes = partial(_find_extreme_values, exceeded_limits)
        results_by_column = stats.table.map_reduce(find_extremes, list(exceeded_limits), ignore_progress)
        for name, batch_results in zip(exceeded_limits, results_by_column, strict=True):
            inlier_bounds, row_indices, values = map(np.concatenate, zip(*batch_results, strict=True))
            inlier_ranges[name] = (inlier_bounds.min(), inlier_bounds.max())
            replacements = np.clip(values, *inlier_ranges[name])
            cells = zip((row_indices + 1).tolist(), values.tolist(), replacements.tolist(), strict=True)
            winsorized_values += [WinsorizedValue(name, *cell) for cell in cells]
    table_limits = {
        name: limits._replace(inlier_min=float(inlier_ranges[name][0]), inlier_max=float(inlier_ranges[name][1]))
        for name, limits in sample_limits.items()
    }
    return table_limits, winsorized_values


def _find_extreme_values(limits_by_name: dict[str, WinsorLimits], batch: RowBatch) -> PartialSum:
    """Return, for each column in `limits_by_name`, its inlier range in `batch` and its extreme rows and values."""
    results_by_column = []
    columns = to_dense_columns(batch.frame, list(limits_by_name))
    for values, limits in zip(columns, limits_by_name.values(), strict=True):
        is_extreme = limits.is_extreme(values)
        inlier_min = np.fmin.reduce(values[~is_extreme], initial=limits.inlier_min)
        inlier_max = np.fmax.reduce(values[~is_extreme], initial=limits.inlier_max)
        inlier_bounds = np.array([inlier_min, inlier_max])
        results_by_column.append([(inlier_bounds, batch.row_indices[is_extreme], values[is_extreme])])
    return tuple(results_by_column)


def _apply_limits(term: Term, limits_by_name: dict[str, WinsorLimits]) -> Term:
    """Return a linear or spline `term` with its limits from `limits_by_name`, and any other term unchanged."""
    if isinstance(term, SplineTerm):
        limits = limits_by_name[term.name]
        return replace(term, clip_range=(limits.inlier_min, limits.inlier_max))
    if isinstance(term, LinearTerm):
        return replace(term, limits={name: limits_by_name[name] for name in term.limits})
    return term


def _compute_outcome_range(
    linear_design: Design, stats: PartitionedColumnStats
) -> tuple[ValueRange, list[WinsorizedValue]]:
    """Return the outcome's range after winsorization, and the values that are winsorized.

    Outliers are detected among the sample rows of `linear_design` and the table's extreme rows in `stats`.
    """
    extreme_rows = stats.extreme_outcome_rows
    problem = linear_design.problem
    outcome = linear_design.outcome
    extreme_y = read_outcome_values(extreme_rows, outcome)
    is_interior = (problem.y > extreme_y.min()) & (problem.y < extreme_y.max())
    extreme_dense = to_dense_columns(extreme_rows, linear_design.encoding.linear_names)
    dense = np.hstack([extreme_dense, problem.matrix.dense[:, is_interior]])
    winsorized_y = winsorize_outcome(np.append(extreme_y, problem.y[is_interior]), dense)

    to_original_scale = np.exp if outcome.is_log_transformed else float
    winsorized_values = [
        WinsorizedValue(
            outcome.name,
            int(extreme_rows.index[i]) + 1,
            to_original_scale(extreme_y[i]),
            to_original_scale(winsorized_y[i]),
        )
        for i in np.flatnonzero(winsorized_y[: len(extreme_y)] != extreme_y)
    ]
    return (float(winsorized_y.min()), float(winsorized_y.max())), winsorized_values
