"""Calendar fields as arithmetic on days since 1970-01-01, so that no renderer needs a language's date functions."""

from shortlist.formula.builder import FormulaBuilder
from shortlist.formula.nodes import Node, call, choose, propagate_missing

_DAYS_FROM_YEAR_ZERO = 719_468  # from 0000-03-01 to 1970-01-01
_DAYS_PER_CENTURY = 36_524.25
_DAYS_PER_YEAR = 365.25
_DAYS_PER_MONTH = 30.6  # from March to January
_HOUR_TOLERANCE = 1e-8  # exceeds the rounding error of a whole hour that is stored as a fraction of a day


def _floor(operand: Node) -> Node:
    return call("floor", operand)


def build_date_field(builder: FormulaBuilder, name: str, days: Node, field: str) -> Node:
    """Return `field` of the date `days`: "year", "month", "day", "weekday" (Monday is 1) or "hour".

    Intermediate steps are added to `builder`, under names that start with `name`.
    """

    def share(label: str, expression: Node) -> Node:
        return builder.share(f"{name} {label}", propagate_missing([days], expression))

    whole_days = share("whole days", _floor(days))
    if field == "hour":
        return share(field, _floor((days - whole_days) * 24 + _HOUR_TOLERANCE))
    if field == "weekday":
        return share(field, whole_days + 4 - 7 * _floor((whole_days + 3) / 7))

    # Years start in March, so that a leap day is the last of its year. Restoring the leap days that the Gregorian
    # calendar omits makes every fourth year a leap year.
    centuries = share("centuries", _floor((whole_days + (_DAYS_FROM_YEAR_ZERO + 0.75)) / _DAYS_PER_CENTURY))
    julian_days = share("Julian days", whole_days + _DAYS_FROM_YEAR_ZERO + centuries - _floor(centuries / 4))
    years = share("years from March", _floor((julian_days + 0.75) / _DAYS_PER_YEAR))
    day_index = share("days from March", julian_days - _floor(years * _DAYS_PER_YEAR))
    month_index = share("months from March", _floor((day_index + 0.5) / _DAYS_PER_MONTH))
    expressions = {
        "year": choose(month_index < 10, years, years + 1),
        "month": choose(month_index < 10, month_index + 3, month_index - 9),
        "day": day_index + 1 - _floor(month_index * _DAYS_PER_MONTH + 0.5),
    }
    return share(field, expressions[field])
