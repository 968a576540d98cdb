"""The JSON that the calculator's script reads: the model's formulas, and the labels of what they compute."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from shortlist.formula.nodes import (
    Call,
    Constant,
    Input,
    Lookup,
    Node,
    Reference,
    TableColumn,
    TableSum,
    add_all,
    call,
    clip,
    exponentiate,
    propagate_missing,
)
from shortlist.model.case import CaseModel
from shortlist.model.formula import ModelFormula, build_column_steps, build_formula
from shortlist.report import case_text

type JsonObject = dict[str, Any]


def build_payload(case_model: CaseModel, horizons: list[float]) -> JsonObject:
    """Return the calculator's data for `case_model`. It has a target for each of `horizons`, then one for no horizon.

    Raises:
        UnsupportedFormulaError: If a part of the model has no exact formula.
    """
    model = case_model.model
    all_horizons = [*horizons, None]
    formulas = [build_formula(model, horizon) for horizon in all_horizons]
    formula = formulas[-1]
    shared_steps = formulas[0].steps
    return {
        "inputs": [
            {"name": field.name, "levelValues": [field.parse_value(level) for level in field.levels]}
            for field in case_model.inputs
        ],
        "steps": serialize_steps(shared_steps),
        "targets": [
            {
                "label": case_text.format_prediction_label(model, horizon),
                "isProbability": case_text.is_probability(model, horizon),
                "steps": serialize_steps(target_formula.steps, shared_steps),
                "prediction": target_formula.prediction,
            }
            for horizon, target_formula in zip(all_horizons, formulas, strict=True)
        ],
        "variables": [
            {"name": name, "contributions": [predictor.contributions[name] for predictor in formula.predictors]}
            for name in model.encoding.variables
        ],
        "classes": [
            {"name": level, "probability": step, "title": case_text.format_waterfall_title(model, None, index)}
            for index, (level, step) in enumerate(formula.probabilities.items())
        ],
        "isOrdered": model.family.is_ordered,
        "ranges": _list_ranges(case_model, formula),
        "predictionInterval": _build_prediction_interval(case_model, Reference(formula.prediction)),
        "confidenceInterval": _build_confidence_interval(case_model, all_horizons),
        "rejectionMessage": _describe_rejection(case_model),
        "maxWaterfallSteps": case_text.MAX_WATERFALL_STEPS,
    }


def serialize_steps(steps: Mapping[str, Node], shared_steps: Mapping[str, Node] | None = None) -> list[Any]:
    """Return a [name, node] pair for each of `steps` that is not the same in `shared_steps`."""
    return [[name, serialize_node(node)] for name, node in steps.items() if node != (shared_steps or {}).get(name)]


def serialize_node(node: Node) -> Any:
    """Return `node` as a scalar if it is a constant, or else as a list that starts with its operator or kind."""
    match node:
        case Constant():
            return node.value
        case Input():
            return ["input", node.name]
        case Reference():
            return ["step", node.name]
        case TableColumn():
            return ["column", node.index]
        case TableSum():
            return ["table_sum", node.rows, serialize_node(node.summand)]
        case Lookup():
            return ["lookup", serialize_node(node.subject), node.keys, node.values, serialize_node(node.default)]
    assert isinstance(node, Call)
    return [node.operator, *map(serialize_node, node.operands)]


def _describe_rejection(case_model: CaseModel) -> str:
    """Return the message for a case that the formula of `case_model` rejects."""
    exposure = case_model.model.exposure
    requirement = f"'{exposure}' must be 0 or more." if exposure else "Check for a negative count or a malformed text."
    return f"These values cannot be scored. {requirement}"


def _list_ranges(case_model: CaseModel, formula: ModelFormula) -> list[JsonObject]:
    """Return the training range and its warning for each entered or derived column that is a step of `formula`."""
    return [
        {"step": field.name, "bounds": field.value_range, "warning": case_text.format_range_warning(field)}
        for field in case_model.ranged_columns
        if field.name in formula.steps
    ]


def _build_prediction_interval(case_model: CaseModel, prediction: Node) -> list[Any] | None:
    """Return the nodes of `ScoredRows.compute_interval` around `prediction`, or None if `case_model` has none."""
    model = case_model.model
    intervals = model.intervals
    if intervals is None or case_model.coverage is None:
        return None
    center = prediction if model.smearing is None else call("ln", prediction / model.smearing)
    segments = [
        (clip(center, start, end) - start) * ((end_scale - start_scale) / (end - start))
        for (start, start_scale), (end, end_scale) in pairwise(
            zip(intervals.bin_centers, intervals.error_scales, strict=True)
        )
        if start < end
    ]
    error_scale = add_all([intervals.error_scales[0], *segments])
    index = intervals.levels.index(case_model.coverage)
    bounds = [
        center + error_scale * quantiles[index] for quantiles in (intervals.lower_quantiles, intervals.upper_quantiles)
    ]
    if intervals.lower_bound is not None:
        bounds = [call("max", bound, intervals.lower_bound) for bound in bounds]
    if model.smearing is not None:
        bounds = [exponentiate(bound) for bound in bounds]
    return [serialize_node(propagate_missing([prediction], bound)) for bound in bounds]


def _build_confidence_interval(case_model: CaseModel, horizons: list[float | None]) -> JsonObject | None:
    """Return the refit's formulas and covariances for each of `horizons`, or None if `case_model` has none."""
    refit = case_model.refit
    covariance = case_model.covariance
    if refit is None or covariance is None:
        return None
    formula = build_formula(refit)
    column_steps, column_names = build_column_steps(refit)

    def build_target(horizon: float | None) -> JsonObject | None:
        matrix = covariance.get_matrix(refit, horizon)
        if matrix is None:
            return None
        target_formula = build_formula(refit, horizon)
        return {
            "steps": serialize_steps(target_formula.steps, formula.steps),
            "prediction": target_formula.prediction,
            "interceptCovariance": matrix[0].tolist(),
        }

    return {
        "steps": serialize_steps(formula.steps),
        "linearPredictor": formula.predictors[0].total,
        "columnSteps": serialize_steps(column_steps),
        "columns": column_names,
        "slopeCovariance": covariance.matrix[1:, 1:].tolist(),
        "criticalValue": covariance.critical_value,
        "targets": [build_target(horizon) for horizon in horizons],
    }
