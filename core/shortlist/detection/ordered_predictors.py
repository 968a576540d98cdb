"""Find the order of each categorical predictor's levels, from the file or from a known scale."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

import pandas as pd

from shortlist.design.level_order import check_level_order
from shortlist.design.outcome import infer_column_order
from shortlist.design.predictors import group_columns_by_kind
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.log import MessageLog
from shortlist.messages.notes import ExclusionReason
from shortlist.settings import Settings
from shortlist.terms.category_levels import count_levels, format_level
from shortlist.transforms.date_parts import LEVELS_BY_PART
from shortlist.utils.known_words import is_known_word

# Two levels have no trend, and their reference is the non-event.
MIN_ORDERED_LEVELS = 3
MAX_ORDERED_LEVELS = 30
_NUMBERED_LABEL_PATTERN = re.compile(r"([^\d<>≤≥]*?)[\W_]*\d+")


def categorize_ordered_columns(frame: pd.DataFrame, settings: Settings) -> Settings:
    """Return `settings` with the numeric columns of `frame` that are `ordered` added to `categories`.

    Raises:
        InputError: If `ordered` names the outcome or a bag of words.
    """
    if settings.target in settings.ordered:
        raise InputError(
            f"'{settings.target}' is the outcome, and `ordered` is for predictors. Give its levels in `order`.",
            code="target_has_second_role",
        )
    if overlap := settings.ordered.keys() & settings.words:
        raise InputError(
            f"Column '{min(overlap)}' is in both `ordered` and `words`. Remove it from one.",
            code="conflicting_settings",
        )
    names = [name for name in settings.ordered if name in frame and frame[name].dtype != "category"]
    return settings.replace(categories=(*settings.categories, *names))


def resolve_level_orders(
    table: DataTable, non_predictors: Mapping[str, ExclusionReason], settings: Settings, log: MessageLog
) -> Settings:
    """Return `settings` with `ordered` completed from the categorical columns of `table`, other than `non_predictors`.

    Each inferred order is recorded in `log` as a repair.

    Raises:
        InputError: If a requested order misspells its column's levels.
    """
    frame = table.frame
    for name, requested_order in settings.ordered.items():
        if name in frame and name not in non_predictors:
            column = mask_missing_codes(frame[[name]], settings.missing_in)[name]
            check_level_order(name, list(count_levels(column)), requested_order)
    orders = dict(settings.ordered)
    dtypes = frame.dtypes
    for name in group_columns_by_kind(frame, non_predictors, settings)["categories"]:
        dtype = dtypes[name]
        if name in orders or not isinstance(dtype, pd.CategoricalDtype) or len(dtype.categories) > MAX_ORDERED_LEVELS:
            continue
        labels = tuple(map(format_level, dtype.categories))
        codes = tuple(table.value_codes.get(name, {}).items())
        order = infer_predictor_order(labels, bool(dtype.ordered), codes)
        if order and settings.reading.is_repair_enabled("level_order", name):
            orders[name] = order
            source = "the file" if dtype.ordered or not infer_predictor_order(labels) else "their meaning"
            message = f"the levels were ordered from low to high by {source}. The lowest is the default reference."
            log.add_repair("level_order", message, name)
    return settings.replace(ordered=orders)


@lru_cache(maxsize=256)  # the columns of a wide table often share their levels
def infer_predictor_order(
    labels: tuple[str, ...], is_ordered: bool = False, codes: tuple[tuple[str, float], ...] = ()
) -> tuple[str, ...] | None:
    """Return `labels` from low to high, without those such as 'unknown', or None if their order is not known.

    If `is_ordered`, they are stored in their order. `codes` holds any (label, stored code) pairs.
    """
    labels = tuple(label for label in labels if not is_known_word("unknown", label))
    if len(labels) < MIN_ORDERED_LEVELS or (not (is_ordered or codes) and _are_nominal_labels(labels)):
        return None
    order = infer_column_order(pd.Series(labels, dtype=pd.CategoricalDtype(labels, is_ordered)), dict(codes))
    return order if order and len(order) >= MIN_ORDERED_LEVELS else None


def _are_nominal_labels(labels: Sequence[str]) -> bool:
    """Return whether the numbers in `labels` are no ranks: identifiers such as 'site 2', or the hours of a date."""
    if any(set(labels) <= set(levels) for levels in LEVELS_BY_PART.values()):
        return True
    matches = [_NUMBERED_LABEL_PATTERN.fullmatch(label) for label in labels]
    return all(match and not is_known_word("rank_affix", match[1]) for match in matches)
