"""The Ridge baseline on the outer folds of nested cross-validation."""

import numpy as np
import pytest
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shortlist
from shortlist.design.row_structure import RowStructure
from shortlist.validation import ridge_baseline
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays

pytestmark = pytest.mark.slow


def run_selection(frame, **choices):
    return shortlist.select(frame, "y", **TEXTBOOK_SETTINGS | {"repeats": 1, "folds": 3} | choices)


def simulate_dense_signal(row_count, column_count):
    """Return a frame in which every column is a noisy measurement of the factor that determines `y`."""
    rng = np.random.default_rng(0)
    factor = rng.standard_normal(row_count)
    x = 0.4 * factor[:, None] + rng.standard_normal((row_count, column_count))
    return build_frame(x, 50 * (factor + 0.5 * rng.standard_normal(row_count)), folds=3)


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [20, 150])
def test_rmse_matches_sklearn_leave_one_out_ridge(column_count):
    frame = simulate_dense_signal(90, column_count)
    pipeline = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 60)))
    predictions = cross_val_predict(pipeline, frame.filter(like="x"), frame["y"], cv=PredefinedSplit(frame["fold"]))
    expected_rmse = np.sqrt(np.mean((frame["y"] - predictions) ** 2))
    assert run_selection(frame, fold_column="fold").part("ridge")["rmse"] == pytest.approx(expected_rmse, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [8, 120])
@pytest.mark.parametrize("family", ["binomial", "poisson", "gamma", "cox", "multinomial", "ordinal", "share"])
def test_every_family_has_a_baseline_under_100_rows(family, column_count):
    x, y = simulate_arrays(90, 8, family)
    x = np.tile(x, column_count // 8) + 0.3 * np.random.default_rng(1).standard_normal((90, column_count))
    if family == "cox":
        result = run_selection(build_frame(x, y[:, 1]).assign(t=y[:, 0]), duration="t")
    elif family == "share":
        result = run_selection(build_frame(x, np.round(12 * y)).assign(n=12), trials="n")
    else:
        result = run_selection(build_frame(x, y), family=family)
    ridge = result.part("ridge")
    name = result.selection.family.metric_names[0]
    assert result.selection.family.name == family
    assert result.part("boosting") is None
    assert ridge[name] > result.performance[f"baseline_{name}"] + 0.05
    assert ridge["lead"] == pytest.approx(ridge[name] - result.performance[name])


def test_penalty_for_grouped_rows_does_not_fit_the_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(180) // 6
    x = rng.standard_normal((30, 20))[groups] + 0.05 * rng.standard_normal((180, 20))
    frame = build_frame(x, rng.standard_normal(30)[groups] + 0.3 * rng.standard_normal(180)).assign(site=groups)
    assert run_selection(frame, group="site").part("ridge")["r2"] > -0.25


@pytest.mark.slow
def test_penalty_from_a_row_sample_is_as_accurate(monkeypatch):
    frame = simulate_dense_signal(900, 100)
    expected = run_selection(frame).part("ridge")["r2"]
    monkeypatch.setattr(ridge_baseline, "MAX_TUNING_MULTIPLICATIONS", 1)
    assert run_selection(frame).part("ridge")["r2"] == pytest.approx(expected, abs=0.02)


def test_row_sample_has_every_stratum():
    strata = np.repeat([0, 1, 2], [501, 2, 497])
    rows = ridge_baseline._sample_rows(RowStructure(1000, strata), 100)
    assert np.bincount(strata[rows]) == pytest.approx([50, 1, 50], abs=1)
    assert set(strata[rows]) == {0, 1, 2}


@pytest.mark.slow
def test_baseline_is_skipped_for_ridge_and_above_the_size_limit(monkeypatch):
    frame = simulate_dense_signal(60, 10)
    assert run_selection(frame, penalty="ridge").part("ridge") is None
    monkeypatch.setattr(ridge_baseline, "MAX_PARAMETERS", 9)
    assert run_selection(frame).part("ridge") is None
