"""The Kaplan-Meier (1958) estimator, and its extension to competing events by Aalen and Johansen (1978)."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from shortlist.families.survival_outcome import COMPETING, ENTRY, EVENT, TIME, expand_outcome
from shortlist.utils.arrays import FloatArray


def estimate_kaplan_meier(y: FloatArray, weights: FloatArray, times: FloatArray) -> pd.DataFrame:
    """Estimate one minus the cumulative incidence of the event at `times`, with the strata pooled.

    Without competing events, that is the survival function.

    Args:
        y: A survival outcome, which may have entry times and competing events.
        weights: The frequency weight of each row.
        times: The times at which to evaluate the estimate.

    Returns:
        The columns `time`, `survival`, `low` and `high` (a 95% confidence interval on the log-log scale), and
        `at_risk` (the unweighted number of rows at risk).
    """
    y = expand_outcome(y)
    has_exit = (y[:, EVENT] + y[:, COMPETING]) * weights > 0
    exit_times, time_index = np.unique(y[has_exit, TIME], return_inverse=True)
    at_risk = _sum_weights_at_risk(y, weights, exit_times)
    event_rates = np.bincount(time_index, (weights * y[:, EVENT])[has_exit], len(exit_times)) / at_risk
    exit_rates = np.minimum(np.bincount(time_index, weights[has_exit], len(exit_times)) / at_risk, 1)
    event_free = np.append(1, np.cumprod(1 - exit_rates))[:-1]  # just before each time
    incidence = np.cumsum(event_free * event_rates)

    # The delta-method variance (Marubini and Valsecchi, 1995), which is Greenwood's without competing events. Its
    # terms are quadratic in the incidence gained since each earlier time.
    quadratic = np.divide(exit_rates, at_risk * (1 - exit_rates), np.zeros(len(at_risk)), where=exit_rates < 1 - 1e-12)
    linear = event_free * event_rates / at_risk
    constant = linear * event_free * (1 - event_rates)
    variance = (
        incidence**2 * np.cumsum(quadratic)
        - 2 * incidence * np.cumsum(quadratic * incidence + linear)
        + np.cumsum(quadratic * incidence**2 + 2 * linear * incidence + constant)
    )

    step_indices = np.searchsorted(exit_times, times, "right")
    survival = np.append(1, np.maximum(1 - incidence, 0).round(14))[step_indices]
    std_errors = np.sqrt(np.append(0, np.maximum(variance, 0)))[step_indices]
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        exponent = np.exp(np.nan_to_num(ndtri(0.975) * std_errors / (survival * -np.log(survival))))
    return pd.DataFrame(
        {
            "time": times,
            "survival": survival,
            "low": survival**exponent,
            "high": survival ** (1 / exponent),
            # Rows that enter at time 0 are shown as at risk at that time.
            "at_risk": _sum_weights_at_risk(y, np.ones(len(y)), np.maximum(times, 1e-300)).astype(np.int64),
        }
    )


def _sum_weights_at_risk(y: FloatArray, weights: FloatArray, times: FloatArray) -> FloatArray:
    """Sum `weights` over the rows of the five-column outcome `y` that are at risk at each of `times`."""

    def sum_weights_from(values: FloatArray) -> FloatArray:
        order = np.argsort(values)
        return np.append(np.cumsum(weights[order][::-1])[::-1], 0)[np.searchsorted(values[order], times)]

    return sum_weights_from(y[:, TIME]) - sum_weights_from(y[:, ENTRY])
