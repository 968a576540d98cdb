"""A selection with transforms: its estimates, and every way of applying it to raw rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from assertions import raises_input_error
from export.fixtures import round_trip_model, select_quickly
from shortlist.persistence.recipe import serialize_recipe
from transforms.tables import make_counts, make_option_lists

pytestmark = pytest.mark.slow
SETTINGS = {"split": ["bp", "modes"], "reference": {"region": "south"}, "shapes": False}


@pytest.fixture(scope="module")
def tables():
    """A raw table, and the model matrix from which its outcome was generated."""
    rng = np.random.default_rng(0)
    systolic = rng.integers(100, 170, 200)
    raw = pd.get_dummies(pd.DataFrame({"region": rng.choice(["north", "east", "south"], 200)}), dtype=int)
    raw["bp"] = [f"{high}/{low}" for high, low in zip(systolic, rng.integers(60, 95, 200), strict=True)]
    raw["modes"] = make_option_lists(rng, 200)
    matrix = pd.DataFrame(
        {
            "region=north": raw["region_north"],
            "region=east": raw["region_east"],
            "bp (systolic)": systolic,
            "modes: Bike": raw["modes"].str.contains("Bike").astype(int),
        }
    )
    return raw.assign(y=matrix @ [-4, 2, 0.1, 5] + rng.normal(size=200)), matrix


@pytest.fixture(scope="module")
def result(tables):
    return select_quickly(tables[0], "y", **SETTINGS)


def test_saved_refit_equals_least_squares_on_the_generating_columns(tables, result):
    raw, matrix = tables
    expected = sm.OLS(raw["y"], sm.add_constant(matrix)).fit()
    assert_allclose(result.refit.params[expected.params.index], expected.params)
    new_rows = raw.drop(columns="y").head(3).to_csv(index=False).encode()
    assert_allclose(round_trip_model(result, refit=True).predict(new_rows), expected.fittedvalues[:3])


def test_pipeline_takes_raw_rows(tables, result):
    assert_allclose(result.pipeline.predict(tables[0]), result.predict(tables[0]), atol=1e-3)


def test_recipe_replays_on_the_raw_table_without_differences(tables, result):
    with warnings.catch_warnings(action="error"):
        assert shortlist.replay(serialize_recipe(result.analysis), tables[0]).selected == result.selected


def test_estimator_supports_the_source_columns(tables):
    predictors = tables[0].drop(columns="y").assign(noise=np.random.default_rng(1).normal(size=200))
    estimator = shortlist.ShortlistCV(folds=4, repeats=1, **SETTINGS).fit(predictors, tables[0]["y"])
    assert estimator.get_support().tolist() == [True] * 5 + [False]


def test_depth_that_differs_by_outcome_is_a_question_and_normalization_removes_it():
    rng = np.random.default_rng(0)
    is_case = np.arange(80) % 2
    counts = make_counts(rng, rng.uniform(0.8, 1.2, 80) * (1 + is_case))
    counts["gene7"] *= 1 + is_case
    frame = counts.assign(case=is_case)
    with raises_input_error("depth_confounded", "`normalize`", "gene0..gene59") as error:
        select_quickly(frame, "case")
    normalize_fix, raw_fix = error.value.suggested_fixes
    assert len(select_quickly(frame, "case", shapes=False, **raw_fix.change).selected) > 1

    result = select_quickly(frame, "case", shapes=False, **normalize_fix.change)
    assert result.selected == ["gene7"]
    assert_allclose(round_trip_model(result).predict(5 * counts.head(1)), result.predict(counts)[:1])


def test_only_an_option_unseen_in_training_gives_a_warning(tables, result):
    new_rows = tables[0].head(3).assign(modes=["Bike;Ferry", "Walk;Tram", "Bus"])
    with pytest.warns(UserWarning, match="1 cell with a level unseen .* in 'modes'"):
        round_trip_model(result).predict(new_rows)
