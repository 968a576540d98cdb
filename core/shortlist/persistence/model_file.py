"""model.json: the penalized fit and the refit, stored as data that can be read without executing code."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from shortlist.analysis.analysis import REFIT, Analysis, collect_trained_models
from shortlist.design.encoding import Encoding
from shortlist.families import FAMILIES
from shortlist.families.cox import Cox
from shortlist.inference.prediction_covariance import estimate_prediction_covariance
from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.model.absolute_risk import BaselineHazard
from shortlist.model.case_inputs import summarize_inputs
from shortlist.model.model import Model
from shortlist.model.prediction_intervals import ConformalIntervals
from shortlist.persistence.json_envelope import JsonSource, build_document, open_document, serialize_json
from shortlist.persistence.migrations import JsonObject
from shortlist.settings import Settings
from shortlist.terms.base import parse_unique_strings
from shortlist.transforms import parse_transforms
from shortlist.transforms.derived_columns import FILTER_COLUMN
from shortlist.utils.arrays import FloatArray
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.validation import metrics
from shortlist.validation.covariate_shift import Histogram, TrainingDistributions
from shortlist.validation.external import TrainedModels
from shortlist.validation.training_overlap import TrainingRowSketch

# The `ReadOptions` fields that are stored under "form", so that new rows are parsed as the training rows were.
_STORED_READ_OPTIONS = ("encoding", "separator", "decimal", "day_first", "transpose", "undo", "learned")


def serialize_model(analysis: Analysis, progress: ProgressCallback = ignore_progress) -> bytes:
    """Return the content of model.json for `analysis`, reporting to `progress`.

    If there is no refit, the reason is stored in its place.
    """
    trained_models = collect_trained_models(analysis, progress)
    design = analysis.selection.design
    outcome = design.outcome
    model = trained_models.models[metrics.PENALIZED_PREFIX]
    try:
        refit_model = trained_models.models.get(metrics.REFIT_PREFIX) or analysis.run_check(REFIT).model
        stored_refit = _serialize_fit(refit_model)
        covariance = estimate_prediction_covariance(analysis.selection, analysis.run_check(REFIT))
    except InputError as error:
        stored_refit = {"unavailable": str(error)}
        covariance = None
    forced_model = trained_models.models.get(metrics.FORCED_PREFIX)
    used_columns = {*model.column_types, model.outcome, *model.roles.values(), FILTER_COLUMN}
    content = {
        "outcome": {
            "name": outcome.name,
            "family": outcome.family.name,
            "event": outcome.event,
            **({"values": outcome.values} if outcome.values else {}),
            **outcome.family.parameters,
        },
        "exposure": model.exposure,
        "roles": model.roles,
        "identifiers": model.identifiers,
        "level_types": {name: kind for name, kind in model.level_types.items() if name in model.column_types},
        "form": {name: getattr(design.table.options, name) for name in _STORED_READ_OPTIONS},
        "missing_codes": model.missing_codes,
        "missing_in": model.missing_in,
        "transforms": model.transforms.select_outputs(used_columns).to_json(),
        "terms": model.encoding.to_json(),
        "columns": model.encoding.column_names,
        "units": model.units,
        "means": model.means,
        "sds": model.stds,
        "penalized": _serialize_fit(model),
        "refit": stored_refit,
        "covariance": None if covariance is None else covariance.to_json(),
        "inputs": summarize_inputs(model, design),
        "performance": trained_models.nested_metrics,
        "training": _serialize_sketch(trained_models.training_sketch),
        "distributions": _serialize_distributions(trained_models.distributions),
        "forced": forced_model and {"intercept": forced_model.intercept, "slopes": forced_model.slopes},
    }
    return serialize_json(build_document("model", content))


def _serialize_fit(model: Model) -> JsonObject:
    """Return the fields of `model` that differ between the penalized fit and the refit."""
    stored_fit: JsonObject = {
        "intercept": model.intercept,
        "slopes": model.slopes,
        "smearing": model.smearing,
        "intervals": None if model.intervals is None else model.intervals.to_json(),
    }
    if (hazard := model.baseline_hazard) is not None:
        stored_fit["baseline"] = hazard.pooled
        if hazard.by_stratum:
            stored_fit["baseline_by_stratum"] = [hazard.by_stratum[code] for code in range(len(hazard.by_stratum))]
        if hazard.competing_slopes is not None:
            stored_fit["competing_slopes"] = hazard.competing_slopes
    return stored_fit


def _serialize_sketch(sketch: TrainingRowSketch | None) -> JsonObject | None:
    """Return the "training" entry for `sketch`. Its sums are one string, as a list would take a line for each."""
    if sketch is None:
        return None
    return {"count": sketch.row_count, "twins": sketch.duplicate_count, "sums": " ".join(map(str, sketch.bucket_sums))}


def _serialize_distributions(distributions: TrainingDistributions | None) -> JsonObject | None:
    """Return the "distributions" entry: the histograms of `distributions`, which hold no row's value."""
    if distributions is None:
        return None
    return {
        "score": [histogram.to_json() for histogram in distributions.score],
        "variables": {name: histogram.to_json() for name, histogram in distributions.variables.items()},
    }


def _parse_distributions(stored: JsonObject | None) -> TrainingDistributions | None:
    """Parse `stored`, the output of `_serialize_distributions`."""
    if stored is None:
        return None
    variables = {name: Histogram.from_json(histogram) for name, histogram in stored["variables"].items()}
    return TrainingDistributions(list(map(Histogram.from_json, stored["score"])), variables)


def read_model(source: JsonSource, refit: bool = False) -> Model:
    """Read a model from `source`, the path or the bytes of a model.json.

    Args:
        refit: Return the unpenalized refit instead of the penalized fit.

    Raises:
        InputError: The file is not a valid model file, or `refit` is true and the file has no refit.
    """
    with open_document(source, "model") as content:
        stored_fit = content["refit" if refit else "penalized"]
        if "unavailable" not in stored_fit:
            return _parse_model(content, stored_fit, is_refit=refit)
        reason = stored_fit["unavailable"]
    # Raised outside the `with` block, which would report it as a corrupt file.
    raise InputError(f"This model has no refit, so score with the penalized fit. {reason}", code="refit_unavailable")


def read_trained_models(source: JsonSource) -> TrainedModels:
    """Read every fit, the training summaries and the nested CV metrics from `source`, for external validation."""
    with open_document(source, "model") as content:
        models = {metrics.PENALIZED_PREFIX: _parse_model(content, content["penalized"], is_refit=False)}
        if "unavailable" not in content["refit"]:
            models[metrics.REFIT_PREFIX] = _parse_model(content, content["refit"], is_refit=True)
        if forced_fit := content.get("forced"):
            models[metrics.FORCED_PREFIX] = _parse_model(content, content["penalized"] | forced_fit, is_refit=False)
        sketch = _parse_sketch(content["training"])
        nested_metrics = content["performance"]
        if nested_metrics:
            nested_metrics = {name: float(np.nan if value is None else value) for name, value in nested_metrics.items()}
        return TrainedModels(models, sketch, nested_metrics, _parse_distributions(content.get("distributions")))


def _parse_sketch(stored: JsonObject | None) -> TrainingRowSketch | None:
    """Parse `stored`, the output of `_serialize_sketch`, clipping both counts to [0, row count]."""
    if stored is None:
        return None
    counts = _parse_vector([stored["count"], stored["twins"]], 2)
    row_count, duplicate_count = np.clip(counts, 0, stored["count"]).astype(int)
    return TrainingRowSketch(row_count, duplicate_count, np.array(stored["sums"].split(" "), np.int64))


def _parse_model(content: JsonObject, stored_fit: JsonObject, is_refit: bool) -> Model:
    """Build a `Model` from the shared fields of `content` and the coefficients in `stored_fit`, validating each.

    `is_refit` marks the model as the unpenalized refit rather than the penalized fit.
    """
    encoding = Encoding.from_json(content["terms"])
    if encoding.column_names != content["columns"]:
        raise InputError("its 'columns' do not match its 'terms'", code="corrupt_document")
    column_count = len(encoding.column_names)
    read_options = ReadOptions(**content["form"])
    outcome = content["outcome"]
    family = FAMILIES[outcome["family"]].replace_parameters(**outcome)

    # Unpacking a zero vector gives the shapes that the family's intercept and slopes must have.
    parameter_count = family.intercept_count + column_count * family.slopes_per_column
    zero_intercept, zero_slopes = family.unpack_parameters(np.zeros(parameter_count))

    baseline_hazard = _parse_baseline_hazard(stored_fit, family, column_count) if isinstance(family, Cox) else None

    exposure = content["exposure"]
    units = content["units"]
    stds = content["sds"]
    smearing = stored_fit["smearing"]
    intervals = stored_fit["intervals"]
    return Model(
        encoding=encoding,
        family=family,
        intercept=_parse_array(stored_fit["intercept"], zero_intercept.shape)[()],
        slopes=_parse_array(stored_fit["slopes"], zero_slopes.shape),
        baseline_hazard=baseline_hazard,
        means=_parse_vector(content["means"], column_count),
        exposure=None if exposure is None else _parse_string(exposure),
        smearing=None if smearing is None else float(_parse_vector([smearing], 1)[0]),
        # `ReadOptions` and `Settings` validate and normalize these two fields.
        missing_codes=replace(read_options, missing_codes=content["missing_codes"]).missing_codes,
        missing_in=Settings(target="", missing_in=content["missing_in"]).missing_in,
        outcome=str(outcome["name"]),
        event=outcome["event"],
        outcome_values=parse_unique_strings(outcome.get("values", [])),
        identifiers=parse_unique_strings(content.get("identifiers", [])),
        level_types=replace(read_options, column_types=content.get("level_types", {})).column_types,
        training_read_options=read_options,
        units=None if units is None else {name: _parse_string(units[name]) for name in units},
        stds=None if stds is None else _parse_vector(stds, column_count),
        is_refit=is_refit,
        roles={role: _parse_string(name) for role, name in content["roles"].items()},
        intervals=None if intervals is None else ConformalIntervals.from_json(intervals),
        transforms=parse_transforms(content["transforms"]),
    )


def _parse_baseline_hazard(stored_fit: JsonObject, family: Cox, column_count: int) -> BaselineHazard:
    """Parse the baseline hazards in `stored_fit` that `family` requires, for a model with `column_count` columns."""

    def parse_table(rows: Any) -> FloatArray:
        return _parse_array(rows, (max(len(rows), 1), 3 if family.competing_levels else 2))

    stratum_codes = range(len(family.stratum_levels))
    return BaselineHazard(
        parse_table(stored_fit["baseline"]),
        {code: parse_table(stored_fit["baseline_by_stratum"][code]) for code in stratum_codes},
        _parse_vector(stored_fit["competing_slopes"], column_count) if family.competing_levels else None,
    )


def _parse_string(value: Any) -> str:
    """Return `value`, raising `TypeError` if it is not a string."""
    return parse_unique_strings([value])[0]


def _parse_array(values: Any, shape: tuple[int, ...]) -> FloatArray:
    """Convert the nested lists `values` to an array of finite floats, raising `InputError` unless it has `shape`."""
    cells = np.array(values, object)
    if cells.shape != shape:
        raise InputError(f"an array of coefficients has shape {cells.shape}, not {shape}", code="corrupt_document")
    return _parse_vector(cells.ravel().tolist(), math.prod(shape)).reshape(shape)


def _parse_vector(values: Any, length: int) -> FloatArray:
    """Convert the list `values` to an array, raising `InputError` unless it has exactly `length` finite numbers."""
    if len(values) == length and all(type(value) in (int, float) for value in values):
        vector = np.array(values, np.float64)
        if np.isfinite(vector).all():
            return vector
    raise InputError("a coefficient is missing, or is not a finite number", code="corrupt_document")
