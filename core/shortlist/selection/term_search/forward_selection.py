"""Forward selection of splines, missing-value indicators and interactions by score tests on a working model."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import combinations, count, islice, product
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from shortlist.design.encoding import Encoding
from shortlist.selection.term_search.score_tests import ScoreTestResult, WorkingModel
from shortlist.settings import Settings
from shortlist.terms.interaction import clip_and_center
from shortlist.terms.spline import build_spline_basis, compute_quantile_knots
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback
from shortlist.utils.threads import map_in_threads

# The family-wise error rate (Bonferroni) of the splines and missing-value indicators, and of the interactions.
SEARCH_ALPHA = 0.01
# With many rows a negligible term is still significant, so it must also explain this fraction of the null deviance.
MIN_DEVIANCE_GAIN = 0.0005
# A spline with k knots uses the first k quantiles, so the splines of one variable are nested.
KNOT_QUANTILES = np.array([0.1, 0.9, 0.5, 0.3, 0.7, 0.025, 0.975])
# A restricted cubic spline with this many knots is linear. Each further knot adds one basis column.
LINEAR_KNOT_COUNT = 2
MIN_ROWS_BY_KNOT_COUNT = {3: 30, 5: 100, 7: 300}
REQUESTED_SPLINE_KNOTS = 5
MIN_MISSING_ROWS = 10
MAX_SCREENED_VARIABLES = 20
# The weights of the quadratic, cubic and quartic components in the screening score for splines.
POLYNOMIAL_SCREENING_WEIGHTS = [1, 0.7, 0.5]
SCREENING_CHUNK_CELLS = 1_000_000
MAX_INTERACTION_PARENTS = 10
MAX_INTERACTIONS = 10
MAX_INTERACTION_ROUNDS = 2
# Each of the strongest variables is also paired with its likeliest effect modifiers outside the model.
MAX_STRONG_PARENTS = 5
MAX_MODIFIERS_PER_PARENT = 2
MAX_PARENT_COLUMNS = 12
THREADING_CELL_THRESHOLD = 200_000
SEARCH_STATUS_TEXT = "Searching for splines and interactions"

type VariablePair = tuple[str, str]


class TermProposal(NamedTuple):
    """A tested term.

    Attributes:
        p_value: Bonferroni-corrected for the number of candidates of its kind, so it may exceed 1.
        gain: The approximate reduction in deviance, as a fraction of the null deviance.
        accept: Adds the term to the working model, without refitting.
    """

    p_value: float
    gain: float
    accept: Callable[[], None]


# Tests one candidate against the current working model. Returns None if it is ineligible or already in the model.
type CandidateTest = Callable[[], TermProposal | None]


def sort_pair(pair: Iterable[str], encoding: Encoding) -> VariablePair:
    """Return the two variable names of `pair` in the order of `encoding.variables`."""
    first, second = sorted(pair, key=encoding.index_by_variable.__getitem__)
    return first, second


class ForwardTermSelector:
    """Adds terms to a working `model` in place, and records them.

    Attributes:
        dense: The numeric columns of `linear_encoding` on the model's rows, with shape (variables, rows).
        knots: The knots of each accepted spline, by variable.
        missing_indicators: The variables with an accepted missing-value indicator.
        interactions: The row values of the two factors of each accepted interaction.
    """

    def __init__(self, model: WorkingModel, dense: FloatArray, linear_encoding: Encoding, settings: Settings) -> None:
        self.model = model
        self.dense = dense
        self.linear_encoding = linear_encoding
        self.settings = settings
        self.effective_row_count = model.problem.family.count_effective_rows(model.problem.y)
        self.knots: dict[str, FloatArray] = {}
        self.missing_indicators: set[str] = set()
        self.interactions: dict[VariablePair, tuple[FloatArray, FloatArray]] = {}
        self._candidate_knots: dict[str, FloatArray] = {}

    def add_requested_splines(self) -> None:
        """Add a spline for each numeric variable in `settings.curved` that has enough distinct values, and refit."""
        for name in self.settings.curved:
            if name in self.linear_encoding.linear_names:
                knots = self._get_candidate_knots(name)[:REQUESTED_SPLINE_KNOTS]
                if len(knots) > LINEAR_KNOT_COUNT:
                    self._add_spline(name, knots)
        self.model.fit()

    def add_requested_interactions(self, pairs: Iterable[VariablePair]) -> None:
        """Add the best-fitting form of the interaction of each of `pairs`, whether or not it is significant."""
        for pair in pairs:
            if pair not in self.interactions:
                proposals = self._test_interaction_forms(pair, self._compute_effects(pair))
                min(proposals, key=lambda proposal: proposal.p_value).accept()
                self.model.fit()

    def add_significant_terms(self, progress: ProgressCallback) -> None:
        """Add the significant single-variable terms, then alternate between interactions and single-variable terms.

        Each test is reported to `progress`.
        """
        univariate_tests = self._build_univariate_tests()
        self._run_forward_selection(univariate_tests, progress, 0.0)
        for round_number in range(1, MAX_INTERACTION_ROUNDS + 1):
            progress_fraction = round_number / (MAX_INTERACTION_ROUNDS + 1)
            if not self._run_forward_selection(self._build_interaction_tests(), progress, progress_fraction):
                break
            self._run_forward_selection(univariate_tests, progress, progress_fraction)

    def _run_forward_selection(
        self, candidates: Sequence[CandidateTest], progress: ProgressCallback, progress_fraction: float
    ) -> bool:
        """Accept the significant `candidates` in order of p-value, and return whether any was accepted.

        The selection is lazy greedy: after a refit, a candidate is retested only when its stale p-value is the
        best. Before each test, `progress` is called with the constant `progress_fraction`.
        """
        # Entries: p-value, negative gain, a tie-breaker, `accepted_count` at the test, the candidate, its proposal.
        queue: list[tuple[float, float, int, int, CandidateTest, TermProposal]] = []
        tie_breaker = count()
        accepted_count = 0

        def test_candidate(candidate: CandidateTest) -> TermProposal | None:
            progress(progress_fraction, SEARCH_STATUS_TEXT)
            return candidate()

        def enqueue_if_significant(candidate: CandidateTest, proposal: TermProposal | None) -> None:
            if proposal and proposal.p_value < SEARCH_ALPHA and proposal.gain > MIN_DEVIANCE_GAIN:
                entry = (proposal.p_value, -proposal.gain, next(tie_breaker), accepted_count, candidate, proposal)
                heapq.heappush(queue, entry)

        if self.model.columns.size > THREADING_CELL_THRESHOLD:
            initial_proposals = map_in_threads(test_candidate, candidates)
        else:
            initial_proposals = [test_candidate(candidate) for candidate in candidates]
        for candidate, initial_proposal in zip(candidates, initial_proposals, strict=True):
            enqueue_if_significant(candidate, initial_proposal)
        while queue:
            *_, accepted_count_at_test, candidate, proposal = heapq.heappop(queue)
            if accepted_count_at_test == accepted_count:
                proposal.accept()
                self.model.fit()
                accepted_count += 1
            # An accepted spline is retested too, with more knots.
            enqueue_if_significant(candidate, test_candidate(candidate))
        return accepted_count > 0

    # Splines and missing-value indicators

    def _build_univariate_tests(self) -> list[CandidateTest]:
        """Return the tests of the splines and missing-value indicators that pass screening."""
        names = self.linear_encoding.linear_names
        missing_counts = np.count_nonzero(np.isnan(self.dense), axis=1)
        observed_counts = self.dense.shape[1] - missing_counts
        columns_with_missing = np.flatnonzero(np.minimum(missing_counts, observed_counts) >= MIN_MISSING_ROWS)
        test_count = len(self.dense) + len(columns_with_missing)
        tests: list[CandidateTest] = [
            partial(self._test_spline, name, test_count) for name in self._screen_spline_variables()
        ]
        for index in _select_top_scoring(columns_with_missing, self._score_missingness(columns_with_missing)):
            tests.append(partial(self._test_missing_indicator, names[index], test_count))
        return tests

    def _get_values(self, name: str) -> FloatArray:
        """Return the row values of the numeric variable `name`, with NaN where missing."""
        return self.dense[self.linear_encoding.index_by_variable[name]]

    def _impute_values(self, name: str) -> FloatArray:
        """Return the row values of the numeric variable `name`, with missing values replaced by the mean."""
        values = self._get_values(name)
        is_missing = np.isnan(values)
        fill_value = 0.0 if is_missing.all() else values[~is_missing].mean()
        return np.where(is_missing, fill_value, values)

    def _get_candidate_knots(self, name: str) -> FloatArray:
        """Return the distinct `KNOT_QUANTILES` of variable `name`, computing them on first use."""
        if name not in self._candidate_knots:
            self._candidate_knots[name] = compute_quantile_knots(self._get_values(name), KNOT_QUANTILES)
        return self._candidate_knots[name]

    def _test_variable_columns(self, name: str, columns: FloatArray) -> ScoreTestResult:
        """Score-test `columns`, adjusting for the linear term of `name` so that a linear effect is not counted."""
        controls = None if name in self.model else self._impute_values(name)[None]
        return self.model.run_score_test(columns, controls)

    def _add_variable_columns(self, name: str, columns: FloatArray) -> None:
        """Add `columns` to variable `name` in the model, preceded by its linear term if that is absent."""
        if name not in self.model:
            columns = np.vstack([self._impute_values(name), columns])
        self.model.add_term(name, columns)

    def _add_spline(self, name: str, knots: FloatArray) -> None:
        """Add the spline basis columns for `knots` that variable `name` does not have yet."""
        existing_column_count = len(self.knots[name]) - LINEAR_KNOT_COUNT if name in self.knots else 0
        basis = build_spline_basis(self._impute_values(name), knots)
        self._add_variable_columns(name, basis[existing_column_count:])
        self.knots[name] = knots

    def _test_spline(self, name: str, test_count: int) -> TermProposal | None:
        """Propose the most significant spline of `name` with more knots than it has, corrected for `test_count`."""
        knots = self._get_candidate_knots(name)
        current_knot_count = len(self.knots.get(name, knots[:LINEAR_KNOT_COUNT]))
        supported_knot_counts = {
            min(knot_count, len(knots))
            for knot_count, min_rows in MIN_ROWS_BY_KNOT_COUNT.items()
            if self.effective_row_count >= min_rows
        }
        knot_counts = sorted(knot_count for knot_count in supported_knot_counts if knot_count > current_knot_count)
        if not knot_counts:
            return None
        *smaller_knot_counts, max_knot_count = knot_counts
        basis = build_spline_basis(self._impute_values(name), knots[:max_knot_count])
        new_columns = basis[current_knot_count - LINEAR_KNOT_COUNT :]
        full_test = self._test_variable_columns(name, new_columns)
        # No nested spline can be significant if the full statistic is not significant even with 1 df.
        if chdtrc(1, full_test.statistic) * test_count > SEARCH_ALPHA:
            return None
        tests = {
            knot_count: self._test_variable_columns(name, new_columns[: knot_count - current_knot_count])
            for knot_count in smaller_knot_counts
        }
        tests[max_knot_count] = full_test
        best_knot_count = min(tests, key=lambda knot_count: (tests[knot_count].p_value, -tests[knot_count].gain))
        best_test = tests[best_knot_count]
        accept = partial(self._add_spline, name, knots[:best_knot_count])
        return TermProposal(best_test.p_value * test_count * len(knot_counts), best_test.gain, accept)

    def _test_missing_indicator(self, name: str, test_count: int) -> TermProposal | None:
        """Propose a missing-value indicator for `name`, corrected for `test_count`, unless it has one."""
        if name in self.missing_indicators:
            return None
        indicator = np.isnan(self._get_values(name))[None].astype(float)

        def add_indicator() -> None:
            self._add_variable_columns(name, indicator)
            self.missing_indicators.add(name)

        test = self._test_variable_columns(name, indicator)
        return TermProposal(test.p_value * test_count, test.gain, add_indicator)

    def _score_missingness(self, columns: IntArray) -> FloatArray:
        """Return the unscaled marginal score statistic of the missing-value indicator of each of `columns`."""
        is_missing = np.isnan(self.dense[columns])
        missing_fraction = is_missing.mean(axis=1)
        squared_scores = np.sum((is_missing @ self.model.gradient.T) ** 2, axis=1)
        return squared_scores / (missing_fraction * (1 - missing_fraction))

    def _score_nonlinearity(self) -> FloatArray:
        """Score each numeric variable by the residuals' association with polynomials (degree 2 to 4) of its ranks."""
        variable_count, row_count = self.dense.shape
        normal_scores = ndtri((np.arange(row_count) + 0.5) / row_count).clip(-2, 2)
        polynomials = np.linalg.qr(np.vander(normal_scores, 5, increasing=True))[0][:, 2:]
        # Without a shuffle, tied values would keep the row order, which may be sorted by the outcome.
        shuffled_rows = np.random.default_rng(0).permutation(row_count)
        scores = np.zeros(variable_count)
        chunk_size = max(1, SCREENING_CHUNK_CELLS // row_count)
        for start in range(0, variable_count, chunk_size):
            chunk = slice(start, start + chunk_size)
            rows_by_rank = shuffled_rows[np.argsort(self.dense[chunk, shuffled_rows], axis=1)]
            for gradient in self.model.gradient:
                scores[chunk] += (gradient[rows_by_rank] @ polynomials) ** 2 @ POLYNOMIAL_SCREENING_WEIGHTS
        return scores

    def _screen_spline_variables(self) -> list[str]:
        """Return the model's numeric variables and the others with the highest `_score_nonlinearity`.

        Variables in `settings.straight` are excluded.
        """
        names = self.linear_encoding.linear_names
        index_by_variable = self.linear_encoding.index_by_variable
        # The numeric variables are the first in the encoding.
        active_names = [name for name in self.model.active_variables if index_by_variable[name] < len(names)]
        screened_names = list(names)
        if len(names) > MAX_SCREENED_VARIABLES:
            scores = self._score_nonlinearity()
            scores[[index_by_variable[name] for name in active_names]] = 0
            screened_names = [names[index] for index in _select_top_scoring(np.arange(len(names)), scores)]
        return [name for name in dict.fromkeys(active_names + screened_names) if name not in self.settings.straight]

    # Interactions

    def _compute_effects(self, names: Iterable[str]) -> dict[str, FloatArray]:
        """Return the fitted effect, on each row, of each variable in `names`."""
        return {name: self.model.compute_contribution(name) for name in names}

    def _can_interact(self, name: str) -> bool:
        """Return whether the search may use `name` as a factor.

        Under fixed effects a forced variable is not one: its effect would become that at the other factor's overall
        mean, which the units in which it varies need not reach. Nor is a constrained variable, whose effect an
        interaction could reverse.
        """
        is_treatment = bool(self.settings.fixed_effects) and name in self.settings.keep
        is_constrained = name in self.settings.increasing or name in self.settings.decreasing
        return self.linear_encoding.term_by_variable[name].can_interact and not (is_treatment or is_constrained)

    def _build_interaction_tests(self) -> list[CandidateTest]:
        """Return the tests of the strongest variables in pairs, and with effect modifiers outside the model."""
        effects = self._compute_effects(filter(self._can_interact, self.model.active_variables))
        strongest = sorted(effects, key=lambda name: -effects[name].std())[:MAX_INTERACTION_PARENTS]
        pairs = list(combinations(sorted(strongest, key=self.linear_encoding.index_by_variable.__getitem__), 2))
        tests: list[CandidateTest] = [partial(self._test_interaction, pair, effects, len(pairs)) for pair in pairs]
        # The modifiers are screened from all the variables, and get half of SEARCH_ALPHA.
        modifier_test_count = 2 * min(len(strongest), MAX_STRONG_PARENTS) * len(self.linear_encoding.variables)
        for name in strongest[:MAX_STRONG_PARENTS]:
            factor = clip_and_center(effects[name])
            for modifier in self._screen_modifiers(factor):
                tests.append(partial(self._test_modifier, name, factor, modifier, modifier_test_count))
        return tests

    def _screen_modifiers(self, factor: FloatArray) -> list[str]:
        """Return the variables outside the model whose product with `factor` has the largest marginal score."""
        matrix = self.model.problem.matrix
        blocks = self.model.problem.blocks
        mean, inverse_scale = self.model.scaling
        scores = np.zeros(1)
        for gradient in self.model.gradient * factor:
            squared_scores = (matrix.dot_centered_columns(mean, gradient - gradient.mean()) * inverse_scale) ** 2
            scores = scores + np.add.reduceat(squared_scores, blocks.starts[:-1]) / blocks.df
        order = np.argsort(-np.where(blocks.df <= MAX_PARENT_COLUMNS, scores, 0))
        ranked_names = (self.linear_encoding.variables[index] for index in order)
        eligible_names = (name for name in ranked_names if name not in self.model and self._can_interact(name))
        return list(islice(eligible_names, MAX_MODIFIERS_PER_PARENT))

    def _can_add_interaction(self, pair: VariablePair) -> bool:
        """Return whether `pair` is new, not in `settings.no_pairs`, not a column's name, and within the limit."""
        return (
            tuple(sorted(pair)) not in self.settings.no_pairs
            and " × ".join(pair) not in self.linear_encoding.index_by_variable
            and pair not in self.interactions
            and len(self.interactions) < MAX_INTERACTIONS
        )

    def _add_interaction(self, factors: dict[str, FloatArray]) -> None:
        """Add the product of the two `factors` (row values by variable name), and any absent main effect."""
        pair = sort_pair(factors, self.linear_encoding)
        for name in pair:
            if name not in self.model:
                self.model.add_term(name, self.model.build_linear_columns(self.linear_encoding.index_by_variable[name]))
        first_factor, second_factor = (factors[name] for name in pair)
        self.interactions[pair] = (first_factor, second_factor)
        self.model.add_term(pair, (clip_and_center(first_factor) * clip_and_center(second_factor))[None])

    def _test_modifier(self, name: str, factor: FloatArray, modifier: str, test_count: int) -> TermProposal | None:
        """Propose the interaction of `factor`, the effect of `name`, with `modifier`, adjusting for its main effect.

        The p-value is Bonferroni-corrected for `test_count` tests.
        """
        columns = self.model.build_linear_columns(self.linear_encoding.index_by_variable[modifier])
        pair = sort_pair((name, modifier), self.linear_encoding)
        if len(columns) > MAX_PARENT_COLUMNS or not self._can_add_interaction(pair):
            return None
        test = self.model.run_score_test(columns * factor, columns)
        factors = {name: self.model.compute_contribution(name), modifier: test.direction @ columns}
        return TermProposal(test.p_value * test_count, test.gain, partial(self._add_interaction, factors))

    def _test_interaction(
        self, pair: VariablePair, effects: dict[str, FloatArray], test_count: int
    ) -> TermProposal | None:
        """Propose the most significant form of the interaction `pair`, corrected for the forms and `test_count`.

        `effects` maps each variable's name to its fitted effect on each row.
        """
        if not self._can_add_interaction(pair):
            return None
        proposals = self._test_interaction_forms(pair, effects)
        best = min(proposals, key=lambda proposal: (proposal.p_value, -proposal.gain))
        return best._replace(p_value=best.p_value * test_count * len(proposals))

    def _test_interaction_forms(self, pair: VariablePair, effects: dict[str, FloatArray]) -> list[TermProposal]:
        """Test every form of the interaction `pair`, and return the proposals with uncorrected p-values.

        In a fixed form, each factor is its variable's entry in `effects` or, for a spline, its linear term.
        In a free form, one factor is its entry in `effects`, and the other is a fitted combination of its columns.
        """
        factor_options = [
            [effects[name], self._impute_values(name)] if name in self.knots else [effects[name]] for name in pair
        ]
        clipped_options = [[clip_and_center(factor) for factor in options] for options in factor_options]
        fixed_columns = [(first * second)[None] for first, second in product(*clipped_options)]

        free_forms = []
        for fixed_name, free_name in (pair, pair[::-1]):
            columns = self.model.get_term_columns(free_name)
            if 1 < len(columns) <= MAX_PARENT_COLUMNS:
                free_forms.append((fixed_name, free_name, columns))
        free_columns = [columns * clip_and_center(effects[fixed_name]) for fixed_name, _, columns in free_forms]

        tests = self.model.run_score_tests(fixed_columns + free_columns)
        factors_by_form = [dict(zip(pair, factors, strict=True)) for factors in product(*factor_options)]
        for (fixed_name, free_name, columns), test in zip(free_forms, tests[len(fixed_columns) :], strict=True):
            factors_by_form.append({fixed_name: effects[fixed_name], free_name: test.direction @ columns})
        return [
            TermProposal(test.p_value, test.gain, partial(self._add_interaction, factors))
            for test, factors in zip(tests, factors_by_form, strict=True)
        ]


def _select_top_scoring(indices: IntArray, scores: FloatArray) -> list[int]:
    """Return the `MAX_SCREENED_VARIABLES` of `indices` with the highest `scores`, in increasing order."""
    return sorted(indices[np.argsort(-scores)[:MAX_SCREENED_VARIABLES]].tolist())
