"""Methods sentences on the post-selection tests, from the typed fields of `InferenceMethod`."""

from collections.abc import Iterator

from shortlist.analysis.analysis import EVIDENCE
from shortlist.inference.evidence import Evidence
from shortlist.inference.imputation import IMPUTATION_BATCH_SIZE
from shortlist.inference.method import CovarianceKind, InferenceMethod, MultiplicityRule, Procedure, StatisticKind
from shortlist.inference.notes import InferenceNoteKind
from shortlist.messages.phrases import pluralize
from shortlist.report.check_results import CheckResults

# `str.format` templates, whose field is the number of variables that were tested.
_PROCEDURE_TEMPLATES = {
    Procedure.FULL_MODEL: "we tested each variable in one unpenalized model of all the candidates",
    Procedure.LINEAR_DOUBLE_SELECTION: "we tested {} by post-double-selection (Belloni et al., 2014)",
    Procedure.GLM_DOUBLE_SELECTION: (
        "we tested {} by post-double-selection for generalized linear models (Belloni et al., 2016)"
    ),
    Procedure.ADAPTED_DOUBLE_SELECTION: (
        "we tested {} by an adaptation to this model of post-double-selection for generalized linear models "
        "(Belloni et al., 2016)"
    ),
}
_STATISTIC_NAMES = {
    StatisticKind.WALD: "Wald tests",
    StatisticKind.PENALIZED_LIKELIHOOD_RATIO: "penalized likelihood-ratio tests (Heinze and Schemper, 2002)",
}
_MULTIPLICITY_NAMES = {
    MultiplicityRule.HOLM: "Holm's method (Holm, 1979)",
    MultiplicityRule.BONFERRONI: "Bonferroni's method",
}


def get_completed_evidence(checks: CheckResults) -> Evidence | None:
    """Return the evidence in `checks`, or None if it tested no variable."""
    evidence = checks.get(EVIDENCE)
    return evidence if evidence and evidence.table["p_adjusted"].notna().any() else None


def describe_tests(checks: CheckResults) -> Iterator[str]:
    """Describe the procedure, statistic, standard errors and imputations of the post-selection tests in `checks`."""
    evidence = get_completed_evidence(checks)
    if not evidence:
        return
    method = evidence.method
    tested_variables = pluralize(int(evidence.table["p_adjusted"].notna().sum()), "variable")
    procedure = _PROCEDURE_TEMPLATES[method.procedure].format(tested_variables)
    yield f"To allow for selection, {procedure}, with {_STATISTIC_NAMES[method.statistic]}."
    yield from _describe_covariance(method, checks.selection.design.structure.source_label)
    if method.imputation_count:
        yield (
            f"For these tests, missing values were imputed {method.imputation_count} times by chained equations that "
            "included the outcome. The results were pooled (Rubin, 1987), with the within-imputation variance "
            f"averaged over at most the first {IMPUTATION_BATCH_SIZE} imputations."
        )
    if len(evidence.clusters):
        yield "Collinear variables were also tested jointly."
    if any(note and note.kind is InferenceNoteKind.THRESHOLD_CONFOUNDING for note in evidence.table["note"]):
        yield "A finding was withdrawn if it was not significant beside a more flexible spline in a related variable."


def _describe_covariance(method: InferenceMethod, group_label: str) -> Iterator[str]:
    """Describe any robust covariance of `method`. Unless they are time blocks, its clusters are `group_label`."""
    if method.covariance is CovarianceKind.MODEL_BASED:
        return
    if method.covariance is CovarianceKind.CLUSTER_JACKKNIFE:
        clusters = "time blocks" if method.is_time_ordered else group_label
        estimator = f"cluster-jackknife (by {clusters}; Bell and McCaffrey, 2002)"
    else:
        estimator = "row-jackknife (HC3; MacKinnon and White, 1985)"
    if method.statistic is StatisticKind.WALD:
        yield f"Their standard errors were the larger of the model-based and the {estimator} ones."
    else:
        yield f"Each statistic was divided by the design effect of the {estimator} variance, where that exceeded 1."
    if method.has_smoothed_sandwich:
        yield "A sandwich variance with smoothed residual variances was used where it was larger still."


def describe_multiplicity(checks: CheckResults) -> Iterator[str]:
    """Describe how the p-values and intervals of the post-selection tests in `checks` were adjusted."""
    evidence = get_completed_evidence(checks)
    if not evidence:
        return
    method = evidence.method
    hypotheses = "all the candidates"
    if method.adjusts_for_term_search:
        hypotheses += " and for the search for splines and interactions"
    yield (
        f"Their p-values were adjusted for {hypotheses} by {_MULTIPLICITY_NAMES[method.p_value_adjustment]}, and their "
        f"simultaneous intervals by {_MULTIPLICITY_NAMES[method.interval_adjustment]}."
    )
    if checks.selection.settings.keep:
        yield "The prespecified variables' effects are from these tests, with unadjusted p-values and intervals."
