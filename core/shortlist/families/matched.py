"""Conditional logistic regression for matched sets (Breslow and Day, 1980), with the exact conditional likelihood.

A set with one case contributes exactly as a Cox stratum with one event time does. A set with k cases contributes the
product of the cases' odds, over the sum of that product for every subset of k rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit
from scipy.sparse import csr_array
lazy from statsmodels.discrete.conditional_models import ConditionalLogit

from shortlist.families.base import MIN_EVENTS, RefitData
from shortlist.families.cox import RiskSetFamily
from shortlist.families.measures import DifferenceMeasure, Measure
from shortlist.families.risk_sets import MAX_LOG_RISK, RiskSets, compute_concordance
from shortlist.families.survival_outcome import EVENT, STRATUM
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray
from shortlist.utils.model_matrix import ModelMatrix
from shortlist.utils.numba_cache import enable_disk_cache

# The information of a set with several cases costs its size squared times its cases.
MAX_ROWS_WITH_SEVERAL_CASES = 50


@enable_disk_cache
@njit(nogil=True)
def _compute_inclusion_probabilities(log_odds: FloatArray, case_count: int) -> tuple[FloatArray, float]:
    """Return each row's probability of being among `case_count` cases given `log_odds`, and the log denominator.

    The denominator is an elementary symmetric polynomial of the odds, computed by recursion (Gail and others, 1981).
    """
    size = len(log_odds)
    # Entry (i, k) is the log of the sum over the subsets of k rows before row i, or from row i on.
    before = np.full((size + 1, case_count + 1), -np.inf)
    before[:, 0] = 0.0
    after = before.copy()
    for i in range(size):
        j = size - 1 - i
        for k in range(1, case_count + 1):
            before[i + 1, k] = np.logaddexp(before[i, k], before[i, k - 1] + log_odds[i])
            after[j, k] = np.logaddexp(after[j + 1, k], after[j + 1, k - 1] + log_odds[j])
    log_denominator = before[size, case_count]
    probabilities = np.zeros(size)
    for i in range(size):
        for k in range(case_count):
            probabilities[i] += np.exp(before[i, k] + log_odds[i] + after[i + 1, case_count - 1 - k] - log_denominator)
    return probabilities, log_denominator


@enable_disk_cache
@njit(nogil=True)
def _evaluate_sets(
    starts: IntArray, is_case: BoolArray, weights: FloatArray, eta: FloatArray, hessian_entries: FloatArray
) -> tuple[float, FloatArray]:
    """Return the deviance and the log-likelihood's gradient in `eta`, for rows sorted into sets at `starts`.

    A set counts with the mean of `weights` over the rows where `is_case`, and a row of weight 0 is absent. Unless
    `hessian_entries` is empty, it receives each set's flattened block of the negated Hessian.
    """
    deviance = 0.0
    gradient = np.zeros(len(eta))
    block_end = 0
    for index in range(len(starts) - 1):
        first, last = starts[index], starts[index + 1]
        size = last - first
        block_end += size * size
        cases = is_case[first:last] & (weights[first:last] > 0)
        case_count = cases.sum()
        if case_count == 0:
            continue
        set_weight = weights[first:last][cases].mean()
        log_odds = eta[first:last] + np.log(weights[first:last])
        probabilities, log_denominator = _compute_inclusion_probabilities(log_odds, case_count)
        deviance += 2 * set_weight * (log_denominator - log_odds[cases].sum())
        gradient[first:last] = set_weight * (cases - probabilities)
        for i in range(size if len(hessian_entries) else 0):
            other_log_odds = log_odds.copy()
            other_log_odds[i] = -np.inf
            conditional, _ = _compute_inclusion_probabilities(other_log_odds, case_count - 1)
            conditional[i] = 1.0
            offset = block_end - size * (size - i)
            hessian_entries[offset : offset + size] = set_weight * probabilities[i] * (conditional - probabilities)
    return deviance, gradient


class _MultiCaseSets:
    """The exact likelihood of the sets of an outcome `y` that have several cases.

    Attributes:
        rows: The rows of those sets, sorted by set.
        is_other_row: Whether each row of `y` is in a set with at most one case.
    """

    def __init__(self, y: FloatArray) -> None:
        codes = y[:, STRATUM].astype(np.int64)
        self.is_other_row = np.bincount(codes, y[:, EVENT])[codes] <= 1
        rows = np.flatnonzero(~self.is_other_row)
        self.rows = rows[np.argsort(codes[rows], kind="stable")]
        self._starts = np.flatnonzero(np.diff(codes[self.rows], prepend=-1, append=-1))
        self._is_case = y[self.rows, EVENT] > 0

    def evaluate(self, eta: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the deviance of each model in `eta` under the row `weights`, and its gradient on all rows."""
        deviances = np.zeros(eta.shape[:-1])
        gradients = np.zeros(eta.shape)
        weights = np.broadcast_to(weights, eta.shape)
        for model in np.ndindex(deviances.shape) if len(self.rows) else ():
            deviances[model], gradients[model][self.rows] = self._evaluate_model(
                eta[model], weights[model], np.empty(0)
            )
        return deviances, gradients

    def compute_information(self, x: ModelMatrix, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the information about the coefficients of `x`, for one model at `eta` under the row `weights`."""
        set_sizes = np.diff(self._starts)
        row_lengths = np.repeat(set_sizes, set_sizes)
        row_offsets = np.append(0, np.cumsum(row_lengths))
        entries = np.zeros(row_offsets[-1])
        self._evaluate_model(eta, weights, entries)
        first_columns = np.repeat(self._starts[:-1], set_sizes)
        column_indices = np.arange(len(entries)) + np.repeat(first_columns - row_offsets[:-1], row_lengths)
        # Unlike `to_dense`, sums apply the standardization that a solver's matrix defers.
        values = x.sum_by_group(np.arange(len(eta)), np.ones(len(eta)), len(eta))[self.rows]
        return values.T @ (csr_array((entries, column_indices, row_offsets)) @ values)

    def _evaluate_model(self, eta: FloatArray, weights: FloatArray, entries: FloatArray) -> tuple[float, FloatArray]:
        """Call `_evaluate_sets` on `rows` of one model's `eta` and `weights`, with the Hessian's output `entries`."""
        bounded_eta = np.clip(eta[self.rows], -MAX_LOG_RISK, MAX_LOG_RISK)
        return _evaluate_sets(self._starts, self._is_case, weights[self.rows].astype(float), bounded_eta, entries)


@dataclass(frozen=True)
class ConditionalLogistic(RiskSetFamily):
    """A binary outcome in matched sets. `y` has the five survival columns, with the set as the stratum and one time."""

    name = "matched"
    label = "Matched sets"
    model_name = "conditional logistic regression"
    ratio_name = "odds ratio"
    setting_names = ("event", "strata")
    prediction_label = "relative odds"

    def validate_outcome(self, y: FloatArray, name: str) -> None:
        codes = y[:, STRATUM].astype(np.int64)
        set_sizes = np.bincount(codes)
        largest_size = set_sizes[np.bincount(codes, y[:, EVENT]) > 1].max(initial=0)
        if largest_size > MAX_ROWS_WITH_SEVERAL_CASES:
            raise InputError(
                f"A set of `strata` has {largest_size:,} rows and several cases, and conditional logistic regression "
                f"allows {MAX_ROWS_WITH_SEVERAL_CASES}. Such large sets need no conditioning: remove `strata`, and "
                "name its column in both `keep` and `categories`.",
                code="matched_set_too_large",
            )
        if (pair_count := self.count_effective_rows(y)) < MIN_EVENTS:
            raise InputError(
                f"In the outcome '{name}', {pair_count} cases have a control in their set. Selection needs at least "
                f"{MIN_EVENTS}: check that `strata` names the matched sets.",
                code="too_few_events",
            )

    def count_effective_rows(self, y: FloatArray) -> int:
        """Return the sum over the sets of `y` of the size of the smaller class."""
        codes = y[:, STRATUM].astype(np.int64)
        return int(np.minimum(np.bincount(codes, y[:, EVENT]), np.bincount(codes, 1 - y[:, EVENT])).sum())

    def compute_total_deviance(self, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        sets = _MultiCaseSets(y)
        return super().compute_total_deviance(y, eta, weights * sets.is_other_row) + sets.evaluate(eta, weights)[0]

    def create_gradient_function(self, y: FloatArray) -> Callable[[FloatArray, FloatArray], FloatArray]:
        sets = _MultiCaseSets(y)
        compute_residuals = RiskSets.from_outcome(y).compute_martingale_residuals
        return lambda eta, weights: compute_residuals(eta, weights * sets.is_other_row) + sets.evaluate(eta, weights)[1]

    def compute_slope_information(
        self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray
    ) -> FloatArray:
        sets = _MultiCaseSets(y)
        information = super().compute_slope_information(x, y, eta, weights * sets.is_other_row)
        return information + sets.compute_information(x, eta, weights) if len(sets.rows) else information

    def compute_row_scores(self, x: ModelMatrix, y: FloatArray, eta: FloatArray, weights: FloatArray) -> FloatArray:
        """Return each row's share of its set's score at `eta`: the gradient times the set-centered columns of `x`.

        The gradient is that of `y` under the row `weights`. Only the sums over whole sets are independent.
        """
        codes = y[:, STRATUM].astype(np.int64)
        set_sizes = np.bincount(codes)
        set_means = x.sum_by_group(codes, 1 / set_sizes[codes], len(set_sizes))
        return (x.to_dense() - set_means[codes].T) * self.compute_gradient(y, eta, weights)

    def compute_likelihood_constant(self, y: FloatArray, weights: FloatArray) -> float:
        return super().compute_likelihood_constant(y, weights * _MultiCaseSets(y).is_other_row)

    def conditions_on(self, y: FloatArray, cluster_codes: IntArray | None) -> bool:
        """Return whether `cluster_codes`, each of which holds whole sets of `y`, are the sets themselves."""
        return cluster_codes is not None and len(np.unique(cluster_codes)) == len(np.unique(y[:, STRATUM]))

    def build_statsmodels_model(self, refit: RefitData) -> Any:
        refit.require_unweighted_mle("ConditionalLogit")
        codes = refit.y[:, STRATUM].astype(np.int64)
        is_informative = (np.bincount(codes, refit.y[:, EVENT]) % np.maximum(np.bincount(codes), 1) > 0)[codes]
        return ConditionalLogit(
            refit.y[is_informative, EVENT], refit.x.iloc[is_informative, 1:], groups=codes[is_informative]
        )

    @property
    def measures(self) -> dict[str, Measure]:
        return {
            "deviance": DifferenceMeasure("deviance", "Conditional deviance", self.compute_mean_deviance),
            "c_index": Measure("c_index", "C-index", compute_concordance, sign=-1),
        }
