"""Which monotone constraints bind, and what they cost: the selection against the same one without them."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from shortlist.inference.variable_grid import VariableGrid
from shortlist.selection.constraints import SETTING_BY_SIGN, get_candidate_signs
from shortlist.selection.cv_curve import FoldScores, average_repeats
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.procedure import fit_selection
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.penalty_comparison import TIE_STANDARD_ERRORS
from shortlist.validation.term_comparison import score_against_reference

CONSTRAINTS_STATUS_TEXT = "Fitting without the constraints"
# A movement against the constraint below this fraction of the effect's total variation is round-off.
MIN_REVERSAL_FRACTION = 1e-9


class UnconstrainedEffect(StrEnum):
    """What a constrained variable's effect is in the penalized model that has no constraints."""

    ABSENT = "not selected"
    AGREES = "agrees"
    OPPOSITE = "opposite direction"
    NOT_MONOTONE = "not monotone"
    INTERACTS = "has an interaction"

    @property
    def is_violation(self) -> bool:
        """Whether the constraint forbids this effect, and so binds."""
        return self not in (UnconstrainedEffect.ABSENT, UnconstrainedEffect.AGREES)


@dataclass(frozen=True, eq=False)
class ConstraintComparison:
    """A constrained selection against the unconstrained one, each at the λ that the settings choose.

    Attributes:
        table: By constrained variable: its `direction`, whether it is `selected`, its `unconstrained` effect, and
            whether the constraint `binds`.
        error: The constrained model's cross-validated score.
        unconstrained_error: The unconstrained model's, on the same folds.
        cost: How much worse the first is than the second. It is negative if the constraints help.
        cost_se: The standard error of `cost`, from the paired differences between folds.
    """

    table: pd.DataFrame
    error: float
    unconstrained_error: float
    cost: float
    cost_se: float

    @property
    def is_tied(self) -> bool:
        """Whether `cost` is within `TIE_STANDARD_ERRORS` standard errors of zero."""
        return abs(self.cost) <= TIE_STANDARD_ERRORS * self.cost_se


def compare_constraints(
    selection: FittedSelection, progress: ProgressCallback = ignore_progress
) -> ConstraintComparison | None:
    """Repeat `selection` without its constraints, reporting to `progress`. Return None if it has none."""
    signs = get_candidate_signs(selection.design, selection.settings)
    if not signs:
        return None
    # The default repeat count depends on the number of columns, which may differ between the fits.
    settings = selection.settings.replace(increasing=(), decreasing=(), repeats=len(selection.curve.repeats))
    fit_progress = scale_progress(progress, 0, 1, CONSTRAINTS_STATUS_TEXT)
    unconstrained = fit_selection(selection.linear_design, settings, fit_progress)

    effects = [_classify_effect(unconstrained, name, sign) for name, sign in signs.items()]
    table = pd.DataFrame(
        {
            "direction": [SETTING_BY_SIGN[sign] for sign in signs.values()],
            "selected": np.isin(list(signs), selection.selected),
            "unconstrained": [effect.value for effect in effects],
            "binds": [effect.is_violation for effect in effects],
        },
        index=pd.Index(list(signs), name="variable"),
    )
    scores, unconstrained_scores = (score_against_reference(selection, fit) for fit in (selection, unconstrained))
    differences = [
        FoldScores(selection.curve.measure.sign * (first.values - second.values), first.weights)
        for first, second in zip(scores, unconstrained_scores, strict=True)
    ]
    error, _ = np.ravel(average_repeats(scores)).tolist()
    unconstrained_error, _ = np.ravel(average_repeats(unconstrained_scores)).tolist()
    cost, cost_se = np.ravel(average_repeats(differences)).tolist()
    return ConstraintComparison(table, error, unconstrained_error, cost, cost_se)


def _classify_effect(unconstrained: FittedSelection, name: str, sign: int) -> UnconstrainedEffect:
    """Compare the effect of variable `name` in `unconstrained`, over its training values, with the direction `sign`."""
    if name not in unconstrained.selected:
        return UnconstrainedEffect.ABSENT
    variable = VariableGrid(unconstrained.design, name)
    effects = variable.encode_centered(np.unique(variable.observed_values)) @ unconstrained.slopes[variable.columns]
    steps = sign * np.diff(effects)
    tolerance = MIN_REVERSAL_FRACTION * np.abs(steps).sum()
    if (steps < -tolerance).any():
        return UnconstrainedEffect.NOT_MONOTONE if (steps > tolerance).any() else UnconstrainedEffect.OPPOSITE
    if any(name in pair for pair in unconstrained.interactions):
        return UnconstrainedEffect.INTERACTS
    return UnconstrainedEffect.AGREES
