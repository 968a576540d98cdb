"""Tests of partial effects, interaction effects and their monotone segments."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from shortlist.inference.monotone_segments import find_monotone_segments
from shortlist.inference.partial_effects import compute_partial_effects


@pytest.fixture(scope="module")
def frame():
    """A table with a plateau in `age`, a `dose` by `sex` interaction, and informative missingness in `income`."""
    rng = np.random.default_rng(0)
    row_count = 2000
    age = rng.uniform(20, 70, row_count)
    dose = rng.normal(5, 2, row_count)
    sex = rng.choice(["f", "m"], row_count)
    income = rng.normal(50, 10, row_count)
    is_missing = rng.random(row_count) < 0.1
    income[is_missing] = np.nan
    signal = 0.2 * np.minimum(age, 40) + dose * np.where(sex == "f", 1, 0.3) + 2 * is_missing
    y = signal + rng.standard_normal(row_count)
    return pd.DataFrame({"age": age, "dose": dose, "sex": sex, "income": income, "y": y})


@pytest.fixture(scope="module")
def result(frame):
    return shortlist.select(frame, "y", repeats=1, shapes=True, penalty="relaxed_lasso", rule="guarded_1se")


@pytest.fixture(scope="module")
def effects(result):
    return compute_partial_effects(result.selection)


@pytest.mark.parametrize(("name", "grid_stride"), [("age", 20), ("sex", 1)])
def test_partial_effect_matches_partial_dependence_of_the_refit(frame, result, effects, name, grid_stride):
    points = effects.variables[name].points.iloc[::grid_stride]
    mean_predictions = [result.predict(frame.assign(**{name: value}), refit=True).mean() for value in points["value"]]
    assert_allclose(np.diff(points["effect"]), np.diff(mean_predictions), atol=0.01)


def test_confidence_band_matches_statsmodels(frame, result, effects):
    points = effects.variables["age"].points
    term = result.selection.design.encoding.term_by_variable["age"]
    contrasts = pd.DataFrame(0.0, points.index, result.refit.params.index)
    contrasts[term.column_names] = term.expand_basis(points["value"].to_numpy()).T - term.encode(frame).mean(axis=1)
    assert_allclose(points[["low", "high"]], result.refit.t_test(contrasts).conf_int(), atol=1e-8)


def test_linear_partial_effect_has_the_slope_of_the_refit_despite_an_interaction(result, effects):
    points = effects.variables["dose"].points
    assert_allclose(np.diff(points["effect"]) / np.diff(points["value"]), result.refit.params["dose"])


def test_plateau_has_an_increasing_and_a_flat_segment(effects):
    increasing, flat = effects.variables["age"].segments
    assert (increasing.direction, flat.direction) == (1, 0)
    assert increasing.end == pytest.approx(40, abs=3)


def test_missing_indicator_has_its_own_effect(effects):
    assert effects.variables["income"].missing_effect["effect"] == pytest.approx(1.8, abs=0.2)


def test_interaction_recovers_the_slope_at_each_moderator_level(effects):
    (interaction,) = effects.interactions
    assert (interaction.focal_variable, interaction.moderator) == ("dose", "sex")
    assert interaction.strongest_moderator_value == "f"
    assert not interaction.has_sign_reversal
    slopes = interaction.points.groupby("by").apply(lambda line: np.polyfit(line["value"], line["effect"], 1)[0])
    assert_allclose(slopes[["f", "m"]], [1, 0.3], atol=0.05)


@pytest.mark.parametrize(
    ("curve", "expected_directions"), [(np.square, [-1, 1]), (np.negative, [-1]), (lambda x: np.maximum(x, 0), [0, 1])]
)
def test_monotone_segments_have_the_directions_of_the_curve(curve, expected_directions):
    x = np.linspace(-1, 1, 61)
    segments = find_monotone_segments(pd.DataFrame({"value": x, "effect": curve(x)}), x)
    assert [segment.direction for segment in segments] == expected_directions


def test_segments_of_random_curves_agree_with_their_points():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 60)
    for _ in range(40):
        slopes = np.interp(x, np.linspace(0, 1, 6), rng.standard_normal(6) ** 3)
        is_monotone = rng.random() < 0.5
        y = np.cumsum(np.abs(slopes) if is_monotone else slopes)
        segments = find_monotone_segments(pd.DataFrame({"value": x, "effect": y}), rng.beta(1, 4, 200))
        directions = np.array([segment.direction for segment in segments])
        end_indices = np.searchsorted(x, [segment.end for segment in segments])
        changes = np.diff(y[[0, *end_indices]])
        assert (np.sign(changes) == directions)[directions != 0].all()
        assert not is_monotone or (directions >= 0).all()
        for index, direction, following in zip(end_indices, directions, directions[1:], strict=False):
            if direction * following < 0:
                assert direction * y[index] == (direction * y[index - 1 : index + 2]).max()
