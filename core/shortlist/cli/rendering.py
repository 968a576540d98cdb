"""What `shortlist select` prints: one screen by default, and everything with `--full`."""

import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace

from shortlist.analysis.penalty_recommendation import PenaltyRecommendation
from shortlist.cli.arguments import format_flags
from shortlist.cli.block_rendering import render_blocks
from shortlist.messages.notes import SettingsHint
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.report import accuracy, assumptions, effect_tables, outcome_groups, overview, sections, summary_text
from shortlist.report.blocks import BulletList, ReportBlock, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.report.data_provenance import group_columns_by_reason
from shortlist.report.sample_size import list_sample_size_cautions
from shortlist.validation.penalty_comparison import ModelComparison

# The height of a screen if standard output is not a terminal.
DEFAULT_SCREEN_LINES = 40
MAX_EXCLUSION_REASONS = 30
_MAX_COLUMNS_PER_REASON = 10
_PROMPT_LINES = 2  # left for the message on the exports, and the shell's prompt
# To fit the screen, these limits on the table's rows and on the number of cautions apply in turn, one unit at a time.
_ABRIDGEMENT_STAGES = ((30, 3), (10, 3), (10, 1), (5, 1), (5, 0), (3, 0))
_MAX_CAUTIONS = 8


def render_summary(checks: CheckResults) -> str:
    """Return the complete summary of `checks`: effects, the refit, accuracy, cautions, excluded columns and notes."""
    exclusions = [
        f"{format_quoted_list(names, _MAX_COLUMNS_PER_REASON)}: {reason}"
        for reason, names in group_columns_by_reason(checks.selection.set_aside).items()
    ]
    if len(exclusions) > MAX_EXCLUSION_REASONS:
        exclusions = [*exclusions[:MAX_EXCLUSION_REASONS], "and more: see --json"]
    cautions = _list_further_cautions(checks)
    notes = [*assumptions.describe_assumption_test(checks), *sections.list_data_notes(checks)]
    accuracy_tables = [
        block for block in accuracy.build_accuracy_section(checks).blocks if isinstance(block, ReportTable)
    ]
    return render_blocks(
        [
            *_build_opening(checks, overview.list_accuracy_findings(checks)),
            *overview.list_effect_blocks(checks),
            *outcome_groups.build_class_effects_section(checks).titled_blocks,
            *sections.build_levels_section(checks).titled_blocks,
            *sections.build_coefficients_section(checks).titled_blocks,
            *Section("Predictive accuracy", accuracy_tables).titled_blocks,
            *(block for build in accuracy.DETAIL_SECTION_BUILDERS.values() for block in build(checks).titled_blocks),
            BulletList(cautions, overview.CAUTIONS_TITLE),
            BulletList(exclusions, "Set aside"),
            BulletList([note for note in notes if note not in cautions], "Notes"),
        ]
    )


def render_brief_summary(checks: CheckResults) -> str:
    """Return the summary of `checks`, with as many effects and cautions as fit one screen. Alerts are never cut.

    Any validation that the settings request follows in full.
    """
    screen_lines = shutil.get_terminal_size().lines if sys.stdout.isatty() else DEFAULT_SCREEN_LINES
    opening = _build_opening(checks, summary_text.describe_accuracy(checks))
    # The findings already state the effects of forced variables, and name the significant ones that were not selected.
    table = overview.hide_prose_columns(replace(effect_tables.build_selected_table(checks), note=""))
    effect_blocks = Section("", [table]).blocks
    cautions = _list_further_cautions(checks)
    for max_rows, max_cautions in _generate_limits():
        hidden_count = len(cautions[max_cautions:])
        hidden_cautions = f"{pluralize(hidden_count, 'caution')}, " if hidden_count else ""
        text = render_blocks(
            [
                *opening,
                *overview.abridge_effect_blocks(effect_blocks, max_rows),
                BulletList(cautions[:max_cautions], overview.CAUTIONS_TITLE),
                TextBlock(f"--full adds {hidden_cautions}every effect, the refit's coefficients and notes.", "small"),
            ]
        )
        if text.count("\n") + _PROMPT_LINES <= screen_lines:
            break
    return text + render_blocks(_list_requested_details(checks))


def _list_requested_details(checks: CheckResults) -> list[ReportBlock]:
    """Return the blocks of each validation section that a setting in `checks` asks for."""
    settings = checks.analysis.settings
    blocks = []
    for name, build_section in accuracy.DETAIL_SECTION_BUILDERS.items():
        if getattr(settings, name, None):
            blocks += build_section(checks).titled_blocks
    return blocks


def _generate_limits() -> Iterator[tuple[int, int]]:
    """Yield ever smaller limits on the rows of effects and on the cautions, through each of `_ABRIDGEMENT_STAGES`."""
    max_rows = _ABRIDGEMENT_STAGES[0][0]
    max_cautions = _MAX_CAUTIONS
    yield max_rows, max_cautions
    for stage_rows, stage_cautions in _ABRIDGEMENT_STAGES:
        while (max_rows, max_cautions) != (stage_rows, stage_cautions):
            max_rows = max(max_rows - 1, stage_rows)
            max_cautions = max(max_cautions - 1, stage_cautions)
            yield max_rows, max_cautions


def _build_opening(checks: CheckResults, accuracy_sentences: list[str]) -> list[ReportBlock]:
    """Return the headline of `checks`, its data and findings followed by `accuracy_sentences`, and its alerts."""
    analysis = checks.analysis
    data = " ".join([summary_text.describe_outcome(analysis), *overview.describe_excluded_data(checks)])
    return [
        TextBlock(summary_text.format_headline(analysis), "headline"),
        BulletList([data, *overview.list_findings(checks), *accuracy_sentences, *list_sample_size_cautions(checks)]),
        overview.build_alerts(checks),
    ]


def _list_further_cautions(checks: CheckResults) -> list[str | SettingsHint]:
    """Return the cautions of `checks` except that on the sample size, which `_build_opening` always shows."""
    opening_cautions = list_sample_size_cautions(checks)
    return [caution for caution in overview.list_cautions(checks) if caution not in opening_cautions]


def render_comparison(comparison: ModelComparison, recommendation: PenaltyRecommendation) -> str:
    """Return the table of `comparison`, followed by the flags and reasons of `recommendation`."""
    section = sections.build_penalty_comparison_section(comparison)
    reasons = BulletList(recommendation.reasons, f"Recommended: {format_flags(recommendation.change)}")
    return render_blocks([*section.titled_blocks, reasons])
