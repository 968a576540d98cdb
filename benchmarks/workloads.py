"""The workloads of speed.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
lazy from statsmodels.datasets import randhie

_FAMILY_LABELS = {"binomial": "Logistic", "multinomial": "Four classes"}
_PENALTY_LABELS_BY_L1_RATIO = {0.0: "Ridge", 0.5: "Elastic Net", 1.0: ""}


@dataclass(frozen=True)
class Workload:
    """A regression problem to time.

    Attributes:
        generate_data: Takes a seed, and returns the predictors `x` and the outcome `y`.
        target_speedup: The intended ratio of the fastest peer's time to Shortlist's.
    """

    label: str
    generate_data: Callable[[int], tuple[Any, np.ndarray]]
    family: str = "gaussian"
    l1_ratio: float = 1.0
    target_speedup: float | None = None


def draw_outcome(x: Any, family: str, signal_count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw an outcome of `family` that depends on `signal_count` random columns of `x`. For Cox: time and status."""
    beta = np.zeros(x.shape[1])
    beta[rng.choice(len(beta), signal_count, replace=False)] = np.resize([3, -2, 1.5, 1, -1], signal_count)
    eta = x @ beta
    eta = (eta - eta.mean()) / eta.std()
    if family == "binomial":
        return (2 * eta + rng.logistic(size=len(eta)) > 0).astype(float)
    if family == "poisson":
        return rng.poisson(np.exp(0.5 + 0.6 * eta)).astype(float)
    if family == "gamma":
        return rng.gamma(2, np.exp(0.6 * eta))
    if family == "tweedie":
        return rng.gamma(rng.poisson(np.exp(0.3 * eta)), np.exp(0.3 * eta))
    if family == "cox":
        event_times = rng.exponential(np.exp(-eta))
        censoring_times = rng.exponential(2.5, len(eta))
        return np.column_stack([np.minimum(event_times, censoring_times), event_times < censoring_times])
    if family == "multinomial":
        utilities = [draw_outcome(x, "gaussian", signal_count, rng) for _ in range(4)]
        return np.argmax(utilities, axis=0).astype(float)
    return 2 * eta + rng.standard_normal(len(eta))


def _perturb_shape(row_count: int, column_count: int, seed: int) -> tuple[int, int]:
    """Scale `row_count` and `column_count` by random factors between 0.8 and 1.2. Seed 0 leaves them unchanged."""
    if seed == 0:
        return row_count, column_count
    row_factor, column_factor = np.random.default_rng(seed).uniform(0.8, 1.2, 2)
    return round(row_count * row_factor), round(column_count * column_factor)


def _generate_dense(
    row_count: int, column_count: int, rho: float, family: str, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return normal predictors with correlation `rho` between adjacent columns, and an outcome of `family`."""
    row_count, column_count = _perturb_shape(row_count, column_count, seed)
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((column_count, row_count))
    if rho:
        for j in range(1, column_count):
            columns[j] = rho * columns[j - 1] + np.sqrt(1 - rho**2) * columns[j]
    signal_count = 5 if row_count < 300 else 20
    return columns.T, draw_outcome(columns.T, family, signal_count, rng)


def _generate_sparse(seed: int) -> tuple[sparse.csc_array, np.ndarray]:
    """Return about 20,000 x 50,000 predictors of density 0.2%, and a Gaussian outcome that depends on 100 of them."""
    rng = np.random.default_rng(seed)
    x = sparse.random_array(_perturb_shape(20_000, 50_000, seed), density=0.002, format="csc", rng=rng)
    return x, draw_outcome(x, "gaussian", 100, rng)


def _load_sklearn_dataset(load_dataset: Callable[..., Any], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the non-constant predictors and the outcome from `load_dataset`. `seed` is unused."""
    x, y = load_dataset(return_X_y=True)
    return x[:, x.std(axis=0) > 0], y.astype(float)


def _load_randhie(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the predictors and doctor visits of the RAND Health Insurance Experiment. `seed` is unused."""
    dataset = randhie.load_pandas()
    return dataset.exog.to_numpy(float), dataset.endog.to_numpy(float)


def _define_dense_workload(
    row_count: int,
    column_count: int,
    rho: float,
    target_speedup: float,
    family: str = "gaussian",
    l1_ratio: float = 1.0,
) -> Workload:
    """Return a workload on `_generate_dense` data, with a label that states its model, shape and `rho`."""
    if family == "gaussian":
        model_label = _PENALTY_LABELS_BY_L1_RATIO[l1_ratio]
    else:
        model_label = _FAMILY_LABELS.get(family, family.capitalize())
    label = f"{model_label} {row_count:,} x {column_count:,}".strip()
    if rho:
        label += f", AR(1) {rho}"
    generate_data = partial(_generate_dense, row_count, column_count, rho, family)
    return Workload(label, generate_data, family, l1_ratio, target_speedup)


WORKLOADS = {
    "small": _define_dense_workload(100, 50, 0, 2),
    "wide": _define_dense_workload(120, 12_000, 0, 10),
    "wider": _define_dense_workload(400, 15_000, 0.5, 10),
    "square": _define_dense_workload(1800, 900, 0.8, 8),
    "tall": _define_dense_workload(120_000, 180, 0.5, 30),
    "logistic-wide": _define_dense_workload(240, 8000, 0, 10, "binomial"),
    "logistic-tall": _define_dense_workload(30_000, 120, 0, 8, "binomial"),
    "poisson-tall": _define_dense_workload(50_000, 100, 0, 6, "poisson"),
    "cox-wide": _define_dense_workload(300, 8000, 0, 10, "cox"),
    "cox-tall": _define_dense_workload(10_000, 80, 0, 3, "cox"),
    "classes-wide": _define_dense_workload(200, 4000, 0, 6, "multinomial"),
    "classes-tall": _define_dense_workload(8000, 60, 0, 6, "multinomial"),
    "gamma": _define_dense_workload(10_000, 60, 0, 15, "gamma"),
    "tweedie": _define_dense_workload(10_000, 60, 0, 15, "tweedie"),
    "sparse": Workload("Sparse 20,000 x 50,000, 0.2%", _generate_sparse, target_speedup=3),
    "ridge-tall": _define_dense_workload(100_000, 200, 0.5, 5, l1_ratio=0.0),
    "ridge-wide": _define_dense_workload(100, 10_000, 0, 5, l1_ratio=0.0),
    "net-tall": _define_dense_workload(100_000, 200, 0.5, 5, l1_ratio=0.5),
    "net-wide": _define_dense_workload(100, 10_000, 0, 5, l1_ratio=0.5),
    "diabetes": Workload("Diabetes, 442 x 10", partial(_load_sklearn_dataset, datasets.load_diabetes)),
    "cancer": Workload(
        "Breast cancer, logistic, 569 x 30", partial(_load_sklearn_dataset, datasets.load_breast_cancer), "binomial"
    ),
    "visits": Workload("RAND doctor visits, Poisson, 20,190 x 9", _load_randhie, "poisson"),
}
