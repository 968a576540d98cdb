"""Formulas that match a cell to a category level, or to a missing code, as `predict` does."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from shortlist.formula.builder import FormulaBuilder, TypedNode
from shortlist.formula.nodes import MISSING, Node, call, choose, is_missing, look_up, propagate_missing
from shortlist.io.types.levels import normalize_level
from shortlist.terms.category_levels import MISSING_LEVEL, format_level


def to_epoch_days(date: pd.Timestamp | np.datetime64) -> float:
    return (pd.Timestamp(date) - pd.Timestamp(0).as_unit("s")) / pd.Timedelta(days=1)


def build_level_key(builder: FormulaBuilder, name: str, text: Node) -> Node:
    """Return `normalize_level` of `text`, which may be missing, as a step of `builder` for the column `name`."""
    return builder.share(f"{name} key", propagate_missing([text], call("normalize", text)))


def build_level_index(
    builder: FormulaBuilder, name: str, labels: Iterable[str], find_index: Callable[[str], int], unseen_index: int
) -> Node:
    """Return the step that gives the level index of the column `name`.

    Args:
        builder: Holds the column, and receives the steps.
        name: The column, of any type.
        labels: Every label that matches a level exactly, and at least one for each key that matches.
        find_index: Returns the index of a label. A label that is not in `labels` must be matched by its key.
        unseen_index: The index of a cell that matches no label.
    """
    node, value_type = builder.columns[name]
    labels = list(labels)
    if value_type == "text":
        builder.spellings += labels
        # The trailing space prevents an exact match, which may differ from the match by key.
        by_key = {normalize_level(label): find_index(f"{label} ") for label in labels}
        # Databases differ in how they fold characters outside ASCII, so such labels are first matched exactly.
        by_label = {
            label: find_index(label)
            for label in labels
            if not label.isascii() or find_index(label) != by_key[normalize_level(label)]
        }
        index = look_up(build_level_key(builder, name, node), by_key, unseen_index)
        if by_label:
            index = look_up(node, by_label, index)
    else:
        by_value = {}
        for label in labels:
            with suppress(ValueError):
                value = pd.Timestamp(label) if value_type == "date" else float(label)
                number = to_epoch_days(value) if value_type == "date" else value
                if np.isfinite(number):
                    by_value[number] = find_index(format_level(value))
        index = look_up(node, by_value, unseen_index)
    return builder.share(f"{name} level", choose(is_missing(node), find_index(MISSING_LEVEL), index))


def mask_codes(column: TypedNode, codes: Iterable[float]) -> Node:
    """Return `column`, or missing where it is a number among `codes`."""
    codes = list(codes)
    if not codes or column.value_type != "number":
        return column.node
    return propagate_missing([column.node], choose(call("in", column.node, *codes), MISSING, column.node))
