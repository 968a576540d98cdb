"""The second selection of post-double-selection (Belloni, Chernozhukov and Hansen, 2014): a column's own controls."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import betaln

from shortlist.design.row_source import InMemoryRowSource
from shortlist.inference.stepwise_controls import MIN_ROWS_PER_CONTROL_COLUMN
from shortlist.solvers import kernels
from shortlist.utils.arrays import FloatArray, IntArray

MAX_NODEWISE_COLUMNS = 100
# A column that is independent of the others gets any control with at most about this probability.
CHANCE_CONTROL_PROBABILITY = 0.01
# Its forward selection stops after this many steps that do not improve the criterion.
MAX_STEPS_WITHOUT_IMPROVEMENT = 3
# A standardized column with a smaller residual variance is an exact linear combination.
MIN_RESIDUAL_VARIANCE = 1e-12


class ColumnControls(NamedTuple):
    """The `variables` that predict a column, in order of entry, and their partial `r_squared` given the forced ones."""

    variables: IntArray
    r_squared: float


class NodewiseRegression:
    """Regressions of one column of `rows` on the other variables, under the row weights `weights`."""

    def __init__(self, rows: InMemoryRowSource, weights: FloatArray) -> None:
        self.blocks = rows.blocks
        self.matrix = rows.problem.matrix
        self.row_indices = np.arange(rows.row_count)
        self.max_columns = min(rows.effective_row_count // MIN_ROWS_PER_CONTROL_COLUMN, MAX_NODEWISE_COLUMNS)
        self.weights = weights / weights.sum()
        means, inverse_scales = self.matrix.compute_standardization(self.weights[None])
        self.mean = means[0]
        self.inverse_scale = inverse_scales[0]

    def standardize_columns(self, columns: IntArray) -> FloatArray:
        """Return the standardized values of `columns`, with shape (columns, rows)."""
        centered = self.matrix.center_columns(columns, self.mean[columns], self.row_indices)
        return centered * self.inverse_scale[columns, None]

    def compute_covariances(self, centered_values: FloatArray) -> FloatArray:
        """Return the weighted covariance of `centered_values`, one for each row, with every standardized column."""
        matrix = self.matrix
        first_moments, second_moments = np.empty((2, 1, matrix.column_count))
        shift = np.where(np.arange(matrix.column_count) < len(matrix.dense), self.mean, 0.0)
        weighted_values = (centered_values * self.weights)[None]
        kernels.sum_weighted_moments(matrix.kernel_columns, shift, weighted_values, first_moments, second_moments)
        return first_moments[0] * self.inverse_scale

    def select_controls(self, column: int, excluded_variables: IntArray) -> ColumnControls:
        """Select the predictors of `column`, from all but `excluded_variables`, by orthogonal matching pursuit.

        Columns are added in turn, and the set that chance explains least is kept. Judging whole sets finds the parts
        of a noisy sum, each of which is too weak to be selected alone. Forced variables are adjusted for, and are not
        returned.
        """
        blocks = self.blocks
        sqrt_weights = np.sqrt(self.weights)
        forced_variables = np.setdiff1d(np.flatnonzero(blocks.forced), excluded_variables)
        is_candidate = ~np.isin(blocks.column_to_variable, np.append(excluded_variables, forced_variables))
        basis = np.empty((len(sqrt_weights), 0))
        if len(forced_variables):
            basis = orth((self.standardize_columns(blocks.get_columns(forced_variables)) * sqrt_weights).T)

        def compute_residuals(index: int) -> FloatArray:
            values = self.standardize_columns(np.array([index]))[0] * sqrt_weights
            return values - basis @ (values @ basis)

        residuals = compute_residuals(column)
        total_variance = residuals @ residuals
        candidate_count = int(is_candidate.sum())
        # Kish's effective sample size, since chance correlations are larger under unequal weights.
        df = 1 / float(self.weights @ self.weights) - 1 - basis.shape[1]
        entered_columns: list[int] = []
        best_count = 0
        best_r_squared = 0.0
        best_criterion = np.log(CHANCE_CONTROL_PROBABILITY)
        for count in range(1, min(self.max_columns, candidate_count, int(df - 1)) + 1):
            if count > best_count + MAX_STEPS_WITHOUT_IMPROVEMENT or residuals @ residuals < MIN_RESIDUAL_VARIANCE:
                break
            covariances = np.abs(self.compute_covariances(residuals / sqrt_weights)) * is_candidate
            entered_columns.append(int(np.argmax(covariances)))
            if covariances.max() < MIN_RESIDUAL_VARIANCE:
                break
            direction = compute_residuals(entered_columns[-1])
            direction /= np.linalg.norm(direction)
            basis = np.column_stack([basis, direction])
            residuals = residuals - direction * (direction @ residuals)
            r_squared = 1 - max(float(residuals @ residuals / total_variance), MIN_RESIDUAL_VARIANCE)
            criterion = _compute_log_chance_bound(r_squared, count, candidate_count, df)
            if criterion < best_criterion:
                best_count = count
                best_r_squared = r_squared
                best_criterion = criterion
        variables = dict.fromkeys(blocks.column_to_variable[entered_columns[:best_count]].tolist())
        return ColumnControls(self.truncate_to_limit(np.array(list(variables), np.int64)), best_r_squared)

    def truncate_to_limit(self, variables: IntArray) -> IntArray:
        """Return the leading `variables` that fit in `max_columns` columns, skipping any that alone is wider."""
        widths = self.blocks.df[variables]
        is_narrow = widths <= self.max_columns
        return variables[is_narrow & (np.cumsum(widths * is_narrow) <= self.max_columns)]


def _compute_log_chance_bound(r_squared: float, count: int, candidate_count: int, df: float) -> float:
    """Return the log of a bound on the probability that some `count` of `candidate_count` columns reach `r_squared`.

    The columns are independent of a normal target with `df` degrees of freedom. This is the Bonferroni-adjusted
    p-value of the F-test, with the leading term of the beta distribution's tail, which does not underflow.
    """
    if r_squared <= count / df:
        return np.inf
    residual_shape = (df - count) / 2
    model_shape = count / 2
    log_tail = residual_shape * np.log1p(-r_squared) + (model_shape - 1) * np.log(r_squared)
    log_tail -= np.log(residual_shape) + betaln(residual_shape, model_shape)
    log_subset_count = -np.log(candidate_count + 1) - betaln(candidate_count - count + 1, count + 1)
    return float(log_tail + log_subset_count)
