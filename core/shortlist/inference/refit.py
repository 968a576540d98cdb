"""The refit: an unpenalized fit of the selected variables, with its fit statistics and diagnostics."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.row_source import InMemoryRowSource, RowSource, count_free_columns
from shortlist.inference import diagnostics
from shortlist.inference.constrained_fit import find_bound_columns, fit_within_constraints
from shortlist.inference.maximum_likelihood import (
    EXACT_FIT_TOLERANCE,
    MAX_UNPENALIZED_COLUMNS,
    UnpenalizedFit,
    fit_unpenalized,
)
from shortlist.inference.notes import InferenceNote, InferenceNoteKind
from shortlist.inference.refit_coefficients import RefitCoefficients, estimate_refit_coefficients
from shortlist.inference.refit_table import fit_statsmodels, tabulate_coefficients
from shortlist.inference.trend_tests import run_trend_tests
from shortlist.messages.errors import InputError
from shortlist.model.model import Model
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.variable_table import compute_standardized_coefficients
from shortlist.solvers.problem import Problem, RegularizationPath, VariableBlocks
from shortlist.terms.contrasts import append_class_labels
from shortlist.utils.arrays import FloatArray, IntArray
from shortlist.utils.progress import ProgressCallback, ignore_progress

MAX_ALIAS_NOTES = 10

# The variables and the result of the most recent `fit_selected_variables` call for each design's rows.
_latest_fits: WeakKeyDictionary[RowSource, tuple[IntArray, UnpenalizedFit]] = WeakKeyDictionary()
# The result of `estimate_selected_coefficients` for each fit that is still referenced.
_coefficients_by_fit: WeakKeyDictionary[UnpenalizedFit, RefitCoefficients] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Refit:
    """The unpenalized fit of the selected variables.

    Attributes:
        table: One row for each encoded column, with its `variable`, `penalized` coefficient, unpenalized `estimate`
            and variance inflation factor `vif`.
        notes: Conditions that affected the fit, such as aliasing or separation.
        figures: Fit statistics by label, such as R² and AIC.
        points: The data of the residual plots, from `compute_diagnostic_points`.
        roc: The in-sample ROC curve, if the family has one.
        calibration: The in-sample calibration bins, if the family has them.
        intercept: The intercept, with every categorical variable at its reference level.
        unavailable_reason: Why the refit could not be computed; empty if it was.
    """

    table: pd.DataFrame
    notes: tuple[InferenceNote, ...]
    _design: Design = field(repr=False)
    _coefficients: RefitCoefficients | None = field(repr=False)
    _build_model: Callable[[], Model] = field(repr=False)
    figures: dict[str, float] = field(default_factory=dict)
    points: pd.DataFrame = field(default_factory=diagnostics.create_empty_points)
    roc: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    intercept: float | FloatArray = np.nan
    unavailable_reason: str = ""

    @property
    def is_available(self) -> bool:
        """Whether the refit was computed. If not, the properties below raise `InputError`."""
        return not self.unavailable_reason

    @property
    def coefficients(self) -> RefitCoefficients:
        """The unpenalized coefficients and their covariance."""
        if self._coefficients is None:
            _raise_refit_unavailable(self.unavailable_reason)
        return self._coefficients

    @cached_property
    def coefficient_table(self) -> pd.DataFrame:
        """Each term's coefficient, standard error, test and interval. They are not adjusted for selection."""
        return tabulate_coefficients(self._design, self.coefficients)

    @cached_property
    def trend_tests(self) -> pd.DataFrame:
        """Each ordered predictor's test for trend: see `run_trend_tests`. It is not adjusted for selection."""
        return run_trend_tests(self._design, self.coefficients)

    @cached_property
    def statsmodels(self) -> Any:
        """The statsmodels results object, whose estimates and covariance are those of `coefficient_table`."""
        return fit_statsmodels(self._design, self.coefficients)

    @cached_property
    def model(self) -> Model:
        """The model that predicts with the unpenalized coefficients."""
        return self._build_model()


def explain_refit_unavailable(blocks: VariableBlocks, variables: IntArray, row_count: int) -> str | None:
    """Return a message if `variables` have too many columns in `blocks` to refit on `row_count` rows, or None."""
    column_count = count_free_columns(blocks, variables)
    if column_count >= row_count - 1:
        cause = f"{column_count:,} columns for {row_count:,} rows"
    elif column_count > MAX_UNPENALIZED_COLUMNS:
        cause = f"{column_count:,} columns, over the limit of {MAX_UNPENALIZED_COLUMNS:,}"
    else:
        return None
    return (
        f"There is no refit: the selected variables have {cause}. "
        "Choose a larger λ, or a penalty that selects fewer variables."
    )


def fit_unpenalized_path(problem: Problem, variables: IntArray) -> RegularizationPath:
    """Fit `variables` of `problem` without a penalty or diagnostics, and return the fit as a path with one λ.

    Raises:
        InputError: If `variables` have more than `MAX_UNPENALIZED_COLUMNS` columns.
    """
    variables = np.unique(variables).astype(np.int64)
    if count_free_columns(problem.blocks, variables) > MAX_UNPENALIZED_COLUMNS:
        reason = explain_refit_unavailable(problem.blocks, variables, len(problem.y))
        assert reason is not None
        _raise_refit_unavailable(reason)
    rows = InMemoryRowSource(problem.take_variables(variables))
    fit = fit_within_constraints(rows, np.arange(len(variables)))
    column_means = rows.column_means[fit.columns.indices]
    _, standardized_slopes = fit.family.unpack_parameters(fit.coefficients)
    centered_intercept = fit.intercept + fit.slopes @ column_means
    return RegularizationPath(
        problem.blocks.get_columns(variables)[fit.columns.indices],
        standardized_slopes[None],
        column_means,
        fit.columns.scale,
        np.array([centered_intercept]),
        np.ones(1, bool),
    )


def rank_selected_variables(selection: FittedSelection) -> IntArray:
    """Return the active variables of `selection`: forced ones first, then by decreasing standardized coefficient."""
    curve = selection.curve
    active_variables = selection.active_variables
    lambda_slice = slice(selection.lambda_index, selection.lambda_index + 1)
    path_variables = curve.variable_norms[0]
    magnitudes = np.zeros(len(curve.blocks))
    magnitudes[path_variables] = np.abs(compute_standardized_coefficients(curve, lambda_slice)[0])
    return active_variables[np.lexsort((-magnitudes[active_variables], ~curve.blocks.forced[active_variables]))]


def _list_refit_variables(selection: FittedSelection) -> IntArray:
    """Return the refit variables of `selection` in order of priority: any fixed effects, then the active ones."""
    return np.append(selection.design.fixed_effect_variables, rank_selected_variables(selection))


def fit_selected_variables(selection: FittedSelection, rows: RowSource) -> UnpenalizedFit:
    """Fit the active variables of `selection` without a penalty on `rows`, which must be its design's rows.

    Any sign constraints apply. Several checks need this fit, so the latest one for each design is cached.
    """
    variables = _list_refit_variables(selection)
    cache_key = selection.design.source
    cached_variables, fit = _latest_fits.get(cache_key, ((), None))
    if fit is None or not np.array_equal(cached_variables, variables):
        fit = fit_within_constraints(rows, variables)
        _latest_fits[cache_key] = (variables, fit)
    return fit


def estimate_selected_coefficients(selection: FittedSelection, rows: RowSource) -> RefitCoefficients:
    """Return the coefficients of `fit_selected_variables(selection, rows)`, with their covariance."""
    fit = fit_selected_variables(selection, rows)
    if fit not in _coefficients_by_fit:
        variables = _list_refit_variables(selection)
        _coefficients_by_fit[fit] = estimate_refit_coefficients(rows, fit, variables, selection.settings.seed)
    return _coefficients_by_fit[fit]


def build_refit(selection: FittedSelection, progress: ProgressCallback = ignore_progress) -> Refit:
    """Refit the active variables of `selection` without a penalty, and compute the diagnostics.

    Each pass over the rows reports to `progress`. With too many columns, the result has only the penalized
    coefficients and an `unavailable_reason`.
    """
    design = selection.design
    rows = design.source.with_progress(progress, "Refitting the selected variables")
    reason = explain_refit_unavailable(rows.blocks, selection.fitted_variables, rows.total_df)
    if reason:
        columns = rows.build_fit_columns(selection.active_variables).indices
        table = _build_coefficient_table(selection, columns, np.nan, np.nan)
        raise_unavailable = partial(_raise_refit_unavailable, reason)
        return Refit(table, (), design, None, raise_unavailable, unavailable_reason=reason)

    fit = fit_selected_variables(selection, rows)
    family = rows.family
    points = diagnostics.create_empty_points()
    if "influence" in family.diagnostic_plots:
        points = diagnostics.compute_diagnostic_points(rows, fit)
    statistics = _compute_fit_statistics(rows, fit, design.fixed_effect_variables)
    roc = None
    calibration = None
    if "roc" in family.diagnostic_plots or "calibration" in family.diagnostic_plots:
        y, eta, weights, row_counts = diagnostics.collect_predictions(rows, fit)
        calibration = diagnostics.compute_calibration_bins(y, family.compute_mean(eta), weights, row_counts)
        if "roc" in family.diagnostic_plots:
            roc = diagnostics.compute_roc_curve(y, eta, weights)
            statistics = {"AUC": float(family.get_measure("auc").score(y, eta, weights))} | statistics

    estimates = np.where(fit.kept_columns, fit.slopes, np.nan)
    vif = np.where(fit.kept_columns, _compute_variance_inflation(fit), np.nan)
    # A refit is cached for every λ visited, so release the square matrices of its fit.
    fit = replace(fit, information=np.empty((0, 0)))
    return Refit(
        table=_build_coefficient_table(selection, fit.columns.indices, estimates, vif),
        notes=_collect_refit_notes(selection, fit, statistics),
        _design=design,
        _coefficients=estimate_selected_coefficients(selection, rows),
        _build_model=partial(_build_refit_model, selection, fit),
        figures=statistics,
        points=points,
        roc=roc,
        calibration=calibration,
        intercept=fit.intercept[()],
    )


def _raise_refit_unavailable(reason: str) -> NoReturn:
    raise InputError(reason, code="refit_unavailable")


def _compute_fit_statistics(rows: RowSource, fit: UnpenalizedFit, null_variables: IntArray) -> dict[str, float]:
    """Return the family's fit statistics for `fit` on `rows`, with AIC and BIC if the likelihood is finite.

    The null model has `null_variables`, and any fixed effects that `rows` have absorbed.
    """
    family = rows.family
    row_count = rows.row_count
    no_variables = np.empty(0, np.int64)
    (constant,) = rows.sum_over_chunks(diagnostics.compute_likelihood_constant, rows.build_fit_columns(no_variables))
    null_deviance = fit_unpenalized(rows, null_variables).deviance
    statistics = family.compute_fit_statistics(fit.deviance, null_deviance, rows.total_df, fit.rank)
    mean_deviance = np.array(fit.deviance / row_count)
    neg2_log_likelihood = float(family.compute_neg2_log_likelihood(mean_deviance, row_count)) + constant
    if np.isfinite(neg2_log_likelihood):
        parameter_count = fit.rank + rows.absorbed_df
        statistics["AIC"] = neg2_log_likelihood + 2 * parameter_count
        statistics["BIC"] = neg2_log_likelihood + float(np.log(row_count)) * parameter_count
    return statistics


def _compute_variance_inflation(fit: UnpenalizedFit) -> FloatArray:
    """Return each column's variance inflation factor in `fit`, relative to a model with only the intercepts."""
    intercept_count = fit.family.intercept_count
    slopes_per_column = fit.family.slopes_per_column
    information = fit.information
    column_parameters = np.arange(intercept_count, len(information)).reshape(-1, slopes_per_column)
    diagonal_blocks = (column_parameters[:, :, None], column_parameters[:, None, :])
    cross_information = information[column_parameters, :intercept_count]
    intercept_inverse = np.linalg.inv(information[:intercept_count, :intercept_count])
    intercept_adjustment = cross_information @ intercept_inverse @ cross_information.swapaxes(1, 2)
    univariable_information = information[diagonal_blocks] - intercept_adjustment
    return np.sum(fit.inverse_information[diagonal_blocks] * univariable_information, axis=(1, 2)) / slopes_per_column


def _build_coefficient_table(
    selection: FittedSelection, columns: IntArray, estimates: FloatArray | float, vif: FloatArray | float
) -> pd.DataFrame:
    """Tabulate `estimates` and `vif` for the encoded `columns` beside the penalized coefficients of `selection`.

    A level's coefficient is relative to the reference level. With class-specific slopes, each column has a row for
    each class against the first class.
    """
    blocks = selection.curve.blocks
    encoding = selection.design.encoding
    family = selection.family
    variables = blocks.column_to_variable[columns]
    slopes = selection.slopes
    reference_slopes = np.where(blocks.sum_to_one[variables], slopes[..., blocks.starts[variables]], 0.0)
    penalized = slopes[..., columns] - reference_slopes
    class_pairs = list(family.contrasts)[: family.slopes_per_column]
    labels = [append_class_labels(encoding.column_names[column], pair) for column in columns for pair in class_pairs]
    variable_names = [encoding.variables[variable] for variable in variables for _ in class_pairs]

    def flatten_classes(values: FloatArray | float) -> FloatArray:
        by_class = np.broadcast_to(values, penalized.shape)
        return by_class if by_class.ndim == 1 else (by_class[1:] - by_class[0]).T.ravel()

    table = pd.DataFrame(
        {
            "variable": pd.array(variable_names, dtype="str"),
            "penalized": flatten_classes(penalized),
            "estimate": flatten_classes(estimates),
            "vif": np.repeat(np.broadcast_to(vif, len(columns)), len(class_pairs)),
        },
        index=pd.Index(labels, name="column", dtype="str"),
    )
    selection_order = pd.Index(selection.selected).get_indexer(table["variable"])
    table = table.iloc[np.argsort(selection_order, kind="stable")]
    return table[~table["variable"].isin(selection.settings.fixed_effects)]


def _build_refit_model(selection: FittedSelection, fit: UnpenalizedFit) -> Model:
    """Return the prediction model of `selection` with the coefficients of `fit`."""
    blocks = selection.curve.blocks
    column_means = selection.design.scaling[0]
    slopes = np.zeros((*fit.slopes.shape[:-1], len(column_means)))
    slopes[..., fit.columns.indices] = fit.slopes
    # Center each categorical variable's effects, so that an unseen level gets the mean effect of the training rows.
    block_means = np.add.reduceat(slopes * column_means, blocks.starts[:-1], axis=-1)
    mean_effects = np.where(blocks.sum_to_one, block_means, 0.0)
    intercept = fit.intercept + mean_effects.sum(axis=-1)
    centered_slopes = slopes - mean_effects[..., blocks.column_to_variable]
    return selection.build_model(selection.design, intercept, centered_slopes, is_refit=True)


def _collect_refit_notes(
    selection: FittedSelection, fit: UnpenalizedFit, statistics: dict[str, float]
) -> tuple[InferenceNote, ...]:
    """Return the notes on `fit`: an empty selection, dropped columns, active constraints, separation and an exact fit.

    `fit` is the refit of `selection`. An exact fit is detected from the R² in `statistics`.
    """
    design = selection.design
    notes = []
    if not len(selection.active_variables):
        notes.append(InferenceNote(InferenceNoteKind.EMPTY_SELECTION))
    notes += _collect_alias_notes(design, fit)
    if len(bound_columns := find_bound_columns(design.source, selection.active_variables, fit)):
        bound_names = tuple(design.encoding.column_names[column] for column in bound_columns)
        notes.append(InferenceNote(InferenceNoteKind.CONSTRAINT_ACTIVE, bound_names))
    if fit.is_firth_corrected:
        separating_names = tuple(design.encoding.column_names[column] for column in fit.separating_columns)
        notes.append(InferenceNote(InferenceNoteKind.SEPARATED, separating_names))
    if statistics.get("R²", 0) > 1 - 100 * EXACT_FIT_TOLERANCE:
        notes.append(InferenceNote(InferenceNoteKind.EXACT_FIT))
    return tuple(notes)


def _collect_alias_notes(design: Design, fit: UnpenalizedFit) -> list[InferenceNote]:
    """Return a note for each of the first `MAX_ALIAS_NOTES` columns that `fit` dropped, and a count of the rest.

    `design` supplies the column names.
    """
    names = design.encoding.column_names
    columns = fit.columns.indices
    dropped_columns = columns[~fit.kept_columns]
    stride = fit.family.slopes_per_column
    null_vectors = fit.null_space[fit.family.intercept_count :: stride, ::stride].T
    notes = []
    for dropped, null_vector in zip(dropped_columns[:MAX_ALIAS_NOTES], null_vectors[:MAX_ALIAS_NOTES], strict=True):
        alias_names = [names[column] for column in columns[null_vector != 0] if column != dropped]
        kind = InferenceNoteKind.ALIAS_DROPPED if alias_names else InferenceNoteKind.CONSTANT_DROPPED
        notes.append(InferenceNote(kind, (names[dropped], *alias_names)))
    unlisted_count = len(dropped_columns) - MAX_ALIAS_NOTES
    if unlisted_count > 0:
        notes.append(InferenceNote(InferenceNoteKind.MORE_COLUMNS_DROPPED, numbers=(unlisted_count,)))
    return notes
