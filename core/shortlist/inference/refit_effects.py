"""The contrasts of the refit that report each selected variable and interaction.

The contrasts follow a rule that never looks at their significance: a round unit; 1 against 0; every level against the
reference; for a spline, the third quartile against the first, or each side of a turning point; for an interaction, one
variable's effect at two values of the other.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from shortlist.design.design import Design
from shortlist.inference.monotone_segments import MAX_REPORTED_TURNING_POINTS
from shortlist.inference.refit_coefficients import RefitCoefficients
from shortlist.inference.variable_grid import VariableGrid, encode_interaction_grid
from shortlist.terms import InteractionTerm, SplineTerm
from shortlist.terms.contrasts import Contrast, build_value_contrast
from shortlist.utils.arrays import FloatArray, IntArray


class ContrastEstimates(NamedTuple):
    """A variable's `contrasts`, and in each row of `estimates` one contrast's estimate and interval bounds.

    The estimates are on the link scale. A row is NaN if its contrast involves an aliased column.
    """

    contrasts: list[Contrast]
    estimates: FloatArray


def estimate_variable_contrasts(
    design: Design, name: str, coefficients: RefitCoefficients, turning_points: Sequence[float] = ()
) -> ContrastEstimates:
    """Estimate the contrasts of variable `name` of `design` from `coefficients`.

    If its spline has `turning_points`, the contrasts across them replace the contrast of the quartiles.
    """
    variable = design.encoding.index_by_variable[name]
    contrasts = design.build_contrasts(variable)
    term = design.encoding.term_by_variable[name]
    if isinstance(term, SplineTerm) and (sides := _build_side_contrasts(term, turning_points)):
        quartiles, *others = contrasts
        side_labels = {side.label for side in sides}
        others = [quartiles._replace(is_secondary=True), *others]
        contrasts = [*sides, *(contrast for contrast in others if contrast.label not in side_labels)]
    return _estimate_contrasts(contrasts, design.blocks.get_columns(np.array([variable])), coefficients)


def _build_side_contrasts(term: SplineTerm, turning_points: Sequence[float]) -> list[Contrast]:
    """Return a contrast over each monotone range of `term` between its 10th and 90th percentiles, widest first.

    The list is empty if `turning_points` are too many, or if none lies between the quartiles, whose contrast then
    describes the curve.
    """
    low, first_quartile, _, third_quartile, high = term.contrast_points
    turns_between_quartiles = any(first_quartile < point < third_quartile for point in turning_points)
    if not turns_between_quartiles or len(turning_points) > MAX_REPORTED_TURNING_POINTS:
        return []
    inner_points = sorted({point for point in turning_points if low < point < high})
    sides = sorted(pairwise([low, *inner_points, high]), key=lambda side: side[0] - side[1])
    return [term.build_point_contrast(end, start) for start, end in sides]


def estimate_interaction_contrasts(
    design: Design,
    interaction: InteractionTerm,
    focal: VariableGrid,
    moderator: VariableGrid,
    coefficients: RefitCoefficients,
) -> ContrastEstimates:
    """Estimate the effect of `focal` at two values of `moderator`, preceded by the difference between the two.

    `design` locates the columns of `interaction` in `coefficients`. Each variable is compared across the pair that
    `VariableGrid.choose_compared_values` returns.
    """
    focal_values = focal.choose_compared_values()
    moderator_values = moderator.choose_compared_values()
    values = {focal.name: np.tile(focal_values, 2), moderator.name: np.repeat(moderator_values, 2)}
    columns, encoded = encode_interaction_grid(design, interaction, [focal, moderator], values)
    first_weights, second_weights = encoded[1::2] - encoded[::2]

    reference, value = focal.format_values(focal_values)
    first_level, second_level = moderator.format_values(moderator_values)

    def build_contrast(condition: str, weights: FloatArray) -> Contrast:
        contrast = build_value_contrast(value, reference, weights)
        return contrast._replace(label=f"{focal.name} {contrast.label}, where {moderator.name} is {condition}")

    difference = build_contrast(f"{second_level} rather than {first_level}", second_weights - first_weights)
    contrasts = [
        difference._replace(is_secondary=True),
        build_contrast(first_level, first_weights),
        build_contrast(second_level, second_weights),
    ]
    return _estimate_contrasts(contrasts, columns, coefficients)


def _estimate_contrasts(
    contrasts: list[Contrast], columns: IntArray, coefficients: RefitCoefficients
) -> ContrastEstimates:
    """Estimate `contrasts`, whose weights are on the encoded `columns`, for each class pair of `coefficients`.

    A contrast is NaN if all its columns in the fit are aliased, since the fit then says nothing about it. If sign
    constraints hold them all at zero, it is 0 and has no interval.
    """
    class_contrasts = coefficients.family.contrasts
    expanded = [
        contrast.expand_for_classes(classes, class_weights)
        for contrast in contrasts
        for classes, class_weights in class_contrasts.items()
    ]
    estimates = coefficients.estimate_combinations(columns, np.array([contrast.weights for contrast in expanded]))
    is_kept = np.isin(columns, coefficients.columns[coefficients.kept_columns])
    is_estimable = [contrast.weights[is_kept].any() for contrast in contrasts]
    estimates[~np.repeat(is_estimable, len(class_contrasts))] = np.nan
    is_bound = np.isin(columns, coefficients.bound_columns)
    is_held_at_zero = is_bound.any() & ~np.array([contrast.weights[~is_bound].any() for contrast in contrasts])
    estimates[np.repeat(is_held_at_zero, len(class_contrasts)), 0] = 0.0
    return ContrastEstimates(expanded, estimates)
