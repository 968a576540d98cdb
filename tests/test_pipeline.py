"""`Result.pipeline` predicts as the result does, and meets scikit-learn's contract."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso
from sklearn.metrics import get_scorer, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import shortlist
from shortlist.export.pipeline import assembly
from shortlist.export.pipeline.penalized_models import PenalizedClassifier, PenalizedMulticlass, PenalizedRegressor
from shortlist.solvers.penalties import PENALTIES
from simulate import TEXTBOOK_SETTINGS, build_frame, simulate_arrays, simulate_mixed_table


@pytest.mark.slow
@parametrize_with_checks([PenalizedRegressor(), PenalizedClassifier(), PenalizedMulticlass()])
def test_penalized_models_pass_scikit_learn_checks(estimator, check):
    check(estimator)


def compute_cv_error(pipeline, frame):
    """Return the mean squared error of `pipeline` over the folds in the `fold` column of `frame`."""
    predictors = frame.drop(columns=["y", "fold"])
    folds = PredefinedSplit(frame["fold"])
    return -cross_val_score(pipeline, predictors, frame["y"], cv=folds, scoring="neg_mean_squared_error").mean()


@pytest.mark.slow
@pytest.mark.parametrize("column_count", [12, 200])
def test_scaling_and_imputation_are_learned_within_each_fold(column_count):
    x, y = simulate_arrays(60, column_count, rho=0.5)
    x = np.where(np.random.default_rng(1).random(x.shape) < 0.15, np.nan, x + 5)
    frame = build_frame(x, y, folds=4)
    lambdas = [1.0, 0.3, 0.1]
    references = [
        make_pipeline(SimpleImputer(), StandardScaler(), Lasso(lam, tol=1e-10, max_iter=10**5)) for lam in lambdas
    ]
    result = shortlist.select(frame, "y", fold_column="fold", lambdas=lambdas, **TEXTBOOK_SETTINGS)
    assert_allclose(result.cv["mean"], [compute_cv_error(reference, frame) for reference in references], rtol=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize("penalty", PENALTIES)
def test_predictions_and_cv_error_equal_those_of_the_result(penalty):
    frame = simulate_mixed_table().assign(fold=np.arange(300) % 5)
    result = shortlist.select(frame, "y", fold_column="fold", penalty=penalty)
    assert isinstance(result.pipeline.named_steps["scale"], StandardScaler)
    assert_allclose(result.pipeline.predict(frame), result.predict(frame), atol=1e-4)
    expected_error = result.cv["mean"][result.selection.lambda_index]
    assert compute_cv_error(clone(result.pipeline), frame) == pytest.approx(expected_error, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(("event", "non_event"), [("yes", "no"), ("churned", "stayed"), (1, 2), (True, False)])
def test_classifier_is_scored_on_the_labels_of_the_table(event, non_event):
    frame = simulate_mixed_table().assign(y=lambda frame: np.where(frame["y"] > 2, event, non_event))
    predictors = frame.drop(columns="y")
    result = shortlist.select(frame, "y", event=event, repeats=1)
    probabilities = result.predict(frame)
    is_event = frame["y"] == event
    for pipeline in (result.pipeline, clone(result.pipeline).fit(predictors, frame["y"])):
        assert pipeline.classes_.tolist() == sorted([event, non_event])
        assert_allclose(pipeline.predict_proba(frame)[:, pipeline.classes_ == event].ravel(), probabilities, atol=1e-4)
        assert pipeline.score(predictors, frame["y"]) == np.mean((probabilities > 0.5) == is_event)
        auc = get_scorer("roc_auc")(pipeline, predictors, frame["y"])
        assert auc == pytest.approx(roc_auc_score(is_event, probabilities), abs=1e-4)


def test_one_label_against_the_rest_is_scored_on_labels_or_booleans():
    frame = simulate_mixed_table().assign(
        y=lambda frame: np.array(["low", "middle", "high"])[np.digitize(frame["y"], [1, 4])]
    )
    result = shortlist.select(frame, "y", event="high", repeats=1)
    is_event = frame["y"] == "high"
    expected_accuracy = np.mean((result.predict(frame) > 0.5) == is_event)
    assert result.pipeline.classes_.tolist() == [False, True]
    assert result.pipeline.score(frame, frame["y"]) == expected_accuracy
    assert result.pipeline.score(frame, is_event) == expected_accuracy


@pytest.mark.slow
@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_multiclass_pipeline_is_scored_on_integer_labels(family):
    frame = build_frame(*simulate_arrays(300, 6, family)).astype({"y": int})
    result = shortlist.select(frame, "y", family=family, repeats=1, shapes=False)
    expected_labels = result.predict(frame).idxmax(axis=1).astype(int)
    assert result.pipeline.score(frame, frame["y"]) == pytest.approx(np.mean(expected_labels == frame["y"]), abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("words", [(), ("text",)], ids=["dense", "sparse"])
def test_exposure_enters_as_an_unscaled_offset(words, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_DENSE_INDICATORS", 0 if words else 1000)
    frame = simulate_mixed_table()
    rng = np.random.default_rng(0)
    frame["years"] = rng.uniform(0.5, 20, len(frame))
    frame["y"] = rng.poisson(frame["years"] * np.exp(frame["y"] / 5))
    frame["text"] = "painted " + frame.pop("colour")
    result = shortlist.select(frame, "y", family="poisson", exposure="years", words=words, repeats=1)
    for pipeline in (result.pipeline, clone(result.pipeline).fit(frame, frame["y"])):
        assert_allclose(pipeline.predict(frame), result.predict(frame), rtol=1e-3)


@pytest.mark.slow
def test_splines_missing_indicators_interactions_and_limits_are_preserved():
    frame = simulate_mixed_table(400)
    frame["y"] += 0.005 * (frame["size"] - 100) ** 2 + 4 * frame["age"].isna()
    frame["y"] += frame["noise"] * np.where(frame["member"] == "yes", 3, 1)
    frame.loc[0, "noise"] = 500
    result = shortlist.select(frame, "y", folds=3, repeats=1, downweight=False)
    assert result.shapes["size"] == "curve"
    assert "blank" in result.shapes["age"]
    assert result.interactions

    new_rows = simulate_mixed_table(50, seed=1).assign(size=np.linspace(0, 300, 50), noise=np.linspace(-40, 40, 50))
    for pipeline in (result.pipeline, clone(result.pipeline).fit(frame, frame["y"])):
        assert_allclose(pipeline.predict(new_rows), result.predict(new_rows), atol=1e-3)
    is_out_of_range = ~new_rows["size"].between(frame["size"].min(), frame["size"].max())
    assert result.selection.model.score(new_rows).beyond["size"] == is_out_of_range.sum()
