"""Detection of the columns that describe the variables, not a sample, in a table whose variables are in rows."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from shortlist.io.layout.header import CellTypes
from shortlist.io.options import ReadOptions
from shortlist.messages.log import MessageLog

MAX_INSPECTED_ROWS = 200
_MAX_EDGE_COLUMNS = 25  # annotations precede or follow the samples
_MIN_ROWS = 10
_MIN_REFERENCE_SAMPLES = 2
_MIN_TEXT_FRACTION = 0.2
_MIN_OUTLYING_FRACTION = 0.5
_MIN_OUTLYING_FRACTION_WITHOUT_NAME = 0.9
_MAX_PROFILE_CORRELATION = 0.3
_MIN_SCALE_RATIO_WITHOUT_NAME = 10


def list_inspected_columns(column_count: int) -> list[int]:
    """Return the indices, among `column_count` columns, of those that `find_annotation_columns` needs."""
    indices = range(column_count)
    return sorted({*indices[:_MAX_EDGE_COLUMNS], *indices[-_MAX_EDGE_COLUMNS:]})


def find_annotation_columns(
    names: Sequence[str], rows: list[list[str]], options: ReadOptions, log: MessageLog
) -> list[int]:
    """Return the indices of the columns, such as a gene's length or strand, that must not become samples.

    Args:
        names: The header, without the column that names the variables.
        rows: A sample of the rows below `names`.
        options: May disable the repair, or list the annotation columns of the training file in `learned`.
        log: Receives the repair.
    """
    if not options.is_repair_enabled("annotation"):
        return []
    is_annotation = _classify_columns(names, rows)
    indices = [
        index
        for index, name in enumerate(names)
        if (is_annotation[index] or f"annotation:{name}" in (options.learned or {}))
        and options.is_repair_enabled("annotation", name)
    ]
    for index in indices:
        message = "the cells describe the variables, not a sample, and were excluded before transposing."
        log.add_repair("annotation", message, names[index])
        log.learned[f"annotation:{names[index]}"] = "excluded"
    return indices


def _classify_columns(names: Sequence[str], rows: list[list[str]]) -> np.ndarray:
    """Return a mask of the annotation columns among `names`, whose cells `rows` holds.

    They have text where the samples have numbers, or they precede the samples and have numbers unlike theirs.
    """
    cell_types = CellTypes.from_rows(rows)
    is_numeric_row = cell_types.is_value.sum(axis=1) > cell_types.is_text.sum(axis=1)
    if is_numeric_row.sum() < _MIN_ROWS:
        return np.zeros(len(names), bool)
    is_annotation = cell_types.is_text[is_numeric_row].mean(axis=0) > _MIN_TEXT_FRACTION
    numbers = pd.DataFrame(cell_types.numbers[is_numeric_row])
    candidates = np.flatnonzero(~is_annotation)
    references = candidates[len(candidates) // 2 :]
    if len(references) >= _MIN_REFERENCE_SAMPLES:
        are_samples_numbered = all(re.search(r"\d", names[index]) for index in references)
        for index in candidates[: len(candidates) // 2]:
            has_unusual_name = are_samples_numbered and not re.search(r"\d", names[index])
            if not _is_unlike_samples(numbers[index], numbers[references], has_unusual_name):
                break
            is_annotation[index] = True
    return is_annotation


def _is_unlike_samples(values: pd.Series, samples: pd.DataFrame, has_unusual_name: bool) -> bool:
    """Return whether `values` are non-negative integers that mostly lie outside their row's range in `samples`.

    Unless `has_unusual_name`, they must also be far larger than the samples and not follow their profile, which a
    deeply sequenced sample does.
    """
    observed_values = values.dropna()
    if observed_values.nunique() < 2 or not ((observed_values >= 0) & (observed_values % 1 == 0)).all():
        return False
    samples = samples.loc[observed_values.index]
    outlying_fraction = ((observed_values > samples.max(axis=1)) | (observed_values < samples.min(axis=1))).mean()
    if has_unusual_name:
        return bool(outlying_fraction > _MIN_OUTLYING_FRACTION)
    profile = samples.abs().mean(axis=1)
    if outlying_fraction < _MIN_OUTLYING_FRACTION_WITHOUT_NAME or profile.nunique() < 2:
        return False
    is_far_larger = observed_values.median() > _MIN_SCALE_RATIO_WITHOUT_NAME * profile.median()
    return bool(is_far_larger and observed_values.rank().corr(profile.rank()) < _MAX_PROFILE_CORRELATION)
