"""Report sections on held-out risk groups, the held-out confusion matrix, and each variable's effect by class."""

import numpy as np
import pandas as pd

from shortlist.analysis import class_separation
from shortlist.analysis.analysis import EVIDENCE
from shortlist.analysis.class_separation import ClassSeparation
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.report.accuracy import get_held_out_accuracy
from shortlist.report.blocks import ChartRow, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.number_formats import format_number
from shortlist.validation.decision_curve import HORIZON, choose_default_horizon
from shortlist.validation.metrics import HeldOutMetrics, HeldOutPredictions
from shortlist.validation.risk_groups import compute_confusion_matrix, estimate_group_survival

# Keys of `charts.catalog`, and the names of the exported chart files.
OUTCOME_GROUPS_CHART = "unseen_groups"
CLASS_EFFECTS_CHART = "classes"
_MIN_REPORTED_ERROR_WEIGHT = 1.5  # the weighted row count that rounds to two rows


def build_outcome_groups_section(checks: CheckResults) -> Section:
    """Build the section with the risk groups (survival) or the confusion matrix (multinomial and ordinal).

    Both come from the held-out predictions in `checks`.
    """
    metrics = get_held_out_accuracy(checks)
    sentences = describe_outcome_groups(metrics) if metrics else []
    if not sentences:
        return Section("", [])
    return Section("Outcomes of held-out rows", [*map(TextBlock, sentences), ChartRow([OUTCOME_GROUPS_CHART])])


def describe_outcome_groups(metrics: HeldOutMetrics) -> list[str]:
    """Describe the risk groups or the confusion matrix of `metrics`. Return an empty list if it has neither."""
    predictions = metrics.predictions
    if predictions.baseline_hazards:
        return [_describe_risk_groups(metrics)]
    if predictions.family.levels:
        return [_describe_confusion_matrix(predictions)]
    return []


def compute_risk_group_survival(metrics: HeldOutMetrics) -> pd.DataFrame:
    """Return the Kaplan-Meier estimate of each risk group of `metrics`, at its horizon or else at the default one.

    The rows are indexed by group label.
    """
    horizon = metrics.get(HORIZON) or choose_default_horizon(metrics.predictions)
    return estimate_group_survival(metrics.predictions, np.array([horizon])).set_index("group")


def _describe_risk_groups(metrics: HeldOutMetrics) -> str:
    """Compare the cumulative incidence of the lowest and highest risk group of `metrics`."""
    groups = compute_risk_group_survival(metrics).dropna()
    if len(groups) < 2:
        return "Held-out rows have nearly the same predicted risk, so there are no risk groups."
    incidences = [
        f"{1 - group.survival:.0%} ({1 - group.high:.0%} to {1 - group.low:.0%}) at {group.Index.lower()}"
        for group in groups.iloc[[0, -1]].itertuples()
    ]
    horizon = format_number(groups["time"].iloc[0])
    text = f"Among held-out rows, the cumulative incidence by time {horizon} was {format_list(incidences)}."
    if groups["low"].iloc[0] <= groups["high"].iloc[-1]:
        text += " The groups' intervals overlap."
    return text


def _describe_confusion_matrix(predictions: HeldOutPredictions) -> str:
    """State the classification accuracy of `predictions` and the most frequent misclassification.

    Any class that is never predicted is also named.
    """
    confusion_matrix = compute_confusion_matrix(predictions)
    levels = confusion_matrix.index
    counts = confusion_matrix.to_numpy()
    accuracy = np.trace(counts) / counts.sum()
    majority_fraction = counts.sum(axis=1).max() / counts.sum()
    text = (
        f"The most probable class is correct for {accuracy:.0%} of held-out rows, against {majority_fraction:.0%} for "
        "always predicting the majority class."
    )

    error_counts = counts * (1 - np.eye(len(counts)))
    if error_counts.max() >= _MIN_REPORTED_ERROR_WEIGHT:
        actual_index, predicted_index = np.unravel_index(error_counts.argmax(), error_counts.shape)
        text += (
            f" The most frequent error is to classify '{levels[actual_index]}' as '{levels[predicted_index]}' "
            f"({pluralize(round(error_counts.max()), 'row')})."
        )
    if unpredicted_levels := levels[counts.sum(axis=0) == 0].tolist():
        text += (
            f" The model never predicts {format_quoted_list(unpredicted_levels)}: to find such rows, use the "
            "predicted probabilities."
        )
    return text


def compute_class_separations(checks: CheckResults) -> dict[str, ClassSeparation]:
    """Return, by variable, the classes that it separates. The result is empty if the evidence is not in `checks`."""
    evidence = checks.get(EVIDENCE)
    return class_separation.compute_class_separations(checks.selection, evidence) if evidence else {}


def _describe_significant_pairs(separation: ClassSeparation) -> str:
    """Format the significant class pairs of `separation`, merging classes that are favoured over the same others."""
    ranked_levels = separation.class_effects.sort_values(ascending=False).index
    favoured_by_others: dict[tuple[str, ...], list[str]] = {}
    for level in ranked_levels:
        if others := tuple(other for other in ranked_levels if (level, other) in separation.pairs):
            favoured_by_others.setdefault(others, []).append(level)

    clauses = []
    for others, favoured_levels in favoured_by_others.items():
        others_text = "all the others" if len(others) == len(ranked_levels) - 1 else format_list(others)
        clauses.append(f"{format_list(favoured_levels)} over {others_text}")
    text = "; ".join(clauses)
    if separation.tested_contrast != separation.contrast:
        text += f" ({separation.tested_contrast})"
    return text


def build_class_effects_section(checks: CheckResults) -> Section:
    """Build the section on which classes each variable in `checks` favours.

    It is empty unless the outcome is multinomial.
    """
    rows = [
        (
            name,
            separation.contrast,
            separation.class_effects.idxmax(),
            separation.class_effects.idxmin(),
            _describe_significant_pairs(separation) or "none",
        )
        for name, separation in compute_class_separations(checks).items()
    ]
    note = (
        "'Towards' and 'Away from' come from the penalized fit, and may be due to chance. A class is significantly "
        "favoured over another if the interval of that odds ratio, adjusted for selection, excludes 1."
    )
    frame = pd.DataFrame(rows, columns=["variable", "contrast", "towards", "away_from", "favours"])
    blocks = (ChartRow([CLASS_EFFECTS_CHART]), ReportTable("Classes", frame, note))
    return Section("Which classes each variable separates", blocks if rows else [])
