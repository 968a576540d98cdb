"""False discovery rates of every candidate: conditional on the other candidates, and alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.row_source import InMemoryRowSource, count_free_columns
from shortlist.design.variable_groups import find_variable_groups
from shortlist.inference.evidence import PostSelectionTester
from shortlist.inference.multiple_testing import compute_q_values
from shortlist.inference.notes import InferenceNoteKind, Verdict
from shortlist.inference.stepwise_controls import ControlErrorRate
from shortlist.inference.time_blocks import group_by_linear_fit_blocks
from shortlist.inference.verdicts import AdjustedTests
from shortlist.selection.null_model import NullModel
from shortlist.selection.score_scan import ScoreScan
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, scale_progress
from shortlist.utils.threads import limit_blas_threads

FALSE_DISCOVERY_STATUS_TEXT = "Computing false discovery rates"
# The q-value under which a chart or a sentence calls a candidate a discovery.
DISCOVERY_LEVEL = 0.05
# With fewer effective rows for each column, the full model loses over a fifth of the information about each effect.
MIN_FULL_MODEL_ROWS_PER_COLUMN = 5
# The outcome's controls are inadequate if the full model gives another variable a smaller q-value than this.
MAX_OMITTED_Q_VALUE = 0.01
# Besides the outcome's controls, up to this many candidates with a smaller screening q-value get a fit of their own.
MAX_SCREENING_Q_VALUE = 0.5
MAX_SCREENED_VARIABLES = 20

_UNTESTED_NOTE_KINDS = (InferenceNoteKind.MAY_BE_SURVIVAL, InferenceNoteKind.TOO_MANY_FORCED)


@dataclass(frozen=True, eq=False)
class FalseDiscoveryRates:
    """The output of `compute_false_discovery_rates`.

    Attributes:
        table: One row for each candidate that is not forced, in the table's column order. `p_value` and `q_value` are
            conditional on the other candidates. `correlation`, `p_univariable` and `q_univariable` are conditional on
            the forced variables only.
        uses_full_model: Whether `p_value` is from one fit on all candidates, and not from double selection.
    """

    table: pd.DataFrame
    uses_full_model: bool


@limit_blas_threads()
def compute_false_discovery_rates(
    design: Design, tester: PostSelectionTester, progress: ProgressCallback
) -> FalseDiscoveryRates:
    """Test every candidate of `design` twice, and adjust each set of p-values by Benjamini and Hochberg's method.

    The conditional tests share the cached fits of `tester`, and report to `progress`. Nothing depends on λ.
    """
    candidates = _list_candidates(design)
    names = design.get_variable_names(candidates)
    table = _run_univariable_tests(design).reindex(pd.Index(names, name="variable", dtype="str"))
    p_values, uses_full_model = _run_conditional_tests(tester, progress)
    table = table.assign(
        q_univariable=compute_q_values(table["p_univariable"].to_numpy()),
        p_value=pd.Series(p_values, tester.design.variables),
    )
    # The members of a group share one hypothesis. Unless it was tested jointly, it takes their largest p-value.
    hypotheses = pd.Series(table.index, table.index)
    for members in find_variable_groups(design).values():
        member_names = [design.variables[member] for member in members]
        hypotheses[hypotheses.index.isin(member_names)] = member_names[0]
    hypothesis_p_values = table["p_value"].groupby(hypotheses, sort=False).max()
    q_values = pd.Series(compute_q_values(hypothesis_p_values.to_numpy()), hypothesis_p_values.index)
    table = table.assign(p_value=hypotheses.map(hypothesis_p_values), q_value=hypotheses.map(q_values))
    return FalseDiscoveryRates(table, uses_full_model)


def _list_candidates(design: Design) -> IntArray:
    """Return the indices of the variables of `design` that are neither forced nor interactions."""
    blocks = design.blocks
    return np.setdiff1d(np.flatnonzero(~blocks.forced[: len(design.variables)]), blocks.interactions[:, 0])


def _run_univariable_tests(design: Design) -> pd.DataFrame:
    """Return the `correlation` and `p_univariable` of each variable of `design`, beside the forced variables.

    The candidates are linear terms, since the term search has seen the outcome. Partitions are tested on their sample.
    """
    design = design.sample or design
    linear_design = design.linear_design
    null_model = NullModel.from_controls(design.problem, np.flatnonzero(design.blocks.forced))
    rows = group_by_linear_fit_blocks(linear_design.absorb_fixed_effects(), np.flatnonzero(linear_design.blocks.forced))
    assert isinstance(rows, InMemoryRowSource)
    scan = ScoreScan(rows, null_model)
    columns = {"correlation": scan.compute_correlations(), "p_univariable": scan.compute_p_values()}
    return pd.DataFrame(columns, linear_design.variables)


def _run_conditional_tests(tester: PostSelectionTester, progress: ProgressCallback) -> tuple[FloatArray, bool]:
    """Return the conditional p-value of each variable of `tester`, and whether they are from the full model.

    With few rows for each column, the full model is used only if the outcome's controls may overfit, or if it shows
    that they omit a variable. The fits report to `progress`.
    """
    rows = tester.rows
    # The controls are chosen by deviance, which overstates the evidence of dependent rows and of skewed outcomes.
    may_overfit = rows.cluster_count > 0 or (rows.family.is_unbounded and not rows.family.is_quadratic)
    no_variables = np.empty(0, np.int64)
    adjusted = tester.run_post_selection_tests(no_variables, 0, scale_progress(progress, 0, 0.4))
    p_values = _collect_p_values(adjusted)
    has_full_model = tester.passing_verdict == Verdict.CONFIRMED
    if any(note.kind in _UNTESTED_NOTE_KINDS for note in adjusted.tests.notes):
        return p_values, has_full_model
    if has_full_model:
        has_many_rows = rows.effective_row_count >= MIN_FULL_MODEL_ROWS_PER_COLUMN * count_free_columns(rows.blocks)
        if has_many_rows or may_overfit or not isinstance(rows, InMemoryRowSource):
            return p_values, True
    error_rate = ControlErrorRate.FAMILY_WISE if may_overfit else ControlErrorRate.FALSE_DISCOVERY
    double_selection = tester.get_double_selection(scale_progress(progress, 0.4, 0.6), error_rate)
    candidates = _list_candidates(tester.design)
    omitted = np.setdiff1d(candidates, double_selection.outcome_controls)
    if has_full_model and (compute_q_values(p_values[omitted]) < MAX_OMITTED_Q_VALUE).any():
        return p_values, True

    # Most candidates are far from significant beside the outcome's controls, and keep that score test.
    rows = double_selection.rows
    assert isinstance(rows, InMemoryRowSource)
    null_model = NullModel.from_controls(rows.problem, double_selection.outcome_controls)
    p_values = ScoreScan(rows, null_model).compute_p_values()[: len(p_values)]
    controls = np.setdiff1d(candidates, omitted)
    p_values[controls] = 0
    q_values = compute_q_values(p_values[candidates])
    screened = candidates[q_values < MAX_SCREENING_Q_VALUE]
    tested = screened[np.argsort(p_values[screened], kind="stable")][: len(controls) + MAX_SCREENED_VARIABLES]
    tests = double_selection.run_post_selection_tests(tested, scale_progress(progress, 0.6, 1))
    tested = np.array(list(tests.variable_tests), np.int64)  # with the other members of their groups
    p_values[screened] = 1  # a screening test alone cannot make a discovery
    p_values[tested] = _collect_p_values(AdjustedTests(tester.design, tests, Verdict.SUPPORTED))[tested]
    return p_values, False


def _collect_p_values(adjusted: AdjustedTests) -> FloatArray:
    """Return each variable's p-value in `adjusted`, before adjustment for the others; NaN if it was not tested."""
    p_values = np.full(len(adjusted.design.variables), np.nan)
    for variable in adjusted.p_values:
        p_values[variable] = adjusted.compute_unadjusted_p_value(variable)
    return p_values
