"""The refit in statsmodels' terms: its model matrix, its results object and its coefficient table."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from shortlist.design.design import Design
from shortlist.families import RefitData
from shortlist.inference.maximum_likelihood import expand_to_parameters
from shortlist.inference.refit_coefficients import CovarianceMethod, RefitCoefficients
from shortlist.messages.errors import InputError
from shortlist.utils.arrays import BoolArray, FloatArray

# statsmodels holds several dense copies of the selected columns.
MAX_STATSMODELS_CELLS = 250_000_000
# An interval for a ratio is withheld if its upper bound is over this many times its lower bound. The likelihood is
# then too flat for a Wald interval to mean anything.
MAX_INTERVAL_RATIO = 1e4
MAX_LOG_RATIO = 700.0  # exp() overflows float64 just above 709
RATIO_COLUMNS = ["ratio", "ratio_low", "ratio_high"]


def is_interval_too_wide(log_widths: FloatArray) -> BoolArray:
    """Return whether each interval of a ratio, with its width on the log scale in `log_widths`, is to be withheld."""
    return log_widths > np.log(MAX_INTERVAL_RATIO)


def _list_term_names(design: Design, coefficients: RefitCoefficients) -> list[str]:
    """Return the name of the constant, then the name in `design` of each unaliased column of `coefficients`."""
    names = [design.encoding.column_names[column] for column in coefficients.columns[coefficients.kept_columns]]
    return ["(const)" if "const" in names else "const", *names]


def _convert_to_statsmodels_layout(design: Design, coefficients: RefitCoefficients) -> tuple[pd.DataFrame, FloatArray]:
    """Return the unaliased parameters of `coefficients` as statsmodels orders and defines them, and their covariance.

    The frame is indexed by term, with names from `design`. It has each `coefficient`, whether it `is_slope`, and
    its `source_index` among the unaliased parameters.
    """
    family = coefficients.family
    is_kept = coefficients.is_kept
    layout = family.convert_to_statsmodels(coefficients.values[is_kept], _list_term_names(design, coefficients))
    is_slope = layout.source_indices >= family.intercept_count
    covariance = layout.jacobian @ (layout.jacobian @ coefficients.covariance[np.ix_(is_kept, is_kept)]).T
    index = pd.Index(layout.names, name="term", dtype="str")
    return pd.DataFrame(
        {"coefficient": layout.values, "is_slope": is_slope, "source_index": layout.source_indices}, index
    ), covariance


def tabulate_coefficients(design: Design, coefficients: RefitCoefficients) -> pd.DataFrame:
    """Return `result.refit_table`: a Wald test and a pointwise interval for each term of `coefficients`.

    `design` supplies the terms' names. Under separation, a slope whose interval is too wide has only its coefficient
    and ratio.
    """
    terms, covariance = _convert_to_statsmodels_layout(design, coefficients)
    values = terms["coefficient"].to_numpy()
    is_slope = terms["is_slope"].to_numpy()
    se = np.sqrt(np.maximum(covariance.diagonal(), 0))
    se[se == 0] = np.nan
    if coefficients.is_firth_corrected:
        se[is_slope & is_interval_too_wide(2 * coefficients.critical_value * se)] = np.nan

    half_widths = coefficients.critical_value * se
    table = terms[["coefficient"]].assign(
        se=se,
        statistic=values / se,
        p=2 * stdtr(coefficients.df, -np.abs(values / se)),
        ci_low=values - half_widths,
        ci_high=values + half_widths,
    )
    if coefficients.family.ratio_name:
        log_ratios = table[["coefficient", "ci_low", "ci_high"]].to_numpy()
        is_representable = is_slope[:, None] & (np.abs(log_ratios) < MAX_LOG_RATIO)
        table[RATIO_COLUMNS] = np.exp(np.where(is_representable, log_ratios, np.nan))
    fixed_effect_columns = design.blocks.get_columns(design.fixed_effect_variables)
    is_fixed_effect = np.isin(coefficients.columns[coefficients.kept_columns], fixed_effect_columns)
    is_fixed_effect = expand_to_parameters(coefficients.family, False, is_fixed_effect)
    return table[~is_fixed_effect[terms["source_index"]]]


def build_refit_data(design: Design, coefficients: RefitCoefficients) -> RefitData:
    """Return the rows of `design` as the fit of `coefficients` used them: encoded, winsorized and mean-imputed.

    Raises:
        InputError: If the rows are in partitions, or the fit's columns have over `MAX_STATSMODELS_CELLS` cells.
    """
    problem = design.source.problem
    columns = coefficients.columns[coefficients.kept_columns]
    if problem is None or len(problem.y) * len(columns) > MAX_STATSMODELS_CELLS:
        raise InputError(
            f"The table is too large for statsmodels: it must be in memory, with at most {MAX_STATSMODELS_CELLS:,} "
            "cells in the selected columns. `result.refit_table` has the same estimates.",
            code="refit_unavailable",
        )
    values = np.column_stack([np.ones(len(problem.y)), design.get_imputed_columns(columns)])
    is_kept = coefficients.is_kept
    return RefitData(
        outcome_name=design.outcome.description,
        y=problem.y,
        x=pd.DataFrame(values, design.row_indices, _list_term_names(design, coefficients)),
        weights=problem.weights,
        offset=problem.offset,
        parameters=coefficients.values[is_kept],
        covariance=coefficients.covariance[np.ix_(is_kept, is_kept)],
        is_firth_corrected=coefficients.is_firth_corrected,
    )


def fit_statsmodels(design: Design, coefficients: RefitCoefficients) -> Any:
    """Return the statsmodels results of the fit of `coefficients` on the rows of `design`, with the same covariance.

    Raises:
        InputError: If `build_refit_data` does, or statsmodels has no such model.
    """
    results = coefficients.family.fit_statsmodels(build_refit_data(design, coefficients))
    if coefficients.method == CovarianceMethod():
        return results
    # These are the attributes that statsmodels' own `cov_type` option sets.
    unwrapped = getattr(results, "_results", results)
    unwrapped.cov_params_default = _convert_to_statsmodels_layout(design, coefficients)[1]
    unwrapped.cov_type = _name_covariance_type(coefficients.method)
    unwrapped.cov_kwds = {"description": f"Standard errors: {unwrapped.cov_type}."}
    unwrapped.use_t = bool(np.isfinite(coefficients.df))
    if unwrapped.use_t:
        unwrapped.df_resid_inference = coefficients.df
    return results


def _name_covariance_type(method: CovarianceMethod) -> str:
    """Return the `cov_type` that statsmodels' summary prints for `method`."""
    applies_by_name = {
        "cluster": method.cluster_count > 0,
        "Pearson scale": method.overdispersion > 1,
        "imputed": method.imputation_count > 0,
        "fixed effects absorbed": method.absorbed_df > 0,
        "frequency": method.cases_per_row != 1,
    }
    return ", ".join(name for name, applies in applies_by_name.items() if applies)
