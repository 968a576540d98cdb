"""Typed messages about a table: notes, exclusion reasons, hints, and errors with suggested fixes.

Logic reads `topic`, `cause`, `kind` or `code`. The text is only for display.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from shortlist.messages.errors import InputError


class DataNoteTopic(Enum):
    """The subject of a `DataNote`."""

    FILE = auto()
    ENCODING = auto()
    ROWS = auto()  # rows that were skipped or dropped
    EMPTY_ROWS = auto()
    CELLS = auto()
    SPELLINGS = auto()  # variant spellings of a category level


@dataclass(frozen=True)
class DataNote:
    """An informational message about what was skipped, merged or converted in a table."""

    text: str
    topic: DataNoteTopic = DataNoteTopic.CELLS

    def __str__(self) -> str:
        return self.text


class ExclusionCause(Enum):
    """Why a column is not a candidate predictor."""

    USER_EXCLUDED = auto()
    SPECIAL_ROLE = auto()  # such as the weights or the group column
    EMPTY = auto()
    CONSTANT = auto()
    ROW_NAMES = auto()
    UNREADABLE = auto()
    IDENTIFIER = auto()
    FREE_TEXT = auto()
    RARE_LEVELS = auto()
    DUPLICATE = auto()
    OUTCOME_SOURCE = auto()  # tied to the outcome by `derive`


@dataclass(frozen=True)
class ExclusionReason:
    """The cause for which a column was set aside, with its display text."""

    cause: ExclusionCause
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class SettingsHint:
    """A suggested change to the settings. The field names are also keys in exported JSON.

    Attributes:
        kind: Identifier of the condition that was detected.
        message: Description of that condition.
        action: Short label for applying `change`, such as a button's text.
        change: The settings keywords and values that apply the suggestion.
        urgent: Whether the result may be wrong until the user resolves the hint.
    """

    kind: str
    message: str
    action: str
    change: Mapping[str, Any]
    urgent: bool = False

    @property
    def choices(self) -> tuple[SettingsHint, ...]:
        """The alternative changes that the user can choose from."""
        return (self,)


@dataclass(frozen=True)
class SettingsQuestion(SettingsHint):
    """A hint that cannot be dismissed: the user must choose its `change` or that of one of `others`."""

    others: tuple[SettingsHint, ...] = ()

    @property
    def choices(self) -> tuple[SettingsHint, ...]:
        return (self, *self.others)


class FixableInputError(InputError):
    """An `InputError` that is resolved by applying any one of `suggested_fixes` to the settings."""

    def __init__(
        self, message: str, suggested_fixes: Sequence[SettingsHint] = (), *, code: str = "invalid_input"
    ) -> None:
        super().__init__(message, code=code)
        self.suggested_fixes = tuple(suggested_fixes)


def build_fix(action: str, **change: Any) -> SettingsHint:
    """Return a suggested fix, labelled `action`, that applies the settings keywords `change`."""
    return SettingsHint("remedy", "", action, change)


TRANSPOSE_FIX = build_fix("Transpose the table: variables are in rows", transpose=True)
ROW_NAMES_REASON = ExclusionReason(ExclusionCause.ROW_NAMES, "row names")
EMPTY_COLUMN_REASON = ExclusionReason(ExclusionCause.EMPTY, "has no values")
