"""Tests from one unpenalized fit on all candidate variables, for tables with enough rows."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from shortlist.design.row_chunk import RowChunk
from shortlist.design.row_source import RowSource, count_free_columns
from shortlist.design.variable_groups import Members
from shortlist.inference.coefficient_tests import CoefficientTester, WaldTestResult
from shortlist.inference.imputation import fit_with_imputation
from shortlist.inference.maximum_likelihood import MAX_UNPENALIZED_COLUMNS, UnpenalizedFit
from shortlist.inference.method import FitMethod
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.inference.variable_clusters import VariableCollinearity
from shortlist.utils.arrays import FloatArray, IntArray

MIN_ROWS_PER_COLUMN = 1.5
MIN_RESIDUAL_DF = 10
# Overdispersion is reported once the dispersion exceeds this multiple of the family's nominal value.
OVERDISPERSION_NOTE_THRESHOLD = 1.5


@dataclass(frozen=True, eq=False)
class UnadjustedTests:
    """The Wald tests of a design, before adjustment for multiple testing. Variables are identified by index.

    Attributes:
        variable_tests: Each variable's test, conditional on the other variables.
        group_tests: The joint test of each collinear group, keyed by its members.
        proxy_tests: Each group member's test in the model without the other members.
        cluster_count: The number of groups or time blocks treated as independent; 0 for independent rows.
        notes: Conditions that affect all the tests.
        correlated_variables: For each variable, the others that share at least `MIN_CORRELATED_R2` of its variance.
        method: The test statistic, covariance estimator and number of imputations.
        variable_group_tests: The joint test of each of the user's `variable_groups`, keyed by its members.
    """

    variable_tests: dict[int, WaldTestResult] = field(default_factory=dict)
    group_tests: dict[tuple[int, ...], WaldTestResult] = field(default_factory=dict)
    proxy_tests: dict[int, WaldTestResult] = field(default_factory=dict)
    cluster_count: int = 0
    notes: tuple[InferenceNote, ...] = ()
    correlated_variables: dict[int, IntArray] = field(default_factory=dict)
    method: FitMethod = field(default_factory=FitMethod)
    variable_group_tests: dict[Members, WaldTestResult] = field(default_factory=dict)


def can_fit_full_model(rows: RowSource) -> bool:
    """Return whether `rows` has enough effective rows, and few enough columns, to fit all its variables at once."""
    column_count = count_free_columns(rows.blocks)
    min_row_count = max(MIN_ROWS_PER_COLUMN * column_count, column_count + MIN_RESIDUAL_DF)
    slope_count = column_count * rows.family.slopes_per_column
    return rows.effective_row_count >= min_row_count and slope_count <= MAX_UNPENALIZED_COLUMNS


def compute_weighted_gram(chunk: RowChunk) -> tuple[FloatArray]:
    """Return the Gram matrix of `chunk` under its row weights."""
    return (chunk.compute_gram(chunk.weights),)


def fit_tested_model(rows: RowSource, variables: IntArray, tested_count: int, seed: int) -> CoefficientTester:
    """Fit `variables` of `rows` under the imputations that `seed` determines, and return the fit's tester.

    Among aliased variables the forced ones are kept, and then those that come first in `variables`. A variable with an
    index of `tested_count` or more is only a covariate, and makes no other variable inestimable.
    """
    variables = variables[np.argsort(~rows.blocks.forced[variables], kind="stable")]
    imputed_rows, fit, imputed_coefficients = fit_with_imputation(rows, variables, seed)
    if totals := _find_totals_of_forced_parts(rows, fit):
        variables = variables[np.argsort(np.isin(variables, totals), kind="stable")]
        imputed_rows, fit, imputed_coefficients = fit_with_imputation(rows, variables, seed)
    return CoefficientTester(
        imputed_rows, fit.ignore_aliases_from(rows.blocks.starts[tested_count]), imputed_coefficients
    )


def _find_totals_of_forced_parts(rows: RowSource, fit: UnpenalizedFit) -> list[int]:
    """Return the unforced variables of `rows` that `fit` keeps, although they are sums with a forced part.

    With such a total in the fit, the forced part's effect would be that of exchanging it for the omitted part.
    """
    slopes = slice(fit.family.intercept_count, None)
    variables = rows.blocks.column_to_variable[fit.parameter_columns[slopes]]
    is_forced = rows.blocks.forced[variables]
    totals = []
    for null_vector in fit.null_space[slopes].T:
        # The omitted column has the coefficient -1, so a total that was kept has the only positive one.
        is_positive = null_vector > 0
        if is_positive.sum() == 1 and is_forced[null_vector < 0].any() and not is_forced[is_positive].any():
            totals.append(int(variables[is_positive][0]))
    return totals


def run_full_model_tests(
    rows: RowSource, tested_count: int, seed: int, variable_groups: Collection[Members] = ()
) -> UnadjustedTests:
    """Fit all variables of `rows`, and test the first `tested_count`, their collinear groups and `variable_groups`.

    Later variables are only covariates, and are dropped if aliased. `seed` seeds the imputation of missing values.
    """
    tester = fit_tested_model(rows, np.arange(len(rows.blocks)), tested_count, seed)
    rows = tester.rows
    fit = tester.fit
    variable_tests = tester.test_variables(np.arange(tested_count))

    gram = fit.information if rows.family.is_quadratic else rows.sum_over_chunks(compute_weighted_gram, fit.columns)[0]
    collinearity = VariableCollinearity(gram, fit.columns, rows, tested_count)
    aliases = {variable: test.aliases for variable, test in variable_tests.items()}
    group_tests = {}
    proxy_tests: dict[int, WaldTestResult] = {}
    for members in collinearity.find_groups(aliases, variable_groups):
        group_tests[tuple(members.tolist())] = tester.test_jointly(tester.get_parameter_indices(members))
        proxy_tests |= tester.test_group_proxies(members)
    return UnadjustedTests(
        variable_tests=variable_tests,
        group_tests=group_tests,
        proxy_tests=proxy_tests,
        cluster_count=rows.cluster_count,
        notes=collect_fit_notes(rows, fit),
        correlated_variables=collinearity.find_correlated_variables(),
        method=tester.method,
        variable_group_tests={members: tester.test_variable_group(members) for members in variable_groups},
    )


def collect_fit_notes(rows: RowSource, fit: UnpenalizedFit) -> tuple[InferenceNote, ...]:
    """Return the notes on Firth's correction and on overdispersion that apply to `fit` on `rows`."""
    notes = []
    if fit.is_firth_corrected:
        notes.append(InferenceNote(InferenceNoteKind.FIRTH))
    # The nominal dispersion is zero for a family that estimates it freely, which cannot be overdispersed.
    nominal_dispersion = rows.family.estimate_dispersion(0.0)
    dispersion = rows.family.estimate_dispersion(fit.pearson_chi2 / (rows.total_df - fit.rank))
    if nominal_dispersion > 0 and dispersion > OVERDISPERSION_NOTE_THRESHOLD * nominal_dispersion:
        notes.append(InferenceNote(InferenceNoteKind.OVERDISPERSED, numbers=(dispersion, dispersion**0.5)))
    return tuple(notes)
