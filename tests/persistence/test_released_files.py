"""Files that earlier releases saved still give the predictions that those releases gave."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from export.fixtures import SAMPLES_DIRECTORY
from shortlist.persistence.model_file import read_model, read_trained_models
from shortlist.validation.external import evaluate_models

pytestmark = pytest.mark.parametrize(
    "sample_directory", [SAMPLES_DIRECTORY / "v1-stays", SAMPLES_DIRECTORY / "v2-stays"], ids=["v1", "v2"]
)


@pytest.mark.parametrize("fit_name", ["penalized", "refit"])
def test_released_model_reproduces_its_predictions(sample_directory, fit_name):
    """The rows include a rare level, an unseen level, a missing value and a value outside the training range."""
    rows_path = sample_directory / "predictions.csv"
    model = read_model(sample_directory / "model.json", refit=fit_name == "refit")
    assert_allclose(model.score(rows_path).predictions, pd.read_csv(rows_path)[fit_name])


@pytest.mark.slow
def test_released_model_supports_external_validation(sample_directory):
    trained_models = read_trained_models(sample_directory / "model.json")
    assert evaluate_models(trained_models, sample_directory / "stays.csv")["r2"] > 0.5


def test_released_recipe_reproduces_its_selection_and_predictions(sample_directory):
    recipe = shortlist.read_recipe(sample_directory / "recipe.json")
    result = shortlist.select(sample_directory / "stays.csv", **recipe.to_keywords())
    assert tuple(result.selected) == recipe.selected
    rows = pd.read_csv(sample_directory / "predictions.csv")
    rows_with_seen_levels = rows[rows["ward"] != "south"]
    assert_allclose(result.predict(rows_with_seen_levels), rows_with_seen_levels["penalized"], rtol=1e-3)
