"""Retests of binary and categorical variables that may be thresholds of a numeric variable, such as `age > 65`.

Such a variable absorbs the lack of fit of the numeric variable's term, and can be significant with no effect.
"""

from dataclasses import replace

import numpy as np

from shortlist.design.design import Design
from shortlist.inference.augmented_design import build_augmented_design
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.inference.full_model import UnadjustedTests, can_fit_full_model, fit_tested_model
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.inference.time_blocks import group_by_linear_fit_blocks
from shortlist.utils.progress import ProgressCallback


def retest_threshold_variables(design: Design, tests: UnadjustedTests, progress: ProgressCallback) -> UnadjustedTests:
    """Retest the significant discrete variables in `tests`, adjusting for fine splines of their numeric correlates.

    Each keeps the larger of its two p-values, and the fit reports to `progress`. `tests` is returned
    unchanged if `shapes` is off, if `design` is not in memory, or if there are too few rows for the splines.
    """
    if not (design.settings.shapes and design.is_in_memory):
        return tests
    confounders_by_variable = _find_numeric_confounders(design, tests)
    if not confounders_by_variable:
        return tests
    refined_design = build_augmented_design(design, set().union(*confounders_by_variable.values()))
    if not can_fit_full_model(refined_design.source):
        return tests

    rows = group_by_linear_fit_blocks(refined_design, np.arange(len(design.variables)))
    rows = rows.with_progress(progress, "Retesting threshold variables")
    encoding = refined_design.encoding
    tester = fit_tested_model(rows, np.arange(len(rows.blocks)), len(refined_design.variables), design.settings.seed)
    refined_indices = {
        variable: encoding.index_by_variable[design.variables[variable]] for variable in confounders_by_variable
    }
    retests = tester.test_variables(np.array(list(refined_indices.values())))

    variable_tests = dict(tests.variable_tests)
    for variable, confounders in confounders_by_variable.items():
        p_value = float(np.nan_to_num(retests[refined_indices[variable]].p_value, nan=1.0))
        note = InferenceNote(InferenceNoteKind.THRESHOLD_CONFOUNDING, confounders)
        variable_tests[variable] = variable_tests[variable].apply_retest(p_value, note)
    group_tests = dict(tests.variable_group_tests)
    for members, group_test in group_tests.items():
        confounders = tuple({name: None for member in members for name in confounders_by_variable.get(member, ())})
        if confounders:
            retest = tester.test_variable_group([encoding.index_by_variable[design.variables[i]] for i in members])
            note = InferenceNote(InferenceNoteKind.THRESHOLD_CONFOUNDING, confounders)
            group_tests[members] = group_test.apply_retest(float(np.nan_to_num(retest.p_value, nan=1.0)), note)
    return replace(tests, variable_tests=variable_tests, variable_group_tests=group_tests)


def _find_numeric_confounders(design: Design, tests: UnadjustedTests) -> dict[int, tuple[str, ...]]:
    """Map each significant, unforced, discrete variable in `tests` to the names of its correlated numeric variables.

    Variables in `design.settings.straight` are omitted, because they cannot have a spline.
    """
    names = design.variables
    confounders_by_variable = {}
    for variable, correlated_variables in tests.correlated_variables.items():
        is_significant = tests.variable_tests[variable].p_value < ALPHA
        if not is_significant or design.blocks.forced[variable] or not _is_discrete(design, variable):
            continue
        confounders = tuple(
            names[other]
            for other in correlated_variables
            if names[other] not in design.settings.straight
            and not _is_discrete(design, other)
            and names[other] in design.linear_design.encoding.linear_names
        )
        if confounders:
            confounders_by_variable[variable] = confounders
    return confounders_by_variable


def _is_discrete(design: Design, variable: int) -> bool:
    """Return whether `variable` of `design` is categorical, or numeric with at most two distinct values."""
    name = design.variables[variable]
    if not design.encoding.term_by_variable[name].is_dense:
        return design.encoding.variable_kinds[variable] != "number"
    linear_design = design.linear_design
    values = linear_design.problem.matrix.dense[linear_design.encoding.index_by_variable[name]]
    return not ((values > np.nanmin(values)) & (values < np.nanmax(values))).any()
