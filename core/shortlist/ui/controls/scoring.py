"""Predict for uploaded rows, or evaluate a model on them, using the current analysis or a saved model."""

from functools import partial

import streamlit as st

from shortlist.analysis.analysis import PERFORMANCE, Analysis, collect_trained_models
from shortlist.export.predictions import build_predictions_frame, list_identifiers, render_predictions_csv
from shortlist.io.options import ReadOptions
from shortlist.messages.phrases import pluralize
from shortlist.model.model import ScoredRows
from shortlist.model.prediction_intervals import DEFAULT_COVERAGE
from shortlist.model.reasons import MAX_REASONS
from shortlist.persistence.model_file import read_model, read_trained_models, serialize_model
from shortlist.report.prediction_text import describe_predictions
from shortlist.ui.controls.outcome_map import show_outcome_map, show_unmapped_outcome
from shortlist.ui.controls.read_options import show_layout_controls
from shortlist.ui.controls.validation import show_upload_details
from shortlist.ui.markdown import escape_markdown, format_bullets, format_code
from shortlist.ui.server.session import get_workspace
from shortlist.ui.state.data_source import UploadedData
from shortlist.ui.state.jobs import Job, JobTask
from shortlist.ui.views.display import show_dataframe
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.views.validation import show_evaluation
from shortlist.ui.widgets import bind_view_state, filter_options, show_download_button, show_expander, show_uploader
from shortlist.utils.progress import ProgressCallback
from shortlist.validation.details import ValidationRequest
from shortlist.validation.external import Evaluation, evaluate_models
from shortlist.validation.outcome_values import OutcomeMap, UnmappedOutcomeError

MAX_PREDICTIONS_SHOWN = 8
# The scoring tasks. The first two are also labels in the task selector.
PREDICT_TASK = "Predict"
EVALUATE_TASK = "Evaluate the model"
_PREDICT_WITH_REFIT_TASK = "Predict with the refit"
CASE_TASK = "Try one case"

# The current result, or an uploaded model.json.
type ModelSource = Analysis | UploadedData


def show_scoring_panel(analysis: Analysis | None) -> None:
    """Show the uploaders for new rows and a saved model, and the predictions or metrics for those rows.

    An uploaded model takes precedence over `analysis`, which is None if there is no current result.
    """
    workspace = get_workspace()
    _show_uploaders(has_analysis=analysis is not None)
    task = _show_task_selector()
    rows = workspace.view.uploads.get("rows")
    saved_model = workspace.view.uploads.get("model")
    if rows is None:
        return
    model_source = saved_model or analysis
    if model_source is None:
        st.caption(f"Add a model.json to score {format_code(rows.name)}.")
        return
    job = submit_model_job(task, model_source, partial(_run_scoring_task, task, model_source, rows))
    output = poll_job(job, "score")
    if isinstance(output, Evaluation):
        show_evaluation(output)
        _show_validation_details(model_source, rows, output)
        show_outcome_map(output.outcome_values, _change_outcome_map)
    elif isinstance(output, UnmappedOutcomeError):
        show_unmapped_outcome(output, _change_outcome_map)
    elif job.error is not None and task == EVALUATE_TASK:
        if rows.outcome_map:
            st.button("Reset the outcome values", on_click=_change_outcome_map, args=({},))
        if rows.request:
            _show_validation_details(model_source, rows, None)
    elif output is not None:
        _show_predictions(output, rows.name, format_code(saved_model.name) if saved_model else "this result")
    title = f"Read options for {escape_markdown(rows.name)}"
    if expander := show_expander(title, "scoring read options", default=job.error is not None):
        with expander:
            show_layout_controls(rows.content, rows.read_options, None, _change_read_options)


def _get_request(model_source: ModelSource, rows: UploadedData) -> ValidationRequest:
    """Return the request that was chosen for `rows`, or else the horizons of any analysis in `model_source`."""
    if rows.request or not isinstance(model_source, Analysis):
        return rows.request or ValidationRequest()
    settings = model_source.settings.replace(by=None, compare_with=None)
    return ValidationRequest.from_design(model_source.selection.design, settings)


def _show_validation_details(model_source: ModelSource, rows: UploadedData, evaluation: Evaluation | None) -> None:
    """Show the controls for validating `model_source` on `rows`, and the details of any `evaluation`."""
    model = model_source.selection.model if isinstance(model_source, Analysis) else read_model(model_source.content)
    show_upload_details(rows, model, _get_request(model_source, rows), evaluation, _change_request)


def submit_model_job(task: str, model_source: ModelSource, run_task: JobTask) -> Job:
    """Return the job that calls `run_task` for `task`, and is valid while `model_source` is unchanged."""
    analysis = model_source if isinstance(model_source, Analysis) else None
    has_nested_cv = analysis is not None and analysis.is_cached(PERFORMANCE)
    return get_workspace().submit_scoring(analysis, _format_job_name(task, has_nested_cv), run_task)


def get_model_json(model_source: ModelSource, progress: ProgressCallback) -> bytes:
    """Return the model.json of `model_source`. Serializing an analysis reports to `progress`."""
    return serialize_model(model_source, progress) if isinstance(model_source, Analysis) else model_source.content


def _show_task_selector() -> str:
    """Show the controls that choose the scoring task, and return that task."""
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        task = bind_view_state(
            st.segmented_control,
            "Scoring task",
            "scoring task",
            PREDICT_TASK,
            options=[PREDICT_TASK, EVALUATE_TASK],
            required=True,
            label_visibility="collapsed",
        )
        if task == EVALUATE_TASK:
            st.caption("The rows must also have the outcome.")
        elif bind_view_state(st.toggle, "Predict with the refit, not the penalized fit", "score by refit", False):
            task = _PREDICT_WITH_REFIT_TASK
    return task


def _format_job_name(task: str, has_nested_cv: bool) -> str:
    """Return the job name of `task`. It depends on `has_nested_cv`, which adds intervals and reference metrics."""
    return f"{task} {has_nested_cv}"


def _run_scoring_task(
    task: str, model_source: ModelSource, rows: UploadedData, progress: ProgressCallback
) -> ScoredRows | Evaluation | UnmappedOutcomeError:
    """Run `task` on `rows` with the model of `model_source`, reporting to `progress`.

    `model_source` is an analysis or an uploaded model.json. An error that a map of the outcome values can
    resolve is returned, because its controls need the values that it holds.
    """
    if task == EVALUATE_TASK:
        if isinstance(model_source, Analysis):
            models = collect_trained_models(model_source)
        else:
            models = read_trained_models(model_source.content)
        request = _get_request(model_source, rows)
        try:
            return evaluate_models(
                models, rows.content, rows.read_options, progress, rows.name, rows.outcome_map, request
            )
        except UnmappedOutcomeError as error:
            return error.with_traceback(None)
    model_json = get_model_json(model_source, progress)
    return read_model(model_json, task == _PREDICT_WITH_REFIT_TASK).score(rows.content, rows.read_options, progress)


def _set_upload(key: str, upload: UploadedData | None) -> None:
    """Store `upload` under `key` ("rows" or "model"), or remove it if None, and discard every scoring job."""
    workspace = get_workspace()
    if upload is None:
        workspace.view.uploads.pop(key, None)
    else:
        workspace.view.uploads[key] = upload
    for task in (PREDICT_TASK, _PREDICT_WITH_REFIT_TASK, EVALUATE_TASK, CASE_TASK):
        workspace.discard_jobs(_format_job_name(task, False), _format_job_name(task, True))


def _change_read_options(options: ReadOptions) -> None:
    _set_upload("rows", get_workspace().view.uploads["rows"]._replace(read_options=options))


def _change_outcome_map(outcome_map: OutcomeMap) -> None:
    _set_upload("rows", get_workspace().view.uploads["rows"]._replace(outcome_map=outcome_map))


def _change_request(request: ValidationRequest) -> None:
    _set_upload("rows", get_workspace().view.uploads["rows"]._replace(request=request))


def _handle_rows_upload(name: str, content: bytes) -> None:
    _set_upload("rows", UploadedData(name, content))


def _handle_model_upload(name: str, content: bytes) -> None:
    """Store the model file `name`. If `content` is not a valid model, raise `InputError` and keep the previous one."""
    read_model(content)
    _set_upload("model", UploadedData(name, content))


def _show_uploaders(has_analysis: bool) -> None:
    """Show the uploaders for new rows and a saved model. With `has_analysis`, the model is labelled as an override."""
    left, right = st.columns(2, gap="large")
    with left:
        show_uploader("New rows: only the selected columns are needed, in any order", "rows", _handle_rows_upload)
    with right:
        label = "A saved model.json, instead of this result" if has_analysis else "A saved model.json"
        show_uploader(label, "model", _handle_model_upload)
        if saved_model := get_workspace().view.uploads.get("model"):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"Using {format_code(saved_model.name)}", width="content")
                remove_model = partial(_set_upload, "model", None)
                st.button("Remove", key="remove model", type="tertiary", icon=":material/close:", on_click=remove_model)


def show_horizon_input(max_time: float, key: str, default: float | None = None) -> float | None:
    """Show an input for a survival horizon from 0 to `max_time`, and return its value, or None if it is empty.

    It starts at `default`, and is stored under `key` and `max_time` in the view state.
    """
    return bind_view_state(
        partial(st.number_input, value=None, format="%g"),
        "Event probability by time",
        f"{key} to {max_time}",
        default,
        min_value=0.0,
        max_value=max_time,
        placeholder=f"Up to {max_time:,.6g}",
        help="In the unit of the follow-up time. Without a time, the predictions are relative risks.",
        width=260,
    )


def _show_column_controls(scored_rows: ScoredRows, file_name: str) -> tuple[int, list[str]]:
    """Show the controls of the further columns of `scored_rows`. Return the reason count and the columns to keep.

    The choice of columns is stored for each `file_name` and header.
    """
    names = list(scored_rows.table.source_cells)
    key = f"kept columns of {file_name} {hash(tuple(names))}"
    identifiers = list_identifiers(scored_rows)
    left, right = st.columns(2, gap="large")
    with left:
        picker_slot = st.container()  # above the search box that `filter_options` may render
        kept_columns = bind_view_state(
            picker_slot.multiselect,
            "Columns to keep",
            key,
            identifiers,
            options=filter_options(names, get_workspace().view.controls.get(key, identifiers), key),
            placeholder="None",
            help="They are copied as text, exactly as they are in the file.",
        )
    with right:
        reason_count = bind_view_state(
            st.number_input,
            "Top reasons for each row",
            "reason count",
            0,
            min_value=0,
            max_value=MAX_REASONS,
            help="The variables that move a row's prediction most, each with its value and direction.",
            width=260,
        )
    return reason_count, kept_columns


def _show_predictions(scored_rows: ScoredRows, file_name: str, model_label: str) -> None:
    """Show the first predictions of `scored_rows`, and a download of all.

    The heading names the scored file, `file_name`, and the model, `model_label`, which is Markdown.
    """
    if (baseline_hazard := scored_rows.model.baseline_hazard) is not None:
        last_time = baseline_hazard.max_time
        scored_rows = scored_rows.with_horizon(show_horizon_input(last_time, "horizon"))
    coverage = None if scored_rows.model.intervals is None else DEFAULT_COVERAGE
    reason_count, kept_columns = _show_column_controls(scored_rows, file_name)
    with st.container(horizontal=True, vertical_alignment="center"):
        row_count_text = pluralize(len(scored_rows.predictions), "row")
        st.markdown(f"**{row_count_text}** of {format_code(file_name)} scored by {model_label}.", width="content")
        render_csv = partial(render_predictions_csv, scored_rows, coverage, reason_count, kept_columns)
        show_download_button("Predictions (CSV)", "predictions.csv", render_csv)
    st.caption(format_bullets(describe_predictions(scored_rows, coverage, has_reasons=reason_count > 0)))
    first_rows = scored_rows.model.score_table(scored_rows.table.take_first_rows(MAX_PREDICTIONS_SHOWN))
    preview = build_predictions_frame(
        first_rows.with_horizon(scored_rows.horizon), coverage, reason_count, kept_columns
    )
    show_dataframe(preview, "The first predictions", hide_index=True, width="content")
