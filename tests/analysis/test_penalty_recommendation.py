"""The penalty recommendation, and the comparison of penalties that it can use."""

import numpy as np
import pytest

from report.signal_tables import make_weak_signal_table
from shortlist import Settings
from shortlist.analysis.penalty_recommendation import characterize_design, recommend_penalty
from shortlist.detection.resolve import prepare_design
from shortlist.examples import EXAMPLES
from shortlist.io.loading import load_table
from shortlist.selection import automatic_penalty
from shortlist.validation.penalty_comparison import BASIC_PENALTIES, compare_penalties
from simulate import build_frame, simulate_arrays

SETTINGS = Settings(target="y", repeats=1)


def make_design(frame):
    return prepare_design(load_table(frame), SETTINGS)


@pytest.mark.parametrize(
    ("frame", "expected_situation"),
    [
        (EXAMPLES["textbook"].make(), "auto"),
        (EXAMPLES["groups"].make(), "auto"),
        (build_frame(*simulate_arrays(40, 5)), "weak"),
    ],
)
def test_auto_goal_recommends_the_default_settings(frame, expected_situation):
    recommendation = recommend_penalty(characterize_design(make_design(frame)), "auto")
    assert recommendation.situation == expected_situation
    assert SETTINGS.replace(**recommendation.change) == SETTINGS
    assert f"{len(frame)} rows" in recommendation.reasons[0]


def test_characteristics_count_a_purely_nonlinear_effect():
    frame = build_frame(*simulate_arrays(300, 5))
    design = make_design(frame.assign(y=frame["x3"] ** 2 + frame["y"] / 1000))
    assert characterize_design(design).selected_count == 1


def test_goal_determines_the_recommended_penalty():
    characteristics = characterize_design(make_design(EXAMPLES["groups"].make()))
    expected_groups = [tuple(f"{prefix}{number}" for number in range(1, 6)) for prefix in "abc"]
    assert sorted(characteristics.correlated_groups) == expected_groups
    assert recommend_penalty(characteristics, "groups").change["penalty"] == "elastic_net"
    assert recommend_penalty(characteristics, "few_false").change["penalty"] == "adaptive_lasso"


def test_penalties_tie_when_every_variable_has_an_effect():
    comparison = compare_penalties(make_design(build_frame(*simulate_arrays(300, 5))), SETTINGS.replace(rule="min"))
    assert comparison.table["tied"].all()
    assert comparison.verdict.startswith("A tie")


@pytest.mark.slow
def test_sparse_penalties_outperform_ridge_on_a_wide_sparse_design():
    design = make_design(build_frame(*simulate_arrays(80, 300)))
    comparison = compare_penalties(design, SETTINGS.replace(rule="min"), BASIC_PENALTIES)
    assert not comparison.table.loc["ridge", "tied"]
    assert recommend_penalty(characterize_design(design), "predict", comparison).change["penalty"] == "relaxed_lasso"
    assert np.all(comparison.tabulate_selections().loc[["x0", "x1"], ["lasso", "elastic_net"]])


@pytest.mark.slow
def test_weak_signal_gets_its_own_row_and_joins_the_comparison():
    design = make_design(make_weak_signal_table())
    recommendation = recommend_penalty(characterize_design(design), "auto")
    assert recommendation.situation == "weak"
    assert recommendation.change["penalty"] == "auto"
    assert list(compare_penalties(design, SETTINGS).results) == ["preconditioned_lasso", *BASIC_PENALTIES]


@pytest.mark.slow
def test_comparison_omits_the_preconditioned_lasso_on_a_large_table(monkeypatch):
    monkeypatch.setattr(automatic_penalty, "MAX_REFERENCE_CELLS", 0)
    comparison = compare_penalties(make_design(make_weak_signal_table()), SETTINGS, ("preconditioned_lasso", "lasso"))
    assert list(comparison.results) == ["relaxed_lasso", "lasso"]
    assert "too large" in comparison.omissions[0]
