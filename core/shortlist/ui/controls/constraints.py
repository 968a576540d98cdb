"""Controls that constrain effects to be increasing or decreasing, with what the constraints cost."""

import streamlit as st

from shortlist.analysis.analysis import CONSTRAINTS, Analysis
from shortlist.design.design import Design
from shortlist.report.check_results import CheckResults
from shortlist.report.constraints import describe_constraints
from shortlist.settings import CONSTRAINT_SETTINGS
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.widgets import show_column_picker


def show_constraint_controls(design: Design | None, analysis: Analysis | None) -> None:
    """Show a picker of the numeric variables of `design` for each direction, and which constraints of `analysis` bind.

    If `design` or `analysis` is None, as after an invalid request, the constraints can still be removed.
    """
    workspace = get_workspace()
    has_constraints = any(getattr(workspace.settings, name) for name in CONSTRAINT_SETTINGS)
    if not has_constraints and (design is None or design.outcome.family.slopes_per_column > 1):
        return
    variables = [*design.encoding.linear_names, *design.encoding.sparse_names] if design else []
    for name, column in zip(CONSTRAINT_SETTINGS, st.columns(2, gap="large"), strict=True):
        with column:
            show_column_picker(name, variables, "No constraint")
    if has_constraints and analysis and poll_job(workspace.submit_checks(analysis, CONSTRAINTS)[CONSTRAINTS], "bounds"):
        st.markdown(escape_markdown(" ".join(describe_constraints(CheckResults.from_cache(analysis)))))
