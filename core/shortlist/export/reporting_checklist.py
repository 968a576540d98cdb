"""The TRIPOD+AI checklist of a document: where each item is addressed, and what the author must add."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import pandas as pd

from shortlist.report.blocks import ReportTable, Section, TextBlock

CHECKLIST_TITLE = "TRIPOD+AI checklist"


@dataclass(frozen=True)
class ChecklistItem:
    """One item of data/tripod_ai.toml, whose header describes the attributes."""

    number: str
    topic: str
    author_adds: str
    sections: Sequence[str] = ()
    files: Sequence[str] = ()
    if_absent: str = ""


def read_checklist_items() -> list[ChecklistItem]:
    """Return every item of the checklist, in order."""
    text = (files("shortlist") / "data" / "tripod_ai.toml").read_text(encoding="utf-8")
    return [ChecklistItem(number, **fields) for number, fields in tomllib.loads(text).items()]


def build_checklist_section(location_by_title: Mapping[str, str]) -> Section:
    """Build the checklist for a document that has the sections and appendices in `location_by_title`.

    A title matches an item without any qualifier after a comma, such as ", on the holdout set".
    """
    rows = []
    for item in read_checklist_items():
        locations = [
            location for title, location in location_by_title.items() if title.partition(",")[0] in item.sections
        ]
        task = item.author_adds if locations else item.if_absent or item.author_adds
        rows.append((f"{item.number} {item.topic}", "; ".join([*dict.fromkeys(locations), *item.files]), task))
    table = ReportTable(
        CHECKLIST_TITLE,
        pd.DataFrame(rows, columns=["item", "location", "task"]),
        "The items are paraphrased from Collins et al. (2024), TRIPOD+AI statement, BMJ, 385, e078378. Submit the "
        "official form with a paper.",
        titles={"location": "Addressed in", "task": "The author must add"},
    )
    introduction = "For a paper on a clinical prediction model. A letter is an appendix, and a file name is an export."
    return Section("", [TextBlock(introduction), table])
