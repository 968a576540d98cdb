"""Parsing of dates and times in common written formats."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shortlist.io.options import ReadOptions
from shortlist.io.text_grid import match_pattern, to_numpy
from shortlist.messages.log import MessageLog

MISSING_DATE = np.datetime64("NaT", "us")
DEFAULT_PIVOT_YEAR = 1940  # a two-digit year falls in the 100 years that start at the pivot year
_MAX_WRAPAROUND_GAP_YEARS = 15

# The epochs and minimum dates of databases and spreadsheets, which are written in place of an unknown date.
# A date outside this half-open range is a placeholder.
REAL_DATE_START = np.datetime64("0002-01-01")
REAL_DATE_STOP = np.datetime64("2900-01-01")
_EPOCH_DATES = np.array(["1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"], "M8[D]")
_MIN_PLACEHOLDER_GAP = np.timedelta64(15 * 365, "D")
_MIN_NON_PLACEHOLDER_DATES = 10
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30")
_SECONDS_PER_DAY = 86_400

_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_PATTERN = rf"(?P<month>{'|'.join(_MONTH_ABBREVIATIONS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_DAY_PATTERN = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR_PATTERN = r"(?P<year>\d{4}|\d\d)"
_FOUR_DIGIT_YEAR_PATTERN = r"(?P<year>(?:19|20)\d\d)"
_WEEKDAY_PATTERN = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME_PATTERN = (
    r"(?:(?:t|,? |:)(?P<hour>[01]?\d|2[0-4])[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<meridiem>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<offset_hours>[+-]\d\d):?(?P<offset_minutes>\d\d)?)?)?"
)
_AMBIGUOUS_ORDER_PATTERN = rf"(?P<day>\d\d?)(?P<delimiter>[-/.]) ?(?P<month>\d\d?)[-/.] ?{_YEAR_PATTERN}"
_DATE_PATTERNS = (
    r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
    _AMBIGUOUS_ORDER_PATTERN,
    rf"{_DAY_PATTERN}[-/. ]*{_MONTH_PATTERN}[-/., ]*{_YEAR_PATTERN}",
    rf"{_MONTH_PATTERN}[-/. ]+{_DAY_PATTERN}[-/., ]+{_YEAR_PATTERN}",
    rf"{_FOUR_DIGIT_YEAR_PATTERN}[-/ ]{_MONTH_PATTERN}(?:[-/ ]{_DAY_PATTERN})?",
    rf"{_MONTH_PATTERN}[-/., ]+{_FOUR_DIGIT_YEAR_PATTERN}",
    rf"{_FOUR_DIGIT_YEAR_PATTERN}[-/m](?P<month>\d\d)",
    rf"(?P<month>\d\d?)/{_FOUR_DIGIT_YEAR_PATTERN}",
    rf"{_FOUR_DIGIT_YEAR_PATTERN}年(?P<month>\d\d?)月",
    rf"{_FOUR_DIGIT_YEAR_PATTERN}[-/.:_ 年]?q(?P<quarter>[1-4])",
    rf"{_FOUR_DIGIT_YEAR_PATTERN}年?第?(?P<quarter>[1-4一二三四])季度?",
    rf"q(?P<quarter>[1-4])[-/._ ]?{_FOUR_DIGIT_YEAR_PATTERN}",
    rf"(?P<quarter>[1-4]) ?q[-/ ]?{_FOUR_DIGIT_YEAR_PATTERN}",
)
_ANY_DATE_PATTERN = f"(?i:{_WEEKDAY_PATTERN}(?:{'|'.join(_DATE_PATTERNS)}){_TIME_PATTERN})"


@dataclass(frozen=True)
class ParsedDates:
    """The date of each text under both day/month orders. The two are equal for most formats.

    Attributes:
        day_first: The date if the day precedes the month, or NaT if the text is then not a date.
        month_first: The same if the month precedes the day.
        is_dot_separated: Whether the dates are written as 01.02.2024, a format that is always day-first.
        has_two_digit_years: Whether any text omits the century.
    """

    day_first: np.ndarray
    month_first: np.ndarray
    is_dot_separated: bool = False
    has_two_digit_years: bool = False

    @property
    def is_valid(self) -> np.ndarray:
        """Mask of the texts that are dates under at least one order."""
        return ~(np.isnat(self.day_first) & np.isnat(self.month_first))

    @property
    def is_ambiguous(self) -> np.ndarray:
        """Mask of the texts that are different dates under the two orders."""
        return (self.day_first < self.month_first) | (self.day_first > self.month_first)

    def infer_day_first(self) -> bool | None:
        """Return whether more texts are valid day-first than month-first, or None if the order is undetermined."""
        day_first_margin = int(np.isnat(self.month_first).sum() - np.isnat(self.day_first).sum())
        if day_first_margin:
            return day_first_margin > 0
        return True if self.is_dot_separated else None


def match_date_pattern(texts: pa.Array) -> np.ndarray:
    """Return a mask of the `texts` that have a date format, whether or not they are valid calendar dates."""
    return match_pattern(texts, _ANY_DATE_PATTERN)


def parse_dates(texts: pa.Array, pivot_year: int = DEFAULT_PIVOT_YEAR) -> ParsedDates:
    """Parse the normalized `texts` as dates, converting times with an offset to UTC.

    Two-digit years fall in the 100 years that start at `pivot_year`.
    """
    with suppress(pa.ArrowInvalid):  # ISO dates are the most common, and a cast avoids the slow patterns
        nullable_texts = pc.if_else(pc.equal(texts, ""), None, texts)
        nullable_texts[:20].cast(pa.timestamp("us"))  # a cast of many invalid texts is slow to fail
        iso_dates = to_numpy(nullable_texts.cast(pa.timestamp("us")))
        return ParsedDates(iso_dates.copy(), iso_dates.copy())

    day_first = np.full(len(texts), MISSING_DATE)
    month_first = np.full(len(texts), MISSING_DATE)
    is_dot_separated = False
    has_two_digit_years = False
    remaining_texts = pc.utf8_lower(texts)
    remaining_indices = np.arange(len(texts))
    for pattern in _DATE_PATTERNS:
        if not len(remaining_indices):
            break
        matches = pc.extract_regex(remaining_texts, f"^{_WEEKDAY_PATTERN}{pattern}{_TIME_PATTERN}$")
        is_match = to_numpy(matches.is_valid())
        if not is_match.any():
            continue
        groups = dict(zip(matches.type.names, matches.drop_null().flatten(), strict=True))
        day = _parse_field(groups["day"], default=1) if "day" in groups else np.ones(is_match.sum())
        month = _parse_month(groups)
        year = _parse_field(groups["year"])
        is_two_digit_year = to_numpy(pc.binary_length(groups["year"])) == 2
        year = np.where(is_two_digit_year, pivot_year + (year - pivot_year) % 100, year)
        has_two_digit_years |= bool(is_two_digit_year.any())
        time_of_day = _parse_time_of_day(groups)

        indices = remaining_indices[is_match]
        day_first[indices] = month_first[indices] = _build_dates(year, month, day) + time_of_day
        if pattern is _AMBIGUOUS_ORDER_PATTERN:
            month_first[indices] = _build_dates(year, month=day, day=month) + time_of_day
            is_dot_separated = pc.all(pc.equal(groups["delimiter"], ".")).as_py()
        remaining_texts = remaining_texts.filter(~is_match)
        remaining_indices = remaining_indices[~is_match]
    return ParsedDates(day_first, month_first, is_dot_separated, has_two_digit_years)


def infer_pivot_year(dates: np.ndarray) -> int:
    """Return the pivot year for `dates`, which were parsed with `DEFAULT_PIVOT_YEAR`.

    If the latest years, moved back a century, would closely precede the earliest, then the default pivot split a
    contiguous range. The pivot is then placed after the largest gap between years, a century earlier.
    """
    years = np.unique(dates[~np.isnat(dates)].astype("M8[Y]").astype(int)) + 1970
    if len(years) < 2:
        return DEFAULT_PIVOT_YEAR
    gaps = np.diff(years)
    wraparound_gap = years[0] + 100 - years[-1]
    if not 0 < wraparound_gap <= _MAX_WRAPAROUND_GAP_YEARS or gaps.max() <= wraparound_gap:
        return DEFAULT_PIVOT_YEAR
    return int(years[gaps.argmax() + 1]) - 100


def mask_placeholder_dates(dates: np.ndarray, column_name: str, options: ReadOptions, log: MessageLog) -> np.ndarray:
    """Return `dates` with placeholders replaced by NaT, and record the repair of `column_name` in `log`.

    Placeholders are dates from the year 2900 on (such as 9999-12-31) or before the year 2, and a repeated epoch date.
    The epoch date is detected only if `options.learned` is None. Otherwise it is taken from there.
    """
    if not options.is_repair_enabled("placeholder_date", column_name):
        return dates
    days = dates.astype("M8[D]")
    is_placeholder = (days >= REAL_DATE_STOP) | (days < REAL_DATE_START)
    learned_key = f"placeholder_date:{column_name}"
    if options.learned is None:
        if detected_epoch := _detect_epoch_placeholder(days[~is_placeholder & ~np.isnat(days)]):
            log.learned[learned_key] = detected_epoch
        epoch = log.learned.get(learned_key)
    else:
        epoch = options.learned.get(learned_key)
    if epoch:
        is_placeholder |= days.astype(str) == epoch
    if not is_placeholder.any():
        return dates
    message = f"{days[is_placeholder][0]} was read as missing."
    log.add_repair("placeholder_date", message, column_name, int(is_placeholder.sum()))
    return np.where(is_placeholder, MISSING_DATE, dates)


def _detect_epoch_placeholder(days: np.ndarray) -> str | None:
    """Return the earliest of `days` in ISO format if it is a repeated epoch date long before the rest, else None."""
    if not len(days):
        return None
    earliest_day = days.min()
    if earliest_day not in _EPOCH_DATES:
        return None
    later_days = days[days > earliest_day]
    if len(later_days) < _MIN_NON_PLACEHOLDER_DATES:
        return None
    is_repeated = len(days) > len(later_days) + 1
    return str(earliest_day) if is_repeated and later_days.min() - earliest_day > _MIN_PLACEHOLDER_GAP else None


def convert_numbers_to_dates(values: np.ndarray) -> np.ndarray:
    """Interpret `values` as years (2024), YYYYMMDD integers or spreadsheet serial days (45322). Others give NaT."""
    dates = np.full(len(values), MISSING_DATE)
    is_serial_day = (values > 3000) & (values < 100_000)
    dates[is_serial_day] = _SPREADSHEET_EPOCH + np.round(values[is_serial_day] * _SECONDS_PER_DAY).astype("m8[s]")
    is_year = (values >= 1000) & (values <= 3000)
    yyyymmdd = np.where(is_year, np.floor(values) * 10_000 + 101, values)  # a year becomes its 1 January
    is_yyyymmdd = (yyyymmdd > 1e7) & (yyyymmdd < 3.1e7) & (values == np.floor(values))
    yyyymmdd = yyyymmdd[is_yyyymmdd]
    dates[is_yyyymmdd] = _build_dates(yyyymmdd // 10_000, yyyymmdd // 100 % 100, yyyymmdd % 100)
    return dates


def _parse_month(groups: dict[str, pa.Array]) -> np.ndarray:
    """Return the month number from the regex `groups`, which hold a month's name or number, or a quarter."""
    if "quarter" in groups:
        quarter_indices = pc.index_in(groups["quarter"], pa.array(list("1234一二三四"), groups["quarter"].type))
        return to_numpy(quarter_indices) % 4 * 3 + 1
    month_indices = pc.index_in(groups["month"], pa.array(_MONTH_ABBREVIATIONS, groups["month"].type))
    return _parse_field(groups["month"]) if month_indices.null_count else to_numpy(month_indices) + 1


def _parse_field(texts: pa.Array, default: int = 0) -> np.ndarray:
    """Cast the `texts` of one regex group to floats, with `default` where the group is empty."""
    return to_numpy(pc.if_else(pc.equal(texts, ""), str(default), texts).cast(pa.float64()))


def _build_dates(year: np.ndarray, month: np.ndarray, day: np.ndarray) -> np.ndarray:
    """Combine `year`, `month` and `day` into `datetime64[us]` values, with NaT where the date does not exist."""
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("M8[M]")
    dates = months.astype("M8[D]") + (day - 1).astype(np.int64)
    is_valid = (year > 0) & (month >= 1) & (month <= 12) & (dates.astype("M8[M]") == months)
    return np.where(is_valid, dates.astype("M8[us]"), MISSING_DATE)


def _parse_time_of_day(groups: dict[str, pa.Array]) -> np.ndarray:
    """Return the time since midnight UTC, as `timedelta64[us]`, from the regex `groups` of `_TIME_PATTERN`."""
    hour = _parse_field(groups["hour"])
    is_am = to_numpy(pc.equal(groups["meridiem"], "am"))
    is_pm = to_numpy(pc.equal(groups["meridiem"], "pm"))
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    offset_hours = _parse_field(groups["offset_hours"])
    offset_minutes = np.copysign(_parse_field(groups["offset_minutes"]), offset_hours)
    minutes = (hour - offset_hours) * 60 + _parse_field(groups["minute"]) - offset_minutes
    return np.round((minutes * 60 + _parse_field(groups["second"])) * 1e6).astype("m8[us]")
