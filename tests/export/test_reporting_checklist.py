"""The TRIPOD+AI checklist is complete, and points only to what a document has."""

import re
from pathlib import Path

import pytest

import shortlist
from shortlist.export.files import EXPORT_FILES
from shortlist.export.outline import PUBLICATION_APPENDICES, REPORT_APPENDICES, build_outline
from shortlist.export.reporting_checklist import CHECKLIST_TITLE, build_checklist_section, read_checklist_items
from shortlist.report.check_results import CheckResults

SUB_ITEM_COUNTS = {3: 3, 5: 2, 6: 3, 8: 3, 9: 3, 12: 7, 18: 6, 20: 3, 23: 2, 27: 3}


def test_every_item_and_sub_item_is_listed_in_order():
    expected = [
        f"{number}{letter}" for number in range(1, 28) for letter in "abcdefg"[: SUB_ITEM_COUNTS.get(number, 0)] or [""]
    ]
    assert [item.number for item in read_checklist_items()] == expected


def test_items_name_only_titles_and_files_that_the_package_defines():
    source = "".join(path.read_text(encoding="utf-8") for path in Path(shortlist.__file__).parent.rglob("*.py"))
    items = read_checklist_items()
    assert {title for item in items for title in item.sections if f'"{title}"' not in source} == set()
    assert {name for item in items for name in item.files} <= EXPORT_FILES.keys()


def test_absent_section_gives_no_pointer_and_another_task():
    frame = build_checklist_section({}).blocks[-1].frame.set_index("item")
    assert frame.at["23a Performance", "location"] == ""
    assert "run the resampling checks" in frame.at["23a Performance", "task"]


@pytest.mark.slow
@pytest.mark.parametrize("appendices", [REPORT_APPENDICES, PUBLICATION_APPENDICES], ids=["html", "word"])
def test_every_pointer_is_a_heading_of_the_same_document(result, appendices):
    outline = build_outline(CheckResults.from_analysis(result.analysis, include_resampling=False), appendices)
    headings = {f"Overview: {section.title}" for section in outline.overview}
    for appendix in outline.appendices:
        headings |= {f"{appendix.letter}: {part.title}" for part in (appendix, *appendix.sections)}
    assert outline.appendices[-1].title == CHECKLIST_TITLE
    locations = outline.appendices[-1].sections[0].blocks[-1].frame.set_index("item")["location"]
    assert {pointer for text in locations if text for pointer in text.split("; ")} <= headings | EXPORT_FILES.keys()
    assert re.fullmatch("[A-Z]: Sample size", locations["10 Sample size"])
    assert "Nomogram" in locations["22 Full model"]
