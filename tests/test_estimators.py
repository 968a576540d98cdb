"""`ShortlistCV` runs the same procedure as `select`, under scikit-learn's contract."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import shortlist
from assertions import raises_input_error
from shortlist import ShortlistCV
from simulate import build_frame, simulate_arrays, simulate_mixed_table

FEW_FOLDS = {"folds": 3, "repeats": 1}


def split_outcome(frame):
    return frame.drop(columns="y"), frame["y"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        ShortlistCV(**FEW_FOLDS),
        *(ShortlistCV(family=family, shapes=False, **FEW_FOLDS) for family in ("binomial", "multinomial")),
    ]
)
def test_scikit_learn_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_fit_equals_select():
    predictors, y = split_outcome(frame := simulate_mixed_table())
    expected = shortlist.select(frame, "y", **FEW_FOLDS)
    estimator = ShortlistCV(**FEW_FOLDS).fit(predictors, y)
    assert estimator.get_feature_names_out().tolist() == expected.selected == ["size", "age", "region"]
    assert estimator.result_.lambda_ == expected.lambda_
    assert_allclose(estimator.predict(predictors), expected.predict(frame))
    assert_allclose(pickle.loads(pickle.dumps(estimator)).predict(predictors), expected.predict(frame))


def test_transform_keeps_the_selected_columns_unchanged():
    predictors, y = split_outcome(simulate_mixed_table().set_axis(np.arange(300)[::-1] // 2))
    transformed = ShortlistCV(**FEW_FOLDS).set_output(transform="pandas").fit_transform(predictors, y)
    pd.testing.assert_frame_equal(transformed, predictors[["size", "age", "region"]])


def test_selector_feeds_a_later_pipeline_step():
    x, y = simulate_arrays(200, 30)
    pipeline = make_pipeline(ShortlistCV(**FEW_FOLDS), HistGradientBoostingRegressor(max_iter=5)).fit(x, y)
    assert pipeline[0].get_support(indices=True).tolist() == [0, 1, 2, 3, 4]
    assert pipeline[1].n_features_in_ == 5


@pytest.mark.slow
@pytest.mark.parametrize("choices", [{}, {"event": "churned"}, {"event": "stayed"}, {"family": "binomial"}])
def test_probabilities_follow_the_sorted_text_labels(choices):
    predictors, y = split_outcome(simulate_mixed_table())
    labels = pd.Series(np.where(y > 2, "churned", "stayed"))
    estimator = ShortlistCV(**choices, **FEW_FOLDS).fit(predictors, labels)
    assert estimator.classes_.tolist() == ["churned", "stayed"]
    assert roc_auc_score(y > 2, estimator.predict_proba(predictors)[:, 0]) > 0.9
    assert get_scorer("roc_auc")(estimator, predictors, labels) > 0.9
    assert estimator.score(predictors, labels) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("choices", [{}, {"order": ["low", "middle", "high"]}], ids=["multinomial", "ordinal"])
def test_multiclass_probabilities_equal_those_of_select(choices):
    frame = simulate_mixed_table().assign(
        y=lambda frame: np.array(["low", "middle", "high"])[np.digitize(frame["y"], [1, 4])]
    )
    estimator = ShortlistCV(**choices, **FEW_FOLDS).fit(*split_outcome(frame))
    expected = shortlist.select(frame, "y", **choices, **FEW_FOLDS).predict(frame)
    assert_allclose(estimator.predict_proba(frame.drop(columns="y")), expected[["high", "low", "middle"]])


@pytest.mark.slow
def test_survival_score_is_the_c_index_in_both_forms():
    x, y = simulate_arrays(150, 6, "cox")
    frame = build_frame(x, y[:, 1]).assign(months=y[:, 0])
    predictors, status = split_outcome(frame)
    two_column_estimator = ShortlistCV(family="cox", **FEW_FOLDS).fit(x, y)
    duration_estimator = ShortlistCV(duration="months", **FEW_FOLDS).fit(predictors, status)
    risks = two_column_estimator.predict(x)
    is_comparable = (y[:, :1] < y[:, 0]) & (y[:, 1:] == 1)
    expected = np.mean((risks[:, None] > risks)[is_comparable])
    assert two_column_estimator.score(x, y) == pytest.approx(expected)
    assert duration_estimator.score(predictors, status) == pytest.approx(expected)


@pytest.mark.slow
def test_cross_validation_on_noise_shows_no_selection_bias():
    rng = np.random.default_rng(0)
    estimator = ShortlistCV(penalty="lasso", at_lambda=0.1, shapes=False, **FEW_FOLDS)
    scores = cross_val_score(estimator, rng.standard_normal((80, 300)), rng.standard_normal(80), cv=KFold(4))
    assert scores.mean() < 0


@pytest.mark.slow
def test_grid_search_prefers_the_limit_that_admits_every_signal():
    search = GridSearchCV(ShortlistCV(**FEW_FOLDS), {"max_variables": [1, 5]}, cv=3).fit(*simulate_arrays(150, 10))
    assert search.best_params_ == {"max_variables": 5}


def test_predictor_may_share_the_name_of_the_outcome():
    x, y = simulate_arrays(100, 5)
    predictors = pd.DataFrame(x, columns=["y", "b", "c", "d", "e"])
    assert ShortlistCV(**FEW_FOLDS).fit(predictors, pd.Series(y, name="y")).get_support().all()


def test_empty_list_predicts_the_mean_for_sparse_rows():
    x, y = simulate_arrays(60, 8, density=0.5)
    estimator = ShortlistCV(at_lambda=1e6, **FEW_FOLDS).fit(sparse.csr_array(x), y)
    assert_allclose(estimator.predict(sparse.csr_array(x)), np.full(60, y.mean()))


def test_too_few_events_give_a_warning_where_select_refuses():
    x, y = simulate_arrays(60, 5)
    labels = y > np.sort(y)[-8]
    with pytest.warns(UserWarning, match="7 events"):
        assert ShortlistCV(**FEW_FOLDS).fit(x, labels).classes_.tolist() == [False, True]


@pytest.mark.slow
def test_event_among_three_labels_is_rejected():
    x, _ = simulate_arrays(90, 5)
    with raises_input_error("event_with_multiclass_target", "y == 'a'"):
        ShortlistCV(event="a").fit(x, np.repeat(["a", "b", "c"], 30))


def test_unknown_keyword_is_rejected():
    with pytest.raises(TypeError, match="'fold'"):
        ShortlistCV(fold=5)
