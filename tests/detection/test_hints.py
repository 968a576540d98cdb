"""Hints are raised for problems in a table, and their settings changes resolve those problems."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist import Settings
from shortlist.detection.hints import find_hints
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table
from simulate import simulate_mixed_table

IS_TENTH_ROW = np.arange(300) % 10 == 0
SUBJECT_LABELS = [f"P{i // 6:03}" for i in range(300)]
SUBJECT_EFFECTS = np.random.default_rng(0).normal(0, 4, 50).repeat(6)
NO_REPAIR_SETTINGS = Settings(target="y").replace(undo="all")


def find_hints_by_kind(frame, settings=None):
    """Return the hints for `frame` by kind. By default, the automatic repairs are disabled."""
    design = prepare_design(load_table(frame), settings or NO_REPAIR_SETTINGS)
    return {hint.kind: hint for hint in find_hints(design)}


def test_clean_table_has_no_hints():
    assert find_hints_by_kind(simulate_mixed_table()) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        ("missing_code", {"size": lambda table: table["size"].mask(IS_TENTH_ROW, -200)}),
        ("missing_code", {"y": lambda table: table["y"].mask(IS_TENTH_ROW, 999)}),
        ("missing_code", {"size": lambda table: table["size"].mask(IS_TENTH_ROW, 0)}),
        ("restates_outcome", {"total": lambda table: 1.2 * table["y"] + 0.1 * table["noise"]}),
        ("restates_outcome", {"total": lambda table: np.exp(table["y"] / 2)}),
        ("restates_outcome", {"score": lambda table: table["y"], "y": lambda table: table["y"] > 3}),
        ("group", {"patient": np.arange(300) // 6}),
        (
            "group",
            {"who": SUBJECT_LABELS, "y": lambda table: table["y"] + SUBJECT_EFFECTS},
        ),
        ("time", {"day": pd.date_range("2024-01-01", periods=300)}),
        ("log", {"y": lambda table: np.exp(table["y"] / 4)}),
        ("count", {"y": np.random.default_rng(0).poisson(2, 300)}),
        ("codes", {"site_code": np.arange(300) % 7}),
    ],
)
def test_hint_is_raised_and_resolved_by_its_change(kind, columns):
    frame = simulate_mixed_table().assign(**columns)
    hint = find_hints_by_kind(frame)[kind]
    assert kind not in find_hints_by_kind(frame, NO_REPAIR_SETTINGS.replace(**hint.change))


def test_missing_code_repair_applies_only_to_the_detected_column():
    frame = simulate_mixed_table().assign(
        children=np.where(IS_TENTH_ROW, 99, np.arange(300) % 4), size=lambda table: table["size"].round()
    )
    assert (frame["size"] == 99).any()
    masked_frame = frame.assign(children=frame["children"].mask(IS_TENTH_ROW))
    actual = shortlist.select(frame, "y", repeats=1, penalty="ridge").predict(frame)
    expected = shortlist.select(masked_frame, "y", repeats=1, penalty="ridge").predict(masked_frame)
    assert actual == pytest.approx(expected)
