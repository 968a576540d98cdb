"""Files as particular tools write them: annotated expression matrices, survey exports and archives."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from shortlist.io.loading import read_table

SAMPLE_NAMES = [f"S{number}" for number in range(12)]


@pytest.fixture
def counts():
    """Counts of 40 genes in rows. The first sample is sequenced 30 times as deeply as the others."""
    rng = np.random.default_rng(0)
    values = rng.poisson(np.outer(rng.lognormal(4, 1, 40), [30] + [1] * 11))
    return pd.DataFrame(values, pd.Index([f"G{number}" for number in range(40)], name="gene"), SAMPLE_NAMES)


def add_annotations(counts):
    rng = np.random.default_rng(1)
    starts = rng.integers(10**5, 10**7, 40)
    annotations = {"Chr": "chr1", "Start": starts, "Strand": ["+", "-"] * 20, "Length": rng.integers(500, 5000, 40)}
    return pd.concat([pd.DataFrame(annotations, counts.index), counts], axis=1).assign(Description="a kinase")


@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize("has_numbered_samples", [True, False])
def test_annotations_are_not_samples_but_a_deep_sample_is(counts, is_file, has_numbered_samples):
    if not has_numbered_samples:
        counts.columns = list("ABCDEFGHIJKL")
    frame = add_annotations(counts)
    actual = read_table(frame.to_csv(sep="\t").encode() if is_file else frame, transpose=True)
    assert_array_equal(actual[counts.index], counts.T)


def test_annotation_repair_can_be_undone_for_one_column(counts):
    data = add_annotations(counts).to_csv().encode()
    assert read_table(data, transpose=True, undo="annotation:Length")["gene"].tolist() == ["Length", *SAMPLE_NAMES]


@pytest.mark.parametrize("answers", [["Yes", "No"], ["1", "2"]])
def test_json_header_row_of_a_survey_is_dropped(answers):
    rng = np.random.default_rng(0)
    values = rng.choice(answers, (60, 3))
    header_rows = [["Cycle?", "Drive?", "Walk?"], [f'{{"ImportId":"QID{number}"}}' for number in range(3)]]
    data = pd.DataFrame([*header_rows, *values], columns=["Q1", "Q2", "Q3"]).to_csv(index=False).encode()
    actual = read_table(data)
    assert actual.shape == values.shape
    assert actual.nunique().tolist() == [2, 2, 2]


def test_column_of_json_values_is_data():
    frame = pd.DataFrame({"a": ['{"x": 1}', '{"x": 2}'] * 3, "b": ['{"y": 1}'] * 6})
    assert len(read_table(frame.to_csv(index=False).encode())) == 6


@pytest.mark.parametrize("member_name", ["./export/table.csv", "../table.csv"])
def test_zip_member_with_a_relative_path_is_not_hidden(member_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member_name, "a,b\n1,2\n")
        archive.writestr("./export/.DS_Store", "")
    assert read_table(buffer.getvalue()).to_dict("list") == {"a": [1], "b": [2]}
