"""The sentences that summarize a selection and its checks."""

import pandas as pd

from shortlist.analysis.analysis import DROP_ONE_IMPORTANCE, HOLDOUT, PERFORMANCE, Analysis
from shortlist.analysis.global_evidence import is_selection_unproven
from shortlist.analysis.summary import EffectModel
from shortlist.detection.hints import SettingsHint
from shortlist.inference.notes import Verdict
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.report.accuracy import describe_main_comparison, describe_raw_outcome_scoring, format_evaluation_headline
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import format_sample_size
from shortlist.report.effect_scale import ESTIMATE_FIELDS, get_effect_scale
from shortlist.report.fixed_effects import describe_nested_metrics, name_baseline_model
from shortlist.report.number_formats import (
    format_data_rows,
    format_number,
    format_p_statement,
    format_with_standard_error,
)
from shortlist.report.signal_text import describe_signal, explain_projection_rule, uses_projection_rule
from shortlist.report.validation_details import format_inline_label

MAX_FORCED_EFFECTS = 3
_MAX_LISTED_ROWS = 3
_MIN_SE_FOR_TWO_DECIMALS = 0.005  # a smaller standard error would round to 0.00
# The singular and plural predicate of each verdict, in the order in which they are reported.
_VERDICT_PREDICATES = {
    Verdict.CONFIRMED: ("is confirmed", "are confirmed"),
    Verdict.CONFIRMED_AS_GROUP: ("is confirmed as a group", "are confirmed as a group"),
    Verdict.SUPPORTED: ("is supported", "are supported"),
    Verdict.HELPS_TO_PREDICT: ("helps to predict", "help to predict"),
    Verdict.MAY_BE_CHANCE: ("may be chance", "may be chance"),
    Verdict.NOT_CONFIRMED: ("is not confirmed", "are not confirmed"),
    Verdict.NOT_TESTED: ("is not tested", "are not tested"),
}


def format_headline(analysis: Analysis) -> str:
    """Return one sentence with the penalty, the chosen λ and the number of selected variables in `analysis`."""
    selection = analysis.selection
    penalty = selection.curve.penalty
    candidates = pluralize(selection.design.candidate_count, "variable")

    subject = penalty.kind.label
    if penalty.kind.l1_ratio is None:
        subject += f" (L1 ratio {penalty.l1_ratio:g})"
    if penalty.kind.is_tuned:
        subject += f" at λ = {format_number(selection.lambda_)}"
    if selection.curve.subset_size is not None:
        subject = "Best-subset search"
    if not penalty.is_sparse:
        return f"{subject} selects nothing: it keeps all {candidates}, and ranks them."

    selected_count = f"{len(selection.selected):,}" if selection.selected else "none"
    sentence = f"{subject} keeps {selected_count} of {candidates}"
    if analysis.settings.keep:
        sentence += f" ({len(analysis.settings.keep):,} forced in)"
    if selection.interactions:
        sentence += f", with {pluralize(len(selection.interactions), 'interaction')}"
    if fixed_effects := selection.design.fixed_effects:
        sentence += f", within {format_quoted_list(fixed_effects.names)}"
    if is_selection_unproven(selection):
        sentence += ", as unproven candidates"
    return f"{sentence}."


def describe_outcome(analysis: Analysis) -> str:
    """State the outcome of `analysis`, its classes if it has any, and the sample size."""
    design = analysis.selection.design
    family = analysis.selection.family
    is_ordinal = family.is_ordered

    text = f"The outcome is '{design.outcome.description}'"
    if family.levels:
        text += f" ({' < '.join(family.levels) if is_ordinal else format_list(family.levels)})"
    text += f", in {format_sample_size(design)}."
    if is_ordinal:
        text += " An odds ratio above 1 favours the higher levels."
    return text


def explain_default_lambda(analysis: Analysis) -> list[str]:
    """Explain how the default rule chose the λ of `analysis`, unless it did as the textbook 1-SE rule does."""
    selection = analysis.selection
    curve = selection.curve
    chosen_index = selection.lambda_index
    textbook_index = curve.one_se_index
    alternative = f"The textbook 1-SE rule would take λ = {format_number(curve.lambdas[textbook_index])}"
    if curve.penalty.is_sparse:
        alternative += f" and keep {pluralize(curve.n_selected[textbook_index], 'variable')}"
    if uses_projection_rule(selection) and chosen_index == curve.projection_index and curve.subset_size is None:
        explanation = explain_projection_rule(selection)
        return [explanation] if chosen_index == textbook_index else [explanation, f"{alternative}."]
    if analysis.settings.lambda_selection_key != ("guarded_1se", None, None) or chosen_index == textbook_index:
        return []
    if chosen_index < textbook_index:
        return [
            f"{alternative}, but the plain Lasso does no better than the intercept-only model, so that gain may be "
            "due to chance."
        ]

    textbook_error = curve.mean[textbook_index]
    chosen_error = curve.mean[chosen_index]
    digits = 4 if format_number(chosen_error, 3) == format_number(textbook_error, 3) else 3
    return [
        f"{alternative}, but in a paired comparison across folds that is clearly worse than the best "
        f"({format_number(textbook_error, digits)}, against {format_number(chosen_error, digits)} here), so the "
        "guarded rule takes a weaker penalty."
    ]


def describe_winsorized_values(analysis: Analysis) -> list[str]:
    """Return a sentence listing any winsorized cells of the outcome and the selected variables of `analysis`."""
    selection = analysis.selection
    model_columns = {selection.design.outcome.name, *selection.selected}
    cells = [
        f"'{cell.column}' in data row {cell.row:,} ({format_number(cell.value)} to {format_number(cell.replacement)})"
        for cell in selection.adjustments.winsorized_values
        if cell.column in model_columns
    ]
    if not cells:
        return []
    return [
        f"Extreme values were winsorized (replaced by the nearest non-extreme value): "
        f"{format_list(cells, _MAX_LISTED_ROWS)}. Check them in your file."
    ]


def describe_downweighted_rows(analysis: Analysis) -> list[str]:
    """Return a sentence listing any rows that `analysis` down-weighted, with their observed and expected outcomes."""
    selection = analysis.selection
    outcome_name = selection.design.outcome.name
    rows = []
    for row_number, observed, expected, _weight in selection.outliers.itertuples():
        observed_text = format_number(observed)
        expected_text = format_number(float(f"{expected:.3g}"))
        rows.append(f"data row {row_number:,} ('{outcome_name}' is {observed_text}, where {expected_text} is expected)")
    if not rows:
        return []
    subject = "One row is an outlier" if len(rows) == 1 else f"{len(rows)} rows are outliers"
    return [
        f"{subject}: {format_list(rows, _MAX_LISTED_ROWS)}. Outliers are down-weighted in variable selection, and have "
        "full weight in the effects, the tests and the accuracy. Correct any data error in your file."
    ]


def format_cv_error(analysis: Analysis) -> tuple[str, str]:
    """Return the label of the cross-validation measure of `analysis`, and its value ± standard error.

    The value is that at the chosen λ.
    """
    selection = analysis.selection
    curve = selection.curve
    label = f"{curve.measure.label} in cross-validation"
    if outlier_count := len(selection.adjustments.outlier_weights):
        label += f", with {pluralize(outlier_count, 'outlying row')} down-weighted"
    return label, format_with_standard_error(curve.mean[selection.lambda_index], curve.se[selection.lambda_index])


def describe_evidence(checks: CheckResults) -> list[str]:
    """Describe the global test and the forced variables in `checks`, then count the other variables by verdict.

    The forced variables, at most `MAX_FORCED_EFFECTS` of them, come first because the user named them as the
    effects of interest.
    """
    selection = checks.selection
    sentences = describe_signal(selection)
    summary = checks.summary
    if not summary:
        return sentences

    table = summary.table
    scale = get_effect_scale(selection.design.outcome)
    for name, row in table[table["forced"]].dropna(subset="estimate").head(MAX_FORCED_EFFECTS).iterrows():
        effect = scale.format_effect(*row[[*ESTIMATE_FIELDS, "contrast"]])
        p_statement = format_p_statement(row["p_adjusted"])
        if row["estimate"] == 0 and row["model"] == EffectModel.REFIT:
            sentences.append(f"'{name}' is held at no effect by its constraint; unconstrained, {p_statement}.")
        else:
            sentences.append(f"'{name}', adjusted for the other variables: {effect}; {p_statement}.")

    counts = table.loc[table["selected"] & ~table["forced"], "verdict"].value_counts()
    clauses = [_format_verdict_count(counts[verdict], verdict) for verdict in _VERDICT_PREDICATES if verdict in counts]
    if clauses:
        sentences.append(f"After adjusting for selection, {format_list(clauses, len(clauses))}.")
    for verdict, rows in table[~table["selected"]].groupby("verdict", sort=False):
        sentences.append(f"Not selected, yet {verdict}: {format_quoted_list(rows.index.tolist())}.")
    return sentences


def _format_verdict_count(count: int, verdict: Verdict) -> str:
    """Return a clause stating that `count` variables have `verdict`, such as '3 are confirmed'."""
    singular, plural = _VERDICT_PREDICATES[verdict]
    return f"{count:,} {singular if count == 1 else plural}"


def format_primary_metric(checks: CheckResults) -> dict[str, str]:
    """Return {label: 'value ± standard error'} for the family's first metric in nested cross-validation.

    The dictionary is empty if `checks` has no result of nested cross-validation.
    """
    performance = checks.get(PERFORMANCE)
    if not performance:
        return {}
    metric_name = checks.selection.family.metric_names[0]
    value = performance[metric_name]
    se = performance[f"{metric_name}_se"]
    decimals = 2 if se >= _MIN_SE_FOR_TWO_DECIMALS else 3
    scope = "within " if checks.selection.design.absorbed_effects else ""
    return {f"Held-out {scope}{format_inline_label(metric_name)}": f"{value:z.{decimals}f} ± {se:.{decimals}f}"}


def describe_accuracy(checks: CheckResults) -> list[str]:
    """Describe the primary metric in nested cross-validation and on the holdout set, for whichever `checks` has."""
    evaluation = checks.get(HOLDOUT)
    holdout_sentences = [format_evaluation_headline(evaluation)] if evaluation else []
    performance = checks.get(PERFORMANCE)
    if not performance:
        return holdout_sentences

    selection = checks.selection
    metric_name = selection.family.metric_names[0]
    baseline = performance[f"baseline_{metric_name}"]
    scale = " on the log scale" if selection.design.outcome.is_log_transformed else ""
    (value_text,) = format_primary_metric(checks).values()
    text = (
        f"In nested cross-validation, held-out {format_inline_label(metric_name)}{scale} is {value_text} "
        f"(standard error), against {baseline:z.2f} with {name_baseline_model(selection.design).lower()}."
    )
    is_clear_gain = performance[metric_name] - baseline > performance[f"{metric_name}_se"]
    if not is_clear_gain:
        text += " That is no clear gain."
    text = " ".join([text, *describe_nested_metrics(selection.design)])
    if describe_raw_outcome_scoring(selection):
        text += " It is scored against the raw outcome, including the extreme values that were winsorized for fitting."
    if selection.settings.at_lambda is not None:
        text += " λ was set manually using these rows, so the estimate may be slightly optimistic."
    return [text, *holdout_sentences, *describe_main_comparison(checks)]


def collect_alerts(checks: CheckResults, hints: list[SettingsHint]) -> list[SettingsHint]:
    """Return the urgent `hints`, plus a target leakage warning if a variable has implausibly high importance.

    The importance is the `DROP_ONE_IMPORTANCE` result in `checks`, if there is one.
    """
    alerts = [hint for hint in hints if hint.urgent]
    importance = checks.get(DROP_ONE_IMPORTANCE)
    if importance is None or not importance["suspicious"].any():
        return alerts

    settings = checks.selection.settings
    design = checks.selection.design
    name, error_increase = next(iter(importance.loc[importance["suspicious"], "increase"].items()))
    source_column = design.encoding.source_columns[design.get_variable_indices([name])[0]]
    change = {"exclude": (*settings.exclude, source_column)}
    if all(alert.change != change for alert in alerts):
        message = (
            f"Without '{name}' the held-out error is {1 + error_increase:,.1f} times as large, which suggests target "
            f"leakage. Is it known before '{settings.target}' is? If not, exclude it."
        )
        alerts.append(SettingsHint("worth", message, "Set it aside", change, urgent=True))
    return alerts


def describe_influential_rows(influential_rows: pd.DataFrame) -> list[str]:
    """Return one sentence per row of `influential_rows`, naming the variables that leave and enter the selection.

    The three columns of `influential_rows` hold the removed row numbers, the leaving names and the entering names.
    """
    sentences = []
    for row_numbers, leaving_names, entering_names in influential_rows.itertuples(index=False):
        changes = [
            f"{format_quoted_list(names)} {verb}{'s' if len(names) == 1 else ''}"
            for names, verb in ((leaving_names, "leave"), (entering_names, "enter"))
            if names
        ]
        sentences.append(f"Without {format_data_rows(row_numbers)}: {'; '.join(changes)}.")
    return sentences


def diff_selections(before: list[str], after: list[str]) -> dict[str, list[str]]:
    """Return the variable names that "entered", "left" and "stayed" between selections `before` and `after`."""
    before_names = set(before)
    after_names = set(after)
    return {
        "entered": [name for name in after if name not in before_names],
        "left": [name for name in before if name not in after_names],
        "stayed": [name for name in after if name in before_names],
    }
