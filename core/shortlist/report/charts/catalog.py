"""The catalog of charts: for each name, its title, its caption and when it applies to an analysis.

A catalog name is also the stem of the chart's exported file name.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shortlist.analysis.analysis import DROP_ONE_IMPORTANCE, EFFECT_CURVES, REFIT, STABILITY, Analysis
from shortlist.analysis.summary import EffectModel
from shortlist.report import accuracy, assumptions, outcome_groups
from shortlist.report.charts import partial_effects, refit, selected_variables, size_accuracy_tradeoff, tuning, volcano
from shortlist.report.charts.nomogram import build_nomogram_charts
from shortlist.report.charts.style import MAX_CHART_ROWS, Chart, ChartSpec
from shortlist.report.charts.validation import (
    build_class_effects_chart,
    build_held_out_chart,
    build_outcome_groups_chart,
    build_stage_charts,
)
from shortlist.report.charts.validation_details import build_detail_charts
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_scale import get_effect_scale
from shortlist.report.nomogram import NOMOGRAM_CHART
from shortlist.report.shape_text import describe_interaction, describe_main_effect
from shortlist.report.signal_text import describe_preconditioned_paths
from shortlist.report.summary_text import explain_default_lambda
from shortlist.report.validation_details import DETAIL_CHARTS
from shortlist.terms.contrasts import append_class_labels
from shortlist.validation.details import DetailedMetrics

EFFECT_CHARTS = "effects"  # the name that expands to one chart per variable and per interaction
MAX_RANKED_CHARTS = 9  # for a penalty that keeps every variable


@dataclass(frozen=True)
class _CatalogEntry:
    """The definition of one chart. Each function takes the analysis.

    Attributes:
        title: The chart's title.
        caption: The fixed part of its caption.
        build_spec: Builds the spec.
        is_applicable: Returns whether the chart applies, using only cached check results.
        count_rows: Returns the chart's row count before truncation to `MAX_CHART_ROWS`.
        list_notes: Returns the sentences that precede `caption`.
    """

    title: str
    caption: str
    build_spec: Callable[[Analysis], ChartSpec]
    is_applicable: Callable[[Analysis], bool]
    count_rows: Callable[[Analysis], int] = lambda analysis: 0
    list_notes: Callable[[Analysis], list[str]] = lambda analysis: []


def _count_active_variables(analysis: Analysis) -> int:
    """Return the number of variables that `analysis` selected, counting each interaction as one."""
    return len(analysis.selection.active_variables)


def _count_stability_rows(analysis: Analysis) -> int:
    """Return the number of variables in the stability chart, or 0 if `analysis` has not cached that check."""
    return len(analysis.run_check(STABILITY).notable_variables) if analysis.is_cached(STABILITY) else 0


def _count_forest_rows(analysis: Analysis) -> int:
    """Return the number of effects in the forest plot, or 0 if `analysis` has not cached the evidence."""
    return len(refit.get_forest_rows(analysis))


def _list_forest_notes(analysis: Analysis) -> list[str]:
    """Return the sentences that say which fits the effects in the forest plot of `analysis` come from."""
    rows = refit.get_forest_rows(analysis)
    is_from_refit = rows["model"] == EffectModel.REFIT
    if not is_from_refit.any():
        return ["Effects in the all-candidates fit, with the effect table's 95% intervals."]
    sentences = ["Effects in the refit, with pointwise 95% intervals that are conditional on the list."]
    if not is_from_refit.all():
        sentences.append(f"{refit.FORCED_MARK} Forced in, and adjusted for all candidates.")
    return sentences


def _has_importance(analysis: Analysis) -> bool:
    """Return whether `analysis` has cached the drop-one importance of at least one variable."""
    return analysis.is_cached(DROP_ONE_IMPORTANCE) and len(analysis.run_check(DROP_ONE_IMPORTANCE)) > 0


def _has_diagnostic_plot(name: str, analysis: Analysis) -> bool:
    """Return whether the family has diagnostic plot `name`, and `analysis` has cached a non-empty refit."""
    return (
        name in analysis.selection.family.diagnostic_plots
        and analysis.is_cached(REFIT)
        and analysis.run_check(REFIT).is_available
        and _count_active_variables(analysis) > 0
    )


def _has_held_out_plot(name: str, analysis: Analysis) -> bool:
    """Return whether the family has held-out plot `name`, and `analysis` has cached held-out predictions."""
    return (
        name in analysis.selection.family.held_out_plots
        and accuracy.get_held_out_accuracy(CheckResults.from_cache(analysis)) is not None
    )


def _build_held_out_spec(name: str, analysis: Analysis) -> ChartSpec:
    """Build held-out plot `name` from the predictions that `analysis` has cached."""
    metrics = accuracy.get_held_out_accuracy(CheckResults.from_cache(analysis))
    assert metrics is not None
    return build_held_out_chart(metrics, name, analysis.selection.design.outcome.description).spec


_CATALOG = {
    "cv_curve": _CatalogEntry(
        "Cross-validation curve",
        "The cross-validation error at each λ. The dashed line is one standard error from the best; the textbook 1-SE "
        "rule takes the strongest penalty within it.",
        tuning.plot_cv_curve,
        tuning.has_cv_curve,
        list_notes=explain_default_lambda,
    ),
    "paths": _CatalogEntry(
        "Coefficient paths",
        "Each line is one variable's coefficient at each λ. The largest at the chosen λ (the vertical "
        "line) are in colour.",
        tuning.plot_coefficient_paths,
        tuning.has_cv_curve,
        list_notes=lambda analysis: describe_preconditioned_paths(analysis.selection),
    ),
    "price": _CatalogEntry(
        "Accuracy against model size",
        "The best cross-validation result for each limit on the number of variables, ± one standard error. The orange "
        "dot is the current selection.",
        size_accuracy_tradeoff.plot_tradeoff,
        size_accuracy_tradeoff.has_tradeoff,
        list_notes=size_accuracy_tradeoff.describe_tradeoff,
    ),
    "coefficients": _CatalogEntry(
        "Standardized effect sizes",
        "The standard deviation of each variable's contribution to the linear predictor of the penalized fit.",
        selected_variables.plot_effect_sizes,
        lambda analysis: _count_active_variables(analysis) > 0,
        count_rows=_count_active_variables,
    ),
    **{
        f"unseen_{name}": _CatalogEntry(
            title, caption, partial(_build_held_out_spec, name), partial(_has_held_out_plot, name)
        )
        for name, (title, caption) in accuracy.HELD_OUT_CHART_TEXTS.items()
    },
    "stability": _CatalogEntry(
        "Selection frequency",
        "The selection, repeated on random halves of the rows. A variable beyond the dashed line is solid. A diamond "
        "shows how often it or one of its proxies is selected.",
        selected_variables.plot_stability,
        lambda analysis: _count_stability_rows(analysis) > 0,
        count_rows=_count_stability_rows,
    ),
    "worth": _CatalogEntry(
        "Drop-one importance",
        "The increase in held-out error when the selection is repeated without the variable. A variable with a proxy "
        "has low importance, however large its effect.",
        selected_variables.plot_drop_one_importance,
        _has_importance,
    ),
    "forest": _CatalogEntry(
        "Forest plot",
        "Colour shows the variable's verdict, which allows for selection. A very wide interval is cut at the edge.",
        refit.plot_forest,
        lambda analysis: _count_forest_rows(analysis) > 0,
        count_rows=_count_forest_rows,
        list_notes=_list_forest_notes,
    ),
    "volcano": _CatalogEntry(
        "Volcano plot",
        "Each point is one candidate, tested alone. Correlated candidates rise together, so height is no evidence of "
        "an independent effect.",
        volcano.plot_volcano,
        volcano.has_volcano,
        list_notes=volcano.describe_volcano,
    ),
    "residuals": _CatalogEntry(
        "Residuals",
        "Look for an even band. Curvature suggests a missing term, and a funnel suggests non-constant variance.",
        refit.plot_residuals,
        partial(_has_diagnostic_plot, "residuals"),
    ),
    "qq": _CatalogEntry(
        "Normal Q-Q",
        "Points that leave the line at its ends indicate tails that differ from a normal distribution's.",
        refit.plot_normal_quantiles,
        partial(_has_diagnostic_plot, "qq"),
    ),
    "roc": _CatalogEntry(
        "ROC curve",
        "The nearer the curve is to the top left, the better the in-sample discrimination.",
        refit.plot_roc_curve,
        partial(_has_diagnostic_plot, "roc"),
    ),
    "calibration": _CatalogEntry(
        "Calibration",
        "Rows are binned by prediction. The diagonal is perfect calibration.",
        refit.plot_calibration,
        partial(_has_diagnostic_plot, "calibration"),
    ),
    "influence": _CatalogEntry(
        "Influence",
        "The numbered data rows have the largest Cook's distance, so they influence the fit most. Check them.",
        refit.plot_influence,
        partial(_has_diagnostic_plot, "influence"),
    ),
}


def build_chart(analysis: Analysis, name: str) -> Chart | None:
    """Return chart `name`, or None if it does not apply to `analysis` or needs a check that is not cached."""
    entry = _CATALOG[name]
    if not entry.is_applicable(analysis):
        return None
    sentences = [*entry.list_notes(analysis), entry.caption]
    row_count = entry.count_rows(analysis)
    if row_count > MAX_CHART_ROWS:
        sentences.append(f"The first {MAX_CHART_ROWS} of {row_count:,} are shown.")
    return Chart(entry.title, " ".join(sentences), partial(entry.build_spec, analysis))


def build_charts(analysis: Analysis, names: Iterable[str] | None = None) -> dict[str, Chart]:
    """Return the charts among `names` (by default, all) that apply to `analysis`, by file name stem.

    A name in `_CHART_GROUPS` can expand to several charts. No spec is built until `Chart.spec` is read.
    """
    if names is None:
        names = [*_CATALOG, *_CHART_GROUPS]
    charts: dict[str, Chart | None] = {}
    for name in names:
        if name in _CHART_GROUPS:
            charts |= _CHART_GROUPS[name](analysis)
        else:
            charts[name] = build_chart(analysis, name)
    image_cache: dict[Hashable, Any] = analysis.memoize("chart images", dict)
    return {name: replace(chart, image_cache=image_cache) for name, chart in charts.items() if chart}


def _build_outcome_groups_charts(analysis: Analysis) -> dict[str, Chart | None]:
    """Return the risk group or confusion matrix chart, if `analysis` has cached held-out predictions."""
    metrics = accuracy.get_held_out_accuracy(CheckResults.from_cache(analysis))
    if not metrics:
        return {}
    chart = build_outcome_groups_chart(metrics.predictions, analysis.selection.design.outcome.description)
    return {outcome_groups.OUTCOME_GROUPS_CHART: chart}


def _build_detail_chart(name: str, analysis: Analysis) -> dict[str, Chart | None]:
    """Return the chart `name` of `DETAIL_CHARTS`, if `analysis` has cached held-out predictions that it applies to."""
    metrics = accuracy.get_held_out_accuracy(CheckResults.from_cache(analysis))
    if not isinstance(metrics, DetailedMetrics):
        return {}
    return {name: build_detail_charts(metrics, analysis.selection.model).get(name)}


def _build_class_effects_charts(analysis: Analysis) -> dict[str, Chart | None]:
    """Return the heat map of effects by class, from the evidence that `analysis` has cached."""
    return {outcome_groups.CLASS_EFFECTS_CHART: build_class_effects_chart(CheckResults.from_cache(analysis))}


def _build_effect_charts(analysis: Analysis) -> dict[str, Chart]:
    """Return a chart for each cached partial effect and interaction, with its spec memoized in `analysis`.

    If the penalty keeps every variable, only the `MAX_RANKED_CHARTS` strongest are charted.
    """
    if not analysis.is_cached(EFFECT_CURVES):
        return {}
    effects = analysis.run_check(EFFECT_CURVES)
    selection = analysis.selection
    scale = get_effect_scale(selection.design.outcome)
    terms = selection.design.encoding.term_by_variable
    charts = {}

    def add_chart(name: str, title: str, caption: str, build_spec: Callable[[], ChartSpec]) -> None:
        cache_key = (name, analysis.settings.lambda_selection_key)
        charts[name] = Chart(title, caption, partial(analysis.memoize, cache_key, build_spec))

    for number, (name, effect) in enumerate(effects.variables.items(), 1):
        if number > MAX_RANKED_CHARTS and not selection.curve.penalty.is_sparse:
            break
        caption = describe_main_effect(terms[name], effect)
        if effect.kind == "category" and len(effect.points) > partial_effects.MAX_PLOTTED_LEVELS:
            caption += f"; the {partial_effects.MAX_PLOTTED_LEVELS} most frequent are shown"
        build_spec = partial(partial_effects.plot_partial_effect, effect, scale)
        add_chart(f"effect_{number}", append_class_labels(name, effect.classes), caption, build_spec)

    for number, interaction in enumerate(effects.interactions, 1):
        add_chart(
            f"interaction_{number}",
            append_class_labels(f"{interaction.focal_variable} by {interaction.moderator}", interaction.classes),
            f"{interaction.focal_variable}: {describe_interaction(interaction)}",
            partial(partial_effects.plot_interaction, interaction, scale),
        )
    return charts


# Names that expand to charts whose number or titles depend on the analysis.
_CHART_GROUPS: dict[str, Callable[[Analysis], Mapping[str, Chart | None]]] = {
    EFFECT_CHARTS: _build_effect_charts,
    NOMOGRAM_CHART: build_nomogram_charts,
    assumptions.STAGE_CHARTS: build_stage_charts,
    outcome_groups.OUTCOME_GROUPS_CHART: _build_outcome_groups_charts,
    outcome_groups.CLASS_EFFECTS_CHART: _build_class_effects_charts,
    **{name: partial(_build_detail_chart, name) for name in DETAIL_CHARTS},
}
