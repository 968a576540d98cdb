"""Post-selection inference: tests that do not depend on λ, adjusted for all candidate variables."""

from dataclasses import asdict, dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.row_source import InMemoryRowSource, count_free_columns
from shortlist.design.variable_groups import find_variable_groups
from shortlist.detection.leakage import find_leak
from shortlist.inference.augmented_design import build_augmented_design
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.inference.double_selection import DoubleSelection
from shortlist.inference.full_model import (
    MIN_ROWS_PER_COLUMN,
    UnadjustedTests,
    can_fit_full_model,
    run_full_model_tests,
)
from shortlist.inference.maximum_likelihood import MAX_UNPENALIZED_COLUMNS
from shortlist.inference.method import InferenceMethod, Procedure
from shortlist.inference.notes import InferenceNote, InferenceNoteKind, Verdict
from shortlist.inference.refit import rank_selected_variables
from shortlist.inference.stepwise_controls import ControlErrorRate
from shortlist.inference.threshold_confounding import retest_threshold_variables
from shortlist.inference.time_blocks import group_by_linear_fit_blocks
from shortlist.inference.verdicts import ESTIMATE_COLUMNS, AdjustedTests, VariableResult
from shortlist.messages.errors import InputError
from shortlist.selection.fitted import FittedSelection
from shortlist.terms.contrasts import append_class_labels
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.utils.threads import limit_blas_threads

# Double selection needs a fit for each variable, so it limits their number. The lower limit applies under a
# non-sparse penalty such as Ridge, or with more than `SLOW_TEST_ROW_COUNT` rows.
MAX_TESTED_VARIABLES = 200
MAX_TESTED_VARIABLES_WHEN_SLOW = 30
SLOW_TEST_ROW_COUNT = 2000
MAX_FORCED_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Evidence:
    """The results of the post-selection tests. Estimates in the frames are in the columns' original units.

    Attributes:
        table: One row for each variable, with its estimate, adjusted p-value and verdict.
        levels: One row for each level of a categorical variable, against the reference level.
        clusters: One row for each group of collinear variables, with its joint test.
        variable_groups: One row for each of the user's groups that was tested, by name, with its `members`, and the
            `p_value`, `p_adjusted` and `verdict` of its joint test.
        method: The model and sample on which the tests are based.
        notes: Conditions that affect all the tests.
        passing_verdict: The verdict of a significant variable: `CONFIRMED` or `SUPPORTED`.
        variable_results: For each variable name, the result to report, and the names of the group's other members if
            that result represents a group.
        p_values: By name, the p-value of every tested variable before adjustment for multiple testing, whether or
            not it is in `table`. It is conditional on the other variables in its fit, allows for the term search,
            and is NaN if no test was possible. Double selection tests only some of the candidates.
        conditional_results: For each variable name, its result given all the other variables in its fit.
    """

    table: pd.DataFrame
    levels: pd.DataFrame
    clusters: pd.DataFrame
    variable_groups: pd.DataFrame
    method: InferenceMethod
    notes: tuple[InferenceNote, ...]
    passing_verdict: Verdict
    variable_results: dict[str, tuple[VariableResult, tuple[str, ...]]]
    p_values: pd.Series
    conditional_results: dict[str, VariableResult]

    @property
    def significant_variables(self) -> list[str]:
        """The names of the variables whose verdict in `table` is `passing_verdict`, alone or for their group."""
        return self.table.index[self.table["verdict"].isin([self.passing_verdict, Verdict.CONFIRMED_AS_GROUP])].tolist()


class HasSelection(Protocol):
    """An object with a fitted selection, such as a `Result` or an `Analysis`."""

    @property
    def selection(self) -> FittedSelection: ...


class PostSelectionTester:
    """Chooses the test method for `design`, and caches the tests, which are the same for every λ."""

    def __init__(self, design: Design) -> None:
        self.design = build_augmented_design(design)
        self._leak = find_leak(design)
        self.seed = design.settings.seed
        self.rows = self.design.source
        self.passing_verdict = Verdict.CONFIRMED if can_fit_full_model(self.rows) else Verdict.SUPPORTED
        self._full_model_tests: AdjustedTests | None = None
        self._double_selections: dict[ControlErrorRate, DoubleSelection] = {}

    def run_post_selection_tests(
        self, variables: IntArray, max_tested: int, progress: ProgressCallback
    ) -> AdjustedTests:
        """Test all candidates in the full model if there are enough rows, or else use double selection.

        Both report to `progress`. Double selection tests `max_tested` of `variables`, and the outcome's
        controls. Nothing is tested while the outcome may be an undeclared survival outcome, or while columns that
        the user has not vouched for determine it.
        """
        survival_columns = self.design.resolution.unconfirmed_survival_columns
        if survival_columns is not None:
            note = InferenceNote(InferenceNoteKind.MAY_BE_SURVIVAL, survival_columns)
            return self._adjust_tests(UnadjustedTests(notes=(note,)))
        if self._leak is not None and self._leak.has_absurd_ratio:
            note = InferenceNote(InferenceNoteKind.OUTCOME_DETERMINED, self._leak.names)
            return self._adjust_tests(UnadjustedTests(notes=(note,)))
        if self.passing_verdict == Verdict.SUPPORTED:
            return self._adjust_tests(self._run_double_selection(variables, max_tested, progress))
        if self._full_model_tests is None:
            self._full_model_tests = self._adjust_tests(self._run_full_model(progress))
        return self._full_model_tests

    def get_double_selection(
        self, progress: ProgressCallback, error_rate: ControlErrorRate = ControlErrorRate.FAMILY_WISE
    ) -> DoubleSelection:
        """Return the in-memory design's double selection for `error_rate`. The first call reports to `progress`."""
        if error_rate not in self._double_selections:
            self._double_selections[error_rate] = DoubleSelection(self.design, progress, error_rate)
        return self._double_selections[error_rate]

    def _adjust_tests(self, tests: UnadjustedTests) -> AdjustedTests:
        """Adjust `tests` for multiplicity, without those of any fixed effects, which are only controls."""
        fixed_effects = self.design.fixed_effect_variables.tolist()
        variable_tests = {index: test for index, test in tests.variable_tests.items() if index not in fixed_effects}
        return AdjustedTests(self.design, replace(tests, variable_tests=variable_tests), self.passing_verdict)

    def _run_full_model(self, progress: ProgressCallback) -> UnadjustedTests:
        """Test every variable in one fit, then retest those that may be thresholds of a numeric variable.

        The fit takes the first 70% of `progress`.
        """
        variable_count = len(self.design.variables)
        rows = group_by_linear_fit_blocks(self.design, np.arange(variable_count))
        rows = rows.with_progress(scale_progress(progress, 0, 0.7), "Fitting the full model")
        tests = run_full_model_tests(rows, variable_count, self.seed, find_variable_groups(self.design).values())
        return retest_threshold_variables(self.design, tests, scale_progress(progress, 0.7, 1))

    def _run_double_selection(
        self, variables: IntArray, max_tested: int, progress: ProgressCallback
    ) -> UnadjustedTests:
        """Test the outcome's controls and up to `max_tested` of `variables`, reporting to `progress`.

        Each is tested in a fit of its own.

        Raises:
            InputError: If the rows are not in memory.
        """
        rows = self.rows
        if not isinstance(rows, InMemoryRowSource):
            raise InputError(
                f"This partitioned table has {count_free_columns(rows.blocks):,} encoded columns and "
                f"{rows.effective_row_count:,} effective rows. Its tests need at most {MAX_UNPENALIZED_COLUMNS:,} "
                f"columns, and {MIN_ROWS_PER_COLUMN} rows for each. Exclude some columns, or load it as one file.",
                code="too_many_columns_for_evidence",
            )
        forced_column_count = count_free_columns(rows.blocks, np.flatnonzero(rows.blocks.forced))
        if forced_column_count > MAX_FORCED_COLUMNS:
            note = InferenceNote(InferenceNoteKind.TOO_MANY_FORCED, numbers=(forced_column_count, MAX_FORCED_COLUMNS))
            return UnadjustedTests(notes=(note,))
        double_selection = self.get_double_selection(scale_progress(progress, 0, 0.3))

        # The outcome's controls are tested whether or not the penalty selected them. Missing indicators are not.
        controls = double_selection.outcome_controls
        unselected_controls = np.setdiff1d(controls[controls < len(self.design.variables)], variables)
        controls_first = variables[np.argsort(~np.isin(variables, controls), kind="stable")]
        tested_variables = np.append(controls_first[:max_tested], unselected_controls)
        tests = double_selection.run_post_selection_tests(tested_variables, scale_progress(progress, 0.3, 1))
        if len(variables) <= max_tested:
            return tests
        note = InferenceNote(InferenceNoteKind.ONLY_STRONGEST_TESTED, numbers=(max_tested, len(variables)))
        return replace(tests, notes=(note, *tests.notes))


@limit_blas_threads()  # Large passes use their own threads, and BLAS threads only slow the small fits.
def weigh_evidence(
    result: HasSelection,
    progress: ProgressCallback = ignore_progress,
    *,
    everything: bool = False,
    tester: PostSelectionTester | None = None,
) -> Evidence:
    """Run the post-selection tests for `result`.

    Args:
        result: The `Result` or `Analysis` whose variables to test.
        progress: Receives the completed fraction and a status text.
        everything: Report every candidate, with no limit on the number of fits. By default only the selected
            variables and any other significant ones are reported.
        tester: A tester for the same design, whose cached tests are reused.
    """
    selection = result.selection
    tester = tester or PostSelectionTester(selection.design)
    design = tester.design
    index_by_name = design.encoding.index_by_variable
    selected_names = selection.design.get_variable_names(selection.active_variables)

    if everything:
        requested_names = [name for name in design.variables if name not in design.settings.fixed_effects]
    else:
        requested_names = [selection.design.variables[variable] for variable in rank_selected_variables(selection)]
    requested_variables = np.array([index_by_name[name] for name in requested_names if name in index_by_name], np.int64)
    if everything:
        max_tested = len(requested_variables)
    elif selection.curve.penalty.is_sparse and tester.rows.row_count <= SLOW_TEST_ROW_COUNT:
        max_tested = MAX_TESTED_VARIABLES
    else:
        max_tested = MAX_TESTED_VARIABLES_WHEN_SLOW
    adjusted = tester.run_post_selection_tests(requested_variables, max_tested, progress)

    significant = np.array([variable for variable, p_value in adjusted.p_values.items() if p_value < ALPHA], np.int64)
    selected_variables = [index_by_name.get(name, -1) for name in selected_names]
    unselected_significant_names = design.get_variable_names(np.setdiff1d(significant, selected_variables))
    if everything:
        reported_names = design.get_variable_names(requested_variables)
    else:
        reported_names = [*selected_names, *unselected_significant_names]
    tested_results = {
        name: adjusted.build_conditional_result(index_by_name[name])
        for name in reported_names
        if index_by_name.get(name) in adjusted.tests.variable_tests
    }
    conditional_results = _add_group_representatives(adjusted, tested_results)

    notes = list(adjusted.tests.notes)
    if reported_names:
        notes += _collect_design_notes(selection.design, adjusted, unselected_significant_names)
    table = _build_variable_table(adjusted, reported_names, conditional_results)
    return Evidence(
        table=table.assign(selected=np.isin(reported_names, selected_names)),
        levels=_build_level_table(design, tested_results),
        clusters=_build_cluster_table(adjusted, requested_variables),
        variable_groups=_build_variable_group_table(adjusted),
        method=_describe_method(adjusted),
        notes=tuple(notes),
        passing_verdict=tester.passing_verdict,
        variable_results={
            name: adjusted.choose_reported_result(index_by_name[name], conditional)
            for name, conditional in conditional_results.items()
        },
        p_values=pd.Series(
            {design.variables[index]: adjusted.compute_unadjusted_p_value(index) for index in adjusted.p_values},
            dtype=float,
        ),
        conditional_results=conditional_results,
    )


def _add_group_representatives(
    adjusted: AdjustedTests, results: dict[str, VariableResult]
) -> dict[str, VariableResult]:
    """Return `results` plus a representative of each significant group in `adjusted` that it lacks.

    The representative is the member with the smallest proxy p-value.
    """
    names = adjusted.design.variables
    proxy_tests = adjusted.tests.proxy_tests
    results = dict(results)
    for members, p_adjusted in adjusted.group_p_values.items():
        tested_members = [member for member in members if member in proxy_tests]
        if p_adjusted < ALPHA and tested_members and not any(names[member] in results for member in members):
            representative = min(tested_members, key=lambda member: proxy_tests[member].p_value)
            results[names[representative]] = adjusted.build_conditional_result(representative)
    return results


def _describe_method(adjusted: AdjustedTests) -> InferenceMethod:
    """Return the model, sample sizes and methods behind the tests in `adjusted`."""
    design = adjusted.design
    rows = design.source
    if adjusted.passing_verdict == Verdict.CONFIRMED:
        procedure = Procedure.FULL_MODEL
    elif rows.family.is_quadratic:
        procedure = Procedure.LINEAR_DOUBLE_SELECTION
    elif rows.family.has_diagonal_hessian:
        procedure = Procedure.GLM_DOUBLE_SELECTION
    else:
        procedure = Procedure.ADAPTED_DOUBLE_SELECTION
    return InferenceMethod(
        **asdict(adjusted.tests.method),
        procedure=procedure,
        model_name=rows.family.model_name,
        candidate_count=adjusted.candidate_count,
        column_count=count_free_columns(rows.blocks),
        row_count=rows.row_count,
        effective_row_count=rows.effective_row_count + rows.absorbed_df,
        cluster_count=adjusted.tests.cluster_count,
        is_time_ordered=design.structure.times is not None,
        adjusts_for_term_search=design.settings.shapes,
    )


def _collect_design_notes(
    full_design: Design, adjusted: AdjustedTests, unselected_significant_names: list[str]
) -> list[InferenceNote]:
    """Return notes on `unselected_significant_names`, and on any sampling or imputation in `adjusted`.

    Its design counts as sampled if it has fewer rows than `full_design`.
    """
    tested_design = adjusted.design
    notes = []
    if unselected_significant_names:
        notes.append(InferenceNote(InferenceNoteKind.SIGNIFICANT_NOT_SELECTED, tuple(unselected_significant_names)))
    tested_row_count = len(tested_design.row_indices)
    full_row_count = len(full_design.row_indices)
    if tested_row_count < full_row_count:
        notes.append(InferenceNote(InferenceNoteKind.SAMPLED, numbers=(tested_row_count, full_row_count)))
    linear_design = tested_design.linear_design
    imputed_names = tuple(linear_design.encoding.linear_names[j] for j in linear_design.source.columns_with_missing)
    imputation_count = adjusted.tests.method.imputation_count
    if imputed_names and imputation_count:
        notes.append(InferenceNote(InferenceNoteKind.IMPUTED, imputed_names, (imputation_count,)))
    return notes


def _build_variable_table(
    adjusted: AdjustedTests, names: list[str], results: dict[str, VariableResult]
) -> pd.DataFrame:
    """Return a row for each of `names`, from its entry in `results` and its test in `adjusted`.

    A name that is not in `results` is marked as not tested. Only a variable with a single coefficient has
    an estimate, per unit.
    """
    design = adjusted.design
    estimates = np.full((len(names), len(ESTIMATE_COLUMNS)), np.nan)
    test_rows: list[tuple] = [(np.nan, Verdict.NOT_TESTED, (), None)] * len(names)
    for i, name in enumerate(names):
        if name not in results:
            continue
        result = results[name]
        test = adjusted.tests.variable_tests[design.encoding.index_by_variable[name]]
        test_rows[i] = (result.p_adjusted, result.verdict, _get_names(design, test.aliases), result.note)
        if len(test.columns) == 1:
            # Convert from the contrast's increment to one unit. The degrees of freedom have no unit.
            increment = result.contrasts[0].weights[0]
            estimates[i] = result.estimates[0] / [increment, increment, 1, increment, increment]
    index = pd.Index(names, name="variable", dtype="str")
    tests = pd.DataFrame(test_rows, index, ["p_adjusted", "verdict", "aliases", "note"]).astype({"p_adjusted": float})
    return pd.concat([pd.DataFrame(estimates, index, ESTIMATE_COLUMNS), tests], axis=1)


def _build_level_table(design: Design, results: dict[str, VariableResult]) -> pd.DataFrame:
    """Return a row for each contrast of each categorical variable of `design` that is in `results`."""
    names = [term.name for term in design.encoding.categorical_terms if term.name in results]
    row_variables = []
    row_labels = []
    for name in names:
        for contrast in results[name].contrasts:
            row_variables.append(name)
            row_labels.append(append_class_labels(f"{name}={contrast.value}", contrast.classes))
    estimates = np.vstack([np.empty((0, len(ESTIMATE_COLUMNS))), *(results[name].estimates for name in names)])
    table = pd.DataFrame(estimates, pd.Index(row_labels, name="column", dtype="str"), ESTIMATE_COLUMNS)
    table.insert(0, "variable", row_variables)
    return table


def _build_cluster_table(adjusted: AdjustedTests, requested_variables: IntArray) -> pd.DataFrame:
    """Return a row for each collinear group in `adjusted` that is significant or was requested.

    A group was requested if it has a member in `requested_variables`.
    """
    design = adjusted.design
    rows = []
    for members, p_adjusted in adjusted.group_p_values.items():
        if p_adjusted < ALPHA or np.isin(members, requested_variables).any():
            test = adjusted.tests.group_tests[members]
            verdict = adjusted.assign_verdict(test, p_adjusted)
            rows.append((_get_names(design, members), p_adjusted, verdict, _get_names(design, test.aliases)))
    table = pd.DataFrame(rows, columns=["members", "p_adjusted", "verdict", "aliases"]).astype({"p_adjusted": float})
    return table.sort_values("p_adjusted", ignore_index=True)


def _build_variable_group_table(adjusted: AdjustedTests) -> pd.DataFrame:
    """Return a row for each of the user's groups that has a joint test in `adjusted`."""
    rows = {}
    for name, members in adjusted.variable_groups.items():
        if test := adjusted.tests.variable_group_tests.get(members):
            p_adjusted = adjusted.p_values[members[0]]
            p_value = adjusted.compute_unadjusted_p_value(members[0])
            verdict = adjusted.assign_verdict(test, p_adjusted)
            rows[name] = (_get_names(adjusted.design, members), p_value, p_adjusted, verdict)
    index = pd.Index(rows, name="group", dtype="str")
    table = pd.DataFrame(rows.values(), index, ["members", "p_value", "p_adjusted", "verdict"])
    return table.astype({"p_value": float, "p_adjusted": float})


def _get_names(design: Design, variables: tuple[int, ...]) -> tuple[str, ...]:
    """Return the names in `design` of the variable indices `variables`."""
    return tuple(design.get_variable_names(np.array(variables))) if variables else ()
