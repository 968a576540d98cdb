"""Escaping user-supplied text for Streamlit's Markdown."""

import pytest

from shortlist.ui.markdown import escape_markdown, format_code


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sale_price (in 2024), 5%", "sale_price (in 2024), 5%"),
        ("<b>x</b>", r"\<b\>x\</b\>"),
        ("![a](b)", r"!\[a\](b)"),
        ("_a_ *b* $c$ a|b", r"\_a\_ \*b\* \$c\$ a\|b"),
        ("1. first\n# second", r"1\. first \# second"),
        (":smile: http://a.b", ":\u2060smile: http:\u2060//a.b"),
    ],
)
def test_only_markdown_syntax_is_escaped(text, expected):
    assert escape_markdown(text) == expected


def test_code_fence_is_longer_than_any_backtick_run_in_name():
    assert format_code("a`b``") == "``` a`b`` ```"
