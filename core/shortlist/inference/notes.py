"""Typed verdicts and notes of the tests and the refit. `shortlist.report.notes` formats them as text."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Verdict(StrEnum):
    """The conclusion about one variable or group. The values are documented, and are written to exported files."""

    CONFIRMED = "confirmed"
    SUPPORTED = "supported"
    CONFIRMED_AS_GROUP = "confirmed as a group"
    HELPS_TO_PREDICT = "helps to predict"
    MAY_BE_CHANCE = "may be chance"
    NOT_CONFIRMED = "not confirmed"
    NOT_SUPPORTED = "not supported"
    ALIASED = "inseparable"
    NOT_TESTED = "not tested"

    @property
    def is_significant(self) -> bool:
        """Whether this verdict rejects the null hypothesis of no association."""
        return self in (Verdict.CONFIRMED, Verdict.SUPPORTED, Verdict.CONFIRMED_AS_GROUP)


class InferenceNoteKind(Enum):
    """The condition that an `InferenceNote` reports."""

    # Notes on one variable's test.
    CAUSES_SEPARATION = auto()
    SINGLE_CLUSTER = auto()
    HIGH_LEVERAGE = auto()
    SEPARATED_FIT = auto()
    UNINFORMATIVE_INTERVAL = auto()
    ALIAS_OMITTED = auto()
    CONSTANT = auto()
    TOO_MANY_COLUMNS = auto()
    TOO_FEW_CLUSTERS = auto()
    THRESHOLD_CONFOUNDING = auto()
    GROUP_NOT_SIGNIFICANT = auto()
    GROUP_SIGNIFICANT = auto()
    REPRESENTS_GROUP = auto()
    TESTED_JOINTLY = auto()
    NONSTATIONARY = auto()
    INTERCHANGEABLE = auto()
    ALIASED = auto()
    # Notes on all the tests.
    FIRTH = auto()
    TOO_MANY_FORCED = auto()
    ONLY_STRONGEST_TESTED = auto()
    SIGNIFICANT_NOT_SELECTED = auto()
    OVERDISPERSED = auto()
    IMPUTED = auto()
    SAMPLED = auto()
    MAY_BE_SURVIVAL = auto()
    OUTCOME_DETERMINED = auto()
    # Notes on the refit.
    EMPTY_SELECTION = auto()
    ALIAS_DROPPED = auto()
    CONSTANT_DROPPED = auto()
    MORE_COLUMNS_DROPPED = auto()
    CONSTRAINT_ACTIVE = auto()
    SEPARATED = auto()
    EXACT_FIT = auto()


class InferenceNote(NamedTuple):
    """A condition to report, with the values for its message.

    Attributes:
        kind: The condition.
        names: The variable or column names that the message lists.
        numbers: The numeric arguments of the message.
    """

    kind: InferenceNoteKind
    names: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
