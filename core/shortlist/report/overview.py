"""The overview that opens every report: the answer, the data, the main chart, the effects, accuracy and cautions.

It is abridged to fit two printed pages. The appendices have whatever it omits.
"""

from dataclasses import replace
from itertools import accumulate

from shortlist.analysis.analysis import ASSUMPTION, INFLUENTIAL_ROWS, REFIT
from shortlist.inference.coefficient_tests import ALPHA
from shortlist.inference.notes import Verdict
from shortlist.messages.notes import DataNoteTopic, ExclusionCause, SettingsHint
from shortlist.messages.phrases import format_list, format_quoted_list, pluralize
from shortlist.report import accuracy, assumptions, effect_tables, outcome_groups, signal_text, summary_text
from shortlist.report.blocks import BulletList, ChartRow, ReportBlock, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.constraints import describe_constraints
from shortlist.report.data_provenance import describe_rows_used, group_columns_by_reason
from shortlist.report.notes import format_refit_notes
from shortlist.report.sample_size import list_sample_size_cautions

CAUTIONS_TITLE = "Cautions"
FURTHER_CAUTIONS_TITLE = "Further cautions"
# These limits keep the overview within two pages of A4 or Letter paper.
MAX_EFFECT_ROWS = 22
MAX_FOREST_ROWS = 20
MAX_CAUTION_CHARACTERS = 1200
_PROSE_LINE_CHARACTERS = 24
_MAX_OMITTED_NAMES = 10
_SIGNIFICANT_VERDICTS = (Verdict.CONFIRMED, Verdict.CONFIRMED_AS_GROUP, Verdict.SUPPORTED)
_MAX_EXCLUSION_REASONS = 3
_MAX_COLUMNS_PER_REASON = 3


def format_question(checks: CheckResults) -> str:
    """Return the report's title: the question that the analysis in `checks` answers."""
    outcome = checks.selection.design.outcome
    return f"What predicts {outcome.name if outcome.is_log_transformed else outcome.description}?"


def format_subtitle(checks: CheckResults) -> str:
    """Return the names of the table and of the regression model in `checks`."""
    design = checks.selection.design
    scale = " on the log scale" if design.outcome.is_log_transformed else ""
    return f"{design.table.name} · {design.outcome.family.model_name}{scale}"


def build_overview(checks: CheckResults) -> list[Section]:
    """Build the sections of the overview from `checks`."""
    analysis = checks.analysis
    answer: list[ReportBlock] = [
        TextBlock(summary_text.format_headline(analysis), "headline"),
        BulletList(list_findings(checks)),
    ]
    data = [summary_text.describe_outcome(analysis), describe_rows_used(analysis), *describe_excluded_data(checks)]
    effect_blocks = abridge_effect_blocks(list_effect_blocks(checks), MAX_EFFECT_ROWS)
    return [
        Section("", [*answer, build_alerts(checks)]),
        Section("Data", [BulletList(data)]),
        Section("Effects", [_choose_main_chart(checks), *effect_blocks]),
        Section("Accuracy", [BulletList(list_accuracy_findings(checks) or checks.omissions)]),
        Section(CAUTIONS_TITLE, [BulletList(_abridge_cautions(list_cautions(checks)))]),
    ]


def has_short_forest_plot(checks: CheckResults) -> bool:
    """Return whether the selected variables in `checks` have at most `MAX_FOREST_ROWS` contrasts to plot."""
    return (
        len(effect_tables.build_selected_table(checks).frame) + len(checks.selection.settings.keep) <= MAX_FOREST_ROWS
    )


def _choose_main_chart(checks: CheckResults) -> ChartRow:
    """Return the forest plot of `checks` if it is legible at this size, or else the first other chart that applies."""
    names = ["forest"] if has_short_forest_plot(checks) else []
    return ChartRow([*names, "coefficients", "volcano", "cv_curve"], max_count=1)


def list_findings(checks: CheckResults) -> list[str | SettingsHint]:
    """Return the sentences on the evidence and constraints in `checks`, and the best candidates if none is selected."""
    return [
        *summary_text.describe_evidence(checks),
        *describe_constraints(checks),
        *signal_text.offer_best_candidates(checks.selection),
    ]


def build_alerts(checks: CheckResults) -> BulletList:
    """List the problems in `checks` that may invalidate the result. No renderer abridges them."""
    return BulletList(summary_text.collect_alerts(checks, checks.hints), accuracy.WARNINGS_TITLE, "alert")


def describe_excluded_data(checks: CheckResults) -> list[str]:
    """Return the notes in `checks` on dropped rows, and a sentence naming the first columns that were not used."""
    design = checks.selection.design
    sentences = [note.text for note in (*design.table.notes, *design.notes) if note.topic is DataNoteTopic.ROWS]
    set_aside = {
        name: reason
        for name, reason in design.excluded_columns.items()
        if reason.cause is not ExclusionCause.SPECIAL_ROLE
    }
    if set_aside:
        clauses = [
            f"{format_quoted_list(names, _MAX_COLUMNS_PER_REASON)} ({reason})"
            for reason, names in group_columns_by_reason(set_aside).items()
        ]
        sentences.append(
            f"{pluralize(len(set_aside), 'column')} set aside: {format_list(clauses, _MAX_EXCLUSION_REASONS)}."
        )
    return sentences


def list_accuracy_findings(checks: CheckResults) -> list[str]:
    """Return the sentences on held-out accuracy in `checks`, if it was estimated."""
    sentences = summary_text.describe_accuracy(checks)
    if metrics := accuracy.get_held_out_accuracy(checks):
        sentences += outcome_groups.describe_outcome_groups(metrics)
        sentences += accuracy.describe_calibration(metrics)
    return [*sentences, *accuracy.describe_comparators(checks)]


def list_cautions(checks: CheckResults) -> list[str | SettingsHint]:
    """Return everything in `checks` that qualifies the result, except the alerts. The most important come first."""
    analysis = checks.analysis
    cautions: list[str | SettingsHint] = [*analysis.repairs, *list_sample_size_cautions(checks)]
    if checks.selection.curve.unconverged_count:
        cautions.append(analysis.convergence_warning)
    assumption = checks.get(ASSUMPTION)
    if assumption and (assumption.violating_variables or assumption.overall["p"] < ALPHA):
        cautions += assumptions.describe_assumption_test(checks)
    if (refit := checks.get(REFIT)) and checks.selection.selected:
        cautions += format_refit_notes(refit)
    cautions += summary_text.describe_downweighted_rows(analysis)
    cautions += summary_text.describe_winsorized_values(analysis)
    cautions += [hint for hint in checks.hints if not hint.urgent]
    cautions += checks.omissions
    if variable_notes := effect_tables.build_variable_notes(checks):
        cautions += [note for note in variable_notes.items if note not in cautions]
    if (influential_rows := checks.get(INFLUENTIAL_ROWS)) is not None:
        cautions += summary_text.describe_influential_rows(influential_rows)
    return cautions


def _abridge_cautions(cautions: list[str | SettingsHint]) -> list[str | SettingsHint]:
    """Return the first of `cautions`, up to `MAX_CAUTION_CHARACTERS` in all, and a pointer to any others."""
    lengths = accumulate(map(len, BulletList(cautions).sentences))
    shown_count = max(sum(length <= MAX_CAUTION_CHARACTERS for length in lengths), 1)
    if shown_count >= len(cautions):
        return cautions
    return [*cautions[:shown_count], f"See '{FURTHER_CAUTIONS_TITLE}' for the rest."]


def list_effect_blocks(checks: CheckResults) -> list[ReportBlock]:
    """Return the unabridged tables of effects in `checks`, with their headings."""
    return Section("", effect_tables.build_effect_blocks(checks)).blocks


def abridge_effect_blocks(blocks: list[ReportBlock], max_rows: int) -> list[ReportBlock]:
    """Return `blocks` with their tables cut to about `max_rows` rows in all, or `blocks` itself if they fit.

    The first table has priority, but each of the others keeps a row per variable, up to a quarter of `max_rows`.
    """
    tables = [block for block in blocks if isinstance(block, ReportTable)]
    line_count = sum(_estimate_line_count(table) for table in tables)
    if line_count <= max_rows:
        return blocks
    row_limits = {
        table: min(len(table.frame) - len(table.indented_rows), max(max_rows // 4, 1)) for table in tables[1:]
    }
    row_limits[tables[0]] = max(max_rows - sum(row_limits.values()), 1)
    return [_abridge_table(block, row_limits[block]) if isinstance(block, ReportTable) else block for block in blocks]


def _estimate_line_count(table: ReportTable) -> int:
    """Return the number of rows of `table`, plus the further lines that its prose cells need when they wrap."""
    prose_cells = [cell for column in table.format_columns() if column.is_prose for cell in column.cells]
    return len(table.frame) + sum(len(cell) // _PROSE_LINE_CHARACTERS for cell in prose_cells)


def _abridge_table(table: ReportTable, max_rows: int) -> ReportTable:
    """Return `table` without prose columns and with at most `max_rows` rows, and say in its note what was cut.

    Rows that continue a variable are cut first, and significant variables last.
    """
    table = hide_prose_columns(table)
    if len(table.frame) <= max_rows:
        return table
    first_rows = [position for position in range(len(table.frame)) if position not in table.indented_rows]
    if "verdict" in table.frame:
        is_significant = table.frame["verdict"].isin(_SIGNIFICANT_VERDICTS).tolist()
        first_rows.sort(key=lambda position: not is_significant[position])
    sentences = []
    if omitted_names := table.frame.iloc[first_rows[max_rows:], 0].tolist():
        sentences.append(f"Not shown: {format_quoted_list(omitted_names, _MAX_OMITTED_NAMES)}.")
    if table.indented_rows:
        sentences.append("Only each variable's first contrast is shown.")
    return replace(table.take_rows(sorted(first_rows[:max_rows])), note=" ".join([*sentences, table.note]))


def hide_prose_columns(table: ReportTable) -> ReportTable:
    """Return `table` with every prose column hidden."""
    prose_fields = [name for name in table.frame if table.get_column_format(name).is_prose]
    return replace(table, hidden_fields=[*table.hidden_fields, *prose_fields])
