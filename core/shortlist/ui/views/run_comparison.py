"""Compare the current result with a pinned one: metrics, settings, and the variables that entered or left."""

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.report.check_results import CheckResults
from shortlist.report.summary_text import diff_selections, format_cv_error, format_headline, format_primary_metric
from shortlist.ui.markdown import escape_markdown, format_code_list, format_markdown_table
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state.setting_differences import diff_settings
from shortlist.ui.state.workspace import PinnedRun


def show_run_comparison(analysis: Analysis) -> None:
    """Show how `analysis` differs from the pinned run, and a button that pins it."""
    workspace = get_workspace()
    current = _snapshot_analysis(analysis)
    if workspace.pinned_run and workspace.pinned_run._replace(metrics=current.metrics) == current:
        workspace.pinned_run = current  # more checks may have finished since it was pinned
    pinned = workspace.pinned_run
    if pinned == current:
        st.markdown("This result is pinned. Change any setting, then return here to see which variables change.")
        return
    if pinned is None:
        st.markdown("Pin this result and change any setting, to see here which variables enter and leave.")
    else:
        _show_differences(pinned, current)
    st.button("Pin this result", key="pin", icon=":material/push_pin:", on_click=_pin_run, args=(current,))


def _pin_run(run: PinnedRun) -> None:
    get_workspace().pinned_run = run


def _snapshot_analysis(analysis: Analysis) -> PinnedRun:
    """Return the headline, settings, selected variables and currently available metrics of `analysis`."""
    selection = analysis.selection
    metrics = format_primary_metric(CheckResults.from_cache(analysis)) | dict([format_cv_error(analysis)])
    table_name = selection.design.table.name
    return PinnedRun(table_name, format_headline(analysis), analysis.settings, selection.selected, metrics)


def _show_differences(pinned: PinnedRun, current: PinnedRun) -> None:
    """Show a table of the metrics and differing settings of `pinned` and `current`, and compare their selections."""
    rows = [["Result", pinned.summary, current.summary]]
    for label in pinned.metrics | current.metrics:
        rows.append([label, pinned.metrics.get(label, ""), current.metrics.get(label, "")])
    if pinned.table_name != current.table_name:
        rows.append(["Table", pinned.table_name, current.table_name])
    for difference in diff_settings(pinned.settings, current.settings):
        rows.append([difference.title, difference.before, difference.after])
    st.markdown(format_markdown_table(["", "Pinned", "Current"], [list(map(escape_markdown, row)) for row in rows]))

    variables_by_status = diff_selections(pinned.selected, current.selected)
    for column, (status, names) in zip(st.columns(3, border=True), variables_by_status.items(), strict=True):
        column.markdown(f"**{status.capitalize()}: {len(names):,}**\n\n{format_code_list(names)}")
