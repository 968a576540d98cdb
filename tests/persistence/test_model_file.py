"""model.json: round trips, parsing of new rows, and corrupt files."""

import copy
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from assertions import raises_input_error
from export.fixtures import SAMPLES_DIRECTORY, make_binary_outcome, round_trip_model, select_quickly
from shortlist.examples import textbook
from shortlist.export.predictions import render_predictions_csv
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.persistence.model_file import read_model, serialize_model
from shortlist.report.prediction_text import describe_predictions

DELETED = object()


@pytest.mark.slow
@pytest.mark.parametrize("refit", [False, True])
@pytest.mark.parametrize(
    "settings",
    [
        {"target": "price"},
        {"target": "price", "log_outcome": True},
        {"target": "price", "penalty": "ridge"},
        {"target": "price", "lambdas": [1e6]},
        {"target": "price", "words": ["text"], "exclude": ["district"]},
        {"target": "expensive"},
        {"target": "visits", "family": "poisson", "exposure": "area"},
    ],
    ids=str,
)
def test_stored_model_predicts_the_same_as_the_result(houses, settings, refit):
    outcomes = {
        "price": houses["price"],
        "expensive": make_binary_outcome(houses),
        "visits": (houses["price"] * houses["area"] / 50_000).round(),
    }
    target = settings["target"]
    frame = houses.drop(columns="price").assign(**{target: outcomes[target]})
    if "words" in settings:
        frame["text"] = "a house in the " + frame["district"]
    result = select_quickly(frame, **settings)
    expects_empty_selection = "lambdas" in settings
    assert (result.selected == []) == expects_empty_selection

    model = round_trip_model(result, refit)
    expected = result.predict(frame, refit=refit)
    assert_array_equal(model.predict(frame), expected)
    assert_allclose(model.predict(frame.to_csv(index=False).encode()), expected)


def test_sparse_model_scores_a_sparse_matrix():
    x = sparse.random_array((120, 30), density=0.3, rng=0, format="csr")
    y = 5 * x[:, [3]].toarray().ravel() + np.random.default_rng(0).normal(0, 0.1, 120)
    result = select_quickly(x, y)
    assert "x3" in result.selected
    assert_array_equal(round_trip_model(result).predict(x), result.predict(x))


@pytest.mark.parametrize("fit_name", ["penalized", "refit"])
def test_version_1_model_follows_the_documented_formula(fit_name):
    model_path = SAMPLES_DIRECTORY / "v1/model.json"
    data_path = SAMPLES_DIRECTORY / "v1/houses.csv"
    content = json.loads(model_path.read_text())
    rows = pd.read_csv(data_path)
    rows["sold"] = (pd.to_datetime(rows["sold"]) - pd.Timestamp("1970-01-01")).dt.days
    x = pd.get_dummies(rows, prefix_sep="=", dtype=float)[content["columns"]]
    x = x.fillna(dict(zip(content["columns"], content["means"], strict=True)))
    expected = content[fit_name]["intercept"] + x @ content[fit_name]["slopes"]
    assert_allclose(read_model(model_path, refit=fit_name == "refit").predict(data_path), expected)


def test_prediction_needs_only_the_selected_columns_in_any_order(result, houses):
    model = round_trip_model(result)
    assert_allclose(model.predict(houses[result.selected[::-1]]), result.predict(houses))
    with raises_input_error("column_not_found", "'area'"):
        model.predict(houses.drop(columns="area"))


def test_missing_values_and_unseen_levels_are_counted(result):
    rows = b"area,age,district,sold,noise\n,5,moon,2021-01-01,0\n900,,north,2021-01-01,0\n"
    scored = round_trip_model(result).score(rows)
    assert scored.missing == {"area": 1, "age": 1}
    assert scored.unseen == {"district": 1}

    target_message, missing_message, unseen_message = describe_predictions(scored)
    assert "'price'" in target_message
    assert "penalized" in target_message
    assert missing_message.startswith("2 missing")
    assert "'area' and 'age'" in missing_message
    assert unseen_message.startswith("1 ")
    assert "'district'" in unseen_message

    exported = pd.read_csv(io.BytesIO(render_predictions_csv(scored)))
    assert exported["row"].tolist() == [1, 2]
    assert_allclose(exported["prediction"], scored.predictions, rtol=1e-14)


@pytest.mark.filterwarnings("ignore:.*missing category:UserWarning")
def test_interior_empty_rows_are_scored_and_trailing_ones_are_skipped(result, houses):
    rows = houses[result.selected].reindex([1, -1, 2, -2, -3])  # a negative label gives an empty row
    model = round_trip_model(result)
    assert_allclose(model.predict(rows.to_csv(index=False).encode()), result.predict(rows))
    scored = model.score(rows.iloc[2:].to_csv(index=False).encode())
    assert len(scored.predictions) == 1
    assert any("2 empty rows" in note for note in scored.notes)


@pytest.fixture(scope="module")
def european_result(houses):
    """A result trained on a file with semicolons, decimal commas, day-first dates and -99 for missing."""
    frame = houses.drop(columns="noise").fillna(-99)
    text = frame.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    return select_quickly(text.encode(), "price", missing_codes=[-99])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("row", "expected_area", "expected_age"),
    [
        ("1.234;-99;north;01/02/2022", 1234, np.nan),
        ("1,234;7;north;01/02/2022", 1.234, 7),
        ("1234,5;7;north;1.2.2022", 1234.5, 7),
        ("1234.5;7;north;2022-02-01", 1234.5, 7),
        ("1.234,7,north,01/02/2022", 1.234, 7),  # a comma delimiter implies a decimal point
    ],
)
def test_ambiguous_row_is_parsed_like_the_training_file(european_result, row, expected_area, expected_age):
    delimiter = ";" if ";" in row else ","
    header = delimiter.join(["area", "age", "district", "sold"])
    expected_row = pd.DataFrame(
        {"area": [expected_area], "age": expected_age, "district": "north", "sold": pd.Timestamp("2022-02-01")}
    )
    scored = round_trip_model(european_result).score(f"{header}\n{row}\n".encode())
    assert_allclose(scored.predictions, european_result.predict(expected_row))
    has_date_order_note = any("day first" in note for note in scored.notes)
    assert has_date_order_note == ("/" in row)


@pytest.mark.slow
@pytest.mark.parametrize(("cell", "expected_area"), [("1.234", 1234), ("1,5", 1.5), ("1,234", 1.234)])
def test_single_cell_file_uses_the_training_decimal_mark(houses, cell, expected_area):
    training_file = houses[["area", "price"]].to_csv(index=False, sep="\t", decimal=",").encode()
    result = select_quickly(training_file, "price")
    actual = round_trip_model(result).predict(f"area\n{cell}\n".encode())
    assert_allclose(actual, result.predict(pd.DataFrame({"area": [expected_area]})))


def test_date_order_is_required_if_training_did_not_determine_it(result):
    model = round_trip_model(result)
    row = b"area,age,district,sold,noise\n900,5,north,01/02/2022,0\n"
    with raises_input_error("ambiguous_date_order", "'sold'"):
        model.predict(row)
    january_prediction = model.score(row, ReadOptions(day_first=False)).predictions
    february_prediction = model.score(row, ReadOptions(day_first=True)).predictions
    assert_allclose(february_prediction - january_prediction, 30 * result.coefficients["sold"])


@pytest.mark.slow
def test_model_trained_on_a_transposed_table_scores_both_orientations():
    frame = textbook(40, 6).rename(index="s{}".format)
    transposed_file = frame.T.rename_axis("gene").to_csv().encode()
    result = select_quickly(transposed_file, "y", transpose=True)
    model = round_trip_model(result)
    for source in (transposed_file, frame.to_csv(index=False).encode()):
        assert_allclose(model.predict(source), result.predict(frame))


def test_reading_an_unavailable_refit_raises():
    content = serialize_model(select_quickly(textbook(20, 25), "y", penalty="ridge").analysis)
    assert len(read_model(content).slopes) == 25
    with raises_input_error("refit_unavailable"):
        read_model(content, refit=True)


def iterate_key_paths(value, prefix=()):
    """Yield the path to every dict entry, and to the first item of every list, nested in the JSON `value`."""
    if isinstance(value, dict):
        children = value.items()
    elif isinstance(value, list):
        children = enumerate(value[:1])
    else:
        return
    for key, child in children:
        yield (*prefix, key)
        yield from iterate_key_paths(child, (*prefix, key))


def corrupt_field(content, key_path, replacement):
    """Return a copy of `content` with the field at `key_path` set to `replacement`, or removed if that is `DELETED`."""
    corrupted = copy.deepcopy(content)
    container = corrupted
    *parent_keys, last_key = key_path
    for key in parent_keys:
        container = container[key]
    if replacement is DELETED:
        del container[last_key]
    else:
        container[last_key] = replacement
    return corrupted


@pytest.mark.slow
def test_corrupting_any_field_gives_an_input_error_or_finite_predictions(result, houses):
    valid_content = json.loads(serialize_model(result.analysis))
    rows = houses.head(2)
    rejected_count = 0
    for key_path in iterate_key_paths(valid_content):
        for replacement in (DELETED, None, "x", [[]], float("nan")):
            corrupted_file = json.dumps(corrupt_field(valid_content, key_path, replacement)).encode()
            try:
                assert np.isfinite(read_model(corrupted_file).predict(rows)).all(), (key_path, replacement)
            except InputError:
                rejected_count += 1
    assert rejected_count > 100
