"""Rules for choosing λ on a cross-validation curve: minimum, 1-SE, guarded 1-SE, AICc, BIC or a manual value."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from shortlist.messages.errors import InputError
from shortlist.selection.cv_curve import CVCurve
from shortlist.settings import Settings
from shortlist.solvers.solver import Solver
from shortlist.utils.arrays import FloatArray

# Thresholds of the guarded 1-SE rule. The gain is the null model's loss minus the best loss.
# In standard errors of the paired fold differences: the smallest significant gain, and the largest insignificant loss.
MIN_GAIN_STANDARD_ERRORS = 3.0
MAX_LOSS_STANDARD_ERRORS = 2.0
SCORE_TEST_ALPHA = 0.01
# A loss of up to this fraction of the gain is accepted for a smaller model, even if it is significant.
NEGLIGIBLE_LOSS_FRACTION = 0.02
# A loss of over this fraction of the gain is never accepted, even if an outlier makes it insignificant.
MAX_LOSS_FRACTION = 0.1
# The list grows by at most this many variables to give a suppressor the sign that it has at the best λ.
MAX_ADDED_CONFOUNDERS = 2


def choose_lambda_index(curve: CVCurve, solver: Solver, settings: Settings) -> int:
    """Return the index in `curve` that `settings.rule` chooses, subject to `settings.max_variables`.

    If `settings.at_lambda` is set, it overrides both: the nearest λ on the log scale is chosen. `solver` supplies
    the data for the information criteria and the score test.
    """
    if settings.at_lambda is not None:
        distance = np.abs(np.log(np.maximum(curve.lambdas, 1e-300)) - np.log(max(settings.at_lambda, 1e-300)))
        return int(np.argmin(distance))
    lambda_index = _apply_rule(curve, solver, settings.rule)
    if settings.max_variables is not None and curve.model_sizes[lambda_index] > settings.max_variables:
        return choose_size_limited_index(curve, settings.max_variables)
    return lambda_index


def choose_size_limited_index(curve: CVCurve, max_variables: int) -> int:
    """Return the index of the best-scoring λ of `curve` among those that select at most `max_variables` variables.

    Raises:
        InputError: If every λ selects more.
    """
    eligible_indices = np.flatnonzero(curve.model_sizes <= max_variables)
    if not len(eligible_indices):
        if curve.penalty.is_sparse:
            suggested_fix = "Increase `max_variables`, force in fewer variables with `keep`, or add a larger λ"
        else:
            suggested_fix = "Choose a `penalty` that selects variables"
        raise InputError(
            f"{curve.penalty.kind.label} keeps at least {curve.model_sizes.min():,} variables here, "
            f"but `max_variables` is {max_variables:,}. {suggested_fix}.",
            code="max_variables_unattainable",
        )
    return int(eligible_indices[np.argmin(curve.measure.sign * curve.mean[eligible_indices])])


def _apply_rule(curve: CVCurve, solver: Solver, rule: str) -> int:
    """Return the index in `curve` that `rule` chooses, with any criterion or score test computed by `solver`."""
    match rule:
        case "aicc" | "bic":
            return int(np.argmin(compute_information_criterion(curve, solver, rule)))
        case "guarded_1se" if curve.projection_index is not None:
            return curve.projection_index
        case "guarded_1se":
            return choose_guarded_one_se_index(curve, has_significant_variable(solver))
        case "1se":
            return curve.one_se_index
        case _:
            return curve.best_index


def has_significant_variable(solver: Solver) -> bool:
    """Return whether the first variable to enter the null fit of `solver` passes a score test.

    The test is at `SCORE_TEST_ALPHA`, with a Bonferroni correction.
    """
    return bool(2 * ndtr(-solver.max_score_z) * len(solver.blocks) < SCORE_TEST_ALPHA)


def choose_guarded_one_se_index(curve: CVCurve, has_signal: bool = False) -> int:
    """Apply the 1-SE rule to `curve`, but reject a λ whose paired fold differences show a significant loss.

    An outlier or a skewed outcome inflates the standard error at every λ, but hardly changes the differences between
    λ values. The guard applies only if the best model is significantly better than the null model; otherwise it would
    select noise. If `has_signal` (see `has_significant_variable`), the threshold for that test is lower.
    """
    # A relaxed fit of noise can score well by chance, so the ordinary Lasso's scores test for signal.
    lasso_curve = replace(curve, repeats=curve.selection_repeats) if curve.selection_repeats else curve
    lasso_excess, lasso_excess_se = lasso_curve.compute_excess_loss()
    required_standard_errors = MAX_LOSS_STANDARD_ERRORS if has_signal else MIN_GAIN_STANDARD_ERRORS
    is_gain_significant = lasso_excess[0] > required_standard_errors * lasso_excess_se[0]
    if not is_gain_significant:
        return curve.one_se_index if lasso_curve.one_se_index else 0

    excess, excess_se = curve.compute_excess_loss()
    gain = curve.measure.sign * (lasso_curve.mean[0] - curve.mean[curve.best_index])
    max_excess = np.minimum(
        min(curve.se[curve.best_index], MAX_LOSS_FRACTION * gain),
        np.maximum(MAX_LOSS_STANDARD_ERRORS * excess_se, NEGLIGIBLE_LOSS_FRACTION * gain),
    )
    # Exclude the null model: at the first λ a fold may already select a variable, which improves that λ's score.
    is_acceptable = (excess <= max_excess) & (curve.n_selected > curve.blocks.forced.sum() - curve.fixed_effect_count)
    if not is_acceptable.any():
        return curve.best_index
    # A list that omits a confounder can reverse the sign of a variable that it keeps.
    max_size = curve.n_selected[np.argmax(is_acceptable)] + MAX_ADDED_CONFOUNDERS
    is_preferred = is_acceptable & ~curve.flag_sign_reversals() & (curve.n_selected <= max_size)
    return int(np.argmax(is_preferred if is_preferred.any() else is_acceptable))


def compute_information_criterion(curve: CVCurve, solver: Solver, rule: str) -> FloatArray:
    """Return the AICc (`rule="aicc"`) or BIC at each λ of `curve`, from the deviance on all rows of `solver`.

    The value is infinite where the degrees of freedom exceed half the rows, unless no fit has fewer.
    """
    family = solver.family
    row_count = solver.row_count - curve.absorbed_df
    column_count = curve.blocks.starts[-1]
    df = compute_degrees_of_freedom(curve, solver)
    parameter_count = df + 1
    if rule == "aicc":
        complexity_penalty = 2 * parameter_count * row_count / np.maximum(row_count - parameter_count - 1, 1e-9)
    else:
        complexity_penalty = parameter_count * np.log(row_count)
        if column_count > row_count and curve.penalty.is_sparse:
            # Extended BIC (Chen and Chen, 2008): the ordinary BIC overfits with more columns than rows.
            complexity_penalty = complexity_penalty + df * np.log(column_count)
    mean_deviance = solver.score_path(curve.path, solver.all_folds, family.measures["deviance"])
    deviance_per_row = mean_deviance * solver.sum_weights(solver.all_folds) / row_count
    criterion = family.compute_neg2_log_likelihood(deviance_per_row, row_count) + complexity_penalty
    is_eligible = (df <= row_count / 2) | (df == df.min())
    return np.where(is_eligible, criterion, np.inf)


def compute_degrees_of_freedom(curve: CVCurve, solver: Solver) -> FloatArray:
    """Return the number of free non-zero coefficients at each λ of `curve`.

    For Ridge, return the trace of the hat matrix of the columns of `solver` at the null model's weights.
    """
    slopes_per_column = solver.family.slopes_per_column
    if curve.penalty.is_sparse or not curve.penalty.kind.is_tuned:
        variables, norms = curve.variable_norms
        return slopes_per_column * ((norms > 0) @ curve.blocks.df[variables].astype(float))
    eigenvalues = solver.compute_eigenvalues() * solver.null_fit.curvature
    shrinkage = eigenvalues / (eigenvalues + curve.lambdas[:, None] / solver.null_fit.predictor_scale)
    return slopes_per_column * shrinkage.sum(axis=1)
