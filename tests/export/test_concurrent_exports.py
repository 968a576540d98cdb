"""Exports into one directory take turns."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shortlist.export import atomic_write
from shortlist.export.output_directory import write_output_directory

NAMES = ("selected.csv", "report.html")


def write_export(directory, content):
    return write_output_directory(dict.fromkeys(NAMES, lambda: content), directory)


def test_second_export_waits_for_the_first_and_then_replaces_it(tmp_path, monkeypatch):
    first_is_staging = threading.Event()
    second_is_blocked_or_done = threading.Event()
    write_bytes = Path.write_bytes

    def write_and_pause(path, content):
        write_bytes(path, content)
        if content == b"first":
            first_is_staging.set()
            assert second_is_blocked_or_done.wait(30)

    monkeypatch.setattr(Path, "write_bytes", write_and_pause)
    monkeypatch.setattr(atomic_write.time, "sleep", lambda _: second_is_blocked_or_done.set())
    with ThreadPoolExecutor(2) as executor:
        first = executor.submit(write_export, tmp_path, b"first")
        assert first_is_staging.wait(30)
        second = executor.submit(write_export, tmp_path, b"second")
        second.add_done_callback(lambda _: second_is_blocked_or_done.set())
    assert first.result().files == second.result().files
    assert [(tmp_path / name).read_bytes() for name in NAMES] == [b"second", b"second"]


def test_staging_directory_of_a_killed_process_is_deleted(tmp_path):
    staging_directory = tmp_path / ".shortlist-staging"
    staging_directory.mkdir()
    (staging_directory / "new0").touch()
    for path in (staging_directory / "new0", staging_directory):
        os.utime(path, (0, 0))
    write_export(tmp_path, b"new")
    assert not staging_directory.exists()
