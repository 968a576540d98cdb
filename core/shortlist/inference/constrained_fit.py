"""The unpenalized fit under the sign constraints of `increasing` and `decreasing`."""

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError

from shortlist.design.row_source import RowSource
from shortlist.inference.maximum_likelihood import UnpenalizedFit, expand_to_parameters, fit_unpenalized
from shortlist.solvers.sign_constraints import project_onto_signs
from shortlist.utils.arrays import IntArray

MAX_ACTIVE_SET_UPDATES = 20


def fit_within_constraints(rows: RowSource, variables: IntArray) -> UnpenalizedFit:
    """Fit `variables` on `rows` without a penalty, within the sign constraints of `rows.blocks`.

    The constrained maximum is the ordinary fit without the columns whose constraint is active, which
    `find_bound_columns` recovers. Each round takes those columns from the constrained maximum of the likelihood's
    quadratic expansion at the last fit, until they stop changing.
    """
    full_fit = fit = fit_unpenalized(rows, variables)
    if not len(_find_violations(rows, fit)):
        return fit
    columns = full_fit.columns.indices
    signs = expand_to_parameters(rows.family, 0.0, rows.blocks.column_signs[columns]) * full_fit.kept_parameters
    bound_columns = np.empty(0, np.int64)
    expansion = full_fit
    with suppress(LinAlgError):  # under separation, the information of all the columns can be singular
        for _ in range(MAX_ACTIVE_SET_UPDATES):
            maximum = expansion.coefficients
            if not fit.is_firth_corrected:  # Firth's estimate is already the maximum of its own objective
                maximum = maximum + expansion.solve_information(expansion.score)
            projection = project_onto_signs(maximum, signs, expansion.solve_information)
            next_columns = full_fit.parameter_columns[(signs != 0) & (projection == 0)]
            if np.array_equal(next_columns, bound_columns):
                break
            bound_columns = next_columns
            fit = fit_unpenalized(rows.without_columns(bound_columns), variables)
            if fit.is_firth_corrected:
                break
            coefficients = np.zeros(len(signs))
            coefficients[~np.isin(full_fit.parameter_columns, bound_columns)] = fit.coefficients
            expansion = full_fit.evaluate_at_coefficients(rows, coefficients)

    # Only separation or aliasing can leave a violation. The result is then feasible, but may not be the maximum.
    while len(violations := _find_violations(rows, fit)):
        bound_columns = np.union1d(bound_columns, violations)
        fit = fit_unpenalized(rows.without_columns(bound_columns), variables)
    return fit


def find_bound_columns(rows: RowSource, variables: IntArray, fit: UnpenalizedFit) -> IntArray:
    """Return the columns of `variables` in `rows` that `fit`, from `fit_within_constraints`, holds at zero."""
    return np.setdiff1d(rows.build_fit_columns(variables).indices, fit.columns.indices)


def _find_violations(rows: RowSource, fit: UnpenalizedFit) -> IntArray:
    """Return the columns whose slope in `fit` has the sign that `rows.blocks` forbids."""
    columns = fit.columns.indices
    return columns[np.atleast_2d(fit.slopes * rows.blocks.column_signs[columns] < 0).any(axis=0)]
