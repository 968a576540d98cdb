"""A nonlinear effect of age, fitted with linear terms only and with the spline search."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.api import select
from shortlist.utils.arrays import FloatArray

COLUMN_COUNT = 10
NOISE_SD = 1.0
AGE_GRID = np.linspace(20, 80, 61)
TRUE_EFFECTS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "U-shaped": lambda age: 3 * ((age - 50) / 30) ** 2,
    "Levels off": lambda age: 4 - 4 * np.exp((20 - age) / 10),
    "Linear": lambda age: (age - 20) / 20,
}
_TEST_ROWS_PER_AGE = 10


class AgeEffectFit(NamedTuple):
    """The result of one selection.

    Attributes:
        shape: The entry for age in `Result.shapes`, or None if age was not selected.
        predictions: The mean prediction at each value of `AGE_GRID`.
        test_error: The mean squared error on new rows, including the noise variance.
    """

    shape: str | None
    predictions: FloatArray
    test_error: float


class TermComparison(NamedTuple):
    """A training sample (`ages`, `y`), fitted with linear terms only and with the spline search."""

    ages: FloatArray
    y: FloatArray
    linear_fit: AgeEffectFit
    spline_fit: AgeEffectFit


def compare_linear_and_spline(effect_name: str, row_count: int) -> TermComparison:
    """Simulate `row_count` rows in which only age has an effect, the entry `effect_name` of `TRUE_EFFECTS`.

    They are fitted twice: without the term search, and with it.
    """
    rng = np.random.default_rng(0)
    true_effect = TRUE_EFFECTS[effect_name]

    def draw_predictors(ages: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(rng.standard_normal((len(ages), COLUMN_COUNT - 1))).add_prefix("noise").assign(age=ages)

    training_ages = np.linspace(AGE_GRID[0], AGE_GRID[-1], row_count)
    y = true_effect(training_ages) + NOISE_SD * rng.standard_normal(row_count)
    training_table = draw_predictors(training_ages).assign(y=y)
    test_ages = np.tile(AGE_GRID, _TEST_ROWS_PER_AGE)
    test_table = draw_predictors(test_ages)

    def fit_age_effect(search_shapes: bool) -> AgeEffectFit:
        result = select(training_table, "y", shapes=search_shapes, repeats=1, undo="all")
        predictions = np.asarray(result.predict(test_table))
        test_error = float(np.mean((predictions - true_effect(test_ages)) ** 2) + NOISE_SD**2)
        mean_predictions = predictions.reshape(_TEST_ROWS_PER_AGE, -1).mean(axis=0)
        return AgeEffectFit(result.shapes.get("age"), mean_predictions, test_error)

    return TermComparison(training_ages, y, fit_age_effect(search_shapes=False), fit_age_effect(search_shapes=True))
