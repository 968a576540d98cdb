"""Choose the dialect, the table, the fit and the horizon of the model's SQL and workbook, and download them."""

from functools import partial
from typing import NamedTuple

import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.export.deployment import (
    SQL_FILE_NAME,
    WORKBOOK_FILE_NAME,
    check_workbook_support,
    render_sql_file,
    render_workbook_file,
)
from shortlist.messages.errors import InputError
from shortlist.model.sql.dialects import DEFAULT_DIALECT, DEFAULT_TABLE, VERIFIED_DIALECTS, list_dialects
from shortlist.persistence.model_file import read_model
from shortlist.report.prediction_text import describe_prediction_scale
from shortlist.ui.controls.scoring import get_model_json, show_horizon_input, submit_model_job
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.widgets import bind_view_state, show_download_button

_TASK = "Write the model"
_MAX_PREVIEW_LENGTH = 20_000
_PREVIEW_HEIGHT = 360


class _Choices(NamedTuple):
    dialect: str
    table: str
    horizon: float | None
    refit: bool


def show_deployment_panel(analysis: Analysis | None) -> None:
    """Show the controls, the downloads and a preview of the SQL. An uploaded model takes precedence over `analysis`."""
    saved_model = get_workspace().view.uploads.get("model")
    if saved_model and analysis:
        st.caption(f"Using {format_code(saved_model.name)}. To use this result, remove it under Score new rows.")
    model_source = saved_model or analysis
    if model_source is None:
        return
    model_json = poll_job(submit_model_job(_TASK, model_source, partial(get_model_json, model_source)), "deployment")
    if model_json is None:
        return
    try:
        _show_downloads(model_json, _show_controls(model_json))
    except InputError as error:
        st.error(format_error_message(error), icon=":material/error:")


def _show_controls(model_json: bytes) -> _Choices:
    """Show the controls that apply to the model in `model_json`, and return their values."""
    hazard = read_model(model_json).baseline_hazard
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        dialect = bind_view_state(
            st.selectbox, "SQL dialect", "sql dialect", DEFAULT_DIALECT, options=list_dialects(), width=160
        )
        table_help = "The table or view to score. A full stop separates a schema, as in risk.loans."
        table = bind_view_state(st.text_input, "Table name", "sql table", DEFAULT_TABLE, help=table_help, width=220)
        horizon = None if hazard is None else show_horizon_input(hazard.max_time, "deployment horizon")
        refit = bind_view_state(st.toggle, "Use the refit", "deploy the refit", False)
    return _Choices(dialect, table.strip() or DEFAULT_TABLE, horizon, refit)


def _show_downloads(model_json: bytes, choices: _Choices) -> None:
    """Show the download buttons and the SQL of `model_json` under `choices`."""
    model = read_model(model_json, choices.refit)
    st.caption(escape_markdown(describe_prediction_scale(model, choices.horizon)))
    buttons = st.container(horizontal=True)
    try:
        sql = render_sql_file(model, choices.table, choices.dialect, choices.horizon)
    except InputError as error:
        st.info(format_error_message(error))
    else:
        with buttons:
            show_download_button(f"SQL for {choices.dialect}", SQL_FILE_NAME, lambda: sql, key="download chosen sql")
        _show_preview(sql.decode(), choices.dialect)
    try:
        check_workbook_support(model)
    except InputError as error:
        st.info(format_error_message(error))
    else:
        with buttons:
            render_workbook = partial(render_workbook_file, model_json, choices.refit, choices.horizon)
            show_download_button(
                "Workbook with formulas", WORKBOOK_FILE_NAME, render_workbook, "download chosen workbook"
            )


def _show_preview(sql: str, dialect: str) -> None:
    """Show `sql` unless it is long, with a caution if `dialect` is not among `VERIFIED_DIALECTS`."""
    if dialect not in VERIFIED_DIALECTS:
        st.caption("This dialect has not been run on its database. Compare its first predictions with Score new rows.")
    if len(sql) <= _MAX_PREVIEW_LENGTH:
        st.code(sql, "sql", height=_PREVIEW_HEIGHT)
    else:
        st.caption("The query is too long to show here.")
