"""Detect a transposed table, which has variables in rows, as gene expression matrices do."""

import numpy as np
import pandas as pd

from shortlist.io.table import DataTable
from shortlist.messages.notes import TRANSPOSE_FIX, FixableInputError
from shortlist.settings import Settings
from shortlist.utils.known_words import is_known_word

_SAMPLE_ID_PATTERN = r"[A-Za-z]+[\W_]?\d{2}.*"
_MIN_SAMPLE_COLUMNS = 10
_MAX_BLOCK_SIZE = 200
_MIN_DISTINCT_LABEL_FRACTION = 0.9
# The fractions of the variance of the cells' ranks that the row means and the column means explain.
_MIN_ROW_VARIANCE_FRACTION = 0.7
_MAX_COLUMN_VARIANCE_FRACTION = 0.02


def _get_row_labels(table: DataTable) -> pd.Series | None:
    """Return the labels that would become the column names if `table` were transposed, or None if it has none."""
    if table.options.transpose or not table.frame.shape[1]:
        return None
    first_column = table.frame.iloc[:, 0]
    return first_column if table.row_names is None and first_column.dtype == "category" else table.row_names


def check_target_is_not_row_label(table: DataTable, settings: Settings) -> None:
    """Raise a `FixableInputError` that offers to transpose `table` if `settings.target` is only a row label."""
    if settings.target in table.frame:
        return
    labels = _get_row_labels(table)
    if labels is not None and (labels == settings.target).any():
        raise FixableInputError(
            f"'{settings.target}' names a row, not a column. If variables are in rows, transpose the table.",
            [TRANSPOSE_FIX],
            code="target_is_row_label",
        )


def is_likely_transposed(table: DataTable) -> bool:
    """Return whether the top-left block of `table` suggests that variables are in rows.

    The rows must have distinct labels and numeric cells. Then either the label column has a name such as 'gene', or
    the columns are named like sample IDs and the values vary by row but not by column.
    """
    labels = _get_row_labels(table)
    block = table.frame.iloc[:_MAX_BLOCK_SIZE, 1:_MAX_BLOCK_SIZE]
    if labels is None or block.shape[1] < _MIN_SAMPLE_COLUMNS or any(dtype != np.float64 for dtype in block.dtypes):
        return False
    if labels.iloc[:_MAX_BLOCK_SIZE].nunique() < _MIN_DISTINCT_LABEL_FRACTION * len(block):
        return False
    if is_known_word("variable_header_name", str(labels.name)):
        return True
    ranks = block.stack().rank().unstack()
    total_variance = ranks.stack().var()
    return bool(
        total_variance > 0
        and ranks.mean(axis=1).var() / total_variance > _MIN_ROW_VARIANCE_FRACTION
        and ranks.mean(axis=0).var() / total_variance < _MAX_COLUMN_VARIANCE_FRACTION
        and block.columns.str.fullmatch(_SAMPLE_ID_PATTERN).all()
    )
