"""Decoding of dates and times in Stata, SPSS and SAS files, where only a display format marks a number as one."""

import re

import numpy as np

from shortlist.utils.arrays import FloatArray

_SAS_AND_STATA_EPOCH = np.datetime64("1960-01-01", "us")
_SPSS_EPOCH = np.datetime64("1582-10-14", "us")
_SECONDS_PER_DAY = 86_400
_MAX_SECONDS = 1e12  # about 30,000 years: larger values are clipped, and then masked as placeholders
_MAX_PERIODS = 10_000
_STATA_WEEKS_PER_YEAR = 52
_STATA_MONTHS_PER_PERIOD = {"m": 1, "q": 3, "h": 6}

_WIDTH_PATTERN = r"\d*(?:\.\d*)?"
_STATA_DATE_PATTERN = re.compile(r"%-?(?:t(?P<period>[cCdwmqh])|d).*")
_STATA_CLOCK_PATTERN = re.compile(r"%-?t[cC](?:HH|Hh|hH|hh)(?:[:._]|MM|mm|SS|s|[ap]\.?m\.?|[AP]\.?M\.?)*")
_SPSS_DATE_PATTERN = re.compile(rf"(?:[AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS){_WIDTH_PATTERN}")
_SAS_DATETIME_PATTERN = re.compile(
    r"(?:DATETIME|DATEAMPM|MDYAMPM|DT(?:DATE|MONYY|WKDATX|YEAR|YYQC)|(?:[BE]|IS)8601D[NTXZ]|NLDATM[A-Z]*|EURDFDT)"
    + _WIDTH_PATTERN
)
_SAS_DATE_PATTERN = re.compile(
    r"(?:DATE|DAY|(?:DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|MONNAME|MONTH|YEAR|QTRR?|DOWNAME"
    r"|(?:WEEK|WORD)DAT[EX]|WEEKDAY|(?:YY)?WEEK[UVW]|JUL(?:IAN|DAY)|(?:[BE]|IS)8601DA|NLDATE[A-Z]*|MINGUO|NENGO"
    rf"|EURDF(?:DD|DE|DN|DWN|MN|MY|WDX|WKX)){_WIDTH_PATTERN}"
)
_TIME_PATTERN = re.compile(rf"(?:[DM]?TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|(?:[BE]|IS)8601T[MZ]){_WIDTH_PATTERN}")


def decode_seconds(values: FloatArray, display_format: str) -> FloatArray | None:
    """Return `values` in seconds if `display_format` shows a time without a date, or else None."""
    if _STATA_CLOCK_PATTERN.fullmatch(display_format):
        return values / 1000
    return values if _TIME_PATTERN.fullmatch(display_format.upper()) else None


def decode_dates(values: FloatArray, display_format: str, file_format: str) -> np.ndarray | None:
    """Return `values` as `datetime64[us]` if `display_format` is a date format of `file_format`, or else None."""
    if file_format == "stata":
        match = _STATA_DATE_PATTERN.fullmatch(display_format)
        return _decode_stata_dates(values, match["period"] or "d") if match else None
    display_format = display_format.upper()
    if file_format == "spss":
        return _SPSS_EPOCH + to_timedelta(values) if _SPSS_DATE_PATTERN.fullmatch(display_format) else None
    if _SAS_DATETIME_PATTERN.fullmatch(display_format):
        return _SAS_AND_STATA_EPOCH + to_timedelta(values)
    if _SAS_DATE_PATTERN.fullmatch(display_format):
        return _SAS_AND_STATA_EPOCH + to_timedelta(values, _SECONDS_PER_DAY)
    return None


def to_timedelta(values: FloatArray, seconds_per_unit: float = 1) -> np.ndarray:
    """Convert `values`, in units of `seconds_per_unit`, to `timedelta64[us]`. NaN becomes NaT."""
    limit = _MAX_SECONDS / seconds_per_unit
    return np.round(values.clip(-limit, limit) * (seconds_per_unit * 1e6)).astype("m8[us]")


def _decode_stata_dates(values: FloatArray, period: str) -> np.ndarray:
    """Return the start of each of `values`, which count from 1960 in the `period` that follows %t in the format."""
    if period in "cCd":
        return _SAS_AND_STATA_EPOCH + to_timedelta(values, _SECONDS_PER_DAY if period == "d" else 0.001)
    periods = np.floor(values.clip(-_MAX_PERIODS, _MAX_PERIODS))
    if period == "w":  # every year starts a new week
        years, weeks = np.divmod(periods, _STATA_WEEKS_PER_YEAR)
        year_starts = np.datetime64("1960") + years.astype("m8[Y]")
        return year_starts.astype("M8[us]") + to_timedelta(weeks, 7 * _SECONDS_PER_DAY)
    months = periods * _STATA_MONTHS_PER_PERIOD[period]
    return (np.datetime64("1960-01") + months.astype("m8[M]")).astype("M8[us]")
