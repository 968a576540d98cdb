"""Sentences that say what the held-out metrics of a model with fixed effects measure."""

from shortlist.design.design import Design
from shortlist.messages.phrases import format_quoted_list
from shortlist.model.model import Model
from shortlist.terms import FixedEffectTerm


def name_baseline_model(design: Design) -> str:
    """Return the name of the model that nested cross-validation compares the selection on `design` with."""
    return "Fixed effects only" if design.fixed_effects else "No predictors"


def describe_nested_metrics(design: Design) -> list[str]:
    """Return a sentence on what nested cross-validation measures under any fixed effects of `design`."""
    fixed_effects = design.fixed_effects
    if fixed_effects is None:
        return []
    names = format_quoted_list(fixed_effects.names)
    if fixed_effects.is_absorbed:
        return [f"It measures only the variation within {names}: what the fixed effects explain is not counted."]
    return [
        f"The fixed effects of {names} contribute to every metric but the deviance explained, which is net of them."
    ]


def describe_evaluation_metrics(model: Model) -> list[str]:
    """Return a sentence that any fixed effects of `model` count towards its metrics on another table."""
    if not (names := [term.name for term in model.encoding.get_terms(FixedEffectTerm)]):
        return []
    return [
        f"That includes what the fixed effects of {format_quoted_list(names)} explain, so it can far exceed the gain "
        "from the listed variables."
    ]
