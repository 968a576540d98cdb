"""Methods sentences on the outcome, the family and the penalty."""

from collections.abc import Iterator

from shortlist.messages.phrases import pluralize
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import format_sample_size

_PENALTY_TEMPLATES = {
    "lasso": "a Lasso penalty (Tibshirani, 1996)",
    "elastic_net": (
        "an Elastic Net penalty (Zou and Hastie, 2005) with a mixing parameter of {l1_ratio:g}{tuning_clause}"
    ),
    "ridge": "a Ridge penalty (Hoerl and Kennard, 1970)",
    "ols": "no penalty",
    "adaptive_lasso": "an adaptive Lasso penalty (Zou, 2006), weighted by a first Lasso in each training set",
    "relaxed_lasso": (
        "a Lasso penalty (Tibshirani, 1996), relaxed (Meinshausen, 2007) to keep {kind.relaxation:.0%} of its shrinkage"
    ),
    "preconditioned_lasso": "a preconditioned Lasso (Paul et al., 2008)",
    "mcp": "the minimax concave penalty (Zhang, 2010), with γ = {kind.gamma:g}{rescaling_clause}",
    "scad": "the SCAD penalty (Fan and Li, 2001), with a = {kind.gamma:g}{rescaling_clause}",
}
# `compute_penalty_derivative` multiplies each coefficient by this curvature, which is 1 only for a quadratic loss.
_RESCALING_CLAUSE = ", divided by the curvature of the loss at the null model"


def describe_model(checks: CheckResults) -> Iterator[str]:
    """Describe the outcome, family and penalty of `checks`, and any offset or weights."""
    selection = checks.selection
    settings = selection.settings
    outcome = selection.design.outcome
    penalty = selection.curve.penalty
    penalty_text = _PENALTY_TEMPLATES[penalty.kind.name].format(
        kind=penalty.kind,
        l1_ratio=penalty.l1_ratio,
        rescaling_clause="" if outcome.family.is_quadratic else _RESCALING_CLAUSE,
        tuning_clause=", chosen by cross-validation" if settings.l1_ratio == "cv" else "",
    )
    candidates = pluralize(selection.design.candidate_count, "candidate variable")
    yield (
        f"We modelled '{outcome.description}' ({format_sample_size(selection.design)}) by {outcome.family.model_name} "
        f"on {candidates}, with {penalty_text}."
    )
    if settings.exposure:
        yield f"The logarithm of '{settings.exposure}' was an offset."
    if settings.duration:
        yield "Tied times were handled by Efron's method."
    if settings.trials:
        yield f"Each row was a binomial proportion of '{settings.trials}' trials."
    if settings.frequency:
        yield f"The counts in '{settings.frequency}' were frequency weights."
    if power := outcome.family.parameters.get("power"):
        yield f"The variance was proportional to the mean to the power {power:g}."
    if settings.weights:
        yield f"Rows were weighted by '{settings.weights}'."
    if outcome.is_log_transformed:
        yield "Predictions were returned to the original scale by smearing (Duan, 1983)."
