"""Reading and decompressing a file, and detecting its format from its content. The file name is ignored."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

from shortlist.io import limits
from shortlist.messages.errors import Cancelled, InputError
from shortlist.messages.log import MessageLog, format_text_list, quote_text
from shortlist.messages.notes import DataNoteTopic

SAVE_AS_ADVICE = "Save the table as CSV or xlsx."
_SIGNATURE_SEARCH_BYTES = 50_000
_DECOMPRESSION_CHUNK_BYTES = 1 << 22
_ZIP_SIGNATURE = b"PK\x03\x04"
_XLSX_WORKBOOK_MEMBER = "xl/workbook.xml"
# Directories, hidden files and macOS metadata. The path components "." and ".." are not hidden names.
_IGNORED_MEMBER_PATTERN = re.compile(r"/$|(^|/)(\.(?!\.?/)|__MACOSX)")
_URL_PATTERN = re.compile(r"[A-Za-z][\w+]+://")

# The keys of these tables are regular expressions that match the start of a file.
_COMPRESSION_SIGNATURES: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY&SY": bz2, rb"\xfd7zXZ\x00": lzma}
_FORMAT_SIGNATURES = {
    rb"PK\x03\x04": "xlsx",
    rb"\xd0\xcf\x11\xe0": "xls",
    rb"PAR1[\x00-\x08\x15-\x1f]": "parquet",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01[\x00-\x08]": "stata",
    rb"\$FL[23]@": "spss",
    rb"\x00{12}\xc2\xea\x81\x60": "sas",
    rb"HEADER RECORD\*{7}LIB": "xport",
}
_UNSUPPORTED_FORMAT_SIGNATURES = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "an image",
    rb"(?i)\s*<(!doctype|html|\?xml|table|head|meta)\b": "a web page or XML",
    rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[': "JSON",
    rb"\{\\rtf": "a word-processor document",
    rb"SQLite format 3|(?s:.{4})Standard (Jet|ACE) DB": "a database",
    rb"(?i)(?:%[^\n]*+\n|\s)*+@relation\b": "an ARFF file, from Weka",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"##fileformat=VCF": "a VCF file",
    rb"\^(DATABASE|SERIES|DATASET|PLATFORM) = ": "a GEO SOFT file",
    rb">[^\n]*\n[A-Z]{30}": "a FASTA file",
    rb"[-+]?[\d.]+( (qid|\d+):[-+\d.e]+){2}": "a LIBSVM file",
    rb"version https://git-lfs": "a Git LFS pointer to a file that was not downloaded",
    rb"ARROW1|FEA1": "an Arrow or Feather file",
    rb"Obj\x01": "an Avro file",
    rb"ORC[\x00-\x1f]{2}": "an ORC file",
    rb"\x93NUMPY": "a NumPy array",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"\x89HDF|CDF[\x01\x02\x05]": "an HDF5 or NetCDF file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"RD[AX][23]\n|X\n\x00": "an R data file",
    rb"\x00{12}\xc2\xea\x81\x63|\*\*COMPRESSED\*\*": "a SAS catalog or CPORT file",
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\x00 ]": "an archive that must be extracted first",
}


def read_file_bytes(source: str | PathLike[str] | bytes, log: MessageLog) -> bytes:
    """Return the content of `source`, a local path or a file's bytes, decompressed if necessary.

    The name of a file extracted from a zip archive is noted in `log`.

    Raises:
        InputError: The file is absent, unreadable, empty, corrupt or over a size limit.
    """
    data = source if isinstance(source, bytes) else _read_local_file(source)
    limits.check_byte_count(len(data))
    for signature, compression_module in _COMPRESSION_SIGNATURES.items():
        if re.match(signature, data):
            with translate_parser_errors("compressed file"):
                _count_decompressed_bytes(compression_module.open(io.BytesIO(data)), len(data))
                data = compression_module.decompress(data)
            break
    if data.startswith(_ZIP_SIGNATURE):
        with translate_parser_errors("workbook or zip file"):
            data = _extract_zip_member(data, log)
    if not data or data.isspace():
        raise InputError("The file is empty. Export the table again.", code="empty_file")
    return data


def detect_format(data: bytes) -> str:
    """Return the format of `data`: text, xlsx, xls, ods, parquet, stata, spss, sas or xport.

    Raises:
        InputError: `data` has the signature of a known format that is not supported.
    """
    prefix = data[:_SIGNATURE_SEARCH_BYTES].removeprefix(codecs.BOM_UTF8)
    for signature, description in _UNSUPPORTED_FORMAT_SIGNATURES.items():
        if re.match(signature, prefix):
            raise InputError(
                f"This file is not a table that Shortlist reads: it is {description}. {SAVE_AS_ADVICE}",
                code="unsupported_format",
            )
    file_format = next((name for signature, name in _FORMAT_SIGNATURES.items() if re.match(signature, prefix)), "text")
    if file_format == "xlsx":  # ODS files are zip archives too
        with translate_parser_errors("workbook"), zipfile.ZipFile(io.BytesIO(data)) as archive:
            return "xlsx" if _XLSX_WORKBOOK_MEMBER in archive.namelist() else "ods"
    return file_format


@contextmanager
def translate_parser_errors(file_description: str) -> Iterator[None]:
    """Re-raise a parser's exception as an `InputError` that reports the `file_description` as corrupt.

    `BaseException` is caught because parsers raise many types, and a Rust panic is not an `Exception`.
    """
    try:
        yield
    except InputError, Cancelled, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:
        raise InputError(
            f"The {file_description} is damaged or incomplete, or protected by a password. Save or copy it again.",
            code="corrupt_file",
        ) from error


def _read_local_file(source: str | PathLike[str]) -> bytes:
    """Return the bytes of the file or pipe at the path `source`. A URL or a directory raises `InputError`."""
    if isinstance(source, str) and _URL_PATTERN.match(source):
        raise InputError("Shortlist reads local files only. Download the file, then open it.", code="remote_path")
    try:
        path = Path(source).expanduser()
        if path.is_dir():
            raise InputError(
                f"{source} is a directory. Give the path of the file that contains the table.", code="path_is_directory"
            )
        limits.check_byte_count(path.stat().st_size)
        if path.is_file():
            return path.read_bytes()
        with path.open("rb") as pipe:  # a pipe has no size to check in advance
            return pipe.read(limits.MAX_BYTES + 1)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"There is no file {source}. Check its name and directory.", code="file_not_found") from None
    except (OSError, ValueError, RuntimeError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(
            f"The file {source} cannot be opened ({reason}). Try a copy of it.", code="file_not_readable"
        ) from None


def _count_decompressed_bytes(stream: IO[bytes], compressed_bytes: int, total_bytes: int = 0) -> int:
    """Return `total_bytes` plus the length of `stream`, checking the limits for a file of `compressed_bytes`.

    The content is discarded as it is read, so that an oversized file is rejected in constant memory.
    """
    with stream:
        while chunk := stream.read(_DECOMPRESSION_CHUNK_BYTES):
            total_bytes += len(chunk)
            limits.check_decompressed_size(total_bytes, compressed_bytes)
    return total_bytes


def _extract_zip_member(data: bytes, log: MessageLog, *, is_nested: bool = False) -> bytes:
    """Return the only file in the zip archive `data`, or `data` itself if it is a workbook.

    The extracted file's name is noted in `log`. An archive inside another archive (`is_nested`) must be a
    workbook.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.check_decompressed_size(sum(member.file_size for member in archive.infolist()), len(data))
        total_bytes = 0
        for member in archive.infolist():  # the declared sizes may be false
            total_bytes = _count_decompressed_bytes(archive.open(member), len(data), total_bytes)
        names = [name for name in archive.namelist() if not _IGNORED_MEMBER_PATTERN.search(name)]
        if _XLSX_WORKBOOK_MEMBER in names:
            return data
        if "mimetype" in names and archive.read("mimetype").endswith(b".spreadsheet"):
            return data
        if "[Content_Types].xml" in names or "mimetype" in names:
            raise InputError(
                f"Shortlist does not read this kind of document. {SAVE_AS_ADVICE}", code="unsupported_format"
            )
        if is_nested or len(names) != 1:
            raise InputError(
                f"The zip file contains {format_text_list(names) or 'no files'}. Extract it, and open the table.",
                code="ambiguous_archive",
            )
        log.add_note(f"Read {quote_text(names[0])} from the zip file.", topic=DataNoteTopic.FILE)
        content = archive.read(names[0])
    return _extract_zip_member(content, log, is_nested=True) if content.startswith(_ZIP_SIGNATURE) else content
