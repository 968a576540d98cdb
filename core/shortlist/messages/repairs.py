"""Repairs: corrections that are applied by default because the data has only one plausible interpretation.

The `undo` option disables repairs by name: `kind`, `kind:column` or `all`. To add a repair, list its kind in
`REPAIR_DESCRIPTIONS`, guard it with `ReadOptions.is_repair_enabled` and record it with `MessageLog.add_repair`.
"""

from dataclasses import dataclass

from shortlist.messages.notes import SettingsHint

ALL_REPAIRS = "all"
REPAIR_DESCRIPTIONS = {
    "header": "correcting the detected header",
    "totals": "dropping a row that sums the others",
    "subject_values": "copying a subject's value to all its rows",
    "unmatched_rows": "dropping the rows that have no match in the second table",
    "missing_code": "reading codes as missing",
    "placeholder_date": "reading a placeholder date as missing",
    "century": "inferring the century of two-digit years",
    "durations": "reading times as durations",
    "percentages": "putting percentages on one scale",
    "one_type": "giving a column one type in all files",
    "sparse_blanks": "reading a sparse column's NaN as missing",
    "one_hot": "merging indicator columns into one category",
    "code_indicators": "adding an indicator for each code, where missing-value codes differ in outcome",
    "date_parts": "adding the weekday, month and hour of a date as candidates",
    "annotation": "setting aside annotation columns from a transposed table",
    "time_units": "converting mixed time units to one",
    "tick_box": "reading 1 or an empty cell as yes or no",
    "level_order": "ordering a predictor's levels by the file or a known scale",
    "not_identifier": "keeping a numeric column that resembles an identifier",
    "word_pairs": "splitting text without spaces into character bigrams",
    "event": "choosing the event level by its label, its code or the follow-up times",
    "follow_up": "setting aside columns that are known only at the end of follow-up",
    "outcome_questions": "asking about an unclear survival event, follow-up time or order",
    "subjects": "grouping rows by subject",
    "within_units": "asking whether to compare a forced variable within subjects",
    "copies": "grouping duplicate rows",
    "series": "treating the rows as a time series",
}
DEPENDENCE_REPAIR_KINDS = ("subjects", "copies", "series")


@dataclass(frozen=True)
class Repair(SettingsHint):
    """A repair that was applied to `columns`, or to the whole table if that is empty. `change` undoes it."""

    columns: tuple[str, ...] = ()

    @property
    def undo_names(self) -> list[str]:
        """The values of the `undo` option that identify this repair."""
        return [f"{self.kind}:{column}" for column in self.columns] or [self.kind]
