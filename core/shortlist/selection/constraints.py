"""`increasing` and `decreasing`: the terms and the sign constraints that make a variable's effect monotone."""

from dataclasses import replace

import numpy as np

from shortlist.design.design import Design
from shortlist.design.encoding import Encoding
from shortlist.messages.errors import InputError
from shortlist.selection.prepared import PreparedDesign
from shortlist.settings import Settings
from shortlist.terms import LinearTerm, MonotoneSplineTerm, SparseLinearTerm, SplineTerm, Term

SETTING_BY_SIGN = {1: "increasing", -1: "decreasing"}


def get_constraint_signs(settings: Settings) -> dict[str, int]:
    """Return 1 for each column in `settings.increasing`, and -1 for each in `settings.decreasing`."""
    return {name: sign for sign, setting in SETTING_BY_SIGN.items() for name in getattr(settings, setting)}


def get_candidate_signs(design: Design, settings: Settings) -> dict[str, int]:
    """Return `get_constraint_signs(settings)` without the columns that are not candidates of `design`."""
    signs = get_constraint_signs(settings)
    return {name: sign for name, sign in signs.items() if name in design.encoding.index_by_variable}


def check_constraint_requests(design: Design, settings: Settings) -> None:
    """Raise `InputError` if `settings` constrains a column of the linear `design` that cannot be monotone.

    A constraint on an excluded column is ignored until the column is a candidate again.
    """
    for name, sign in get_constraint_signs(settings).items():
        if name in design.excluded_columns:
            continue
        setting = SETTING_BY_SIGN[sign]
        if not isinstance(design.encoding.term_by_variable.get(name), LinearTerm | SparseLinearTerm):
            raise InputError(
                f"'{name}' is not a numeric or date predictor, so its effect has no direction. "
                f"Remove it from `{setting}`, or recode it as numbers.",
                code="constrained_column_not_numeric",
            )
        if any(name in pair for pair in settings.pairs):
            raise InputError(
                f"'{name}' is in both `{setting}` and `pairs`, and an interaction could reverse its effect. "
                "Remove it from one.",
                code="constrained_column_in_interaction",
            )


def constrain_terms(encoding: Encoding, settings: Settings) -> Encoding:
    """Return `encoding` with terms whose columns never decrease, for each variable that `settings` constrains."""
    signs = get_constraint_signs(settings)

    def constrain_term(term: Term) -> Term:
        if isinstance(term, SplineTerm) and term.knots and term.name in signs:
            return MonotoneSplineTerm.from_spline(term)
        if isinstance(term, LinearTerm):
            # Winsorization moves a value beyond a fence back to the inliers' range, past the values in between.
            # With the fences at that range, it only clips.
            clipping_limits = {
                name: limits._replace(lower_fence=limits.inlier_min, upper_fence=limits.inlier_max)
                for name, limits in term.limits.items()
                if name in signs
            }
            return replace(term, limits={**term.limits, **clipping_limits})
        return term

    return Encoding.from_terms(map(constrain_term, encoding.terms)) if signs else encoding


def constrain_slopes(prepared: PreparedDesign, settings: Settings) -> PreparedDesign:
    """Return `prepared`, whose terms are those of `constrain_terms`, with the sign constraints of `settings`.

    A missing-value indicator is not constrained.
    """
    design = prepared.design
    signs = get_candidate_signs(design, settings)
    if not signs:
        return prepared
    encoding = design.encoding
    column_signs = np.zeros(design.blocks.starts[-1])
    for name, sign in signs.items():
        term = encoding.term_by_variable[name]
        start = design.blocks.starts[encoding.index_by_variable[name]]
        column_signs[start : start + (term.slope_count if isinstance(term, MonotoneSplineTerm) else 1)] = sign
    problem = replace(design.problem, blocks=replace(design.blocks, sign_constraints=column_signs))
    if design is design.linear_design:  # the linear design must stay unconstrained, as other fits start from it
        return replace(prepared, design=design.with_terms(encoding, problem))
    return replace(prepared, design=design.with_problem(problem))
