"""Replaces several files in a directory as one operation, which is rolled back if any step fails."""

import os
import shutil
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_STAGING_NAME = ".shortlist-staging"
# A staging directory that has not changed for this long was left by a process that was killed.
ABANDONED_AFTER_SECONDS = 60
_LOCK_POLL_SECONDS = 0.05
_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its staging subdirectory, which is also the lock that keeps other exports waiting.

    Termination signals are deferred until the block ends and the staging directory is deleted.
    """
    directory.mkdir(parents=True, exist_ok=True)
    # `tempfile.mkdtemp` is unsuitable: on Windows, files keep its private permissions after they are moved out.
    staging_directory = directory / _STAGING_NAME
    while True:
        with _defer_termination_signals():
            try:
                staging_directory.mkdir()
            except FileExistsError:
                _remove_if_abandoned(staging_directory)
            else:
                try:
                    yield
                finally:
                    shutil.rmtree(staging_directory, ignore_errors=True)
                return
        time.sleep(_LOCK_POLL_SECONDS)


def _remove_if_abandoned(staging_directory: Path) -> None:
    """Delete `staging_directory` if neither it nor a file in it has changed for `ABANDONED_AFTER_SECONDS`."""
    with suppress(FileNotFoundError):  # its owner has just renamed or deleted the file
        paths = (staging_directory, *staging_directory.iterdir())
        if all(abs(time.time() - path.lstat().st_mtime) > ABANDONED_AFTER_SECONDS for path in paths):
            shutil.rmtree(staging_directory)


def replace_files_atomically(directory: Path, contents: Mapping[str, bytes], stale_names: Iterable[str]) -> None:
    """Write `contents`, keyed by relative path, into `directory`, and delete the files named in `stale_names`.

    Call it inside `lock_directory`. The new files are written to the staging subdirectory and then renamed into place.
    On an exception, every rename is reversed.
    """
    staging_directory = directory / _STAGING_NAME
    with ExitStack() as rollback:
        for index, content in enumerate(contents.values()):
            (staging_directory / f"new{index}").write_bytes(content)

        # The existing files are moved out first, since they are the ones that another program may have locked.
        existing_paths = [directory / name for name in (*contents, *stale_names) if os.path.lexists(directory / name)]
        renames = [(path, staging_directory / f"old{index}") for index, path in enumerate(existing_paths)]
        renames += [(staging_directory / f"new{index}", directory / name) for index, name in enumerate(contents)]
        for source, target in renames:
            if not target.parent.exists():
                target.parent.mkdir()
                rollback.callback(target.parent.rmdir)
            source.replace(target)
            rollback.callback(target.replace, source)

        rollback.pop_all()


@contextmanager
def _defer_termination_signals() -> Iterator[None]:
    """Queue `_TERMINATION_SIGNALS` during the block, and raise them when it ends.

    Only the main thread can install signal handlers, so on any other thread this does nothing.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    pending_signals: list[int] = []

    def queue_signal(signal_number: int, frame: object) -> None:
        pending_signals.append(signal_number)

    previous_handlers = {number: signal.signal(number, queue_signal) for number in _TERMINATION_SIGNALS}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
        for number in pending_signals:
            signal.raise_signal(number)
