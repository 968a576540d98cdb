"""The sentences that say which fit an effect comes from, what its interval is, and how to read it."""

from collections.abc import Iterable

import pandas as pd

from shortlist.analysis.analysis import EVIDENCE, REFIT
from shortlist.analysis.summary import EffectCaveat, VariableSummary
from shortlist.inference.notes import Verdict
from shortlist.inference.refit_table import MAX_INTERVAL_RATIO
from shortlist.messages.phrases import format_list, pluralize
from shortlist.report.check_results import CheckResults
from shortlist.report.notes import FormattedCheckResult, format_check_result

CAVEAT_TEXTS = {
    EffectCaveat.OPPOSITE_SIGN: (
        "Its estimates in the refit and in the all-candidates fit have opposite signs, so its direction depends on "
        "what is adjusted for."
    ),
    EffectCaveat.SEPARATED: (
        "It has no interval, because the outcome of some rows is predicted perfectly (separation). Its estimate has "
        "Firth's correction, and its size is not reliable."
    ),
    EffectCaveat.INTERVAL_TOO_WIDE: (
        f"It has no interval, because the bounds would differ by a factor of over {MAX_INTERVAL_RATIO:,.0f}. The usual "
        "causes are near separation, collinearity and too few events."
    ),
    EffectCaveat.ALIASED: "It has no effect in the refit, where it is an exact linear combination of other terms.",
}


def format_caveats(caveats: Iterable[EffectCaveat]) -> str:
    """Return the sentences for `caveats`, joined by spaces."""
    return " ".join(CAVEAT_TEXTS[caveat] for caveat in caveats)


def format_summary(summary: VariableSummary) -> FormattedCheckResult:
    """Return `summary` as the public API exposes it, with each row's caveats appended to the text of its `note`."""
    formatted = format_check_result(summary)

    def merge_caveats(table: pd.DataFrame) -> pd.DataFrame:
        notes = [f"{note} {format_caveats(caveats)}".strip() for note, caveats in table[["note", "caveats"]].to_numpy()]
        return table.drop(columns="caveats").assign(note=pd.array(notes, dtype="str"))

    table, interactions = map(merge_caveats, (formatted.table, formatted.interactions))
    return FormattedCheckResult(formatted, table=table, interactions=interactions)


def describe_refit_covariance(checks: CheckResults) -> str:
    """Return a noun phrase for the standard errors of the refit in `checks`, such as 'model-based standard errors'."""
    method = checks.analysis.run_check(REFIT).coefficients.method
    design = checks.selection.design
    text = "model-based standard errors"
    if method.cluster_count:
        cluster_noun = "group" if (design.sample or design).structure.times is None else "time block"
        text = f"cluster-robust standard errors (CR1, {pluralize(method.cluster_count, cluster_noun)})"
    qualifiers = []
    if method.overdispersion > 1:
        qualifiers.append(f"scaled for overdispersion (Pearson's scale {method.overdispersion:,.2f})")
    if method.imputation_count:
        qualifiers.append(f"pooled over {method.imputation_count} imputations of the missing values")
    if method.sample_row_count:
        qualifiers.append(f"from a sample of {method.sample_row_count:,} rows")
    if design.settings.weights and not method.cluster_count:
        qualifiers.append("treating the weights as precision weights")
    return f"{text}, {format_list(qualifiers, len(qualifiers))}" if qualifiers else text


def describe_refit_intervals(checks: CheckResults) -> str:
    """State what the effects and intervals of the refit in `checks` are, or why there is no refit.

    The result is empty if `checks` lacks the refit.
    """
    refit = checks.get(REFIT)
    if not refit:
        return ""
    if not refit.is_available:
        return refit.unavailable_reason
    text = (
        f"Effects are associations from one unpenalized {checks.selection.family.model_name} on the "
        "listed variables, each adjusted for the others on the list. Their 95% intervals use "
        f"{describe_refit_covariance(checks)}. They are pointwise and conditional on the list: they do not allow for "
        "selection."
    )
    if refit.coefficients.is_firth_corrected:
        text += " Because of separation, the fit has Firth's correction, and its intervals are often too wide."
    return text


def describe_all_candidates_adjustment(checks: CheckResults) -> str:
    """Return the variables that the post-selection tests in `checks` adjust for, as a noun phrase."""
    evidence = checks.get(EVIDENCE)
    if evidence and evidence.passing_verdict == Verdict.SUPPORTED:
        return "the strong predictors among all the candidates"
    return "all the other candidates"


def describe_adjusted_p_values(checks: CheckResults) -> str:
    """State what the adjusted p-values in `checks` adjust for, and why one can disagree with the refit's interval."""
    return (
        f"The adjusted p is from a separate fit that adjusts for {describe_all_candidates_adjustment(checks)}, and is "
        "corrected for testing every candidate. The verdict follows it, so an effect whose interval looks significant "
        "may still not pass."
    )
