"""reproduce.py repeats the selection, and detects a different one."""

import runpy
import sys

import pytest

from export.fixtures import NON_DEFAULT_SETTINGS, select_quickly
from shortlist import Result
from shortlist.analysis.analysis import fit_analysis
from shortlist.detection.resolve import prepare_design
from shortlist.examples import EXAMPLES
from shortlist.export.formats.reproduction_script import render_reproduction_script


def run_script(result, directory, monkeypatch, *arguments):
    """Write the script for `result` to `directory`, run it with `arguments`, and return the result that it computed."""
    script_path = directory / "reproduce.py"
    script_path.write_bytes(render_reproduction_script(result.analysis))
    monkeypatch.setattr(sys, "argv", [str(script_path), *arguments])
    return runpy.run_path(str(script_path), run_name="__main__")["result"]


def test_script_reproduces_the_fit_and_fails_on_other_data(houses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file_name = "it's {a} file.csv"
    houses.to_csv(file_name, index=False)
    expected = select_quickly(file_name, "price", **NON_DEFAULT_SETTINGS)
    actual = run_script(expected, tmp_path, monkeypatch)
    assert actual.settings == expected.settings
    assert actual.coefficients.equals(expected.coefficients)

    houses.drop(columns="area").to_csv("other.csv", index=False)
    with pytest.raises(SystemExit, match="differs"):
        run_script(expected, tmp_path, monkeypatch, "other.csv")
    with pytest.raises(SystemExit, match=r"(?s)absent\.csv.*Usage"):
        run_script(expected, tmp_path, monkeypatch, "absent.csv")


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_script_for_a_built_in_example_needs_no_data_file(tmp_path, monkeypatch, penalty):
    example = EXAMPLES["textbook"]
    settings = example.settings.replace(repeats=1, penalty=penalty)
    expected = Result(fit_analysis(prepare_design(example.load_table(), settings), settings))
    assert run_script(expected, tmp_path, monkeypatch).selected == expected.selected
