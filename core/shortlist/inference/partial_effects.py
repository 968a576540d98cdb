"""The effects of the selected variables in the refit: the points of their plots, and their reported contrasts."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.inference.monotone_segments import MonotoneSegment, find_monotone_segments
from shortlist.inference.refit import (
    estimate_selected_coefficients,
    explain_refit_unavailable,
    rank_selected_variables,
)
from shortlist.inference.refit_coefficients import RefitCoefficients
from shortlist.inference.refit_effects import (
    ContrastEstimates,
    estimate_interaction_contrasts,
    estimate_variable_contrasts,
)
from shortlist.inference.variable_grid import VariableGrid, encode_interaction_grid, get_interaction_column
from shortlist.selection.fitted import FittedSelection
from shortlist.terms import InteractionTerm, SplineTerm
from shortlist.terms.contrasts import round_to_range
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress

MAX_PLOTTED_VARIABLES = 30
HISTOGRAM_BIN_COUNT = 24
# An interaction reverses sign if a line's projection on the strongest line is below minus this fraction of it.
SIGN_REVERSAL_THRESHOLD = 0.25


@dataclass(frozen=True, eq=False)
class PartialEffect:
    """One variable's effect on the linear predictor, relative to its mean effect or to its reference level.

    Its interactions are excluded: their columns are uncorrelated with it. Dates are days since 1970.

    `low` and `high` bound the refit's pointwise 95% confidence interval, which is not adjusted for selection. If there
    is no refit they are NaN, and the effects are those of the penalized fit.

    Attributes:
        variable: The variable's name.
        kind: `"number"`, `"date"` or `"category"`.
        points: The columns `value`, `effect`, `low` and `high`; also `rows` for a categorical or discrete variable.
        histogram: The columns `low`, `high` and `rows` for a continuous variable; otherwise empty.
        missing_effect: The `effect`, `low`, `high` and `rows` of missing values, if the term has a missing indicator.
        segments: The ranges over which a numeric variable's effect increases, decreases or is flat.
        classes: For a multinomial outcome, the two classes that the variable separates most. The effect is on their
            log odds.
        is_ordered: Whether `points` has ordered levels, from low to high.
    """

    variable: str
    kind: str
    points: pd.DataFrame
    histogram: pd.DataFrame
    missing_effect: pd.Series | None
    segments: tuple[MonotoneSegment, ...]
    classes: tuple[str, ...] = ()
    is_ordered: bool = False

    @property
    def turning_points(self) -> list[float]:
        """The rounded values at which the effect changes between increasing and decreasing."""
        return [
            round_to_range(segment.end, np.ptp(self.points["value"]))
            for segment, following in pairwise(self.segments)
            if segment.direction * following.direction < 0
        ]


@dataclass(frozen=True, eq=False)
class InteractionEffect:
    """The joint effect of two variables: a line over `focal_variable` for each of a few values of `moderator`.

    Attributes:
        focal_variable: The name of the variable on the horizontal axis.
        moderator: The name of the variable that distinguishes the lines.
        kinds: The `PartialEffect.kind` of those two variables.
        points: The columns `value` (of the focal variable), `by` (the moderator's value) and `effect`.
        strongest_moderator_value: The moderator value at which the focal variable's effect is largest.
        has_sign_reversal: Whether that effect has opposite signs at different moderator values.
        classes: As in `PartialEffect`.
    """

    focal_variable: str
    moderator: str
    kinds: tuple[str, str]
    points: pd.DataFrame
    strongest_moderator_value: Any
    has_sign_reversal: bool
    classes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class PartialEffects:
    """The effects of a selection.

    Attributes:
        variables: The plotted effects by variable name, in the order of `rank_selected_variables`.
        interactions: The plotted effect of each interaction.
        contrasts: The refit's contrasts for every selected variable and interaction, by name. Empty without a refit.
        is_separated: Whether the refit has Firth's correction for separation.
    """

    variables: dict[str, PartialEffect]
    interactions: tuple[InteractionEffect, ...]
    contrasts: dict[str, ContrastEstimates] = field(default_factory=dict)
    is_separated: bool = False


class _EffectEstimator:
    """Estimates linear combinations of the refit's `coefficients`, or else of the penalized slopes of `selection`."""

    def __init__(self, selection: FittedSelection, coefficients: RefitCoefficients | None) -> None:
        family = selection.family
        self.coefficients = coefficients
        self.class_contrasts = family.contrasts
        self.inverse_scale = selection.design.scaling[1]
        penalized_parameters = family.pack_parameters(np.atleast_1d(selection.intercept), selection.slopes)
        self.slopes = penalized_parameters[family.intercept_count :].reshape(-1, family.slopes_per_column)
        if coefficients is not None:
            self.slopes = np.zeros_like(self.slopes)
            refit_slopes = coefficients.values[family.intercept_count :]
            self.slopes[coefficients.columns] = refit_slopes.reshape(-1, family.slopes_per_column)

    def choose_class_pair(self, columns: IntArray) -> tuple[str, ...]:
        """Return the class comparison in which `columns` have the largest standardized effect."""
        standardized = self.slopes[columns] / np.maximum(self.inverse_scale[columns, None], 1e-9)
        contrasts = self.class_contrasts
        return max(contrasts, key=lambda classes: np.sum((standardized @ contrasts[classes]) ** 2))

    def estimate_effects(self, columns: IntArray, weights: FloatArray, classes: tuple[str, ...]) -> pd.DataFrame:
        """Return the `effect`, `low` and `high` of each row of `weights` on `columns`, for the comparison `classes`."""
        weights = np.kron(weights, self.class_contrasts[classes])
        if self.coefficients is None:
            return pd.DataFrame({"effect": weights @ self.slopes[columns].ravel(), "low": np.nan, "high": np.nan})
        return pd.DataFrame(
            self.coefficients.estimate_combinations(columns, weights), columns=["effect", "low", "high"]
        )


def compute_partial_effects(selection: FittedSelection, progress: ProgressCallback = ignore_progress) -> PartialEffects:
    """Compute the contrasts of every variable and interaction of `selection`, and the points of their plots.

    Only the `MAX_PLOTTED_VARIABLES` strongest variables are plotted. The underlying refit reports to `progress`.
    """
    design = selection.design
    encoding = design.encoding
    rows = design.source.with_progress(progress, "Computing partial effects")
    coefficients = None
    if not explain_refit_unavailable(rows.blocks, selection.fitted_variables, rows.total_df):
        coefficients = estimate_selected_coefficients(selection, rows)
    estimator = _EffectEstimator(selection, coefficients)

    selected_names = [design.variables[variable] for variable in rank_selected_variables(selection)]
    interactions = [term for term in encoding.get_terms(InteractionTerm) if term.variables[0] in selected_names]
    main_effect_names = [name for name in selected_names if not encoding.term_by_variable[name].parents]
    plotted_names = main_effect_names[:MAX_PLOTTED_VARIABLES]
    parent_names = [name for term in interactions for name in term.parents]
    grids = {name: VariableGrid(design, name) for name in {*plotted_names, *parent_names}}
    variable_effects = {name: _compute_partial_effect(grids[name], estimator) for name in plotted_names}
    interaction_effects = tuple(_compute_interaction_effect(design, term, grids, estimator) for term in interactions)
    if coefficients is None:
        return PartialEffects(variable_effects, interaction_effects)

    # A multinomial plot shows one class pair, whose turning points would not suit the contrasts of the others.
    turning_points = {name: effect.turning_points for name, effect in variable_effects.items() if not effect.classes}
    contrasts = {
        name: estimate_variable_contrasts(design, name, coefficients, turning_points.get(name, ()))
        for name in main_effect_names
    }
    for term, effect in zip(interactions, interaction_effects, strict=True):
        focal, moderator = grids[effect.focal_variable], grids[effect.moderator]
        contrasts[term.variables[0]] = estimate_interaction_contrasts(design, term, focal, moderator, coefficients)
    return PartialEffects(variable_effects, interaction_effects, contrasts, coefficients.is_firth_corrected)


def _compute_partial_effect(variable: VariableGrid, estimator: _EffectEstimator) -> PartialEffect:
    """Compute the effect of `variable` on its grid, from the slopes of `estimator`."""
    classes = estimator.choose_class_pair(variable.columns)
    origin = variable.encode_centered(variable.grid_row_counts.index[:1]) if variable.kind == "category" else 0.0

    def estimate_at_values(values: Any) -> pd.DataFrame:
        return estimator.estimate_effects(variable.columns, variable.encode_centered(values) - origin, classes)

    points = estimate_at_values(variable.grid)
    points.insert(0, "value", variable.grid)
    if len(variable.grid_row_counts):
        points["rows"] = variable.grid_row_counts.loc[variable.grid].to_numpy()
        histogram = pd.DataFrame(columns=["low", "high", "rows"], dtype=float)
    else:
        histogram = _build_histogram(variable)
    if variable.kind == "category":
        return PartialEffect(variable.name, variable.kind, points, histogram, None, (), classes, variable.is_ordered)

    missing_effect = None
    if isinstance(variable.term, SplineTerm) and variable.term.has_missing_indicator:
        missing_effect = estimate_at_values([np.nan]).assign(rows=round(variable.missing_count)).iloc[0]
    segments = find_monotone_segments(points, variable.observed_values)
    return PartialEffect(variable.name, variable.kind, points, histogram, missing_effect, segments, classes)


def _build_histogram(variable: VariableGrid) -> pd.DataFrame:
    """Return a histogram of the continuous `variable` over its grid, with counts scaled from the sample to all rows."""
    counts, edges = np.histogram(variable.observed_values, HISTOGRAM_BIN_COUNT, (variable.grid[0], variable.grid[-1]))
    row_counts = counts * (variable.row_count - variable.missing_count) / len(variable.observed_values)
    return pd.DataFrame({"low": edges[:-1], "high": edges[1:], "rows": row_counts})


def _compute_interaction_effect(
    design: Design, interaction: InteractionTerm, grids: dict[str, VariableGrid], estimator: _EffectEstimator
) -> InteractionEffect:
    """Compute the joint effect of `interaction` and its two main effects, on the parents' `grids`.

    `design` locates and centers the interaction's column, and `estimator` evaluates the effects from the
    slopes.
    """
    parents = [grids[name] for name in interaction.parents]
    classes = estimator.choose_class_pair(np.array([get_interaction_column(design, interaction)]))

    def rank_as_focal(parent: VariableGrid) -> tuple[bool, int, float]:
        """Return a sort key that prefers a numeric `parent`, then a finer grid, then a larger main effect."""
        main_effects = estimator.estimate_effects(parent.columns, parent.encode_centered(parent.grid), classes)
        return parent.kind == "category", -len(parent.grid), -main_effects["effect"].std()

    focal, moderator = sorted(parents, key=rank_as_focal)
    line_count = len(moderator.moderator_values)
    values = {
        focal.name: np.tile(focal.grid, line_count),
        moderator.name: np.repeat(moderator.moderator_values, len(focal.grid)),
    }
    columns, weights = encode_interaction_grid(design, interaction, parents, values)
    effects = estimator.estimate_effects(columns, weights, classes)["effect"].to_numpy()

    lines = effects.reshape(line_count, -1)
    centered_lines = lines - lines.mean(axis=1, keepdims=True)
    strongest_index = int(np.argmax(centered_lines.std(axis=1)))
    projections = centered_lines @ centered_lines[strongest_index]
    return InteractionEffect(
        focal_variable=focal.name,
        moderator=moderator.name,
        kinds=(focal.kind, moderator.kind),
        points=pd.DataFrame({"value": values[focal.name], "by": values[moderator.name], "effect": effects}),
        strongest_moderator_value=moderator.moderator_values[strongest_index],
        has_sign_reversal=bool(projections.min() < -SIGN_REVERSAL_THRESHOLD * projections[strongest_index]),
        classes=classes,
    )
