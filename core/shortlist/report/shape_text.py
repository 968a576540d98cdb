"""Descriptions of each variable's functional form, such as 'increases until age = 40, then levels off'."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import pandas as pd

from shortlist.inference.monotone_segments import MAX_REPORTED_TURNING_POINTS, MonotoneSegment
from shortlist.inference.partial_effects import InteractionEffect, PartialEffect, PartialEffects
from shortlist.messages.phrases import format_list
from shortlist.terms import CategoricalTerm, SplineTerm, Term
from shortlist.terms.contrasts import append_class_labels, format_axis_value, is_year_range, round_to_range

MAX_DESCRIBED_SEGMENTS = 3
_MAX_LISTED_INTERACTIONS = 3
_MAX_DAY_RESOLUTION_RANGE_DAYS = 300  # dates over a longer range are given to the month
_DIRECTION_VERBS = {1: "increases", 0: "is constant", -1: "decreases"}


def format_rounded_value(value: Any, kind: str, all_values: pd.Series) -> str:
    """Format `value`, rounded to the second significant digit of the range of `all_values`.

    `kind` is "number", "date" (days since 1970-01-01) or "category", which is not rounded.
    """
    if kind == "category":
        return str(value)
    value_range = all_values.max() - all_values.min()
    if kind == "date":
        date_format = "%b %Y" if value_range > _MAX_DAY_RESOLUTION_RANGE_DAYS else "%d %b %Y"
        return pd.Timestamp(round(value), unit="D").strftime(date_format)
    return format_axis_value(round_to_range(value, value_range), is_year=is_year_range(all_values))


def describe_trend(effect: PartialEffect) -> str:
    """Describe where the spline `effect` increases, decreases or is constant."""
    if len(effect.turning_points) > MAX_REPORTED_TURNING_POINTS:
        return f"nonlinear, with {len(effect.turning_points)} turning points"
    segments = _merge_segments(effect.segments)
    if not segments:
        return _DIRECTION_VERBS[0]
    text = _DIRECTION_VERBS[segments[0].direction]
    if len(segments) == 1:
        return f"{text}, with slight curvature"
    for previous, current in pairwise(segments):
        breakpoint_text = format_rounded_value(previous.end, effect.kind, effect.points["value"])
        text += f" until {effect.variable} = {breakpoint_text}, then {_describe_transition(previous, current)}"
    return text


def _merge_segments(segments: Sequence[MonotoneSegment]) -> Sequence[MonotoneSegment]:
    """Merge consecutive `segments` that have the same description, keeping the last of each run.

    With more than `MAX_DESCRIBED_SEGMENTS` segments, all consecutive segments in the same direction are merged.
    """
    if len(segments) > MAX_DESCRIBED_SEGMENTS:
        return [list(run)[-1] for _, run in groupby(segments, lambda segment: segment.direction)]
    # The two sentinels differ from every description, so the first and the last segment are kept.
    descriptions = [None, *(_describe_transition(*pair) for pair in pairwise(segments)), ""]
    return [segment for index, segment in enumerate(segments) if descriptions[index] != descriptions[index + 1]]


def _describe_transition(previous: MonotoneSegment, current: MonotoneSegment) -> str:
    """Describe the slope of segment `current` relative to `previous`."""
    if current.direction == previous.direction:
        return "more slowly" if abs(current.slope) < abs(previous.slope) else "more steeply"
    return _DIRECTION_VERBS[current.direction] if current.direction else "levels off"


def describe_interaction(interaction: InteractionEffect) -> str:
    """Describe how the effect of the focal variable of `interaction` depends on its moderator."""
    if interaction.has_sign_reversal:
        return f"its direction depends on {interaction.moderator}"
    moderator_values = interaction.points["by"]
    moderator_kind = interaction.kinds[1]
    strongest_value = interaction.strongest_moderator_value
    if moderator_kind == "category" or moderator_values.isin([0, 1]).all():
        location = format_rounded_value(strongest_value, moderator_kind, moderator_values)
    elif strongest_value == moderator_values.max():
        location = "late" if moderator_kind == "date" else "high"
    elif strongest_value == moderator_values.min():
        location = "early" if moderator_kind == "date" else "low"
    else:
        location = "intermediate"
    return f"stronger where {interaction.moderator} is {location}"


def describe_main_effect(term: Term, effect: PartialEffect | None) -> str:
    """Describe the functional form of `term`. If `effect` is None, a spline is described only as nonlinear."""
    if isinstance(term, CategoricalTerm):
        return f"{len(term.levels):,} levels"
    if not isinstance(term, SplineTerm):
        return "linear" if term.is_dense and not term.parents else term.shape_label

    if not term.knots:
        text = "linear"
    elif effect:
        text = append_class_labels(describe_trend(effect), effect.classes)
    else:
        text = "nonlinear"
    if term.has_missing_indicator:
        text += "; missing indicator"
    return text


def describe_shape(name: str, term: Term, effects: PartialEffects | None) -> str:
    """Describe the main effect and interactions of variable `name`, or only its type of `term` without `effects`."""
    if not effects:
        return describe_main_effect(term, None)
    main_effect = describe_main_effect(term, effects.variables.get(name))
    interactions = [
        interaction
        for interaction in effects.interactions
        if name in (interaction.focal_variable, interaction.moderator)
    ]
    if not interactions:
        return main_effect
    if len(interactions) == 1 and interactions[0].focal_variable == name:
        return f"{main_effect}; {describe_interaction(interactions[0])}"
    other_names = [
        interaction.moderator if interaction.focal_variable == name else interaction.focal_variable
        for interaction in interactions
    ]
    return f"{main_effect}; interacts with {format_list(other_names, _MAX_LISTED_INTERACTIONS)}"
