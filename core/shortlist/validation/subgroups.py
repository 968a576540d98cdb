"""Accuracy and calibration of held-out predictions within the subgroups that one column defines."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc, expit, gammainc, gammaincc, gammaincinv, logit, stdtr

from shortlist.design.column_roles import MIN_ROWS
from shortlist.families.survival_outcome import COMPETING, EVENT, TIME, expand_outcome
from shortlist.terms.category_levels import format_level, is_missing_value
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.concordance import RANK_METRICS, average_fold_concordance, compute_influence_interval
from shortlist.validation.horizons import OE_RATIO, compare_observed_with_expected, compute_expected_outcomes
from shortlist.validation.metrics import (
    BASELINE_PREFIX,
    CALIBRATION_INTERCEPT,
    METRIC_SUFFIXES,
    MIN_INFORMATIVE_ROWS,
    PENALIZED_PREFIX,
    HeldOutPredictions,
    Metrics,
    choose_block_count,
    compute_model_metrics,
    estimate_calibration,
)

# A numeric column with more values is cut at its quartiles. Any other has its smaller levels pooled.
MAX_SUBGROUPS = 20
QUARTILES = (0.25, 0.5, 0.75)
MAX_SUBGROUP_BLOCKS = 20
MISSING_SUBGROUP = "(missing)"
ALPHA = 0.05
CALIBRATION_P = "calibration_p"
# The metrics that need no variation in the outcome.
_LOSS_METRICS = ("deviance", "rmse", "brier", "error_rate")


@dataclass(frozen=True, eq=False)
class SubgroupAssignment:
    """The subgroup of each row.

    Attributes:
        codes: Each row's index in `labels`.
        is_binned: Whether the values were cut at their quartiles.
        pooled_count: The number of levels that share one subgroup.
    """

    codes: IntArray
    labels: list[str]
    is_binned: bool = False
    pooled_count: int = 0


@dataclass(frozen=True, eq=False)
class SubgroupAnalysis:
    """The metrics of the subgroups of `column`.

    Attributes:
        table: By subgroup, the `rows`, any `events`, each metric with `_se`, `_low` and `_high`, and
            `calibration_p`, which tests whether the mean prediction is right.
        class_or_horizon: The class index or the time to which `observed` and `expected` refer, if they need one.
        heterogeneity_p: The p-value of Cochran's Q for the family's first metric, or NaN without two estimates.
        overpredicted: The subgroups whose mean prediction is significantly too high, after Bonferroni's correction.
        underpredicted: Those where it is significantly too low.
    """

    column: str
    assignment: SubgroupAssignment
    table: pd.DataFrame
    class_or_horizon: float | None
    heterogeneity_p: float
    overpredicted: list[str]
    underpredicted: list[str]


def assign_subgroups(column: pd.Series, holds_codes: bool = False) -> SubgroupAssignment:
    """Assign each cell of `column` to one of at most `MAX_SUBGROUPS` subgroups, or to one for missing values.

    If `holds_codes`, numbers identify levels such as centres, and are never cut at their quartiles.
    """
    observed = column.mask(is_missing_value(column))
    codes, values = pd.factorize(observed, sort=True)
    is_observed = codes >= 0
    if len(values) <= MAX_SUBGROUPS:
        assignment = SubgroupAssignment(codes, list(map(_format_value, values)))
    elif observed.dtype.kind in "fiuM" and not holds_codes:
        last_codes = np.unique([*np.quantile(codes[is_observed], QUARTILES, method="lower"), len(values) - 1])
        ranges = zip(values[np.append(0, last_codes[:-1] + 1)], values[last_codes], strict=True)
        labels = [" to ".join(dict.fromkeys(map(_format_value, limits))) for limits in ranges]
        assignment = SubgroupAssignment(np.searchsorted(last_codes, codes), labels, is_binned=True)
    else:
        counts = np.bincount(codes[is_observed])
        largest = np.argsort(-counts, kind="stable")[: MAX_SUBGROUPS - 1]
        kept = np.sort(largest[counts[largest] >= MIN_ROWS])
        new_codes = np.full(len(values), len(kept))
        new_codes[kept] = np.arange(len(kept))
        pooled_count = len(values) - len(kept)
        labels = [*map(_format_value, values[kept]), f"({pooled_count:,} smaller levels)"]
        assignment = SubgroupAssignment(new_codes[codes], labels, pooled_count=pooled_count)
    if is_observed.all():
        return assignment
    codes = np.where(is_observed, assignment.codes, len(assignment.labels))
    return replace(assignment, codes=codes, labels=[*assignment.labels, MISSING_SUBGROUP])


def _format_value(value: object) -> str:
    """Return the label of `value`: a date without a time of midnight, a fraction to six digits, or else its level."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.6g}"
    return format_level(value)


def evaluate_subgroups(
    predictions: HeldOutPredictions,
    column: str,
    assignment: SubgroupAssignment,
    class_or_horizon: float | None,
    progress: ProgressCallback = ignore_progress,
) -> SubgroupAnalysis:
    """Evaluate `predictions` in each subgroup of `assignment`, which was made from `column`.

    `class_or_horizon` is as in `compute_expected_outcomes`. A subgroup of under `MIN_ROWS` rows has only its counts.
    Each subgroup reports to `progress`.
    """
    family = predictions.family
    name = family.metric_names[0]
    has_ratio = not family.is_quadratic and (class_or_horizon is not None or not family.is_relative)
    expected = compute_expected_outcomes(predictions, class_or_horizon) if has_ratio else None
    scores = predictions.compute_pooled_scores()
    block_count = min(choose_block_count(len(predictions.y)), MAX_SUBGROUP_BLOCKS)

    records = []
    subgroup_count = len(assignment.labels)
    for code in range(subgroup_count):
        subgroup_progress = scale_progress(progress, code / subgroup_count, (code + 1) / subgroup_count)
        rows = np.flatnonzero(assignment.codes == code)
        subgroup = predictions.take_rows(rows).pool_folds(block_count)
        record: Metrics = {"rows": len(rows)}
        if name in RANK_METRICS:
            record["events"] = int((subgroup.y[:, EVENT] if family.is_relative else subgroup.y).sum())
        if len(rows) >= MIN_ROWS:
            record |= _compute_subgroup_metrics(subgroup, scores[..., rows], subgroup_progress)
            if expected is not None:
                record |= _estimate_ratio(subgroup, expected[rows], class_or_horizon)
        records.append(record)

    table = pd.DataFrame(records, pd.Index(assignment.labels, name="subgroup"))
    primary_keys = [name + suffix for suffix in METRIC_SUFFIXES]
    table = table.reindex(columns=list(dict.fromkeys([*max(records, key=len), *primary_keys, *table])))
    return SubgroupAnalysis(
        column,
        assignment,
        table,
        class_or_horizon,
        _test_heterogeneity(table, name, block_count),
        *_find_miscalibrated_subgroups(table),
    )


def _compute_subgroup_metrics(subgroup: HeldOutPredictions, scores: FloatArray, progress: ProgressCallback) -> Metrics:
    """Return the family's metrics and the calibration of the pooled `subgroup`, whose rows `scores` ranks.

    If its outcome hardly varies, the result has only the losses. The calibration reports to `progress`.
    """
    name = subgroup.family.metric_names[0]
    metrics: Metrics = {}
    if not subgroup.family.is_relative:
        null_eta = subgroup.predict_null_model() if subgroup.has_varying_outcome else subgroup.etas[BASELINE_PREFIX]
        rebased = replace(subgroup, etas={**subgroup.etas, BASELINE_PREFIX: null_eta})
        metrics = compute_model_metrics(rebased, PENALIZED_PREFIX)
    if not subgroup.has_varying_outcome:
        return {key: metrics[key] for key in _LOSS_METRICS if key in metrics}
    if name in RANK_METRICS:
        metrics |= _estimate_rank_metric(subgroup, name, scores)
    metrics |= estimate_calibration(subgroup, PENALIZED_PREFIX, progress)
    if CALIBRATION_INTERCEPT in metrics:
        intercept, se = metrics[CALIBRATION_INTERCEPT], metrics[f"{CALIBRATION_INTERCEPT}_se"]
        metrics[CALIBRATION_P] = _test_zero(subgroup, intercept, se)
    return metrics


def _test_zero(subgroup: HeldOutPredictions, estimate: float, se: float) -> float:
    """Return the two-sided p-value of `estimate`, whose standard error `se` is from the blocks of `subgroup`."""
    return float(2 * stdtr(len(np.unique(subgroup.block_id)) - 1, -abs(estimate) / se)) if se > 0 else np.nan


def _estimate_ratio(subgroup: HeldOutPredictions, expected: FloatArray, class_or_horizon: float | None) -> Metrics:
    """Return `compare_observed_with_expected` of `subgroup`, `expected` and `class_or_horizon`, with its p-value.

    The jackknife fails for very few events, so their count then gets the exact Poisson interval and test.
    """
    metrics = compare_observed_with_expected(subgroup, expected, class_or_horizon)
    y = subgroup.y
    unit_count = int(subgroup.assign_independent_units().max()) + 1
    if subgroup.has_horizon and class_or_horizon is not None:  # a row censored before then has no known outcome
        is_uncensored = y[:, EVENT] + expand_outcome(y)[:, COMPETING] > 0
        unit_count = min(unit_count, int(np.sum(is_uncensored | (y[:, TIME] >= class_or_horizon))))
    count = metrics["observed"] * unit_count
    counts_events = y.ndim > 1 or not np.any(y % 1)
    if subgroup.has_varying_outcome and count > 0 and not (counts_events and count < MIN_INFORMATIVE_ROWS):
        ratio = metrics[OE_RATIO]
        return metrics | {CALIBRATION_P: _test_zero(subgroup, np.log(ratio), metrics[f"{OE_RATIO}_se"] / ratio)}
    low = high = p_value = np.nan
    if counts_events and (expected_count := metrics["expected"] * unit_count) > 0:
        low = gammaincinv(count, 0.025) / expected_count if count else 0.0
        high = gammaincinv(count + 1, 0.975) / expected_count
        p_value = min(2 * gammaincc(count + 1, expected_count), 2 * gammainc(count, expected_count), 1)
    return metrics | {
        f"{OE_RATIO}_se": np.nan,
        f"{OE_RATIO}_low": low,
        f"{OE_RATIO}_high": high,
        CALIBRATION_P: p_value,
    }


def _estimate_rank_metric(subgroup: HeldOutPredictions, name: str, scores: FloatArray) -> Metrics:
    """Return the rank metric `name` of `scores` in `subgroup`, with an interval that is symmetric on the logit scale.

    A value of 0 or 1 has no interval.
    """
    metrics = compute_influence_interval(subgroup, name, average_fold_concordance(subgroup, scores))
    value = metrics[name]
    if not (0 < round(value, 12) < 1 and metrics[f"{name}_se"] > 0):
        return metrics | {name + suffix: np.nan for suffix in ("_se", "_low", "_high")}
    # At most one limit has been clipped.
    half_width = max(metrics[f"{name}_high"] - value, value - metrics[f"{name}_low"]) / (value * (1 - value))
    low, high = expit(logit(value) + np.array([-half_width, half_width])).tolist()
    return metrics | {f"{name}_low": low, f"{name}_high": high}


def _test_heterogeneity(table: pd.DataFrame, name: str, block_count: int) -> float:
    """Return the p-value of Cochran's Q for the metric `name` in `table`, with up to `block_count` blocks.

    An estimate near 1 has a small standard error, so the test uses the logit of a rank metric and otherwise
    log(1 - value).
    """
    estimates = table[table[f"{name}_se"] > 0]
    if len(estimates) < 2:
        return np.nan
    values = estimates[name].to_numpy()
    standard_errors = estimates[f"{name}_se"].to_numpy()
    if name in RANK_METRICS:
        standard_errors = standard_errors / (values * (1 - values))
        values = logit(values)
    else:
        # The inverse of a variance with df degrees of freedom is too large by df / (df - 2) on average.
        df = np.minimum(estimates["rows"].to_numpy(), block_count) - 1
        standard_errors = standard_errors / (1 - values) * np.sqrt(df / (df - 2))
        values = np.log1p(-values)
    weights = standard_errors**-2
    return float(chdtrc(len(values) - 1, weights @ (values - np.average(values, weights=weights)) ** 2))


def _find_miscalibrated_subgroups(table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Return the subgroups of `table` whose observed mean is significantly below, and above, the expected one."""
    if CALIBRATION_P not in table:
        return [], []
    significant = table[table[CALIBRATION_P] * table[CALIBRATION_P].count() < ALPHA]
    is_below = significant[OE_RATIO] < 1 if OE_RATIO in table else significant[CALIBRATION_INTERCEPT] < 0
    return significant.index[is_below].tolist(), significant.index[~is_below].tolist()
