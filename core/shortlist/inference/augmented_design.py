"""The design that the tests use: the selection's variables, with extra terms that prevent misspecification bias."""

from collections.abc import Set
from dataclasses import replace

import numpy as np
from scipy.sparse import hstack

from shortlist.design.basis_expansion import expand_problem, restore_missing_values
from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.design.row_source import count_free_columns
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem, VariableBlocks
from shortlist.terms import SplineTerm
from shortlist.terms.spline import compute_quantile_knots

MIN_MISSING_FOR_INDICATOR = 10
# The minimum number of knots requested, and the minimum that must remain once tied knots are merged.
MIN_KNOTS = 6
MIN_DISTINCT_KNOTS = 3


def build_augmented_design(design: Design, refined_variables: Set[str] = frozenset()) -> Design:
    """Return `design` with larger splines, and with missing values left as NaN for multiple imputation.

    The result's blocks can have further variables after those of its encoding: a missing indicator for each numeric
    variable with at least `MIN_MISSING_FOR_INDICATOR` missing values. Each variable named in `refined_variables` gets
    a spline with twice the knots, whether or not it had one. A partitioned design that has missing values, splines or
    dependent rows is replaced by its in-memory sample.
    """
    encoding = design.encoding
    if design.sample is not None:
        has_missing = len(design.source.columns_with_missing) > 0
        if not (has_missing or encoding.get_terms(SplineTerm) or design.sample.structure.source_label):
            return design
        design = design.sample
    linear_design = design.linear_design
    problem = design.problem

    spline_names = {term.name for term in encoding.get_terms(SplineTerm) if term.knots} | refined_variables
    if spline_names:
        splines = [
            _build_enlarged_spline(design, name, 2 if name in refined_variables else 1)
            for name in encoding.variables
            if name in spline_names
        ]
        unchanged_names = set(encoding.variables) - {spline.name for spline in splines if spline}
        encoding = Encoding.from_terms([*encoding.select_variables(unchanged_names).terms, *splines])
        linear_problem = replace(linear_design.problem, y=problem.y)
        problem = expand_problem(linear_problem, linear_design.encoding, encoding, design.settings)
    if len(linear_design.problem.matrix.columns_with_missing):
        problem = restore_missing_values(problem, encoding, linear_design.problem.matrix, linear_design.encoding)
        problem = _append_missing_indicators(problem, encoding, linear_design)
    if problem is design.problem:
        return design
    return design.with_terms(encoding, problem)


def _build_enlarged_spline(design: Design, name: str, knot_factor: int) -> SplineTerm | None:
    """Build a spline of variable `name` with about `1.5 * knot_factor * n**0.2 + 2` knots.

    Here n is the effective row count of `design`, and `knot_factor` scales the spline's flexibility. The
    term search keeps the smallest spline that predicts well, and its lack of fit could make a correlated
    variable significant. This spline grows with the sample and has knots at the extremes. Return None if
    there are too few distinct knots.
    """
    term = design.encoding.term_by_variable[name]
    linear_design = design.linear_design
    values = linear_design.problem.matrix.dense[linear_design.encoding.index_by_variable[name]]
    values = np.clip(values, *term.inlier_ranges.get(name, (-np.inf, np.inf)))
    knot_count = max(round(1.5 * knot_factor * design.source.effective_row_count**0.2) + 2, MIN_KNOTS)
    chebyshev_quantiles = (1 - np.cos(np.linspace(0, np.pi, knot_count))) / 2
    knots = compute_quantile_knots(values, np.roll(chebyshev_quantiles, 1))
    if len(knots) < MIN_DISTINCT_KNOTS:
        return None
    has_missing_indicator = isinstance(term, SplineTerm) and term.has_missing_indicator
    is_date = name in linear_design.encoding.date_names
    return SplineTerm.from_values(name, values, design.problem.weights, knots, has_missing_indicator, is_date)


def _append_missing_indicators(problem: Problem, encoding: Encoding, linear_design: Design) -> Problem:
    """Return `problem` with a missing indicator for each often-missing variable that has none in `encoding`.

    The indicators come from `linear_design`. Variables with the most missing values come first, and
    indicators are added only while there are at least two effective rows for each column.
    """
    matrix = linear_design.problem.matrix
    names = linear_design.encoding.linear_names
    blocks = problem.blocks
    missing_counts = matrix.column_moments.missing_count[matrix.columns_with_missing]
    names_with_indicator = {term.name for term in encoding.get_terms(SplineTerm) if term.has_missing_indicator}
    max_indicators = max(linear_design.source.effective_row_count // 2 - count_free_columns(blocks), 0)
    indicator_indices = [
        j
        for j in np.argsort(-missing_counts, kind="stable")
        if missing_counts[j] >= MIN_MISSING_FOR_INDICATOR
        and names[matrix.columns_with_missing[j]] not in names_with_indicator
    ][:max_indicators]
    if not indicator_indices:
        return problem

    indicator_blocks = VariableBlocks.from_column_count(len(indicator_indices))
    augmented_blocks = VariableBlocks(
        np.append(blocks.starts, blocks.starts[-1] + indicator_blocks.starts[1:]),
        np.append(blocks.forced, indicator_blocks.forced),
        np.append(blocks.sum_to_one, indicator_blocks.sum_to_one),
        interactions=blocks.interactions,
    )
    sparse = hstack([problem.matrix.sparse, matrix.missing_indicators[:, indicator_indices]], format="csc")
    augmented_matrix = PredictorMatrix.from_columns(problem.matrix.dense, sparse, problem.matrix.column_moments)
    return replace(problem, matrix=augmented_matrix, blocks=augmented_blocks)
