"""The flow of rows from the table as it was read to the analysis."""

import numpy as np
import pandas as pd

from shortlist.design.design import Design
from shortlist.design.holdout import compute_holdout_mask
from shortlist.design.response import drop_unusable_rows
from shortlist.io.input_adapters import mask_missing_codes
from shortlist.report.blocks import ReportTable
from shortlist.transforms.derived_columns import FilterCounts
from shortlist.transforms.table import get_filter_conditions, select_eligible_rows


def count_removed_rows(design: Design) -> dict[str, int]:
    """Return the number of rows that each step removed from the in-memory table of `design`, in order."""
    table = design.table
    settings = design.settings
    counts = {}
    if table.join_summary is not None:
        counts["No match in the second table"] = int(np.sum(~table.join_summary.is_row_kept))
    if (conditions := get_filter_conditions(table)) is not None:
        filter_counts = FilterCounts.from_conditions(conditions)
        counts[f"Filter not met: {settings.where}"] = filter_counts.rejected
        counts["Filter unknown, for a missing value"] = filter_counts.unknown
    frame = select_eligible_rows(table)
    holdout_mask, holdout_rule = compute_holdout_mask(frame, settings)
    counts[f"Held out: {holdout_rule}"] = int(holdout_mask.sum())
    frame, dropped_counts = drop_unusable_rows(mask_missing_codes(frame[~holdout_mask], settings.missing_in), settings)
    counts |= {f"With {reason}": count for reason, count in dropped_counts.items()}
    counts["Unusable for another reason"] = len(frame) - len(np.unique(design.row_indices))
    return {step: count for step, count in counts.items() if count}


def build_row_flow_table(design: Design) -> ReportTable | None:
    """Return the rows that each step removed from `design` and left, or None if none was or they are in partitions."""
    if not design.is_in_memory or not (removed_counts := count_removed_rows(design)):
        return None
    analysed_count = len(np.unique(design.row_indices))
    remaining_count = analysed_count + sum(removed_counts.values())
    rows = [("Data rows read", np.nan, remaining_count)]
    for step, count in removed_counts.items():
        remaining_count -= count
        rows.append((step, count, remaining_count))
    rows.append(("Analysed", np.nan, analysed_count))
    frame = pd.DataFrame(rows, columns=["step", "removed_rows", "remaining_rows"])
    return ReportTable(
        "Flow of rows", frame, titles={"step": "Step", "removed_rows": "Removed", "remaining_rows": "Rows left"}
    )
