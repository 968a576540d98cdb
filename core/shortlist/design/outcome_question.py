"""Raise a question about the outcome that the data do not settle, where a guess could invert or invalidate the fit."""

import warnings

from shortlist.messages.errors import InputError
from shortlist.settings import Settings

# The name in `undo` that accepts a guess instead. `all` does not imply it. Recipes before version 3 are given it.
OUTCOME_QUESTIONS = "outcome_questions"


def raise_unless_waived(question: InputError, settings: Settings) -> None:
    """Raise `question`. If `settings` waive such questions, warn instead, so that the caller continues with a guess."""
    if OUTCOME_QUESTIONS not in settings.reading.undo:
        raise question
    warnings.warn(f"The result rests on a guess, because `undo` has '{OUTCOME_QUESTIONS}'. {question}", stacklevel=2)
