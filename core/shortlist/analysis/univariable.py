"""Univariable (unadjusted) effects: each selected variable fitted as the only predictor."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from shortlist.analysis.descriptive_table import MAX_DESCRIBED_VARIABLES
from shortlist.design.design import Design
from shortlist.inference.coefficient_tests import ALPHA, CoefficientTester
from shortlist.inference.maximum_likelihood import fit_unpenalized
from shortlist.inference.refit import rank_selected_variables
from shortlist.inference.time_blocks import group_into_time_blocks
from shortlist.inference.verdicts import estimate_contrasts
from shortlist.selection.fitted import FittedSelection
from shortlist.utils.progress import ProgressCallback

MAX_UNIVARIABLE_LEVELS = 100
UNIVARIABLE_STATUS_TEXT = "Fitting univariable models"


def estimate_univariable_effects(
    selection: FittedSelection, tested_design: Design, progress: ProgressCallback
) -> pd.DataFrame:
    """Fit each of the `MAX_DESCRIBED_VARIABLES` strongest variables of `selection` beside only any fixed effects.

    The terms come from `tested_design`, the design of the post-selection tests, so the contrasts match the
    summary's. A variable with over `MAX_UNIVARIABLE_LEVELS` columns is skipped. The fits report to
    `progress`.

    Returns:
        One row per `variable` and `contrast`, with the `estimate`, `ci_low` and `ci_high`. The intervals
        account for dependent rows, but not for the selection.
    """
    source = tested_design.source.with_progress(progress, UNIVARIABLE_STATUS_TEXT)
    index_by_variable = tested_design.encoding.index_by_variable
    eligible_names = set(selection.selected) & index_by_variable.keys()
    ranked_names = [selection.design.variables[index] for index in rank_selected_variables(selection)]
    names = [name for name in ranked_names if name in eligible_names][:MAX_DESCRIBED_VARIABLES]
    records = []
    for name in names:
        variable = index_by_variable[name]
        if tested_design.blocks.widths[variable] > MAX_UNIVARIABLE_LEVELS:
            continue
        variables = np.array([variable])
        fit = fit_unpenalized(source, np.append(tested_design.fixed_effect_variables, variables))
        tester = CoefficientTester(group_into_time_blocks(source, fit), fit, fit.coefficients[None])
        test_result = tester.test_variables(variables)[variable]
        if test_result.estimates is None:
            continue
        contrasts, estimates = estimate_contrasts(tested_design, variable, test_result)
        half_widths = estimates.se * stdtrit(estimates.df, 1 - ALPHA / 2)
        for contrast, estimate, half_width in zip(contrasts, estimates.values, half_widths, strict=True):
            records.append((name, contrast.label, estimate, estimate - half_width, estimate + half_width))
    return pd.DataFrame(records, columns=["variable", "contrast", "estimate", "ci_low", "ci_high"])
