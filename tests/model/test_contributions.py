"""`explain` splits the linear predictor by variable, and scored files carry the top reasons and the identifier."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from assertions import raises_input_error
from export.fixtures import round_trip_model, select_quickly
from shortlist.design.encoding import Encoding
from shortlist.export.predictions import build_predictions_frame, render_predictions_csv
from shortlist.families import FAMILIES
from shortlist.io.options import ReadOptions
from shortlist.model.model import Model
from shortlist.terms import BagOfWordsTerm, CategoricalTerm, FixedEffectTerm, InteractionTerm, LinearTerm
from shortlist.terms.interaction import InteractionFactor

ROWS = pd.DataFrame({"a": [3.0, 0.0, np.nan], "b": [1.0, 6.0, 2.5]}, index=["p", "q", "r"])
MEANS = np.array([1.0, 2.0])
CLASSES = ("low", "middle", "high")


def build_model(family="gaussian", intercept=10.0, slopes=(2.0, -1.0), terms=None, means=MEANS, **fields):
    """Return a model, by default on the numbers `a` and `b`, whose training means are 1 and 2."""
    encoding = Encoding.from_terms([LinearTerm(("a", "b"))] if terms is None else terms)
    family = FAMILIES[family].replace_parameters(classes=CLASSES)
    return Model(encoding, family, intercept, np.array(slopes), np.array(means), outcome="y", **fields)


def read_scored_csv(model, source, options=None, **arguments):
    content = render_predictions_csv(model.score(source, options), **arguments)
    return pd.read_csv(io.BytesIO(content), dtype=str, keep_default_na=False)


def test_contribution_is_the_slope_times_the_distance_from_the_mean():
    expected = pd.DataFrame({"a": [4.0, -2, 0], "b": [1, -4, -0.5], "baseline": 10.0}, ROWS.index)
    pd.testing.assert_frame_equal(build_model().explain(ROWS), expected)


def test_interaction_is_shared_equally_between_its_variables():
    factors = tuple(InteractionFactor(LinearTerm((name,)), (1.0,), 0.0, (-9.0, 9.0)) for name in "ab")
    terms = [LinearTerm(("a", "b")), InteractionTerm(factors, (-99.0, 99.0))]
    explanation = build_model(slopes=(2.0, -1.0, 4.0), terms=terms, means=[1.0, 2.0, 0.0]).explain(ROWS)
    assert explanation.loc["p"].to_dict() == {"a": 4 + 6, "b": 1 + 6, "baseline": 10}


def test_baseline_includes_the_fixed_effect_and_the_log_exposure():
    terms = [LinearTerm(("a", "b")), FixedEffectTerm("site", ("x", "y"))]
    model = build_model("poisson", 0.0, (2.0, -1.0, 0.5, -0.5), terms, [1, 2, 0.5, 0.5], exposure="years")
    rows = ROWS.assign(site=["x", "y", "x"], years=[1.0, 2.0, 4.0])
    explanation = model.explain(rows)
    assert list(explanation) == ["a", "b", "baseline"]
    assert_allclose(explanation["baseline"], np.log([1, 2, 4]) + np.array([0.5, -0.5, 0.5]))
    assert_allclose(np.exp(explanation.sum(axis=1)), model.predict(rows))


def test_each_class_has_its_own_contributions():
    model = build_model("multinomial", np.array([0.0, 1, -1]), [[1.0, 0], [0, 0.5], [-1, -0.5]])
    explanation = model.explain(ROWS)
    assert explanation["high"].loc["p"].to_dict() == {"a": -2, "b": 0.5, "baseline": -3}
    totals = np.column_stack([explanation[level].sum(axis=1) for level in CLASSES])
    assert_allclose(softmax(totals, axis=1), model.predict(ROWS))


def test_ordinal_thresholds_differ_only_in_their_baselines():
    model = build_model("ordinal", np.array([1.0, -1.0]))
    explanation = model.explain(ROWS)
    assert_allclose(explanation["above low"] - explanation["above middle"], [[0, 0, 2]] * 3)
    assert_allclose(expit(explanation["above middle"].sum(axis=1)), model.predict(ROWS)["high"])


def test_empty_model_has_only_a_baseline_and_no_reasons():
    model = build_model(slopes=(), terms=[], means=[])
    assert model.explain(ROWS).to_dict("list") == {"baseline": [10] * 3}
    assert list(build_predictions_frame(model.score(ROWS), reason_count=3)) == ["row", "prediction", "outcome", "fit"]


@pytest.mark.slow
def test_result_explains_a_derived_column_and_a_variable_named_baseline_on_the_log_scale():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.choice(list("xyz"), 90), "baseline": rng.normal(size=90)})
    frame = frame.assign(dose=rng.uniform(1, 2, 90), sample=[f"s{number}" for number in range(90)])
    frame["y"] = np.exp(frame["baseline"] + (frame["arm"] == "x") + 2 / frame["dose"] + rng.normal(0, 0.1, 90))
    result = select_quickly(frame, "y", log_outcome=True, shapes=False, derive={"inverse": "1 / dose"}, keep="inverse")
    for refit in (False, True):
        explanation = result.explain(frame, refit=refit)
        saved_model = round_trip_model(result, refit)
        assert list(explanation) == [*result.selected, "(baseline)"]
        assert_allclose(explanation[result.selected].mean(), 0, atol=1e-9)
        assert_allclose(saved_model.smearing * np.exp(explanation.sum(axis=1)), result.predict(frame, refit=refit))
        pd.testing.assert_frame_equal(saved_model.explain(frame), explanation, check_like=True)
    assert build_predictions_frame(saved_model.score(frame))["sample"].equals(frame["sample"])


def test_reasons_are_ordered_by_magnitude_and_omit_imputed_means(monkeypatch):
    monkeypatch.setattr("shortlist.model.reasons.MAX_CHUNK_CELLS", 4)
    scored = read_scored_csv(build_model(), ROWS, reason_count=3)
    assert list(scored)[4:7] == ["reason 1", "reason 1 value", "reason 1 direction"]
    assert scored.iloc[:, 4:].to_numpy().tolist() == [
        ["a", "3", "raises", "b", "1", "raises"],
        ["b", "6", "lowers", "a", "0", "lowers"],
        ["b", "2.5", "lowers", "", "", ""],
    ]


def test_reasons_name_levels_and_words_and_escape_formulas():
    terms = [CategoricalTerm("plan", ("basic", "=gold")), BagOfWordsTerm("note", ("late",))]
    model = build_model(slopes=(3.0, 1.0), terms=terms, means=[0.5, 0.5])
    scored = read_scored_csv(model, b"plan,note\n=gold,paid late\nbasic,paid\n", reason_count=2)
    assert scored.iloc[:, 4:].to_numpy().tolist() == [
        ["plan", "'=gold", "raises", "note: late", "present", "raises"],
        ["plan", "basic", "lowers", "note: late", "absent", "lowers"],
    ]


def test_multinomial_reasons_refer_to_the_predicted_class():
    model = build_model("multinomial", np.zeros(3), [[1.0], [0], [-1]], [LinearTerm(("a",))], [0.0])
    scored = read_scored_csv(model, pd.DataFrame({"a": [2, -2]}), reason_count=1)
    assert scored[["prediction", "reason 1 direction"]].to_numpy().tolist() == [["low", "raises"], ["high", "raises"]]


def test_identifier_is_copied_exactly_after_the_documented_columns():
    identifiers = ["007", "7", "12345678901234567890", "1.50", "1e0", "NA", "999", "a  b", "=1+1", ""]
    content = "\n".join(["a,customer_id,b", *(f"1,{identifier},2" for identifier in identifiers)]).encode()
    scored = read_scored_csv(build_model(missing_codes=("999",)), content)
    assert list(scored) == ["row", "prediction", "outcome", "fit", "customer_id"]
    assert scored["customer_id"].tolist() == [*identifiers[:-2], "'=1+1", ""]


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_excel])
def test_stored_integer_identifiers_keep_every_digit(write):
    identifiers = [12345678901234 if write is pd.DataFrame.to_excel else 2**62 + 1, 5, None]
    content = io.BytesIO()
    write(ROWS.assign(id=pd.array(identifiers, "Int64")), content, index=False)
    scored = read_scored_csv(build_model(), content.getvalue(), kept_columns=["id", "b"])
    assert scored["id"].tolist() == [str(identifiers[0]), "5", ""]
    assert scored["b"].tolist() == ["1", "6", "2.5"]


def test_identifiers_align_with_skipped_rows_row_names_and_a_join(tmp_path):
    scored = read_scored_csv(build_model(), b",a,b\nann,1,2\n\nbob,2,2\n")
    assert scored[["column 1", "prediction"]].to_numpy().tolist() == [["ann", "10"], ["bob", "12"]]
    (tmp_path / "b.csv").write_text("id,b\n12,3\n007,2\n")
    scored = read_scored_csv(build_model(), b"id,a\n007,1\n12,1\n5,1\n", ReadOptions(join=tmp_path / "b.csv"))
    assert scored[["id", "prediction"]].to_numpy().tolist() == [["007", "10"], ["12", "9"], ["5", "10"]]


def test_named_columns_replace_the_identifier_and_never_overwrite_an_output():
    model = replace(build_model(), identifiers=("Name",))
    content = b"name,a,b,prediction\nann,1.0,2,old\n"
    assert list(read_scored_csv(model, content))[4:] == ["name"]
    assert list(read_scored_csv(model, content, kept_columns=[]))[4:] == []
    scored = read_scored_csv(model, content, kept_columns=["prediction", "a"])
    assert scored.iloc[0, 4:].to_dict() == {"prediction (input)": "old", "a": "1.0"}
    with raises_input_error("column_not_found", "'nmae'", "'name'"):
        read_scored_csv(model, content, kept_columns=["nmae"])
    with raises_input_error("invalid_reason_count"):
        read_scored_csv(model, content, reason_count=-1)
