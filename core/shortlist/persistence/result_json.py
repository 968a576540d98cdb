"""result.json, which `Result.to_dict` returns, and the other output of the `--json` flag."""

from typing import Any

import pandas as pd

from shortlist.analysis.analysis import (
    ASSUMPTION,
    BOOSTING,
    CONSTRAINTS,
    DROP_ONE_IMPORTANCE,
    EVIDENCE,
    HOLDOUT,
    INFLUENTIAL_ROWS,
    PERFORMANCE,
    REFIT,
    RIDGE,
    STABILITY,
    SUBSTITUTES,
    VALIDATION,
    Analysis,
)
from shortlist.analysis.class_separation import ClassSeparation
from shortlist.analysis.global_evidence import get_signal_kind, is_selection_unproven
from shortlist.analysis.penalty_recommendation import PenaltyRecommendation
from shortlist.messages.errors import InputError
from shortlist.messages.notes import SettingsHint, SettingsQuestion
from shortlist.messages.repairs import Repair
from shortlist.model.model import Model
from shortlist.persistence.json_envelope import build_document, to_json_value
from shortlist.report.accuracy import list_evaluation_warnings
from shortlist.report.assumptions import describe_assumption_test
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_notes import format_summary
from shortlist.report.notes import format_check_result
from shortlist.report.outcome_groups import compute_class_separations, compute_risk_group_survival
from shortlist.report.prediction_text import describe_input_handling
from shortlist.report.validation_details import describe_details
from shortlist.utils.progress import ProgressCallback, ignore_progress
from shortlist.validation.constraint_comparison import ConstraintComparison
from shortlist.validation.details import DetailedMetrics
from shortlist.validation.external import Evaluation
from shortlist.validation.metrics import HeldOutMetrics
from shortlist.validation.penalty_comparison import ModelComparison
from shortlist.validation.risk_groups import compute_confusion_matrix


def result_to_dict(
    analysis: Analysis, trust: bool = True, progress: ProgressCallback = ignore_progress
) -> dict[str, Any]:
    """Run the checks on `analysis`, reporting to `progress`, and return the content of result.json.

    It contains no timestamp and no path, so equal analyses give equal output. If `trust` is false, the resampling
    checks are skipped and their keys are omitted. A part that cannot be computed is None, with its reason under
    "unavailable".
    """
    checks = CheckResults.from_analysis(analysis, trust, progress)
    selection = analysis.selection
    outcome = selection.design.outcome
    curve = selection.curve
    signal_kind = get_signal_kind(selection)
    evidence = checks.get(EVIDENCE)
    holdout = checks.get(HOLDOUT)
    summary = format_summary(checks.summary) if checks.summary else None
    separations = compute_class_separations(checks)
    try:
        refit = analysis.run_check(REFIT).model
    except InputError as error:
        refit = None
        checks.unavailable[REFIT] = str(error)
    substitutes = checks.get(SUBSTITUTES)
    content = {
        "outcome": outcome.name,
        "family": outcome.family.name,
        "event": outcome.event,
        **outcome.family.parameters,
        "rows": len(selection.design.row_indices),
        "candidates": selection.design.candidate_count,
        "selected": selection.selected,
        "global_p_value": selection.prepared.global_p_value,
        "unproven": is_selection_unproven(selection),
        "summary": index_records(summary.table) if summary else None,
        "levels": summary.levels.to_dict("records") if summary else None,
        "interactions": index_records(summary.interactions) if summary else None,
        "outliers": selection.outliers.reset_index().to_dict("records"),
        "set_aside": selection.set_aside,
        "penalty": curve.penalty.kind.name,
        "signal": signal_kind.value if signal_kind else None,
        "l1_ratio": curve.penalty.l1_ratio,
        "lambda": selection.lambda_,
        "lambda_min": curve.lambdas[curve.best_index],
        "lambda_1se": curve.lambdas[curve.one_se_index],
        "intercept": selection.intercept,
        "coefficients": selection.coefficients.to_dict(),
        "refit": {"intercept": refit.intercept, "coefficients": refit.coefficients.to_dict()} if refit else None,
        "refit_table": index_records(analysis.run_check(REFIT).coefficient_table) if refit else None,
        "evidence": index_records(format_check_result(evidence).table) if evidence else None,
        "assumption": _serialize_assumption_test(checks),
        "separates": {name: _serialize_separation(separation) for name, separation in separations.items()} or None,
        "substitutes": None if substitutes is None else substitutes.to_dict("records"),
        "constraints": _serialize_constraints(checks.get(CONSTRAINTS)),
        **(_serialize_resampling_checks(checks) if trust else {}),
        "holdout": evaluation_to_dict(holdout) if holdout else None,
        "cv": selection.cv.to_dict("records"),
        "notes": analysis.notes,
        "repairs": [_serialize_hint(repair) for repair in analysis.repairs],
        "hints": [_serialize_hint(hint) for hint in checks.hints],
        "unavailable": get_unavailable_reasons(checks),
        "settings": analysis.settings.to_dict(),
    }
    return build_document("result", content)


def evaluation_to_dict(evaluation: Evaluation) -> dict[str, Any]:
    """Return the metrics, covariate shifts and warnings of `evaluation`, as `shortlist evaluate --json` prints them."""
    return {
        **evaluation,
        "rows_in_training": evaluation.rows_in_training,
        "score_psi": evaluation.score_psi,
        "shifted": evaluation.shifted,
        "shifts": index_records(evaluation.shifts),
        "warnings": list_evaluation_warnings(evaluation),
        "notes": describe_input_handling(evaluation.scored),
        **_serialize_outcome_groups(evaluation),
        **_serialize_details(evaluation, evaluation.scored.model),
        "nested": evaluation.nested_metrics,
    }


def comparison_to_dict(comparison: ModelComparison, recommendation: PenaltyRecommendation) -> dict[str, Any]:
    """Return each penalty's results in `comparison`, and the `recommendation`, in JSON types."""
    penalties = index_records(comparison.table)
    for name, selection in comparison.results.items():
        penalties[name]["selected"] = selection.selected if selection.curve.penalty.is_sparse else None
    return to_json_value(
        {
            "measure": comparison.results[comparison.winner].curve.measure.label,
            "penalties": penalties,
            "verdict": comparison.verdict,
            "omissions": comparison.omissions,
            "recommended": {"change": recommendation.change, "reasons": recommendation.reasons},
        }
    )


def index_records(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each row of `table` as a dict, keyed by its index label."""
    return dict(zip(table.index.tolist(), table.to_dict("records"), strict=True))


def get_unavailable_reasons(checks: CheckResults) -> dict[str, str]:
    """Return, by check name, the error message of each check in `checks` that could not be computed."""
    return {check.name: reason for check, reason in checks.unavailable.items()}


def _serialize_constraints(comparison: ConstraintComparison | None) -> dict[str, Any] | None:
    """Return the entry "constraints" for `comparison`, or None if there are no constraints."""
    if comparison is None:
        return None
    return {
        "variables": index_records(comparison.table),
        "error": comparison.error,
        "unconstrained_error": comparison.unconstrained_error,
        "cost": comparison.cost,
        "cost_se": comparison.cost_se,
    }


def _serialize_separation(separation: ClassSeparation) -> dict[str, Any]:
    """Return the entry of "separates" for one variable's `separation`."""
    return {
        "contrast": separation.contrast,
        "leaning": separation.class_effects.to_dict(),
        "tested": separation.tested_contrast,
        "pairs": separation.pairs,
    }


def _serialize_hint(hint: SettingsHint) -> dict[str, Any]:
    """Return the entry of "hints" or "repairs" for `hint`, with a repair's columns or a question's other answers."""
    content = {
        "kind": hint.kind,
        "message": hint.message,
        "action": hint.action,
        "change": hint.change,
        "urgent": hint.urgent,
    }
    if isinstance(hint, Repair):
        content["columns"] = hint.columns
    if isinstance(hint, SettingsQuestion):
        content["others"] = [_serialize_hint(alternative) for alternative in hint.others]
    return content


def _serialize_assumption_test(checks: CheckResults) -> dict[str, Any] | None:
    """Return the proportional hazards or proportional odds test in `checks`; None if there is neither."""
    assumption = checks.get(ASSUMPTION)
    if not assumption:
        return None
    return {
        "name": assumption.name,
        "verdict": describe_assumption_test(checks)[0],
        "departing": assumption.violating_variables,
        **assumption.overall,
        "variables": index_records(assumption.table),
        "stages": assumption.stages.to_dict("records"),
    }


def _serialize_outcome_groups(metrics: HeldOutMetrics | None) -> dict[str, Any]:
    """Return the survival risk groups and the confusion matrix of `metrics`; each is None where it does not apply."""
    risk_groups = None
    confusion = None
    if metrics:
        predictions = metrics.predictions
        if predictions.baseline_hazards:
            risk_groups = index_records(compute_risk_group_survival(metrics))
        if predictions.family.levels:
            confusion = index_records(compute_confusion_matrix(predictions))
    return {"risk_groups": risk_groups, "confusion": confusion}


def _serialize_details(metrics: DetailedMetrics, model: Model) -> dict[str, Any]:
    """Return the frames of `metrics` as records, and their conclusions on `model`. A frame that it lacks is None."""
    content: dict[str, Any] = {}
    for name in ("subgroups", "horizons", "lift"):
        frame = getattr(metrics, name)
        content[name] = None if frame is None else frame.reset_index().to_dict("records")
    return content | {"conclusions": describe_details(metrics, model)}


def _serialize_resampling_checks(checks: CheckResults) -> dict[str, Any]:
    """Return the entries for the resampling checks in `checks`, with None for any that is unavailable."""
    stability = checks.get(STABILITY)
    performance = checks.get(PERFORMANCE)
    validation = checks.get(VALIDATION)
    importance = checks.get(DROP_ONE_IMPORTANCE)
    influential_rows = checks.get(INFLUENTIAL_ROWS)
    return {
        "stability": index_records(stability.notable_variables) if stability else None,
        "false_picks": stability.false_picks if stability and stability.subsample_count else None,
        "performance": validation or performance,
        **_serialize_outcome_groups(performance),
        "validation": _serialize_details(validation, checks.selection.model) if validation else None,
        "boosting": checks.get(BOOSTING),
        "ridge": checks.get(RIDGE),
        "worth": None if importance is None else index_records(importance),
        "deciding_rows": None if influential_rows is None else influential_rows.to_dict("records"),
    }
