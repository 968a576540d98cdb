"""The sentence that compares the selected model with the better of Ridge and gradient boosting."""

from collections.abc import Mapping
from enum import Enum, auto

from shortlist.report.number_formats import format_with_standard_error
from shortlist.validation.metrics import BASELINE_PREFIX
from shortlist.validation.nested_cv import METRIC_LABELS

RIDGE_LABEL = "Ridge"
BOOSTING_LABEL = "Gradient boosting"
_SUBJECT_BY_LABEL = {
    RIDGE_LABEL: "Ridge, which uses every candidate,",
    BOOSTING_LABEL: "Gradient boosting, which can use every variable with any nonlinearity or interaction,",
}
# A difference is clear from this many standard errors on.
MIN_CLEAR_Z_SCORE = 2
# A loss is small if its 95% upper limit is at most this. AUC and the C-index have half the range of R².
MAX_SMALL_LOSS_BY_METRIC = {"r2": 0.05, "deviance_explained": 0.05, "auc": 0.025, "c_index": 0.025}


class ComparisonVerdict(Enum):
    """What a comparison with a model on all the candidates shows about the selected model."""

    NO_CLEAR_SIGNAL = auto()
    CLEAR_LOSS = auto()
    SMALL_LOSS = auto()
    INCONCLUSIVE = auto()


def classify_comparison(
    metric_name: str, performance: Mapping[str, float], comparator: Mapping[str, float]
) -> ComparisonVerdict:
    """Compare the nested cross-validation `performance` with the metrics of `comparator`, on `metric_name`.

    Two models that both fail to beat the null model, as one extreme outcome makes them, differ little whatever their
    merits, so that case is tested first.
    """
    null_value = performance[BASELINE_PREFIX + metric_name]
    if not any(
        metrics[metric_name] - null_value > MIN_CLEAR_Z_SCORE * metrics[f"{metric_name}_se"]
        for metrics in (performance, comparator)
    ):
        return ComparisonVerdict.NO_CLEAR_SIGNAL
    if comparator["lead"] > MIN_CLEAR_Z_SCORE * comparator["lead_se"]:
        return ComparisonVerdict.CLEAR_LOSS
    if comparator["lead_high"] <= MAX_SMALL_LOSS_BY_METRIC[metric_name]:
        return ComparisonVerdict.SMALL_LOSS
    return ComparisonVerdict.INCONCLUSIVE


def describe_baseline_comparison(
    metric_name: str, performance: Mapping[str, float], metrics_by_label: Mapping[str, Mapping[str, float]]
) -> list[str]:
    """Return a sentence comparing `performance` with the best of `metrics_by_label` on `metric_name`, if it has any."""
    if not metrics_by_label:
        return []
    label = max(metrics_by_label, key=lambda label: metrics_by_label[label][metric_name])
    comparator = metrics_by_label[label]
    subject = _SUBJECT_BY_LABEL[label]
    lead = f"{format_with_standard_error(comparator['lead'], comparator['lead_se'])} in {METRIC_LABELS[metric_name]}"
    match classify_comparison(metric_name, performance, comparator):
        case ComparisonVerdict.NO_CLEAR_SIGNAL:
            predicate = (
                "does not clearly beat the model with no predictors, and nor does the selected model. "
                "These rows cannot show what a short list costs."
            )
        case ComparisonVerdict.CLEAR_LOSS:
            predicate = f"does better by {lead}. That is the cost of a short, interpretable model."
        case ComparisonVerdict.SMALL_LOSS:
            predicate = "is not clearly better, so the interpretable model loses little accuracy."
        case ComparisonVerdict.INCONCLUSIVE:
            predicate = (
                f"is not clearly better: its lead is {lead}. That is too imprecise to rule out a loss from the short "
                "list."
            )
    return [f"{subject} {predicate}"]
