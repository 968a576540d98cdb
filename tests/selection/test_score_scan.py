"""Score tests of every variable against one null model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse, stats
from statsmodels.multivariate.manova import MANOVA

import shortlist
from shortlist.design.row_source import InMemoryRowSource
from shortlist.families import FAMILIES
from shortlist.selection import score_scan
from shortlist.selection.null_model import NullModel
from shortlist.selection.score_scan import ScoreScan
from shortlist.solvers.problem import Problem
from simulate import TEXTBOOK_SETTINGS, build_frame


def scan_arrays(x, y, family="gaussian", cluster_codes=None):
    rows = InMemoryRowSource(Problem.from_arrays(x, y, FAMILIES[family]))
    if cluster_codes is not None:
        rows = rows.with_clusters(cluster_codes)
    return ScoreScan(rows, NullModel.from_controls(rows.problem, np.empty(0, np.int64)))


def scan_frame(frame, **choices):
    design = shortlist.select(frame, "y", **TEXTBOOK_SETTINGS, repeats=1, folds=3, **choices).selection.design
    null_model = NullModel.from_controls(design.problem, np.flatnonzero(design.blocks.forced))
    return design.variables, ScoreScan(design.source, null_model)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_model_p_values_equal_least_squares_f_tests_beside_a_forced_variable(rng):
    x = rng.standard_normal((80, 3))
    x[:, 1] += x[:, 0]
    frame = build_frame(x, x @ [1, 0.3, -0.2] + rng.standard_normal(80)).assign(site=rng.choice(list("abcd"), 80))
    names, scan = scan_frame(frame, keep=["x0"])
    actual = pd.Series(scan.compute_model_p_values(), names)
    null_fit = smf.ols("y ~ x0", frame).fit()
    for name in ("x1", "x2", "site"):
        fit = smf.ols(f"y ~ x0 + {name}", frame).fit()
        assert actual[name] == pytest.approx(fit.compare_f_test(null_fit)[1], rel=1e-6)
    assert np.isnan(actual["x0"])
    expected_correlation = np.corrcoef(null_fit.resid, smf.ols("x2 ~ x0", frame).fit().resid)[0, 1]
    assert scan.compute_correlations()[names.index("x2")] == pytest.approx(expected_correlation)


def test_multinomial_model_p_value_equals_one_way_anova(rng):
    classes = rng.choice(list("abcd"), 120, p=[0.1, 0.2, 0.3, 0.4])
    frame = build_frame(rng.standard_normal((120, 3)) + np.outer(classes == "a", [1, 0, 0]), classes)
    expected = MANOVA(pd.get_dummies(classes, drop_first=True, dtype=float), np.c_[np.ones(120), frame["x0"]]).mv_test()
    actual = scan_frame(frame)[1].compute_model_p_values()[0]
    assert actual == pytest.approx(stats.f_oneway(*(group for _, group in frame.groupby("y")["x0"])).pvalue, rel=1e-6)
    assert actual == pytest.approx(expected["x1"]["stat"].at["Pillai's trace", "Pr > F"], rel=1e-6)


def test_separating_marker_has_the_p_value_of_a_two_sample_t_test(rng):
    y = np.repeat([0.0, 1.0], 15)
    x = (10 * y + rng.standard_normal(30))[:, None]
    expected = stats.ttest_ind(x[:15, 0], x[15:, 0]).pvalue
    assert scan_arrays(x, y, "binomial").compute_p_values()[0] == pytest.approx(expected, rel=1e-4, abs=0)


def test_grouped_p_value_is_the_t_test_of_the_groups_scores(rng):
    groups = np.repeat(np.arange(12), 10)
    x, y = rng.standard_normal((2, 12))[:, groups] + 0.3 * rng.standard_normal((2, 120))
    group_scores = np.bincount(groups, (x - x.mean()) * (y - y.mean()))
    # The intercept takes one of the t-test's 11 degrees of freedom.
    t_statistic = stats.ttest_1samp(group_scores, 0).statistic * np.sqrt(10 / 11)
    actual = scan_arrays(x[:, None], y, cluster_codes=groups).compute_p_values()[0]
    assert actual == pytest.approx(2 * stats.t.sf(abs(t_statistic), 10))


def test_indicator_of_two_events_is_not_significant():
    y = (np.arange(200) < 10).astype(float)
    scan = scan_arrays((np.arange(200) < 2).astype(float)[:, None], y, "binomial")
    assert scan.compute_model_p_values()[0] < 1e-9
    assert scan.compute_p_values()[0] > stats.fisher_exact([[2, 0], [8, 190]]).pvalue


def test_sparse_columns_have_the_p_values_of_dense_ones(rng):
    x = rng.poisson(0.3, (100, 20)).astype(float)
    y = x[:, 0] + rng.standard_normal(100)
    assert_allclose(scan_arrays(sparse.csc_array(x), y).compute_p_values(), scan_arrays(x, y).compute_p_values())


def test_merging_units_hardly_changes_the_p_values(rng, monkeypatch):
    x = rng.standard_normal((5000, 20))
    scan = scan_arrays(x, 0.05 * x[:, 0] + x[:, 1] * rng.standard_normal(5000))
    expected = scan.compute_p_values()
    monkeypatch.setattr(score_scan, "MAX_UNIT_SCORES", 0)
    assert_allclose(stats.norm.isf(scan.compute_p_values() / 2), stats.norm.isf(expected / 2), rtol=0.1)
