"""Abridging the effect table for the overview."""

import pandas as pd

from shortlist.report.blocks import ReportTable
from shortlist.report.overview import abridge_effect_blocks

TABLE = ReportTable(
    "Selected",
    pd.DataFrame(
        {
            "variable": ["site", "site", "noise", "weak", "dose"],
            "verdict": ["confirmed", None, "not confirmed", "not confirmed", "confirmed"],
        }
    ),
    indented_rows={1},
    footnote_marks={4: " ‡"},
)


def test_table_that_fits_is_unchanged():
    assert abridge_effect_blocks([TABLE], max_rows=5) == [TABLE]


def test_abridged_table_keeps_significant_variables_and_names_the_omitted_ones():
    (abridged,) = abridge_effect_blocks([TABLE], max_rows=3)
    assert abridged.format_columns()[0].cells == ["site", "noise", "dose ‡"]
    assert abridged.caption == "Not shown: 'weak'. Only each variable's first contrast is shown."
