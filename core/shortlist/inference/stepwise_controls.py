"""Stepwise selection of the variables that predict the outcome, for use as controls in the tests of a wide table."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from shortlist.design.row_source import InMemoryRowSource, count_free_columns
from shortlist.inference.maximum_likelihood import UnpenalizedFit, fit_unpenalized
from shortlist.selection.null_model import NullModel
from shortlist.selection.score_scan import ScoreScan
from shortlist.utils.arrays import IntArray
from shortlist.utils.progress import ProgressCallback

MAX_CONTROL_COLUMNS = 50
MIN_ROWS_PER_CONTROL_COLUMN = 4
CONTROL_ALPHA = 0.05
# Forward selection stops after this many steps without a better model. Suppressors help only once all have entered.
MAX_STEPS_WITHOUT_IMPROVEMENT = 6


class ControlErrorRate(Enum):
    """The error rate of the later tests, which sets the deviance that the k-th of m candidates must explain.

    Several controls without an effect overfit together, and then pass their tests. Under the false discovery rate's
    penalty that doubles the family-wise error rate.
    """

    # A test at `CONTROL_ALPHA` / m.
    FAMILY_WISE = auto()
    # A test at `CONTROL_ALPHA` × k / m (Benjamini and Gavrilov, 2009).
    FALSE_DISCOVERY = auto()


class _ScoredModel(NamedTuple):
    """Some unforced `variables`, their `fit` beside the forced ones, and its penalized deviance."""

    criterion: float
    variables: IntArray
    fit: UnpenalizedFit


def select_outcome_controls(
    rows: InMemoryRowSource, progress: ProgressCallback, error_rate: ControlErrorRate
) -> tuple[IntArray, UnpenalizedFit]:
    """Select the predictors of the outcome in `rows` by forward selection and then backward elimination.

    The best model on either path is chosen by the penalty of `error_rate`. Forward selection reports to `progress`.

    Returns:
        The indices of the forced and the selected variables, and their unpenalized fit.
    """
    blocks = rows.blocks
    forced_variables = np.flatnonzero(blocks.forced)
    max_columns = min(rows.effective_row_count / MIN_ROWS_PER_CONTROL_COLUMN, MAX_CONTROL_COLUMNS)
    model = best = _score_model(rows, np.empty(0, np.int64), error_rate)
    while len(model.variables) < len(best.variables) + MAX_STEPS_WITHOUT_IMPROVEMENT:
        progress(len(model.variables) / max_columns, "Selecting control variables")
        null_model = NullModel.from_controls(rows.problem, np.append(forced_variables, model.variables))
        p_values = ScoreScan(rows, null_model).compute_model_p_values()
        is_eligible = ~np.isnan(p_values) & (blocks.df <= max_columns - count_free_columns(blocks, model.variables))
        is_eligible[np.append(forced_variables, model.variables)] = False
        if not is_eligible.any():
            break
        model = _score_model(
            rows, np.append(model.variables, np.argmin(np.where(is_eligible, p_values, np.inf))), error_rate
        )
        best = min(best, model, key=lambda scored: scored.criterion)
        if model.fit.is_firth_corrected:
            break
    while len(model.variables) > 1:
        model = _score_model(rows, np.setdiff1d(model.variables, _find_weakest_variable(rows, model)), error_rate)
        best = min(best, model, key=lambda scored: scored.criterion)
    return np.append(forced_variables, best.variables), best.fit


def _score_model(rows: InMemoryRowSource, variables: IntArray, error_rate: ControlErrorRate) -> _ScoredModel:
    """Fit `variables` of `rows` beside the forced ones, and add their critical values under `error_rate`."""
    blocks = rows.blocks
    fit = fit_unpenalized(rows, np.append(np.flatnonzero(blocks.forced), variables))
    # Profile out the dispersion, or overdispersed counts would select too many controls.
    dispersion = rows.family.estimate_dispersion(fit.deviance / rows.total_df)
    neg2_log_likelihood = fit.deviance / dispersion + rows.total_df * np.log(dispersion)
    levels = np.full(len(variables), CONTROL_ALPHA / max(int(np.sum(~blocks.forced)), 1))
    if error_rate is ControlErrorRate.FALSE_DISCOVERY:
        levels *= np.arange(1, len(variables) + 1)
    critical_values = chdtri(np.sort(blocks.df[variables]) * rows.family.slopes_per_column, levels)
    # In a small sample the likelihood ratio exceeds chi-squared by about this factor (Bartlett's correction).
    residual_dfs = rows.total_df - np.linspace(fit.rank, fit.rank - len(variables), len(variables), endpoint=False)
    corrections = rows.total_df / np.maximum(residual_dfs, 1)
    return _ScoredModel(neg2_log_likelihood + critical_values @ corrections[::-1], variables, fit)


def _find_weakest_variable(rows: InMemoryRowSource, model: _ScoredModel) -> int:
    """Return the variable of `model`, a fit on `rows`, that has the smallest Wald statistic per parameter."""
    fit = model.fit
    parameter_variables = np.where(fit.parameter_columns < 0, -1, rows.blocks.column_to_variable[fit.parameter_columns])

    def compute_statistic(variable: int) -> float:
        is_tested = (parameter_variables == variable) & fit.kept_parameters
        coefficients = fit.coefficients[is_tested]
        covariance = fit.inverse_information[np.ix_(is_tested, is_tested)]
        return coefficients @ np.linalg.solve(covariance, coefficients) / max(len(coefficients), 1)

    return min(model.variables.tolist(), key=compute_statistic)
