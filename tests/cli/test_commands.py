"""The `shortlist` subcommands, end to end."""

import io
import json
import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shortlist
from shortlist.cli import main
from shortlist.cli.terminal import show_progress
from shortlist.examples import textbook
from shortlist.messages.errors import Cancelled
from shortlist.persistence.model_file import serialize_model
from shortlist.persistence.recipe import serialize_recipe
from shortlist.selection.procedure import fit_selection

SELECT_COMMAND = "select data.csv --target y --folds 4 --repeats 1"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """A table with an identifier and a non-ASCII column name, saved as data.csv in a temporary working directory."""
    monkeypatch.chdir(tmp_path)
    frame = textbook(80, 8).round(4).rename(columns={"x1": "面积"}).assign(id=range(80))
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def result(frame):
    """The API's result for `SELECT_COMMAND`."""
    return shortlist.select("data.csv", "y", folds=4, repeats=1)


@pytest.fixture
def run_cli(capsys):
    """A function that runs a command line in this process, asserts its exit status, and returns its output."""

    def run_command(command_line, expected_status=0):
        assert main(shlex.split(command_line)) == expected_status
        return capsys.readouterr()

    return run_command


def run_with_import_log(*arguments, env=None, stdout):
    """Run `python -m shortlist` with `arguments` in a subprocess that logs its imports to standard error."""
    environment = os.environ | {"PYTHONPATH": str(Path(shortlist.__file__).parents[1])} | (env or {})
    command = [sys.executable, "-X", "importtime", "-m", "shortlist", *arguments]
    return subprocess.run(command, env=environment, stdout=stdout, stderr=subprocess.PIPE)


def parse_imported_packages(process):
    """Return the top-level packages in the import log of `process`."""
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in process.stderr.decode().splitlines()}


@pytest.mark.slow
def test_json_output_matches_api(run_cli, result):
    output = run_cli(f"{SELECT_COMMAND} --json")
    assert json.loads(output.out) == result.to_dict()
    assert output.err == ""


@pytest.mark.slow
def test_summary_reports_selection_accuracy_and_excluded_columns(run_cli):
    summary = run_cli(SELECT_COMMAND).out
    for expected in ("of 8 variables", "面积", "interval)", "R² is 0.9", "'id' (identifier"):
        assert expected in summary
    quick_summary = run_cli(f"{SELECT_COMMAND} --quick").out
    assert "R² is" not in quick_summary
    assert "were skipped" in quick_summary


@pytest.mark.slow
def test_full_flag_adds_the_coefficient_table(run_cli):
    assert "Coefficient" not in run_cli(f"{SELECT_COMMAND} --quick").out
    assert "Coefficient" in run_cli(f"{SELECT_COMMAND} --quick --full").out


@pytest.mark.slow
def test_printed_undo_flags_disable_repair(run_cli, frame):
    frame.assign(**{"an age": [-99, 30, 45, 51] * 20}).to_csv("data.csv", index=False)
    repaired_summary = run_cli(f"{SELECT_COMMAND} --quick").out
    undo_flags = repaired_summary.partition("Undo: ")[2].splitlines()[0]
    assert "-99 was read as a code" in repaired_summary
    assert "-99 was read as a code" not in run_cli(f"{SELECT_COMMAND} --quick {undo_flags}").out


@pytest.mark.slow
def test_flags_override_recipe_and_changed_table_is_reported(run_cli, frame):
    original = shortlist.select("data.csv", "y", folds=4, seed=5, exclude=["x0"], log_outcome=False)
    Path("recipe.json").write_bytes(serialize_recipe(original.analysis))
    command_line = "select data.csv --recipe recipe.json --json --quick"
    replayed = run_cli(command_line)
    assert json.loads(replayed.out) == original.to_dict(trust=False)
    assert replayed.err == ""

    overridden = json.loads(run_cli(f"{command_line} --rule min --exclude").out)
    assert overridden["settings"]["seed"] == 5
    assert overridden["lambda"] == overridden["lambda_min"]
    assert "x0" in overridden["selected"]

    frame.head(70).to_csv("data.csv", index=False)
    assert "70 rows; the recipe's had 80" in run_cli(command_line).err


@pytest.mark.slow
def test_out_writes_same_json_as_stdout(run_cli):
    output = run_cli(f"{SELECT_COMMAND} --quick --json --out out --lambdas 1000")
    assert Path("out/result.json").read_text(encoding="utf-8") == output.out
    assert Path("out/report.html").exists()
    assert "report.html" in output.err


@pytest.mark.slow
def test_directory_input_matches_file_and_reports_unavailable_checks(run_cli, frame, result):
    Path("parts").mkdir()
    frame.head(50).to_parquet("parts/1.parquet")
    frame.tail(30).to_parquet("parts/2.parquet")
    command_line = SELECT_COMMAND.replace("data.csv", "parts")
    assert "input directory" in run_cli(f"{command_line} --out parts/out", expected_status=2).err
    output = run_cli(f"{command_line} --json --compare --out out --extra-files selected_data.csv")
    document = json.loads(output.out)
    assert document["selected"] == result.selected
    assert document["stability"] is None
    assert "in memory" in document["unavailable"]["stability"]
    assert "selected_data.csv is not available" in output.err
    assert "Not available: stability" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_compare_evaluates_every_penalty_and_recommends_one(run_cli):
    comparison = json.loads(run_cli(f"{SELECT_COMMAND} --quick --compare --json --goal groups").out)["comparison"]
    assert {"lasso", "ridge", "mcp"} <= set(comparison["penalties"])
    assert comparison["recommended"]["change"]["penalty"] == "elastic_net"
    assert "Recommended: --penalty" in run_cli(f"{SELECT_COMMAND} --quick --compare").out


@pytest.mark.parametrize("refit", [False, True])
def test_predict_output_matches_api(run_cli, result, frame, refit):
    Path("model.json").write_bytes(serialize_model(result.analysis))
    new_rows = frame.assign(x0=frame["x0"].mask(frame.index < 3))
    new_rows.to_csv("new.csv", index=False)
    output = run_cli("predict model.json new.csv --refit" if refit else "predict model.json new.csv")
    assert_allclose(pd.read_csv(io.StringIO(output.out))["prediction"], result.predict(new_rows, refit=refit))
    assert "3 missing" in output.err
    assert "'x0'" in output.err


@pytest.mark.parametrize(
    ("command_line", "expected_fragment"),
    [
        ("select data.csv", "--target"),
        ("select absent.csv --target y", "no file absent.csv"),
        ("select data.csv --target Y", "Did you mean 'y'"),
        (f"{SELECT_COMMAND} --penalty lariat", "Choose one of: auto, relaxed_lasso"),
        (f"{SELECT_COMMAND} --folds ten", "an integer"),
        (f"{SELECT_COMMAND} --missing-in age", "age=-99"),
        (f"{SELECT_COMMAND} --colour red", "'--colour' is not an option"),
        (f"{SELECT_COMMAND} --recipe data.csv", "not a recipe"),
        (f"{SELECT_COMMAND} --out data.csv", "is a file"),
        (f"{SELECT_COMMAND} --out out --extra-files slides", "'slides'"),
        (f"{SELECT_COMMAND} --extra-files all", "--out"),
        ("predict absent.json data.csv", "cannot be opened"),
        ("fit data.csv", "invalid choice"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(run_cli, command_line, expected_fragment):
    output = run_cli(command_line, expected_status=2)
    assert output.out == ""
    assert expected_fragment in output.err
    assert output.err.count("\n") == 1


@pytest.mark.parametrize(
    ("command_line", "expected_arguments"),
    [
        ("", ([], [])),
        ("--server.port 8600", (["--server.port", "8600"], [])),
        ("app --data a.csv b.csv --server.port=8600", (["--server.port=8600"], ["a.csv", "b.csv"])),
    ],
)
def test_app_command_forwards_streamlit_flags_and_data_paths(run_cli, monkeypatch, command_line, expected_arguments):
    calls = []

    def record_launch(*arguments):
        calls.append(arguments)
        return 0

    monkeypatch.setattr("shortlist.launcher.launch_app", record_launch)
    run_cli(command_line)
    assert calls == [expected_arguments]


def test_keyboard_interrupt_exits_without_traceback(run_cli, monkeypatch):
    def raise_interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    monkeypatch.setattr("shortlist.cli.select_command.select", raise_interrupt)
    assert run_cli(SELECT_COMMAND, expected_status=130).err == "shortlist: Stopped.\n"


def test_progress_bar_renders_on_terminal_and_cancels_after_exit(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with show_progress() as progress:
        progress(0.5, "Fitting [bold]")
    assert "Fitting [bold]" in capsys.readouterr().err
    with pytest.raises(Cancelled):
        progress(0.6, "Fitting")


def test_help_imports_no_heavy_library_and_tolerates_broken_pipe():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = run_with_import_log("select", "--help", stdout=write_descriptor)
    os.close(write_descriptor)
    packages = parse_imported_packages(process)
    assert "shortlist" in packages
    assert not packages & {"numpy", "pandas", "streamlit"}
    assert b"Traceback" not in process.stderr
    assert b"Exception" not in process.stderr


@pytest.mark.slow
def test_select_runs_in_ascii_locale_without_unneeded_imports(result):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "ascii"}
    process = run_with_import_log(*SELECT_COMMAND.split(), "--quick", env=locale, stdout=subprocess.PIPE)
    assert process.returncode == 0
    assert rb"\u9762\u79ef" in process.stdout
    assert b"lambda =" in process.stdout
    unneeded_packages = {"streamlit", "sklearn", "statsmodels", "altair", "vl_convert", "jinja2", "dask"}
    assert not parse_imported_packages(process) & unneeded_packages


def test_convergence_failure_is_reported_as_note_instead_of_warning(run_cli, monkeypatch, recwarn):
    def fit_with_unconverged_path(*arguments, **keywords):
        selection = fit_selection(*arguments, **keywords)
        return replace(selection, curve=replace(selection.curve, unconverged_count=2))

    monkeypatch.setattr("shortlist.api.fit_selection", fit_with_unconverged_path)
    assert "2 fits" in run_cli(f"{SELECT_COMMAND} --quick").out
    assert [warning for warning in recwarn if warning.category is RuntimeWarning] == []
