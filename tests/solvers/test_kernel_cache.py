"""The kernels' disk cache is invalidated by an edit anywhere in their package, and affects no other Numba code."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numba import config

from shortlist.solvers.kernels import penalty
from shortlist.solvers.kernels.cache import PackageCacheLocator
from shortlist.solvers.kernels.decorators import jit_cached
from shortlist.solvers.penalties import PenaltyShape

CALLEE_SOURCE = """
from numba import njit

@njit
def get_value():
    return {value}
"""
CALLER_SOURCE = f"""
from {jit_cached.__module__} import jit_cached
from temporary_kernels.callee import get_value

@jit_cached
def double_value():
    return 2 * get_value()
"""
SCRIPT = """
import json
from shortlist.solvers.kernels.cache import needs_compilation
from temporary_kernels.caller import double_value

needed_compilation = needs_compilation(double_value)
value = double_value()
stats = double_value.stats
result = {"value": value, "is_cache_hit": bool(stats.cache_hits), "cache_path": stats.cache_path}
print(json.dumps(result | {"needed_compilation": needed_compilation}))
"""


@pytest.fixture
def package_directory(tmp_path):
    """Create a package in which a cached function calls a function in another module."""
    directory = tmp_path / "temporary_kernels"
    directory.mkdir()
    (directory / "__init__.py").touch()
    (directory / "caller.py").write_text(CALLER_SOURCE)
    (directory / "callee.py").write_text(CALLEE_SOURCE.format(value=1))
    return directory


def run_caller(package_directory):
    """Call the cached function in a new process, and return its value and cache statistics."""
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(package_directory.parent / "user_cache")}
    command = [sys.executable, "-B", "-c", SCRIPT]
    return json.loads(subprocess.check_output(command, cwd=package_directory.parent, env=environment))


@pytest.mark.slow
def test_editing_a_callee_in_another_module_recompiles_its_caller(package_directory):
    callee_path = package_directory / "callee.py"
    assert run_caller(package_directory)["value"] == 2

    callee_path.touch()
    after_touch = run_caller(package_directory)
    assert after_touch["is_cache_hit"]
    assert not after_touch["needed_compilation"]

    callee_path.write_text(CALLEE_SOURCE.format(value=5))
    after_edit = run_caller(package_directory)
    assert not after_edit["is_cache_hit"]
    assert after_edit["needed_compilation"]
    assert after_edit["value"] == 10


@pytest.mark.slow
def test_only_one_of_two_concurrent_processes_compiles(package_directory):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run_caller, [package_directory] * 2))
    assert sorted(result["is_cache_hit"] for result in results) == [False, True]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME sets the user's cache directory only on Linux")
def test_unwritable_package_uses_the_user_cache_directory(package_directory):
    (package_directory / "__pycache__").touch()  # a file in its place blocks the directory, even for root
    actual = run_caller(package_directory)
    assert actual["value"] == 2
    assert actual["cache_path"].startswith(str(package_directory.parent / "user_cache"))


def test_other_functions_keep_the_default_cache_locators():
    assert os.environ.get("NUMBA_CACHE_LOCATOR_CLASSES", "") == config.CACHE_LOCATOR_CLASSES
    assert PackageCacheLocator.from_function(run_caller, __file__) is None


def test_kernel_shape_constants_match_the_enum():
    actual = (penalty.CONSTANT_SHAPE, penalty.MCP_SHAPE, penalty.SCAD_SHAPE)
    assert actual == (PenaltyShape.CONSTANT, PenaltyShape.MCP, PenaltyShape.SCAD)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME sets the user's cache directory only on Linux")
def test_function_is_compiled_with_a_warning_if_no_directory_is_writable(package_directory, capfd):
    (package_directory / "__pycache__").touch()
    (package_directory.parent / "user_cache").touch()
    expected = {"value": 2, "is_cache_hit": False, "cache_path": None, "needed_compilation": False}
    assert run_caller(package_directory) == expected
    assert "NUMBA_CACHE_DIR" in capfd.readouterr().err
