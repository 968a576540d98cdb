"""Find the columns that are tied to the outcome by `derive`, and would therefore leak it as candidates."""

from collections.abc import Collection

import pandas as pd

from shortlist.io.table import DataTable
from shortlist.messages.notes import ExclusionCause, ExclusionReason
from shortlist.settings import Settings
from shortlist.transforms.date_parts import DateParts
from shortlist.transforms.derived_columns import DerivedColumn
from shortlist.transforms.table import get_transforms

SOURCE_REASON = ExclusionReason(ExclusionCause.OUTCOME_SOURCE, "the outcome is derived from it")
DESCENDANT_REASON = ExclusionReason(ExclusionCause.OUTCOME_SOURCE, "derived from the outcome or one of its sources")


def find_outcome_sources(table: DataTable, settings: Settings) -> dict[str, ExclusionReason]:
    """Return the reason to set aside each source of the outcome in `table`, and each column computed from those.

    The outcome is `settings.target` with any `settings.duration`. A column in `settings.keep` or `settings.include`
    stays a candidate, as do the columns computed from it alone.
    """
    if not settings.derive:
        return {}
    steps = [step for step in get_transforms(table).steps if isinstance(step, DerivedColumn | DateParts)]
    outcome_columns = {name for name in (settings.target, settings.duration) if name}
    required_columns = {*settings.keep, *settings.include}
    sources = _find_ancestors(outcome_columns, steps)
    reasons = {name: SOURCE_REASON for name in table.frame if name in sources and name not in outcome_columns}

    leaking_columns = sources - required_columns - _find_start_date(table.frame, sources) | outcome_columns
    for step in steps:
        if not leaking_columns.isdisjoint(step.source_types):
            leaking_columns.update(step.output_columns)
            reasons = dict.fromkeys(step.output_columns, DESCENDANT_REASON) | reasons
    return {name: reason for name, reason in reasons.items() if name not in required_columns | outcome_columns}


def _find_ancestors(names: Collection[str], steps: list[DerivedColumn | DateParts]) -> set[str]:
    """Return `names` with every column from which `steps` compute them, directly or not."""
    ancestors = set(names)
    for step in reversed(steps):
        if not ancestors.isdisjoint(step.output_columns):
            ancestors.update(step.source_types)
    return ancestors


def _find_start_date(frame: pd.DataFrame, names: Collection[str]) -> set[str]:
    """Return the earliest of the date columns of `frame` in `names`, if there are several.

    It starts the interval that the outcome measures, so an age or a season at that date is known beforehand.
    """
    dates = frame[[name for name in frame if name in names and frame[name].dtype.kind == "M"]]
    medians = dates.median().dropna()
    return {medians.idxmin()} if len(medians) > 1 else set()
