"""Conversion of a column of durations to numbers in one unit."""

from dataclasses import dataclass

import numpy as np

from shortlist.io.options import ReadOptions
from shortlist.io.types.durations import (
    DAYS_UNIT,
    MINUTES_PER_DAY,
    MINUTES_UNIT,
    TWO_FIELD_UNIT,
    parse_clock_durations,
    parse_time_quantities,
    split_time_quantities,
)
from shortlist.io.types.type_heuristics import MAX_DISCRETE_LEVELS
from shortlist.io.types.unique_values import UniqueValues
from shortlist.messages.log import MessageLog, quote_text
from shortlist.utils.arrays import FloatArray


@dataclass(frozen=True)
class DurationParser:
    """Parses durations under `options` and the table's `decimal_mark`, and records their units and repairs in `log`."""

    options: ReadOptions
    decimal_mark: str | None
    log: MessageLog

    def parse_column(self, column: UniqueValues, name: str) -> FloatArray | None:
        """Return `column`, which has text and is called `name`, as numbers. Return None unless all are durations."""
        if column.is_number.any():
            return None
        _, first_text = column.find_first_cell(column.is_text)
        parse_texts = self._parse_clock_times if ":" in first_text else self._parse_quantities
        text_values = parse_texts(column, name)
        if text_values is None:
            return None
        values = np.full(len(column.texts), np.nan)
        values[column.is_text] = text_values
        return values[column.inverse]

    def _parse_clock_times(self, column: UniqueValues, name: str) -> FloatArray | None:
        """Return the value of each text of `column`, such as 1:30:00, and log its unit under `name`.

        A few distinct times of day, such as shift start times, give None unless the column is declared numeric.
        """
        minutes = parse_clock_durations(column.texts.filter(column.is_text))
        if np.isnan(minutes).any():
            return None
        texts = column.get_texts(column.is_text)
        unifies_units = self.options.is_repair_enabled("time_units", name)
        if not unifies_units and all("days," in text for text in texts):
            self.log.units[name] = DAYS_UNIT  # the unit in which a workbook stores an elapsed time
            return minutes / MINUTES_PER_DAY
        is_ambiguous = unifies_units and all(text.count(":") == 1 and "." not in text for text in texts)
        if not self._is_declared_numeric(name):
            may_be_levels = len(texts) <= 2 * MAX_DISCRETE_LEVELS and not any("day" in text for text in texts)
            if may_be_levels or not self.options.is_repair_enabled("durations", name):
                return None
            if is_ambiguous:
                message = "a time such as 1:30 was read as 1.5, which may be hours or minutes."
            else:
                message = "a time such as 1:30:00 was read as a duration in minutes."
            self.log.add_repair("durations", message, name)
        self.log.units[name] = TWO_FIELD_UNIT if is_ambiguous else MINUTES_UNIT
        return minutes

    def _parse_quantities(self, column: UniqueValues, name: str) -> FloatArray | None:
        """Return each text of `column`, such as "8 months", in the most frequent unit, which is logged under `name`.

        A few distinct texts give None unless the column is declared numeric.
        """
        is_text = column.is_text
        _, first_text = column.find_first_cell(is_text)
        may_be_levels = is_text.sum() <= MAX_DISCRETE_LEVELS and not self._is_declared_numeric(name)
        if may_be_levels or not self.options.is_repair_enabled("time_units", name):
            return None
        if not split_time_quantities(first_text):  # avoids converting every text to a Python string
            return None
        parsed = parse_time_quantities(column.get_texts(is_text), column.counts[is_text], self.decimal_mark)
        if parsed is None:
            return None
        values, unit, converted_count = parsed
        self.log.units[name] = unit
        self.log.add_note(f"the unit {quote_text(unit)} was removed from the numbers.", name)
        if converted_count:
            message = f"another time unit was converted to {quote_text(unit)}."
            self.log.add_repair("time_units", message, name, converted_count)
        return values

    def _is_declared_numeric(self, name: str) -> bool:
        return self.options.column_types.get(name) == "number"
