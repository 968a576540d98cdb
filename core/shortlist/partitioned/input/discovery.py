"""Discovery of the data files in a directory, and their division into partitions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from shortlist.io.options import ReadOptions
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list, pluralize
from shortlist.partitioned.input.partitions import Partition, prefix_errors, split_parquet_file
from shortlist.partitioned.input.text_partitions import DECOMPRESSORS, split_text_file
from shortlist.utils.progress import ProgressCallback

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_DATA_SUFFIXES = (*_PARQUET_SUFFIXES, ".csv", ".tsv")
# By table format: a pattern for its log, which says which of the data files hold the current rows.
_TRANSACTION_LOG_PATTERNS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
# The directory name that Hive partitioning uses for a missing key.
_HIVE_MISSING_VALUE = "__HIVE_DEFAULT_PARTITION__"


class FileSignature(NamedTuple):
    """The size in bytes and the modification time of a file, for detecting changes."""

    size: int
    modified_ns: int

    @classmethod
    def from_path(cls, path: Path) -> FileSignature:
        """Read the signature of the file at `path`."""
        status = path.stat()
        return cls(status.st_size, status.st_mtime_ns)


@dataclass(frozen=True)
class InputDirectory:
    """A directory whose data files form one table.

    Attributes:
        path: The absolute path of the directory.
        signatures: The signature of each data file, in row order.
        skipped_entries: The relative paths of the entries that are not data files.
    """

    path: Path
    signatures: dict[Path, FileSignature]
    skipped_entries: tuple[str, ...]

    @classmethod
    def from_path(cls, directory: str | Path) -> InputDirectory:
        """List the data files in `directory`, and raise `InputError` if it has none or cannot be read."""
        path = Path(directory).expanduser().absolute()
        _check_no_transaction_log(path)
        signatures = {}
        skipped_entries = []
        with prefix_errors(f"The directory {directory}"):
            for entry in _iter_entries(path):
                if not entry.is_dir() and _get_format_suffix(entry) in _DATA_SUFFIXES:
                    with prefix_errors(_format_file_label(entry, path)):
                        signatures[entry] = FileSignature.from_path(entry)
                else:
                    skipped_entries.append(entry.relative_to(path).as_posix())
        if not signatures:
            raise InputError(
                f"The directory {directory} has no .parquet or .csv files. Name a directory that does, or one file.",
                code="no_data_files",
            )
        return cls(path, signatures, tuple(skipped_entries))

    @property
    def notes(self) -> list[str]:
        """Messages on how many files were read, and on which were skipped or empty."""
        notes = [f"Read {pluralize(len(self.signatures), 'file')} as one table, in the order of their names."]
        if self.skipped_entries:
            skipped = format_quoted_list(self.skipped_entries)
            notes.append(f"Skipped, because only .parquet, .csv and .tsv files are read: {skipped}.")
        empty_names = [path.name for path, signature in self.signatures.items() if not signature.size]
        if empty_names:
            notes.append(f"Empty files: {format_quoted_list(empty_names)}.")
        return notes

    def list_partitions(self, options: ReadOptions, progress: ProgressCallback) -> list[Partition]:
        """Split every nonempty data file into partitions, in row order, reporting to `progress`.

        Text files are parsed with `options`.
        """
        partitions = []
        for i, (path, signature) in enumerate(self.signatures.items()):
            progress(i / len(self.signatures), "Listing the files")
            if not signature.size:
                continue
            label = _format_file_label(path, self.path)
            hive_keys = _parse_hive_keys(path.relative_to(self.path))
            with prefix_errors(label):
                if _get_format_suffix(path) in _PARQUET_SUFFIXES:
                    partitions += split_parquet_file(path, label, hive_keys)
                else:
                    partitions += split_text_file(path, label, hive_keys, options)
        return partitions

    def check_unchanged(self) -> None:
        """Raise `InputError` if a data file has changed, since every pass must read the same rows."""
        for path, signature in self.signatures.items():
            if not path.exists() or FileSignature.from_path(path) != signature:
                raise InputError(
                    f"{_format_file_label(path, self.path)} has changed since the analysis began. Run it again.",
                    code="file_changed",
                )


def _check_no_transaction_log(directory: Path) -> None:
    """Raise `InputError` if `directory` is a table whose log marks some files as deleted, or is a partition of one."""
    root = directory
    while "=" in root.name:
        root = root.parent
    # Iceberg keeps its files in `data`, beside `metadata`.
    roots = (root, root.parent) if root.name == "data" else (root,)
    for format_name, pattern in _TRANSACTION_LOG_PATTERNS.items():
        if any(any(path.glob(pattern)) for path in roots):
            raise InputError(
                f"The directory {directory} holds a table in the {format_name} format, whose files also contain "
                "deleted and replaced rows. Export its current rows as Parquet or CSV to another directory.",
                code="transactional_table",
            )


def _iter_entries(directory: Path) -> Iterator[Path]:
    """Yield the entries of `directory` in natural order, skipping hidden files and markers such as `_SUCCESS`.

    Subdirectories that are part of the table, such as `year=2024` or `day1.parquet`, are replaced by their entries.
    """
    # The inner sort breaks ties such as part-1 and part-01.
    for entry in sorted(sorted(directory.iterdir()), key=_get_natural_sort_key):
        has_data_suffix = _get_format_suffix(entry) in _DATA_SUFFIXES
        if entry.name.startswith(".") or (entry.name.startswith("_") and not has_data_suffix):
            continue
        if entry.is_dir() and ("=" in entry.name or has_data_suffix):
            yield from _iter_entries(entry)
        else:
            yield entry


def _get_natural_sort_key(path: Path) -> list[str | int]:
    """Return a key for the name of `path` that sorts digit runs as numbers, so that part-2 precedes part-10."""
    return [int(token) if i % 2 else token for i, token in enumerate(re.split(r"([0-9]+)", path.name))]


def _get_format_suffix(path: Path) -> str:
    """Return the lowercase suffix of `path`, ignoring a compression suffix: `.csv` for `table.csv.gz`."""
    if path.suffix.lower() in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.suffix.lower()


def _parse_hive_keys(relative_path: Path) -> dict[str, str]:
    """Return the column values in the `name=value` directories of `relative_path`; empty text if missing."""
    pairs = (map(unquote, part.split("=", 1)) for part in relative_path.parent.parts if "=" in part)
    return {name: "" if value == _HIVE_MISSING_VALUE else value for name, value in pairs}


def _format_file_label(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory`, in quotes, for use in messages."""
    return f"'{path.relative_to(directory).as_posix()}'"
