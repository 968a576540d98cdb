"""The title and cell format of each table field, shared by every renderer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from shortlist.inference.notes import Verdict
from shortlist.report.number_formats import format_number, format_p_value, format_percent


def format_cell(value: Any) -> str:
    """Format `value` by its type: a bool as yes or no, a tuple joined by semicolons, and a missing value as ""."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return format_number(value)
    if isinstance(value, tuple):
        return "; ".join(value)
    return "" if pd.isna(value) else str(value)


def format_statistic(value: float) -> str:
    """Format the test statistic `value` to two decimals, or as "" if it is missing."""
    return "" if pd.isna(value) else f"{value:z,.2f}"


@dataclass(frozen=True)
class ColumnFormat:
    """The display format of one table field.

    Attributes:
        title: The column heading.
        format_value: The function that converts one value to text.
        is_badge: Whether the values are verdicts, which are rendered as badges in `BADGE_COLORS`.
        is_prose: Whether a narrow renderer may move long values below the table.
    """

    title: str
    format_value: Callable[[Any], str] = format_cell
    is_badge: bool = False
    is_prose: bool = False


COLUMN_FORMATS = {
    "shape": ColumnFormat("Shape", is_prose=True),
    "coefficient": ColumnFormat("Penalized"),
    "penalized": ColumnFormat("Penalized"),
    "contrast": ColumnFormat("Contrast"),
    "entry": ColumnFormat("Order of entry"),
    "enters_at": ColumnFormat("Enters at λ"),
    "estimate": ColumnFormat("Estimate"),
    "ci_low": ColumnFormat("95% low"),
    "ci_high": ColumnFormat("95% high"),
    "statistic": ColumnFormat("Statistic", format_statistic),
    "chi2": ColumnFormat("χ²", "{:,.1f}".format),
    "p": ColumnFormat("p", format_p_value),
    "favours": ColumnFormat("Significantly favours"),
    "p_adjusted": ColumnFormat("Adjusted p", format_p_value),
    "q_value": ColumnFormat("q", format_p_value),
    "q_univariable": ColumnFormat("Univariable q", format_p_value),
    "verdict": ColumnFormat("Verdict", is_badge=True),
    "standing": ColumnFormat("Standing", is_badge=True),
    "selected": ColumnFormat("Selected"),
    "frequency": ColumnFormat("Selection frequency", format_percent),
    "joint_frequency": ColumnFormat("Frequency with proxies", format_percent),
    "stand_ins": ColumnFormat("Proxies"),
    "correlation": ColumnFormat("Correlation", "{:.2f}".format),
    "variance_kept": ColumnFormat("Kept if swapped", "{:.1%}".format),
    "variance_kept_without": ColumnFormat("Kept if dropped", "{:.1%}".format),
    "increase": ColumnFormat("Increase in error", format_percent),
    "increase_se": ColumnFormat("SE of increase", format_percent),
    "se": ColumnFormat("SE"),
    "df": ColumnFormat("df"),
    "threshold": ColumnFormat("Threshold", format_percent),
    "flagged": ColumnFormat("Flagged", format_percent),
    "sensitivity": ColumnFormat("Sensitivity", format_percent),
    "specificity": ColumnFormat("Specificity", format_percent),
    "ppv": ColumnFormat("PPV", format_percent),
    "npv": ColumnFormat("NPV", format_percent),
    "observed": ColumnFormat("Observed", partial(format_number, digits=3)),
    "expected": ColumnFormat("Expected", partial(format_number, digits=3)),
    "psi": ColumnFormat("PSI", "{:.3f}".format),
    "event_rate": ColumnFormat("Event rate", "{:.1%}".format),
    "lift": ColumnFormat("Lift", "{:.2f}".format),
    "cumulative_lift": ColumnFormat("Cumulative lift", "{:.2f}".format),
    "gain": ColumnFormat("Events found", format_percent),
    "vif": ColumnFormat("VIF"),
    "lambda": ColumnFormat("λ"),
    "n_selected": ColumnFormat("Variables"),
}

# Badges for a model's standing in a comparison.
BEST = "best"
TIED = "tied"
BEHIND = "behind"
# The badge for a contrast whose interval excludes the null value.
DIFFERS = "differs"

# A badge that is not listed is grey.
BADGE_COLORS: dict[str, str] = {
    Verdict.CONFIRMED: "green",
    Verdict.SUPPORTED: "green",
    DIFFERS: "green",
    BEST: "green",
    TIED: "green",
    Verdict.CONFIRMED_AS_GROUP: "violet",
    Verdict.HELPS_TO_PREDICT: "blue",
    Verdict.MAY_BE_CHANCE: "orange",
}


def get_column_format(field: str) -> ColumnFormat:
    """Return the entry for `field` in `COLUMN_FORMATS`, or a default format with a title derived from `field`."""
    if field in COLUMN_FORMATS:
        return COLUMN_FORMATS[field]
    return ColumnFormat(field[:1].upper() + field[1:].replace("_se", " SE").replace("_", " "))
