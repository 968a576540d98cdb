"""Filling of subject-level values that appear only on each subject's first row, as in REDCap's repeating forms."""

import numpy as np
import pandas as pd

from shortlist.io.options import ReadOptions
from shortlist.messages.log import MessageLog, quote_text

_REPAIR_KIND = "subject_values"
_MIN_SUBJECTS = 8
_MAX_INSPECTED_ROWS = 2000
_MAX_SAMPLED_REPEAT_ROWS = 50


def get_subject_keys(options: ReadOptions, columns: tuple[str, ...]) -> dict[str, str]:
    """Map each of `columns` that was filled in training, according to `options.learned`, to its subject key column."""
    learned = options.learned or {}
    return {name: key for name in columns if (key := learned.get(f"{_REPAIR_KIND}:{name}"))}


def _detect_subject_columns(frame: pd.DataFrame) -> dict[str, str]:
    """Map each column of `frame` that has values only on subjects' first rows to the subject key column.

    Only the first column is considered as the key.
    """
    key = frame.columns[0]
    subjects = frame[key]
    if len(frame) < 2 * _MIN_SUBJECTS or isinstance(subjects.dtype, pd.SparseDtype):
        return {}
    subject_codes, _ = pd.factorize(subjects.iloc[:_MAX_INSPECTED_ROWS])
    repeat_rows = np.flatnonzero(np.diff(subject_codes) == 0) + 1  # rows with the same subject as the previous row
    if len(repeat_rows) < max(_MIN_SUBJECTS, len(subject_codes) / 4) or subjects.hasnans:
        return {}
    sampled_rows = repeat_rows[:: 1 + len(repeat_rows) // _MAX_SAMPLED_REPEAT_ROWS]
    is_candidate = frame.iloc[sampled_rows].isna().all()
    if not is_candidate.any():
        return {}

    is_first_row = ~subjects.duplicated()
    has_multiple_rows = subjects.duplicated(keep=False)
    min_observed_subjects = max(_MIN_SUBJECTS, (is_first_row & has_multiple_rows).sum() / 2)
    key_by_column = {}
    for name in is_candidate.index[is_candidate]:
        is_observed = frame[name].notna()
        if not (is_observed & ~is_first_row).any() and (is_observed & has_multiple_rows).sum() >= min_observed_subjects:
            key_by_column[name] = key
    return key_by_column


def fill_subject_values(frame: pd.DataFrame, options: ReadOptions, log: MessageLog) -> pd.DataFrame:
    """Return `frame` with each subject-level value copied to the subject's other rows.

    The columns are detected if `options.learned` is None, and otherwise taken from there. Each filled
    column and its subject key are recorded in `log`.
    """
    if not options.is_repair_enabled(_REPAIR_KIND) or frame.shape[1] < 2:
        return frame
    if options.learned is None:
        key_by_column = _detect_subject_columns(frame)
    elif options.learned:
        key_by_column = get_subject_keys(options, tuple(frame.columns))
    else:
        return frame
    filled_columns = {}
    for name, key in key_by_column.items():
        if key in frame and options.is_repair_enabled(_REPAIR_KIND, name):
            first_values = frame[name].groupby(frame[key], observed=True).transform("first")
            filled_columns[name] = frame[name].fillna(first_values)
            log.learned[f"{_REPAIR_KIND}:{name}"] = key
            message = f"a value given once for each {quote_text(key)} was copied to all its rows."
            log.add_repair(_REPAIR_KIND, message, name)
    return frame.assign(**filled_columns) if filled_columns else frame
