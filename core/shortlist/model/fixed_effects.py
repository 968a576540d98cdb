"""Store the fixed effects in a `Model`, so that a known level gets its own intercept and an unseen one the mean."""

from dataclasses import replace

import numpy as np

from shortlist.design.design import Design, ExpandedDesign
from shortlist.design.encoding import Encoding
from shortlist.model.model import Model
from shortlist.terms import FixedEffectTerm
from shortlist.utils.arrays import IntArray

# A level with a single outcome class has a nearly infinite effect. In the mean, it counts as this far from the median.
MAX_EFFECT_DISTANCE = 4.0


def attach_fixed_effects(model: Model, design: Design, columns: IntArray) -> Model:
    """Return `model`, whose slopes were fitted on the encoded `columns` of `design`, with centered fixed effects."""
    fixed_effects = design.absorbed_effects
    if fixed_effects is None:
        return _center_fixed_effects(model)
    assert isinstance(design, ExpandedDesign)
    assert design.level_effects is not None
    assert model.stds is not None
    effects = design.level_effects[0] - model.slopes @ design.level_effects[1 + columns]
    weights = design.problem.weights
    fractions = fixed_effects.build_absorber(weights / weights.sum()).level_weights
    return replace(
        model,
        encoding=Encoding((*model.encoding.terms, *fixed_effects.terms)),
        slopes=np.append(model.slopes, effects),
        means=np.append(model.means, fractions),
        stds=np.append(model.stds, np.sqrt(fractions * (1 - fractions))),
    )


def _center_fixed_effects(model: Model) -> Model:
    """Return `model` with the mean of each fixed effect moved to the intercept. No known level's prediction changes."""
    encoding = model.encoding
    for term in encoding.get_terms(FixedEffectTerm):
        variable = encoding.index_by_variable[term.name]
        columns = slice(*encoding.block_starts[variable : variable + 2])
        effects = model.slopes[..., columns]
        median = np.median(effects, axis=-1, keepdims=True)
        mean_effect = (
            np.clip(effects, median - MAX_EFFECT_DISTANCE, median + MAX_EFFECT_DISTANCE) @ model.means[columns]
        )
        slopes = model.slopes.copy()
        slopes[..., columns] -= mean_effect[..., None]
        model = replace(model, intercept=model.intercept + mean_effect, slopes=slopes)
    return model
