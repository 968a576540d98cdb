"""Writing to an output directory is atomic, and preserves the user's files."""

import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from assertions import raises_input_error
from export.fixtures import select_quickly
from shortlist import write_exports
from shortlist.export.formats import chart_renderer
from shortlist.export.output_directory import write_output_directory
from shortlist.messages.errors import InputError

# Sends itself SIGTERM while the staging directory holds a copy of the data.
SIGTERM_DURING_WRITE_SCRIPT = """
import os, pathlib, signal, sys
from shortlist.export.atomic_write import lock_directory, replace_files_atomically

write_bytes = pathlib.Path.write_bytes

def write_and_terminate(path, content):
    write_bytes(path, content)
    os.kill(os.getpid(), signal.SIGTERM)

pathlib.Path.write_bytes = write_and_terminate
directory = pathlib.Path(sys.argv[1])
with lock_directory(directory):
    replace_files_atomically(directory, {"selected_data.csv": b"rows"}, [])
"""


def snapshot_directory(directory):
    """Return the content of every file under `directory` by relative path, with None for a subdirectory."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


def make_renderers(*names, content=b""):
    return dict.fromkeys(names, lambda: content)


def test_interrupted_rendering_leaves_the_previous_export_unchanged(tmp_path):
    def raise_interrupt():
        raise KeyboardInterrupt

    write_output_directory(make_renderers("selected.csv", "charts/qq.svg", content=b"old"), tmp_path)
    expected = snapshot_directory(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        write_output_directory({"selected.csv": lambda: b"new", "model.json": raise_interrupt}, tmp_path)
    assert snapshot_directory(tmp_path) == expected


def test_stale_exports_are_deleted_and_user_files_are_kept(tmp_path):
    def raise_too_large():
        raise InputError("Too large.")

    write_output_directory(make_renderers("selected_data.csv", "charts/qq.svg", "charts/paths.svg"), tmp_path)
    (tmp_path / "charts/user.svg").write_text("user content")
    written = write_output_directory({"selected_data.csv": raise_too_large, "charts/paths.svg": bytes}, tmp_path)
    assert set(snapshot_directory(tmp_path)) == {"contents.txt", "charts", "charts/paths.svg", "charts/user.svg"}
    assert written.left_out == {"selected_data.csv": "Too large."}
    assert "selected_data.csv. Too large." in (tmp_path / "contents.txt").read_text()


def test_input_file_is_never_overwritten(houses, tmp_path):
    input_path = tmp_path / "selected.csv"
    houses.to_csv(input_path, index=False)
    result = select_quickly(input_path, "price")
    expected = snapshot_directory(tmp_path)
    with raises_input_error("output_overwrites_input", "selected.csv"):
        write_exports(result, tmp_path)
    with raises_input_error("output_path_is_file", "selected.csv"):
        write_exports(result, input_path / "out")
    assert snapshot_directory(tmp_path) == expected


def test_input_file_under_a_tilde_path_is_protected_despite_overwrite(houses, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    houses.to_csv(tmp_path / "selected.csv", index=False)
    with raises_input_error("output_overwrites_input", "selected.csv"):
        write_exports(select_quickly("~/selected.csv", "price"), "~", overwrite=True)


@pytest.mark.parametrize("name", ["report.xlsx", "contents.txt", "charts/paths.svg"])
def test_user_file_is_replaced_only_with_overwrite(tmp_path, name):
    renderers = make_renderers("report.xlsx", "charts/paths.svg")
    (tmp_path / "charts").mkdir()
    (tmp_path / name).write_text("user content")
    expected = snapshot_directory(tmp_path)
    with raises_input_error("output_file_exists", f"'{name}'", "--overwrite"):
        write_output_directory(renderers, tmp_path)
    assert snapshot_directory(tmp_path) == expected

    write_output_directory(renderers, tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() != "user content"


def test_edited_export_is_treated_as_a_user_file(tmp_path):
    write_output_directory(make_renderers("report.xlsx", "selected.csv"), tmp_path)
    (tmp_path / "report.xlsx").write_text("edited")
    with raises_input_error("output_file_exists", "'report.xlsx'"):
        write_output_directory(make_renderers("report.xlsx"), tmp_path)
    write_output_directory(make_renderers("selected.csv"), tmp_path)
    assert (tmp_path / "report.xlsx").read_text() == "edited"


def test_export_whose_manifest_has_no_checksums_is_replaced(tmp_path):
    (tmp_path / "contents.txt").write_text("Exported by Shortlist\n\nselected.csv    The selected variables\n")
    (tmp_path / "selected.csv").write_text("old")
    write_output_directory(make_renderers("selected.csv", content=b"new"), tmp_path)
    assert (tmp_path / "selected.csv").read_text() == "new"


@pytest.mark.parametrize("failing_rename_index", range(8))
def test_failed_rename_rolls_back_to_the_previous_export(tmp_path, monkeypatch, failing_rename_index):
    write_output_directory(make_renderers("report.html", "report.xlsx", "selected.csv", content=b"old"), tmp_path)
    expected = snapshot_directory(tmp_path)
    rename_counter = count()
    original_replace = Path.replace

    def replace_or_fail(source, target):
        if next(rename_counter) == failing_rename_index:
            raise PermissionError(13, "Permission denied")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with raises_input_error("output_not_writable", "Permission denied"):
        write_output_directory(make_renderers("report.html", "report.xlsx", "charts/qq.svg", content=b"new"), tmp_path)
    assert snapshot_directory(tmp_path) == expected


@pytest.mark.skipif(os.name == "nt", reason="Windows terminates a process without a signal")
def test_sigterm_during_the_write_leaves_no_staging_directory(tmp_path):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.run([sys.executable, "-c", SIGTERM_DURING_WRITE_SCRIPT, tmp_path], env=environment)
    assert process.returncode == -signal.SIGTERM
    assert snapshot_directory(tmp_path) == {"selected_data.csv": b"rows"}


def test_staging_directory_has_the_permissions_of_the_output_directory(tmp_path, monkeypatch):
    source_directory_modes = set()
    original_replace = Path.replace

    def record_mode_and_replace(source, target):
        source_directory_modes.add(source.parent.stat().st_mode)
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", record_mode_and_replace)
    write_output_directory(make_renderers("selected.csv"), tmp_path / "out")
    assert source_directory_modes == {(tmp_path / "out").stat().st_mode}


def test_non_chart_files_are_written_when_the_chart_renderer_exits(uncached_result, tmp_path, monkeypatch):
    chart_renderer.stop_idle_workers()
    monkeypatch.setattr(chart_renderer, "WORKER_COMMAND", [sys.executable, "-c", "import os; os._exit(134)"])
    written = write_exports(uncached_result, tmp_path, trust=False, extra_files=["charts/paths.png", "tables.docx"])
    assert "chart renderer" in written.left_out["charts/paths.png"]
    assert {"model.json", "report.xlsx", "tables.docx", "selected.csv"} <= {path.name for path in written.files}
