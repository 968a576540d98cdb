"""calculator.html, opened as a file in Chromium, predicts as the saved model does."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose
from playwright.sync_api import expect

from case_tables import build_survival_table, fit_saved_model
from formula_cases import CASE_NAMES, TOLERANCE, build_case
from shortlist.export.calculator.page import render_calculator
from shortlist.model.case import CaseModel, predict_case
from shortlist.model.case_inputs import build_case_inputs, skip_one_hot_merges
from shortlist.model.prediction_intervals import ConformalIntervals
from shortlist.model.round_horizons import list_round_horizons
from shortlist.persistence.case_model import read_case_model

PREDICT_ROWS_SCRIPT = "([rows, target]) => rows.map(row => predictCase(new Map(Object.entries(row)), target))"
INTERVALS = ConformalIntervals((-1.0, 0.5, 2.0), (0.2, 0.9, 0.4), (-1.0, -1.5), (1.2, 2.0), 0.0)


def check_formula_case(open_calculator, name):
    """Compare the calculator of the case `name` with `predict` on every row, and with the app on the first."""
    case = build_case(name)
    if name == "one-hot":
        case = replace(case, model=skip_one_hot_merges(case.model), rows=case.model.read_rows(case.rows).frame)
    model = replace(case.model, intervals=INTERVALS) if name in ("terms", "log outcome") else case.model
    case_model = CaseModel(model, build_case_inputs(model, {}), row_count=10_000)
    horizons = list_round_horizons(model.baseline_hazard) if model.baseline_hazard else []
    target_index = -3 if case.horizon else -1
    case = replace(case, horizon=[*horizons, None][target_index])
    rows = case.list_input_rows()
    results = open_calculator(case_model).evaluate(PREDICT_ROWS_SCRIPT, [rows, target_index % (len(horizons) + 1)])
    case.assert_predictions_equal([result["probabilities"] or result["prediction"] for result in results])
    if model.intervals:
        expected_bounds = model.score(case.rows).compute_interval(case_model.coverage).T
        assert_allclose([result["predictionInterval"] for result in results], expected_bounds, rtol=TOLERANCE)
    expected = predict_case(case_model, rows[0], case.horizon).waterfall
    assert_allclose(results[0]["waterfall"]["predictions"], expected.predictions, rtol=TOLERANCE, atol=1e-9)


def check_form(open_calculator):
    """Fill in the form of a fitted survival model by keyboard, and compare what it shows with the app."""
    case_model = read_case_model(fit_saved_model(build_survival_table(), "died", duration="days"))
    page = open_calculator(case_model)
    age_input = page.get_by_label("age", exact=True)
    age_input.clear()
    for key in ("9", "5", "Tab", "Home", "ArrowDown", "Tab", "3", "6"):
        page.keyboard.press(key)
    values = {"age": 95.0, "stage": case_model.inputs[1].levels[1]}
    expected = predict_case(case_model, values, 365)
    _, low, high = expected.confidence_interval
    expect(page.locator("#prediction")).to_have_text(f"{expected.scored.predictions[0]:.1%}")
    expect(page.locator("#confidence-interval strong")).to_have_text(f"{low:.1%} to {high:.1%}")
    expect(page.locator("#warnings")).to_contain_text("'age' is outside its training range, 30 to 85")
    target_index = list_round_horizons(case_model.model.baseline_hazard).index(365)
    (result,) = page.evaluate(PREDICT_ROWS_SCRIPT, [[values], target_index])
    actual = [result["prediction"], *result["confidenceInterval"]]
    assert_allclose(actual, np.append(expected.scored.predictions, expected.confidence_interval), rtol=TOLERANCE)

    age_input.clear()
    expected = predict_case(case_model, values | {"age": None}, 365)
    expect(page.locator("#prediction")).to_have_text(f"{expected.scored.predictions[0]:.1%}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_calculator_equals_predict_and_makes_no_request(browser, tmp_path, subtests):
    page = browser.new_page(viewport={"width": 360, "height": 740})
    path = tmp_path / "calculator.html"
    requested_urls = set()
    errors = []
    page.on("request", lambda request: requested_urls.add(request.url))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: errors.append(message.text))

    def open_calculator(case_model):
        path.write_bytes(render_calculator(case_model))
        page.goto(path.as_uri())
        return page

    for name in CASE_NAMES:
        with subtests.test(name):
            check_formula_case(open_calculator, name)
    check_form(open_calculator)
    assert requested_urls == {path.as_uri()}
    assert not errors
