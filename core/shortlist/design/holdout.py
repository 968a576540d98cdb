"""Select the holdout rows by the values of a column. They are used for validation only, never for fitting."""

import numpy as np
import pandas as pd

from shortlist.io.types.levels import normalize_level
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.settings import Settings
from shortlist.terms.category_levels import count_levels, factorize_levels, is_missing_value
from shortlist.utils.arrays import BoolArray

DEFAULT_HOLDOUT_FRACTION = 0.2
# A numeric column with at most this many distinct values may hold site codes rather than ordered values such as years.
MAX_NOMINAL_VALUES = 12
_MAX_LISTED_LEVELS = 8
_BOOLEAN_DIGITS = {"true": "1", "false": "0"}


def compute_holdout_mask(frame: pd.DataFrame, settings: Settings) -> tuple[BoolArray, str]:
    """Return a mask of the rows of `frame` that `settings` holds out, and a description of the rule.

    Without `settings.holdout`, the mask is all False and the description is empty. A row with a missing value in
    the holdout column is not held out.

    Raises:
        InputError: If the rule is ambiguous or invalid, or holds out no row or every row.
    """
    if settings.holdout is None:
        return np.zeros(len(frame), bool), ""
    column = frame[settings.holdout]
    levels = settings.holdout_levels
    threshold = settings.holdout_from
    if not levels and threshold is None:
        levels, threshold = choose_default_holdout(column)

    if threshold is None:
        mask = _match_levels(column, levels)
        verb = "is one of" if len(levels) > 1 else "is"
        rule = f"'{column.name}' {verb} {format_quoted_list(levels)}"
    else:
        mask = _match_from_threshold(column, threshold)
        rule = f"'{column.name}' is {threshold} or {'later' if _is_date_column(column) else 'more'}"
    if mask.all() or not mask.any():
        raise InputError(
            f"{rule} in {'every' if mask.any() else 'no'} row. Hold out some of the rows, but not all.",
            code="holdout_all_or_no_rows",
        )
    return mask, rule


def choose_default_holdout(column: pd.Series) -> tuple[tuple[str, ...], str | None]:
    """Return the default `holdout_levels` and `holdout_from` for `column`.

    A binary column holds out its less frequent value, and an ordered column its last `DEFAULT_HOLDOUT_FRACTION`.

    Raises:
        InputError: If `column` is neither binary nor ordered.
    """
    observed = column[~is_missing_value(column)]
    if observed.nunique() == 2:
        counts = count_levels(observed)
        return (min(reversed(counts), key=counts.__getitem__),), None
    if is_ordered_column(observed):
        threshold = observed.quantile(1 - DEFAULT_HOLDOUT_FRACTION, interpolation="higher")
        return (), str(threshold).removesuffix(" 00:00:00").removesuffix(".0")
    levels = format_quoted_list(list(count_levels(observed)), _MAX_LISTED_LEVELS)
    raise InputError(
        f"Choose which values of '{column.name}' to hold out (`holdout_levels`): {levels}.",
        code="holdout_levels_required",
    )


def is_ordered_column(column: pd.Series) -> bool:
    """Return whether `column` is a date, or numeric with over `MAX_NOMINAL_VALUES` values, so a threshold suits it."""
    return _is_date_column(column) or (column.dtype.kind in "fiu" and column.nunique() > MAX_NOMINAL_VALUES)


def _is_date_column(column: pd.Series) -> bool:
    return column.dtype.kind == "M"


def _normalize_holdout_level(level: str) -> str:
    """Normalize `level`, mapping true and false to 1 and 0."""
    normalized = normalize_level(level)
    return _BOOLEAN_DIGITS.get(normalized, normalized)


def _match_levels(column: pd.Series, levels: tuple[str, ...]) -> BoolArray:
    """Return a mask of the cells of `column` that are in `levels`. Raise `InputError` if a level never occurs."""
    codes, column_levels = factorize_levels(column)
    normalized_levels = [_normalize_holdout_level(level) for level in column_levels]
    for level in levels:
        if _normalize_holdout_level(level) not in normalized_levels:
            raise InputError(
                f"'{column.name}' is never '{level}'. Choose the values to hold out from: "
                f"{format_quoted_list(column_levels, _MAX_LISTED_LEVELS)}.",
                code="holdout_level_not_found",
            )
    return np.isin(normalized_levels, [_normalize_holdout_level(level) for level in levels])[codes]


def _match_from_threshold(column: pd.Series, threshold: str) -> BoolArray:
    """Return a mask of the cells of `column` that are at least `threshold`, a number or an ISO 8601 date."""
    if column.dtype.kind not in "fiuM":
        raise InputError(
            f"'{column.name}' is text, which has no order, so `holdout_from` does not apply. "
            "Name the values to hold out.",
            code="holdout_column_unordered",
        )
    try:
        parsed = pd.to_datetime(threshold, format="ISO8601") if _is_date_column(column) else float(threshold)
        return (column >= parsed).to_numpy()
    except ValueError, TypeError:
        expected = "a date such as 2024-01-31" if _is_date_column(column) else "a number"
        raise InputError(
            f"The start of the holdout in '{column.name}' (`holdout_from`) must be {expected}, not '{threshold}'.",
            code="invalid_holdout_from",
        ) from None
