"""Account for every outcome value of an evaluation table: each is one of the model's, is mapped, or is an error."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.outcome import find_level, format_level_counts
from shortlist.messages.errors import InputError
from shortlist.messages.log import format_text_list, quote_text
from shortlist.messages.notes import DataNote
from shortlist.model.model import Model
from shortlist.terms.category_levels import count_levels, factorize_levels, format_level, is_missing_value
from shortlist.utils.known_words import is_known_word

# From a value of the evaluation table to one of the model's values, or to None, which leaves its rows out.
type OutcomeMap = Mapping[Any, Any]


@dataclass(frozen=True)
class OutcomeValues:
    """How the outcome values of an evaluation table correspond to those of a model.

    Attributes:
        name: The outcome column.
        row_counts: The number of rows with each value of the table.
        model_values: The values that the model knows.
        mapping: The model's value for each value of the table, or None to leave its rows out. A value that is not
            accounted for is absent.
        assumed_non_events: The values that count as non-events only because the model stores no value but its event.
    """

    name: str
    row_counts: Mapping[str, int]
    model_values: tuple[str, ...]
    mapping: Mapping[str, str | None]
    assumed_non_events: tuple[str, ...] = ()

    @property
    def unmapped_values(self) -> list[str]:
        """The values of the table that are not accounted for."""
        return [value for value in self.row_counts if value not in self.mapping]

    def recode_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with its outcome in the model's values, without the rows that are left out or unmapped."""
        column = frame[self.name]
        codes, levels = factorize_levels(column)
        model_levels = np.array([self.mapping.get(level) for level in levels], object)
        recoded = pd.Series(model_levels[codes], column.index, "category")
        return frame.assign(**{self.name: recoded})[recoded.notna() | is_missing_value(column)]

    def describe_changes(self) -> list[DataNote]:
        """Return a note for each value that is left out, or is counted as a value with another label."""
        notes = []
        for value, row_count in self.row_counts.items():
            model_value = self.mapping.get(value)
            subject = f"In '{self.name}', {format_level_counts({value: row_count})}"
            if model_value is None:
                notes.append(DataNote(f"{subject} was left out."))
            elif find_level([model_value], value) is None:
                notes.append(DataNote(f"{subject} was counted as {quote_text(model_value)}."))
        return notes


class UnmappedOutcomeError(InputError):
    """An `InputError` with `message` that asks for `outcome_map`. `values` holds what a form for it needs."""

    def __init__(self, message: str, values: OutcomeValues | None = None) -> None:
        super().__init__(message, code="incompatible_outcome")
        self.values = values


def match_outcome_values(model: Model, column: pd.Series, outcome_map: OutcomeMap) -> OutcomeValues | None:
    """Match the values of `column` to those of `model`, after `outcome_map`. Return None for a numeric outcome.

    Raises:
        InputError: If `outcome_map` is invalid, or names a value that `column` or `model` does not have.
    """
    if not isinstance(outcome_map, Mapping):
        raise InputError("`outcome_map` must be a mapping, such as {1: 0, 2: 1}.", code="invalid_outcome_map")
    if model.event is None and not model.family.levels:
        if outcome_map:
            raise InputError(
                f"`outcome_map` is for an outcome with levels, and '{model.outcome}' is numeric. Remove it.",
                code="invalid_outcome_map",
            )
        return None

    row_counts = count_levels(column[~is_missing_value(column)])
    model_values = model.family.levels or model.outcome_values
    other_value = None
    if len(model_values) < 2:
        other_value = f"not {model.event}"
        model_values = (other_value, str(model.event))

    mapping: dict[str, str | None] = {}
    for source, target in outcome_map.items():
        value = find_level(row_counts, format_level(source))
        model_value = None if target is None else find_level(model_values, format_level(target)) or other_value
        if value is None or (target is not None and model_value is None):
            raise InputError(
                f"`outcome_map` cannot map '{source}' to '{target}'. In these rows '{model.outcome}' is "
                f"{format_text_list(row_counts)}, and the model knows {format_text_list(model_values)}.",
                code="invalid_outcome_map",
            )
        mapping[value] = model_value

    assumed_non_events = []
    for value in [value for value in row_counts if value not in mapping]:
        if known_value := find_level(model_values, value):
            mapping[value] = known_value
        elif other_value and not is_known_word("unknown", value):
            mapping[value] = other_value
            assumed_non_events.append(value)
    return OutcomeValues(model.outcome, row_counts, model_values, mapping, tuple(assumed_non_events))


def build_unmapped_error(model: Model, values: OutcomeValues, doubtful_values: list[str]) -> UnmappedOutcomeError:
    """Return the error that asks what `doubtful_values`, which are among `values`, mean to `model`."""
    target = model.outcome if model.event is None else f"{model.outcome} = {model.event}"
    doubtful_counts = {value: values.row_counts[value] for value in doubtful_values}
    message = (
        f"The model predicts '{target}', and knows the values {format_text_list(values.model_values)}. These rows also "
        f"have {format_level_counts(doubtful_counts)}. Use `outcome_map` to give the model's value for each of "
        f"{format_text_list(values.row_counts)}, or to leave its rows out."
    )
    mapping = {value: target for value, target in values.mapping.items() if value not in doubtful_values}
    return UnmappedOutcomeError(message, replace(values, mapping=mapping))
