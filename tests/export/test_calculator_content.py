"""calculator.html holds nothing that identifies a row, and no user text as markup."""

import json
import re
from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

from formula_cases import build_case, build_model, build_survival_model
from shortlist.export.calculator.page import render_calculator
from shortlist.export.calculator.privacy import remove_columns, remove_event_times
from shortlist.model.absolute_risk import BaselineHazard
from shortlist.model.case import CaseModel
from shortlist.model.case_inputs import build_case_inputs
from shortlist.terms import CategoricalTerm, FixedEffectTerm, LinearTerm

PEOPLE = ("Person A", "Person B", "Person C")


def build_case_model(model, row_count=90, **fields):
    return CaseModel(model, build_case_inputs(model, {}), row_count=row_count, **fields)


def test_levels_that_may_identify_individuals_are_left_out_and_named():
    terms = [LinearTerm(("dose",)), CategoricalTerm("patient_id", PEOPLE), FixedEffectTerm("who", PEOPLE)]
    model = build_model([*terms, CategoricalTerm("city", ("Paris", "Rome"))])
    page = render_calculator(build_case_model(model)).decode()
    assert "person " not in page.casefold()
    assert "leaves out &#39;patient_id&#39; and &#39;who&#39;" in page
    assert "Paris" in page
    assert "Person A" in render_calculator(build_case_model(model, row_count=900)).decode()

    rows = build_case("gaussian").rows.assign(patient_id=PEOPLE[0], who=PEOPLE[1]).query("city == 'Rome'")
    reduced_model = remove_columns(build_case_model(model), ["patient_id", "who"]).model
    contributions = model.explain(rows)
    assert_allclose(reduced_model.predict(rows), model.eta_at_means + contributions["dose"] + contributions["city"])


def test_event_times_are_rounded_without_changing_the_offered_risks():
    model = build_survival_model(has_entry=True, has_competing=True)
    table = model.baseline_hazard.pooled.copy()
    table[:, 0] = np.sort(np.random.default_rng(0).uniform(1, 40, len(table))).round(5)
    model = replace(model, baseline_hazard=BaselineHazard(table, {}, model.baseline_hazard.competing_slopes))
    page = render_calculator(build_case_model(model)).decode()
    assert not [time for time in table[:, 0] if str(time) in page]

    rounded, horizons = remove_event_times(build_case_model(model))
    rows = build_case("gaussian").rows.query("city == 'Rome'")
    for horizon in horizons:
        entered_rows = rows.assign(start=np.resize([0, *horizons[:2]], len(rows)))
        assert_allclose(rounded.model.predict(entered_rows, horizon), model.predict(entered_rows, horizon))


def test_user_text_is_escaped_and_the_accuracy_is_stated():
    markup = "</script><img src=x>"
    model = replace(build_model([CategoricalTerm(markup, (markup, "<b>"))]), outcome=markup)
    page = render_calculator(build_case_model(model, metrics={"r2": 0.512, "r2_se": 0.04})).decode()
    assert "<img" not in page
    assert "<b>" not in page
    payload = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert payload["inputs"] == [{"name": markup, "levelValues": [markup, "<b>"]}]
    assert "fitted on 90 rows" in page
    assert "0.512 ± 0.040" in page
