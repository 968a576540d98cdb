"""`penalty="auto"` and the preconditioned Lasso."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, Ridge

import shortlist
from assertions import raises_input_error
from shortlist.analysis.global_evidence import is_selection_unproven
from shortlist.examples import textbook
from shortlist.selection import automatic_penalty
from shortlist.selection.automatic_penalty import SignalKind
from shortlist.selection.prepared import PreparedDesign
from shortlist.solvers.preconditioning import WIDE_L2
from simulate import build_frame, simulate_arrays

QUICK = {"folds": 3, "repeats": 1, "shapes": False}


def simulate_dense_signal(row_count, seed=0):
    """Return 400 columns, of which the first 80 are noisy measurements of one factor that drives `y`."""
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal(row_count)
    x = rng.standard_normal((row_count, 400))
    x[:, :80] += 0.7 * factor[:, None]
    return build_frame(x, 0.6 * factor + rng.standard_normal(row_count))


def test_strong_signal_gets_exactly_the_relaxed_lasso():
    actual = shortlist.select(textbook(), "y", **QUICK)
    expected = shortlist.select(textbook(), "y", penalty="relaxed_lasso", **QUICK)
    assert actual.selection.signal.kind is SignalKind.STRONG
    pd.testing.assert_series_equal(actual.coefficients, expected.coefficients)


@pytest.mark.slow
def test_sparse_signal_among_many_columns_gets_the_relaxed_lasso():
    x, _ = simulate_arrays(100, 500)
    result = shortlist.select(x, 0.8 * x[:, :2].sum(axis=1) + np.random.default_rng(1).standard_normal(100), **QUICK)
    assert result.selection.signal.kind is SignalKind.SPARSE
    assert result.selected == ["x0", "x1"]


@pytest.mark.slow
def test_weak_dense_signal_gets_a_short_list_that_predicts_new_rows():
    result = shortlist.select(simulate_dense_signal(100), "y", **QUICK)
    new_rows = simulate_dense_signal(2000, seed=1)
    r2 = 1 - np.mean((new_rows["y"] - result.predict(new_rows)) ** 2) / new_rows["y"].var()
    assert result.selection.signal.kind is SignalKind.WEAK
    assert 3 <= len(result.selected) <= 25
    assert np.mean([int(name[1:]) < 80 for name in result.selected]) > 0.7
    assert r2 > 0.5 * 0.36 / 1.36


@pytest.mark.slow
def test_weak_signal_list_does_not_depend_on_the_seed_or_the_row_order():
    frame = simulate_dense_signal(100)
    expected = shortlist.select(frame, "y", **QUICK)
    actual = shortlist.select(frame.sample(frac=1, random_state=0), "y", seed=5, **QUICK)
    assert_allclose(actual.coefficients, expected.coefficients, atol=1e-6)


@pytest.mark.slow
def test_noise_gives_an_empty_list_with_candidates_further_down_the_path():
    rng = np.random.default_rng(3)
    result = shortlist.select(rng.standard_normal((80, 200)), rng.standard_normal(80), **QUICK)
    assert result.global_p_value > 0.1
    assert result.selection.signal.kind is SignalKind.UNDETECTED
    assert result.selected == []
    assert result.at(result.cv["lambda"][10]).selected != []


@pytest.mark.slow
def test_wide_fit_equals_an_elastic_net_on_the_reference_with_a_rescaled_refit():
    frame = simulate_dense_signal(100)
    result = shortlist.select(frame, "y", **QUICK)
    x = frame.drop(columns="y").to_numpy()
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    reference = result.selection.signal.reference
    models = Ridge(100 * reference.ridge_l2), Lasso(reference.lasso_lambda, tol=1e-12)
    target = np.mean([model.fit(z, frame["y"]).predict(z) for model in models], axis=0)
    strength = result.lambda_ + WIDE_L2
    is_selected = ElasticNet(strength, l1_ratio=result.lambda_ / strength, tol=1e-12).fit(z, target).coef_ != 0
    direction = Ridge(100 * WIDE_L2).fit(z[:, is_selected], target).predict(z[:, is_selected])[:, None]
    assert result.selected == frame.columns[:-1][is_selected].tolist()
    assert_allclose(result.predict(frame), LinearRegression().fit(direction, target).predict(direction), atol=1e-6)


@pytest.mark.slow
def test_forced_variable_is_not_shrunk_and_brings_in_no_proxies():
    frame = simulate_dense_signal(100)
    frame["y"] += 3 * frame["x399"]
    frame["x398"] = frame["x399"] + frame["x398"] / 3
    result = shortlist.select(frame, "y", keep=["x399"], **QUICK)
    assert result.selection.signal.kind is SignalKind.WEAK
    assert "x398" not in result.selected
    assert result.at(1e6).coefficients["x399"] == pytest.approx(np.polyfit(frame["x399"], frame["y"], 1)[0])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_fitted_means_match_the_observed_means(family):
    frame = build_frame(*simulate_arrays(120, 15, family))
    result = shortlist.select(frame, "y", family=family, penalty="preconditioned_lasso", **QUICK)
    observed = pd.get_dummies(frame["y"]) if family == "multinomial" else frame["y"]
    assert "x0" in result.selected
    assert_allclose(np.mean(result.predict(frame), axis=0), np.mean(observed, axis=0), atol=1e-3)


@pytest.mark.slow
def test_integer_weights_give_the_path_of_repeated_rows():
    frame = build_frame(*simulate_arrays(60, 8, "binomial"), folds=3)
    counts = np.random.default_rng(0).integers(1, 4, 60)
    choices = {"penalty": "preconditioned_lasso", "fold_column": "fold", "shapes": False, "undo": "all"}
    weighted = shortlist.select(frame.assign(count=counts), "y", weights="count", **choices).selection
    repeated = shortlist.select(frame.loc[frame.index.repeat(counts)], "y", **choices).selection
    solver = repeated.solver
    (expected,) = solver.fit_paths(solver.all_folds[None], weighted.curve.penalty, weighted.curve.lambdas[5:20])
    assert_allclose(weighted.curve.path.take_lambdas(slice(5, 20)).slopes, expected.slopes, atol=1e-4)


def test_table_too_large_for_a_reference_gets_the_relaxed_lasso_or_an_error(monkeypatch):
    monkeypatch.setattr(automatic_penalty, "MAX_REFERENCE_CELLS", 100)
    frame = simulate_dense_signal(100)
    assert shortlist.select(frame, "y", **QUICK).selection.curve.penalty.kind.name == "relaxed_lasso"
    with raises_input_error("reference_model_too_large", "100 rows", "400 columns"):
        shortlist.select(frame, "y", penalty="preconditioned_lasso", **QUICK)


def simulate_random_walks():
    walks = np.random.default_rng(0).standard_normal((200, 21)).cumsum(axis=0)
    return build_frame(walks[:, 1:], walks[:, 0]).assign(day=np.arange(200))


def test_unrelated_random_walks_get_an_empty_list():
    result = shortlist.select(simulate_random_walks(), "y", time="day", shapes=False)
    assert result.selection.signal.kind is SignalKind.UNDETECTED
    assert result.selected == []


def test_list_from_unrelated_random_walks_under_a_named_penalty_is_labelled_unproven():
    result = shortlist.select(simulate_random_walks(), "y", time="day", shapes=False, penalty="lasso", rule="min")
    assert is_selection_unproven(result.selection)


def test_random_walk_that_drives_the_outcome_is_selected():
    frame = simulate_random_walks()
    frame["y"] = frame["x3"] + np.random.default_rng(1).standard_normal(200)
    assert shortlist.select(frame, "y", time="day", shapes=False).selected == ["x3"]


def test_predictor_of_a_seasonal_outcome_is_selected():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((120, 5))
    x[:, 2] = np.cos(2 * np.pi * (np.arange(120) + 0.5) / 12)
    frame = build_frame(x, 5 * x[:, 2] + rng.standard_normal(120)).assign(month=np.arange(120))
    assert shortlist.select(frame, "y", time="month", shapes=False).selected == ["x2"]


def test_empty_model_is_not_scored_with_a_variable_that_only_the_folds_select():
    # The spread falls in the last rows, so each expanding window has a larger λ_max than the whole table.
    rng = np.random.default_rng(0)
    x = rng.standard_normal((400, 3))
    x[-20:] *= 0.01
    frame = build_frame(x, 2 * x[:, 0] + rng.standard_normal(400)).assign(day=np.arange(400))
    result = shortlist.select(frame, "y", time="day", shapes=False, rule="1se")
    assert result.cv["mean"].iloc[0] == pytest.approx(frame["y"][200:].var(), rel=0.15)
    assert result.selected == ["x0"]


@pytest.mark.slow
@pytest.mark.parametrize(("p_value", "is_shortest"), [(0.04, False), (0.08, True)])
def test_marginal_evidence_in_a_wide_table_gets_the_shortest_list(p_value, is_shortest, monkeypatch):
    monkeypatch.setattr(PreparedDesign, "global_p_value", p_value)
    result = shortlist.select(simulate_dense_signal(100), "y", **QUICK)
    assert (len(result.selected) == result.cv["n_selected"].replace(0, np.nan).min()) == is_shortest
