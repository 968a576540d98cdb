"""The base class of the multinomial and ordinal families."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from shortlist.families.base import Family
from shortlist.families.measures import MIN_PROBABILITY, Measure
from shortlist.utils.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class CategoricalFamily(Family):
    """A family whose `y` holds indices into `classes`. `compute_mean` returns probabilities as (..., classes, rows)."""

    classes: tuple[str, ...] = ()

    is_categorical = True
    prediction_label = "probability of each class"
    held_out_plots = ("calibration", "roc", "decision")

    def __post_init__(self) -> None:
        object.__setattr__(self, "classes", tuple(map(str, self.classes)))

    @property
    def levels(self) -> tuple[str, ...]:
        return self.classes

    @property
    def intercept_count(self) -> int:
        return len(self.classes) - 1

    @abstractmethod
    def compute_log_probability(self, y: FloatArray, eta: FloatArray) -> FloatArray:
        """Return the log probability at `eta` of each row's observed class in `y`."""

    def encode_one_hot(self, y: FloatArray) -> FloatArray:
        """Return the class indicators of `y`, with shape (classes, rows)."""
        return (y == np.arange(len(self.classes))[:, None]).astype(float)

    def sum_class_weights(self, y: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the total of `weights` in each class of `y`, with shape (..., classes).

        A rare class may be absent from a sample. It then gets half the largest weight, to keep its intercept finite.
        """
        totals = weights @ self.encode_one_hot(y).T
        return np.where(totals > 0, totals, weights.max(axis=-1, keepdims=True) / 2)

    def get_strata(self, y: FloatArray) -> IntArray | None:
        return y.astype(np.int64)

    def build_imputation_columns(self, y: FloatArray, residuals: FloatArray) -> FloatArray:
        """Return the indicators of every class of `y` but the first, with shape (rows, classes - 1).

        The null model's `residuals` are not used.
        """
        return self.encode_one_hot(y)[1:].T

    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        return -2 * self.compute_log_probability(y, eta) @ weights

    def compute_mean_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the mean deviance of `y` at `eta` under `weights`, with probabilities bounded by `MIN_PROBABILITY`."""
        clipped = np.clip(self.compute_log_probability(y, eta), np.log(MIN_PROBABILITY), np.log1p(-MIN_PROBABILITY))
        return -2 * clipped @ weights / weights.sum()

    def compute_error_rate(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the fraction of `weights` in the rows whose most probable class at `eta` differs from `y`."""
        return (self.compute_mean(eta).argmax(axis=-2) != y) @ weights / weights.sum()

    @property
    def measures(self) -> dict[str, Measure]:
        return super().measures | {"error_rate": Measure("error_rate", "Error rate", self.compute_error_rate)}
