"""The pass that draws an in-memory sample of a partitioned table, and merges level spellings across partitions."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from shortlist.io.table import DataTable
from shortlist.io.types.levels import merge_spellings
from shortlist.messages.notes import DataNote, DataNoteTopic
from shortlist.messages.phrases import format_quoted_list
from shortlist.partitioned.input.cluster import PartialSum
from shortlist.partitioned.input.column_summaries import LevelCounts
from shortlist.partitioned.input.table import PartitionedTable, RowBatch, replace_levels
from shortlist.settings import Settings
from shortlist.terms.category_levels import is_missing_value
from shortlist.utils.progress import ProgressCallback, ignore_progress

MAX_SAMPLE_CELLS = 5_000_000
MIN_SAMPLE_ROWS = 8000
# Consecutive rows are sampled together, so that groups, duplicate rows and autocorrelation stay detectable.
SAMPLE_RUN_LENGTH = 32
# If a smaller fraction of the rows has an outcome, the sample is redrawn at a higher rate.
MIN_OBSERVED_OUTCOME_FRACTION = 0.25
# Spellings are always merged in a column with at most this many levels.
ALWAYS_MERGED_LEVEL_COUNT = 48


def draw_sample(
    table: PartitionedTable, settings: Settings, progress: ProgressCallback
) -> tuple[PartitionedTable, DataTable]:
    """Draw a sample of about `MAX_SAMPLE_CELLS` cells, and at least `MIN_SAMPLE_ROWS` rows, from `table`.

    `settings` supplies the outcome column and the read options. The first pass reports to `progress`.

    Returns:
        `table` with its level spellings merged, and the sample, which is the whole table if that is small
        enough.
    """
    sample_size = max(MIN_SAMPLE_ROWS, MAX_SAMPLE_CELLS // len(table.columns))
    is_subsampled = table.row_count > sample_size
    mergeable_columns = [
        name
        for name, column_type in table.options.column_types.items()
        if column_type == "category"
        and name not in settings.reading.column_types
        and name not in table.stored_categoricals
    ]
    sample_fraction = sample_size / table.row_count if is_subsampled else None
    sample_batch = partial(_sample_batch, settings.target, sample_fraction, mergeable_columns)
    frames, observed_count, *level_counts = table.map_reduce(sample_batch, table.columns, progress)
    if is_subsampled and 0 < observed_count < MIN_OBSERVED_OUTCOME_FRACTION * table.row_count:
        sample_batch = partial(_sample_batch, settings.target, sample_size / observed_count, [])
        frames, _ = table.map_reduce(sample_batch, table.columns, ignore_progress)
    table = _merge_level_spellings(table, dict(zip(mergeable_columns, level_counts, strict=True)))

    decimal_marks = {info.decimal for info in table.partition_infos if info.row_count}
    options = replace(
        settings.reading,
        day_first=table.options.day_first,
        decimal=decimal_marks.pop() if len(decimal_marks) == 1 else None,
        learned=table.options.learned,
    )
    sample = DataTable(
        frame=replace_levels(concatenate_frames(frames)[list(table.columns)], table.level_replacements),
        name=table.source.name,
        format=table.source.format,
        options=options,
        notes=table.notes,
        set_aside=table.set_aside,
        repairs=table.repairs,
        units=table.units,
    )
    return table, sample


def convert_categories_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the categorical columns of `frame` to strings, which discards the levels that it does not use."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))


def concatenate_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `frames` with a new index, making each text column categorical over the union of its levels."""
    frame = pd.concat(map(convert_categories_to_text, frames), ignore_index=True)
    return frame.astype(dict.fromkeys(frame.select_dtypes("str").columns, "category"))


def _sample_batch(
    target: str, sample_fraction: float | None, counted_columns: list[str], batch: RowBatch
) -> PartialSum:
    """Sample `sample_fraction` of the rows of `batch` where `target` is observed, or all rows if it is None.

    Returns:
        The sample in a list, the number of rows where `target` is observed, and the `LevelCounts` of each of
        `counted_columns` over the whole batch.
    """
    frame = batch.frame
    is_observed = ~is_missing_value(frame[target]).to_numpy()
    sample = frame
    if sample_fraction is not None:
        # The golden-ratio sequence spreads the runs evenly without following any period in the data.
        run_keys = batch.row_indices // SAMPLE_RUN_LENGTH * (np.sqrt(5) - 1) / 2 % 1
        sample = frame[is_observed & (run_keys < sample_fraction)]
    level_counts = [LevelCounts.from_column(frame[name]) for name in counted_columns]
    return [convert_categories_to_text(sample)], int(is_observed.sum()), *level_counts


def _merge_level_spellings(table: PartitionedTable, level_counts: Mapping[str, LevelCounts]) -> PartitionedTable:
    """Return `table` with variant spellings in `level_counts` merged, such as 'Yes' and 'yes' in different files."""
    level_replacements = dict(table.level_replacements)
    messages = []
    for name, levels in level_counts.items():
        # Among mostly distinct values, such as keys, a difference in case is meaningful.
        if not levels.is_complete or len(levels.counts) > max(ALWAYS_MERGED_LEVEL_COUNT, table.row_count / 2):
            continue
        replacements, unmerged_levels = merge_spellings(levels.counts)
        if replacements:
            existing = level_replacements.get(name, {})
            chained = {variant: replacements.get(level, level) for variant, level in existing.items()}
            level_replacements[name] = chained | replacements
            variant, canonical = next(iter(replacements.items()))
            messages.append(
                f"In '{name}', spellings of one level were merged, such as '{variant}' into '{canonical}'. "
                "To keep them apart, set the column's type."
            )
        if unmerged_levels:
            unmerged_list = format_quoted_list(sorted(unmerged_levels))
            messages.append(f"In '{name}', {unmerged_list} differ only in case and were kept apart.")
    notes = (*table.notes, *(DataNote(message, DataNoteTopic.SPELLINGS) for message in messages))
    return replace(table, level_replacements=level_replacements, notes=notes)
