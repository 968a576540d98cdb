"""The q-values of every candidate."""

import altair as alt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.stats.multitest import multipletests

import shortlist
from shortlist.report.charts import volcano
from shortlist.report.charts.catalog import build_chart
from shortlist.report.charts.style import inline_datasets
from simulate import build_frame, simulate_arrays

SIGNALS = [f"x{j}" for j in range(5)]


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **{"penalty": "lasso", "shapes": False, "repeats": 1, "folds": 3} | choices)


def compute_rates(frame, **choices):
    return run_selection(frame, **choices).part("false_discovery").table


def test_tall_q_values_are_benjamini_hochberg_on_the_full_fit_without_forced_variables():
    x, y = simulate_arrays(2000, 12)
    result = run_selection(build_frame(x, y + 0.08 * x[:, 6]), keep=["x0"])
    rates = result.part("false_discovery")
    table = rates.table
    assert rates.uses_full_model
    assert table.index.tolist() == [f"x{j}" for j in range(1, 12)]
    expected = sm.OLS(y + 0.08 * x[:, 6], sm.add_constant(x)).fit().pvalues[2:]
    assert_allclose(table["p_value"], expected, atol=0.03)
    for p_column, q_column in (("p_value", "q_value"), ("p_univariable", "q_univariable")):
        assert_allclose(table[q_column], multipletests(table[p_column], method="fdr_bh")[1])
        assert result.summary.at["x1", q_column] == table.at["x1", q_column]
        assert np.isnan(result.summary.at["x0", q_column])


@pytest.mark.slow
def test_weak_effects_are_found_at_the_nominal_rate():
    proportions = []
    powers = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.standard_normal((100, 50))
        is_discovery = (
            compute_rates(build_frame(x, 0.4 * x[:, :5].sum(axis=1) + rng.normal(size=100)))["q_value"] < 0.05
        )
        proportions.append(is_discovery.drop(SIGNALS).sum() / max(is_discovery.sum(), 1))
        powers.append(is_discovery[SIGNALS].mean())
    assert np.mean(proportions) < 0.12  # two standard errors above 5%
    assert np.mean(powers) > 0.5  # the full fit finds 30%


def test_correlate_is_a_univariable_discovery_but_not_a_conditional_one():
    x, y = simulate_arrays(100, 300)
    x[:, 9] = 0.9 * x[:, 0] + 0.44 * x[:, 9]
    table = compute_rates(build_frame(x, y))
    assert table.at["x9", "q_univariable"] < 0.01
    assert table.index[table["q_value"] < 0.01].tolist() == SIGNALS
    assert table.notna().all(axis=None)


def test_q_values_depend_on_neither_the_seed_nor_lambda():
    frame = build_frame(*simulate_arrays(80, 200, rho=0.5))
    pd.testing.assert_frame_equal(compute_rates(frame), compute_rates(frame, seed=5, max_variables=1))


def test_separating_genes_have_small_univariable_q_values():
    rng = np.random.default_rng(0)
    y = np.arange(150) < 30
    x = rng.standard_normal((150, 300))
    x[:, :40] += 6 * y[:, None]
    q_values = compute_rates(build_frame(x, y))["q_univariable"]
    assert q_values[:40].max() < 1e-5
    assert (q_values[40:] < 0.05).sum() <= 5


@pytest.mark.slow
def test_volcano_plot_keeps_the_selected_and_the_leading_candidates_when_thinned(monkeypatch):
    monkeypatch.setattr(volcano, "MAX_POINTS", 40)
    result = run_selection(build_frame(*simulate_arrays(80, 200)))
    p_values = result.part("false_discovery").table["p_univariable"]
    spec = build_chart(result.analysis, "volcano").spec
    alt.LayerChart.from_dict(inline_datasets(spec))
    other_points, selected_points = (spec["datasets"][name].set_index("name") for name in ("rows0", "rows1"))
    assert set(selected_points.index) == set(result.selected)
    assert len(other_points) <= 40
    assert set(p_values.nsmallest(20).index) <= {*other_points.index, *selected_points.index}
    assert_allclose(10 ** -other_points["significance"], p_values[other_points.index])


def simulate_null_outcome(case, rng, noise):
    """Return the columns and keywords of an outcome of type `case` that depends only on `noise`."""
    match case:
        case "binomial":
            return {"y": noise > 0.8}, {}
        case "poisson":
            return {"y": rng.poisson(np.exp(noise))}, {"family": "poisson"}
        case "gamma":
            return {"y": rng.gamma(2, np.exp(noise / 2))}, {"family": "gamma"}
        case "cox":
            return {"y": rng.random(len(noise)) < 0.7, "days": np.exp(noise)}, {"duration": "days"}
        case "multinomial" | "ordinal":
            return {"y": np.digitize(noise, [-0.5, 0.5])}, {"family": case}
        case "weights":
            return {"y": noise, "w": rng.lognormal(size=len(noise))}, {"weights": "w"}
        case "group":
            return {"y": noise, "g": np.arange(len(noise)) // 8}, {"group": "g"}
        case _:
            return {"y": noise, "t": np.arange(len(noise))}, {"time": "t"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", ["binomial", "poisson", "gamma", "cox", "multinomial", "ordinal", "weights", "group", "time"]
)
def test_null_p_values_keep_their_level(case):
    rng = np.random.default_rng(0)
    values = rng.standard_normal((160, 1001))
    if case == "group":
        values = 0.5 * values + values[np.arange(160) // 8]
    elif case == "time":
        values = lfilter([1], [1, -0.8], values, axis=0)
    outcome_columns, choices = simulate_null_outcome(case, rng, values[:, -1])
    table = compute_rates(pd.DataFrame(values[:, :-1]).add_prefix("x").assign(**outcome_columns), **choices)
    assert 0.005 < (table["p_univariable"] < 0.05).mean() < 0.07  # three standard errors above 5%
    assert table[["q_value", "q_univariable"]].min(axis=None) > 0.01
