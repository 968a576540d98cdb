"""`ordered`: where the order comes from, the reference level, and the test for trend."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import shortlist
from assertions import raises_input_error
from shortlist.analysis.analysis import EFFECT_CURVES
from shortlist.api import select_from_table
from shortlist.detection.ordered_predictors import infer_predictor_order
from shortlist.detection.resolve import prepare_design
from shortlist.io.loading import load_table
from shortlist.persistence.recipe import read_recipe, serialize_recipe
from shortlist.settings import Settings

DOSES = ["none", "mild", "moderate", "severe"]
TREES = ["oak", "elm", "yew", "ash"]


@pytest.fixture(scope="module")
def frame():
    """The third level of 'dose' is the most frequent. 'tree' and 'code' are the same column under other labels."""
    rng = np.random.default_rng(0)
    ranks = rng.choice(4, 300, p=[0.15, 0.25, 0.4, 0.2])
    x = rng.normal(size=len(ranks))
    y = 0.6 * ranks + x + rng.normal(size=len(ranks))
    return pd.DataFrame({"dose": np.take(DOSES, ranks), "tree": np.take(TREES, ranks), "code": ranks, "x": x, "y": y})


def select_with(frame, name, **choices):
    return shortlist.select(frame[[name, "x", "y"]], "y", shapes=False, repeats=1, folds=3, **choices)


def get_levels(result):
    return list(result.analysis.selection.design.encoding.categorical_terms[0].levels)


@pytest.mark.parametrize("is_binary", [False, True])
def test_trend_matches_linear_polynomial_contrast(frame, is_binary):
    frame = frame.assign(y=(frame["y"] > 1).astype(int)) if is_binary else frame
    model = (smf.logit if is_binary else smf.ols)("y ~ C(code, Poly) + x", frame)
    fit = model.fit(disp=0) if is_binary else model.fit()
    term = "C(code, Poly).Linear"
    trend = select_with(frame, "dose").trend_tests.loc["dose"]
    # The polynomial's scores are the centered ranks, divided by their norm.
    expected = np.array([fit.params[term], *fit.conf_int().loc[term]]) / np.sqrt(5)
    assert trend[["estimate", "ci_low", "ci_high"]].tolist() == pytest.approx(expected, rel=1e-5)
    assert trend["p"] == pytest.approx(fit.pvalues[term], rel=1e-4, abs=0)


def test_known_scale_sets_reference_and_order_until_undone(frame):
    result = select_with(frame, "dose")
    assert result.part("summary").levels["contrast"].tolist() == [f"{level} against none" for level in DOSES[1:]]
    assert result.analysis.run_check(EFFECT_CURVES).variables["dose"].points["value"].tolist() == DOSES
    (repair,) = result.repairs
    undone = select_with(frame, "dose", **repair.change)
    assert get_levels(undone)[0] == "moderate"
    assert undone.trend_tests.empty
    np.testing.assert_allclose(undone.predict(frame), result.predict(frame), atol=1e-4)


def test_ordered_dtype_gives_the_order(frame):
    frame = frame.assign(tree=pd.Categorical(frame["tree"], TREES, ordered=True))
    assert select_with(frame, "tree").trend_tests.at["tree", "levels"] == tuple(TREES)


def test_stored_codes_give_the_order_but_no_trend(frame):
    table = load_table(frame[["tree", "x", "y"]])
    table = replace(table, value_codes={"tree": {level: float(code) for code, level in enumerate(TREES)}})
    result = select_from_table(table, Settings(target="y", shapes=False, repeats=1, folds=3))
    assert get_levels(result) == TREES
    assert result.trend_tests.empty


def test_numeric_codes_become_levels(frame):
    assert get_levels(select_with(frame, "code", ordered={"code": [3, 2, 1, 0]})) == ["3", "2", "1", "0"]


def test_reference_does_not_change_the_trend(frame):
    result = select_with(frame, "tree", ordered={"tree": TREES}, reference={"tree": "yew"})
    assert get_levels(result) == ["yew", "oak", "elm", "ash"]
    assert result.trend_tests["estimate"].item() == pytest.approx(
        select_with(frame, "dose").trend_tests["estimate"].item()
    )


def test_missing_and_unknown_levels_are_last_and_outside_the_trend(frame):
    dose = frame["dose"].mask(frame.index < 20).mask(frame.index >= 280, "Don't know")
    result = select_with(frame.assign(dose=dose), "dose")
    assert get_levels(result)[:4] == DOSES
    assert result.trend_tests.at["dose", "levels"] == tuple(DOSES)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("20-50", ">50", "<=20"), ("<=20", "20-50", ">50")),
        (("stage 3", "stage 1", "stage 2"), ("stage 1", "stage 2", "stage 3")),
        (("40 mg", "5 mg", "10 mg"), ("5 mg", "10 mg", "40 mg")),
        (("site 3", "site 1", "site 2"), None),
        (("Q1", "Q2", "Q3", "Q4"), None),
        (("101", "205", "330"), None),
        (("00h", "01h", "02h"), None),
        (("high", "low"), None),
    ],
)
def test_order_is_inferred_only_from_ranks_and_amounts(labels, expected):
    assert infer_predictor_order(labels) == expected


def test_released_recipe_keeps_its_reference(frame):
    content = json.loads(serialize_recipe(select_with(frame, "dose").analysis)) | {"version": 2}
    settings = read_recipe(json.dumps(content).encode()).settings
    design = prepare_design(load_table(frame[["dose", "x", "y"]]), settings)
    assert design.encoding.categorical_terms[0].levels[0] == "moderate"


@pytest.mark.parametrize(
    ("ordered", "code"),
    [
        ({"tree": ["oak", "elm", "yew", "asch"]}, "unknown_ordered_level"),
        ({"y": ["a", "b"]}, "target_has_second_role"),
        ({"trees": TREES}, "column_not_found"),
    ],
)
def test_invalid_order_is_refused(frame, ordered, code):
    with raises_input_error(code):
        prepare_design(load_table(frame), Settings(target="y", ordered=ordered))
