"""Tests of single variables and of groups of variables within one unpenalized fit.

Each is a Wald test. Where `should_use_likelihood_ratio` holds, its statistic is rescaled so that the model-based one
equals the penalized likelihood ratio. Robust covariances and imputations then reduce it as they do any Wald statistic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shortlist.design.row_source import RowSource
from shortlist.inference.aliases import NULL_SPACE_TOLERANCE, find_estimable_contrasts
from shortlist.inference.covariances import (
    average_covariances,
    estimate_covariances,
    estimate_model_covariance,
    has_model_variance,
)
from shortlist.inference.estimates import CoefficientEstimates
from shortlist.inference.imputation import iter_imputed_fits
from shortlist.inference.likelihood_ratio import PenalizedLikelihood, should_use_likelihood_ratio
from shortlist.inference.maximum_likelihood import UnpenalizedFit
from shortlist.inference.method import CovarianceKind, FitMethod, StatisticKind
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.utils.arrays import FloatArray, IntArray

# The significance level: the family-wise error rate of the tests.
ALPHA = 0.05
# A coefficient whose effective sample size is under this, and under a sixth of the rows (or clusters), takes its
# degrees of freedom from that size.
SMALL_EFFECTIVE_N = 50
# The lower bound on those degrees of freedom for independent rows. With clusters it is 1.
MIN_DF = 4
# Very few rows determine a coefficient if its effective sample size rounds to five or less.
MAX_RARE_EFFECTIVE_N = 5.5
# An eigenvalue of a reduced model's information is zero below this fraction of the intercept's information.
EIGENVALUE_TOLERANCE = 1e-10
_NO_PARAMETERS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class WaldTestResult:
    """The test of one variable or one group, before adjustment for multiple testing.

    `columns`, `estimates` and `null_space` are set only for a single variable.

    Attributes:
        p_value: NaN if no test is possible.
        note: A condition that affected the test.
        aliases: The indices of the variables with which this one is perfectly collinear.
        initial_p_value: The original p-value, if a retest increased it. `note` then gives the reason.
        linear_p_value: For a numeric variable with several columns, the p-value of its average slope alone.
        statistic_scale: The square root of the test's statistic over that of the Wald statistic.
        is_separated: Whether the fit predicts the outcome of some rows perfectly.
        columns: The encoded column index of each coefficient.
        estimates: The coefficients, in the columns' original units.
        null_space: The combinations of those coefficients that are not estimable, one in each column.
    """

    p_value: float
    note: InferenceNote | None = None
    aliases: tuple[int, ...] = ()
    initial_p_value: float = np.nan
    linear_p_value: float = np.nan
    statistic_scale: float = 1.0
    is_separated: bool = False
    columns: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    estimates: CoefficientEstimates | None = None
    null_space: FloatArray = field(default_factory=lambda: np.empty((0, 0)))

    def apply_retest(self, retest_p_value: float, note: InferenceNote) -> WaldTestResult:
        """Return a copy whose p-values are at least `retest_p_value`, with `note` if that increases `p_value`."""
        test = replace(self, linear_p_value=np.maximum(self.linear_p_value, retest_p_value))
        if retest_p_value > self.p_value:
            initial_p_value = np.fmin(self.initial_p_value, self.p_value)
            return replace(test, p_value=retest_p_value, note=note, initial_p_value=initial_p_value)
        return test

    def estimate_contrasts(self, weights: FloatArray) -> CoefficientEstimates:
        """Estimate the contrasts in the rows of `weights`, with NaN for any that aliasing makes inestimable."""
        assert self.estimates is not None
        tolerance = NULL_SPACE_TOLERANCE * (np.abs(weights) @ np.abs(self.null_space))
        is_estimable = (np.abs(weights @ self.null_space) <= tolerance).all(axis=1)
        return self.estimates.apply_contrasts(weights).mask_inestimable(is_estimable)


class CoefficientTester:
    """Runs tests on the coefficients of `fit`.

    Args:
        rows: The rows on which `fit` was computed.
        fit: The unpenalized fit.
        imputed_coefficients: The coefficients under each imputation, with shape (imputations, parameters). It has
            one row if nothing was imputed.
    """

    def __init__(self, rows: RowSource, fit: UnpenalizedFit, imputed_coefficients: FloatArray) -> None:
        self.rows = rows
        self.fit = fit
        is_intercept = fit.parameter_columns < 0
        self.parameter_variables = np.where(is_intercept, -1, rows.blocks.column_to_variable[fit.parameter_columns])
        # A forced variable is estimable despite an unforced alias, since the fit omits that alias.
        is_forced = ~is_intercept & rows.blocks.forced[self.parameter_variables]
        self._null_space = np.where(np.outer(is_forced, ~is_forced[~fit.kept_parameters]), 0.0, fit.null_space)

        self._likelihood = None
        if should_use_likelihood_ratio(rows, fit):
            self._likelihood = PenalizedLikelihood(rows, replace(fit, null_space=self._null_space))
        # A Wald test always has the jackknife, which offsets its excess of rejections with few events for each column.
        is_model_based = self._likelihood is not None and has_model_variance(rows, fit)
        estimate = estimate_model_covariance if is_model_based else estimate_covariances
        imputed_fits = iter_imputed_fits(rows, fit, imputed_coefficients)
        self.covariances = average_covariances([estimate(rows, imputed_fit) for imputed_fit in imputed_fits])
        has_small_n = self.covariances.effective_n < MAX_RARE_EFFECTIVE_N
        self._has_few_rows = has_small_n & fit.kept_parameters & (rows.cluster_count == 0)
        # The parameters that a single cluster (a group or a time block) determines.
        self._is_single_cluster = fit.kept_parameters & ~(self.covariances.effective_n > 0)

        pooled_coefficients = imputed_coefficients.mean(axis=0)
        imputation_count = len(imputed_coefficients)
        deviations = imputed_coefficients[:0]
        if imputation_count > 1:
            rubin_factor = np.sqrt((1 + 1 / imputation_count) / (imputation_count - 1))
            deviations = (imputed_coefficients - pooled_coefficients) * rubin_factor
        self.estimates = CoefficientEstimates(
            values=pooled_coefficients,
            covariances=(*self.covariances.model_based, self.covariances.robust),
            imputation_deviations=deviations,
            complete_df=np.where(self._is_single_cluster, np.nan, self._compute_complete_df()),
        )

        jackknife_kind = CovarianceKind.CLUSTER_JACKKNIFE if rows.cluster_count else CovarianceKind.ROW_JACKKNIFE
        self.method = FitMethod(
            statistic=StatisticKind.PENALIZED_LIKELIHOOD_RATIO if self._likelihood else StatisticKind.WALD,
            covariance=CovarianceKind.MODEL_BASED if is_model_based else jackknife_kind,
            has_smoothed_sandwich=len(self.covariances.model_based) > 1,
            imputation_count=len(deviations),
        )

    def _compute_complete_df(self) -> FloatArray:
        """Return each parameter's degrees of freedom, reduced where its effective sample size is small."""
        rows = self.rows
        effective_n = self.covariances.effective_n
        robust_df = self.covariances.robust_df
        is_small = effective_n < min(SMALL_EFFECTIVE_N, (rows.cluster_count or rows.row_count) / 6)
        min_df = 1 if rows.cluster_count else MIN_DF
        reduced_df = np.minimum(np.maximum(effective_n - 1, min_df), robust_df)
        return np.where(is_small, reduced_df, robust_df)

    def get_parameter_indices(self, variables: IntArray | int) -> IntArray:
        """Return the indices of the parameters that belong to `variables`."""
        return np.flatnonzero(np.isin(self.parameter_variables, variables))

    def test_variables(self, variables: IntArray) -> dict[int, WaldTestResult]:
        """Test each of `variables` conditional on all other columns, and return the results by variable index."""
        tests = {}
        for variable in variables.tolist():
            parameters = np.flatnonzero(self.parameter_variables == variable)
            test = self.test_variable_group([variable])
            test = replace(test, note=test.note or self._find_note(parameters))
            estimates = self.estimates.take_coefficients(parameters)
            tests[variable] = self._attach_estimates(test, parameters, estimates, self._null_space[parameters])
        return tests

    def test_variable_group(self, members: Sequence[int]) -> WaldTestResult:
        """Test the variables `members` jointly. `linear_p_value` omits their splines and missing indicators."""
        parameters = self.get_parameter_indices(np.array(members))
        test = self.test_jointly(self._drop_rare_parameters(parameters))
        linear_parameters = np.concatenate(
            [self._select_linear_parameters(member, self.get_parameter_indices(member)) for member in members]
        )
        if 0 < len(linear_parameters) < len(parameters):
            return replace(test, linear_p_value=self.test_jointly(linear_parameters).p_value)
        return test

    def _drop_rare_parameters(self, parameters: IntArray) -> IntArray:
        """Return `parameters` without those that very few rows determine, unless these are most of them.

        A joint test has no reduced degrees of freedom, so one rare level or extreme value could decide it.
        """
        is_rare = self._has_few_rows[parameters]
        return parameters if 2 * is_rare.sum() > len(parameters) else parameters[~is_rare]

    def _find_note(self, parameters: IntArray) -> InferenceNote | None:
        """Return a note if `parameters` have an omitted alias, cause separation, or depend on very few rows."""
        is_omitted = (self.fit.null_space[parameters] != self._null_space[parameters]).any(axis=0)
        if is_omitted.any():
            omitted_variables = np.unique(self.parameter_variables[~self.fit.kept_parameters][is_omitted])
            return InferenceNote(InferenceNoteKind.ALIAS_OMITTED, numbers=tuple(omitted_variables.tolist()))
        if (
            self.fit.is_firth_corrected
            and np.isin(self.fit.parameter_columns[parameters], self.fit.separating_columns).any()
        ):
            return InferenceNote(InferenceNoteKind.CAUSES_SEPARATION)
        if self._has_few_rows[parameters].all():
            return InferenceNote(InferenceNoteKind.HIGH_LEVERAGE)
        return None

    def _select_linear_parameters(self, variable: int, parameters: IntArray) -> IntArray:
        """Return those of `parameters` that belong to the first column of `variable`, or all if it is categorical."""
        blocks = self.rows.blocks
        if blocks.sum_to_one[variable]:
            return parameters
        return parameters[self.fit.parameter_columns[parameters] == blocks.starts[variable]]

    def _attach_estimates(
        self, test: WaldTestResult, parameters: IntArray, estimates: CoefficientEstimates, null_space: FloatArray
    ) -> WaldTestResult:
        """Return `test` with the `estimates` and `null_space` of `parameters`, converted to original units."""
        scales = self.fit.parameter_scales[parameters]
        return replace(
            test,
            is_separated=self.fit.is_firth_corrected,
            columns=self.fit.parameter_columns[parameters],
            estimates=estimates.apply_contrasts(np.diag(scales)),
            null_space=null_space[:, null_space.any(axis=0)] * scales[:, None],
        )

    def _build_aliased_result(self, parameters: IntArray) -> WaldTestResult:
        """Return a result with no p-value that lists the variables aliased with `parameters`, or notes a constant."""
        null_space = self.fit.null_space
        relevant_null_space = null_space[:, null_space[parameters].any(axis=0)]
        involved_variables = self.parameter_variables[relevant_null_space.any(axis=1)]
        aliases = tuple(np.setdiff1d(involved_variables, [-1, *self.parameter_variables[parameters]]).tolist())
        note = None if aliases else InferenceNote(InferenceNoteKind.CONSTANT)
        return WaldTestResult(np.nan, note, aliases)

    def test_jointly(self, parameters: IntArray) -> WaldTestResult:
        """Test that all estimable contrasts of `parameters` are zero, except any that one cluster determines."""
        null_space = self._null_space
        if not len(find_estimable_contrasts(null_space[parameters])):
            return self._build_aliased_result(parameters)
        testable = parameters[~self._is_single_cluster[parameters]]
        if not len(testable):
            return WaldTestResult(1.0, InferenceNote(InferenceNoteKind.SINGLE_CLUSTER))
        cluster_count = self.rows.cluster_count
        if (
            cluster_count
            and len(parameters) > 1
            and len(find_estimable_contrasts(null_space[testable])) >= cluster_count - 1
        ):
            return WaldTestResult(np.nan, InferenceNote(InferenceNoteKind.TOO_FEW_CLUSTERS))
        return self._test_estimates(self.estimates.take_coefficients(testable), null_space[testable], testable)

    def test_group_proxies(self, members: IntArray) -> dict[int, WaldTestResult]:
        """Test each variable in `members` in the reduced model that omits the other members.

        The reduced coefficients are a linear map of this fit's coefficients. That is exact for least squares, and
        otherwise equals one Newton step from this fit.
        """
        fit = self.fit
        group_parameters = self.get_parameter_indices(members)
        is_kept = fit.kept_parameters[group_parameters]
        kept_parameters = group_parameters[is_kept]
        if not len(kept_parameters):
            return {}

        # Express each of the group's columns in its kept columns, conditional on the variables outside the group.
        is_group_alias = np.isin(np.flatnonzero(~fit.kept_parameters), group_parameters)
        loadings = np.hstack([np.eye(len(kept_parameters)), fit.null_space[kept_parameters][:, is_group_alias]])
        loading_parameters = np.append(kept_parameters, group_parameters[~is_kept])
        group_covariance = fit.inverse_information[np.ix_(kept_parameters, kept_parameters)]
        cross_information = np.linalg.solve(group_covariance, loadings).T

        reduction = np.zeros_like(cross_information)
        indices_by_member = {}
        null_spaces = {}
        for member in members.tolist():
            indices = np.flatnonzero(self.parameter_variables[loading_parameters] == member)
            indices = indices[np.argsort(loading_parameters[indices])]
            eigenvalues, eigenvectors = np.linalg.eigh(cross_information[indices] @ loadings[:, indices])
            is_nonzero = eigenvalues > EIGENVALUE_TOLERANCE * fit.information[0, 0]
            pseudo_inverse = eigenvectors[:, is_nonzero] / eigenvalues[is_nonzero] @ eigenvectors[:, is_nonzero].T
            reduction[indices] = pseudo_inverse @ cross_information[indices]
            null_vectors = eigenvectors[:, ~is_nonzero]
            null_spaces[member] = np.where(np.abs(null_vectors) > NULL_SPACE_TOLERANCE, null_vectors, 0.0)
            indices_by_member[member] = indices

        reduced_estimates = self.estimates.take_coefficients(kept_parameters).apply_contrasts(reduction)
        tests = {}
        for member, indices in indices_by_member.items():
            estimates = reduced_estimates.take_coefficients(indices)
            parameters = loading_parameters[indices]
            test = self._test_estimates(
                estimates, null_spaces[member], parameters, np.setdiff1d(group_parameters, parameters)
            )
            tests[member] = self._attach_estimates(test, parameters, estimates, null_spaces[member])
        return tests

    def _test_estimates(
        self,
        estimates: CoefficientEstimates,
        null_space: FloatArray,
        parameters: IntArray,
        omitted_parameters: IntArray = _NO_PARAMETERS,
    ) -> WaldTestResult:
        """Test the contrasts of `estimates` that are orthogonal to `null_space`; the p-value is 1 if there are none.

        `estimates` are those of `parameters`, in the submodel without `omitted_parameters`.
        """
        contrasts = find_estimable_contrasts(null_space)
        if not len(contrasts):
            return WaldTestResult(1.0)
        if len(contrasts) < len(null_space):
            estimates = estimates.apply_contrasts(contrasts)
        scale = 1.0
        if self._likelihood and (wald_root := estimates.compute_wald_root()) > 0:
            # The difference is from one imputation. It is stable, whereas a ratio is not if that estimate is near zero.
            root_difference = self._likelihood.compute_root_difference(parameters, omitted_parameters)
            scale = max(1 + root_difference / np.sqrt(self.covariances.dispersion) / wald_root, 0)
            estimates = replace(estimates, values=scale * estimates.values)
        if len(null_space) == 1:
            p_value = float(estimates.p_values[0])
        else:
            is_clustered = self.rows.cluster_count > 0
            p_value = estimates.compute_joint_p_value(self.covariances.df, self.covariances.robust_df, is_clustered)
        return WaldTestResult(p_value, statistic_scale=scale)
