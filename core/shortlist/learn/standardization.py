"""The effect of a predictor's unit of measurement on the Lasso, with and without standardization."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from shortlist.learn.simulation import GAUSSIAN, Population, fit_problem
from shortlist.solvers.problem import Problem
from shortlist.utils.arrays import FloatArray

VARIABLE_NAMES = ("height", "age", "exercise", "smoking", "income", "commute")
UNITS_PER_CENTIMETRE = {"millimetres": 10.0, "centimetres": 1.0, "inches": 1 / 2.54, "metres": 0.01}
# The outcome is lung capacity in decilitres. Income and commute have no effect on it.
POPULATION = Population(np.array([5.0, -3.0, 2.0, 0.0, 0.0, 0.0]), np.eye(6), noise_sd=4.0)
SMOKING_EFFECT = -5.0
ROW_COUNT = 100
LAMBDA = 0.8
SEED = 0

# Height in cm, age in years, exercise in hours, smoking as 0 or 1, income in dollars, commute in minutes.
_MEANS = np.array([170, 50, 4, 0, 52_000, 35])
_STDS = np.array([9, 12, 1.2, 1, 14_000, 10])
_HEIGHT_INDEX = VARIABLE_NAMES.index("height")
_SMOKING_INDEX = VARIABLE_NAMES.index("smoking")
_SMOKING_THRESHOLD = 0.5  # on a standard normal draw
_OUTCOME_INTERCEPT = 45


class ScalingComparison(NamedTuple):
    """Each variable's effect per standard deviation: fitted on raw columns, fitted on standardized ones, and true."""

    raw_effects: FloatArray
    standardized_effects: FloatArray
    true_effects: FloatArray


def simulate_lung_capacity(height_unit: str) -> tuple[FloatArray, FloatArray]:
    """Return (x, y) for the lung capacity study, with height in `height_unit`, a key of `UNITS_PER_CENTIMETRE`."""
    draws, y = POPULATION.draw_sample(ROW_COUNT, SEED)
    x = _MEANS + _STDS * draws
    x[:, _HEIGHT_INDEX] *= UNITS_PER_CENTIMETRE[height_unit]
    x[:, _SMOKING_INDEX] = draws[:, _SMOKING_INDEX] > _SMOKING_THRESHOLD
    return x, _OUTCOME_INTERCEPT + y + SMOKING_EFFECT * x[:, _SMOKING_INDEX]


def compare_raw_and_standardized(height_unit: str) -> ScalingComparison:
    """Fit the Lasso at `LAMBDA` with and without standardization, with height measured in `height_unit`."""
    x, y = simulate_lung_capacity(height_unit)
    stds = x.std(axis=0)
    standardized_problem = Problem.from_arrays(x, y, GAUSSIAN)
    # The solver always standardizes. Penalty factors of 1 / sd make it penalize the raw coefficients instead.
    raw_blocks = replace(standardized_problem.blocks, custom_penalty_factors=1 / stds)
    raw_problem = replace(standardized_problem, blocks=raw_blocks)

    def fit_effects(problem: Problem) -> FloatArray:
        return fit_problem(problem, "lasso", np.array([LAMBDA])).slopes[0] * stds

    true_effects = POPULATION.coefficients * stds / _STDS
    true_effects[_HEIGHT_INDEX] /= UNITS_PER_CENTIMETRE[height_unit]
    true_effects[_SMOKING_INDEX] = SMOKING_EFFECT * stds[_SMOKING_INDEX]
    return ScalingComparison(fit_effects(raw_problem), fit_effects(standardized_problem), true_effects)
