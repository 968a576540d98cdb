"""Tables for publication: descriptive statistics of the sample, and unadjusted beside adjusted effects."""

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import DESCRIPTION, UNIVARIABLE_EFFECTS
from shortlist.analysis.descriptive_table import CountRow, QuartileRow
from shortlist.analysis.univariable import MAX_UNIVARIABLE_LEVELS
from shortlist.report.blocks import ReportTable, Section
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_scale import ESTIMATE_FIELDS, get_effect_scale
from shortlist.report.effect_tables import find_continuation_rows
from shortlist.report.equation import format_predictor_value
from shortlist.report.number_formats import format_number
from shortlist.terms.category_levels import MISSING_LEVEL

MAX_TABLE_ROWS = 150


def build_publication_section(checks: CheckResults) -> Section:
    """Build the section with the descriptive table and the table of unadjusted and adjusted effects, from `checks`."""
    return Section("Tables for a paper", [build_descriptive_table(checks), build_adjustment_table(checks)])


def build_descriptive_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate the quartiles or counts of the selected variables in `checks`, overall and by outcome group.

    Returns None if the table would be empty.
    """
    description = checks.run_check(DESCRIPTION)
    if not (description and description.rows):
        return None
    group_sizes = list(description.group_sizes.values())
    group_titles = {
        f"group {index}": f"{label} (n = {size:,})"
        for index, (label, size) in enumerate(description.group_sizes.items())
    }
    rows = [
        _format_count_row(row, group_sizes) if isinstance(row, CountRow) else _format_quartile_row(row)
        for row in description.rows
    ]
    frame = pd.DataFrame(rows, columns=["variable", "value", *group_titles])
    note = "The selected variables: a median with its quartiles, or a count with its percentage of the column's rows."
    return ReportTable("Description", frame, note, group_titles, MAX_TABLE_ROWS, find_continuation_rows(frame))


def _format_count_row(row: CountRow, group_sizes: list[int]) -> list[str]:
    """Return the variable name and the level of `row`, and 'count (percentage)' for each of the `group_sizes`."""
    level = "missing" if row.level == MISSING_LEVEL else row.level
    fractions = np.divide(row.values, group_sizes)
    cells = [f"{count:,.0f} ({fraction:.1%})" for count, fraction in zip(row.values, fractions, strict=True)]
    return [row.variable, level, *cells]


def _format_quartile_row(row: QuartileRow) -> list[str]:
    """Return the variable name of `row`, a label, and 'median (Q1 to Q3)' for each group.

    A group without values has an empty string.
    """

    def format_quartile(value: float) -> str:
        if row.kind == "date" and not np.isnan(value):
            return format_predictor_value(value, is_date=True)
        return format_number(value)

    cells = []
    for quartiles in row.values:
        low, median, high = map(format_quartile, quartiles)
        cells.append(f"{median} ({low} to {high})" if median else "")
    return [row.variable, "median (IQR)", *cells]


def build_adjustment_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate each contrast's univariable effect beside its adjusted effect in `checks`.

    Returns None if either is unavailable.
    """
    unadjusted = checks.run_check(UNIVARIABLE_EFFECTS)
    if unadjusted is None or unadjusted.empty:
        return None
    summary = checks.summary
    if not summary:
        return None

    selection = checks.selection
    scale = get_effect_scale(selection.design.outcome)
    key_fields = ["variable", "contrast"]
    frame = unadjusted[key_fields].copy()
    adjusted = frame.merge(summary.contrasts.drop_duplicates(key_fields), how="left", on=key_fields)
    for title, effects in (("unadjusted", unadjusted), ("adjusted", adjusted)):
        frame[title] = [scale.format_interval(*row) for row in scale(effects[ESTIMATE_FIELDS].to_numpy(float))]
    frame["p_adjusted"] = frame["variable"].map(summary.table["p_adjusted"]).mask(frame["variable"].duplicated())

    note = (
        f"{scale.label}, with 95% intervals. Unadjusted is from a univariable model, with an ordinary interval. "
        "Adjusted is from the refit of the listed variables, with an interval that is conditional on the list. Only "
        "the adjusted p allows for selection."
    )
    if selection.settings.keep:
        note += " A forced variable is adjusted for all the candidates."
    if (selection.design.blocks.widths[selection.active_variables] > MAX_UNIVARIABLE_LEVELS).any():
        note += f" Categorical variables with over {MAX_UNIVARIABLE_LEVELS} levels are omitted."
    return ReportTable(
        "Unadjusted and adjusted", frame, note, max_rows=MAX_TABLE_ROWS, indented_rows=find_continuation_rows(frame)
    )
