"""The table of every candidate variable's status, coefficient and order of entry at the chosen λ."""

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.selection.cv_curve import CVCurve
from shortlist.utils.arrays import BoolArray, FloatArray, IntArray

# The values of the `status` column.
SELECTED = "selected"
FORCED = "forced in"
OVER_LIMIT = "over the size limit"
ENTERS_LATER = "enters later"
ENTERED_THEN_LEFT = "entered, then left"
NEVER_ENTERS = "never enters"


def build_variable_table(design: Design, curve: CVCurve, lambda_index: int) -> pd.DataFrame:
    """Tabulate the variables of `design` at `lambda_index` of `curve`: the selected by size, the rest as they enter.

    Returns:
        A frame indexed by variable, with the columns `kind`, `status`, `standardized` (see
        `compute_standardized_coefficients`), `coefficient` (in original units; NaN for a variable with several
        columns or class-specific slopes), `entry` (the rank of its first entry on the path) and `enters_at`
        (for an unselected variable, the next λ at which it is selected). Those two, and the status of an
        unselected variable, describe the path without any best subset.
    """
    blocks = curve.blocks
    variable_count = len(blocks)
    lambda_count = len(curve.lambdas)
    unlimited = curve.unlimited
    path_variables, norms = unlimited.variable_norms

    # These are `lambda_count` for a variable that does not enter.
    first_entry_index, next_entry_index = np.full((2, variable_count), lambda_count)
    first_entry_index[path_variables] = _find_first_true(norms > 0)
    next_entry_index[path_variables] = lambda_index + 1 + _find_first_true(norms[lambda_index + 1 :] > 0)
    entry_rank = _rank_entries(unlimited, first_entry_index)

    is_selected = np.zeros(variable_count, bool)
    is_selected[curve.get_selected_indices(lambda_index)] = True
    is_on_path = np.isin(np.arange(variable_count), unlimited.get_selected_indices(lambda_index))
    status = np.select(
        [blocks.forced, is_selected, is_on_path, first_entry_index < lambda_index, next_entry_index < lambda_count],
        [FORCED, SELECTED, OVER_LIMIT, ENTERED_THEN_LEFT, ENTERS_LATER],
        NEVER_ENTERS,
    )

    standardized = np.zeros(variable_count)
    lambda_slice = slice(lambda_index, lambda_index + 1)
    standardized[curve.variable_norms[0]] = compute_standardized_coefficients(curve, lambda_slice)[0]
    slopes = curve.path.beta[lambda_index] * curve.path.inverse_scale
    coefficient = np.zeros(variable_count)
    coefficient[blocks.column_to_variable[curve.path.columns]] = slopes if slopes.ndim == 1 else np.nan
    coefficient[blocks.widths > 1] = np.nan

    table = pd.DataFrame(
        {
            "kind": design.encoding.variable_kinds,
            "status": status,
            "standardized": standardized,
            "coefficient": coefficient,
            "entry": entry_rank,
            "enters_at": np.where(is_selected | is_on_path, np.nan, np.append(curve.lambdas, np.nan)[next_entry_index]),
        },
        index=pd.Index(design.variables, name="variable"),
    )
    order = np.lexsort((entry_rank, np.where(is_selected, 0, next_entry_index), -np.abs(standardized), ~is_selected))
    return table.iloc[order[~np.isin(order, design.fixed_effect_variables)]]


def compute_standardized_coefficients(curve: CVCurve, lambda_indices: slice = slice(None)) -> FloatArray:
    """Return the effect of one standard deviation of each variable of `curve.variable_norms`, at `lambda_indices`.

    The shape is (lambdas, variables). For a variable with several columns, the value is the standard deviation of its
    fitted effect over the rows, with the sign of its average slope if it is numeric. With class-specific slopes, it is
    the Euclidean norm over the classes.
    """
    path = curve.path
    blocks = curve.blocks
    variables, first_columns = np.unique(blocks.column_to_variable[path.columns], return_index=True)
    beta = path.beta[lambda_indices]
    standardized = beta[..., first_columns]
    is_multicolumn = blocks.widths[variables] > 1

    def sum_by_block(values: FloatArray) -> FloatArray:
        return np.add.reduceat(values, first_columns, axis=-1)[..., is_multicolumn]

    if is_multicolumn.any():
        slopes = beta * path.inverse_scale
        indicator_variance = sum_by_block(slopes**2 * path.mean) - sum_by_block(slopes * path.mean) ** 2
        # A block that is not a set of level indicators has orthonormal columns, or is in `blocks.correlations`.
        orthonormal_variance = sum_by_block(beta**2)
        is_categorical = blocks.sum_to_one[variables[is_multicolumn]]
        variance = np.where(is_categorical, indicator_variance, orthonormal_variance)
        # The first coefficient of a spline is its average slope.
        signs = np.where(~is_categorical & (standardized[..., is_multicolumn] < 0), -1, 1)
        standardized[..., is_multicolumn] = signs * np.sqrt(np.maximum(variance, 0))
    for variable in blocks.correlations.keys() & set(variables.tolist()):
        in_block = blocks.column_to_variable[path.columns] == variable
        offsets = path.columns[in_block] - blocks.starts[variable]
        block_beta = beta[:, in_block]
        variance = np.vecdot(block_beta @ blocks.correlations[variable][np.ix_(offsets, offsets)], block_beta)
        sign = blocks.column_signs[blocks.starts[variable]] or 1
        standardized[:, np.searchsorted(variables, variable)] = sign * np.sqrt(np.maximum(variance, 0))
    return standardized if standardized.ndim == 2 else np.linalg.norm(standardized, axis=1)


def _rank_entries(curve: CVCurve, first_entry_index: IntArray) -> FloatArray:
    """Rank the variables of `curve` from 1 by `first_entry_index`, breaking ties by the coefficient norm at entry.

    The rank is NaN for a variable that is forced or never enters, and for every variable of a non-sparse penalty.
    """
    variable_count = len(curve.blocks)
    lambda_count = len(curve.lambdas)
    path_variables, norms = curve.variable_norms
    entry_rows = np.minimum(first_entry_index[path_variables], lambda_count - 1)
    norm_at_entry = np.zeros(variable_count)
    norm_at_entry[path_variables] = norms[entry_rows, np.arange(len(path_variables))]
    ranks = np.empty(variable_count)
    ranks[np.lexsort((-norm_at_entry, first_entry_index, curve.blocks.forced))] = np.arange(1, variable_count + 1)
    ranks[(first_entry_index == lambda_count) | curve.blocks.forced | (not curve.penalty.is_sparse)] = np.nan
    return ranks


def _find_first_true(mask: BoolArray) -> IntArray:
    """Return the first true row index in each column of `mask`, or `len(mask)` for a column with none."""
    return np.vstack([mask, np.ones(mask.shape[1], bool)]).argmax(axis=0)
