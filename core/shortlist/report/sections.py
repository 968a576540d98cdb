"""The sections of the report's appendices and of the app's pages. `export/outline.py` orders them for documents.

Sections refer to charts by catalog name and never import them, so the terminal does not load Altair.
"""

from shortlist.analysis.analysis import (
    DROP_ONE_IMPORTANCE,
    EFFECT_CURVES,
    EVIDENCE,
    INFLUENTIAL_ROWS,
    PERFORMANCE,
    REFIT,
    STABILITY,
)
from shortlist.report import (
    data_provenance,
    effect_tables,
    refit_tables,
    substitutes,
    summary_text,
    tables,
)
from shortlist.report.blocks import BulletList, ChartRow, MetricTiles, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.notes import describe_evidence_method, describe_stability_method, format_refit_notes
from shortlist.report.number_formats import format_number
from shortlist.report.row_flow import build_row_flow_table
from shortlist.report.trend_tests import build_trend_blocks
from shortlist.terms import SplineTerm
from shortlist.validation.penalty_comparison import ModelComparison

MAX_NONLINEAR_CHARTS = 8


def build_selected_section(checks: CheckResults) -> Section:
    """Build the section with the table of selected variables and the inference notes in `checks`."""
    blocks = (*effect_tables.build_effect_blocks(checks), effect_tables.build_variable_notes(checks))
    return Section("Selected variables", blocks)


def build_effect_charts_section(checks: CheckResults) -> Section:
    """Build the section that charts the partial effects in `checks`, with a legend naming the fit they come from."""
    partial_effects = checks.get(EFFECT_CURVES)
    if not (partial_effects and partial_effects.variables):
        return Section("", [])
    terms = checks.selection.design.encoding.term_by_variable
    has_splines = any(isinstance(terms[name], SplineTerm) for name in partial_effects.variables)
    refit = checks.get(REFIT)
    if refit and refit.is_available:
        source = "the refit, with pointwise 95% intervals that are conditional on the list"
    else:
        source = "the penalized fit"

    legend = [
        f"Effects come from {source}. A numeric variable is plotted relative to its mean, and a level relative to the "
        "reference level. Grey bars and numbers in parentheses are row counts."
    ]
    if has_splines:
        legend.append("Beyond the observed range, a spline is constant.")
    return Section("Partial effects, in original units", [TextBlock(" ".join(legend), "small"), ChartRow(["effects"])])


def build_nonlinear_effects_section(checks: CheckResults) -> Section:
    """Build the section that charts the splines and interactions in `checks`, whose shapes no table can show."""
    partial_effects = checks.get(EFFECT_CURVES)
    if not partial_effects:
        return Section("", [])
    terms = checks.selection.design.encoding.term_by_variable
    stems = [
        f"effect_{number}"
        for number, name in enumerate(partial_effects.variables, 1)
        if isinstance(terms[name], SplineTerm)
    ]
    stems += [f"interaction_{number}" for number, _ in enumerate(partial_effects.interactions, 1)]
    if not stems:
        return Section("", [])
    legend = "Each curve is relative to the variable's mean, and constant beyond its range. Grey bars are row counts."
    if len(stems) > MAX_NONLINEAR_CHARTS:
        legend += f" The first {MAX_NONLINEAR_CHARTS} of {len(stems):,} are shown; export the charts for the others."
    charts = ChartRow(["effects"], stems, MAX_NONLINEAR_CHARTS)
    return Section("Splines and interactions", [TextBlock(legend, "small"), charts])


def build_effect_sizes_section(checks: CheckResults) -> Section:
    """Build the untitled section with the chart of standardized effect sizes.

    It is empty if `checks.selection` has no selected variables.
    """
    return Section("", [ChartRow(["coefficients"])] if len(checks.selection.active_variables) else [])


def build_levels_section(checks: CheckResults) -> Section:
    """Build the section with the contrasts of each categorical or spline variable in `checks` that has several."""
    table = effect_tables.build_levels_table(checks, multi_level_only=True)
    return Section("Contrasts of categorical variables and splines", [table])


def build_tuning_section(checks: CheckResults) -> Section:
    """Build the section on the choice of λ in `checks`.

    It has the cross-validation curve, the size trade-off and the coefficient paths.
    """
    analysis = checks.analysis
    scheme = data_provenance.describe_cross_validation(analysis)
    if checks.selection.curve.penalty.kind.is_tuned:
        title = "How λ was chosen"
        introduction = f"λ is the regularization strength. Each value was evaluated by {scheme}."
    else:
        title = "The fit"
        introduction = f"The fit was evaluated by {scheme}."
    charts = [ChartRow(["cv_curve", "price"]), ChartRow(["paths"])]
    return Section(title, [TextBlock(introduction), tables.build_lambda_table(analysis), *charts])


def build_stability_section(checks: CheckResults) -> Section:
    """Build the stability selection section. It is empty if `checks` lacks that result or it does not apply."""
    title = "Stability selection"
    stability = checks.get(STABILITY)
    if not (stability and stability.subsample_count):
        return Section(title, [])
    method = TextBlock(describe_stability_method(stability))
    replacement_tables = [substitutes.build_substitutes_table(checks), tables.build_proxy_table(checks)]
    return Section(title, [method, ChartRow(["stability"]), *replacement_tables])


def build_importance_section(checks: CheckResults) -> Section:
    """Build the untitled section with the drop-one importance chart, if `checks` has that result."""
    importance = checks.get(DROP_ONE_IMPORTANCE)
    return Section("", [] if importance is None or importance.empty else [ChartRow(["worth"])])


def build_influential_rows_section(checks: CheckResults) -> Section:
    """Build the section on rows whose removal changes the selection in `checks`.

    It is empty unless the penalty is sparse.
    """
    title = "Influential rows"
    influential_rows = checks.get(INFLUENTIAL_ROWS)
    if influential_rows is None or not checks.selection.curve.penalty.is_sparse:
        return Section(title, [])
    if not len(influential_rows):
        text = "Removing the most influential rows, singly or together, does not materially change the selection."
        return Section(title, [TextBlock(text)])
    return Section(
        title,
        [
            BulletList(summary_text.describe_influential_rows(influential_rows)),
            TextBlock("Data rows are numbered from 1, below the header.", "small"),
        ],
    )


def build_coefficients_section(checks: CheckResults) -> Section:
    """Build the section with the notes of the refit in `checks`, and its coefficient table."""
    title = "The refit's coefficients"
    refit = checks.get(REFIT)
    if not refit:
        return Section(title, [])
    return Section(
        title,
        [BulletList(format_refit_notes(refit)), refit_tables.build_refit_table(checks), *build_trend_blocks(checks)],
    )


def build_inference_method_section(checks: CheckResults) -> Section:
    """Build the section that describes the post-selection tests. It is empty if `checks` lacks the evidence."""
    evidence = checks.get(EVIDENCE)
    return Section("How the effects were tested", [TextBlock(describe_evidence_method(evidence))] if evidence else [])


def build_diagnostics_section(checks: CheckResults) -> Section:
    """Build the section with the in-sample statistics and plots of the refit in `checks`.

    Any plot that has a held-out version is omitted.
    """
    selection = checks.selection
    refit = checks.get(REFIT)
    if not (refit and refit.is_available and len(selection.active_variables)):
        return Section("", [])
    statistics = {label: text for label, value in refit.figures.items() if (text := format_number(value))}
    caveat = (
        "These in-sample statistics are optimistic, because the same rows selected the variables. Use the held-out "
        "metrics to assess accuracy."
    )
    held_out_plots = selection.family.held_out_plots if checks.get(PERFORMANCE) else ()
    plots = [name for name in selection.family.diagnostic_plots if name not in held_out_plots]
    return Section("Diagnostics of the refit", [MetricTiles(statistics), TextBlock(caveat, "small"), ChartRow(plots)])


def build_data_section(checks: CheckResults) -> Section:
    """Build the section on how each row and column in `checks` was used."""
    analysis = checks.analysis
    return Section(
        "Use of every row and column",
        [
            TextBlock(data_provenance.describe_rows_used(analysis)),
            build_row_flow_table(checks.selection.design),
            BulletList(list_data_notes(checks)),
            tables.build_column_status_table(analysis),
        ],
    )


def list_data_notes(checks: CheckResults) -> list[str]:
    """Return the notes on reading and preprocessing in `checks`, without those that the cautions restate."""
    analysis = checks.analysis
    design = checks.selection.design
    notes = [*design.table.notes, *design.notes]
    if not (summary_text.describe_winsorized_values(analysis) or summary_text.describe_downweighted_rows(analysis)):
        notes += checks.selection.adjustments.notes
    return list(map(str, notes))


def build_penalty_section(checks: CheckResults) -> Section:
    """Build the section that compares the fitted penalty in `checks` with the recommended one."""
    explanation, *reasons = data_provenance.explain_penalty_choice(checks)
    return Section("Why this penalty", [TextBlock(explanation), BulletList(reasons)])


def build_penalty_comparison_section(comparison: ModelComparison) -> Section:
    """Build the section with the verdict and the table of `comparison`."""
    table = tables.build_penalty_comparison_table(comparison)
    return Section("Penalties on the same folds", [TextBlock(comparison.verdict), table])
