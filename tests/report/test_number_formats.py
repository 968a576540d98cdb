"""Formatting of numbers for display."""

import pytest

from shortlist.report.number_formats import format_with_standard_error


@pytest.mark.parametrize(
    ("value", "se", "expected"),
    [
        (1.33312, 0.1405, "1.33 ± 0.14"),
        (1404708130, 315950373, "1,400 ± 320 million"),
        (0.5, 0, "0.5"),
        (0.5, 2.7e-16, "0.5"),
    ],
)
def test_value_is_rounded_to_second_digit_of_standard_error(value, se, expected):
    assert format_with_standard_error(value, se) == expected
