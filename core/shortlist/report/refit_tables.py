"""The refit's coefficient table, and its estimates beside those of the all-candidates fit."""

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import REFIT
from shortlist.analysis.summary import ALL_CANDIDATES_COLUMNS, REFIT_COLUMNS
from shortlist.inference.refit_table import RATIO_COLUMNS
from shortlist.report.blocks import ReportTable
from shortlist.report.check_results import CheckResults
from shortlist.report.effect_notes import describe_all_candidates_adjustment, describe_refit_covariance
from shortlist.report.effect_scale import get_effect_scale
from shortlist.report.effect_tables import MAX_TERM_ROWS, find_continuation_rows, get_variable_limit
from shortlist.terms import MonotoneSplineTerm, SplineTerm


def build_refit_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate each term's coefficient, standard error, test, interval and ratio. Return None without a refit.

    The workbook also has each slope's penalized coefficient and variance inflation factor, from the refit in `checks`.
    """
    refit = checks.get(REFIT)
    if not (refit and refit.is_available):
        return None
    family = checks.selection.family
    slopes = refit.table.loc[~refit.table.index.duplicated(), ["penalized", "vif"]]
    frame = refit.coefficient_table.head(MAX_TERM_ROWS).join(slopes).reset_index()
    titles = {"coefficient": "Coefficient", "statistic": "t" if np.isfinite(refit.coefficients.df) else "z"}
    if family.ratio_name:
        scale = get_effect_scale(checks.selection.design.outcome)
        ratios = [scale.format_interval(*row) for row in frame[RATIO_COLUMNS].to_numpy()]
        frame.insert(frame.columns.get_loc("ratio"), "ratio_text", ratios)
        titles |= {"ratio_text": f"{scale.label} (95% interval)", "ratio": scale.label}
    return ReportTable(
        "Refit",
        frame,
        _describe_refit_table(checks, frame),
        titles,
        max_rows=2 * get_variable_limit(checks),
        hidden_fields=("penalized", *RATIO_COLUMNS),
    )


def _describe_refit_table(checks: CheckResults, frame: pd.DataFrame) -> str:
    """Return the caption of `frame`, the coefficient table of the refit in `checks`."""
    selection = checks.selection
    family = selection.family
    sentences = [
        f"The unpenalized {family.model_name} on the listed variables, per unit of each term, with "
        f"{describe_refit_covariance(checks)}. These p-values and intervals treat the list as prespecified, and so "
        "overstate the evidence."
    ]
    terms = [selection.design.encoding.term_by_variable[name] for name in selection.selected]
    spline_types = {type(term) for term in terms if isinstance(term, SplineTerm) and term.knots}
    if SplineTerm in spline_types:
        sentences.append("A spline's first term is its average slope; the others have no meaning on their own.")
    if MonotoneSplineTerm in spline_types:
        sentences.append("A monotone spline's terms are its slopes, from its lowest values to its highest.")
    if family.is_ordered:
        sentences.append(
            "As in statsmodels, each threshold after the first is the log of its gap from the previous one."
        )
    if frame["se"].isna().any() and checks.analysis.run_check(REFIT).coefficients.is_firth_corrected:
        sentences.append("Separation leaves some terms with no usable standard error.")
    sentences.append(
        "A variance inflation factor (VIF) above 10 marks a term that is nearly collinear with the others."
    )
    return " ".join(sentences)


def build_estimate_comparison_table(checks: CheckResults) -> ReportTable | None:
    """Tabulate each contrast in `checks` as the refit and the all-candidates fit estimate it.

    Return None if no contrast has both estimates.
    """
    summary = checks.summary
    if not summary:
        return None
    contrasts = summary.contrasts[summary.contrasts["is_compared"]].head(MAX_TERM_ROWS)
    if contrasts.empty:
        return None

    scale = get_effect_scale(checks.selection.design.outcome)
    frame = contrasts[["variable", "contrast"]].reset_index(drop=True)
    for field, columns in (("refit", REFIT_COLUMNS), ("all_candidates", ALL_CANDIDATES_COLUMNS)):
        frame[field] = [scale.format_interval(*row) for row in scale(contrasts[columns].to_numpy())]
    frame["sign"] = np.where(contrasts["has_opposite_sign"], "opposite", "")
    note = (
        f"{scale.label}, with 95% intervals. The refit adjusts for the listed variables, and its intervals are "
        f"pointwise. The all-candidates fit adjusts for {describe_all_candidates_adjustment(checks)}, and its "
        "intervals are simultaneous over them, like the adjusted p. A large difference means that the effect depends "
        "on variables that were not selected."
    )
    if checks.selection.settings.keep:
        note += " A forced variable's intervals are both pointwise."
    return ReportTable(
        "Refit and all candidates",
        frame,
        note,
        max_rows=2 * get_variable_limit(checks),
        indented_rows=find_continuation_rows(frame),
    )
