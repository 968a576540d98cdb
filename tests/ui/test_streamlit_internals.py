"""Streamlit's undocumented runtime API is used only through its adapter."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
RUNTIME_IMPORT = re.compile(r"\bstreamlit\.runtime\b|from streamlit import .*\bruntime\b|\bst\.runtime\b")


def test_only_adapter_imports_streamlit_runtime():
    paths = [ROOT / "app.py", *(ROOT / "pages").glob("*.py"), *(ROOT / "core").rglob("*.py")]
    importers = [path.name for path in paths if RUNTIME_IMPORT.search(path.read_text(encoding="utf-8"))]
    assert importers == ["streamlit_internals.py"]
