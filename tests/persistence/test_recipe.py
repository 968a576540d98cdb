"""recipe.json: replay, the data fingerprint, and invalid files."""

import json

import numpy as np
import pytest
from scipy import sparse

import shortlist
from assertions import raises_input_error
from export.fixtures import NON_DEFAULT_SETTINGS, SAMPLES_DIRECTORY, select_quickly
from shortlist.io.input_adapters import to_table_source
from shortlist.io.loading import load_table
from shortlist.persistence.fingerprint import TableFingerprint
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import read_recipe, serialize_recipe


def round_trip_recipe(result):
    return read_recipe(serialize_recipe(result.analysis))


@pytest.mark.slow
def test_replay_reproduces_the_analysis_exactly(houses, recwarn):
    expected = select_quickly(houses, "price", **NON_DEFAULT_SETTINGS)
    actual = shortlist.replay(serialize_recipe(expected.analysis), houses)
    assert actual.settings == expected.settings
    assert actual.to_dict(trust=False) == expected.to_dict(trust=False)
    assert not recwarn


@pytest.mark.slow
def test_version_1_recipe_replays_without_differences():
    recipe = read_recipe(SAMPLES_DIRECTORY / "v1/recipe.json")
    result = shortlist.select(SAMPLES_DIRECTORY / "v1/houses.csv", **recipe.to_keywords())
    assert tuple(result.selected) == recipe.selected == ("area", "age", "district", "sold")
    assert recipe.describe_replay_differences(result.analysis) == []


def test_fingerprint_is_independent_of_file_format_and_column_order(result, houses):
    recipe = round_trip_recipe(result)
    european_csv = houses.to_csv(index=False, sep=";", decimal=",").encode()
    for source in (european_csv, houses.to_parquet(), houses[houses.columns[::-1]]):
        assert recipe.describe_table_differences(load_table(source)) == []


@pytest.mark.parametrize(
    ("modify_frame", "expected_fragment"),
    [
        (lambda frame: frame.head(100), "has 100 rows; the recipe's had 160"),
        (lambda frame: frame.drop(columns="noise"), "lacks 'noise'"),
        (lambda frame: frame.assign(extra=1.5), "has 'extra'"),
        (lambda frame: frame.assign(area=frame["area"] + 0.1 * (frame.index == 9)), "in 'area'."),
        (lambda frame: frame.replace({"district": {"north": "east"}}), "in 'district'."),
    ],
)
def test_each_table_modification_gives_one_message(result, houses, modify_frame, expected_fragment):
    (message,) = round_trip_recipe(result).describe_table_differences(load_table(modify_frame(houses)))
    assert expected_fragment in message


def test_replay_warns_of_changed_data_and_changed_selection(result, houses):
    with pytest.warns(UserWarning) as recorded_warnings:
        shortlist.replay(serialize_recipe(result.analysis), houses.drop(columns="age"))
    messages = " ".join(str(warning.message) for warning in recorded_warnings)
    assert "lacks 'age'" in messages
    assert "'age' left" in messages


def test_sparse_fingerprint_depends_on_indices_and_values():
    def compute_fingerprint(cells):
        return TableFingerprint.from_frame(to_table_source(sparse.csc_array(np.array(cells, float))))

    reference = compute_fingerprint([[1], [0]])
    assert compute_fingerprint([[1], [0]]) == reference
    assert compute_fingerprint([[0], [1]]) != reference
    assert compute_fingerprint([[2], [0]]) != reference


def test_new_rule_or_penalty_resets_at_lambda(houses):
    recipe = round_trip_recipe(select_quickly(houses, "price", at_lambda=3.0))
    assert recipe.to_keywords(seed=1)["at_lambda"] == 3.0
    assert recipe.to_keywords(penalty="auto")["at_lambda"] == 3.0
    assert recipe.to_keywords(rule="1se")["at_lambda"] is None
    assert recipe.to_keywords(penalty="ridge")["at_lambda"] is None


def test_corrupt_foreign_and_newer_files_are_rejected(result):
    valid = serialize_recipe(result.analysis)
    cases = [
        (valid[:200], "invalid_json", "recipe"),
        (b"\xff\xfe\x00", "invalid_json", "recipe"),
        (b"[" * 100_000, "invalid_json", "recipe"),
        (b"[1, 2]", "wrong_document_kind", "recipe"),
        (serialize_model(result.analysis), "wrong_document_kind", "model file"),
        (valid.replace(b'"version": ', b'"version": 9'), "unsupported_document_version", "version 9"),
        (valid.replace(b'"penalty": "auto"', b'"penalty": "lariat"'), "corrupt_document", "'lariat'"),
        (json.dumps(json.loads(valid) | {"data": 3}).encode(), "corrupt_document", "recipe"),
    ]
    for content, expected_code, expected_fragment in cases:
        with raises_input_error(expected_code, expected_fragment):
            read_recipe(content)
