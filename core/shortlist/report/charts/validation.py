"""Titles and captions for the charts of held-out predictions, effects by class and model assumptions."""

from functools import partial

import pandas as pd

from shortlist.analysis.analysis import ASSUMPTION, Analysis
from shortlist.report.accuracy import HELD_OUT_CHART_TEXTS, compute_default_threshold, compute_event_probabilities
from shortlist.report.assumptions import MAX_STAGE_CHARTS, format_stage_labels, get_variable_stages
from shortlist.report.charts import family_diagnostics, held_out
from shortlist.report.charts.style import MAX_CHART_ROWS, Chart
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_scale import get_effect_scale
from shortlist.report.number_formats import format_p_statement
from shortlist.report.outcome_groups import compute_class_separations
from shortlist.validation.metrics import PENALIZED_PREFIX, HeldOutMetrics, HeldOutPredictions


def build_held_out_chart(
    metrics: HeldOutMetrics,
    name: str,
    outcome_label: str,
    threshold: float | None = None,
    event_selector: float | None = None,
) -> Chart:
    """Return one chart of the held-out predictions in `metrics`.

    Args:
        metrics: The held-out metrics, with their predictions.
        name: An item of the family's `held_out_plots`.
        outcome_label: The outcome's name in axis titles.
        threshold: The probability marked on a ROC or decision curve. The default is the event rate.
        event_selector: As in `compute_event_probabilities`.
    """
    events = compute_event_probabilities(metrics, event_selector)
    if events is None:
        intervals = metrics.intervals.get(PENALIZED_PREFIX)
        build_spec = partial(held_out.plot_observed_vs_predicted, metrics.predictions, intervals, outcome_label)
    elif name == "calibration":
        build_spec = partial(held_out.plot_calibration, events)
    else:
        plot_curve = held_out.plot_roc_curve if name == "roc" else held_out.plot_decision_curve
        build_spec = partial(plot_curve, events, threshold or compute_default_threshold(events))
    title, caption = HELD_OUT_CHART_TEXTS[name]
    return Chart(title, caption, build_spec)


def build_outcome_groups_chart(predictions: HeldOutPredictions, outcome_label: str) -> Chart | None:
    """Return Kaplan-Meier curves by risk group for survival `predictions`, or a confusion matrix for classes.

    `outcome_label` is the title of the survival chart's time axis. Returns None for any other outcome.
    """
    if predictions.baseline_hazards:
        has_competing = predictions.family.parameters.get("competing_levels")
        quantity, estimator = (
            ("cumulative incidence", "Aalen-Johansen") if has_competing else ("survival", "Kaplan-Meier")
        )
        return Chart(
            f"Held-out {quantity} by risk group",
            f"{estimator} curves, with 95% bands, for tertiles of predicted risk. Each row's risk comes from a model "
            "fitted without it, because in-sample risk groups would separate even on noise.",
            partial(family_diagnostics.plot_risk_groups, predictions, outcome_label),
        )
    if predictions.family.levels:
        return Chart(
            "Held-out confusion matrix",
            "Each row is assigned its most probable class. Darker cells hold a larger fraction of their actual class.",
            partial(family_diagnostics.plot_confusion_matrix, predictions),
        )
    return None


def build_class_effects_chart(checks: CheckResults) -> Chart | None:
    """Return the heat map of each variable's effect on each class, or None if `checks` has no such effects."""
    log_odds_by_label = {
        f"{name}, {separation.contrast}": separation.class_effects
        for name, separation in compute_class_separations(checks).items()
    }
    if not log_odds_by_label:
        return None
    log_odds = pd.DataFrame.from_dict(log_odds_by_label, orient="index").head(MAX_CHART_ROWS)
    return Chart(
        "Effects by class",
        "In the penalized fit: which classes become more probable (+) and less (−), with the other variables held "
        "fixed. Colours are comparable only within a row.",
        partial(family_diagnostics.plot_class_effects, log_odds),
    )


def build_stage_charts(analysis: Analysis) -> dict[str, Chart]:
    """Return charts of the ratio by period or cut point for the first `MAX_STAGE_CHARTS` variables tested.

    The result is empty unless `analysis` has cached a test of proportional hazards or proportional odds.
    """
    assumption = analysis.run_check(ASSUMPTION) if analysis.is_cached(ASSUMPTION) else None
    if not assumption:
        return {}
    outcome = analysis.selection.design.outcome
    scale = get_effect_scale(outcome)
    stage_noun = "cut point" if outcome.family.levels else f"period of '{outcome.duration}'"

    charts = {}
    for number, (name, row) in enumerate(assumption.table.head(MAX_STAGE_CHARTS).iterrows(), 1):
        stages = get_variable_stages(assumption, name)
        labels = format_stage_labels(analysis, stages)
        is_violation = name in assumption.violating_variables
        charts[f"stages_{number}"] = Chart(
            f"{name}, {row['contrast']}".removesuffix(", "),
            f"By {stage_noun}; adjusted {format_p_statement(row['p_adjusted'])}.",
            partial(family_diagnostics.plot_stage_estimates, stages, labels, scale, is_violation),
        )
    return charts
