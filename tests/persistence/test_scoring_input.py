"""New rows whose column names, categories or joined rows differ from those of the training table."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from assertions import raises_input_error
from shortlist.io.options import ReadOptions
from shortlist.persistence.model_file import serialize_model
from simulate import TEXTBOOK_SETTINGS

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(50, 10, 60).round(1),
        "body mass": RNG.normal(70, 10, 60).round(1),
        "ward": ["east", "north", "south"] * 20,
    }
)
FRAME["y"] = FRAME["age"] - FRAME["body mass"] + 20 * (FRAME["ward"] == "east") + RNG.normal(size=60)


@pytest.fixture(scope="module")
def model():
    result = shortlist.select(FRAME, "y", repeats=1, **TEXTBOOK_SETTINGS)
    return shortlist.read_model(serialize_model(result.analysis))


@pytest.mark.parametrize("is_file", [False, True])
def test_column_names_match_despite_case_and_word_separators(model, is_file):
    rows = FRAME.rename(columns={"age": "AGE", "body mass": "Body.Mass", "ward": "Ward"})
    scored = model.score(rows.to_csv(index=False).encode() if is_file else rows)
    assert scored.predictions == pytest.approx(model.predict(FRAME))
    assert "'AGE' as 'age'" in scored.notes[-1]


def test_exact_name_wins_and_two_other_spellings_are_refused(model):
    assert model.predict(FRAME.assign(AGE=0.5)) == pytest.approx(model.predict(FRAME))
    with raises_input_error("column_not_found", "'age'"):
        model.predict(FRAME.rename(columns={"age": "Age"}).assign(AGE=0.5))


def test_missing_category_is_counted_as_missing_and_not_as_unseen(model):
    rows = FRAME[:4].assign(ward=[None, "NA", "west", "east"])
    scored = model.score(rows)
    assert scored.missing == {"ward": 2}
    assert scored.unseen == {"ward": 1}
    with pytest.warns(UserWarning, match="^1 cell with a missing category.*'ward'"):
        model.predict(rows[:1])


def test_unmatched_rows_are_predicted_but_not_evaluated(model, tmp_path):
    frame = FRAME.assign(patient=[f"P{index}" for index in range(60)])
    frame[["patient", "age"]][1:].to_csv(tmp_path / "ages.csv", index=False)
    first_table = frame.drop(columns="age")
    options = ReadOptions(join=tmp_path / "ages.csv")
    assert len(model.score(first_table, options).predictions) == 60
    table = model.read_rows(first_table, options, extra_columns={"y": None})
    assert len(table.frame) == 59
    assert "'P0'" in table.notes[-1].text
