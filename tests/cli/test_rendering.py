"""Rendering report blocks and the summary for the terminal."""

import re
import sys

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.cli.block_rendering import render_blocks
from shortlist.cli.rendering import render_brief_summary, render_summary
from shortlist.cli.text_layout import wrap_text
from shortlist.report.blocks import ReportTable
from shortlist.report.check_results import CheckResults

LONG_SHAPE = "decreases until 500, increases until 1,600, then decreases; interacts with Neighborhood"
LONG_NAME = "One_Story_1946_and_Newer_All_Styles_of_the_north_side"
ANSI_STYLE = re.compile(r"\x1b\[[\d;]*m")


def set_terminal_size(monkeypatch, width, height=24):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("LINES", str(height))


@pytest.fixture(scope="module")
def many_variable_checks():
    """The checks of a selection of 30 variables, which no screen of 24 lines can list."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((200, 30))).add_prefix("a_rather_long_name_")
    frame["y"] = frame @ np.linspace(1, 2, 30) + 2 * rng.standard_normal(200)
    result = shortlist.select(frame, "y", folds=3, repeats=1, shapes=False)
    assert len(result.selected) == 30
    return CheckResults.from_analysis(result.analysis, include_resampling=False)


@pytest.mark.parametrize("width", [60, 80, 120])
def test_wide_table_fits_width_with_every_cell_unbroken(monkeypatch, width):
    set_terminal_size(monkeypatch, width)
    frame = pd.DataFrame(
        {
            "variable": ["[red]a[/]:smile:\x1b", LONG_NAME],
            "shape": [LONG_SHAPE, "linear"],
            "contrast": [f"{LONG_NAME}_2 against B", "per 1"],
            "estimate": [-1.5e6, 2.0],
            "verdict": ["confirmed as a group", "confirmed"],
        }
    )
    text = ANSI_STYLE.sub("", render_blocks([ReportTable("Selected", frame)]))
    assert max(map(len, text.splitlines())) <= width
    assert {LONG_NAME, f"{LONG_NAME}_2", r"[red]a[/]:smile:\x1b", "-1,500,000"} <= set(text.split())
    assert "confirmed as a group" in text
    assert LONG_SHAPE in " ".join(text.split())


def test_table_that_fits_has_one_line_per_row():
    frame = pd.DataFrame({"variable": ["面积", "age"], "se": [1.5, 20.5]})
    assert render_blocks([ReportTable("Refit", frame)]).splitlines() == [
        "",
        "Variable    SE",
        "──────────────",
        "面积       1.5",
        "age       20.5",
    ]


def test_wrapping_keeps_a_quoted_name_with_spaces_on_one_line():
    lines = wrap_text("The model's term 'age at first birth', is it large?", 24)
    assert lines == ["The model's term", "'age at first birth', is", "it large?"]


@pytest.mark.slow
@pytest.mark.parametrize(("width", "height"), [(80, 24), (120, 36)])
def test_brief_summary_fits_one_screen_and_counts_what_it_omits(monkeypatch, many_variable_checks, width, height):
    set_terminal_size(monkeypatch, width, height)
    text = ANSI_STYLE.sub("", render_brief_summary(many_variable_checks))
    assert len(text.splitlines()) < height
    assert max(map(len, text.splitlines())) <= width
    omitted_count = re.search(r"'\sand\s(\d+)\smore\.", text)
    assert len(set(re.findall(r"a_rather_long_name_\d+", text))) + (int(omitted_count[1]) if omitted_count else 0) == 30
    assert "--full" in text


@pytest.mark.slow
def test_full_summary_has_every_variable(many_variable_checks):
    assert set(many_variable_checks.selection.selected) <= set(render_summary(many_variable_checks).split())
