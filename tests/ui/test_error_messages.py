"""Error messages in the app name a control's title where the API names a keyword."""

import pytest

from shortlist.io.options import READ_OPTION_NAMES, READ_OPTION_TITLES
from shortlist.messages.errors import InputError
from shortlist.settings import Settings
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Choose values of 'site' (`holdout_levels`): a, b.", "Choose values of 'site' (**Held-out values**): a, b."),
        ("`trials` is for a proportion.", "**Number of trials** is for a proportion."),
        ("Set `separator` or `header_row`", "Set **Separator** or **Header row**"),
        ("Set the date order (`day_first`).", "Set the **date order**."),
        ("Set the column's type (`column_types`) to 'text'.", "Set the column's type (**Read as**) to 'text'."),
    ],
)
def test_keyword_is_replaced_by_control_title(message, expected):
    assert format_error_message(message) == expected


@pytest.mark.parametrize(
    "name", ["`keep`", "a `time` b", "it's `seed` 2", "patients' `time`", "**x** <b>", ":smile: $y$", "keep", "_a_"]
)
def test_column_name_is_escaped_and_unchanged(name):
    with pytest.raises(InputError) as raised:
        Settings(target="y", exclude=(name,), keep=(name,))
    prefix = escape_markdown(f"Column '{name}' is in both")
    assert format_error_message(raised.value) == f"{prefix} **Set aside** and **Force in**. Remove it from one."


@pytest.mark.parametrize("message", ["", "1. a\n# b", "`unknown` and keep", 'Not "it\'s `keep` 2".'])
def test_message_without_keywords_is_only_escaped(message):
    assert format_error_message(message) == escape_markdown(message)


def test_every_read_option_has_a_title():
    assert set(READ_OPTION_TITLES) == set(READ_OPTION_NAMES)
