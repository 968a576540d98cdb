"""An evaluation accounts for every outcome value of its table, compared with scikit-learn on the recoded rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import shortlist
from assertions import raises_input_error
from shortlist.cli import main
from shortlist.persistence.model_file import read_trained_models, serialize_model
from shortlist.validation.external import evaluate_models
from simulate import TEXTBOOK_SETTINGS

FILES = Path(__file__).parents[1] / "families" / "files"
RELEASED_MODEL = FILES / "released" / "cohort_model.json"
CODED_1_2 = FILES / "cohort_coded_1_2.csv"
FAST_SETTINGS = {"folds": 3, "repeats": 1, **TEXTBOOK_SETTINGS}


def train_models(data, target="relapse", **choices):
    """Select on `data` with `choices`, and return the models as they are read back from model.json."""
    return read_trained_models(serialize_model(shortlist.select(data, target, **FAST_SETTINGS | choices).analysis))


@pytest.mark.parametrize("is_released", [False, True])
def test_other_coding_is_refused_until_mapped(is_released):
    trained = read_trained_models(RELEASED_MODEL) if is_released else train_models(FILES / "cohort_train.csv")
    with raises_input_error("incompatible_outcome", "'2'", "`outcome_map`"):
        evaluate_models(trained, CODED_1_2)
    frame = pd.read_csv(CODED_1_2)
    expected = roc_auc_score(frame["relapse"] == 2, frame["score"])
    assert evaluate_models(trained, CODED_1_2, outcome_map={1: 0, 2: 1})["auc"] == pytest.approx(expected)
    assert expected == pytest.approx(0.816, abs=0.001)


def test_released_model_evaluates_its_own_coding():
    frame = pd.read_csv(CODED_1_2)
    evaluation = evaluate_models(read_trained_models(RELEASED_MODEL), frame.assign(relapse=frame["relapse"] - 1))
    assert evaluation["auc"] == pytest.approx(0.816, abs=0.001)


@pytest.mark.slow
def test_unknown_value_is_refused_until_left_out():
    result = shortlist.select(FILES / "cohort_train_yes_no.csv", "relapse", **FAST_SETTINGS)
    with raises_input_error("incompatible_outcome", "'unknown' (48 rows)"):
        result.evaluate(FILES / "cohort_unknown.csv")
    evaluation = result.evaluate(FILES / "cohort_unknown.csv", outcome_map={"Unknown": None})
    assert (evaluation["rows"], round(evaluation["auc"], 3)) == (192, 0.827)
    assert "In 'relapse', 'unknown' (48 rows) was left out." in evaluation.scored.notes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level_count", "choices"), [(2, {"duration": "span"}), (3, {"family": "ordinal"}), (3, {"family": "multinomial"})]
)
def test_mapped_codes_give_metrics_of_original_codes(level_count, choices):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = pd.qcut(x + rng.normal(size=300), level_count, labels=False)
    frame = pd.DataFrame({"x": x, "span": rng.exponential(np.exp(-x)), "y": y})
    trained = train_models(frame[:150], "y", **choices)
    shifted = frame[150:].assign(y=y[150:] + 1)
    with raises_input_error("incompatible_outcome", f"'{level_count}'", "`outcome_map`"):
        evaluate_models(trained, shifted)
    actual = evaluate_models(trained, shifted, outcome_map={code + 1: code for code in range(level_count)})
    assert actual == pytest.approx(dict(evaluate_models(trained, frame[150:])), nan_ok=True)


@pytest.mark.parametrize("outcome_map", [{3: 1}, {2: "yes"}, [1, 2]])
def test_invalid_map_raises_input_error(outcome_map):
    with raises_input_error("invalid_outcome_map", "`outcome_map`"):
        evaluate_models(train_models(FILES / "cohort_train.csv"), CODED_1_2, outcome_map=outcome_map)


def test_holdout_value_that_training_lacks_is_left_out_with_note():
    frame = pd.read_csv(FILES / "cohort_unknown.csv")
    frame["is_test"] = (frame["relapse"] == "unknown") | (frame.index < 60)
    result = shortlist.select(frame, "relapse", holdout="is_test", holdout_levels=[True], **FAST_SETTINGS)
    assert result.holdout["rows"] == frame["is_test"].sum() - 48
    assert "In 'relapse', 'unknown' (48 rows) was left out." in result.holdout.scored.notes


def test_flag_maps_outcome_values(capsys):
    assert main(["evaluate", str(RELEASED_MODEL), str(CODED_1_2), "--json", "--outcome-map", "1=0", "2=1"]) == 0
    assert "0.816" in json.dumps(json.loads(capsys.readouterr().out))
