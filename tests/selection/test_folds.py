"""Assignment of rows to cross-validation folds."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from shortlist.design.row_structure import RowStructure
from shortlist.selection.folds import assign_shuffled_folds, make_folds

IS_EVENT = (np.arange(200) < 20).astype(int)


def test_random_folds_are_balanced_and_determined_by_the_seed():
    fold_id, same_seed, other_seed = (make_folds(RowStructure(103), 10, (seed, 0)).fold_id for seed in (0, 0, 1))
    assert set(np.bincount(fold_id)) == {10, 11}
    assert_array_equal(fold_id, same_seed)
    assert (fold_id != other_seed).mean() > 0.7


def test_folds_of_a_row_range_match_the_full_assignment():
    expected = assign_shuffled_folds(0, 150_000, 150_000, 10, (3, 0))[60_000:140_000]
    assert_array_equal(assign_shuffled_folds(60_000, 140_000, 150_000, 10, (3, 0)), expected)


def test_stratified_folds_have_equal_event_counts():
    fold_id = make_folds(RowStructure(200, strata=IS_EVENT), 10, (0, 0)).fold_id
    assert set(np.bincount(fold_id, IS_EVENT)) == {2}


def test_grouped_folds_do_not_split_a_group():
    groups = np.random.default_rng(0).integers(0, 25, 200)
    fold_id = make_folds(RowStructure(200, strata=IS_EVENT, groups=groups), 10, (0, 0)).fold_id
    assert pd.Series(fold_id).groupby(groups).nunique().max() == 1
    assert fold_id.max() == 9


def test_time_ordered_splits_test_only_later_rows():
    times = np.random.default_rng(0).permutation(np.arange(300) // 3)
    folds = make_folds(RowStructure(300, times=times), 10, (0, 0))
    assert len(folds.train) == 10
    for train_mask, test_mask in zip(folds.train, folds.test, strict=True):
        assert times[train_mask[folds.fold_id]].max() < times[test_mask[folds.fold_id]].min()
