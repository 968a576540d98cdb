"""The Lasso, Ridge and the automatic penalty, as a fixed total signal is divided among more columns."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from shortlist.api import select
from shortlist.learn.simulation import LinearFits, Population
from shortlist.selection.fitted import FittedSelection
from shortlist.utils.arrays import FloatArray, IntArray

ROW_COUNT = 80
COLUMN_COUNT = 100
SAMPLE_COUNT = 5
FOLD_COUNT = 5
CORRELATION = 0.1
TRUE_R2 = 0.5
EFFECT_COUNTS = (1, 2, 5, 10, 20, 50, 100)
# The Lasso and Ridge take their most accurate λ. The automatic penalty keeps the default rule.
RULE_BY_PENALTY = {"lasso": "min", "ridge": "min", "auto": "guarded_1se"}


class PenaltyOutcome(NamedTuple):
    """The fits of one requested penalty, with one entry per sample on the first axis of each field.

    Attributes:
        slopes: The coefficients, of shape (sample, column).
        test_r2: The expected R² on new rows.
        selected_counts: The number of selected variables.
        fitted_labels: The label of the penalty that was fitted, which for "auto" depends on the sample.
    """

    slopes: FloatArray
    test_r2: FloatArray
    selected_counts: IntArray
    fitted_labels: tuple[str, ...]

    @property
    def mean_test_r2(self) -> float:
        return float(self.test_r2.mean())

    @property
    def mean_selected_count(self) -> float:
        return float(self.selected_counts.mean())

    @property
    def fitted_label_counts(self) -> list[tuple[str, int]]:
        """Each distinct one of `fitted_labels` with its number of samples, from the most frequent."""
        return Counter(self.fitted_labels).most_common()


class SparsityComparison(NamedTuple):
    """The `true_coefficients`, and the outcome of each penalty in `RULE_BY_PENALTY` on the same samples."""

    true_coefficients: FloatArray
    by_penalty: dict[str, PenaltyOutcome]


def build_population(effect_count: int) -> Population:
    """Build a population whose first `effect_count` columns have equal effects, which together explain `TRUE_R2`.

    Every pair of columns has the correlation `CORRELATION`, and the outcome has variance 1.
    """
    covariance = (1 - CORRELATION) * np.eye(COLUMN_COUNT) + CORRELATION
    coefficients = np.zeros(COLUMN_COUNT)
    coefficients[:effect_count] = np.sqrt(TRUE_R2 / covariance[:effect_count, :effect_count].sum())
    return Population(coefficients, covariance, np.sqrt(1 - TRUE_R2))


def fit_sample(x: FloatArray, y: FloatArray, penalty_name: str) -> FittedSelection:
    """Select linear terms of `x` for `y` with `penalty_name`, at its rule in `RULE_BY_PENALTY`."""
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)
    rule = RULE_BY_PENALTY[penalty_name]
    result = select(table, "y", penalty=penalty_name, rule=rule, shapes=False, folds=FOLD_COUNT, repeats=1, undo="all")
    return result.selection


@lru_cache(maxsize=len(EFFECT_COUNTS))
def compare_penalties(effect_count: int) -> SparsityComparison:
    """Fit each penalty to `SAMPLE_COUNT` samples in which `effect_count` columns have an effect."""
    population = build_population(effect_count)
    samples = [population.draw_sample(ROW_COUNT, seed) for seed in range(SAMPLE_COUNT)]
    outcomes = {}
    for penalty_name in RULE_BY_PENALTY:
        selections = [fit_sample(x, y, penalty_name) for x, y in samples]
        slopes = np.array([selection.slopes for selection in selections])
        intercepts = np.array([selection.intercept for selection in selections])
        outcomes[penalty_name] = PenaltyOutcome(
            slopes=slopes,
            test_r2=1 - population.compute_test_error(LinearFits(slopes, intercepts)),
            selected_counts=np.array([len(selection.selected) for selection in selections]),
            fitted_labels=tuple(selection.curve.penalty.kind.label for selection in selections),
        )
    return SparsityComparison(population.coefficients, outcomes)
