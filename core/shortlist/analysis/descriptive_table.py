"""Descriptive statistics of the selected variables, overall and by outcome group (a publication's Table 1)."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.outcome import count_outcome_levels
from shortlist.inference.refit import rank_selected_variables
from shortlist.selection.fitted import FittedSelection
from shortlist.terms import BagOfWordsTerm, CategoricalTerm, Term
from shortlist.terms.category_levels import MISSING_LEVEL, factorize_levels
from shortlist.terms.linear import to_dense_columns
from shortlist.utils.arrays import BoolArray, FloatArray
from shortlist.utils.progress import ProgressCallback

MAX_DESCRIBED_VARIABLES = 40
MAX_OUTCOME_GROUPS = 6
# A numeric variable with at most this many distinct values is described by counts instead of quartiles.
MAX_TABULATED_VALUES = 5


class QuartileRow(NamedTuple):
    """The quartiles of a `variable` whose `kind` is "number" or "date". `values` has shape (groups, 3)."""

    variable: str
    kind: str
    values: FloatArray


class CountRow(NamedTuple):
    """The number of rows in which `variable` has `level`. `values` has one count per group."""

    variable: str
    level: str
    values: FloatArray


@dataclass(frozen=True, eq=False)
class DescriptiveTable:
    """The table's `rows`, and the unweighted row count of each group by label. The first group is all the rows."""

    group_sizes: dict[str, int]
    rows: tuple[QuartileRow | CountRow, ...]


def build_descriptive_table(selection: FittedSelection, progress: ProgressCallback) -> DescriptiveTable | None:
    """Describe the `MAX_DESCRIBED_VARIABLES` strongest variables of `selection`.

    Return None if the rows are not in memory. `progress` is unused.
    """
    design = selection.design
    if not design.is_in_memory:
        return None
    strongest = rank_selected_variables(selection)[:MAX_DESCRIBED_VARIABLES]
    names = design.get_variable_names(np.setdiff1d(strongest, design.blocks.interactions[:, 0]))
    terms = {name: design.encoding.get_single_variable_term(name) for name in names}
    source_columns = [column for term in terms.values() for column in term.column_types]
    frame = design.get_training_columns([design.outcome.name, *source_columns])
    groups = {"All": np.ones(len(frame), bool)} | _group_by_outcome(design, frame[design.outcome.name])
    group_masks = np.array(list(groups.values()))
    rows = [row for name, term in terms.items() for row in _describe_variable(name, term, frame, group_masks)]
    return DescriptiveTable({label: int(mask.sum()) for label, mask in groups.items()}, tuple(rows))


def _group_by_outcome(design: Design, outcome: pd.Series) -> dict[str, BoolArray]:
    """Return a row mask by label for each level of `outcome`, for the event and the rest, or for a median split.

    `design` supplies the event level and the order of the classes. The result is empty if there are over
    `MAX_OUTCOME_GROUPS` levels.
    """
    event = design.outcome.event
    class_levels = design.outcome.family.levels
    if count_outcome_levels(outcome) is None and event is None and not class_levels:
        return _split_at_median(outcome)
    codes, levels = factorize_levels(outcome)
    if event is not None and len(levels) > 2:
        is_event = codes == levels.index(event)
        return {f"{outcome.name} ≠ {event}": ~is_event, f"{outcome.name} = {event}": is_event}
    if len(levels) > MAX_OUTCOME_GROUPS:
        return {}
    ordered_levels = class_levels or sorted(levels, key=lambda level: (level == event, level))
    return {f"{outcome.name} = {level}": codes == levels.index(level) for level in ordered_levels}


def _split_at_median(outcome: pd.Series) -> dict[str, BoolArray]:
    """Return two non-empty row masks by label, split near the median of `outcome`, rounded to 4 digits if possible."""
    threshold = outcome.quantile(0.5, interpolation="lower")
    if threshold >= outcome.max():
        threshold = outcome[outcome < threshold].max()
    rounded = float(f"{threshold:.4g}")
    if outcome.min() <= rounded < outcome.max():
        threshold = rounded
    is_lower = (outcome <= threshold).to_numpy()
    return {f"{outcome.name} ≤ {threshold:,.10g}": is_lower, f"{outcome.name} > {threshold:,.10g}": ~is_lower}


def _describe_variable(
    name: str, term: Term, frame: pd.DataFrame, group_masks: BoolArray
) -> Iterator[QuartileRow | CountRow]:
    """Yield the table rows of variable `name`, then any missing count.

    Its `term` identifies the source column in `frame`, and how to tabulate it. `group_masks` has shape
    (groups, rows).
    """
    ((source_column, column_type),) = term.column_types.items()
    is_missing = frame[source_column].isna().to_numpy()
    if isinstance(term, CategoricalTerm):
        codes = term.encode_levels(frame[source_column])
        for code, level in enumerate(term.levels):
            if level != MISSING_LEVEL:
                yield CountRow(name, level, (group_masks & (codes == code) & ~is_missing).sum(axis=1))
    elif isinstance(term, BagOfWordsTerm):
        yield CountRow(name, "present", group_masks @ term.encode(frame).toarray()[:, 0])
    else:
        values = to_dense_columns(frame, [source_column])[0]
        unique_values = np.unique(values[~is_missing])
        if len(unique_values) <= MAX_TABULATED_VALUES and column_type != "date":
            is_indicator = np.array_equal(unique_values, (0, 1))
            for value in unique_values[1:] if is_indicator else unique_values:
                yield CountRow(name, f"{value:,.6g}", (group_masks & (values == value)).sum(axis=1))
        else:
            quartiles = [pd.Series(values[mask]).quantile([0.25, 0.5, 0.75]) for mask in group_masks]
            yield QuartileRow(name, column_type, np.array(quartiles))
    if is_missing.any():
        yield CountRow(name, MISSING_LEVEL, (group_masks & is_missing).sum(axis=1))
