"""Structural rules of the source, as docs/code.md states them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "core" / "shortlist"
PREFIX = "shortlist."
# Each layer may import only from those before it.
LAYERS = [
    *("utils", "messages", "formula", "families", "io", "solvers", "setting_parsers", "settings", "keywords"),
    *("terms", "transforms", "design", "detection"),
    *("model", "selection", "partitioned", "inference", "sensitivity", "validation", "analysis", "examples"),
    *("report", "persistence", "export", "result", "api", "estimators", "learn", "launcher", "ui", "cli"),
    *("__init__", "__main__"),
]
SYNTAX_TREES = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts): ast.parse(path.read_bytes())
    for path in PACKAGE_DIRECTORY.rglob("*.py")
}
QUALIFIED_MODULE_NAMES = {PREFIX + module for module in SYNTAX_TREES}


def resolve_module(dotted_name):
    """Return the module that defines `dotted_name`, which is relative to the package."""
    while dotted_name and dotted_name not in SYNTAX_TREES:
        if f"{dotted_name}.__init__" in SYNTAX_TREES:
            return f"{dotted_name}.__init__"
        dotted_name = dotted_name.rpartition(".")[0]
    return dotted_name or "__init__"


def list_imported_names(module):
    """Return the dotted names that `module` imports, including lazy imports and module names in strings."""
    names = []
    for node in ast.walk(SYNTAX_TREES[module]):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.Constant) and node.value in QUALIFIED_MODULE_NAMES:
            names.append(node.value)
    return names


def list_dependencies(module):
    """Return the package's other modules that `module` imports."""
    names = [name for name in list_imported_names(module) if name.split(".")[0] == "shortlist"]
    return {resolve_module(name[len(PREFIX) :]) for name in names} - {module}


def get_layer(module):
    return module.split(".")[0]


DEPENDENCIES = {module: list_dependencies(module) for module in SYNTAX_TREES}


def test_imports_point_down_the_layers():
    upward_imports = [
        (module, dependency)
        for module, dependencies in DEPENDENCIES.items()
        for dependency in dependencies
        if LAYERS.index(get_layer(dependency)) > LAYERS.index(get_layer(module))
    ]
    assert upward_imports == []


def test_import_graph_is_acyclic():
    assert len(list(TopologicalSorter(DEPENDENCIES).static_order())) == len(SYNTAX_TREES)


@pytest.mark.slow
@pytest.mark.parametrize(("library", "allowed_layers"), [("streamlit", {"ui", "launcher"}), ("rich", {"cli"})])
def test_interface_libraries_are_confined_to_their_layers(library, allowed_layers):
    importing_layers = {
        get_layer(module)
        for module in SYNTAX_TREES
        if any(name.split(".")[0] == library for name in list_imported_names(module))
    }
    assert importing_layers <= allowed_layers


@pytest.mark.slow
def test_every_input_error_has_a_code():
    calls_without_code = [
        f"{module}:{node.lineno}"
        for module, tree in SYNTAX_TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "InputError"
        if not any(keyword.arg == "code" for keyword in node.keywords)
    ]
    assert calls_without_code == []
