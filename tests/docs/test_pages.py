"""Runs the `sh` and `python` blocks of each page of the manual, in a directory that holds a few small tables.

Blocks with any other tag, such as `bash` for installs and servers, are not run.
"""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shortlist
from shortlist.cli import main
from shortlist.cli.arguments import parse_arguments
from shortlist.examples import textbook

DOCS = Path(__file__).parents[2] / "docs"
PAGES = sorted(DOCS.glob("*.md"))
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def find_runnable_blocks(page):
    return [block for block in CODE_BLOCK.findall(page.read_text(encoding="utf-8")) if block[0] in ("sh", "python")]


def simulate_houses(rng, row_count=200):
    frame = pd.DataFrame(
        {
            "id": np.arange(1, row_count + 1),
            "area": rng.uniform(40, 220, row_count).round(1),
            "rooms": rng.integers(1, 7, row_count),
            "age": rng.integers(0, 80, row_count),
            "district": rng.choice(["north", "south", "centre"], row_count),
            "garden": rng.choice(["yes", "no"], row_count),
            "sold": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1000, row_count), unit="D"),
            "agent": rng.choice([f"A{number:02}" for number in range(20)], row_count),
        }
    ).assign(**{f"noise{number}": rng.standard_normal(row_count).round(2) for number in range(1, 6)})
    price = 150_000 + 1500 * frame["area"] - 800 * frame["age"] + 60_000 * (frame["district"] == "centre")
    frame.insert(1, "price", (price + rng.normal(0, 20_000, row_count)).round(-2))
    return frame


def simulate_patients(rng, row_count=300):
    frame = pd.DataFrame(
        {
            "patient": np.arange(1, row_count + 1),
            "clinic": rng.integers(1, 7, row_count),
            "age": rng.integers(30, 85, row_count),
            "bmi": rng.normal(27, 4, row_count).round(1),
            "smoker": rng.choice(["yes", "no"], row_count),
        }
    ).assign(**{f"marker{number}": rng.standard_normal(row_count).round(2) for number in range(1, 11)})
    risk = frame["marker1"] + (frame["smoker"] == "yes") + (frame["age"] - 70) / 20
    frame["years"] = rng.uniform(1, 5, row_count).round(1)
    frame["visits"] = rng.poisson(frame["years"] * np.exp(risk / 3))
    return frame.assign(relapse=np.where(risk + rng.logistic(size=row_count) > 0, "yes", "no"))


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Drawing PNG files would take half the time, and the exports' own tests cover it.
    monkeypatch.setattr("shortlist.export.files.render_png", lambda chart: b"")
    rng = np.random.default_rng(0)
    simulate_houses(rng).to_csv("houses.csv", index=False)
    simulate_houses(rng, 5).drop(columns="price").to_csv("new_houses.csv", index=False)
    simulate_patients(rng).to_csv("patients.csv", index=False)
    textbook().to_csv("data.csv", index=False)
    simulate_patients(rng, 20).to_excel("survey.xlsx", sheet_name="2024", index=False)


def run_shell_line(line, capsys, monkeypatch):
    """Run the shell command `line`. `shortlist` commands run in this process, so the libraries load only once."""
    arguments = shlex.split(line, comments=True)
    arguments, output = (arguments[:-2], arguments[-1]) if ">" in arguments[-2:-1] else (arguments, None)
    capsys.readouterr()
    if arguments[:1] == ["shortlist"]:
        if parse_arguments(arguments[1:])[0] != "app":
            assert main(arguments[1:]) == 0, f"{line}\n{capsys.readouterr().err}"
    elif arguments[:1] == ["python"] and arguments[1].endswith(".py"):
        monkeypatch.setattr(sys, "argv", arguments[1:])
        runpy.run_path(arguments[1], run_name="__main__")
    elif arguments:
        subprocess.run(line, shell=True, check=True, timeout=60)
        return
    if output:
        Path(output).write_text(capsys.readouterr().out, encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(find_runnable_blocks, PAGES)), ids=lambda page: page.name)
def test_the_commands_and_snippets_run(page, working_directory, capsys, monkeypatch):
    namespace = {"__name__": "__main__", "shortlist": shortlist}
    for tag, code in find_runnable_blocks(page):
        if tag == "python":
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_shell_line(line, capsys, monkeypatch)


def list_anchors(page):
    """Return the anchor that GitHub generates for each heading of `page`."""
    headings = re.findall(r"^#+ (.*)$", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, DOCS.parent / "README.md", DOCS.parent / "CHANGELOG.md"], ids=lambda page: page.name
)
def test_links_resolve_to_a_file_and_a_heading(page):
    prose = re.sub(r"`[^`\n]*`", "", CODE_BLOCK.sub("", page.read_text(encoding="utf-8")))
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)(?:#([^)]+))?\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []
