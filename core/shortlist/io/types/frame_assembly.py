"""Assembly of typed columns into a DataFrame whose numeric columns share one contiguous block."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from shortlist.messages.log import MessageLog
from shortlist.messages.notes import EMPTY_COLUMN_REASON


@dataclass
class TypedColumns:
    """Parsed columns, by column index.

    Attributes:
        numbers: Shape (column_count, row_count). Row `j` holds column `j`, or is unused if `j` is in `non_numeric`.
        non_numeric: The datetime arrays and `pd.Categorical` values.
    """

    numbers: np.ndarray
    non_numeric: dict[int, Any] = field(default_factory=dict)


def assemble_frame(columns: TypedColumns, names: list[str], required_names: set[str], log: MessageLog) -> pd.DataFrame:
    """Build a DataFrame from `columns` and their `names`, reusing and overwriting `columns.numbers`.

    A column with only missing values is dropped and recorded in `log`, unless it is in `required_names`.
    """
    numbers = columns.numbers
    is_first_row_missing = np.isnan(numbers[:, 0])
    blocks = []
    kept_names: list[str] = []
    numeric_positions: list[int] = []
    for index, name in enumerate(names):
        non_numeric_values = columns.non_numeric.get(index)
        if non_numeric_values is None:
            is_empty = is_first_row_missing[index] and np.isnan(numbers[index]).all()
        else:
            is_empty = pd.isna(non_numeric_values).all()
        if is_empty and name not in required_names:
            log.set_aside[name] = EMPTY_COLUMN_REASON
            continue
        if non_numeric_values is None:
            if len(numeric_positions) != index:
                numbers[len(numeric_positions)] = numbers[index]  # compacting in place avoids a copy of the table
            numeric_positions.append(len(kept_names))
        else:
            if isinstance(non_numeric_values, np.ndarray):
                non_numeric_values = non_numeric_values[None, :]  # pandas requires NumPy blocks to be 2-D
            blocks.append((non_numeric_values, np.array([len(kept_names)])))
        kept_names.append(name)
    if numeric_positions:
        blocks.append((numbers[: len(numeric_positions)], np.array(numeric_positions)))
    return create_dataframe_from_blocks(blocks, pd.RangeIndex(numbers.shape[1]), pd.Index(kept_names, dtype="str"))
