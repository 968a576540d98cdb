"""`where` and `derive` in a selection: the rows and columns that they give, and the saved model."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import shortlist
from assertions import raises_input_error
from export.fixtures import round_trip_model, select_quickly
from shortlist.detection.resolve import prepare_design
from shortlist.export.formats.workbook import render_workbook
from shortlist.export.selected_data import extract_selected_data
from shortlist.io.loading import load_table
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import serialize_recipe
from shortlist.report.check_results import CheckResults
from shortlist.report.row_flow import build_row_flow_table
from shortlist.settings import Settings
from transforms.tables import make_counts

SETTINGS = {
    "derive": {"bmi": '"body mass" / 身高 ** 2', "change": "after - before"},
    "where": "age >= 18",
    "shapes": False,
    "keep": ["bmi"],
}


@pytest.fixture(scope="module")
def patients():
    """200 rows: 30 children, whose outcome follows another law, then 10 of unknown age, then adults."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": np.concatenate([rng.uniform(5, 17, 30), np.full(10, np.nan), rng.uniform(18, 80, 160)]),
            "body mass": rng.normal(75, 12, 200),
            "身高": rng.normal(1.7, 0.1, 200),
            "site": np.tile(["north", "north", "north", "south"], 50),
            "before": rng.normal(size=200),
        }
    )
    slopes = np.where(frame["age"] >= 18, 0.5, -2)
    return frame.assign(after=frame["before"] + slopes * compute_bmi(frame) + rng.normal(0, 0.3, 200))


@pytest.fixture(scope="module")
def result(patients):
    return select_quickly(patients, "change", **SETTINGS)


def compute_bmi(frame):
    return frame["body mass"] / frame["身高"] ** 2


def build_design(frame, target="change", **settings):
    return prepare_design(load_table(frame), Settings(target=target).replace(**SETTINGS | settings))


@pytest.mark.slow
def test_saved_refit_equals_least_squares_on_the_filtered_rows(patients, result):
    adults = patients.iloc[40:]
    expected = sm.OLS(adults["after"] - adults["before"], sm.add_constant(compute_bmi(adults))).fit()
    raw_rows = adults[["body mass", "身高"]].to_csv(index=False).encode()
    assert_allclose(round_trip_model(result, refit=True).predict(raw_rows), expected.fittedvalues)
    assert_allclose(result.pipeline.predict(adults), result.predict(adults), rtol=1e-4)
    assert extract_selected_data(result.analysis).index.tolist() == list(range(40, 200))


def test_prediction_scores_ineligible_rows_with_a_warning(patients, result):
    with pytest.warns(UserWarning, match="false for 30 rows here, and unknown for 10"):
        assert np.isfinite(round_trip_model(result).predict(patients)).sum() == 200


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*were in training")
def test_evaluation_omits_ineligible_rows(patients, result):
    assert result.evaluate(patients)["r2"] == pytest.approx(result.evaluate(patients.iloc[40:])["r2"])
    assert any("not checked" in note for note in result.evaluate(patients.drop(columns="age")).scored.notes)


@pytest.mark.slow
def test_holdout_is_taken_from_the_filtered_rows(patients):
    result = select_quickly(patients, "change", holdout="site", **SETTINGS)
    assert len(result.part("holdout").scored.eta) == 40


@pytest.mark.slow
def test_workbook_has_the_row_flow(result):
    workbook = render_workbook(CheckResults.from_analysis(result.analysis, include_resampling=False))
    assert "Flow of rows" in load_table(workbook, name="report.xlsx").sheets


def test_recipe_replays(patients, result):
    assert_allclose(shortlist.replay(serialize_recipe(result.analysis), patients).coefficients, result.coefficients)


def test_model_file_with_an_unlisted_function_is_rejected(result):
    content = json.loads(serialize_model(result.analysis))
    content["transforms"][0]["expression"] = "open(身高)"
    with pytest.raises(shortlist.InputError, match="no function 'open'"):
        shortlist.read_model(json.dumps(content).encode())


def test_row_flow_counts_each_row_once(patients):
    frame = patients.assign(after=patients["after"].mask(patients.index.isin([0, 40, 41, 43])))
    flow = build_row_flow_table(build_design(frame, holdout="site")).frame
    assert flow["removed_rows"].dropna().tolist() == [30, 10, 40, 2]
    assert flow["remaining_rows"].tolist() == [200, 170, 160, 120, 118, 118]


@pytest.mark.parametrize(
    ("target", "keep", "expected"),
    [
        ("change", [], {"before", "after", "before2", "after2"}),
        ("change", ["before"], {"after", "after2"}),
        ("after", [], {"change", "after2"}),
        ("after2", [], {"after", "change"}),
    ],
)
def test_columns_tied_to_the_outcome_are_set_aside(patients, target, keep, expected):
    derive = {"change": "after - before", "before2": "before ** 2", "after2": "after ** 2"}
    assert set(build_design(patients, target, derive=derive, keep=keep).excluded_columns) == expected


def test_age_at_the_start_of_a_derived_interval_stays_a_candidate():
    rng = np.random.default_rng(0)
    days = rng.integers([0, 20_000, 1], [15_000, 20_100, 30], (60, 3)).cumsum(axis=1)
    frame = pd.DataFrame(days.astype("M8[D]"), columns=["born", "admitted", "left"])
    derive = {"stay": "left - admitted", "age": "years_between(born, admitted)", "exit_age": "left - born"}
    design = build_design(frame, "stay", derive=derive, where=None, keep=(), undo="date_parts")
    assert set(design.excluded_columns) == {"admitted", "left", "exit_age"}


@pytest.mark.parametrize("settings", [{}, {"missing_in": {"body mass": [-999]}, "undo": "missing_code"}])
def test_missing_codes_are_masked_before_the_arithmetic(patients, settings):
    frame = patients.assign(**{"body mass": patients["body mass"].mask(patients.index >= 190, -999)})
    assert build_design(frame, **settings).frame["bmi"].isna().tolist() == [False] * 190 + [True] * 10


def test_expression_sees_a_code_that_it_names(patients):
    frame = patients.assign(age=patients["age"].fillna(-999))
    design = build_design(frame, "after", derive={"refused": "age = -999"}, where=None, keep=())
    assert design.frame["refused"].sum() == 10


def test_undefined_values_and_absent_levels_are_reported(patients):
    design = build_design(patients, "after", derive={"x": "log(before)"}, where="site != 'nort'", keep=())
    notes = " ".join(map(str, design.table.notes))
    assert f"'x' is missing in {(patients['before'] < 0).sum()} rows" in notes
    assert "'site' is never 'nort'" in notes


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"where": "age > 200"}, "too_few_rows"),
        ({"where": "age"}, "invalid_operand"),
        ({"derive": {"age": "age + 1"}}, "duplicate_output_column"),
        ({"derive": {"a": "b + 1", "b": "a + 1"}}, "column_not_found"),
        ({"derive": "age + 1"}, "invalid_setting_type"),
    ],
)
def test_invalid_request_is_rejected(patients, settings, code):
    with raises_input_error(code):
        build_design(patients, **settings)


def test_source_in_another_unit_is_rejected(patients):
    def write_masses(unit):
        return patients.assign(**{"body mass": [f"{mass:.1f} {unit}" for mass in patients["body mass"]]})

    model = round_trip_model(select_quickly(write_masses("kg"), "change", **SETTINGS))
    with raises_input_error("unit_mismatch"):
        model.predict(write_masses("lb"))


def test_count_reference_is_estimated_from_the_training_rows_only():
    rng = np.random.default_rng(0)
    counts = make_counts(rng, rng.uniform(0.5, 2, 40))
    frame = counts.assign(y=rng.normal(size=40), batch=np.repeat([1, 2, 3], [20, 10, 10]))
    settings = Settings(target="y", normalize="gene0..gene59", where="batch < 3", holdout="batch")
    step = prepare_design(load_table(frame), settings).table.transforms.steps[-1]
    assert_allclose(step.reference_means, np.exp(np.log(counts[list(step.reference_columns)].head(20)).mean()))
