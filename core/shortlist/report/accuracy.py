"""Report sections on predictive accuracy: nested cross-validation, the holdout set and external validation."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import BOOSTING, HOLDOUT, PERFORMANCE, RIDGE, VALIDATION
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.model.model import Model
from shortlist.report import validation_details
from shortlist.report.baseline_comparison import BOOSTING_LABEL, RIDGE_LABEL, describe_baseline_comparison
from shortlist.report.blocks import BulletList, ChartRow, ReportBlock, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.equation import format_predictor_value
from shortlist.report.fixed_effects import describe_evaluation_metrics, describe_nested_metrics, name_baseline_model
from shortlist.report.number_formats import (
    format_number,
    format_percent,
    format_with_standard_error,
)
from shortlist.report.prediction_text import describe_input_handling
from shortlist.report.validation_details import describe_comparison, format_metric_interval
from shortlist.selection.fitted import FittedSelection
from shortlist.validation.covariate_shift import MIN_LARGE_PSI, MIN_MODERATE_PSI
from shortlist.validation.decision_curve import (
    HORIZON,
    EventProbabilities,
    choose_default_class,
    compute_horizon_metrics,
)
from shortlist.validation.details import DetailedMetrics
from shortlist.validation.external import Evaluation
from shortlist.validation.metrics import (
    BASELINE_PREFIX,
    CALIBRATION_INTERCEPT,
    CALIBRATION_SLOPE,
    COVERAGE,
    FORCED_PREFIX,
    KS,
    HeldOutMetrics,
    Metrics,
)
from shortlist.validation.nested_cv import METRIC_LABELS, MODEL_LABELS

DEFAULT_THRESHOLDS = (0.1, 0.25, 0.5)
THRESHOLD_METRICS = ("flagged", "sensitivity", "specificity", "ppv", "npv")
WARNINGS_TITLE = "Check before relying on this"
# The title and caption of each chart in `Family.held_out_plots`.
HELD_OUT_CHART_TEXTS = {
    "calibration": (
        "Held-out calibration",
        "Rows are binned by predicted probability, with 95% intervals. The diagonal is perfect calibration.",
    ),
    "roc": (
        "Held-out ROC curve",
        "The nearer the curve is to the top left, the better the discrimination. The dot marks the threshold.",
    ),
    "decision": (
        "Decision curve",
        "Net benefit: true positives minus false positives weighted by the odds of the threshold. The model is useful "
        "at thresholds where it beats both treating all rows and treating none.",
    ),
    "observed": (
        "Held-out predicted against observed",
        "Points on the diagonal are predicted exactly. Any band is the 90% prediction interval.",
    ),
}

_HORIZON_METRICS = ("auc", "brier")  # for survival outcomes, these depend on a time horizon
_METRIC_DECIMALS = 13  # removes the rounding error in the R² of an intercept-only model
_MAX_SHIFT_ROWS = 20
_MAX_LISTED_ROWS = 3


def get_held_out_accuracy(checks: CheckResults) -> HeldOutMetrics | None:
    """Return the holdout metrics in `checks` if `holdout` is set, or else those of nested cross-validation.

    Returns None if that check has not been run.
    """
    return (
        checks.get(HOLDOUT) if checks.selection.settings.holdout else checks.get(VALIDATION) or checks.get(PERFORMANCE)
    )


def _build_detail_section(build_section: Callable[[DetailedMetrics, Model], Section], checks: CheckResults) -> Section:
    """Call `build_section` on `get_held_out_accuracy` of `checks`. The section is empty if that has no details."""
    metrics = get_held_out_accuracy(checks)
    if not isinstance(metrics, DetailedMetrics):
        return Section("", [])
    section = build_section(metrics, checks.selection.model)
    return Section(f"{section.title}, on the holdout set", section.parts) if checks.get(HOLDOUT) else section


# By the setting that controls each section, if one does.
DETAIL_SECTION_BUILDERS = {
    name: partial(_build_detail_section, build_section)
    for name, build_section in validation_details.SECTION_BUILDERS.items()
}


def describe_main_comparison(checks: CheckResults) -> list[str]:
    """Return a sentence comparing the model in `checks` with the score, or else with any forced variables alone."""
    metrics = get_held_out_accuracy(checks)
    comparisons = metrics.details.comparisons if isinstance(metrics, DetailedMetrics) else []
    return [describe_comparison(comparison, checks.selection.family.metric_names[0]) for comparison in comparisons[:1]]


def build_accuracy_section(checks: CheckResults) -> Section:
    """Build the section of nested cross-validation metrics. It is empty if `checks` has none."""
    title = "Predictive accuracy"
    performance = checks.get(PERFORMANCE)
    if not performance:
        return Section(title, [])
    notes = [
        *describe_raw_outcome_scoring(checks.selection),
        *describe_comparators(checks),
        *describe_calibration(performance),
    ]
    if checks.get(HOLDOUT) and (validation := checks.get(VALIDATION)):  # the detail sections are on the holdout set
        metric_name = checks.selection.family.metric_names[0]
        notes += [describe_comparison(comparison, metric_name) for comparison in validation.details.comparisons]
    return Section(title, [_build_metrics_table(checks, performance), BulletList(notes)])


def describe_comparators(checks: CheckResults) -> list[str]:
    """Return a sentence comparing the selected model with Ridge or gradient boosting, if `checks` has either."""
    performance = checks.get(PERFORMANCE)
    if not performance:
        return []
    metric_name = checks.selection.family.metric_names[0]
    return describe_baseline_comparison(metric_name, performance, _get_comparator_metrics(checks))


def build_held_out_charts_section(checks: CheckResults) -> Section:
    """Build the section with the family's charts of the held-out predictions in `checks`, and any thresholds table."""
    metrics = get_held_out_accuracy(checks)
    if not (metrics and checks.selection.family.held_out_plots):
        return Section("", [])
    event_description = describe_event(metrics)
    source = "on the holdout set" if checks.get(HOLDOUT) else "in nested cross-validation"
    return Section(
        f"Predictions {source}",
        [
            TextBlock(event_description) if event_description else None,
            ChartRow([f"unseen_{name}" for name in HELD_OUT_CHART_TEXTS]),
            build_thresholds_table(metrics),
        ],
    )


def build_holdout_section(checks: CheckResults) -> Section:
    """Build the section with the holdout evaluation in `checks`. It is empty if there is no holdout set."""
    evaluation = checks.get(HOLDOUT)
    return Section("Accuracy on the holdout set", build_evaluation_blocks(evaluation) if evaluation else [])


def _build_metrics_table(checks: CheckResults, performance: HeldOutMetrics) -> ReportTable:
    """Tabulate the metrics in `performance` and their standard errors, with one row per model.

    `checks` supplies the family's metric names and the metrics of any comparator models.
    """
    selection = checks.selection
    fields = [name + suffix for name in selection.family.metric_names for suffix in ("", "_se")]
    labels = MODEL_LABELS | {
        FORCED_PREFIX: validation_details.FORCED_LABEL,
        BASELINE_PREFIX: name_baseline_model(selection.design),
    }
    rows = {label: [performance.get(prefix + field) for field in fields] for prefix, label in labels.items()}
    for label, metrics in _get_comparator_metrics(checks).items():
        rows[label] = [metrics[field] for field in fields]
    frame = pd.DataFrame.from_dict(rows, orient="index", dtype=float, columns=fields).dropna(how="all")

    note = (
        f"Nested cross-validation: the whole procedure, including the choice of λ, was run in each of "
        f"{performance['folds']:.0f} outer folds and tested on that fold's held-out rows. Values are ± one standard "
        "error. Predictions come from the penalized fit."
    )
    if selection.design.outcome.is_log_transformed:
        note += " Metrics are on the log scale."
    note = " ".join([note, *describe_nested_metrics(selection.design)])
    return ReportTable("Accuracy", frame.round(_METRIC_DECIMALS).reset_index(names="model"), note, METRIC_LABELS)


def describe_raw_outcome_scoring(selection: FittedSelection) -> list[str]:
    """Return a sentence naming any rows whose outcome `selection` winsorized for fitting but is scored raw."""
    outcome_name = selection.design.outcome.name
    rows = [
        f"data row {cell.row:,} ({format_number(cell.value)})"
        for cell in selection.adjustments.winsorized_values
        if cell.column == outcome_name
    ]
    if not rows:
        return []
    return [
        f"The held-out metrics use the raw value of '{outcome_name}' in {format_list(rows, _MAX_LISTED_ROWS)}, not the "
        "winsorized value. One extreme outcome can dominate them and take R² to 0, so correct it if it is a data error."
    ]


def _get_comparator_metrics(checks: CheckResults) -> dict[str, Metrics]:
    """Return the metrics of whichever of Ridge and gradient boosting `checks` has, by the model's label."""
    check_by_label = {RIDGE_LABEL: RIDGE, BOOSTING_LABEL: BOOSTING}
    return {label: metrics for label, check in check_by_label.items() if (metrics := checks.get(check))}


def describe_calibration(metrics: Mapping[str, float]) -> list[str]:
    """Describe whichever of the calibration slope, calibration intercept and interval coverage `metrics` has."""

    def describe_metric(name: str, ideal: int, problem_if_below: str, problem_if_above: str) -> str:
        value = format_with_standard_error(metrics[name], metrics[f"{name}_se"])
        sentence = f"The {METRIC_LABELS[name].lower()} is {value}, where {ideal} is ideal"
        if metrics[f"{name}_high"] < ideal:
            return f"{sentence}: the predictions are {problem_if_below}."
        if metrics[f"{name}_low"] > ideal:
            return f"{sentence}: the predictions are {problem_if_above}."
        return f"{sentence}."

    sentences = []
    if np.isfinite(metrics.get(CALIBRATION_SLOPE, np.nan)):
        sentences.append(describe_metric(CALIBRATION_SLOPE, 1, "too extreme", "too close to the mean"))
    if CALIBRATION_INTERCEPT in metrics:
        sentences.append(describe_metric(CALIBRATION_INTERCEPT, 0, "too high", "too low"))

    paragraphs = [" ".join(sentences)] if sentences else []
    if COVERAGE in metrics:
        paragraphs.append(f"The 90% prediction intervals cover {metrics[COVERAGE]:.1%} of the outcomes.")
    return paragraphs


def _is_log_scale(evaluation: Evaluation) -> bool:
    """Return whether the model in `evaluation` was fitted to a log-transformed outcome."""
    return evaluation.scored.model.smearing is not None


def build_evaluation_blocks(evaluation: Evaluation) -> list[ReportBlock | None]:
    """Build the headline, warnings, metrics table, notes and covariate shift table of `evaluation`."""
    notes = [
        *describe_calibration(evaluation),
        *_describe_score_stability(evaluation),
        _describe_covariate_shift(evaluation),
        *describe_input_handling(evaluation.scored),
    ]
    return [
        TextBlock(format_evaluation_headline(evaluation), "headline"),
        BulletList(list_evaluation_warnings(evaluation), WARNINGS_TITLE, "alert"),
        build_evaluation_table(evaluation),
        BulletList(notes),
        build_covariate_shift_table(evaluation),
    ]


def format_evaluation_headline(evaluation: Evaluation) -> str:
    """Return one sentence with the row count of `evaluation`, and its primary metric with a 95% interval."""
    metric_name = evaluation.predictions.family.metric_names[0]
    rows = pluralize(int(evaluation["rows"]), "row")
    scale = " on the log scale" if _is_log_scale(evaluation) else ""
    value = format_metric_interval(evaluation, metric_name)
    sentence = f"Tested on {rows} ({evaluation.name}), {METRIC_LABELS[metric_name]}{scale} is {value}."
    return " ".join([sentence, *describe_evaluation_metrics(evaluation.scored.model)])


def list_evaluation_warnings(evaluation: Evaluation) -> list[str]:
    """Return a warning if any rows of `evaluation` were in the training data, or else an empty list."""
    overlap_count = evaluation.rows_in_training
    row_count = int(evaluation["rows"])
    if not overlap_count:
        return []
    if overlap_count == row_count:
        overlap = "All"
    elif evaluation.is_overlap_estimated:
        overlap = f"Roughly {overlap_count / row_count:.0%}"
    else:
        overlap = f"{overlap_count:,}"
    return [
        f"{overlap} of these {row_count:,} rows were in training, so the metrics are optimistic. "
        "Evaluate the model on other rows."
    ]


def build_evaluation_table(evaluation: Evaluation) -> ReportTable:
    """Tabulate the metrics of `evaluation` beside those of nested cross-validation, with 95% intervals."""
    horizon_suffixes: dict[str, str] = {}
    if HORIZON in evaluation:
        horizon_suffixes = dict.fromkeys(_HORIZON_METRICS, f" by time {evaluation[HORIZON]:,.6g}")
    family_metrics = evaluation.predictions.family.metric_names
    possible_names = (*family_metrics, *horizon_suffixes, KS, CALIBRATION_SLOPE, CALIBRATION_INTERCEPT, COVERAGE)
    names = [name for name in possible_names if name in evaluation]

    frame = pd.DataFrame({"metric": [METRIC_LABELS[name] + horizon_suffixes.get(name, "") for name in names]})
    for title, metrics in (("these rows", evaluation), ("nested cross-validation", evaluation.nested_metrics or {})):
        frame[title] = [format_metric_interval(metrics, name) for name in names]
        # Metrics at different horizons are not comparable.
        if horizon_suffixes and metrics.get(HORIZON) != evaluation[HORIZON]:
            frame.loc[np.isin(names, _HORIZON_METRICS), title] = ""

    note = "Metrics of the penalized fit, with 95% intervals."
    if _is_log_scale(evaluation):
        note += " They are on the log scale."
    return ReportTable("Held-out accuracy", frame, note)


def _describe_score_stability(evaluation: Evaluation) -> list[str]:
    """Return a sentence on the population stability index of the score in `evaluation`, if the model allows one."""
    index = evaluation.score_stability
    if index is None:
        return []
    if index.value < MIN_MODERATE_PSI:
        conclusion = "its distribution is stable"
    elif not index.is_significant:
        conclusion = "chance could explain that in so few rows"
    else:
        conclusion = f"a {'large' if index.value > MIN_LARGE_PSI else 'moderate'} shift since training"
    return [f"The population stability index (PSI) of the model's score is {index.value:.3f}: {conclusion}."]


def _describe_covariate_shift(evaluation: Evaluation) -> str:
    """Return a sentence naming the predictors whose distribution in `evaluation` differs from training."""
    names = evaluation.shifted
    if not names:
        return "No predictor has clearly shifted since training."
    return f"{pluralize(len(names), 'predictor')} shifted since training: {format_quoted_list(names)}."


def build_covariate_shift_table(evaluation: Evaluation) -> ReportTable:
    """Tabulate each predictor's mean in the training data and in the rows of `evaluation`, shifted ones first."""
    encoding = evaluation.scored.model.encoding
    shifts = evaluation.shifts.sort_values("shifted", ascending=False, kind="stable")

    def format_mean(variable: str, mean: float) -> str:
        if variable in encoding.date_names:
            return format_predictor_value(mean, is_date=True)
        return format_number(mean) if encoding.column_types.get(variable) == "number" else format_percent(mean)

    frame = pd.DataFrame(
        {
            "predictor": shifts["column"].to_numpy(),
            "in training": list(map(format_mean, shifts.index, shifts["training"])),
            "here": list(map(format_mean, shifts.index, shifts["here"])),
            "shift": shifts["shift"].round(2).to_numpy(),
            "psi": shifts["psi"].to_numpy(),
            "shifted": shifts["shifted"].to_numpy(),
        }
    )
    note = (
        "Covariate shift: means, or a level's proportion of the rows. The shift is in training standard deviations. "
        f"The PSI compares whole distributions: from {MIN_MODERATE_PSI} it is moderate, and over {MIN_LARGE_PSI} large."
    )
    return ReportTable("Shifts", frame, note, max_rows=_MAX_SHIFT_ROWS)


def compute_event_probabilities(
    metrics: HeldOutMetrics, event_selector: float | None = None
) -> EventProbabilities | None:
    """Compute the held-out probabilities of one binary event, or return None if the family predicts none.

    Args:
        metrics: The held-out metrics, with their predictions.
        event_selector: The time horizon for a survival outcome, or the class index for a multinomial or ordinal
            outcome. None selects the default.
    """
    if "calibration" not in metrics.predictions.family.held_out_plots:
        return None
    if event_selector is None:
        event_selector = metrics.get(HORIZON)
    return EventProbabilities.from_predictions(metrics.predictions, event_selector)


def describe_event(metrics: HeldOutMetrics, event_selector: float | None = None) -> str:
    """State which class or time horizon defines the event in `metrics`.

    `event_selector` is as in `compute_event_probabilities`. Returns an empty string if the outcome has neither
    classes nor a horizon.
    """
    predictions = metrics.predictions
    if levels := predictions.family.levels:
        class_index = choose_default_class(predictions) if event_selector is None else int(event_selector)
        return f"The event here is '{levels[class_index]}', against all other classes."
    if not predictions.has_horizon:
        return ""
    horizon_metrics = metrics if event_selector is None else compute_horizon_metrics(predictions, event_selector)
    auc, brier = (format_metric_interval(horizon_metrics, name) for name in _HORIZON_METRICS)
    return f"By time {horizon_metrics[HORIZON]:,.6g}, adjusted for censoring, AUC is {auc} and the Brier score {brier}."


def compute_default_threshold(probabilities: EventProbabilities) -> float:
    """Return the event rate of `probabilities`, rounded and clipped to [0.01, 0.99].

    As a threshold, it weights sensitivity and specificity equally.
    """
    return float(np.clip(round(probabilities.event_rate, 2), 0.01, 0.99))


def build_thresholds_table(metrics: HeldOutMetrics) -> ReportTable | None:
    """Tabulate `THRESHOLD_METRICS` for the predictions in `metrics`, at `DEFAULT_THRESHOLDS` and the event rate.

    Returns None without a ROC curve.
    """
    if "roc" not in metrics.predictions.family.held_out_plots:
        return None
    probabilities = compute_event_probabilities(metrics)
    if not probabilities:
        return None
    thresholds = np.unique([*DEFAULT_THRESHOLDS, compute_default_threshold(probabilities)])
    frame = probabilities.compute_threshold_metrics(thresholds)
    note = (
        "A row is flagged if its predicted probability is at least the threshold. PPV is the proportion of flagged "
        "rows with the event, and NPV the proportion of the other rows without it."
    )
    return ReportTable("Thresholds", frame[["threshold", *THRESHOLD_METRICS]], note)
