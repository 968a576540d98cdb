"""Escape and format user-supplied text for Streamlit, which renders nearly every string as Markdown."""

import re
from collections.abc import Iterable, Sequence

# Characters that Markdown would interpret: inline markup, underscores at a word boundary, and list markers.
_MARKUP = re.compile(r"[\\`*\[\]<>#|~$&]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?:(?<=^\d)|(?<=^\d\d))[.)](?!\S)")
# Streamlit detects icons, emoji, links and arrows after resolving escapes, so a word joiner must break them up.
_AUTO_REPLACED = re.compile(r"(:(?=\S)|@|www(?=\.)|[-<>~](?=[->=](?:\s|$|>)))", re.IGNORECASE)
_WORD_JOINER = "\u2060"


def escape_markdown(text: object) -> str:
    """Return Markdown that renders `text` literally, with each run of whitespace collapsed to one space.

    `text` may be any object, and is converted with `str`.
    """
    line = " ".join(str(text).split())
    line = _AUTO_REPLACED.sub(rf"\1{_WORD_JOINER}", line)
    return _MARKUP.sub(r"\\\g<0>", line)


def format_code(name: str) -> str:
    """Return `name` as a Markdown code span. A `|` is not escaped, so do not use it inside a table."""
    line = " ".join(name.split()).replace(":material/", f":{_WORD_JOINER}material/")
    longest_backtick_run = max(map(len, re.findall("`+", line)), default=0)
    fence = "`" * (longest_backtick_run + 1)
    return f"{fence} {line} {fence}" if longest_backtick_run else f"`{line}`"


def format_code_list(names: Sequence[str], max_count: int = 30, separator: str = " ") -> str:
    """Return up to `max_count` of `names` as code spans joined by `separator`, and a count of the rest.

    Return "none" if there are no names.
    """
    text = separator.join(map(format_code, names[:max_count])) or "none"
    if len(names) > max_count:
        text += f" and {len(names) - max_count:,} more"
    return text


def format_bullets(sentences: Iterable[str]) -> str:
    """Return `sentences`, escaped, as a Markdown bullet list."""
    return "\n".join(f"- {escape_markdown(sentence)}" for sentence in sentences)


def format_markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Sequence[bool] = ()
) -> str:
    """Return a Markdown table of `header` and `rows`, with one `right_aligned` flag per column.

    The cells are Markdown, so pass user-supplied text through `escape_markdown` first.
    """
    alignments = ["--:" if is_right else ":--" for is_right in right_aligned or [False] * len(header)]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, alignments, *rows])
