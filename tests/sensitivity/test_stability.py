"""Complementary-pairs stability selection."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shortlist
from shortlist.design.row_structure import RowStructure
from shortlist.examples import textbook
from shortlist.report.notes import describe_stability_method
from shortlist.sensitivity.stability import draw_complementary_halves
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

SIGNALS = [f"x{j}" for j in range(5)]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1} | choices)


@pytest.mark.slow
@pytest.mark.parametrize("choices", [TEXTBOOK_SETTINGS, {}], ids=["lasso", "default"])
def test_true_variables_are_solid_with_few_false_positives(choices):
    results = [shortlist.select(textbook(120, 300, seed), "y", repeats=1, **choices) for seed in range(12)]
    solid_masks = [result.stability["verdict"] == "solid" for result in results]
    assert np.mean([is_solid[SIGNALS].mean() for is_solid in solid_masks]) >= 0.9
    assert np.mean([is_solid.drop(SIGNALS).sum() for is_solid in solid_masks]) < 0.5


def test_nearly_collinear_variables_are_interchangeable():
    frame = textbook(150, 30)
    frame[["x1", "proxy"]] = frame[["x1"]].to_numpy() + 0.05 * np.random.default_rng(1).standard_normal((150, 2))
    table = run_selection(frame).stability
    assert table["verdict"][["x0", "x1", "proxy"]].tolist() == ["solid", "interchangeable", "interchangeable"]
    assert table.loc["x1", ["stand_ins", "joint_frequency"]].tolist() == [("proxy",), 1]


@pytest.mark.parametrize("structure", [{}, {"groups": np.arange(400) // 8}, {"times": np.arange(400) // 2}])
def test_half_samples_are_disjoint_and_do_not_split_groups_or_times(structure):
    fold_id, fold_masks = draw_complementary_halves(RowStructure(400, **structure), seed=0)
    row_masks = fold_masks[:, fold_id]
    assert not (row_masks[::2] & row_masks[1::2]).any()
    assert np.abs(row_masks.mean(axis=1) - 0.5).max() < 0.05
    for labels in structure.values():
        has_previous_label = labels[1:] == labels[:-1]
        assert (row_masks[:, 1:] == row_masks[:, :-1])[:, has_previous_label].all()


def test_false_positive_bound_matches_shah_and_samworth():
    stability = run_selection(textbook(120, 300)).part("stability")
    mean_size = stability.table["frequency"].sum()
    assert mean_size > 4
    assert stability.false_picks == pytest.approx(mean_size**2 / 300 / (2 * (2 * 0.75 - 1 - 1 / 100)))


def test_false_positive_bound_is_withheld_if_a_solid_variable_may_be_a_proxy():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((500, 100))
    x[:, 3] = 0.7 * x[:, 0] + 0.714 * x[:, 3]
    frame = build_frame(x, x[:, :3] @ [1, -0.6, 0.5] + rng.standard_normal(500))
    frame["x0"] = frame["x0"].mask(rng.random(500) < 0.5)
    stability = run_selection(frame).part("stability")
    assert stability.table.at["x3", "verdict"] == "solid"
    assert stability.false_picks == np.inf
    assert "false positives" not in describe_stability_method(stability)
    assert "false positives" in describe_stability_method(run_selection(frame.drop(columns="x3")).part("stability"))


@pytest.mark.slow
def test_frequencies_match_sklearn_lasso_at_the_chosen_lambda():
    frame = build_frame(*simulate_arrays(120, 8, rho=0.5))
    result = run_selection(frame, lambdas=[0.06])
    fold_id, fold_masks = draw_complementary_halves(result.selection.design.structure, 0)
    lasso = make_pipeline(StandardScaler(), Lasso(0.06, tol=1e-8))
    supports = [lasso.fit(frame.iloc[rows, :8], frame["y"][rows])[-1].coef_ != 0 for rows in fold_masks[:, fold_id]]
    np.testing.assert_allclose(result.stability["frequency"].sort_index(), np.mean(supports, axis=0), atol=0.011)


def test_random_walks_are_never_solid():
    rng = np.random.default_rng(0)
    random_walks = rng.standard_normal((300, 7)).cumsum(axis=0)
    signal = rng.standard_normal(300)
    frame = build_frame(random_walks[:, :6], random_walks[:, 6] + 5 * signal).assign(signal=signal, t=np.arange(300))
    result = run_selection(frame, time="t", lambdas=[0.1])
    assert result.stability.query("verdict == 'solid'").index.tolist() == ["signal"]
    assert result.stability.drop("signal")["frequency"].max() > 0.9
    assert set(result.summary.drop("signal")["verdict"]) == {"may be chance"}
