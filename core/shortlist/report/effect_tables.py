"""Tables of effects, built from the `VariableSummary` so that every output has the same verdicts and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from shortlist.analysis.analysis import EFFECT_CURVES, EVIDENCE, REFIT, STABILITY
from shortlist.analysis.summary import EffectCaveat, EffectModel, VariableSummary
from shortlist.inference.notes import InferenceNoteKind, Verdict
from shortlist.inference.refit import rank_selected_variables
from shortlist.messages.phrases import format_list, format_quoted_list
from shortlist.report.blocks import BulletList, ReportBlock, ReportTable, TextBlock
from shortlist.report.check_results import CheckResults, memoize_in_analysis
from shortlist.report.column_formats import DIFFERS
from shortlist.report.effect_notes import (
    CAVEAT_TEXTS,
    describe_adjusted_p_values,
    describe_all_candidates_adjustment,
    describe_refit_intervals,
    format_caveats,
)
from shortlist.report.effect_scale import ESTIMATE_FIELDS, get_effect_scale
from shortlist.report.notes import format_check_result, format_note
from shortlist.report.shape_text import describe_shape
from shortlist.report.variable_groups import insert_group_rows
from shortlist.terms import SplineTerm

MAX_SELECTED_ROWS = 60
MAX_RANKED_ROWS = 15  # for a penalty that keeps every variable
MAX_FORMATTED_EFFECTS = 500
MAX_TERM_ROWS = 10_000
MAX_VARIABLE_NOTES = 8
MAX_CONTRASTS_PER_VARIABLE = 5  # in the effect table and the forest plot
VERDICT_DEFINITIONS = {
    Verdict.CONFIRMED: "independently associated with the outcome",
    Verdict.CONFIRMED_AS_GROUP: "at least one variable in its group is associated with the outcome",
    Verdict.SUPPORTED: "associated with the outcome given the strong predictors; there are too few rows to adjust for "
    "all candidates",
    Verdict.HELPS_TO_PREDICT: "selected consistently, but with no significant independent association",
    Verdict.MAY_BE_CHANCE: "neither significant nor selected consistently",
    Verdict.NOT_CONFIRMED: "no significant independent association, which does not prove that there is none",
}
_MAX_NAMES_PER_NOTE = 10
_MAX_NAMES_PER_JOINT_TEST = 3
OPPOSITE_SIGN_MARK = " ‡"
REFIT_HEADING = "Refit of the list"
ALL_CANDIDATES_HEADING = "All-candidates fit"
SELECTION_HEADING = "Allowing for selection"
_TEST_FIELDS = ["p_adjusted", "q_value", "verdict"]
_WORKBOOK_ONLY_FIELDS = ["q_univariable", "frequency", "note"]
_FORCED_TABLE = "Forced"
_UNSELECTED_TABLE = "Not selected"
_HEADING_BY_TABLE = {_FORCED_TABLE: "Forced in", _UNSELECTED_TABLE: "Not on the list, yet significant"}


def _get_variable_rows(checks: CheckResults) -> pd.DataFrame:
    """Return the summary table of `checks`.

    Before the evidence is computed, it has only the `selected` and `forced` columns.
    """
    if summary := checks.summary:
        return summary.table
    selection = checks.selection
    variables = selection.design.variables
    names = pd.Index([variables[index] for index in rank_selected_variables(selection)], name="variable")
    rows = pd.DataFrame({"selected": True, "forced": names.isin(selection.settings.keep)}, index=names)
    return rows.loc[names.isin(selection.selected)]


def get_variable_limit(checks: CheckResults) -> int:
    """Return the maximum number of variables to display, which is lower if the penalty in `checks` keeps them all."""
    return MAX_SELECTED_ROWS if checks.selection.curve.penalty.is_sparse else MAX_RANKED_ROWS


def _describe_shapes(checks: CheckResults, names: pd.Index) -> list[str]:
    """Describe the functional form of each variable in `names`, using any partial effects in `checks`."""
    terms = checks.selection.design.encoding.term_by_variable
    partial_effects = checks.get(EFFECT_CURVES)
    return [describe_shape(name, terms[name], partial_effects) for name in names.tolist()]


def _build_effect_table(checks: CheckResults, name: str, rows: pd.DataFrame, note: str, **options: Any) -> ReportTable:
    """Build the table `name` from `rows`, converting its `ESTIMATE_FIELDS` from the link scale to the effect scale.

    The outcome in `checks` determines the effect scale. The explanatory `note` and the `options` are passed to
    `ReportTable`.
    """
    scale = get_effect_scale(checks.selection.design.outcome)
    effects = {field: scale(rows[field].astype(float)) for field in ESTIMATE_FIELDS if field in rows}
    titles = {"estimate": scale.label}
    return ReportTable(name, rows.assign(**effects), note, titles, format_interval=scale.format_interval, **options)


def find_continuation_rows(frame: pd.DataFrame) -> set[int]:
    """Return the positions of the rows of `frame` whose `variable` repeats that of an earlier row."""
    return set(np.flatnonzero(frame["variable"].duplicated()).tolist())


def get_summary_rows(summary: VariableSummary) -> pd.DataFrame:
    """Return the rows of `summary` for the variables, followed by those for the interactions."""
    return pd.concat([summary.table, summary.interactions])


def expand_to_contrasts(summary: VariableSummary, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each of `rows`, which are rows of `summary`, once for each of its primary contrasts.

    A variable with over `MAX_CONTRASTS_PER_VARIABLE` keeps those of its most frequent levels, and one with none keeps
    a row with no estimate.
    """
    contrasts = summary.contrasts[summary.contrasts["is_primary"]]
    by_frequency = contrasts.sort_values("rows", ascending=False, kind="stable", na_position="first")
    contrasts = by_frequency.groupby("variable").head(MAX_CONTRASTS_PER_VARIABLE).sort_index()
    effect_fields = [*ESTIMATE_FIELDS, "contrast"]
    expanded = rows.drop(columns=effect_fields).reset_index()
    return expanded.merge(contrasts[["variable", *effect_fields]], how="left", on="variable")


def build_effect_blocks(checks: CheckResults) -> list[ReportBlock]:
    """Return the table of the listed variables in `checks`, then each table that stands apart, under its heading."""
    blocks: list[ReportBlock] = [build_selected_table(checks)]
    for table in build_all_candidates_tables(checks):
        blocks += [TextBlock(get_table_heading(table), "heading"), table]
    return blocks


def get_table_heading(table: ReportTable) -> str:
    """Return the heading of `table`, which is one of `build_all_candidates_tables`."""
    return _HEADING_BY_TABLE[table.name]


@memoize_in_analysis
def build_selected_table(checks: CheckResults) -> ReportTable:
    """Build the effect table of the selected variables and interactions in `checks`, apart from the forced ones.

    Each has a row for every primary contrast. Before the evidence is computed, the table has only names and shapes.
    """
    summary = checks.summary
    if not summary:
        rows = _get_variable_rows(checks)
        frame = pd.DataFrame({"variable": rows.index, "shape": _describe_nonlinear_shapes(checks, rows)})
        return ReportTable("Selected", frame, max_rows=get_variable_limit(checks))

    rows = get_summary_rows(summary)
    rows = rows[rows["selected"] & ~_is_forced_apart(rows)]
    if (rows["model"] == EffectModel.REFIT).any():
        heading = REFIT_HEADING
        sentences = [describe_refit_intervals(checks), describe_adjusted_p_values(checks)]
    else:
        heading = ALL_CANDIDATES_HEADING
        sentences = [describe_refit_intervals(checks), _describe_simultaneous_intervals(checks)]
    return _build_contrast_table(checks, "Selected", rows, heading, sentences, summary.joint_tests)


@memoize_in_analysis
def build_all_candidates_tables(checks: CheckResults) -> list[ReportTable]:
    """Build the effect tables of the forced variables in `checks`, and of significant ones that were not selected.

    Their effects are from the all-candidates fit. A table with no rows is omitted, and so is a variable that is
    significant only through the joint test that `build_selected_table` shows.
    """
    summary = checks.summary
    if not summary:
        return []
    rows = get_summary_rows(summary)
    forced_rows = rows[_is_forced_apart(rows)]
    unselected_rows = rows[~rows["selected"] & ~_is_confirmed_by_collinear_group(summary, rows)]
    tables = []
    if len(forced_rows):
        note = (
            f"Effects are adjusted for {describe_all_candidates_adjustment(checks)}, so they do not depend on the "
            "list. A forced variable is prespecified: its interval and p-value need no correction for selection."
        )
        tables.append(_build_contrast_table(checks, _FORCED_TABLE, forced_rows, "", [note]))
    if len(unselected_rows):
        note = f"These are not in the refit. {_describe_simultaneous_intervals(checks)}"
        tables.append(_build_contrast_table(checks, _UNSELECTED_TABLE, unselected_rows, ALL_CANDIDATES_HEADING, [note]))
    return tables


def _is_confirmed_by_collinear_group(summary: VariableSummary, rows: pd.DataFrame) -> pd.Series:
    """Return whether each of `rows` of `summary` is confirmed as a group, other than one of `variable_groups`."""
    is_member = rows.index.isin(summary.variable_groups["members"].explode())
    return (rows["verdict"] == Verdict.CONFIRMED_AS_GROUP) & ~is_member


def _is_forced_apart(rows: pd.DataFrame) -> pd.Series:
    """Return whether each of the summary's `rows` is of a forced variable whose effect is not from the refit."""
    return rows["forced"] & (rows["model"] == EffectModel.ALL_CANDIDATES)


def _describe_simultaneous_intervals(checks: CheckResults) -> str:
    """State what the effects and intervals of the all-candidates fit in `checks` are."""
    return (
        f"Effects are associations, adjusted for {describe_all_candidates_adjustment(checks)}. Their intervals and "
        "p-values are corrected for testing every candidate."
    )


def _describe_nonlinear_shapes(checks: CheckResults, rows: pd.DataFrame) -> list[str]:
    """Describe the shape of each of `rows`, or return empty strings if `checks` has no nonlinear term."""
    terms = checks.selection.design.encoding.term_by_variable
    if checks.selection.interactions or any(isinstance(terms[name], SplineTerm) for name in rows.index):
        return _describe_shapes(checks, rows.index)
    return [""] * len(rows)


def _build_contrast_table(
    checks: CheckResults,
    name: str,
    rows: pd.DataFrame,
    effect_heading: str,
    sentences: list[str],
    joint_tests: pd.DataFrame | None = None,
) -> ReportTable:
    """Build the effect table `name` from `rows` of the summary in `checks`.

    Args:
        effect_heading: The heading over the effects. If it is empty, the tests have no heading either.
        sentences: The start of the caption.
        joint_tests: Collinear groups that each get a row, which replaces the p-values of their members.
    """
    summary = checks.summary
    assert summary is not None
    rows = rows.head(MAX_TERM_ROWS)
    notes = [
        f"{format_note(note)} {format_caveats(caveats)}".strip()
        for note, caveats in rows[["note", "caveats"]].to_numpy()
    ]
    rows = rows.assign(shape=_describe_nonlinear_shapes(checks, rows), note=notes)
    rows.loc[_is_confirmed_by_collinear_group(summary, rows), "p_adjusted"] = np.nan
    frame = insert_group_rows(expand_to_contrasts(summary, rows), summary.variable_groups, _TEST_FIELDS)
    is_continuation = frame["variable"].duplicated()
    frame.loc[is_continuation, ["shape", *_TEST_FIELDS, *_WORKBOOK_ONLY_FIELDS]] = np.nan
    has_opposite_sign = frame["caveats"].map(lambda caveats: EffectCaveat.OPPOSITE_SIGN in caveats, "ignore").eq(True)
    marks = dict.fromkeys(np.flatnonzero(has_opposite_sign & ~is_continuation).tolist(), OPPOSITE_SIGN_MARK)
    if joint_tests is not None and len(joint_tests):
        labels = [format_list(list(members), _MAX_NAMES_PER_JOINT_TEST) for members in joint_tests["members"]]
        joint_rows = joint_tests.drop(columns="members").assign(variable=labels, contrast="joint test (collinear)")
        frame = pd.concat([frame, joint_rows], ignore_index=True)

    displayed_names = frame["variable"].unique()[: get_variable_limit(checks)]
    displayed = frame[frame["variable"].isin(displayed_names)]
    sentences = [
        *sentences,
        *_list_legend_sentences(summary, displayed, has_marks=any(index < len(displayed) for index in marks)),
    ]
    column_groups = {}
    if effect_heading:
        column_groups = dict.fromkeys(["shape", *ESTIMATE_FIELDS, "contrast"], effect_heading)
        column_groups |= dict.fromkeys(_TEST_FIELDS, SELECTION_HEADING)
    return _build_effect_table(
        checks,
        name,
        frame[["variable", "shape", *ESTIMATE_FIELDS, "contrast", *_TEST_FIELDS, *_WORKBOOK_ONLY_FIELDS]],
        " ".join(filter(None, sentences)),
        max_rows=len(displayed),
        indented_rows=find_continuation_rows(frame),
        footnote_marks=marks,
        hidden_fields=_WORKBOOK_ONLY_FIELDS,
        column_groups=column_groups,
    )


def _list_legend_sentences(summary: VariableSummary, frame: pd.DataFrame, has_marks: bool) -> list[str]:
    """Define the q-values and verdicts that occur in `frame`, and `OPPOSITE_SIGN_MARK` if `has_marks`.

    A last sentence says if `frame` omits any of its variables' primary contrasts in `summary`.
    """
    sentences = []
    if frame["q_value"].notna().any():
        sentences.append("q is the false discovery rate over all candidates.")
    verdicts = set(frame["verdict"])
    sentences += [
        f"{verdict.capitalize()}: {text}." for verdict, text in VERDICT_DEFINITIONS.items() if verdict in verdicts
    ]
    if has_marks:
        sentences.append(f"{OPPOSITE_SIGN_MARK.strip()} The refit and the all-candidates fit give opposite signs.")
    contrast_counts = summary.contrasts.loc[summary.contrasts["is_primary"], "variable"].value_counts()
    if (contrast_counts.reindex(frame["variable"]) > MAX_CONTRASTS_PER_VARIABLE).any():
        sentences.append(
            f"A variable shows at most {MAX_CONTRASTS_PER_VARIABLE} contrasts, of its most frequent levels."
        )
    return sentences


def build_variable_notes(checks: CheckResults) -> BulletList | None:
    """List the inference notes in `checks`, general ones first. Return None if the evidence has not been computed.

    Variables with the same note share one item, as do the members of a collinear group.
    """
    summary = checks.summary
    if not summary:
        return None
    names_by_text: dict[str, list[str]] = {}
    covered_names: set[str] = set()
    rows = get_summary_rows(summary).head(get_variable_limit(checks))
    for name, note, group, caveats in rows[["note", "group", "caveats"]].itertuples():
        for caveat in caveats:
            if caveat is not EffectCaveat.OPPOSITE_SIGN:  # the table marks that one
                names_by_text.setdefault(CAVEAT_TEXTS[caveat], []).append(name)
        # A group's own row in the table shows that it was tested jointly.
        if note and note.kind is not InferenceNoteKind.TESTED_JOINTLY and name not in covered_names:
            names_by_text.setdefault(format_note(note), []).append(name)
            covered_names |= set(group) & set(note.names)

    variable_notes = []
    for text, names in names_by_text.items():
        prefix = "Each of " if len(names) > 1 else ""
        variable_notes.append(f"{prefix}{format_quoted_list(names, _MAX_NAMES_PER_NOTE)}: {text}")
    excess_count = len(variable_notes) - MAX_VARIABLE_NOTES
    if excess_count > 1:
        variable_notes[MAX_VARIABLE_NOTES:] = [f"{excess_count:,} more remarks are in report.xlsx."]

    # `describe_evidence` already reports the significant variables that were not selected.
    general_notes = [
        format_note(note) for note in summary.notes if note.kind is not InferenceNoteKind.SIGNIFICANT_NOT_SELECTED
    ]
    if refit := checks.get(REFIT):
        general_notes += [format_note(note) for note in refit.notes if note.kind is InferenceNoteKind.SEPARATED]
    return BulletList([*general_notes, *variable_notes], "Remarks", "small")


def build_levels_table(checks: CheckResults, *, multi_level_only: bool = False) -> ReportTable | None:
    """Tabulate the effects in `checks` by contrast. Return None if the evidence has not been computed.

    A categorical variable, a spline or an interaction has one row for its joint test, followed by one indented row
    per contrast. If `multi_level_only`, variables with a single contrast are omitted.
    """
    summary = checks.summary
    if not summary:
        return None
    contrast_rows = summary.levels[summary.levels["variable"].duplicated(keep=False)]
    contrast_rows = contrast_rows.assign(verdict=np.where(contrast_rows["passes"], DIFFERS, ""), is_contrast=True)

    test_rows = get_summary_rows(summary).head(MAX_TERM_ROWS).reset_index()
    test_rows = test_rows.assign(is_contrast=False)
    is_multi_level = test_rows["variable"].isin(contrast_rows["variable"])
    test_rows.loc[is_multi_level, [*ESTIMATE_FIELDS, "contrast"]] = np.nan

    rows = pd.concat([test_rows[is_multi_level] if multi_level_only else test_rows, contrast_rows], ignore_index=True)
    variable_ranks = pd.Index(test_rows["variable"]).get_indexer(rows["variable"])
    rows = rows.iloc[np.argsort(variable_ranks, kind="stable")]
    rows["rows"] = rows["rows"].astype(float)

    note = "The effects and intervals are from the same fits as in the effect table."
    if len(contrast_rows):
        note += (
            f" A variable has one joint test for all its contrasts; '{DIFFERS}' marks those that are significant on "
            "their own, allowing for selection."
        )
    return _build_effect_table(
        checks,
        "Levels",
        rows[["variable", "contrast", "rows", *ESTIMATE_FIELDS, "p_adjusted", "verdict"]].reset_index(drop=True),
        note,
        max_rows=2 * get_variable_limit(checks),
        indented_rows=set(np.flatnonzero(rows["is_contrast"]).tolist()),
    )


def build_selected_frame(checks: CheckResults) -> pd.DataFrame:
    """Build the contents of selected.csv: one row per selected variable, with numbers on the link scale.

    The refit, evidence and stability columns are present only if `checks` has those results.
    """
    selection = checks.selection
    rows = _get_variable_rows(checks)
    table = rows[rows["selected"]].filter(
        ["verdict", "shape", "model", "contrast", *ESTIMATE_FIELDS, "p_adjusted", "q_value", "q_univariable"]
    )
    if checks.summary:
        scale = get_effect_scale(selection.design.outcome)
        top_rows = table.head(MAX_FORMATTED_EFFECTS)[[*ESTIMATE_FIELDS, "contrast"]]
        effects = [scale.format_effect(*row) for row in top_rows.itertuples(index=False)]
        table.insert(1, "effect", pd.Series(effects, index=top_rows.index, dtype="str"))
    table = table.assign(shape_in_words=_describe_shapes(checks, table.index))
    table = table.join(selection.variables[["kind", "status", "coefficient", "standardized", "entry"]])

    if refit := checks.get(REFIT):
        single_column_terms = refit.table.drop_duplicates("variable", keep=False).set_index("variable")
        table = table.assign(refit=single_column_terms["estimate"])
    if evidence := checks.get(EVIDENCE):
        column_names = {"verdict": "evidence", "note": "evidence_note"}
        column_names |= {field: f"{field}_per_unit" for field in ESTIMATE_FIELDS}
        table = table.join(format_check_result(evidence).table[list(column_names)].rename(columns=column_names))
    stability = checks.get(STABILITY)
    if stability and stability.subsample_count:
        stability_rows = stability.table.reindex(table.index)
        table = table.assign(
            frequency=stability_rows["frequency"],
            stability=stability_rows["verdict"],
            stand_ins=["; ".join(names) for names in stability_rows["stand_ins"]],
        )
    return table.rename_axis("variable")
