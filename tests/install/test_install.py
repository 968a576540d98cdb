"""Shortlist built, and installed away from the checkout. Its dependencies are the test run's own."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from assertions import raises_input_error
from browser.client import REPOSITORY_ROOT, BrowserClient, run_server
from shortlist import examples
from shortlist.launcher import launch_app, parse_data_paths
from shortlist.solvers.precompile import precompile_kernels

PIP = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation", "--quiet"]


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    copy = tmp_path_factory.mktemp("source")
    for name in ("core", "pages", ".streamlit"):
        shutil.copytree(REPOSITORY_ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("app.py", "pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(REPOSITORY_ROOT / name, copy)
    for unpackaged_file in ("pages/__pycache__/data.pyc", ".streamlit/secrets.toml"):
        (copy / unpackaged_file).parent.mkdir(exist_ok=True)
        (copy / unpackaged_file).touch()
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", directory, cwd=source)
    return next(directory.glob("*.whl"))


def test_the_wheel_holds_the_package_and_the_app_and_nothing_else(source, wheel):
    def list_files(directory, pattern):
        return {path.relative_to(directory).as_posix() for path in directory.glob(pattern) if path.is_file()}

    app = {"app.py", ".streamlit/config.toml", *list_files(source, "pages/*.py")}
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == list_files(source / "core", "**/*") | {f"shortlist/_app/{name}" for name in app}


def create_git_repository(source):
    if shutil.which("git") is None:
        pytest.skip("git is not on the PATH")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "test"]):
        run_command("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, source, wheel, tmp_path_factory):
    """The installed `shortlist` command, and the `subprocess` options that run it in a directory with one table."""
    directory = tmp_path_factory.mktemp("elsewhere")
    site = directory / "site"
    run_command(
        *PIP, "--no-compile", "--target", site, wheel if request.param == "wheel" else create_git_repository(source)
    )
    # The kernels are the checkout's, so its compiled ones save half a minute.
    precompile_kernels()
    compiled = Path("shortlist", "solvers", "kernels", "__pycache__")
    if (REPOSITORY_ROOT / "core" / compiled).is_dir():
        shutil.copytree(REPOSITORY_ROOT / "core" / compiled, site / compiled, ignore=shutil.ignore_patterns("*.pyc"))
    examples.textbook().to_csv(directory / "data.csv", index=False)
    options = {"cwd": directory, "env": os.environ | {"PYTHONPATH": str(site)}}
    app_directory = run_command(
        sys.executable, "-c", "import shortlist.launcher as s; print(s.get_app_directory())", **options
    )
    assert Path(app_directory.strip()) == (site / "shortlist" / "_app").resolve()
    return shutil.which("shortlist", path=site / "bin"), options


def test_the_installed_command_selects(installed):
    command, options = installed
    result = json.loads(run_command(command, "select", "data.csv", "--target", "y", "--json", "--quick", **options))
    assert {"x0", "x1", "x2", "x3", "x4"} <= set(result["selected"])


def test_installed_command_serves_the_app_with_its_file_argument(browser, installed, tmp_path):
    command, options = installed
    with run_server([command, "app", "--data", "data.csv"], tmp_path / "log", **options) as (url, _):
        client = BrowserClient(browser, url)
        client.click_button("data.csv")
        client.open_page("Tuning")
        client.wait_for_text("of 50 variables")
        client.context.close()
    assert f"URL: {url}" in (tmp_path / "log").read_text()  # the packed settings hold it to loopback


def test_only_paths_after_the_data_flag_are_parsed(tmp_path):
    arguments = ["stray.csv", "--data", "a.csv", "b.csv", "--other", "c.csv", "--data=-d.csv"]
    assert [path.name for path in parse_data_paths(arguments)] == ["a.csv", "b.csv", "-d.csv"]
    with raises_input_error("file_not_found", "absent.csv"):
        launch_app([], [str(tmp_path / "absent.csv")])
