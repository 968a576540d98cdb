"""Methods sentences on the assumption test, stability selection and validation."""

from collections.abc import Iterator

from shortlist.analysis.analysis import ASSUMPTION, HOLDOUT, PERFORMANCE, STABILITY, VALIDATION
from shortlist.inference.assumptions import PROPORTIONAL_HAZARDS, PROPORTIONAL_ODDS
from shortlist.messages.phrases import format_list
from shortlist.report.check_results import CheckResults
from shortlist.report.number_formats import format_number
from shortlist.report.validation_details import format_inline_label
from shortlist.sensitivity.stability import MIN_SOLID_FREQUENCY
from shortlist.validation.concordance import RANK_METRICS

_ASSUMPTION_CITATIONS = {PROPORTIONAL_HAZARDS: "Grambsch and Therneau, 1994", PROPORTIONAL_ODDS: "Brant, 1990"}


def describe_validation(checks: CheckResults) -> Iterator[str]:
    """Describe the assumption test, stability selection, nested cross-validation and holdout test in `checks`."""
    if assumption := checks.get(ASSUMPTION):
        yield f"We tested {assumption.name} in the refit ({_ASSUMPTION_CITATIONS[assumption.name]})."
    stability = checks.get(STABILITY)
    if stability and stability.subsample_count:
        yield (
            f"Stability was assessed on {stability.subsample_count // 2} complementary pairs of half-samples "
            f"(Shah and Samworth, 2013), with a threshold of {MIN_SOLID_FREQUENCY:.0%}."
        )
    if performance := checks.get(PERFORMANCE):
        yield (
            "Predictive performance was estimated by nested cross-validation of the whole procedure, with "
            f"{performance['folds']:.0f} outer folds (Varma and Simon, 2006)."
        )
    if holdout := checks.get(HOLDOUT):
        yield (
            f"We validated the model on the {holdout['rows']:,.0f} rows where {holdout.name}, "
            "which were held out from every step."
        )
        if holdout.score_stability:
            yield "Population shift was measured by the population stability index (Yurdakul and Naranjo, 2020)."


def describe_validation_details(checks: CheckResults) -> Iterator[str]:
    """Describe the paired comparisons, subgroups, horizons and lift of the held-out predictions in `checks`."""
    metrics = checks.get(HOLDOUT) or checks.get(VALIDATION)
    if not metrics:
        return
    details = metrics.details
    name = checks.selection.family.metric_names[0]
    label = format_inline_label(name)
    if details.comparisons:
        comparators = [
            "an unpenalized model of the forced variables" if item.column is None else f"the score '{item.column}'"
            for item in details.comparisons
        ]
        method = "a block jackknife"
        if name in RANK_METRICS:
            method = "each row's influence on the concordance (DeLong et al., 1988)"
        yield (
            f"On the same held-out rows, we compared the model's {label} with that of {format_list(comparators)}; the "
            f"standard error of a difference came from {method}."
        )
    if details.subgroups:
        yield (
            f"We estimated accuracy and calibration within subgroups of '{details.subgroups.column}', and tested the "
            f"heterogeneity of {label} with Cochran's Q (Cochran, 1954)."
        )
    if details.horizons is not None:
        times = format_list([format_number(time, 6) for time in details.horizons.index], len(details.horizons))
        if metrics.predictions.has_horizon:
            yield (
                f"At times {times}, we estimated the cumulative/dynamic AUC (Uno et al., 2007) and the Brier score "
                "(Graf et al., 1999) with inverse probability of censoring weights, and compared observed with "
                "predicted risks."
            )
        else:
            yield f"Up to times {times}, we compared observed with expected event counts (Crowson et al., 2016)."
    if details.lift is not None:
        yield "The Kolmogorov-Smirnov statistic and the lift by decile were computed from the held-out predictions."
