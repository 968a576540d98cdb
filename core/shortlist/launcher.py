"""Launch the Streamlit app from a wheel or from a source checkout."""

import argparse
from collections.abc import Sequence
from pathlib import Path

lazy from streamlit.web import cli as streamlit_cli

from shortlist.messages.errors import InputError


def get_app_directory() -> Path:
    """Return the directory of app.py: `_app` inside an installed package, or else the root of the checkout."""
    package_directory = Path(__file__).resolve().parent
    bundled_directory = package_directory / "_app"
    return bundled_directory if bundled_directory.is_dir() else package_directory.parents[1]


def parse_data_paths(arguments: Sequence[str]) -> list[Path]:
    """Return the absolute paths given with `--data` in `arguments`, ignoring every other argument."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--data", action="extend", nargs="*", default=[])
    namespace, _ = parser.parse_known_args(arguments)
    return [Path(name).expanduser().resolve() for name in namespace.data]


def launch_app(streamlit_flags: list[str], files: list[str]) -> int:
    """Serve the app until it is interrupted, and return its exit status.

    Args:
        streamlit_flags: Arguments passed on to `streamlit run`.
        files: The only paths on the server that users may open.

    Raises:
        InputError: If one of `files` does not exist.
    """
    app_arguments = [f"--data={name}" for name in files]
    for name, path in zip(files, parse_data_paths(app_arguments), strict=True):
        if not path.is_file():
            raise InputError(f"There is no file '{name}'. Check the path given to --data.", code="file_not_found")
    app_path = get_app_directory() / "app.py"
    try:
        streamlit_cli.main(["run", str(app_path), *streamlit_flags, "--", *app_arguments], prog_name="streamlit")
    except SystemExit as exit_request:
        if isinstance(exit_request.code, int):
            return exit_request.code
        return 0 if exit_request.code is None else 1
    return 0
