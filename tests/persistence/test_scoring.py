"""New rows whose units, labels or encoding differ from training are either scored correctly or rejected."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shortlist
from assertions import raises_input_error
from export.fixtures import round_trip_model, select_quickly
from shortlist.export.predictions import render_predictions_csv
from shortlist.persistence.model_file import serialize_model
from shortlist.report.prediction_text import describe_predictions

ROW_COUNT = 80
RNG = np.random.default_rng(0)
AMOUNT = RNG.uniform(2, 95, ROW_COUNT).round(1)
NOISE = RNG.normal(0, 1, ROW_COUNT)
FLAG = RNG.random(ROW_COUNT) < 0.5


def make_csv(encoding="utf-8", **columns):
    return pd.DataFrame(columns).to_csv(index=False).encode(encoding)


def format_amounts(template):
    return [template.format(value) for value in AMOUNT]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("training_values", "new_values", "expected_pattern"),
    [
        (format_amounts("{}%"), AMOUNT / 100, r"[\d.]+% in training.* 0\.\d+ here"),
        (format_amounts("{}%"), [0.543], r" 0\.543 here"),
        (AMOUNT / 100, format_amounts("{}%"), r" 0\.\d+ in training.* [\d.]+% here"),
        (format_amounts("{} kg"), ["150 lb"], "kg in training.*150 lb here"),
        (format_amounts("${}"), format_amounts("€{}"), r"\$ in training.*€ here"),
    ],
)
def test_unit_mismatch_is_rejected_and_names_both_formats(training_values, new_values, expected_pattern):
    result = select_quickly(make_csv(x=training_values, y=AMOUNT + NOISE), "y")
    for predict in (result.predict, round_trip_model(result).predict, result.pipeline.predict):
        with raises_input_error("unit_mismatch", "'x'") as exception_info:
            predict(make_csv(x=new_values))
        assert re.search(expected_pattern, str(exception_info.value))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("training_template", "new_template"), [("{}%", "{}"), ("{}", "{}%"), ("${}", "{}"), ("{}", "{} kg")]
)
def test_same_values_with_and_without_a_unit_give_equal_predictions(training_template, new_template):
    training_values = format_amounts(training_template)
    model = round_trip_model(select_quickly(make_csv(x=training_values, y=AMOUNT + NOISE), "y"))
    expected = model.predict(make_csv(x=training_values))
    assert_array_equal(model.predict(make_csv(x=format_amounts(new_template))), expected)


@pytest.mark.slow
@pytest.mark.parametrize("categories", [(), ("flag",)])
@pytest.mark.parametrize(("training_dtype", "new_dtype"), [(bool, int), (int, bool), (bool, float)])
def test_booleans_are_equivalent_to_one_and_zero(training_dtype, new_dtype, categories):
    training_flags = FLAG.astype(training_dtype)
    result = select_quickly(make_csv(flag=training_flags, y=5 * FLAG + NOISE), "y", categories=categories)
    expected = result.predict(make_csv(flag=training_flags))
    assert np.ptp(expected) > 3
    new_flags = FLAG.astype(new_dtype)
    for source in (make_csv(flag=new_flags), pd.DataFrame({"flag": new_flags})):
        assert_array_equal(round_trip_model(result).predict(source), expected)


def test_relabelled_binary_levels_are_rejected_and_one_unseen_level_warns():
    result = select_quickly(make_csv(sex=np.where(FLAG, "female", "male"), y=5 * FLAG + NOISE), "y")
    with raises_input_error("level_coding_mismatch", "'female'", "'male'", "'F' and 'M'"):
        result.predict(make_csv(sex=["F", "M"]))
    with pytest.warns(UserWarning, match="^1 .*unseen.*'sex'"):
        result.predict(make_csv(sex=["female", "other"]))


@pytest.mark.slow
@pytest.mark.parametrize("column_name", ["city", "город"])
@pytest.mark.parametrize("new_encoding", ["cp1251", "utf-8"])
def test_non_unicode_file_is_decoded_with_the_training_encoding(column_name, new_encoding):
    columns = {column_name: np.where(FLAG, "Москва", "Омск"), "y": 5 * FLAG + NOISE}
    result = select_quickly(make_csv("cp1251", **columns), "y", encoding="cp1251")
    actual = round_trip_model(result).predict(make_csv(new_encoding, **columns))
    assert_array_equal(actual, result.predict(pd.DataFrame(columns)))


@pytest.mark.parametrize("body", ["10\n\n30\n", "\n20\n\n\n50\n\n", '10\r\n""\r\n30\r\n'])
def test_empty_line_in_a_single_column_file_is_a_missing_value(body):
    result = select_quickly(make_csv(x=AMOUNT, y=AMOUNT + NOISE), "y")
    expected_values = pd.to_numeric(pd.Series(body.replace('"', "").rstrip().splitlines()))
    assert_allclose(result.predict(f"x\n{body}".encode()), result.predict(expected_values.to_frame("x")))


@pytest.mark.slow
@pytest.mark.parametrize("rare_level_count", [2, 12])
def test_model_file_omits_rare_levels_and_maps_unlisted_ones_to_the_pooled_level(rare_level_count):
    job = np.where(FLAG, "clerk", np.where(AMOUNT > 50, "nurse", "cook")).astype(object)
    job[:rare_level_count] = [f"aide to Person {number}" for number in range(rare_level_count)]
    is_rare = np.arange(ROW_COUNT) < rare_level_count
    frame = pd.DataFrame({"job": job, "y": 5 * (job == "clerk") + 9 * is_rare + NOISE})
    result = select_quickly(frame, "y", keep=["job"])
    assert b"Person" not in serialize_model(result.analysis)

    frame_with_unseen_level = pd.concat([frame, pd.DataFrame({"job": ["pilot"]})])
    for refit in (False, True):
        scored = round_trip_model(result, refit).score(frame_with_unseen_level)
        assert_array_equal(scored.predictions[:-1], result.predict(frame, refit=refit))
        assert scored.predictions[-1] == scored.predictions[0]
        assert scored.unseen == {"job": rare_level_count + 1}


def test_rare_level_differing_only_in_case_from_a_common_one_stays_distinct():
    genotype = np.array(["aa"] * 3 + ["x1", "x2", "x3"] + ["AA", "Aa"] * 37)
    is_rare = np.arange(ROW_COUNT) < 6
    frame = pd.DataFrame({"genotype": genotype, "y": 9 * is_rare + 4 * (genotype == "AA") + NOISE})
    result = select_quickly(frame, "y", keep=["genotype"])
    assert_array_equal(round_trip_model(result).score(frame).predictions, result.predict(frame))


@pytest.mark.slow
@pytest.mark.parametrize(("refit", "fit_name"), [(False, "penalized"), (True, "refit")])
def test_predictions_are_labelled_with_the_event_and_the_fit(refit, fit_name):
    frame = pd.DataFrame({"x": AMOUNT, "status": np.where(AMOUNT + 20 * NOISE > 50, "bad", "good")})
    scored = round_trip_model(shortlist.select(frame, "status", event="bad", repeats=1), refit).score(frame)
    description = describe_predictions(scored)[0]
    assert "probability of 'status = bad'" in description
    assert f"the {fit_name}" in description
    exported = pd.read_csv(io.BytesIO(render_predictions_csv(scored)))
    assert exported[["outcome", "fit"]].drop_duplicates().to_numpy().tolist() == [["status = bad", fit_name]]
