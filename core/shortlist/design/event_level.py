"""Decide which level of a binary outcome or survival status is the event, from known words and stored codes."""

import re
from collections.abc import Collection, Mapping

from shortlist.utils.known_words import get_word_pattern, is_known_word, normalize_words

# The evidence that a label is the event, by entry of the known words. The first entry that matches applies.
_EVENT_SCORES = {"censored": -2, "event": 2, "case": 1, "control": -1, "yes": 1, "no": -1}
# The event's score must exceed that of the other level by this much.
DECISIVE_SCORE = 2
# A number, alone or as the code in front of a label: '1', '1:DECEASED'.
_LEADING_CODE = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)(?:$| ?[:=.)-] ?(?=\D))")


def score_event_label(level: str) -> int:
    """Return the evidence that `level` is an event: 2 for 'died', 1 for 'yes', -2 for 'not dead', 0 if unknown."""
    label = _LEADING_CODE.sub("", level, count=1) if _LEADING_CODE.match(level) else level
    for sign, text in ((-1, _remove_negation(label)), (1, label)):
        for entry, score in _EVENT_SCORES.items():
            if text and is_known_word(entry, text):
                return sign * score
    return 0


def choose_default_event(level_counts: Mapping[str, int]) -> str:
    """Return the conventional event among the two levels of `level_counts`, where either choice is valid.

    The preference is: the larger number, a label such as 'yes', the level opposite a label such as 'no', and then
    the less frequent level.
    """
    if all(map(_LEADING_CODE.fullmatch, level_counts)):
        return max(level_counts, key=float)

    def rank_level(level: str) -> tuple[bool, bool, int]:
        is_positive = is_known_word("yes", level) or is_known_word("case", level)
        is_negative = is_known_word("no", level) or is_known_word("control", level)
        return not is_positive, is_negative or level.casefold().startswith(("no ", "not ", "non-")), level_counts[level]

    return min(sorted(level_counts, reverse=True), key=rank_level)


def identify_event(
    name: str, levels: Collection[str], value_codes: Mapping[str, float], *, is_survival: bool
) -> str | None:
    """Return the one of two `levels` that known words or codes show to be the event, or None if they do not.

    Args:
        name: The column's name. In a survival status called 'censored' or 'alive', 1 or 'yes' may mean no event.
        levels: The two levels.
        value_codes: The code that the file stores for each level, if any.
        is_survival: Whether the other level means censored, so that the wrong choice would invalidate the model.
    """
    other, event = sorted(levels, key=score_event_label)
    scores = (score_event_label(other), score_event_label(event))
    is_decisive = scores[1] - scores[0] >= DECISIVE_SCORE
    if is_decisive and DECISIVE_SCORE in map(abs, scores):
        return event
    if is_survival and is_known_word("censoring_name", name):
        return None
    if is_decisive:
        return event
    if not is_survival:
        # Of 'x' and 'not x', 'x' is conventional. For survival it is a guess: 'retained' is not an event.
        for level, opposite in ((event, other), (other, event)):
            if _remove_negation(opposite) == normalize_words(level):
                return level
    return _identify_event_by_code(levels, value_codes)


def _identify_event_by_code(levels: Collection[str], value_codes: Mapping[str, float]) -> str | None:
    """Return the one of two `levels` that is coded as the event, in its label or in `value_codes`, or None.

    That is a positive code against 0 or -1, and not 2 against 1, whose conventions differ between R and SPSS.
    """
    codes = {level: float(match[1]) for level in levels if (match := _LEADING_CODE.match(level))} | dict(value_codes)
    if not codes.keys() >= set(levels):
        return None
    other, event = sorted(levels, key=codes.__getitem__)
    return event if codes[other] in (0, -1) and codes[event] > 0 else None


def _remove_negation(label: str) -> str | None:
    """Return the normalized words of `label` after a prefix such as 'not', or None if it has no such prefix."""
    match = re.fullmatch(rf"{get_word_pattern('negation')} ?(?P<rest>.+)", normalize_words(label))
    return match["rest"] if match else None
