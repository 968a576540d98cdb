"""Terminal output: messages on standard error, data on standard output, and a progress bar."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from shortlist.messages.errors import Cancelled
from shortlist.utils.progress import ProgressCallback

# C0 and C1 control characters, except the newline.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Replace control characters in `text` by backslash escapes, so that a column name cannot move the cursor."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)


def print_message(message: str) -> None:
    """Print `message` to standard error, with its control characters escaped."""
    print(escape_control_characters(message), file=sys.stderr)


def write_stdout(content: bytes) -> None:
    """Write `content` to standard output unchanged, so that JSON and CSV stay UTF-8 in any locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(content)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a progress callback, which draws a bar on standard error if that is a terminal.

    After the context exits, the callback raises `Cancelled`, which stops any worker thread that is still running.
    """
    columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    progress_bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task_id = progress_bar.add_task("Starting", total=1)
    exited = threading.Event()

    def report_progress(fraction: float, status_text: str) -> None:
        if exited.is_set():
            raise Cancelled
        progress_bar.update(task_id, completed=fraction, description=escape_control_characters(status_text))

    try:
        with progress_bar if sys.stderr.isatty() else nullcontext():
            yield report_progress
    finally:
        exited.set()
