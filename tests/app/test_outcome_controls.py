"""The Data page's controls for survival, ordinal and multinomial outcomes."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from app.driver import to_csv_bytes
from glmnet.survival_cases import build_table
from shortlist.examples import EXAMPLES
from shortlist.families.survival_outcome import COMPETING, EVENT


@pytest.fixture(scope="module")
def trial():
    """150 rows of the survival example, with four predictors and the columns `months` and `status`."""
    return EXAMPLES["survival"].make().iloc[:150, [0, 1, 2, 3, -2, -1]]


def list_answer_labels(app):
    """Return the labels of the buttons that answer a question on the current page of `app`."""
    return [button.label for button in app.app_test.button if (button.key or "").startswith("answer")]


def build_categorical_frame(levels, counts):
    """Return two noise columns and a shuffled column `answer` that has `counts` rows of each of `levels`."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(levels, counts))
    return pd.DataFrame(rng.normal(size=(len(y), 2)), columns=["a", "b"]).assign(answer=y)


@pytest.mark.parametrize("target", ["status", "months"])
def test_time_or_status_as_outcome_prompts_survival_question(app, trial, target):
    app.upload_table(trial, target)
    assert list_answer_labels(app) == ["Yes, model the time to the event", f"No, model '{target}' alone"]
    app.click_button("Yes, model")
    assert app.design.outcome.description == "months until status = died"
    assert not list_answer_labels(app)


def test_declined_survival_question_can_be_reversed_by_family_picker(app, trial):
    app.upload_table(trial, "months").click_button("No, model")
    assert app.design.resolution.unconfirmed_survival_columns is None
    assert app.design.outcome.description == "months"
    assert app.set_value("family", "cox").design.outcome.description == "months until status = died"


def test_three_level_status_offers_each_event_level(app, trial):
    frame = trial.assign(status=np.repeat([0, 1, 2], [70, 20, 60])).sample(frac=1, random_state=0)
    app.upload_table(frame, "status")
    assert list_answer_labels(app)[:-1] == ["Yes, the event is 1 (20 rows)", "Yes, the event is 2 (60 rows)"]
    assert "Competing: '1' (20 rows)" in app.click_button("the event is 2").button_labels
    y = app.click_button("Competing").design.problem.y
    assert y[:, [EVENT, COMPETING]].sum(axis=0).tolist() == [60, 20]
    assert app.set_value("competing", []).design.outcome.family.competing_levels == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "choices"), [("entry", {"duration": "stop", "entry": "start"}), ("matched", {"strata": "set"})]
)
def test_accuracy_tab_without_horizon_shows_any_risk_groups(app, case, choices):
    app.upload_table(build_table(case)[["x0", "x1", "y", *choices.values()]], "y")
    app.change_settings(**choices, penalty="lasso", rule="min", shapes=False, folds=3, repeats=1)
    app.open_page("survivors").select_tab("survivors tab", "Accuracy")
    assert "C-index" in app.text
    assert ("Held-out survival by risk group" in app.chart_titles) == (case == "entry")


def test_ambiguous_ordinal_order_can_be_confirmed_and_edited(app):
    app.upload_table(build_categorical_frame(["gold", "bronze", "silver"], 20), "answer")
    assert "cannot be inferred" in app.set_value("family", "ordinal").errors
    first, second, third = app.click_button("Use this order").design.outcome.family.levels
    assert app.click_button_by_key(f"Up {third}").design.outcome.family.levels == (first, third, second)
    assert app.click_button("Reverse").design.outcome.family.levels == (second, third, first)


@pytest.mark.parametrize("rare_row_count", [2, 7])
def test_rare_class_can_be_excluded(app, rare_row_count):
    app.upload_table(build_categorical_frame(["oak", "ash", "elm", "yew"], [20, 20, 20, rare_row_count]), "answer")
    assert bool(app.errors) == (rare_row_count == 2)
    assert app.click_button("Leave those rows out").design.outcome.family.levels == ("ash", "elm", "oak")


def test_rare_class_shared_with_predictor_offers_one_against_rest(app):
    """A missing-value code for the class would also apply to the predictor `soil`."""
    frame = build_categorical_frame(["oak", "ash", "other"], [30, 20, 7]).assign(soil=np.resize(["clay", "other"], 57))
    assert app.upload_table(frame, "answer").click_button("against the rest").design.outcome.event == "oak"


def test_frequency_picker_expands_rows(app):
    frame = build_categorical_frame(["yes", "no"], 15).assign(people=3)
    app.upload_table(frame, "answer").set_value("added role", "frequency").set_value("frequency", "people")
    assert len(app.design.row_indices) == 90


def test_survival_predictions_at_horizon_match_api(app, trial):
    settings = {"folds": 3, "repeats": 1, "shapes": False}
    app.upload_table(trial, "status").click_button("Yes, model").change_settings(**settings)
    app.open_export_files("deploy").select_tab("export tab", "Score new rows")
    app.upload_file("rows", "new.csv", to_csv_bytes(trial.head()))
    horizon_key = next(widget.key for widget in app.app_test.number_input if widget.key.startswith("horizon"))
    actual = app.set_value(horizon_key, 24.0).download_predictions()
    expected = shortlist.select(trial, "status", duration="months", **settings).predict(trial.head(), horizon=24)
    assert actual == pytest.approx(expected)


@pytest.mark.slow
def test_unclear_status_is_a_question_with_row_counts(app, trial):
    frame = trial.assign(status=np.repeat(["open", "closed"], [40, 110]))
    app.upload_table(frame, "status").change_settings(family="cox", duration="months").run_page()
    assert app.click_button("The event is 'closed' (110 rows)").design.problem.y[:, 1].sum() == 110


@pytest.mark.slow
def test_variable_forced_in_for_effect_goal_is_released_with_the_goal(app):
    app.upload_table(build_categorical_frame(["yes", "no"], 20), "answer").change_settings(keep=["a"])
    app.open_page("penalty").set_value("goal", "effect").set_value("keep", ["a", "b"])
    assert app.set_value("goal", "auto").workspace.settings.keep == ("a",)
    assert "Forced in on the Data page: 'a'" in app.text


@pytest.mark.slow
def test_outcome_values_of_evaluation_table_can_be_mapped(app):
    frame = build_categorical_frame([0, 1], 30)
    app.upload_table(frame, "answer").change_settings(folds=3, repeats=1, shapes=False)
    app.open_export_files("deploy").select_tab("export tab", "Score new rows")
    app.set_value("scoring task", "Evaluate the model")
    app.upload_file("rows", "new.csv", to_csv_bytes(frame.assign(answer=frame["answer"] + 1)))
    assert "'2' (30 rows)" in app.text
    assert "constant" in app.set_value("outcome value 2", "1").text
    assert "Tested on 60 rows" in app.set_value("outcome value 1", "0").text
