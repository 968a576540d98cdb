"""Try one case: a form for its values, and its prediction with the intervals and a waterfall."""

import datetime
from functools import partial

import numpy as np
import streamlit as st

from shortlist.analysis.analysis import Analysis
from shortlist.export.calculator.page import check_calculator_support, render_calculator
from shortlist.messages.errors import InputError
from shortlist.model.case import CaseModel, CasePrediction, predict_case
from shortlist.model.case_inputs import CaseInput
from shortlist.model.round_horizons import choose_default_horizon
from shortlist.persistence.case_model import read_case_model
from shortlist.report import case_text
from shortlist.report.charts.waterfall import build_waterfall_spec
from shortlist.ui.controls.scoring import CASE_TASK, ModelSource, get_model_json, show_horizon_input, submit_model_job
from shortlist.ui.error_messages import format_error_message
from shortlist.ui.markdown import escape_markdown, format_code, format_markdown_table
from shortlist.ui.server.session import get_workspace
from shortlist.ui.views.display import show_spec
from shortlist.ui.views.job_progress import poll_job
from shortlist.ui.widgets import bind_view_state, filter_options, show_download_button
from shortlist.utils.progress import ProgressCallback

_EPOCH = datetime.date(1970, 1, 1)
_DATE_LIMITS = {"min_value": datetime.date(1700, 1, 1), "max_value": datetime.date(2200, 1, 1)}
_FORM_COLUMN_COUNT = 2
_MIN_SPAN_FOR_UNIT_STEP = 10


def show_case_panel(analysis: Analysis | None) -> None:
    """Show the form and the prediction for one case. An uploaded model takes precedence over `analysis`."""
    saved_model = get_workspace().view.uploads.get("model")
    model_source = saved_model or analysis
    if model_source is None:
        return
    if saved_model and analysis:
        st.caption(f"Using {format_code(saved_model.name)}. To use this result, remove it under Score new rows.")
    job = submit_model_job(CASE_TASK, model_source, partial(_load_case_model, model_source))
    case_model = poll_job(job, "case")
    if isinstance(case_model, str):
        st.caption(escape_markdown(case_model))
    elif case_model is not None:
        _show_case(case_model)
        if saved_model:
            _show_calculator_button(case_model)


def _load_case_model(model_source: ModelSource, progress: ProgressCallback) -> CaseModel | str:
    """Return the `CaseModel` of `model_source`, reporting to `progress`, or the reason why it has none."""
    model_json = get_model_json(model_source, progress)
    try:
        return read_case_model(model_json)
    except InputError as error:
        return str(error)


def _show_case(case_model: CaseModel) -> None:
    """Show the form of `case_model` beside the prediction for its values."""
    form_column, result_column = st.columns([2, 3], gap="large")
    values = {}
    horizon = None
    with form_column:
        for index, field in enumerate(case_model.inputs):
            if index % _FORM_COLUMN_COUNT == 0:
                cells = st.columns(_FORM_COLUMN_COUNT, vertical_alignment="bottom")
            with cells[index % _FORM_COLUMN_COUNT]:
                values[field.name] = _show_input(field)
        if (hazard := case_model.model.baseline_hazard) is not None:
            horizon = show_horizon_input(hazard.max_time, "case horizon", choose_default_horizon(hazard))
        st.caption("The form starts at typical values. Clear a value that is unknown: it is scored as missing.")
    with result_column:
        try:
            prediction = predict_case(case_model, values, horizon)
        except InputError as error:
            st.error(format_error_message(error), icon=":material/error:")
            return
        _show_prediction(case_model, prediction)
        _show_waterfall(prediction)
    st.caption(escape_markdown(" ".join(case_text.describe_case_model(case_model))))


def _show_calculator_button(case_model: CaseModel) -> None:
    """Show a download button for the calculator of the uploaded `case_model`, or the reason why it has none."""
    try:
        check_calculator_support(case_model.model)
    except InputError as error:
        st.caption(escape_markdown(error))
        return
    render_file = partial(render_calculator, case_model)
    show_download_button("This form, offline (HTML)", "calculator.html", render_file, key="saved model calculator")


def _show_input(field: CaseInput) -> float | str | None:
    """Show the widget for `field`, and return its value in the form of `field.default`."""
    label = escape_markdown(field.label)
    key = f"case {field.name} {hash(field)}"
    if field.levels:
        picker = partial(st.container().selectbox, index=None, placeholder="Missing")
        level = get_workspace().view.controls.get(key, field.default)
        options = filter_options(field.levels, [level] if level else [], key)
        return bind_view_state(picker, label, key, field.default, options=options)
    if field.column_type not in ("number", "date"):
        return bind_view_state(st.text_input, label, key, "", placeholder="Missing").strip() or None
    training_range = case_text.format_training_range(field)
    help_text = f"Training range: {training_range}" if training_range else None
    if field.column_type == "number":
        span = np.ptp(field.value_range or 0)
        step = 0.1 if 0 < span < _MIN_SPAN_FOR_UNIT_STEP and float(field.default or 0) % 1 else 1.0
        number_input = partial(st.number_input, value=None, step=step, format="%g", placeholder="Missing")
        return bind_view_state(number_input, label, key, field.default, help=help_text)
    default = None if field.default is None else _EPOCH + datetime.timedelta(float(field.default))
    date_input = partial(st.date_input, value=None, format="YYYY-MM-DD", **_DATE_LIMITS)
    date = bind_view_state(date_input, label, key, default, help=help_text)
    return None if date is None else float((date - _EPOCH).days)


def _show_prediction(case_model: CaseModel, prediction: CasePrediction) -> None:
    """Show `prediction` of `case_model`, with its warnings and its intervals or class probabilities."""
    model = case_model.model
    scored = prediction.scored
    format_value = partial(case_text.format_prediction, as_percent=case_text.is_probability(model, scored.horizon))
    value = scored.predictions[0]
    levels = [escape_markdown(level) for level in model.family.levels]
    label = escape_markdown(case_text.format_prediction_label(model, scored.horizon))
    st.metric(label, levels[value.argmax()] if levels else escape_markdown(format_value(value)))
    if levels:
        st.markdown(format_markdown_table(levels, [[escape_markdown(format_value(item)) for item in value]]))
    if prediction.prediction_interval is not None:
        assert case_model.coverage is not None
        low, high = map(format_value, prediction.prediction_interval)
        st.markdown(f"{case_text.format_prediction_interval_label(case_model.coverage)}: **{low} to {high}**")
    if prediction.confidence_interval is not None:
        estimate, low, high = (escape_markdown(format_value(item)) for item in prediction.confidence_interval)
        text = f"{case_text.CONFIDENCE_INTERVAL_LABEL}: **{low} to {high}** (unpenalized refit: {estimate})"
        st.markdown(text, help=case_text.CONFIDENCE_INTERVAL_NOTE)
    for field in prediction.out_of_range:
        st.warning(escape_markdown(case_text.format_range_warning(field)), icon=":material/warning:")


def _show_waterfall(prediction: CasePrediction) -> None:
    """Show the waterfall of `prediction`, unless the model has no variables or the prediction overflows."""
    model = prediction.scored.model
    horizon = prediction.scored.horizon
    if not (prediction.waterfall.variables and np.isfinite(prediction.waterfall.predictions).all()):
        return
    title = case_text.format_waterfall_title(model, horizon, prediction.waterfall.class_index)
    rows = case_text.build_waterfall_rows(prediction)
    show_spec(
        build_waterfall_spec(rows, title, case_text.is_probability(model, horizon)), "Each variable's contribution"
    )
    st.caption(case_text.WATERFALL_CAPTION)
