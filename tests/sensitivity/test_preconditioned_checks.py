"""The resampling checks under the preconditioned Lasso."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.sensitivity import influential_rows
from shortlist.validation import nested_cv
from simulate import build_frame

pytestmark = pytest.mark.slow


def simulate_weak_signal(seed=0):
    """Return 150 rows in which x0 to x4 have small, decreasing effects and x5 to x14 have none."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((150, 15))
    return build_frame(x, x[:, :5] @ [0.45, 0.3, 0.25, 0.2, 0.15] + rng.standard_normal(150))


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", penalty="preconditioned_lasso", shapes=False, repeats=1, **choices)


@pytest.mark.slow
def test_half_samples_select_about_as_many_variables_and_little_noise():
    results = [run_selection(simulate_weak_signal(seed), folds=3) for seed in range(4)]
    stabilities = [result.part("stability") for result in results]
    mean_list_size = np.mean([len(result.selected) for result in results])
    assert np.mean([stability.mean_size for stability in stabilities]) == pytest.approx(mean_list_size, rel=0.35)
    is_solid = [stability.table["verdict"] == "solid" for stability in stabilities]
    assert all(mask["x0"] for mask in is_solid)
    assert np.mean([mask[[f"x{j}" for j in range(5, 15)]].sum() for mask in is_solid]) <= 0.5


@pytest.mark.slow
def test_variable_at_its_threshold_gives_no_influential_rows(monkeypatch):
    frames = [simulate_weak_signal(seed) for seed in range(4)]

    def count_changes():
        return sum(
            len(run_selection(frame, folds=3).part("deciding_rows").query("rows.str.len() == 1")) for frame in frames
        )

    assert count_changes() <= 2
    monkeypatch.setattr(influential_rows, "LAMBDA_MARGIN_RATIO", 1.0)
    assert count_changes() >= 5


def test_row_that_creates_an_effect_is_influential():
    frame = simulate_weak_signal()
    frame.loc[9, ["x14", "y"]] = [9, 7]
    result = run_selection(frame, folds=3)
    assert "x14" in result.selected
    change = result.part("deciding_rows").iloc[0]
    assert change["rows"] == (10,)
    assert "x14" in change["leave"]


@pytest.mark.slow
def test_fewer_inner_folds_do_not_change_nested_cv(monkeypatch):
    frame = simulate_weak_signal()
    actual = run_selection(frame, folds=5).performance["r2"]
    monkeypatch.setattr(nested_cv, "MIN_INNER_FOLDS", 5)
    assert actual == pytest.approx(run_selection(frame, folds=5).performance["r2"])


def test_near_tie_at_the_size_limit_gives_no_influential_rows():
    frame = simulate_weak_signal()[["x0", "x1", "y"]]
    # Swapping x0 and x1 in a copy of the rows makes them tie exactly.
    frame = pd.concat([frame, frame.rename(columns={"x0": "x1", "x1": "x0"})], ignore_index=True)
    result = shortlist.select(frame, "y", max_variables=1, shapes=False, folds=3, repeats=1)
    assert len(result.selected) == 1
    assert result.selection.curve.subset_size == 1
    assert result.part("deciding_rows").empty
