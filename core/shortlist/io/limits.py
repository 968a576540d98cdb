"""Size limits on input. Each is checked before the memory that it bounds is allocated."""

from shortlist.messages.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 600_000_000
MAX_WORKBOOK_CELLS = 20_000_000  # a sheet is loaded as Python objects, including its empty cells
MAX_LINE_LENGTH = 200 * MAX_COLUMNS

# Real tables have compression ratios of 3 to 100. A file that exceeds both values is rejected without being parsed.
MAX_COMPRESSION_RATIO = 300
MIN_RATIO_CHECK_BYTES = 100_000_000


def check_byte_count(byte_count: int, message_prefix: str = "The file is") -> None:
    """Raise `InputError`, with a message that starts with `message_prefix`, if `byte_count` exceeds `MAX_BYTES`."""
    if byte_count > MAX_BYTES:
        raise InputError(
            f"{message_prefix} more than {MAX_BYTES / 1e9:g} GB, which is the limit. "
            "Save a sample of the rows, or fewer columns.",
            code="file_too_large",
        )


def compute_max_decompressed_bytes(compressed_bytes: int) -> int:
    """Return the largest size that the compression ratio limit allows for a file of `compressed_bytes`."""
    return max(MIN_RATIO_CHECK_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes)


def check_decompressed_size(decompressed_bytes: int, compressed_bytes: int) -> None:
    """Raise `InputError` if `decompressed_bytes` exceeds `MAX_BYTES` or the ratio limit for `compressed_bytes`."""
    check_byte_count(decompressed_bytes, "The file decompresses to")
    if decompressed_bytes > compute_max_decompressed_bytes(compressed_bytes):
        raise InputError(
            f"The file decompresses to more than {MAX_COMPRESSION_RATIO} times its size, which is the limit. "
            "If it is a table, decompress it or save it as CSV, and open that file.",
            code="compression_ratio_too_high",
        )


def check_shape(row_count: int, column_count: int) -> None:
    """Raise `InputError` if a table of `row_count` by `column_count` exceeds `MAX_COLUMNS` or `MAX_CELLS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Save fewer columns.",
            code="too_many_columns",
        )
    if row_count * column_count > MAX_CELLS:
        raise InputError(
            f"The table has more than {MAX_CELLS:,} cells, which is the limit. "
            "Save a sample of the rows, or fewer columns.",
            code="too_many_cells",
        )


def check_sheet_shape(sheet_name: str, row_count: int, column_count: int) -> None:
    """Raise `InputError` if the used range of the sheet `sheet_name` exceeds `MAX_WORKBOOK_CELLS`.

    The range is `row_count` by `column_count` cells.
    """
    if row_count * column_count > MAX_WORKBOOK_CELLS:
        raise InputError(
            f"Sheet {sheet_name!r} spans more than {MAX_WORKBOOK_CELLS:,} cells, which is the limit for a "
            "workbook. Delete any cells far outside the table, or save the sheet as CSV.",
            code="sheet_too_large",
        )
