"""Tests of what is inferred from the sample, on tables with more rows than their sample."""

import numpy as np
import pandas as pd
import pytest

import shortlist
from partitioned.helpers import assert_results_equal, write_partitions
from shortlist.inference.evidence import weigh_evidence
from simulate import TEXTBOOK_SETTINGS

pytestmark = pytest.mark.usefixtures("small_sample")


def test_linear_model_matches_in_memory_result(mixed_frame, tmp_path):
    # Only rows 40 and 41, which are not in the sample, distinguish these columns from constants and duplicates.
    is_row_40 = (mixed_frame.index == 40).astype(float)
    is_row_41 = (mixed_frame.index == 41).astype(float)
    frame = mixed_frame.assign(almost_x0=mixed_frame.x0 + is_row_40, a=is_row_40, b=is_row_41, a_copy=is_row_40)
    actual = shortlist.select(write_partitions(frame, tmp_path), "y", repeats=1, **TEXTBOOK_SETTINGS)
    expected = shortlist.select(frame, "y", repeats=1, **TEXTBOOK_SETTINGS)
    assert not actual.selection.design.sample.frame["a"].any()
    assert_results_equal(actual, expected, compare_inference=False)
    assert "a_copy" in actual.set_aside
    assert not {"almost_x0", "a", "b"} & set(actual.set_aside)


def test_terms_and_winsorization_from_the_sample_extend_to_all_rows(tmp_path):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((3000, 4)), columns=list("abcd"))
    frame["y"] = frame.a**2 + frame.b + frame.c + frame.b * frame.c + 0.5 * rng.standard_normal(3000)
    frame.loc[40, "a"] = 500
    frame.loc[2500, "b"] = 500
    frame.loc[41, "y"] = 1e5
    actual = shortlist.select(write_partitions(frame, tmp_path), "y", repeats=1)
    expected = shortlist.select(frame, "y", repeats=1)
    assert actual.shapes == {"a": "curve", "b": "line", "c": "line"}
    assert actual.interactions == [("b", "c")]
    winsorized_values = actual.selection.adjustments.winsorized_values
    assert len(winsorized_values) == 3
    assert set(winsorized_values) == set(expected.selection.adjustments.winsorized_values)
    assert actual.selection.design.encoding.inlier_ranges == expected.selection.design.encoding.inlier_ranges
    assert np.corrcoef(actual.predict(frame), expected.predict(frame))[0, 1] > 0.99
    expected_note = "interactions, missing codes and dependent rows were searched for in a sample of 6"
    assert any(expected_note in note for note in actual.notes)


def test_hint_states_that_it_comes_from_the_sample(mixed_frame, tmp_path):
    frame = mixed_frame.assign(x2=mixed_frame.x2.mask(mixed_frame.index % 10 == 0, -999))
    result = shortlist.select(
        write_partitions(frame, tmp_path), "y", undo="missing_code", repeats=1, **TEXTBOOK_SETTINGS
    )
    (hint,) = (hint for hint in result.hints if hint.kind == "missing_code")
    assert hint.message.startswith("In a sample of ")
    assert hint.change == {"missing_in": {"x2": (-999,)}}


def test_repeated_subjects_are_detected_with_and_without_subsampling(tmp_path, monkeypatch):
    rng = np.random.default_rng(2)
    subjects = np.arange(1500) // 4
    frame = pd.DataFrame({"patient_id": subjects, "dose": rng.random(1500), "age": rng.random(375)[subjects]})
    frame["y"] = 3 * frame.dose + rng.standard_normal(375)[subjects] + rng.standard_normal(1500)
    directory = write_partitions(frame, tmp_path)
    subsampled = shortlist.select(directory, "y", repeats=1, **TEXTBOOK_SETTINGS)
    assert subsampled.selection.design.source.folds.columns == ["patient_id"]
    assert 100 < weigh_evidence(subsampled).method.cluster_count < 200

    # Restore the default sample size, which holds the whole table.
    monkeypatch.undo()
    actual = shortlist.select(directory, "y", repeats=1, **TEXTBOOK_SETTINGS)
    expected = shortlist.select(frame, "y", repeats=1, **TEXTBOOK_SETTINGS)
    assert actual.repairs == expected.repairs
    pd.testing.assert_frame_equal(actual.cv, expected.cv)
