"""Outcome families: the likelihood, the validation and the capabilities of each type of outcome."""

from shortlist.families.base import MIN_EVENTS, Family, RefitData
from shortlist.families.categorical import CategoricalFamily
from shortlist.families.cox import Cox
from shortlist.families.glm import GLM, Binomial, Gaussian
from shortlist.families.log_link import Gamma, Poisson, Tweedie
from shortlist.families.matched import ConditionalLogistic
from shortlist.families.measures import Measure
from shortlist.families.multinomial import Multinomial
from shortlist.families.ordinal import Ordinal
from shortlist.families.proportion import Proportion

__all__ = ["FAMILIES", "GLM", "MIN_EVENTS", "CategoricalFamily", "Family", "Measure", "RefitData"]

# Instances with default parameters, by name. `Family.replace_parameters` adapts one to a particular outcome.
FAMILIES: dict[str, Family] = {
    family.name: family()
    for family in (
        Gaussian,
        Binomial,
        Poisson,
        Gamma,
        Tweedie,
        Proportion,
        Cox,
        Multinomial,
        Ordinal,
        ConditionalLogistic,
    )
}
