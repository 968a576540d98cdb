"""The order of a document's sections: the two-page overview, then lettered appendices that never repeat a sentence."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

from shortlist.export.methods_section import build_methods_section
from shortlist.export.reporting_checklist import CHECKLIST_TITLE, build_checklist_section
from shortlist.report import (
    accuracy,
    assumptions,
    false_discovery,
    nomogram,
    outcome_groups,
    overview,
    publication_tables,
    sample_size,
    scorecard,
    sections,
)
from shortlist.report.blocks import BulletList, ChartRow, ReportBlock, ReportTable, Section, TextBlock
from shortlist.report.check_results import CheckResults
from shortlist.settings import VALIDATION_SETTINGS

type SectionBuilder = Callable[[CheckResults], Section]
# By the title of each appendix, the functions that build its sections.
type AppendixBuilders = Mapping[str, Sequence[SectionBuilder]]

MAX_SUPPLEMENT_CHARACTERS = 2000  # about one printed page of table cells


@dataclass(frozen=True)
class Appendix:
    """A lettered group of non-empty sections."""

    letter: str
    title: str
    sections: list[Section]


@dataclass(frozen=True)
class Outline:
    """The content of a document."""

    title: str
    subtitle: str
    overview: list[Section]
    appendices: list[Appendix]

    @property
    def sections(self) -> list[Section]:
        """Every section, in order."""
        return [*self.overview, *(section for appendix in self.appendices for section in appendix.sections)]


def _build_cautions_section(checks: CheckResults) -> Section:
    """Build the section with every caution in `checks`. `build_outline` removes those that the overview has."""
    return Section("", [BulletList(overview.list_cautions(checks))])


def _build_complete_effects_section(checks: CheckResults) -> Section:
    """Build the section with the forest plot and effect tables of `checks`, unless the overview has them whole."""
    blocks = overview.list_effect_blocks(checks)
    is_abridged = overview.abridge_effect_blocks(blocks, overview.MAX_EFFECT_ROWS) is not blocks
    has_omitted_forest_plot = checks.summary and not overview.has_short_forest_plot(checks)
    forest_plot = ChartRow(["forest"]) if has_omitted_forest_plot else None
    return Section("", [forest_plot, *(blocks if is_abridged else [])])


def _build_description_section(checks: CheckResults) -> Section:
    """Build the section with descriptive statistics of the selected variables in `checks`."""
    return Section("Descriptive statistics", [publication_tables.build_descriptive_table(checks)])


def _limit_length(build_section: SectionBuilder) -> SectionBuilder:
    """Wrap `build_section` so that tables of over `MAX_SUPPLEMENT_CHARACTERS` in all are left to the workbook."""

    def build_limited_section(checks: CheckResults) -> Section:
        section = build_section(checks)
        tables = [block for block in section.blocks if isinstance(block, ReportTable)]
        cells = [cell for table in tables for column in table.format_columns() for cell in column.cells]
        if sum(map(len, cells)) <= MAX_SUPPLEMENT_CHARACTERS:
            return section
        return Section("", [TextBlock(f"{section.title}: too long to print, so see report.xlsx.")])

    return build_limited_section


def _build_undrawn_points_section(checks: CheckResults) -> Section:
    """Build the section with the nomogram's tables of points in `checks`, unless the nomogram is drawn instead."""
    if nomogram.build_nomogram_section(checks).blocks:
        return Section("", [])
    return _limit_length(nomogram.build_points_section)(checks)


WORKBOOK_APPENDICES: AppendixBuilders = {
    overview.FURTHER_CAUTIONS_TITLE: [_build_cautions_section],
    "The refit": [
        sections.build_coefficients_section,
        sections.build_diagnostics_section,
        assumptions.build_assumption_section,
    ],
    "Effects in detail": [
        _build_complete_effects_section,
        outcome_groups.build_class_effects_section,
        sections.build_nonlinear_effects_section,
        false_discovery.build_false_discovery_section,
    ],
    "Validation": [
        accuracy.build_holdout_section,
        accuracy.build_accuracy_section,
        outcome_groups.build_outcome_groups_section,
        accuracy.build_held_out_charts_section,
        *accuracy.DETAIL_SECTION_BUILDERS.values(),
    ],
    "The selection": [
        sections.build_stability_section,
        sections.build_importance_section,
        sections.build_influential_rows_section,
        sections.build_tuning_section,
        sections.build_penalty_section,
    ],
    "The data": [sections.build_data_section, sample_size.build_sample_size_section, _build_description_section],
    "Scoring by hand": [
        nomogram.build_equation_section,
        nomogram.build_points_section,
        scorecard.build_scorecard_section,
    ],
    "Methods": [build_methods_section],
}
REPORT_APPENDICES: AppendixBuilders = {
    **WORKBOOK_APPENDICES,
    "The data": [
        sections.build_data_section,
        sample_size.build_sample_size_section,
        _limit_length(_build_description_section),
    ],
    "Scoring by hand": [
        nomogram.build_nomogram_section,
        _limit_length(nomogram.build_equation_section),
        _build_undrawn_points_section,
    ],
}
PUBLICATION_APPENDICES: AppendixBuilders = {
    overview.FURTHER_CAUTIONS_TITLE: [_build_cautions_section],
    "The refit": [sections.build_coefficients_section],
    "Effects in detail": [_build_complete_effects_section],
    sample_size.SAMPLE_SIZE_TITLE: [sample_size.build_sample_size_section],
    "Tables for a paper": [publication_tables.build_publication_section],
    "Validation": [
        accuracy.build_holdout_section,
        accuracy.build_accuracy_section,
        *(accuracy.DETAIL_SECTION_BUILDERS[name] for name in VALIDATION_SETTINGS),
    ],
    nomogram.NOMOGRAM_TITLE: [nomogram.build_nomogram_section],
    "Methods": [build_methods_section],
}


def build_outline(
    checks: CheckResults, appendix_builders: AppendixBuilders = REPORT_APPENDICES, *, has_checklist: bool = True
) -> Outline:
    """Build the overview of `checks` and the appendices in `appendix_builders`, omitting any that is empty.

    If `has_checklist` and a variable is selected, the last appendix is the TRIPOD+AI checklist.
    """
    # The appendices are built first, because a check that one of them runs may add a caution.
    sections_by_title = {
        title: [build_section(checks) for build_section in builders] for title, builders in appendix_builders.items()
    }
    seen_texts: set[str] = set()
    overview_sections = _drop_repeated_text(overview.build_overview(checks), seen_texts)
    appendices: list[Appendix] = []
    location_by_title = {section.title: f"Overview: {section.title}" for section in overview_sections}
    for title, all_sections in sections_by_title.items():
        if new_sections := _drop_repeated_text(all_sections, seen_texts):
            letter = ascii_uppercase[len(appendices)]
            for heading in (title, *(section.title for section in new_sections)):
                location_by_title.setdefault(heading, f"{letter}: {heading if len(new_sections) > 1 else title}")
            if len(new_sections) == 1:  # the appendix's title serves for both
                new_sections = [replace(new_sections[0], title="")]
            appendices.append(Appendix(letter, title, new_sections))
    if has_checklist and checks.selection.selected:
        checklist = build_checklist_section(location_by_title)
        appendices.append(Appendix(ascii_uppercase[len(appendices)], CHECKLIST_TITLE, [checklist]))
    return Outline(overview.format_question(checks), overview.format_subtitle(checks), overview_sections, appendices)


def _drop_repeated_text(all_sections: Sequence[Section], seen_texts: set[str]) -> list[Section]:
    """Return `all_sections` without the paragraphs and bullets in `seen_texts`, to which the others are added.

    A section is dropped if that leaves it only small print.
    """

    def register_text(text: str) -> bool:
        is_new = text not in seen_texts
        seen_texts.add(text)
        return is_new

    def filter_block(block: ReportBlock) -> ReportBlock | None:
        if isinstance(block, BulletList):
            pairs = zip(block.items, block.sentences, strict=True)
            return replace(block, items=[item for item, sentence in pairs if register_text(sentence)])
        if isinstance(block, TextBlock) and block.style != "heading":
            return block if register_text(block.text) else None
        return block

    filtered = [Section(section.title, list(map(filter_block, section.blocks))) for section in all_sections]
    return [
        section
        for section in filtered
        if not all(isinstance(block, TextBlock) and block.style == "small" for block in section.blocks)
    ]
