"""Post-double-selection tests, for tables with too many columns for the full model: one small fit per variable."""

from itertools import zip_longest

import numpy as np

from shortlist.design.design import Design
from shortlist.design.row_source import InMemoryRowSource, count_free_columns
from shortlist.design.variable_groups import Members, find_variable_groups
from shortlist.inference.coefficient_tests import ALPHA, CoefficientTester, WaldTestResult
from shortlist.inference.control_selection import NodewiseRegression
from shortlist.inference.full_model import UnadjustedTests, collect_fit_notes, fit_tested_model
from shortlist.inference.maximum_likelihood import MAX_UNPENALIZED_COLUMNS, UnpenalizedFit
from shortlist.inference.method import FitMethod
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.inference.stepwise_controls import ControlErrorRate, select_outcome_controls
from shortlist.inference.time_blocks import group_by_linear_fit_blocks
from shortlist.inference.variable_clusters import find_variable_cluster
from shortlist.solvers.problem import add_intercept
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, scale_progress
from shortlist.utils.threads import limit_blas_threads

MIN_RESIDUAL_DF = 3
MIN_WORKING_WEIGHT = 1e-10
# At most this many columns of a categorical variable or a cluster get a nodewise regression.
MAX_NODEWISE_TARGETS = 30
# An outcome control that fails its test is grouped with its own controls from this R²: a variance inflation of 10.
MIN_COLLINEAR_R2 = 0.9


class DoubleSelection:
    """Runs and caches the post-double-selection tests of an in-memory design. No test depends on λ.

    Args:
        design: The design to test.
        progress: Receives the progress of selecting and testing the outcome's controls.
        error_rate: The error rate for which they are selected.
    """

    def __init__(self, design: Design, progress: ProgressCallback, error_rate: ControlErrorRate) -> None:
        rows = design.source
        assert isinstance(rows, InMemoryRowSource)
        self._max_member_columns = min(rows.effective_row_count, MAX_UNPENALIZED_COLUMNS) / 2
        self.tested_count = len(design.variables)
        self.seed = design.settings.seed
        self.outcome_controls, fit = select_outcome_controls(rows, progress, error_rate)
        self.rows = group_by_linear_fit_blocks(design, self.outcome_controls)
        self.notes = collect_fit_notes(rows, fit)
        self.nodewise = NodewiseRegression(rows, _compute_working_weights(rows, fit))
        # Clusters must not depend on the outcome, so their correlations use the row weights, not the working weights.
        self._correlation_source = self.nodewise
        if not rows.family.is_quadratic:
            self._correlation_source = NodewiseRegression(rows, rows.problem.weights)

        blocks = rows.blocks
        is_tested = np.arange(len(blocks)) < len(design.variables)
        self._can_cluster = (blocks.widths == 1) & ~blocks.forced & is_tested
        self._can_cluster[blocks.interactions[:, 0]] = False
        self.variable_groups = list(find_variable_groups(design).values())
        self._can_cluster[[member for members in self.variable_groups for member in members]] = False
        self._cache = UnadjustedTests()
        self._method = FitMethod()
        self._cluster_by_variable: dict[int, tuple[int, ...]] = {}
        self._self_controlled_groups: set[tuple[int, ...]] = set()
        self.rows = self.rows.with_progress(scale_progress(progress, 1, 1), "Testing the control variables")
        for variable in self.outcome_controls[self._can_cluster[self.outcome_controls]].tolist():
            if not self._get_variable_test(variable).p_value < ALPHA / self.tested_count:
                self._group_with_controls(variable)

    @limit_blas_threads()  # The matrices are small, so BLAS threads only add synchronization overhead.
    def run_post_selection_tests(self, variables: IntArray, progress: ProgressCallback) -> UnadjustedTests:
        """Test each of `variables` and its correlation cluster, reusing cached results and reporting to `progress`.

        The whole of any of `variable_groups` with a member in `variables` is tested too.
        """
        cache = self._cache
        variable_groups = [members for members in self.variable_groups if np.isin(members, variables).any()]
        variables = np.concatenate([variables, *(np.setdiff1d(members, variables) for members in variable_groups)])
        variable_tests = {}
        group_tests = {}
        for i, variable in enumerate(variables.tolist()):
            variable_progress = scale_progress(progress, i / len(variables), (i + 1) / len(variables))
            self.rows = self.rows.with_progress(variable_progress, "Testing each variable")
            self.rows.report_progress()
            variable_tests[variable] = self._get_variable_test(variable)
            cluster = self._find_cluster(variable)
            if len(cluster) > 1:
                if cluster not in cache.group_tests:
                    cache.group_tests[cluster] = self._test_cluster(cluster)
                group_tests[cluster] = cache.group_tests[cluster]
        variable_group_tests = {members: self._get_variable_group_test(members) for members in variable_groups}
        notes = self.notes
        firth_note = InferenceNote(InferenceNoteKind.FIRTH)
        if firth_note not in notes and any(test.is_separated for test in variable_tests.values()):
            notes = (firth_note, *notes)
        return UnadjustedTests(
            variable_tests,
            group_tests,
            cache.proxy_tests,
            self.rows.cluster_count,
            notes,
            method=self._method,
            variable_group_tests=variable_group_tests,
        )

    def _get_variable_test(self, variable: int) -> WaldTestResult:
        """Return the test of `variable`, which is computed once."""
        if variable not in self._cache.variable_tests:
            self._cache.variable_tests[variable] = self._test_variable(variable)
        return self._cache.variable_tests[variable]

    def _get_variable_group_test(self, group: Members) -> WaldTestResult:
        """Return the joint test of `group`, adjusted for the outcome's controls and its own. It is computed once."""
        tests = self._cache.variable_group_tests
        if group not in tests:
            members = np.array(group)
            tester = self._fit_with_controls(members, self._select_nodewise_controls(members))
            note = InferenceNote(InferenceNoteKind.TOO_MANY_COLUMNS)
            tests[group] = tester.test_variable_group(group) if tester else WaldTestResult(np.nan, note)
        return tests[group]

    def _find_cluster(self, variable: int) -> tuple[int, ...]:
        """Return the members of the correlation cluster of `variable`, including itself."""
        if not self._can_cluster[variable]:
            return (variable,)
        if variable not in self._cluster_by_variable:
            members = find_variable_cluster(variable, self._compute_correlations)
            self._cluster_by_variable[variable] = tuple(members.tolist())
        return self._cluster_by_variable[variable]

    def _group_with_controls(self, variable: int) -> None:
        """Merge the cluster of `variable` with the clusters of its controls, if these nearly determine it.

        A batch that shifts many columns is an example. Adjusted for them it has no variance left to test, but together
        with them it can be significant.
        """
        controls = self._correlation_source.select_controls(self.rows.blocks.starts[variable], np.array([variable]))
        if controls.r_squared < MIN_COLLINEAR_R2 or not self._can_cluster[controls.variables].all():
            return
        cluster = self._find_cluster(variable)
        group = tuple(sorted(set(cluster).union(*map(self._find_cluster, controls.variables.tolist()))))
        if len(cluster) < len(group) <= self._max_member_columns:
            self._cluster_by_variable |= dict.fromkeys(group, group)
            self._self_controlled_groups.add(group)

    def _compute_correlations(self, variable: int) -> FloatArray:
        """Return the correlation of `variable` with every variable; 0 for those that cannot be clustered."""
        first_columns = self.rows.blocks.starts[:-1]
        values = self._correlation_source.standardize_columns(first_columns[[variable]])[0]
        return self._correlation_source.compute_covariances(values)[first_columns] * self._can_cluster

    def _test_variable(self, variable: int) -> WaldTestResult:
        """Test `variable`, adjusted for the outcome's controls and its own."""
        members = np.array([variable])
        tester = self._fit_with_controls(members, self._select_nodewise_controls(members))
        if tester is None:
            return WaldTestResult(np.nan, InferenceNote(InferenceNoteKind.TOO_MANY_COLUMNS))
        return tester.test_variables(members)[variable]

    def _test_cluster(self, cluster: tuple[int, ...]) -> WaldTestResult:
        """Return the joint test of `cluster`, and cache each member's proxy test."""
        members = np.array(cluster)
        controls = members[:0] if cluster in self._self_controlled_groups else self._select_nodewise_controls(members)
        tester = self._fit_with_controls(members, controls)
        if tester is None:
            return WaldTestResult(np.nan, InferenceNote(InferenceNoteKind.TOO_MANY_COLUMNS))
        self._cache.proxy_tests.update(tester.test_group_proxies(members))
        return tester.test_jointly(tester.get_parameter_indices(members))

    def _fit_with_controls(self, members: IntArray, nodewise_controls: IntArray) -> CoefficientTester | None:
        """Fit `members` with the outcome's controls and `nodewise_controls`; None if that has too many columns."""
        rows = self.rows
        controls = np.append(self.outcome_controls, nodewise_controls)
        variables = np.append(controls[~np.isin(controls, members)], members)
        if count_free_columns(rows.blocks, members) > self._max_member_columns:
            return None
        if count_free_columns(rows.blocks, np.unique(variables)) >= rows.total_df - MIN_RESIDUAL_DF:
            return None
        tester = fit_tested_model(rows, variables, self.tested_count, self.seed)
        if tester.method.imputation_count >= self._method.imputation_count:
            self._method = tester.method
        return tester

    def _select_nodewise_controls(self, members: IntArray) -> IntArray:
        """Select controls for each column of `members`, and merge them round-robin up to the column limit."""
        columns = self.rows.blocks.get_columns(members)[:MAX_NODEWISE_TARGETS]
        controls_by_column = [self.nodewise.select_controls(column, members).variables for column in columns]
        merged_controls = dict.fromkeys(
            control for same_rank in zip_longest(*controls_by_column) for control in same_rank if control is not None
        )
        return self.nodewise.truncate_to_limit(np.array(list(merged_controls), np.int64))


def _compute_working_weights(rows: InMemoryRowSource, fit: UnpenalizedFit) -> FloatArray:
    """Return the working weight of each of `rows` at `fit`; at least `MIN_WORKING_WEIGHT`."""
    problem = rows.problem
    columns = fit.columns
    slope_terms = problem.matrix.combine_columns(columns.indices, columns.center, fit.slopes, np.arange(rows.row_count))
    intercept, _ = rows.family.unpack_parameters(fit.coefficients)
    eta = add_intercept(slope_terms, intercept) + problem.offset
    return np.maximum(rows.family.compute_curvature(problem.y, eta, problem.weights), MIN_WORKING_WEIGHT)
