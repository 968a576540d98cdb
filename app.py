"""The Streamlit entry point: `streamlit run app.py`."""

import sys
from pathlib import Path

import streamlit as st

# Allow a source checkout to run with only the dependencies installed.
sys.path.insert(0, str(Path(__file__).resolve().parent / "core"))

from shortlist.solvers.precompile import start_compiler_process
lazy from shortlist.ui import navigation
lazy from shortlist.ui.server import hooks


def main() -> None:
    """Run the current page. Streamlit calls this on every script run."""
    navigation.run_current_page()


start_compiler_process()  # first, so that it runs while the interface is imported
app = st.App(main, lifespan=hooks.manage_lifespan, middleware=hooks.MIDDLEWARE, on_script_error=hooks.show_error)
