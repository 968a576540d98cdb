"""Model terms: the encodings that turn a table's columns into model matrix columns."""

from shortlist.terms.bag_of_words import BagOfWordsTerm
from shortlist.terms.base import Term
from shortlist.terms.categorical import CategoricalTerm
from shortlist.terms.fixed_effect import FixedEffectTerm
from shortlist.terms.interaction import InteractionTerm
from shortlist.terms.linear import LinearTerm, SparseLinearTerm
from shortlist.terms.monotone_spline import MonotoneSplineTerm
from shortlist.terms.spline import SplineTerm

# Keyed by `Term.kind`, in the order of the terms' columns in the matrix: dense terms precede sparse terms.
TERM_TYPES: dict[str, type[Term]] = {
    term_type.kind: term_type
    for term_type in (
        LinearTerm,
        SplineTerm,
        MonotoneSplineTerm,
        InteractionTerm,
        SparseLinearTerm,
        CategoricalTerm,
        BagOfWordsTerm,
        FixedEffectTerm,
    )
}

__all__ = [
    "TERM_TYPES",
    "BagOfWordsTerm",
    "CategoricalTerm",
    "FixedEffectTerm",
    "InteractionTerm",
    "LinearTerm",
    "MonotoneSplineTerm",
    "SparseLinearTerm",
    "SplineTerm",
    "Term",
]
