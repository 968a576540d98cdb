"""Subgroups, comparisons and horizons through the API, the saved model, the command line and the report."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import roc_auc_score

import shortlist
from assertions import raises_input_error
from shortlist.cli import main
from shortlist.export.methods_section import build_methods_section
from shortlist.export.outline import build_outline
from shortlist.persistence.model_file import read_trained_models, serialize_model
from shortlist.report.charts.catalog import build_charts
from shortlist.report.check_results import CheckResults
from shortlist.report.validation_details import DETAIL_CHARTS
from shortlist.validation.external import evaluate_models
from simulate import TEXTBOOK_SETTINGS
from validation.paired_cases import simulate_paired_frame

pytestmark = pytest.mark.slow

FRAME = simulate_paired_frame().assign(stratum=lambda rows: rows["stratum"].map({0: "a", 1: "b", 2: None}))
TRAINING, EXTERNAL = FRAME[:250], FRAME[250:]
SETTINGS = {"folds": 3, "repeats": 1, **TEXTBOOK_SETTINGS, "rule": "min"}
REQUEST = {"by": "stratum", "compare_with": "old"}


@pytest.fixture(scope="module")
def result():
    columns = ["binary", "new", "old", "weight", "stratum"]
    return shortlist.select(TRAINING[columns], "binary", keep="weight", exclude=["old"], **REQUEST, **SETTINGS)


def test_nested_subgroups_and_score_belong_to_the_right_rows(result):
    performance = result.performance
    expected_events = TRAINING.groupby("stratum", dropna=False)["binary"].sum()
    assert performance.subgroups["events"].tolist() == expected_events.tolist()
    assert performance["score_auc"] == pytest.approx(roc_auc_score(TRAINING["binary"], TRAINING["old"]), abs=0.01)
    assert performance["auc_difference"] == pytest.approx(performance["auc"] - performance["score_auc"])
    assert performance["forced_auc_difference"] == pytest.approx(performance["auc"] - performance["forced_auc"])
    assert performance["forced_auc_difference_low"] > 0


def test_changing_the_request_reuses_the_held_out_predictions(result):
    changed = result.with_validation(by="old").performance
    assert changed.predictions is result.performance.predictions
    assert "auc_difference" not in changed
    assert changed.subgroups["rows"].tolist() == TRAINING["old"].value_counts().sort_index().tolist()


def test_forced_variables_alone_are_a_logistic_regression_on_the_training_rows(result):
    fit = sm.Logit(TRAINING["binary"], sm.add_constant(TRAINING["weight"])).fit(disp=False)
    probabilities = fit.predict(sm.add_constant(EXTERNAL["weight"]))
    assert result.evaluate(EXTERNAL)["forced_brier"] == pytest.approx(
        np.mean((EXTERNAL["binary"] - probabilities) ** 2)
    )


def test_command_line_gives_the_details_of_the_api_from_a_saved_model(result, tmp_path, capsys):
    expected = result.evaluate(EXTERNAL, **REQUEST)
    (tmp_path / "model.json").write_bytes(serialize_model(result.analysis))
    EXTERNAL.to_csv(tmp_path / "new.csv", index=False)
    command = [
        "evaluate",
        str(tmp_path / "model.json"),
        str(tmp_path / "new.csv"),
        "--by=stratum",
        "--compare-with=old",
    ]
    assert main([*command, "--json"]) == 0
    actual = json.loads(capsys.readouterr().out)
    assert {name: actual[name] for name in expected} == pytest.approx(expected)
    assert [row["auc"] for row in actual["subgroups"]] == pytest.approx(expected.subgroups["auc"].tolist())
    assert actual["score_psi"] == pytest.approx(expected.score_psi)
    assert main(command) == 0
    assert "Accuracy by subgroup" in capsys.readouterr().out


def test_psi_flags_a_change_of_spread_and_is_absent_from_a_released_model(result):
    widened = EXTERNAL.assign(new=4 * (EXTERNAL["new"] - EXTERNAL["new"].mean()))
    evaluation = result.evaluate(widened)
    assert "new" in evaluation.shifted
    assert evaluation.score_psi > 0.25
    content = json.loads(serialize_model(result.analysis))
    del content["distributions"], content["forced"]
    released = evaluate_models(read_trained_models(json.dumps(content).encode()), widened)
    assert released.score_psi is None
    assert "new" not in released.shifted


def test_report_has_the_sections_charts_and_methods(result):
    checks = CheckResults.from_analysis(result.analysis, include_resampling=False)
    result.performance  # noqa: B018 - runs the check
    checks.completed |= CheckResults.from_cache(result.analysis).completed
    sections = build_outline(checks).sections
    assert {"Paired comparison", "Accuracy by subgroup", "Gains and lift"} <= {section.title for section in sections}
    assert "DeLong et al., 1988" in build_methods_section(checks).blocks[0].text
    charts = build_charts(result.analysis, DETAIL_CHARTS)
    assert [name for name, chart in charts.items() if chart.spec] == [
        "subgroup_accuracy",
        "subgroup_calibration",
        "gains",
    ]


def test_invalid_requests_are_input_errors(result):
    with raises_input_error("target_has_second_role"):
        result.evaluate(EXTERNAL, by="binary")
    with raises_input_error("horizon_requires_survival"):
        result.evaluate(EXTERNAL, horizons=[1])
    with raises_input_error("column_not_found"):
        result.with_validation(compare_with="absent")


def test_holdout_has_the_requested_horizons_within_follow_up():
    frame = FRAME[["time", "event", "new", "stratum"]].assign(test=FRAME.index >= 250)
    result = shortlist.select(
        frame, "event", duration="time", holdout="test", by="stratum", horizons=[3, 9, 999], **SETTINGS
    )
    holdout = result.holdout
    assert holdout.horizons.index.tolist() == result.performance.horizons.index.tolist() == [3, 9]
    assert holdout.details.omitted_horizons == (999,)
    external = result.evaluate(EXTERNAL, by="stratum", horizon=3)
    assert external["auc"] == pytest.approx(holdout.horizons.loc[3, "auc"])
    pd.testing.assert_series_equal(external.subgroups["c_index"], holdout.subgroups["c_index"])
    assert build_charts(result.analysis, ["horizon_calibration"])["horizon_calibration"].spec
