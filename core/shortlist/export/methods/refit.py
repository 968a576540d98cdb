"""Methods sentences on the refit, from which the reported effects come."""

from collections.abc import Iterator

from shortlist.analysis.analysis import REFIT
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_notes import describe_refit_covariance


def describe_refit(checks: CheckResults) -> Iterator[str]:
    """Describe the refit in `checks`, its standard errors and its intervals, if it has any variable."""
    selection = checks.selection
    refit = checks.get(REFIT)
    if not (refit and refit.is_available and len(selection.active_variables)):
        return
    variables = "the selected variables" if selection.curve.penalty.is_sparse else "all the variables"
    yield f"We report effects from an unpenalized refit of {variables}, with {describe_refit_covariance(checks)}."
    yield "Their 95% confidence intervals are pointwise and conditional on the selection."
    if refit.coefficients.is_firth_corrected:
        yield "The outcome was separated, so the refit was bias-corrected (Firth, 1993)."
