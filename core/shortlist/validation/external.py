"""Evaluation of a trained model on an external table, or on the holdout set of its training table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.column_roles import MIN_ROWS
from shortlist.design.frequency_weights import expand_frequency_rows
from shortlist.design.holdout import compute_holdout_mask
from shortlist.design.outcome import Outcome, resolve_outcome
from shortlist.design.response import drop_unusable_rows, read_response
from shortlist.design.row_structure import MIN_GROUPS, RowStructure
from shortlist.detection.survival_structure import has_matched_sets
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.io.options import ReadOptions
from shortlist.io.table import DataTable
from shortlist.messages.errors import InputError
from shortlist.messages.notes import DataNote
from shortlist.messages.phrases import pluralize
from shortlist.model.model import Model, ScoredRows
from shortlist.model.row_filter import drop_ineligible_rows
from shortlist.selection.fitted import FittedSelection
from shortlist.settings import Settings
from shortlist.solvers.problem import Problem
from shortlist.terms.category_levels import is_missing_value
from shortlist.transforms.table import select_eligible_rows
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress
from shortlist.validation.covariate_shift import (
    StabilityIndex,
    TrainingDistributions,
    measure_covariate_shift,
    measure_score_stability,
)
from shortlist.validation.decision_curve import HORIZON, compute_horizon_metrics
from shortlist.validation.details import DetailedMetrics, ValidationRequest, check_request_columns
from shortlist.validation.horizons import is_within_follow_up
from shortlist.validation.metrics import (
    BASELINE_PREFIX,
    PENALIZED_PREFIX,
    HeldOutPredictions,
    assign_jackknife_blocks,
    choose_block_count,
    compute_all_metrics,
    estimate_coverage,
)
from shortlist.validation.outcome_values import (
    OutcomeMap,
    OutcomeValues,
    UnmappedOutcomeError,
    build_unmapped_error,
    match_outcome_values,
)
from shortlist.validation.training_overlap import TrainingRowSketch, hash_rows

READING_PROGRESS = 0.7
# An evaluation table may lack the columns that had these roles in training.
_OPTIONAL_ROLES = ("weights", "frequency", "group", "time")


@dataclass(frozen=True, eq=False)
class TrainedModels:
    """The inputs of an evaluation, which can come from an `Analysis` or from a model file.

    Attributes:
        models: The penalized fit, any refit and any fit of the forced variables alone, by metric prefix.
        training_sketch: A summary of the training rows, if available.
        nested_metrics: The metrics of nested cross-validation, if it was run.
        distributions: The training histograms. A model file of an earlier release has none.
    """

    models: Mapping[str, Model]
    training_sketch: TrainingRowSketch | None
    nested_metrics: Mapping[str, float] | None = None
    distributions: TrainingDistributions | None = None


class Evaluation(DetailedMetrics):
    """The metrics on an external table or a holdout set, with diagnostics.

    Attributes:
        name: A description of the evaluated rows.
        scored: The penalized fit's predictions, and the notes on the rows.
        shifts: The output of `measure_covariate_shift`.
        score_stability: The output of `measure_score_stability`.
        rows_in_training: The number of evaluated rows that match a training row.
        is_overlap_estimated: Whether `rows_in_training` is an estimate from a sketch.
        nested_metrics: The metrics of nested cross-validation, for comparison.
        outcome_values: How the rows' outcome values were matched to the model's, or None for a numeric outcome.
    """

    name: str
    scored: ScoredRows
    shifts: pd.DataFrame
    score_stability: StabilityIndex | None
    rows_in_training: int
    is_overlap_estimated: bool
    outcome_values: OutcomeValues | None
    nested_metrics: Mapping[str, float] | None = None

    @property
    def score_psi(self) -> float | None:
        """The population stability index of the model's score, or None if the model has no training histograms."""
        return self.score_stability.value if self.score_stability else None

    @property
    def shifted(self) -> list[str]:
        """The variables that `shifts` flags, largest shift first."""
        return self.shifts.index[self.shifts["shifted"]].tolist()


def sketch_training_rows(selection: FittedSelection) -> TrainingRowSketch | None:
    """Return the sketch of the training rows of `selection`, or None if they are not in memory."""
    if not selection.design.is_in_memory:
        return None
    problem = selection.design.problem
    eta = selection.solution.predict(problem, np.arange(len(problem.y)))[0]
    if selection.design.absorbed_effects:
        eta = eta + selection.linear_design.problem.y - problem.y
    return TrainingRowSketch.from_digests(hash_rows(selection.linear_design.problem.y, eta))


def evaluate_models(
    trained: TrainedModels,
    source: Any,
    options: ReadOptions | None = None,
    progress: ProgressCallback = ignore_progress,
    name: str = "",
    outcome_map: OutcomeMap | None = None,
    request: ValidationRequest | None = None,
) -> Evaluation:
    """Evaluate `trained` on `source`, a DataFrame or a file that is read with `options`, reporting to `progress`.

    Weights, frequencies, groups and times are used only if `source` has all of the training table's columns
    for them. `name` describes the rows, and defaults to the table's name. `outcome_map` gives the model's
    outcome value for a value of `source`, or None to leave its rows out. `request` gives any subgroups, score and
    horizons.

    Raises:
        UnmappedOutcomeError: If `source` has an outcome value that the model does not know.
        InputError: If `source` lacks a required column, has too few rows, or has an incompatible outcome.
    """
    model = trained.models[PENALIZED_PREFIX]
    reading_progress = scale_progress(progress, 0, READING_PROGRESS)
    settings = model.response_settings
    request = request or ValidationRequest()
    check_request_columns(request, (settings.target, settings.duration))
    request = replace(request, code_columns=(*request.code_columns, settings.group, settings.strata))
    columns: dict[str, str | None] = dict.fromkeys([model.outcome, *model.roles.values(), *request.columns])
    try:
        table = model.read_rows(source, options, reading_progress, columns)
    except InputError:
        optional_columns = {model.roles.get(role) for role in _OPTIONAL_ROLES}
        required_columns = dict.fromkeys(
            [*(column for column in columns if column not in optional_columns), *request.columns]
        )
        table = model.read_rows(source, options, reading_progress, required_columns)
        settings = settings.replace(**dict.fromkeys(_OPTIONAL_ROLES))
        ignored_columns = " or ".join(f"'{column}'" for column in columns if column in optional_columns)
        note = DataNote(f"Without {ignored_columns}, rows are treated as unweighted and independent.")
        table = replace(table, notes=(*table.notes, note))
    table = drop_ineligible_rows(table, model.row_filter)
    metrics_progress = scale_progress(progress, READING_PROGRESS, 1, "Computing the metrics")
    values = match_outcome_values(model, table.frame[model.outcome], {} if outcome_map is None else outcome_map)
    if values and values.unmapped_values:
        raise build_unmapped_error(model, values, values.unmapped_values)
    evaluation = _evaluate_table(
        trained, replace(table, name=name or table.name), settings, values, request, metrics_progress
    )
    # Without stored values, a ranking that is worse than chance is the only sign of a different coding.
    if values and values.assumed_non_events and evaluation.get("c_index_high", evaluation.get("auc_high", 1)) < 0.5:
        raise build_unmapped_error(model, values, list(values.assumed_non_events))
    return evaluation


def evaluate_holdout(trained: TrainedModels, selection: FittedSelection, progress: ProgressCallback) -> Evaluation:
    """Evaluate `trained` on the rows that `settings.holdout` removed from `selection`, reporting to `progress`."""
    model = trained.models[PENALIZED_PREFIX]
    design = selection.design
    eligible_rows = select_eligible_rows(design.table)
    holdout_mask, description = compute_holdout_mask(eligible_rows, design.settings)
    request = ValidationRequest.from_design(design, selection.settings)
    columns = list(dict.fromkeys([*model.column_types, *model.roles.values(), *request.columns]))
    frame = mask_missing_codes(eligible_rows.loc[holdout_mask, columns], design.settings.missing_in)
    notes = []
    if group_column := design.settings.group:
        training_groups = design.frame[group_column].iloc[design.row_indices].dropna()
        overlap_count = int(frame[group_column].isin(training_groups).sum())
        if overlap_count:
            notes.append(
                DataNote(f"{pluralize(overlap_count, 'row')} share their '{group_column}' with training rows.")
            )
    table = DataTable(frame, description, design.table.format, notes=tuple(notes))
    values = match_outcome_values(model, frame[model.outcome], {})
    return _evaluate_table(trained, table, model.response_settings, values, request, progress)


def _evaluate_table(
    trained: TrainedModels,
    table: DataTable,
    settings: Settings,
    values: OutcomeValues | None,
    request: ValidationRequest,
    progress: ProgressCallback,
) -> Evaluation:
    """Evaluate `trained` on the usable rows of `table`, whose column roles are given by `settings`.

    Any `values` recode the outcome. Rows whose value they do not map are left out, with a note. `request`
    specifies the details. The metrics report to `progress`.
    """
    model = trained.models[PENALIZED_PREFIX]
    if values:
        table = replace(table, frame=values.recode_rows(table.frame), notes=(*table.notes, *values.describe_changes()))
    frame, dropped_counts = drop_unusable_rows(table.frame, settings)
    frame, case_counts = expand_frequency_rows(frame, settings)
    if len(frame) < MIN_ROWS:
        raise InputError(
            f"Only {len(frame)} rows have a value for '{model.outcome}'. An evaluation needs at least {MIN_ROWS}.",
            code="too_few_evaluation_rows",
        )
    outcome = _resolve_evaluation_outcome(model, frame[model.outcome], values)
    y, weights, offset = read_response(frame, outcome, settings, case_counts)
    etas = {prefix: fit.compute_linear_predictor(frame) for prefix, fit in trained.models.items()}
    null_problem = replace(Problem.from_arrays(np.empty((len(y), 0)), y, model.family), weights=weights, offset=offset)
    etas[BASELINE_PREFIX] = null_problem.predict_null_model(offset)
    structure = _read_evaluation_structure(frame, settings)
    predictions = HeldOutPredictions(
        model.family,
        y,
        weights,
        etas,
        fold_id=np.zeros(len(y), np.int16),
        block_id=assign_jackknife_blocks(structure, choose_block_count(len(frame))),
        baseline_hazards=() if model.baseline_hazard is None else (model.baseline_hazard,),
        competing_eta=model.compute_competing_predictor(frame),
        structure=structure,
    )

    evaluation = Evaluation(
        compute_all_metrics(predictions, scale_progress(progress, 0, 0.6)), predictions, intervals={}
    )
    evaluation.name = table.name
    evaluation.outcome_values = values
    evaluation.shifts = measure_covariate_shift(model, frame, trained.distributions)
    evaluation.score_stability = measure_score_stability(model, frame, trained.distributions)
    dropped_notes = [
        DataNote(f"{pluralize(count, 'row')} with {reason} left out.") for reason, count in dropped_counts.items()
    ]
    evaluation.scored = model.score_table(replace(table, frame=frame, notes=(*table.notes, *dropped_notes)))
    sketch = trained.training_sketch
    evaluation.rows_in_training = sketch.count_overlap(hash_rows(y, etas[PENALIZED_PREFIX])) if sketch else 0
    evaluation.is_overlap_estimated = sketch is not None and sketch.digests is None
    evaluation.nested_metrics = trained.nested_metrics
    if model.intervals is not None:
        evaluation.intervals = {PENALIZED_PREFIX: model.intervals}
        evaluation.update(estimate_coverage(predictions, predictions.compute_coverage_mask(model.intervals)))
    if predictions.has_horizon:
        # The horizon of nested cross-validation makes the two sets of metrics comparable.
        nested_horizon = (trained.nested_metrics or {}).get(HORIZON, np.inf)
        horizon = nested_horizon if is_within_follow_up(predictions, nested_horizon) else None
        evaluation.update(compute_horizon_metrics(predictions, horizon))
    evaluation.compute_details(request, frame, progress=scale_progress(progress, 0.6, 1))
    return evaluation


def _resolve_evaluation_outcome(model: Model, column: pd.Series, values: OutcomeValues | None) -> Outcome:
    """Interpret `column`, which `values` recoded, as the outcome of `model`, or raise `UnmappedOutcomeError`."""
    try:
        return replace(resolve_outcome(column, model.response_settings), family=model.family)
    except InputError as error:
        target = model.outcome if model.event is None else f"{model.outcome} = {model.event}"
        raise UnmappedOutcomeError(
            f"The model predicts '{target}', and cannot be evaluated on the outcome values of these rows. {error}",
            values,
        ) from None


def _read_evaluation_structure(frame: pd.DataFrame, settings: Settings) -> RowStructure:
    """Return the dependence of the rows of `frame`, from any group, time or matched set column of `settings`."""
    structure = RowStructure(len(frame))
    column_name = settings.group or settings.time or (settings.strata if has_matched_sets(frame, settings) else None)
    if column_name is not None and frame[column_name].nunique() >= MIN_GROUPS:
        codes = pd.factorize(frame[column_name], sort=True, use_na_sentinel=False)[0]
        if settings.time:
            structure = replace(structure, times=codes)
        else:
            # Each row with a missing group label forms its own group.
            codes = np.where(is_missing_value(frame[column_name]), -1 - np.arange(len(codes)), codes)
            structure = replace(structure, groups=pd.factorize(codes)[0])
    return structure
