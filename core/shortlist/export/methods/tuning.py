"""Methods sentences on the choice of the penalty and of λ."""

from collections.abc import Iterator

from shortlist.analysis.global_evidence import (
    get_reported_p_value,
    get_signal_kind,
    is_selection_unproven,
    is_signal_undetected,
)
from shortlist.messages.phrases import pluralize
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import describe_cross_validation
from shortlist.report.number_formats import format_number, format_p_statement
from shortlist.report.signal_text import uses_projection_rule
from shortlist.selection.automatic_penalty import MAX_GLOBAL_P_VALUE, SignalKind
from shortlist.selection.fitted import FittedSelection
from shortlist.selection.lambda_rules import MAX_LOSS_FRACTION, MAX_LOSS_STANDARD_ERRORS, NEGLIGIBLE_LOSS_FRACTION

_ONE_SE_CLAUSE = "We took the largest λ within one standard error of the best (Hastie et al., 2009)"
_RULE_CLAUSES = {
    "guarded_1se": (
        f"{_ONE_SE_CLAUSE}, provided that its excess loss was within {MAX_LOSS_STANDARD_ERRORS:g} standard errors "
        f"of the paired fold differences, or {NEGLIGIBLE_LOSS_FRACTION:.0%} of the gain over the null model, and at "
        f"most {MAX_LOSS_FRACTION:.0%} of that gain"
    ),
    "1se": _ONE_SE_CLAUSE,
    "min": "We took the λ with the best cross-validation score",
    "aicc": "We took the λ with the lowest AICc on all rows",
    "bic": "We took the λ with the lowest BIC on all rows",
}
_SIGNAL_CLAUSES = {
    SignalKind.STRONG: "the signal was strong",
    SignalKind.SPARSE: "a few variables fitted clearly better than Ridge regression on all",
    SignalKind.LARGE_TABLE: "the table was too large for a reference model",
    SignalKind.WEAK: "the signal was weak for the sample size, and no short list clearly outperformed Ridge regression",
    SignalKind.UNDETECTED: "no strong or sparse signal was found",
}


def describe_penalty_choice(checks: CheckResults) -> Iterator[str]:
    """Describe why the automatic penalty of `checks` was the one that was fitted."""
    selection = checks.selection
    if signal_kind := get_signal_kind(selection):
        yield (
            "A fixed rule chose between the relaxed and the preconditioned Lasso from the data: "
            f"{_SIGNAL_CLAUSES[signal_kind]}."
        )


def describe_preconditioning(checks: CheckResults) -> Iterator[str]:
    """Describe the reference model of `checks` and the projection onto the selected variables, if it has one."""
    selection = checks.selection
    if selection.curve.penalty.reference is None:
        return
    model = (
        "Ridge regression (Hoerl and Kennard, 1970), tuned by approximate leave-one-out cross-validation "
        "and averaged with a Lasso (Tibshirani, 1996) tuned by AICc"
    )
    yield f"The reference model was {model}; it was refitted in each training set at the same penalty."
    yield (
        "An Elastic Net (Zou and Hastie, 2005) on its linear predictor selected the variables, and the "
        "linear predictor was then projected onto them (Piironen et al., 2020)."
    )


def describe_global_test(checks: CheckResults) -> Iterator[str]:
    """Describe the global test and its p-value, if it bears on the list of `checks`."""
    selection = checks.selection
    p_value = get_reported_p_value(selection)
    if p_value is not None:
        yield (
            "We tested whether any candidate was associated with the outcome by randomizing the null model's score "
            "residuals, combining the maximum and the sum of fourth powers of the score statistics "
            f"({format_p_statement(p_value)})."
        )


def describe_tuning(checks: CheckResults) -> Iterator[str]:
    """Describe the regularization path, the cross-validation and the choice of λ in `checks`; nothing for OLS."""
    selection = checks.selection
    curve = selection.curve
    if not curve.penalty.kind.is_tuned:
        return
    if curve.penalty.is_sparse:
        yield "The regularization path was computed by coordinate descent (Friedman et al., 2010)."

    measure = curve.measure.label
    if not measure.isupper():  # an acronym such as AUC keeps its case
        measure = measure.lower()
    grid_size = pluralize(len(curve.lambdas), "value")
    yield f"We estimated the {measure} at {grid_size} of λ by {describe_cross_validation(checks.analysis)}."

    sentence = f"{_format_lambda_rule(selection)}: λ = {format_number(selection.lambda_)}"
    if curve.penalty.is_sparse:
        sentence += f", which selected {pluralize(curve.unlimited.n_selected[selection.lambda_index], 'variable')}"
    yield f"{sentence}."
    if curve.subset_size is not None:
        criterion = "fit to the reference model's linear predictor" if curve.penalty.reference else "AIC"
        yield (
            f"We then searched for the subset of {pluralize(curve.subset_size, 'variable')} with the best {criterion}, "
            "by forward selection, backward elimination and swaps, and repeated that search in every fold."
        )
    if is_selection_unproven(selection):
        yield "Since the global test was not significant, we report the selected variables as unproven candidates."


def _format_lambda_rule(selection: FittedSelection) -> str:
    """Return the clause that states the rule by which `selection` chose λ."""
    settings = selection.settings
    if settings.at_lambda is not None:
        return "We chose λ manually, by inspecting the cross-validation curve and the path"
    if not uses_projection_rule(selection):
        clause = _RULE_CLAUSES[settings.rule]
    elif is_signal_undetected(selection):
        clause = f"Since the global p-value exceeded {MAX_GLOBAL_P_VALUE:g}, we took the largest λ"
    else:
        clause = (
            "Without using those estimates, we took the λ whose variables explained the most variance of the "
            "reference model's linear predictor, less a fixed cost per variable"
        )
    curve = selection.curve
    has_more_columns_than_rows = curve.blocks.starts[-1] > selection.solver.row_count
    if settings.rule == "bic" and has_more_columns_than_rows and curve.penalty.is_sparse:
        clause += ", extended for more columns than rows (Chen and Chen, 2008)"
    if settings.max_variables and curve.subset_size is None:
        clause += f", or else the best λ that kept at most {pluralize(settings.max_variables, 'variable')}"
    return clause
