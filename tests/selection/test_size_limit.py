"""`max_variables` under the automatic penalty, where a best subset replaces the larger models of the path."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from statsmodels.formula.api import ols

import shortlist
from assertions import raises_input_error
from shortlist.report.charts.tuning import plot_coefficient_paths
from simulate import build_frame, simulate_arrays, simulate_mixed_table

pytestmark = pytest.mark.slow

LINEAR_SETTINGS = {"shapes": False, "repeats": 1}


def simulate_proxy_table():
    """Return a table where `y` depends on x0, x1 and x3, and the Lasso selects x2, a proxy of x0 + x1, first."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((300, 8))
    x[:, 2] = x[:, 0] + x[:, 1] + 0.7 * x[:, 2]
    return build_frame(x, x[:, 0] + x[:, 1] + 0.4 * x[:, 3] + 0.5 * rng.standard_normal(300))


def fit_best_least_squares(x, y, size):
    """Return the columns of the best subset of `size` by exhaustive search, and its fit."""
    fits = [(list(s), LinearRegression().fit(x[:, s], y)) for s in combinations(range(x.shape[1]), size)]
    return max(fits, key=lambda pair: pair[1].score(x[:, pair[0]], y))


FRAME = simulate_proxy_table()


@pytest.fixture(scope="module")
def result():
    return shortlist.select(FRAME, "y", max_variables=2, **LINEAR_SETTINGS)


def test_automatic_penalty_finds_the_best_pair_and_an_explicit_one_keeps_its_path(result):
    assert result.selected == ["x0", "x1"]
    on_path = shortlist.select(FRAME, "y", penalty="relaxed_lasso", max_variables=2, **LINEAR_SETTINGS)
    assert "x2" in on_path.selected
    assert on_path.selection.curve.subset_size is None


def test_model_and_variable_table_are_those_of_the_subset(result):
    columns = FRAME[result.selected]
    expected = LinearRegression().fit(columns, FRAME["y"])
    np.testing.assert_allclose(result.predict(FRAME), expected.predict(columns), atol=1e-6)
    variables = result.selection.variables
    assert sorted(variables.index[variables["status"] == "selected"]) == result.selected
    assert variables.loc["x3", "status"] == "over the size limit"
    np.testing.assert_allclose(variables.loc[result.selected, "coefficient"], expected.coef_, rtol=1e-6)


def test_cross_validation_repeats_the_search_in_each_fold():
    x, y = simulate_arrays(200, 6, seed=1)
    y = x.sum(axis=1) + 0.1 * y  # similar effects, so that the folds choose different pairs
    frame = build_frame(x, y, folds=5)
    selection = shortlist.select(frame, "y", max_variables=2, fold_column="fold", shapes=False).selection
    errors = []
    subsets = set()
    for fold in range(5):
        is_test = frame["fold"].to_numpy() == fold
        columns, fit = fit_best_least_squares(x[~is_test], y[~is_test], 2)
        errors.append(np.mean((y[is_test] - fit.predict(x[is_test][:, columns])) ** 2))
        subsets.add(tuple(columns))
    assert len(subsets) > 1
    assert selection.curve.mean[selection.lambda_index] == pytest.approx(np.mean(errors), rel=1e-6)


def test_changing_the_limit_equals_a_new_fit(result):
    unlimited = shortlist.select(FRAME, "y", **LINEAR_SETTINGS)
    unlimited_chart = plot_coefficient_paths(unlimited.analysis)
    for start, expected in ((unlimited, result), (result, unlimited)):
        analysis = start.analysis.with_settings(expected.settings)
        assert analysis.selection.selected == expected.selected
        np.testing.assert_array_equal(analysis.selection.cv, expected.cv)
    limited_chart = plot_coefficient_paths(unlimited.analysis.with_settings(result.settings))
    assert str(limited_chart) != str(unlimited_chart)


def test_rule_keeps_the_limit_and_manual_lambda_overrides_it(result):
    assert result.at("min").selected == result.selected
    assert {"x0", "x1", "x3"} <= set(result.at(result.lambda_).selected)
    assert result.at(result.lambda_).at("1se").selected == result.selected


@pytest.mark.slow
def test_resampling_checks_repeat_the_search(result):
    stability = result.part("stability")
    assert stability.mean_size == 2
    assert stability.table.loc[result.selected, "frequency"].min() > 0.9
    importance = result.part("worth")
    assert sorted(importance.index) == result.selected
    assert (importance["increase"] > 0.3).all()
    assert result.part("deciding_rows").empty
    best_pair_r2 = LinearRegression().fit(FRAME[result.selected], FRAME["y"]).score(FRAME[result.selected], FRAME["y"])
    assert result.performance["r2"] == pytest.approx(best_pair_r2, abs=0.01)


def test_estimator_selects_the_subset():
    estimator = shortlist.ShortlistCV(max_variables=2, **LINEAR_SETTINGS).fit(FRAME.drop(columns="y"), FRAME["y"])
    assert estimator.get_feature_names_out().tolist() == ["x0", "x1"]


@pytest.mark.slow
def test_categories_missing_values_and_forced_variables():
    frame = simulate_mixed_table()
    imputed = frame.fillna({"age": frame["age"].mean()})
    pairs = combinations(["size", "age", "noise", "region", "member"], 2)
    expected = min(pairs, key=lambda pair: ols(f"y ~ colour + {' + '.join(pair)}", imputed).fit().aic)
    selected = shortlist.select(frame, "y", max_variables=3, keep=["colour"], **LINEAR_SETTINGS).selected
    assert set(selected) == {"colour", *expected}
    assert shortlist.select(frame, "y", max_variables=1, keep=["colour"], repeats=1).selected == ["colour"]
    with raises_input_error("max_variables_unattainable", "`keep`"):
        shortlist.select(frame, "y", max_variables=1, keep=["colour", "noise"], repeats=1)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial", "ordinal"])
def test_weak_signal_is_searched_on_the_reference(family):
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(100)
    x = rng.standard_normal((100, 200))
    x[:, :80] += 0.5 * factor[:, None]
    y = factor + rng.standard_normal(100)
    if family != "gaussian":
        y = np.digitize(y, [0] if family == "binomial" else [-0.7, 0.7])
    limited = shortlist.select(build_frame(x, y), "y", family=family, max_variables=3, **LINEAR_SETTINGS)
    assert limited.selection.curve.penalty.kind.is_preconditioned
    assert limited.selection.curve.subset_size == len(limited.selected) == 3
    assert all(int(name[1:]) < 80 for name in limited.selected)
    assert np.isfinite(np.asarray(limited.predict(build_frame(x, y)))).all()
