"""Each unsupported combination of settings is refused by name, and listed in the manual."""

from pathlib import Path

import pytest

from assertions import raises_input_error
from shortlist.design.unsupported import UNSUPPORTED_COMBINATIONS, check_supported_combinations, format_condition
from shortlist.settings import Settings

LIMITS_PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")
PAIRS = [(entry.setting, condition) for entry in UNSUPPORTED_COMBINATIONS for condition in entry.conditions]


@pytest.mark.parametrize(("setting", "condition"), PAIRS)
def test_combination_is_listed_in_the_manual(setting, condition):
    (row,) = [line for line in LIMITS_PAGE.splitlines() if line.startswith(f"| `{setting}` |")]
    assert format_condition(condition) in row


@pytest.mark.parametrize(
    ("choices", "family_name", "expected_name"),
    [({"competing": ["1"]}, "cox", "`competing`"), ({}, "multinomial", "`family` 'multinomial'")],
)
def test_error_names_both_parts_of_the_combination(choices, family_name, expected_name):
    with raises_input_error("unsupported_combination", "`increasing`", expected_name):
        check_supported_combinations(Settings(target="y", increasing=["x"], **choices), family_name)
