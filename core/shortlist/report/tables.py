"""Tables of proxies, dropped variables, λ choices, column statuses and model comparisons."""

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import STABILITY, Analysis
from shortlist.messages.phrases import format_list
from shortlist.report.blocks import ReportTable
from shortlist.report.check_results import CheckResults
from shortlist.report.column_formats import BEHIND, BEST, TIED
from shortlist.report.data_provenance import group_columns_by_status
from shortlist.validation.penalty_comparison import ModelComparison

MAX_LISTED_COLUMNS = 100
_TRUNCATED_COLUMN_COUNT = 20  # names listed for a status that has more than MAX_LISTED_COLUMNS
_MAX_PROXY_ROWS = 25
_MAX_STATUS_ROWS = 40


def build_proxy_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate the variables that have proxies or were nearly selected.

    Returns None if `checks` has no result of stability selection.
    """
    stability = checks.get(STABILITY)
    if not stability:
        return None
    rows = stability.notable_variables[["selected", "frequency", "stand_ins", "joint_frequency"]]
    rows = rows[rows["stand_ins"].astype(bool) | ~rows["selected"]]
    note = (
        "Variables that were nearly selected, and variables with a proxy: a correlated variable that replaces them in "
        "some subsamples."
    )
    return ReportTable("Proxies", rows.reset_index(), note, max_rows=_MAX_PROXY_ROWS)


def build_dropped_table(analysis: Analysis) -> ReportTable:
    """Tabulate the candidates not selected in `analysis`, with the λ at which each enters the regularization path."""
    selection = analysis.selection
    dropped = selection.variables[len(selection.active_variables) :]
    return ReportTable("Dropped", dropped[["kind", "status", "enters_at", "entry"]].reset_index())


def build_lambda_table(analysis: Analysis) -> ReportTable:
    """Tabulate the cross-validation error of `analysis` at the chosen λ, the 1-SE rule's λ and the best λ.

    Equal values of λ share one row.
    """
    selection = analysis.selection
    curve = selection.curve
    labels_by_index = {selection.lambda_index: ["chosen"]}
    if curve.penalty.kind.is_tuned:
        labels_by_index.setdefault(curve.one_se_index, []).append("textbook 1-SE rule")
        labels_by_index.setdefault(curve.best_index, []).append("best in cross-validation")
    rows = selection.cv.iloc[list(labels_by_index)].rename(columns={"se": "mean_se"})
    rows.insert(0, "choice", [", ".join(labels) for labels in labels_by_index.values()])
    return ReportTable("Choice of λ", rows, titles={"mean": curve.measure.label})


def build_column_status_table(analysis: Analysis) -> ReportTable:
    """Tabulate the count and the names of the input columns that have each status in `analysis`."""
    rows = []
    for status, names in group_columns_by_status(analysis).items():
        max_names = MAX_LISTED_COLUMNS if len(names) <= MAX_LISTED_COLUMNS else _TRUNCATED_COLUMN_COUNT
        rows.append((status, len(names), format_list(names, max_names)))
    frame = pd.DataFrame(rows, columns=["status", "columns", "names"])
    return ReportTable("Use of columns", frame, max_rows=_MAX_STATUS_ROWS)


def build_shape_comparison_table(comparison: ModelComparison) -> ReportTable:
    """Tabulate the cross-validation error of each set of terms in `comparison`, the current one first."""
    table = build_penalty_comparison_table(comparison)
    note = (
        "The first row is in use. All use the same λ rule and the same folds. The splines and interactions were found "
        "on all rows, so their errors are slightly optimistic; nested cross-validation accounts for that."
    )
    return ReportTable("Shapes", table.frame, note, {**table.titles, "penalty": "Shapes"})


def build_penalty_comparison_table(comparison: ModelComparison) -> ReportTable:
    """Tabulate each model's cross-validation error, size and standing (best, tied or behind) in `comparison`."""
    table = comparison.table
    measure = comparison.results[comparison.winner].curve.measure
    top_standing = TIED if table["tied"].sum() > 1 else BEST
    rows = table[["label", "error", "se", "n_selected"]].rename(columns={"label": "penalty", "se": "error_se"})
    rows = rows.assign(standing=np.where(table["tied"], top_standing, BEHIND))
    return ReportTable("Penalties", rows, " ".join(comparison.omissions), titles={"error": measure.label})
