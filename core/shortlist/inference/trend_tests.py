"""Tests for a linear trend over the levels of each ordered predictor in the refit.

They are conditional on the list: nothing here is adjusted for selection.
"""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shortlist.design.design import Design
from shortlist.design.level_order import rank_levels
from shortlist.detection.ordered_predictors import MIN_ORDERED_LEVELS, infer_predictor_order
from shortlist.inference.refit_coefficients import RefitCoefficients
from shortlist.terms import CategoricalTerm
from shortlist.terms.contrasts import Contrast
from shortlist.utils.arrays import IntArray

_NUMERIC_COLUMNS = ["estimate", "ci_low", "ci_high", "statistic", "p"]


def run_trend_tests(design: Design, coefficients: RefitCoefficients) -> pd.DataFrame:
    """Return a row for each ordered predictor of `design` that has three or more ranked levels in `coefficients`.

    The test is Wald's, of the linear contrast of the levels' effects at equally spaced scores. The columns are the
    `levels` from low to high, the `contrast`, its `estimate` per level on the link scale with `ci_low` and `ci_high`,
    the `statistic` and `p`. A multinomial outcome has a row for each class against the first.
    """
    family = coefficients.family
    class_contrasts = list(family.contrasts.items())[: family.slopes_per_column]
    names = []
    rows = []
    for term in design.encoding.categorical_terms:
        ranks = rank_levels(term.levels, design.settings.ordered.get(term.name, ()))
        if len(ranks) < MIN_ORDERED_LEVELS or _is_ordered_only_by_codes(design, term.name):
            continue
        columns = design.blocks.get_columns(design.get_variable_indices([term.name]))
        if not np.isin(columns, coefficients.columns).any():
            continue
        for classes, class_weights in class_contrasts:
            contrast = _build_trend_contrast(term, ranks).expand_for_classes(classes, class_weights)
            names.append(term.name)
            rows.append((tuple(ranks), contrast.label, *_test_contrast(contrast, columns, coefficients)))
    table = pd.DataFrame(rows, pd.Index(names, name="variable", dtype="str"), ["levels", "contrast", *_NUMERIC_COLUMNS])
    return table.astype(dict.fromkeys(_NUMERIC_COLUMNS, float))


def _is_ordered_only_by_codes(design: Design, name: str) -> bool:
    """Return whether only its stored codes order column `name` of `design`. Nominal columns have such codes too."""
    if name in design.resolution.requested_settings.ordered or name not in design.table.value_codes:
        return False
    is_stored_as_ordered = bool(design.table.frame[name].dtype.ordered)
    return infer_predictor_order(design.settings.ordered[name], is_stored_as_ordered) is None


def _build_trend_contrast(term: CategoricalTerm, ranks: dict[str, int]) -> Contrast:
    """Return the least-squares slope of the effects of the levels of `term` on their `ranks`, as a contrast."""
    mean_rank = np.mean(list(ranks.values()))
    scores = np.array([ranks.get(level, mean_rank) for level in term.levels]) - mean_rank
    return Contrast("per level", scores / (scores @ scores))


def _test_contrast(contrast: Contrast, columns: IntArray, coefficients: RefitCoefficients) -> list[float]:
    """Return the `_NUMERIC_COLUMNS` of `contrast`, whose weights are on the encoded `columns`, from `coefficients`.

    They are NaN if one of `columns` is aliased.
    """
    ((estimate, ci_low, ci_high),) = coefficients.estimate_combinations(columns, contrast.weights[None])
    se = (ci_high - estimate) / coefficients.critical_value
    if not se > 0 or np.isin(columns, coefficients.columns[~coefficients.kept_columns]).any():
        return [np.nan] * len(_NUMERIC_COLUMNS)
    return [estimate, ci_low, ci_high, estimate / se, 2 * stdtr(coefficients.df, -abs(estimate / se))]
