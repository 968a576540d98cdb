"""Reject prediction data whose units or level coding differ from those of the training data."""

import numpy as np
import pandas as pd

from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.terms import CategoricalTerm
from shortlist.terms.category_levels import POOLED_LEVEL, UNSEEN_CODE, factorize_levels, is_missing_value

PERCENT = "%"
_MAX_PLAUSIBLE_STDS = 6
# By (training unit, new unit): the factor that would convert the new values to the training scale. A program may drop
# a currency symbol or 'kg' when it saves a file, but only a percentage changes its numeric value in the process.
_PERCENT_CONVERSION_FACTORS = {(PERCENT, ""): 100, ("", PERCENT): 0.01}


def check_unit(column: pd.Series, unit: str, training_unit: str, training_mean: float, training_std: float) -> None:
    """Raise `InputError` if `column`, written in `unit`, is not on the scale of `training_unit`.

    An empty unit means plain numbers. If only one side is a percentage, `training_mean` and `training_std` decide
    whether the values were rescaled.
    """
    if unit == training_unit or column.isna().all():
        return
    if not (unit and training_unit):
        factor = _PERCENT_CONVERSION_FACTORS.get((training_unit, unit))
        if factor is None or not _is_closer_when_rescaled(column.dropna().abs(), factor, training_mean, training_std):
            return
    example = column[column != 0].dropna().iloc[0] if column.fillna(0).any() else 0
    expected_format = f"in {training_unit}" if training_unit else "as plain numbers"
    raise InputError(
        f"'{column.name}' was written like {_format_quantity(training_mean, training_unit)} in training, and is "
        f"written like {_format_quantity(example, unit)} here. Write it {expected_format}, on the training file's "
        "scale.",
        code="unit_mismatch",
    )


def _is_closer_when_rescaled(magnitudes: pd.Series, factor: float, training_mean: float, training_std: float) -> bool:
    """Return whether `magnitudes` times `factor` are plausible, and closer in root mean square to the training data.

    They are plausible if their median is at most `_MAX_PLAUSIBLE_STDS` times `training_std` above the
    absolute value of `training_mean`.
    """
    rms_ratio = np.sqrt((magnitudes**2).mean()) / np.hypot(training_mean, training_std)
    is_plausible = factor * magnitudes.median() <= abs(training_mean) + _MAX_PLAUSIBLE_STDS * training_std
    return bool(rms_ratio and is_plausible and abs(np.log(rms_ratio * factor)) < abs(np.log(rms_ratio)))


def _format_quantity(value: float, unit: str) -> str:
    """Format `value` to three significant digits, followed by `unit`."""
    number = np.format_float_positional(value, precision=3, fractional=False, trim="-")
    separator = "" if unit in ("", PERCENT) else " "
    return f"{number}{separator}{unit}"


def check_binary_coding(column: pd.Series, term: CategoricalTerm) -> None:
    """Raise `InputError` if `term` has two levels and `column` has two unseen levels, which indicates a recoding."""
    observed = column[~is_missing_value(column)]
    is_binary = len(term.levels) == 2 and POOLED_LEVEL not in term.levels and observed.nunique() == 2
    if is_binary and (term.encode_levels(observed) == UNSEEN_CODE).all():
        raise InputError(
            f"'{term.name}' was {format_quoted_list(term.levels)} in training, and is "
            f"{format_quoted_list(factorize_levels(observed)[1])} here. Use the training file's labels.",
            code="level_coding_mismatch",
        )
