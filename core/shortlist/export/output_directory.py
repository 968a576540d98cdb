"""Writes the exports to an output directory, atomically and without overwriting files that the user created."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from shortlist.analysis.analysis import EFFECT_CURVES, REFIT, Analysis
from shortlist.export.atomic_write import lock_directory, replace_files_atomically
from shortlist.export.files import (
    CHART_NAME_PATTERN,
    FILE_DESCRIPTIONS,
    MANIFEST_NAME,
    MANIFEST_TITLE,
    FileRenderers,
    build_all_file_renderers,
    build_file_renderers,
    render_charts_in_background,
    render_files,
    resolve_file_names,
    select_requested_renderers,
)
from shortlist.messages.errors import InputError
from shortlist.messages.phrases import format_quoted_list
from shortlist.report.check_results import CheckResults
from shortlist.utils.progress import ProgressCallback, ignore_progress, scale_progress

type PathArgument = str | PathLike[str]

# A line of the manifest: an optional SHA-256 checksum, then a file name.
_MANIFEST_ENTRY_PATTERN = re.compile(r"^(?:([0-9a-f]{64})  )?(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class WrittenExports:
    """The outcome of an export.

    Attributes:
        files: The paths that were written.
        left_out: By file name, the reason for each file that could not be rendered.
    """

    files: list[Path]
    left_out: dict[str, str]


def write_analysis_exports(
    analysis: Analysis,
    output_directory: PathArgument,
    *,
    extra_files: str | Sequence[str] = (),
    trust: bool = True,
    overwrite: bool = False,
    inputs: Iterable[PathArgument] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> WrittenExports:
    """Write the default exports of `analysis` to `output_directory`, reporting to `progress`.

    Args:
        extra_files: Further files to write, as in `resolve_file_names`.
        trust: Run the resampling checks and include them.
        overwrite: Also replace files that no earlier export wrote.
        inputs: Data files that must not be replaced, even with `overwrite`. The default is the file in
            `output_directory` that has the table's name, if there is one.
    """
    if inputs is None:
        data_path = Path(output_directory, analysis.selection.design.table.name).expanduser()
        inputs = [data_path] if os.path.isfile(data_path) else []
    check_output_directory(output_directory, inputs, overwrite, extra_files)
    # Most charts need only these two checks, so their images are rendered and cached while the others run.
    CheckResults(analysis).run_checks([REFIT, EFFECT_CURVES], scale_progress(progress, 0, 0.1))
    with render_charts_in_background(select_requested_renderers(build_file_renderers(analysis), extra_files)):
        renderers = build_all_file_renderers(analysis, scale_progress(progress, 0.1, 0.8), trust=trust)
    renderers = select_requested_renderers(renderers, extra_files)
    return write_output_directory(renderers, output_directory, scale_progress(progress, 0.8, 1), overwrite=overwrite)


def check_output_directory(
    output_directory: PathArgument,
    inputs: Iterable[PathArgument],
    overwrite: bool = False,
    extra_files: str | Sequence[str] = (),
) -> None:
    """Raise `InputError` if the exports cannot be written to `output_directory`. Call it before any long computation.

    The directory must be writable and outside every directory in `inputs`, and no export may replace a file in
    `inputs` or, without `overwrite`, any other file that no earlier export wrote. The exports are the default
    files and `extra_files`.
    """
    directory = Path(output_directory).expanduser()
    with _convert_os_errors(directory):
        existing_ancestor = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        if not existing_ancestor.is_dir():
            raise InputError(
                f"{existing_ancestor} is a file. Name a directory for the exports.", code="output_path_is_file"
            )
        tempfile.TemporaryFile(dir=existing_ancestor).close()  # raises OSError if the directory is not writable

        names = [*resolve_file_names(extra_files), MANIFEST_NAME]
        existing_paths = [directory / name for name in names if (directory / name).exists()]
        for input_path in (Path(path).expanduser() for path in inputs):
            if input_path.is_dir() and directory.resolve().is_relative_to(input_path.resolve()):
                raise InputError(
                    f"Inside the input directory {input_path}, the exports would be read as data. "
                    "Export to another directory.",
                    code="output_inside_input",
                )
            if input_path.exists() and any(map(input_path.samefile, existing_paths)):
                raise InputError(
                    f"The exports would overwrite the data, {input_path}. Export to another directory.",
                    code="output_overwrites_input",
                )
        if directory.exists():
            with lock_directory(directory):  # another export may be halfway through its renames
                _check_files_replaceable(directory, names, _find_previous_exports(directory), overwrite)


def write_output_directory(
    renderers: FileRenderers,
    output_directory: PathArgument,
    progress: ProgressCallback = ignore_progress,
    *,
    overwrite: bool = False,
) -> WrittenExports:
    """Render all of `renderers` in memory, then replace any previous export in `output_directory` atomically.

    Rendering reports to `progress`. A file that no earlier export wrote is replaced only if `overwrite`.
    """
    directory = Path(output_directory).expanduser()
    contents, unavailable = render_files(renderers, progress)
    with _convert_os_errors(directory), lock_directory(directory):
        previous_exports = _find_previous_exports(directory)
        _check_files_replaceable(directory, contents, previous_exports, overwrite)
        replace_files_atomically(directory, contents, stale_names=previous_exports - contents.keys())
    return WrittenExports([directory / name for name in contents], unavailable)


def _check_files_replaceable(
    directory: Path, names: Iterable[str], previous_exports: set[str], overwrite: bool
) -> None:
    """Raise `InputError` if any of `names` is a directory or, unless `overwrite`, not in `previous_exports`.

    Names that do not exist in `directory` are always allowed.
    """
    existing_names = [name for name in names if os.path.lexists(directory / name)]
    for name in existing_names:
        if (directory / name).is_dir():
            raise InputError(
                f"{directory / name} is a directory, but an export has that name. Export to another directory.",
                code="output_file_is_directory",
            )
    user_files = [name for name in existing_names if name not in previous_exports]
    if user_files and not overwrite:
        raise InputError(
            f"The exports would replace {format_quoted_list(user_files)} in {directory}, which no export wrote, or "
            "which changed since. Export to another directory, or pass --overwrite (overwrite=True in Python).",
            code="output_file_exists",
        )


def _find_previous_exports(directory: Path) -> set[str]:
    """Return the names of the manifest in `directory` and of the files in it that still match their checksums.

    The first release wrote no checksums, so a file that is listed without one counts as unchanged.
    """
    manifest_path = directory / MANIFEST_NAME
    if not manifest_path.is_file():
        return set()
    manifest = manifest_path.read_text(encoding="utf-8", errors="replace")
    if not manifest.startswith(MANIFEST_TITLE):
        return set()

    # A name's checksum line follows its description line, and so replaces the empty checksum.
    checksums = {name: checksum for checksum, name in _MANIFEST_ENTRY_PATTERN.findall(manifest)}
    unchanged_names = {MANIFEST_NAME}
    for name, checksum in checksums.items():
        if name in FILE_DESCRIPTIONS or CHART_NAME_PATTERN.fullmatch(name):
            with suppress(FileNotFoundError, IsADirectoryError), (directory / name).open("rb") as file:
                if checksum in ("", hashlib.file_digest(file, "sha256").hexdigest()):
                    unchanged_names.add(name)
    return unchanged_names


@contextmanager
def _convert_os_errors(directory: Path) -> Iterator[None]:
    """Convert an `OSError` raised in the block to an `InputError` that names `directory`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"The exports cannot be written to {directory} ({error.strerror}), so nothing there was changed. "
            "Close any of its files that another program has open, or choose another directory.",
            code="output_not_writable",
        ) from None
