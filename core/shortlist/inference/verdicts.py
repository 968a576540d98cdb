"""Multiplicity-adjusted p-values, verdicts, and confidence intervals that agree with both."""

from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, stdtrit

from shortlist.design.design import Design
from shortlist.design.variable_groups import Members, find_variable_groups
from shortlist.inference.coefficient_tests import ALPHA, WaldTestResult
from shortlist.inference.estimates import CoefficientEstimates
from shortlist.inference.full_model import UnadjustedTests
from shortlist.inference.multiple_testing import adjust_p_values_holm
from shortlist.inference.notes import InferenceNote, InferenceNoteKind, Verdict
from shortlist.terms import InteractionTerm
from shortlist.terms.contrasts import Contrast
from shortlist.utils.arrays import BoolArray, FloatArray

# The term search uses the outcome, so its splines get only this fraction of `ALPHA`, and so do its interactions.
SEARCH_ALPHA_FRACTION = 0.05
# The remainder is for linear and categorical terms, and for a spline's average slope, which no search selected.
LINEAR_ALPHA_FRACTION = 1 - 2 * SEARCH_ALPHA_FRACTION
# The term search tries interactions among this many variables.
MAX_INTERACTION_PARENTS = 10
# An interval for a ratio is omitted as uninformative if its upper limit exceeds this multiple of its lower limit.
MAX_INTERVAL_RATIO = 1e6
ESTIMATE_COLUMNS = ["estimate", "se", "df", "ci_low", "ci_high"]


class VariableResult(NamedTuple):
    """The adjusted test and the effect estimates of one variable, from one fit.

    Attributes:
        p_adjusted: The p-value after adjustment for multiple testing.
        verdict: The conclusion of the test.
        note: A condition that explains the verdict.
        contrasts: The comparisons that were estimated.
        estimates: One row for each contrast, with the columns in `ESTIMATE_COLUMNS`.
    """

    p_adjusted: float
    verdict: Verdict
    note: InferenceNote | None
    contrasts: list[Contrast]
    estimates: FloatArray

    @property
    def excludes_zero(self) -> BoolArray:
        """For each contrast, whether its confidence interval excludes zero."""
        ci_low, ci_high = self.estimates[:, 3:].T
        return np.sign(ci_low) * np.sign(ci_high) > 0


class AdjustedTests:
    """The `tests` of `design`, adjusted by Holm's method to control the family-wise error rate at `ALPHA`.

    Attributes:
        passing_verdict: The verdict of a significant variable: `CONFIRMED` or `SUPPORTED`.
        group_by_variable: The members of the collinear group that contains each variable.
        variable_groups: The members of each of the user's groups, by name. A group is one hypothesis, whose p-value
            its members share.
        candidate_count: The number of hypotheses in the adjustment.
        p_values: The adjusted p-value of each tested variable.
        group_p_values: The adjusted joint p-value of each group, keyed by its members.
    """

    def __init__(self, design: Design, tests: UnadjustedTests, passing_verdict: Verdict) -> None:
        self.design = design
        self.tests = tests
        self.passing_verdict = passing_verdict
        self.blocks = design.blocks
        self.group_by_variable = {variable: members for members in reversed(tests.group_tests) for variable in members}
        self.variable_groups = find_variable_groups(design)
        self._group_name_by_member = {
            member: name for name, members in self.variable_groups.items() for member in members
        }
        self.candidate_count = count_candidates(design)
        self._interactions = {
            design.encoding.index_by_variable[term.variables[0]]: term
            for term in design.encoding.get_terms(InteractionTerm)
        }
        self.p_values, self.group_p_values = self._run_holm_procedure()
        for variable in tests.variable_tests:
            if variable not in self.p_values:
                self.p_values[variable] = self._compute_single_step_p_value(variable)
        for members in tests.variable_group_tests:
            self.p_values |= dict.fromkeys(members, self.p_values[members[0]])

    def _get_hypothesis(self, variable: int) -> Members:
        """Return the variables that are tested as one with `variable`: its group's members, or else itself."""
        name = self._group_name_by_member.get(variable)
        return (variable,) if name is None else self.variable_groups[name]

    def _get_hypothesis_test(self, variable: int) -> WaldTestResult:
        """Return the test that decides the verdict of `variable`: its group's joint test, or else its own."""
        own_test = self.tests.variable_tests.get(variable, WaldTestResult(np.nan))
        return self.tests.variable_group_tests.get(self._get_hypothesis(variable), own_test)

    def _adjust_hypothesis(self, variable: int) -> float:
        """Return the Bonferroni-adjusted p-value of the unforced hypothesis of `variable`, not capped at 1."""
        members = self._get_hypothesis(variable)
        test = self._get_hypothesis_test(variable)
        # A member's multiplier includes the size of its group, which the joint test does not need.
        return self._adjust_bonferroni(min(members, key=self._get_alpha_fraction), test) / len(members)

    def _run_holm_procedure(self) -> tuple[dict[int, float], dict[tuple[int, ...], float]]:
        """Return the Holm-adjusted p-values of the candidate variables, and those of the groups."""
        variable_tests = self.tests.variable_tests
        candidates = [
            variable
            for variable in variable_tests
            if not self.blocks.forced[variable]
            and variable not in self._interactions
            and variable == self._get_hypothesis(variable)[0]
        ]
        # A group is tested at the sum of its members' levels. That needs no further adjustment only under
        # gatekeeping: a member can be significant only if its group is.
        group_p_values = {
            members: test.p_value
            / len(set(map(self._get_hypothesis, members)))
            / min(map(self._get_alpha_fraction, members))
            for members, test in self.tests.group_tests.items()
        }
        gate_by_variable = {variable: group_p_values[members] for variable, members in self.group_by_variable.items()}
        gate_p_values = np.array([gate_by_variable.get(variable, 0.0) for variable in candidates])
        bonferroni_p_values = [self._adjust_hypothesis(variable) for variable in candidates]
        member_p_values = np.array(bonferroni_p_values) / self.candidate_count
        gated_p_values = np.where(np.isnan(member_p_values), np.nan, np.fmax(member_p_values, gate_p_values))

        p_values = np.append(gated_p_values, list(group_p_values.values()))
        is_candidate = np.arange(len(p_values)) < len(candidates)
        adjusted = adjust_p_values_holm(p_values, is_candidate, self.candidate_count).tolist()
        return (
            dict(zip(candidates, adjusted[: len(candidates)], strict=True)),
            dict(zip(group_p_values, adjusted[len(candidates) :], strict=True)),
        )

    def _has_searched_term(self, variable: int) -> bool:
        """Return whether the term search, and not the user, gave `variable` a spline or a missing indicator."""
        settings = self.design.settings
        blocks = self.blocks
        is_expanded = blocks.widths[variable] > 1 and not (blocks.sum_to_one[variable] or blocks.forced[variable])
        return bool(settings.shapes and is_expanded and self.design.variables[variable] not in settings.curved)

    def _get_alpha_fraction(self, variable: int) -> float:
        """Return the fraction of `ALPHA` allocated to terms of the same type as `variable`."""
        if self._has_searched_term(variable):
            return SEARCH_ALPHA_FRACTION
        return LINEAR_ALPHA_FRACTION if self.design.settings.shapes else 1.0

    def _compute_multiplier(self, variable: int) -> float:
        """Return the Bonferroni multiplier of `variable`: 1 if it is forced, since it was then specified in advance."""
        if self.blocks.forced[variable]:
            return 1.0
        if variable in self._interactions:
            pair_count = comb(min(self.candidate_count, MAX_INTERACTION_PARENTS), 2)
            return max(pair_count, 1) / SEARCH_ALPHA_FRACTION
        return self.candidate_count * len(self._get_hypothesis(variable)) / self._get_alpha_fraction(variable)

    def _compute_linear_multiplier(self, variable: int) -> float:
        """Return the Bonferroni multiplier for the average slope of `variable`."""
        if self._has_searched_term(variable):
            return self.candidate_count * len(self._get_hypothesis(variable)) / LINEAR_ALPHA_FRACTION
        return self._compute_multiplier(variable)

    def _adjust_bonferroni(self, variable: int, test: WaldTestResult) -> float:
        """Return the Bonferroni-adjusted p-value of `test`, the test of `variable`, not capped at 1.

        For a spline from the term search it is the smaller of the joint test's and the average slope's.
        """
        p_value = test.p_value * self._compute_multiplier(variable)
        if self._has_searched_term(variable):
            p_value = np.fmin(p_value, test.linear_p_value * self._compute_linear_multiplier(variable))
        return float(p_value)

    def compute_unadjusted_p_value(self, variable: int) -> float:
        """Return the p-value of `variable`, adjusted for the search that chose its term but not for other variables."""
        if variable in self._interactions:
            return self.p_values[variable]
        if not any(map(self._has_searched_term, self._get_hypothesis(variable))):
            return self._get_hypothesis_test(variable).p_value
        return float(np.minimum(self._adjust_hypothesis(variable) / self.candidate_count, 1))

    def _compute_single_step_p_value(self, variable: int) -> float:
        """Return the adjusted p-value of a forced or interaction `variable`, which Holm's procedure excludes."""
        p_value = self._get_hypothesis_test(variable).p_value
        if variable in self._interactions:
            # The search may have optimized one factor's direction over all of its columns (Scheffé, 1953).
            searched_df = max(len(factor.weights) for factor in self._interactions[variable].factors)
            p_value = chdtrc(searched_df, chdtri(1, p_value))
        return float(np.minimum(p_value * self._compute_multiplier(variable), 1))

    def assign_verdict(self, test: WaldTestResult, p_adjusted: float) -> Verdict:
        """Return the verdict for `test`, given its adjusted p-value `p_adjusted`."""
        if test.aliases:
            return Verdict.ALIASED
        return self._classify_p_value(p_adjusted, self.passing_verdict)

    def _classify_p_value(self, p_adjusted: float, significant_verdict: Verdict) -> Verdict:
        """Return `significant_verdict` if `p_adjusted` is below `ALPHA`, or else the matching negative verdict."""
        if np.isnan(p_adjusted):
            return Verdict.NOT_TESTED
        if p_adjusted < ALPHA:
            return significant_verdict
        return Verdict.NOT_CONFIRMED if self.passing_verdict == Verdict.CONFIRMED else Verdict.NOT_SUPPORTED

    def get_other_group_members(self, variable: int) -> tuple[str, ...]:
        """Return the names of the other variables in the collinear group of `variable`."""
        members = self.group_by_variable.get(variable, [variable])
        return tuple(self.design.get_variable_names(np.setdiff1d(members, self._get_hypothesis(variable))))

    def build_conditional_result(self, variable: int) -> VariableResult:
        """Return the result for `variable`, conditional on all the other variables in its fit."""
        test = self.tests.variable_tests.get(variable, WaldTestResult(np.nan))
        p_adjusted = self.p_values.get(variable, np.nan)
        is_significant = p_adjusted < ALPHA
        hypothesis_test = self._get_hypothesis_test(variable)
        note = self._select_note(variable, hypothesis_test, is_significant)
        members = self.group_by_variable.get(variable)
        if members and not is_significant:
            other_members = self.get_other_group_members(variable)
            if self.group_p_values[members] < ALPHA:
                note = note or InferenceNote(InferenceNoteKind.GROUP_SIGNIFICANT, other_members)
            elif self._adjust_hypothesis(variable) < ALPHA:
                note = InferenceNote(InferenceNoteKind.GROUP_NOT_SIGNIFICANT, other_members)
        verdict = self.assign_verdict(hypothesis_test, p_adjusted)
        own_p_adjusted = p_adjusted
        if group_name := self._group_name_by_member.get(variable):
            own_p_adjusted = np.maximum(p_adjusted, self._adjust_bonferroni(variable, test))
            verdict = Verdict.CONFIRMED_AS_GROUP if verdict == Verdict.CONFIRMED else verdict
            note = note or InferenceNote(InferenceNoteKind.TESTED_JOINTLY, (group_name,))
        contrasts, estimates = self._compute_intervals(variable, test, own_p_adjusted)
        has_omitted_interval = (np.isnan(estimates[:, 3]) & ~np.isnan(estimates[:, 1])).any()
        if note is None and has_omitted_interval:
            kind = InferenceNoteKind.SEPARATED_FIT if test.is_separated else InferenceNoteKind.UNINFORMATIVE_INTERVAL
            note = InferenceNote(kind)
        return VariableResult(p_adjusted, verdict, note, contrasts, estimates)

    def _select_note(self, variable: int, test: WaldTestResult, is_significant: bool) -> InferenceNote | None:
        """Return the note of `test`, the test of `variable`, if it qualifies the estimate or explains a failure."""
        note = test.note
        if note is None or note.kind is InferenceNoteKind.HIGH_LEVERAGE:
            return note
        if note.kind is InferenceNoteKind.ALIAS_OMITTED:
            # The tester identifies the omitted variables by index.
            return InferenceNote(note.kind, tuple(self.design.get_variable_names(np.array(note.numbers))))
        # A retest's note explains nothing if the first test would have failed too.
        is_first_test_negative = test.initial_p_value * self._compute_multiplier(variable) >= ALPHA
        return None if is_significant or is_first_test_negative else note

    def choose_reported_result(
        self, variable: int, conditional: VariableResult
    ) -> tuple[VariableResult, tuple[str, ...]]:
        """Choose between the `conditional` result of `variable` and its result as a proxy for its group.

        The proxy result comes from the fit without the group's other members. It is chosen where collinearity masks
        the conditional effect.

        Returns:
            The chosen result, and the names of the other members if it is the proxy result.
        """
        members = self.group_by_variable.get(variable)
        proxy_test = self.tests.proxy_tests.get(variable)
        if members is None or proxy_test is None or conditional.verdict.is_significant:
            return conditional, ()
        if variable in self._group_name_by_member:
            return conditional, ()

        bonferroni_p_value = proxy_test.p_value * self._compute_multiplier(variable)
        p_adjusted = float(np.minimum(np.maximum(bonferroni_p_value, self.group_p_values[members]), 1))
        is_full_model = self.passing_verdict == Verdict.CONFIRMED
        group_verdict = Verdict.CONFIRMED_AS_GROUP if is_full_model else self.passing_verdict
        verdict = self._classify_p_value(p_adjusted, group_verdict)
        other_members = self.get_other_group_members(variable)
        note = InferenceNote(InferenceNoteKind.REPRESENTS_GROUP, other_members)
        contrasts, estimates = self._compute_intervals(variable, proxy_test, p_adjusted)
        proxy = VariableResult(p_adjusted, verdict, note, contrasts, estimates)

        use_proxy = np.isnan(conditional.p_adjusted) or (
            verdict.is_significant and not self._is_confounded_by_member(variable, conditional, proxy)
        )
        return (proxy, other_members) if use_proxy else (conditional, ())

    def _is_confounded_by_member(self, variable: int, conditional: VariableResult, proxy: VariableResult) -> bool:
        """Return whether the `proxy` effect of `variable` is attributable to another member of its group.

        That holds if another member is significant and a `conditional` interval excludes the `proxy` estimate.
        """
        members = self.group_by_variable[variable]
        if not any(self.p_values.get(member, 1) < ALPHA for member in members if member != variable):
            return False
        estimate = proxy.estimates[:, 0]
        ci_low, ci_high = conditional.estimates[:, 3:].T
        return bool(((estimate < ci_low) | (estimate > ci_high)).any())

    def _compute_intervals(
        self, variable: int, test: WaldTestResult, p_adjusted: float
    ) -> tuple[list[Contrast], FloatArray]:
        """Return the contrasts of `variable`, and their estimates from `test` in the layout of `ESTIMATE_COLUMNS`.

        The intervals are Bonferroni-adjusted over the candidates and the variable's contrasts. To agree with
        `p_adjusted`, a variable that is significant only by Holm's step-down uses the level of its step, and
        the intervals of one that is not significant are extended to zero. A ratio's interval is NaN if it spans more
        than `MAX_INTERVAL_RATIO`.
        """
        if test.estimates is None:
            return [], np.empty((0, len(ESTIMATE_COLUMNS)))
        contrasts, estimates = estimate_contrasts(self.design, variable, test)
        is_slope = np.array([contrast.is_slope for contrast in contrasts])
        contrast_counts: int | np.ndarray
        if self.blocks.forced[variable]:
            contrast_counts = 1
        elif self._has_searched_term(variable):
            contrast_counts = np.where(is_slope, is_slope.sum(), np.sum(~is_slope))
        else:
            contrast_counts = len(contrasts)
        multipliers = np.where(is_slope, self._compute_linear_multiplier(variable), self._compute_multiplier(variable))
        bonferroni_p_value = self._adjust_bonferroni(variable, test)
        if p_adjusted < ALPHA <= bonferroni_p_value:
            multipliers = multipliers * p_adjusted / bonferroni_p_value
        critical_values = -stdtrit(estimates.df, ALPHA / 2 / multipliers / contrast_counts)
        inner_values = critical_values
        if p_adjusted < ALPHA and len(test.columns) == 1:
            # The limit nearer to zero approximates that of the profile likelihood. It interpolates the root of the
            # test's statistic between the estimate, where its slope is 1 / se, and zero, where its value is known.
            wald_roots = np.abs(estimates.values) / estimates.se
            inner_values = 1 / (1 / critical_values + (1 - 1 / test.statistic_scale) / wald_roots)
        ci_low = estimates.values - estimates.se * np.where(estimates.values > 0, inner_values, critical_values)
        ci_high = estimates.values + estimates.se * np.where(estimates.values > 0, critical_values, inner_values)
        if not p_adjusted < ALPHA:
            ci_low = np.minimum(ci_low, 0)
            ci_high = np.maximum(ci_high, 0)
        if self.design.outcome.family.ratio_name:
            ci_low, ci_high = np.where(ci_high - ci_low > np.log(MAX_INTERVAL_RATIO), np.nan, [ci_low, ci_high])
        return contrasts, np.column_stack([estimates.values, estimates.se, estimates.df, ci_low, ci_high])


def estimate_contrasts(
    design: Design, variable: int, test: WaldTestResult
) -> tuple[list[Contrast], CoefficientEstimates]:
    """Return the contrasts of `variable` in `design` for each class comparison, and their estimates from `test`."""
    family = design.outcome.family
    contrasts = [
        contrast.expand_for_classes(classes, class_weights)
        for contrast in design.build_contrasts(variable)
        for classes, class_weights in family.contrasts.items()
    ]
    column_offsets = test.columns - design.blocks.starts[variable]
    slope_offsets = np.arange(len(column_offsets)) % family.slopes_per_column
    weights = np.array([contrast.weights for contrast in contrasts])
    return contrasts, test.estimate_contrasts(weights[:, family.slopes_per_column * column_offsets + slope_offsets])


def count_candidates(design: Design) -> int:
    """Count the variables of `design` that are neither forced nor interactions, and each group once; at least 1."""
    is_candidate = ~design.blocks.forced[: len(design.variables)]
    is_candidate[design.blocks.interactions[:, 0]] = False
    for members in find_variable_groups(design).values():
        is_candidate[list(members[1:])] = False
    return max(int(is_candidate.sum()), 1)
