"""Down-weighting of rows that have both a large residual and a large influence on the fit.

Outliers are identified by their studentized residuals and DFFITS (Belsley, Kuh and Welsch, 1980).
"""

import numpy as np
from scipy.special import ndtr, stdtrit

from shortlist.selection.term_search.forward_selection import MIN_DEVIANCE_GAIN
from shortlist.selection.term_search.score_tests import WorkingModel
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# An outlier's studentized residual is as improbable as a normal deviate of this size.
OUTLIER_Z_THRESHOLD = 5
# An outlier is influential if its DFFITS exceeds this.
DFFITS_THRESHOLD = 2
# It is also influential, on the cross-validation curve, if its deviance exceeds this fraction of the other rows' total.
DOMINANT_DEVIANCE_FRACTION = 0.1
# The weighted studentized residual of an outlier after down-weighting.
DOWNWEIGHTED_RESIDUAL = 4
# To exclude long tails, outliers must exceed the next residual of the same sign by this ratio.
MIN_RESIDUAL_GAP_RATIO = 1.5
# The limit on the outliers of each sign is 1% of the rows or, in a small table, the lesser of 5 rows and 5%.
MAX_OUTLIER_FRACTION = 0.01
MAX_SMALL_TABLE_OUTLIERS = 5
MAX_SMALL_TABLE_OUTLIER_FRACTION = 0.05
# A winsorized predictor value is probably still wrong, so its row has this lower threshold, and is down-weighted to 1.
WINSORIZED_ROW_T_THRESHOLD = 3
MIN_RESIDUAL_DF = 20
MAX_LEVERAGE = 0.99
MAX_REWEIGHTING_ROUNDS = 6
WEIGHT_RELATIVE_TOLERANCE = 0.2


def downweight_outliers(model: WorkingModel, weights: FloatArray, has_extreme_value: BoolArray) -> FloatArray:
    """Refit `model` in place with its outlying rows down-weighted, and return each row's multiplier on `weights`.

    Every round reassesses all rows, because one outlier can mask another and a new term can explain one.
    Only a GLM with an unbounded outcome is reweighted.

    Args:
        weights: The row weights before any down-weighting.
        has_extreme_value: Whether each row has a winsorized value of one of the model's variables.
    """
    family = model.problem.family
    factors: FloatArray = model.problem.weights / weights
    if not (family.has_diagonal_hessian and family.is_unbounded):
        return factors
    for _ in range(MAX_REWEIGHTING_ROUNDS):
        unit_deviances = family.compute_unit_deviance(model.problem.y, model.eta)
        new_factors = _compute_weight_factors(model, unit_deviances, weights, factors, has_extreme_value)
        if np.allclose(new_factors, factors, rtol=WEIGHT_RELATIVE_TOLERANCE, atol=0):
            break
        factors = new_factors
        model.refit_with_weights(weights * factors)
    return factors


def _compute_max_outlier_count(row_count: int, residual_df: int) -> int:
    """Return the most outliers of one sign among `row_count` rows, leaving `MIN_RESIDUAL_DF` of `residual_df`."""
    small_table_limit = min(MAX_SMALL_TABLE_OUTLIERS, MAX_SMALL_TABLE_OUTLIER_FRACTION * row_count)
    limit = int(max(MAX_OUTLIER_FRACTION * row_count, small_table_limit))
    return max(min(limit, residual_df - MIN_RESIDUAL_DF), 0)


def _compute_weight_factors(
    model: WorkingModel,
    unit_deviances: FloatArray,
    weights: FloatArray,
    current_factors: FloatArray,
    has_extreme_value: BoolArray,
) -> FloatArray:
    """Return new multipliers on `weights`, from the residuals of `model`.

    Args:
        unit_deviances: Each row's unweighted deviance under `model`.
        current_factors: The multipliers on `weights` with which `model` was fitted.
        has_extreme_value: Whether each row has a winsorized predictor value, which lowers its threshold.
    """
    row_count = len(current_factors)
    residual_df = row_count - len(model.columns)
    max_outlier_count = _compute_max_outlier_count(row_count, residual_df)
    one_minus_leverage = 1 - np.minimum(model.leverage, MAX_LEVERAGE)
    # h / (1 - h) for the leverage h that each row would have at its full weight, with the other weights unchanged.
    leverage_odds = (1 - one_minus_leverage) / (one_minus_leverage * current_factors)
    # A row with a large weight may represent many cases, so a weight above the mean does not enlarge its residual.
    capped_weights = np.minimum(weights, weights.mean())
    squared_residuals = capped_weights * unit_deviances / (one_minus_leverage**2 * (1 + leverage_odds))
    weighted_deviances = current_factors * weights * unit_deviances

    def estimate_dispersion_without(rows: IntArray) -> float:
        remaining_deviance = weighted_deviances.sum() - np.sum(weighted_deviances[rows] / one_minus_leverage[rows])
        remaining_deviance = max(remaining_deviance, MIN_DEVIANCE_GAIN * model.null_deviance)
        return model.family.estimate_dispersion(remaining_deviance / (residual_df - len(rows)))

    factors = np.ones(row_count)
    is_positive = model.gradient[0] > 0
    for sign_mask in (is_positive, ~is_positive):
        order = np.argsort(-squared_residuals * sign_mask)[: max_outlier_count + 1]
        largest_squares = (squared_residuals * sign_mask)[order]
        is_before_gap = largest_squares[:-1] > MIN_RESIDUAL_GAP_RATIO**2 * largest_squares[1:]
        # Outliers inflate the dispersion and mask one another, so the largest set is tested first (Rosner, 1983).
        for outlier_count in np.flatnonzero(is_before_gap)[::-1] + 1:
            outlier_rows = order[:outlier_count]
            remaining_df = residual_df - outlier_count
            dispersion = estimate_dispersion_without(outlier_rows)
            critical_t = stdtrit(remaining_df, ndtr(-OUTLIER_Z_THRESHOLD))
            if largest_squares[outlier_count - 1] > critical_t**2 * dispersion:
                squared_t = largest_squares[:outlier_count] / dispersion
                has_large_dffits = squared_t * leverage_odds[outlier_rows] > DFFITS_THRESHOLD**2
                is_influential = has_large_dffits | (squared_t > DOMINANT_DEVIANCE_FRACTION * remaining_df)
                factors[outlier_rows[is_influential]] = DOWNWEIGHTED_RESIDUAL**2 / squared_t[is_influential]
                break

    if max_outlier_count:
        for row in np.flatnonzero(has_extreme_value):
            row_squared_t = squared_residuals[row] / estimate_dispersion_without(np.array([row]))
            if row_squared_t > WINSORIZED_ROW_T_THRESHOLD**2:
                factors[row] = 1 / row_squared_t
    return factors
