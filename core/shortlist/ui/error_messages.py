"""Format error messages for the app, where a user knows a setting by its control's title and not by its keyword."""

import re
from dataclasses import fields

from shortlist.io.options import READ_OPTION_TITLES
from shortlist.settings import Settings, get_setting_title
from shortlist.ui.markdown import escape_markdown

_TITLE_BY_KEYWORD = {
    **{setting.name: get_setting_title(setting.name) for setting in fields(Settings)},
    **READ_OPTION_TITLES,
    "outcome_map": "Outcome values",
    "horizon": "Time horizon",  # an argument of validation, not a setting
}
# Messages quote the user's text, so the first alternative consumes it, with any backticks that it contains.
_QUOTED_TEXT_OR_KEYWORD = re.compile(
    rf"""(?<!\w)(?P<quote>['"]).*?(?P=quote)(?!\w)|`(?P<keyword>{"|".join(_TITLE_BY_KEYWORD)})`(?!['"])"""
)


def format_error_message(error: object) -> str:
    """Return the text of `error` as escaped Markdown, with each backticked keyword replaced by its control's title.

    Titles are bold. Quoted text is the user's, and is never replaced. A title is not repeated:
    "the encoding (`encoding`)" becomes "the **encoding**".
    """
    message = " ".join(str(error).split())
    parts = []
    start = 0
    for match in _QUOTED_TEXT_OR_KEYWORD.finditer(message):
        if match["keyword"] is None:
            continue
        title = _TITLE_BY_KEYWORD[match["keyword"]]
        preceding_text = message[start : match.start()]
        start = match.end()
        repeated_title = f"{title.lower()} ("
        if preceding_text.lower().endswith(f" {repeated_title}") and message.startswith(")", start):
            preceding_text = preceding_text[: -len(repeated_title)]
            title = title.lower()
            start += 1
        parts.append(f"{_escape_fragment(preceding_text)}**{escape_markdown(title)}**")
    return "".join(parts) + _escape_fragment(message[start:])


def _escape_fragment(text: str) -> str:
    """Return `escape_markdown(text)`, but with the leading and trailing spaces of `text` preserved."""
    stripped = text.strip()
    return text.replace(stripped, escape_markdown(stripped), 1)
