"""The symbolic form of a model, evaluated by the reference interpreter, against `Model.predict`."""

import numpy as np
import pandas as pd
import pytest

from formula_cases import CASE_NAMES, build_case, build_model
from shortlist.formula.builder import FormulaBuilder, UnsupportedFormulaError
from shortlist.formula.dates import build_date_field
from shortlist.formula.nodes import Input
from shortlist.messages.errors import InputError
from shortlist.model.formula import build_formula
from shortlist.model.formula_evaluation import evaluate_steps
from shortlist.terms import BagOfWordsTerm


@pytest.mark.parametrize("name", CASE_NAMES)
def test_formula_equals_predict(name):
    case = build_case(name)
    formula = case.build_formula()
    values = pd.DataFrame([evaluate_steps(formula.steps, row) for row in case.list_input_rows()])
    case.assert_predictions_equal(values[list(formula.probabilities.values()) or formula.prediction])


@pytest.mark.parametrize("name", ["terms", "multinomial"])
def test_contribution_steps_equal_those_of_the_model(name):
    case = build_case(name)
    formula = case.build_formula()
    values = pd.DataFrame([evaluate_steps(formula.steps, row) for row in case.list_input_rows()])
    frame = case.model.read_rows(case.rows).frame
    for variable in case.model.encoding.variables:
        actual = values[[predictor.contributions[variable] for predictor in formula.predictors]].T
        expected = np.atleast_2d(case.model.compute_contribution([variable], frame))
        np.testing.assert_allclose(actual, expected, atol=1e-8)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("exposure", {"years": -1.0}),
        ("exposure", {"years": None}),
        ("one-hot", {"arm_a": 1.0, "arm_b": 1.0}),
        ("total count", {"gene3": -1.0}),
        ("number pair", {"pressure": "high"}),
    ],
)
def test_row_that_predict_rejects_has_a_missing_prediction(name, cells):
    case = build_case(name)
    row = case.list_input_rows()[1] | cells
    with pytest.raises(InputError):
        case.model.predict(pd.DataFrame([row]))
    formula = case.build_formula()
    assert evaluate_steps(formula.steps, row)[formula.prediction] is None


@pytest.mark.parametrize("field", ["year", "month", "day"])
def test_date_fields_equal_those_of_pandas_around_leap_days(field):
    builder = FormulaBuilder()
    step = build_date_field(builder, "date", builder.add_step("date", Input("date", "date")), field)
    starts = ["1899-12-25", "1999-12-25", "2099-12-25"]
    dates = pd.DatetimeIndex([*(date for start in starts for date in pd.date_range(start, periods=75))])
    dates = dates.append(pd.date_range("2023-03-01", periods=366))
    days = (dates - pd.Timestamp(0)).days.astype(float)
    actual = [evaluate_steps(builder.steps, {"date": day})[step.name] for day in days]
    assert actual == getattr(dates, field).tolist()


def test_character_bigrams_are_refused_by_column_name():
    with pytest.raises(UnsupportedFormulaError, match="'评论'"):
        build_formula(build_model([BagOfWordsTerm("评论", ("很好",), uses_character_bigrams=True)]))
