"""Type inference and parsing for columns that hold anything other than unformatted numbers."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import TextGrid, match_pattern, match_values, to_display_text, transform_matching_texts
from shortlist.io.types.categories import CategoryParser
from shortlist.io.types.dates import (
    DEFAULT_PIVOT_YEAR,
    MISSING_DATE,
    ParsedDates,
    convert_numbers_to_dates,
    infer_pivot_year,
    mask_placeholder_dates,
    parse_dates,
)
from shortlist.io.types.duration_parser import DurationParser
from shortlist.io.types.durations import get_unit_seconds, split_time_quantities
from shortlist.io.types.number_coercion import coerce_numbers
from shortlist.io.types.numbers import parse_numbers, split_unit
from shortlist.io.types.parse_errors import (
    DATE_ORDER_FIXES,
    DECIMAL_MARK_FIXES,
    MAX_SUGGESTED_MISSING_CODES,
    ParseFailure,
    build_parse_error,
)
from shortlist.io.types.type_heuristics import (
    MAX_DISCRETE_LEVELS,
    is_digit_code_column,
    is_numeric_date_column,
    is_numeric_with_invalid_values,
)
from shortlist.io.types.unique_values import UniqueValues
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import SettingsHint, build_fix
from shortlist.messages.phrases import format_list, pluralize

_DECIMAL_MARK_NAMES = {".": "point", ",": "comma"}
_LABORATORY_FLAG_PATTERN = re.compile("[A-Z]")  # "7.5 H" is high, not hours
_HEADER_ADVICE_ROWS = 3  # an invalid value in these first rows may be a column name


class _PendingDateColumn(NamedTuple):
    """A date column whose `output` array is filled once the table's day/month order is known."""

    name: str
    column: UniqueValues
    dates: ParsedDates
    output: np.ndarray


@dataclass
class ColumnParser:
    """Parses the columns of `grid` one at a time, and collects their failures.

    Call `parse_column` for each column and then `finalize_columns`. Date arrays are filled only by the second call,
    because one column can determine the day/month order of another.

    Attributes:
        decimal_mark: The table's decimal mark, or None if it is undetermined.
        missing_tokens: The texts that were read as missing in numeric and date columns.
    """

    grid: TextGrid
    options: ReadOptions
    decimal_mark: str | None
    log: MessageLog
    missing_tokens: set[str] = field(default_factory=set)
    _pending_dates: list[_PendingDateColumn] = field(default_factory=list)
    _category_parser: CategoryParser = field(init=False)
    _failures: list[ParseFailure] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._category_parser = CategoryParser(self.log)

    def parse_column(self, column: UniqueValues, name: str) -> Any:
        """Return `column` as a float array, a datetime array or a `pd.Categorical`.

        If it fails to parse and `name` is in `log.excluded_columns`, it is read as text.
        """
        values = self._parse_by_type(column, name)
        if name in self.log.excluded_columns and self._failures and self._failures[-1].column == name:
            self.log.add_note("some cells could not be parsed, so it was read as text.", name)
            return self._category_parser.parse_column(column, name, "text")
        return values

    def finalize_columns(self) -> None:
        """Fill the date arrays, and raise `FixableInputError` if a column that is not excluded failed to parse."""
        self._fill_date_columns()
        excluded_columns = self.log.excluded_columns
        if failures := [failure for failure in self._failures if failure.column not in excluded_columns]:
            raise build_parse_error(failures, len(self.grid.columns), self.options, excluded_columns)
        if self.missing_tokens:
            token_list = format_text_list(sorted(self.missing_tokens), 10)
            self.log.add_note(f"In numeric and date columns, {token_list} counted as missing.")

    def _parse_by_type(self, column: UniqueValues, name: str) -> Any:
        """Parse `column` as the type that `options.column_types` gives for `name`, or else as its inferred type."""
        column_type = self.options.column_types.get(name)
        if column_type is None and is_numeric_date_column(column, name):
            self.log.add_note("numbers such as 20240131 or 45322 (a spreadsheet serial day) were read as dates.", name)
            column_type = "date"
        if column_type in ("category", "text"):
            return self._category_parser.parse_column(column, name, column_type)
        if column_type == "date" or (column_type is None and column.is_date.any()):
            dates = parse_dates(column.texts)
            if column_type == "date" or _is_mostly_dates(column, dates):
                return self._defer_date_column(column, name, dates, convert_numbers=column_type == "date")

        is_declared_numeric = column_type == "number"
        if column.is_text.any():
            durations = DurationParser(self.options, self.decimal_mark, self.log).parse_column(column, name)
            if durations is not None:
                return durations
            column = self._convert_text_to_numbers(column, name, is_declared_numeric=is_declared_numeric)
        if is_declared_numeric or (column.is_missing_level.all() and not column.is_number.any()):
            return self._parse_numeric(column, name)
        if not column.is_number.any():
            return self._category_parser.parse_column(column, name)
        if column.is_text.any():
            if is_numeric_with_invalid_values(column, name):
                return self._parse_numeric(column, name)
            if column.count_cells(column.is_number) > column.count_cells(column.is_text):
                _, example = column.find_first_cell(column.is_text)
                self.log.add_note(
                    f"values such as {quote_text(example)} show that the numbers are codes, so it is a category.", name
                )
            return self._category_parser.parse_column(column, name)
        if is_digit_code_column(column):
            self.log.add_note("the digits look like codes, not quantities, and were read as a category.", name)
            return self._category_parser.parse_column(column, name)
        return self._parse_numeric(column, name)

    def _resolve_coercion(self, name: str) -> bool:
        """Return whether invalid values in column `name` are coerced to numbers, and record that in `log.learned`.

        Coercion applies if the user declared the column numeric. Prediction data declares every numeric predictor,
        so there it applies only to the columns that were coerced in training.
        """
        learned_key = f"number:{name}"
        if self.options.learned is not None:
            return learned_key in self.options.learned
        if self.options.column_types.get(name) != "number":
            return False
        self.log.learned[learned_key] = "rough"  # this value is stored in recipe and model files
        return True

    def _convert_text_to_numbers(self, column: UniqueValues, name: str, *, is_declared_numeric: bool) -> UniqueValues:
        """Return `column` with its texts parsed as numbers if all have one unit, as in "70 kg", or else unchanged.

        The unit is logged under `name`. If `is_declared_numeric`, true and false also become 1 and 0.
        """
        is_text = column.is_text
        if is_declared_numeric and match_pattern(column.texts.filter(is_text), "(?i:true|false)").all():
            texts = transform_matching_texts(
                column.texts, "^(?i:true|false)$", lambda text: "1" if text.lower() == "true" else "0"
            )
            return replace(column, numbers=parse_numbers(texts))
        if column.is_number.any() or not (is_declared_numeric or is_text.sum() > MAX_DISCRETE_LEVELS):
            return column
        _, first_text = column.find_first_cell(is_text)
        if split_unit([first_text]) is None:  # avoids converting every text to a Python string
            return column
        numbers_and_unit = split_unit(column.get_texts(is_text))
        if numbers_and_unit is None:
            return column
        number_texts = np.full(len(is_text), "", object)
        number_texts[is_text], unit = numbers_and_unit
        self.log.add_note(f"the unit {quote_text(unit)} was removed from the numbers.", name)
        self.log.units[name] = unit
        return replace(column, numbers=parse_numbers(pa.array(number_texts, pa.string())))

    def _parse_numeric(self, column: UniqueValues, name: str) -> np.ndarray:
        """Return `column` as floats.

        Record a failure under `name` for invalid values, an ambiguous decimal mark or mixed units.
        """
        is_number = column.is_number
        is_text = column.is_text
        numbers = column.numbers.take_subset(is_number)
        observed_marks = [mark for mark, vote_count in numbers.count_mark_votes().items() if vote_count]
        decimal_mark: str | None
        if not observed_marks:
            decimal_mark = self.decimal_mark
        elif len(observed_marks) == 1:
            decimal_mark = observed_marks[0]
        else:
            decimal_mark = self.options.decimal
        values = np.where(is_number, column.numbers.get_values(decimal_mark), np.nan)

        has_invalid_values = bool(is_text.any())
        if has_invalid_values and self._resolve_coercion(name):
            self._check_coerced_time_units(column, name)
            texts = column.get_texts(is_text)
            values[is_text], cell_counts = coerce_numbers(texts, column.counts[is_text], decimal_mark)
            summaries = [f"{pluralize(count, 'cell')} {description}" for description, count in cell_counts.items()]
            self.log.add_note(f"{format_list(summaries)}.", name)
            has_invalid_values = False
        if has_invalid_values:
            self._record_invalid_values(column, name, is_text, "numbers", "invalid_number", ("number", "category"))
        elif decimal_mark is None and numbers.is_ambiguous.any():
            row_index, text = column.find_first_cell(column.numbers.is_ambiguous & is_number)
            message = (
                f"{self.grid.format_location(row_index)} has {quote_text(text)}, in which the punctuation could be "
                "a decimal mark or a thousands separator. Set the decimal mark (`decimal`)."
            )
            self._record_ambiguity(name, row_index, message, "ambiguous_decimal_mark", DECIMAL_MARK_FIXES)
        elif (numbers.units != "").any():
            self._check_units(column, name, values)

        other_marks = [mark for mark in observed_marks if mark != self.decimal_mark]
        if self.decimal_mark and other_marks:
            mark_name = _DECIMAL_MARK_NAMES[other_marks[0]]
            self.log.add_note(f"numbers written with a decimal {mark_name} were read as such.", name)
        self.missing_tokens.update(column.get_texts(column.is_missing_value & ~column.is_missing))
        return values[column.inverse]

    def _check_coerced_time_units(self, column: UniqueValues, name: str) -> None:
        """Record a failure under `name` if coercing `column` could read "8 months" as 8 among numbers in years."""
        if not self.options.is_repair_enabled("time_units", name):
            return
        seconds_by_text = {
            text: get_unit_seconds(quantities[0][1])
            for text in column.get_texts(column.is_text)
            if (quantities := split_time_quantities(text)) and not _LABORATORY_FLAG_PATTERN.fullmatch(quantities[0][1])
        }
        if len(set(seconds_by_text.values())) + column.is_number.any() > 1:
            row_index, text = column.find_first_cell(match_values(column.texts, seconds_by_text))
            message = (
                f"{self.grid.format_location(row_index)} has {quote_text(text)}, and other cells have no time unit. "
                "Give every number its unit, and add any other text to the missing codes (`missing_codes`). If all "
                f"have the same unit, add 'time_units:{name}' to `undo`."
            )
            fix = build_fix("All cells have the same unit", undo=(*self.options.undo, f"time_units:{name}"))
            self._record_ambiguity(name, row_index, message, "mixed_units", (fix,))

    def _check_units(self, column: UniqueValues, name: str, values: np.ndarray) -> None:
        """Record the most frequent unit of `column` under `name`.

        Also record a failure if any of its unique `values` has another unit.
        """
        units = np.where(column.is_number, column.numbers.units, "")
        modal_unit = max(np.unique(units[units != ""]), key=lambda unit: column.count_cells(units == unit))
        self.log.units[name] = str(modal_unit)
        is_inconsistent = (units != modal_unit) & (units != "")
        is_unitless = column.is_number & (units == "") & (values != 0)
        if modal_unit == "%" and (np.abs(values[is_unitless]) <= 1).all() and np.abs(values[units == "%"]).max() > 1:
            is_inconsistent |= is_unitless  # beside 12.5%, 0.125 could be a fraction or a percentage
        if not is_inconsistent.any():
            if modal_unit == "%":
                self.log.add_note("percentages were read as written: 12.5% is 12.5.", name)
        elif self._resolve_coercion(name):
            cell_count_text = pluralize(column.count_cells(is_inconsistent), "cell")
            self.log.add_note(
                f"{cell_count_text} in a unit other than {quote_text(modal_unit)} kept the number as written.", name
            )
        else:
            row_index, text = column.find_first_cell(is_inconsistent)
            _, example = column.find_first_cell(units == modal_unit)
            message = (
                f"{self.grid.format_location(row_index)} has {quote_text(to_display_text(text))}, but other rows have "
                f"values like {quote_text(to_display_text(example))}. Write them all in one unit, or set the "
                "column's type (`column_types`)."
            )
            self._failures.append(ParseFailure(name, row_index, message, "mixed_units"))

    def _defer_date_column(
        self, column: UniqueValues, name: str, dates: ParsedDates, *, convert_numbers: bool
    ) -> np.ndarray:
        """Queue `column` and its `dates`, and return the uninitialized array that `_fill_date_columns` fills.

        Notes and failures are recorded under `name`.
        If `convert_numbers`, numeric cells go through `convert_numbers_to_dates`.
        """
        if dates.has_two_digit_years:
            dates = self._resolve_century(column, name, dates)
        is_number = column.is_number
        if convert_numbers and is_number.any():
            numeric_dates = convert_numbers_to_dates(column.numbers.get_values(self.decimal_mark))
            dates.day_first[is_number] = dates.month_first[is_number] = numeric_dates[is_number]
        dates.day_first[column.is_missing_value] = dates.month_first[column.is_missing_value] = MISSING_DATE
        self.missing_tokens.update(column.get_texts(column.is_missing_value & ~column.is_missing))
        output = np.empty(len(column.inverse), MISSING_DATE.dtype)
        self._pending_dates.append(_PendingDateColumn(name, column, dates, output))
        return output

    def _resolve_century(self, column: UniqueValues, name: str, dates: ParsedDates) -> ParsedDates:
        """Return `dates`, parsed again from `column` if its learned or inferred pivot year is not the default.

        The pivot year is looked up and logged under the column's `name`.
        """
        pivot_year = DEFAULT_PIVOT_YEAR
        if self.options.is_repair_enabled("century", name):
            learned_key = f"century:{name}"
            learned_year = (self.options.learned or {}).get(learned_key, "")
            if learned_year.isdecimal():
                pivot_year = int(learned_year)
            else:
                pivot_year = infer_pivot_year(np.fmin(dates.day_first, dates.month_first))
            self.log.learned[learned_key] = str(pivot_year)
        message = f"two-digit years were read as {pivot_year} to {pivot_year + 99}"
        if pivot_year == DEFAULT_PIVOT_YEAR:
            self.log.add_note(f"{message}.", name)
            return dates
        self.log.add_repair("century", f"{message}, which keeps them in one continuous range.", name)
        return parse_dates(column.texts, pivot_year)

    def _fill_date_columns(self) -> None:
        """Choose the day/month order of each pending date column, and fill its output array.

        The order is `options.day_first`, or else the column's own, or else the one that the other columns agree on.
        """
        requested_order = self.options.day_first
        inferred_orders = {pending.dates.infer_day_first() for pending in self._pending_dates} - {None}
        table_order = inferred_orders.pop() if len(inferred_orders) == 1 else None
        self.log.resolved_options["day_first"] = table_order if requested_order is None else requested_order
        for name, column, dates, output in self._pending_dates:
            candidate_orders = (requested_order, dates.infer_day_first(), table_order)
            day_first = next((order for order in candidate_orders if order is not None), None)
            unique_dates = dates.day_first if day_first else dates.month_first
            output[:] = mask_placeholder_dates(unique_dates[column.inverse], name, self.options, self.log)
            is_invalid = np.isnat(unique_dates) & ~column.is_missing_value
            if is_invalid.any():
                expected_values = "dates"
                if (is_invalid & dates.is_valid).any():  # valid under the opposite order
                    expected_values = f"dates with the {'day' if day_first else 'month'} first"
                self._record_invalid_values(column, name, is_invalid, expected_values, "invalid_date", ("category",))
            elif day_first is None and dates.is_ambiguous.any():
                row_index, text = column.find_first_cell(dates.is_ambiguous)
                message = (
                    f"{self.grid.format_location(row_index)} has {quote_text(text)}, and no date shows whether the "
                    "day or the month comes first. Set the date order (`day_first`)."
                )
                self._record_ambiguity(name, row_index, message, "ambiguous_date_order", DATE_ORDER_FIXES)

    def _record_ambiguity(
        self, name: str, row_index: int, message: str, code: str, fixes: tuple[SettingsHint, ...]
    ) -> None:
        """Record a failure in column `name` that only one of `fixes`, and no change of type, should resolve.

        `row_index` is the 0-based grid row of the first ambiguous cell. `message` and `code` become the text
        and the code of the `InputError`.
        """
        self._failures.append(ParseFailure(name, row_index, message, code, alternative_types=(), suggested_fixes=fixes))

    def _record_invalid_values(
        self,
        column: UniqueValues,
        name: str,
        is_invalid: np.ndarray,
        expected_values: str,
        code: str,
        alternative_types: tuple[str, ...],
    ) -> None:
        """Record a failure for the unique values of `column` that the mask `is_invalid` selects.

        Args:
            column: The column's unique values.
            name: The column's name, for the error message.
            is_invalid: Whether each unique value failed to parse.
            expected_values: A description of the valid values, such as "numbers".
            code: The `InputError` code.
            alternative_types: The `column_types` values that would resolve the failure.
        """
        row_index, text = column.find_first_cell(is_invalid)
        invalid_texts = column.get_texts(is_invalid)
        location = self.grid.format_location(row_index)
        message = f"{location} has {quote_text(to_display_text(text))} among {expected_values}."
        if other_count := column.count_cells(is_invalid) - 1:
            message += f" Also invalid: {pluralize(other_count, 'more cell')} ({format_text_list(invalid_texts)})."
        message += (
            " Correct it, add it to the missing codes (`missing_codes`), or set the column's type (`column_types`) "
            f"to {' or '.join(alternative_types)}."
        )
        if row_index < _HEADER_ADVICE_ROWS:
            message += " If the column names are on a later row, set the header row (`header_row`)."
        # The extra value tells `build_parse_error` that there are too many to suggest as missing codes.
        invalid_values = [to_display_text(text) for text in invalid_texts[: MAX_SUGGESTED_MISSING_CODES + 1]]
        self._failures.append(ParseFailure(name, row_index, message, code, invalid_values, alternative_types))


def _is_mostly_dates(column: UniqueValues, dates: ParsedDates) -> bool:
    """Return whether most cells of `column` are valid `dates`, and few have a date format without being valid.

    The second condition rejects times such as 18.00.00 and seasons such as 2011-12.
    """
    valid_count = column.count_cells(dates.is_valid & ~column.is_missing_value)
    invalid_count = column.count_cells(column.is_date) - valid_count
    return 2 * valid_count > column.count_cells(~column.is_missing_value) and invalid_count <= max(1, valid_count / 20)
