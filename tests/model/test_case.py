"""One case's prediction, confidence interval, waterfall and form, from a saved model."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from assertions import raises_input_error
from case_tables import build_survival_table, fit_saved_model
from export.fixtures import SAMPLES_DIRECTORY
from formula_cases import build_case
from shortlist.model.case import CaseModel, predict_case
from shortlist.model.case_inputs import build_case_inputs, skip_one_hot_merges
from shortlist.persistence.case_model import read_case_model
from shortlist.report.case_text import build_waterfall_rows, describe_case_model

VALUES = {"age": 70.0, "stage": "III"}
# For `VALUES` at times 400 and 900: the risk and its 95% bounds, from tests/model/case_reference.R.
R_RISKS = {400: [0.47248, 0.37332, 0.58328], 900: [0.79061, 0.68564, 0.87907]}


def build_unfitted_case_model(name):
    model = skip_one_hot_merges(build_case(name).model)
    return CaseModel(model, build_case_inputs(model, {}))


@pytest.mark.slow
@pytest.mark.parametrize(("family", "fit_glm"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_confidence_interval_equals_that_of_statsmodels(family, fit_glm):
    table = build_survival_table()
    if family == "poisson":
        table["died"] = np.random.default_rng(0).binomial(4, expit((table["age"] - 70) / 20))
    case_model = read_case_model(fit_saved_model(table.drop(columns="days"), "died", family=family))
    fit = fit_glm("died ~ age + stage", table).fit(disp=False)
    linear = fit.get_prediction(pd.DataFrame([VALUES]), which="linear")
    inverse_link = expit if family == "binomial" else np.exp
    expected = inverse_link([*linear.predicted, *linear.conf_int()[0]])
    assert_allclose(predict_case(case_model, VALUES).confidence_interval, expected, rtol=1e-5)


@pytest.mark.slow
def test_confidence_interval_of_a_risk_is_close_to_that_of_survfit():
    case_model = read_case_model(fit_saved_model(build_survival_table(), "died", duration="days"))
    for horizon, expected in R_RISKS.items():
        assert_allclose(predict_case(case_model, VALUES, horizon).confidence_interval, expected, atol=5e-4)
    assert predict_case(case_model, VALUES, 0).confidence_interval is None


@pytest.mark.slow
def test_form_has_the_sources_of_a_derived_column_with_their_training_ranges():
    table = build_survival_table().drop(columns="days").assign(height=np.tile([1.5, 1.6, 1.7, 1.8, 1.9], 40))
    content = fit_saved_model(table, "died", derive={"ratio": "age / height"}, keep=["ratio", "stage"], exclude="age")
    case_model = read_case_model(content)
    fields = {field.name: field for field in case_model.inputs}
    assert list(fields) == ["age", "stage", "height"]
    assert (fields["height"].default, fields["height"].value_range) == (1.7, (1.5, 1.9))
    assert fields["stage"].default == table["stage"].mode()[0]
    assert "on 200 rows" in describe_case_model(case_model)[0]
    for height, expected_names in [(1.7, set()), (None, set()), (0.2, {"height", "ratio"})]:
        prediction = predict_case(case_model, VALUES | {"height": height})
        assert {field.name for field in prediction.out_of_range} == expected_names

    corrupt = json.loads(content)
    corrupt["covariance"]["matrix"].pop()
    with raises_input_error("corrupt_document"):
        read_case_model(json.dumps(corrupt).encode())


def test_waterfall_adds_the_largest_contribution_first():
    case_model = build_unfitted_case_model("binomial")
    values = {"dose": 9.0, "age": None, "city": "Rome"}
    explanation = case_model.model.explain(pd.DataFrame([values]).astype({"age": float})).iloc[0]
    contributions = explanation.drop("baseline").sort_values(key=np.abs, ascending=False)
    rows = build_waterfall_rows(predict_case(case_model, values))
    labels = {"dose": "dose = 9", "age": "age = missing", "city": "city = Rome"}
    assert rows["name"].tolist() == ["Average case", *contributions.index.map(labels), "This case"]
    assert_allclose(rows["end"][:-1], expit(explanation["baseline"] + np.append(0, contributions.cumsum())))


@pytest.mark.parametrize("name", ["multinomial", "ordinal", "exposure", "no variables", "terms", "one-hot", "words"])
def test_waterfall_of_the_default_case_ends_at_its_prediction(name):
    case_model = build_unfitted_case_model(name)
    prediction = predict_case(case_model, {field.name: field.default for field in case_model.inputs})
    expected = prediction.scored.predictions[0]
    if name == "multinomial":
        expected = expected.max()
    elif name == "ordinal":
        expected = expected[max(expected.argmax(), 1) :].sum()
    assert_allclose(build_waterfall_rows(prediction)["end"].iloc[-1], expected)


@pytest.mark.parametrize("sample", ["v1", "v1-stays", "v2-stays"])
def test_released_model_has_a_form(sample):
    case_model = read_case_model(SAMPLES_DIRECTORY / sample / "model.json")
    prediction = predict_case(case_model, {field.name: field.default for field in case_model.inputs})
    assert np.isfinite(prediction.scored.predictions).all()
    assert not prediction.out_of_range


@pytest.mark.parametrize("exposure", [None, -1.0])
def test_missing_or_negative_exposure_is_asked_for(exposure):
    with raises_input_error("invalid_exposure", "'years'"):
        predict_case(build_unfitted_case_model("no variables"), {"years": exposure})
