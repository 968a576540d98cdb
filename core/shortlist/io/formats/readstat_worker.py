"""Script that parses a Stata, SPSS or SAS file in a subprocess, because a corrupt file can crash the C parser.

It reads the pickled arguments of `parse_file` from standard input, and writes the pickled result to standard output.
"""

import io
import pickle
import sys
from typing import Any

import numpy as np
import pyreadstat

_READER_NAMES = {"stata": "read_dta", "spss": "read_sav", "sas": "read_sas7bdat", "xport": "read_xport"}
_COMPRESSED_SPSS_SIGNATURE = b"$FL3"


def parse_file(data: bytes, file_format: str, encoding: str | None, max_cells: int) -> tuple[Any, ...]:
    """Parse `data`, a file in `file_format`, with pyreadstat.

    `encoding` overrides the text encoding that the file declares, unless it is None.

    Returns:
        The table's shape and three dictionaries by column name: the values, the value labels, and the
        display format. The dictionaries are empty if the table has more than `max_cells`
        cells.
    """

    def call_reader(**options: Any) -> Any:
        reader = getattr(pyreadstat, _READER_NAMES[file_format])
        return reader(io.BytesIO(data), encoding=encoding, output_format="dict", **options)

    _, metadata = call_reader(metadataonly=True)
    shape = (metadata.number_rows or 0, metadata.number_columns)
    cell_count = shape[0] * shape[1]
    may_be_compressed = data.startswith(_COMPRESSED_SPSS_SIGNATURE) or file_format == "sas"
    if cell_count > len(data) and not may_be_compressed:
        raise ValueError(f"The header declares {cell_count} cells, but the file has only {len(data)} bytes.")
    if cell_count > max_cells:
        return shape, {}, {}, {}

    # pyreadstat knows only some of the date formats, and wraps times at 24 hours.
    columns, metadata = call_reader(disable_datetime_conversion=True)
    for name, values in columns.items():
        first_value = next((value for value in values if value is not None), 0)
        if isinstance(first_value, int | float):
            columns[name] = np.array(values, float)
    return shape, columns, metadata.variable_value_labels, metadata.original_variable_types


if __name__ == "__main__":
    pickle.dump(parse_file(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
