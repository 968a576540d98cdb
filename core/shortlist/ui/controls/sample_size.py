"""The Data page's line on whether the study is large enough, which expands to the criteria and their assumption."""

import streamlit as st

from shortlist.analysis.sample_size import DEFAULT_R2, assess_sample_size
from shortlist.design.design import Design
from shortlist.report.sample_size import list_sample_size_details, summarize_sample_size
from shortlist.settings import ANTICIPATED_C_RANGE, ANTICIPATED_R2_RANGE
from shortlist.ui.markdown import escape_markdown
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.sections import show_block
from shortlist.ui.widgets import bind_setting, show_expander


def show_sample_size(design: Design) -> None:
    """Show the verdict on the size of `design` as the label of an expander with the details and the controls."""
    size = assess_sample_size(design, get_workspace().settings)
    verdict, _, explanation = summarize_sample_size(size).partition(": ")
    label = f":orange[**{verdict}:**]" if size.is_too_small and not size.is_borderline else f"{verdict}:"
    expander = show_expander(f"{label} {escape_markdown(explanation)}", "sample size")
    if expander is None:
        return
    with expander:
        if size.criteria:
            with st.container(horizontal=True):
                _show_anticipated_value("anticipated_r2", ANTICIPATED_R2_RANGE, f"{DEFAULT_R2}")
                if size.event_count is not None:
                    _show_anticipated_value("anticipated_c", ANTICIPATED_C_RANGE, "Or give this instead")
        for block in list_sample_size_details(size, design.source.cluster_count > 0):
            show_block(block)


def _show_anticipated_value(name: str, limits: tuple[float, float], placeholder: str) -> None:
    """Show an input within `limits` for the setting `name`, with `placeholder`."""
    bind_setting(
        st.number_input,
        name,
        min_value=limits[0],
        max_value=limits[1],
        step=0.01,
        placeholder=placeholder,
        width=220,
    )
