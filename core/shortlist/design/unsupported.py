"""The combinations of settings and outcome families that are refused. docs/limits.md lists the same ones.

The settings that a partitioned table refuses are in `shortlist.partitioned.fitting`.
"""

from typing import NamedTuple

from shortlist.messages.errors import InputError
from shortlist.settings import Settings


class UnsupportedCombination(NamedTuple):
    """A `setting` that cannot be used with any of `conditions`, and a sentence on what to do instead (`remedy`).

    A condition is the name of another setting, `family=NAME` or `penalty=NAME`.
    """

    setting: str
    conditions: tuple[str, ...]
    remedy: str


UNSUPPORTED_COMBINATIONS: tuple[UnsupportedCombination, ...] = (
    # In order of `setting`.
    UnsupportedCombination("decreasing", ("competing",), "The competing event could reverse the risk: remove it."),
    UnsupportedCombination("decreasing", ("family=multinomial",), "Unordered classes have no direction: remove it."),
    UnsupportedCombination("fixed_effects", ("strata",), "Name those columns in `keep` and `categories` instead."),
    UnsupportedCombination("frequency", ("family=matched",), "Give one row for each member of a matched set."),
    UnsupportedCombination("increasing", ("competing",), "The competing event could reverse the risk: remove it."),
    UnsupportedCombination("increasing", ("family=multinomial",), "Unordered classes have no direction: remove it."),
)


def check_supported_combinations(settings: Settings, family_name: str) -> None:
    """Raise `InputError` if `settings` has an unsupported combination, given the outcome's `family_name`."""
    active = {name for name, value in vars(settings).items() if value}
    active |= {f"family={family_name}", f"penalty={settings.penalty}"}
    for setting, conditions, remedy in UNSUPPORTED_COMBINATIONS:
        for condition in conditions:
            if setting in active and condition in active:
                raise InputError(
                    f"`{setting}` cannot be used with {format_condition(condition)}. {remedy}",
                    code="unsupported_combination",
                )


def format_condition(condition: str) -> str:
    """Return `condition` as it appears in a message and in the docs."""
    name, _, value = condition.partition("=")
    return f"`{name}` '{value}'" if value else f"`{name}`"
