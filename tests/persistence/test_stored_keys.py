"""The literal keys of recipe.json, model.json and result.json, which no rename in the code may change."""

import json

import numpy as np
import pytest

from export.fixtures import select_quickly
from shortlist.families import FAMILIES
from shortlist.messages.notes import SettingsHint, SettingsQuestion
from shortlist.messages.repairs import Repair
from shortlist.model.prediction_intervals import ConformalIntervals
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import serialize_recipe
from shortlist.persistence.result_json import _serialize_hint
from shortlist.terms import TERM_TYPES

SETTINGS_KEYS = (
    "target family event log_outcome exposure duration entry strata competing trials order power weights frequency "
    "group time fixed_effects where holdout "
    "holdout_levels holdout_from exclude keep include categories words derive split normalize missing_in "
    "reference ordered variable_groups pool_below shapes "
    "winsorize downweight straight curved pairs no_pairs increasing decreasing "
    "goal penalty l1_ratio measure lambdas folds repeats "
    "fold_column seed rule max_variables at_lambda by compare_with horizons "
    "anticipated_r2 anticipated_c points_to_double base_score base_odds reading"
)
READING_KEYS = (
    "encoding separator decimal header_row sheet missing_codes column_types transpose day_first keep_all_rows "
    "skip_hidden_rows join join_on join_suffix join_options undo"
)
NUMBER_TERM = {"kind": "number", "names": ["a"], "dates": ["a"], "limits": {"a": [-2.0, -1.0, 1.0, 2.0]}}
CATEGORY_TERM = {"kind": "category", "name": "b", "levels": ["x", "y"], "pooled": {"X": "y"}, "others": "y"}
STORED_TERMS = [
    NUMBER_TERM,
    CATEGORY_TERM,
    CATEGORY_TERM | {"kind": "fixed_effect", "pooled": {}, "others": None},
    {"kind": "sparse", "names": ["c"]},
    {"kind": "word", "name": "d", "vocabulary": ["red"], "pairs": True},
    {
        "kind": "curve",
        "name": "e",
        "span": [0.0, 3.0],
        "fill": 1.5,
        "knots": [0.0, 3.0, 1.0],
        "blank": True,
        "date": False,
        "mix": [[0.1, 0.2, 0.3, 0.4]],
    },
    {
        "kind": "monotone_curve",
        "name": "f",
        "span": [0.0, 3.0],
        "fill": 1.5,
        "knots": [0.0, 3.0, 1.0],
        "blank": True,
        "date": False,
        "mix": [],
    },
    {
        "kind": "product",
        "factors": [
            {"term": term, "weights": [1.0], "typical": 0.5, "span": [0.0, 1.0], "centre": 0.25}
            for term in (NUMBER_TERM, CATEGORY_TERM)
        ],
        "span": [-1.0, 1.0],
    },
]


def join_keys(mapping):
    """Return the keys of `mapping` in order, separated by spaces."""
    return " ".join(mapping)


def test_every_term_kind_has_a_stored_example():
    assert {term["kind"] for term in STORED_TERMS} == set(TERM_TYPES)


@pytest.mark.parametrize("expected", STORED_TERMS, ids=lambda term: term["kind"])
def test_term_round_trips_with_literal_keys(expected):
    actual = TERM_TYPES[expected["kind"]].from_json(expected).to_json()
    assert json.dumps(actual) == json.dumps(expected)


def test_prediction_intervals_round_trip_with_literal_keys():
    expected = {"predictions": [1.0], "sizes": [2.0], "low": [-1.0, -2.0, -3.0], "high": [1.0, 2.0, 3.0], "floor": 0.0}
    assert json.dumps(ConformalIntervals.from_json(expected).to_json()) == json.dumps(expected)


def test_family_parameters_round_trip_with_literal_keys():
    stored = {"classes": ("a", "b", "c"), "power": 1.25, "written": "percent"}
    expected_keys = {"multinomial": ["classes"], "ordinal": ["classes"], "tweedie": ["power"], "share": ["written"]}
    for name, family in FAMILIES.items():
        assert family.replace_parameters(**stored).parameters == {
            key: stored[key] for key in expected_keys.get(name, [])
        }


def test_recipe_has_literal_keys(result):
    recipe = json.loads(serialize_recipe(result.analysis))
    assert join_keys(recipe) == "format version settings repairs found versions data"
    assert join_keys(recipe["settings"]) == SETTINGS_KEYS
    assert join_keys(recipe["settings"]["reading"]) == READING_KEYS
    assert join_keys(recipe["found"]) == "lambda selected"
    assert join_keys(recipe["data"]) == "name fingerprint"
    assert join_keys(recipe["data"]["fingerprint"]) == "rows columns"


def test_model_has_literal_keys(result):
    model = json.loads(serialize_model(result.analysis))
    assert join_keys(model) == (
        "format version outcome exposure roles identifiers level_types form missing_codes missing_in transforms terms "
        "columns units means sds penalized refit covariance inputs performance training distributions forced"
    )
    assert join_keys(model["outcome"]) == "name family event"
    assert join_keys(model["form"]) == "encoding separator decimal day_first transpose undo learned"
    assert join_keys(model["penalized"]) == "intercept slopes smearing intervals"
    assert join_keys(model["refit"]) == "intercept slopes smearing intervals"
    assert join_keys(model["training"]) == "count twins sums"


def test_result_has_literal_keys(result):
    content = result.to_dict()
    assert join_keys(content) == (
        "format version outcome family event rows candidates selected global_p_value unproven summary levels "
        "interactions outliers set_aside penalty signal l1_ratio lambda lambda_min lambda_1se intercept coefficients "
        "refit refit_table evidence assumption separates substitutes constraints "
        "stability false_picks performance risk_groups "
        "confusion validation boosting ridge worth deciding_rows holdout cv notes repairs hints unavailable settings"
    )
    assert join_keys(content["settings"]) == SETTINGS_KEYS
    assert join_keys(content["refit"]) == "intercept coefficients"
    assert join_keys(content["refit_table"]["area"]) == "coefficient se statistic p ci_low ci_high"
    assert join_keys(content["summary"]["area"]) == (
        "selected forced kind shape model contrast estimate ci_low ci_high p_adjusted q_value q_univariable "
        "frequency verdict group note"
    )
    assert join_keys(content["levels"][0]) == ("variable contrast value against rows estimate ci_low ci_high passes")
    assert join_keys(content["evidence"]["area"]) == ("estimate se df ci_low ci_high p_adjusted verdict note selected")
    assert join_keys(content["stability"]["area"]) == ("frequency verdict selected stand_ins joint_frequency")
    assert join_keys(content["worth"]["area"]) == ("error_with error_without increase se suspicious")
    assert join_keys(content["cv"][0]) == ("lambda mean se n_selected")


@pytest.mark.slow
def test_class_separation_has_literal_keys(houses):
    price_band = np.array(["low", "middle", "high"])[np.searchsorted([240, 300], houses["price"])]
    content = select_quickly(houses.assign(price=price_band), "price", family="multinomial", shapes=False).to_dict(
        trust=False
    )
    assert join_keys(content["separates"]["area"]) == "contrast leaning tested pairs"


def test_hints_repairs_and_questions_have_literal_keys():
    arguments = ("kind", "message", "action", {"seed": 1}, True)
    expected = {"kind": "kind", "message": "message", "action": "action", "change": {"seed": 1}, "urgent": True}
    assert _serialize_hint(SettingsHint(*arguments)) == expected
    assert _serialize_hint(Repair(*arguments, ("age",))) == expected | {"columns": ("age",)}
    assert _serialize_hint(SettingsQuestion(*arguments, (SettingsHint(*arguments),))) == expected | {
        "others": [expected]
    }
