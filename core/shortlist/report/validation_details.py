"""Report sections on paired comparisons, subgroups, horizons and lift, for any set of held-out rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from shortlist.design.column_roles import MIN_ROWS
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.model.model import Model
from shortlist.report.baseline_comparison import MAX_SMALL_LOSS_BY_METRIC
from shortlist.report.blocks import BulletList, ChartRow, ReportTable, Section, TextBlock
from shortlist.report.number_formats import format_number, format_p_statement, format_with_interval
from shortlist.validation.details import DetailedMetrics
from shortlist.validation.horizons import OE_RATIO
from shortlist.validation.metrics import CALIBRATION_INTERCEPT, CALIBRATION_SLOPE, KS, MIN_INFORMATIVE_ROWS
from shortlist.validation.nested_cv import METRIC_LABELS
from shortlist.validation.paired_comparison import PairedComparison
from shortlist.validation.subgroups import ALPHA, SubgroupAnalysis

# Keys of `charts.catalog`, and the names of the exported chart files.
SUBGROUP_ACCURACY_CHART = "subgroup_accuracy"
SUBGROUP_CALIBRATION_CHART = "subgroup_calibration"
HORIZON_CALIBRATION_CHART = "horizon_calibration"
GAINS_CHART = "gains"
DETAIL_CHARTS = (SUBGROUP_ACCURACY_CHART, SUBGROUP_CALIBRATION_CHART, HORIZON_CALIBRATION_CHART, GAINS_CHART)
FORCED_LABEL = "Forced variables alone"


def format_metric_interval(metrics: Mapping[Any, float], name: str) -> str:
    """Format metric `name` with its 95% interval. Return an empty string if `metrics` does not have it."""
    value, low, high = (metrics.get(name + suffix, np.nan) for suffix in ("", "_low", "_high"))
    return format_with_interval(value, low, high)


def format_inline_label(name: str) -> str:
    """Return the label of the metric `name` for use within a sentence, where only an abbreviation keeps its case."""
    label = METRIC_LABELS[name]
    return label.lower() if label[1].islower() else label


def _tabulate_intervals(table: pd.DataFrame, count_names: list[str], metric_names: list[str]) -> pd.DataFrame:
    """Return whichever of `count_names` and `metric_names` `table` has, with each metric and its interval as text."""
    frame = table.filter(count_names)
    for name in table.columns.intersection(metric_names, sort=False):
        frame[name] = [format_metric_interval(record, name) for record in table.to_dict("records")]
    return frame.filter([*count_names, *metric_names])


def build_detail_sections(metrics: DetailedMetrics, model: Model) -> list[Section]:
    """Build a section for each of the details in `metrics`, which evaluate `model`. One that it lacks is empty."""
    return [build_section(metrics, model) for build_section in SECTION_BUILDERS.values()]


def describe_details(metrics: DetailedMetrics, model: Model) -> list[str]:
    """Return the sentences of `build_detail_sections` for `metrics` and `model`."""
    sentences = []
    for block in (block for section in build_detail_sections(metrics, model) for block in section.blocks):
        if isinstance(block, TextBlock | BulletList):
            sentences += [block.text] if isinstance(block, TextBlock) else block.sentences
    return sentences


def describe_comparison(comparison: PairedComparison, metric_name: str) -> str:
    """Return one sentence on whether the model beats the comparator of `comparison` on `metric_name`."""
    comparator = "the forced variables alone" if comparison.column is None else f"'{comparison.column}'"
    metrics = comparison.metrics
    if np.isnan(metrics["difference_se"]):
        return (
            f"The model cannot be compared with {comparator}: {pluralize(comparison.row_count, 'paired row')}, or "
            "their events, are too few."
        )
    if comparison.is_reversed:
        comparator += " (reversed)"
    if round(metrics["difference_low"], 6) > 0:
        conclusion = f"The model predicts better than {comparator}"
    elif round(metrics["difference_high"], 6) < 0:
        conclusion = f"The model predicts worse than {comparator}"
    elif metrics["difference_high"] <= MAX_SMALL_LOSS_BY_METRIC[metric_name]:
        conclusion = f"The model predicts little or no better than {comparator}"
    else:
        conclusion = f"These rows cannot show whether the model predicts better than {comparator}"
    rows = f"on the {comparison.row_count:,} rows with a score, " if comparison.missing_count else ""
    difference = format_metric_interval({key: round(value, 6) for key, value in metrics.items()}, "difference")
    return (
        f"{conclusion}: {rows}{format_inline_label(metric_name)} is {metrics['model']:z.3f} against "
        f"{metrics['comparator']:z.3f}, a difference of {difference}."
    )


def _list_score_notes(comparison: PairedComparison, model: Model) -> list[str]:
    """Return sentences on how the score of `comparison` was used, and on whether it is an input of `model`."""
    column = comparison.column
    if column is None:
        return []
    notes = []
    if comparison.is_reversed:
        direction = "lower risk" if model.event is not None else "a lower outcome"
        notes.append(f"In these rows a higher '{column}' goes with {direction}, so the score was reversed.")
    if comparison.missing_count:
        notes.append(f"{pluralize(comparison.missing_count, 'row')} with no '{column}' left out of both figures.")
    if comparison.is_recalibrated:
        notes.append(
            f"'{column}' was put on the outcome's scale by a regression on these rows. That favours it, because the "
            "model was not recalibrated."
        )
    if column in model.encoding.source_columns:
        notes.append(
            f"'{column}' is also in the model, so the difference is what the other terms add to it. To compare it "
            "with a model that does not use it, set it aside."
        )
    return notes


def build_comparison_section(metrics: DetailedMetrics, model: Model) -> Section:
    """Build the section with each paired comparison in `metrics`, which evaluate `model`."""
    name = model.family.metric_names[0]
    comparisons = metrics.details.comparisons
    notes = [note for comparison in comparisons for note in _list_score_notes(comparison, model)]
    conclusions = [TextBlock(describe_comparison(comparison, name)) for comparison in comparisons]
    labels = [comparison.column or FORCED_LABEL for comparison in comparisons]
    records = [{"rows": comparison.row_count} | comparison.metrics for comparison in comparisons]
    frame = _tabulate_intervals(pd.DataFrame(records, labels), ["rows"], ["model", "comparator", "difference"])
    titles = {"model": f"Model's {format_inline_label(name)}", "comparator": f"Its {format_inline_label(name)}"}
    note = "Both are scored on the same held-out rows. Values have 95% intervals."
    table = ReportTable("Comparisons", frame.reset_index(names="compared_with"), note, titles)
    return Section("Paired comparison", [*conclusions, BulletList(notes, style="small"), table])


def describe_subgroups(subgroups: SubgroupAnalysis, metric_name: str) -> str:
    """State the range of `metric_name` over `subgroups`, whether chance explains it, and which are miscalibrated."""
    values = subgroups.table[metric_name].dropna()
    if len(values) < 2:
        text = f"Fewer than two subgroups of '{subgroups.column}' are large enough to compare."
    else:
        text = (
            f"By '{subgroups.column}', {format_inline_label(metric_name)} ranges from {values.min():z.2f} "
            f"('{values.idxmin()}') to {values.max():z.2f} ('{values.idxmax()}')"
        )
        if not np.isnan(p_value := subgroups.heterogeneity_p):
            conclusion = "more than chance explains" if p_value < ALPHA else "which chance could explain"
            text += f", {conclusion} ({format_p_statement(p_value)})"
        text += "."
    for direction, labels in (("high", subgroups.overpredicted), ("low", subgroups.underpredicted)):
        if labels:
            text += f" The predictions are too {direction} for {format_quoted_list(labels)}."
    return text


def describe_expected_outcome(subgroups: SubgroupAnalysis, model: Model) -> str:
    """Return a phrase for what is observed and expected in `subgroups`, which evaluate `model`."""
    if subgroups.class_or_horizon is None:
        return "mean outcome" if model.event is None else "event rate"
    if levels := model.family.levels:
        return f"proportion of '{levels[int(subgroups.class_or_horizon)]}'"
    quantity = "events per row" if "entry" in model.roles else "risk"
    return f"{quantity} by time {format_number(subgroups.class_or_horizon, 6)}"


def _list_subgroup_notes(subgroups: SubgroupAnalysis, metric_name: str) -> list[str]:
    """Return sentences on how `subgroups` were formed, and on those that have no estimate of `metric_name`."""
    notes = []
    if subgroups.assignment.is_binned:
        notes.append(f"'{subgroups.column}' is cut at its quartiles. If it holds codes, treat it as categorical.")
    if subgroups.assignment.pooled_count:
        notes.append(f"'{subgroups.column}' has too many levels to show, so the smaller ones share a row.")
    if small_labels := subgroups.table.index[subgroups.table[metric_name].isna()].tolist():
        notes.append(
            f"No {format_inline_label(metric_name)} for {format_quoted_list(small_labels)}: it needs {MIN_ROWS} rows, "
            f"and {MIN_INFORMATIVE_ROWS} comparable events or "
            f"{MIN_INFORMATIVE_ROWS} rows apart from the most frequent outcome."
        )
    return notes


def build_subgroups_section(metrics: DetailedMetrics, model: Model) -> Section:
    """Build the section with the forest plots and the table of any subgroups in `metrics`, which evaluate `model`."""
    title = "Accuracy by subgroup"
    subgroups = metrics.details.subgroups
    if subgroups is None:
        return Section(title, [])
    name = model.family.metric_names[0]
    note = "Values have 95% intervals."
    calibration_names = [CALIBRATION_INTERCEPT, CALIBRATION_SLOPE]
    if OE_RATIO in subgroups.table:
        calibration_names[0] = OE_RATIO
        note += f" Observed and expected: the {describe_expected_outcome(subgroups, model)}."
    count_names = ["rows", "events", "observed", "expected"]
    frame = _tabulate_intervals(subgroups.table, count_names, [name, *calibration_names]).reset_index()
    return Section(
        title,
        [
            TextBlock(describe_subgroups(subgroups, name)),
            ChartRow([SUBGROUP_ACCURACY_CHART, SUBGROUP_CALIBRATION_CHART]),
            BulletList(_list_subgroup_notes(subgroups, name), style="small"),
            ReportTable("Subgroups", frame, note, METRIC_LABELS),
        ],
    )


def _describe_horizons(table: pd.DataFrame) -> str:
    """State the discrimination at the ends of the horizons in `table`, and where the predicted risks are off."""
    name = "auc" if "auc" in table else "c_index"
    ends = table.iloc[sorted({0, len(table) - 1})]
    values = [f"{value:.2f} by time {format_number(horizon, 6)}" for horizon, value in ends[name].items()]
    sentences = [f"{METRIC_LABELS[name]} is {format_list(values)}."]
    for direction, is_off in (("high", table[f"{OE_RATIO}_high"] < 1), ("low", table[f"{OE_RATIO}_low"] > 1)):
        if is_off.any():
            times = format_list([format_number(horizon, 6) for horizon in table.index[is_off]], len(table))
            sentences.append(f"The predicted risks are too {direction} by time {times}.")
    if len(sentences) == 1:
        sentences.append("Observed and expected events do not clearly differ at any horizon.")
    return " ".join(sentences)


def build_horizons_section(metrics: DetailedMetrics, model: Model) -> Section:
    """Build the section with any horizons in `metrics`, which evaluate the survival `model`."""
    title = "Accuracy at several horizons"
    notes = []
    if omitted := metrics.details.omitted_horizons:
        times = format_list([format_number(horizon, 6) for horizon in omitted], len(omitted))
        notes.append(f"Left out, as before the first event or beyond the follow-up of these rows: time {times}.")
    table = metrics.horizons
    if table is None:
        return Section(title, [BulletList(notes)])
    if not metrics.predictions.has_horizon:
        method = "Rows enter late, so events are counted over each row's time at risk, up to the horizon."
    else:
        estimator = "Aalen-Johansen" if model.family.parameters.get("competing_levels") else "Kaplan-Meier"
        method = f"Observed is the {estimator} risk, and expected the mean predicted risk."
    count_names = ["events", "at_risk", "observed", "expected"]
    frame = _tabulate_intervals(table, count_names, [OE_RATIO, "auc", "c_index", "brier"]).reset_index()
    return Section(
        title,
        [
            TextBlock(_describe_horizons(table)),
            ChartRow([HORIZON_CALIBRATION_CHART]),
            BulletList(notes, style="small"),
            ReportTable("Horizons", frame, f"{method} Values have 95% intervals.", METRIC_LABELS),
        ],
    )


def build_lift_section(metrics: DetailedMetrics, model: Model) -> Section:
    """Build the section with any KS statistic, gains and lift in `metrics`, which evaluate the binary `model`."""
    title = "Gains and lift"
    if metrics.lift is None:
        return Section(title, [])
    top = metrics.lift.iloc[0]
    text = (
        f"The tenth of rows with the highest predictions holds {top['gain']:.0%} of the events ({model.outcome} = "
        f"{model.event}), a lift of {top['lift']:.1f}. The KS statistic is {format_metric_interval(metrics, KS)}."
    )
    note = "Decile 1 has the highest predictions. The lift is the event rate divided by that of all rows."
    table = ReportTable("Lift", metrics.lift.reset_index(), note)
    return Section(title, [TextBlock(text), ChartRow([GAINS_CHART]), table])


# In order of display. Each key but the last is the setting that controls the section.
SECTION_BUILDERS = {
    "compare_with": build_comparison_section,
    "by": build_subgroups_section,
    "horizons": build_horizons_section,
    "lift": build_lift_section,
}
