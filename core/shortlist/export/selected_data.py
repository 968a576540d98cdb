"""The exported rows: the selected columns as they were read, and the refit's model matrix."""

from typing import cast

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from shortlist.analysis.analysis import REFIT, Analysis
from shortlist.families.survival_outcome import ENTRY, EVENT, STRATUM, TIME
from shortlist.inference.refit_table import build_refit_data
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.messages.errors import InputError
from shortlist.settings import COLUMN_ROLES
from shortlist.terms import Term
from shortlist.transforms.table import select_eligible_rows
from shortlist.utils.arrays import FloatArray

MAX_SELECTED_DATA_CELLS = 200_000_000


def list_selected_data_columns(analysis: Analysis) -> list[str]:
    """Return the selected columns of `analysis` and those with a role, such as outcome or weights, in table order.

    Raises:
        InputError: They have more than `MAX_SELECTED_DATA_CELLS` cells, or the rows are not in memory.
    """
    selection = analysis.selection
    frame = selection.design.frame
    role_columns = [getattr(analysis.settings, role) for role in COLUMN_ROLES]
    used_columns = {*selection.model.encoding.source_columns, *role_columns}
    names = [name for name in frame.columns.tolist() if name in used_columns]
    if len(names) * len(frame) > MAX_SELECTED_DATA_CELLS:
        raise InputError(
            f"The selected columns have over {MAX_SELECTED_DATA_CELLS:,} cells, too many for a CSV file. "
            "Take them from your own table, by the names in selected.csv.",
            code="selected_data_too_large",
        )
    return names


def extract_selected_data(analysis: Analysis) -> pd.DataFrame:
    """Return the data of `analysis` in the `list_selected_data_columns`, with the values that the model uses.

    Missing-value codes are replaced by NaN, extreme values are winsorized, and rows outside `where` are omitted.
    """
    selection = analysis.selection
    design = selection.design
    data = mask_missing_codes(design.frame[list_selected_data_columns(analysis)], design.settings.missing_in)
    for term in selection.model.encoding.terms:
        for name in term.inlier_ranges:
            if name in data and is_numeric_dtype(data[name]):
                # A term's first encoded column is the variable itself.
                _replace_observed_values(data, name, cast(Term, term.select_variables([name])).encode(data[[name]])[0])

    outcome_name = design.outcome.name
    is_winsorized = design.problem.y != selection.linear_design.problem.y
    if not design.absorbed_effects and is_winsorized.any() and is_numeric_dtype(data[outcome_name]):
        outcome = data[outcome_name].to_numpy(float, na_value=np.nan, copy=True)
        inliers = outcome[design.row_indices[~is_winsorized]]
        outcome[design.row_indices] = np.clip(outcome[design.row_indices], inliers.min(), inliers.max())
        _replace_observed_values(data, outcome_name, outcome)
    return data.loc[select_eligible_rows(design.table).index]


def _replace_observed_values(data: pd.DataFrame, name: str, replacements: FloatArray) -> None:
    """Set the finite values in column `name` of `data` to `replacements`. An unchanged column keeps its dtype."""
    values = data[name].to_numpy(float, na_value=np.nan)
    is_changed = np.isfinite(values) & (replacements != values)
    if is_changed.any():
        data[name] = np.where(is_changed, replacements, values)


def extract_refit_data(analysis: Analysis) -> pd.DataFrame:
    """Return the rows and terms of the refit of `analysis`, from which any regression program reproduces it.

    The columns are the outcome as it was modelled and the terms of `result.refit_table` without the constant. Any of
    `(weight)`, `(offset)` and `(cluster)` that the fit uses follow.

    Raises:
        InputError: If there is no refit, or its rows are not in memory or are too many.
    """
    design = analysis.selection.design
    coefficients = analysis.run_check(REFIT).coefficients
    refit_data = build_refit_data(design, coefficients)
    outcome = design.outcome
    if outcome.family.is_relative:
        settings = design.settings
        names = {ENTRY: settings.entry, TIME: settings.duration, EVENT: outcome.name, STRATUM: settings.strata}
        columns = {name: refit_data.y[:, index] for index, name in names.items() if name}
    else:
        columns = {outcome.description if outcome.is_log_transformed else outcome.name: refit_data.y}
    row_roles: dict[str, np.ndarray] = {}
    if (refit_data.weights != 1).any():
        row_roles["(weight)"] = refit_data.weights
    if refit_data.offset.any():
        row_roles["(offset)"] = refit_data.offset
    if coefficients.cluster_codes is not None:
        row_roles["(cluster)"] = coefficients.cluster_codes
    terms = refit_data.x.iloc[:, 1:].reset_index(drop=True)
    return pd.concat([pd.DataFrame(columns), terms, pd.DataFrame(row_roles, terms.index)], axis=1)
