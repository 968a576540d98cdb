"""CSV that is safe to open in a spreadsheet: formulas are escaped, and non-ASCII text has a byte-order mark."""

import codecs
import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from shortlist.io.text_grid import transform_matching_texts

_FORMULA_PATTERN = re.compile(r"\s*[=+\-@].|[\t\r]", re.DOTALL)
# Matches every text that `escape_formula` could change, so that a million identifiers need no call to it.
_POSSIBLE_FORMULA_PATTERN = "^[^0-9A-Za-z]"
_SIGNED_NUMBER_PATTERN = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?")


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would read it as a formula. Signed numbers are unchanged.

    A spreadsheet in an East Asian locale reads a full-width sign as the ASCII one, so compatibility forms count too.
    """
    normalized = unicodedata.normalize("NFKC", text)
    is_formula = _FORMULA_PATTERN.match(normalized) and not _SIGNED_NUMBER_PATTERN.fullmatch(normalized)
    return f"'{text}" if is_formula else text


def render_csv(frame: pd.DataFrame) -> bytes:
    """Return `frame` as UTF-8 CSV, without its index, with formulas escaped in both the header and the cells."""
    names = [escape_formula(name) for name in frame.columns]
    table = pa.table([_to_arrow_array(column) for _, column in frame.items()], names)
    header_needs_quotes = any(re.search(r'[",\r\n]', name) for name in names)
    buffer = io.BytesIO()
    csv.write_csv(table, buffer, csv.WriteOptions(quoting_header="needed" if header_needs_quotes else "none"))
    content = buffer.getvalue()
    # Without a byte-order mark, Excel decodes non-ASCII bytes with a legacy code page.
    return content if content.isascii() else codecs.BOM_UTF8 + content


def _to_arrow_array(column: pd.Series) -> pa.Array:
    """Convert `column` to Arrow. Non-numeric values become text, and each distinct value is escaped once."""
    if column.dtype.kind in "fiub":
        return pa.array(np.asarray(column), from_pandas=True)
    codes, unique_values = pd.factorize(column)
    texts = pa.array(unique_values.astype("str").to_numpy(), pa.large_string())
    return transform_matching_texts(texts, _POSSIBLE_FORMULA_PATTERN, escape_formula).take(
        pa.array(codes, mask=codes < 0)
    )
