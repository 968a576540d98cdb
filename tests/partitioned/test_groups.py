"""Grouped rows in a partitioned table that is larger than its sample."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import shortlist
from partitioned.helpers import FAST_SETTINGS, write_partitions
from shortlist.inference.evidence import weigh_evidence
from shortlist.partitioned import group_folds
from shortlist.utils.progress import ignore_progress

pytestmark = [pytest.mark.usefixtures("small_sample"), pytest.mark.slow]

ROW_COUNT = 1500


def make_visits(subject_count):
    """Return a table in which each subject's rows are spread over all the files, and share an effect on `y`."""
    rng = np.random.default_rng(0)
    subjects = np.arange(ROW_COUNT) % subject_count
    frame = pd.DataFrame({"subject": subjects, "dose": rng.random(ROW_COUNT), "age": rng.random(ROW_COUNT)[subjects]})
    return frame.assign(y=3 * frame.dose + rng.standard_normal(subject_count)[subjects] + rng.random(ROW_COUNT))


def get_fold_ids(result):
    """Return the fold of every row in the first repeat of `result`."""
    rows = result.selection.design.source
    (fold_ids,) = rows.table.map_reduce(
        lambda batch: ([rows.folds.get_fold_ids(batch, None, 0)],), rows.folds.columns, ignore_progress
    )
    return np.concatenate(fold_ids)


@pytest.mark.parametrize("max_listed_groups", [20, 10_000])
@pytest.mark.parametrize("label_type", ["number", "text"])
def test_each_subject_is_in_one_fold_whichever_file_its_rows_are_in(
    tmp_path, monkeypatch, label_type, max_listed_groups
):
    monkeypatch.setattr(group_folds, "MAX_LISTED_GROUPS", max_listed_groups)
    frame = make_visits(150)
    labels = frame.subject.astype("Int64") if label_type == "number" else "S" + frame.subject.astype(str)
    frame["subject"] = labels.mask(frame.index < 30)  # only the first file has missing labels
    directory = write_partitions(frame, tmp_path, file_format="csv")
    fold_ids = pd.Series(get_fold_ids(shortlist.select(directory, "y", group="subject", **FAST_SETTINGS)))
    assert fold_ids.groupby(frame.subject).nunique().max() == 1
    assert fold_ids[:30].nunique() == 3
    assert fold_ids.value_counts().min() > ROW_COUNT / 5


def test_error_equals_leave_one_group_out_and_tests_are_clustered(tmp_path):
    frame = make_visits(6)
    result = shortlist.select(write_partitions(frame, tmp_path), "y", group="subject", penalty="ols", shapes=False)
    x = frame[["dose", "age"]]
    squared_errors = []
    for subject in range(6):
        is_test = frame.subject == subject
        predictions = LinearRegression().fit(x[~is_test], frame.y[~is_test]).predict(x[is_test])
        squared_errors.append(np.mean((frame.y[is_test] - predictions) ** 2))
    assert result.cv["mean"].iloc[-1] == pytest.approx(np.mean(squared_errors), rel=1e-4)
    assert weigh_evidence(result).method.cluster_count == 6
    assert result.part("refit").coefficients.method.cluster_count == 6


def test_binary_outcome_uses_the_same_grouped_folds(tmp_path):
    frame = make_visits(150)
    frame["y"] = (frame.y > frame.y.median()).astype(int)
    result = shortlist.select(write_partitions(frame, tmp_path), "y", group="subject", **FAST_SETTINGS)
    assert pd.Series(get_fold_ids(result)).groupby(frame.subject).nunique().max() == 1
    assert "dose" in result.selected
