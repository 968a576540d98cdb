"""Number formatting for display. A missing value is formatted as an empty string."""

import math
from collections.abc import Sequence

import pandas as pd

# Magnitudes outside this range are not written in fixed-point notation.
MAX_FIXED_POINT_MAGNITUDE = 1e12
_MIN_FIXED_POINT_MAGNITUDE = 1e-7
_MIN_RELATIVE_SE = 1e-9  # a smaller standard error is rounding error
_MIN_DISPLAYED_P_VALUE = 0.001


def format_number(value: float, digits: int = 4) -> str:
    """Format `value` to `digits` significant digits. An integer part longer than that is written in full."""
    if pd.isna(value):
        return ""
    if 10**digits <= abs(round(value, 0)) < MAX_FIXED_POINT_MAGNITUDE:
        return f"{value:,.0f}"
    return f"{value:z,.{digits}g}" if math.isfinite(value) else str(value)


def format_p_value(value: float) -> str:
    """Format the p-value `value` to three decimals, or as '<0.001'. A missing value gives an empty string."""
    if pd.isna(value):
        return ""
    return f"<{_MIN_DISPLAYED_P_VALUE}" if value < _MIN_DISPLAYED_P_VALUE else f"{value:.3f}"


def format_p_statement(value: float) -> str:
    """Format the p-value `value` with its relation, as in 'p = 0.032' or 'p <0.001'."""
    text = format_p_value(value)
    return f"p {text}" if value < _MIN_DISPLAYED_P_VALUE else f"p = {text}"


def format_percent(value: float) -> str:
    """Format the fraction `value` as an integer percentage."""
    return "" if pd.isna(value) else f"{round(value, 2):z,.0%}"


def _format_to_precision(values: Sequence[float], uncertainty: float) -> list[str]:
    """Format each of `values`, rounded to the second significant digit of `uncertainty`."""
    decimals = 1 - math.floor(math.log10(uncertainty))
    return [f"{round(value, decimals):z,.{max(decimals, 0)}f}" for value in values]


def format_with_interval(value: float, low: float, high: float) -> str:
    """Format `value` and its bounds `low` and `high` as 'value (low to high)'.

    All three are rounded to the second significant digit of the interval's half-width. An interval that is
    missing, or too narrow or wide for fixed-point notation, is omitted.
    """
    if not _MIN_FIXED_POINT_MAGNITUDE < high - low < MAX_FIXED_POINT_MAGNITUDE:
        return format_number(value)
    return "{} ({} to {})".format(*_format_to_precision((value, low, high), (high - low) / 2))


def format_with_standard_error(value: float, se: float) -> str:
    """Format 'value ± se', both rounded to the second significant digit of `se`.

    A standard error that is missing, infinite or negligible relative to `value` is omitted.
    """
    if not _MIN_RELATIVE_SE * abs(value) < se < math.inf:
        return format_number(value)
    if not _MIN_FIXED_POINT_MAGNITUDE < se < MAX_FIXED_POINT_MAGNITUDE:
        return f"{value:.3g} ± {se:.2g}"
    if se >= 1e6:
        unit, unit_name = (1e9, "billion") if se >= 1e9 else (1e6, "million")
        return f"{format_with_standard_error(value / unit, se / unit)} {unit_name}"
    return " ± ".join(_format_to_precision((value, se), se))


def format_data_rows(row_numbers: Sequence[float]) -> str:
    """Format `row_numbers` as 'data row 7' or 'data rows 7, 12'."""
    noun = "data rows" if len(row_numbers) > 1 else "data row"
    return f"{noun} {', '.join(map(str, row_numbers))}"
