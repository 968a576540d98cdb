"""Choose the reference level of a categorical term, against which its other levels are contrasted."""

from collections.abc import Mapping, Sequence

from shortlist.design.event_level import choose_default_event
from shortlist.design.level_order import sort_levels
from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.terms import CategoricalTerm
from shortlist.transforms.date_parts import sort_part_levels

_MAX_LISTED_LEVELS = 12


def apply_reference_level(
    term: CategoricalTerm, level_counts: Mapping[str, int], requested: str | None, order: Sequence[str] = ()
) -> CategoricalTerm:
    """Return `term` with its reference level first, and the others in any `order`.

    The reference is `requested`, if given. Otherwise it is the lowest level in `order`, the non-event of two levels,
    'no' if both 'yes' and 'no' are levels, or else the most frequent level (the first, for a date's weekday, month or
    hour). The row counts in `level_counts` are used to choose the event of two levels.

    Raises:
        InputError: If `requested` is not one of the term's levels, or was pooled.
    """
    if len(term.levels) > 2:
        term = term.reorder_levels(sort_part_levels(term.name, term.levels))
    levels = sort_levels(term.levels, order) if order else term.levels
    level_by_label = {normalize_level(level): level for level in reversed(levels)}
    if requested is not None:
        reference = requested if requested in levels else level_by_label.get(normalize_level(requested))
        if reference is None:
            cause = "too few rows in that level" if requested in term.pooled_levels else "no such level"
            raise InputError(
                f"'{requested}' cannot be the reference of '{term.name}', which has {cause}. "
                f"Choose among {format_quoted_list(levels, _MAX_LISTED_LEVELS)}.",
                code="invalid_reference_level",
            )
    elif order:
        reference = levels[0]
    elif len(levels) == 2:
        event = choose_default_event({level: level_counts.get(level, 0) for level in levels})
        reference = levels[1 - levels.index(event)]
    elif {"yes", "no"} <= level_by_label.keys():
        reference = level_by_label["no"]
    else:
        reference = levels[0]
    return term.reorder_levels(dict.fromkeys([reference, *levels]))
