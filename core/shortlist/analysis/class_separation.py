"""For a multinomial outcome, the pairs of classes that each selected variable distinguishes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.inference.evidence import Evidence
from shortlist.inference.refit import rank_selected_variables
from shortlist.inference.verdicts import VariableResult
from shortlist.selection.fitted import FittedSelection
from shortlist.terms.contrasts import append_class_labels


class ClassSeparation(NamedTuple):
    """One variable's effect on each class.

    Attributes:
        contrast: The label of the contrast that `class_effects` describes, such as "per 10".
        class_effects: The contrast's effect on each class's log odds, relative to their mean. It comes from
            the penalized fit, because the unpenalized estimates are unstable where their intervals are wide.
        tested_contrast: The label of the contrast with the most significant class pairs.
        pairs: The class pairs whose interval for `tested_contrast` excludes zero, with the favored class first.
    """

    contrast: str
    class_effects: pd.Series
    tested_contrast: str
    pairs: list[tuple[str, ...]]


def compute_class_separations(selection: FittedSelection, evidence: Evidence) -> dict[str, ClassSeparation]:
    """Describe each variable of `selection`, strongest first, using the tests in `evidence`.

    The result is empty unless the family has class-specific slopes. Interactions are omitted.
    """
    if selection.family.slopes_per_column <= 1:
        return {}
    design = selection.design
    slopes = selection.slopes
    separations = {}
    for variable in rank_selected_variables(selection).tolist():
        name = design.variables[variable]
        if design.encoding.term_by_variable[name].parents:
            continue
        if name in evidence.variable_results:
            tested_label, pairs = _find_significant_class_pairs(evidence.variable_results[name][0])
        else:
            tested_label, pairs = "", []
        variable_slopes = slopes[:, design.blocks.starts[variable] : design.blocks.starts[variable + 1]]
        effects = {contrast.label: variable_slopes @ contrast.weights for contrast in design.build_contrasts(variable)}
        label = tested_label if tested_label in effects else max(effects, key=lambda label: np.ptp(effects[label]))
        centered_effects = pd.Series(effects[label] - effects[label].mean(), selection.family.levels)
        separations[name] = ClassSeparation(label, centered_effects, tested_label or label, pairs)
    return separations


def _find_significant_class_pairs(variable_result: VariableResult) -> tuple[str, list[tuple[str, ...]]]:
    """Return the contrast label of `variable_result` with the most significant class pairs, and those pairs.

    Return `("", [])` if none is significant.
    """
    pairs_by_label: dict[str, list[tuple[str, ...]]] = {}
    for index in np.flatnonzero(variable_result.excludes_zero):
        contrast = variable_result.contrasts[index]
        label = contrast.label.removesuffix(append_class_labels("", contrast.classes))
        is_positive = variable_result.estimates[index, 0] > 0
        pairs_by_label.setdefault(label, []).append(contrast.classes if is_positive else contrast.classes[::-1])
    return max(pairs_by_label.items(), key=lambda item: len(item[1]), default=("", []))
