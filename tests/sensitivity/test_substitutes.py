"""The unselected candidates that could replace a selected variable."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import shortlist
from shortlist.report.check_results import CheckResults
from shortlist.report.substitutes import build_substitutes_table
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

SIGNALS = [f"x{j}" for j in range(5)]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1, "folds": 3} | choices)


def simulate_table_with_substitutes(family="gaussian"):
    """Return a frame with two noisy copies of `x0`, and a categorical version of `x1`."""
    frame = build_frame(*simulate_arrays(400, 8, family, rho=0.3))
    noise = np.random.default_rng(1).standard_normal((400, 2))
    # Noise that is orthogonal to the outcome and the predictors cannot make the Lasso select a copy.
    noise = sm.OLS(noise, sm.add_constant(frame.to_numpy())).fit().resid.T
    return frame.assign(
        close=-frame["x0"] + 0.25 * noise[0],
        distant=frame["x0"] + 0.4 * noise[1],
        band=pd.qcut(frame["x1"], 4, labels=list("abcd")).astype(str),
    )


def test_figures_match_weighted_least_squares():
    frame = simulate_table_with_substitutes().assign(w=np.linspace(1, 3, 400))
    result = run_selection(frame, weights="w", lambdas=[0.3])
    assert result.selected == SIGNALS
    substitutes = result.part("substitutes")
    pairs = substitutes[["variable", "substitute"]].to_numpy().tolist()
    assert pairs == [["x0", "close"], ["x0", "distant"], ["x1", "band"]]

    def compute_r_squared(target, names):
        x = sm.add_constant(pd.get_dummies(frame[names], drop_first=True, dtype=float))
        return sm.WLS(target, x, frame["w"]).fit().rsquared

    eta = result.predict(frame)
    for row in substitutes.itertuples():
        others = [name for name in SIGNALS if name != row.variable]
        kept = compute_r_squared(eta, [*others, row.substitute])
        kept_without = compute_r_squared(eta, others)
        assert row.variance_kept == pytest.approx(kept)
        assert row.variance_kept_without == pytest.approx(kept_without)
        assert row.partial_correlation**2 == pytest.approx((kept - kept_without) / (1 - kept_without))
        assert row.correlation**2 == pytest.approx(compute_r_squared(frame[row.variable], [row.substitute]))


def test_table_has_one_row_for_each_replaceable_variable():
    result = run_selection(simulate_table_with_substitutes(), lambdas=[0.3], keep=["x1"])
    result.part("substitutes")
    table = build_substitutes_table(CheckResults.from_cache(result.analysis))
    assert [column.cells for column in table.format_columns()[:2]] == [["x0"], ["close; distant"]]


def test_only_selected_variable_has_substitutes():
    result = run_selection(simulate_table_with_substitutes()[["x0", "close", "x7", "y"]], lambdas=[1.0])
    (row,) = result.part("substitutes").itertuples()
    assert row.variance_kept_without == pytest.approx(0, abs=1e-9)
    assert row.variance_kept == pytest.approx(row.correlation**2)


@pytest.mark.slow
def test_multinomial_variable_has_substitutes():
    result = run_selection(simulate_table_with_substitutes("multinomial"), family="multinomial", lambdas=[0.1])
    variable, substitute = result.part("substitutes").iloc[0, :2]
    assert {variable, substitute} <= {"x0", "close", "distant"}


@pytest.mark.slow
def test_chance_correlations_rarely_give_a_substitute():
    # With 20 rows, most variables have a partial correlation of 0.7 with one of 1,000 independent candidates.
    results = [run_selection(build_frame(*simulate_arrays(20, 1000, seed=seed)), lambdas=[0.6]) for seed in range(5)]
    replaceable_count = sum(result.part("substitutes")["variable"].nunique() for result in results)
    assert replaceable_count <= 0.05 * sum(len(result.selected) for result in results)


@pytest.mark.parametrize("choices", [{"lambdas": [100.0]}, {"penalty": "ridge"}])
def test_empty_and_full_lists_have_no_substitutes(choices):
    result = run_selection(simulate_table_with_substitutes(), **choices)
    assert result.part("substitutes").empty
    assert build_substitutes_table(CheckResults.from_cache(result.analysis)) is None
