"""The term search: winsorization limits, splines, interactions, suppressors and outlying rows, from a pilot fit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shortlist.design.basis_expansion import LinearColumns, expand_problem
from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.design.fixed_effects import DETERMINED_REASON, FixedEffects
from shortlist.design.row_structure import RowStructure
from shortlist.messages.errors import InputError
from shortlist.selection.robust.downweighting import downweight_outliers
from shortlist.selection.robust.winsorization import compute_winsor_limits
from shortlist.selection.term_search.forward_selection import SEARCH_STATUS_TEXT, ForwardTermSelector, sort_pair
from shortlist.selection.term_search.limit_widening import keep_informative_extremes, keep_natural_tails
from shortlist.selection.term_search.penalty_factors import compute_suppressor_penalty_factors
from shortlist.selection.term_search.pilot import fit_pilot, sample_search_rows
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.settings import Settings
from shortlist.solvers.predictor_matrix import PredictorMatrix
from shortlist.solvers.problem import Problem
from shortlist.terms import InteractionTerm, LinearTerm, SplineTerm, Term
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import limit_blas_threads


class TermSearchResult(NamedTuple):
    """The terms found, each suppressor's penalty multiplier, and each row's weight multiplier (below 1 if outlying)."""

    encoding: Encoding
    suppressor_factors: dict[str, float]
    row_factors: FloatArray


def check_term_requests(design: Design, settings: Settings) -> None:
    """Raise `InputError` if `settings.curved` or `settings.pairs` names an unsuitable column of `design`.

    A request about an excluded column is ignored until the column is a candidate again.
    """
    terms = design.encoding.term_by_variable
    for name in settings.curved:
        if name in design.encoding.source_columns and not isinstance(terms.get(name), LinearTerm):
            raise InputError(
                f"'{name}' is not a number or a date, so it cannot have a spline. Remove it from `curved`.",
                code="spline_column_not_numeric",
            )
    for name in (name for pair in settings.pairs for name in pair):
        if name in settings.fixed_effects or design.excluded_columns.get(name) == DETERMINED_REASON:
            raise InputError(
                f"The fixed effects determine '{name}', so it cannot be in `pairs`. To estimate its interaction, as in "
                "a difference-in-differences, make the product a column with `derive`.",
                code="interaction_column_unsuitable",
            )
        if name not in design.excluded_columns and not (name in terms and terms[name].can_interact):
            raise InputError(
                f"'{name}' cannot be part of an interaction. In `pairs`, name numeric or categorical predictors.",
                code="interaction_column_unsuitable",
            )


@limit_blas_threads()
def search_terms(
    problem: Problem,
    linear_encoding: Encoding,
    structure: RowStructure,
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    absorbed_effects: FixedEffects | None = None,
) -> TermSearchResult:
    """Find the terms and weights that the rows of `problem` support, reporting to `progress`.

    `problem` has the columns of `linear_encoding`, and `structure` describes the dependence between its rows.
    `settings` gives the requested terms, and enables the search, winsorization and down-weighting.
    Each term is tested within the levels of any `absorbed_effects`, which also impute the missing values.
    """
    if absorbed_effects and len(problem.matrix.columns_with_missing):
        dense = absorbed_effects.build_absorber(problem.weights).impute_missing(problem.matrix.dense)
        problem = replace(problem, matrix=PredictorMatrix.from_columns(dense, problem.matrix.sparse))
    pilot_progress = scale_progress(progress, 0, 0.4, SEARCH_STATUS_TEXT)
    pilot = _PilotFit(problem, linear_encoding, structure, settings, pilot_progress, absorbed_effects)
    if (pilot.downweight_outliers() < 1).any():
        # The outlying rows influenced the pilot's variables, so it is fitted again with their weights reduced.
        pilot.fit_weighted_model(pilot.model.problem.weights, scale_progress(progress, 0.4, 0.5, SEARCH_STATUS_TEXT))
        pilot.downweight_outliers()

    search = ForwardTermSelector(
        pilot.model, pilot.linear_terms.winsorize(pilot.sample.matrix.dense), linear_encoding, settings
    )
    search.add_requested_splines()
    search.add_requested_interactions(pilot.requested_pairs)
    if settings.shapes:
        search.add_significant_terms(scale_progress(progress, 0.5, 1))

    row_factors = pilot.downweight_outliers()
    suppressor_factors = (
        compute_suppressor_penalty_factors(pilot.model, len(linear_encoding.variables)) if settings.shapes else {}
    )
    for name in settings.fixed_effects:
        suppressor_factors.pop(name, None)
    encoding = _build_encoding(search, pilot.linear_terms, problem, pilot.sample)
    return TermSearchResult(encoding, suppressor_factors, row_factors)


class _PilotFit:
    """The linear working `model` on a `sample` of the rows of `problem`, and the winsorized `linear_terms` it uses."""

    def __init__(
        self,
        problem: Problem,
        encoding: Encoding,
        structure: RowStructure,
        settings: Settings,
        progress: ProgressCallback,
        absorbed_effects: FixedEffects | None,
    ) -> None:
        self.problem = problem
        self.encoding = encoding
        self.structure = structure
        self.settings = settings
        self.sample_rows = sample_search_rows(problem, settings.seed, absorbed_effects)
        self.absorbed_effects = absorbed_effects and absorbed_effects.take_rows(self.sample_rows)
        self.sample = problem if len(self.sample_rows) == len(problem.y) else problem.take_rows(self.sample_rows)
        self.requested_pairs = [
            sort_pair(pair, encoding)
            for pair in settings.pairs
            if all(name in encoding.index_by_variable for name in pair)
        ]
        self.linear_terms = _build_winsorized_terms(problem, encoding, settings)
        self.fit_weighted_model(self.sample.weights, progress)
        self.linear_terms = keep_natural_tails(self.linear_terms, problem.matrix.dense, self.sample_rows, self.model)

    def fit_weighted_model(self, weights: FloatArray, progress: ProgressCallback) -> None:
        """Fit `model` with the row `weights`, and widen the limits of columns whose extremes are informative.

        The pilot's cross-validation reports to `progress`.
        """
        sparse_terms = [term for term in self.encoding.terms if not term.is_dense]
        winsorized_encoding = Encoding.from_terms([self.linear_terms, *sparse_terms])
        problem = expand_problem(
            replace(self.sample, weights=weights), self.encoding, winsorized_encoding, self.settings
        )
        requested_variables = [name for pair in self.requested_pairs for name in pair]
        structure = self.structure.take_rows(self.sample_rows)
        absorber = self.absorbed_effects.build_absorber(weights) if self.absorbed_effects else None
        self.model: WorkingModel = fit_pilot(
            problem, self.encoding, structure, self.settings, requested_variables, progress, absorber
        )
        self.linear_terms = keep_informative_extremes(self.linear_terms, self.sample.matrix.dense, self.model)

    def downweight_outliers(self) -> FloatArray:
        """Refit `model` with its outlying rows down-weighted, and return the weight multiplier of every row."""
        row_count = len(self.problem.y)
        # A row that represents many cases is not an outlier, and no row is influential in a table that is sampled.
        has_individual_rows = self.structure.cases_per_row == 1 and self.sample is self.problem
        if not (self.settings.shapes and self.settings.downweight and has_individual_rows):
            return np.ones(row_count)
        limits = self.linear_terms.limits
        has_extreme_value = np.zeros(row_count, bool)
        for name in self.model.active_variables:
            if name in limits:
                values = self.problem.matrix.dense[self.encoding.index_by_variable[name]]
                has_extreme_value |= limits[name].is_extreme(values)
        return downweight_outliers(self.model, self.problem.weights, has_extreme_value)


def _build_winsorized_terms(problem: Problem, encoding: Encoding, settings: Settings) -> LinearTerm:
    """Return the numeric columns of `encoding` as linear terms, with winsorization limits for all but the dates.

    The limits are computed from the values in `problem`, and only if `settings.applies_winsorization`.
    """
    limits_by_name = {}
    if settings.applies_winsorization:
        dates = set(encoding.date_names)
        for name, limits in zip(encoding.linear_names, compute_winsor_limits(problem.matrix.dense), strict=True):
            if limits and name not in dates:
                limits_by_name[name] = limits
    return LinearTerm(encoding.linear_names, encoding.date_names, limits_by_name)


def _build_encoding(
    search: ForwardTermSelector, linear_terms: LinearTerm, problem: Problem, sample: Problem
) -> Encoding:
    """Build the encoding of the terms that `search` accepted on `sample`. Splines are scaled on all of `problem`.

    `linear_terms` supplies the winsorization limits, and the terms of the numeric variables that have no spline.
    """
    linear_encoding = search.linear_encoding
    dates = set(linear_terms.date_names)

    def build_linear_term(name: str) -> LinearTerm:
        limits = {name: linear_terms.limits[name]} if name in linear_terms.limits else {}
        return LinearTerm((name,), (name,) if name in dates else (), limits)

    def build_spline(name: str) -> SplineTerm:
        values = build_linear_term(name).winsorize(problem.matrix.dense[[linear_encoding.index_by_variable[name]]])[0]
        knots = search.knots.get(name, np.empty(0))
        return SplineTerm.from_values(
            name, values, problem.weights, knots, name in search.missing_indicators, name in dates
        )

    def get_parent_term(name: str) -> Term:
        if name in splines:
            return splines[name]
        term = linear_encoding.term_by_variable[name]
        return build_linear_term(name) if term.is_dense else term

    spline_names = sorted(
        {*search.knots, *search.missing_indicators}, key=linear_encoding.index_by_variable.__getitem__
    )
    splines = {name: build_spline(name) for name in spline_names}
    sample_columns = LinearColumns(sample.matrix, linear_encoding)
    interactions = []
    for pair, values in search.interactions.items():
        parents = [get_parent_term(name) for name in pair]
        interactions.append(
            InteractionTerm.from_effects(parents, [sample_columns.encode_term(term) for term in parents], values)
        )
    remaining_terms = (
        linear_terms.select_variables(set(linear_encoding.linear_names) - set(splines)) if splines else linear_terms
    )
    sparse_terms = [term for term in linear_encoding.terms if not term.is_dense]
    return Encoding.from_terms([remaining_terms, *splines.values(), *interactions, *sparse_terms])
