"""The horizontal layout of a drawn nomogram's labels, in pixels, such that none overlaps another."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

import numpy as np

from shortlist.analysis.nomogram import Nomogram
from shortlist.report.nomogram_lines import NomogramLine, Tick, list_nomogram_lines

MAX_DRAWN_ROWS = 45
WIDTH = 760
TITLE_WIDTH = 170
AXIS_LEFT = 205
AXIS_WIDTH = 530
LABEL_FONT_SIZE = 11
# The sides of a line, as directions on the page.
ABOVE = -1
BELOW = 1
_MAX_LABEL_WIDTH = 190
_LABEL_GAP = 6
_MAX_TITLE_LINES = 2
# Upper bounds on the width of characters in a sans-serif font, as fractions of its size.
_WIDTH_BY_CHARACTERS = {" .,:;'!|iljtfI": 0.33, "mwMW@%…": 1.0}


class PlacedLabel(NamedTuple):
    """The label of `tick`, shortened to `text`, from pixel `left` to `right` on one `side` of its line."""

    tick: Tick
    text: str
    left: float
    right: float
    side: int


@dataclass
class NomogramRow:
    """The `labels` on one drawn row of `line`. A line takes further rows if its required labels do not fit on one."""

    line: NomogramLine
    labels: list[PlacedLabel] = field(default_factory=list)

    def try_place_label(self, tick: Tick, sides: Sequence[int]) -> bool:
        """Add the label of `tick` on the first of `sides` where it overlaps no other, and return whether one exists."""
        text = shorten_text(tick.label, _MAX_LABEL_WIDTH, LABEL_FONT_SIZE)
        width = estimate_text_width(text, LABEL_FONT_SIZE)
        left = float(np.clip(to_pixels(tick.position) - width / 2, TITLE_WIDTH + _LABEL_GAP, WIDTH - width))
        for side in sides:
            neighbors = (label for label in self.labels if label.side == side)
            if all(left + width + _LABEL_GAP <= other.left or other.right + _LABEL_GAP <= left for other in neighbors):
                self.labels.append(PlacedLabel(tick, text, left, left + width, side))
                return True
        return False


def estimate_text_width(text: str, font_size: float) -> float:
    """Return a slight overestimate of the width of `text` at `font_size`, in pixels."""

    def estimate_character_width(character: str) -> float:
        for characters, width in _WIDTH_BY_CHARACTERS.items():
            if character in characters:
                return width
        if unicodedata.east_asian_width(character) in "WF":
            return 1.1
        return 0.76 if character.isupper() else 0.58

    return font_size * sum(map(estimate_character_width, text))


def shorten_text(text: str, max_width: float, font_size: float) -> str:
    """Return `text` on one line of `max_width` at `font_size`. The middle is cut, as names often differ at the end."""
    text = " ".join(text.split())
    shortened = text
    kept_count = min(len(text), int(max_width)) // 2
    while estimate_text_width(shortened, font_size) > max_width:
        kept_count -= 1
        shortened = f"{text[:kept_count]}…{text[-kept_count:]}"
    return shortened


def wrap_title(text: str, font_size: float) -> list[str]:
    """Split `text` into at most `_MAX_TITLE_LINES` lines of `TITLE_WIDTH` at `font_size`, at a space if possible."""
    text = " ".join(text.split())
    lines: list[str] = []
    while len(lines) < _MAX_TITLE_LINES - 1 and estimate_text_width(text, font_size) > TITLE_WIDTH:
        length = next(length for length in count() if estimate_text_width(text[: length + 1], font_size) > TITLE_WIDTH)
        length = max(text.rfind(" ", length // 2, length + 1), text.rfind("_", length // 2, length)) + 1 or length
        lines.append(text[:length].rstrip())
        text = text[length:]
    return [*lines, shorten_text(text, TITLE_WIDTH, font_size)] if text else lines


def to_pixels(position: float) -> float:
    """Return the horizontal coordinate of `position`, a fraction of the axis width."""
    return AXIS_LEFT + AXIS_WIDTH * position


def place_labels(line: NomogramLine) -> list[NomogramRow]:
    """Return the rows of `line` with every required label, and those others that fit on the first row."""
    rows = [NomogramRow(line)]
    # A detached tick is legible on any row, so it yields to those that the scale needs.
    for tick in sorted(
        line.ticks, key=lambda tick: (tick.is_detached or not (tick.is_required or tick.can_flip), not tick.is_required)
    ):
        sides = [BELOW, ABOVE] if tick.is_below else [ABOVE, BELOW]
        if not tick.is_required:
            rows[0].try_place_label(tick, sides if tick.can_flip else sides[:1])
        elif not any(row.try_place_label(tick, sides) for row in rows):
            rows.append(NomogramRow(line))
            rows[-1].try_place_label(tick, sides)
    return rows


def lay_out_nomogram(nomogram: Nomogram, horizons: tuple[float, ...]) -> list[NomogramRow] | None:
    """Return the rows that draw `nomogram` with any `horizons`, or None if they exceed `MAX_DRAWN_ROWS`."""
    rows = [row for line in list_nomogram_lines(nomogram, horizons) for row in place_labels(line)]
    return rows if len(rows) <= MAX_DRAWN_ROWS else None
